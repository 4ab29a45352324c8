#include "support/op_check.h"

static const char *const kinds[] = {"c2c", "r2c", "c2r"}, *const directions[] = {"forward",
                                                                                 "backward"};
static const char *const norms[] = {"backward", "ortho", "forward"};
enum { C2C, R2C, C2R };

/* Checks a transform whose real side has the shape, with a random direction and norm. */
static void check(void **state, int kind, bool is_single, uint32_t rank, const int64_t *shape,
                  uint32_t count, const int64_t *axes) {
    int64_t given[GPUD_MAX_RANK], last = (axes[count - 1] + rank) % rank;
    memcpy(given, shape, rank * sizeof *shape);
    if (kind == C2R)
        given[last] = shape[last] / 2 + 1;
    bool is_real = kind == R2C || (kind == C2C && random_int(0, 2) == 0);
    gpud_dtype real = is_single ? GPUD_F32 : GPUD_F64, pair = is_single ? GPUD_C64 : GPUD_C128;
    gpud_tensor x = tensor_new(is_real ? real : pair, rank, given), parts = tensor_real_parts(&x);
    tensor_randomize(&parts, -1, 1);
    struct op_case test = {"dft", {x}, .rel_l2 = is_single ? 5 * 0x1p-23 : 10 * 0x1p-52};
    test.attrs[0] = ATTR_INTS("axes", count, axes);
    test.attrs[1] = ATTR_CHOICE("kind", kinds[kind]);
    test.attrs[2] = ATTR_CHOICE("fft_direction", RANDOM_PICK(directions));
    test.attrs[3] = ATTR_CHOICE("norm", RANDOM_PICK(norms));
    test.attrs[4] = ATTR_INT("length", kind == C2R ? shape[last] : 0);
    op_check(state, &test);
    tensors_free();
}

/* A list as check() takes it. */
#define LIST(...)                                       \
    COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]) { \
        __VA_ARGS__                                     \
    }

static void reference_gives_known_values(void **state) {
    (void)state;
    gpud_tensor x = TENSOR(GPUD_F64, 4, 2);
    tensor_assign(&x, (double[]){1, 0, 2, 1, 3, 0, 4, 0});
    struct op_case test = {
        "dft", {x}, {ATTR_INT("axes", 0), ATTR_CHOICE("kind", "r2c")}, .atol = 1e-14};
    op_check_values(&test, 0, (double[]){10, 0, 1, 0, -2, 2, 0, -1, -2, 0, -1, 0});
    test.attrs[2] = ATTR_CHOICE("norm", "ortho");
    test.attrs[3] = ATTR_CHOICE("fft_direction", "backward");
    op_check_values(&test, 0, (double[]){5, 0, 0.5, 0, -1, -1, 0, 0.5, -1, 0, -0.5, 0});

    /* The imaginary parts of the first and the last frequency count for nothing. */
    gpud_tensor half = TENSOR(GPUD_C128, 3), parts = tensor_real_parts(&half);
    tensor_assign(&parts, (double[]){10, 7, -2, 2, -2, 9});
    test = (struct op_case){"dft",
                            {half},
                            {ATTR_CHOICE("kind", "c2r"), ATTR_CHOICE("fft_direction", "backward")},
                            .atol = 1e-14};
    op_check_values(&test, 0, (double[]){1, 2, 3, 4});
}

static void short_real_lengths_match_the_reference(void **state) {
    random_seed(1);
    for (int64_t length = 1; length <= (*state == &op_check_gpu ? 12 : 72); length++) {
        for (int kind = R2C; kind <= C2R; kind++) {
            check(state, kind, random_int(0, 1), LIST(random_int(4, 11), length), LIST(-1));
            check(state, kind, random_int(0, 1), LIST(2, length, random_int(2, 37)), LIST(1));
        }
    }
}

static void any_axes_in_any_order_match_the_reference(void **state) {
    static const int64_t longest[] = {0, 700, 50, 14, 8, 5};
    random_seed(2);
    for (int round = 0; round < (*state == &op_check_gpu ? 48 : 300); round++) {
        uint32_t rank = (uint32_t)random_int(1, 5);
        int64_t shape[5], axes[5] = {0, 1, 2, 3, 4};
        for (uint32_t i = 0; i < rank; i++) {
            shape[i] = random_int(i ? 1 : 4, longest[rank]);
            int64_t other = random_int(i, rank - 1), axis = axes[other];
            axes[other] = axes[i];
            axes[i] = axis - random_int(0, 1) * rank;
        }
        check(state, round % 3, round % 2, rank, shape, (uint32_t)random_int(1, rank), axes);
    }
}

/* Twice a smooth length, twice a prime, and a prime. All take several launches on the GPU. */
static void long_axes_match_the_reference(void **state) {
    static const int64_t lengths[] = {8640, 2L * 1031, 2053};
    random_seed(3);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        for (int kind = C2C; kind <= C2R; kind++) {
            check(state, kind, (i + kind) % 2, LIST(2, lengths[i]), LIST(1));
            check(state, kind, (i + kind + 1) % 2, LIST(lengths[i], 2), LIST(1, 0));
        }
    }
}

static void threads_share_large_tensors(void **state) {
    random_seed(4);
    for (int kind = C2C; kind <= C2R; kind++) {
        check(state, kind, true, LIST(1 << 18), LIST(0));
        check(state, kind, false, LIST(13, 64, 63), LIST(1, 2));
        check(state, kind, true, LIST(32, 64, 64), LIST(0, 1, 2));
        check(state, kind, false, LIST(32, 9001), LIST(0));
    }
}

static void an_empty_batch_returns_at_once(void **state) {
    for (int kind = C2C; kind <= C2R; kind++)
        check(state, kind, true, LIST(1000000000039, 0, 6), LIST(0, 2));
}

static void refuses_what_it_does_not_define(void **state) {
    gpud_tensor x = TENSOR(GPUD_C64, 3, 1), real = TENSOR(GPUD_F32, 4);
    gpud_attr r2c = ATTR_CHOICE("kind", "r2c"), c2r = ATTR_CHOICE("kind", "c2r");
    const struct {
        struct op_case test;
        const char *message;
    } cases[] = {
        {{"dft", {x}, {ATTR_INT("axes", 2)}}, "axes has 2"},
        {{"dft", {x}, {ATTR_INT("axes", INT64_MIN)}}, "no such axis"},
        {{"dft", {x}, {ATTR_INTS("axes", 2, ((int64_t[]){1, -1}))}}, "axis 1 twice"},
        {{"dft", {TENSOR(GPUD_C64, 3, 0)}}, "axis 1 must not be empty"},
        {{"dft", {x}, {r2c}}, "x is complex64"},
        {{"dft", {real}, {c2r}}, "x is float32"},
        {{"dft", {x}, {c2r}}, "length is 0"},
        {{"dft", {x}, {c2r, ATTR_INT("axes", 0), ATTR_INT("length", 6)}}, "must be 3"},
        {{"dft", {real}, {r2c, ATTR_INT("length", 4)}}, "only c2r"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        op_check_refused(state, &cases[i].test, cases[i].message);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OP_TEST(reference_gives_known_values),
        ON_CPU_AND_GPU(short_real_lengths_match_the_reference),
        ON_CPU_AND_GPU(any_axes_in_any_order_match_the_reference),
        ON_CPU_AND_GPU(long_axes_match_the_reference),
        OP_TEST(threads_share_large_tensors),
        ON_CPU_AND_GPU(an_empty_batch_returns_at_once),
        OP_TEST(refuses_what_it_does_not_define),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
