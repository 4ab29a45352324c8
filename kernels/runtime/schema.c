#include "kernels/runtime/schema.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/nearest.h"
#include "kernels/common/tensor.h"

#define add_text(error, ...) text_append((error)->message, MESSAGE_BYTES, __VA_ARGS__)

gpud_status schema_check_counts(const gpud_schema *schema, size_t inputs, size_t outputs,
                                struct error *error) {
    uint32_t required = schema->input_count - schema->optional_inputs;
    if (inputs < required || inputs > schema->input_count) {
        fail(error, GPUD_INVALID, "%s: got %zu input%s; it takes %u", schema->name, inputs,
             inputs == 1 ? "" : "s", required);
        if (schema->optional_inputs)
            add_text(error, " to %u", schema->input_count);
        for (uint32_t i = 0; i < schema->input_count; i++)
            add_text(error, "%s%s", i ? ", " : ": ", schema->inputs[i].name);
        return GPUD_INVALID;
    }
    if (outputs > schema->output_count ||
        outputs + schema->optional_outputs < schema->output_count) {
        fail(error, GPUD_INVALID, "%s: got %zu output%s; it gives %s%u", schema->name, outputs,
             outputs == 1 ? "" : "s", schema->optional_outputs ? "up to " : "",
             schema->output_count);
        for (uint32_t i = 0; i < schema->output_count; i++)
            add_text(error, "%s%s", i ? ", " : ": ", schema->outputs[i]);
        return GPUD_INVALID;
    }
    return GPUD_OK;
}

gpud_status schema_check_input(const gpud_schema *schema, uint32_t index, const gpud_tensor *tensor,
                               struct error *error) {
    const gpud_input_schema *input = &schema->inputs[index];
    size_t count = 0;
    while (input->dtypes[count] && input->dtypes[count] != tensor->dtype)
        count++;
    if (!input->dtypes[count]) {
        fail(error, GPUD_INVALID, "%s: %s is %s; it must be ", schema->name, input->name,
             dtype_name(tensor->dtype));
        for (size_t i = 0; i < count; i++)
            add_text(error, "%s%s", text_separator(i, count), dtype_name(input->dtypes[i]));
        return GPUD_INVALID;
    }
    if (tensor->rank < input->min_rank || tensor->rank > input->max_rank) {
        fail(error, GPUD_INVALID, "%s: %s has shape %s, of rank %u; its rank must be %u",
             schema->name, input->name, shape_text(tensor).text, tensor->rank, input->min_rank);
        if (input->max_rank > input->min_rank)
            add_text(error, " to %u", input->max_rank);
        return GPUD_INVALID;
    }
    return GPUD_OK;
}

static bool is_string(const gpud_attr *attr) {
    return attr->type == GPUD_ATTR_CHOICE || attr->type == GPUD_ATTR_TEXT;
}

static void add_value(struct error *error, const gpud_attr *attr) {
    if (attr->type == GPUD_ATTR_BOOL && (uint64_t)attr->value.integer <= 1)
        add_text(error, "%s", attr->value.integer ? "true" : "false");
    else if (attr->type == GPUD_ATTR_BOOL || attr->type == GPUD_ATTR_INT)
        add_text(error, "the integer %" PRId64, attr->value.integer);
    else if (attr->type == GPUD_ATTR_FLOAT)
        add_text(error, "the float %g", attr->value.real);
    else if (is_string(attr) && attr->value.choice)
        add_text(error, "\"%.100s\"", attr->value.choice);
    else if (attr->type == GPUD_ATTR_INTS && (attr->value.ints || attr->count == 0))
        add_text(error, "a list of %u integers", attr->count);
    else if (is_string(attr) || attr->type == GPUD_ATTR_INTS)
        add_text(error, "NULL");
    else
        add_text(error, "of the unknown type %u", attr->type);
}

static void add_choices(struct error *error, const char *const *choices, const gpud_attr *attr) {
    size_t count = 0;
    while (choices[count])
        count++;
    for (size_t i = 0; i < count; i++)
        add_text(error, "%s%s", text_separator(i, count), choices[i]);
    if (attr->type != GPUD_ATTR_CHOICE || !attr->value.choice)
        return;
    struct nearest nearest = {attr->value.choice};
    for (size_t i = 0; i < count; i++)
        nearest_offer(&nearest, choices[i]);
    if (nearest_is_close(&nearest))
        add_text(error, "; did you mean \"%s\"?", nearest.best);
}

static gpud_status refuse_value(const gpud_schema *schema, const gpud_attr_schema *rule,
                                const gpud_attr *attr, struct error *error) {
    fail(error, GPUD_INVALID, "%s: %s is ", schema->name, rule->name);
    add_value(error, attr);
    add_text(error, "; it must be ");
    if (rule->type == GPUD_ATTR_BOOL)
        add_text(error, "true or false");
    else if (rule->type == GPUD_ATTR_INT)
        add_text(error, "a 64-bit integer");
    else if (rule->type == GPUD_ATTR_FLOAT)
        add_text(error, "a %snumber", rule->flags & GPUD_ATTR_NONFINITE ? "" : "finite ");
    else if (rule->type == GPUD_ATTR_INTS)
        add_text(error, "a list of at most %d integers", GPUD_MAX_INTS);
    else if (rule->type == GPUD_ATTR_TEXT)
        add_text(error, "text of at most %d bytes", GPUD_MAX_TEXT);
    else
        add_choices(error, rule->choices, attr);
    return GPUD_INVALID;
}

static gpud_status refuse_name(const gpud_schema *schema, const char *name, struct error *error) {
    fail(error, GPUD_INVALID, "%s: unknown attribute \"%.100s\"; ", schema->name, name);
    struct nearest nearest = {name};
    for (uint32_t i = 0; i < schema->attr_count; i++)
        nearest_offer(&nearest, schema->attrs[i].name);
    if (nearest_is_close(&nearest)) {
        add_text(error, "did you mean \"%s\"?", nearest.best);
        return GPUD_INVALID;
    }
    add_text(error, "it takes %s", schema->attr_count ? "" : "none");
    for (uint32_t i = 0; i < schema->attr_count; i++)
        add_text(error, "%s%s", i ? ", " : "", schema->attrs[i].name);
    return GPUD_INVALID;
}

static bool convert_choice(const char *const *choices, const char *name, gpud_arg *arg) {
    for (int64_t i = 0; name && choices[i]; i++) {
        if (strcmp(choices[i], name) == 0) {
            arg->integer = i;
            return true;
        }
    }
    return false;
}

static bool convert(const gpud_attr_schema *rule, const gpud_attr *attr, gpud_arg *arg) {
    if (attr->type == GPUD_ATTR_INT && rule->type == GPUD_ATTR_FLOAT) {
        arg->real = (double)attr->value.integer;
        return true;
    }
    if (attr->type == GPUD_ATTR_INT && rule->type == GPUD_ATTR_INTS) {
        arg->ints = &attr->value.integer;
        arg->count = 1;
        return true;
    }
    if (rule->type == GPUD_ATTR_TEXT) { /* The program makes the padded copy. */
        if (!is_string(attr) || !attr->value.text)
            return false;
        arg->ints = attr->value.ints;
        arg->integer = (int64_t)strnlen(attr->value.text, GPUD_MAX_TEXT + 1);
        arg->count = (uint32_t)arg->integer / sizeof *arg->ints + 1;
        return arg->integer <= GPUD_MAX_TEXT;
    }
    if (attr->type != rule->type)
        return false;
    switch (rule->type) {
    case GPUD_ATTR_FLOAT:
        arg->real = attr->value.real;
        return isfinite(arg->real) || rule->flags & GPUD_ATTR_NONFINITE;
    case GPUD_ATTR_CHOICE:
        return convert_choice(rule->choices, attr->value.choice, arg);
    case GPUD_ATTR_INTS:
        arg->ints = attr->value.ints;
        arg->count = attr->count;
        return arg->count <= GPUD_MAX_INTS && (arg->ints || arg->count == 0);
    default:
        arg->integer = attr->value.integer;
        return rule->type == GPUD_ATTR_INT || (uint64_t)arg->integer <= 1;
    }
}

gpud_status schema_resolve(const gpud_schema *schema, const gpud_attr *attrs, size_t count,
                           gpud_arg *args, struct error *error) {
    for (uint32_t k = 0; k < schema->attr_count; k++) {
        const gpud_attr_schema *rule = &schema->attrs[k];
        args[k] =
            (gpud_arg){rule->type == GPUD_ATTR_CHOICE ? 0 : rule->default_int, rule->default_float};
    }
    for (size_t i = 0; i < count; i++) {
        if (!attrs[i].name)
            return fail(error, GPUD_INVALID, "%s: attribute %zu has no name", schema->name, i);
        uint32_t k = 0;
        while (k < schema->attr_count && strcmp(schema->attrs[k].name, attrs[i].name) != 0)
            k++;
        if (k == schema->attr_count)
            return refuse_name(schema, attrs[i].name, error);
        if (args[k].given)
            return fail(error, GPUD_INVALID, "%s: %s is given twice", schema->name, attrs[i].name);
        if (!convert(&schema->attrs[k], &attrs[i], &args[k]))
            return refuse_value(schema, &schema->attrs[k], &attrs[i], error);
        args[k].given = 1;
    }
    for (uint32_t k = 0; k < schema->attr_count; k++) {
        if (schema->attrs[k].flags & GPUD_ATTR_REQUIRED && !args[k].given)
            return fail(error, GPUD_INVALID, "%s: the attribute %s is required", schema->name,
                        schema->attrs[k].name);
    }
    return GPUD_OK;
}

static bool is_name(const char *name) {
    if (!name || name[0] < 'a' || name[0] > 'z')
        return false;
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    return !name[length] && length <= MAX_NAME_LENGTH;
}

static bool is_input(const gpud_input_schema *input) {
    if (!is_name(input->name) || !input->dtypes || !input->dtypes[0])
        return false;
    for (const gpud_dtype *dtype = input->dtypes; *dtype; dtype++) {
        if (!dtype_name(*dtype))
            return false;
    }
    return input->min_rank <= input->max_rank && input->max_rank <= GPUD_MAX_RANK;
}

static bool is_attr(const gpud_attr_schema *attr) {
    return is_name(attr->name) && attr->summary && attr->type >= GPUD_ATTR_BOOL &&
           attr->type <= GPUD_ATTR_TEXT &&
           !(attr->flags & ~(uint32_t)(GPUD_ATTR_REQUIRED | GPUD_ATTR_NONFINITE)) &&
           (attr->type != GPUD_ATTR_CHOICE || (attr->choices && attr->choices[0]));
}

static const char *argument_name(const gpud_schema *schema, uint32_t index) {
    return index < schema->input_count ? schema->inputs[index].name
                                       : schema->attrs[index - schema->input_count].name;
}

/* In Python, inputs, attributes and a few options of the call are all keyword arguments. */
static bool has_distinct_names(const gpud_schema *schema) {
    for (uint32_t i = 0; i < schema->input_count + schema->attr_count; i++) {
        const char *name = argument_name(schema, i);
        if (!strcmp(name, "on") || !strcmp(name, "out") || !strcmp(name, "timeout"))
            return false;
        for (uint32_t j = 0; j < i; j++) {
            if (!strcmp(name, argument_name(schema, j)))
                return false;
        }
    }
    return true;
}

static bool has_short_examples(const gpud_schema *schema) {
    for (size_t i = 0; schema->examples && schema->examples[i]; i++) {
        if (i == GPUD_MAX_EXAMPLES || strlen(schema->examples[i]) >= EXAMPLE_BYTES)
            return false;
    }
    return true;
}

/* OP.cpu, gpud.OP, gpud.OP.cpu and the like. */
static bool is_dotted_name(const char *name) {
    for (int parts = 0; name && parts < 3; parts++) {
        size_t length = strcspn(name, ".");
        char part[MAX_NAME_LENGTH + 1] = "";
        if (length < sizeof part)
            memcpy(part, name, length);
        if (!is_name(part) || !name[length])
            return is_name(part);
        name += length + 1;
    }
    return false;
}

static const char *broken_rule(const gpud_schema *schema, bool may_be_variant) {
    if (!is_name(schema->name) && !(may_be_variant && is_dotted_name(schema->name)))
        return "its name must match [a-z][a-z0-9_]* and have at most 63 characters";
    if (schema->version == 0 || !schema->summary)
        return "it needs a summary, and a version from 1";
    if (schema->flags & ~(uint64_t)(GPUD_OP_JOINABLE | GPUD_OP_VARIES))
        return "it has flags that this version of gpud lacks";
    if (schema->input_count > GPUD_MAX_OPERANDS || schema->optional_inputs > schema->input_count ||
        schema->output_count <= schema->optional_outputs ||
        schema->output_count > GPUD_MAX_OPERANDS || schema->attr_count > GPUD_MAX_ATTRS)
        return "it may have at most 16 inputs, 1 to 16 outputs and at most 32 attributes";
    for (uint32_t i = 0; i < schema->input_count; i++) {
        if (!schema->inputs || !is_input(&schema->inputs[i]))
            return "each input needs a valid name, known dtypes and a range of ranks up to 32";
    }
    for (uint32_t i = 0; i < schema->output_count; i++) {
        if (!schema->outputs || !is_name(schema->outputs[i]))
            return "each output needs a valid name";
    }
    for (uint32_t i = 0; i < schema->attr_count; i++) {
        if (!schema->attrs || !is_attr(&schema->attrs[i]))
            return "each attribute needs a valid name, type and flags, a summary, and any choices";
    }
    if (!has_distinct_names(schema))
        return "its inputs and attributes need names of their own, and not on, out or timeout";
    if (!has_short_examples(schema))
        return "it may have at most 16 examples, of fewer than 1,024 characters";
    return NULL;
}

gpud_status schema_check(const gpud_schema *schema, bool may_be_variant, struct error *error) {
    const char *rule = broken_rule(schema, may_be_variant);
    if (!rule)
        return GPUD_OK;
    return fail(error, GPUD_INVALID, "the schema of \"%.100s\" is not valid: %s",
                schema->name ? schema->name : "", rule);
}
