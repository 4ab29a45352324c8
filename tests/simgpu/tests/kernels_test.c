// Every planted bug is reported as what it is, and no correct kernel is, under several schedules.
#include "harness.h"
#include "kernels.h"

#include <stdio.h>
#include <stdlib.h>

enum { SCHEDULES = 4 };

extern const unsigned char simgpu_bugs[], simgpu_idioms[];

static struct buffers create_buffers(void) {
    static int counting[ELEMENTS], zeros[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++)
        counting[i] = i;
    CUdeviceptr unwritten, freed;
    assert_ok(cuMemAlloc(&unwritten, sizeof zeros));
    assert_ok(cuMemAlloc(&freed, sizeof zeros));
    assert_ok(cuMemFree(freed));
    return (struct buffers){
        .counting = (int *)upload_new(counting, sizeof counting),
        .result = (int *)upload_new(zeros, sizeof zeros),
        .unwritten = (int *)unwritten,
        .freed = (int *)freed,
        .host = counting,
        .table = {10, 20, 30, 40, 50},
    };
}

static CUresult run_kernel(CUfunction kernel, const struct buffers *buffers) {
    assert_ok(launch(kernel, BLOCKS, THREADS, THREADS * sizeof(int), buffers, sizeof *buffers));
    return cuStreamSynchronize(NULL);
}

static const struct bug {
    const char *kernel, *kind;
    CUresult error;
    const char *detail;
} bugs[] = {
    {"load_past_the_end", "out-of-bounds", 700,
     "block (3,0,0), thread (63,0,0): load of 4 bytes at offset 1024 of an allocation of 1024"},
    {"store_before_the_start", "out-of-bounds", 700, "store of 4 bytes at offset -4"},
    {"null_pointer", "out-of-bounds", 700, "not global memory"},
    {"overrun_into_the_next_shared_array", "out-of-bounds", 700, "shared memory"},
    {"overrun_dynamic_shared_memory", "out-of-bounds", 700, "shared memory"},
    {"overrun_local_memory", "out-of-bounds", 700, "local memory"},
    {"overrun_a_constant", "out-of-bounds", 700, "offset 16"},
    {"misaligned_vector", "misaligned", 716, "load of 16 bytes"},
    {"freed_memory", "freed", 700, "load"},
    {"host_memory", "host-address", 700, "load"},
    {"uninitialised_result", "uninitialised", 719, "stored to global memory"},
    {"uninitialised_branch", "uninitialised", 719, "decides a branch"},
    {"uninitialised_index", "uninitialised", 719, "decides an address"},
    {"uninitialised_accumulator", "uninitialised", 719, "atomic"},
    {"uninitialised_shared_memory", "uninitialised", 719, "thread (3,0,0)"},
    {"uninitialised_byte", "uninitialised", 719, "stored to global memory"},
    {"read_after_write_without_barrier", "shared-race", 719, "this block"},
    {"write_after_read_without_barrier", "shared-race", 719, "this block"},
    {"lanes_assumed_to_be_in_step", "shared-race", 719, "races with the store"},
    {"warp_barrier_for_the_wrong_half", "shared-race", 719, "races with the store"},
    {"histogram_cleared_without_barrier", "shared-race", 719, "atomic"},
    {"maximum_read_without_barrier", "shared-race", 719, "atomic"},
    {"sum_without_atomic", "global-race", 719, "another block"},
    {"blocks_store_different_values", "global-race", 719, "another block"},
    {"barrier_taken_for_a_grid_barrier", "global-race", 719, "another block"},
    {"fence_of_too_small_a_scope", "global-race", 719, "another block"},
    {"read_only_cache_after_a_store", "global-race", 719, "non-coherent load"},
    {"barrier_for_some_lanes", "divergent-barrier", 719, "0x80000000"},
    {"barriers_in_two_branches", "divergent-barrier", 719, "another barrier"},
    {"mask_without_the_caller", "shuffle-mask", 715, "lane 0 is not in its own mask"},
    {"mask_with_absent_lanes", "shuffle-mask", 715, "never all arrive"},
    {"shuffle_from_outside_the_mask", "shuffle-mask", 715, "no part in the shuffle"},
    {"loop_that_misses_its_end", "endless-loop", 702, "100000 warp instructions"},
    {"traps", "trap", 719, "block (1,0,0), thread (13,0,0)"},
    {"asserts", "assertion", 710, "b.bug == 0 does not hold"},
};

struct attempt {
    const struct bug *bug;
    int seed;
};

static void run_correct_then_buggy(const void *argument) {
    const struct attempt *attempt = argument;
    const struct bug *bug = attempt->bug;
    char text[128];
    snprintf(text, sizeof text, "%d", attempt->seed);
    setenv("SIMGPU_SEED", text, true);
    setenv("SIMGPU_STEP_LIMIT", "100000", true);
    open_context(0);
    CUfunction kernel = find_function(load_module(simgpu_bugs), bug->kernel);

    struct buffers buffers = create_buffers();
    assert_ok(run_kernel(kernel, &buffers));
    assert_int_equal(read_counters().findings, 0);

    buffers = create_buffers();
    buffers.bug = true;
    assert_int_equal(run_kernel(kernel, &buffers), bug->error);
    snprintf(text, sizeof text, "kernel %s, PTX line ", bug->kernel);
    assert_finding(bug->kind, text);
    assert_finding(bug->kind, bug->detail);
    CUdeviceptr more;
    assert_int_equal(cuMemAlloc(&more, 1), bug->error);
}

static void check_bug(const void *bug) {
    for (int seed = 0; seed < SCHEDULES; seed++) {
        struct child child = run_child(run_correct_then_buggy, &(struct attempt){bug, seed});
        assert_child_passed(&child);
        assert_contains(child.output, "simgpu: finding: ");
    }
}

// What each kernel of idioms.cu leaves in element `i`, which belongs to `thread` and `lane`.
#define IDIOMS(X)                                                                         \
    X(warp_scan, (lane + 1) * (2 * i - lane) / 2)                                         \
    X(shuffles_in_segments, ((lane & 24) + 3) | (lane % 16 < 13 ? lane + 3 : lane) << 8 | \
                                (lane % 4 ? lane - 1 : lane) << 16 | (lane ^ 5) << 24)    \
    X(votes, thread < 32 ? 0x149 : 0x649)                                                 \
    X(matches, (int)(15u << (lane & 28)) ^ (thread < 32))                                 \
    X(block_votes, 0x210)                                                                 \
    X(reconvergence_after_loops, 32)                                                      \
    X(shuffle_in_both_branches, lane & 1 ? lane - 1 : 101 + lane)                         \
    X(reduction_over_part_of_a_warp, lane == 0 ? 190 : 0)                                 \
    X(whole_warp_leaves_before_a_barrier, thread < 32 ? 32 : 0)                           \
    X(lock_among_lanes, 6)                                                                \
    X(last_block_sums, ELEMENTS - 1 - i)                                                  \
    X(plain_load_before_an_atomic, 2016 + 63)                                             \
    X(same_value_from_all, 5)                                                             \
    X(neighbouring_bytes, (thread & ~3) * 0x01010101 + 0x03020100)                        \
    X(vector_load_over_padding, 3 * (i & ~3) + 3)                                         \
    X(atomics, 32 + 64 + 128)                                                             \
    X(variables, thread % 4 * (thread % 4) + 10 + thread % 2 * 2 + 10 * (thread % 5 + 1)) \
    X(calls_with_generic_pointers, (thread % 2 ? 0 : 1000 + thread) + (thread % 3 != 0))  \
    X(half_arithmetic, 2 * lane * lane + 2 * lane - (lane < 3 ? lane : 3) + (lane > 0))

#define DEFINE_EXPECTED(name, expression)             \
    static int expected_##name(int i) {               \
        int thread = i % THREADS, lane = thread % 32; \
        (void)lane;                                   \
        return expression;                            \
    }
IDIOMS(DEFINE_EXPECTED)

static const struct idiom {
    const char *kernel;
    int (*expected)(int);
} idioms[] = {
#define LIST_IDIOM(name, expression) {#name, expected_##name},
    IDIOMS(LIST_IDIOM)};

static void run_idiom(CUmodule module, const char *kernel, int result[ELEMENTS]) {
    struct buffers buffers = create_buffers();
    assert_ok(run_kernel(find_function(module, kernel), &buffers));
    download(result, (CUdeviceptr)buffers.result, ELEMENTS * sizeof *result);
}

// Each launch has a schedule of its own.
static void check_idiom(const void *argument) {
    const struct idiom *idiom = argument;
    open_context(0);
    CUmodule module = load_module(simgpu_idioms);
    for (int schedule = 0; schedule < SCHEDULES; schedule++) {
        int result[ELEMENTS];
        run_idiom(module, idiom->kernel, result);
        for (int i = 0; i < ELEMENTS; i++)
            if (result[i] != idiom->expected(i))
                fail_msg("element %d is %#x, not %#x", i, result[i], idiom->expected(i));
    }
}

TEST(union_find_is_right_in_any_order) {
    open_context(0);
    CUmodule module = load_module(simgpu_idioms);
    int distances[SCHEDULES][ELEMENTS];
    for (int schedule = 0; schedule < SCHEDULES; schedule++) {
        run_idiom(module, "union_find", distances[schedule]);
        for (int i = 0; i < ELEMENTS; i++) {
            int root = i;
            while (distances[schedule][root])
                root -= distances[schedule][root];
            assert_int_equal(root, i % 2);
        }
    }
    assert_memory_not_equal(distances[0], distances[1], sizeof distances[0]);
}

TEST(print_from_a_kernel) {
    open_context(0);
    int result[ELEMENTS];
    run_idiom(load_module(simgpu_idioms), "prints", result);
}

TEST(kernels_can_print) {
    struct child child = run_child(print_from_a_kernel, NULL);
    assert_string_equal(child.output, "thread -06% 1.50 G 10000000000\n");
}

int main(void) {
    struct isolated tests[2 + COUNT_OF(bugs) + COUNT_OF(idioms)] = {
        ISOLATED(union_find_is_right_in_any_order), ISOLATED(kernels_can_print)};
    size_t count = 2;
    for (size_t i = 0; i < COUNT_OF(bugs); i++)
        tests[count++] = (struct isolated){bugs[i].kernel, check_bug, &bugs[i]};
    for (size_t i = 0; i < COUNT_OF(idioms); i++)
        tests[count++] = (struct isolated){idioms[i].kernel, check_idiom, &idioms[i]};
    return run_isolated(tests, count);
}
