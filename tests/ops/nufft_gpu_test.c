/* The NUFFT's GPU side against the direct sums, on shapes that reach its tiles, pieces, groups and
 * rounds. */
#include <float.h>
#include <math.h>

#include "kernels/common/element.h"
#include "kernels/ops/nufft/device.h"
#include "kernels/ops/nufft/gpu.h"
#include "kernels/ops/nufft/nufft.h"
#include "support/op_check.h"

enum scatter { UNIFORM, CLUSTERED, ON_NODES, SCATTERS };

/* The batch is [sets, members]. The points vary along its first axis. */
struct setup {
    gpud_dtype dtype;
    int rank;
    int64_t shape[NUFFT_MAX_RANK], count, sets, members;
    bool spreads, sets_share_sources;
    enum scatter scatter;
    double tol;
};

static gpud_dtype real_dtype(gpud_dtype dtype) {
    return dtype == GPUD_C64 ? GPUD_F32 : GPUD_F64;
}

static gpud_tensor random_complex(gpud_dtype dtype, uint32_t rank, const int64_t *shape) {
    gpud_tensor tensor = tensor_new(dtype, rank, shape);
    gpud_tensor parts = {tensor.data, real_dtype(dtype), 1, {2 * gpud_tensor_elements(&tensor)}};
    tensor_randomize(&parts, -1, 1);
    return tensor;
}

static gpud_tensor random_arrays(const struct setup *setup, int64_t sets, bool of_grids) {
    int64_t shape[2 + NUFFT_MAX_RANK] = {sets, setup->members, setup->count};
    if (of_grids)
        memcpy(shape + 2, setup->shape, sizeof setup->shape);
    return random_complex(setup->dtype, of_grids ? 2 + setup->rank : 3, shape);
}

/* Clusters lie across the grid's ends, which are at 0 with an FFT and at pi without. */
static double random_coordinate(const struct setup *setup, int axis, double grid_end) {
    int64_t length = setup->shape[axis];
    if (setup->scatter == ON_NODES)
        return M_PI * (double)random_int(-length, length) / (double)length;
    if (setup->scatter == CLUSTERED && random_int(0, 15))
        return grid_end + random_real(-1, 1) / (double)length;
    return random_real(-M_PI, M_PI);
}

static gpud_tensor random_points(const struct setup *setup, double grid_end) {
    gpud_tensor points =
        TENSOR(real_dtype(setup->dtype), setup->sets, 1, setup->count, setup->rank);
    for (int64_t i = 0; i < gpud_tensor_elements(&points); i++)
        element_set(&points, i, random_coordinate(setup, (int)(i % setup->rank), grid_end));
    return points;
}

static double rounding_error(gpud_dtype dtype, double longest) {
    return dtype == GPUD_C64 ? 64 * FLT_EPSILON + 0x1p-44 * longest
                             : 4 * DBL_EPSILON * fmax(16, longest);
}

static struct op_case case_of(const struct setup *setup, const char *op, double grid_end) {
    double longest = fmax((double)setup->shape[0], fmax(setup->shape[1], setup->shape[2]));
    return (struct op_case){
        op,
        {random_arrays(setup, setup->sets_share_sources ? 1 : setup->sets, !setup->spreads),
         random_points(setup, grid_end)},
        {ATTR_FLOAT("tol", setup->tol), ATTR_INTS("grid_shape", setup->rank, setup->shape)},
        .rel_l2 = rounding_error(setup->dtype, longest)};
}

static struct op_case nufft_case(const struct setup *setup) {
    struct op_case test = case_of(setup, "nufft", 0);
    test.attrs[2] = ATTR_CHOICE("transform_type", setup->spreads ? "type_1" : "type_2");
    test.attrs[3] = ATTR_CHOICE("fft_direction", random_int(0, 1) ? "forward" : "backward");
    test.rel_l2 += 5 * setup->tol;
    return test;
}

static struct op_case gridding_case(const struct setup *setup) {
    struct op_case test = case_of(setup, setup->spreads ? "spread" : "interp", M_PI);
    if (!setup->spreads)
        test.attrs[1].name = NULL;
    test.rel_l2 += pow(10, 1 - nufft_gridding_width(setup->dtype, setup->tol));
    return test;
}

static void check(void **state, struct op_case test) {
    op_check(state, &test);
    tensors_free();
}

static bool uses_a_grid(const struct setup *setup) {
    struct nufft_demand demand = {setup->dtype, setup->rank, {0}, setup->count, setup->tol};
    struct nufft_layout layout;
    double terms = (double)setup->count;
    for (int axis = 0; axis < setup->rank; axis++)
        terms *= (double)(demand.modes[axis] = setup->shape[axis]);
    return terms * nufft_gpu.costs.term > nufft_choose_layout(&demand, &nufft_gpu.costs, &layout);
}

enum { FORMS = 24 };

/* Each of FORMS numbers has its own dtype, type and rank, and one member or several. */
static struct setup random_setup(int form) {
    struct setup setup = {.dtype = form % 2 ? GPUD_C64 : GPUD_C128,
                          .spreads = form / 2 % 2,
                          .rank = form / 4 % 3 + 1,
                          .members = form / 12 % 2 ? random_int(2, 5) : 1,
                          .count = random_int(70, 110),
                          .sets = random_int(1, 2),
                          .sets_share_sources = random_int(0, 1),
                          .scatter = (enum scatter)random_int(0, SCATTERS - 1)};
    setup.tol = pow(10, -(double)random_int(2, setup.dtype == GPUD_C64 ? 7 : 14));
    static const int64_t shortest[] = {60, 12, 6}, longest[] = {150, 23, 9};
    for (int axis = 0; axis < setup.rank; axis++)
        setup.shape[axis] = random_int(shortest[setup.rank - 1], longest[setup.rank - 1]);
    return setup;
}

static void types_1_and_2_hold_their_tolerance(void **state) {
    random_seed(1);
    for (int form = 0; form < FORMS; form++) {
        struct setup setup = random_setup(form);
        for (; !uses_a_grid(&setup); setup.shape[0]++)
            setup.count *= 2;
        check(state, nufft_case(&setup));
    }
}

static void axes_with_one_mode_are_left_out(void **state) {
    random_seed(2);
    static const int64_t shapes[][3] = {{1, 67, 1}, {13, 1, 11}, {1, 2, 97}};
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        struct setup setup = {GPUD_C64, 3, {0}, 150, 1, 1, .spreads = i % 2, .tol = 1e-4};
        memcpy(setup.shape, shapes[i / 2], sizeof setup.shape);
        assert_true(uses_a_grid(&setup));
        check(state, nufft_case(&setup));
    }
}

static void tiny_problems_use_the_direct_sum(void **state) {
    random_seed(3);
    for (int form = 0; form < FORMS; form++) {
        struct setup setup = random_setup(form);
        setup.count = form == 2 ? 5000 : random_int(1, 40);
        for (int axis = 0; axis < setup.rank; axis++)
            setup.shape[axis] = form == 2 ? 1 : random_int(1, 3);
        assert_false(uses_a_grid(&setup));
        check(state, nufft_case(&setup));
    }
}

/* A float's rounding of such a phase would be an error of about 0.01. */
static void direct_sums_keep_the_fraction_of_a_large_phase(void **state) {
    static const char *const ops[] = {"nufft", "nufft_type3"};
    random_seed(31);
    for (int64_t rank = 1; rank <= NUFFT_MAX_RANK; rank++) {
        for (size_t i = 0; i < COUNT_OF(ops); i++) {
            struct op_case test = {
                ops[i],
                {i ? random_complex(GPUD_C64, 1, (int64_t[]){20})
                   : random_complex(GPUD_C64, (uint32_t)rank, (int64_t[]){5, 3, 4}),
                 TENSOR(GPUD_F32, 20, rank)},
                .rel_l2 = 8 * FLT_EPSILON};
            tensor_randomize(&test.inputs[1], -1e5, 1e5);
            if (i) {
                test.inputs[2] = TENSOR(GPUD_F32, 9, rank);
                tensor_randomize(&test.inputs[2], -3, 3);
            }
            check(state, test);
        }
    }
}

/* Lengths that are no multiple of a tile leave a short one, which a wide kernel reaches across. */
static void gridding_matches_at_every_width(void **state) {
    random_seed(4);
    for (int width = 2; width <= NUFFT_MAX_WIDTH; width++) {
        for (int spreads = 0; spreads < 2; spreads++) {
            struct setup setup = {width <= 9 && random_int(0, 1) ? GPUD_C64 : GPUD_C128,
                                  .rank = (width + 1) % 3 + 1,
                                  .count = 40,
                                  .sets = 1,
                                  .members = 1,
                                  .spreads = spreads,
                                  .scatter = (enum scatter)random_int(0, SCATTERS - 1),
                                  .tol = 2 * pow(10, 1 - width)};
            for (int axis = 0; axis < setup.rank; axis++)
                setup.shape[axis] = 2 * width + random_int(0, 3);
            check(state, gridding_case(&setup));
        }
    }
    struct setup widest = {GPUD_C128, 3, {33, 33, 33}, 12, 1, 1, true, .tol = 1e-15};
    check(state, gridding_case(&widest));
}

static void crowded_tiles_are_cut_into_pieces(void **state) {
    random_seed(5);
    for (int form = 0; form < 2 * NUFFT_MAX_RANK; form++) {
        int rank = form / 2 + 1;
        struct setup setup = {form % 2 ? GPUD_C128 : GPUD_C64,
                              rank,
                              {rank == 1 ? 75 : 19, 10, 9},
                              .count = (rank == 1 ? 15 : 5) * nufft_piece_points(rank) / 2,
                              .sets = rank == 1 ? 2 : 1,
                              .members = rank == 3 ? 1 : 3,
                              .spreads = true,
                              .scatter = CLUSTERED,
                              .tol = 2e-2};
        check(state, gridding_case(&setup));
    }
}

/* Equal terms round the same way again and again. */
static void equal_points_do_not_drift(void **state) {
    random_seed(11);
    struct setup setup = {GPUD_C64, 3, {4, 4, 4}, 2000, 1, 1, true, .tol = 1e-9};
    assert_true(uses_a_grid(&setup));
    gpud_tensor source = TENSOR(GPUD_C64, setup.count), points = TENSOR(GPUD_F32, setup.count, 3);
    for (int64_t p = 0; p < setup.count; p++) {
        memcpy((float *)source.data + 2 * p, (float[]){1, 0}, 2 * sizeof(float));
        memcpy((float *)points.data + 3 * p, (float[]){2.1f, 1.3f, 2.7f}, 3 * sizeof(float));
    }
    struct op_case test = nufft_case(&setup);
    test.inputs[0] = source;
    test.inputs[1] = points;
    check(state, test);
}

/* Their plan has no index of tiles, so spreading makes one for the call. */
static void sets_may_have_fewer_points_than_tiles(void **state) {
    random_seed(6);
    for (int spreads = 0; spreads < 2; spreads++) {
        struct setup setup = {GPUD_C64, 2, {70, 50}, 3, 5, 1, spreads, true, .tol = 1e-4};
        check(state, gridding_case(&setup));
    }
}

/* The points vary along both axes of a [2, 3] batch, and the source along the first alone. */
static void sets_may_span_several_axes(void **state) {
    random_seed(13);
    for (int form = 0; form < FORMS / 2; form++) {
        struct setup setup = {form % 2 ? GPUD_C64 : GPUD_C128,
                              form / 4 + 1,
                              {9, 8, 10},
                              .count = 7,
                              .sets = 6,
                              .members = 1,
                              .spreads = form / 2 % 2,
                              .tol = 2e-3};
        struct op_case test = gridding_case(&setup);
        test.inputs[0].shape[0] = test.inputs[1].shape[0] = 2;
        test.inputs[1].shape[1] = 3;
        check(state, test);
    }
}

static struct nufft_device cramped_gpu;

static gpud_status cramped_nufft(gpud_call *call) {
    return nufft_run(call, NUFFT_NUFFT, &cramped_gpu);
}

static gpud_status cramped_spread(gpud_call *call) {
    return nufft_run(call, NUFFT_SPREAD, &cramped_gpu);
}

static void large_batches_go_in_rounds(void **state) {
    random_seed(7);
    cramped_gpu = nufft_gpu;
    for (int i = 0; i < 9; i++) {
        /* Memory for less than one transform, for some members of a set, and for a few sets. */
        cramped_gpu.round_bytes = (int64_t[]){1, 8000, 24000}[i / 3];
        struct setup setup = {GPUD_C128, 1, {64}, 300, 3, 5, i % 3, false, CLUSTERED, 1e-3};
        setup.sets_share_sources = random_int(0, 1);
        assert_true(uses_a_grid(&setup));
        struct op_case test = i % 3 == 2 ? gridding_case(&setup) : nufft_case(&setup);
        test.run_gpu = i % 3 == 2 ? cramped_spread : cramped_nufft;
        check(state, test);
    }
}

/* In every form of the kernel, the cells that it does not reach and the other members stay finite.
 * The finite cells are compared by the size of a term, since a NaN would spoil the L2 error. */
static void a_bad_value_spoils_only_its_own_cells(void **state) {
    random_seed(12);
    for (int form = 0; form < 12; form++) {
        struct setup setup = {
            form % 2 ? GPUD_C64 : GPUD_C128, form / 2 % 3 + 1, {19, 10, 11}, .count = 40, .sets = 1,
            .members = form < 6 ? 1 : 3,     .spreads = true,  .tol = 2e-4};
        struct op_case test = gridding_case(&setup);
        test.atol = test.rel_l2;
        test.rel_l2 = 0;
        gpud_tensor parts = tensor_real_parts(&test.inputs[0]);
        int64_t bad = random_int(0, setup.members * setup.count - 1);
        element_set(&parts, 2 * bad, NAN);
        element_set(&parts, 2 * bad + 1, NAN);
        check(state, test);
    }
}

static void type_3_holds_its_tolerance(void **state) {
    random_seed(8);
    /* The last two are tiny, and take the direct sum. */
    for (int i = 0; i < 8; i++) {
        gpud_dtype dtype = i % 2 ? GPUD_C64 : GPUD_C128;
        int64_t rank = i / 2 % 3 + 1, count = i < 6 ? 150 * rank : 9, sets = rank == 1 ? 2 : 1;
        double tol = rank == 3 ? 1e-2 : i % 2 ? 1e-4 : 1e-10, reach = i < 6 ? 12.0 / rank : 300;
        struct op_case test = {
            "nufft_type3",
            {random_complex(dtype, 2, (int64_t[]){sets, count}),
             TENSOR(real_dtype(dtype), count, rank),
             TENSOR(real_dtype(dtype), sets, count + 7, rank)},
            {ATTR_FLOAT("tol", tol), ATTR_CHOICE("fft_direction", i % 4 ? "forward" : "backward")},
            .rel_l2 = 5 * tol + 4 * (i % 2 ? FLT_EPSILON : DBL_EPSILON) * fmax(16, reach)};
        tensor_randomize(&test.inputs[1], -1.5, 0.5);
        tensor_randomize(&test.inputs[2], -reach / 4, reach);
        check(state, test);
    }
}

static void gradients_match(void **state) {
    random_seed(9);
    for (int form = 0; form < 12; form++) {
        struct setup setup = random_setup(form);
        setup.sets = setup.rank == 3 ? 1 : 2;
        setup.members = setup.rank == 1 ? 2 : 1;
        setup.sets_share_sources = true;
        setup.scatter = UNIFORM;
        setup.tol = fmax(setup.tol, 1e-7);
        struct op_case test = nufft_case(&setup);
        test.op = "nufft_grad";
        test.inputs[2] = random_arrays(&setup, setup.sets, setup.spreads);
        check(state, test);
    }
}

static void the_first_bad_point_is_refused(void **state) {
    random_seed(10);
    struct setup setup = {GPUD_C64, 2, {1, 90}, 700, 2, 1, .tol = 1e-3};
    for (int i = 0; i < 4; i++) {
        setup.spreads = i % 2;
        setup.shape[1] = i / 2 ? 90 : 1;
        struct op_case test = nufft_case(&setup);
        element_set(&test.inputs[1], 2799, NAN);
        element_set(&test.inputs[1], 1200 + i, -INFINITY);
        op_check_refused(state, &test, "-inf");
        element_set(&test.inputs[1], 77, 10);
        test.attrs[4] = ATTR_BOOL("check_points_range", true);
        op_check_refused(state, &test, "10");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_GPU(types_1_and_2_hold_their_tolerance),
        ON_GPU(axes_with_one_mode_are_left_out),
        ON_GPU(tiny_problems_use_the_direct_sum),
        ON_GPU(direct_sums_keep_the_fraction_of_a_large_phase),
        ON_GPU(gridding_matches_at_every_width),
        ON_GPU(crowded_tiles_are_cut_into_pieces),
        ON_GPU(equal_points_do_not_drift),
        ON_GPU(sets_may_have_fewer_points_than_tiles),
        ON_GPU(sets_may_span_several_axes),
        ON_GPU(large_batches_go_in_rounds),
        ON_GPU(a_bad_value_spoils_only_its_own_cells),
        ON_GPU(type_3_holds_its_tolerance),
        ON_GPU(gradients_match),
        ON_GPU(the_first_bad_point_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
