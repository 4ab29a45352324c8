#include <fenv.h>
#include <float.h>

#include "base/machine.h"
#include "kernels/common/element.h"
#include "kernels/ops/gelu/gelu.h"
#include "kernels/runtime/registry.h"
#include "support/op_check.h"

/* A form is a sum of these. */
enum { APPROXIMATE = 1, GRADIENT = 2, FORMS = 4 };

static const gpud_dtype dtypes[] = {GPUD_F16, GPUD_F32, GPUD_F64};

/* With random gradients of at most 2, and tolerances well inside those that gpud promises. */
static struct op_case case_for(int form, gpud_tensor x) {
    struct op_case test = {"gelu", {x}, {ATTR_BOOL("approximate", form & APPROXIMATE)}};
    if (form & GRADIENT) {
        test.op = "gelu_grad";
        test.inputs[0] = tensor_new(x.dtype, x.rank, x.shape);
        test.inputs[1] = x;
        tensor_randomize(&test.inputs[0], -2, 2);
    }
    test.rtol = x.dtype == GPUD_F16 ? 0x1p-10 : x.dtype == GPUD_F32 ? 1e-6 : 2e-15;
    test.atol = x.dtype == GPUD_F16 ? 0x1p-22 : test.rtol / 2;
    return test;
}

static void check_every_form(void **state, gpud_tensor x) {
    for (int form = 0; form < FORMS; form++) {
        struct op_case test = case_for(form, x);
        op_check(state, &test);
    }
}

/* Even steps from `first` to `last`. */
static gpud_tensor sweep(gpud_dtype dtype, double first, double last) {
    enum { STEPS = 2000 };
    gpud_tensor x = TENSOR(dtype, STEPS + 1);
    for (int i = 0; i <= STEPS; i++)
        element_set(&x, i, first + (last - first) * i / STEPS);
    return x;
}

static void run_serially(gpud_call *call, int64_t count, int64_t grain, gpud_task *task,
                         void *context) {
    (void)call, (void)grain;
    task(context, 0, count, 0);
}

/* For tests that look at the fast code's own bits, which op_check() keeps to itself. */
static void run_fast(gpud_isa isa, const struct op_case *test, gpud_tensor output) {
    gpud_call call = {.input_count = test->inputs[1].dtype ? 2 : 1,
                      .host = &(gpud_host){.parallel = run_serially},
                      .inputs = test->inputs,
                      .outputs = &output,
                      .args = &(gpud_arg){test->attrs[0].value.integer},
                      .isa = isa};
    assert_int_equal(registry_find(test->op)->op.run_cpu(&call), GPUD_OK);
}

static void reference_gives_known_values(void **state) {
    (void)state;
    /* From 120-digit arithmetic, with numerical derivatives. The gradients are -2. */
    static const double want[FORMS][5] = {
        {-5.9195258702261885e-09, -0.15865525393145705, 0, 0.34573123063700656, 2.99595030590511},
        {-8.439646700762297e-11, -0.1588080093917233, 0, 0.34571400982514394, 2.996362607918227},
        {7.093741890780403e-08, 0.1666309411753726, -1, -1.7349902493123257, -2.023891294408368},
        {1.5419947861907392e-09, 0.1659281676915651, -1, -1.7347398070692845, -2.0231683332619395}};
    for (int form = 0; form < FORMS; form++) {
        gpud_tensor x = TENSOR(GPUD_F64, 5);
        struct op_case test = case_for(form, x);
        tensor_assign(&test.inputs[0], (double[]){-2, -2, -2, -2, -2});
        tensor_assign(&x, (double[]){-6, -1, 0, 0.5, 3});
        test.rtol = 2e-14, test.atol = 0;
        op_check_values(&test, 0, want[form]);
    }
    struct op_case by_default = {"gelu", {TENSOR(GPUD_F64, 1)}, .rtol = 2e-14};
    tensor_assign(&by_default.inputs[0], (double[]){-6});
    op_check_values(&by_default, 0, want[APPROXIMATE]);
}

static void random_shapes_match_the_reference(void **state) {
    random_seed(1);
    for (int round = 0; round < 60; round++) {
        int64_t shape[] = {random_int(0, 40), random_int(1, 20), random_int(1, 9)};
        gpud_tensor x = tensor_new(RANDOM_PICK(dtypes), (uint32_t)random_int(0, 3), shape);
        double bound = random_real(1, 12);
        tensor_randomize(&x, -bound, bound);
        check_every_form(state, x);
        tensors_free();
    }
    check_every_form(state, TENSOR(GPUD_F32, INT64_C(1) << 40, 0));
}

/* On the CPU these reach the threads and the streaming stores, and on the GPU several blocks. */
static void large_tensors_match_the_reference(void **state) {
    random_seed(2);
    int64_t bytes = *state == &op_check_gpu ? 3 * 4 * GELU_BLOCK_ELEMENTS(4) : 8 << 20;
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        int64_t count = dtypes[i] == GPUD_F64 ? bytes / 8 : bytes / 4;
        gpud_tensor x = TENSOR(dtypes[i], count + 2 * random_int(0, 400) + 1);
        tensor_randomize(&x, -6, 6);
        struct op_case test = case_for((int)random_int(0, FORMS - 1), x);
        op_check(state, &test);
        tensors_free();
    }
}

static gpud_tensor every_half_but_nan(void) {
    gpud_tensor x = TENSOR(GPUD_F16, 2, 0x7c01);
    for (int i = 0; i < 2 * 0x7c01; i++)
        ((uint16_t *)x.data)[i] = (uint16_t)(i << 15 | i >> 1);
    return x;
}

static void every_half_matches_the_reference(void **state) {
    random_seed(3);
    check_every_form(state, every_half_but_nan());
}

static gpud_tensor widened(const gpud_tensor *halves) {
    gpud_tensor floats = tensor_new(GPUD_F32, halves->rank, halves->shape);
    for (int64_t i = 0; i < gpud_tensor_elements(halves); i++)
        element_set(&floats, i, element_get(halves, i));
    return floats;
}

static void halves_are_computed_as_floats_and_rounded_once(void **state) {
    (void)state;
    random_seed(4);
    gpud_tensor x = every_half_but_nan();
    gpud_tensor got = tensor_new(GPUD_F16, x.rank, x.shape), wide = widened(&got);
    for (int form = 0; form < FORMS; form++) {
        struct op_case halves = case_for(form, x), floats = halves;
        for (int i = 0; halves.inputs[i].dtype; i++)
            floats.inputs[i] = widened(&halves.inputs[i]);
        for (gpud_isa isa = GPUD_ISA_BASELINE; isa <= machine_isa(); isa++) {
            run_fast(isa, &halves, got);
            run_fast(isa, &floats, wide);
            for (int64_t i = 0; i < gpud_tensor_elements(&x); i++)
                assert_int_equal(((uint16_t *)got.data)[i],
                                 half_from_double(element_get(&wide, i)));
        }
    }
}

static void check_relative(void **state, int form, gpud_tensor x, double rtol) {
    struct op_case test = case_for(form, x);
    test.rtol = rtol, test.atol = 0;
    op_check(state, &test);
}

static void small_values_keep_their_relative_accuracy(void **state) {
    random_seed(5);
    gpud_tensor floats = TENSOR(GPUD_F32, 1000), doubles = TENSOR(GPUD_F64, 1000);
    for (int i = 0; i < 1000; i++) {
        element_set(&floats, i, (i % 2 ? 1 : -1) * exp2(random_real(-124, -2)));
        element_set(&doubles, i, (i % 2 ? 1 : -1) * exp2(-2 - 1018 * pow(random_real(0, 1), 4)));
    }
    for (int form = 0; form < FORMS; form++) {
        check_relative(state, form, floats, 1e-6);
        check_relative(state, form, doubles, 2e-15);
    }
}

/* Rounding the exponent alone costs some 60 ulp at the far end in f32, and 600 in f64. */
static void the_negative_tail_keeps_its_relative_accuracy(void **state) {
    random_seed(6);
    for (int form = 0; form < FORMS; form++) {
        check_relative(state, form, sweep(GPUD_F32, form & APPROXIMATE ? -8.99 : -10.99, -1), 2e-5);
        check_relative(state, form, sweep(GPUD_F64, form & APPROXIMATE ? -19.99 : -35.99, -1),
                       5e-13);
    }
}

static void only_negligible_values_become_zero(void **state) {
    random_seed(7);
    for (int form = 0; form < FORMS; form++) {
        struct op_case floats = case_for(form, sweep(GPUD_F32, -16, -8));
        floats.rtol = 2e-5, floats.atol = 2 * 3e-26;
        op_check(state, &floats);
        struct op_case doubles = case_for(form, sweep(GPUD_F64, -42, -18));
        doubles.rtol = 5e-13, doubles.atol = 1e-250;
        op_check(state, &doubles);
    }
}

static void large_values_give_the_limits_and_nan_gives_nan(void **state) {
    static const double largest[] = {65504, FLT_MAX, DBL_MAX};
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        double big = largest[i];
        const double values[] = {-INFINITY, -big, -1000, -41, NAN, 41, 1000, big, INFINITY};
        const double outputs[] = {0, 0, 0, 0, NAN, 41, 1000, big, INFINITY};
        const double gradients[] = {3, 3, 3, NAN, 3, NAN, big, INFINITY, -3};
        const double grad_x[] = {0, 0, 0, NAN, NAN, NAN, big, INFINITY, -3};
        for (int form = 0; form < FORMS; form++) {
            gpud_tensor x = TENSOR(dtypes[i], COUNT_OF(values));
            struct op_case test = case_for(form, x);
            tensor_assign(&test.inputs[0], gradients);
            tensor_assign(&x, values);
            test.rtol = test.atol = 0;
            op_check_values(&test, 0, form & GRADIENT ? grad_x : outputs);
            op_check(state, &test);
        }
    }
}

/* Many CPUs are a hundred times slower on subnormals. Making one raises FE_UNDERFLOW. */
static void the_tails_meet_no_subnormals_and_keep_their_sign(void **state) {
    (void)state;
    random_seed(8);
    for (int round = 0; round < 2 * FORMS; round++) {
        int form = round % FORMS;
        gpud_tensor x = sweep(round < FORMS ? GPUD_F32 : GPUD_F64, -50, 50);
        gpud_tensor got = tensor_new(x.dtype, x.rank, x.shape);
        struct op_case test = case_for(form, x);
        if (form & GRADIENT)
            tensor_randomize(&test.inputs[0], 1e-10, 1e-9);
        for (gpud_isa isa = GPUD_ISA_BASELINE; isa <= machine_isa(); isa++) {
            feclearexcept(FE_UNDERFLOW);
            run_fast(isa, &test, got);
            assert_false(fetestexcept(FE_UNDERFLOW));
            for (int64_t i = 0; !(form & GRADIENT) && i < x.shape[0]; i++)
                assert_true(!signbit(element_get(&got, i)) == !signbit(element_get(&x, i)));
        }
    }
}

static gpud_tensor slice(gpud_tensor tensor, int64_t first, int64_t count) {
    tensor.data = (char *)tensor.data + first * gpud_dtype_bytes(tensor.dtype);
    tensor.shape[0] = count;
    return tensor;
}

static void results_do_not_depend_on_position(void **state) {
    (void)state;
    random_seed(9);
    for (int round = 0; round < 200; round++) {
        gpud_tensor x = TENSOR(RANDOM_PICK(dtypes), 300);
        tensor_randomize(&x, -12, 12);
        struct op_case whole = case_for(round % FORMS, x), part = whole;
        int64_t first = random_int(0, 99), count = random_int(1, 200);
        for (int i = 0; whole.inputs[i].dtype; i++)
            part.inputs[i] = slice(whole.inputs[i], first, count);
        gpud_tensor want = TENSOR(x.dtype, 300);
        gpud_tensor got = slice(TENSOR(x.dtype, 300), random_int(0, 99), count);
        for (gpud_isa isa = GPUD_ISA_BASELINE; isa <= machine_isa(); isa++) {
            run_fast(isa, &whole, want);
            run_fast(isa, &part, got);
            assert_memory_equal(got.data, slice(want, first, count).data, gpud_tensor_bytes(&got));
        }
        tensors_free();
    }
}

static void refuses_what_it_does_not_define(void **state) {
    gpud_tensor x = TENSOR(GPUD_F32, 3, 2);
    op_check_refused(state, &(struct op_case){"gelu_grad", {TENSOR(GPUD_F32, 2, 3), x}},
                     "gradients has shape [2, 3]");
    op_check_refused(state, &(struct op_case){"gelu_grad", {TENSOR(GPUD_F64, 3, 2), x}},
                     "must share one dtype");
    op_check_refused(state, &(struct op_case){"gelu_grad", {x}}, "it takes 2");
    op_check_refused(state, &(struct op_case){"gelu", {TENSOR(GPUD_I32, 3)}}, "int32");
    op_check_refused(state, &(struct op_case){"gelu", {x}, {ATTR_FLOAT("approximate", 0.5)}},
                     "approximate");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OP_TEST(reference_gives_known_values),
        ON_CPU_AND_GPU(random_shapes_match_the_reference),
        ON_CPU_AND_GPU(large_tensors_match_the_reference),
        ON_CPU_AND_GPU(every_half_matches_the_reference),
        OP_TEST(halves_are_computed_as_floats_and_rounded_once),
        ON_CPU_AND_GPU(small_values_keep_their_relative_accuracy),
        ON_CPU_AND_GPU(the_negative_tail_keeps_its_relative_accuracy),
        ON_CPU_AND_GPU(only_negligible_values_become_zero),
        ON_CPU_AND_GPU(large_values_give_the_limits_and_nan_gives_nan),
        OP_TEST(the_tails_meet_no_subnormals_and_keep_their_sign),
        OP_TEST(results_do_not_depend_on_position),
        OP_TEST(refuses_what_it_does_not_define),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
