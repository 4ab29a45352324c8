#include <math.h>

#include "kernels/common/element.h"
#include "support/op_check.h"

#define INTS(name, ...) \
    ATTR_INTS(name, COUNT_OF(((int64_t[]){__VA_ARGS__})), ((int64_t[]){__VA_ARGS__}))

static const char *const modes[] = {"reflect", "constant",      "nearest",  "mirror",
                                    "wrap",    "grid-constant", "grid-wrap"};
static const struct {
    gpud_dtype dtype;
    const char *name;
} dtypes[] = {{GPUD_F32, "float32"}, {GPUD_F64, "float64"}, {GPUD_BOOL, "bool"},
              {GPUD_I8, "int8"},     {GPUD_U8, "uint8"},    {GPUD_I16, "int16"},
              {GPUD_U16, "uint16"},  {GPUD_I32, "int32"},   {GPUD_U32, "uint32"},
              {GPUD_I64, "int64"},   {GPUD_U64, "uint64"}};

static gpud_tensor vector_of(gpud_dtype dtype, int64_t count, const double *values) {
    gpud_tensor vector = TENSOR(dtype, count);
    tensor_assign(&vector, values);
    return vector;
}

static gpud_tensor randomized(gpud_tensor x) {
    tensor_randomize(&x, -100, 120);
    for (int64_t i = 0; x.dtype == GPUD_BOOL && i < gpud_tensor_elements(&x); i++)
        element_set(&x, i, random_int(0, 3) == 0);
    return x;
}

/* Weights for each of `count` sizes, whose magnitudes add up to 1. The second half is the first
 * times `symmetry`, unless that is 0. */
static gpud_tensor random_weights(const int64_t *sizes, uint32_t count, int symmetry) {
    int64_t total = 0;
    for (uint32_t i = 0; i < count; i++)
        total += sizes[i];
    gpud_tensor tensor = TENSOR(GPUD_F64, total);
    tensor_randomize(&tensor, 0.1, 1);
    double *weights = tensor.data;
    for (uint32_t i = 0; i < count; weights += sizes[i++]) {
        double sum = 0;
        for (int64_t k = 0; symmetry && k < sizes[i] / 2; k++)
            weights[sizes[i] - 1 - k] = symmetry * weights[k];
        for (int64_t k = 0; k < sizes[i]; k++)
            sum += fabs(weights[k]);
        for (int64_t k = 0; k < sizes[i]; k++)
            weights[k] /= sum;
    }
    return tensor;
}

static void each_mode_extends_an_axis(void **state) {
    static const double want[][4] = {{2, 1, 1, 2}, {9, 9, 1, 2}, {1, 1, 1, 2}, {3, 2, 1, 2},
                                     {3, 4, 1, 2}, {9, 9, 1, 2}, {3, 4, 1, 2}};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        struct op_case test = {
            "separable_filter",
            {vector_of(GPUD_F64, 4, (double[]){1, 2, 3, 4}),
             vector_of(GPUD_F64, 5, (double[]){1, 0, 0, 0, 0})},
            {INTS("sizes", 5), ATTR_CHOICE("mode", modes[i]), ATTR_FLOAT("cval", 9)}};
        op_check_values(&test, 0, want[i]);
        op_check(state, &test);
    }
}

static void each_kind_has_its_values(void **state) {
    static const char *const kinds[] = {"mean", "minimum", "maximum"};
    static const double want[][5] = {{6, 2, 0, -1, 0}, {3, -4, -4, -4, 0}, {8, 8, 3, 1, 1}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct op_case test = {"separable_filter",
                               {vector_of(GPUD_I16, 5, (double[]){8, 3, -4, 1, 0})},
                               {INTS("sizes", 3), ATTR_CHOICE("kind", kinds[i])}};
        op_check_values(&test, 0, want[i]);
        op_check(state, &test);
    }
}

static void integers_are_truncated_and_wrap_around(void **state) {
    gpud_tensor x =
        vector_of(GPUD_F64, 9, (double[]){-1.5, 0.9, 2.7, 300, 256, NAN, 1e10, 0x1.8p63, 1e30});
    struct op_case test = {"separable_filter",
                           {x, vector_of(GPUD_F64, 1, (double[]){1})},
                           {INTS("sizes", 1), ATTR_CHOICE("dtype", "uint8")}};
    op_check_values(&test, 0, (double[]){255, 0, 2, 44, 0, 0, 0, 0, 0});
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        test.attrs[1] = ATTR_CHOICE("dtype", dtypes[i].name);
        op_check(state, &test);
    }
}

static void nan_reaches_only_its_windows(void **state) {
    static const char *const kinds[] = {"mean", "minimum", "maximum"};
    for (int i = 0; i < 12; i++) {
        gpud_tensor x = TENSOR(i % 2 ? GPUD_F32 : GPUD_F64, 200);
        int64_t size = i < 6 ? 3 : 41;
        double want[200] = {0};
        element_set(&x, 90, NAN);
        for (int64_t k = -size / 2; k <= size / 2; k++)
            want[90 + k] = NAN;
        struct op_case test = {
            "separable_filter", {x}, {INTS("sizes", size), ATTR_CHOICE("kind", kinds[i % 3])}};
        op_check_values(&test, 0, want);
        op_check(state, &test);
    }
}

/* Small tensors of every dtype, with windows that are often longer than their axes. */
static void random_calls(void **state) {
    static const char *const kinds[] = {"correlate", "mean", "minimum", "maximum"};
    for (int i = 0; i < 264; i++) {
        int64_t shape[3], sizes[3], origins[3], axes[3];
        uint32_t rank = (uint32_t)random_int(1, 3), count = (uint32_t)random_int(1, rank);
        int64_t first_axis = random_int(0, 2);
        for (uint32_t k = 0; k < rank; k++) {
            shape[k] = random_int(1, rank == 1 ? 300 : rank == 2 ? 40 : 11);
            sizes[k] = random_int(1, random_int(0, 3) ? 9 : 90);
            origins[k] = random_int(-(sizes[k] / 2), (sizes[k] - 1) / 2);
            axes[k] = (first_axis + k) % rank - (i % 3 ? 0 : (int64_t)rank);
        }
        size_t from = (size_t)i % COUNT_OF(dtypes), to = from;
        if (i % 4 < 2 && random_int(0, 1))
            to = (size_t)random_int(0, COUNT_OF(dtypes) - 1);
        struct op_case test = {"separable_filter",
                               {randomized(tensor_new(dtypes[from].dtype, rank, shape))},
                               {ATTR_CHOICE("kind", kinds[i % 4]), ATTR_INTS("sizes", count, sizes),
                                ATTR_INTS("axes", count, axes),
                                ATTR_INTS("origins", count, origins),
                                ATTR_CHOICE("mode", RANDOM_PICK(modes)), ATTR_FLOAT("cval", 7.5),
                                ATTR_CHOICE("dtype", dtypes[to].name), ATTR_BOOL("precise", true)}};
        if (i % 4 == 0)
            test.inputs[1] = random_weights(sizes, count, (int)random_int(-1, 1));
        if (i % 4 == 1 && to < 2) /* A mean's terms are added in another order. */
            test.atol = to ? 1e-12 : 2e-5;
        op_check(state, &test);
        tensors_free();
    }
}

/* The GPU has other kernels for these. */
static void long_windows_of_every_dtype_and_mode(void **state) {
    static const int64_t size = 67;
    for (size_t i = 0; i < 6 * COUNT_OF(dtypes); i++) {
        struct op_case test = {
            "separable_filter",
            {randomized(TENSOR(dtypes[i % COUNT_OF(dtypes)].dtype, i % 5 ? 9 : 75, 2))},
            {ATTR_CHOICE("kind", i % 2 ? "mean" : "correlate"), ATTR_INTS("sizes", 1, &size),
             INTS("axes", 0), ATTR_CHOICE("mode", modes[i % COUNT_OF(modes)]),
             ATTR_BOOL("precise", true)}};
        if (i % 2 == 0)
            test.inputs[1] = random_weights(&size, 1, (int)(i % 3) - 1);
        else if (i % COUNT_OF(dtypes) < 2)
            test.atol = i % COUNT_OF(dtypes) ? 1e-12 : 2e-5;
        op_check(state, &test);
        tensors_free();
    }
}

/* Several tiles along each axis, and windows long enough for every method. */
static void many_tiles(void **state) {
    static const int64_t cases[][4] = {
        {1, 9000, 1, 5},   {1, 5000, 1, 1001}, {70, 60, 3, 13}, {1, 190, 140, 4}, {2, 170, 35, 37},
        {1, 20, 1100, 19}, {1, 2500, 3, 300},  {3, 5, 2, 2000}, {1, 140, 33, 65}, {1, 700, 36, 3}};
    static const char *const kinds[] = {"correlate", "mean", "minimum"};
    bool is_gpu = *state == &op_check_gpu;
    for (size_t i = 0; i < 3 * COUNT_OF(cases); i++) {
        const int64_t *shape = cases[i / 3], *size = shape + 3;
        if (is_gpu && i % 3 == 0 && *size > 100)
            continue; /* The same kernel as for 90 weights, and slow to simulate. */
        struct op_case test = {"separable_filter",
                               {randomized(tensor_new(i % 2 ? GPUD_I16 : GPUD_I8, 3, shape))},
                               {ATTR_CHOICE("kind", kinds[i % 3]), ATTR_INTS("sizes", 1, size),
                                INTS("axes", 1), ATTR_CHOICE("mode", RANDOM_PICK(modes))}};
        if (i % 3 == 0)
            test.inputs[1] = random_weights(size, 1, 1);
        op_check(state, &test);
        tensors_free();
    }
}

/* A pass whose tiles do not span their axis cannot overwrite its input. */
static void a_later_axis_in_several_tiles(void **state) {
    struct op_case test = {"separable_filter",
                           {randomized(TENSOR(GPUD_I16, 4, 4000))},
                           {ATTR_CHOICE("kind", "mean"), INTS("sizes", 3)}};
    op_check(state, &test);
}

static void check_smoothing(void **state, gpud_tensor x, uint32_t axis_bits, int64_t most_radius,
                            const char *mode) {
    int64_t axes[4], sizes[4];
    uint32_t count = 0;
    for (uint32_t axis = 0; axis < x.rank; axis++) {
        if (axis_bits >> axis & 1) {
            axes[count] = axis;
            sizes[count++] = 2 * random_int(0, most_radius) + 1;
        }
    }
    struct op_case test = {"separable_filter",
                           {randomized(x), random_weights(sizes, count, 1)},
                           {ATTR_INTS("sizes", count, sizes), ATTR_INTS("axes", count, axes),
                            ATTR_CHOICE("mode", mode), ATTR_FLOAT("cval", 30)},
                           .atol = 5e-5};
    op_check(state, &test);
    tensors_free();
}

static void float32_on_any_axes(void **state) {
    for (uint32_t i = 0; i < (*state == &op_check_gpu ? 15 : 120); i++) {
        int64_t last = i % 2 ? random_int(1, 4) : random_int(16, 70);
        gpud_tensor x = TENSOR(GPUD_F32, random_int(1, 5), random_int(1, 9),
                               random_int(1, i % 2 ? 30 : 7), last);
        check_smoothing(state, x, i % 15 + 1, 8, RANDOM_PICK(modes));
    }
}

/* These are cut into several tasks along Z, along Y and along X. */
static void float32_in_many_tasks(void **state) {
    for (size_t i = 0; i < 5; i++) {
        check_smoothing(state, TENSOR(GPUD_F32, 130, 20, 51), 7, 2, modes[i]);
        check_smoothing(state, TENSOR(GPUD_F32, 3, 37, 1000), 7, 3, modes[i]);
        check_smoothing(state, TENSOR(GPUD_F32, 5, 6, 2300), 7, 3, modes[i]);
        check_smoothing(state, TENSOR(GPUD_F32, 7, 1500, 3), 3, 7, modes[i]);
        check_smoothing(state, TENSOR(GPUD_F32, 90, 2100), 1, 3, modes[i]);
    }
}

static void a_constant_is_not_scaled_by_other_axes(void **state) {
    struct op_case test = {
        "separable_filter",
        {TENSOR(GPUD_F32, 3, 20), vector_of(GPUD_F64, 6, (double[]){1, 1, 1, 1, 2, 1})},
        {INTS("sizes", 3, 3), ATTR_CHOICE("mode", "constant"), ATTR_FLOAT("cval", 1)}};
    op_check(state, &test);
}

static void a_footprint_picks_its_elements(void **state) {
    struct op_case test = {"footprint_filter",
                           {vector_of(GPUD_I8, 5, (double[]){8, 3, -4, 1, 0}),
                            vector_of(GPUD_BOOL, 3, (double[]){1, 0, 1})},
                           {ATTR_CHOICE("kind", "maximum")}};
    op_check_values(&test, 0, (double[]){8, 8, 3, 0, 1});
    op_check(state, &test);
    test.inputs[1] = TENSOR(GPUD_BOOL, 3);
    op_check_values(&test, 0, (double[]){-128, -128, -128, -128, -128});
    op_check(state, &test);
}

static void random_footprints(void **state) {
    for (int i = 0; i < 88; i++) {
        int64_t shape[7], sizes[7], origins[7];
        uint32_t rank = i % 8 == 7 ? 7 : (uint32_t)random_int(1, 4);
        for (uint32_t k = 0; k < rank; k++) {
            static const int64_t longest[] = {0, 3000, 50, 12, 6, 0, 0, 2};
            shape[k] = random_int(rank == 7 && k == 0 ? 2 : 1, longest[rank]);
            sizes[k] = rank == 7 ? 2 : random_int(1, 3 + (rank < 3));
            origins[k] = random_int(-(sizes[k] / 2), (sizes[k] - 1) / 2);
        }
        gpud_tensor x = randomized(tensor_new(dtypes[i % 11].dtype, rank, shape));
        if (i % 11 < 2)
            element_set(&x, 0, NAN);
        struct op_case test = {"footprint_filter",
                               {x, randomized(tensor_new(GPUD_BOOL, rank, sizes))},
                               {ATTR_CHOICE("kind", i % 2 ? "minimum" : "maximum"),
                                ATTR_INTS("origins", rank, origins),
                                ATTR_CHOICE("mode", RANDOM_PICK(modes)), ATTR_FLOAT("cval", 7.5)}};
        op_check(state, &test);
        tensors_free();
    }
}

static void refuses_bad_arguments(void **state) {
    gpud_tensor x = TENSOR(GPUD_F32, 4, 5), weights = TENSOR(GPUD_F64, 3);
    gpud_attr mean = ATTR_CHOICE("kind", "mean"), three = INTS("sizes", 3);
    const char *separable = "separable_filter", *footprint = "footprint_filter";
    const struct {
        struct op_case test;
        const char *message;
    } cases[] = {
        {{separable, {x}, {three}}, "weights is missing"},
        {{separable, {x, weights}, {three, mean}}, "weights is given"},
        {{separable, {x, weights}, {INTS("sizes", 3, 3)}}, "must be [6], the sum of sizes"},
        {{separable, {x}, {INTS("sizes", 3, 3, 3), mean}}, "sizes has 3 entries"},
        {{separable, {x}, {INTS("sizes", 0), mean}}, "sizes has 0;"},
        {{separable, {x}, {three, mean, INTS("axes", 2)}}, "axes has 2;"},
        {{separable, {x}, {three, mean, INTS("axes", 1, -1)}}, "axis 1 twice"},
        {{separable, {x}, {three, mean, INTS("origins", 2)}}, "from -1 to 1"},
        {{separable, {x}, {three, ATTR_CHOICE("kind", "minimum"), ATTR_CHOICE("dtype", "int8")}},
         "dtype is int8"},
        {{footprint, {x, TENSOR(GPUD_BOOL, 3)}}, "x's rank, 2"},
        {{footprint, {x, TENSOR(GPUD_BOOL, 3, 2)}, {INTS("origins", 0, 1)}}, "from -1 to 0"},
        {{footprint,
          {TENSOR(GPUD_U8, 1, 1, 1, 1, 1, 1, 1, 1), TENSOR(GPUD_BOOL, 2, 2, 2, 2, 2, 2, 2, 2)}},
         "at most 7 axes"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        op_check_refused(state, &cases[i].test, cases[i].message);
}

int main(void) {
    const struct CMUnitTest tests[] = {ON_CPU_AND_GPU(each_mode_extends_an_axis),
                                       ON_CPU_AND_GPU(each_kind_has_its_values),
                                       ON_CPU_AND_GPU(integers_are_truncated_and_wrap_around),
                                       ON_CPU_AND_GPU(nan_reaches_only_its_windows),
                                       ON_CPU_AND_GPU(random_calls),
                                       ON_CPU_AND_GPU(long_windows_of_every_dtype_and_mode),
                                       ON_CPU_AND_GPU(many_tiles),
                                       OP_TEST(a_later_axis_in_several_tiles),
                                       ON_CPU_AND_GPU(float32_on_any_axes),
                                       OP_TEST(float32_in_many_tasks),
                                       OP_TEST(a_constant_is_not_scaled_by_other_axes),
                                       ON_CPU_AND_GPU(a_footprint_picks_its_elements),
                                       ON_CPU_AND_GPU(random_footprints),
                                       OP_TEST(refuses_bad_arguments)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
