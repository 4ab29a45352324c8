#include "daemon/scheduler/lane.h"

#include "daemon/common/options.h"
#include "daemon/scheduler/tally.h"

/* Work gets --hang-timeout once, and once more for each so much of its cost. That is 400 times the
 * cost by default, since estimates are rough and a device may be shared. */
#define COST_PER_TIMEOUT 50e6
/* And for each so many bytes: little work on a large table still maps, pins and uploads it. */
#define BYTES_PER_TIMEOUT 1e9
#define LONGEST_MS 1e12

static const struct lane_events *events;

static struct job *job_at(struct list *link) {
    return LIST_ITEM(link, struct job, link);
}

/* 0 if nothing is due. A job that has hung before may only be slow, so it gets longer. */
static uint64_t patience_ms(const struct lane *lane) {
    if (lane->device->state != DEVICE_READY)
        return 0;
    double seconds = lane->device->kind == DEVICE_GPU ? options.idle_timeout : 0;
    double timeouts =
        1 + (double)lane->cost / COST_PER_TIMEOUT + (double)lane->bytes / BYTES_PER_TIMEOUT;
    if (lane->job_count)
        seconds = options.hang_timeout * timeouts * (1 + job_at(lane->jobs.next)->hangs);
    return seconds == 0 ? 0
                        : 1 + (uint64_t)(1000 * seconds < LONGEST_MS ? 1000 * seconds : LONGEST_MS);
}

static void on_timer(uv_timer_t *timer);

/* A timer that is due too early is left alone, so that a busy lane need not set it every time. */
static void set_timer(struct lane *lane) {
    uint64_t patience = patience_ms(lane), now = uv_now(lane->timer.loop);
    uint64_t due = lane->active_at + patience;
    if (patience == 0 || (lane->timer_due && lane->timer_due <= due))
        return;
    lane->timer_due = due;
    uv_timer_start(&lane->timer, on_timer, due > now ? due - now : 0, 0);
}

static void on_timer(uv_timer_t *timer) {
    struct lane *lane = timer->data;
    lane->timer_due = 0;
    /* It may be the daemon that was held up. */
    if (lane->job_count && lane->device->state == DEVICE_READY)
        peer_read(&lane->device->worker->peer);
    uint64_t patience = patience_ms(lane);
    if (patience == 0 || uv_now(timer->loop) < lane->active_at + patience) {
        set_timer(lane);
    } else if (lane->job_count) {
        char how[96];
        text_format(how, sizeof how, "hung for %.3g s (see --hang-timeout)",
                    (double)(patience - 1) / 1000);
        lane->has_hung = true;
        device_kill(lane->device, how);
    } else {
        device_sleep(lane->device);
    }
}

static void note_activity(struct lane *lane) {
    lane->active_at = uv_now(lane->timer.loop);
    set_timer(lane);
}

void lane_reset_clock(struct lane *lane) {
    if (lane->device->state == DEVICE_READY)
        lane->has_hung = false;
    else
        tally_worker_gone(lane->device->slot);
    note_activity(lane);
}

void lane_open(struct lane *lane, uv_loop_t *loop, struct device *device,
               const struct lane_events *lane_events) {
    events = lane_events;
    *lane = (struct lane){device};
    list_init(&lane->jobs);
    uv_timer_init(loop, &lane->timer);
    lane->timer.data = lane;
    uv_unref((uv_handle_t *)&lane->timer);
}

void lane_close(struct lane *lane) {
    uv_timer_stop(&lane->timer);
    envelope_free(lane->usage);
    lane->usage = NULL;
}

gpud_status lane_add(struct lane *lane, struct job *job, struct error *error) {
    static uint64_t last_id;
    for (size_t i = 0; i < job->region_count; i++) {
        if (region_share(job->regions[i], lane->device, error))
            return error->status;
    }
    job->question->id = ++last_id;
    if (peer_send(&lane->device->worker->peer, job->question, -1, error))
        return error->status;
    job->is_running = true;
    list_append(&lane->jobs, &job->link);
    lane->job_count++;
    if (lane->batch_size++ == 0)
        lane->batch_id = last_id;
    lane->cost += job->cost;
    lane->charged += job->charged;
    lane->bytes += job->bytes;
    return GPUD_OK;
}

void lane_end_batch(struct lane *lane) {
    if (lane->batch_size == 0)
        return;
    /* More work is no sign that the earlier work is moving. */
    if (lane->job_count == lane->batch_size)
        note_activity(lane);
    lane->untallied = job_is_run(job_at(lane->jobs.previous)) ? lane->batch_size : 0;
    lane->batch_size = lane->batch_weight = 0;
    lane->is_closed = true;
    Gpud__Empty empty = GPUD__EMPTY__INIT;
    struct error error;
    if (peer_send(&lane->device->worker->peer, &ENVELOPE(0, BATCH_END, batch_end, &empty), -1,
                  &error))
        peer_fail_later(&lane->device->worker->peer);
}

static struct job *take(struct lane *lane, struct job *job) {
    list_remove(&job->link);
    job->is_running = false;
    lane->cost -= job->cost;
    lane->charged -= job->charged;
    lane->bytes -= job->bytes;
    if (--lane->job_count == 0)
        lane->is_closed = false;
    return job;
}

struct job *lane_salvage(struct lane *lane) {
    envelope_free(lane->usage);
    lane->usage = NULL;
    return lane->job_count ? take(lane, job_at(lane->jobs.previous)) : NULL;
}

/* The latest batch is the end of the list, as far as it has not been answered. */
static void take_progress(struct lane *lane, const Gpud__Progress *progress) {
    struct list *link = lane->jobs.previous;
    for (size_t i = progress->n_costs; i > 0 && link != &lane->jobs; i--, link = link->previous) {
        struct job *job = job_at(link);
        uint64_t cost = progress->costs[i - 1] < 1ull << 56 ? progress->costs[i - 1] : 1ull << 56;
        lane->cost += cost - job->cost;
        job->cost = cost;
    }
    for (uint32_t i = 0; i < progress->handed_back && lane->job_count; i++)
        events->hand_back(take(lane, job_at(lane->jobs.previous)));
    if (progress->wants_more && lane->job_count && !job_at(lane->jobs.next)->runs_alone)
        lane->is_closed = false;
}

static void take_usage(struct lane *lane, envelope *message) {
    envelope_free(lane->usage);
    lane->usage = message;
    lane->usage_position = 0;
    tally_usage(lane->device->slot, message->usage);
}

static void read_times(struct lane *lane, struct job *job) {
    const Gpud__Usage *usage = lane->usage ? lane->usage->usage : NULL;
    size_t position = lane->usage_position++;
    job->copy_time = usage && position < usage->n_copy_ns ? usage->copy_ns[position] : 0;
    job->compute_time = usage && position < usage->n_compute_ns ? usage->compute_ns[position] : 0;
}

static void take_answer(struct lane *lane, envelope *answer) {
    LIST_FOR_EACH (link, &lane->jobs) {
        struct job *job = job_at(link);
        if (job->question->id == answer->id) {
            if (job_is_run(job))
                read_times(lane, job);
            /* A worker goes on refusing newer requests while its GPU hangs on an older one. */
            bool has_moved = link == lane->jobs.next || job->cost || job->compute_time;
            events->answer(lane, take(lane, job), answer);
            if (has_moved)
                lane->active_at = uv_now(lane->timer.loop);
            set_timer(lane);
            return;
        }
    }
}

void lane_receive(struct lane *lane, envelope *message) {
    if (message->body_case == GPUD__ENVELOPE__BODY_USAGE) {
        take_usage(lane, message);
        return;
    }
    const Gpud__Progress *progress =
        message->body_case == GPUD__ENVELOPE__BODY_PROGRESS ? message->progress : NULL;
    if (lane->untallied && (progress || message->id >= lane->batch_id)) {
        tally_batch(lane->device->slot, lane->untallied - (progress ? progress->handed_back : 0));
        lane->untallied = 0;
    }
    if (progress)
        take_progress(lane, progress);
    else
        take_answer(lane, message);
    envelope_free(message);
}
