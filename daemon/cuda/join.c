#include "daemon/cuda/join.h"

#include <string.h>

#include "kernels/common/tensor.h"

/* How an input gets the axis along which it is joined. */
enum batching {
    BY_FIRST_AXIS,
    BY_NEW_AXIS,
    AS_IMAGES, /* [H,W], [H,W,C] or [N,H,W,C] */
    AS_ROWS,   /* [L] or [N,L] */
    SHARED     /* It is not joined, and must be the same constant. */
};

/* Built-in operators that GPUD_OP_JOINABLE does not describe, or not at every rank. */
static const struct rule {
    const char *op;
    enum batching inputs[GPUD_MAX_OPERANDS];
} rules[] = {{"embedding_bag", {BY_FIRST_AXIS, SHARED, BY_FIRST_AXIS}},
             {"euclidean_distance_transform", {AS_IMAGES}},
             {"fft", {BY_NEW_AXIS}},
             {"gelu", {BY_NEW_AXIS}},
             {"gelu_grad", {BY_NEW_AXIS, BY_NEW_AXIS}},
             {"projective_transform", {AS_IMAGES, AS_ROWS}}};

static const struct rule *rule_for(const struct op_entry *entry) {
    static const struct rule flagged = {NULL, {BY_FIRST_AXIS}};
    for (size_t i = 0; entry->is_builtin && i < sizeof rules / sizeof *rules; i++) {
        if (strcmp(rules[i].op, entry->schema.name) == 0)
            return &rules[i];
    }
    return entry->schema.flags & GPUD_OP_JOINABLE ? &flagged : NULL;
}

/* The same elements, with the axis to join first; of rank 0 if there is none. */
static gpud_tensor batched(const gpud_tensor *input, enum batching batching) {
    gpud_tensor layout = {NULL, input->dtype};
    if ((batching == BY_NEW_AXIS && input->rank < GPUD_MAX_RANK) ||
        (batching == AS_IMAGES && input->rank < 4) || (batching == AS_ROWS && input->rank < 2))
        layout.shape[layout.rank++] = 1;
    else if (batching == BY_NEW_AXIS)
        return layout;
    for (uint32_t axis = 0; axis < input->rank; axis++)
        layout.shape[layout.rank++] = input->shape[axis];
    if (batching == AS_IMAGES && layout.rank < 4)
        layout.shape[layout.rank++] = 1;
    return layout;
}

/* First axes of different lengths broadcast, which they would no longer do once joined. */
static bool step_is_joinable(const struct program *program, const struct step *step) {
    const struct rule *rule = rule_for(step->entry);
    if (!rule)
        return false;
    int64_t items = 0;
    for (uint32_t i = 0; i < step->input_count; i++) {
        const struct value *value = program->values[step->inputs[i]];
        if ((rule->inputs[i] == SHARED) != (value->constant_id != 0))
            return false;
        if (value->constant_id)
            continue;
        gpud_tensor layout = batched(&value->tensor, rule->inputs[i]);
        if (layout.rank == 0 || (items && layout.shape[0] != items))
            return false;
        items = layout.shape[0];
    }
    return items > 0;
}

bool join_is_possible(const struct program *program) {
    for (uint32_t i = 0; i < program->value_count; i++) {
        if (program->values[i]->bytes == 0)
            return false;
    }
    for (uint32_t s = 0; s < program->step_count; s++) {
        if (!step_is_joinable(program, program->steps[s]))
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

static gpud_status add_input(struct program *joined, const struct value *member,
                             enum batching batching, size_t count, struct error *error) {
    gpud_tensor layout = member->tensor;
    if (batching != SHARED) {
        layout = batched(&member->tensor, batching);
        layout.shape[0] *= (int64_t)count;
    }
    uint32_t index;
    if (program_add_input(joined, &layout, &index, error))
        return error->status;
    struct value *value = joined->values[index];
    value->resident = member->resident;
    value->constant_id = member->constant_id;
    if (batching != SHARED)
        value->role = VALUE_TEMPORARY; /* Only the device has it in one piece. */
    return GPUD_OK;
}

gpud_status join_step(const struct program *first, const struct step *step, size_t count,
                      struct program *joined, struct error *error) {
    const struct rule *rule = rule_for(step->entry);
    struct step shared = *step;
    shared.first_output = step->input_count;
    for (uint32_t i = 0; i < step->input_count; i++) {
        shared.inputs[i] = (uint8_t)i;
        if (add_input(joined, first->values[step->inputs[i]], rule->inputs[i], count, error))
            return error->status;
    }
    gpud_tensor outputs[GPUD_MAX_OPERANDS];
    if (program_infer(joined, &shared, outputs, error) ||
        program_append_step(joined, &shared, outputs, error))
        return error->status;
    for (uint32_t i = 0; i < step->schema->output_count; i++) {
        const struct value *member = first->values[step->first_output + i];
        struct value *value = joined->values[shared.first_output + i];
        if (value->tensor.dtype != member->tensor.dtype || value->bytes != count * member->bytes)
            return fail(error, GPUD_FAILED, "%s: %s does not grow with the batch",
                        step->schema->name, step->schema->outputs[i]);
        value->resident = member->resident;
    }
    return GPUD_OK;
}
