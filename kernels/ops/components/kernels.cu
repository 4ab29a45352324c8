/* Run-based union-find over the batch as one sequence of pixels. The runs of a word of 32 pixels
 * are numbered on from its first pixel, which keeps their parents close together. Parents only ever
 * move to an earlier run of the same component, so a stale read costs a step and nothing depends on
 * the order in which threads see each other's writes. */
#include "kernels/common/gpu/prefix_sum.cuh"
#include "kernels/common/gpu/union_find.cuh"
#include "kernels/ops/components/gpu.h"

namespace components {

constexpr uint32_t WORD = COMPONENTS_WORD, GROUP = COMPONENTS_GROUP, GROUP_BITS = (1 << GROUP) - 1;

/* (position + step) % period, for values below the period. */
GPU_INLINE uint32_t advance(uint32_t position, uint32_t step, uint32_t period) {
    return position >= period - step ? position - (period - step) : position + step;
}

/* A warp makes GROUP consecutive words. */
template <typename T> GPU_INLINE void find_runs(const components_job &job) {
    const T *images = (const T *)job.images;
    uint32_t width = job.view.width, area = job.view.area, lane = threadIdx.x % WORD;
    uint32_t pixel = blockIdx.x * COMPONENTS_TILE + (threadIdx.x - lane) * GROUP + lane;
    uint32_t column = pixel % width, in_image = pixel % area;
    uint32_t column_step = WORD % width, image_step = WORD % area;
#pragma unroll 4
    for (uint32_t i = 0; i < GROUP; i++, pixel += WORD) {
        bool is_inside = pixel < job.view.pixels;
        T here = is_inside ? __ldg(images + pixel) : 0;
        T left = is_inside && column > 0 ? __ldg(images + pixel - 1) : 0;
        T up = is_inside && in_image >= width ? __ldg(images + pixel - width) : 0;
        if (sizeof(T) == 1 && job.view.is_bool)
            here = here != 0, left = left != 0, up = up != 0;
        T magnitude = here & (T)job.view.magnitude;
        bool can_join = magnitude != 0 && magnitude <= (T)job.view.greatest;

        components_word word = {__ballot_sync(~0u, magnitude != 0),
                                __ballot_sync(~0u, can_join && left == here),
                                __ballot_sync(~0u, can_join && up == here)};
        word.starts = word.foreground & (~word.left | 1);
        if (lane == 0)
            job.words[pixel / WORD] = word;
        if (lane < __popc(word.starts))
            job.parents[pixel] = pixel;
        column = advance(column, column_step, width);
        in_image = advance(in_image, image_step, area);
    }
}

/* The eight bytes from `first`, a multiple of 8, on. Those outside the images are 0. */
GPU_INLINE uint64_t load_group(const components_job &job, int64_t first) {
    const uint8_t *images = (const uint8_t *)job.images;
    if (first >= 0 && first + GROUP <= job.view.pixels)
        return __ldg((const unsigned long long *)(images + first));
    uint64_t bytes = 0;
#pragma unroll 1
    for (int64_t pixel = job.view.pixels - 1; first >= 0 && pixel >= first; pixel--)
        bytes = bytes << 8 | __ldg(images + pixel);
    return bytes;
}

/* Makes each byte 1 unless it is 0. */
GPU_INLINE uint64_t truths(uint64_t bytes) {
    constexpr uint64_t ones = 0x0101010101010101, low = 0x7f * ones;
    return (((bytes & low) + low) | bytes) >> 7 & ones;
}

/* A bit for each byte that is not 0. */
GPU_INLINE uint32_t nonzero_bits(uint64_t bytes) {
    return truths(bytes) * 0x0102040810204080 >> 56;
}

/* A bit for each pixel of a group that comes before number `count`. */
GPU_INLINE uint32_t bits_below(uint32_t count) {
    return (1u << min(count, GROUP)) - 1;
}

/* The bits of all the groups of a word. */
GPU_INLINE uint32_t whole_word(uint32_t bits) {
    bits |= __shfl_xor_sync(~0u, bits, 1);
    return bits | __shfl_xor_sync(~0u, bits, 2);
}

/* find_runs() for bytes in rows of at least a group. A thread compares a whole group at once. */
GPU_INLINE void find_runs_by_groups(const components_job &job) {
    uint32_t width = job.view.width, area = job.view.area, first = gpu::thread_index() * GROUP;
    uint32_t skipped = -width % GROUP * 8;
    int64_t above = (int64_t)first - width - skipped / 8;
    uint64_t here = load_group(job, first), up = load_group(job, above) >> skipped;
    if (skipped)
        up |= load_group(job, above + GROUP) << (64 - skipped);
    uint64_t left = here << 8 | load_group(job, (int64_t)first - GROUP) >> 56;
    if (job.view.is_bool)
        here = truths(here), left = truths(left), up = truths(up);

    uint32_t column = first % width, in_image = first % area, shift = first % WORD;
    uint32_t row_start = column ? bits_below(width - column) + 1 : 1;
    uint32_t below_top = bits_below(area - in_image) & ~bits_below(width - min(in_image, width));
    uint32_t foreground = nonzero_bits(here);
    components_word word = {
        whole_word(foreground << shift),
        whole_word((foreground & ~nonzero_bits(here ^ left) & ~row_start) << shift),
        whole_word((foreground & ~nonzero_bits(here ^ up) & below_top) << shift)};
    word.starts = word.foreground & (~word.left | 1);
    if (shift == 0)
        job.words[first / WORD] = word;
#pragma unroll 1
    for (uint32_t number = shift / GROUP; number < __popc(word.starts); number += WORD / GROUP)
        job.parents[first - shift + number] = first - shift + number;
}

/* The run of a foreground pixel, given the starts of its word. */
GPU_INLINE uint32_t run_of(uint32_t pixel, uint32_t starts) {
    return pixel / WORD * WORD + __popc(starts << (WORD - 1 - pixel % WORD)) - 1;
}

GPU_INLINE uint32_t label_of(const components_job &job, uint32_t run) {
    uint32_t root = __ldg(job.parents + run);
    uint2 roots = __ldg((const uint2 *)job.roots + root / WORD);
    return __ldg(job.tile_roots + root / COMPONENTS_TILE) + roots.y +
           __popc(roots.x << (WORD - 1 - root % WORD));
}

} // namespace components

#define COMPONENTS_KERNEL(name) \
    extern "C" __global__ void __launch_bounds__(COMPONENTS_THREADS) name(components_job job)

COMPONENTS_KERNEL(components_find_runs_by_groups) {
    components::find_runs_by_groups(job);
}

COMPONENTS_KERNEL(components_find_runs_8) {
    components::find_runs<uint8_t>(job);
}

COMPONENTS_KERNEL(components_find_runs_16) {
    components::find_runs<uint16_t>(job);
}

COMPONENTS_KERNEL(components_find_runs_32) {
    components::find_runs<uint32_t>(job);
}

COMPONENTS_KERNEL(components_find_runs_64) {
    components::find_runs<unsigned long long>(job);
}

/* Joins each pair of runs that touch, once. */
COMPONENTS_KERNEL(components_join) {
    using namespace components;
    uint32_t first = gpu::thread_index() * GROUP, shift = first % WORD;
    components_word word = job.words[first / WORD];
    bool continues = shift == 0 && word.left & 1;
    uint32_t left_joins_up = word.up << 1 | (continues ? job.words[first / WORD - 1].up >> 31 : 0);
    uint32_t up = (word.up & ~(word.left & left_joins_up)) >> shift & GROUP_BITS;

    /* Bit 0 is the link to the word before, and the others are links to the row above. */
    for (uint32_t links = up << 1 | continues; links; links &= links - 1) {
        uint32_t bit = __ffs(links) - 1, pixel = first + (bit ? bit - 1 : 0);
        uint32_t other = pixel - (bit ? (uint32_t)job.view.width : 1);
        gpu::unite(job.parents, run_of(pixel, word.starts),
                   run_of(other, job.words[other / WORD].starts));
    }
}

/* The threads of a word take its runs in turn, and also point each straight at its root. */
COMPONENTS_KERNEL(components_count_roots) {
    using namespace components;
    uint32_t word = gpu::thread_index() * GROUP / WORD, turn = threadIdx.x % (WORD / GROUP);
    uint32_t runs = __popc(job.words[word].starts), roots = 0;
#pragma unroll 1
    for (uint32_t number = turn; number < runs; number += WORD / GROUP) {
        /* The root is the least ancestor, so no other thread's shortcut can replace it. */
        uint32_t run = word * WORD + number, root = gpu::find_root(job.parents, run);
        if (root != run)
            atomicMin(job.parents + run, root);
        roots |= (uint32_t)(root == run) << number;
    }
    gpu::prefix<uint32_t> sums = gpu::block_prefix_sum<COMPONENTS_THREADS, uint32_t>(__popc(roots));
    roots = whole_word(roots);
    if (turn == 0)
        job.roots[word] = {roots, sums.before};
    if (threadIdx.x == 0)
        job.tile_roots[blockIdx.x] = sums.total;
}

extern "C" __global__ void __launch_bounds__(COMPONENTS_SUM_THREADS)
    components_sum_tiles(components_job job) {
    uint32_t total = gpu::prefix_sum_in_place<COMPONENTS_SUM_THREADS>(job.tile_roots, job.tiles);
    if (threadIdx.x == 0 && total > INT32_MAX)
        *job.refusal = total;
}

/* A thread writes four pixels. */
COMPONENTS_KERNEL(components_paint) {
    using namespace components;
    uint32_t first = gpu::thread_index() * 4, shift = first % WORD, label = 0;
    components_word word = job.words[first / WORD];
    gpu::packet<int32_t> labels;
#pragma unroll
    for (uint32_t i = 0; i < 4; i++) {
        if ((i == 0 ? word.foreground : word.starts) >> (shift + i) & 1)
            label = label_of(job, run_of(first + i, word.starts));
        labels.elements[i] = word.foreground >> (shift + i) & 1 ? label : 0;
    }
    if ((int64_t)first + 4 <= job.view.pixels) {
        gpu::store_packet(job.output + first, labels);
        return;
    }
#pragma unroll
    for (uint32_t i = 0; i < 3; i++) {
        if (first + i < job.view.pixels)
            job.output[first + i] = labels.elements[i];
    }
}
