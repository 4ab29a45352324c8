/* Runs as jobs: their making, their estimates and their answers. */
#include <stdlib.h>

#include "daemon/worker/serve.h"
#include "proto/convert.h"

/* A modest GPU on a modest link. These only size batches, so they need not be close. */
enum { GPU_SPEEDUP = 50, LINK_BYTES_PER_NANOSECOND = 10, STEP_NANOSECONDS = 3000 };

#define MAX_COST 1e18 /* It must fit in 64 bits. */

_Static_assert((int)MAX_BATCH_JOBS == (int)MAX_BATCH, "a GPU's queue takes whole batches");

/* Jobs are reused, so that a small request allocates nothing here. */
static struct list spares = LIST_EMPTY_AT(spares);

static void estimate(struct job *job) {
    double cost = program_cost(&job->program); /* A pack may give any number, or NaN. */
    job->cost = cost > MAX_COST ? MAX_COST : cost > 0 ? cost : 0;
    for (uint32_t i = 0; i < job->program.value_count; i++) {
        const struct value *value = job->program.values[i];
        if (value->role != VALUE_TEMPORARY && !value->constant_id)
            job->copied_bytes += (double)value->bytes;
    }
}

static void share_constants(struct job *job) {
    for (uint32_t i = 0; i < job->program.value_count; i++) {
        if (job->program.values[i]->constant_id)
            job->copy_ns += mappings_use_original(job->program.values[i]);
    }
}

struct job *job_new(struct backend *backend, const envelope *question) {
    struct list *spare = list_pop(&spares);
    struct job *job = spare ? LIST_ITEM(spare, struct job, link) : malloc(sizeof *job);
    if (!job)
        return NULL;
    job->id = question->id;
    job->cost = job->copied_bytes = 0;
    job->copy_ns = job->compute_ns = 0;
    program_init(&job->program);
    gpud_status status = program_from_wire(question->run, &job->program, &job->error);
    if (!status)
        status = program_check_code(&job->program, backend, &job->error);
    if (!status && backend->is_gpu)
        status = backend->queue->check_size(backend, &job->program, &job->error);
    if (!status)
        estimate(job);
    if (!status && backend->is_gpu)
        share_constants(job);
    job->error.status = status;
    return job;
}

void jobs_free(struct list *jobs) {
    for (struct list *link; (link = list_pop(jobs));) {
        program_release(&LIST_ITEM(link, struct job, link)->program);
        list_prepend(&spares, link);
    }
}

void jobs_free_spares(void) {
    for (struct list *link; (link = list_pop(&spares));)
        free(LIST_ITEM(link, struct job, link));
}

double job_duration(const struct backend *backend, const struct job *job) {
    if (!backend->is_gpu || job->error.status)
        return job->cost;
    return job->cost / GPU_SPEEDUP + job->copied_bytes / LINK_BYTES_PER_NANOSECOND +
           (double)job->program.step_count * STEP_NANOSECONDS;
}

static uint64_t take(uint64_t *count) {
    uint64_t taken = *count;
    *count = 0;
    return taken;
}

static void add_figures(Gpud__Usage *usage, struct backend *backend) {
    usage->plan_hits = take(&backend->plans->hits);
    usage->plan_misses = take(&backend->plans->misses);
    usage->plan_bytes = backend->plans->bytes;
    if (!backend->is_gpu)
        return;
    struct gpu_usage *gpu = &backend->queue->usage;
    usage->constant_hits = take(&gpu->constant_hits);
    usage->constant_misses = take(&gpu->constant_misses);
    usage->launches = take(&gpu->launches);
    usage->uploaded_bytes = take(&gpu->uploaded_bytes);
    usage->downloaded_bytes = take(&gpu->downloaded_bytes);
    usage->constant_bytes = gpu->constant_bytes;
    usage->pinned_bytes = gpu->pinned_bytes;
    usage->memory_bytes = gpu->memory_bytes;
    usage->memory_limit = gpu->memory_limit;
}

static gpud_status answer_up_to_a_batch(struct channel *channel, struct backend *backend,
                                        struct list *jobs, struct error *error) {
    uint64_t copy_ns[MAX_BATCH], compute_ns[MAX_BATCH];
    struct list answered = LIST_EMPTY_AT(answered);
    size_t count = 0;
    for (struct list *link; count < MAX_BATCH && (link = list_pop(jobs)); count++) {
        const struct job *job = LIST_ITEM(link, struct job, link);
        copy_ns[count] = job->copy_ns;
        compute_ns[count] = job->compute_ns;
        list_append(&answered, link);
    }
    Gpud__Usage usage = GPUD__USAGE__INIT;
    usage.n_copy_ns = usage.n_compute_ns = count;
    usage.copy_ns = copy_ns;
    usage.compute_ns = compute_ns;
    add_figures(&usage, backend);
    gpud_status status = channel_queue(channel, &ENVELOPE(0, USAGE, usage, &usage), -1, error);
    for (struct list *link = answered.next; !status && link != &answered; link = link->next) {
        const struct job *job = LIST_ITEM(link, struct job, link);
        Gpud__Outcome outcome = outcome_of(&job->error);
        status = channel_queue(channel, &ENVELOPE(job->id, OUTCOME, outcome, &outcome), -1, error);
    }
    jobs_free(&answered);
    return status;
}

gpud_status jobs_answer(struct channel *channel, struct backend *backend, struct list *jobs,
                        struct error *error) {
    gpud_status status;
    do {
        status = answer_up_to_a_batch(channel, backend, jobs, error);
    } while (!status && !list_is_empty(jobs));
    return status;
}
