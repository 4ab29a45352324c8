#include "support/op_check.h"

enum { END = 2 };

static struct op_case new_case(int64_t steps, int64_t batches, int64_t width) {
    return (struct op_case){"gather_tree",
                            {TENSOR(GPUD_I32, steps, batches, width),
                             TENSOR(GPUD_I32, steps, batches, width), TENSOR(GPUD_I32, batches)},
                            {ATTR_INT("end_token", END)}};
}

static int32_t *parent_at(const struct op_case *test, int64_t step, int64_t batch, int64_t beam) {
    const int64_t *shape = test->inputs[1].shape;
    return (int32_t *)test->inputs[1].data + (step * shape[1] + batch) * shape[2] + beam;
}

/* Half of the time the parents only rotate the beams, so that the walks never merge. */
static struct op_case random_case(int64_t steps, int64_t batches, int64_t width) {
    struct op_case test = new_case(steps, batches, width);
    tensor_randomize(&test.inputs[0], -3, random_int(0, 1) ? 3.0 + (double)steps : 1e9);
    tensor_randomize(&test.inputs[1], 0, (double)width);
    tensor_randomize(&test.inputs[2], random_int(0, 1) ? -3 : (double)steps - 1, (double)steps + 3);
    for (int64_t row = random_int(0, 1) * steps * batches - 1; row >= 0; row--) {
        int64_t turn = random_int(0, width - 1);
        for (int64_t beam = 0; beam < width; beam++)
            *parent_at(&test, row / batches, row % batches, beam) = (beam + turn) % width;
    }
    return test;
}

static void beams_follow_parents_and_stop_at_their_end(void **state) {
    struct op_case test = new_case(4, 2, 2);
    tensor_assign(&test.inputs[0], (double[]){10, 11, 50, 51, /**/ END, 21, 60, 61, /**/ 30, 31, 70,
                                              71, /**/ 40, 41, 80, 81});
    tensor_assign(&test.inputs[1],
                  (double[]){0, 0, 0, 0, /**/ 1, 0, 1, 1, /**/ 0, 1, 0, 0, /**/ 1, 0, 0, 0});
    tensor_assign(&test.inputs[2], (double[]){9, 2});
    op_check_values(&test, 0,
                    (double[]){10, 11, 51, 51, /**/ 21, END, 60, 61, /**/ 31, END, END, END,
                               /**/ 40, END, END, END});
    op_check(state, &test);
}

static void small_trees_match_the_reference(void **state) {
    random_seed(1);
    for (int round = 0; round < (*state == &op_check_gpu ? 70 : 350); round++) {
        struct op_case test = random_case(random_int(1, 40), random_int(1, 12), round % 35 + 1);
        op_check(state, &test);
        tensors_free();
    }
}

static void large_trees_match_the_reference(void **state) {
    random_seed(2);
    static const int64_t shapes[][3] = {{150, 301, 8}, {140, 450, 5}, {9, 2, 3001}, {5000, 1, 3},
                                        {2, 9001, 1},  {400, 41, 17}, {300, 7, 70}, {2048, 9, 1},
                                        {2050, 5, 2},  {128, 2, 128}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct op_case test = random_case(shapes[i][0] / (*state == &op_check_gpu ? 2 : 1),
                                          shapes[i][1], shapes[i][2]);
        op_check(state, &test);
        tensors_free();
    }
}

static void extreme_lengths_and_end_tokens_work(void **state) {
    random_seed(3);
    struct op_case test = random_case(20, 3, 4);
    tensor_assign(&test.inputs[2], (double[]){INT32_MIN, INT32_MAX, 0});
    test.attrs[0] = ATTR_INT("end_token", INT32_MIN);
    op_check(state, &test);
    test.attrs[0] = ATTR_INT("end_token", INT32_MAX);
    op_check(state, &test);
}

static void parents_that_no_walk_follows_are_ignored(void **state) {
    random_seed(4);
    for (int64_t width = 2; width < 40; width += 6) {
        struct op_case test = random_case(50, 3, width);
        tensor_assign(&test.inputs[2], (double[]){50, 21, 0});
        tensor_randomize(&test.inputs[1], -2e9, 2e9);
        for (int64_t batch = 0; batch < 2; batch++) {
            /* Every walk moves to the last beam at once, and stays there. */
            int64_t top = batch ? 20 : 49;
            for (int64_t beam = 0; beam < width; beam++)
                *parent_at(&test, top, batch, beam) = width - 1;
            for (int64_t step = 1; step < top; step++)
                *parent_at(&test, step, batch, width - 1) = width - 1;
        }
        op_check(state, &test);
    }
}

static void a_followed_parent_out_of_range_is_refused(void **state) {
    struct op_case test = new_case(30, 2, 3);
    tensor_assign(&test.inputs[2], (double[]){30, 30});
    *parent_at(&test, 1, 1, 0) = 3;
    op_check_refused(state, &test,
                     "parent_ids[1, 1, 0] is 3; a parent that a beam follows must be in 0..2");
    *parent_at(&test, 29, 1, 2) = -1;
    op_check_refused(state, &test, "parent_ids[29, 1, 2] is -1");
    *parent_at(&test, 1, 1, 0) = *parent_at(&test, 29, 1, 2) = 0;
    op_check(state, &test);
}

static void every_path_names_the_same_of_many_bad_parents(void **state) {
    random_seed(5);
    static const int32_t bad[] = {-1, INT32_MIN, INT32_MAX, 40};
    for (int round = 0; round < 12; round++) {
        /* The longest are more than a block of the GPU traces alone. */
        int64_t steps = random_int(20, 150) + (round % 4 ? 0 : 1024), width = random_int(1, 24);
        int64_t batches = (*state == &op_check_gpu ? 100 : 4000) / width;
        struct op_case test = random_case(steps, batches, width);
        ((int32_t *)test.inputs[2].data)[0] = steps;
        for (int64_t beam = 0; beam < width; beam++)
            *parent_at(&test, 1, 0, beam) = RANDOM_PICK(bad);
        for (int i = 0; i < 100; i++)
            *parent_at(&test, random_int(0, steps - 1), random_int(0, batches - 1),
                       random_int(0, width - 1)) = RANDOM_PICK(bad);
        op_check_refused(state, &test, "must be in 0..");
        tensors_free();
    }
}

static void empty_tensors_return_at_once(void **state) {
    int64_t huge = INT64_C(1) << 40;
    const int64_t shapes[][3] = {{0, 3, huge}, {huge, 0, 4}, {huge, 3, 0}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct op_case test = new_case(shapes[i][0], shapes[i][1], shapes[i][2]);
        op_check(state, &test);
    }
}

static void refuses_bad_requests(void **state) {
    struct op_case good = new_case(4, 3, 2), test = good;
    test.inputs[0] = TENSOR(GPUD_I64, 4, 3, 2);
    op_check_refused(state, &test, "int64");
    test.inputs[0] = TENSOR(GPUD_I32, 4, 3);
    op_check_refused(state, &test, "rank");
    test.inputs[0] = TENSOR(GPUD_I32, 5, 3, 2);
    op_check_refused(state, &test, "must have the shape of step_ids, [5, 3, 2]");
    test = good;
    test.inputs[2] = TENSOR(GPUD_I32, 4);
    op_check_refused(state, &test, "max_sequence_lengths has shape [4]; it must be [3]");
    test = good;
    test.attrs[0] = ATTR_INT("end_token", INT64_C(1) << 31);
    op_check_refused(state, &test, "end_token is 2147483648");
    test.attrs[0].name = NULL;
    op_check_refused(state, &test, "end_token");
    test = good; /* This one is refused before any element is read. */
    test.inputs[0].shape[2] = test.inputs[1].shape[2] = INT64_C(1) << 31;
    op_check_refused(state, &test, "at most 2147483647");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_CPU_AND_GPU(beams_follow_parents_and_stop_at_their_end),
        ON_CPU_AND_GPU(small_trees_match_the_reference),
        ON_CPU_AND_GPU(large_trees_match_the_reference),
        ON_CPU_AND_GPU(extreme_lengths_and_end_tokens_work),
        ON_CPU_AND_GPU(parents_that_no_walk_follows_are_ignored),
        ON_CPU_AND_GPU(a_followed_parent_out_of_range_is_refused),
        ON_CPU_AND_GPU(every_path_names_the_same_of_many_bad_parents),
        ON_CPU_AND_GPU(empty_tensors_return_at_once),
        OP_TEST(refuses_bad_requests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
