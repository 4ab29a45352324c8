/* sense and sense_solve against their definitions, by each method. */
#include <math.h>

#include "kernels/common/element.h"
#include "support/op_check.h"

struct scan {
    gpud_dtype dtype;
    int64_t shape[3]; /* The last is 0 in 2D. */
    int64_t coils, points;
    int64_t batch; /* 0 for none. */
    bool has_weights;
};

static const gpud_dtype dtypes[] = {GPUD_C64, GPUD_C128};
static const char *const methods[] = {"toeplitz", "transforms"};

static gpud_tensor random_tensor(gpud_dtype dtype, int64_t first, uint32_t rank,
                                 const int64_t *rest, double least, double bound) {
    int64_t shape[4] = {first};
    memcpy(shape + (first != 0), rest, rank * sizeof *rest);
    gpud_tensor tensor = tensor_new(dtype, rank + (first != 0), shape);
    gpud_tensor parts = tensor_real_parts(&tensor);
    tensor_randomize(&parts, least, bound);
    return tensor;
}

static struct op_case scan_case(const char *op, const struct scan *scan, bool takes_samples,
                                const char *method) {
    gpud_dtype real = scan->dtype == GPUD_C64 ? GPUD_F32 : GPUD_F64;
    uint32_t rank = scan->shape[2] ? 3 : 2;
    double tol = scan->dtype == GPUD_C64 ? 1e-5 : 1e-11;
    int64_t samples[] = {scan->coils, scan->points}, points[] = {scan->points, rank};
    struct op_case test = {op,
                           {random_tensor(scan->dtype, scan->batch, takes_samples ? 2 : rank,
                                          takes_samples ? samples : scan->shape, -1, 1),
                            random_tensor(real, 0, 2, points, -9, 9),
                            random_tensor(scan->dtype, scan->coils, rank, scan->shape, -1, 1)},
                           {ATTR_FLOAT("tol", tol), ATTR_CHOICE("method", method)},
                           .rel_l2 = 3 * tol};
    if (scan->has_weights)
        test.inputs[3] = random_tensor(real, 0, 1, points, 0, 2);
    return test;
}

static void check_mode(void **state, const struct scan *scan, const char *mode,
                       const char *method) {
    struct op_case test = scan_case("sense", scan, !strcmp(mode, "adjoint"), method);
    test.attrs[2] = ATTR_CHOICE("mode", mode);
    op_check(state, &test);
    tensors_free();
}

static void gives_values_worked_out_by_hand(void **state) {
    gpud_tensor image = TENSOR(GPUD_C128, 1, 2), maps = TENSOR(GPUD_C128, 1, 1, 2);
    gpud_tensor points = TENSOR(GPUD_F64, 2, 2), weights = TENSOR(GPUD_F64, 2);
    memcpy(image.data, (double[]){1, 0, 2, 0}, 32);
    memcpy(maps.data, (double[]){3, 0, 0, 1}, 32);
    tensor_assign(&points, (double[]){0.7, 0, 0, M_PI / 2});
    tensor_assign(&weights, (double[]){1, 10});
    /* The pixels have the frequencies -1 and 0, and the coil sees 3 and 2i. */
    struct op_case test = {"sense", {image, points, maps, weights}, .atol = 1e-5};
    gpud_tensor samples;
    op_reference(&test, &samples);
    const double want[] = {3, 2, 0, 50};
    for (int i = 0; i < 4; i++)
        assert_float_equal(((const double *)samples.data)[i], want[i], 1e-9);
    op_check(state, &test);
}

/* Nine coils are more than a group. */
static void applies_each_mode(void **state) {
    static const char *const modes[] = {"forward", "adjoint", "normal"};
    for (size_t i = 0; i < 2 * COUNT_OF(modes); i++) {
        struct scan flat = {dtypes[i % 2], {13, 10}, 9, 150, 0, i < 3};
        struct scan solid = {dtypes[i % 2], {5, 4, 6}, 2, 100, 2, i >= 3};
        check_mode(state, &flat, modes[i / 2], "transforms");
        check_mode(state, &solid, modes[i / 2], "transforms");
    }
}

static void convolves_any_shape(void **state) {
    static const int64_t shapes[][3] = {{16, 16},  {13, 10},  {1, 7},    {9, 1},   {1, 1},
                                        {8, 8, 8}, {5, 6, 7}, {1, 9, 2}, {3, 1, 1}};
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        const int64_t *shape = shapes[i / 2];
        struct scan scan = {dtypes[i % 2],      {shape[0], shape[1], shape[2]},
                            1 + (int64_t)i % 3, 60,
                            i % 5 ? 0 : 2,      i % 4 < 3};
        check_mode(state, &scan, "normal", "toeplitz");
    }
}

/* The CPU pads to 32 times a product of radices. These lengths meet each radix on each axis, and
 * strips whose quarters take turns. */
static void convolves_with_each_radix(void **state) {
    static const int64_t lengths[] = {16, 23, 48, 63, 80, 96, 112, 128, 143, 160, 250, 530};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        int64_t n = lengths[i], shapes[][3] = {{n, 35}, {3, n}, {n, 2, 19}, {2, n, 9}};
        for (size_t k = 0; k < COUNT_OF(shapes); k++) {
            struct scan scan = {dtypes[(i + k) % 2], {0}, 2, 40, 0, true};
            memcpy(scan.shape, shapes[k], sizeof scan.shape);
            struct op_case test = scan_case("sense", &scan, false, "toeplitz");
            test.attrs[2] = ATTR_CHOICE("mode", "normal");
            op_check(state, &test);
            tensors_free();
        }
    }
}

/* op_check() also compares the bits that one and several threads give. */
static void shares_large_convolutions_among_threads(void **state) {
    check_mode(state, &(struct scan){GPUD_C64, {120, 100}, 7, 30, 0, true}, "normal", "toeplitz");
    check_mode(state, &(struct scan){GPUD_C128, {44, 40, 42}, 2, 20}, "normal", "toeplitz");
}

static struct op_case solver_case(const struct scan *scan, const char *method, int iterations) {
    struct op_case test = scan_case("sense_solve", scan, true, method);
    test.attrs[2] = ATTR_INT("iterations", iterations);
    test.attrs[3] = ATTR_FLOAT("damping", 200);
    test.rel_l2 *= 10;
    return test;
}

static void solves_by_conjugate_gradients(void **state) {
    for (size_t i = 0; i < 4; i++) {
        struct scan scans[] = {{dtypes[i % 2], {17, 18}, 3, 200, 0, true},
                               {dtypes[i % 2], {4, 5, 3}, 2, 80, 2}};
        for (size_t k = 0; k < COUNT_OF(scans); k++) {
            struct op_case test = solver_case(&scans[k], methods[i / 2], i == 3 && k ? 0 : 4);
            op_check(state, &test);
        }
    }
}

/* The second image's samples are zero, so it has nothing to solve. */
static void stops_each_image_at_its_tolerance(void **state) {
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        struct scan scan = {dtypes[i], {6, 5}, 2, 90, 2, true};
        struct op_case test = solver_case(&scan, "toeplitz", 20);
        gpud_tensor parts = tensor_real_parts(&test.inputs[0]);
        for (int64_t k = parts.shape[0] / 2; k < parts.shape[0]; k++)
            element_set(&parts, k, 0);
        test.attrs[4] = ATTR_FLOAT("rtol", 0.01);
        gpud_tensor outputs[2];
        op_reference(&test, outputs);
        int last = 0;
        while (last < 19 && element_get(&outputs[1], last) > 0.01)
            last++;
        assert_in_range(last, 1, 10);
        assert_true(element_get(&outputs[1], last) == element_get(&outputs[1], 19));
        assert_true(element_get(&outputs[1], 20) == 0);
        op_check(state, &test);
    }
}

static void stops_where_the_operator_is_zero_or_negative(void **state) {
    struct scan scan = {GPUD_C64, {4, 4}, 1, 30, 0, true};
    struct op_case test = scan_case("sense_solve", &scan, true, "auto");
    tensor_randomize(&test.inputs[3], -2, -1);
    op_check_values(&test, 1, (double[]){1, 1, 1, 1, 1, 1, 1, 1, 1, 1});
    op_check(state, &test);
}

static void empty_sums_are_zero(void **state) {
    for (int empty = 0; empty < 4; empty++) {
        int64_t batch = empty != 0, coils = empty != 1, count = empty != 2, rows = empty != 3;
        gpud_tensor points = TENSOR(GPUD_F32, count, 2), maps = TENSOR(GPUD_C64, coils, rows, 3);
        op_check(state,
                 &(struct op_case){"sense", {TENSOR(GPUD_C64, batch, rows, 3), points, maps}});
        op_check(state, &(struct op_case){"sense_solve",
                                          {TENSOR(GPUD_C64, batch, coils, count), points, maps}});
    }
}

static void refuses_bad_points_by_each_method(void **state) {
    for (size_t i = 0; i < 2 * COUNT_OF(methods); i++) {
        struct scan scan = {GPUD_C64, {i < 2 ? 20 : 2, 20}, 2, i < 2 ? 300 : 4, 0, true};
        struct op_case test = solver_case(&scan, methods[i % 2], 2);
        element_set(&test.inputs[1], 5, i % 2 ? NAN : INFINITY);
        op_check_refused(state, &test, "element 5 of points is");
    }
}

static void refuses_arguments_that_do_not_fit(void **state) {
    const struct {
        int input;
        gpud_tensor tensor;
        const char *message;
    } inputs[] = {
        {0, TENSOR(GPUD_C64, 2, 8), "its last axes must be the coils and the points, [2, 9]"},
        {0, TENSOR(GPUD_C128, 2, 9), "samples is complex128"},
        {1, TENSOR(GPUD_F64, 9, 2), "points is float64; with complex64 maps it must be float32"},
        {1, TENSOR(GPUD_F32, 9, 3), "its last axis must be 2 long"},
        {2, TENSOR(GPUD_C64, 2, 0, 65537), "an image's axes must be at most 65536"},
        {3, TENSOR(GPUD_F32, 8), "one element for each of the 9 points"},
        {3, TENSOR(GPUD_F64, 9), "weights is float64"}};
    const struct scan scan = {GPUD_C64, {4, 5}, 2, 9, 0, true};
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        struct op_case test = scan_case("sense_solve", &scan, true, "auto");
        test.inputs[inputs[i].input] = inputs[i].tensor;
        op_check_refused(state, &test, inputs[i].message);
    }
    const gpud_attr attrs[] = {ATTR_FLOAT("tol", 0), ATTR_INT("iterations", -1),
                               ATTR_FLOAT("damping", -1), ATTR_FLOAT("rtol", -1)};
    for (size_t i = 0; i < COUNT_OF(attrs); i++) {
        struct op_case test = scan_case("sense_solve", &scan, true, "auto");
        test.attrs[0] = attrs[i];
        op_check_refused(state, &test, attrs[i].name);
    }
    struct op_case test = scan_case("sense", &scan, true, "auto");
    op_check_refused(state, &test, "its last axes must be an image's, [4, 5]");
}

int main(void) {
    const struct CMUnitTest tests[] = {ON_CPU_AND_GPU(gives_values_worked_out_by_hand),
                                       ON_CPU_AND_GPU(applies_each_mode),
                                       ON_CPU_AND_GPU(convolves_any_shape),
                                       OP_TEST(convolves_with_each_radix),
                                       OP_TEST(shares_large_convolutions_among_threads),
                                       ON_CPU_AND_GPU(solves_by_conjugate_gradients),
                                       ON_CPU_AND_GPU(stops_each_image_at_its_tolerance),
                                       ON_CPU_AND_GPU(stops_where_the_operator_is_zero_or_negative),
                                       ON_CPU_AND_GPU(empty_sums_are_zero),
                                       ON_CPU_AND_GPU(refuses_bad_points_by_each_method),
                                       OP_TEST(refuses_arguments_that_do_not_fit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
