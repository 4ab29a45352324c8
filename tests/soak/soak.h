/* What the soak's supervisor shares with its clients, in memory that survives their deaths. */
#ifndef GPUD_TESTS_SOAK_H
#define GPUD_TESTS_SOAK_H

#include <gpud/gpud.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { CPU_DAEMON, GPU_DAEMON, DAEMONS };
enum { CLIENTS = 4, THREADS = 3, STATUSES = GPUD_FAILED + 1, DEVICES = GPUD_DEVICE_GPU + 1 };

/* Client 0 is never killed, so that growth shows in it. */
enum { LONG_LIVED = 0 };

struct shared_state {
    char sockets[DAEMONS][96];
    int daemon_count;

    atomic_long goal;             /* Clients rest while this many are verified. */
    atomic_bool are_daemons_safe; /* No daemon or worker is being killed, so nothing may fail. */
    atomic_bool is_over, has_failed;

    atomic_long verified, statuses[STATUSES], devices[DEVICES], forks;
    /* When each thread began what it is doing, or 0 while it rests. The last is a forked child. */
    atomic_long busy_since[CLIENTS][THREADS + 1];
};

extern struct shared_state *shared;

long soak_seconds(void);

/* From 0 to `bound` - 1. */
uint32_t soak_random(uint64_t *state, uint32_t bound);

__attribute__((noreturn, format(printf, 1, 2))) void soak_fail(const char *format, ...);

/* Returns when the soak is over. */
void client_main(int slot, uint64_t seed);

#endif
