#include <complex.h>
#include <stdlib.h>

#include "kernels/common/element.h"
#include "kernels/ops/fft/plan.h"
#include "kernels/runtime/registry.h"
#include "support/op_check.h"

static const gpud_dtype dtypes[] = {GPUD_C64, GPUD_C128};

static gpud_tensor parts_of(const gpud_tensor *x) {
    return (gpud_tensor){
        x->data, x->dtype == GPUD_C64 ? GPUD_F32 : GPUD_F64, 1, {2 * gpud_tensor_elements(x)}};
}

/* Fills `x`, and picks a direction. */
static struct op_case random_case(gpud_tensor x, int64_t rank) {
    gpud_tensor parts = parts_of(&x);
    tensor_randomize(&parts, -1, 1);
    const char *direction = random_int(0, 1) ? "backward" : "forward";
    return (struct op_case){"fft",
                            {x},
                            {ATTR_INT("rank", rank), ATTR_CHOICE("fft_direction", direction)},
                            .rel_l2 = x.dtype == GPUD_C64 ? 5 * 0x1p-23 : 10 * 0x1p-52};
}

static void check(void **state, gpud_tensor x, int64_t rank) {
    struct op_case test = random_case(x, rank);
    op_check(state, &test);
    tensors_free();
}

static void reference_gives_known_values(void **state) {
    (void)state;
    gpud_tensor x = TENSOR(GPUD_C128, 2, 3), parts = parts_of(&x);
    tensor_assign(&parts, (double[]){1, 0, 2, 0, 3, 0, 0, 1, 0, 0, 0, 0});
    double h = sqrt(0.75);
    struct op_case test = {"fft", {x}, .atol = 1e-14};
    op_check_values(&test, 0, (double[]){6, 0, -1.5, h, -1.5, -h, 0, 1, 0, 1, 0, 1});
    test.attrs[0] = ATTR_CHOICE("fft_direction", "backward");
    test.attrs[1] = ATTR_INT("rank", 2);
    op_check_values(&test, 0,
                    (double[]){6, 1, -1.5, 1 - h, -1.5, 1 + h, 6, -1, -1.5, -1 - h, -1.5, h - 1});
}

static void reference_matches_the_direct_sum(void **state) {
    (void)state;
    enum { LONGEST = 70 };
    random_seed(1);
    for (int64_t length = 1; length <= LONGEST; length++) {
        gpud_tensor line = TENSOR(GPUD_C128, length);
        struct op_case test = random_case(line, 1);
        const double complex *x = line.data;
        double turn = *test.attrs[1].value.choice == 'f' ? -2 * M_PI : 2 * M_PI;
        double complex want[LONGEST] = {0};
        for (int64_t k = 0; k < length; k++)
            for (int64_t n = 0; n < length; n++)
                want[k] += x[n] * cexp(I * turn * (double)(n * k % length) / (double)length);
        op_check_values(&test, 0, (double *)want);
    }
}

static void every_short_length_matches_the_reference(void **state) {
    random_seed(2);
    for (int64_t length = 1; length <= (*state == &op_check_gpu ? 36 : 150); length++)
        for (size_t d = 0; d < COUNT_OF(dtypes); d++)
            check(state, TENSOR(dtypes[d], random_int(1, 19), length), 1);
}

static gpud_tensor random_grids(int64_t rank) {
    static const int64_t longest[] = {0, 2500, 80, 18};
    int64_t shape[1 + FFT_MAX_RANK] = {random_int(1, 3)};
    for (int64_t axis = 1; axis <= rank; axis++) {
        shape[axis] = random_int(1, random_int(0, 3) ? longest[rank] : 5);
        shape[axis] = random_int(0, 1) ? shape[axis] : fft_fast_length(shape[axis]);
    }
    return tensor_new(RANDOM_PICK(dtypes), (uint32_t)rank + 1, shape);
}

static void random_shapes_match_the_reference(void **state) {
    random_seed(3);
    for (int round = 0; round < (*state == &op_check_gpu ? 18 : 150); round++)
        check(state, random_grids(1 + round % 3), 1 + round % 3);
}

/* Smooth, prime, twice a prime, and with two large primes; along rows and down columns. */
static void check_long_axes(void **state) {
    static const int64_t lengths[] = {4320, 2053, 2L * 1031, 67L * 71};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        check(state, TENSOR(dtypes[i % 2], 2, lengths[i]), 1);
        check(state, TENSOR(dtypes[(i + 1) % 2], lengths[i], 2), 2);
    }
    check(state, TENSOR(GPUD_C64, 2100, 5), 2);
    check(state, TENSOR(GPUD_C128, 2, 2058, 2), 3);
}

static void long_axes_match_the_reference(void **state) {
    random_seed(4);
    check_long_axes(state);
}

/* On the GPU each radix then begins a later launch, and begins or ends a padded transform. An axis
 * of length 1 is left out, so only the wider shape has columns, which are cut at a shorter length.
 */
static void every_radix_meets_every_kind_of_factor(void **state) {
    static const int64_t powers[] = {2187, 3125, 1296, 2401, 1029, 1152, 320},
                         primes[] = {43, 59, 61, 107, 167, 11, 13, 17, 23, 47, 73, 79, 97, 241};
    random_seed(10);
    for (size_t d = 0; d < COUNT_OF(dtypes); d++) {
        for (size_t i = 0; i < 2 * COUNT_OF(powers); i++)
            check(state, TENSOR(dtypes[d], powers[i / 2], 1 + (int64_t)i % 2), 2);
        for (size_t i = 0; i < COUNT_OF(primes); i++)
            check(state, TENSOR(dtypes[d], 2, primes[i]), 1);
        check(state, TENSOR(dtypes[d], 2, 2, 1080, 2), 3);
        check(state, TENSOR(dtypes[d], 2, 2, 1280, 2), 3);
    }
}

/* The GPU's kernels have code only for the radices that each pass can have. */
static void every_smooth_length_of_a_block_matches_the_reference(void **state) {
    random_seed(13);
    for (int64_t length = 37; length <= 4096; length++) {
        if (fft_is_smooth(length, 7))
            check(state, TENSOR(length <= 2048 ? RANDOM_PICK(dtypes) : GPUD_C64, length), 1);
    }
}

/* They have kernels of their own on the GPU. Along rows, down columns, as the factors of a long
 * axis, and as the padded lengths of primes. */
static void powers_of_two_match_the_reference(void **state) {
    static const int64_t primes[] = {31, 127, 251};
    random_seed(11);
    for (size_t d = 0; d < COUNT_OF(dtypes); d++) {
        for (int64_t length = 16; length <= 8192; length *= 2) {
            check(state, TENSOR(dtypes[d], 3, length), 1);
            check(state, TENSOR(dtypes[d], length, length < 2048 ? 5 : 2), 2);
        }
        check(state, TENSOR(dtypes[d], 1 << 14), 1);
        for (size_t i = 0; i < COUNT_OF(primes); i++)
            check(state, TENSOR(dtypes[d], 2, primes[i]), 1);
    }
}

/* Transforms the last grid alone, and then the whole batch. */
static gpud_status run_last_grid_and_batch(gpud_call *call) {
    const gpud_tensor *x = call->inputs;
    struct fft_grid grid = {x->dtype, 2, call->args[FFT_DIRECTION].integer ? 1 : -1,
                            .length = {x->shape[1], x->shape[2]}, .stride = {x->shape[2], 1}};
    int64_t count = x->shape[0], cells = x->shape[1] * x->shape[2];
    gpud_tensor alone = TENSOR(x->dtype, cells), in_batch = TENSOR(x->dtype, cells);
    size_t bytes = gpud_tensor_bytes(&alone), skipped = gpud_tensor_bytes(x) - bytes;
    char *output = call->outputs[0].data;
    struct fft fft;
    assert_int_equal(fft_prepare(call, &grid, count, FFT_ON_GPU, &fft), GPUD_OK);
    fft_run_gpu_from(call, &fft, (char *)x->data + skipped, output, 1, cells);
    call->host->read(call, alone.data, output, bytes);
    fft_run_gpu_from(call, &fft, x->data, output, count, cells);
    gpud_status status = call->host->read(call, in_batch.data, output + skipped, bytes);
    assert_memory_equal(alone.data, in_batch.data, bytes);
    return status;
}

/* Requests are joined and split along the batch. The first is large enough to get wider blocks. */
static void a_grid_has_the_same_bits_in_any_batch(void **state) {
    static const int64_t shapes[][3] = {{133, 64, 64}, {7, 20, 30}, {9, 1, 67}, {3, 1, 4320}};
    random_seed(12);
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct op_case test = random_case(tensor_new(dtypes[i % 2], 3, shapes[i]), 2);
        test.run_gpu = run_last_grid_and_batch;
        op_check(state, &test);
        tensors_free();
    }
}

static void check_large_grids(void **state) {
    check(state, TENSOR(GPUD_C128, 100000), 1);
    check(state, TENSOR(GPUD_C64, 40009), 1);
    check(state, TENSOR(GPUD_C64, 13, 8192), 1);
    check(state, TENSOR(GPUD_C64, 2, 256, 270), 2);
    check(state, TENSOR(GPUD_C128, 13, 64, 64), 2);
    check(state, TENSOR(GPUD_C128, 32, 42, 64), 3);
    check(state, TENSOR(GPUD_C64, 3001, 4, 2, 3), 3);
}

static void threads_share_large_grids(void **state) {
    random_seed(5);
    check_large_grids(state);
}

/* 7^7 is the least length with no two factors that both fit the GPU's blocks. */
static void three_launches_match_the_reference(void **state) {
    random_seed(6);
    check(state, TENSOR(GPUD_C64, 7L * 7 * 7 * 7 * 7 * 7 * 7), 1);
}

static void nan_stays_within_its_transform(void **state) {
    static const int64_t lengths[] = {3, 40, 67, 1200};
    random_seed(9);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        gpud_tensor x = TENSOR(GPUD_C64, 11, lengths[i]);
        struct op_case test = random_case(x, 1);
        float *spoiled = (float *)x.data + 2 * lengths[i] * random_int(0, 10);
        spoiled[0] = spoiled[1] = NAN;
        test.rel_l2 = 0;
        test.atol = 1e-4;
        op_check(state, &test);
    }
}

static void tensors_without_elements_return_at_once(void **state) {
    check(state, TENSOR(GPUD_C64, 0), 1);
    check(state, TENSOR(GPUD_C128, 0, 1000000000039), 1);
    check(state, TENSOR(GPUD_C64, 1000000000039, 0, 7), 3);
}

static void refuses_what_it_does_not_define(void **state) {
    gpud_tensor x = TENSOR(GPUD_C64, 2, 2);
    op_check_refused(state, &(struct op_case){"fft", {x}, {ATTR_INT("rank", 0)}}, "rank is 0");
    op_check_refused(state, &(struct op_case){"fft", {x}, {ATTR_INT("rank", 4)}}, "1, 2 or 3");
    op_check_refused(state, &(struct op_case){"fft", {x}, {ATTR_INT("rank", 3)}}, "[2, 2]");
    op_check_refused(state, &(struct op_case){"fft", {TENSOR(GPUD_F32, 4)}}, "float32");
}

static void fast_lengths_are_even_smooth_and_near(void **state) {
    (void)state;
    for (int64_t least = 1; least < (int64_t)1 << 50; least += 1 + least / 37) {
        int64_t length = fft_fast_length(least);
        assert_in_range(length, least, least + 2 + least / 7);
        assert_true(length % 2 == 0 && fft_is_smooth(length, 7));
    }
}

/* The interface of fft.h is checked by callbacks that stand in for the operator's own. They move
 * the input into a grid with random bands and padding, which is NaN wherever it is not to be read.
 * All three draw the same grid from the input's first bytes. */
static enum fft_use cpu_use;

struct layout {
    struct fft_grid grid;
    int64_t count, distance;
};

static struct layout layout_of(const gpud_call *call, const void *x) {
    uint32_t bits;
    memcpy(&bits, x, sizeof bits);
    const gpud_tensor *shaped = &call->inputs[0];
    struct fft_grid grid = {.dtype = shaped->dtype,
                            .rank = (int)call->args[FFT_RANK].integer,
                            .sign = call->args[FFT_DIRECTION].integer ? 1 : -1,
                            .pruning = bits >> 8 & 1 ? FFT_BAND_INPUT : FFT_BAND_OUTPUT};
    int64_t stride = 1, count = gpud_tensor_elements(shaped);
    for (int axis = grid.rank - 1; axis >= 0; axis--) {
        bits = bits * 2654435761U + 1;
        grid.length[axis] = shaped->shape[(int)shaped->rank - grid.rank + axis];
        grid.band[axis] = 1 + (bits >> 8) % grid.length[axis];
        grid.stride[axis] = stride;
        stride = stride * grid.length[axis] + (bits >> 30);
        count /= grid.length[axis];
    }
    return (struct layout){grid, count, stride};
}

/* The offset of a dense index, or -1 if it is outside the band and the pruning is `pruned`. */
static int64_t offset_of(const struct layout *layout, int64_t index, enum fft_pruning pruned) {
    const struct fft_grid *grid = &layout->grid;
    int64_t offset = 0;
    for (int axis = grid->rank - 1; axis >= 0; index /= grid->length[axis--]) {
        int64_t at = index % grid->length[axis], band = grid->band[axis];
        if (grid->pruning == pruned && at >= (band + 1) / 2 && at < grid->length[axis] - band / 2)
            return -1;
        offset += at * grid->stride[axis];
    }
    return offset + index * layout->distance;
}

static void keep_band(const struct layout *layout, const gpud_tensor *x, enum fft_pruning pruned) {
    size_t bytes = gpud_dtype_bytes(x->dtype);
    for (int64_t i = 0, count = gpud_tensor_elements(x); i < count; i++)
        if (offset_of(layout, i, pruned) < 0)
            memset((char *)x->data + i * bytes, 0, bytes);
}

static gpud_status pruned_reference(gpud_call *call) {
    struct layout layout = layout_of(call, call->inputs[0].data);
    const gpud_tensor *input = call->inputs, *output = call->outputs;
    memcpy(output->data, input->data, gpud_tensor_bytes(input));
    keep_band(&layout, output, FFT_BAND_INPUT);
    call->inputs = output;
    gpud_status status = fft_reference(call);
    call->inputs = input;
    keep_band(&layout, output, FFT_BAND_OUTPUT);
    return status;
}

struct grids {
    struct fft fft;
    char *data;
    size_t grid_bytes;
};

static void grids_task(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct grids *grids = context;
    for (int64_t i = begin; i < end; i++)
        fft_run_in_task(&grids->fft, grids->data + i * grids->grid_bytes, thread);
}

static void transform_padded(gpud_call *call, const struct layout *layout, enum fft_use use,
                             char *padded) {
    struct grids grids = {.grid_bytes = layout->distance * gpud_dtype_bytes(layout->grid.dtype)};
    size_t bytes = layout->count * grids.grid_bytes;
    grids.data = call->host->scratch(call, bytes);
    call->host->write(call, grids.data, padded, bytes);
    assert_int_equal(fft_prepare(call, &layout->grid, layout->count, use, &grids.fft), GPUD_OK);
    if (use == FFT_ON_GPU)
        fft_run_gpu(call, &grids.fft, grids.data, layout->count, layout->distance);
    else if (use == FFT_ON_CPU)
        fft_run(call, &grids.fft, grids.data, layout->count, layout->distance);
    else
        call->host->parallel(call, layout->count, 1, grids_task, &grids);
    call->host->read(call, padded, grids.data, bytes);
}

static gpud_status run_pruned(gpud_call *call, enum fft_use use) {
    gpud_tensor x = tensor_new(call->inputs[0].dtype, call->inputs[0].rank, call->inputs[0].shape);
    call->host->read(call, x.data, call->inputs[0].data, gpud_tensor_bytes(&x));
    struct layout layout = layout_of(call, x.data);
    gpud_tensor grid = TENSOR(x.dtype, layout.count, layout.distance);
    size_t bytes = gpud_dtype_bytes(x.dtype);
    char *dense = x.data, *padded = memset(grid.data, 0xff, gpud_tensor_bytes(&grid));
    for (int64_t i = 0, count = gpud_tensor_elements(&x); i < count; i++) {
        int64_t offset = offset_of(&layout, i, FFT_BAND_INPUT);
        if (offset >= 0)
            memcpy(padded + offset * bytes, dense + i * bytes, bytes);
    }
    transform_padded(call, &layout, use, padded);
    for (int64_t i = 0, count = gpud_tensor_elements(&x); i < count; i++) {
        char *cell = padded + offset_of(&layout, i, FFT_WHOLE) * bytes;
        memcpy(dense + i * bytes, cell, bytes);
        memset(cell, 0xff, bytes);
    }
    /* Every byte equals the next, so the padding is as it was. */
    assert_true(memcmp(padded, padded + 1, gpud_tensor_bytes(&grid) - 1) == 0);
    keep_band(&layout, &x, FFT_BAND_OUTPUT);
    return call->host->write(call, call->outputs[0].data, dense, gpud_tensor_bytes(&x));
}

static gpud_status pruned_cpu(gpud_call *call) {
    return run_pruned(call, cpu_use);
}

static gpud_status pruned_gpu(gpud_call *call) {
    return run_pruned(call, FFT_ON_GPU);
}

static int stand_in(void **state) {
    (void)state;
    gpud_op *op = (gpud_op *)&registry_find("fft")->op;
    op->reference = pruned_reference;
    op->run_cpu = pruned_cpu;
    op->run_gpu = pruned_gpu;
    op->batch = NULL; /* The stand-in seeds the layout of all grids from the first. */
    return 0;
}

static void pruned_grids_match_the_reference(void **state) {
    random_seed(7);
    cpu_use = FFT_ON_CPU;
    for (int round = 0; round < (*state == &op_check_gpu ? 18 : 120); round++)
        check(state, random_grids(1 + round % 3), 1 + round % 3);
    check_long_axes(state);
    if (*state == &op_check_cpu)
        check_large_grids(state);
}

static void tasks_can_each_take_a_grid(void **state) {
    random_seed(8);
    cpu_use = FFT_IN_TASKS;
    for (int round = 0; round < 30; round++)
        check(state, random_grids(1 + round % 3), 1 + round % 3);
    check(state, TENSOR(GPUD_C128, 3, 1 << 16), 1);
}

int main(void) {
    const struct CMUnitTest operator_tests[] = {
        OP_TEST(reference_gives_known_values),
        OP_TEST(reference_matches_the_direct_sum),
        ON_CPU_AND_GPU(every_short_length_matches_the_reference),
        ON_CPU_AND_GPU(random_shapes_match_the_reference),
        ON_CPU_AND_GPU(long_axes_match_the_reference),
        ON_CPU_AND_GPU(every_radix_meets_every_kind_of_factor),
        ON_GPU(every_smooth_length_of_a_block_matches_the_reference),
        ON_CPU_AND_GPU(powers_of_two_match_the_reference),
        ON_GPU(a_grid_has_the_same_bits_in_any_batch),
        OP_TEST(threads_share_large_grids),
        ON_CPU_AND_GPU(three_launches_match_the_reference),
        ON_CPU_AND_GPU(nan_stays_within_its_transform),
        ON_CPU_AND_GPU(tensors_without_elements_return_at_once),
        OP_TEST(refuses_what_it_does_not_define),
        OP_TEST(fast_lengths_are_even_smooth_and_near),
    };
    const struct CMUnitTest interface_tests[] = {
        ON_CPU_AND_GPU(pruned_grids_match_the_reference),
        OP_TEST(tasks_can_each_take_a_grid),
    };
    int failures = cmocka_run_group_tests(operator_tests, NULL, NULL);
    return failures + cmocka_run_group_tests(interface_tests, stand_in, NULL);
}
