/* interpolate: its definition, and every path against it. */
#include <math.h>

#include "kernels/common/element.h"
#include "kernels/common/splines.h"
#include "kernels/common/tensor.h"
#include "support/op_check.h"

enum { LABEL = SPLINE_MAX_ORDER + 1, MODES = 7 };

static const char *const modes[] = {SPLINE_MODE_NAMES};
static const gpud_dtype dtypes[] = {GPUD_F32, GPUD_F64, GPUD_BOOL, INTEGER_DTYPES};

static struct op_case case_of(gpud_tensor x, gpud_tensor coordinates, int order, int mode) {
    return (struct op_case){"interpolate",
                            {x, coordinates},
                            {ATTR_INT("order", order == LABEL ? 1 : order),
                             ATTR_BOOL("label", order == LABEL), ATTR_CHOICE("mode", modes[mode]),
                             ATTR_FLOAT("cval", 2)},
                            .atol = x.dtype == GPUD_F32 ? 3e-6 : 1e-13};
}

enum { MORE_ATTRS = 4 }; /* The first attribute that case_of() leaves free. */

static gpud_tensor assigned(gpud_tensor tensor, const double *values) {
    tensor_assign(&tensor, values);
    return tensor;
}

/* Labels from 0 to 3, or any values of the dtype. */
static gpud_tensor samples(gpud_tensor x, int order) {
    bool is_signed = (x.dtype & 0xff) == (GPUD_I8 & 0xff), is_float = dtype_is_float(x.dtype);
    tensor_randomize(&x,
                     is_signed && order != LABEL ? -100
                     : is_signed || is_float     ? -1.5
                                                 : 0,
                     x.dtype == GPUD_BOOL         ? 2
                     : order == LABEL || is_float ? 3
                                                  : 100);
    for (int64_t i = 0; is_float && order == LABEL && i < gpud_tensor_elements(&x); i++)
        element_set(&x, i, trunc(element_get(&x, i)));
    return x;
}

/* Mostly inside lengths of about 8. Some are far outside, and some on samples and on ties. */
static gpud_tensor points(gpud_tensor coordinates) {
    tensor_randomize(&coordinates, -1, 8);
    for (int64_t i = 0; i < gpud_tensor_elements(&coordinates); i++) {
        double x = element_get(&coordinates, i) * (i % 7 == 0 ? 9 : 1) - (i % 7 == 0 ? 30 : 0);
        element_set(&coordinates, i, i % 3 == 0 ? round(2 * x) / 2 : x);
    }
    return coordinates;
}

static void each_mode_continues_the_samples_in_its_own_way(void **state) {
    gpud_tensor x = assigned(TENSOR(GPUD_F64, 4), (double[]){10, 20, 40, 80});
    gpud_tensor at = assigned(TENSOR(GPUD_F64, 1, 5), (double[]){-2, -0.5, 1.25, 3, 4.5});
    const double want[MODES][5] = {{2, 2, 25, 80, 2},    {2, 6, 25, 80, 2},    {10, 10, 25, 80, 80},
                                   {20, 10, 25, 80, 60}, {40, 15, 25, 80, 30}, {20, 60, 25, 80, 30},
                                   {40, 45, 25, 80, 15}};
    for (int mode = 0; mode < MODES; mode++) {
        struct op_case test = case_of(x, at, 1, mode);
        op_check_values(&test, 0, want[mode]);
        op_check(state, &test);
    }
}

static void labels_add_their_weights_and_the_least_wins_a_tie(void **state) {
    gpud_tensor x = assigned(TENSOR(GPUD_I8, 2, 3), (double[]){5, 7, -3, 7, 7, 9});
    gpud_tensor at = assigned(TENSOR(GPUD_F32, 2, 4), (double[]){0.4, 0, 0, 0.5, 0.4, 0.5, 1.5, 3});
    struct op_case test = case_of(x, at, LABEL, SPLINE_CONSTANT);
    op_check_values(&test, 0, (double[]){7, 5, -3, 2});
    op_check(state, &test);
}

static void integers_round_away_from_zero_and_saturate(void **state) {
    gpud_tensor x = assigned(TENSOR(GPUD_F64, 6), (double[]){-300, -2.5, -0.4, 2.5, 300, NAN});
    struct op_case test = case_of(x, assigned(TENSOR(GPUD_F32, 1, 6), (double[]){0, 1, 2, 3, 4, 5}),
                                  0, SPLINE_CONSTANT);
    test.attrs[MORE_ATTRS] = ATTR_CHOICE("dtype", "int8");
    op_check_values(&test, 0, (double[]){-128, -3, 0, 3, 127, 0});
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        test.attrs[MORE_ATTRS] = ATTR_CHOICE("dtype", dtype_name(dtypes[i]));
        op_check(state, &test);
    }
}

static void takes_every_order_mode_and_number_of_axes(void **state) {
    for (int i = 0; i < 2 * MODES * (LABEL + 1) * 3; i++) {
        int mode = i / 2 % MODES, order = i / 2 / MODES % (LABEL + 1), axes = 1 + i / 98;
        gpud_tensor x = tensor_new(dtypes[i % 2], (uint32_t)axes, (int64_t[]){8, 6, 7});
        gpud_tensor at = TENSOR(i % 4 < 2 ? GPUD_F32 : GPUD_F64, axes, 3, 50);
        struct op_case test = case_of(samples(x, order), points(at), order, mode);
        op_check(state, &test);
        tensors_free();
    }
}

static void takes_axes_that_are_shorter_than_the_taps(void **state) {
    const int64_t shapes[][3] = {{1, 7, 8}, {7, 1, 8}, {8, 7, 1}, {2, 3, 7}, {7, 5, 2}, {1, 1, 1}};
    const gpud_dtype some[] = {GPUD_F32, GPUD_F64, GPUD_F32, GPUD_U8, GPUD_I64};
    for (int i = 0; i < 6 * MODES * (LABEL + 1); i++) {
        int mode = i % MODES, order = i / MODES % (LABEL + 1);
        const int64_t *shape = shapes[i / MODES / (LABEL + 1)];
        gpud_dtype dtype = some[i % (order > 1 && order != LABEL ? 3 : 5)];
        gpud_tensor x = TENSOR(dtype, shape[0], shape[1], shape[2], i % 11 ? 1 : 13);
        gpud_tensor at = points(TENSOR(i % 2 ? GPUD_F32 : GPUD_F64, 3, 40));
        for (int k = 0; k < 3 * 40; k++) { /* Most points are to lie inside the short axes too. */
            int64_t length = shape[k / 40];
            if (k % 4 && length < 7)
                element_set(&at, k, (double)(length - 1) * (k % 9) / 8);
        }
        struct op_case test = case_of(samples(x, order), at, order, mode);
        op_check(state, &test);
        tensors_free();
    }
}

static void takes_every_dtype_with_batches_and_channels(void **state) {
    const int orders[] = {0, 1, LABEL, 3, 5}, channels[] = {1, 3, 13, 131};
    for (int i = 0; i < 11 * 5 * 4; i++) {
        int order = orders[i % 5], axes = 2 + (i % 3 == 0);
        gpud_tensor x = axes == 2 ? TENSOR(dtypes[i % 11], 2, 8, 7, channels[i % 4])
                                  : TENSOR(dtypes[i % 11], 1, 6, 8, 7, channels[i % 4]);
        gpud_tensor at = TENSOR(GPUD_F32, axes, i % 4 == 3 ? 5 : 37);
        struct op_case test = case_of(samples(x, order), points(at), order, i % MODES);
        test.attrs[MORE_ATTRS] = ATTR_INT("axis", i % 7 ? 1 : -1 - axes);
        if (order == 3 || order == 5) { /* Their rounding errors would decide ties. */
            test.attrs[MORE_ATTRS + 1] = ATTR_CHOICE("dtype", i % 11 ? "float64" : "same");
            test.atol *= i % 11 ? 10 : 1;
        }
        op_check(state, &test);
        tensors_free();
    }
}

static void follows_affine_maps_between_any_ranks(void **state) {
    const int orders[] = {0, 1, 3, LABEL};
    for (int i = 0; i < 72; i++) {
        int order = orders[i % 4], axes = 1 + i / 4 % 3, columns = 1 + i / 12 % 3;
        gpud_dtype dtype = i < 36 ? GPUD_F32 : order == 3 ? GPUD_F64 : GPUD_U8;
        gpud_tensor x = tensor_new(dtype, (uint32_t)axes, (int64_t[]){20, 9, 11});
        gpud_tensor matrix = TENSOR(GPUD_F64, axes, columns + 1);
        tensor_randomize(&matrix, -0.3, 0.9);
        for (int k = 0; i % 5 < 2 && k < axes * (columns + 1); k++) /* Tenths give near ties. */
            element_set(&matrix, k, round(10 * element_get(&matrix, k)) / 10);
        struct op_case test = case_of(samples(x, order), matrix, order, i % MODES);
        const int64_t shape[] = {3, 18, 21};
        test.attrs[MORE_ATTRS] = ATTR_INTS("shape", (uint32_t)columns, shape + 3 - columns);
        test.attrs[MORE_ATTRS + 1] = ATTR_INT("pad", i % 3);
        if (i % 5 == 4)
            test.inputs[2] = assigned(TENSOR(GPUD_F64, columns), (double[]){0.3, -1.7, 2.1});
        op_check(state, &test);
        tensors_free();
    }
}

static void takes_many_tiles_and_very_long_axes(void **state) {
    gpud_tensor matrix = assigned(TENSOR(GPUD_F64, 3, 4), (double[]){0.9, 0.2, 0.1, -4, -0.2, 0.9,
                                                                     0.1, 1, 0.1, 0.3, 0.4, -3});
    for (int order = 0; order <= LABEL; order += order == 1 ? 2 : order == 3 ? 3 : 1) {
        struct op_case test =
            case_of(samples(TENSOR(GPUD_F32, 30, 31, 60), order), matrix, order, SPLINE_CONSTANT);
        test.attrs[MORE_ATTRS] = ATTR_INTS("shape", 3, ((int64_t[]){19, 20, 150}));
        op_check(state, &test);
        gpud_tensor at = TENSOR(GPUD_F64, 1, 1000);
        tensor_randomize(&at, -3e6, 3e6);
        test = case_of(samples(TENSOR(GPUD_F32, order % 2 ? 1100000 : 1000000), order), at, order,
                       SPLINE_REFLECT);
        op_check(state, &test);
    }
}

static void takes_coordinates_and_samples_that_are_not_finite(void **state) {
    const double odd[] = {NAN, INFINITY, -INFINITY, 1e30, -1e30, 3e9, -1e-20, 0.49999999999999994};
    const int orders[] = {0, 1, 2, 3, LABEL};
    for (int i = 0; i < 2 * MODES * 5; i++) {
        int order = orders[i % 5];
        gpud_tensor x = samples(TENSOR(dtypes[i % 2], 8, 8), order);
        gpud_tensor at = points(TENSOR(i % 4 < 2 ? GPUD_F32 : GPUD_F64, 2, 90));
        for (int64_t k = 0; k < 16; k++)
            element_set(&at, 11 * k, odd[k % 8]);
        element_set(&x, 9, NAN);
        element_set(&x, 52, order == LABEL ? 0.1 : NAN);
        struct op_case test = case_of(x, at, order, i % MODES);
        op_check(state, &test);
        tensors_free();
    }
}

static void takes_short_and_empty_axes(void **state) {
    for (int i = 0; i < 4 * MODES * 2; i++) {
        int order = (int[]){0, 1, 3, LABEL}[i % 4];
        gpud_tensor x = samples(TENSOR(order == 3 ? GPUD_F32 : GPUD_U8, i % 3, 2), order);
        struct op_case test = case_of(x, points(TENSOR(GPUD_F32, 2, i % 9 * 5)), order, i % MODES);
        op_check(state, &test);
    }
}

static void refuses_bad_arguments(void **state) {
    struct op_case test = {"interpolate", {TENSOR(GPUD_F32, 4, 5), TENSOR(GPUD_F32, 2, 3)}};
    const struct {
        gpud_attr attrs[2];
        const char *message;
    } cases[] = {{{ATTR_INT("order", 6)}, "order is 6"},
                 {{ATTR_INT("order", 3), ATTR_BOOL("label", 1)}, "with label it must be 1"},
                 {{ATTR_CHOICE("dtype", "int8"), ATTR_BOOL("label", 1)}, "dtype is int8"},
                 {{ATTR_INT("pad", -1)}, "pad is -1"},
                 {{ATTR_INT("axis", 1)}, "axis is 1"},
                 {{ATTR_INTS("shape", 2, ((int64_t[]){3, 3}))}, "a float64 matrix with 3 columns"},
                 {{ATTR_INTS("shape", 4, ((int64_t[]){3, 3, 3, 3}))}, "shape has 4 lengths"},
                 {{ATTR_INT("shape", -1)}, "a length in shape"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        memcpy(test.attrs, cases[i].attrs, sizeof cases[i].attrs);
        op_check_refused(state, &test, cases[i].message);
    }
    test = (struct op_case){"interpolate", {TENSOR(GPUD_F32, 2, 2, 2, 2), TENSOR(GPUD_F32, 4, 3)}};
    op_check_refused(state, &test, "must be 1, 2 or 3");
    test.inputs[2] = TENSOR(GPUD_F64, 1);
    op_check_refused(state, &test, "shifts has shape [1]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_CPU_AND_GPU(each_mode_continues_the_samples_in_its_own_way),
        ON_CPU_AND_GPU(labels_add_their_weights_and_the_least_wins_a_tie),
        ON_CPU_AND_GPU(integers_round_away_from_zero_and_saturate),
        ON_CPU_AND_GPU(takes_every_order_mode_and_number_of_axes),
        ON_CPU_AND_GPU(takes_axes_that_are_shorter_than_the_taps),
        ON_CPU_AND_GPU(takes_every_dtype_with_batches_and_channels),
        ON_CPU_AND_GPU(follows_affine_maps_between_any_ranks),
        OP_TEST(takes_many_tiles_and_very_long_axes),
        ON_CPU_AND_GPU(takes_coordinates_and_samples_that_are_not_finite),
        ON_CPU_AND_GPU(takes_short_and_empty_axes),
        OP_TEST(refuses_bad_arguments)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
