/* The fused operator's SIMD code: its results, accuracy, memory and stopping. */
#include <float.h>
#include <stdlib.h>

#include "base/machine.h"
#include "fused_programs.h"
#include "kernels/runtime/backend.h"

static void random_programs_agree(void **state) {
    static struct drawn_program drawn;
    random_seed(1);
    for (int i = 0; i < 1500; i++)
        op_check(state, draw_program(&drawn, i % 30 == 0 ? 200000 : i % 2 ? 5000 : 200));
}

/* A block that follows another reuses its addresses, and the values of loads that have not moved.
 * Each shape has several whole blocks in a row, along another axis, and then a shorter one. */
static void blocks_that_follow_each_other_agree(void **state) {
    static const int64_t shapes[][3] = {{2, 2, 13000}, {3, 200, 64}, {70, 33, 17}, {2500, 5, 3}};
    static const char *const views[] = {
        "x[:, :, :, 2]",
        "x[:, :, :, 2] + x[0, 0, :, 1] - x[0, :, :1, 0] * x[:, :1, :1, 0]",
        "reshape(reshape(x, -1)[-s[0] * s[1] * s[2]:], s)",
        "transpose(reshape(x[:, :, :, 0], (s[2], s[1], s[0])))",
        "roll(roll(roll(x[:, :, :, 1], 1, 0), -47, 1), 4500, 2)",
        "pad(x[1:, 1:, 2:, 0], 1, (0, 0, 1)) + pad(x[:1, :1, 1:, 1], (0, 0, 1), 0, edge)",
        "pad(x[:, :, :s[2] // 3, 0], 0, (0, 0, s[2] - s[2] // 3), reflect)[::-1]"};
    static const char *const endings[] = {"y * 2", "min(real(y), 0), argmax(real(y), 0), y",
                                          "sum(y, (0, 1))", "sum(y, (0, 2))", "sum(y, 2)"};
    static const gpud_dtype dtypes[] = {GPUD_U8, GPUD_F32, GPUD_C64, GPUD_I16};
    random_seed(4);
    for (size_t i = 0; i < COUNT_OF(shapes) * COUNT_OF(dtypes); i++) {
        const int64_t *s = shapes[i % COUNT_OF(shapes)];
        tensors_free();
        gpud_tensor x = TENSOR(dtypes[i / COUNT_OF(shapes)], s[0], s[1], s[2], 3);
        gpud_tensor parts = tensor_real_parts(&x);
        for (int64_t k = gpud_tensor_elements(&parts); k-- > 0;)
            element_set(&parts, k, (double)random_int(0, 15)); /* Their sums are exact. */
        for (size_t k = 0; k < 2 * COUNT_OF(views); k++) {
            char text[300];
            snprintf(text, sizeof text, "x: s = x[:, :, :, 0].shape; y = %s; %s", views[k / 2],
                     endings[k % 2 ? 1 + (i + i / COUNT_OF(shapes) + k / 2) % 4 : 0]);
            op_check(state, &(struct op_case){
                                "fused", {x}, {{"program", GPUD_ATTR_TEXT, .value.text = text}}});
        }
    }
}

/* A complex product is one step, which may take in conjugates and a term, and which reads and
 * writes interleaved parts if nothing else uses them. It must give the reference's bits. */
static void complex_products_agree(void **state) {
    static const char *const results[] = {
        "a * b",
        "conj(a) * b, a * conj(b), conj(a * b) * conj(c)",
        "a * a + a",
        "c + a * b, a * c - b, a - b * c",
        "a * b + b * c - c * a",
        "p = a * b; p, p + c, real(p), imag(p)",
        "p = a * b; complex(imag(p), real(p))",
        "p = a * b; r = real(p) + real(c); complex(r, imag(p) + r)",
        "p = a * b; complex(real(p) + imag(p), imag(p) - real(c))",
        "a - b[0, 0] * c * real(a) + b[:, :1] * c[0]",
        "complex(real(a[:, 1:]), real(a[:, :-1])) * b[:, 1:] + c[::-1, :-1]",
        "y = conj(a) * b; real(y), conj(a) * c, imag(b)",
        "roll(a, 700, 1) * pad(b[:, 9:], (0, 9), 0, edge)"};
    static const int64_t shapes[][2] = {{3, 4096}, {5, 2531}, {700, 13}};
    random_seed(6);
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        tensors_free();
        struct op_case own = {"fused"};
        for (int k = 0; k < 3; k++) {
            own.inputs[k] =
                TENSOR(i % 2 ? GPUD_C128 : GPUD_C64, shapes[i / 2][0], shapes[i / 2][1]);
            tensor_randomize(&own.inputs[k], -2, 2);
        }
        for (size_t k = 0; k < COUNT_OF(results); k++) {
            char text[120];
            snprintf(text, sizeof text, "a, b, c: %s", results[k]);
            own.attrs[0] = (gpud_attr){"program", GPUD_ATTR_TEXT, .value.text = text};
            op_check(state, &own);
        }
    }
}

/* A product adds itself to a short sum, unless something else reads it. Whole numbers keep the sums
 * exact, so they must be the reference's. */
static void sums_of_complex_products_agree(void **state) {
    static const char *const results[] = {
        "sum(conj(a) * b, 0)",
        "mean(a * (b + 1), 0), sum((a + 1) * conj(b[0]), 0), a * a",
        "p = a * b; sum(p, 0), mean(p, 0)",
        "p = a * b; sum(p, 0), p, sum(real(p), 0)",
        "sum(a - a * b, 0), sum(a[::-1] * b[:, ::-1], 0)",
        "sum(a * b, 1)"};
    static const int64_t shapes[][3] = {
        {16, 2, 2531}, {2, 4, 4096}, {4, 16, 70}, {8, 1, 5}, {32, 2, 1500}};
    random_seed(8);
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        const int64_t *s = shapes[i / 2];
        tensors_free();
        struct op_case own = {"fused"};
        for (int k = 0; k < 2; k++) {
            own.inputs[k] = TENSOR(i % 2 ? GPUD_C128 : GPUD_C64, s[0], s[1], s[2]);
            gpud_tensor parts = tensor_real_parts(&own.inputs[k]);
            for (int64_t at = gpud_tensor_elements(&parts); at-- > 0;)
                element_set(&parts, at, (double)random_int(-9, 9));
        }
        for (size_t k = 0; k < COUNT_OF(results); k++) {
            char text[120];
            snprintf(text, sizeof text, "a, b: %s", results[k]);
            own.attrs[0] = (gpud_attr){"program", GPUD_ATTR_TEXT, .value.text = text};
            op_check(state, &own);
        }
    }
}

/* Outputs of 16 MiB are written past the caches. Their blocks start anywhere in a cache line, and
 * the last of a row may be too short for that. */
static void streamed_outputs_agree(void **state) {
    static const struct {
        int64_t rows, columns;
        const char *text;
    } cases[] = {
        {130, 16384 + 32, "a, b: a * b"},
        {41, 10007,
         "a, b: z = a * b; complex128(a) * b, z, imag(z), real(z) > 0, a + b, int16(imag(z) * 99), "
         "z * z"},
        {20011, 23,
         "a, b: z = a + b; a * b, complex128(z), z, float16(real(z)), real(z), max(real(z), 0)"}};
    random_seed(7);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tensors_free();
        gpud_tensor a = TENSOR(GPUD_C64, cases[i].rows, 1), b = TENSOR(GPUD_C64, cases[i].columns);
        tensor_randomize(&a, -2, 2);
        tensor_randomize(&b, -2, 2);
        gpud_attr program = {"program", GPUD_ATTR_TEXT, .value.text = cases[i].text};
        op_check(state, &(struct op_case){"fused", {a, b}, {program}});
    }
}

/* Both infinities make an extreme's check for NaN look again, and must not give one. */
static void extremes_tell_infinities_from_nan(void **state) {
    gpud_attr program = {"program", GPUD_ATTR_TEXT, .value.text = "x: min(x, 1), argmax(x, 1)"};
    random_seed(8);
    for (int is_single = 0; is_single < 2; is_single++) {
        gpud_tensor x = TENSOR(is_single ? GPUD_F32 : GPUD_F64, 300, 300);
        tensor_randomize(&x, -1, 1);
        for (int64_t row = 0; row < 300; row++) {
            element_set(&x, 300 * row + row, row % 2 ? NAN : INFINITY);
            element_set(&x, 300 * row + (row + 64) % 300, -INFINITY);
        }
        op_check(state, &(struct op_case){"fused", {x}, {program}});
    }
}

/* A variance guesses its centre from four evenly spaced values. Here those are far from the rest.
 */
static void a_variance_survives_a_poor_guess(void **state) {
    gpud_tensor x = TENSOR(GPUD_F32, 50, 1000);
    random_seed(5);
    tensor_randomize(&x, 0, 1);
    for (int64_t i = 0; i < gpud_tensor_elements(&x); i++) {
        if (i % 1000 % 333 == 0)
            element_set(&x, i, 1000);
    }
    gpud_attr program = {"program", GPUD_ATTR_TEXT, .value.text = "x: var(x, 1)"};
    op_check(state, &(struct op_case){"fused", {x}, {program}, .rtol = 1e-6});
}

/* For a program with one result. */
static gpud_status run(const char *text, const gpud_tensor *inputs, uint32_t count,
                       const gpud_tensor *output, struct backend *cpu, stop_check *stop) {
    struct program program;
    struct error error;
    uint32_t values[2];
    gpud_attr attr = {"program", GPUD_ATTR_TEXT, .value.text = text};
    program_init(&program);
    for (uint32_t i = 0; i < count; i++)
        assert_false(program_add_input(&program, &inputs[i], &values[i], &error));
    if (program_add_step(&program, registry_find("fused"),
                         &(struct step_arguments){values, count, &attr, 1, 1}, &error))
        fail_msg("%s", error.message);
    struct value *result = program.values[count];
    assert_int_equal(result->bytes, gpud_tensor_bytes(output));
    result->tensor.data = output->data;
    result->role = VALUE_OUTPUT;
    gpud_status status = program_execute(&program, cpu, stop, NULL, &error);
    program_release(&program);
    return status;
}

static const struct function {
    const char *name;
    double ulps; /* As docs/reference/fused.md states. */
    long double (*of_one)(long double), (*of_two)(long double, long double);
} functions[] = {{"exp", 1.5, expl},           {"exp2", 1.5, exp2l},
                 {"expm1", 2.5, expm1l},       {"log", 1.5, logl},
                 {"log2", 2.5, log2l},         {"log10", 2.5, log10l},
                 {"log1p", 2, log1pl},         {"sin", 2.5, sinl},
                 {"cos", 2.5, cosl},           {"tanh", 3.5, tanhl},
                 {"sqrt", 0.501, sqrtl},       {"floor", 0, floorl},
                 {"ceil", 0, ceill},           {"trunc", 0, truncl},
                 {"rint", 0, rintl},           {"power", 2, NULL, powl},
                 {"hypot", 1.5, NULL, hypotl}, {"sinh", 3, sinhl},
                 {"cosh", 2, coshl},           {"tan", 4, tanl},
                 {"arctan2", 3, NULL, atan2l}, {"arctan", 3, atanl},
                 {"arcsin", 3.5, asinl},       {"arccos", 3.5, acosl},
                 {"arcsinh", 2.5, asinhl},     {"arccosh", 2.5, acoshl},
                 {"arctanh", 2.5, atanhl},     {"cbrt", 4, cbrtl}};

static const double special[] = {0,          1,       0.5,      1.5,      2,       3,
                                 88.7,       103.9,   709.7,    745.1,    8388609, 0x1p24,
                                 0x1p52 + 1, 0x1p53,  FLT_MIN,  0x1p-149, FLT_MAX, DBL_MIN,
                                 0x1p-1074,  DBL_MAX, INFINITY, NAN};

static double draw_argument(bool is_single) {
    double sign = random_int(0, 3) ? 1 : -1;
    switch (random_int(0, 5)) {
    case 0:
        return sign * exp2(is_single ? random_real(-150, 128) : random_real(-1075, 1024));
    case 1:
        return sign * exp2(random_real(-12, 25));
    case 2:
        return 1 + sign * exp2(random_real(is_single ? -24 : -53, 0));
    case 3:
        return sign * M_PI / 2 * floor(exp2(random_real(0, is_single ? 15 : 24)));
    default:
        return sign * random_real(0, 4);
    }
}

/* First every pair of special values. Then half of the powers cover the whole range of results. */
static void draw_arguments(const gpud_tensor inputs[2]) {
    bool is_single = inputs[0].dtype == GPUD_F32;
    int64_t kinds = 2 * COUNT_OF(special);
    for (int64_t i = 0; i < inputs[0].shape[0]; i++) {
        double x = draw_argument(is_single), y = draw_argument(is_single);
        if (i % 2)
            y = random_real(-1, 1) * (is_single ? 150 : 1075) / log2(fabs(x));
        if (i % 3 == 0)
            y = rint(y);
        if (i < kinds * kinds) {
            x = special[i % kinds / 2] * (i % 2 ? -1 : 1);
            y = special[i / kinds / 2] * (i / kinds % 2 ? -1 : 1);
        }
        element_set(&inputs[0], i, x);
        element_set(&inputs[1], i, y);
    }
}

/* Floats are drawn near multiples of their divisors, where a rounded quotient is most often wrong.
 */
static void draw_division(const gpud_tensor inputs[2], int64_t i) {
    static const double integers[] = {0, 1, -1, 2, -2, 3, INT32_MAX, INT32_MIN, INT32_MIN + 1};
    bool is_single = inputs[0].dtype == GPUD_F32;
    if (inputs[0].dtype == GPUD_I32) {
        for (int k = 0; k < 2; k++)
            element_set(&inputs[k], i,
                        random_int(0, 2) ? trunc(random_real(-1, 1) * exp2(random_real(0, 31)))
                                         : RANDOM_PICK(integers));
        return;
    }
    element_set(&inputs[1], i, draw_argument(is_single));
    double multiple = trunc(random_real(-1, 1) * exp2(random_real(0, is_single ? 25 : 54)));
    double nudge = 1 + (double)random_int(-2, 2) * (is_single ? FLT_EPSILON : DBL_EPSILON) / 2;
    element_set(&inputs[0], i, element_get(&inputs[1], i) * multiple * nudge);
}

static void divisions_give_the_references_bits(void **state) {
    static const gpud_dtype dtypes[] = {GPUD_F32, GPUD_F64, GPUD_I32};
    static const char *const programs[] = {
        "x, y: x // y, x % y, fmod(x, y)",
        "x, y: q = x // y; r = x % y; f = fmod(x, y); signbit(q) & (q == q), signbit(r) & (r == "
        "r), signbit(f) & (f == f)"};
    enum { COUNT = 20000 };
    random_seed(9);
    for (size_t k = 0; k < COUNT_OF(dtypes); k++) {
        gpud_tensor inputs[] = {TENSOR(dtypes[k], COUNT), TENSOR(dtypes[k], COUNT)};
        bool is_float = dtypes[k] != GPUD_I32;
        if (is_float)
            draw_arguments(inputs);
        for (int64_t i = is_float ? COUNT / 4 : 0; i < COUNT; i++)
            draw_division(inputs, i);
        for (size_t i = 0; i < COUNT_OF(programs); i++)
            op_check(state,
                     &(struct op_case){"fused",
                                       {inputs[0], inputs[1]},
                                       {{"program", GPUD_ATTR_TEXT, .value.text = programs[i]}}});
    }
}

/* NaN, infinities and signs must be right. */
static double ulps_between(double got, long double want, bool is_single) {
    double rounded = is_single ? (float)want : (double)want;
    if (isnan(want) || isnan(got))
        return isnan(want) && isnan(got) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(rounded) || isinf(rounded) || want == 0)
        return got == rounded && !signbit(got) == !signbit(rounded) ? 0 : INFINITY;
    int exponent = ilogbl(fmaxl(fabsl(want), is_single ? FLT_MIN : DBL_MIN));
    return (double)ldexpl(fabsl(got - want), (is_single ? 23 : 52) - exponent);
}

/* GPUD_TEST_SAMPLES sets the number of arguments, and has the greatest errors printed. */
static void functions_are_as_accurate_as_stated(void **state) {
    (void)state;
    const char *samples = getenv("GPUD_TEST_SAMPLES");
    int64_t count = samples ? strtol(samples, NULL, 10) : 30000;
    long double *want = test_malloc((size_t)count * sizeof *want);
    random_seed(2);
    for (int is_single = 0; is_single < 2; is_single++) {
        gpud_dtype dtype = is_single ? GPUD_F32 : GPUD_F64;
        gpud_tensor inputs[] = {TENSOR(dtype, count), TENSOR(dtype, count)},
                    got = TENSOR(dtype, count);
        draw_arguments(inputs);
        for (const struct function *f = functions; f < functions + COUNT_OF(functions); f++) {
            char text[40];
            snprintf(text, sizeof text, "x, y: %s(x%s)", f->name, f->of_two ? ", y" : "");
            for (int64_t i = 0; i < count; i++) {
                double x = element_get(&inputs[0], i);
                want[i] = f->of_two ? f->of_two(x, element_get(&inputs[1], i)) : f->of_one(x);
            }
            double worst = 0;
            for (gpud_isa isa = GPUD_ISA_BASELINE; isa <= machine_isa(); isa++) {
                struct backend cpu = cpu_with(isa, 1);
                assert_false(run(text, inputs, 2, &got, &cpu, NULL));
                for (int64_t i = 0; i < count; i++) {
                    double error = ulps_between(element_get(&got, i), want[i], is_single);
                    if (!(error <= f->ulps))
                        fail_msg("%s of %s %a and %a is %a with %s, %g ulp from %La", f->name,
                                 dtype_name(dtype), element_get(&inputs[0], i),
                                 element_get(&inputs[1], i), element_get(&got, i), isa_names[isa],
                                 error, want[i]);
                    worst = fmax(worst, error);
                }
            }
            if (samples)
                print_message("%s of %s: %.2f ulp\n", f->name, dtype_name(dtype), worst);
        }
    }
    test_free(want);
}

/* A sum in order would lose most of its digits here, and a sum of squares all of them. */
static void long_reductions_keep_their_digits(void **state) {
    static const char *const programs[] = {"x: sum(x), std(x)", "x: mean(x, 0), var(x, 0)",
                                           "x: y = reshape(x, (-1, 2)); mean(y, 0), var(y, 0)"};
    random_seed(3);
    for (int is_single = 0; is_single < 2; is_single++) {
        gpud_tensor x = TENSOR(is_single ? GPUD_F32 : GPUD_F64, 10001, 40);
        tensor_randomize(&x, is_single ? 1e4 : 1e12, (is_single ? 1e4 : 1e12) + 1);
        for (size_t i = 0; i < COUNT_OF(programs); i++)
            op_check(state,
                     &(struct op_case){"fused",
                                       {x},
                                       {{"program", GPUD_ATTR_TEXT, .value.text = programs[i]}},
                                       .rtol = is_single ? 3e-7 : 1e-14});
    }
}

static size_t allocated_bytes;

static void *count_bytes(struct backend *backend, size_t bytes, struct error *error) {
    (void)backend;
    allocated_bytes += bytes;
    return cpu_backend(error)->alloc(cpu_backend(error), bytes, error);
}

/* The loops have ten times the 2^21 elements of the benchmark's volume. */
static void memory_does_not_grow_with_the_loop(void **state) {
    (void)state;
    static const struct {
        const char *ending;
        int64_t results;
    } cases[] = {{"y", 10 << 21}, {"std(y)", 1}, {"var(y, 0)", 2048}, {"sum(y, 1)", 10240}};
    gpud_tensor inputs[] = {TENSOR(GPUD_F32, 10240, 1), TENSOR(GPUD_F32, 2048)};
    struct backend cpu = cpu_with(machine_isa(), 2);
    cpu.alloc = count_bytes;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[80];
        snprintf(text, sizeof text, "a, b: y = (a + b) * (a - b) + a * b; %s", cases[i].ending);
        gpud_tensor output = TENSOR(GPUD_F32, cases[i].results);
        allocated_bytes = 0;
        assert_false(run(text, inputs, 2, &output, &cpu, NULL));
        assert_in_range(allocated_bytes, 1, 512 << 10);
    }
}

static gpud_status stop_once_running(void *context, struct error *error) {
    (void)context;
    if (!allocated_bytes)
        return GPUD_OK;
    *error = (struct error){.status = GPUD_CANCELLED};
    return GPUD_CANCELLED;
}

/* Each of these would run for days. */
static void long_runs_stop(void **state) {
    (void)state;
    static const char *const programs[] = {": sum(uniform(1, 1 << 50))",
                                           ": prod(uniform(1, 1 << 50))"};
    gpud_tensor output = TENSOR(GPUD_F64, 1);
    for (uint32_t i = 0; i < 2 * COUNT_OF(programs); i++) {
        struct backend cpu = cpu_with(machine_isa(), 1 + i % 2);
        cpu.alloc = count_bytes;
        allocated_bytes = 0;
        assert_int_equal(run(programs[i / 2], NULL, 0, &output, &cpu, stop_once_running),
                         GPUD_CANCELLED);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {OP_TEST(random_programs_agree),
                                       OP_TEST(blocks_that_follow_each_other_agree),
                                       OP_TEST(complex_products_agree),
                                       OP_TEST(sums_of_complex_products_agree),
                                       OP_TEST(streamed_outputs_agree),
                                       OP_TEST(extremes_tell_infinities_from_nan),
                                       OP_TEST(a_variance_survives_a_poor_guess),
                                       OP_TEST(divisions_give_the_references_bits),
                                       OP_TEST(functions_are_as_accurate_as_stated),
                                       OP_TEST(long_reductions_keep_their_digits),
                                       OP_TEST(memory_does_not_grow_with_the_loop),
                                       OP_TEST(long_runs_stop)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
