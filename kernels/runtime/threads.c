#include "kernels/runtime/threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum {
    POLL_NANOSECONDS = 50000000,
    LEAST_STACK_BYTES = 1 << 20,
    RANGES_PER_THREAD = 8,   /* Several for each thread even out cores of unequal speed. */
    SPIN_NANOSECONDS = 50000 /* About what it costs to sleep and be woken. */
};

struct job {
    gpud_task *task;
    void *context;
    int64_t count, grain, grains, most_grains;
    uint32_t threads;
    _Atomic int64_t next_grain;
    uint32_t helpers_wanted; /* Helpers that may still join; also the next one's thread number. */
};

/* Only `working` and `posts` are read without the lock. */
static struct pool {
    pthread_mutex_t lock;
    pthread_cond_t posted, finished;
    struct job *job;
    uint32_t helpers;
    atomic_uint working; /* Helpers that have joined the job and not finished. */
    atomic_uint posts;
} pool;

/* Ranges shrink toward the end, so that the threads finish together. */
static void work(struct job *job, uint32_t thread) {
    int64_t first = job->next_grain;
    while (first < job->grains) {
        int64_t grains = (job->grains - first - 1) / (2 * job->threads) + 1;
        int64_t next = first + (grains < job->most_grains ? grains : job->most_grains);
        if (!atomic_compare_exchange_weak(&job->next_grain, &first, next))
            continue;
        job->task(job->context, first * job->grain,
                  next == job->grains ? job->count : next * job->grain, thread);
        first = job->next_grain;
    }
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Stays awake for a moment, without the lock, in case the counter changes. An operator's passes
 * follow each other within microseconds. */
static void spin_wait(atomic_uint *counter) {
    unsigned seen = *counter;
    pthread_mutex_unlock(&pool.lock);
    for (int64_t end = nanoseconds() + SPIN_NANOSECONDS; *counter == seen && nanoseconds() < end;)
        sched_yield();
    pthread_mutex_lock(&pool.lock);
}

static bool job_wants_helper(void) {
    return pool.job && pool.job->helpers_wanted > 0;
}

static void *help(void *unused) {
    (void)unused;
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        while (!job_wants_helper())
            pthread_cond_wait(&pool.posted, &pool.lock);
        struct job *job = pool.job;
        uint32_t thread = job->helpers_wanted--;
        pool.working++;
        pthread_mutex_unlock(&pool.lock);
        work(job, thread);
        pthread_mutex_lock(&pool.lock);
        job->helpers_wanted = 0; /* Nothing is left to take. */
        if (--pool.working == 0)
            pthread_cond_signal(&pool.finished);
        spin_wait(&pool.posts);
    }
    return NULL;
}

/* A forked child has none of the helpers, so it starts over. */
static void reset_pool(void) {
    pool = (struct pool){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&pool.finished, &attributes);
    pthread_condattr_destroy(&attributes);
}

static void start_pool(void) {
    reset_pool();
    pthread_atfork(NULL, NULL, reset_pool);
}

static bool post(struct job *job) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_pool);
    pthread_mutex_lock(&pool.lock);
    bool is_free = !pool.job;
    if (is_free) {
        while (pool.helpers < job->helpers_wanted && thread_start(help, NULL, "gpud-compute"))
            pool.helpers++;
        pool.job = job;
        pool.posts++;
        for (uint32_t i = 0; i < job->helpers_wanted; i++)
            pthread_cond_signal(&pool.posted);
    }
    pthread_mutex_unlock(&pool.lock);
    return is_free;
}

static void await_helpers(void (*poll)(const void *argument), const void *argument) {
    while (pool.working > 0) {
        int64_t end = nanoseconds() + POLL_NANOSECONDS;
        struct timespec until = {end / 1000000000, end % 1000000000};
        if (pthread_cond_timedwait(&pool.finished, &pool.lock, &until) != 0 && poll) {
            pthread_mutex_unlock(&pool.lock);
            poll(argument);
            pthread_mutex_lock(&pool.lock);
        }
    }
}

void threads_run(uint32_t threads, int64_t count, int64_t grain, gpud_task *task, void *context) {
    threads_run_polling(threads, count, grain, task, context, NULL, NULL);
}

void threads_run_polling(uint32_t threads, int64_t count, int64_t grain, gpud_task *task,
                         void *context, void (*poll)(const void *argument), const void *argument) {
    if (count <= 0)
        return;
    if (grain < 1)
        grain = 1;
    if (threads < 2 || count / 2 < grain) {
        task(context, 0, count, 0);
        return;
    }

    int64_t grains = (count - 1) / grain + 1;
    struct job job = {task, context, count, grain, grains, .threads = threads};
    job.most_grains = (grains - 1) / ((int64_t)threads * RANGES_PER_THREAD) + 1;
    job.helpers_wanted = (grains < threads ? (uint32_t)grains : threads) - 1;
    /* Another thread has the helpers. They may well be free again before this job is done. */
    while (!post(&job)) {
        int64_t first = job.next_grain, next = first + job.most_grains;
        task(context, first * grain, next < grains ? next * grain : count, 0);
        if (next >= grains)
            return;
        job.next_grain = next;
    }
    work(&job, 0);

    pthread_mutex_lock(&pool.lock);
    job.helpers_wanted = 0;
    if (pool.working > 0)
        spin_wait(&pool.working);
    await_helpers(poll, argument);
    pool.job = NULL;
    pthread_mutex_unlock(&pool.lock);
}

bool thread_start(void *(*run)(void *), void *argument, const char *name) {
    pthread_attr_t attributes;
    size_t stack_bytes;
    pthread_attr_init(&attributes);
    if (pthread_attr_getstacksize(&attributes, &stack_bytes) != 0 ||
        stack_bytes < LEAST_STACK_BYTES)
        pthread_attr_setstacksize(&attributes, LEAST_STACK_BYTES);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool started = pthread_create(&thread, &attributes, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (started) {
        pthread_setname_np(thread, name);
        pthread_detach(thread);
    }
    return started;
}
