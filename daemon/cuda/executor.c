/* Decides which batch is started, waited for and rerun next. */
#include "daemon/cuda/device.h"

enum { MEMORY_PER_PLAN_BYTE = 8 };

/* A modest GPU on a modest link. These only size batches and chunks, so they need not be close. */
enum { GPU_SPEEDUP = 50, LINK_BYTES_PER_NANOSECOND = 10, STEP_NANOSECONDS = 3000 };

/* With less, a chunk's driver calls and the ends of its kernels would start to show. */
enum { LEAST_CHUNK_BYTES = 4 << 20 };

static void set_limits(struct executor *executor, const struct gpu_limits *limits) {
    struct gpu *gpu = (struct gpu *)executor;
    executor->limits = *limits;
    if (limits->memory_bytes == 0)
        executor->limits.memory_bytes = gpu->memory_bytes / 10 * 9;
    else if (limits->memory_bytes > gpu->memory_bytes)
        executor->limits.memory_bytes = gpu->memory_bytes;
    if (limits->least_chunk_bytes == 0)
        executor->limits.least_chunk_bytes = LEAST_CHUNK_BYTES;
    gpu->plans.max_bytes = gpu->memory_bytes / MEMORY_PER_PLAN_BYTE;
    pool_trim(gpu);
    /* What start-up did was no client's work. */
    executor->usage = (struct gpu_usage){.constant_bytes = executor->usage.constant_bytes,
                                         .pinned_bytes = executor->usage.pinned_bytes,
                                         .memory_bytes = executor->usage.memory_bytes,
                                         .memory_limit = executor->limits.memory_bytes};
}

static double copy_estimate(const struct job *job) {
    return job->copied_bytes / LINK_BYTES_PER_NANOSECOND;
}

static double compute_estimate(const struct job *job) {
    return job->cost / GPU_SPEEDUP;
}

static gpud_status admit(struct executor *executor, struct job *job) {
    const struct program *program = job->program;
    if (pool_check_size((struct gpu *)executor, program, &job->error))
        return job->error.status;
    for (uint32_t i = 0; i < program->value_count; i++) {
        const struct value *value = program->values[i];
        if (value->role != VALUE_TEMPORARY && !value->constant_id)
            job->copied_bytes += (double)value->bytes;
    }
    job->duration =
        copy_estimate(job) + compute_estimate(job) + (double)program->step_count * STEP_NANOSECONDS;
    return GPUD_OK;
}

static struct batch *batch_at(struct gpu *gpu, size_t age_rank) {
    return &gpu->batches[(gpu->oldest_batch + age_rank) % MAX_OPEN_BATCHES];
}

static struct job *only_job(const struct submission *submission) {
    return LIST_ITEM(submission->jobs.next, struct job, link);
}

/* Submissions take turns, so a short one passes the remaining chunks of a long one. */
static void start_waiting(struct gpu *gpu) {
    while (gpu->batch_count < MAX_OPEN_BATCHES && !list_is_empty(&gpu->waiting) && !gpu->fault[0]) {
        struct submission *submission = LIST_ITEM(list_pop(&gpu->waiting), struct submission, link);
        struct batch *batch = batch_at(gpu, gpu->batch_count++);
        batch->submission = submission;
        submission->batch_count++;
        if (!submission->is_split) {
            batch_start(gpu, batch, &submission->jobs, submission->overlaps);
            continue;
        }
        struct job *job = only_job(submission);
        batch_start_chunk(gpu, batch, job, split_next(&submission->split));
        if (job->is_cancelled)
            fail_cancelled(&job->error);
        else if (split_has_more(&submission->split))
            list_append(&gpu->waiting, &submission->link);
    }
}

/* Where the kernels outweigh the copies, chunks would gain little and fill the GPU less well. A
 * job that is large enough to split is long enough to have its batch to itself. */
static bool should_split(const struct gpu *gpu, struct submission *submission) {
    const struct job *job = only_job(submission);
    return job->link.next == &submission->jobs && compute_estimate(job) <= copy_estimate(job) &&
           split_plan(&submission->split, job->program, job->copied_bytes,
                      gpu->executor.limits.least_chunk_bytes);
}

static void submit(struct executor *executor, struct list *jobs, bool overlaps) {
    struct gpu *gpu = (struct gpu *)executor;
    struct submission *submission = gpu->submissions;
    while (submission->is_open)
        submission++;
    submission->is_open = true;
    submission->overlaps = overlaps;
    submission->has_failed = false;
    list_init(&submission->jobs);
    for (struct list *link; (link = list_pop(jobs));)
        list_append(&submission->jobs, link);
    submission->is_split = should_split(gpu, submission);
    executor->open_batches++;
    list_append(&gpu->waiting, &submission->link);
    start_waiting(gpu);
}

/* Mostly the oldest. But while one chunk downloads, the next one's download is queued behind it,
 * so that the link does not idle until the host has woken. The choice holds until it is waited for,
 * since the waiter may already be watching it. */
static struct batch *awaited_batch(struct gpu *gpu) {
    if (!gpu->awaited) {
        struct batch *oldest = batch_at(gpu, 0), *second = batch_at(gpu, 1);
        bool looks_ahead = gpu->batch_count > 1 && oldest->is_checked && !second->is_checked &&
                           second->submission == oldest->submission;
        gpu->awaited = looks_ahead ? second : oldest;
    }
    return gpu->awaited;
}

static int watch(struct executor *executor) {
    struct gpu *gpu = (struct gpu *)executor;
    return waiter_watch(&gpu->waiter, awaited_batch(gpu)->last_event);
}

/* Returns whether all of the batch's work is over. */
static bool advance_batch(struct gpu *gpu, struct batch *batch) {
    struct error error;
    gpud_status status = batch->overlaps || gpu->waiter.is_watching
                             ? gpu_require(gpu, waiter_wait(&gpu->waiter, batch->last_event),
                                           "cuEventSynchronize", &error)
                             : gpu_wait_for_event(gpu, batch->last_event, &error);
    return !status && (batch->is_checked || !batch_check(gpu, batch));
}

static void finish_oldest(struct gpu *gpu, struct list *done, struct list *reruns) {
    struct batch *batch = batch_at(gpu, 0);
    struct submission *submission = batch->submission;
    /* Starting over whenever the device is idle keeps one batch's memory in the caches. */
    gpu->oldest_batch = --gpu->batch_count ? (gpu->oldest_batch + 1) % MAX_OPEN_BATCHES : 0;
    if (!submission->is_split) {
        batch_finish(gpu, batch, done, reruns);
    } else if (!batch_finish_chunk(gpu, batch)) {
        submission->has_failed = true;
        list_remove(&submission->link);
    }
    if (--submission->batch_count || !list_is_empty(&submission->link))
        return;
    if (submission->is_split)
        list_append(submission->has_failed ? reruns : done, list_pop(&submission->jobs));
    submission->is_open = false;
    gpu->executor.open_batches--;
}

static void advance_awaited(struct gpu *gpu, struct list *done, struct list *reruns) {
    struct batch *batch = awaited_batch(gpu);
    gpu->awaited = NULL;
    if (advance_batch(gpu, batch) && batch == batch_at(gpu, 0))
        finish_oldest(gpu, done, reruns);
}

static void rerun(struct gpu *gpu, struct job *job, struct list *done) {
    if (job->is_cancelled) {
        fail_cancelled(&job->error);
        list_append(done, &job->link);
        return;
    }
    struct batch *batch = gpu->batches;
    batch_start_rerun(gpu, batch, job);
    while (!gpu->fault[0] && !advance_batch(gpu, batch)) {
    }
    if (!gpu->fault[0])
        batch_finish(gpu, batch, done, done);
}

/* What fails in a batch is rerun as a group of one, on an idle device. So it fails, or passes, just
 * as it would have with no others about. */
static void advance(struct executor *executor, struct list *done) {
    struct gpu *gpu = (struct gpu *)executor;
    struct list reruns = LIST_EMPTY_AT(reruns);
    while (gpu->batch_count && !gpu->fault[0]) {
        advance_awaited(gpu, done, &reruns);
        if (list_is_empty(&reruns))
            break;
    }
    for (struct list *link; !gpu->fault[0] && (link = list_pop(&reruns));)
        rerun(gpu, LIST_ITEM(link, struct job, link), done);
    start_waiting(gpu);
}

gpud_status gpu_execute(struct executor *executor, struct program *program, struct error *error) {
    if (gpu_fault(executor))
        return fail(error, GPUD_FAILED, "%s", gpu_fault(executor));
    if (program_check_code(program, &executor->backend, error))
        return error->status;
    struct job job;
    job_init(&job, program);
    job_estimate(&job);
    struct list jobs = LIST_EMPTY_AT(jobs);
    if (!admit(executor, &job)) {
        list_append(&jobs, &job.link);
        submit(executor, &jobs, false);
        while (executor->open_batches && !gpu_fault(executor))
            advance(executor, &jobs);
    }
    if (gpu_fault(executor))
        return fail(error, GPUD_FAILED, "%s", gpu_fault(executor));
    if (job.error.status)
        *error = job.error;
    return job.error.status;
}

void gpu_init_executor(struct gpu *gpu) {
    gpu->executor = (struct executor){.set_limits = set_limits,
                                      .admit = admit,
                                      .submit = submit,
                                      .watch = watch,
                                      .advance = advance,
                                      .trim = pool_trim_idle,
                                      .add_region = pins_add_region,
                                      .remove_region = pins_remove_region,
                                      .forget_constant = gpu_forget_constant};
    list_init(&gpu->waiting);
    list_init(&gpu->modules);
    list_init(&gpu->constants);
    list_init(&gpu->slabs);
    gpu_init_backend(gpu);
}
