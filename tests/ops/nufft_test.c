#include <complex.h>
#include <float.h>

#include "ops/nufft_cases.h"

static const gpud_dtype dtypes[] = {GPUD_C64, GPUD_C128};
static const char *const ops[] = {"nufft", "interp", "spread", "nufft_type3", "nufft_grad"};

static gpud_tensor with_values(gpud_tensor tensor, const double *values) {
    gpud_tensor parts = tensor_real_parts(&tensor);
    tensor_assign(&parts, values);
    return tensor;
}

static void reference_gives_known_transforms(void **state) {
    (void)state;
    /* The modes are -1, 0 and 1, and exp(-i k pi / 2) is i, 1 and -i. */
    gpud_tensor quarter = with_values(TENSOR(GPUD_F64, 1, 1), (double[]){M_PI / 2});
    struct op_case test = {
        "nufft",
        {with_values(TENSOR(GPUD_C128, 3), (double[]){1, 0, 2, 0, 0, 4}), quarter},
        .atol = 1e-14};
    op_check_values(&test, 0, (double[]){6, 1});
    test.attrs[0] = ATTR_CHOICE("fft_direction", "backward");
    op_check_values(&test, 0, (double[]){-2, -1});

    /* Both axes have the modes -1 and 0. */
    test.inputs[0] = with_values(TENSOR(GPUD_C128, 1), (double[]){3, 0});
    test.inputs[1] = with_values(TENSOR(GPUD_F64, 1, 2), (double[]){M_PI / 2, M_PI});
    test.attrs[0] = ATTR_CHOICE("transform_type", "type_1");
    test.attrs[1] = ATTR_INTS("grid_shape", 2, ((int64_t[]){2, 2}));
    op_check_values(&test, 0, (double[]){0, -3, 0, 3, -3, 0, 3, 0});

    struct op_case type3 = {
        "nufft_type3",
        {test.inputs[0], quarter, with_values(TENSOR(GPUD_F64, 2, 1), (double[]){2.0 / 3, -10})},
        .atol = 1e-14};
    op_check_values(&type3, 0, (double[]){1.5, -1.5 * sqrt(3), -3, 0});
}

/* At width 2 a point on node 2 has the nodes 1 and 2, at the kernel's edge and at its peak. */
static void reference_gives_known_weights(void **state) {
    (void)state;
    const double area = 88.36635815144479, edge = 1 / area, peak = exp(4.4) / area;
    struct op_case test = {
        "spread",
        {with_values(TENSOR(GPUD_C128, 1), (double[]){1, -2}), TENSOR(GPUD_F64, 1, 1)},
        {ATTR_FLOAT("tol", 0.5), ATTR_INT("grid_shape", 4)},
        .atol = 1e-14};
    op_check_values(&test, 0, (double[]){0, 0, edge, -2 * edge, peak, -2 * peak, 0, 0});
    test.op = "interp";
    test.inputs[0] = with_values(TENSOR(GPUD_C128, 4), (double[]){9, 9, 1, 0, 0, 1, 9, 9});
    test.attrs[1].name = NULL;
    op_check_values(&test, 0, (double[]){edge, peak});
}

static double loss(const struct op_case *forward, const gpud_tensor *incoming) {
    gpud_tensor target;
    op_reference(forward, &target);
    const double complex *values = target.data, *weights = incoming->data;
    double sum = 0;
    for (int64_t i = 0; i < gpud_tensor_elements(&target); i++)
        sum += creal(conj(weights[i]) * values[i]);
    return sum;
}

static void gradients_match_finite_differences(void **state) {
    (void)state;
    random_seed(1);
    for (int trial = 0; trial < 6; trial++) {
        struct recipe recipe = {"nufft_grad",
                                GPUD_C128,
                                1 + trial % 3,
                                {4, 3, 2},
                                5,
                                .tol = 1e-9,
                                .spreads = trial % 2,
                                .is_backward = trial > 2,
                                .source_axes = {{2, 1}},
                                .points_axes = {{3}}};
        struct op_case backward = nufft_case(&recipe), forward = backward;
        forward.op = "nufft";
        forward.inputs[2].dtype = 0;
        gpud_tensor gradients[2];
        op_reference(&backward, gradients);
        for (int input = 0; input < 2; input++) {
            double *x = forward.inputs[input].data, *gradient = gradients[input].data, step = 1e-5;
            for (size_t i = 0; i < gpud_tensor_bytes(&gradients[input]) / sizeof *x; i++) {
                x[i] += step;
                double above = loss(&forward, &backward.inputs[2]);
                x[i] -= 2 * step;
                double below = loss(&forward, &backward.inputs[2]);
                x[i] += step;
                assert_true(fabs((above - below) / (2 * step) - gradient[i]) < 1e-7);
            }
        }
        tensors_free();
    }
}

static void sweep(void **state, const char *op, int rounds) {
    for (int digits = 2; digits <= 14; digits++) {
        for (int trial = 0; trial < 3 * rounds; trial++) {
            gpud_dtype dtype = digits > 7 ? GPUD_C128 : RANDOM_PICK(dtypes);
            struct recipe recipe = random_recipe(op, dtype, 1 + trial % 3, pow(10, -digits));
            if (is_gridding(&recipe))
                recipe.points /= 3;
            check_recipe(state, &recipe);
        }
    }
}

static void nufft_holds_every_tolerance(void **state) {
    random_seed(2);
    sweep(state, "nufft", 4);
}

static void gridding_holds_every_tolerance(void **state) {
    random_seed(3);
    sweep(state, "interp", 1);
    sweep(state, "spread", 1);
}

static void gradients_hold_every_tolerance(void **state) {
    random_seed(4);
    sweep(state, "nufft_grad", 1);
}

/* There are enough terms here that a grid is cheaper than the direct sum. */
static void type3_holds_every_tolerance(void **state) {
    random_seed(5);
    for (int digits = 2; digits <= 14; digits++) {
        for (int dimensions = 1; dimensions <= 3; dimensions++) {
            gpud_dtype dtype = digits > 7 ? GPUD_C128 : RANDOM_PICK(dtypes);
            struct recipe recipe =
                random_recipe("nufft_type3", dtype, dimensions, pow(10, -digits));
            if (dimensions == 3) {
                recipe.points = recipe.frequencies = 300 + 50 * digits;
                recipe.shape[0] = recipe.shape[1] = random_int(1, 3);
            }
            if (recipe.scatter == MANY_TURNS)
                recipe.scatter = UNIFORM;
            check_recipe(state, &recipe);
        }
    }
}

static void the_worst_mode_holds_the_tolerance(void **state) {
    random_seed(6);
    for (int trial = 0; trial < 60; trial++) {
        gpud_dtype dtype = RANDOM_PICK(dtypes);
        double tol = pow(10, -random_real(0, dtype == GPUD_C64 ? 8 : 16));
        struct recipe recipe = random_recipe("nufft", dtype, 1 + trial % 3, tol);
        recipe.spreads = false;
        struct op_case test = nufft_case(&recipe);
        gpud_tensor parts = tensor_real_parts(&test.inputs[0]);
        tensor_randomize(&parts, 0, 0);
        element_set(&parts, 0, 1);
        op_check(state, &test);
        tensors_free();
    }
}

static void leading_axes_broadcast(void **state) {
    static const struct leading axes[][3] = {{{{3}}, {{0}}, {{0}}},
                                             {{{0}}, {{3}}, {{1}}},
                                             {{{2}}, {{2}}, {{2}}},
                                             {{{2, 1, 2}}, {{3, 1}}, {{2, 1, 1}}},
                                             {{{2, 1}}, {{2, 1, 2}}, {{1, 2, 1}}}};
    random_seed(7);
    for (size_t i = 0; i < COUNT_OF(axes) * COUNT_OF(ops); i++) {
        struct recipe recipe =
            random_recipe(ops[i / COUNT_OF(axes)], RANDOM_PICK(dtypes), random_int(1, 2), 1e-3);
        if (i % 2)
            recipe.points = 9; /* For direct sums. */
        recipe.source_axes = axes[i % COUNT_OF(axes)][0];
        recipe.points_axes = axes[i % COUNT_OF(axes)][1];
        recipe.frequencies_axes = axes[i % COUNT_OF(axes)][2];
        check_recipe(state, &recipe);
    }
}

static void large_transforms_are_shared_between_threads(void **state) {
    static const struct recipe recipes[] = {
        {"nufft", GPUD_C64, 2, {5, 6}, 70000, .tol = 1e-4},
        {"nufft", GPUD_C128, 2, {160, 37}, 3000, .tol = 1e-11},
        {"nufft", GPUD_C64, 3, {29, 16, 18}, 2000, .tol = 1e-5},
        {"nufft", GPUD_C128, 3, {1, 4099, 1}, 40, .tol = 1e-9},
        {"nufft", GPUD_C64, 2, {300, 400}, 30, .tol = 1e-3, .source_axes = {{3}}},
        {"nufft_grad", GPUD_C64, 2, {20, 21}, 3000, .tol = 1e-4, .source_axes = {{2}}}};
    random_seed(8);
    for (size_t i = 0; i < 2 * COUNT_OF(recipes); i++) {
        struct recipe recipe = recipes[i / 2];
        recipe.spreads = i % 2;
        check_recipe(state, &recipe);
    }
}

/* Sorted points keep only the low bits of their cells, so the long axis is each axis in turn. */
static void single_precision_holds_the_tolerance_on_long_axes(void **state) {
    static const int64_t shapes[][NUFFT_MAX_RANK] = {
        {30011}, {4000, 3}, {3, 4000}, {330, 340}, {1500, 2, 3}, {2, 1500, 3}, {3, 2, 1500}};
    random_seed(15);
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        const int64_t *shape = shapes[i / 2];
        struct recipe recipe = {"nufft",
                                GPUD_C64,
                                1 + !!shape[1] + !!shape[2],
                                {shape[0], shape[1], shape[2]},
                                120,
                                .tol = 1e-6,
                                .spreads = i % 2};
        check_recipe(state, &recipe);
    }
}

/* With a point or more for each cell, the CPU makes a polynomial of each cell. */
static void dense_lines_hold_every_tolerance(void **state) {
    random_seed(16);
    for (int trial = 0; trial < 56; trial++) {
        int digits = 1 + trial / 4;
        struct recipe recipe =
            random_recipe(trial % 4 < 2 ? "nufft" : ops[trial % 4 - 1],
                          digits > 7 ? GPUD_C128 : RANDOM_PICK(dtypes), 1, pow(10, -digits));
        recipe.spreads = trial % 4 == 1;
        recipe.shape[0] = random_int(40, 300);
        recipe.points = random_int(2, 4) * recipe.shape[0] + 100;
        check_recipe(state, &recipe);
    }
}

static void a_source_may_be_real(void **state) {
    random_seed(17);
    for (int trial = 0; trial < 8; trial++) {
        struct recipe recipe =
            random_recipe(ops[trial / 2], dtypes[trial % 2], 1 + trial % 2, 1e-4);
        recipe.scatter = UNIFORM;
        recipe.source_axes = (struct leading){{2}};
        struct op_case test = nufft_case(&recipe);
        test.inputs[0].dtype = real_dtype(recipe.dtype);
        op_check(state, &test);
        tensors_free();
    }
}

/* Far entries are among the points, the frequencies, or both. */
static void type3_takes_a_few_far_points_and_frequencies(void **state) {
    random_seed(18);
    for (int trial = 0; trial < 6; trial++) {
        int dimensions = 1 + trial % 3;
        struct recipe recipe = {"nufft_type3",
                                dtypes[trial % 2],
                                dimensions,
                                {20, 3, 2},
                                500,
                                450,
                                1e-3,
                                .is_backward = trial > 2,
                                .source_axes = {{trial ? 1 : 2, 1}},
                                .points_axes = {{trial == 1 ? 2 : 1}}};
        struct op_case test = nufft_case(&recipe);
        for (int input = 1; input <= 2; input++) {
            int64_t elements = gpud_tensor_elements(&test.inputs[input]);
            for (int far = trial / 2 == input ? 0 : 11; far > 0; far--)
                element_set(&test.inputs[input], random_int(0, elements - 1),
                            random_real(-3e4, 3e4));
        }
        op_check(state, &test);
        tensors_free();
    }
}

/* Added one by one in single precision, these would be wrong in the fourth digit. */
static void equal_terms_do_not_pile_up_rounding_errors(void **state) {
    random_seed(9);
    for (int dimensions = 1; dimensions <= 3; dimensions++) {
        struct recipe recipe = {
            "nufft", GPUD_C64,    dimensions,     {dimensions > 1 ? 6 : 24, 6, 5},
            40000,   .tol = 1e-6, .spreads = true};
        struct op_case test = nufft_case(&recipe);
        gpud_tensor parts = tensor_real_parts(&test.inputs[0]);
        tensor_randomize(&parts, 0.7, 0.7001);
        tensor_randomize(&test.inputs[1], -0.0101, -0.01);
        op_check(state, &test);
    }
}

static void empty_sums_are_zero(void **state) {
    const int64_t huge = INT64_C(1) << 40, shape[] = {16, 17};
    const gpud_attr type1[] = {ATTR_INTS("grid_shape", 2, shape),
                               ATTR_CHOICE("transform_type", "type_1")};
    gpud_tensor none = TENSOR(GPUD_F32, 0, 2), three = TENSOR(GPUD_F32, 3, 2);
    const struct op_case tests[] = {
        {"nufft", {TENSOR(GPUD_C64, 0), none}, {type1[0], type1[1]}},
        {"nufft", {TENSOR(GPUD_C64, 4, 0), three}},
        {"nufft", {TENSOR(GPUD_C64, 4, 4), TENSOR(GPUD_F32, huge, 0, 2)}},
        {"nufft", {TENSOR(GPUD_C64, huge, 0, 4, 4), three}},
        {"spread", {TENSOR(GPUD_C64, 2, 0), none}, {type1[0]}},
        {"interp", {TENSOR(GPUD_C64, 16, 16), none}},
        {"nufft_type3", {TENSOR(GPUD_C64, 0), none, three}},
        {"nufft_type3", {TENSOR(GPUD_C64, 3), three, none}},
        {"nufft_grad", {TENSOR(GPUD_C64, 4, 4), none, TENSOR(GPUD_C64, 0)}},
        {"nufft_grad", {TENSOR(GPUD_C64, 0, 4, 4), three, TENSOR(GPUD_C64, 0, 3)}}};
    for (size_t i = 0; i < COUNT_OF(tests); i++)
        op_check(state, &tests[i]);
    op_check_values(&tests[1], 0, (double[6]){0});
}

static void a_nan_stays_within_its_kernel(void **state) {
    random_seed(10);
    for (int trial = 0; trial < 12; trial++) {
        struct recipe recipe = {
            ops[1 + trial % 2], dtypes[trial / 6], 1 + trial % 3, {23, 14, 12}, 150, .tol = 1e-4};
        struct op_case test = nufft_case(&recipe);
        gpud_tensor parts = tensor_real_parts(&test.inputs[0]);
        element_set(&parts, 20, NAN);
        element_set(&parts, 21, NAN);
        test.rel_l2 = 0;
        test.atol = 1e-3;
        op_check(state, &test);
    }
}

/* Such points have no phase left, so only a constant has a known transform. */
static void any_finite_point_is_safe(void **state) {
    random_seed(11);
    for (int trial = 0; trial < 4; trial++) {
        struct recipe recipe = {"nufft",  dtypes[trial % 2],   2,
                                {20, 20}, trial < 2 ? 300 : 3, .tol = 1e-5};
        struct op_case test = nufft_case(&recipe);
        gpud_tensor parts = tensor_real_parts(&test.inputs[0]);
        memset(parts.data, 0, gpud_tensor_bytes(&parts));
        element_set(&parts, 2 * (10 * 20 + 10), 1);
        double largest = trial % 2 ? DBL_MAX : FLT_MAX;
        for (int64_t i = 0; i < 2 * recipe.points; i++)
            element_set(&test.inputs[1], i, (i % 3 ? 1 : -1) * pow(largest, 1 / (1 + i / 25.0)));
        op_check(state, &test);
    }
}

static void bad_coordinates_are_refused(void **state) {
    random_seed(12);
    for (size_t i = 0; i < 4 * COUNT_OF(ops); i++) {
        struct recipe recipe = {ops[i / 4],          dtypes[i % 2], 2,    {20, 20},
                                i % 4 < 2 ? 400 : 4, 400,           1e-4, .points_axes = {{2}}};
        if (!is_gridding(&recipe))
            recipe.shape[1] = i % 4 < 2 ? 1 : 20; /* Even a coordinate that nothing needs. */
        recipe.shape[0] = 200;
        struct op_case test = nufft_case(&recipe);
        element_set(&test.inputs[1], 4 * recipe.points - 1, NAN);
        op_check_refused(state, &test, "of points is nan; each must be finite");
        element_set(&test.inputs[1], 5, -INFINITY);
        op_check_refused(state, &test, "element 5 of points is -inf");
    }
    struct op_case type3 = {"nufft_type3",
                            {TENSOR(GPUD_C64, 3), TENSOR(GPUD_F32, 3, 1), TENSOR(GPUD_F32, 2, 1)}};
    element_set(&type3.inputs[2], 1, INFINITY);
    op_check_refused(state, &type3, "element 1 of frequencies is inf");
    struct op_case unused = {"nufft", {TENSOR(GPUD_C64, 0, 5), type3.inputs[2]}};
    op_check_refused(state, &unused, "element 1 of points is inf");
}

static void ranges_are_checked_on_request(void **state) {
    random_seed(13);
    for (int trial = 0; trial < 4; trial++) {
        struct recipe recipe = {"nufft", dtypes[trial % 2], 1, {64}, 500, .tol = 1e-4};
        struct op_case test = nufft_case(&recipe);
        bool is_strict = trial < 2;
        element_set(&test.inputs[1], 7, is_strict ? -M_PI : -3 * M_PI);
        test.attrs[2] = ATTR_CHOICE("points_range", is_strict ? "strict" : "extended");
        test.attrs[3] = ATTR_BOOL("check_points_range", true);
        op_check(state, &test);

        double bound = element_get(&test.inputs[1], 7);
        element_set(&test.inputs[1], 7,
                    trial % 2 ? nextafter(bound, -10) : nextafterf((float)bound, -10));
        test.attrs[3].value.integer = false;
        op_check(state, &test);
        test.attrs[3].value.integer = true;
        op_check_refused(state, &test, is_strict ? "from -pi to pi" : "from -3 pi to 3 pi");
        test.attrs[2].value.choice = "infinite";
        op_check(state, &test);
    }
}

static void type3_takes_any_extents_up_to_its_limit(void **state) {
    random_seed(14);
    struct recipe recipe = {"nufft_type3", GPUD_C128, 2, {30, 30}, 300, 300, 1e-9};
    for (int input = 1; input <= 2; input++) {
        struct op_case test = nufft_case(&recipe);
        tensor_randomize(&test.inputs[input], 2.5, 2.5);
        op_check(state, &test);
        tensor_randomize(&test.inputs[3 - input], 0, 0);
        op_check(state, &test);
        tensor_randomize(&test.inputs[input], -1e200, 1e200);
        tensor_randomize(&test.inputs[3 - input], -1e-199, 1e-199);
        op_check(state, &test);
    }
    recipe.points = recipe.frequencies = 50;
    recipe.shape[0] = recipe.shape[1] = 1000000;
    check_recipe(state, &recipe);
    recipe.points = recipe.frequencies = 4097;
    struct op_case test = nufft_case(&recipe);
    op_check_refused(state, &test, "cells; the most is 1073741824");
}

static void bad_requests_are_refused(void **state) {
    gpud_tensor grid = TENSOR(GPUD_C64, 14, 13), values = TENSOR(GPUD_C64, 5);
    gpud_tensor points = TENSOR(GPUD_F32, 5, 2), deep = points;
    deep.rank = GPUD_MAX_RANK;
    for (int axis = 0; axis < GPUD_MAX_RANK; axis++)
        deep.shape[axis] = axis == GPUD_MAX_RANK - 1 ? 3 : 1;
    const gpud_attr type1 = ATTR_CHOICE("transform_type", "type_1");
    const int64_t empty[] = {4, 0}, too_long[] = {1, (1 << 28) + 1}, cube[] = {2, 2, 2};
    const struct {
        struct op_case test;
        const char *part;
    } refusals[] = {
        {{"nufft", {grid, TENSOR(GPUD_F64, 5, 2)}}, "it must be float32"},
        {{"nufft", {grid, TENSOR(GPUD_F32, 5, 4)}}, "must be 1, 2 or 3 long"},
        {{"nufft", {grid, TENSOR(GPUD_F32, 5, 0)}}, "must be 1, 2 or 3 long"},
        {{"nufft", {values, points}}, "an axis for each of the 2 coordinates"},
        {{"nufft", {grid, points}, {ATTR_FLOAT("tol", 0)}}, "tol is 0; it must be above 0"},
        {{"nufft", {grid, TENSOR(GPUD_F32, 0, 1LL << 31, 2)}}, "at most 2147483647 points"},
        {{"nufft", {grid, TENSOR(GPUD_F32, 3, 5, 1)}}, "must broadcast"},
        {{"nufft", {grid, points}, {type1}}, "the number of points, 5"},
        {{"nufft", {values, points}, {type1}}, "grid_shape has 0 entries"},
        {{"nufft", {values, points}, {type1, ATTR_INTS("grid_shape", 2, empty)}}, "length 0"},
        {{"nufft", {values, points}, {type1, ATTR_INTS("grid_shape", 2, too_long)}}, "268435457"},
        {{"nufft", {TENSOR(GPUD_C64, 1), deep}, {type1, ATTR_INTS("grid_shape", 3, cube)}},
         "rank 33"},
        {{"interp", {grid, points}}, "length 13; each must be at least 14"},
        {{"spread", {values, points}}, "grid_shape"},
        {{"nufft_type3", {values, points, TENSOR(GPUD_F32, 5, 3)}}, "must be that of points"},
        {{"nufft_type3", {values, points, TENSOR(GPUD_F64, 5, 2)}}, "frequencies is float64"},
        {{"nufft_type3", {TENSOR(GPUD_C64, 2, 5), points, TENSOR(GPUD_F32, 3, 5, 2)}}, "broadcast"},
        {{"nufft_grad", {grid, points, grid}}, "like the target, complex64 [5]"},
        {{"nufft_grad", {grid, points, TENSOR(GPUD_C128, 5)}}, "grad_target is complex128"}};
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        op_check_refused(state, &refusals[i].test, refusals[i].part);
}

int main(void) {
    const struct CMUnitTest tests[] = {OP_TEST(reference_gives_known_transforms),
                                       OP_TEST(reference_gives_known_weights),
                                       OP_TEST(gradients_match_finite_differences),
                                       OP_TEST(nufft_holds_every_tolerance),
                                       OP_TEST(gridding_holds_every_tolerance),
                                       OP_TEST(gradients_hold_every_tolerance),
                                       OP_TEST(type3_holds_every_tolerance),
                                       OP_TEST(the_worst_mode_holds_the_tolerance),
                                       OP_TEST(leading_axes_broadcast),
                                       OP_TEST(large_transforms_are_shared_between_threads),
                                       OP_TEST(single_precision_holds_the_tolerance_on_long_axes),
                                       OP_TEST(dense_lines_hold_every_tolerance),
                                       ON_CPU_AND_GPU(a_source_may_be_real),
                                       ON_CPU_AND_GPU(type3_takes_a_few_far_points_and_frequencies),
                                       OP_TEST(equal_terms_do_not_pile_up_rounding_errors),
                                       OP_TEST(empty_sums_are_zero),
                                       OP_TEST(a_nan_stays_within_its_kernel),
                                       OP_TEST(any_finite_point_is_safe),
                                       OP_TEST(bad_coordinates_are_refused),
                                       OP_TEST(ranges_are_checked_on_request),
                                       OP_TEST(type3_takes_any_extents_up_to_its_limit),
                                       OP_TEST(bad_requests_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
