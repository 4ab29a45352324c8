#include "support/op_check.h"

#include "kernels/common/element.h"

#define OP "projective_transform"

static const char *const interpolations[] = {"nearest", "bilinear"};
static const char *const modes[] = {"constant", "reflect", "wrap", "nearest"};
static const gpud_dtype dtypes[] = {GPUD_U8,  GPUD_I32, GPUD_I64, GPUD_F16,
                                    GPUD_F32, GPUD_F64, GPUD_I16, GPUD_U16};

static gpud_tensor transform_of(const double *values) {
    gpud_tensor transform = TENSOR(GPUD_F32, 8);
    tensor_assign(&transform, values);
    return transform;
}

#define TRANSFORM(...) transform_of((double[8]){__VA_ARGS__})

static struct op_case case_of(gpud_tensor images, gpud_tensor transforms, const char *interpolation,
                              const char *mode, double fill, const int64_t *output_shape) {
    struct op_case test = {OP,
                           {images, transforms},
                           {ATTR_CHOICE("interpolation", interpolation),
                            ATTR_CHOICE("fill_mode", mode), ATTR_FLOAT("fill_value", fill)}};
    if (output_shape)
        test.attrs[3] = ATTR_INTS("output_shape", 2, output_shape);
    return test;
}

/* All paths choose the same taps and weights. So only blends that they do in float32, and the
 * reference in float64, may differ. Floats are taken to be at most 4 in size. */
static void check_to_rounding(void **state, struct op_case test) {
    const char *interpolation = test.attrs[0].value.choice;
    if (interpolation && strcmp(interpolation, "bilinear") == 0) {
        gpud_dtype dtype = test.inputs[0].dtype;
        test.atol = dtype == GPUD_U8 || dtype == GPUD_I16 || dtype == GPUD_U16 ? 1
                    : dtype == GPUD_F32 || dtype == GPUD_F16                   ? 1e-6
                                                                               : 0;
        test.rtol = dtype == GPUD_F16 ? 0x1p-10 : 0;
    }
    op_check(state, &test);
}

static gpud_tensor randomized(gpud_tensor images) {
    if (images.dtype == GPUD_U8)
        tensor_randomize(&images, 0, 256);
    else if (images.dtype == GPUD_I16 || images.dtype == GPUD_U16)
        tensor_randomize(&images, images.dtype == GPUD_I16 ? -40000 : -9000,
                         images.dtype == GPUD_I16 ? 40000 : 75000);
    else if (images.dtype == GPUD_I32 || images.dtype == GPUD_I64) /* Some saturate. */
        tensor_randomize(&images, images.dtype == GPUD_I32 ? -3e9 : -1e19,
                         images.dtype == GPUD_I32 ? 3e9 : 1e19);
    else
        tensor_randomize(&images, -4, 4);
    return images;
}

/* Turns and scales about a point near the middle, and tilts half of the time. */
static gpud_tensor random_transforms(int64_t count, int64_t height, int64_t width) {
    gpud_tensor transforms = TENSOR(GPUD_F32, count, 8);
    for (int64_t n = 0; n < count; n++) {
        double angle = random_int(0, 1) ? random_real(-0.3, 0.3) : random_real(-M_PI, M_PI);
        double scale = exp(random_real(-1.5, 1)), tilt = random_int(0, 1) ? random_real(0, 1) : 0;
        double c = scale * cos(angle), s = scale * sin(angle);
        double x = random_real(0.3, 0.7) * (double)width,
               y = random_real(0.3, 0.7) * (double)height;
        double t[] = {c,
                      -s,
                      x - c * x + s * y,
                      s,
                      c,
                      y - s * x - c * y,
                      tilt * random_real(-1, 1) / x,
                      tilt * random_real(-1, 1) / y};
        for (int i = 0; i < 8; i++)
            element_set(&transforms, 8 * n + i, t[i]);
    }
    return transforms;
}

/* Samples the row 10 20 40 at u = first, first + 1 and so on, nine times. */
static void check_row(const char *interpolation, const char *mode, double first,
                      const double *want) {
    struct op_case test = case_of(TENSOR(GPUD_F32, 1, 3), TRANSFORM(1, 0, first, 0, 1),
                                  interpolation, mode, 2, (int64_t[]){1, 9});
    tensor_assign(&test.inputs[0], (double[]){10, 20, 40});
    op_check_values(&test, 0, want);
}

static void nearest_breaks_ties_as_each_mode_says(void **state) {
    (void)state;
    check_row("nearest", "constant", -3.5, (double[]){2, 2, 2, 2, 20, 40, 2, 2, 2});
    check_row("nearest", "nearest", -3.5, (double[]){10, 10, 10, 10, 20, 40, 40, 40, 40});
    check_row("nearest", "reflect", -3.5, (double[]){40, 40, 20, 10, 20, 40, 40, 40, 20});
    check_row("nearest", "wrap", -3.5, (double[]){10, 20, 40, 10, 20, 40, 10, 20, 40});
}

static void bilinear_takes_taps_as_each_mode_says(void **state) {
    (void)state;
    check_row("bilinear", "constant", -3.75, (double[]){2, 2, 2, 4, 12.5, 25, 30.5, 2, 2});
    check_row("bilinear", "nearest", -3.75, (double[]){10, 10, 10, 10, 12.5, 25, 40, 40, 40});
    check_row("bilinear", "reflect", -3.75, (double[]){40, 35, 17.5, 10, 12.5, 25, 40, 35, 17.5});
    check_row("bilinear", "wrap", -3.75,
              (double[]){32.5, 12.5, 25, 32.5, 12.5, 25, 32.5, 12.5, 25});
}

static void every_dtype_and_channel_count_matches(void **state) {
    static const int64_t channel_counts[] = {1, 2, 3, 4, 5, 8, 16, 21, 67};
    random_seed(1);
    for (size_t i = 0; i < 2 * COUNT_OF(dtypes) * COUNT_OF(channel_counts); i++) {
        int64_t channels = channel_counts[i / 2 % COUNT_OF(channel_counts)];
        gpud_dtype dtype = dtypes[i / 2 / COUNT_OF(channel_counts)];
        /* Enlarges, so that whole vectors fall inside, and passes over all four corners. */
        check_to_rounding(state, case_of(randomized(TENSOR(dtype, 5, 19, channels)),
                                         TRANSFORM(0.41, 0.07, -2.2, -0.01, 0.85, -1.3),
                                         interpolations[i % 2], RANDOM_PICK(modes), 3,
                                         (int64_t[]){9, random_int(55, 70)}));
        tensors_free();
    }
}

/* The GPU has kernels for small pixels in outputs of some width, and others for the rest. Rows of
 * 80 pixels are whole packets. The identity reaches the last bytes of the last image. */
static void every_kernel_meets_every_mode(void **state) {
    static const int64_t channel_counts[] = {1, 3, 4, 8}, widths[] = {7, 80, 67};
    random_seed(20);
    for (size_t i = 0; i < 2 * COUNT_OF(dtypes) * COUNT_OF(channel_counts); i++) {
        int64_t channels = channel_counts[i / 2 % COUNT_OF(channel_counts)];
        gpud_dtype dtype = dtypes[i / 2 / COUNT_OF(channel_counts)];
        gpud_tensor images = randomized(TENSOR(dtype, 2, 3, random_int(1, 9), channels));
        for (size_t form = 0; form < 6; form++) {
            gpud_tensor transform = form < 2   ? TRANSFORM(1, 0, 0, 0, 1, 0)
                                    : form < 4 ? TRANSFORM(0.9, 0.2, -2, -0.1, 1.3, -1, -0.25)
                                               : TRANSFORM(1e9, 0, -3e9, 0, 2e9, -3e9);
            check_to_rounding(state, case_of(images, transform, interpolations[i % 2],
                                             modes[form < 4 ? form : form - 3], 3,
                                             (int64_t[]){4, widths[form % 2 * random_int(1, 2)]}));
        }
        tensors_free();
    }
}

/* The GPU's kernels for small pixels need an image with an interior. These images begin at odd
 * addresses, and the outputs are taller than a tile. */
static void small_pixels_match_inside_and_around_the_image(void **state) {
    static const int64_t channel_counts[] = {1, 3, 4};
    random_seed(21);
    for (size_t i = 0; i < 2 * COUNT_OF(dtypes) * COUNT_OF(channel_counts); i++) {
        int64_t channels = channel_counts[i / 2 % COUNT_OF(channel_counts)];
        gpud_dtype dtype = dtypes[i / 2 / COUNT_OF(channel_counts)];
        gpud_tensor images = randomized(TENSOR(dtype, 2, 5, 7, channels));
        for (size_t form = 0; form < 6; form++) {
            gpud_tensor transform = form < 4
                                        ? TRANSFORM(0.6, 0.1, -3, -0.1, 0.5, -2, form % 2 * 0.01)
                                        : TRANSFORM(1e9, 0, -3e9, 0, 2e9, -3e9);
            check_to_rounding(state, case_of(images, transform, interpolations[i % 2],
                                             modes[form < 4 ? form : form - 3], 3,
                                             (int64_t[]){form ? 5 : 70, form % 2 ? 32 : 19}));
        }
        tensors_free();
    }
}

static void random_cases_match(void **state) {
    random_seed(2);
    for (int round = 0; round < 150; round++) {
        int64_t batch = random_int(1, 3), height = random_int(1, 40), width = random_int(1, 70);
        int64_t shape[] = {random_int(1, 30), round % 4 ? random_int(1, 60) : random_int(1, 300)};
        gpud_tensor images = TENSOR(RANDOM_PICK(dtypes), batch, height, width, random_int(1, 5));
        gpud_tensor transforms = random_transforms(round % 3 ? batch : 1, height, width);
        check_to_rounding(state, case_of(randomized(images), transforms,
                                         RANDOM_PICK(interpolations), RANDOM_PICK(modes),
                                         random_real(-4, 4), round % 5 ? shape : NULL));
        tensors_free();
    }
}

static void large_images_match(void **state) {
    random_seed(3);
    for (int round = 0; round < 4; round++) {
        gpud_tensor images = TENSOR(round < 2 ? GPUD_U8 : GPUD_F32, 2, 140, 331, 3);
        check_to_rounding(state, case_of(randomized(images), random_transforms(2, 140, 331),
                                         interpolations[round % 2], modes[round], 1, NULL));
        tensors_free();
    }
}

/* On the GPU: blocks that take several images and passes, one column, and a block per pixel. */
static void extreme_shapes_match(void **state) {
    static const int64_t shapes[][4] = {{1030, 9, 17, 1}, {1, 3000, 1, 2}, {2, 2, 3, 1031}};
    random_seed(9);
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        gpud_tensor images = randomized(tensor_new(GPUD_U8, 4, shapes[i]));
        check_to_rounding(state, case_of(images, random_transforms(1, shapes[i][1], shapes[i][2]),
                                         interpolations[i == 2], "wrap", 0, NULL));
        tensors_free();
    }
}

/* In quarters of a pixel there are many ties, and every blend of integers is exact. */
static void ties_and_truncation_are_exact(void **state) {
    random_seed(4);
    for (size_t i = 0; i < 8 * COUNT_OF(modes); i++) {
        gpud_tensor images = TENSOR(GPUD_U8, random_int(1, 5), random_int(1, 9), 1 + i / 8);
        struct op_case test =
            case_of(randomized(images), TRANSFORM(0.25, 0.5, -20, 0, 0.5, -6),
                    interpolations[i % 2], modes[i / 2 % 4], 200, (int64_t[]){24, 140});
        op_check(state, &test);
        tensors_free();
    }
}

static void bilinear_keeps_integers_that_it_should(void **state) {
    random_seed(5);
    for (int64_t channels = 1; channels <= 5; channels++) {
        gpud_tensor images = randomized(TENSOR(GPUD_U8, 9, 50, channels)), output;
        struct op_case identity =
            case_of(images, TRANSFORM(1, 0, 0, 0, 1), "bilinear", "constant", 0, NULL);
        op_reference(&identity, &output);
        assert_memory_equal(output.data, images.data, gpud_tensor_bytes(&images));
        op_check(state, &identity);

        memset(images.data, 255, gpud_tensor_bytes(&images));
        struct op_case flat =
            case_of(images, random_transforms(1, 9, 50), "bilinear", "constant", 255, NULL);
        op_reference(&flat, &output);
        assert_memory_equal(output.data, images.data, gpud_tensor_bytes(&images));
        op_check(state, &flat);
    }
}

static void halves_round_away_from_zero_if_asked(void **state) {
    static const gpud_dtype integers[] = {GPUD_I8, GPUD_I16, GPUD_I32, GPUD_I64};
    for (size_t i = 0; i < COUNT_OF(integers); i++) {
        struct op_case test = case_of(TENSOR(integers[i], 1, 3), TRANSFORM(0.25, 0, 0, 0, 1),
                                      "bilinear", "nearest", 0, (int64_t[]){1, 8});
        tensor_assign(&test.inputs[0], (double[]){-3, -2, 7});
        op_check_values(&test, 0, (double[]){-3, -2, -2, -2, -2, 0, 2, 4});
        test.attrs[4] = ATTR_CHOICE("rounding", "nearest");
        op_check_values(&test, 0, (double[]){-3, -3, -3, -2, -2, 0, 3, 5});
        op_check(state, &test);
    }
}

/* In quarters of a pixel every blend of integers is exact, so no path may differ. */
static void every_kernel_rounds_to_the_nearest(void **state) {
    static const gpud_dtype integers[] = {GPUD_U8,  GPUD_I8,  GPUD_I16, GPUD_U16,
                                          GPUD_I32, GPUD_U32, GPUD_I64};
    random_seed(10);
    for (size_t i = 0; i < 5 * COUNT_OF(integers); i++) {
        gpud_tensor images = randomized(TENSOR(integers[i / 5], 4, 11, 1 + i % 5));
        struct op_case test = case_of(images, TRANSFORM(0.25, 0.5, -3, 0, 0.5, -1), "bilinear",
                                      RANDOM_PICK(modes), 100, (int64_t[]){9, 60});
        test.attrs[4] = ATTR_CHOICE("rounding", "nearest");
        op_check(state, &test);
        tensors_free();
    }
}

static void rounding_keeps_odd_numbers_above_2_to_the_52(void **state) {
    struct op_case test = case_of(TENSOR(GPUD_I64, 1, 2), TRANSFORM(1, 0, 0, 0, 1), "bilinear",
                                  "nearest", 0, (int64_t[]){1, 2});
    const double values[] = {0x1p52 + 1, -0x1p52 - 3};
    test.attrs[4] = ATTR_CHOICE("rounding", "nearest");
    tensor_assign(&test.inputs[0], values);
    op_check_values(&test, 0, values);
    op_check(state, &test);
}

static void planes_share_their_images_transform(void **state) {
    gpud_tensor transforms = TENSOR(GPUD_F32, 2, 8);
    tensor_assign(&transforms, (double[]){1, 0, 1, 0, 1, 0, 0, 0, 1, 0, -1, 0, 1, 0, 0, 0});
    struct op_case test = case_of(TENSOR(GPUD_U8, 2, 2, 1, 2), transforms, "nearest", "constant", 0,
                                  (int64_t[]){1, 2});
    test.attrs[4] = ATTR_CHOICE("data_format", "channels_first");
    tensor_assign(&test.inputs[0], (double[]){1, 2, 3, 4, 5, 6, 7, 8});
    op_check_values(&test, 0, (double[]){2, 0, 4, 0, 0, 5, 0, 7});

    random_seed(11);
    for (int round = 0; round < 24; round++) {
        int64_t shape[] = {3, random_int(1, 4), random_int(1, 20), random_int(1, 50)};
        uint32_t rank = 2 + round % 3;
        gpud_tensor images = tensor_new(RANDOM_PICK(dtypes), rank, shape + 4 - rank);
        test = case_of(
            randomized(images), random_transforms(round % 6 == 2 ? 3 : 1, shape[2], shape[3]),
            RANDOM_PICK(interpolations), RANDOM_PICK(modes), 2, (int64_t[]){7, random_int(1, 50)});
        test.attrs[4] = ATTR_CHOICE("data_format", "channels_first");
        check_to_rounding(state, test);
        tensors_free();
    }
}

/* The first column has u = 7, just past the last tap. */
static void beyond_the_image_is_exactly_the_fill_value(void **state) {
    static const double fills[] = {0.1, 1.9, 0.3, 3.7, 1e-45, 5e-324};
    for (size_t i = 0; i < 2 * COUNT_OF(fills); i++) {
        gpud_dtype dtype = i % 2 ? GPUD_F32 : GPUD_F64;
        struct op_case test = case_of(TENSOR(dtype, 7, 7), TRANSFORM(0.137, 0, 7, 0.011, 0.0713),
                                      "bilinear", "constant", fills[i / 2], (int64_t[]){90, 5});
        double want[90 * 5];
        for (size_t j = 0; j < COUNT_OF(want); j++)
            want[j] = dtype == GPUD_F32 ? (float)fills[i / 2] : fills[i / 2];
        op_check_values(&test, 0, want);
        op_check(state, &test);
    }
}

static void wild_coordinates_match(void **state) {
    static const double wild[] = {NAN,   INFINITY, -INFINITY, 3e38,   -3e38,       1e20,
                                  -1e19, 0x1p31,   -0x1p31,   0x1p24, -7e6,        5e8,
                                  -0.0,  -1e-30,   -0.25,     -0.5,   -0.49999997, 0.49999997};
    random_seed(6);
    for (size_t i = 0; i < 8 * 3 * COUNT_OF(wild); i++) {
        gpud_tensor transform = TRANSFORM(1, 0, 0, 0, 1);
        element_set(&transform, i / 8 % 3 ? random_int(0, 7) : 2, wild[i / 8 / 3]);
        gpud_tensor images = TENSOR(RANDOM_PICK(dtypes), random_int(1, 7), random_int(1, 23));
        check_to_rounding(state, case_of(randomized(images), transform, interpolations[i % 2],
                                         modes[i / 2 % 4], 2, (int64_t[]){3, 21}));
        tensors_free();
    }
}

static void special_values_match(void **state) {
    static const double special[] = {NAN, INFINITY, -INFINITY, -0.0};
    static const gpud_dtype floats[] = {GPUD_F16, GPUD_F32, GPUD_F64};
    random_seed(7);
    for (int round = 0; round < 96; round++) {
        gpud_tensor images = randomized(TENSOR(floats[round % 3], 6, 20, random_int(1, 5)));
        for (int i = 0; i < 12; i++)
            element_set(&images, random_int(0, gpud_tensor_elements(&images) - 1),
                        RANDOM_PICK(special));
        gpud_tensor transform = TRANSFORM(0.5, 0, -10, 0, 0.5, -2, 0, round % 5 ? 0 : -0.125);
        check_to_rounding(state,
                          case_of(images, transform, interpolations[round / 3 % 2],
                                  modes[round / 6 % 4], special[round / 24], (int64_t[]){20, 70}));
        tensors_free();
    }
}

static void a_tap_of_weight_zero_counts(void **state) {
    (void)state;
    struct op_case test =
        case_of(TENSOR(GPUD_F32, 1, 4), TRANSFORM(1, 0, 0, 0, 1), "bilinear", "nearest", 0, NULL);
    tensor_assign(&test.inputs[0], (double[]){1, 2, NAN, 4});
    op_check_values(&test, 0, (double[]){1, NAN, NAN, 4});
}

static void reference_divides_and_blends_both_axes(void **state) {
    (void)state;
    /* k is 1 and 2 in the first row, and 0 and 1 in the second. */
    struct op_case test = case_of(TENSOR(GPUD_F64, 2, 2), TRANSFORM(1, 0, 0, 0.5, 0, 0, 1, -1),
                                  "bilinear", "nearest", -1, NULL);
    tensor_assign(&test.inputs[0], (double[]){8, 16, 32, 64});
    op_check_values(&test, 0, (double[]){8, 21, -1, 40});
}

static void images_without_pixels_give_the_saturated_fill(void **state) {
    static const struct {
        gpud_dtype dtype;
        double fill, want;
    } fills[] = {{GPUD_U8, 300, 255},  {GPUD_U8, -3, 0},
                 {GPUD_I32, -7.9, -7}, {GPUD_I32, INFINITY, INT32_MAX},
                 {GPUD_I64, NAN, 0},   {GPUD_F16, 1e6, INFINITY},
                 {GPUD_F32, 0.5, 0.5}, {GPUD_F64, -INFINITY, -INFINITY}};
    for (size_t i = 0; i < COUNT_OF(fills); i++) {
        struct op_case test =
            case_of(TENSOR(fills[i].dtype, i % 2, 1 - i % 2), TRANSFORM(1, 0, 0, 0, 1), "bilinear",
                    modes[i % 4], fills[i].fill, (int64_t[]){1, 3});
        op_check_values(&test, 0, (double[]){fills[i].want, fills[i].want, fills[i].want});
        op_check(state, &test);
    }
}

static void empty_outputs_return_at_once(void **state) {
    int64_t huge = INT64_C(1) << 25;
    gpud_tensor empty[] = {TENSOR(GPUD_U8, 0, huge, huge, 3), TENSOR(GPUD_U8, huge, huge, 0),
                           TENSOR(GPUD_F32, huge, huge, 0, 1)};
    for (size_t i = 0; i < COUNT_OF(empty); i++)
        op_check(state, &(struct op_case){OP, {empty[i], TRANSFORM(1, 0, 0, 0, 1)}});
}

/* Looks at the far corner of images whose other pages are never touched. A GPU gets a copy of every
 * page, so it takes only the smallest. */
static void long_axes_and_large_offsets_match(void **state) {
    static const int64_t shapes[][3] = {
        {1, (1 << 24) + 37, 1}, {(1 << 24) + 37, 2, 3},         {30000, 30001, 3},
        {40000, 40001, 3},      {1, (INT64_C(1) << 31) + 5, 1}, {(INT64_C(1) << 31) + 5, 1, 1}};
    random_seed(8);
    for (size_t i = 0; i < (*state == &op_check_gpu ? 1 : COUNT_OF(shapes)); i++) {
        int64_t height = shapes[i][0], width = shapes[i][1], channels = shapes[i][2];
        gpud_tensor images = TENSOR(GPUD_U8, height, width, channels);
        uint8_t *end = (uint8_t *)images.data + gpud_tensor_bytes(&images);
        for (int64_t row = 0; row < height && row < 300; row++) {
            for (int64_t at = 1; at <= width * channels && at <= 900; at++)
                end[-row * width * channels - at] = (uint8_t)random_bits();
        }
        gpud_tensor transform = TRANSFORM(1.25, 0, (double)width - 140, 0, 7.5,
                                          height > 1 ? (double)height - 140 : -15);
        for (size_t j = 0; j < 2 * COUNT_OF(modes); j++)
            check_to_rounding(state, case_of(images, transform, interpolations[j % 2], modes[j / 2],
                                             9, (int64_t[]){40, 240}));
        tensors_free();
    }
}

static void refuses_bad_requests(void **state) {
    gpud_tensor batch = TENSOR(GPUD_F32, 3, 4, 5, 1), image = TENSOR(GPUD_F32, 3, 4, 5);
    gpud_tensor transform = TENSOR(GPUD_F32, 8);
    const struct {
        struct op_case test;
        const char *part;
    } refusals[] = {
        {{OP, {batch, TENSOR(GPUD_F32, 9)}}, "shape [9]; its last axis must be 8"},
        {{OP, {batch, TENSOR(GPUD_F32, 2, 8)}}, "transforms has shape [2, 8]"},
        {{OP, {image, TENSOR(GPUD_F32, 3, 8)}}, "[3, 4, 5] holds 1"},
        {{OP, {batch, TENSOR(GPUD_F64, 8)}}, "float64"},
        {{OP, {TENSOR(GPUD_U64, 4, 5), transform}}, "uint64"},
        {{OP, {TENSOR(GPUD_U8, 4), transform}}, "rank"},
        {{OP, {batch, transform}, {ATTR_CHOICE("fill_mode", "mirror")}}, "mirror"},
        {{OP, {batch, transform}, {ATTR_INT("output_shape", 4)}}, "output_shape has length 1"},
        {case_of(batch, transform, "nearest", "wrap", 0, (int64_t[]){0, 4}), "output_shape is 0,4"},
        {case_of(batch, transform, "nearest", "wrap", 0, (int64_t[]){4, -1}), "is 4,-1"}};
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        op_check_refused(state, &refusals[i].test, refusals[i].part);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OP_TEST(nearest_breaks_ties_as_each_mode_says),
        OP_TEST(bilinear_takes_taps_as_each_mode_says),
        OP_TEST(a_tap_of_weight_zero_counts),
        OP_TEST(reference_divides_and_blends_both_axes),
        ON_CPU_AND_GPU(every_dtype_and_channel_count_matches),
        ON_CPU_AND_GPU(every_kernel_meets_every_mode),
        ON_CPU_AND_GPU(small_pixels_match_inside_and_around_the_image),
        ON_CPU_AND_GPU(random_cases_match),
        ON_CPU_AND_GPU(large_images_match),
        ON_CPU_AND_GPU(extreme_shapes_match),
        ON_CPU_AND_GPU(ties_and_truncation_are_exact),
        ON_CPU_AND_GPU(bilinear_keeps_integers_that_it_should),
        ON_CPU_AND_GPU(halves_round_away_from_zero_if_asked),
        ON_CPU_AND_GPU(every_kernel_rounds_to_the_nearest),
        ON_CPU_AND_GPU(rounding_keeps_odd_numbers_above_2_to_the_52),
        ON_CPU_AND_GPU(planes_share_their_images_transform),
        ON_CPU_AND_GPU(beyond_the_image_is_exactly_the_fill_value),
        ON_CPU_AND_GPU(wild_coordinates_match),
        ON_CPU_AND_GPU(special_values_match),
        ON_CPU_AND_GPU(images_without_pixels_give_the_saturated_fill),
        ON_CPU_AND_GPU(empty_outputs_return_at_once),
        ON_CPU_AND_GPU(long_axes_and_large_offsets_match),
        OP_TEST(refuses_bad_requests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
