#include "support/gradient_check.h"

static const gpud_dtype dtypes[] = {GPUD_F16, GPUD_F32, GPUD_F64};

enum { DATA, WARP, GRAD_OUTPUT };

struct sizes {
    int64_t images, height, width, channels, points;
};

static void set_point(const struct op_case *test, int64_t point, double x, double y) {
    element_set(&test->inputs[WARP], 2 * point, x);
    element_set(&test->inputs[WARP], 2 * point + 1, y);
}

/* A call of the gradient, with points all over the image and a little beyond. */
static struct op_case random_case(gpud_dtype dtype, struct sizes n) {
    struct op_case test = {"resampler_grad"};
    test.inputs[DATA] = TENSOR(dtype, n.images, n.height, n.width, n.channels);
    test.inputs[WARP] = TENSOR(dtype, n.images, n.points, 2);
    test.inputs[GRAD_OUTPUT] = TENSOR(dtype, n.images, n.points, n.channels);
    tensor_randomize(&test.inputs[DATA], -1, 1);
    tensor_randomize(&test.inputs[GRAD_OUTPUT], -1, 1);
    for (int64_t point = 0; point < n.images * n.points; point++)
        set_point(&test, point, random_real(-1.5, (double)n.width + 0.5),
                  random_real(-1.5, (double)n.height + 0.5));
    double terms =
        (double)n.points / fmax((double)n.height * (double)n.width, 1) * 4 + (double)n.channels;
    test.atol = (dtype == GPUD_F64 ? 4e-15 : 1e-6) * sqrt(terms);
    test.rtol = dtype == GPUD_F16 ? 0x1p-10 : dtype == GPUD_F32 ? 2e-6 : 2e-14;
    return test;
}

static struct op_case forward_of(struct op_case test) {
    test.op = "resampler";
    test.inputs[GRAD_OUTPUT].dtype = 0;
    return test;
}

static void check_both(void **state, struct op_case test) {
    struct op_case forward = forward_of(test);
    op_check(state, &forward);
    op_check(state, &test);
    tensors_free();
}

static void the_reference_gives_known_values(void **state) {
    (void)state;
    struct op_case test = random_case(GPUD_F32, (struct sizes){1, 2, 2, 1, 6});
    tensor_assign(&test.inputs[DATA], (double[]){4, 8, 16, 32});
    /* Inside; on a pixel; half outside; on the last pixel; and two that are out of range. */
    tensor_assign(&test.inputs[WARP], (double[]){0.25, 0.5, 0, 0, -0.5, 1, 1, 1, -1, 0, 0, NAN});
    tensor_assign(&test.inputs[GRAD_OUTPUT], (double[]){8, 1, 2, -1, NAN, INFINITY});
    struct op_case forward = forward_of(test);
    op_check_values(&forward, 0, (double[]){12.5, 4, 8, 32, 0, 0});
    op_check_values(&test, 0, (double[]){4, 1, 4, 0});
    op_check_values(&test, 1, (double[]){80, 120, 4, 12, 32, -16, 32, 32, 0, 0, 0, 0});
}

static void gradients_match_finite_differences(void **state) {
    (void)state;
    random_seed(1);
    for (int round = 0; round < 6; round++) {
        struct sizes n = {random_int(1, 2), random_int(1, 5), random_int(1, 5), random_int(1, 5),
                          12};
        struct op_case test = random_case(GPUD_F64, n);
        for (int64_t i = 0; i < 2 * n.images * n.points; i++) /* Slopes jump at the integers. */
            element_set(&test.inputs[WARP], i,
                        floor(element_get(&test.inputs[WARP], i)) + random_real(0.01, 0.99));
        struct op_case forward = forward_of(test);
        gpud_tensor gradients[CASE_OPERANDS];
        op_reference(&test, gradients);
        const gpud_tensor *incoming = &test.inputs[GRAD_OUTPUT];
        gradient_check(&forward, DATA, incoming, &gradients[0], 0x1p-8, 1e-10);
        gradient_check(&forward, WARP, incoming, &gradients[1], 0x1p-8, 1e-10);
        tensors_free();
    }
}

static void every_channel_count_matches_the_reference(void **state) {
    random_seed(2);
    for (size_t type = 0; type < COUNT_OF(dtypes); type++) {
        for (int64_t channels = 1; channels <= 72; channels += channels < 18 ? 1 : 9) {
            struct sizes n = {random_int(1, 3), random_int(1, 7), random_int(1, 7), channels,
                              random_int(1, 70)};
            check_both(state, random_case(dtypes[type], n));
        }
    }
}

/* These reach several bands, several slices, and more images than threads. */
static void large_shapes_match_the_reference(void **state) {
    random_seed(3);
    static const struct sizes shapes[] = {{1, 61, 67, 24, 5000},  {1, 1, 1999, 3, 12000},
                                          {1, 1999, 1, 1, 12000}, {2, 5, 3, 2, 13001},
                                          {700, 3, 2, 17, 9},     {1, 2, 2, 3001, 90}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        for (size_t type = 0; type < COUNT_OF(dtypes); type++) {
            struct sizes n = shapes[i];
            n.points /= *state == &op_check_gpu ? 4 : 1;
            if (*state == &op_check_cpu || type == i % 3)
                check_both(state, random_case(dtypes[type], n));
        }
    }
}

/* Unlike scattered points, these reach the pixels in order, and leave some of them untouched. */
static void smooth_flows_match_the_reference(void **state) {
    random_seed(4);
    int64_t side = *state == &op_check_gpu ? 24 : 96;
    for (int round = 0; round < 6; round++) {
        struct sizes n = {1, side + random_int(0, 9), side + random_int(0, 9), random_int(1, 20),
                          side * side};
        struct op_case test = random_case(dtypes[round % 3], n);
        double scale = random_real(0.7, 1.3), slant = random_real(-0.2, 0.2);
        for (int64_t point = 0; point < n.points; point++) {
            double x = (double)(point % side), y = floor((double)point / (double)side);
            set_point(&test, point, scale * x + slant * y, scale * y - slant * x);
        }
        check_both(state, test);
    }
}

/* The GPU takes such points in tiles, which here overhang the rows and straddle the images. */
static void points_may_form_a_picture(void **state) {
    random_seed(20);
    static const int64_t channel_counts[] = {3, 40, 7};
    for (size_t type = 0; type < COUNT_OF(dtypes); type++) {
        int64_t rows = random_int(17, 19), columns = 300 / (type == 1 ? 10 : channel_counts[type]);
        struct sizes n = {2, 9, 11, channel_counts[type], rows * columns};
        struct op_case test = random_case(dtypes[type], n);
        gpud_tensor *warp = &test.inputs[WARP];
        *warp = (gpud_tensor){warp->data, warp->dtype, 4, {2, rows, columns, 2}};
        test = forward_of(test);
        op_check(state, &test);
        tensors_free();
    }
}

/* Added one at a time in their own precision, these terms would drift or stall. */
static void one_point_throughout_is_summed_accurately(void **state) {
    random_seed(5);
    for (size_t type = 0; type < COUNT_OF(dtypes); type++) {
        struct sizes n = {1, 90, 80, 3, *state == &op_check_gpu ? 4200 : 50001};
        struct op_case test = random_case(dtypes[type], n);
        tensor_randomize(&test.inputs[WARP], 44.3, 44.3);
        tensor_randomize(&test.inputs[GRAD_OUTPUT], 0.1, 0.1);
        test.rtol = fmax(test.rtol, dtypes[type] == GPUD_F64 ? 2e-12 : 3e-5);
        check_both(state, test);
    }
}

static void edges_and_special_values_match_the_reference(void **state) {
    random_seed(6);
    static const double places[] = {
        NAN, -INFINITY,   -1e30,       -1, -1 + 0x1p-53, -0.5,   -1e-30,  -0.0, 1, 1.5,
        2,   3 - 0x1p-51, 2 - 0x1p-52, 3,  0x1p31,       0x1p63, INFINITY};
    static const double specials[] = {NAN, INFINITY, -INFINITY};
    const int64_t count = COUNT_OF(places);
    for (int round = 0; round < 12; round++) {
        struct op_case test =
            random_case(dtypes[round % 3], (struct sizes){1, 3, 3, 1 + round, count * count});
        for (int64_t point = 0; point < count * count; point++)
            set_point(&test, point, places[point % count], places[point / count]);
        element_set(&test.inputs[GRAD_OUTPUT], 0, RANDOM_PICK(specials)); /* Out of range. */
        if (round % 2)
            element_set(&test.inputs[DATA], random_int(0, 8), NAN);
        check_both(state, test);
    }
}

/* A float cannot hold this width, and must still find the last columns. */
static void a_very_wide_image_is_addressed_exactly(void **state) {
    const int64_t width = (1 << 24) + 1;
    gpud_tensor data = TENSOR(GPUD_F32, 1, 1, width, 1);
    element_set(&data, width - 1, 7);
    struct op_case test = {"resampler", {data, TENSOR(GPUD_F32, 1, 2, 2)}};
    tensor_assign(&test.inputs[WARP], (double[]){0x1p24, 0, 0x1p24 + 2, 0});
    op_check_values(&test, 0, (double[]){7, 0});
    op_check(state, &test);
}

static void warp_may_have_any_rank(void **state) {
    random_seed(7);
    struct op_case test = random_case(GPUD_F32, (struct sizes){3, 4, 5, 6, 1});
    test.inputs[WARP] = TENSOR(GPUD_F32, 3, 2);
    test.inputs[GRAD_OUTPUT] = TENSOR(GPUD_F32, 3, 6);
    gpud_tensor outputs[CASE_OPERANDS];
    for (int round = 0; round < 2; round++) {
        tensor_randomize(&test.inputs[WARP], -1, 5);
        tensor_randomize(&test.inputs[GRAD_OUTPUT], -1, 1);
        struct op_case forward = forward_of(test);
        op_reference(&forward, outputs);
        assert_true(tensor_same_shape(&outputs[0], &test.inputs[GRAD_OUTPUT]));
        op_check(state, &forward);
        op_check(state, &test);
        test.inputs[WARP] = TENSOR(GPUD_F32, 3, 2, 1, 5, 2);
        test.inputs[GRAD_OUTPUT] = TENSOR(GPUD_F32, 3, 2, 1, 5, 6);
    }
}

static void empty_tensors_give_zeros_or_nothing(void **state) {
    random_seed(8);
    const int64_t huge = INT64_C(1) << 45;
    const struct sizes shapes[] = {{0, 4, 5, 3, 6},    {2, 0, 5, 3, 6},    {2, 4, 0, 3, 6},
                                   {2, 4, 5, 0, 6},    {2, 4, 5, 3, 0},    {huge, 0, 5, 3, 0},
                                   {2, huge, 0, 3, 6}, {2, 4, huge, 0, 6}, {0, 4, 5, 3, huge}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct op_case test = random_case(RANDOM_PICK(dtypes), shapes[i]);
        test.atol = 0;
        check_both(state, test);
    }
}

/* The same call, with its random values read as [B, C, ...]. */
static struct op_case with_channels_first(gpud_dtype dtype, struct sizes n) {
    struct op_case test = random_case(dtype, n);
    memcpy(test.inputs[DATA].shape + 1, (int64_t[]){n.channels, n.height, n.width},
           3 * sizeof(int64_t));
    memcpy(test.inputs[GRAD_OUTPUT].shape + 1, (int64_t[]){n.channels, n.points},
           2 * sizeof(int64_t));
    test.attrs[0] = ATTR_CHOICE("data_format", "channels_first");
    return test;
}

static void channels_may_come_first(void **state) {
    struct op_case test = with_channels_first(GPUD_F32, (struct sizes){1, 1, 3, 2, 2});
    tensor_assign(&test.inputs[DATA], (double[]){1, 2, 4, 10, 20, 40});
    tensor_assign(&test.inputs[WARP], (double[]){0.5, 0, 1.25, 0});
    tensor_assign(&test.inputs[GRAD_OUTPUT], (double[]){2, 4, 6, 8});
    struct op_case forward = forward_of(test);
    op_check_values(&forward, 0, (double[]){1.5, 2.5, 15, 25});
    op_check_values(&test, 0, (double[]){1, 4, 1, 3, 9, 2});

    static const struct sizes shapes[] = {{2, 3, 5, 1, 9}, {2, 17, 19, 3, 300}, {3, 5, 9, 37, 41},
                                          {0, 2, 2, 2, 2}, {2, 0, 2, 2, 2},     {2, 2, 2, 0, 2},
                                          {2, 2, 2, 2, 0}};
    random_seed(20);
    for (size_t i = 0; i < COUNT_OF(shapes) * COUNT_OF(dtypes); i++)
        check_both(state, with_channels_first(dtypes[i % 3], shapes[i / 3]));
}

static void mismatched_inputs_are_refused(void **state) {
    const struct op_case valid = random_case(GPUD_F32, (struct sizes){2, 4, 5, 3, 6});
    const struct {
        int input;
        gpud_tensor tensor;
        const char *message;
    } faults[] = {
        {WARP, TENSOR(GPUD_F64, 2, 6, 2), "warp is float64 and data is float32"},
        {WARP, TENSOR(GPUD_F32, 2, 6, 3), "warp has shape [2, 6, 3]; its last axis must be 2"},
        {WARP, TENSOR(GPUD_F32, 3, 6, 2), "its first axis must be 2, the batch size of data"},
        {WARP, TENSOR(GPUD_F32, 2), "warp"},
        {DATA, TENSOR(GPUD_F32, 2, 4, 5), "data"},
        {GRAD_OUTPUT, TENSOR(GPUD_F16, 2, 6, 3), "grad_output is float16"},
        {GRAD_OUTPUT, TENSOR(GPUD_F32, 2, 3, 2, 3), "shape of resampler's output, [2, 6, 3]"}};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        struct op_case test = valid;
        test.inputs[faults[i].input] = faults[i].tensor;
        op_check_refused(state, &test, faults[i].message);
        test = forward_of(test);
        if (faults[i].input != GRAD_OUTPUT)
            op_check_refused(state, &test, faults[i].message);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {OP_TEST(the_reference_gives_known_values),
                                       OP_TEST(gradients_match_finite_differences),
                                       ON_CPU_AND_GPU(every_channel_count_matches_the_reference),
                                       ON_CPU_AND_GPU(large_shapes_match_the_reference),
                                       ON_CPU_AND_GPU(smooth_flows_match_the_reference),
                                       ON_CPU_AND_GPU(points_may_form_a_picture),
                                       ON_CPU_AND_GPU(one_point_throughout_is_summed_accurately),
                                       ON_CPU_AND_GPU(edges_and_special_values_match_the_reference),
                                       ON_CPU_AND_GPU(a_very_wide_image_is_addressed_exactly),
                                       ON_CPU_AND_GPU(warp_may_have_any_rank),
                                       ON_CPU_AND_GPU(empty_tensors_give_zeros_or_nothing),
                                       ON_CPU_AND_GPU(channels_may_come_first),
                                       OP_TEST(mismatched_inputs_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
