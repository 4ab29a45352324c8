#include "client/lib/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum kind { MEMFD, EVENTFD, SOCKET };

static int make(enum kind kind, const char *name) {
    return kind == MEMFD     ? memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING)
           : kind == EVENTFD ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)
                             : socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Moving a descriptor afterwards would leave a moment in which another thread can write to it. So
 * the low numbers are first filled with placeholders, which like closed descriptors fail every read
 * and write. If a low number comes free meanwhile, what lands there is only another placeholder. */
static int make_above_stdio(enum kind kind, const char *name) {
    bool is_placeholder[STDERR_FILENO + 1] = {false};
    int descriptor;
    for (;;) {
        descriptor = open("/", O_PATH | O_CLOEXEC);
        if (descriptor > STDERR_FILENO)
            close(descriptor);
        if (descriptor < 0 || descriptor > STDERR_FILENO)
            descriptor = make(kind, name);
        if (descriptor < 0 || descriptor > STDERR_FILENO)
            break;
        is_placeholder[descriptor] = true;
    }
    int cause = errno;
    for (int low = 0; low <= STDERR_FILENO; low++) {
        if (is_placeholder[low])
            close(low);
    }
    errno = cause;
    return descriptor;
}

int descriptor_memfd(const char *name) {
    return make_above_stdio(MEMFD, name);
}

int descriptor_eventfd(void) {
    return make_above_stdio(EVENTFD, NULL);
}

int descriptor_socket(void) {
    return make_above_stdio(SOCKET, NULL);
}
