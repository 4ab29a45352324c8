/* Every registered operator, on arguments drawn from its schema alone: odd, tiny and empty shapes,
 * and attributes at their extremes. Each path must refuse alike, or agree with the reference. */
#include <stdlib.h>

#include "kernels/common/tensor.h"
#include "support/recipe.h"

enum {
    RANDOM_DRAWS = 150000,
    RANDOM_CASES = 40,
    LEAST_CASES = 5,
    MOST_ELEMENTS = 4000,
    MOST_COST = 200000
};

static void give_data(gpud_tensor *input) {
    *input = tensor_new(input->dtype, input->rank, input->shape);
    gpud_tensor parts = tensor_real_parts(input);
    bool is_float = dtype_is_float(parts.dtype);
    tensor_randomize(&parts, is_float ? -1.5 : 0, is_float ? 1.5 : 2.1);
}

/* These only catch gross mistakes; each operator's own test holds it to its stated tolerance. */
static void set_tolerance(struct op_case *test, gpud_dtype dtype) {
    bool is_integer = !dtype_is_float(dtype) && dtype != GPUD_C64 && dtype != GPUD_C128;
    /* Narrow integers are blended in float32, and may be truncated either way. */
    bool may_be_blended =
        gpud_dtype_bytes(dtype) <= 2 && dtype != GPUD_BOOL && strcmp(test->op, "skip_gram") != 0;
    test->rtol = is_integer ? 0 : dtype == GPUD_BF16 ? 0x1p-7 : 4e-3;
    test->atol = is_integer ? may_be_blended : 2e-2;
}

/* Returns whether the call was valid, and small enough for a quick test. */
static bool check_recipe(void **state, const struct call_recipe *recipe) {
    struct drawn_call call;
    struct error error;
    call_recipe_draw(recipe, &call);
    if (!drawn_call_is_modest(&call, MOST_ELEMENTS) || !drawn_call_is_tame(&call) ||
        drawn_call_infer(&call, &error) || call.elements > MOST_ELEMENTS || call.cost > MOST_COST)
        return false;
    struct op_case test = drawn_call_case(&call);
    for (size_t k = 0; k < call.input_count; k++)
        give_data(&test.inputs[k]);
    set_tolerance(&test, call.outputs[0].dtype);
    if (op_accepts(&test))
        op_check(state, &test);
    else
        op_check_refused(state, &test, test.op);
    tensors_free();
    return true;
}

/* The examples' shapes fill in for an operator that takes few random calls. */
static void check_operator(void **state, size_t op) {
    int cases = 0;
    struct call_recipe recipe;
    for (int i = 0; i < RANDOM_DRAWS && cases < RANDOM_CASES; i++) {
        call_recipe_randomize(&recipe, op);
        cases += check_recipe(state, &recipe);
    }
    for (int i = 0; i < RANDOM_DRAWS && cases < LEAST_CASES; i++) {
        call_recipe_randomize(&recipe, op);
        recipe.arguments.example = (uint8_t)random_int(RECIPE_RARELY, UINT8_MAX);
        cases += check_recipe(state, &recipe);
    }
    if (cases < LEAST_CASES)
        fail_msg("only %d draws suited %s", cases, registry_get()->entries[op]->schema.name);
}

static void every_operator_agrees_with_its_reference(void **state) {
    const struct registry *registry = registry_get();
    assert_int_equal(registry->problem_count, 0);
    for (size_t i = 0; i < registry->count; i++) {
        const gpud_op *op = &registry->entries[i]->op;
        assert_true(op->reference && op->run_cpu && op->run_gpu && op->cost &&
                    op->schema->examples);
        random_seed(1);
        check_operator(state, i);
    }
}

/* The other tests and the fuzzers rely on this for an operator that takes no random call. */
static void a_recipe_that_picks_an_example_is_valid(void **state) {
    (void)state;
    for (size_t i = 0; i < 200 * registry_get()->count; i++) {
        struct call_recipe recipe;
        struct drawn_call call;
        struct error error;
        call_recipe_randomize(&recipe, i % registry_get()->count);
        recipe.arguments.example = (uint8_t)random_int(RECIPE_RARELY, UINT8_MAX);
        recipe.arguments.lengths[0].kind %= 8; /* A small N. */
        call_recipe_draw(&recipe, &call);
        if (drawn_call_infer(&call, &error))
            fail_msg("%s; with %s", error.message, call.storage.text);
    }
}

int main(void) {
    unsetenv("GPUD_PACK_PATH");
    const struct CMUnitTest tests[] = {OP_TEST(a_recipe_that_picks_an_example_is_valid),
                                       ON_CPU_AND_GPU(every_operator_agrees_with_its_reference)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
