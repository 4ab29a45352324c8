#include "daemon/scheduler/device_queue.h"

#include "daemon/scheduler/memory.h"
#include "daemon/scheduler/stats.h"
#include "daemon/scheduler/watchdog.h"

static const struct device_queue_events *events;

static struct job *job_at(struct list *link) {
    return LIST_ITEM(link, struct job, link);
}

void device_queue_note_state(struct device_queue *queue) {
    if (queue->device->state == DEVICE_READY) {
        queue->kill = NOT_KILLED;
        queue->busy_lanes = 0;
    } else {
        stats_worker_gone(queue->device->slot);
    }
    watchdog_note_activity(queue);
}

void device_queue_open(struct device_queue *queue, uv_loop_t *loop, struct device *device,
                       const struct device_queue_events *handlers) {
    events = handlers;
    *queue = (struct device_queue){device};
    list_init(&queue->jobs);
    list_init(&queue->lane_jobs);
    watchdog_open(queue, loop);
}

void device_queue_close(struct device_queue *queue) {
    watchdog_close(queue);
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
    job->queue = queue;
    if (job->lane != MAIN_LANE) {
        queue->own_page_bytes[queue->given_count] = job->page_bytes;
        queue->given_lanes[queue->given_count++] = job->lane;
    }
    list_append(&queue->jobs, &job->link);
    queue->job_count++;
    if (queue->batch_size++ == 0)
        queue->batch_id = last_id;
    queue->cost += job->cost;
    queue->charged += job->charged;
    queue->bytes += job->bytes;
    return GPUD_OK;
}

static void send_or_fail(struct device_queue *queue, const envelope *message) {
    struct error error;
    if (peer_send(&queue->device->worker->peer, message, -1, &error))
        peer_fail_later(&queue->device->worker->peer);
}

void device_queue_end_batch(struct device_queue *queue) {
    if (queue->batch_size == 0)
        return;
    /* More work is no sign that the earlier work is moving. */
    if (queue->job_count == queue->batch_size)
        watchdog_note_activity(queue);
    queue->uncounted_batch = queue->batch_size - !job_is_run(job_at(queue->jobs.previous));
    Gpud__BatchEnd end = GPUD__BATCH_END__INIT;
    end.n_lanes = end.n_own_page_bytes = queue->given_count;
    end.lanes = queue->given_lanes;
    end.own_page_bytes = queue->own_page_bytes;
    end.closed_lanes = queue->closed_lanes;
    end.memory_limit = memory_limit_of(queue->device->kind);
    end.page_bytes = queue->device->kind == DEVICE_CPU ? all_page_bytes : 0;
    send_or_fail(queue, &ENVELOPE(0, BATCH_END, batch_end, &end));
    queue->batch_size = queue->batch_weight = queue->given_count = 0;
    queue->is_closed = true;
}

void device_queue_cancel(struct device_queue *queue, const struct job *job) {
    Gpud__Empty empty = GPUD__EMPTY__INIT;
    if (queue->device->state == DEVICE_READY)
        send_or_fail(queue, &ENVELOPE(job->question->id, CANCEL, cancel, &empty));
    watchdog_watch_jobs(queue);
}

static void leave_batch(struct device_queue *queue, const struct job *job) {
    queue->cost -= job->cost;
    queue->charged -= job->charged;
    queue->bytes -= job->bytes;
    if (--queue->job_count == 0)
        queue->is_closed = false;
}

static struct job *take(struct device_queue *queue, struct job *job) {
    list_remove(&job->link);
    if (job->is_in_lane)
        queue->lane_job_count--;
    else
        leave_batch(queue, job);
    job->queue = NULL;
    job->is_in_lane = false;
    return job;
}

static struct job *last_job(const struct device_queue *queue) {
    const struct list *jobs = queue->job_count ? &queue->jobs : &queue->lane_jobs;
    return list_is_empty(jobs) ? NULL : job_at(jobs->previous);
}

struct job *device_queue_take_last(struct device_queue *queue) {
    envelope_free(queue->usage);
    queue->usage = NULL;
    struct job *job = last_job(queue);
    return job ? take(queue, job) : NULL;
}

/* `position` keeps the order of a batch whose last job is moved first. */
static void move_to_lane(struct device_queue *queue, struct job *job, uint32_t lane,
                         struct list **position) {
    take(queue, job);
    events->start_in_lane(job, lane);
    job->queue = queue;
    job->is_in_lane = true;
    list_insert_before(*position, &job->link);
    *position = &job->link;
    queue->lane_job_count++;
    watchdog_watch_jobs(queue);
}

/* The latest batch is the end of the list, since none of its Runs has been answered yet. */
static void take_progress(struct device_queue *queue, const Gpud__Progress *progress) {
    struct list *link = queue->jobs.previous, *position = &queue->lane_jobs;
    for (size_t i = progress->n_costs; i-- > 0 && i < MAX_BATCH && link != &queue->jobs;) {
        struct job *job = job_at(link);
        link = link->previous;
        uint64_t cost = progress->costs[i] < 1ull << 56 ? progress->costs[i] : 1ull << 56;
        uint32_t lane = i < progress->n_lanes ? progress->lanes[i] % LANE_COUNT : MAIN_LANE;
        queue->cost += cost - job->cost;
        job->cost = cost;
        if (progress->handed_back >> i & 1)
            events->hand_back(take(queue, job), lane);
        else if (lane != MAIN_LANE)
            move_to_lane(queue, job, lane, &position);
    }
    queue->busy_lanes = progress->busy_lanes;
    if (progress->wants_more && queue->job_count && !job_at(queue->jobs.next)->is_suspect)
        queue->is_closed = false;
}

static void take_usage(struct device_queue *queue, envelope *message) {
    envelope_free(queue->usage);
    queue->usage = message;
    queue->usage_position = 0;
    queue->busy_lanes = message->usage->busy_lanes;
    stats_add_usage(queue->device->slot, message->usage);
}

static void read_times(struct device_queue *queue, struct job *job) {
    const Gpud__Usage *usage = queue->usage ? queue->usage->usage : NULL;
    size_t position = queue->usage_position++;
    job->copy_time = usage && position < usage->n_copy_ns ? usage->copy_ns[position] : 0;
    job->compute_time = usage && position < usage->n_compute_ns ? usage->compute_ns[position] : 0;
}

static struct job *find(struct list *jobs, uint64_t id) {
    LIST_FOR_EACH (link, jobs) {
        if (job_at(link)->question->id == id)
            return job_at(link);
    }
    return NULL;
}

static void take_answer(struct device_queue *queue, envelope *answer) {
    struct job *job = find(&queue->jobs, answer->id);
    if (!job && !(job = find(&queue->lane_jobs, answer->id)))
        return;
    if (job_is_run(job))
        read_times(queue, job);
    /* A worker goes on refusing newer requests while its GPU hangs on an older one. */
    bool has_moved = &job->link == queue->jobs.next || job->cost || job->compute_time;
    events->answer(queue, take(queue, job), answer);
    if (has_moved)
        watchdog_note_activity(queue);
    else
        watchdog_set_timer(queue);
}

void device_queue_receive(struct device_queue *queue, envelope *message) {
    if (message->body_case == GPUD__ENVELOPE__BODY_USAGE) {
        take_usage(queue, message);
        return;
    }
    const Gpud__Progress *progress =
        message->body_case == GPUD__ENVELOPE__BODY_PROGRESS ? message->progress : NULL;
    if (queue->uncounted_batch && (progress || message->id >= queue->batch_id)) {
        size_t handed_back = progress ? (size_t)__builtin_popcountll(progress->handed_back) : 0;
        if (queue->uncounted_batch > handed_back)
            stats_add_batch(queue->device->slot, queue->uncounted_batch - handed_back);
        queue->uncounted_batch = 0;
    }
    if (progress)
        take_progress(queue, progress);
    else
        take_answer(queue, message);
    envelope_free(message);
}
