/* The dtypes that operators take beyond their first ones, on every path against the references.
 * tests/python/test_dtypes.py checks those against NumPy. */
#include <stdio.h>

#include "kernels/common/element.h"
#include "kernels/common/tensor.h"
#include "support/op_check.h"

#define BF16_ULP 0x1p-7

static gpud_tensor drawn(gpud_tensor tensor, double least, double bound) {
    tensor_randomize(&tensor, least, bound);
    return tensor;
}

static void check(void **state, struct op_case test) {
    op_check(state, &test);
    tensors_free();
}

static void bfloat16_rounds_once_to_nearest_even(void **state) {
    (void)state;
    for (uint16_t low = 0; low < 0x7f80; low++) {
        double value = bfloat16_to_float(low);
        double tie = (value + (low == 0x7f7f ? 0x1p128 : bfloat16_to_float(low + 1))) / 2;
        assert_int_equal(bfloat16_from_double(value), low);
        assert_int_equal(bfloat16_from_double(nextafter(tie, 0)), low);
        assert_int_equal(bfloat16_from_double(-nextafter(tie, 0)), low | 0x8000);
        assert_int_equal(bfloat16_from_double(tie), low + low % 2);
        assert_int_equal(bfloat16_from_double(nextafter(tie, INFINITY)), low + 1);
        assert_int_equal(bfloat16_from_double(-nextafter(tie, INFINITY)), (low + 1) | 0x8000);
    }
    assert_int_equal(bfloat16_from_double(1e300), 0x7f80);
    assert_int_equal(bfloat16_from_double(-1e-300), 0x8000);
    const uint32_t nans[] = {0x7f800001, 0x7fffffff, 0xffffffff};
    for (size_t i = 0; i < COUNT_OF(nans); i++) {
        float nan;
        memcpy(&nan, &nans[i], sizeof nan);
        assert_true(isnan(bfloat16_to_float(bfloat16_from_float(nan))));
    }
}

static void gelu_takes_every_bfloat16(void **state) {
    for (int form = 0; form < 4; form++) {
        gpud_tensor x = TENSOR(GPUD_BF16, 65536 + 37);
        for (int64_t i = 0; i < x.shape[0]; i++)
            ((uint16_t *)x.data)[i] = (uint16_t)(i * 251);
        struct op_case test = {"gelu", {x}, {ATTR_BOOL("approximate", form % 2)}, BF16_ULP, 3e-5};
        if (form >= 2) {
            test.op = "gelu_grad";
            test.inputs[0] = drawn(TENSOR(GPUD_BF16, x.shape[0]), -1, 1);
            test.inputs[1] = x;
        }
        check(state, test);
    }
}

static void warps_take_narrow_and_unsigned_dtypes(void **state) {
    static const struct {
        gpud_dtype dtype;
        double least, bound, atol;
    } kinds[] = {{GPUD_I16, -40000, 40000, 1}, {GPUD_U16, -9000, 75000, 1}, {GPUD_I8, -150, 150, 1},
                 {GPUD_U32, -1e9, 5e9, 0},     {GPUD_BF16, -4, 4, 1e-6},    {GPUD_BOOL, 0, 1, 0}};
    static const char *const modes[] = {"constant", "reflect", "wrap", "nearest"};
    static const int64_t channels[] = {1, 3, 2, 19};
    for (size_t round = 0; round < COUNT_OF(kinds) * 12; round++) {
        size_t kind = round / 12;
        gpud_dtype dtype = kinds[kind].dtype;
        int64_t width = round % 12 < 4 ? random_int(1, 9) : round % 2 ? 70 : 80;
        gpud_tensor images = drawn(TENSOR(dtype, 2, random_int(5, 20), width, channels[round % 4]),
                                   kinds[kind].least, kinds[kind].bound);
        for (int64_t i = 0; dtype == GPUD_BOOL && i < gpud_tensor_elements(&images); i++)
            element_set(&images, i, (double)random_int(0, 1));
        /* Fractions in 64ths keep a blend of booleans exact, even where it is 1/2. */
        gpud_tensor transform = TENSOR(GPUD_F32, 8);
        tensor_assign(&transform, (double[]){63. / 64, 5. / 64, (double)random_int(-200, 200) / 64,
                                             -3. / 64, 67. / 64, 0.25, 0, 0});
        if (dtype != GPUD_BOOL && round % 2)
            element_set(&transform, 6, 1e-3);
        bool is_bilinear = round % 12 < 9;
        check(state,
              (struct op_case){"projective_transform",
                               {images, transform},
                               {ATTR_CHOICE("interpolation", is_bilinear ? "bilinear" : "nearest"),
                                ATTR_CHOICE("fill_mode", modes[round % 3 ? random_int(0, 3) : 0]),
                                ATTR_FLOAT("fill_value", kinds[kind].least)},
                               is_bilinear && dtype == GPUD_BF16 ? BF16_ULP : 0,
                               is_bilinear ? kinds[kind].atol : 0});
    }
}

static void hsv_takes_uint16_and_bfloat16(void **state) {
    static const int64_t pixels[] = {1, 45, 4500};
    for (size_t i = 0; i < COUNT_OF(pixels); i++) {
        struct op_case test = {
            "adjust_hsv_in_yiq",
            {drawn(TENSOR(GPUD_U16, 1, pixels[i], 3), 0, 65536)},
            {ATTR_FLOAT("delta_hue", random_real(-3, 3)), ATTR_FLOAT("scale_value", 1.3)},
            .atol = 1};
        check(state, test);
        test.inputs[0] = drawn(TENSOR(GPUD_BF16, 1, pixels[i], 3), -1, 1);
        test.rtol = BF16_ULP;
        test.atol = 3e-6;
        check(state, test);
    }
    check(state, (struct op_case){"adjust_hsv_in_yiq",
                                  {drawn(TENSOR(GPUD_U16, 1, 99, 3), 100, 65536)},
                                  {ATTR_FLOAT("scale_value", 1e300)}});
}

static void bags_take_bfloat16_and_any_integer_indices(void **state) {
    /* Widths and lengths for each GPU kernel, and for each number of vectors in a CPU's strip. */
    static const int64_t shapes[][2] = {{64, 32}, {7, 5},  {24, 3},  {1, 300}, {8, 300}, {33, 2},
                                        {50, 2},  {70, 2}, {90, 2},  {110, 2}, {16, 40}, {1030, 3},
                                        {16, 1},  {8, 70}, {256, 9}, {128, 33}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        int64_t width = shapes[i][0], length = shapes[i][1], rows = length > 100 ? 3 : 120;
        struct op_case test = {"embedding_bag",
                               {drawn(TENSOR(integer_dtypes[i % 8], 5, length), 0, (double)rows),
                                drawn(TENSOR(GPUD_BF16, rows, width), -1, 1)},
                               {ATTR_CHOICE("combiner", "mean")},
                               BF16_ULP,
                               1e-4};
        op_check(state, &test);
        test.inputs[2] = drawn(TENSOR(GPUD_BF16, 5, length), -1, 1);
        test.attrs[0] = ATTR_CHOICE("combiner", "sum");
        op_check(state, &test);
        test.op = "embedding_bag_grad";
        test.inputs[3] = drawn(TENSOR(GPUD_BF16, 5, width), -1, 1);
        test.attrs[0] = ATTR_CHOICE("combiner", i % 2 ? "sum" : "mean");
        check(state, test);
    }
}

static void a_bad_index_is_shown_in_its_own_dtype(void **state) {
    static const char *const all_ones[] = {"-1", "255",        "-1", "65535",
                                           "-1", "4294967295", "-1", "18446744073709551615"};
    for (size_t i = 0; integer_dtypes[i]; i++) {
        gpud_tensor indices = TENSOR(integer_dtypes[i], 1, 2);
        size_t bytes = gpud_dtype_bytes(indices.dtype);
        memset((char *)indices.data + bytes, 0xff, bytes);
        char part[64];
        snprintf(part, sizeof part, "indices[0, 1] is %s;", all_ones[i]);
        op_check_refused(
            state, &(struct op_case){"embedding_bag", {indices, TENSOR(GPUD_BF16, 200, 2)}}, part);
        op_check_refused(
            state, &(struct op_case){"embedding_bag", {indices, TENSOR(GPUD_BF16, 200, 8)}}, part);
    }
}

/* Only the highest byte of an element is set, so none may be cut short or rounded. */
static gpud_tensor sparse_integers(gpud_tensor tensor) {
    int64_t bytes = (int64_t)gpud_dtype_bytes(tensor.dtype);
    for (int64_t i = 0; i < gpud_tensor_elements(&tensor); i++)
        ((uint8_t *)tensor.data)[i * bytes + bytes - 1] =
            random_int(0, 5) ? 0x7f + random_int(0, 1) : 0;
    return tensor;
}

static void masks_labels_and_tokens_take_any_integers(void **state) {
    static const gpud_dtype dtypes[] = {INTEGER_DTYPES, GPUD_BOOL, GPUD_BF16};
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        gpud_tensor image = sparse_integers(TENSOR(dtypes[i], 19, 45));
        op_check(state, &(struct op_case){"connected_components", {image}});
        if (dtypes[i] != GPUD_BF16) {
            op_check(state, &(struct op_case){"euclidean_distance_transform", {image}});
            op_check(state,
                     &(struct op_case){"euclidean_distance_transform", {TENSOR(dtypes[i], 0, 3)}});
        }
        if (dtypes[i] != GPUD_BF16 && dtypes[i] != GPUD_BOOL)
            check(state, (struct op_case){"skip_gram", {sparse_integers(TENSOR(dtypes[i], 100))}});
    }
    gpud_tensor special = TENSOR(GPUD_BF16, 1, 8);
    tensor_assign(&special, (double[]){NAN, NAN, INFINITY, INFINITY, -0.0, 0, 3e38, 3e38});
    check(state, (struct op_case){"connected_components", {special}});
}

static void resampler_takes_bfloat16(void **state) {
    struct op_case test = {
        "resampler",
        {drawn(TENSOR(GPUD_BF16, 2, 9, 11, 3), -1, 1), drawn(TENSOR(GPUD_BF16, 2, 70, 2), -2, 12)},
        .rtol = BF16_ULP,
        .atol = 2e-5};
    op_check(state, &test);
    test.op = "resampler_grad";
    test.inputs[2] = drawn(TENSOR(GPUD_BF16, 2, 70, 3), -1, 1);
    check(state, test);
}

static void correlation_takes_16_bit_floats(void **state) {
    for (int i = 0; i < 2; i++) {
        gpud_dtype dtype = i ? GPUD_BF16 : GPUD_F16;
        struct op_case test = {
            "correlation_cost",
            {drawn(TENSOR(dtype, 1, 5, 6, 7), -1, 1), drawn(TENSOR(dtype, 1, 5, 6, 7), -1, 1)},
            {ATTR_INT("kernel_size", 1), ATTR_INT("max_displacement", 1), ATTR_INT("stride_1", 1),
             ATTR_INT("stride_2", 1), ATTR_INT("pad", 1)},
            i ? BF16_ULP : 0x1p-10,
            2e-5};
        op_check(state, &test);
        test.op = "correlation_cost_grad";
        test.inputs[2] = drawn(TENSOR(dtype, 1, 5, 6, 9), -1, 1);
        op_check(state, &test);
        for (int input = 2; input > 0; input--) {
            test.inputs[input] = tensor_new(GPUD_F32, 4, test.inputs[input].shape);
            op_check_refused(state, &test,
                             input == 2 ? "grad_output is float32" : "input_b is float32");
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OP_TEST(bfloat16_rounds_once_to_nearest_even),
        ON_CPU_AND_GPU(gelu_takes_every_bfloat16),
        ON_CPU_AND_GPU(warps_take_narrow_and_unsigned_dtypes),
        ON_CPU_AND_GPU(hsv_takes_uint16_and_bfloat16),
        ON_CPU_AND_GPU(bags_take_bfloat16_and_any_integer_indices),
        ON_CPU_AND_GPU(a_bad_index_is_shown_in_its_own_dtype),
        ON_CPU_AND_GPU(masks_labels_and_tokens_take_any_integers),
        ON_CPU_AND_GPU(resampler_takes_bfloat16),
        ON_CPU_AND_GPU(correlation_takes_16_bit_floats),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
