#include "kernels/runtime/program.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/machine.h"
#include "kernels/common/tensor.h"
#include "kernels/runtime/call.h"
#include "kernels/runtime/schema.h"

enum { BLOCK_BYTES = 8192, DEFAULT_BYTES_PER_NANOSECOND = 10 };

struct program_block {
    struct program_block *next;
    _Alignas(16) char memory[];
};

void program_init(struct program *program) {
    program->bytes_elsewhere = 0;
    program->value_count = program->step_count = 0;
    program->free_memory = program->first_block;
    program->free_bytes = sizeof program->first_block;
    program->blocks = NULL;
    program->stop = NULL;
}

void program_release(struct program *program) {
    while (program->blocks) {
        struct program_block *block = program->blocks;
        program->blocks = block->next;
        free(block);
    }
}

void *program_alloc(struct program *program, size_t bytes) {
    bytes = (bytes + 15) & ~(size_t)15;
    if (bytes > program->free_bytes) {
        size_t capacity = bytes > BLOCK_BYTES ? bytes : BLOCK_BYTES;
        struct program_block *block = malloc(sizeof *block + capacity);
        if (!block)
            return NULL;
        block->next = program->blocks;
        program->blocks = block;
        program->free_memory = block->memory;
        program->free_bytes = capacity;
    }
    void *memory = program->free_memory;
    program->free_memory += bytes;
    program->free_bytes -= bytes;
    return memory;
}

static gpud_status check_value_count(const struct program *program, size_t count,
                                     struct error *error) {
    if (program->value_count + count <= PROGRAM_MAX_VALUES)
        return GPUD_OK;
    return fail(error, GPUD_TOO_LARGE, "a request may have at most %d inputs and outputs in all",
                PROGRAM_MAX_VALUES);
}

static void append_value(struct program *program, struct value *value, const gpud_tensor *layout,
                         enum role role) {
    tensor_copy_layout(&value->tensor, layout);
    value->tensor.data = value->resident = NULL;
    value->bytes = gpud_tensor_bytes(layout);
    value->role = role;
    value->last_step = program->step_count;
    value->constant_id = 0;
    program->values[program->value_count++] = value;
}

gpud_status program_add_input(struct program *program, const gpud_tensor *tensor, uint32_t *index,
                              struct error *error) {
    if (check_value_count(program, 1, error) || tensor_check(tensor, "an input", error))
        return error->status;
    if (!tensor_is_aligned(tensor))
        return fail(error, GPUD_INVALID, "an input at %p is not aligned for %s", tensor->data,
                    dtype_name(tensor->dtype));
    struct value *value = program_alloc(program, sizeof *value);
    if (!value)
        return fail_no_memory(error);
    *index = program->value_count;
    append_value(program, value, tensor, VALUE_INPUT);
    value->tensor.data = tensor->data;
    return GPUD_OK;
}

static gpud_status keep_args(struct program *program, const struct step_arguments *arguments,
                             struct step *step, struct error *error) {
    step->args = program_alloc(program, step->schema->attr_count * sizeof *step->args);
    if (!step->args)
        return fail_no_memory(error);
    if (schema_resolve(step->schema, arguments->attrs, arguments->attr_count, step->args, error))
        return error->status;
    for (uint32_t k = 0; k < step->schema->attr_count; k++) {
        gpud_arg *arg = &step->args[k];
        if (arg->count == 0)
            continue;
        int64_t *ints = program_alloc(program, arg->count * sizeof *ints);
        if (!ints)
            return fail_no_memory(error);
        bool is_text = step->schema->attrs[k].type == GPUD_ATTR_TEXT;
        ints[arg->count - 1] = 0;
        arg->ints = memcpy(ints, (const void *)arg->ints,
                           is_text ? (size_t)arg->integer : arg->count * sizeof *ints);
    }
    return GPUD_OK;
}

static int64_t text_bytes(const struct step *step) {
    int64_t bytes = 0;
    for (uint32_t k = 0; k < step->schema->attr_count; k++) {
        if (step->schema->attrs[k].type == GPUD_ATTR_TEXT && step->args[k].given)
            bytes += step->args[k].integer;
    }
    return bytes;
}

static gpud_status check_text(const struct program *program, const struct step *step,
                              struct error *error) {
    int64_t bytes = text_bytes(step);
    for (uint32_t s = 0; bytes && s < program->step_count; s++)
        bytes += text_bytes(program->steps[s]);
    if (bytes <= PROGRAM_MAX_TEXT)
        return GPUD_OK;
    return fail(error, GPUD_TOO_LARGE, "a request may have at most %d bytes of text",
                PROGRAM_MAX_TEXT);
}

gpud_status program_check_step(struct program *program, const gpud_schema *schema,
                               const struct step_arguments *arguments, struct step *step,
                               struct error *error) {
    *step = (struct step){schema, .first_output = program->value_count};
    if (program->step_count == PROGRAM_MAX_STEPS)
        return fail(error, GPUD_TOO_LARGE, "a request may have at most %d steps",
                    PROGRAM_MAX_STEPS);
    if (schema_check_counts(schema, arguments->input_count, arguments->output_count, error) ||
        check_value_count(program, schema->output_count - schema->optional_outputs, error))
        return error->status;
    step->output_count = (uint32_t)arguments->output_count;
    for (uint32_t i = 0; i < arguments->input_count; i++) {
        uint32_t index = arguments->inputs[i];
        if (index >= program->value_count)
            return fail(error, GPUD_INVALID, "%s: %s is value %u; the request has %u so far",
                        schema->name, schema->inputs[i].name, index, program->value_count);
        if (schema_check_input(schema, i, &program->values[index]->tensor, error))
            return error->status;
        step->inputs[step->input_count++] = (uint8_t)index;
    }
    return keep_args(program, arguments, step, error) ? error->status
                                                      : check_text(program, step, error);
}

gpud_status program_infer(const struct program *program, const struct step *step,
                          gpud_tensor *outputs, struct error *error) {
    struct call call;
    call_init(&call, program, step, NULL, error);
    call.api.outputs = outputs;
    for (uint32_t i = 0; i < step->schema->output_count; i++) {
        outputs[i].data = NULL;
        outputs[i].dtype = outputs[i].rank = 0;
    }
    return call_settle(&call, step->entry->op.infer(&call.api));
}

gpud_status program_append_step(struct program *program, const struct step *step,
                                const gpud_tensor *outputs, struct error *error) {
    const gpud_schema *schema = step->schema;
    uint32_t count = schema->output_count - (uint32_t)schema->optional_outputs;
    while (count < schema->output_count && outputs[count].dtype)
        count++;
    if (count > step->output_count)
        return fail(error, GPUD_INVALID, "%s: got %u output%s; it gives %u", schema->name,
                    step->output_count, step->output_count == 1 ? "" : "s", count);
    if (check_value_count(program, count, error))
        return error->status;
    for (uint32_t i = 0; i < count; i++) {
        if (tensor_check(&outputs[i], schema->outputs[i], error))
            return fail(error, GPUD_INVALID, "%s: %s", schema->name, error->message);
    }
    struct step *kept = program_alloc(program, sizeof *kept);
    struct value *values = program_alloc(program, count * sizeof *values);
    if (!kept || !values)
        return fail_no_memory(error);

    *kept = *step;
    kept->output_count = count;
    for (uint32_t i = 0; i < step->input_count; i++)
        program->values[step->inputs[i]]->last_step = program->step_count;
    for (uint32_t i = 0; i < count; i++)
        append_value(program, &values[i], &outputs[i], VALUE_TEMPORARY);
    program->steps[program->step_count++] = kept;
    return GPUD_OK;
}

gpud_status program_add_step(struct program *program, const struct op_entry *entry,
                             const struct step_arguments *arguments, struct error *error) {
    struct step step;
    gpud_tensor outputs[GPUD_MAX_OPERANDS];
    gpud_status status = program_check_step(program, &entry->schema, arguments, &step, error);
    if (status)
        return status;
    step.entry = entry;
    status = program_infer(program, &step, outputs, error);
    return status ? status : program_append_step(program, &step, outputs, error);
}

static bool overlap(const struct value *a, const struct value *b) {
    uintptr_t a_start = (uintptr_t)a->tensor.data, b_start = (uintptr_t)b->tensor.data;
    return a_start && b_start && a->bytes && b->bytes && a_start < b_start + b->bytes &&
           b_start < a_start + a->bytes;
}

static gpud_status check_addresses(const struct program *program, struct error *error) {
    for (uint32_t i = 0; i < program->value_count; i++) {
        const struct value *value = program->values[i];
        if (value->role == VALUE_INPUT && value->bytes && !value->tensor.data)
            return fail(error, GPUD_INVALID, "input %u has shape %s, and its data is NULL", i,
                        shape_text(&value->tensor).text);
        for (uint32_t j = 0; value->role == VALUE_OUTPUT && j < program->value_count; j++) {
            if (j != i && overlap(value, program->values[j]))
                return fail(error, GPUD_INVALID,
                            "values %u and %u overlap in memory; an output needs its own", j, i);
        }
    }
    return GPUD_OK;
}

static gpud_status check_size(const struct program *program, struct error *error) {
    uint64_t outputs = 0, largest_temporary = 0;
    bool any_output = false;
    for (uint32_t i = 0; i < program->value_count; i++) {
        const struct value *value = program->values[i];
        any_output |= value->role == VALUE_OUTPUT;
        if (value->role == VALUE_OUTPUT && __builtin_add_overflow(outputs, value->bytes, &outputs))
            outputs = UINT64_MAX;
        if (value->role == VALUE_TEMPORARY && value->bytes > largest_temporary)
            largest_temporary = value->bytes;
    }
    if (!any_output)
        return fail(error, GPUD_INVALID, "the request asks for no output");
    return machine_check_memory(outputs > largest_temporary ? outputs : largest_temporary,
                                "the request's output", error);
}

gpud_status program_check_whole(const struct program *program, struct error *error) {
    gpud_status status = check_addresses(program, error);
    return status ? status : check_size(program, error);
}

gpud_status refuse_for_memory(double needed_bytes, struct error *error) {
    return fail(error, GPUD_TOO_LARGE,
                "the request needs at least %.0f bytes of memory, and the limit is %" PRIu64
                " (--max-memory); trying again will not help",
                needed_bytes, host_memory_limit());
}

gpud_status program_check_memory(const struct program *program, struct error *error) {
    for (uint32_t s = 0; s < program->step_count; s++) {
        const struct step *step = program->steps[s];
        double bytes = 0;
        for (uint32_t i = 0; i < step->first_output + step->output_count; i++) {
            const struct value *value = program->values[i];
            if (value->role == VALUE_TEMPORARY && value->last_step >= s)
                bytes += (double)value->bytes;
        }
        if (bytes > (double)host_memory_limit())
            return refuse_for_memory(bytes, error);
    }
    return GPUD_OK;
}

static double default_cost(const gpud_call *call, uint32_t output_count) {
    double bytes = 0;
    for (uint32_t i = 0; i < call->input_count; i++)
        bytes += (double)gpud_tensor_bytes(&call->inputs[i]);
    for (uint32_t i = 0; i < output_count; i++)
        bytes += (double)gpud_tensor_bytes(&call->outputs[i]);
    return bytes / DEFAULT_BYTES_PER_NANOSECOND;
}

double step_cost(const struct program *program, const struct step *step) {
    struct error ignored;
    struct call call;
    call_init(&call, program, step, NULL, &ignored);
    return step->entry->op.cost ? step->entry->op.cost(&call.api)
                                : default_cost(&call.api, step->output_count);
}

double program_cost(const struct program *program) {
    double total = 0;
    for (uint32_t s = 0; s < program->step_count; s++)
        total += step_cost(program, program->steps[s]);
    return total;
}
