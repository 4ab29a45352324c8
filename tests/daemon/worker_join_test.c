/* A result never depends on the others in its batch. Each case runs by itself on exact allocations,
 * as in the operators' own tests, and must then give the same bits or the same refusal in a batch.
 */
#include "support/worker_fixture.h"

#include "kernels/common/element.h"

enum { MEMBERS = 5, JOINED = true, APART = false };

/* A tensor of seeded values from `least` to `bound`. */
struct operand {
    gpud_tensor layout;
    double least, bound;
    bool is_constant; /* The members then share it. */
};

#define OF(dtype, least, bound, ...) \
    { {NULL, dtype, COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}}, least, bound }
#define F32(...) OF(GPUD_F32, -3, 3, __VA_ARGS__)
#define C64(...) OF(GPUD_C64, -1, 1, __VA_ARGS__)
#define MASK(...) OF(GPUD_U8, 0.7, 3, __VA_ARGS__)
#define TRANSFORMS(...) OF(GPUD_F32, 0, 0.6, __VA_ARGS__)
#define CONSTANT_F32(rows, columns) \
    { {NULL, GPUD_F32, 2, {rows, columns}}, -3, 3, true }

struct group_case {
    const char *op;
    bool is_joined;
    struct operand inputs[CASE_OPERANDS];
    gpud_attr attrs[CASE_ATTRS];
    const char *then; /* A second step. */
};

static struct region *plain, *constants;

static gpud_tensor draw(const struct operand *operand) {
    gpud_tensor tensor = region_tensor(operand->is_constant ? constants : plain, operand->layout);
    gpud_tensor parts = tensor_real_parts(&tensor);
    tensor_randomize(&parts, operand->least, operand->bound);
    return tensor;
}

static void make_members(const struct group_case *group, struct request **requests) {
    struct op_case test = {group->op};
    memcpy(test.attrs, group->attrs, sizeof test.attrs);
    for (size_t m = 0; m < MEMBERS; m++) {
        for (size_t i = 0; i < CASE_OPERANDS && group->inputs[i].layout.dtype; i++) {
            if (m == 0 || !group->inputs[i].is_constant)
                test.inputs[i] = draw(&group->inputs[i]);
        }
        requests[m] = request_new(plain, &test);
        if (group->then)
            request_then(requests[m], group->then);
    }
}

static void open_regions(void) {
    random_seed(1);
    plain = region_new((size_t)64 * MIB, false);
    constants = region_new(MIB, true);
}

/* Returns a holder of its outcome and outputs. The request gets fresh outputs for its next run. */
static struct request *run_alone_and_keep(struct request *request) {
    struct request *kept = malloc(sizeof *kept);
    assert_non_null(kept);
    worker.requests[worker.request_count++] = kept;
    program_init(&kept->program);
    kept->outcome = worker_run_one(request)->outcome;
    for (uint32_t i = request_first_output(request), index; i < request->program.value_count; i++) {
        gpud_tensor *output = &request->program.values[i]->tensor;
        assert_ok(program_add_input(&kept->program, output, &index, &request->outcome));
        output->data = NULL;
    }
    return kept;
}

static void assert_same(const struct request *request, const struct request *kept) {
    assert_int_equal(request->outcome.status, kept->outcome.status);
    if (request->outcome.status) {
        assert_string_equal(request->outcome.message, kept->outcome.message);
        assert_unwritten(request);
    }
    for (uint32_t i = 0; i < kept->program.value_count; i++) {
        const struct value *got = request->program.values[request_first_output(request) + i];
        if (memcmp(got->tensor.data, kept->program.values[i]->tensor.data, got->bytes) != 0)
            fail_msg("request %d, of %s, depends on its batch", (int)request->id,
                     request->program.steps[0]->schema->name);
    }
}

static void take_known_results(struct request **requests, struct request **kept, size_t count) {
    worker_start("gpu", "GPUD_TEST_EXACT_MEMORY=1");
    for (size_t i = 0; i < count; i++)
        kept[i] = run_alone_and_keep(requests[i]);
}

static void check_batches(struct request **requests, struct request **kept, size_t count,
                          size_t size) {
    worker_run(requests, count, size);
    for (size_t i = 0; i < count; i++)
        assert_same(requests[i], kept[i]);
}

static void restart_pooled(void) {
    assert_int_equal(worker_stop(), 0);
    worker_start("gpu", NULL);
}

static void check_sharing(const struct group_case *group, struct request **requests,
                          struct request **kept) {
    check_batches(requests, kept, MEMBERS, MEMBERS); /* This also builds the plans. */
    worker.launches = worker.uploaded_bytes = 0;
    check_batches(requests, kept, 1, 1);
    long alone = worker.launches, bytes = worker.uploaded_bytes;
    worker.launches = worker.uploaded_bytes = 0;
    check_batches(requests, kept, MEMBERS, MEMBERS);
    long together = worker.launches;
    /* A join that went wrong, and was run again one by one, would upload twice. */
    assert_true(worker.uploaded_bytes <= MEMBERS * bytes);
    if ((together < MEMBERS * alone) != group->is_joined)
        fail_msg("%s took %ld launches alone and %ld in a batch", group->op, alone, together);
}

#define CORRELATION_ATTRS                                                                     \
    {                                                                                         \
        ATTR_INT("kernel_size", 3), ATTR_INT("max_displacement", 1), ATTR_INT("stride_1", 1), \
            ATTR_INT("stride_2", 1), ATTR_INT("pad", 2)                                       \
    }

static void every_operator_is_the_same_in_a_batch(void **state) {
    (void)state;
    const gpud_attr grid = ATTR_INTS("grid_shape", 1, (const int64_t[]){24});
    const gpud_attr bilinear = ATTR_CHOICE("interpolation", "bilinear");
    const struct group_case cases[] = {
        {"adjust_hsv_in_yiq", JOINED, {OF(GPUD_U8, 0, 256, 3, 7, 3)}, {ATTR_FLOAT("delta_hue", 1)}},
        {"adjust_hsv_in_yiq", JOINED, {F32(5, 3, 3)}, {ATTR_FLOAT("delta_hue", 2)}, "gelu"},
        {"connected_components", APART, {MASK(2, 5, 7)}},
        {"correlation_cost", JOINED, {F32(1, 4, 5, 3), F32(1, 4, 5, 3)}, CORRELATION_ATTRS},
        {"correlation_cost_grad",
         JOINED,
         {F32(1, 3, 3, 2), F32(1, 3, 3, 2), F32(1, 3, 3, 9)},
         CORRELATION_ATTRS},
        {"embedding_bag", JOINED, {OF(GPUD_I32, 0, 9, 3, 70), CONSTANT_F32(9, 5), F32(3, 70)}},
        {"embedding_bag",
         JOINED,
         {OF(GPUD_I64, 0, 9, 1, 3), CONSTANT_F32(9, 8)},
         {ATTR_CHOICE("combiner", "mean")},
         "gelu"},
        {"embedding_bag", APART, {OF(GPUD_I32, 0, 3, 3, 2), F32(3, 4)}},
        {"embedding_bag_grad",
         APART,
         {OF(GPUD_I32, 0, 3, 3, 2), CONSTANT_F32(3, 4), F32(3, 2), F32(3, 4)}},
        {"euclidean_distance_transform", JOINED, {MASK(5, 7)}},
        {"euclidean_distance_transform", JOINED, {MASK(5, 70, 3)}, .then = "gelu"},
        {"euclidean_distance_transform", JOINED, {MASK(2, 3, 5, 1)}},
        {"fft", JOINED, {C64(60)}},
        {"fft", JOINED, {OF(GPUD_C128, -1, 1, 2, 6, 11)}, {ATTR_INT("rank", 2)}},
        {"gather_tree",
         APART,
         {OF(GPUD_I32, 0, 9, 3, 3, 3), OF(GPUD_I32, 0, 3, 3, 3, 3), OF(GPUD_I32, 0, 4, 3)},
         {ATTR_INT("end_token", 8)}},
        {"gelu", JOINED, {OF(GPUD_F16, -4, 4, 3, 7)}},
        {"gelu", JOINED, {{{NULL, GPUD_F64, 0}, -4, 4}}},
        {"gelu", APART, {F32(1, 1, 1, 1, 1, 1, 1, 0)}},
        {"gelu", APART, {CONSTANT_F32(3, 3)}},
        {"gelu_grad", JOINED, {F32(37), F32(37)}, {ATTR_BOOL("approximate", false)}},
        {"interp", APART, {C64(24), F32(9, 1)}},
        {"nufft", APART, {C64(24), CONSTANT_F32(9, 1)}},
        {"nufft_grad", APART, {C64(24), F32(9, 1), C64(9)}},
        {"nufft_type3", APART, {C64(9), F32(9, 1), F32(7, 1)}},
        {"projective_transform",
         JOINED,
         {OF(GPUD_U8, 0, 256, 5, 19, 3), TRANSFORMS(8)},
         {bilinear}},
        {"projective_transform", JOINED, {F32(5, 7), TRANSFORMS(1, 8)}},
        {"projective_transform", JOINED, {F32(2, 5, 7, 2), TRANSFORMS(2, 8)}, {bilinear}},
        {"projective_transform", APART, {F32(MEMBERS, 5, 7, 2), TRANSFORMS(1, 8)}},
        {"resampler", JOINED, {F32(2, 4, 5, 3), F32(2, 7, 2)}},
        {"resampler_grad", JOINED, {F32(1, 2, 2, 3), OF(GPUD_F32, 0, 1, 1, 90, 2), F32(1, 90, 3)}},
        {"skip_gram", APART, {OF(GPUD_I32, 0, 99, 11)}},
        {"spread", APART, {C64(9), F32(9, 1)}, {grid}}};
    enum { CASES = COUNT_OF(cases), COUNT = CASES * MEMBERS };

    open_regions();
    struct request *requests[COUNT], *kept[COUNT];
    for (size_t c = 0; c < CASES; c++)
        make_members(&cases[c], &requests[c * MEMBERS]);
    take_known_results(requests, kept, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        assert_int_equal(kept[i]->outcome.status, GPUD_OK);
    for (size_t c = 0; c < CASES; c++)
        check_sharing(&cases[c], &requests[c * MEMBERS], &kept[c * MEMBERS]);

    restart_pooled();
    for (size_t i = 0; i < COUNT; i++) {
        size_t other = (size_t)random_int(0, (int64_t)i);
        struct request *request = requests[i], *result = kept[i];
        requests[i] = requests[other], kept[i] = kept[other];
        requests[other] = request, kept[other] = result;
    }
    check_batches(requests, kept, COUNT, MAX_BATCH);
}

static void requests_that_differ_in_anything_stay_apart(void **state) {
    (void)state;
    const struct operand indices = OF(GPUD_I32, 0, 3, 2, 2), params = CONSTANT_F32(3, 4);
    open_regions();
    struct op_case tests[] = {
        {"gelu", {draw(&(struct operand)F32(2, 4, 3))}},
        {"gelu", {draw(&(struct operand)F32(2, 4, 3))}, {ATTR_BOOL("approximate", false)}},
        {"gelu", {draw(&(struct operand)OF(GPUD_F16, -3, 3, 2, 4, 3))}},
        {"adjust_hsv_in_yiq", {draw(&(struct operand)F32(2, 4, 3))}},
        {"adjust_hsv_in_yiq",
         {draw(&(struct operand)F32(2, 4, 3))},
         {ATTR_FLOAT("scale_value", 0.0)}},
        {"adjust_hsv_in_yiq",
         {draw(&(struct operand)F32(2, 4, 3))},
         {ATTR_FLOAT("scale_value", -0.0)}},
        {"euclidean_distance_transform", {draw(&(struct operand)MASK(4, 6))}},
        {"euclidean_distance_transform", {draw(&(struct operand)MASK(6, 4))}},
        {"embedding_bag", {draw(&indices), draw(&params)}},
        {"embedding_bag", {draw(&indices), draw(&params)}}};
    enum { COUNT = COUNT_OF(tests) };
    struct request *requests[COUNT], *kept[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        requests[i] = request_new(plain, &tests[i]);
    take_known_results(requests, kept, COUNT);
    long apart = worker.launches;
    restart_pooled();
    check_batches(requests, kept, COUNT, COUNT);
    assert_int_equal(worker.launches - apart, apart);
}

/* The data is refused on the device: in a joined group, ahead of a later step, and with an output
 * that is large enough to go straight to the client. */
static void a_bad_request_fails_alone(void **state) {
    (void)state;
    const struct group_case cases[] = {
        {"embedding_bag", JOINED, {OF(GPUD_I32, 0, 9, 3, 4), CONSTANT_F32(9, 5)}},
        {"embedding_bag", JOINED, {OF(GPUD_I32, 0, 9, 2, 4), CONSTANT_F32(9, 5)}, .then = "gelu"},
        {"embedding_bag", APART, {OF(GPUD_I32, 0, 1, 1, 4), F32(1, 64 * KIB)}},
        {"gather_tree",
         APART,
         {OF(GPUD_I32, 0, 9, 2, 1, 3), OF(GPUD_I32, 0, 3, 2, 1, 3), OF(GPUD_I32, 2, 3, 1)},
         {ATTR_INT("end_token", 8)},
         "connected_components"},
        {"nufft", APART, {C64(24), F32(9, 1)}, .then = "fft"}};
    enum { CASES = COUNT_OF(cases), COUNT = CASES * MEMBERS, BAD = 2 };
    open_regions();
    struct request *requests[COUNT], *kept[COUNT];
    for (size_t c = 0; c < CASES; c++) {
        make_members(&cases[c], &requests[c * MEMBERS]);
        bool is_embedding = strcmp(cases[c].op, "embedding_bag") == 0;
        const gpud_tensor *bad =
            &requests[c * MEMBERS + BAD]->program.values[!is_embedding]->tensor;
        element_set(bad, 3, bad->dtype == GPUD_F32 ? INFINITY : 77);
    }
    take_known_results(requests, kept, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        assert_int_equal(kept[i]->outcome.status, i % MEMBERS == BAD ? GPUD_INVALID : GPUD_OK);
    assert_contains(kept[BAD]->outcome.message, "[0, 3] is 77");
    restart_pooled();
    check_batches(requests, kept, COUNT, COUNT);
    check_batches(requests, kept, COUNT, 7);
}

int main(void) {
    unsetenv("GPUD_PACK_PATH");
    const struct CMUnitTest tests[] = {WORKER_TEST(every_operator_is_the_same_in_a_batch),
                                       WORKER_TEST(requests_that_differ_in_anything_stay_apart),
                                       WORKER_TEST(a_bad_request_fails_alone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
