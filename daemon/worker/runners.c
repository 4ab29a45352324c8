/* The threads that run the CPU's lanes. One starts when it is first needed, and serves whichever
 * lane it is given. */
#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/common/options.h"
#include "daemon/worker/serve.h"
#include "kernels/runtime/threads.h"

enum {
    /* A job leaves its lane after this many times the longest that the lane is for. */
    OVERDUE_FACTOR = 3,
    /* Longer than the kernel's default, which is at most 3 ms. */
    COMPUTE_SLICE_NANOSECONDS = 5000000
};

struct runner {
    pthread_cond_t has_lane;
    struct list waiting; /* The jobs after the one that it is running. */
    uint64_t started_at; /* Of its latest job. */
    uint32_t lane;       /* MAIN_LANE while it is idle. */
    bool is_in_job;
};

/* `lock` guards the runners and `ended`. `busy_lanes` changes only under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct runner runners[LANE_COUNT];
static struct list ended = LIST_EMPTY_AT(ended);
static _Atomic uint32_t busy_lanes;

static struct backend *backend;
static size_t runner_count;
static int descriptor = -1;
static bool expects_news;

/* From Linux 6.12 a thread that wakes takes the CPU at once from one with a longer time slice. So
 * tiny requests do not wait for computing threads, and those keep their share of the machine, as
 * they would not with a lower priority. Earlier kernels ignore this. 0 is the default slice. */
static void set_time_slice(uint64_t nanoseconds) {
    struct { /* The kernel's sched_attr, which older C libraries lack. */
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {sizeof attributes, SCHED_OTHER, .nice = getpriority(PRIO_PROCESS, 0),
                    .runtime = nanoseconds};
    if (sched_getscheduler(0) == SCHED_OTHER)
        syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void do_nothing(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)context, (void)begin, (void)end, (void)thread;
}

/* The thread pool's helpers are started here, so that they inherit the long slice. */
void runners_prepare(struct backend *cpu) {
    backend = cpu;
    descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    set_time_slice(COMPUTE_SLICE_NANOSECONDS);
    threads_run(cpu->threads, cpu->threads, 1, do_nothing, NULL);
    set_time_slice(0);
}

static gpud_status check_cancelled(void *job, struct error *error) {
    return ((struct job *)job)->is_cancelled ? fail_cancelled(error) : GPUD_OK;
}

/* Called with the lock, which it drops meanwhile. */
static void run_next(struct runner *runner) {
    struct job *job = LIST_ITEM(list_pop(&runner->waiting), struct job, link);
    uint64_t start = runner->started_at = monotonic_ns();
    runner->is_in_job = true;
    pthread_mutex_unlock(&lock);
    job->error.status = program_execute(job->program, backend, check_cancelled, job, &job->error);
    job->compute_ns = monotonic_ns() - start;
    pthread_mutex_lock(&lock);
    runner->is_in_job = false;
    list_append(&ended, &job->link);
}

static void *serve_lanes(void *argument) {
    struct runner *runner = argument;
    /* thread_start() blocks every signal, and a pack that raises one expects it to arrive. */
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    set_time_slice(COMPUTE_SLICE_NANOSECONDS);
    pthread_mutex_lock(&lock);
    for (;;) {
        while (runner->lane == MAIN_LANE)
            pthread_cond_wait(&runner->has_lane, &lock);
        run_next(runner);
        bool is_told = ended.next != ended.previous; /* Of an earlier job, not yet collected. */
        if (list_is_empty(&runner->waiting)) {
            busy_lanes &= ~lane_bit(runner->lane);
            runner->lane = MAIN_LANE;
        }
        if (is_told)
            continue;
        pthread_mutex_unlock(&lock);
        eventfd_write(descriptor, 1);
        pthread_mutex_lock(&lock);
    }
    return NULL;
}

static struct runner *find_idle_runner(void) {
    for (size_t i = 0; i < runner_count; i++) {
        if (runners[i].lane == MAIN_LANE)
            return &runners[i];
    }
    struct runner *runner = &runners[runner_count];
    pthread_cond_init(&runner->has_lane, NULL);
    list_init(&runner->waiting);
    if (descriptor < 0 || !thread_start(serve_lanes, runner, "gpud-lane"))
        return NULL;
    runner_count++;
    return runner;
}

static void assign(struct runner *runner, uint32_t lane, struct list *jobs) {
    for (struct list *link; (link = list_pop(jobs));)
        list_append(&runner->waiting, link);
    runner->lane = lane;
    busy_lanes |= lane_bit(lane);
    expects_news = true;
}

bool runners_start(uint32_t lane, struct list *jobs) {
    pthread_mutex_lock(&lock);
    struct runner *runner = find_idle_runner();
    if (runner)
        assign(runner, lane, jobs);
    pthread_mutex_unlock(&lock);
    if (runner)
        pthread_cond_signal(&runner->has_lane);
    return runner;
}

uint32_t runners_busy_lanes(void) {
    return busy_lanes;
}

int runners_descriptor(void) {
    return expects_news ? descriptor : -1;
}

void runners_collect(struct list *done) {
    eventfd_t count;
    eventfd_read(descriptor, &count);
    pthread_mutex_lock(&lock);
    for (struct list *link; (link = list_pop(&ended));)
        list_append(done, link);
    expects_news = busy_lanes != 0;
    pthread_mutex_unlock(&lock);
}

/* The jobs that were waiting behind it keep the lane, on another thread. */
static bool move_up(struct runner *runner) {
    uint32_t lane = runner->lane;
    if (list_is_empty(&runner->waiting)) {
        busy_lanes &= ~lane_bit(lane);
    } else {
        struct runner *successor = find_idle_runner();
        if (!successor)
            return false;
        assign(successor, lane, &runner->waiting);
        pthread_cond_signal(&successor->has_lane);
    }
    busy_lanes |= lane_bit(++runner->lane);
    return true;
}

bool runners_move_overdue(int *next_ms) {
    bool has_moved = false;
    *next_ms = -1;
    if (options.ignores_clock)
        return false;
    pthread_mutex_lock(&lock);
    uint64_t now = monotonic_ns();
    for (struct runner *runner = runners; runner < runners + runner_count; runner++) {
        uint32_t lane = runner->lane;
        if (lane == MAIN_LANE || lane + 1 == LANE_COUNT || busy_lanes & lane_bit(lane + 1))
            continue;
        double left = OVERDUE_FACTOR * lane_nanoseconds(lane);
        if (runner->is_in_job)
            left -= (double)(now - runner->started_at);
        int ms = left > 0 ? 1 + (int)(left / 1e6) : -1;
        if (ms < 0)
            has_moved |= move_up(runner);
        else if (*next_ms < 0 || ms < *next_ms)
            *next_ms = ms;
    }
    pthread_mutex_unlock(&lock);
    return has_moved;
}
