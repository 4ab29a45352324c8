/* Runs as jobs: their making, their estimates and their answers. */
#include <stdlib.h>

#include "daemon/common/options.h"
#include "daemon/worker/serve.h"
#include "proto/convert.h"

_Static_assert((int)MAX_BATCH_JOBS == (int)MAX_BATCH, "a GPU's executor takes whole batches");

/* Jobs are reused, so that a small request allocates nothing here. */
static struct list spares = LIST_EMPTY_AT(spares);
static struct list open_runs = LIST_EMPTY_AT(open_runs);

static void use_original_constants(struct job *job) {
    for (uint32_t i = 0; i < job->program->value_count; i++) {
        if (job->program->values[i]->constant_id)
            job->copy_ns += mappings_use_original(job->program->values[i]);
    }
}

struct job *job_new(const struct worker_device *device, const envelope *question) {
    struct list *spare = list_pop(&spares);
    struct run *run = spare ? LIST_ITEM(spare, struct run, job.link) : malloc(sizeof *run);
    if (!run)
        return NULL;
    struct job *job = &run->job;
    run->id = question->id;
    list_append(&open_runs, &run->open_link);
    program_init(&run->program);
    job_init(job, &run->program);
    gpud_status status = program_from_wire(question->run, job->program, &job->error);
    if (!status)
        status = program_check_code(job->program, device->backend, &job->error);
    if (!status)
        job_estimate(job);
    if (!status && device->gpu && !(status = device->gpu->admit(device->gpu, job)))
        use_original_constants(job);
    if ((job->error.status = status))
        job->cost = job->duration = 0;
    return job;
}

void jobs_check_memory(struct list *jobs) {
    LIST_FOR_EACH (link, jobs) {
        struct job *job = LIST_ITEM(link, struct job, link);
        if (!job->error.status && program_check_memory(job->program, &job->error))
            job->cost = job->duration = 0;
    }
}

void jobs_free(struct list *jobs) {
    for (struct list *link; (link = list_pop(jobs));) {
        struct run *run = LIST_ITEM(link, struct run, job.link);
        program_release(&run->program);
        list_remove(&run->open_link);
        list_prepend(&spares, link);
    }
}

void jobs_free_spares(void) {
    for (struct list *link; (link = list_pop(&spares));)
        free(LIST_ITEM(link, struct run, job.link));
}

void jobs_cancel(uint64_t id) {
    LIST_FOR_EACH (link, &open_runs) {
        struct run *run = LIST_ITEM(link, struct run, open_link);
        if (run->id == id)
            run->job.is_cancelled = true;
    }
}

static uint64_t take(uint64_t *count) {
    uint64_t taken = *count;
    *count = 0;
    return taken;
}

static void add_figures(Gpud__Usage *usage, const struct worker_device *device) {
    struct plan_cache *plans = device->backend->plans;
    pthread_mutex_lock(&plans->lock);
    usage->plan_hits = take(&plans->hits);
    usage->plan_misses = take(&plans->misses);
    usage->plan_bytes = plans->bytes;
    pthread_mutex_unlock(&plans->lock);
    usage->host_bytes = host_memory_in_use();
    usage->busy_lanes = runners_busy_lanes();
    if (!device->gpu)
        return;
    struct gpu_usage *gpu = &device->gpu->usage;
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

static gpud_status answer_up_to_a_batch(struct channel *channel, const struct worker_device *device,
                                        struct list *jobs, struct error *error) {
    uint64_t copy_ns[MAX_BATCH], compute_ns[MAX_BATCH];
    struct list answered = LIST_EMPTY_AT(answered);
    size_t count = 0;
    for (struct list *link; count < MAX_BATCH && (link = list_pop(jobs)); count++) {
        const struct job *job = LIST_ITEM(link, struct job, link);
        copy_ns[count] = options.ignores_clock ? 0 : job->copy_ns;
        compute_ns[count] = options.ignores_clock ? (uint64_t)job->duration : job->compute_ns;
        list_append(&answered, link);
    }
    Gpud__Usage usage = GPUD__USAGE__INIT;
    usage.n_copy_ns = usage.n_compute_ns = count;
    usage.copy_ns = copy_ns;
    usage.compute_ns = compute_ns;
    add_figures(&usage, device);
    gpud_status status = channel_queue(channel, &ENVELOPE(0, USAGE, usage, &usage), -1, error);
    for (struct list *link = answered.next; !status && link != &answered; link = link->next) {
        const struct job *job = LIST_ITEM(link, struct job, link);
        Gpud__Outcome outcome = outcome_of(&job->error);
        status = channel_queue(channel,
                               &ENVELOPE(((const struct run *)job)->id, OUTCOME, outcome, &outcome),
                               -1, error);
    }
    jobs_free(&answered);
    return status;
}

gpud_status jobs_answer(struct channel *channel, const struct worker_device *device,
                        struct list *jobs, struct error *error) {
    gpud_status status;
    do {
        status = answer_up_to_a_batch(channel, device, jobs, error);
    } while (!status && !list_is_empty(jobs));
    return status;
}
