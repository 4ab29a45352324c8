/* label_regions and binary_morphology. */
#include "kernels/common/element.h"
#include "support/op_check.h"

static const gpud_dtype dtypes[] = {GPUD_BOOL, GPUD_U8,  GPUD_I8,  GPUD_I16, GPUD_F16,
                                    GPUD_BF16, GPUD_U32, GPUD_F32, GPUD_I64, GPUD_F64};

static int64_t below(int64_t bound) {
    return random_int(0, bound - 1);
}

/* Sets `percent` of the elements, in stretches of about `stretch`. Some zeros are -0. */
static gpud_tensor random_mask(gpud_dtype dtype, uint32_t rank, const int64_t *shape, int percent,
                               int stretch) {
    gpud_tensor mask = tensor_new(dtype, rank, shape);
    bool is_set = false;
    for (int64_t i = 0; i < gpud_tensor_elements(&mask); i++) {
        is_set = i == 0 || below(stretch) == 0 ? below(100) < percent : is_set;
        element_set(&mask, i, is_set ? 1 << below(17) : below(2) ? 0.0 : -0.0);
    }
    return mask;
}

static gpud_tensor with_values(gpud_tensor tensor, const double *values) {
    tensor_assign(&tensor, values);
    return tensor;
}

/* The neighbours that differ on up to `connectivity` axes. */
static gpud_tensor usual_structure(uint32_t rank, const int64_t *extents, int connectivity) {
    gpud_tensor structure = tensor_new(GPUD_BOOL, rank, extents);
    for (int64_t i = 0; i < gpud_tensor_elements(&structure); i++) {
        int axes = 0;
        for (int64_t axis = (int64_t)rank - 1, rest = i; axis >= 0; rest /= extents[axis--])
            axes += rest % extents[axis] != extents[axis] / 2;
        element_set(&structure, i, axes <= connectivity);
    }
    return structure;
}

/* One axis is long, and often near a multiple of a word. */
static uint32_t random_shape(int64_t *shape) {
    uint32_t rank = (uint32_t)below(6);
    for (uint32_t axis = 0; axis < rank; axis++)
        shape[axis] = 1 + below(rank > 3 ? 3 : 6);
    if (rank > 0)
        shape[below(3) ? rank - 1 : below(rank)] =
            below(2) ? 1 + below(140) : 64 * (1 + below(2)) - below(3);
    return rank;
}

static gpud_tensor random_symmetric_structure(uint32_t rank) {
    int64_t extents[GPUD_MAX_RANK];
    for (uint32_t axis = 0; axis < rank; axis++)
        extents[axis] = below(5) ? 3 : 1;
    if (below(2))
        return usual_structure(rank, extents, 1 + (int)below(rank + 1));
    gpud_tensor structure = random_mask(GPUD_BOOL, rank, extents, (int)below(100), 1);
    int64_t size = gpud_tensor_elements(&structure);
    for (int64_t i = 0; i < size / 2; i++)
        element_set(&structure, size - 1 - i, element_get(&structure, i));
    element_set(&structure, size / 2, 1);
    return structure;
}

static gpud_tensor random_input(uint32_t rank, const int64_t *shape) {
    return random_mask(RANDOM_PICK(dtypes), rank, shape, (int)below(101), 1 << below(5));
}

static int rounds(void **state) {
    return *state == &op_check_gpu ? 60 : 300;
}

static void numbers_regions_in_c_order(void **state) {
    gpud_tensor input =
        with_values(TENSOR(GPUD_F32, 3, 4), (double[]){0, 2, 0, NAN, 1, 0, 0, 7, 1, 0, -3, 0});
    struct op_case test = {"label_regions", {input, usual_structure(2, (int64_t[]){3, 3}, 1)}};
    op_check_values(&test, 0, (double[]){0, 1, 0, 2, 3, 0, 0, 2, 3, 0, 4, 0});
    op_check_values(&test, 1, (double[]){4});
    op_check(state, &test);
    test.inputs[1] = with_values(TENSOR(GPUD_U8, 3, 3), (double[]){0, 0, 1, 0, 0, 0, 0, 0, 0});
    op_check_values(&test, 0, (double[]){0, 1, 0, 2, 1, 0, 0, 3, 4, 0, 3, 0});
    op_check(state, &test);
}

static void labels_random_masks(void **state) {
    for (int round = 0; round < rounds(state); round++) {
        int64_t shape[GPUD_MAX_RANK];
        uint32_t rank = random_shape(shape);
        op_check(state,
                 &(struct op_case){"label_regions",
                                   {random_input(rank, shape), random_symmetric_structure(rank)}});
        tensors_free();
    }
}

static void dilates_erodes_and_fills(void **state) {
    gpud_tensor input = with_values(TENSOR(GPUD_U8, 8), (double[]){0, 1, 0, 0, 0, 1, 1, 1});
    struct op_case test = {"binary_morphology",
                           {input, with_values(TENSOR(GPUD_BOOL, 3), (double[]){0, 1, 1})}};
    op_check_values(&test, 0, (double[]){0, 1, 1, 0, 0, 1, 1, 1});
    op_check(state, &test);
    test.attrs[0] = ATTR_CHOICE("operation", "erosion");
    op_check_values(&test, 0, (double[]){0, 0, 0, 0, 0, 1, 1, 0});
    op_check(state, &test);
    test.attrs[0] = ATTR_CHOICE("operation", "fill_holes");
    op_check_values(&test, 0, (double[]){0, 1, 1, 1, 1, 1, 1, 1});
    op_check(state, &test);
}

static void takes_random_structures(void **state) {
    for (int round = 0; round < rounds(state); round++) {
        int64_t shape[GPUD_MAX_RANK], extents[GPUD_MAX_RANK], origin[GPUD_MAX_RANK];
        uint32_t rank = random_shape(shape);
        for (uint32_t axis = 0; axis < rank; axis++) {
            extents[axis] = 1 + below(shape[axis] > 6 && rank < 3 && below(2) ? 200
                                      : rank > 3                              ? 3
                                                                              : 5);
            origin[axis] = below(extents[axis]) - extents[axis] / 2;
        }
        struct op_case test = {
            "binary_morphology",
            {random_input(rank, shape),
             random_mask(GPUD_U8, rank, extents, (int)below(100), 1 << below(7))},
            {ATTR_CHOICE("operation", below(2) ? "erosion" : "dilation"),
             ATTR_INT("iterations", 1 + below(3)), ATTR_BOOL("border_value", below(2)),
             ATTR_INTS("origins", rank, origin)}};
        if (below(2))
            test.inputs[2] = random_input(rank, shape);
        op_check(state, &test);
        tensors_free();
    }
}

static void repeats_until_nothing_changes(void **state) {
    for (int round = 0; round < rounds(state); round++) {
        int64_t shape[GPUD_MAX_RANK];
        uint32_t rank = random_shape(shape);
        struct op_case test = {"binary_morphology",
                               {random_input(rank, shape), random_symmetric_structure(rank)},
                               {ATTR_CHOICE("operation", "fill_holes")}};
        if (below(4) == 0 && gpud_tensor_elements(&test.inputs[1]) > 1)
            element_set(&test.inputs[1], 0, !element_get(&test.inputs[1], 0));
        if (below(2)) {
            test.attrs[0] = ATTR_CHOICE("operation", below(2) ? "erosion" : "dilation");
            test.attrs[1] = ATTR_INT("iterations", -below(2));
            test.attrs[2] = ATTR_BOOL("border_value", below(2));
            if (below(4))
                test.inputs[2] = random_input(rank, shape);
        }
        op_check(state, &test);
        tensors_free();
    }
}

/* These are large enough for several slabs, tiles and tasks. */
static void gives_the_same_on_several_threads(void **state) {
    int64_t shape[] = {*state == &op_check_gpu ? 3 : 40, 530, 67}, box[] = {3, 3, 3};
    for (int connectivity = 1; connectivity <= 3; connectivity += 2) {
        gpud_tensor input = random_mask(GPUD_U8, 3, shape, 45 / connectivity, 2),
                    structure = usual_structure(3, box, connectivity);
        op_check(state, &(struct op_case){"label_regions", {input, structure}});
        op_check(state, &(struct op_case){"binary_morphology", {input, structure}});
    }
    op_check(state,
             &(struct op_case){"binary_morphology",
                               {random_mask(GPUD_U8, 3, shape, 80, 1), usual_structure(3, box, 1)},
                               {ATTR_CHOICE("operation", "fill_holes")}});
}

static void takes_empty_tensors(void **state) {
    struct op_case test = {"label_regions", {TENSOR(GPUD_U8, 2, 0), TENSOR(GPUD_BOOL, 3, 3)}};
    op_check_values(&test, 1, (double[]){0});
    op_check(state, &test);
    test.op = "binary_morphology";
    op_check(state, &test);
}

static void refuses_bad_arguments(void **state) {
    gpud_tensor input = with_values(TENSOR(GPUD_U8, 2), (double[]){1, 0}),
                ends = with_values(TENSOR(GPUD_BOOL, 3), (double[]){1, 0, 1}),
                six = TENSOR(GPUD_U8, 3, 3, 3, 3, 3, 3);
    const struct {
        struct op_case test;
        const char *message;
    } cases[] = {
        {{"label_regions", {input, TENSOR(GPUD_BOOL, 2)}}, "1 or 3"},
        {{"label_regions", {input, TENSOR(GPUD_BOOL, 3, 3)}}, "the 1 axes of input"},
        {{"label_regions", {six, six}}, "at most 5 axes"},
        {{"binary_morphology", {input, TENSOR(GPUD_BOOL, 0)}}, "structure has shape [0]"},
        {{"binary_morphology", {input, ends, ends}}, "mask"},
        {{"binary_morphology", {input, ends}, {ATTR_INT("origins", 2)}}, "from -1 to 1"},
        {{"binary_morphology", {input, ends, input}, {ATTR_CHOICE("operation", "fill_holes")}},
         "takes no mask"},
        {{"binary_morphology", {input, ends}, {ATTR_INT("iterations", 0)}},
         "still changes after 1026"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        op_check_refused(state, &cases[i].test, cases[i].message);
}

int main(void) {
    const struct CMUnitTest tests[] = {ON_CPU_AND_GPU(numbers_regions_in_c_order),
                                       ON_CPU_AND_GPU(labels_random_masks),
                                       ON_CPU_AND_GPU(dilates_erodes_and_fills),
                                       ON_CPU_AND_GPU(takes_random_structures),
                                       ON_CPU_AND_GPU(repeats_until_nothing_changes),
                                       ON_CPU_AND_GPU(gives_the_same_on_several_threads),
                                       ON_CPU_AND_GPU(takes_empty_tensors),
                                       ON_CPU_AND_GPU(refuses_bad_arguments)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
