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

struct server {
    struct channel *channel;
    struct worker_device device;
    struct error *error;
    struct list batch, done; /* Jobs that are still arriving, and those to be answered. */
    size_t batch_size;
    bool is_usage_due; /* Even if no job is done. */
    bool overlaps;     /* The open batches are worth overlapping. */
    bool wants_batch;  /* It has asked for another, which has not come yet. */
};

static size_t open_batches(const struct server *server) {
    return server->device.gpu ? server->device.gpu->open_batches : 0;
}

static gpud_status send_answers(struct server *server) {
    if ((server->is_usage_due || !list_is_empty(&server->done)) &&
        jobs_answer(server->channel, &server->device, &server->done, server->error))
        return server->error->status;
    server->is_usage_due = false;
    return channel_backlog(server->channel) ? channel_flush(server->channel, server->error)
                                            : GPUD_OK;
}

static gpud_status queue_progress(struct server *server, Gpud__Progress *progress) {
    server->wants_batch = progress->wants_more;
    return channel_queue(server->channel, &ENVELOPE(0, PROGRESS, progress, progress), -1,
                         server->error);
}

/* Hands back what would make a GPU's batch too long, and tells the daemon if it needs to know. */
static gpud_status trim_batch(struct server *server) {
    uint64_t costs[MAX_BATCH];
    Gpud__Progress progress = GPUD__PROGRESS__INIT;
    progress.costs = costs;
    struct list rest = LIST_EMPTY_AT(rest);
    double duration = 0, cost = 0;
    LIST_FOR_EACH (link, &server->batch) {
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
    server->overlaps =
        open_batches(server) || progress.handed_back || duration >= OVERLAP_NANOSECONDS;
    progress.wants_more = server->overlaps && open_batches(server) + 1 < MAX_OPEN_BATCHES;
    if (!progress.handed_back && !progress.wants_more && cost <= BATCH_NANOSECONDS)
        return GPUD_OK;
    return queue_progress(server, &progress) ? server->error->status : send_answers(server);
}

static gpud_status run_on_cpu(struct server *server, const Gpud__BatchEnd *end) {
    uint64_t costs[MAX_BATCH];
    uint32_t lanes[MAX_BATCH];
    Gpud__Progress progress = GPUD__PROGRESS__INIT;
    progress.costs = costs;
    progress.lanes = lanes;
    if (cpu_batch_place(server->device.backend, &server->batch, end, &progress) &&
        (queue_progress(server, &progress) || send_answers(server)))
        return server->error->status;
    uint64_t now = monotonic_ns(), answered_at = now;
    for (struct list *link; (link = list_pop(&server->batch));) {
        struct job *job = LIST_ITEM(link, struct job, link);
        if (job->error.status) {
            list_append(&server->done, link);
            continue;
        }
        cpu_batch_run(server->device.backend, job, now);
        job->compute_ns = monotonic_ns() - now;
        now += job->compute_ns;
        list_append(&server->done, link);
        /* Where the estimates were too low, what is done does not wait for the rest. */
        if (now - answered_at > 2 * (uint64_t)BATCH_NANOSECONDS) {
            if (send_answers(server))
                return server->error->status;
            answered_at = now = monotonic_ns();
        }
    }
    return GPUD_OK;
}

static gpud_status start_batch(struct server *server, const Gpud__BatchEnd *end) {
    server->wants_batch = false;
    server->batch_size = 0;
    if (end->memory_limit)
        host_memory_set_limit(end->memory_limit);
    host_memory_set_used_elsewhere(end->page_bytes);
    if (!server->device.gpu) {
        jobs_check_memory(&server->batch);
        return run_on_cpu(server, end);
    }
    if (open_batches(server) == MAX_OPEN_BATCHES)
        return fail(server->error, GPUD_INVALID, "a batch came that the worker had not asked for");
    if (!list_is_empty(&server->batch) && trim_batch(server))
        return server->error->status;
    LIST_FOR_EACH (link, &server->batch) {
        if (LIST_ITEM(link, struct job, link)->error.status) {
            list_remove(link);
            list_append(&server->done, link);
        }
    }
    if (!list_is_empty(&server->batch))
        server->device.gpu->submit(server->device.gpu, &server->batch, server->overlaps);
    return GPUD_OK;
}

static gpud_status add_to_batch(struct server *server, const envelope *question) {
    if (server->batch_size++ == MAX_BATCH)
        return fail(server->error, GPUD_INVALID, "a batch has more than %d Runs", MAX_BATCH);
    struct job *job = job_new(&server->device, question);
    if (!job)
        return fail_no_memory(server->error);
    list_append(&server->batch, &job->link);
    return GPUD_OK;
}

/* The default follows the machine's memory, which a virtual machine may gain as it runs. */
static void update_pinned_limit(struct server *server) {
    if (!server->device.gpu)
        return;
    options_follow_memory();
    if (options.max_pinned > server->device.gpu->limits.pinned_bytes)
        server->device.gpu->limits.pinned_bytes = options.max_pinned;
}

static gpud_status handle(struct server *server, const envelope *message, int descriptor) {
    switch (message->body_case) {
    case GPUD__ENVELOPE__BODY_RUN:
        return add_to_batch(server, message);
    case GPUD__ENVELOPE__BODY_BATCH_END:
        return start_batch(server, message->batch_end);
    case GPUD__ENVELOPE__BODY_CANCEL:
        jobs_cancel(message->id);
        return GPUD_OK;
    case GPUD__ENVELOPE__BODY_ADD_REGION:
        update_pinned_limit(server);
        return mappings_add(&server->device, message->add_region, descriptor, server->error);
    case GPUD__ENVELOPE__BODY_DROP_REGION:
        mappings_drop(&server->device, message->drop_region->region);
        server->is_usage_due = true;
        return GPUD_OK;
    default:
        return answer_question(server->channel, message, server->error);
    }
}

static gpud_status advance(struct server *server) {
    server->device.gpu->advance(server->device.gpu, &server->done);
    size_t open = open_batches(server);
    if (server->wants_batch || !server->overlaps || open == 0 || open == MAX_OPEN_BATCHES ||
        gpu_fault(server->device.gpu))
        return GPUD_OK;
    Gpud__Progress progress = GPUD__PROGRESS__INIT;
    progress.wants_more = true;
    return queue_progress(server, &progress);
}

/* Sleeps until there is more from the daemon or the GPU. Mostly only one of them can be next. */
static gpud_status await_either(struct server *server, int most_ms) {
    bool is_busy = open_batches(server) > 0;
    if (!is_busy && most_ms < 0)
        return channel_fill(server->channel, server->error);
    /* A split request takes many stages, and a Cancel that has come spares the rest. */
    struct pollfd daemon = {server->channel->socket, POLLIN};
    if (is_busy && !server->wants_batch)
        return server->overlaps && poll(&daemon, 1, 0) > 0
                   ? channel_fill(server->channel, server->error)
                   : advance(server);
    struct pollfd sources[] = {
        {is_busy ? server->device.gpu->watch(server->device.gpu) : -1, POLLIN}, daemon};
    if (poll(sources, 2, most_ms) < 0 && errno != EINTR)
        return fail(server->error, GPUD_FAILED, "poll failed: %s", strerror(errno));
    if (sources[0].revents)
        return advance(server);
    return sources[1].revents ? channel_fill(server->channel, server->error) : GPUD_OK;
}

/* Sleeps until there is more from the daemon or a lane. */
static gpud_status await_on_cpu(struct server *server) {
    struct pollfd sources[] = {{runners_descriptor(), POLLIN}, {server->channel->socket, POLLIN}};
    if (sources[0].fd < 0)
        return channel_fill(server->channel, server->error);
    int most_ms;
    if ((server->is_usage_due = runners_move_overdue(&most_ms)))
        return GPUD_OK;
    if (poll(sources, 2, most_ms) < 0 && errno != EINTR)
        return fail(server->error, GPUD_FAILED, "poll failed: %s", strerror(errno));
    if (sources[0].revents) {
        runners_collect(&server->done);
        /* A job that is overdue takes the free lane before the daemon hears of it. */
        server->is_usage_due = runners_move_overdue(&most_ms);
    }
    return sources[1].revents ? channel_fill(server->channel, server->error) : GPUD_OK;
}

/* Other programs may be sharing the GPU, so what is idle goes back before each sleep. */
static gpud_status trim_and_wait(struct server *server) {
    if (!server->device.gpu)
        return await_on_cpu(server);
    uint64_t held = server->device.gpu->usage.memory_bytes;
    int most_ms = server->device.gpu->trim(server->device.gpu);
    server->is_usage_due = server->device.gpu->usage.memory_bytes != held;
    return server->is_usage_due ? GPUD_OK : await_either(server, most_ms);
}

static bool has_fault(const struct server *server) {
    return server->device.gpu && gpu_fault(server->device.gpu);
}

static gpud_status handle_next_event(struct server *server) {
    envelope *message;
    int descriptor;
    if (channel_next(server->channel, &message, &descriptor, server->error))
        return server->error->status;
    if (!message)
        return send_answers(server) ? server->error->status : trim_and_wait(server);
    gpud_status status = handle(server, message, descriptor);
    envelope_free(message);
    return status;
}

static void set_limits(struct server *server) {
    const char *exact = getenv("GPUD_TEST_EXACT_MEMORY");
    const char *idle = getenv("GPUD_TEST_IDLE_MEMORY_MS");
    struct gpu_limits limits = {options.max_pinned, options.max_device_memory,
                                .is_pooled = !exact || strcmp(exact, "1") != 0,
                                .idle_ms =
                                    idle ? (uint32_t)strtoul(idle, NULL, 10) : IDLE_MEMORY_MS};
    server->device.gpu->set_limits(server->device.gpu, &limits);
    server->is_usage_due = true;
}

/* Copies must end before their regions are unpinned. A lane's job may never end. */
static void shut_down(struct server *server) {
    if (runners_descriptor() >= 0)
        _exit(0);
    while (open_batches(server) && !has_fault(server))
        server->device.gpu->advance(server->device.gpu, &server->done);
    jobs_free(&server->batch);
    jobs_free(&server->done);
    jobs_free_spares();
    mappings_drop_all(&server->device);
}

gpud_status worker_serve(struct channel *channel, struct backend *backend, struct executor *gpu,
                         struct error *error) {
    struct server server = {channel,
                            {backend, gpu},
                            error,
                            .batch = LIST_EMPTY_AT(server.batch),
                            .done = LIST_EMPTY_AT(server.done)};
    /* What the daemon has accepted must not end the worker for being shorter when packed again. */
    channel->is_trusted = true;
    if (gpu)
        set_limits(&server);
    else
        runners_prepare(backend);
    gpud_status status = GPUD_OK;
    while (!status && !has_fault(&server))
        status = handle_next_event(&server);
    if (status == GPUD_UNAVAILABLE)
        shut_down(&server);
    if (!has_fault(&server))
        return status;
    /* What ended before the fault is sound. The rest gets no answer here, and is replayed. */
    send_answers(&server);
    return fail(error, GPUD_FAILED, "%s", gpu_fault(gpu));
}
