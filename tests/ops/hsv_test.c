#include <float.h>

#include "kernels/common/element.h"
#include "kernels/ops/hsv/hsv.h"
#include "support/op_check.h"

static const gpud_dtype dtypes[] = {GPUD_U8, GPUD_F16, GPUD_F32, GPUD_F64};

/* The tolerances suit floats of at most 1 and scales of at most 2. */
static struct op_case case_for(gpud_tensor image, double hue, double saturation, double value) {
    struct op_case test = {"adjust_hsv_in_yiq",
                           {image},
                           {ATTR_FLOAT("delta_hue", hue),
                            ATTR_FLOAT("scale_saturation", saturation),
                            ATTR_FLOAT("scale_value", value)}};
    test.rtol = image.dtype == GPUD_F16 ? 0x1p-10 : 0;
    test.atol = image.dtype == GPUD_U8 ? 1 : image.dtype == GPUD_F64 ? 1e-14 : 3e-6;
    return test;
}

static gpud_tensor randomized(gpud_tensor image) {
    tensor_randomize(&image, image.dtype == GPUD_U8 ? 0 : -1, image.dtype == GPUD_U8 ? 256 : 1);
    return image;
}

static void check_random_attributes(void **state, gpud_tensor image) {
    double hue = random_real(-7, 7), saturation = random_real(-1, 2), value = random_real(0.3, 2);
    struct op_case test = case_for(image, hue, saturation, value);
    op_check(state, &test);
    tensors_free();
}

static void reference_gives_known_values(void **state) {
    (void)state;
    /* A quarter turn takes (I, Q) to (-Q, I). For red that is (-0.211, 0.596), and grey has none.
     */
    gpud_tensor image = TENSOR(GPUD_F64, 1, 2, 3);
    tensor_assign(&image, (double[]){1, 0, 0, 0.5, 0.5, 0.5});
    struct op_case test = case_for(image, M_PI / 2, 2, 3);
    op_check_values(&test, 0,
                    (double[]){3 * (0.299 - 0.422 * 0.95617069 + 1.192 * 0.62143257),
                               3 * (0.299 + 0.422 * 0.2726886 - 1.192 * 0.64681324),
                               3 * (0.299 + 0.422 * 1.103744 + 1.192 * 1.70062309), 1.5, 1.5, 1.5});

    /* Before clamping, red becomes 162.6, -91.2 and 713.3, and grey 100.2. */
    gpud_tensor bytes = TENSOR(GPUD_U8, 1, 2, 3);
    tensor_assign(&bytes, (double[]){255, 0, 0, 100, 100, 100});
    test = case_for(bytes, M_PI / 2, 2, 1);
    test.atol = 0;
    op_check_values(&test, 0, (double[]){162, 0, 255, 100, 100, 100});
}

static void random_shapes_match_the_reference(void **state) {
    random_seed(1);
    for (int round = 0; round < 120; round++) {
        int64_t shape[] = {random_int(1, 3), random_int(1, 4), random_int(0, 9), random_int(1, 70),
                           3};
        uint32_t rank = (uint32_t)random_int(3, 5);
        check_random_attributes(
            state, randomized(tensor_new(RANDOM_PICK(dtypes), rank, shape + 5 - rank)));
    }
    check_random_attributes(state, TENSOR(GPUD_F32, INT64_C(1) << 40, 0, 3));
}

/* On the CPU these reach the threads, and f64 the streaming stores; on the GPU, several blocks. */
static void large_images_match_the_reference(void **state) {
    random_seed(2);
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        int64_t bytes = *state == &op_check_gpu ? 3 * HSV_BLOCK_BYTES
                        : dtypes[i] == GPUD_F64 ? 8 << 20
                                                : 1 << 20;
        int64_t pixels = bytes / 3 / (int64_t)gpud_dtype_bytes(dtypes[i]) + random_int(1, 400);
        check_random_attributes(state, randomized(TENSOR(dtypes[i], 1, pixels, 3)));
    }
}

static void the_defaults_leave_bytes_as_they_are(void **state) {
    random_seed(3);
    struct op_case test = {"adjust_hsv_in_yiq", {randomized(TENSOR(GPUD_U8, 70, 70, 3))}};
    gpud_tensor output;
    op_reference(&test, &output);
    assert_memory_equal(output.data, test.inputs[0].data, gpud_tensor_bytes(&output));
    op_check(state, &test);
}

/* Rounding to nearest would move half of the bytes, and so give an error far above this. */
static void bytes_are_truncated(void **state) {
    random_seed(4);
    struct op_case test = case_for(randomized(TENSOR(GPUD_U8, 200, 200, 3)), 0.4, 1.2, 0.9);
    test.rel_l2 = 1e-4;
    op_check(state, &test);
}

static void huge_scales_saturate_bytes(void **state) {
    static const double scales[] = {1e8, -1e8, 1e40, DBL_MAX};
    gpud_tensor image = TENSOR(GPUD_U8, 4, 64, 3);
    for (int pixel = 0; pixel < 256; pixel++)
        element_set(&image, 3 * pixel + pixel % 3, pixel);
    for (size_t i = 0; i < COUNT_OF(scales); i++) {
        struct op_case test = case_for(image, 1, 2, scales[i]);
        test.atol = 0;
        op_check(state, &test);
    }
}

static void nan_stays_within_its_pixel(void **state) {
    random_seed(5);
    for (size_t i = 1; i < COUNT_OF(dtypes); i++) {
        gpud_tensor image = randomized(TENSOR(dtypes[i], 50, 50, 3));
        for (int64_t at = 0; at < gpud_tensor_elements(&image); at += 11)
            element_set(&image, at, NAN);
        check_random_attributes(state, image);
    }
}

static void refuses_what_it_does_not_define(void **state) {
    struct op_case test = case_for(TENSOR(GPUD_F32, 2, 3, 4), 0, 1, 1);
    op_check_refused(state, &test, "shape [2, 3, 4]; its last axis must be 3");
    test = case_for(TENSOR(GPUD_F32, 5, 3), 0, 1, 1);
    op_check_refused(state, &test, "rank");
    test = case_for(TENSOR(GPUD_I32, 1, 5, 3), 0, 1, 1);
    op_check_refused(state, &test, "int32");
    test = case_for(TENSOR(GPUD_F32, 1, 5, 3), INFINITY, 1, 1);
    op_check_refused(state, &test, "delta_hue");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OP_TEST(reference_gives_known_values),
        ON_CPU_AND_GPU(random_shapes_match_the_reference),
        ON_CPU_AND_GPU(large_images_match_the_reference),
        ON_CPU_AND_GPU(the_defaults_leave_bytes_as_they_are),
        ON_CPU_AND_GPU(bytes_are_truncated),
        ON_CPU_AND_GPU(huge_scales_saturate_bytes),
        ON_CPU_AND_GPU(nan_stays_within_its_pixel),
        OP_TEST(refuses_what_it_does_not_define),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
