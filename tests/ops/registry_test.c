/* Every registered operator, on arguments drawn from its schema alone: odd, tiny and empty shapes,
 * and attributes at their extremes. Each path must refuse alike, or agree with the reference. */
#include <stdlib.h>

#include "support/op_check.h"

#include "kernels/runtime/program.h"

enum { DRAWS = 150000, MOST_CASES = 40, LEAST_CASES = 5, MOST_ELEMENTS = 20000, LIST_LENGTH = 3 };

struct draw {
    struct op_case test;
    int64_t lists[CASE_ATTRS][LIST_LENGTH];
    size_t input_count, attr_count;
};

static gpud_dtype draw_dtype(const gpud_dtype *dtypes) {
    int64_t count = 0;
    while (dtypes[count])
        count++;
    return dtypes[random_int(0, count - 1)];
}

/* Inputs often share their leading axes, or the draws would hardly ever fit together. */
static void draw_input(const gpud_input_schema *rule, gpud_tensor *input,
                       const gpud_tensor *other) {
    static const int64_t lengths[] = {0, 1, 1, 2, 2, 3, 3, 8, 8, 19};
    input->dtype = draw_dtype(rule->dtypes);
    input->rank = (uint32_t)random_int(rule->min_rank, rule->max_rank < 4 ? rule->max_rank : 4);
    int64_t shared = other ? random_int(0, other->rank + 1) : 0;
    for (uint32_t axis = 0; axis < input->rank; axis++)
        input->shape[axis] = other && axis < shared && axis < other->rank ? other->shape[axis]
                                                                          : RANDOM_PICK(lengths);
}

static gpud_attr draw_attr(const gpud_attr_schema *rule, int64_t *list) {
    static const int64_t integers[] = {0, 0, 1, 1, 1, 1, 2, 3, -1, INT64_MAX, INT64_MIN};
    static const int64_t lengths[] = {1, 2, 3, 19, 19, 0, -1, INT64_MAX};
    static const double reals[] = {0, 1e-6, 1e-5, -1.5};
    int64_t count = 0;
    switch (rule->type) {
    case GPUD_ATTR_BOOL:
        return ATTR_BOOL(rule->name, random_int(0, 1));
    case GPUD_ATTR_INT:
        return ATTR_INT(rule->name, RANDOM_PICK(integers));
    case GPUD_ATTR_FLOAT:
        return ATTR_FLOAT(rule->name, RANDOM_PICK(reals));
    case GPUD_ATTR_CHOICE:
        while (rule->choices[count])
            count++;
        return ATTR_CHOICE(rule->name, rule->choices[random_int(0, count - 1)]);
    default:
        for (int i = 0; i < LIST_LENGTH; i++)
            list[i] = RANDOM_PICK(lengths);
        return ATTR_INTS(rule->name, (uint32_t)random_int(0, LIST_LENGTH), list);
    }
}

static void draw_case(const gpud_schema *schema, struct draw *draw) {
    *draw = (struct draw){{schema->name}};
    draw->input_count = schema->input_count - (size_t)random_int(0, schema->optional_inputs);
    for (size_t i = 0; i < draw->input_count; i++)
        draw_input(&schema->inputs[i], &draw->test.inputs[i],
                   i ? &draw->test.inputs[random_int(0, (int64_t)i - 1)] : NULL);
    for (uint32_t k = 0; k < schema->attr_count; k++) {
        if (schema->attrs[k].flags & GPUD_ATTR_REQUIRED || random_int(0, 1))
            draw->test.attrs[draw->attr_count++] = draw_attr(&schema->attrs[k], draw->lists[k]);
    }
}

/* The dtype of the first output, or 0 if the shapes are refused or too large for a quick test. */
static gpud_dtype output_dtype(const struct op_entry *entry, const struct draw *draw) {
    struct program program;
    struct error error;
    uint32_t inputs[CASE_OPERANDS];
    program_init(&program);
    for (size_t i = 0; i < draw->input_count; i++)
        assert_int_equal(program_add_input(&program, &draw->test.inputs[i], &inputs[i], &error), 0);
    struct step_arguments arguments = {inputs, draw->input_count, draw->test.attrs,
                                       draw->attr_count, entry->schema.output_count};
    gpud_dtype dtype = program_add_step(&program, entry, &arguments, &error)
                           ? 0
                           : program.values[draw->input_count]->tensor.dtype;
    for (uint32_t i = 0; i < program.value_count; i++)
        dtype = gpud_tensor_elements(&program.values[i]->tensor) > MOST_ELEMENTS ? 0 : dtype;
    program_release(&program);
    return dtype;
}

static void give_data(gpud_tensor *input) {
    *input = tensor_new(input->dtype, input->rank, input->shape);
    gpud_tensor parts = tensor_real_parts(input);
    bool is_float = parts.dtype == GPUD_F16 || parts.dtype == GPUD_F32 || parts.dtype == GPUD_F64;
    tensor_randomize(&parts, is_float ? -1.5 : 0, is_float ? 1.5 : 2.1);
}

/* These only catch gross mistakes; each operator's own test holds it to its stated tolerance. */
static void set_tolerance(struct op_case *test, gpud_dtype dtype) {
    bool is_integer =
        dtype == GPUD_U8 || dtype == GPUD_I16 || dtype == GPUD_I32 || dtype == GPUD_I64;
    test->rtol = is_integer ? 0 : 4e-3;
    test->atol = is_integer ? dtype == GPUD_U8 : 2e-2;
}

static void check_operator(void **state, const struct op_entry *entry) {
    int cases = 0;
    for (int i = 0; i < DRAWS && cases < MOST_CASES; i++) {
        struct draw draw;
        draw_case(&entry->schema, &draw);
        gpud_dtype dtype = output_dtype(entry, &draw);
        if (!dtype)
            continue;
        for (size_t k = 0; k < draw.input_count; k++)
            give_data(&draw.test.inputs[k]);
        set_tolerance(&draw.test, dtype);
        if (op_accepts(&draw.test))
            op_check(state, &draw.test);
        else
            op_check_refused(state, &draw.test, entry->schema.name);
        tensors_free();
        cases++;
    }
    if (cases < LEAST_CASES)
        fail_msg("only %d draws suited %s", cases, entry->schema.name);
}

static void every_operator_agrees_with_its_reference(void **state) {
    const struct registry *registry = registry_get();
    assert_int_equal(registry->problem_count, 0);
    for (size_t i = 0; i < registry->count; i++) {
        const gpud_op *op = &registry->entries[i]->op;
        assert_true(op->reference && op->run_cpu && op->run_gpu && op->cost);
        random_seed(1);
        check_operator(state, registry->entries[i]);
    }
}

int main(void) {
    unsetenv("GPUD_PACK_PATH");
    const struct CMUnitTest tests[] = {ON_CPU_AND_GPU(every_operator_agrees_with_its_reference)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
