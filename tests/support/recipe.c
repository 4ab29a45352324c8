#include "support/recipe.h"

#include <math.h>

#include "kernels/common/tensor.h"
#include "kernels/runtime/backend.h"

enum { RANDOM_TRIES = 300000, EXAMPLE_TRIES = 10000, NANOSECONDS_PER_ELEMENT = 400 };

/* The last input of OP_grad is like the output of OP on the others, which chance would not find. */
static void fit_gradient(struct drawn_call *call) {
    const struct op_entry *gradient = call->entry;
    char name[64];
    text_format(name, sizeof name, "%s", gradient->schema.name);
    char *suffix = strstr(name, "_grad");
    if (!suffix)
        return;
    *suffix = 0;
    struct error error;
    call->entry = registry_find(name);
    call->input_count--;
    if (call->entry && drawn_call_infer(call, &error) == GPUD_OK)
        tensor_copy_layout(&call->inputs[call->input_count], &call->outputs[0]);
    call->entry = gradient;
    call->input_count++;
}

void call_recipe_randomize(struct call_recipe *recipe, size_t op) {
    const gpud_schema *schema = &registry_get()->entries[op]->schema;
    uint64_t state = random_bits();
    *recipe = (struct call_recipe){(uint8_t)op, (uint8_t)state, (uint8_t)(state >> 8)};
    recipe_randomize(&recipe->arguments, schema, &state);
    for (size_t i = 0; i < schema->input_count * sizeof *recipe->data; i += sizeof(uint32_t))
        memcpy((char *)recipe->data + i, &(uint32_t){(uint32_t)random_bits()}, sizeof(uint32_t));
}

void call_recipe_draw(const struct call_recipe *recipe, struct drawn_call *call) {
    const struct registry *registry = registry_get();
    const struct recipe *arguments = &recipe->arguments;
    call->entry = registry->entries[recipe->op % registry->count];
    const gpud_schema *schema = &call->entry->schema;
    assert_true(schema->input_count <= CASE_OPERANDS && schema->output_count <= CASE_OPERANDS &&
                schema->attr_count <= CASE_ATTRS);
    recipe_lengths(arguments, call->lengths);
    recipe_draw(arguments, schema, call->lengths, &call->storage);
    call->inputs = call->storage.inputs;
    call->input_count = call->storage.input_count;
    call->attrs = call->storage.attrs.items;
    call->attr_count = call->storage.attrs.count;
    call->output_count = 0;
    memset(call->outputs, 0, schema->output_count * sizeof *call->outputs);
    if (call->input_count && arguments->inputs[call->input_count - 1].likeness < RECIPE_RARELY)
        fit_gradient(call);
}

gpud_status drawn_call_build(const struct drawn_call *call, const gpud_tensor *inputs,
                             struct program *program, struct error *error) {
    uint32_t values[CASE_OPERANDS];
    program_init(program);
    for (size_t i = 0; i < call->input_count; i++) {
        if (program_add_input(program, &inputs[i], &values[i], error))
            return error->status;
    }
    struct step_arguments arguments = {values, call->input_count, call->attrs, call->attr_count,
                                       call->entry->schema.output_count};
    return program_add_step(program, call->entry, &arguments, error);
}

gpud_status drawn_call_infer(struct drawn_call *call, struct error *error) {
    struct program program;
    gpud_status status = drawn_call_build(call, call->inputs, &program, error);
    call->elements = 0;
    for (uint32_t i = 0; !status && i < program.value_count; i++) {
        call->elements += (double)gpud_tensor_elements(&program.values[i]->tensor);
        if (i >= call->input_count)
            tensor_copy_layout(&call->outputs[i - call->input_count], &program.values[i]->tensor);
    }
    call->output_count = status ? 0 : program.value_count - call->input_count;
    call->cost = status ? 0 : program_cost(&program);
    program_release(&program);
    return status;
}

gpud_status drawn_call_run(const struct drawn_call *call, const gpud_tensor *inputs,
                           const gpud_tensor *outputs, struct backend *backend,
                           struct error *error) {
    struct program program;
    gpud_status status = drawn_call_build(call, inputs, &program, error);
    for (size_t i = call->input_count; !status && i < program.value_count; i++) {
        program.values[i]->tensor.data = outputs[i - call->input_count].data;
        program.values[i]->role = VALUE_OUTPUT;
    }
    if (!status)
        status = run_program(&program, backend, error);
    program_release(&program);
    return status;
}

struct op_case drawn_call_case(const struct drawn_call *call) {
    struct op_case test = {call->entry->schema.name};
    memcpy(test.inputs, call->inputs, call->input_count * sizeof *test.inputs);
    memcpy(test.attrs, call->attrs, call->attr_count * sizeof *test.attrs);
    return test;
}

void drawn_call_print(const struct drawn_call *call) {
    struct op_case test = drawn_call_case(call);
    op_case_print(&test, "the drawn call");
}

bool drawn_call_is_modest(const struct drawn_call *call, double most_elements) {
    for (size_t i = 0; i < call->input_count; i++) {
        double elements = 1;
        for (uint32_t axis = 0; axis < call->inputs[i].rank; axis++)
            elements *= fmax(1, (double)call->inputs[i].shape[axis]);
        if (elements > most_elements)
            return false;
    }
    return true;
}

static bool has_empty_input(const struct drawn_call *call) {
    for (size_t i = 0; i < call->input_count; i++) {
        if (gpud_tensor_elements(&call->inputs[i]) == 0)
            return true;
    }
    return false;
}

/* Examples come last, since they vary less than random calls. */
void recipe_find(size_t op, double least_elements, double most_elements, struct call_recipe *recipe,
                 struct drawn_call *call) {
    for (int tries = 0; tries < RANDOM_TRIES + EXAMPLE_TRIES; tries++) {
        call_recipe_randomize(recipe, op);
        if (tries >= RANDOM_TRIES)
            recipe->arguments.example = (uint8_t)random_int(RECIPE_RARELY, UINT8_MAX);
        call_recipe_draw(recipe, call);
        struct error error;
        if (drawn_call_is_modest(call, most_elements) && !has_empty_input(call) &&
            !drawn_call_infer(call, &error) && call->elements >= least_elements &&
            call->elements <= most_elements && gpud_tensor_elements(&call->outputs[0]) > 0 &&
            call->cost <= NANOSECONDS_PER_ELEMENT * most_elements)
            return;
    }
    fail_msg("no recipe suited %s", call->entry->schema.name);
}
