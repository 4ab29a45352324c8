#include "daemon/cuda/batch.h"

#include "daemon/cuda/device.h"

/* Timing the stages takes up to eleven driver calls, which would double a shorter batch's time. */
enum { LEAST_TIMED_NANOSECONDS = 20000 };

static void reset(struct batch *batch, bool overlaps) {
    batch->overlaps = batch->is_timed = overlaps;
    batch->is_checked = false;
    batch->last_event = batch->untimed_event;
    batch->started_at = monotonic_ns();
    batch->error.status = GPUD_OK;
    batch->job_count = batch->group_count = 0;
    for (int stage = 0; stage < STREAM_COUNT; stage++)
        batch->has_stage[stage] = false;
}

static void add_job(struct batch *batch, struct group *group, struct job *job) {
    batch->jobs[batch->job_count++] = job;
    group->count++;
}

static struct group *add_group(struct batch *batch, struct job *first, struct error *error) {
    struct group *group = &batch->groups[batch->group_count++];
    *group = (struct group){&batch->jobs[batch->job_count], 0, WHOLE_PROGRAM, .error = error};
    error->status = GPUD_OK;
    add_job(batch, group, first);
    return group;
}

static void form_groups(struct batch *batch, struct list *jobs) {
    for (struct list *head; (head = list_pop(jobs));) {
        struct job *first = LIST_ITEM(head, struct job, link);
        struct group *group = add_group(batch, first, &first->error);
        if (list_is_empty(jobs) || !join_is_possible(first->program))
            continue;
        LIST_FOR_EACH (link, jobs) {
            struct job *job = LIST_ITEM(link, struct job, link);
            if (join_matches(first->program, job->program)) {
                list_remove(link);
                add_job(batch, group, job);
            }
        }
    }
}

/* A batch that has the device to itself is quicker on one stream. */
static CUstream current_stream(const struct gpu *gpu, const struct batch *batch) {
    return gpu->streams[batch->overlaps ? batch->stage : STREAM_COMPUTE];
}

static gpud_status record(struct gpu *gpu, struct batch *batch, CUevent event) {
    return gpu_check(gpu, gpu->driver.event_record(event, current_stream(gpu, batch)),
                     "cuEventRecord", &batch->error);
}

static gpud_status begin_stage(struct gpu *gpu, struct batch *batch, enum stream stage) {
    batch->has_stage[batch->stage = stage] = true;
    if (batch->overlaps && stage != STREAM_UPLOAD &&
        gpu_check_queued(
            gpu, gpu->driver.stream_follow(current_stream(gpu, batch), batch->last_event, 0),
            "cuStreamWaitEvent", &batch->error))
        return batch->error.status;
    return batch->is_timed ? record(gpu, batch, batch->events[stage].start) : GPUD_OK;
}

static gpud_status end_stage(struct gpu *gpu, struct batch *batch) {
    if (!batch->is_timed)
        return GPUD_OK;
    return record(gpu, batch, batch->last_event = batch->events[batch->stage].end);
}

/* Gives the host an event to wait for, if the stages have none. */
static gpud_status end_queueing(struct gpu *gpu, struct batch *batch) {
    return batch->is_timed ? GPUD_OK : record(gpu, batch, batch->untimed_event);
}

static gpud_status lay_out(struct gpu *gpu, struct batch *batch) {
    struct staging *in = &batch->in, *out = &batch->out;
    struct error *error = &batch->error;
    *in = (struct staging){in->host};
    *out = (struct staging){out->host};
    for (size_t g = 0; g < batch->group_count; g++)
        group_lay_out(gpu, &batch->groups[g], in, out);
    if ((in->bytes && !(in->device = pool_take(gpu, POOL_FOR_UPLOAD, in->bytes, error))) ||
        (out->bytes && !(out->device = pool_take(gpu, POOL_FOR_COMPUTE, out->bytes, error))))
        return error->status;
    return GPUD_OK;
}

static gpud_status upload(struct gpu *gpu, struct batch *batch) {
    const struct staging *in = &batch->in;
    if (begin_stage(gpu, batch, STREAM_UPLOAD) ||
        (in->bytes && copy_pinned_up(gpu, in->device, in->host, in->bytes,
                                     current_stream(gpu, batch), &batch->error)))
        return batch->error.status;
    for (size_t g = 0; g < batch->group_count; g++)
        group_upload(gpu, &batch->groups[g], in, current_stream(gpu, batch));
    return end_stage(gpu, batch);
}

/* Unless it is just one output of one group, the outputs' staging buffer is filled first. That sets
 * the refusal words, and covers the gaps and the outputs of groups that fail. */
static bool needs_filling(const struct batch *batch) {
    return batch->out.bytes &&
           (batch->group_count > 1 || batch->out.pieces > 1 || batch->groups[0].refusals);
}

static gpud_status compute(struct gpu *gpu, struct batch *batch) {
    const struct staging *out = &batch->out;
    struct backend *backend = &gpu->executor.backend;
    if (begin_stage(gpu, batch, STREAM_COMPUTE) ||
        (needs_filling(batch) &&
         backend->fill(backend, out->device, 0xff, out->bytes, &batch->error)))
        return batch->error.status;
    for (size_t g = 0; g < batch->group_count && !gpu->fault[0]; g++)
        group_compute(gpu, &batch->groups[g], out);
    return end_stage(gpu, batch);
}

static gpud_status download_small_outputs(struct gpu *gpu, struct batch *batch) {
    const struct staging *out = &batch->out;
    if (!out->bytes || (batch->group_count == 1 && batch->groups[0].error->status))
        return GPUD_OK;
    if (begin_stage(gpu, batch, STREAM_SMALL_OUTPUTS) ||
        copy_pinned_down(gpu, out->host, out->device, out->bytes, current_stream(gpu, batch),
                         &batch->error))
        return batch->error.status;
    return end_stage(gpu, batch);
}

static gpud_status download_large_outputs(struct gpu *gpu, struct batch *batch) {
    if (begin_stage(gpu, batch, STREAM_DOWNLOAD))
        return batch->error.status;
    for (size_t g = 0; g < batch->group_count; g++)
        group_download(gpu, &batch->groups[g], current_stream(gpu, batch));
    return end_stage(gpu, batch);
}

/* Its events no longer tell what is under way, so everything is waited for. */
static void abandon(struct gpu *gpu, struct batch *batch) {
    batch->is_checked = true;
    for (int i = 0; i < STREAM_COUNT; i++)
        gpu_wait_for_stream(gpu, gpu->streams[i], &(struct error){0});
}

static void queue_stages(struct gpu *gpu, struct batch *batch) {
    if (lay_out(gpu, batch) || upload(gpu, batch) || compute(gpu, batch) ||
        download_small_outputs(gpu, batch) || end_queueing(gpu, batch))
        abandon(gpu, batch);
}

void batch_start(struct gpu *gpu, struct batch *batch, struct list *jobs, bool overlaps) {
    reset(batch, overlaps);
    form_groups(batch, jobs);
    double duration = 0;
    for (size_t j = 0; j < batch->job_count; j++)
        duration += batch->jobs[j]->duration;
    batch->is_timed |= duration >= LEAST_TIMED_NANOSECONDS;
    queue_stages(gpu, batch);
}

void batch_start_chunk(struct gpu *gpu, struct batch *batch, struct job *job, struct chunk chunk) {
    reset(batch, true);
    add_group(batch, job, &batch->error)->chunk = chunk;
    queue_stages(gpu, batch);
}

void batch_start_rerun(struct gpu *gpu, struct batch *batch, struct job *job) {
    reset(batch, false);
    add_group(batch, job, &job->error)->is_rerun = true;
    queue_stages(gpu, batch);
}

bool batch_check(struct gpu *gpu, struct batch *batch) {
    bool has_large_outputs = false;
    batch->is_checked = true;
    for (size_t g = 0; g < batch->group_count; g++)
        has_large_outputs |= group_check(&batch->groups[g]);
    if (has_large_outputs && (download_large_outputs(gpu, batch) || end_queueing(gpu, batch)))
        abandon(gpu, batch);
    return has_large_outputs;
}

static double stage_ns(struct gpu *gpu, const struct batch *batch, enum stream stage) {
    float milliseconds = 0;
    struct error ignored; /* A request does not fail for want of a figure. */
    if (!batch->has_stage[stage] ||
        gpu_check(gpu,
                  gpu->driver.event_elapsed(&milliseconds, batch->events[stage].start,
                                            batch->events[stage].end),
                  "cuEventElapsedTime", &ignored))
        return 0;
    return milliseconds > 0 ? 1e6 * milliseconds : 0;
}

/* Copy time goes by bytes and compute time by cost; the ones keep the totals above 0. Without
 * events, all of the time counts as compute time. */
static void charge_jobs(struct gpu *gpu, struct batch *batch) {
    double copy = 0, compute = (double)(monotonic_ns() - batch->started_at), bytes = 0, cost = 0;
    if (batch->is_timed) {
        copy = stage_ns(gpu, batch, STREAM_UPLOAD) + stage_ns(gpu, batch, STREAM_SMALL_OUTPUTS) +
               stage_ns(gpu, batch, STREAM_DOWNLOAD);
        compute = stage_ns(gpu, batch, STREAM_COMPUTE);
    }
    for (size_t j = 0; j < batch->job_count; j++) {
        bytes += 1 + batch->jobs[j]->copied_bytes;
        cost += 1 + batch->jobs[j]->cost;
    }
    for (size_t j = 0; j < batch->job_count; j++) {
        struct job *job = batch->jobs[j];
        job->copy_ns += (uint64_t)(copy * (1 + job->copied_bytes) / bytes);
        job->compute_ns += (uint64_t)(compute * (1 + job->cost) / cost);
    }
}

/* Returns whether every call for the whole batch succeeded. */
static bool deliver_and_release(struct gpu *gpu, struct batch *batch) {
    bool is_sound = !batch->error.status;
    if (is_sound)
        charge_jobs(gpu, batch);
    for (size_t g = 0; g < batch->group_count; g++) {
        if (is_sound)
            group_deliver(&batch->groups[g]);
        group_release(gpu, &batch->groups[g]);
    }
    pool_give_back(gpu, batch->in.device);
    pool_give_back(gpu, batch->out.device);
    return is_sound;
}

void batch_finish(struct gpu *gpu, struct batch *batch, struct list *done, struct list *reruns) {
    bool is_sound = deliver_and_release(gpu, batch);
    for (size_t g = 0; g < batch->group_count; g++) {
        const struct group *group = &batch->groups[g];
        bool is_final = is_sound && !(group->error->status && group->needs_rerun);
        if (!is_sound && !group->error->status)
            *group->error = batch->error;
        for (size_t j = 0; j < group->count; j++) {
            group->jobs[j]->error.status = group->error->status;
            list_append(is_final ? done : reruns, &group->jobs[j]->link);
        }
    }
}

bool batch_finish_chunk(struct gpu *gpu, struct batch *batch) {
    return deliver_and_release(gpu, batch);
}
