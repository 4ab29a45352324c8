#include "kernels/common/element.h"
#include "kernels/ops/distance/distance.h"
#include "support/op_check.h"

#define OP "euclidean_distance_transform"

static void reference_gives_known_values(void **state) {
    (void)state;
    struct op_case test = {OP, {TENSOR(GPUD_U8, 2, 4)}, {ATTR_CHOICE("dtype", "float64")}};
    tensor_assign(&test.inputs[0], (double[]){0, 1, 255, 7, 1, 1, 1, 1});
    op_check_values(&test, 0, (double[]){0, 1, 2, 3, 1, sqrt(2), sqrt(5), sqrt(10)});
}

static double search_every_pixel(const gpud_tensor *images, int64_t index) {
    int64_t height = images->shape[1], width = images->shape[2], channels = images->shape[3];
    int64_t pixel = index / channels % (height * width);
    const uint8_t *plane = (const uint8_t *)images->data + index - pixel * channels;
    double least = INFINITY;
    for (int64_t other = 0; other < height * width; other++) {
        int64_t dx = other % width - pixel % width, dy = other / width - pixel / width;
        if (plane[other * channels] == 0)
            least = fmin(least, (double)(dx * dx + dy * dy));
    }
    return sqrt(least);
}

static void reference_matches_brute_force(void **state) {
    (void)state;
    random_seed(1);
    for (int round = 0; round < 100; round++) {
        gpud_tensor images = TENSOR(GPUD_U8, random_int(1, 2), random_int(1, 24), random_int(1, 24),
                                    random_int(1, 3));
        tensor_randomize(&images, 0, 1 << random_int(1, 8));
        gpud_tensor want = tensor_new(GPUD_F64, 4, images.shape);
        for (int64_t i = 0; i < gpud_tensor_elements(&want); i++)
            element_set(&want, i, search_every_pixel(&images, i));
        op_check_values(&(struct op_case){OP, {images}, {ATTR_CHOICE("dtype", "float64")}}, 0,
                        want.data);
        tensors_free();
    }
}

/* A square near 2^52 has a root within half a double's precision of a whole number. */
static void huge_squares_are_rounded_once(void **state) {
    (void)state;
    int64_t tie = (1 << 27) + 8; /* Halfway between two floats. */
    assert_true((float)distance_root(tie * tie - 1, false) == 0x1p27f);
    assert_true((float)distance_root(tie * tie, false) == 0x1p27f);
    assert_true((float)distance_root(tie * tie + 1, false) == 0x1p27f + 16);
    /* The root of n^2 + k is n + k / 2n, less a trifle; doubles are 2^-22 apart here. */
    int64_t side = 1 << 30;
    assert_true(distance_root(side * side + 255, true) == 0x1p30);
    assert_true(distance_root(side * side + 257, true) == 0x1p30 + 0x1p-22);
}

enum pattern { NOISE, SPECKS, DISCS, RING, DIAGONAL, ONE_ZERO, NO_ZEROS, PATTERNS };

struct plane {
    uint8_t *pixels;
    int64_t height, width, channels;
};

static void put(const struct plane *plane, int64_t y, int64_t x, uint8_t value) {
    if (y >= 0 && y < plane->height && x >= 0 && x < plane->width)
        plane->pixels[(y * plane->width + x) * plane->channels] = value;
}

static void put_somewhere(const struct plane *plane, int64_t radius) {
    int64_t y = random_int(0, plane->height - 1), x = random_int(0, plane->width - 1);
    for (int64_t dy = -radius; dy <= radius; dy++) {
        for (int64_t dx = -radius; dx <= radius; dx++) {
            if (dx * dx + dy * dy <= radius * radius)
                put(plane, y + dy, x + dx, 0);
        }
    }
}

static void draw(const struct plane *plane, enum pattern pattern) {
    int64_t height = plane->height, width = plane->width, pixels = height * width;
    for (int64_t p = 0; p < pixels; p++)
        plane->pixels[p * plane->channels] = (uint8_t)random_int(1, 255);
    int64_t spots[PATTERNS] = {[NOISE] = pixels >> random_int(0, 4),
                               [SPECKS] = 2 + (pixels >> random_int(7, 12)),
                               [DISCS] = 1 + (pixels >> random_int(11, 14)),
                               [ONE_ZERO] = 1};
    for (int64_t i = 0; i < spots[pattern]; i++)
        put_somewhere(plane, pattern == DISCS ? random_int(1, 30) : 0);
    for (int64_t i = 0, steps = 2 * (height + width); i < steps; i++) {
        double angle = 2 * M_PI * (double)i / (double)steps;
        if (pattern == DIAGONAL)
            put(plane, i * height / steps, i * width / steps, 0);
        if (pattern == RING)
            put(plane, (int64_t)((1 + sin(angle)) * (double)height / 2),
                (int64_t)((1 + cos(angle)) * (double)width / 2), 0);
    }
}

static const char *const dtypes[] = {"float32", "float16", "float64"};

/* The planes take the patterns in turn, from `pattern` on. The results must be equal exactly. */
static void check_patterns(void **state, gpud_tensor images, int64_t pattern, const char *dtype) {
    struct distance_shape shape = distance_shape_of(&images);
    for (int64_t i = 0; i < shape.images * shape.channels; i++) {
        int64_t first = i / shape.channels * shape.height * shape.width * shape.channels;
        struct plane plane = {(uint8_t *)images.data + first + i % shape.channels, shape.height,
                              shape.width, shape.channels};
        draw(&plane, (pattern + i) % PATTERNS);
    }
    op_check(state, &(struct op_case){OP, {images}, {ATTR_CHOICE("dtype", dtype)}});
    tensors_free();
}

static void small_planes_match_the_reference(void **state) {
    random_seed(2);
    for (int round = 0; round < 60; round++) {
        int64_t height = random_int(1, 1 << random_int(1, 6));
        int64_t width = random_int(1, 1 << random_int(1, 7));
        int64_t channels = random_int(1, round % 4 ? 3 : 2 + 4096 / (height * width + 100));
        check_patterns(state, TENSOR(GPUD_U8, random_int(1, 3), height, width, channels), round,
                       RANDOM_PICK(dtypes));
    }
}

static void large_planes_match_the_reference(void **state) {
    random_seed(3);
    int64_t side = *state == &op_check_gpu ? 100 : 400;
    for (int pattern = 0; pattern < PATTERNS; pattern++)
        check_patterns(state,
                       TENSOR(GPUD_U8, random_int(side / 2, side), random_int(side, 2 * side)),
                       pattern, RANDOM_PICK(dtypes));
    check_patterns(state, TENSOR(GPUD_U8, side / 2, side, 3), SPECKS, RANDOM_PICK(dtypes));
}

static void first_pass_is_shared_between_threads(void **state) {
    random_seed(4);
    check_patterns(state, TENSOR(GPUD_U8, 2, 1050, 1030, 1), SPECKS, "float32");
}

static void thin_planes_match_the_reference(void **state) {
    random_seed(5);
    /* Some are seen transposed, and some fill or overflow the GPU's shared memory. */
    static const int64_t shapes[][3] = {{1, 100000, 1}, {70000, 3, 1}, {2, 17000, 2},
                                        {4, 17000, 1},  {4, 11264, 1}, {4, 11265, 2},
                                        {4, 4096, 2},   {4, 1024, 9},  {1100, 40, 1}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        check_patterns(state, tensor_new(GPUD_U8, 3, shapes[i]), ONE_ZERO, dtypes[i % 3]);
        check_patterns(state, tensor_new(GPUD_U8, 3, shapes[i]), random_int(NOISE, DIAGONAL),
                       RANDOM_PICK(dtypes));
    }
}

/* The squares pass 2^24 and 2^32, and the distances pass the largest half. The second column has
 * roots just above the ties between halves. The second channel has no zero. */
static void distances_from_a_corner_are_exact(void **state) {
    gpud_tensor images = TENSOR(GPUD_U8, 70000, 2, 2), want = TENSOR(GPUD_F64, 70000, 2, 2);
    memset((uint8_t *)images.data + 1, 1, gpud_tensor_bytes(&images) - 1);
    for (int64_t i = 0; i < gpud_tensor_elements(&want); i++) {
        int64_t y = i / 4, x = i / 2 % 2;
        element_set(&want, i, i % 2 ? INFINITY : sqrt((double)(x * x + y * y)));
    }
    op_check_values(&(struct op_case){OP, {images}, {ATTR_CHOICE("dtype", "float64")}}, 0,
                    want.data);
    for (size_t i = 0; i < COUNT_OF(dtypes); i++)
        op_check(state, &(struct op_case){OP, {images}, {ATTR_CHOICE("dtype", dtypes[i])}});
}

/* Many columns compete for pixels whose squares need 64 bits. */
static void far_pixels_choose_among_columns(void **state) {
    random_seed(6);
    struct plane plane = {NULL, 47000, *state == &op_check_gpu ? 4 : 20, 1};
    gpud_tensor images = TENSOR(GPUD_U8, plane.height, plane.width);
    plane.pixels = memset(images.data, 1, gpud_tensor_bytes(&images));
    for (int i = 0; i < plane.width; i++)
        put(&plane, random_int(0, 2), random_int(0, plane.width - 1), 0);
    op_check(state, &(struct op_case){OP, {images}, {ATTR_CHOICE("dtype", "float64")}});
}

/* The farthest pixel, across or down, is on either side of where 16-bit squares end. */
static void distances_around_the_close_reach_are_exact(void **state) {
    for (int64_t side = 118; side <= 132; side++) {
        for (int64_t channels = 1; channels <= 2; channels++) {

            gpud_tensor wide = TENSOR(GPUD_U8, 16, 400 + side, channels);
            for (int64_t i = 0; i < gpud_tensor_elements(&wide); i++)
                ((uint8_t *)wide.data)[i] = i / channels % (400 + side) >= 400;
            op_check(state, &(struct op_case){OP, {wide}});
            gpud_tensor tall = TENSOR(GPUD_U8, 160, side / 8, channels);
            memset(tall.data, 1, gpud_tensor_bytes(&tall));
            memset((uint8_t *)tall.data + (159 - side) * (side / 8) * channels, 0, 4 * channels);
            op_check(state, &(struct op_case){OP, {tall}});
            tensors_free();
        }
    }
}

static void empty_tensors_return_at_once(void **state) {
    int64_t huge = INT64_C(1) << 40;
    op_check(state, &(struct op_case){OP, {TENSOR(GPUD_U8, 0, huge)}});
    op_check(state, &(struct op_case){OP, {TENSOR(GPUD_U8, huge, 3, 0)}});
    op_check(state, &(struct op_case){OP, {TENSOR(GPUD_U8, huge, 0, 5, 2)}});
}

static void refuses_bad_requests(void **state) {
    op_check_refused(state, &(struct op_case){OP, {TENSOR(GPUD_F32, 2, 2)}}, "float32");
    op_check_refused(state, &(struct op_case){OP, {TENSOR(GPUD_U8, 4)}}, "rank");
    op_check_refused(state, &(struct op_case){OP, {TENSOR(GPUD_U8, 1, 1, 1, 1, 1)}}, "rank");
    op_check_refused(
        state, &(struct op_case){OP, {TENSOR(GPUD_U8, 2, 2)}, {ATTR_CHOICE("dtype", "int32")}},
        "int32");
    gpud_tensor too_long = TENSOR(GPUD_U8, 1, 1);
    too_long.shape[1] = INT64_C(1) << 31; /* It is refused before any pixel is read. */
    op_check_refused(state, &(struct op_case){OP, {too_long}}, "at most 2147483647");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OP_TEST(reference_gives_known_values),
        OP_TEST(reference_matches_brute_force),
        OP_TEST(huge_squares_are_rounded_once),
        ON_CPU_AND_GPU(small_planes_match_the_reference),
        ON_CPU_AND_GPU(large_planes_match_the_reference),
        OP_TEST(first_pass_is_shared_between_threads),
        ON_CPU_AND_GPU(thin_planes_match_the_reference),
        ON_CPU_AND_GPU(distances_from_a_corner_are_exact),
        ON_CPU_AND_GPU(far_pixels_choose_among_columns),
        OP_TEST(distances_around_the_close_reach_are_exact),
        ON_CPU_AND_GPU(empty_tensors_return_at_once),
        OP_TEST(refuses_bad_requests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
