#include "daemon/scheduler/job.h"

#include <stdlib.h>

#include "daemon/common/log.h"
#include "daemon/common/options.h"
#include "daemon/scheduler/stats.h"
#include "proto/convert.h"

static size_t open_count;
static void (*on_idle)(void);

void jobs_start(void (*idle)(void)) {
    on_idle = idle;
}

size_t jobs_open_count(void) {
    return open_count;
}

void job_open(struct flow *flow, struct job *job) {
    open_count++;
    job->flow = flow;
    job->user = flow->user;
    job->user->job_count++;
    job->flow_number = flow->number;
    job->submitted_at = uv_hrtime();
    list_append(&flow->jobs, &job->flow_link);
}

const char *job_name(const struct job *job) {
    return job_is_run(job) ? run_name(job->question->run) : "a question about operators";
}

void job_finish(struct job *job, envelope *answer) {
    char *why = job->why;
    list_remove(&job->flow_link);
    job->user->job_count--;
    job->finish(job, answer);
    free(why);
    if (--open_count == 0)
        on_idle();
}

/* What a client brings on itself is logged only on demand. */
static void log_outcome(const struct job *job, const Gpud__Outcome *outcome, uint64_t now) {
    if (outcome->status == GPUD_FAILED || outcome->status == GPUD_NO_MEMORY)
        log_limited(REQUEST_FORMAT " failed: %s", REQUEST_OF(job), outcome->message);
    else if (options.is_verbose && outcome->status)
        log_line(REQUEST_FORMAT " did not run: %s", REQUEST_OF(job), outcome->message);
    else if (options.is_verbose)
        log_line(REQUEST_FORMAT " ran on %s in %.3f ms", REQUEST_OF(job), outcome->device_name,
                 (double)(now - job->submitted_at) / 1e6);
}

static void count_run(const struct job *job, const struct device *device, gpud_status status,
                      uint64_t now) {
    stats_add_run(
        &(struct finished_run){.name = job_name(job),
                               .slot = device ? device->slot : NO_DEVICE,
                               .status = status,
                               .reason = job->reason,
                               .total_time = now - job->submitted_at,
                               .queue_time = (device ? job->started_at : now) - job->submitted_at,
                               .copy_time = job->copy_time,
                               .compute_time = job->compute_time});
}

void job_finish_with(struct job *job, Gpud__Outcome outcome, const struct device *device) {
    if (device) {
        outcome.device = job->kind == DEVICE_GPU ? GPUD_DEVICE_GPU : GPUD_DEVICE_DAEMON_CPU;
        outcome.device_name = (char *)device->name;
    }
    outcome.reason = job->reason;
    if (job->why)
        outcome.why = job->why;
    uint64_t now = uv_hrtime();
    log_outcome(job, &outcome, now);
    if (job_is_run(job))
        count_run(job, device, outcome.status, now);
    if (job->flow)
        job->flow->completed += outcome.status == GPUD_OK;
    job_finish(job, &ENVELOPE(0, OUTCOME, outcome, &outcome));
}

void job_fail(struct job *job, const struct error *error) {
    job_finish_with(job, outcome_of(error), NULL);
}

void job_fail_cancelled(struct job *job, const struct device *device) {
    struct error error;
    fail(&error, GPUD_CANCELLED, "%s",
         job->is_cancelled_by_administrator
             ? "the daemon's administrator cancelled the request, with `gpudctl cancel`"
             : "the request was cancelled");
    job_finish_with(job, outcome_of(&error), device);
}
