#include "daemon/scheduler/waiting.h"

#include <string.h>

#include "daemon/common/log.h"
#include "daemon/common/options.h"
#include "proto/convert.h"

struct dispatcher dispatchers[DEVICE_KINDS];
bool needs_dispatch;

void waiting_add(struct job *job, bool at_front) {
    needs_dispatch = true;
    if (job->is_cancelled)
        job_fail_cancelled(job);
    else
        dispatcher_add(&dispatchers[job->kind], job, at_front);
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
    job->lost_workers = job->hangs = 0;
    waiting_add(job, false);
}
