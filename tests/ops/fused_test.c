/* The fused operator's known values and refusals. */
#include "kernels/ops/fused/scalar.h"
#include "support/op_check.h"

/* x is [[1, -2, 3], [4, 5, -6]]. */
static struct op_case on_x(const char *program) {
    gpud_tensor x = TENSOR(GPUD_F32, 2, 3);
    tensor_assign(&x, (double[]){1, -2, 3, 4, 5, -6});
    return (struct op_case){
        "fused", {x}, {{"program", GPUD_ATTR_TEXT, .value.text = program}}, .rtol = 1e-6};
}

static void gives_known_values(void **state) {
    static const struct {
        const char *program;
        double want[8];
    } cases[] = {{"x: where(x > 0, x, 0.5 * x)", {1, -1, 3, 4, 5, -3}},
                 {"x: y = x * x; sum(y, axes=1), y", {14, 77}},
                 {"x: var(x, 0, ddof=1)", {4.5, 24.5, 40.5}},
                 {"x: argmin(x)", {5}},
                 {"\xef\xbb\xbfx:\r\n\tx[0] # caf\xc3\xa9\r + 1 # more\n + 1\n", {3, 0, 5}},
                 {"x: int8(x) * 100 // 3", {33, 18, 14, -38, -4, -30}},
                 {"x: transpose(x + 1)[::-1]", {4, -5, -1, 6, 2, 5}},
                 {"x: roll(x, 1, axis=1)", {3, 1, -2, -6, 4, 5}},
                 {"x: pad(x[0], 2, mode=reflect)", {3, -2, 1, -2, 3, -2, 1}},
                 {"x: concatenate(x[1], pad(x[0, :1], 1, value=9))", {4, 5, -6, 9, 1, 9}},
                 {"x: imag(complex(x[0], x[1]) / 2j)", {-0.5, 1, -1.5}}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct op_case test = on_x(cases[i].program);
        op_check_values(&test, 0, cases[i].want);
        op_check(state, &test);
    }
}

static void refuses_with_the_place_and_the_rule(void **state) {
    static const char *const cases[][2] = {{"x: x + y", "the name \"y\" is not defined"},
                                           {"x: x + * 2", "at character 8"},
                                           {"x: x\xc2\xa0+ 1", "byte 0xc2 is not printable ASCII"},
                                           {"x: x \xe2\x88\x92 1", "at character 6"},
                                           {"x, y: x", "names 2 inputs, and got 1"},
                                           {"x: x + transpose(x)", "do not broadcast"},
                                           {"x: x - mean(x)", "can only be a result"},
                                           {"x: max(x[:0])", "empty axis"},
                                           {"x: uint8(x) + 256", "out of range for uint8"},
                                           {"x: x[2]", "outside an axis of length 2"},
                                           {"x: reshape(transpose(x), -1)", "needs a copy"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct op_case test = on_x(cases[i][0]);
        op_check_refused(state, &test, cases[i][1]);
    }
}

static void philox_gives_its_published_value(void **state) {
    (void)state;
    uint64_t bits[2];
    fused_philox(0, 0, bits);
    assert_true(bits[0] == 0x6627e8d5e169c58d && bits[1] == 0xbc57ac4c9b00dbd8);
}

int main(void) {
    const struct CMUnitTest tests[] = {ON_CPU_AND_GPU(gives_known_values),
                                       OP_TEST(refuses_with_the_place_and_the_rule),
                                       OP_TEST(philox_gives_its_published_value)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
