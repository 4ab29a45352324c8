#include "daemon/cuda/flight.h"

#include "daemon/cuda/device.h"
#include "daemon/cuda/join.h"

static void add_job(struct flight *flight, struct group *group, struct job *job) {
    list_remove(&job->link);
    flight->jobs[flight->job_count++] = job;
    group->count++;
}

static void form_groups(struct flight *flight, struct list *jobs) {
    flight->job_count = flight->group_count = 0;
    while (!list_is_empty(jobs)) {
        struct job *first = LIST_ITEM(jobs->next, struct job, link);
        struct group *group = &flight->groups[flight->group_count++];
        *group = (struct group){&flight->jobs[flight->job_count], .error = &first->error};
        first->error.status = GPUD_OK;
        add_job(flight, group, first);
        if (list_is_empty(jobs) || !join_is_possible(&first->program))
            continue;
        LIST_FOR_EACH (link, jobs) {
            struct job *job = LIST_ITEM(link, struct job, link);
            if (join_matches(&first->program, &job->program))
                add_job(flight, group, job);
        }
    }
}

/* A batch that has the device to itself is quicker on one stream. */
static CUstream stream_for(const struct gpu *gpu, const struct flight *flight, enum stream stage) {
    return gpu->streams[flight->overlaps ? stage : STREAM_COMPUTE];
}

static gpud_status begin_stage(struct gpu *gpu, struct flight *flight, enum stream stage,
                               struct error *error) {
    CUstream stream = stream_for(gpu, flight, stage);
    if (flight->overlaps && stage != STREAM_UPLOAD &&
        gpu_check(gpu, gpu->driver.stream_follow(stream, flight_event(flight), 0),
                  "cuStreamWaitEvent", error))
        return error->status;
    /* An operator's `read` must now wait for the uploads. */
    gpu->has_pending_work = true;
    flight->has_stage[flight->last_stage = stage] = true;
    return gpu_check(gpu, gpu->driver.event_record(flight->events[stage].start, stream),
                     "cuEventRecord", error);
}

static gpud_status end_stage(struct gpu *gpu, const struct flight *flight, struct error *error) {
    CUstream stream = stream_for(gpu, flight, flight->last_stage);
    return gpu_check(gpu, gpu->driver.event_record(flight_event(flight), stream), "cuEventRecord",
                     error);
}

static gpud_status lay_out(struct gpu *gpu, struct flight *flight, struct error *error) {
    struct bundle *in = &flight->in, *out = &flight->out;
    *in = (struct bundle){in->host};
    *out = (struct bundle){out->host};
    for (size_t g = 0; g < flight->group_count; g++)
        group_lay_out(gpu, &flight->groups[g], in, out);
    if ((in->bytes && !(in->device = pool_take(gpu, POOL_FOR_UPLOAD, in->bytes, error))) ||
        (out->bytes && !(out->device = pool_take(gpu, POOL_FOR_COMPUTE, out->bytes, error))))
        return error->status;
    return GPUD_OK;
}

static gpud_status upload(struct gpu *gpu, struct flight *flight, struct error *error) {
    const struct bundle *in = &flight->in;
    CUstream stream = stream_for(gpu, flight, STREAM_UPLOAD);
    if (begin_stage(gpu, flight, STREAM_UPLOAD, error) ||
        (in->bytes && gpu_upload(gpu, in->device, in->host, in->bytes, stream, error)))
        return error->status;
    for (size_t g = 0; g < flight->group_count; g++)
        group_upload(gpu, &flight->groups[g], in, stream);
    return end_stage(gpu, flight, error);
}

/* Unless it is just one output of one group, a bundle is filled first. That sets the refusal
 * words, and covers the gaps and the outputs of groups that fail. */
static bool needs_filling(const struct flight *flight) {
    return flight->out.bytes &&
           (flight->group_count > 1 || flight->out.pieces > 1 || flight->groups[0].refusals);
}

static gpud_status compute(struct gpu *gpu, struct flight *flight, struct error *error) {
    const struct bundle *out = &flight->out;
    if (begin_stage(gpu, flight, STREAM_COMPUTE, error) ||
        (needs_filling(flight) &&
         gpu->backend.fill(&gpu->backend, out->device, 0xff, out->bytes, error)))
        return error->status;
    for (size_t g = 0; g < flight->group_count && !gpu->fault[0]; g++)
        group_compute(gpu, &flight->groups[g], out);
    return end_stage(gpu, flight, error);
}

static gpud_status fetch_bundle(struct gpu *gpu, struct flight *flight, struct error *error) {
    const struct bundle *out = &flight->out;
    if (!out->bytes || (flight->group_count == 1 && flight->groups[0].error->status))
        return GPUD_OK;
    if (begin_stage(gpu, flight, STREAM_BUNDLE, error) ||
        gpu_download(gpu, out->host, out->device, out->bytes,
                     stream_for(gpu, flight, STREAM_BUNDLE), error))
        return error->status;
    return end_stage(gpu, flight, error);
}

static gpud_status download(struct gpu *gpu, struct flight *flight, struct error *error) {
    if (begin_stage(gpu, flight, STREAM_DOWNLOAD, error))
        return error->status;
    for (size_t g = 0; g < flight->group_count; g++)
        group_download(gpu, &flight->groups[g], stream_for(gpu, flight, STREAM_DOWNLOAD));
    return end_stage(gpu, flight, error);
}

/* Its events no longer tell what is under way, so everything is waited for. */
static void break_off(struct gpu *gpu, struct flight *flight) {
    struct error error;
    flight->is_broken = true;
    for (int i = 0; i < STREAM_COUNT && !gpu->fault[0]; i++)
        gpu_require(gpu, gpu->driver.stream_wait(gpu->streams[i]), "cuStreamSynchronize", &error);
}

void flight_start(struct gpu *gpu, struct flight *flight, struct list *jobs, bool overlaps) {
    flight->overlaps = overlaps;
    flight->is_broken = false;
    for (int stage = 0; stage < STREAM_COUNT; stage++)
        flight->has_stage[stage] = false;
    form_groups(flight, jobs);
    struct error error;
    if (lay_out(gpu, flight, &error) || upload(gpu, flight, &error) ||
        compute(gpu, flight, &error) || fetch_bundle(gpu, flight, &error))
        break_off(gpu, flight);
}

static double stage_ns(struct gpu *gpu, const struct flight *flight, enum stream stage) {
    float milliseconds = 0;
    struct error ignored; /* A request does not fail for want of a figure. */
    if (!flight->has_stage[stage] ||
        gpu_check(gpu,
                  gpu->driver.event_elapsed(&milliseconds, flight->events[stage].start,
                                            flight->events[stage].end),
                  "cuEventElapsedTime", &ignored))
        return 0;
    return milliseconds > 0 ? 1e6 * milliseconds : 0;
}

/* Copy time goes by bytes and compute time by cost; the ones keep the totals above 0. */
static void share_times(struct gpu *gpu, struct flight *flight) {
    double copy = stage_ns(gpu, flight, STREAM_UPLOAD) + stage_ns(gpu, flight, STREAM_BUNDLE) +
                  stage_ns(gpu, flight, STREAM_DOWNLOAD);
    double compute = stage_ns(gpu, flight, STREAM_COMPUTE), bytes = 0, cost = 0;
    for (size_t j = 0; j < flight->job_count; j++) {
        bytes += 1 + flight->jobs[j]->copied_bytes;
        cost += 1 + flight->jobs[j]->cost;
    }
    for (size_t j = 0; j < flight->job_count; j++) {
        struct job *job = flight->jobs[j];
        job->copy_ns += (uint64_t)(copy * (1 + job->copied_bytes) / bytes);
        job->compute_ns = (uint64_t)(compute * (1 + job->cost) / cost);
    }
}

static void land(struct gpu *gpu, struct flight *flight, struct list *done, struct list *again) {
    if (!flight->is_broken)
        share_times(gpu, flight);
    for (size_t g = 0; g < flight->group_count; g++) {
        struct group *group = &flight->groups[g];
        gpud_status status = group->error->status;
        bool is_final = !flight->is_broken && !(status && group->may_pass_alone);
        if (is_final)
            group_deliver(group);
        group_release(gpu, group);
        for (size_t j = 0; j < group->count; j++) {
            group->jobs[j]->error.status = status;
            list_append(is_final ? done : again, &group->jobs[j]->link);
        }
    }
    pool_give_back(gpu, flight->in.device);
    pool_give_back(gpu, flight->out.device);
}

bool flight_advance(struct gpu *gpu, struct flight *flight, struct list *done, struct list *again) {
    bool has_more = false;
    if (!flight->is_broken && flight->last_stage != STREAM_DOWNLOAD) {
        for (size_t g = 0; g < flight->group_count; g++)
            has_more |= group_check(&flight->groups[g]);
    }
    struct error error;
    if (!has_more)
        land(gpu, flight, done, again);
    else if (download(gpu, flight, &error))
        break_off(gpu, flight);
    return !has_more;
}
