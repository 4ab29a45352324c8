/* The fused operator's GPU kernels against its reference. */
#include "fused_programs.h"
#include "kernels/runtime/program.h"

static struct op_case case_of(const char *program, gpud_tensor x, gpud_tensor y, double rtol) {
    return (struct op_case){
        "fused", {x, y}, {{"program", GPUD_ATTR_TEXT, .value.text = program}}, .rtol = rtol};
}

static gpud_tensor randomized(gpud_tensor tensor, double least, double bound) {
    gpud_tensor parts = tensor_real_parts(&tensor);
    tensor_randomize(&parts, least, bound);
    return tensor;
}

static void check_on(void **state, const char *program, gpud_tensor x, double rtol) {
    struct op_case test = case_of(program, x, (gpud_tensor){0}, rtol);
    op_check(state, &test);
}

static void random_programs_agree(void **state) {
    static struct drawn_program drawn;
    random_seed(2);
    for (int i = 0; i < 600; i++)
        op_check(state, draw_program(&drawn, i % 40 == 0 ? 20000 : i % 4 ? 100 : 1500));
}

/* Every pair of special values, then numbers of every magnitude, and then ordinary ones. */
static void draw_operands(gpud_dtype dtype, gpud_tensor *x, gpud_tensor *y) {
    static const double special[] = {0,   -0.0,   1,      -1,    0.5,      2,         -3, 1e-40,
                                     700, 1e-310, -3e-39, 1e308, INFINITY, -INFINITY, NAN};
    const int64_t kinds = COUNT_OF(special), pairs = kinds * kinds, count = pairs + 1500;
    *x = randomized(TENSOR(dtype, count), -3, 3);
    *y = randomized(TENSOR(dtype, count), -12, 12);
    for (int64_t i = 0; i < pairs; i++) {
        element_set(x, i, special[i / kinds]);
        element_set(y, i, special[i % kinds]);
    }
    for (int64_t i = pairs; i < pairs + 900; i++) {
        int most = i % 2 ? 10 : dtype == GPUD_F32 ? 140 : 1060;
        element_set(x, i, ldexp(element_get(x, i), (int)random_int(-most, most)));
    }
    /* These are among the nearest to a multiple of pi / 2. */
    element_set(x, count - 1, dtype == GPUD_F32 ? 0x1.f37c8ap+95 : 0x1.6ac5b262ca1ffp+400);
    element_set(x, count - 2, dtype == GPUD_F32 ? 0x1.f9cbe2p+7 : 0x1.6c6cbc45dc8dep+5);
}

static double ulps_from(double got, long double want, gpud_dtype dtype) {
    bool is_single = dtype == GPUD_F32;
    double rounded = is_single ? (float)want : (double)want;
    if (got == rounded || (isnan(got) && isnan(rounded)))
        return 0;
    int exponent = want ? ilogbl(want) - (is_single ? 23 : 52) : -2000;
    int least = is_single ? -149 : -1074;
    return isfinite(rounded)
               ? (double)ldexpl(fabsl(got - want), exponent < least ? -least : -exponent)
               : INFINITY;
}

static gpud_tensor run_on_gpu(const char *text, const gpud_tensor *x, const gpud_tensor *y) {
    struct program program;
    struct error error;
    uint32_t inputs[2];
    gpud_attr attr = {"program", GPUD_ATTR_TEXT, .value.text = text};
    program_init(&program);
    if (program_add_input(&program, x, &inputs[0], &error) ||
        program_add_input(&program, y, &inputs[1], &error) ||
        program_add_step(&program, registry_find("fused"),
                         &(struct step_arguments){inputs, 2, &attr, 1, 1}, &error))
        fail_msg("%s", error.message);
    struct value *value = program.values[2];
    gpud_tensor output = tensor_new(value->tensor.dtype, value->tensor.rank, value->tensor.shape);
    value->tensor.data = output.data;
    value->role = VALUE_OUTPUT;
    if (run_program(&program, simulated_gpu(), &error))
        fail_msg("%s", error.message);
    program_release(&program);
    return output;
}

/* docs/reference/fused.md has the bounds. A cast to float64 runs the same function in fused_64. */
static void functions_have_their_stated_accuracy(void **state) {
    (void)state;
    static const struct {
        const char *call;
        double ulps[2];
        long double (*unary)(long double), (*binary)(long double, long double);
    } functions[] = {{"exp(x)", {3, 2}, expl},
                     {"exp2(x)", {3, 2}, exp2l},
                     {"expm1(x)", {2, 2}, expm1l},
                     {"log(x)", {2, 2}, logl},
                     {"log2(x)", {2, 2}, log2l},
                     {"log1p(x)", {2, 2}, log1pl},
                     {"sin(x)", {2, 2}, sinl},
                     {"cos(x)", {2, 2}, cosl},
                     {"tan(x)", {4, 4}, tanl},
                     {"tanh(x)", {3, 2}, tanhl},
                     {"power(x,y)", {4, 3}, NULL, powl},
                     {"arctan2(x,y)", {4, 3}, NULL, atan2l},
                     {"hypot(x,y)", {4, 3}, NULL, hypotl},
                     {"cbrt(x)", {1, 3}, cbrtl},
                     {"log10(x)", {1, 3}, log10l},
                     {"arcsin(x)", {1, 3}, asinl},
                     {"arccos(x)", {1, 3}, acosl},
                     {"arctan(x)", {1, 3}, atanl},
                     {"sinh(x)", {1, 3}, sinhl},
                     {"cosh(x)", {1, 3}, coshl},
                     {"arcsinh(x)", {1, 3}, asinhl},
                     {"arccosh(x)", {1, 3}, acoshl},
                     {"arctanh(x)", {1, 3}, atanhl},
                     {"sqrt(x)", {0.501, 0.501}, sqrtl},
                     {"fmod(x,y)", {0, 0}, NULL, fmodl}};
    random_seed(3);
    for (size_t run = 0; run < 2 * COUNT_OF(functions); run++) {
        size_t f = run / 2;
        gpud_dtype dtype = run % 2 ? GPUD_F64 : GPUD_F32;
        gpud_tensor x, y;
        draw_operands(dtype, &x, &y);
        char text[64], wide_text[64];
        snprintf(text, sizeof text, "x,y:%s", functions[f].call);
        snprintf(wide_text, sizeof wide_text, "x,y:float64(%s)", functions[f].call);
        gpud_tensor result = run_on_gpu(text, &x, &y);
        gpud_tensor wide = dtype == GPUD_F32 ? run_on_gpu(wide_text, &x, &y) : result;
        for (int64_t i = 0; i < x.shape[0]; i++) {
            double a = element_get(&x, i), b = element_get(&y, i), got = element_get(&result, i);
            long double want =
                functions[f].unary ? functions[f].unary(a) : functions[f].binary(a, b);
            double ulps = ulps_from(got, want, dtype);
            if (!(ulps <= functions[f].ulps[run % 2]) || (!want && !signbit(want) != !signbit(got)))
                fail_msg("%s of %s %a, %a is %a, off by %g ulp", text, dtype_name(dtype), a, b, got,
                         ulps);
            assert_true(element_get(&wide, i) == got || isnan(got));
        }
    }
}

/* Random programs rarely keep to 32 bits, or have every operation in both kernels. */
static void exact_functions_agree_in_both_kernels(void **state) {
    static const char *const of_any[] = {
        "-x,abs(x),x+y,x-y,x*y,minimum(x,y),maximum(x,y)", "x==y,x!=y,x<y,x<=y,where(x<1,x,y)",
        "bool(x),int8(x),uint8(x),int16(x),uint16(x),int32(x),uint32(x)",
        "float16(x),bfloat16(x),float32(x)", "x//y,x%y"};
    static const char of_floats[] = "x/y,floor(x),ceil(x),trunc(x),rint(x),copysign(x,y)";
    static const char of_integers[] = "x&y,x|y,x^y,x<<(y&63),x>>(y&63),x**(y&7)";
    static const struct drawn_program special = {.has_special_values = true};
    random_seed(4);
    for (size_t i = 0; i < 12; i++) {
        gpud_dtype dtype = i == 11 ? GPUD_F64 : drawn_dtypes[i + 1];
        gpud_tensor x = TENSOR(dtype, 300), y = TENSOR(dtype, 300);
        draw_data(&special, &x);
        draw_data(&special, &y);
        for (size_t form = 0; form < 2 * (COUNT_OF(of_any) + 1); form++) {
            char text[160];
            snprintf(text, sizeof text, "x,y:%s%s",
                     form / 2 < COUNT_OF(of_any) ? of_any[form / 2]
                     : dtype_is_float(dtype)     ? of_floats
                                                 : of_integers,
                     form % 2 ? ",float64(x)" : "");
            struct op_case test = case_of(text, x, y, 0);
            op_check(state, &test);
        }
    }
}

static void scalars_of_any_dtype_are_cast(void **state) {
    random_seed(5);
    for (size_t from = 0; from < COUNT_OF(drawn_dtypes); from++) {
        for (size_t to = 0; to < 16 && !is_complex_dtype(drawn_dtypes[from]); to++) {
            char text[64];
            snprintf(text, sizeof text, "x,s:where(x,%s(s[1]),False)",
                     dtype_name(drawn_dtypes[to]));
            struct op_case test = case_of(text, randomized(TENSOR(GPUD_BOOL, 2), 1, 2),
                                          randomized(TENSOR(drawn_dtypes[from], 2), 1, 100), 0);
            op_check(state, &test);
        }
    }
}

/* These are long enough for blocks to share rows. */
static void long_reductions_agree(void **state) {
    static const struct {
        const char *results;
        gpud_dtype dtype;
        double rtol;
    } cases[] = {{"sum(x,a),std(x,a)", GPUD_F32, 3e-7},
                 {"mean(x,a),var(x,a)", GPUD_C128, 1e-14},
                 {"argmin(rint(x),a),max(x,a),x", GPUD_F16},
                 {"argmax(x,a),min(x,a)", GPUD_I16},
                 {"sum(x,a),prod(x|1,a),all(x,a),max(int32(x),a)", GPUD_U8},
                 {"mean(x,a)", GPUD_BF16, 0x1p-7},
                 {"prod(1+x/50000,a)", GPUD_C64, 3e-7}};
    random_seed(6);
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        char text[96];
        snprintf(text, sizeof text, "x:a=%s;%s", i % 2 ? "(0,1)" : "(0,2)", cases[i / 2].results);
        gpud_dtype dtype = cases[i / 2].dtype;
        gpud_tensor x = i % 2 ? TENSOR(dtype, 3, 3001, 3) : TENSOR(dtype, 3, 2, 7001);
        check_on(state, text, randomized(x, 1, 9), cases[i / 2].rtol);
    }
}

static void blocks_loop_over_many_rows(void **state) {
    random_seed(10);
    check_on(state, "x:max(x*2,1)", randomized(TENSOR(GPUD_F32, 270000, 2), -1, 1), 0);
}

static void variances_are_stable(void **state) {
    random_seed(7);
    check_on(state, "x:var(x)", randomized(TENSOR(GPUD_F32, 20000), 1e6, 1e6 + 2), 3e-7);
    check_on(state, "x:var(x)", randomized(TENSOR(GPUD_F64, 20000), 1e12, 1e12 + 2), 1e-14);
}

static void empty_and_single_axes_reduce(void **state) {
    for (int64_t length = 0; length < 2; length++) {
        check_on(state, "x:sum(x,1),prod(x,1),var(x,1),any(x,1),all(x,1),prod(int8(x),1),x",
                 randomized(TENSOR(GPUD_F32, 5, length), 1, 2), 0);
        check_on(state, "x:mean(x,1),all(x,1)", randomized(TENSOR(GPUD_F32, 5, length), 1, 2), 0);
    }
}

/* Its code does not fit the kernel's parameter, and its values leave blocks under a warp. */
static void the_largest_programs_run(void **state) {
    char text[2048] = "x:";
    for (int i = 0; i < 24; i++)
        sprintf(text + strlen(text), "v%d=roll(x,%d,1);", i, i);
    for (int result = 0; result < 2; result++) {
        sprintf(text + strlen(text), "%s", result ? ",sum(" : "var(");
        for (int i = 0; i < 24; i++)
            sprintf(text + strlen(text), "%sreal(v%d)", !i ? "" : result ? "*" : "+", i);
        for (int i = 0; i < 24 && result; i++)
            sprintf(text + strlen(text), "+imag(v%d)", i);
        sprintf(text + strlen(text), ",1)");
    }
    random_seed(8);
    check_on(state, text, randomized(TENSOR(GPUD_C128, 3, 50), 1, 2), 1e-14);
    check_on(state, text, randomized(TENSOR(GPUD_C64, 3, 50), 1, 2), 1e-6);
}

/* The padding takes coordinates beyond 32 bits, with few elements. */
static void distant_positions_fold(void **state) {
    random_seed(9);
    gpud_tensor x = randomized(TENSOR(GPUD_F32, 37), 1, 2);
    check_on(state, "x:pad(x,1<<36,mode=reflect)[::-(1<<30)-1]", x, 0);
    check_on(state, "x:pad(x,1<<27,mode=symmetric)[::(1<<20)+1]", x, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {ON_GPU(random_programs_agree),
                                       ON_GPU(functions_have_their_stated_accuracy),
                                       ON_GPU(exact_functions_agree_in_both_kernels),
                                       ON_GPU(scalars_of_any_dtype_are_cast),
                                       ON_GPU(long_reductions_agree),
                                       ON_GPU(blocks_loop_over_many_rows),
                                       ON_GPU(variances_are_stable),
                                       ON_GPU(empty_and_single_axes_reduce),
                                       ON_GPU(the_largest_programs_run),
                                       ON_GPU(distant_positions_fold)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
