#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "kernels/common/element.h"
#include "kernels/runtime/backend.h"
#include "support/op_check.h"

#define OP "connected_components"

static const gpud_dtype dtypes[] = {GPUD_BOOL, GPUD_U8,  GPUD_I16, GPUD_I32,
                                    GPUD_I64,  GPUD_F16, GPUD_F32, GPUD_F64};

static void check_labels(void **state, gpud_tensor images, const double *want) {
    op_check_values(&(struct op_case){OP, {images}}, 0, want);
    op_check(state, &(struct op_case){OP, {images}});
}

static void labels_follow_first_pixels_through_the_batch(void **state) {
    gpud_tensor images = TENSOR(GPUD_I16, 2, 3, 4);
    tensor_assign(&images, (double[]){7, 0, 5, 7, /**/ 7, 7, 7, 7, /**/ 5, 0, 5, 5,
                                      5, 5, 0, 5, /**/ 0, 0, 5, 0, /**/ 0, 5, 5, -5});
    check_labels(state, images, (double[]){1, 0, 2, 1, /**/ 1, 1, 1, 1, /**/ 3, 0, 4, 4,
                                           5, 5, 0, 6, /**/ 0, 0, 7, 0, /**/ 0, 7, 7, 8});
}

static void nan_joins_nothing_and_both_zeros_are_background(void **state) {
    static const gpud_dtype floats[] = {GPUD_F16, GPUD_F32, GPUD_F64};
    static const double tiniest[] = {0x1p-24, 0x1p-149, 0x1p-1074};
    for (size_t i = 0; i < COUNT_OF(floats); i++) {
        gpud_tensor images = TENSOR(floats[i], 2, 6);
        tensor_assign(&images, (double[]){NAN, NAN, -0.0, INFINITY, INFINITY, tiniest[i], /**/
                                          NAN, 0, -0.0, -INFINITY, INFINITY, tiniest[i]});
        check_labels(state, images, (double[]){1, 2, 0, 3, 3, 4, 5, 0, 0, 6, 3, 4});
    }
}

static void every_bit_of_a_pixel_counts(void **state) {
    for (size_t i = 1; i < COUNT_OF(dtypes); i++) {
        /* Columns of two, each differing in one bit from the plain columns on both sides. */
        int64_t bytes = gpud_dtype_bytes(dtypes[i]), width = 16 * bytes;
        gpud_tensor images = TENSOR(dtypes[i], 2, width);
        double want[2 * 128];
        for (int64_t pixel = 0; pixel < 2 * width; pixel++) {
            int64_t x = pixel % width;
            uint64_t bits = 0x0303030303030303 ^ (uint64_t)(x % 2) << x / 2;
            memcpy((char *)images.data + pixel * bytes, &bits, bytes);
            want[pixel] = (double)x + 1;
        }
        check_labels(state, images, want);
    }
}

static void every_true_byte_is_the_same_bool(void **state) {
    gpud_tensor images = TENSOR(GPUD_BOOL, 2, 3);
    memcpy(images.data, (uint8_t[]){1, 255, 0, 2, 0, 128}, 6);
    check_labels(state, images, (double[]){1, 1, 0, 1, 0, 2});
}

enum pattern { NOISE, CLASSES, PATCHES, CHECKERBOARD, SPIRAL, COMB, SOLID, BANDS, PATTERNS };

/* Square rings, each opened and led into the next one inward. */
static bool is_on_spiral(int64_t y, int64_t x, int64_t height, int64_t width) {
    int64_t ring = (int64_t)fmin(fmin(y, height - 1 - y), fmin(x, width - 1 - x));
    return (ring % 2 == 0) != (x == ring && y == ring + 1);
}

static void draw(const gpud_tensor *images, enum pattern pattern) {
    int64_t height = images->shape[images->rank - 2], width = images->shape[images->rank - 1];
    int64_t other = random_int(0, 1) * 2; /* Background, or a second value. */
    double density = random_real(0.4, 0.8);
    for (int64_t i = 0; i < gpud_tensor_elements(images); i++) {
        int64_t x = i % width, y = i / width % height;
        static const double classes[] = {0, -0.0, 1, 1, 1, 1, 2, 2, NAN, INFINITY};
        double value;
        if (pattern == CLASSES)
            value = RANDOM_PICK(classes);
        else if (pattern == PATCHES)
            value = i > width && random_int(0, 199)
                        ? element_get(images, i - (random_int(0, 1) ? 1 : width))
                        : RANDOM_PICK(classes);
        else if (pattern == BANDS) /* Long stretches in which no run starts. */
            value = i * 7 / gpud_tensor_elements(images) % 3 == 2 ? 0 : 1 + x % 2;
        else if (pattern == NOISE          ? random_real(0, 1) < density
                 : pattern == CHECKERBOARD ? (x + y) % 2
                 : pattern == SPIRAL       ? is_on_spiral(y, x, height, width)
                 : pattern == COMB         ? x % 2 == 0 || y == height - 1
                                           : true)
            value = 1;
        else
            value = (double)other;
        element_set(images, i, value);
    }
}

static void check_drawn(void **state, gpud_tensor images, enum pattern pattern) {
    draw(&images, pattern);
    op_check(state, &(struct op_case){OP, {images}});
    tensors_free();
}

static void small_images_match_the_reference(void **state) {
    random_seed(1);
    static const int64_t widths[] = {1, 2, 3, 31, 32, 33, 63, 64, 65, 128};
    for (int round = 0; round < (*state == &op_check_gpu ? 128 : 640); round++) {
        int64_t width = random_int(0, 1) ? RANDOM_PICK(widths) : random_int(1, 200);
        int64_t height = random_int(1, random_int(0, 1) ? 3 : 24);
        gpud_dtype dtype = dtypes[round % COUNT_OF(dtypes)];
        check_drawn(state,
                    random_int(0, 1) ? TENSOR(dtype, height, width)
                                     : TENSOR(dtype, random_int(1, 5), height, width),
                    round / COUNT_OF(dtypes) % PATTERNS);
    }
}

/* On the CPU these have enough runs for several strips. */
static void large_images_match_the_reference(void **state) {
    random_seed(2);
    int64_t side = *state == &op_check_gpu ? 130 : 600;
    for (enum pattern pattern = 0; pattern < PATTERNS; pattern++) {
        int64_t height = random_int(side, side + 64), width = random_int(side, side + 64);
        check_drawn(state, TENSOR(dtypes[COUNT_OF(dtypes) - 1 - pattern], height, width), pattern);
    }
}

static void extreme_shapes_match_the_reference(void **state) {
    random_seed(3);
    int64_t pixels = *state == &op_check_gpu ? 12000 : 330000;
    const int64_t shapes[][3] = {{1, 1, pixels},       {1, pixels, 1},     {pixels, 1, 1},
                                 {1, 13, pixels / 13}, {1, pixels / 3, 3}, {pixels / 35, 5, 7}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        check_drawn(state, tensor_new(i % 2 ? GPUD_F64 : GPUD_I64, 3, shapes[i]), CLASSES);
}

/* The GPU sums the counts of the tiles in rounds, and this takes two. */
static void labels_count_on_across_many_tiles(void **state) {
    random_seed(4);
    gpud_tensor images = TENSOR(GPUD_U8, 3, 701, 1001);
    for (int64_t i = 0; i < gpud_tensor_elements(&images); i += random_int(1, 200))
        ((uint8_t *)images.data)[i] = 1;
    op_check(state, &(struct op_case){OP, {images}});
}

static void a_spiral_is_one_component(void **state) {
    gpud_tensor images = TENSOR(GPUD_U8, 101, 101), want = TENSOR(GPUD_F64, 101, 101);
    for (int64_t i = 0; i < gpud_tensor_elements(&images); i++) {
        element_set(&images, i, is_on_spiral(i / 101, i % 101, 101, 101));
        element_set(&want, i, element_get(&images, i));
    }
    check_labels(state, images, want.data);
}

/* Runs the fast code once, on four threads, with nothing to compare it with. */
static void label_on_cpu(const gpud_tensor *images, int32_t *labels) {
    struct error error;
    struct program program;
    uint32_t input;
    struct backend cpu = *cpu_backend(&error);
    cpu.threads = 4;
    program_init(&program);
    assert_int_equal(program_add_input(&program, images, &input, &error), GPUD_OK);
    assert_int_equal(program_add_step(&program, registry_find(OP),
                                      &(struct step_arguments){&input, 1, NULL, 0, 1}, &error),
                     GPUD_OK);
    program.values[1]->tensor.data = labels;
    program.values[1]->role = VALUE_OUTPUT;
    assert_int_equal(program_execute(&program, &cpu, NULL, NULL, &error), GPUD_OK);
    program_release(&program);
}

static atomic_bool is_rewriting;

static void *rewrite(void *tensor) {
    const gpud_tensor *images = tensor;
    while (is_rewriting) {
        int64_t first = random_int(0, gpud_tensor_elements(images) - 1);
        int64_t count = random_int(0, gpud_tensor_elements(images) - first);
        volatile uint8_t *pixels = (uint8_t *)images->data + first;
        for (int64_t i = 0, mask = random_int(0, 3); i < count; i++)
            pixels[i] = i & mask;
    }
    return NULL;
}

/* A daemon's client can do this. The labels then mean nothing, but they are still labels. */
static void pixels_may_change_during_the_run(void **state) {
    (void)state;
    random_seed(5);
    gpud_tensor images = TENSOR(GPUD_U8, 40, 10000), output = TENSOR(GPUD_I32, 40, 10000);
    int32_t *labels = output.data;
    uint32_t greatest = 0;
    pthread_t thread;
    is_rewriting = true;
    assert_int_equal(pthread_create(&thread, NULL, rewrite, &images), 0);
    for (int round = 0; round < 40; round++) {
        label_on_cpu(&images, labels);
        for (int64_t i = 0; i < 400000; i++)
            greatest = (uint32_t)labels[i] > greatest ? (uint32_t)labels[i] : greatest;
    }
    is_rewriting = false;
    pthread_join(thread, NULL);
    assert_in_range(greatest, 0, 400000);
}

static void empty_tensors_return_at_once(void **state) {
    int64_t huge = INT64_C(1) << 40;
    op_check(state, &(struct op_case){OP, {TENSOR(GPUD_U8, huge, 0)}});
    op_check(state, &(struct op_case){OP, {TENSOR(GPUD_F32, 0, 3, huge)}});
    op_check(state, &(struct op_case){OP, {TENSOR(GPUD_BOOL, huge, 0, 3)}});
}

static void refuses_bad_requests(void **state) {
    op_check_refused(state, &(struct op_case){OP, {TENSOR(GPUD_C64, 2, 2)}}, "complex64");
    op_check_refused(state, &(struct op_case){OP, {TENSOR(GPUD_U8, 4)}}, "rank");
    op_check_refused(state, &(struct op_case){OP, {TENSOR(GPUD_U8, 1, 1, 1, 1)}}, "rank");
    gpud_tensor too_large = TENSOR(GPUD_U8, 1, 1);
    too_large.shape[0] = too_large.shape[1] = 1 << 16; /* It is refused before any pixel is read. */
    op_check_refused(state, &(struct op_case){OP, {too_large}}, "at most 4294967295 pixels");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_CPU_AND_GPU(labels_follow_first_pixels_through_the_batch),
        ON_CPU_AND_GPU(nan_joins_nothing_and_both_zeros_are_background),
        ON_CPU_AND_GPU(every_bit_of_a_pixel_counts),
        ON_CPU_AND_GPU(every_true_byte_is_the_same_bool),
        ON_CPU_AND_GPU(a_spiral_is_one_component),
        ON_CPU_AND_GPU(small_images_match_the_reference),
        ON_CPU_AND_GPU(large_images_match_the_reference),
        ON_CPU_AND_GPU(extreme_shapes_match_the_reference),
        ON_CPU_AND_GPU(labels_count_on_across_many_tiles),
        OP_TEST(pixels_may_change_during_the_run),
        ON_CPU_AND_GPU(empty_tensors_return_at_once),
        OP_TEST(refuses_bad_requests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
