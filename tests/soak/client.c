/* One client of the soak: threads that share two connections, and children that are forked while
 * those threads are at work. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "soak.h"
#include "support/errand.h"

enum { MOST_AT_ONCE = 6, LONGEST = 1 << 16, ROUNDS_OF_A_CHILD = 8, REST_MICROSECONDS = 5000 };

struct actor {
    pthread_t thread;
    uint64_t random;
    atomic_long *busy_since;
    float room[MOST_AT_ONCE][ERRAND_ROOM_PER_ITEM * LONGEST];
};

static gpud_client *clients[DAEMONS];
static struct actor actors[THREADS + 1];

static bool one_in(struct actor *actor, uint32_t count) {
    return soak_random(&actor->random, count) == 0;
}

/* `excuse` is the status that the request may have earned: a deadline or a cancellation. */
static void settle(struct errand *errand, gpud_status status, gpud_status excuse) {
    bool is_from_a_kill = status == GPUD_UNAVAILABLE || status == GPUD_FAILED;
    if (status && status != excuse && !(is_from_a_kill && !board->are_daemons_safe))
        soak_fail("a request ended as %s: %s", gpud_status_name(status), gpud_error());
    board->statuses[status]++;
    if (status == GPUD_OK) {
        gpud_result result = {sizeof result};
        if (gpud_wait(errand->request, 0, &result) || !errand_is_right(errand))
            soak_fail("a wrong result, from %s", result.device_name);
        board->devices[result.device]++;
        board->verified++;
    }
    errand_end(errand);
}

/* The simulated GPU is slow, so it gets the small ones. Returns whether there is a deadline. */
static bool begin(struct actor *actor, struct errand *errand, float *room) {
    static const uint32_t longest[DAEMONS][2] = {{2000, LONGEST}, {100, 3000}};
    uint64_t *random = &actor->random;
    int daemon = one_in(actor, 3) ? board->daemon_count - 1 : CPU_DAEMON;
    *errand = (struct errand){.work = one_in(actor, 12) ? WITH_PLAN : soak_random(random, 2),
                              .input_memory = soak_random(random, ERRAND_MEMORIES),
                              .output_memory = soak_random(random, ERRAND_MEMORIES),
                              .length = 1 + soak_random(random, longest[daemon][one_in(actor, 40)]),
                              .seed = soak_random(random, UINT32_MAX),
                              .room = room};
    if (errand->work == WITH_PLAN) /* Few enough plans that a cache of them soon stops growing. */
        errand->length = 50 + errand->length % 2;
    gpud_options options = {sizeof options, .place = GPUD_ON_DAEMON};
    if (one_in(actor, 8))
        options.place = daemon == GPU_DAEMON ? GPUD_ON_GPU : GPUD_ON_AUTO;
    if (one_in(actor, 25))
        options.timeout = 1e-5 * (1 + soak_random(random, 300));
    if (errand_begin(errand, clients[daemon], &options))
        soak_fail("a request cannot be built: %s", gpud_error());
    return options.timeout > 0;
}

static void run_blocking(struct actor *actor) {
    struct errand errand;
    bool has_deadline = begin(actor, &errand, actor->room[0]);
    settle(&errand, gpud_request_run(errand.request), has_deadline ? GPUD_DEADLINE : GPUD_OK);
}

static void run_together(struct actor *actor) {
    struct errand errands[MOST_AT_ONCE];
    gpud_request *requests[MOST_AT_ONCE];
    gpud_status excuses[MOST_AT_ONCE];
    gpud_queue *queue = NULL;
    size_t count = 1 + soak_random(&actor->random, MOST_AT_ONCE);
    for (size_t i = 0; i < count; i++) {
        excuses[i] = begin(actor, &errands[i], actor->room[i]) ? GPUD_DEADLINE : GPUD_OK;
        requests[i] = errands[i].request;
    }
    if ((one_in(actor, 2) && gpud_queue_new(&queue)) || gpud_submit(requests, count, queue))
        soak_fail("requests cannot be submitted: %s", gpud_error());
    for (size_t i = 0; i < count; i++) {
        if (excuses[i] || !one_in(actor, 25))
            continue;
        usleep(soak_random(&actor->random, 300));
        gpud_cancel(requests[i]);
        excuses[i] = GPUD_CANCELLED;
    }
    for (size_t done = 0; done < count; done++) {
        const gpud_request *next = queue ? gpud_queue_next(queue, -1) : requests[done];
        size_t i = 0;
        while (i < count && (!next || requests[i] != next))
            i++;
        if (i == count)
            soak_fail("a queue gave a request twice, or none");
        settle(&errands[i], gpud_wait(requests[i], -1, NULL), excuses[i]);
        requests[i] = NULL;
    }
    gpud_queue_free(queue);
}

/* Says that it is busy before it looks at the goal, so that the supervisor never misses it. */
static bool take_turn(struct actor *actor) {
    *actor->busy_since = soak_seconds();
    if (board->verified < board->goal)
        return true;
    *actor->busy_since = 0;
    usleep(REST_MICROSECONDS);
    return false;
}

static void run_round(struct actor *actor) {
    (one_in(actor, 3) ? run_together : run_blocking)(actor);
}

static void *act(void *actor) {
    while (!board->is_over) {
        if (take_turn(actor))
            run_round(actor);
    }
    return NULL;
}

static void fork_a_child(struct actor *actor) {
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
            _exit(0);
        for (int round = 0; round < ROUNDS_OF_A_CHILD; round++)
            run_round(actor);
        _exit(0);
    }
    int status = -1;
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
        soak_fail("a forked client ended with status %#x", status);
    board->forks++;
}

void client_main(int slot, uint64_t seed) {
    if (slot == VETERAN) /* Or its own pages would count as growth, as it came to use them. */
        memset(actors, 1, sizeof actors);
    for (int i = 0; i < board->daemon_count; i++) {
        if (gpud_client_open(board->sockets[i], &clients[i]))
            soak_fail("%s", gpud_error());
    }
    for (int i = 0; i <= THREADS; i++) {
        actors[i].random = seed * (THREADS + 1) + i;
        actors[i].busy_since = &board->busy_since[slot][i];
        if (i < THREADS && pthread_create(&actors[i].thread, NULL, act, &actors[i]) != 0)
            soak_fail("no thread");
    }
    /* A sanitizer's own locks are not safe across a fork from a process with threads. */
    for (struct actor *forker = &actors[THREADS]; !IS_SANITIZED && !board->is_over;) {
        if (take_turn(forker))
            fork_a_child(forker);
        soak_random(&forker->random, 1); /* The next child must draw other requests. */
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(actors[i].thread, NULL);
    for (int i = 0; i < board->daemon_count; i++)
        gpud_client_close(clients[i]);
}
