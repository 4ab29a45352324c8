#include <stdlib.h>

#include "kernels/ops/skip_gram/skip_gram.h"
#include "support/op_check.h"

static const gpud_dtype dtypes[] = {GPUD_I16, GPUD_I32, GPUD_I64};

struct options {
    int64_t min_skips, max_skips, seed, start, limit;
    bool self;
};

/* A limit of 0 stands for none. */
static struct op_case new_case(gpud_tensor input, struct options options) {
    return (struct op_case){"skip_gram",
                            {input},
                            {ATTR_INT("min_skips", options.min_skips),
                             ATTR_INT("max_skips", options.max_skips),
                             ATTR_INT("seed", options.seed), ATTR_INT("start", options.start),
                             ATTR_INT("limit", options.limit ? options.limit : -1),
                             ATTR_BOOL("emit_self_as_target", options.self)}};
}

static gpud_tensor positions(int64_t count) {
    gpud_tensor input = TENSOR(GPUD_I32, count);
    for (int64_t i = 0; i < count; i++)
        ((int32_t *)input.data)[i] = i;
    return input;
}

static gpud_tensor random_tokens(gpud_dtype dtype, int64_t count) {
    gpud_tensor input = TENSOR(dtype, count);
    for (size_t i = 0; i < gpud_tensor_bytes(&input); i++)
        ((uint8_t *)input.data)[i] = random_bits();
    return input;
}

/* The windows of the first `count` tokens in use, as the reference's outputs show them. Every fast
 * path must give the same outputs. */
static const int32_t *observe_windows(void **state, int64_t count, struct options options) {
    struct op_case test = new_case(positions(options.start + count + options.max_skips), options);
    gpud_tensor outputs[2];
    op_reference(&test, outputs);
    op_check(state, &test);
    const int32_t *tokens = outputs[0].data, *labels = outputs[1].data;
    int32_t *windows = TENSOR(GPUD_I32, count).data;
    for (int64_t i = 0; i < outputs[0].shape[0]; i++) {
        if (tokens[i] - options.start < count)
            windows[tokens[i] - options.start] = abs(labels[i] - tokens[i]);
    }
    return windows;
}

static void fixed_windows_give_known_pairs(void **state) {
    gpud_tensor input = TENSOR(GPUD_I16, 5);
    tensor_assign(&input, (double[]){10, 11, 12, 13, 14});
    struct op_case test = new_case(input, (struct options){2, 2});
    op_check_values(&test, 0, (double[]){10, 10, 11, 11, 11, 12, 12, 12, 12, 13, 13, 13, 14, 14});
    op_check_values(&test, 1, (double[]){11, 12, 10, 12, 13, 10, 11, 13, 14, 11, 12, 14, 12, 13});
    op_check(state, &test);
    test = new_case(input, (struct options){1, 1, .start = 1, .limit = 3, .self = true});
    op_check_values(&test, 0, (double[]){11, 11, 12, 12, 12, 13, 13});
    op_check_values(&test, 1, (double[]){11, 12, 11, 12, 13, 12, 13});
    op_check(state, &test);
}

/* These come from the formula in the manual, worked in Python. They may never change. */
static void the_generator_is_frozen(void **state) {
    static const struct {
        int64_t seed;
        int32_t windows[16];
    } known[] = {{0, {5, 3, 1, 5, 1, 2, 1, 4, 2, 5, 2, 4, 3, 3, 4, 3}},
                 {1, {4, 2, 3, 5, 2, 3, 3, 1, 2, 5, 3, 3, 5, 2, 1, 3}},
                 {-7, {4, 1, 5, 2, 4, 2, 1, 2, 1, 5, 5, 5, 5, 4, 2, 5}}};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        /* Positions count from `start`, so it does not change the windows. */
        struct options options = {1, 5, known[i].seed, .start = 3 * (int64_t)i};
        assert_memory_equal(observe_windows(state, 16, options), known[i].windows,
                            sizeof known[i].windows);
    }
    struct skip_gram widest = {.choices = UINT64_C(1) << 63};
    assert_int_equal(skip_gram_window(&widest, 0), 0xe220a8397b1dcdaf >> 1);
    struct skip_gram far = {.min_skips = 3, .choices = 999999998, .key = skip_gram_mix(12345)};
    assert_int_equal(skip_gram_window(&far, UINT32_MAX), 916207164);
}

static void the_defaults_are_windows_of_1_to_5_and_seed_0(void **state) {
    (void)state;
    /* The windows are 5, 3, 1 and 5. */
    op_check_values(&(struct op_case){"skip_gram", {positions(4)}}, 1,
                    (double[]){1, 2, 3, 0, 2, 3, 1, 3, 0, 1, 2});
}

enum { SAMPLES = 9800, LEAST = 2, CHOICES = 7 };

/* Pearson's test that all pairs (a[i], b[i]) are equally likely, and so that each is uniform and
 * the two are independent. With 48 degrees of freedom, chance exceeds 110 once in a million. */
static void assert_uniform_pairs(const int32_t *a, const int32_t *b, int64_t stride) {
    double counts[CHOICES * CHOICES] = {0}, score = 0;
    double expected = (double)SAMPLES / (double)stride / (CHOICES * CHOICES);
    for (int64_t i = 0; i < SAMPLES; i += stride) {
        assert_in_range(a[i], LEAST, LEAST + CHOICES - 1);
        assert_in_range(b[i], LEAST, LEAST + CHOICES - 1);
        counts[(a[i] - LEAST) * CHOICES + b[i] - LEAST]++;
    }
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        score += (counts[i] - expected) * (counts[i] - expected) / expected;
    if (score > 110)
        fail_msg("chi-squared is %g", score);
}

static void windows_are_uniform_and_follow_the_seed(void **state) {
    random_seed(1);
    struct options options = {LEAST, LEAST + CHOICES - 1, (int64_t)(random_bits() >> 2)};
    const int32_t *windows = observe_windows(state, SAMPLES, options);
    assert_memory_equal(observe_windows(state, 100, options), windows, 100 * sizeof *windows);
    assert_uniform_pairs(windows, windows + 1, 2);
    options.seed++;
    const int32_t *others = observe_windows(state, SAMPLES + 1, options);
    assert_uniform_pairs(windows, others, 1);
    assert_uniform_pairs(windows, others + 1, 1);
    assert_uniform_pairs(windows + 1, others, 2);
}

static void small_inputs_match_the_reference(void **state) {
    random_seed(2);
    for (int round = 0; round < (*state == &op_check_gpu ? 90 : 600); round++) {
        int64_t count = random_int(0, round % 2 ? 20 : 600);
        struct options options = {
            random_int(0, 1 << random_int(0, 5)), .seed = (int64_t)random_bits(),
            .start = random_int(0, 1) * random_int(0, count + 2),
            .limit = random_int(0, 1) * random_int(-3, count + 2), .self = random_int(0, 1)};
        options.max_skips = options.min_skips + random_int(0, 1) * random_int(1, 12);
        struct op_case test = new_case(random_tokens(dtypes[round % 3], count), options);
        op_check(state, &test);
        tensors_free();
    }
}

static void large_inputs_match_the_reference(void **state) {
    random_seed(3);
    static const int64_t cases[][3] = {{60000, 5, 5},   {150000, 0, 3},  {40000, 1, 5},
                                       {800, 500, 500}, {700, 10, 2000}, {3000, 0, 90}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t count = cases[i][0] / (*state != &op_check_gpu ? 1 : cases[i][0] > 1000 ? 10 : 2);
        struct options options = {cases[i][1], cases[i][2], (int64_t)i, 7, .self = i % 2};
        struct op_case test = new_case(random_tokens(dtypes[i % 3], count), options);
        op_check(state, &test);
        tensors_free();
    }
}

static int64_t check_and_count(void **state, struct op_case test) {
    gpud_tensor outputs[2];
    op_check(state, &test);
    op_reference(&test, outputs);
    return outputs[1].shape[0];
}

static void extreme_attributes_do_not_overflow(void **state) {
    const int64_t most = INT64_MAX;
    const struct {
        struct options options;
        int64_t pairs;
    } cases[] = {{{most, most}, 50 * 49},
                 {{0, most, INT64_MIN}, 50 * 49},
                 {{most - 1, most, most, .self = true}, 50 * 50},
                 {{1, 1, .start = 48, .limit = most}, 2},
                 {{1, 1, .limit = INT64_MIN}, 98},
                 {{1, 5, .start = most, .limit = most}, 0},
                 {{0, 0}, 0},
                 {{0, 0, .self = true}, 50}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(check_and_count(state, new_case(positions(50), cases[i].options)),
                         cases[i].pairs);
    struct op_case none = {"skip_gram", {positions(50)}, {ATTR_INT("limit", 0)}};
    assert_int_equal(check_and_count(state, none), 0);
}

static void check_refused(void **state, int64_t count, struct options options, const char *part) {
    struct op_case test = new_case(TENSOR(GPUD_I16, 1), options);
    test.inputs[0].shape[0] = count; /* It is refused before any token is read. */
    op_check_refused(state, &test, part);
}

static void refuses_bad_requests(void **state) {
    op_check_refused(state, &(struct op_case){"skip_gram", {TENSOR(GPUD_F32, 3)}}, "float32");
    op_check_refused(state, &(struct op_case){"skip_gram", {TENSOR(GPUD_I32, 3, 1)}}, "rank");
    check_refused(state, 1, (struct options){-1, 2}, "min_skips is -1");
    check_refused(state, 1, (struct options){3, 2}, "min_skips is 3 and max_skips is 2");
    check_refused(state, 1, (struct options){1, 2, .start = -1}, "start is -1");
    check_refused(state, INT64_C(1) << 55, (struct options){INT64_MAX, INT64_MAX}, "at most 2^53");
    check_refused(state, INT64_C(1) << 55, (struct options){1, 1}, "at most 2^53");
    check_refused(state, INT64_C(1) << 32, (struct options){0, INT64_MAX}, "at most 2^53");
    check_refused(state, (INT64_C(1) << 32) + 1, (struct options){1, 2}, "at most 4294967296");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_CPU_AND_GPU(fixed_windows_give_known_pairs),
        ON_CPU_AND_GPU(the_generator_is_frozen),
        OP_TEST(the_defaults_are_windows_of_1_to_5_and_seed_0),
        ON_CPU_AND_GPU(windows_are_uniform_and_follow_the_seed),
        ON_CPU_AND_GPU(small_inputs_match_the_reference),
        ON_CPU_AND_GPU(large_inputs_match_the_reference),
        ON_CPU_AND_GPU(extreme_attributes_do_not_overflow),
        OP_TEST(refuses_bad_requests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
