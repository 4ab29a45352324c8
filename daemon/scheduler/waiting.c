#include "daemon/scheduler/waiting.h"

#include <string.h>

#include "daemon/common/log.h"
#include "daemon/common/options.h"
#include "proto/convert.h"

struct dispatcher dispatchers[FAIR_QUEUES];
struct list held_jobs = LIST_EMPTY_AT(held_jobs);
bool needs_dispatch;

static size_t held_count;

void waiting_add(struct job *job, bool at_front) {
    needs_dispatch = true;
    if (job->is_cancelled) {
        job_fail_cancelled(job, NULL);
        return;
    }
    job->is_suspect |= job->lane != MAIN_LANE && job->flow->kills_workers;
    job->is_held = job->kind == DEVICE_CPU && (job->is_suspect || job->memory_refusals > 1);
    held_count += job->is_held;
    if (job->is_held)
        list_append(&held_jobs, &job->link);
    else
        dispatcher_add(dispatcher_of(job), job, at_front);
}

void waiting_remove(struct job *job) {
    needs_dispatch = true; /* It may have kept lanes closed. */
    held_count -= job->is_held;
    if (job->is_held)
        list_remove(&job->link);
    else
        dispatcher_remove(dispatcher_of(job), job);
    job->is_held = false;
}

struct job *waiting_take_for_cpu(void) {
    struct job *job = held_count ? LIST_ITEM(held_jobs.next, struct job, link) : NULL;
    if (job)
        waiting_remove(job);
    for (uint32_t lane = 0; !job && lane < LANE_COUNT; lane++)
        job = dispatcher_take(&dispatchers[fair_queue_of_lane(lane)]);
    return job;
}

size_t waiting_count(enum device_kind kind) {
    if (kind == DEVICE_GPU)
        return dispatchers[DEVICE_GPU].waiting.length;
    size_t count = held_count;
    for (uint32_t lane = 0; lane < LANE_COUNT; lane++)
        count += dispatchers[fair_queue_of_lane(lane)].waiting.length;
    return count;
}

void waiting_fall_back(struct job *job, gpud_reason reason, const struct error *error,
                       const struct device *gpu) {
    job->reason = reason;
    job->why = strdup(error->message);
    if (job->question->run->place == GPUD_ON_GPU ||
        (reason == GPUD_REASON_NO_GPU && options.requires_gpu)) {
        job_finish_with(job, outcome_of(error), gpu);
        return;
    }
    if (reason == GPUD_REASON_GPU_FAILED || reason == GPUD_REASON_LIMIT)
        log_limited(REQUEST_FORMAT " moves to the CPU: %s", REQUEST_OF(job), error->message);
    job->kind = DEVICE_CPU;
    job->is_suspect = false;
    job->lost_workers = job->hangs = job->shared_losses = job->interruptions = 0;
    waiting_add(job, false);
}
