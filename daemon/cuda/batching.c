#include "daemon/cuda/batching.h"

#include <math.h>
#include <string.h>

#include "kernels/common/tensor.h"
#include "kernels/runtime/call.h"

enum {
    /* The first upload and the last download overlap with nothing, so n chunks keep both directions
     * busy for n / (n + 1) of the time. */
    WANTED_CHUNKS = 32,
    LEAST_CHUNKS = 4,
    /* A longer chunk gains nothing, and keeps other clients waiting. */
    MOST_CHUNK_FACTOR = 8,
    /* A shared input goes up with every chunk, so it may be at most this part of one. */
    CHUNK_BYTES_PER_SHARED_BYTE = 32,
    /* Chunks of many items start at multiples of this, which keeps their copies aligned. */
    ITEM_ALIGNMENT = 1024
};

/* A step's inputs, with their items along the first axis. */
struct step_items {
    int64_t count;   /* 0 if the step is no batch. */
    uint32_t shared; /* The bits of the inputs that all items use whole. */
    gpud_tensor inputs[GPUD_MAX_OPERANDS];
};

/* First axes of different lengths broadcast, which they would no longer do once joined. */
static void find_step_items(const struct program *program, const struct step *step,
                            struct step_items *items) {
    const struct op_entry *entry = step->entry;
    items->count = items->shared = 0;
    if (!entry->op.batch && !(entry->schema.flags & GPUD_OP_JOINABLE))
        return;
    struct call call;
    struct error ignored;
    call_init(&call, program, step, NULL, &ignored);
    memcpy(items->inputs, call.inputs, step->input_count * sizeof *items->inputs);
    if (entry->op.batch)
        items->shared = entry->op.batch(&call.api, items->inputs);
    int64_t count = 0;
    for (uint32_t i = 0; i < step->input_count; i++) {
        const gpud_tensor *input = &items->inputs[i];
        if (items->shared >> i & 1)
            continue;
        if (input->rank == 0 || tensor_check(input, "an input", &ignored) ||
            gpud_tensor_bytes(input) != program->values[step->inputs[i]]->bytes ||
            (count && input->shape[0] != count))
            return;
        count = input->shape[0];
    }
    items->count = count;
}

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

/* The most items that all steps agree on, or 0. Sets `is_shared` for each value. */
static int64_t count_items(const struct program *program, bool *is_shared) {
    bool is_divided[PROGRAM_MAX_VALUES];
    uint32_t value_count = program->value_count;
    for (uint32_t i = 0; i < value_count; i++) {
        if (program->values[i]->bytes == 0)
            return 0;
        is_shared[i] = false;
        is_divided[i] = program->values[i]->role != VALUE_INPUT;
    }
    int64_t count = 0;
    for (uint32_t s = 0; s < program->step_count; s++) {
        const struct step *step = program->steps[s];
        struct step_items items;
        find_step_items(program, step, &items);
        if (items.count == 0)
            return 0;
        count = common_divisor(count, items.count);
        for (uint32_t i = 0; i < step->input_count; i++)
            (items.shared >> i & 1 ? is_shared : is_divided)[step->inputs[i]] = true;
    }
    for (uint32_t i = 0; count && i < value_count; i++) {
        if (is_shared[i] == is_divided[i] ||
            (is_divided[i] && program->values[i]->bytes % (size_t)count))
            return 0;
    }
    return count;
}

size_t chunk_offset(const struct chunk *chunk, const struct program *program, uint32_t value) {
    if (!chunk->is_shared || chunk->is_shared[value])
        return 0;
    return program->values[value]->bytes / (size_t)chunk->total * (size_t)chunk->first;
}

size_t chunk_bytes(const struct chunk *chunk, const struct program *program, uint32_t value) {
    size_t bytes = program->values[value]->bytes;
    if (!chunk->is_shared || chunk->is_shared[value])
        return bytes;
    return bytes / (size_t)chunk->total * (size_t)chunk->count;
}

bool split_plan(struct split *split, const struct program *program, double copied_bytes,
                uint64_t least_bytes) {
    double least = (double)least_bytes;
    if (copied_bytes < LEAST_CHUNKS * least ||
        (split->total = count_items(program, split->is_shared)) < 2)
        return false;
    double wanted_bytes =
        fmin(fmax(copied_bytes / WANTED_CHUNKS, least), MOST_CHUNK_FACTOR * least);
    double shared_bytes = 0;
    for (uint32_t i = 0; i < program->value_count; i++) {
        const struct value *value = program->values[i];
        if (value->constant_id && !split->is_shared[i])
            return false; /* The device keeps a constant whole. */
        if (!value->constant_id && split->is_shared[i])
            shared_bytes += (double)value->bytes;
    }
    int64_t items = (int64_t)ceil((double)split->total * wanted_bytes / copied_bytes);
    if (items > 8 * (int64_t)ITEM_ALIGNMENT)
        items = (items + ITEM_ALIGNMENT - 1) / ITEM_ALIGNMENT * ITEM_ALIGNMENT;
    split->chunk_items = items;
    split->next = 0;
    return shared_bytes * CHUNK_BYTES_PER_SHARED_BYTE <= wanted_bytes;
}

struct chunk split_next(struct split *split) {
    int64_t first = split->next, rest = split->total - first;
    split->next += rest < split->chunk_items ? rest : split->chunk_items;
    return (struct chunk){first, split->next - first, split->total, split->is_shared};
}

bool join_is_possible(const struct program *program) {
    bool is_shared[PROGRAM_MAX_VALUES] = {0};
    if (count_items(program, is_shared) == 0)
        return false;
    for (uint32_t i = 0; i < program->value_count; i++) {
        if (is_shared[i] != (program->values[i]->constant_id != 0))
            return false;
    }
    return true;
}

static uint64_t bits_of(double real) {
    uint64_t bits;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

/* Reals by their bits, since 0 and -0 can give different results. */
static bool args_match(const gpud_arg *a, const gpud_arg *b) {
    return a->integer == b->integer && bits_of(a->real) == bits_of(b->real) &&
           a->given == b->given && a->count == b->count &&
           (a->count == 0 || memcmp(a->ints, b->ints, a->count * sizeof *a->ints) == 0);
}

static bool steps_match(const struct step *a, const struct step *b) {
    if (a->entry != b->entry || a->input_count != b->input_count ||
        memcmp(a->inputs, b->inputs, a->input_count) != 0)
        return false;
    for (uint32_t k = 0; k < a->schema->attr_count; k++) {
        if (!args_match(&a->args[k], &b->args[k]))
            return false;
    }
    return true;
}

static bool values_match(const struct value *a, const struct value *b) {
    return a->role == b->role && a->tensor.dtype == b->tensor.dtype &&
           tensor_same_shape(&a->tensor, &b->tensor) && a->constant_id == b->constant_id &&
           (!a->constant_id || a->tensor.data == b->tensor.data);
}

bool join_matches(const struct program *a, const struct program *b) {
    if (a->step_count != b->step_count || a->value_count != b->value_count)
        return false;
    for (uint32_t s = 0; s < a->step_count; s++) {
        if (!steps_match(a->steps[s], b->steps[s]))
            return false;
    }
    for (uint32_t i = 0; i < a->value_count; i++) {
        if (!values_match(a->values[i], b->values[i]))
            return false;
    }
    return true;
}

static gpud_status add_inputs(const struct program *program, const struct step *step, int64_t times,
                              int64_t parts, struct program *rescaled, struct error *error) {
    struct step_items items;
    find_step_items(program, step, &items);
    for (uint32_t i = 0, index; i < step->input_count; i++) {
        const struct value *original = program->values[step->inputs[i]];
        bool is_shared = items.shared >> i & 1;
        gpud_tensor layout = is_shared ? original->tensor : items.inputs[i];
        if (!is_shared)
            layout.shape[0] = items.count / parts * times;
        if (program_add_input(rescaled, &layout, &index, error))
            return error->status;
        struct value *value = rescaled->values[index];
        value->resident = original->resident;
        value->constant_id = original->constant_id;
        if (!is_shared)
            value->role = VALUE_TEMPORARY; /* Only the device has it in this shape. */
    }
    return GPUD_OK;
}

gpud_status step_rescale(const struct program *program, const struct step *step, int64_t times,
                         int64_t parts, struct program *rescaled, struct error *error) {
    struct step copy = *step;
    copy.first_output = step->input_count;
    for (uint32_t i = 0; i < step->input_count; i++)
        copy.inputs[i] = (uint8_t)i;
    gpud_tensor outputs[GPUD_MAX_OPERANDS];
    if (add_inputs(program, step, times, parts, rescaled, error) ||
        program_infer(rescaled, &copy, outputs, error) ||
        program_append_step(rescaled, &copy, outputs, error))
        return error->status;
    for (uint32_t i = 0; i < step->output_count; i++) {
        const struct value *original = program->values[step->first_output + i];
        struct value *value = rescaled->values[copy.first_output + i];
        if (value->tensor.dtype != original->tensor.dtype ||
            value->bytes != original->bytes / (size_t)parts * (size_t)times)
            return fail(error, GPUD_FAILED, "%s: %s does not grow with the batch",
                        step->schema->name, step->schema->outputs[i]);
        value->resident = original->resident;
    }
    return GPUD_OK;
}
