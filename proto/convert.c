#include "proto/convert.h"

#include <string.h>

#include "kernels/common/tensor.h"

Gpud__Tensor *tensor_to_wire(struct program *memory, const gpud_tensor *tensor) {
    Gpud__Tensor *wire = program_alloc(memory, sizeof *wire);
    if (wire) {
        gpud__tensor__init(wire);
        wire->dtype = tensor->dtype;
        wire->n_shape = tensor->rank;
        wire->shape = (int64_t *)tensor->shape;
    }
    return wire;
}

gpud_status tensor_from_wire(const Gpud__Tensor *wire, gpud_tensor *tensor, struct error *error) {
    if (!wire)
        return fail(error, GPUD_INVALID, "a tensor is missing from the message");
    tensor->data = NULL;
    tensor->dtype = wire->dtype;
    tensor->rank = (uint32_t)wire->n_shape;
    for (size_t axis = 0; axis < wire->n_shape && axis < GPUD_MAX_RANK; axis++)
        tensor->shape[axis] = wire->shape[axis];
    return tensor_check(tensor, "a tensor", error);
}

static Gpud__Attr *attr_to_wire(struct program *memory, const gpud_attr_schema *rule,
                                const gpud_arg *arg) {
    struct {
        Gpud__Attr attr;
        Gpud__Ints ints;
    } *both = program_alloc(memory, sizeof *both);
    if (!both)
        return NULL;
    Gpud__Attr *wire = &both->attr;
    gpud__attr__init(wire);
    wire->name = (char *)rule->name;
    switch (rule->type) {
    case GPUD_ATTR_BOOL:
        wire->value_case = GPUD__ATTR__VALUE_BOOLEAN;
        wire->boolean = arg->integer != 0;
        break;
    case GPUD_ATTR_INT:
        wire->value_case = GPUD__ATTR__VALUE_INTEGER;
        wire->integer = arg->integer;
        break;
    case GPUD_ATTR_FLOAT:
        wire->value_case = GPUD__ATTR__VALUE_REAL;
        wire->real = arg->real;
        break;
    case GPUD_ATTR_CHOICE:
        wire->value_case = GPUD__ATTR__VALUE_CHOICE;
        wire->choice = (char *)rule->choices[arg->integer];
        break;
    case GPUD_ATTR_TEXT:
        wire->value_case = GPUD__ATTR__VALUE_CHOICE;
        wire->choice = (char *)gpud_arg_text(arg);
        break;
    default:
        wire->value_case = GPUD__ATTR__VALUE_INTS;
        wire->ints = &both->ints;
        gpud__ints__init(wire->ints);
        wire->ints->n_values = arg->count;
        wire->ints->values = (int64_t *)arg->ints;
    }
    return wire;
}

/* An attribute without a value keeps type 0, which the schema refuses by name. */
static gpud_attr attr_from_wire(const Gpud__Attr *wire) {
    switch (wire->value_case) {
    case GPUD__ATTR__VALUE_BOOLEAN:
        return (gpud_attr){wire->name, GPUD_ATTR_BOOL, .value.integer = wire->boolean != 0};
    case GPUD__ATTR__VALUE_INTEGER:
        return (gpud_attr){wire->name, GPUD_ATTR_INT, .value.integer = wire->integer};
    case GPUD__ATTR__VALUE_REAL:
        return (gpud_attr){wire->name, GPUD_ATTR_FLOAT, .value.real = wire->real};
    case GPUD__ATTR__VALUE_CHOICE:
        return (gpud_attr){wire->name, GPUD_ATTR_CHOICE, .value.choice = wire->choice};
    case GPUD__ATTR__VALUE_INTS:
        return (gpud_attr){wire->name, GPUD_ATTR_INTS, (uint32_t)wire->ints->n_values,
                           .value.ints = wire->ints->values};
    default:
        return (gpud_attr){wire->name};
    }
}

Gpud__Step *step_to_wire(struct program *memory, const struct step *step, const uint32_t *numbers) {
    const gpud_schema *schema = step->schema;
    Gpud__Step *wire = program_alloc(memory, sizeof *wire);
    uint32_t *inputs = program_alloc(memory, step->input_count * sizeof *inputs);
    Gpud__Attr **attrs = program_alloc(memory, schema->attr_count * sizeof(Gpud__Attr *));
    if (!wire || !inputs || !attrs)
        return NULL;
    gpud__step__init(wire);
    wire->op = (char *)(step->entry ? step->entry->wire_name : schema->name);
    wire->version = schema->version;
    wire->n_inputs = step->input_count;
    wire->inputs = memcpy(inputs, numbers, step->input_count * sizeof *inputs);
    wire->attrs = attrs;
    for (uint32_t k = 0; k < schema->attr_count; k++) {
        if (step->args[k].given &&
            !(attrs[wire->n_attrs++] = attr_to_wire(memory, &schema->attrs[k], &step->args[k])))
            return NULL;
    }
    return wire;
}

Gpud__Infer *infer_to_wire(struct program *program, const struct step *step) {
    Gpud__Infer *wire = program_alloc(program, sizeof *wire);
    Gpud__Tensor **inputs = program_alloc(program, step->input_count * sizeof(Gpud__Tensor *));
    if (!wire || !inputs)
        return NULL;
    uint32_t numbers[GPUD_MAX_OPERANDS];
    for (uint32_t i = 0; i < step->input_count; i++) {
        numbers[i] = i;
        if (!(inputs[i] = tensor_to_wire(program, &program->values[step->inputs[i]]->tensor)))
            return NULL;
    }
    gpud__infer__init(wire);
    wire->n_inputs = step->input_count;
    wire->inputs = inputs;
    wire->step = step_to_wire(program, step, numbers);
    return wire->step ? wire : NULL;
}

gpud_status inputs_from_wire(struct program *program, Gpud__Tensor *const *inputs, size_t count,
                             struct error *error) {
    for (size_t i = 0; i < count; i++) {
        gpud_tensor tensor;
        uint32_t index;
        if (tensor_from_wire(inputs[i], &tensor, error) ||
            program_add_input(program, &tensor, &index, error))
            return error->status;
    }
    return GPUD_OK;
}

gpud_status step_from_wire(const Gpud__Step *wire, struct program *program, struct error *error) {
    if (!wire)
        return fail(error, GPUD_INVALID, "a step is missing from the message");
    const struct op_entry *entry = registry_find_wire(wire->op);
    if (!entry)
        return fail(error, GPUD_UNAVAILABLE, "the daemon has no operator \"%.100s\"", wire->op);
    if (wire->version != entry->schema.version)
        return fail(error, GPUD_UNAVAILABLE, "the daemon has version %u of %s, and the client %u",
                    entry->schema.version, wire->op, wire->version);
    if (wire->n_attrs > GPUD_MAX_ATTRS)
        return fail(error, GPUD_INVALID, "%s: got %zu attributes; the most is %d", wire->op,
                    wire->n_attrs, GPUD_MAX_ATTRS);
    gpud_attr attrs[GPUD_MAX_ATTRS];
    for (size_t i = 0; i < wire->n_attrs; i++)
        attrs[i] = attr_from_wire(wire->attrs[i]);
    struct step_arguments arguments = {wire->inputs, wire->n_inputs, attrs, wire->n_attrs,
                                       entry->schema.output_count};
    return program_add_step(program, entry, &arguments, error);
}

Gpud__Outcome outcome_of(const struct error *error) {
    Gpud__Outcome outcome = GPUD__OUTCOME__INIT;
    outcome.unsupported = error->status == STATUS_UNSUPPORTED;
    outcome.status = outcome.unsupported ? GPUD_INVALID : error->status;
    if (error->status)
        outcome.message = (char *)error->message;
    return outcome;
}

gpud_status outcome_read(const Gpud__Outcome *outcome, struct error *error) {
    if (outcome->status == GPUD_OK)
        return GPUD_OK;
    bool is_known = outcome->status > GPUD_OK && outcome->status <= GPUD_CANCELLED;
    return fail(error, is_known ? outcome->status : GPUD_FAILED, "%s", outcome->message);
}
