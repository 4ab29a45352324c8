#include "daemon/cuda/group.h"

#include <string.h>

#include "daemon/cuda/device.h"
#include "daemon/cuda/join.h"

/* Below this, a copy on the host costs about what a further call to the driver does. */
enum { LARGE_TENSOR_BYTES = 256 << 10 };

enum { TENSOR_ALIGNMENT = 16 }; /* What pack.h promises. */

_Static_assert(GPUD_NO_REFUSAL == UINT64_MAX, "a bundle is filled with bytes of 0xff");

static struct program *first_program(const struct group *group) {
    return &group->jobs[0]->program;
}

static const struct value *value_of(const struct group *group, size_t job, uint32_t index) {
    return group->jobs[job]->program.values[index];
}

static bool is_copied(const struct value *value, enum role role) {
    return value->role == role && value->bytes && !value->constant_id;
}

static char *take_piece(struct bundle *bundle, size_t bytes) {
    size_t start = (bundle->bytes + TENSOR_ALIGNMENT - 1) / TENSOR_ALIGNMENT * TENSOR_ALIGNMENT;
    if (bytes > BUNDLE_BYTES - start)
        return NULL;
    bundle->bytes = start + bytes;
    bundle->pieces++;
    return bundle->host + start;
}

static void *on_device(const struct bundle *bundle, const void *piece) {
    return bundle->device + ((const char *)piece - bundle->host);
}

static void fail_for_now(struct group *group, const char *why) {
    fail(group->error, GPUD_FAILED, "%s", why);
    group->may_pass_alone = true;
}

static void lay_out_value(struct gpu *gpu, struct group *group, uint32_t index,
                          struct bundle *bundle) {
    const struct value *first = value_of(group, 0, index);
    bool is_large = first->bytes >= LARGE_TENSOR_BYTES;
    char *piece = group->bundled[index] =
        is_large || !gpu->limits.is_pooled ? NULL : take_piece(bundle, group->count * first->bytes);
    for (size_t j = 0; j < group->count; j++) {
        const struct value *value = value_of(group, j, index);
        if (piece && value->role == VALUE_INPUT)
            memcpy(piece + j * value->bytes, value->tensor.data, value->bytes);
        if (is_large)
            group->jobs[j]->copy_ns += gpu_pin_for(gpu, value);
    }
}

static bool can_refuse(const struct program *program) {
    for (uint32_t s = 0; s < program->step_count; s++) {
        if (program->steps[s]->entry->op.explain)
            return true;
    }
    return false;
}

void group_lay_out(struct gpu *gpu, struct group *group, struct bundle *in, struct bundle *out) {
    struct program *program = first_program(group);
    size_t table_bytes = program->value_count * sizeof *group->bundled;
    if (!(group->bundled = program_alloc(program, table_bytes))) {
        fail_no_memory(group->error);
        return;
    }
    memset(group->bundled, 0, table_bytes);
    if (can_refuse(program) &&
        !(group->refusals = (void *)take_piece(out, program->step_count * sizeof(uint64_t)))) {
        fail_for_now(group, "the batch is full");
        return;
    }
    for (uint32_t i = 0; i < program->value_count; i++) {
        const struct value *value = program->values[i];
        if (is_copied(value, VALUE_INPUT) || is_copied(value, VALUE_OUTPUT))
            lay_out_value(gpu, group, i, value->role == VALUE_INPUT ? in : out);
    }
}

void group_upload(struct gpu *gpu, struct group *group, const struct bundle *in, CUstream stream) {
    struct program *program = first_program(group);
    for (uint32_t i = 0; i < program->value_count && !group->error->status; i++) {
        struct value *value = program->values[i];
        if (!is_copied(value, VALUE_INPUT))
            continue;
        if (group->bundled[i]) {
            value->resident = on_device(in, group->bundled[i]);
            continue;
        }
        char *device = value->resident =
            pool_take(gpu, POOL_FOR_UPLOAD, group->count * value->bytes, group->error);
        for (size_t j = 0; j < group->count && !group->error->status; j++)
            gpu_upload(gpu, device + j * value->bytes, value_of(group, j, i)->tensor.data,
                       value->bytes, stream, group->error);
    }
}

static gpud_status make_resident(struct gpu *gpu, struct group *group, uint32_t index,
                                 const struct bundle *out) {
    struct value *value = first_program(group)->values[index];
    if (value->resident)
        return GPUD_OK;
    if (value->bytes == 0)
        value->resident = program_nowhere;
    else if (value->constant_id)
        value->resident = gpu_constant(&gpu->backend, value, group->error);
    else if (group->bundled[index])
        value->resident = on_device(out, group->bundled[index]);
    else
        value->resident =
            pool_take(gpu, POOL_FOR_COMPUTE, group->count * value->bytes, group->error);
    return group->error->status;
}

static gpud_status place_operands(struct gpu *gpu, struct group *group, uint32_t step_index,
                                  const struct bundle *out) {
    const struct program *program = first_program(group);
    const struct step *step = program->steps[step_index];
    for (uint32_t i = 0; i < step->input_count; i++) {
        if (make_resident(gpu, group, step->inputs[i], out))
            return group->error->status;
    }
    for (uint32_t i = step->first_output; i < step->first_output + step->schema->output_count;
         i++) {
        const struct value *value = program->values[i];
        if (make_resident(gpu, group, i, out))
            return group->error->status;
        /* Later steps start before a refusal is known, and must not read what was left there. */
        if (step->entry->op.explain && value->bytes && value->last_step > step_index &&
            gpu->backend.fill(&gpu->backend, value->resident, 0, group->count * value->bytes,
                              group->error))
            return group->error->status;
    }
    return GPUD_OK;
}

static void start_step(struct gpu *gpu, struct group *group, const struct step *step,
                       uint64_t *refusal) {
    if (group->count == 1) {
        program_start_step(first_program(group), step, &gpu->backend, refusal, group->error);
        return;
    }
    struct program joined;
    program_init(&joined);
    if (!join_step(first_program(group), step, group->count, &joined, group->error))
        program_start_step(&joined, joined.steps[0], &gpu->backend, refusal, group->error);
    program_release(&joined);
}

static void evict(struct gpu *gpu, struct group *group, uint32_t index) {
    struct value *value = first_program(group)->values[index];
    if (value->resident && value->bytes && !value->constant_id && !group->bundled[index])
        pool_give_back(gpu, value->resident);
    value->resident = NULL;
}

void group_compute(struct gpu *gpu, struct group *group, const struct bundle *out) {
    const struct program *program = first_program(group);
    for (uint32_t s = 0; s < program->step_count && !group->error->status; s++) {
        const struct step *step = program->steps[s];
        if (!place_operands(gpu, group, s, out))
            start_step(gpu, group, step,
                       step->entry->op.explain ? on_device(out, &group->refusals[s]) : NULL);
        for (uint32_t i = 0; i < program->value_count; i++) {
            if (program->values[i]->role == VALUE_TEMPORARY && program->values[i]->last_step == s)
                evict(gpu, group, i);
        }
    }
    gpu->run_number++;
    /* In a chain, an earlier step's refusal would come first. */
    gpud_status status = group->error->status;
    group->may_pass_alone |= group->count > 1 || program->step_count > 1 ||
                             status == GPUD_NO_MEMORY || status == GPUD_TOO_LARGE;
}

bool group_check(struct group *group) {
    const struct program *program = first_program(group);
    for (uint32_t s = 0; group->refusals && s < program->step_count && !group->error->status; s++) {
        if (group->refusals[s] != GPUD_NO_REFUSAL)
            fail_for_now(group, "the data was refused");
    }
    for (uint32_t i = 0; i < program->value_count && !group->error->status; i++) {
        if (is_copied(program->values[i], VALUE_OUTPUT) && !group->bundled[i])
            return true;
    }
    return false;
}

void group_download(struct gpu *gpu, struct group *group, CUstream stream) {
    const struct program *program = first_program(group);
    for (uint32_t i = 0; i < program->value_count && !group->error->status; i++) {
        const struct value *value = program->values[i];
        if (!is_copied(value, VALUE_OUTPUT) || group->bundled[i])
            continue;
        for (size_t j = 0; j < group->count && !group->error->status; j++)
            gpu_download(gpu, value_of(group, j, i)->tensor.data,
                         (char *)value->resident + j * value->bytes, value->bytes, stream,
                         group->error);
    }
}

void group_deliver(const struct group *group) {
    const struct program *program = first_program(group);
    for (uint32_t i = 0; i < program->value_count && !group->error->status; i++) {
        size_t bytes = program->values[i]->bytes;
        if (program->values[i]->role != VALUE_OUTPUT || !group->bundled[i])
            continue;
        for (size_t j = 0; j < group->count; j++)
            memcpy(value_of(group, j, i)->tensor.data, group->bundled[i] + j * bytes, bytes);
    }
}

void group_release(struct gpu *gpu, struct group *group) {
    for (uint32_t i = 0; i < first_program(group)->value_count; i++)
        evict(gpu, group, i);
}
