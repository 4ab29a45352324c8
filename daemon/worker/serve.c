/* A worker's loop: it takes batches from the daemon, runs them and answers. */
#include "daemon/worker/serve.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/common/options.h"
#include "daemon/cuda/gpu.h"
#include "daemon/worker/worker.h"

enum {
    /* Less work on a GPU is over before a second thread's wake-up would pay. */
    OVERLAP_NANOSECONDS = 100000,
    /* Far longer than the gap between a training loop's steps. */
    IDLE_MEMORY_MS = 10000
};

struct worker {
    struct channel *channel;
    struct worker_device device;
    struct error *error;
    struct list batch, done; /* Jobs that are still arriving, and those to be answered. */
    size_t batch_size;
    bool is_usage_due; /* Even if no job is done. */
    bool overlaps;     /* The open batches are worth overlapping. */
    bool wants_batch;  /* It has asked for another, which has not come yet. */
};

static size_t open_batches(const struct worker *worker) {
    return worker->device.gpu ? worker->device.gpu->open_batches : 0;
}

static gpud_status send_answers(struct worker *worker) {
    if ((worker->is_usage_due || !list_is_empty(&worker->done)) &&
        jobs_answer(worker->channel, &worker->device, &worker->done, worker->error))
        return worker->error->status;
    worker->is_usage_due = false;
    return channel_backlog(worker->channel) ? channel_flush(worker->channel, worker->error)
                                            : GPUD_OK;
}

static gpud_status queue_progress(struct worker *worker, Gpud__Progress *progress) {
    worker->wants_batch = progress->wants_more;
    return channel_queue(worker->channel, &ENVELOPE(0, PROGRESS, progress, progress), -1,
                         worker->error);
}

/* Hands back what would make a GPU's batch too long, and tells the daemon if it needs to know. */
static gpud_status trim_batch(struct worker *worker) {
    uint64_t costs[MAX_BATCH];
    Gpud__Progress progress = GPUD__PROGRESS__INIT;
    progress.costs = costs;
    struct list rest = LIST_EMPTY_AT(rest);
    double duration = 0, cost = 0;
    LIST_FOR_EACH (link, &worker->batch) {
        const struct job *job = LIST_ITEM(link, struct job, link);
        double more = job->duration;
        if (progress.handed_back || (progress.n_costs && duration + more > BATCH_NANOSECONDS)) {
            progress.handed_back |= UINT64_C(1) << progress.n_costs;
            list_remove(link);
            list_append(&rest, link);
        } else {
            duration += more;
            cost += job->cost;
        }
        costs[progress.n_costs++] = (uint64_t)job->cost;
    }
    jobs_free(&rest);
    worker->overlaps =
        open_batches(worker) || progress.handed_back || duration >= OVERLAP_NANOSECONDS;
    progress.wants_more = worker->overlaps && open_batches(worker) + 1 < MAX_OPEN_BATCHES;
    if (!progress.handed_back && !progress.wants_more && cost <= BATCH_NANOSECONDS)
        return GPUD_OK;
    return queue_progress(worker, &progress) ? worker->error->status : send_answers(worker);
}

static gpud_status run_on_cpu(struct worker *worker, const Gpud__BatchEnd *end) {
    uint64_t costs[MAX_BATCH];
    uint32_t lanes[MAX_BATCH];
    Gpud__Progress progress = GPUD__PROGRESS__INIT;
    progress.costs = costs;
    progress.lanes = lanes;
    if (cpu_batch_place(worker->device.backend, &worker->batch, end, &progress) &&
        (queue_progress(worker, &progress) || send_answers(worker)))
        return worker->error->status;
    uint64_t now = monotonic_ns(), answered_at = now;
    for (struct list *link; (link = list_pop(&worker->batch));) {
        struct job *job = LIST_ITEM(link, struct job, link);
        if (job->error.status) {
            list_append(&worker->done, link);
            continue;
        }
        cpu_batch_run(worker->device.backend, job, now);
        job->compute_ns = monotonic_ns() - now;
        now += job->compute_ns;
        list_append(&worker->done, link);
        /* Where the estimates were too low, what is done does not wait for the rest. */
        if (now - answered_at > 2 * (uint64_t)BATCH_NANOSECONDS) {
            if (send_answers(worker))
                return worker->error->status;
            answered_at = now = monotonic_ns();
        }
    }
    return GPUD_OK;
}

static gpud_status start_batch(struct worker *worker, const Gpud__BatchEnd *end) {
    worker->wants_batch = false;
    worker->batch_size = 0;
    if (end->memory_limit)
        host_memory_set_limit(end->memory_limit);
    host_memory_set_used_elsewhere(end->page_bytes);
    if (!worker->device.gpu) {
        jobs_check_memory(&worker->batch);
        return run_on_cpu(worker, end);
    }
    if (open_batches(worker) == MAX_OPEN_BATCHES)
        return fail(worker->error, GPUD_INVALID, "a batch came that the worker had not asked for");
    if (!list_is_empty(&worker->batch) && trim_batch(worker))
        return worker->error->status;
    LIST_FOR_EACH (link, &worker->batch) {
        if (LIST_ITEM(link, struct job, link)->error.status) {
            list_remove(link);
            list_append(&worker->done, link);
        }
    }
    if (!list_is_empty(&worker->batch))
        worker->device.gpu->submit(worker->device.gpu, &worker->batch, worker->overlaps);
    return GPUD_OK;
}

static gpud_status add_to_batch(struct worker *worker, const envelope *question) {
    if (worker->batch_size++ == MAX_BATCH)
        return fail(worker->error, GPUD_INVALID, "a batch has more than %d Runs", MAX_BATCH);
    struct job *job = job_new(&worker->device, question);
    if (!job)
        return fail_no_memory(worker->error);
    list_append(&worker->batch, &job->link);
    return GPUD_OK;
}

/* The default follows the machine's memory, which a virtual machine may gain as it runs. */
static void update_pinned_limit(struct worker *worker) {
    if (!worker->device.gpu)
        return;
    options_follow_memory();
    if (options.max_pinned > worker->device.gpu->limits.pinned_bytes)
        worker->device.gpu->limits.pinned_bytes = options.max_pinned;
}

static gpud_status handle(struct worker *worker, const envelope *message, int descriptor) {
    switch (message->body_case) {
    case GPUD__ENVELOPE__BODY_RUN:
        return add_to_batch(worker, message);
    case GPUD__ENVELOPE__BODY_BATCH_END:
        return start_batch(worker, message->batch_end);
    case GPUD__ENVELOPE__BODY_CANCEL:
        jobs_cancel(message->id);
        return GPUD_OK;
    case GPUD__ENVELOPE__BODY_ADD_REGION:
        update_pinned_limit(worker);
        return mappings_add(&worker->device, message->add_region, descriptor, worker->error);
    case GPUD__ENVELOPE__BODY_DROP_REGION:
        mappings_drop(&worker->device, message->drop_region->region);
        worker->is_usage_due = true;
        return GPUD_OK;
    default:
        return answer_question(worker->channel, message, worker->error);
    }
}

static gpud_status advance(struct worker *worker) {
    worker->device.gpu->advance(worker->device.gpu, &worker->done);
    size_t open = open_batches(worker);
    if (worker->wants_batch || !worker->overlaps || open == 0 || open == MAX_OPEN_BATCHES ||
        gpu_fault(worker->device.gpu))
        return GPUD_OK;
    Gpud__Progress progress = GPUD__PROGRESS__INIT;
    progress.wants_more = true;
    return queue_progress(worker, &progress);
}

/* Sleeps until there is more from the daemon or the GPU. Mostly only one of them can be next. */
static gpud_status await_either(struct worker *worker, int most_ms) {
    bool is_busy = open_batches(worker) > 0;
    if (!is_busy && most_ms < 0)
        return channel_fill(worker->channel, worker->error);
    /* A split request takes many stages, and a Cancel that has come spares the rest. */
    struct pollfd daemon = {worker->channel->socket, POLLIN};
    if (is_busy && !worker->wants_batch)
        return worker->overlaps && poll(&daemon, 1, 0) > 0
                   ? channel_fill(worker->channel, worker->error)
                   : advance(worker);
    struct pollfd sources[] = {
        {is_busy ? worker->device.gpu->watch(worker->device.gpu) : -1, POLLIN}, daemon};
    if (poll(sources, 2, most_ms) < 0 && errno != EINTR)
        return fail(worker->error, GPUD_FAILED, "poll failed: %s", strerror(errno));
    if (sources[0].revents)
        return advance(worker);
    return sources[1].revents ? channel_fill(worker->channel, worker->error) : GPUD_OK;
}

/* Sleeps until there is more from the daemon or a lane. */
static gpud_status await_on_cpu(struct worker *worker) {
    struct pollfd sources[] = {{runners_descriptor(), POLLIN}, {worker->channel->socket, POLLIN}};
    if (sources[0].fd < 0)
        return channel_fill(worker->channel, worker->error);
    int most_ms;
    if ((worker->is_usage_due = runners_move_overdue(&most_ms)))
        return GPUD_OK;
    if (poll(sources, 2, most_ms) < 0 && errno != EINTR)
        return fail(worker->error, GPUD_FAILED, "poll failed: %s", strerror(errno));
    if (sources[0].revents) {
        runners_collect(&worker->done);
        /* A job that is overdue takes the free lane before the daemon hears of it. */
        worker->is_usage_due = runners_move_overdue(&most_ms);
    }
    return sources[1].revents ? channel_fill(worker->channel, worker->error) : GPUD_OK;
}

/* Other programs may be sharing the GPU, so what is idle goes back before each sleep. */
static gpud_status trim_and_wait(struct worker *worker) {
    if (!worker->device.gpu)
        return await_on_cpu(worker);
    uint64_t held = worker->device.gpu->usage.memory_bytes;
    int most_ms = worker->device.gpu->trim(worker->device.gpu);
    worker->is_usage_due = worker->device.gpu->usage.memory_bytes != held;
    return worker->is_usage_due ? GPUD_OK : await_either(worker, most_ms);
}

static bool has_fault(const struct worker *worker) {
    return worker->device.gpu && gpu_fault(worker->device.gpu);
}

static gpud_status handle_next_event(struct worker *worker) {
    envelope *message;
    int descriptor;
    if (channel_next(worker->channel, &message, &descriptor, worker->error))
        return worker->error->status;
    if (!message)
        return send_answers(worker) ? worker->error->status : trim_and_wait(worker);
    gpud_status status = handle(worker, message, descriptor);
    envelope_free(message);
    return status;
}

static void set_limits(struct worker *worker) {
    const char *exact = getenv("GPUD_TEST_EXACT_MEMORY");
    const char *idle = getenv("GPUD_TEST_IDLE_MEMORY_MS");
    struct gpu_limits limits = {options.max_pinned, options.max_device_memory,
                                .is_pooled = !exact || strcmp(exact, "1") != 0,
                                .idle_ms =
                                    idle ? (uint32_t)strtoul(idle, NULL, 10) : IDLE_MEMORY_MS};
    worker->device.gpu->set_limits(worker->device.gpu, &limits);
    worker->is_usage_due = true;
}

/* Copies must end before their regions are unpinned. A lane's job may never end. */
static void shut_down(struct worker *worker) {
    if (runners_descriptor() >= 0)
        _exit(0);
    while (open_batches(worker) && !has_fault(worker))
        worker->device.gpu->advance(worker->device.gpu, &worker->done);
    jobs_free(&worker->batch);
    jobs_free(&worker->done);
    jobs_free_spares();
    mappings_drop_all(&worker->device);
}

gpud_status worker_serve(struct channel *channel, struct backend *backend, struct executor *gpu,
                         struct error *error) {
    struct worker worker = {channel,
                            {backend, gpu},
                            error,
                            .batch = LIST_EMPTY_AT(worker.batch),
                            .done = LIST_EMPTY_AT(worker.done)};
    /* What the daemon has accepted must not end the worker for being shorter when packed again. */
    channel->is_trusted = true;
    if (gpu)
        set_limits(&worker);
    else
        runners_prepare(backend);
    gpud_status status = GPUD_OK;
    while (!status && !has_fault(&worker))
        status = handle_next_event(&worker);
    if (status == GPUD_UNAVAILABLE)
        shut_down(&worker);
    if (!has_fault(&worker))
        return status;
    /* What ended before the fault is sound. The rest gets no answer here, and is replayed. */
    send_answers(&worker);
    return fail(error, GPUD_FAILED, "%s", gpu_fault(gpu));
}
