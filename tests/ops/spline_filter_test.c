/* spline_filter: its definition, and every path against it. */
#include <math.h>

#include "kernels/common/splines.h"
#include "kernels/common/tensor.h"
#include "support/op_check.h"

static const char *const modes[] = {SPLINE_MODE_NAMES};
static const char *const dtypes[] = {"float32", "float64"};

/* The cubic B-spline is (1, 4, 1) / 6 at the samples, so the coefficients 6, 0, 12, 6 give these.
 */
static void inverts_the_sampled_spline(void **state) {
    gpud_tensor x = TENSOR(GPUD_U8, 4);
    struct op_case test = {"spline_filter", {x}, {ATTR_CHOICE("mode", "mirror")}, .atol = 1e-13};
    tensor_assign(&x, (double[]){4, 3, 9, 8});
    op_check_values(&test, 0, (double[]){6, 0, 12, 6});
    op_check(state, &test);
    test.attrs[0] = ATTR_CHOICE("mode", "grid-wrap");
    tensor_assign(&x, (double[]){5, 3, 9, 7});
    op_check_values(&test, 0, (double[]){6, 0, 12, 6});
}

static void check(void **state, gpud_tensor x, int order, int mode, bool is_double, int pad,
                  uint32_t count, const int64_t *axes) {
    struct op_case test = {"spline_filter",
                           {x},
                           {ATTR_INT("order", order), ATTR_CHOICE("mode", modes[mode]),
                            ATTR_CHOICE("dtype", dtypes[is_double]), ATTR_INT("pad", pad),
                            ATTR_FLOAT("cval", 2), ATTR_INTS("axes", count, axes)},
                           .rel_l2 = is_double ? 2e-15 : 1e-6};
    tensor_randomize(&x, dtype_is_float(x.dtype) ? -1 : 0, x.dtype == GPUD_BOOL ? 2 : 100);
    op_check(state, &test);
    tensors_free();
}

static void takes_every_order_and_mode_on_short_and_long_lines(void **state) {
    for (int i = 0; i < 2 * 4 * 7; i++) {
        gpud_dtype dtype = i % 2 ? GPUD_F64 : GPUD_F32;
        gpud_tensor x = i % 3 == 0   ? TENSOR(dtype, 2, 3, 67)
                        : i % 3 == 1 ? TENSOR(dtype, 53, 19)
                                     : TENSOR(dtype, 1, 21, 50, 3);
        check(state, x, 2 + i / 2 % 4, i / 8, i % 2, 0, 0, NULL);
    }
}

static void pads_and_converts_every_dtype(void **state) {
    const gpud_dtype all[] = {GPUD_F32, GPUD_F64, GPUD_BOOL, INTEGER_DTYPES};
    for (size_t i = 0; i < 2 * COUNT_OF(all); i++) {
        int mode = i % 3 ? SPLINE_NEAREST : SPLINE_GRID_CONSTANT;
        check(state, TENSOR(all[i / 2], 4, 2, 5, 3), 3, mode, i % 2, (int)(i % 5), 2,
              i % 4 < 2 ? (int64_t[]){0, 2} : (int64_t[]){-1, 1});
    }
}

static void takes_large_arrays_and_very_long_lines(void **state) {
    for (int is_double = 0; is_double < 2; is_double++) {
        check(state, TENSOR(GPUD_F32, 40, 45, 70), 3, SPLINE_NEAREST, is_double, 3, 0, NULL);
        check(state, TENSOR(GPUD_F32, 2, 40000), 5, SPLINE_MIRROR, is_double, 0, 0, NULL);
    }
}

static void spreads_a_nan_over_its_line_alone(void **state) {
    for (int is_double = 0; is_double < 2; is_double++) {
        gpud_tensor x = TENSOR(GPUD_F32, 3, 200), output;
        ((float *)x.data)[390] = NAN;
        struct op_case test = {
            "spline_filter", {x}, {ATTR_INT("axes", 1), ATTR_CHOICE("dtype", dtypes[is_double])}};
        op_check(state, &test);
        op_reference(&test, &output);
        for (int i = 0; is_double && i < 600; i++)
            assert_int_equal(isnan(((double *)output.data)[i]) != 0, i / 200 == 1);
    }
}

static void takes_scalars_and_empty_arrays(void **state) {
    check(state, tensor_new(GPUD_F32, 0, NULL), 3, SPLINE_MIRROR, false, 0, 0, NULL);
    check(state, TENSOR(GPUD_F32, 0, 5), 3, SPLINE_MIRROR, false, 2, 1, (int64_t[]){1});
}

static void refuses_bad_arguments(void **state) {
    struct op_case test = {"spline_filter", {TENSOR(GPUD_F32, 0, 5)}, {ATTR_INT("order", 1)}};
    op_check_refused(state, &test, "order is 1");
    test.attrs[0] = ATTR_INT("pad", -1);
    op_check_refused(state, &test, "pad is -1");
    test.attrs[0] = ATTR_INT("pad", 1);
    op_check_refused(state, &test, "an empty axis");
    test.attrs[0] = ATTR_INT("axes", 2);
    op_check_refused(state, &test, "axes has 2");
    test.attrs[0] = ATTR_INTS("axes", 2, ((int64_t[]){1, -1}));
    op_check_refused(state, &test, "axes has -1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_CPU_AND_GPU(inverts_the_sampled_spline),
        ON_CPU_AND_GPU(takes_every_order_and_mode_on_short_and_long_lines),
        ON_CPU_AND_GPU(pads_and_converts_every_dtype),
        OP_TEST(takes_large_arrays_and_very_long_lines),
        ON_CPU_AND_GPU(spreads_a_nan_over_its_line_alone),
        ON_CPU_AND_GPU(takes_scalars_and_empty_arrays),
        OP_TEST(refuses_bad_arguments)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
