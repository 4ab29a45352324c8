/* zoom and resize: their definitions, and every path against them. */
#include <math.h>

#include "kernels/common/element.h"
#include "kernels/common/splines.h"
#include "kernels/common/tensor.h"
#include "support/op_check.h"

#define LIST(name, ...) \
    ATTR_INTS(name, COUNT_OF(((int64_t[]){__VA_ARGS__})), ((int64_t[]){__VA_ARGS__}))

static const char *const modes[] = {SPLINE_MODE_NAMES};
static const char *const methods[] = {"nearest", "bilinear", "bicubic"};
static const gpud_dtype dtypes[] = {GPUD_F32, GPUD_F64, GPUD_BOOL, INTEGER_DTYPES};

static gpud_tensor randomized(gpud_tensor x) {
    bool is_signed = (x.dtype & 0xff) != (GPUD_U8 & 0xff);
    if (x.dtype == GPUD_BOOL)
        tensor_randomize(&x, 0, 2);
    else if (dtype_is_float(x.dtype))
        tensor_randomize(&x, -1, 1);
    else
        tensor_randomize(&x, is_signed ? -128 : 0, is_signed ? 128 : 256);
    return x;
}

static gpud_tensor shifts(int count, const double *values) {
    gpud_tensor shift = TENSOR(GPUD_F64, count);
    tensor_assign(&shift, values);
    return shift;
}

static double tolerance(gpud_dtype dtype) {
    return dtype == GPUD_F32 ? 3e-6 : dtype == GPUD_F64 ? 1e-14 : 0;
}

static void zoom_aligns_centres_or_outer_edges(void **state) {
    gpud_tensor x = TENSOR(GPUD_F32, 2);
    tensor_assign(&x, (double[]){0, 12});
    struct op_case test = {"zoom", {x}, {LIST("shape", 4), ATTR_CHOICE("mode", "nearest")}, 1e-6};
    op_check_values(&test, 0, (double[]){0, 4, 8, 12});
    test.attrs[2] = ATTR_BOOL("grid_mode", true);
    op_check_values(&test, 0, (double[]){0, 3, 9, 12});
    test.attrs[1] = ATTR_CHOICE("mode", "grid-wrap");
    op_check_values(&test, 0, (double[]){3, 3, 9, 9});
    op_check(state, &test);
}

static void zoom_shifts_and_rounds_halves_away_from_zero(void **state) {
    gpud_tensor x = TENSOR(GPUD_I16, 4);
    tensor_assign(&x, (double[]){1, 2, -5, 8});
    struct op_case test = {
        "zoom", {x, shifts(1, (double[]){0.5})}, {LIST("shape", 4), ATTR_FLOAT("cval", 1e9)}};
    op_check_values(&test, 0, (double[]){INT16_MAX, 2, -2, 2});
    op_check(state, &test);
}

/* The shapes take turns between enlarging, shrinking by less and by more than a half, rows that are
 * shorter than a vector, a few channels and many. */
static void zoom_takes_every_order_and_mode(void **state) {
    static const int64_t shapes[][7] = {{3, 5, 21, 1, 4, 9, 37}, {2, 7, 45, 1, 3, 5, 27},
                                        {4, 70, 50, 1, 2, 3, 9}, {2, 3, 4, 1, 3, 35, 3},
                                        {2, 4, 9, 3, 1, 6, 20},  {3, 2, 5, 19, 2, 3, 7},
                                        {1, 2, 3, 1100, 2, 1, 2}};
    for (int i = 0; i < 7 * 6 * 2; i++) {
        const int64_t *s = shapes[(i + i / 7) % 7];
        int order = i / 7 % 6;
        gpud_dtype dtype = i < 42 ? GPUD_F32 : GPUD_F64;
        int64_t channels = s[3] > 100 && order > 1 ? 17 : s[3];
        struct op_case test = {"zoom",
                               {randomized(TENSOR(dtype, 2, s[0], s[1], s[2], channels)),
                                shifts(3, (double[]){i % 2 * 0.4, i % 3 * -1.3, i % 4 * 0.7})},
                               {ATTR_INTS("shape", 3, s + 4), ATTR_INT("axis", 1),
                                ATTR_INT("order", order), ATTR_CHOICE("mode", modes[i % 7]),
                                ATTR_FLOAT("cval", 0.75), ATTR_BOOL("grid_mode", i % 5 < 2)},
                               .atol = tolerance(dtype)};
        op_check(state, &test);
        tensors_free();
    }
}

/* Doubling with grid_mode has weights in quarters, so all paths must agree exactly. */
static void zoom_converts_between_all_dtypes(void **state) {
    for (size_t i = 0; i < 4 * COUNT_OF(dtypes); i++) {
        gpud_dtype from = dtypes[i / 4], to = i % 2 ? dtypes[(i / 4 + 3) % COUNT_OF(dtypes)] : from;
        gpud_tensor x = TENSOR(from, 3, 6, 150, i % 3 ? 1 : 2);
        tensor_randomize(&x, 0, from == GPUD_BOOL ? 2 : 127);
        struct op_case test = {"zoom",
                               {x},
                               {LIST("shape", 12, 300), ATTR_INT("axis", -3),
                                ATTR_INT("order", i % 4 / 2), ATTR_BOOL("grid_mode", true),
                                ATTR_CHOICE("dtype", dtype_name(to)), ATTR_FLOAT("cval", -300)},
                               .rtol = tolerance(to)};
        if (i % 4 == 0)
            test.inputs[1] = shifts(2, (double[]){2, -4});
        op_check(state, &test);
        tensors_free();
    }
}

static void zoom_skips_the_padding_and_takes_any_shift(void **state) {
    const double values[] = {0, 3, NAN, INFINITY, -1e300, 1e17, 40};
    for (int i = 0; i < 7 * 7; i++) {
        struct op_case test = {"zoom",
                               {randomized(TENSOR(GPUD_F32, 9, 30)),
                                shifts(2, (double[]){i % 2 ? values[i % 7] : 0, values[i % 7]})},
                               {LIST("shape", 5, 26), ATTR_INT("pad", 2), ATTR_INT("order", i % 3),
                                ATTR_CHOICE("mode", modes[i / 7]), ATTR_FLOAT("cval", 2)},
                               .atol = 3e-6};
        op_check(state, &test);
    }
}

static void zoom_argmax_takes_the_first_greatest_or_nan(void **state) {
    gpud_tensor x = TENSOR(GPUD_F32, 3, 2);
    tensor_assign(&x, (double[]){4, 0, 0, 4, 2, 2});
    struct op_case test = {"zoom", {x}, {LIST("shape", 3), ATTR_INT("axis", 1), LIST("argmax", 0)}};
    op_check_values(&test, 0, (double[]){0, 0, 1});
    op_check(state, &test);
    tensor_assign(&x, (double[]){4, 0, NAN, NAN, NAN, 9});
    op_check_values(&test, 0, (double[]){1, 1, 1});
    op_check(state, &test);
}

static void zoom_argmax_takes_any_other_axis(void **state) {
    static const int64_t axes[] = {0, 1, 4, -1};
    static const char *const names[] = {"float32", "float64", "uint8", "bool"};
    for (int i = 0; i < 16; i++) {
        gpud_tensor bytes = TENSOR(GPUD_U8, 3, 2, 3, 10, i % 3 ? 2 : 9, 3);
        gpud_tensor x = tensor_new(i < 4 ? GPUD_F32 : GPUD_U8, bytes.rank, bytes.shape);
        tensor_randomize(&bytes, 0, 4);
        for (int64_t k = 0; k < gpud_tensor_elements(&x); k++)
            element_set(&x, k, element_get(&bytes, k));
        struct op_case test = {"zoom",
                               {x},
                               {LIST("shape", 6, 20), ATTR_INT("axis", 2),
                                ATTR_BOOL("grid_mode", true), ATTR_CHOICE("mode", modes[i % 3]),
                                ATTR_CHOICE("dtype", names[i / 4]), LIST("argmax", axes[i % 4])}};
        op_check(state, &test);
        tensors_free();
    }
}

/* With a class far above the others, no rounding can change the winner. */
static void zoom_argmax_takes_every_order(void **state) {
    for (int k = 0; k < 12; k++) {
        gpud_tensor x = randomized(TENSOR(GPUD_F32, 2, 3, 4, 5, 3));
        for (int64_t i = 0; i < gpud_tensor_elements(&x); i++) {
            if ((k % 2 ? i % 3 : i / 60 % 3) == 1)
                element_set(&x, i, 9);
        }
        struct op_case test = {"zoom",
                               {x},
                               {LIST("shape", 7, 9), ATTR_INT("axis", 2), ATTR_INT("order", k / 2),
                                LIST("argmax", k % 2 ? 4 : 1)}};
        op_check(state, &test);
    }
}

static void zoom_refuses_bad_arguments(void **state) {
    gpud_tensor x = TENSOR(GPUD_F32, 4, 5);
    const struct {
        struct op_case test;
        const char *message;
    } cases[] = {
        {{"zoom", {x}, {LIST("shape", 1, 1, 1, 1)}}, "shape has 4 lengths"},
        {{"zoom", {x}, {LIST("shape", 2, 2), ATTR_INT("axis", 1)}}, "axis is 1"},
        {{"zoom", {x}, {LIST("shape", -1)}}, "shape has -1"},
        {{"zoom", {x}, {LIST("shape", 2), ATTR_INT("order", 6)}}, "order is 6"},
        {{"zoom", {x}, {LIST("shape", 2), ATTR_INT("pad", 2)}}, "longer than twice pad"},
        {{"zoom", {x}, {LIST("shape", 2), LIST("argmax", 0)}}, "argmax has 0"},
        {{"zoom", {x, TENSOR(GPUD_F64, 2)}, {LIST("shape", 2)}}, "shift has shape [2]"},
        {{"resize", {x}, {LIST("size", 2)}}, "size has 1 lengths"},
        {{"resize", {x}, {LIST("size", 2, 0)}}, "size has 0"},
        {{"resize", {TENSOR(GPUD_U8, 0, 3)}, {LIST("size", 2, 2)}}, "images has shape [0, 3]"},
        {{"resize", {x}, {LIST("size", 2, 2), ATTR_FLOAT("right", 5.5)}}, "right 5.5"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        op_check_refused(state, &cases[i].test, cases[i].message);
}

/* Halving widens the triangle to the weights 1, 3, 3, 1, of which an edge leaves three. */
static void resize_averages_what_an_output_covers(void **state) {
    gpud_tensor x = TENSOR(GPUD_U8, 1, 6);
    tensor_assign(&x, (double[]){0, 70, 140, 4, 8, 200});
    struct op_case test = {"resize", {x}, {LIST("size", 1, 3)}};
    op_check_values(&test, 0, (double[]){50, 64, 90});
    op_check(state, &test);
    test.attrs[1] = ATTR_BOOL("antialias", false);
    op_check_values(&test, 0, (double[]){35, 72, 104});
    test.attrs[1] = ATTR_FLOAT("left", 3);
    op_check_values(&test, 0, (double[]){4, 8, 200});
}

static void resize_takes_every_method_shape_and_box(void **state) {
    static const int64_t shapes[][6] = {{2, 37, 90, 3, 11, 23},   {1, 19, 11, 1, 20, 70},
                                        {1, 18, 700, 4, 18, 9},   {2, 21, 9, 2, 19, 7},
                                        {1, 5, 9, 70, 7, 4},      {1, 3, 40, 1, 3, 40},
                                        {1, 20, 431, 3, 19, 100}, {2, 13, 25, 5, 5, 60}};
    static const gpud_dtype kinds[] = {GPUD_U8, GPUD_F32, GPUD_U8, GPUD_F64};
    for (int i = 0; i < 8 * 3 * 4; i++) {
        const int64_t *s = shapes[i % 8];
        gpud_dtype dtype = kinds[i / 24];
        bool has_box = i >= 48;
        struct op_case test = {
            "resize",
            {randomized(tensor_new(dtype, 4, s))},
            {ATTR_INTS("size", 2, s + 4), ATTR_CHOICE("method", methods[i / 8 % 3]),
             ATTR_BOOL("antialias", i % 5 > 0), ATTR_FLOAT("top", has_box * 1.25),
             ATTR_FLOAT("right", has_box * 0.8 * (double)s[2])},
            .atol = tolerance(dtype)};
        op_check(state, &test);
        tensors_free();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {ON_CPU_AND_GPU(zoom_aligns_centres_or_outer_edges),
                                       ON_CPU_AND_GPU(zoom_shifts_and_rounds_halves_away_from_zero),
                                       ON_CPU_AND_GPU(zoom_takes_every_order_and_mode),
                                       ON_CPU_AND_GPU(zoom_converts_between_all_dtypes),
                                       ON_CPU_AND_GPU(zoom_skips_the_padding_and_takes_any_shift),
                                       ON_CPU_AND_GPU(zoom_argmax_takes_the_first_greatest_or_nan),
                                       ON_CPU_AND_GPU(zoom_argmax_takes_any_other_axis),
                                       ON_CPU_AND_GPU(zoom_argmax_takes_every_order),
                                       ON_CPU_AND_GPU(zoom_refuses_bad_arguments),
                                       ON_CPU_AND_GPU(resize_averages_what_an_output_covers),
                                       ON_CPU_AND_GPU(resize_takes_every_method_shape_and_box)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
