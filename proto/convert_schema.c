#include <string.h>

#include "kernels/common/tensor.h"
#include "kernels/runtime/schema.h"
#include "proto/convert.h"

static Gpud__InputSchema *input_to_wire(struct program *memory, const gpud_input_schema *input) {
    Gpud__InputSchema *wire = program_alloc(memory, sizeof *wire);
    if (!wire)
        return NULL;
    gpud__input_schema__init(wire);
    wire->name = (char *)input->name;
    wire->dtypes = (uint32_t *)input->dtypes;
    while (input->dtypes[wire->n_dtypes])
        wire->n_dtypes++;
    wire->min_rank = input->min_rank;
    wire->max_rank = input->max_rank;
    return wire;
}

static Gpud__AttrSchema *attr_to_wire(struct program *memory, const gpud_attr_schema *attr) {
    Gpud__AttrSchema *wire = program_alloc(memory, sizeof *wire);
    if (!wire)
        return NULL;
    gpud__attr_schema__init(wire);
    wire->name = (char *)attr->name;
    wire->summary = (char *)attr->summary;
    wire->type = attr->type;
    wire->flags = attr->flags;
    wire->default_int = attr->default_int;
    wire->default_float = attr->default_float;
    wire->choices = (char **)attr->choices;
    while (attr->type == GPUD_ATTR_CHOICE && attr->choices[wire->n_choices])
        wire->n_choices++;
    if (attr->type == GPUD_ATTR_TEXT) {
        static const char *const for_old_clients[] = {"(text, which needs a newer client)"};
        wire->is_text = true;
        wire->type = GPUD_ATTR_CHOICE;
        wire->choices = (char **)for_old_clients;
        wire->n_choices = 1;
    }
    return wire;
}

Gpud__Schema *schema_to_wire(struct program *memory, const gpud_schema *schema) {
    Gpud__Schema *wire = program_alloc(memory, sizeof *wire);
    if (!wire)
        return NULL;
    gpud__schema__init(wire);
    wire->name = (char *)schema->name;
    wire->summary = (char *)schema->summary;
    wire->version = schema->version;
    wire->flags = schema->flags;
    wire->optional_inputs = schema->optional_inputs;
    wire->optional_outputs = (uint32_t)schema->optional_outputs;
    wire->n_outputs = schema->output_count;
    wire->outputs = (char **)schema->outputs;
    wire->examples = (char **)schema->examples;
    while (schema->examples && schema->examples[wire->n_examples])
        wire->n_examples++;
    wire->n_inputs = schema->input_count;
    wire->inputs = program_alloc(memory, wire->n_inputs * sizeof(Gpud__InputSchema *));
    wire->n_attrs = schema->attr_count;
    wire->attrs = program_alloc(memory, wire->n_attrs * sizeof(Gpud__AttrSchema *));
    if (!wire->inputs || !wire->attrs)
        return NULL;
    for (size_t i = 0; i < wire->n_inputs; i++) {
        if (!(wire->inputs[i] = input_to_wire(memory, &schema->inputs[i])))
            return NULL;
    }
    for (size_t i = 0; i < wire->n_attrs; i++) {
        if (!(wire->attrs[i] = attr_to_wire(memory, &schema->attrs[i])))
            return NULL;
    }
    return wire;
}

/* A copy of an array, with a zero element after it. */
static void *terminated(struct program *memory, const void *items, size_t count, size_t size) {
    char *copy = program_alloc(memory, (count + 1) * size);
    if (copy) {
        memset(copy + count * size, 0, size);
        if (count)
            memcpy(copy, items, count * size);
    }
    return copy;
}

static const gpud_dtype *known_dtypes(struct program *memory, const Gpud__InputSchema *input) {
    gpud_dtype *dtypes = program_alloc(memory, (input->n_dtypes + 1) * sizeof *dtypes);
    if (!dtypes)
        return NULL;
    size_t count = 0;
    for (size_t i = 0; i < input->n_dtypes; i++) {
        if (dtype_name(input->dtypes[i]))
            dtypes[count++] = input->dtypes[i];
    }
    dtypes[count] = 0;
    return dtypes;
}

/* A newer daemon's dtypes and flags are left out, so that the rest of its operator can be used. */
gpud_status schema_from_wire(struct program *memory, const Gpud__Schema *wire, gpud_schema *schema,
                             struct error *error) {
    gpud_input_schema *inputs = program_alloc(memory, wire->n_inputs * sizeof *inputs);
    gpud_attr_schema *attrs = program_alloc(memory, wire->n_attrs * sizeof *attrs);
    size_t example_count =
        wire->n_examples < GPUD_MAX_EXAMPLES ? wire->n_examples : GPUD_MAX_EXAMPLES;
    const char **examples = terminated(memory, wire->examples, example_count, sizeof(char *));
    if (!inputs || !attrs || !examples)
        return fail_no_memory(error);
    for (size_t i = 0; i < wire->n_inputs; i++) {
        const Gpud__InputSchema *input = wire->inputs[i];
        const gpud_dtype *dtypes = known_dtypes(memory, input);
        if (!dtypes)
            return fail_no_memory(error);
        inputs[i] = (gpud_input_schema){input->name, dtypes, input->min_rank, input->max_rank};
    }
    for (size_t i = 0; i < wire->n_attrs; i++) {
        const Gpud__AttrSchema *attr = wire->attrs[i];
        attrs[i] = (gpud_attr_schema){attr->name,
                                      attr->summary,
                                      attr->is_text ? GPUD_ATTR_TEXT : attr->type,
                                      attr->flags & (GPUD_ATTR_REQUIRED | GPUD_ATTR_NONFINITE),
                                      attr->default_int,
                                      attr->default_float};
        if (attrs[i].type == GPUD_ATTR_CHOICE &&
            !(attrs[i].choices =
                  terminated(memory, attr->choices, attr->n_choices, sizeof(char *))))
            return fail_no_memory(error);
    }
    *schema = (gpud_schema){.size = sizeof *schema,
                            .version = wire->version,
                            .name = wire->name,
                            .summary = wire->summary,
                            .inputs = inputs,
                            .outputs = (const char *const *)wire->outputs,
                            .attrs = attrs,
                            .input_count = (uint32_t)wire->n_inputs,
                            .optional_inputs = wire->optional_inputs,
                            .output_count = (uint32_t)wire->n_outputs,
                            .attr_count = (uint32_t)wire->n_attrs,
                            .flags = wire->flags & (GPUD_OP_JOINABLE | GPUD_OP_VARIES),
                            .examples = example_count ? examples : NULL,
                            .optional_outputs = wire->optional_outputs};
    return schema_check(schema, true, error);
}
