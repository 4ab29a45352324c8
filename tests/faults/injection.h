/* The settings of injector.c, which is preloaded into a client, a daemon and its workers. They all
 * map the file that FAULT_INJECTION names, so a test can change the settings while they run. */
#ifndef GPUD_TESTS_INJECTION_H
#define GPUD_TESTS_INJECTION_H

#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/process.h"

enum party { CLIENT, SERVER, CPU_WORKER, GPU_WORKER, PARTIES };

enum call_kind {
    ALLOCATION, /* Of memory, a mapping, a descriptor or a thread. */
    SOCKET_CALL,
    TRANSFER, /* A send or receive. It does not fail, but is interrupted or cut short. */
    DRIVER_CALL
};

/* A lasting fault ends with the session, or after this long if the session waits it out. */
enum { LASTING_NANOSECONDS = 20000000 };

struct injection {
    enum party party;
    enum call_kind kind;
    long first; /* The call that fails, counting from 1; 0 for none. */
    bool is_lasting;
    atomic_bool is_armed;

    atomic_long calls, faults, first_fault_time;
    atomic_long blocks[PARTIES]; /* Of the heap, in use. */

    /* From the client. */
    bool had_error;
    struct footprint client_footprint;
    long client_blocks;
};

static inline struct injection *injection_map(void) {
    const char *path = getenv("FAULT_INJECTION");
    int file = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (file < 0 || ftruncate(file, sizeof(struct injection)) != 0)
        abort();
    void *injection =
        mmap(NULL, sizeof(struct injection), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (injection == MAP_FAILED)
        abort();
    return injection;
}

#endif
