/* The vector layer, on the instruction set that this file is compiled for. */
#include <float.h>

#include "base/machine.h"
#include "kernels/common/simd/maths.h"
#include "support/op_check.h"

enum { SIGN = 0x8000, HALF_INFINITY = 0x7c00 };

/* The definition of a half without its sign. Infinity counts as 65536, as it does in rounding. */
static float magnitude_of(int half) {
    int exponent = half >> 10, fraction = half & 0x3ff;
    return exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
}

static void assert_same(double got, double want) {
    if (isnan(want) ? !isnan(got) : got != want || !signbit(got) != !signbit(want))
        fail_msg("%a, not %a", got, want);
}

static void every_half_widens_exactly(void **state) {
    (void)state;
    for (int first = 0; first < 0x10000; first += LANES) {
        uint16_t halves[LANES];
        for (int lane = 0; lane < LANES; lane++)
            halves[lane] = (uint16_t)(first + lane);
        vf32 got = vf32_load_half(halves);
        for (int lane = 0; lane < LANES; lane++) {
            int half = halves[lane] & ~SIGN;
            float size = half < HALF_INFINITY    ? magnitude_of(half)
                         : half == HALF_INFINITY ? INFINITY
                                                 : NAN;
            float want = halves[lane] & SIGN ? -size : size;
            assert_same(got[lane], want);
            assert_same(half_to_float(halves[lane]), want);
        }
    }
}

/* Checks both signs, in alternate lanes. */
static void assert_rounds_to(float value, int half) {
    vf32 values = {0};
    for (int lane = 0; lane < LANES; lane++)
        values[lane] = lane % 2 ? -value : value;
    uint16_t got[LANES];
    vf32_store_half(got, values);
    for (int lane = 0; lane < LANES; lane++) {
        int want = lane % 2 ? half | SIGN : half, plain = half_from_double(values[lane]);
        if (got[lane] != want || plain != want)
            fail_msg("%a gives %#x and %#x, not %#x", values[lane], got[lane], plain, want);
    }
}

static void rounding_turns_at_every_midpoint_between_halves(void **state) {
    (void)state;
    random_seed(1);
    for (int half = 0; half < HALF_INFINITY; half++) {
        float low = magnitude_of(half), high = magnitude_of(half + 1), middle = (low + high) / 2;
        float below = nextafterf(middle, 0), above = nextafterf(middle, INFINITY);
        assert_rounds_to(low, half);
        assert_rounds_to(nextafterf(low, INFINITY), half);
        assert_rounds_to((float)random_real(low, below), half);
        assert_rounds_to(below, half);
        assert_rounds_to(middle, half + half % 2);
        assert_rounds_to(above, half + 1);
        assert_rounds_to((float)random_real(above, high), half + 1);
        assert_rounds_to(nextafterf(high, 0), half + 1);
        /* A double that went by way of a float would land on the midpoint. */
        assert_int_equal(half_from_double(nextafter((double)middle, 0)), half);
        assert_int_equal(half_from_double(nextafter((double)middle, INFINITY)), half + 1);
    }
}

static void values_beyond_halves_become_zero_infinity_or_nan(void **state) {
    (void)state;
    for (int exponent = -149; exponent < -25; exponent++)
        assert_rounds_to(ldexpf(1, exponent), 0);
    for (int exponent = 16; exponent <= 128; exponent++)
        assert_rounds_to(ldexpf(1, exponent), HALF_INFINITY);
    assert_rounds_to(FLT_MAX, HALF_INFINITY);
    assert_int_equal(half_from_double(-DBL_MAX), SIGN | HALF_INFINITY);
    for (int bit = 0; bit < 23; bit++) { /* A payload that a half has no bits for is still NaN. */
        vf32 nan = (vf32)vi32_splat(0x7f800000 | 1 << bit);
        uint16_t got[LANES];
        vf32_store_half(got, nan);
        assert_true((got[bit % LANES] & ~SIGN) > HALF_INFINITY);
        assert_true((half_from_double(nan[0]) & ~SIGN) > HALF_INFINITY);
    }
}

static void partial_accesses_stay_within_their_count(void **state) {
    (void)state;
    random_seed(2);
    for (int round = 0; round < 4 * (LANES + 1); round++) {
        int count = round / 4; /* Repeated, so that the guard page is met on both sides. */
        gpud_tensor from = TENSOR(GPUD_F32, count);
        tensor_randomize(&from, 1, 2);
        vf32 loaded = vf32_load_part(from.data, count), stored = vf32_splat(-1);
        vf32_store_part((float *)&stored, loaded, count);
        for (int lane = 0; lane < LANES; lane++) {
            assert_same(loaded[lane], lane < count ? ((float *)from.data)[lane] : 0);
            assert_same(stored[lane], lane < count ? loaded[lane] : -1);
        }
    }
}

static void comparisons_and_rounding_match_plain_c(void **state) {
    (void)state;
    static const float values[] = {
        0,    0.5f,  -0.5f,    1,         -1, 2.75f, -2.75f, 0x1p23f - 0.5f, 0.5f - 0x1p23f,
        3e9f, -3e9f, INFINITY, -INFINITY, NAN};
    random_seed(3);
    for (int round = 0; round < 500; round++) {
        vf32 a = {0}, b = {0};
        for (int lane = 0; lane < LANES; lane++)
            a[lane] = RANDOM_PICK(values), b[lane] = RANDOM_PICK(values);
        for (int lane = 0; lane < LANES; lane++) {
            assert_same(vf32_min(a, b)[lane], a[lane] < b[lane] ? a[lane] : b[lane]);
            assert_same(vf32_max(a, b)[lane], a[lane] > b[lane] ? a[lane] : b[lane]);
            assert_same(vf32_floor(a)[lane], floorf(a[lane]));
            assert_int_equal(vi32_mask_bits(a < b) >> lane & 1, a[lane] < b[lane]);
            assert_int_equal(vi32_mask_bits((vi32)a) >> lane & 1, signbit(a[lane]) != 0);
        }
    }
}

static void powers_of_two_are_within_their_stated_error(void **state) {
    (void)state;
    random_seed(4);
    for (int round = 0; round < 50000; round++) {
        float x = (float)random_real(-126, 127) / (round % 2 ? 1 : 128);
        double y = random_real(-1022, 1023) / (round % 2 ? 1 : 1024);
        assert_true(fabs(vf32_exp2(vf32_splat(x))[round % LANES] / exp2((double)x) - 1) < 0x1p-22);
        assert_true(fabsl(vf64_exp2(vf64_splat(y))[round % DOUBLE_LANES] / exp2l(y) - 1) < 0x1p-51);
    }
    for (int n = -126; n <= 127; n++)
        assert_same(vf32_exp2(vf32_splat(n))[0], ldexp(1, n));
    for (int n = -1022; n <= 1023; n++)
        assert_same(vf64_exp2(vf64_splat(n))[0], ldexp(1, n));
    assert_same(vf32_exp2(vf32_splat(NAN))[0], NAN);
    assert_same(vf64_exp2(vf64_splat(NAN))[0], NAN);
}

int main(void) {
    /* Static, so that nothing before the check below needs the wider instructions. */
    static const struct CMUnitTest tests[] = {
        OP_TEST(every_half_widens_exactly),
        OP_TEST(rounding_turns_at_every_midpoint_between_halves),
        OP_TEST(values_beyond_halves_become_zero_infinity_or_nan),
        OP_TEST(partial_accesses_stay_within_their_count),
        OP_TEST(comparisons_and_rounding_match_plain_c),
        OP_TEST(powers_of_two_are_within_their_stated_error),
    };
    gpud_isa isa = SIMD_BYTES == 64   ? GPUD_ISA_AVX512
                   : SIMD_BYTES == 32 ? GPUD_ISA_AVX2
                                      : GPUD_ISA_BASELINE;
    if (machine_isa() < isa) {
        print_message("skipped: this CPU lacks %s\n", isa_names[isa]);
        return 0;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
