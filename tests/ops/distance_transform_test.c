#include "kernels/common/element.h"
#include "support/op_check.h"

static int64_t below(int64_t bound) {
    return random_int(0, bound - 1);
}

/* Ones, with about one zero in every `period` elements. */
static gpud_tensor random_mask(gpud_dtype dtype, uint32_t rank, const int64_t *shape,
                               int64_t period) {
    gpud_tensor mask = tensor_new(dtype, rank, shape);
    for (int64_t i = 0; i < gpud_tensor_elements(&mask); i++)
        element_set(&mask, i, below(period) ? 1 << below(12) : -0.0);
    return mask;
}

static gpud_tensor with_values(gpud_tensor tensor, const double *values) {
    tensor_assign(&tensor, values);
    return tensor;
}

static void measures_with_the_sampling(void **state) {
    struct op_case test = {"distance_transform",
                           {with_values(TENSOR(GPUD_F32, 2, 3), (double[]){0, 1, NAN, -2, 1, 1}),
                            with_values(TENSOR(GPUD_F64, 2), (double[]){3, -2})},
                           {ATTR_BOOL("return_indices", true)}};
    op_check_values(&test, 0, (double[]){0, 2, 4, 3, sqrt(13), 5});
    op_check(state, &test);
}

static void prefers_the_first_of_equally_near_zeros(void **state) {
    struct op_case test = {"distance_transform",
                           {with_values(TENSOR(GPUD_U8, 2, 3), (double[]){1, 0, 1, 0, 1, 0})},
                           {ATTR_BOOL("return_indices", true)}};
    op_check_values(&test, 1, (double[]){1, 0, 0, 1, 1, 1, 0, 1, 1, 0, 0, 2});
    op_check(state, &test);
}

static void measures_from_outside_if_there_is_no_zero(void **state) {
    struct op_case test = {"distance_transform",
                           {with_values(TENSOR(GPUD_U8, 2, 2), (double[]){1, 1, 1, 1})}};
    op_check_values(&test, 0, (double[]){1, sqrt(2), 2, sqrt(5)});
    op_check(state, &test);
    test.attrs[0] = ATTR_BOOL("return_indices", true);
    op_check_values(&test, 1, (double[]){-1, -1, -1, -1, 0, 0, 0, 0});
    op_check(state, &test);
}

static void takes_random_masks_and_axes(void **state) {
    static const gpud_dtype dtypes[] = {GPUD_BOOL, GPUD_U8, GPUD_I16, GPUD_F16, GPUD_F32, GPUD_I64};
    for (int round = 0; round < (*state == &op_check_gpu ? 40 : 250); round++) {
        uint32_t rank = 1 + (uint32_t)below(4), count = 0;
        int64_t shape[4], axes[4];
        for (uint32_t axis = 0; axis < rank; axis++) {
            shape[axis] = 1 + below(rank > 2 ? 6 : 40);
            if (below(4) || (count == 0 && axis == rank - 1))
                axes[count++] = axis;
        }
        shape[below(rank)] = 1 + below(below(2) ? 300 : 40);
        /* Rounding can decide between equally near zeros, unless the spacings are whole numbers. */
        bool has_indices = below(3) == 0;
        gpud_tensor sampling = TENSOR(GPUD_F64, count);
        for (uint32_t i = 0; i < count; i++)
            element_set(&sampling, i,
                        has_indices ? (double)(1 + below(3)) : exp((double)below(600) / 100 - 3));
        op_check(state,
                 &(struct op_case){
                     "distance_transform",
                     {random_mask(RANDOM_PICK(dtypes), rank, shape, 1 << below(12)), sampling},
                     {ATTR_INTS("axes", count, axes), ATTR_BOOL("return_indices", has_indices)},
                     .rtol = 1e-14});
        tensors_free();
    }
}

static void gives_the_same_on_several_threads(void **state) {
    for (int64_t period = 9; period < 100000; period *= 5000) {
        gpud_tensor input = random_mask(GPUD_U8, 3, (int64_t[]){70, 35, 130}, period);
        op_check(state, &(struct op_case){"distance_transform",
                                          {input},
                                          {ATTR_BOOL("return_indices", period == 9)}});
    }
}

static void negative_axes_count_from_the_last(void **state) {
    (void)state;
    gpud_tensor input = with_values(TENSOR(GPUD_U8, 2, 3), (double[]){0, 1, 1, 1, 1, 0});
    op_check_values(&(struct op_case){"distance_transform", {input}, {ATTR_INT("axes", -1)}}, 0,
                    (double[]){0, 1, 2, 2, 1, 0});
}

static void refuses_bad_arguments(void **state) {
    gpud_tensor input = TENSOR(GPUD_U8, 2, 3);
    op_check(state, &(struct op_case){"distance_transform",
                                      {TENSOR(GPUD_U8, 2, 0)},
                                      {ATTR_BOOL("return_indices", true)}});
    op_check_refused(state, &(struct op_case){"distance_transform", {input}, {ATTR_INT("axes", 2)}},
                     "axes[0] is 2");
    op_check_refused(state,
                     &(struct op_case){"distance_transform", {input}, {ATTR_INT("axes", -3)}},
                     "axes[0] is -3");
    op_check_refused(state,
                     &(struct op_case){"distance_transform",
                                       {input},
                                       {ATTR_INTS("axes", 2, ((int64_t[]){1, -1}))}},
                     "axes[1] is -1");
    op_check_refused(state, &(struct op_case){"distance_transform", {input, TENSOR(GPUD_F64, 3)}},
                     "sampling");
    op_check_refused(
        state,
        &(struct op_case){"distance_transform",
                          {input, with_values(TENSOR(GPUD_F64, 2), (double[]){1, NAN})}},
        "sampling[1] is nan");
}

int main(void) {
    const struct CMUnitTest tests[] = {ON_CPU_AND_GPU(measures_with_the_sampling),
                                       ON_CPU_AND_GPU(prefers_the_first_of_equally_near_zeros),
                                       ON_CPU_AND_GPU(measures_from_outside_if_there_is_no_zero),
                                       ON_CPU_AND_GPU(takes_random_masks_and_axes),
                                       ON_CPU_AND_GPU(negative_axes_count_from_the_last),
                                       OP_TEST(gives_the_same_on_several_threads),
                                       ON_CPU_AND_GPU(refuses_bad_arguments)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
