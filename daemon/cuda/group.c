#include "daemon/cuda/group.h"

#include <string.h>

#include "daemon/cuda/device.h"

/* Below this, a copy on the host costs about what a further call to the driver does. */
enum { LARGE_TENSOR_BYTES = 256 << 10 };

enum { TENSOR_ALIGNMENT = 16 }; /* What pack.h promises. */

_Static_assert(GPUD_NO_REFUSAL == UINT64_MAX, "a staging buffer is filled with bytes of 0xff");

static struct program *first_program(const struct group *group) {
    return group->jobs[0]->program;
}

/* Of a value, for one job. */
static size_t bytes_of(const struct group *group, uint32_t index) {
    return chunk_bytes(&group->chunk, first_program(group), index);
}

static char *host_data(const struct group *group, size_t job, uint32_t index) {
    const struct program *program = group->jobs[job]->program;
    return (char *)program->values[index]->tensor.data +
           chunk_offset(&group->chunk, program, index);
}

static bool is_one_whole_job(const struct group *group) {
    return group->count == 1 && group->chunk.total == 1;
}

static bool is_plan_input(const struct step *step, uint32_t input) {
    return step->entry->op.plan_inputs >> input & 1;
}

static bool is_only_for_plans(const struct program *program, uint32_t index) {
    for (uint32_t s = 0; s < program->step_count; s++) {
        const struct step *step = program->steps[s];
        for (uint32_t i = 0; i < step->input_count; i++) {
            if (step->inputs[i] == index && !is_plan_input(step, i))
                return false;
        }
    }
    return true;
}

static bool is_copied(const struct value *value, enum role role) {
    return value->role == role && value->bytes && !value->constant_id;
}

/* An operator fetches such an input itself, if it finds no plan. */
static bool stays_on_host(const struct group *group, uint32_t index) {
    const struct program *program = first_program(group);
    return is_copied(program->values[index], VALUE_INPUT) && is_one_whole_job(group) &&
           is_only_for_plans(program, index);
}

/* A rerun uploads each input at its first use instead. */
static bool goes_up_first(const struct group *group, uint32_t index) {
    return is_copied(first_program(group)->values[index], VALUE_INPUT) && !group->is_rerun &&
           !stays_on_host(group, index);
}

static char *take_piece(struct staging *staging, size_t bytes) {
    size_t start = (staging->bytes + TENSOR_ALIGNMENT - 1) / TENSOR_ALIGNMENT * TENSOR_ALIGNMENT;
    if (bytes > STAGING_BYTES - start)
        return NULL;
    staging->bytes = start + bytes;
    staging->pieces++;
    return staging->host + start;
}

static void *on_device(const struct staging *staging, const void *piece) {
    return staging->device + ((const char *)piece - staging->host);
}

static void fail_until_rerun(struct group *group, const char *why) {
    fail(group->error, GPUD_FAILED, "%s", why);
    group->needs_rerun = true;
}

/* Returns the value's piece of the staging buffer, if it gets one. */
static char *lay_out_value(struct gpu *gpu, struct group *group, uint32_t index,
                           struct staging *staging) {
    size_t bytes = bytes_of(group, index);
    if (bytes >= LARGE_TENSOR_BYTES) {
        for (size_t j = 0; j < group->count; j++)
            group->jobs[j]->copy_ns += pins_note_copy(gpu, host_data(group, j, index), bytes);
    } else if (gpu->executor.limits.is_pooled && !group->is_rerun) {
        group->locations[index].staged = take_piece(staging, group->count * bytes);
    }
    return group->locations[index].staged;
}

static bool can_refuse(const struct program *program) {
    for (uint32_t s = 0; s < program->step_count; s++) {
        if (program->steps[s]->entry->op.explain)
            return true;
    }
    return false;
}

void group_lay_out(struct gpu *gpu, struct group *group, struct staging *in, struct staging *out) {
    struct program *program = first_program(group);
    size_t table_bytes = program->value_count * sizeof *group->locations;
    if (!(group->locations = program_alloc(program, table_bytes))) {
        fail_no_memory(group->error);
        return;
    }
    memset(group->locations, 0, table_bytes);
    if (!group->is_rerun && can_refuse(program) &&
        !(group->refusals = (void *)take_piece(out, program->step_count * sizeof(uint64_t)))) {
        fail_until_rerun(group, "the batch is full");
        return;
    }
    for (uint32_t i = 0; i < program->value_count; i++) {
        if (is_copied(program->values[i], VALUE_OUTPUT))
            lay_out_value(gpu, group, i, out);
        char *piece = goes_up_first(group, i) ? lay_out_value(gpu, group, i, in) : NULL;
        for (size_t j = 0; piece && j < group->count; j++)
            piece = mempcpy(piece, host_data(group, j, i), bytes_of(group, i));
    }
}

static void upload_value(struct gpu *gpu, struct group *group, uint32_t index, enum pool_use use,
                         CUstream stream) {
    size_t bytes = bytes_of(group, index);
    char *device = group->locations[index].device =
        pool_take(gpu, use, group->count * bytes, group->error);
    for (size_t j = 0; j < group->count && !group->error->status; j++) {
        const char *host = host_data(group, j, index);
        (pins_cover(gpu, host) ? copy_pinned_up : copy_up)(gpu, device + j * bytes, host, bytes,
                                                           stream, group->error);
    }
}

void group_upload(struct gpu *gpu, struct group *group, const struct staging *in, CUstream stream) {
    for (uint32_t i = 0; i < first_program(group)->value_count && !group->error->status; i++) {
        if (!goes_up_first(group, i))
            continue;
        if (group->locations[i].staged)
            group->locations[i].device = on_device(in, group->locations[i].staged);
        else
            upload_value(gpu, group, i, POOL_FOR_UPLOAD, stream);
    }
}

static void find_location(struct gpu *gpu, struct group *group, uint32_t index,
                          const struct staging *out) {
    const struct value *value = first_program(group)->values[index];
    struct location *location = &group->locations[index];
    if (value->bytes == 0)
        location->device = program_nowhere;
    else if (value->constant_id)
        location->device = gpu_constant(gpu, value, group->error);
    else if (location->staged)
        location->device = on_device(out, location->staged);
    else if (value->role != VALUE_INPUT)
        location->device =
            pool_take(gpu, POOL_FOR_COMPUTE, group->count * bytes_of(group, index), group->error);
    else if (!stays_on_host(group, index))
        upload_value(gpu, group, index, POOL_FOR_COMPUTE, gpu->streams[STREAM_COMPUTE]);
}

/* Chunks have their program in common, so it is told where a value is before each step. */
static gpud_status make_resident(struct gpu *gpu, struct group *group, uint32_t index,
                                 const struct staging *out) {
    if (!group->locations[index].device)
        find_location(gpu, group, index, out);
    first_program(group)->values[index]->resident = group->locations[index].device;
    return group->error->status;
}

static gpud_status place_operands(struct gpu *gpu, struct group *group, uint32_t step_index,
                                  const struct staging *out) {
    const struct program *program = first_program(group);
    const struct step *step = program->steps[step_index];
    struct backend *backend = &gpu->executor.backend;
    for (uint32_t i = 0; i < step->input_count; i++) {
        if (make_resident(gpu, group, step->inputs[i], out))
            return group->error->status;
    }
    for (uint32_t i = step->first_output; i < step->first_output + step->output_count; i++) {
        const struct value *value = program->values[i];
        if (make_resident(gpu, group, i, out))
            return group->error->status;
        /* Later steps start before a refusal is known, and must not read what was left there. */
        if (step->entry->op.explain && !group->is_rerun && value->bytes &&
            value->last_step > step_index &&
            backend->fill(backend, value->resident, 0, group->count * bytes_of(group, i),
                          group->error))
            return group->error->status;
    }
    return GPUD_OK;
}

static void start_step(struct gpu *gpu, struct group *group, uint32_t step_index,
                       const struct staging *out) {
    struct program *program = first_program(group);
    const struct step *step = program->steps[step_index];
    struct backend *backend = &gpu->executor.backend;
    if (group->is_rerun) {
        step_run(program, step, backend, group->error);
        return;
    }
    uint64_t *refusal =
        step->entry->op.explain ? on_device(out, &group->refusals[step_index]) : NULL;
    if (is_one_whole_job(group)) {
        step_start(program, step, backend, refusal, group->error);
        return;
    }
    struct program rescaled;
    program_init(&rescaled);
    if (!step_rescale(program, step, (int64_t)group->count * group->chunk.count, group->chunk.total,
                      &rescaled, group->error))
        step_start(&rescaled, rescaled.steps[0], backend, refusal, group->error);
    program_release(&rescaled);
}

static void evict(struct gpu *gpu, struct group *group, uint32_t index) {
    const struct value *value = first_program(group)->values[index];
    struct location *location = &group->locations[index];
    if (value->bytes && !value->constant_id && !location->staged)
        pool_give_back(gpu, location->device);
    location->device = NULL;
}

/* Memory that another stream has touched stays until all of the group's work is over. */
static void evict_unneeded(struct gpu *gpu, struct group *group, uint32_t step_index) {
    const struct program *program = first_program(group);
    for (uint32_t i = 0; i < program->value_count; i++) {
        const struct value *value = program->values[i];
        if (value->last_step == step_index &&
            (value->role == VALUE_TEMPORARY || (value->role == VALUE_INPUT && group->is_rerun)))
            evict(gpu, group, i);
    }
}

void group_compute(struct gpu *gpu, struct group *group, const struct staging *out) {
    const struct program *program = first_program(group);
    for (uint32_t s = 0; s < program->step_count && !group->error->status; s++) {
        if (!place_operands(gpu, group, s, out))
            start_step(gpu, group, s, out);
        evict_unneeded(gpu, group, s);
    }
    gpu->run_number++;
    /* In a chain, an earlier step's refusal would come first. */
    gpud_status status = group->error->status;
    group->needs_rerun |= group->count > 1 || program->step_count > 1 || status == GPUD_NO_MEMORY ||
                          status == GPUD_TOO_LARGE || status == GPUD_BUSY;
}

static bool is_downloaded_alone(const struct group *group, uint32_t index) {
    return is_copied(first_program(group)->values[index], VALUE_OUTPUT) &&
           !group->locations[index].staged;
}

bool group_check(struct group *group) {
    const struct program *program = first_program(group);
    for (uint32_t s = 0; group->refusals && s < program->step_count && !group->error->status; s++) {
        if (group->refusals[s] != GPUD_NO_REFUSAL)
            fail_until_rerun(group, "the data was refused");
    }
    for (uint32_t i = 0; i < program->value_count && !group->error->status; i++) {
        if (is_downloaded_alone(group, i))
            return true;
    }
    return false;
}

void group_download(struct gpu *gpu, struct group *group, CUstream stream) {
    for (uint32_t i = 0; i < first_program(group)->value_count && !group->error->status; i++) {
        if (!is_downloaded_alone(group, i))
            continue;
        size_t bytes = bytes_of(group, i);
        for (size_t j = 0; j < group->count && !group->error->status; j++) {
            char *host = host_data(group, j, i);
            (pins_cover(gpu, host) ? copy_pinned_down : copy_down)(
                gpu, host, group->locations[i].device + j * bytes, bytes, stream, group->error);
        }
    }
}

void group_deliver(const struct group *group) {
    const struct program *program = first_program(group);
    for (uint32_t i = 0; i < program->value_count && !group->error->status; i++) {
        if (program->values[i]->role != VALUE_OUTPUT || !group->locations[i].staged)
            continue;
        size_t bytes = bytes_of(group, i);
        for (size_t j = 0; j < group->count; j++)
            memcpy(host_data(group, j, i), group->locations[i].staged + j * bytes, bytes);
    }
}

void group_release(struct gpu *gpu, struct group *group) {
    for (uint32_t i = 0; group->locations && i < first_program(group)->value_count; i++)
        evict(gpu, group, i);
}
