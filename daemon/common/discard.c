#include "daemon/common/discard.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MOST_THREADS = 256, STACK_BYTES = 256 << 10 };

static atomic_int thread_count;

static void *close_and_exit(void *descriptor) {
    close((int)(intptr_t)descriptor);
    thread_count--;
    return NULL;
}

static bool start_thread(int descriptor) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t thread;
    void *argument = (void *)(intptr_t)descriptor; /* NOLINT(performance-no-int-to-ptr) */
    bool is_started = pthread_create(&thread, &attributes, close_and_exit, argument) == 0;
    pthread_attr_destroy(&attributes);
    return is_started;
}

/* Each gets a thread of its own. In libuv's pool, descriptors would stay open behind one that is
 * stuck, and the pool aborts the process if it cannot start its threads. */
static void close_in_background(int descriptor) {
    if (thread_count++ >= MOST_THREADS || !start_thread(descriptor)) {
        thread_count--;
        close(descriptor);
    }
}

/* Only files in memory have seals, and asking for them never blocks. */
void discard_descriptor(int descriptor) {
    if (fcntl(descriptor, F_GET_SEALS) >= 0)
        close(descriptor);
    else
        close_in_background(descriptor);
}

/* After the shutdown, nothing more can arrive. */
void discard_connection(int socket) {
    int unread = 0;
    if (shutdown(socket, SHUT_RDWR) == 0 && ioctl(socket, FIONREAD, &unread) == 0 && unread > 0)
        close_in_background(socket);
    else
        close(socket);
}
