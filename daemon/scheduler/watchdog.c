#include "daemon/scheduler/watchdog.h"

#include "daemon/common/options.h"

/* Work counts as hung after --hang-timeout * (1 + cost / COST_PER_TIMEOUT + bytes /
 * BYTES_PER_TIMEOUT). By default that is 400 times the cost, since estimates are rough and a device
 * may be shared. The bytes count because little work on a large table still maps, pins and uploads
 * it. */
#define COST_PER_TIMEOUT 50e6
#define BYTES_PER_TIMEOUT 1e9
#define LONGEST_MS 1e12

/* A cancelled job has STOP_MS to end by itself, which spares the others their worker. */
enum { STOP_MS = 500, TICK_MS = 100, NS_PER_MS = 1000000 };

static struct job *job_at(struct list *link) {
    return LIST_ITEM(link, struct job, link);
}

static uint64_t as_timeout_ms(double seconds) {
    return 1 + (uint64_t)(1000 * seconds < LONGEST_MS ? 1000 * seconds : LONGEST_MS);
}

/* A job that has hung before may only be slow, so it gets longer. */
static uint64_t hang_ms(uint64_t cost, uint64_t bytes, uint32_t hangs) {
    double timeouts = 1 + (double)cost / COST_PER_TIMEOUT + (double)bytes / BYTES_PER_TIMEOUT;
    return as_timeout_ms(options.hang_timeout * timeouts * (1 + hangs));
}

static void kill_hung(struct device_queue *queue, uint64_t timeout) {
    char how[96];
    text_format(how, sizeof how, "hung for %.3g s (see --hang-timeout)",
                (double)(timeout - 1) / 1000);
    device_kill(queue->device, how);
}

/* For the batches, or for an idle GPU. 0 if nothing is due. */
static uint64_t timeout_ms(const struct device_queue *queue) {
    if (queue->device->state != DEVICE_READY)
        return 0;
    if (queue->job_count)
        return hang_ms(queue->cost, queue->bytes, job_at(queue->jobs.next)->hangs);
    bool sleeps = queue->device->kind == DEVICE_GPU && options.idle_timeout > 0;
    return sleeps ? as_timeout_ms(options.idle_timeout) : 0;
}

static void on_timer(uv_timer_t *timer) {
    struct device_queue *queue = timer->data;
    queue->timer_due = 0;
    /* It may be the daemon that was held up. */
    if (queue->job_count && queue->device->state == DEVICE_READY)
        peer_read(&queue->device->worker->peer);
    uint64_t timeout = timeout_ms(queue);
    if (timeout == 0 || uv_now(timer->loop) < queue->active_at + timeout) {
        watchdog_set_timer(queue);
    } else if (queue->job_count) {
        queue->kill = KILLED_FOR_BATCH;
        kill_hung(queue, timeout);
    } else {
        device_sleep(queue->device);
    }
}

/* A timer that is due too early is left alone, so that a busy queue need not set it every time. */
void watchdog_set_timer(struct device_queue *queue) {
    uint64_t timeout = timeout_ms(queue), now = uv_now(queue->timer.loop);
    uint64_t due = queue->active_at + timeout;
    if (timeout == 0 || (queue->timer_due && queue->timer_due <= due))
        return;
    queue->timer_due = due;
    uv_timer_start(&queue->timer, on_timer, due > now ? due - now : 0, 0);
}

void watchdog_note_activity(struct device_queue *queue) {
    queue->active_at = uv_now(queue->timer.loop);
    watchdog_set_timer(queue);
}

static uint64_t ms_since(uint64_t nanoseconds) {
    return (uv_hrtime() - nanoseconds) / NS_PER_MS;
}

static bool has_had_time_to_stop(const struct job *job) {
    return !options.ignores_clock && ms_since(job->cancelled_at) >= STOP_MS;
}

static void kill_to_cancel(struct device_queue *queue, const struct job *job) {
    char how[160];
    text_format(how, sizeof how, "was killed to stop " REQUEST_FORMAT, REQUEST_OF(job));
    queue->kill = KILLED_TO_CANCEL;
    device_interrupt(queue->device, how);
}

/* Batches run in order. So a cancelled job holds the device only once those ahead of it have had
 * their time, for which the estimate for one CPU core is generous. Returns whether there is one. */
static bool check_batches(struct device_queue *queue) {
    uint64_t ahead_ns = 0, still_ms = uv_now(queue->timer.loop) - queue->active_at;
    LIST_FOR_EACH (link, &queue->jobs) {
        const struct job *job = job_at(link);
        if (!job->is_cancelled) {
            ahead_ns += job->cost;
            continue;
        }
        if (has_had_time_to_stop(job) && still_ms >= STOP_MS + ahead_ns / NS_PER_MS)
            kill_to_cancel(queue, job);
        return true;
    }
    return false;
}

static uint64_t lane_hang_ms(const struct job *job) {
    return hang_ms(job->cost, job->bytes, job->hangs);
}

static bool has_hung_in_lane(const struct job *job) {
    return ms_since(job->started_at) >= lane_hang_ms(job);
}

/* A job that blocks a lane leaves the others free. So it can wait for one that has been interrupted
 * too often, which otherwise a client who keeps cancelling would never let finish. */
static void check_lanes(struct device_queue *queue) {
    const struct job *hung = NULL, *unwanted = NULL;
    LIST_FOR_EACH (link, &queue->lane_jobs) {
        const struct job *job = job_at(link);
        if (job->is_cancelled) {
            if (has_had_time_to_stop(job))
                unwanted = job;
        } else if (has_hung_in_lane(job)) {
            hung = hung ? hung : job;
        } else if (job->interruptions >= MAX_INTERRUPTIONS) {
            return;
        }
    }
    if (hung) {
        queue->kill = KILLED_FOR_LANE;
        queue->hung_job = hung;
        kill_hung(queue, lane_hang_ms(hung));
    } else if (unwanted) {
        kill_to_cancel(queue, unwanted);
    }
}

static void on_tick(uv_timer_t *ticker) {
    struct device_queue *queue = ticker->data;
    if (queue->device->state == DEVICE_READY)
        peer_read(&queue->device->worker->peer);
    bool has_cancelled = queue->device->state == DEVICE_READY && check_batches(queue);
    if (queue->device->state == DEVICE_READY)
        check_lanes(queue);
    if (!has_cancelled && queue->lane_job_count == 0)
        uv_timer_stop(ticker);
}

void watchdog_watch_jobs(struct device_queue *queue) {
    if (!uv_is_active((uv_handle_t *)&queue->ticker))
        uv_timer_start(&queue->ticker, on_tick, TICK_MS, TICK_MS);
}

void watchdog_open(struct device_queue *queue, uv_loop_t *loop) {
    uv_timer_init(loop, &queue->timer);
    uv_timer_init(loop, &queue->ticker);
    queue->timer.data = queue->ticker.data = queue;
    uv_unref((uv_handle_t *)&queue->timer);
    uv_unref((uv_handle_t *)&queue->ticker);
}

void watchdog_close(struct device_queue *queue) {
    uv_timer_stop(&queue->timer);
    uv_timer_stop(&queue->ticker);
}
