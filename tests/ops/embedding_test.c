#include "kernels/common/element.h"
#include "support/gradient_check.h"

static const gpud_dtype dtypes[] = {GPUD_F16, GPUD_F32, GPUD_F64, GPUD_BF16};
static const gpud_dtype index_dtypes[] = {GPUD_I32, GPUD_I64};

enum { INDICES, PARAMS, WEIGHTS, GRADS };

struct sizes {
    int64_t bags, length, rows, width;
};

/* A call of the gradient, with random inputs. */
static struct op_case random_case(gpud_dtype dtype, struct sizes n, const char *combiner) {
    struct op_case test = {"embedding_bag_grad",
                           {TENSOR(RANDOM_PICK(index_dtypes), n.bags, n.length),
                            TENSOR(dtype, n.rows, n.width), TENSOR(dtype, n.bags, n.length),
                            TENSOR(dtype, n.bags, n.width)},
                           {ATTR_CHOICE("combiner", combiner)}};
    tensor_randomize(&test.inputs[INDICES], 0, (double)n.rows);
    for (int i = PARAMS; i <= GRADS; i++)
        tensor_randomize(&test.inputs[i], -1, 1);
    double terms = fmax((double)n.bags * (double)n.length, (double)n.width);
    test.atol = (dtype == GPUD_F64 ? 1e-15 : 5e-7) * sqrt(fmin(terms, 1e5));
    test.rtol = dtype == GPUD_BF16  ? 0x1p-7
                : dtype == GPUD_F16 ? 0x1p-10
                : dtype == GPUD_F32 ? 1e-6
                                    : 2e-14;
    return test;
}

/* The matching call of embedding_bag, which has no weights for a mean. */
static struct op_case forward_of(struct op_case test) {
    test.op = "embedding_bag";
    test.inputs[GRADS] = (gpud_tensor){0};
    const char *combiner = test.attrs[0].value.choice;
    if (combiner && strcmp(combiner, "mean") == 0)
        test.inputs[WEIGHTS] = (gpud_tensor){0};
    return test;
}

static void check_both(void **state, struct op_case test) {
    struct op_case forward = forward_of(test);
    op_check(state, &forward);
    op_check(state, &test);
    tensors_free();
}

static const char *random_combiner(void) {
    return random_int(0, 2) ? "sum" : "mean";
}

static void the_reference_gives_known_values(void **state) {
    (void)state;
    struct op_case test = random_case(GPUD_F32, (struct sizes){2, 2, 3, 2}, "sum");
    tensor_assign(&test.inputs[INDICES], (double[]){2, 0, 2, 2});
    tensor_assign(&test.inputs[PARAMS], (double[]){1, 2, NAN, NAN, 10, 20});
    tensor_assign(&test.inputs[WEIGHTS], (double[]){1, 3, -2, 0.5});
    tensor_assign(&test.inputs[GRADS], (double[]){1, -1, 4, 2});
    struct op_case forward = forward_of(test);
    op_check_values(&forward, 0, (double[]){13, 26, -15, -30});
    op_check_values(&test, 0, (double[]){3, -3, 0, 0, -5, -4});
    op_check_values(&test, 1, (double[]){-10, -1, 80, 80});

    test.attrs[0] = ATTR_CHOICE("combiner", "mean");
    forward = forward_of(test);
    op_check_values(&forward, 0, (double[]){5.5, 11, 10, 20});
    op_check_values(&test, 0, (double[]){1.5, -1.5, 0, 0, -2.5, -2});
    op_check_values(&test, 1, (double[]){-5, -0.5, 40, 40});
}

static void gradients_match_finite_differences(void **state) {
    (void)state;
    random_seed(1);
    for (int round = 0; round < 6; round++) {
        struct sizes n = {random_int(1, 6), random_int(1, 7), random_int(1, 9), random_int(1, 6)};
        bool is_mean = round % 2;
        struct op_case test = random_case(GPUD_F64, n, is_mean ? "mean" : "sum");
        if (is_mean)
            tensor_randomize(&test.inputs[WEIGHTS], 1, 1);
        struct op_case forward = forward_of(test);
        gpud_tensor gradients[CASE_OPERANDS];
        op_reference(&test, gradients);
        gradient_check(&forward, PARAMS, &test.inputs[GRADS], &gradients[0], 0x1p-8, 1e-10);
        if (!is_mean)
            gradient_check(&forward, WEIGHTS, &test.inputs[GRADS], &gradients[1], 0x1p-8, 1e-10);
        tensors_free();
    }
}

static void every_width_matches_the_reference(void **state) {
    random_seed(2);
    for (size_t type = 0; type < COUNT_OF(dtypes); type++) {
        for (int64_t width = 1; width <= 72; width += width < 18 ? 1 : 9) {
            struct sizes n = {random_int(1, 9), random_int(1, 14), random_int(1, 40), width};
            check_both(state, random_case(dtypes[type], n, random_combiner()));
        }
    }
}

static void large_shapes_match_the_reference(void **state) {
    random_seed(3);
    static const struct sizes shapes[] = {{3, 5, 4, 2055},   /* Several strips of columns, */
                                          {1, 260, 1, 1032}, /* also of several pieces. */
                                          {2, 1300, 3, 7},    {3, 256, 300, 8},
                                          {2, 257, 2, 4},     {5000, 1, 700, 3},
                                          {70, 65, 70000, 1}, {150, 20, 256, 64}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        check_both(state, random_case(dtypes[i % 3], shapes[i], random_combiner()));
}

/* The GPU gives these a warp each, up to 64 entries, and sums longer ones in pieces. */
static void bags_of_narrow_rows_match_the_reference(void **state) {
    random_seed(20);
    static const int64_t lengths[] = {3, 17, 32, 33, 64, 65, 200};
    for (size_t i = 0; i < 2 * COUNT_OF(dtypes) * COUNT_OF(lengths); i++) {
        gpud_dtype dtype = dtypes[i % COUNT_OF(dtypes)];
        int64_t length = lengths[i / 2 / COUNT_OF(dtypes)],
                packets = random_int(64 / length + 1, 32);
        struct sizes n = {random_int(1, 9), length, random_int(1, 4),
                          packets * 16 / (int64_t)gpud_dtype_bytes(dtype)};
        struct op_case test = random_case(dtype, n, i / COUNT_OF(dtypes) % 2 ? "sum" : "mean");
        struct op_case forward = forward_of(test);
        op_check(state, &forward);
        if (length > 64)
            op_check(state, &test);
        element_set(&test.inputs[INDICES], n.bags * length - 1, -7);
        op_check_refused(state, &forward, "is -7");
        op_check_refused(state, &test, "is -7");
        tensors_free();
    }
}

static void threads_share_a_sort_of_skewed_indices(void **state) {
    random_seed(4);
    struct sizes n = {*state == &op_check_gpu ? 400 : 3100, 33, 900, 5};
    struct op_case test = random_case(GPUD_F32, n, "sum");
    for (int64_t i = 0; i < n.bags * n.length; i++)
        element_set(&test.inputs[INDICES], i, 899 - floor(900 * pow(random_real(0, 1), 9)));
    check_both(state, test);
}

/* Added one at a time in their own precision, these terms would drift or stall. */
static void one_index_throughout_is_summed_accurately(void **state) {
    random_seed(5);
    int64_t length = *state == &op_check_gpu ? 9000 : 150000;
    for (size_t type = 0; type < 2; type++) {
        struct op_case test = random_case(dtypes[type], (struct sizes){2, length, 3, 2}, "sum");
        tensor_randomize(&test.inputs[INDICES], 1, 1);
        tensor_randomize(&test.inputs[WEIGHTS], 0.1, 0.1);
        test.rtol = fmax(test.rtol, 1e-5);
        check_both(state, test);
    }
}

static void special_values_stay_in_their_own_sums(void **state) {
    random_seed(6);
    static const double specials[] = {NAN, INFINITY, -INFINITY, 0};
    for (int round = 0; round < 16; round++) {
        struct sizes n = {9, random_int(1, 6), 30, random_int(1, 20)};
        struct op_case test = random_case(dtypes[round % COUNT_OF(dtypes)], n, "sum");
        for (int i = 0; i < 9; i++) {
            const gpud_tensor *input = &test.inputs[PARAMS + i % 3];
            element_set(input, random_int(0, gpud_tensor_elements(input) - 1),
                        RANDOM_PICK(specials));
        }
        check_both(state, test);
    }
}

static void empty_tensors_give_zeros_or_nothing(void **state) {
    random_seed(7);
    const int64_t huge = INT64_C(1) << 45;
    const struct sizes shapes[] = {{0, 4, 5, 3},    {3, 0, 5, 3},    {3, 0, 0, 3},
                                   {3, 4, 5, 0},    {3, 4, huge, 0}, {huge, 0, 5, 0},
                                   {0, huge, 5, 3}, {0, 0, 0, huge}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct op_case test = random_case(RANDOM_PICK(dtypes), shapes[i], random_combiner());
        test.atol = 0;
        check_both(state, test);
    }
}

static void check_both_refuse(void **state, struct op_case test, const char *part) {
    struct op_case forward = forward_of(test);
    op_check_refused(state, &forward, part);
    op_check_refused(state, &test, part);
}

static void the_first_bad_index_is_refused(void **state) {
    random_seed(8);
    static const struct sizes shapes[] = {{4, 6, 5, 3}, {4, 6, 5, 0}, {4, 3000, 5, 8}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct sizes n = shapes[i];
        struct op_case test = random_case(GPUD_F32, n, "sum");
        element_set(&test.inputs[INDICES], 3 * n.length + 5, -1);
        check_both_refuse(state, test, "indices[3, 5] is -1; it must be at least 0 and below 5");
        element_set(&test.inputs[INDICES], n.length + 2, 5);
        check_both_refuse(state, test, "indices[1, 2] is 5;");
        test.inputs[INDICES] = TENSOR(GPUD_I64, n.bags, n.length);
        element_set(&test.inputs[INDICES], 1, 0x1p32);
        check_both_refuse(state, test, "indices[0, 1] is 4294967296;");
        element_set(&test.inputs[INDICES], 1, 4);
        check_both(state, test);
    }
    check_both_refuse(state, random_case(GPUD_F16, (struct sizes){2, 3, 0, 4}, "mean"),
                      "indices[0, 0] is 0; it must be at least 0 and below 0");
}

static void mismatched_inputs_are_refused(void **state) {
    const struct op_case valid = random_case(GPUD_F32, (struct sizes){2, 3, 4, 5}, "sum");
    struct op_case test = valid;
    test.inputs[WEIGHTS] = TENSOR(GPUD_F64, 2, 3);
    check_both_refuse(state, test, "weights is float64 and params is float32");
    test.inputs[WEIGHTS] = TENSOR(GPUD_F32, 3, 2);
    check_both_refuse(state, test, "weights has shape [3, 2]; it must have the shape of indices");
    test = valid;
    test.inputs[GRADS] = TENSOR(GPUD_F16, 2, 5);
    op_check_refused(state, &test, "grads is float16");
    test.inputs[GRADS] = TENSOR(GPUD_F32, 2, 4);
    op_check_refused(state, &test, "grads has shape [2, 4]");
    test = forward_of(valid);
    test.attrs[0] = ATTR_CHOICE("combiner", "mean");
    op_check_refused(state, &test, "combiner is mean; with weights it must be sum");
}

int main(void) {
    const struct CMUnitTest tests[] = {OP_TEST(the_reference_gives_known_values),
                                       OP_TEST(gradients_match_finite_differences),
                                       ON_CPU_AND_GPU(every_width_matches_the_reference),
                                       ON_CPU_AND_GPU(large_shapes_match_the_reference),
                                       ON_CPU_AND_GPU(bags_of_narrow_rows_match_the_reference),
                                       ON_CPU_AND_GPU(threads_share_a_sort_of_skewed_indices),
                                       ON_CPU_AND_GPU(one_index_throughout_is_summed_accurately),
                                       ON_CPU_AND_GPU(special_values_stay_in_their_own_sums),
                                       ON_CPU_AND_GPU(empty_tensors_give_zeros_or_nothing),
                                       ON_CPU_AND_GPU(the_first_bad_index_is_refused),
                                       OP_TEST(mismatched_inputs_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
