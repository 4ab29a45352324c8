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
#include "support/known_request.h"

enum { MOST_AT_ONCE = 6, LONGEST = 1 << 16, ROUNDS_OF_A_CHILD = 8, REST_MICROSECONDS = 5000 };

/* A flood is more than --max-queued allows. */
enum { FLOOD_REQUESTS = 300, FLOOD_LENGTH = 8, ROUNDS_PER_GREED = 25, FIRST_UID = 61000 };

struct client_thread {
    pthread_t thread;
    uint64_t random;
    atomic_long *busy_since;
    float storage[MOST_AT_ONCE][KNOWN_FLOATS_PER_ITEM * LONGEST];
};

static gpud_client *clients[DAEMONS];
static struct client_thread client_threads[THREADS + 1];
static bool is_greedy;

static bool one_in(struct client_thread *client_thread, uint32_t count) {
    return soak_random(&client_thread->random, count) == 0;
}

/* `allowed_error` is the failure that the request may end with: a deadline or a cancellation. */
static void check_result(struct known_request *known, gpud_status status,
                         gpud_status allowed_error) {
    if (status && status != allowed_error && !soak_is_from_a_kill(status))
        soak_fail("a request ended as %s: %s", gpud_status_name(status), gpud_error());
    shared->statuses[status]++;
    if (status == GPUD_OK) {
        gpud_result result = {sizeof result};
        if (gpud_wait(known->request, 0, &result) || !known_request_is_right(known))
            soak_fail("a wrong result, from %s", result.device_name);
        shared->devices[result.device]++;
        shared->verified++;
    }
    known_request_end(known);
}

/* The simulated GPU is slow, so it gets the small ones. Returns whether there is a deadline. */
static bool begin(struct client_thread *client_thread, struct known_request *known,
                  float *storage) {
    static const uint32_t longest[DAEMONS][2] = {{2000, LONGEST}, {100, 3000}};
    uint64_t *random = &client_thread->random;
    int daemon = one_in(client_thread, 3) ? shared->daemon_count - 1 : CPU_DAEMON;
    *known = (struct known_request){
        .work = one_in(client_thread, 12) ? WITH_PLAN : soak_random(random, 2),
        .input_memory = soak_random(random, MEMORY_KINDS),
        .output_memory = soak_random(random, MEMORY_KINDS),
        .length = 1 + soak_random(random, longest[daemon][one_in(client_thread, 40)]),
        .seed = soak_random(random, UINT32_MAX),
        .storage = storage};
    if (known->work == WITH_PLAN) /* Few enough plans that a cache of them soon stops growing. */
        known->length = 50 + known->length % 2;
    gpud_options options = {sizeof options, .place = GPUD_ON_DAEMON};
    if (one_in(client_thread, 8))
        options.place = daemon == GPU_DAEMON ? GPUD_ON_GPU : GPUD_ON_AUTO;
    if (one_in(client_thread, 25))
        options.timeout = 1e-5 * (1 + soak_random(random, 300));
    if (known_request_begin(known, clients[daemon], &options))
        soak_fail("a request cannot be built: %s", gpud_error());
    return options.timeout > 0;
}

static void run_blocking(struct client_thread *client_thread) {
    struct known_request known;
    bool has_deadline = begin(client_thread, &known, client_thread->storage[0]);
    check_result(&known, gpud_request_run(known.request), has_deadline ? GPUD_DEADLINE : GPUD_OK);
}

static void run_together(struct client_thread *client_thread) {
    struct known_request known_requests[MOST_AT_ONCE];
    gpud_request *requests[MOST_AT_ONCE];
    gpud_status allowed_errors[MOST_AT_ONCE];
    gpud_queue *queue = NULL;
    size_t count = 1 + soak_random(&client_thread->random, MOST_AT_ONCE);
    for (size_t i = 0; i < count; i++) {
        allowed_errors[i] = begin(client_thread, &known_requests[i], client_thread->storage[i])
                                ? GPUD_DEADLINE
                                : GPUD_OK;
        requests[i] = known_requests[i].request;
    }
    if ((one_in(client_thread, 2) && gpud_queue_new(&queue)) || gpud_submit(requests, count, queue))
        soak_fail("requests cannot be submitted: %s", gpud_error());
    for (size_t i = 0; i < count; i++) {
        if (allowed_errors[i] || !one_in(client_thread, 25))
            continue;
        usleep(soak_random(&client_thread->random, 300));
        gpud_cancel(requests[i]);
        allowed_errors[i] = GPUD_CANCELLED;
    }
    for (size_t done = 0; done < count; done++) {
        const gpud_request *next = queue ? gpud_queue_next(queue, -1) : requests[done];
        size_t i = 0;
        while (i < count && (!next || requests[i] != next))
            i++;
        if (i == count)
            soak_fail("a queue gave a request twice, or none");
        check_result(&known_requests[i], gpud_wait(requests[i], -1, NULL), allowed_errors[i]);
        requests[i] = NULL;
    }
    gpud_queue_free(queue);
}

/* A flood is checked, but does not count as progress, or it would crowd out the other requests. */
static void flood(struct client_thread *client_thread, gpud_client *client) {
    struct known_request *known = calloc(FLOOD_REQUESTS, sizeof *known);
    gpud_request *requests[FLOOD_REQUESTS];
    gpud_options options = {sizeof options, .place = GPUD_ON_DAEMON};
    for (size_t i = 0; known && i < FLOOD_REQUESTS; i++) {
        known[i] = (struct known_request){.length = FLOOD_LENGTH,
                                          .seed = soak_random(&client_thread->random, UINT32_MAX),
                                          .storage = client_thread->storage[0] +
                                                     i * KNOWN_FLOATS_PER_ITEM * FLOOD_LENGTH};
        if (known_request_begin(&known[i], client, &options))
            soak_fail("a request cannot be built: %s", gpud_error());
        requests[i] = known[i].request;
    }
    if (!known || gpud_submit(requests, FLOOD_REQUESTS, NULL))
        soak_fail("a flood cannot be submitted: %s", gpud_error());
    for (size_t i = 0; i < FLOOD_REQUESTS; i++) {
        gpud_status status = gpud_wait(requests[i], -1, NULL);
        if (status ? !soak_is_from_a_kill(status) : !known_request_is_right(&known[i]))
            soak_fail("a flood's request is wrong, or ended as %s", gpud_status_name(status));
        known_request_end(&known[i]);
    }
    free(known);
    shared->floods++;
}

static void run_greedily(struct client_thread *client_thread) {
    gpud_client *any = clients[one_in(client_thread, 4) ? shared->daemon_count - 1 : CPU_DAEMON];
    if (one_in(client_thread, 4))
        flood(client_thread, any);
    else if (one_in(client_thread, 3))
        greedy_abandon(shared->spares_gpu ? clients[CPU_DAEMON] : any, &client_thread->random);
    else
        greedy_take_memory(clients[CPU_DAEMON], &client_thread->random);
}

/* Says that it is busy before it looks at the goal, so that the supervisor never misses it. */
static bool take_turn(struct client_thread *client_thread) {
    *client_thread->busy_since = soak_seconds();
    if (shared->verified < shared->goal)
        return true;
    *client_thread->busy_since = 0;
    usleep(REST_MICROSECONDS);
    return false;
}

static void run_round(struct client_thread *client_thread) {
    if (is_greedy && one_in(client_thread, ROUNDS_PER_GREED))
        run_greedily(client_thread);
    else
        (one_in(client_thread, 3) ? run_together : run_blocking)(client_thread);
}

static void *act(void *client_thread) {
    while (!shared->is_over) {
        if (take_turn(client_thread))
            run_round(client_thread);
    }
    return NULL;
}

static void fork_a_child(struct client_thread *client_thread) {
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
            _exit(0);
        for (int round = 0; round < ROUNDS_OF_A_CHILD; round++)
            run_round(client_thread);
        _exit(0);
    }
    int status = -1;
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
        soak_fail("a forked client ended with status %#x", status);
    shared->forks++;
}

/* Only root can. Changing the uid clears both of the settings. */
static void become_another_user(int slot) {
    if (geteuid() == 0 && (setuid(FIRST_UID + (uid_t)slot) != 0 || prctl(PR_SET_DUMPABLE, 1) != 0 ||
                           prctl(PR_SET_PDEATHSIG, SIGKILL) != 0))
        soak_fail("cannot become another user");
}

void client_main(int slot, uint64_t seed) {
    if ((is_greedy = slot != LONG_LIVED))
        become_another_user(slot);
    if (slot == LONG_LIVED) /* Or its own pages would count as growth, as it came to use them. */
        memset(client_threads, 1, sizeof client_threads);
    for (int i = 0; i < shared->daemon_count; i++) {
        if (gpud_client_open(shared->sockets[i], &clients[i]))
            soak_fail("%s", gpud_error());
    }
    for (int i = 0; i <= THREADS; i++) {
        client_threads[i].random = seed * (THREADS + 1) + i;
        client_threads[i].busy_since = &shared->busy_since[slot][i];
        if (i < THREADS &&
            pthread_create(&client_threads[i].thread, NULL, act, &client_threads[i]) != 0)
            soak_fail("no thread");
    }
    /* A sanitizer's own locks are not safe across a fork from a process with threads. */
    for (struct client_thread *forker = &client_threads[THREADS];
         !IS_SANITIZED && !shared->is_over;) {
        if (take_turn(forker))
            fork_a_child(forker);
        soak_random(&forker->random, 1); /* The next child must draw other requests. */
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(client_threads[i].thread, NULL);
    for (int i = 0; i < shared->daemon_count; i++)
        gpud_client_close(clients[i]);
}
