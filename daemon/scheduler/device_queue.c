#include "daemon/scheduler/device_queue.h"

#include "daemon/common/options.h"
#include "daemon/scheduler/stats.h"

/* Work counts as hung after --hang-timeout * (1 + cost / COST_PER_TIMEOUT + bytes /
 * BYTES_PER_TIMEOUT). By default that is 400 times the cost, since estimates are rough and a device
 * may be shared. The bytes count because little work on a large table still maps, pins and uploads
 * it. */
#define COST_PER_TIMEOUT 50e6
#define BYTES_PER_TIMEOUT 1e9
#define LONGEST_MS 1e12

static const struct device_queue_events *events;

static struct job *job_at(struct list *link) {
    return LIST_ITEM(link, struct job, link);
}

/* 0 if nothing is due. A job that has hung before may only be slow, so it gets longer. */
static uint64_t timeout_ms(const struct device_queue *queue) {
    if (queue->device->state != DEVICE_READY)
        return 0;
    double seconds = queue->device->kind == DEVICE_GPU ? options.idle_timeout : 0;
    double timeouts =
        1 + (double)queue->cost / COST_PER_TIMEOUT + (double)queue->bytes / BYTES_PER_TIMEOUT;
    if (queue->job_count)
        seconds = options.hang_timeout * timeouts * (1 + job_at(queue->jobs.next)->hangs);
    return seconds == 0 ? 0
                        : 1 + (uint64_t)(1000 * seconds < LONGEST_MS ? 1000 * seconds : LONGEST_MS);
}

static void on_timer(uv_timer_t *timer);

/* A timer that is due too early is left alone, so that a busy queue need not set it every time. */
static void set_timer(struct device_queue *queue) {
    uint64_t timeout = timeout_ms(queue), now = uv_now(queue->timer.loop);
    uint64_t due = queue->active_at + timeout;
    if (timeout == 0 || (queue->timer_due && queue->timer_due <= due))
        return;
    queue->timer_due = due;
    uv_timer_start(&queue->timer, on_timer, due > now ? due - now : 0, 0);
}

static void on_timer(uv_timer_t *timer) {
    struct device_queue *queue = timer->data;
    queue->timer_due = 0;
    /* It may be the daemon that was held up. */
    if (queue->job_count && queue->device->state == DEVICE_READY)
        peer_read(&queue->device->worker->peer);
    uint64_t timeout = timeout_ms(queue);
    if (timeout == 0 || uv_now(timer->loop) < queue->active_at + timeout) {
        set_timer(queue);
    } else if (queue->job_count) {
        char how[96];
        text_format(how, sizeof how, "hung for %.3g s (see --hang-timeout)",
                    (double)(timeout - 1) / 1000);
        queue->has_hung = true;
        device_kill(queue->device, how);
    } else {
        device_sleep(queue->device);
    }
}

static void note_activity(struct device_queue *queue) {
    queue->active_at = uv_now(queue->timer.loop);
    set_timer(queue);
}

void device_queue_reset_timer(struct device_queue *queue) {
    if (queue->device->state == DEVICE_READY)
        queue->has_hung = false;
    else
        stats_worker_gone(queue->device->slot);
    note_activity(queue);
}

void device_queue_open(struct device_queue *queue, uv_loop_t *loop, struct device *device,
                       const struct device_queue_events *handlers) {
    events = handlers;
    *queue = (struct device_queue){device};
    list_init(&queue->jobs);
    uv_timer_init(loop, &queue->timer);
    queue->timer.data = queue;
    uv_unref((uv_handle_t *)&queue->timer);
}

void device_queue_close(struct device_queue *queue) {
    uv_timer_stop(&queue->timer);
    envelope_free(queue->usage);
    queue->usage = NULL;
}

gpud_status device_queue_add(struct device_queue *queue, struct job *job, struct error *error) {
    static uint64_t last_id;
    for (size_t i = 0; i < job->region_count; i++) {
        if (region_send(job->regions[i], queue->device, error))
            return error->status;
    }
    job->question->id = ++last_id;
    if (peer_send(&queue->device->worker->peer, job->question, -1, error))
        return error->status;
    job->is_running = true;
    list_append(&queue->jobs, &job->link);
    queue->job_count++;
    if (queue->batch_size++ == 0)
        queue->batch_id = last_id;
    queue->cost += job->cost;
    queue->charged += job->charged;
    queue->bytes += job->bytes;
    return GPUD_OK;
}

void device_queue_end_batch(struct device_queue *queue) {
    if (queue->batch_size == 0)
        return;
    /* More work is no sign that the earlier work is moving. */
    if (queue->job_count == queue->batch_size)
        note_activity(queue);
    queue->uncounted_batch = job_is_run(job_at(queue->jobs.previous)) ? queue->batch_size : 0;
    queue->batch_size = queue->batch_weight = 0;
    queue->is_closed = true;
    Gpud__Empty empty = GPUD__EMPTY__INIT;
    struct error error;
    if (peer_send(&queue->device->worker->peer, &ENVELOPE(0, BATCH_END, batch_end, &empty), -1,
                  &error))
        peer_fail_later(&queue->device->worker->peer);
}

static struct job *take(struct device_queue *queue, struct job *job) {
    list_remove(&job->link);
    job->is_running = false;
    queue->cost -= job->cost;
    queue->charged -= job->charged;
    queue->bytes -= job->bytes;
    if (--queue->job_count == 0)
        queue->is_closed = false;
    return job;
}

struct job *device_queue_take_last(struct device_queue *queue) {
    envelope_free(queue->usage);
    queue->usage = NULL;
    return queue->job_count ? take(queue, job_at(queue->jobs.previous)) : NULL;
}

/* The latest batch is the end of the list, as far as it has not been answered. */
static void take_progress(struct device_queue *queue, const Gpud__Progress *progress) {
    struct list *link = queue->jobs.previous;
    for (size_t i = progress->n_costs; i > 0 && link != &queue->jobs; i--, link = link->previous) {
        struct job *job = job_at(link);
        uint64_t cost = progress->costs[i - 1] < 1ull << 56 ? progress->costs[i - 1] : 1ull << 56;
        queue->cost += cost - job->cost;
        job->cost = cost;
    }
    for (uint32_t i = 0; i < progress->handed_back && queue->job_count; i++)
        events->hand_back(take(queue, job_at(queue->jobs.previous)));
    if (progress->wants_more && queue->job_count && !job_at(queue->jobs.next)->runs_alone)
        queue->is_closed = false;
}

static void take_usage(struct device_queue *queue, envelope *message) {
    envelope_free(queue->usage);
    queue->usage = message;
    queue->usage_position = 0;
    stats_add_usage(queue->device->slot, message->usage);
}

static void read_times(struct device_queue *queue, struct job *job) {
    const Gpud__Usage *usage = queue->usage ? queue->usage->usage : NULL;
    size_t position = queue->usage_position++;
    job->copy_time = usage && position < usage->n_copy_ns ? usage->copy_ns[position] : 0;
    job->compute_time = usage && position < usage->n_compute_ns ? usage->compute_ns[position] : 0;
}

static void take_answer(struct device_queue *queue, envelope *answer) {
    LIST_FOR_EACH (link, &queue->jobs) {
        struct job *job = job_at(link);
        if (job->question->id == answer->id) {
            if (job_is_run(job))
                read_times(queue, job);
            /* A worker goes on refusing newer requests while its GPU hangs on an older one. */
            bool has_moved = link == queue->jobs.next || job->cost || job->compute_time;
            events->answer(queue, take(queue, job), answer);
            if (has_moved)
                queue->active_at = uv_now(queue->timer.loop);
            set_timer(queue);
            return;
        }
    }
}

void device_queue_receive(struct device_queue *queue, envelope *message) {
    if (message->body_case == GPUD__ENVELOPE__BODY_USAGE) {
        take_usage(queue, message);
        return;
    }
    const Gpud__Progress *progress =
        message->body_case == GPUD__ENVELOPE__BODY_PROGRESS ? message->progress : NULL;
    if (queue->uncounted_batch && (progress || message->id >= queue->batch_id)) {
        stats_add_batch(queue->device->slot,
                        queue->uncounted_batch - (progress ? progress->handed_back : 0));
        queue->uncounted_batch = 0;
    }
    if (progress)
        take_progress(queue, progress);
    else
        take_answer(queue, message);
    envelope_free(message);
}
