/* Seeded cases for the NUFFT's operators, each with the error that the manual allows it. */
#ifndef GPUD_TESTS_NUFFT_CASES_H
#define GPUD_TESTS_NUFFT_CASES_H

#include <math.h>

#include "kernels/common/element.h"
#include "kernels/ops/nufft/layout.h"
#include "support/op_check.h"

enum scatter { UNIFORM, CLUSTERED, ON_NODES, AT_THE_ENDS, MANY_TURNS, SCATTERS };

/* The leading axes of an input, up to the first 0. */
struct leading {
    int64_t lengths[4];
};

/* A case points into its recipe. For type 3, `shape` is about the modes that its extents imply. */
struct recipe {
    const char *op;
    gpud_dtype dtype;
    int dimensions;
    int64_t shape[NUFFT_MAX_RANK], points, frequencies;
    double tol;
    bool spreads, is_backward;
    enum scatter scatter;
    struct leading source_axes, points_axes, frequencies_axes;
};

static inline gpud_dtype real_dtype(gpud_dtype dtype) {
    return dtype == GPUD_C64 ? GPUD_F32 : GPUD_F64;
}

static inline gpud_tensor batched_tensor(gpud_dtype dtype, const struct leading *leading, int rank,
                                         const int64_t *shape) {
    int64_t whole[GPUD_MAX_RANK];
    uint32_t count = 0;
    for (; count < COUNT_OF(leading->lengths) && leading->lengths[count]; count++)
        whole[count] = leading->lengths[count];
    memcpy(whole + count, shape, rank * sizeof *shape);
    return tensor_new(dtype, count + rank, whole);
}

static inline gpud_tensor with_random_values(gpud_tensor tensor) {
    gpud_tensor parts = tensor_real_parts(&tensor);
    tensor_randomize(&parts, -1, 1);
    return tensor;
}

static inline double random_coordinate(enum scatter scatter, int64_t length, double cluster) {
    switch (scatter) {
    case CLUSTERED:
        return cluster + random_real(-0.3, 0.3) / (double)length;
    case ON_NODES: /* And halfway between them. */
        return M_PI * (double)random_int(-length, length) / (double)length;
    case AT_THE_ENDS:
        return (random_int(0, 1) ? M_PI : -M_PI) * (1 - ldexp(1, -(int)random_int(4, 80)));
    case MANY_TURNS:
        return random_real(-40, 40);
    default:
        return random_real(-M_PI, M_PI);
    }
}

static inline gpud_tensor random_points(const struct recipe *recipe) {
    gpud_tensor points = batched_tensor(real_dtype(recipe->dtype), &recipe->points_axes, 2,
                                        (int64_t[]){recipe->points, recipe->dimensions});
    double cluster = random_real(-2.8, 2.8);
    for (int64_t i = 0, count = gpud_tensor_elements(&points); i < count; i++) {
        int64_t length = recipe->shape[i % recipe->dimensions];
        /* If all were at one place, the result would be one number, which might be near zero. */
        enum scatter scatter = i / recipe->dimensions % 8 ? recipe->scatter : UNIFORM;
        element_set(&points, i, random_coordinate(scatter, length, cluster));
    }
    return points;
}

/* Off centre, and one in eight at an extreme on every axis, where the error is greatest. */
static inline gpud_tensor random_frequencies(const struct recipe *recipe) {
    gpud_tensor tensor = batched_tensor(real_dtype(recipe->dtype), &recipe->frequencies_axes, 2,
                                        (int64_t[]){recipe->frequencies, recipe->dimensions});
    for (int64_t i = 0, count = gpud_tensor_elements(&tensor); i < count; i++) {
        double place = random_real(-1, 1), length = (double)recipe->shape[i % recipe->dimensions];
        if (i / recipe->dimensions % 8 == 0)
            place = copysign(1, place);
        element_set(&tensor, i, 0.4 * (length - 1) * (place + 0.25));
    }
    return tensor;
}

static inline bool is_gridding(const struct recipe *recipe) {
    return strcmp(recipe->op, "interp") == 0 || strcmp(recipe->op, "spread") == 0;
}

static inline double allowed_error(const struct recipe *recipe) {
    double longest = 16, epsilon = recipe->dtype == GPUD_C64 ? 0x1p-23 : 0x1p-52;
    for (int axis = 0; axis < recipe->dimensions; axis++)
        longest = fmax(longest, (double)recipe->shape[axis]);
    longest *= recipe->scatter == MANY_TURNS ? 40 / M_PI : 1;
    double rounding = 4 * epsilon * longest;
    if (recipe->dtype == GPUD_C64 && strcmp(recipe->op, "nufft_type3") != 0)
        rounding = 64 * epsilon + 0x1p-44 * longest;
    if (is_gridding(recipe))
        return pow(10, 1 - nufft_gridding_width(recipe->dtype, recipe->tol)) + rounding;
    return 5 * recipe->tol + rounding;
}

static inline struct op_case nufft_case(const struct recipe *recipe) {
    bool is_type3 = strcmp(recipe->op, "nufft_type3") == 0;
    bool spreads = recipe->spreads || strcmp(recipe->op, "spread") == 0;
    gpud_tensor source = spreads || is_type3 ? batched_tensor(recipe->dtype, &recipe->source_axes,
                                                              1, &recipe->points)
                                             : batched_tensor(recipe->dtype, &recipe->source_axes,
                                                              recipe->dimensions, recipe->shape);
    struct op_case test = {recipe->op,
                           {with_random_values(source), random_points(recipe)},
                           {ATTR_FLOAT("tol", recipe->tol)},
                           .rel_l2 = allowed_error(recipe)};
    gpud_attr *attr = &test.attrs[1];
    if (!is_gridding(recipe))
        *attr++ = ATTR_CHOICE("fft_direction", recipe->is_backward ? "backward" : "forward");
    if (is_type3) {
        test.inputs[2] = random_frequencies(recipe);
        return test;
    }
    if (spreads)
        *attr++ = ATTR_INTS("grid_shape", recipe->dimensions, recipe->shape);
    if (spreads && !is_gridding(recipe))
        *attr = ATTR_CHOICE("transform_type", "type_1");
    if (strcmp(recipe->op, "nufft_grad") == 0) {
        struct op_case forward = test;
        forward.op = "nufft";
        op_reference(&forward, &test.inputs[2]);
        with_random_values(test.inputs[2]);
    }
    return test;
}

/* A small transform of any type, with odd, prime and length-1 axes among its shapes. */
static inline struct recipe random_recipe(const char *op, gpud_dtype dtype, int dimensions,
                                          double tol) {
    static const int64_t longest[] = {150, 36, 15};
    struct recipe recipe = {op,
                            dtype,
                            dimensions,
                            .points = random_int(90, 260),
                            .frequencies = random_int(90, 260),
                            .tol = tol,
                            .is_backward = random_int(0, 1),
                            .scatter = (enum scatter)random_int(0, SCATTERS - 1)};
    recipe.spreads = !is_gridding(&recipe) && random_int(0, 1);
    int64_t shortest = is_gridding(&recipe) ? 2 * nufft_gridding_width(dtype, tol) : 6;
    for (int axis = 0; axis < dimensions; axis++)
        recipe.shape[axis] = shortest + random_int(0, longest[dimensions - 1]);
    if (!is_gridding(&recipe) && dimensions > 1 && random_int(0, 2) == 0)
        recipe.shape[random_int(0, dimensions - 1)] = random_int(1, 2);
    return recipe;
}

static inline void check_recipe(void **state, const struct recipe *recipe) {
    struct op_case test = nufft_case(recipe);
    op_check(state, &test);
    tensors_free();
}

#endif
