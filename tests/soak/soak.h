/* What the soak's supervisor shares with its clients, in memory that survives their deaths. */
#ifndef GPUD_TESTS_SOAK_H
#define GPUD_TESTS_SOAK_H

#include <gpud/gpud.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { CPU_DAEMON, GPU_DAEMON, DAEMONS };
enum { CLIENTS = 4, THREADS = 3, STATUSES = GPUD_FAILED + 1, DEVICES = GPUD_DEVICE_GPU + 1 };

/* Client 0 is never killed, so that growth shows in it. The others are greedy. */
enum { LONG_LIVED = 0 };

enum { MAX_MEMORY_MIB = 64 }; /* Each daemon's --max-memory. */

struct shared_state {
    char sockets[DAEMONS][96];
    int daemon_count;

    atomic_long goal;             /* Clients rest while this many are verified. */
    atomic_bool are_daemons_safe; /* No daemon or worker is being killed, so nothing may fail. */
    atomic_bool spares_gpu; /* Abandoned work costs the GPU its worker, which would hide growth. */
    atomic_bool is_over, has_failed;

    atomic_long verified, statuses[STATUSES], devices[DEVICES], forks;
    atomic_long abandoned, large_chains, floods;
    /* When each thread began what it is doing, or 0 while it rests. The last is a forked child. */
    atomic_long busy_since[CLIENTS][THREADS + 1];
};

extern struct shared_state *shared;

long soak_seconds(void);

/* From 0 to `bound` - 1. */
uint32_t soak_random(uint64_t *state, uint32_t bound);

__attribute__((noreturn, format(printf, 1, 2))) void soak_fail(const char *format, ...);

/* Whether the supervisor's kills may have caused this failure. */
bool soak_is_from_a_kill(gpud_status status);

/* Starts minutes of work, and soon cancels it or lets it time out. */
void greedy_abandon(gpud_client *client, uint64_t *random);

/* Runs a chain that needs much of --max-memory, or more than all. */
void greedy_take_memory(gpud_client *client, uint64_t *random);

/* Returns when the soak is over. */
void client_main(int slot, uint64_t seed);

#endif
