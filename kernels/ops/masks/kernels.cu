/* Packing, dilation and labelling. Between packing and unpacking, a thread takes one word. */
#include "kernels/common/gpu/prefix_sum.cuh"
#include "kernels/common/gpu/union_find.cuh"
#include "kernels/ops/masks/gpu.h"
#include "kernels/ops/masks/links.h"

#define MASKS_KERNEL(name, Job) \
    extern "C" __global__ void __launch_bounds__(MASKS_THREADS) name(Job job)

namespace masks {

/* The elements of a piece of a word. `count` is not positive in the padding. */
struct piece {
    int64_t first;
    int count;
};

GPU_INLINE piece piece_at(const mask_layout &layout, int64_t index) {
    int64_t row = index / (layout.pitch * WORD_PIECES);
    int64_t x = (index - row * layout.pitch * WORD_PIECES) * PIECE_BITS;
    return {row * layout.width + x,
            (int)max(min(layout.width - x, (int64_t)PIECE_BITS), (int64_t)0)};
}

GPU_INLINE bool is_packet(piece at) {
    return at.count == PIECE_BITS && at.first % PIECE_BITS == 0;
}

MASKS_KERNEL(masks_pack, masks_transfer) {
    const mask_source source = job.packing.source;
    for (int64_t i = gpu::thread_index(); i < job.layout.words * WORD_PIECES;
         i += gpu::thread_count()) {
        piece at = piece_at(job.layout, i);
        uint32_t bits = 0, used = (1u << at.count) - 1;
        if (source.bytes == 1 && is_packet(at)) {
            auto quads =
                gpu::load_packet((const uint32_t *)((const uint8_t *)source.data + at.first));
#pragma unroll
            for (int k = 0; k < 4; k++) {
                /* The sum sets the top bit of each byte with another, and the product gathers them.
                 */
                uint32_t quad = quads.elements[k],
                         tops = (((quad & 0x7f7f7f7f) + 0x7f7f7f7f) | quad) & 0x80808080;
                bits |= tops * 0x00204081 >> 28 << 4 * k;
            }
        } else if (source.data) {
#pragma unroll 1
            for (int k = 0; k < at.count; k++)
                bits |= (uint32_t)is_nonzero(source, at.first + k) << k;
        }
        ((uint16_t *)job.packing.bits)[i] =
            ((bits ^ job.packing.flip) & used) | (job.packing.padding & ~used);
    }
}

MASKS_KERNEL(masks_unpack, masks_transfer) {
    for (int64_t i = gpu::thread_index(); i < job.layout.words * WORD_PIECES;
         i += gpu::thread_count()) {
        piece at = piece_at(job.layout, i);
        uint32_t bits = ((const uint16_t *)job.packing.bits)[i] ^ (uint32_t)job.packing.flip;
        if (is_packet(at)) {
            gpu::packet<uint32_t> quads;
#pragma unroll
            for (int k = 0; k < 4; k++)
                quads.elements[k] = (bits >> 4 * k & 15) * 0x00204081 & 0x01010101;
            gpu::store_packet((uint32_t *)(job.output + at.first), quads);
        } else {
#pragma unroll 1
            for (int k = 0; k < at.count; k++)
                job.output[at.first + k] = bits >> k & 1;
        }
    }
}

/* Combines the words at `column` of the rows that a group of spans looks at. */
GPU_INLINE uint64_t add_rows(const masks_dilation &job, const int64_t (&place)[OUTER_AXES],
                             int32_t begin, int32_t end, int64_t column) {
    if (column < 0 || column >= job.layout.pitch)
        return job.border;
    uint64_t sum = 0;
#pragma unroll 1
    for (int32_t i = begin; i < end; i++) {
        uint64_t row = 0;
        bool is_inside = true;
#pragma unroll
        for (int axis = 0; axis < OUTER_AXES; axis++) {
            uint64_t at = place[axis] + __ldg(&job.spans[i].offsets[axis]);
            is_inside &= at < (uint64_t)job.layout.lengths[axis];
            row = row * job.layout.lengths[axis] + at;
        }
        sum |= is_inside ? __ldg(job.from + row * job.layout.pitch + column) : job.border;
    }
    return sum;
}

/* Asking for only two resident blocks keeps ptxas from spilling to reach more. */
extern "C" __global__ void __launch_bounds__(MASKS_THREADS, 2) masks_dilate(masks_dilation job) {
    const mask_layout &layout = job.layout;
    for (int64_t word = gpu::thread_index(); word < layout.words; word += gpu::thread_count()) {
        int64_t row = word / layout.pitch, column = word - row * layout.pitch, place[OUTER_AXES];
#pragma unroll
        for (int axis = OUTER_AXES - 1; axis >= 0; axis--) {
            place[axis] = row % layout.lengths[axis];
            row /= layout.lengths[axis];
        }
        uint64_t old = job.from[word], result = 0;
        uint64_t changeable =
            job.changeable ? job.changeable[word] : element_bits(layout.width, column);
        for (int32_t group = 0, end; changeable && group < job.span_count; group = end) {
            end = job.spans[group].group_end;
            /* Each shift takes bits from two words, and each word is summed once. */
            int64_t shift = job.spans[group].first * layout.step,
                    last = job.spans[group].last * layout.step;
            int64_t at = (shift >> 6) - 2;
            uint64_t low = 0, high = 0;
#pragma unroll 1
            for (; shift <= last; shift += layout.step) {
#pragma unroll 1
                for (; at < shift >> 6; at++) {
                    low = high;
                    high = add_rows(job, place, group, end, column + at + 2);
                }
                result |= low >> (shift & 63) | high << 1 << (~shift & 63);
            }
        }
        result = (result & changeable) | (old & ~changeable);
        job.to[word] = result;
        if (job.has_changed && result != old)
            *job.has_changed = 1;
    }
}

/* Once the roots are numbered, a root's parent is its label plus this. */
constexpr uint32_t IS_LABEL = 1u << 31;

/* The word of a thread. One beyond the mask has no bits. */
struct own_word {
    uint32_t index, row, column;
    uint32_t node; /* Of its first run. */
    bool exists;
    uint64_t bits;

    GPU_INLINE explicit own_word(const masks_regions &job) {
        index = (uint32_t)gpu::thread_index();
        row = index / (uint32_t)job.layout.pitch;
        column = index - row * (uint32_t)job.layout.pitch;
        node = 1 + row * (uint32_t)job.layout.width + column * WORD_BITS;
        exists = index < job.layout.words;
        bits = exists ? job.bits[index] : 0;
    }
};

/* The node of a set bit, which is counted from the word `word` whose first run is `node`. It may be
 * in the word before or after, if that is in the same row. */
GPU_INLINE uint32_t node_at(const masks_regions &job, const uint64_t *word, uint32_t node,
                            int bit) {
    uint64_t starts = run_starts(word[bit >> 6], job.joins);
    return node + (bit & -WORD_BITS) + __popcll(starts << (~bit & 63)) - 1;
}

GPU_INLINE int run_count(const masks_regions &job, const own_word &own) {
    return __popcll(run_starts(own.bits, job.joins));
}

MASKS_KERNEL(masks_plant, masks_regions) {
    own_word own(job);
    if (own.exists && job.state)
        job.bits[own.index] = own.bits |= job.state[own.index];
    if (own.index == 0)
        job.parents[0] = 0;
#pragma unroll 1
    for (int k = 0; k < run_count(job, own); k++)
        job.parents[own.node + k] = own.node + k;
}

MASKS_KERNEL(masks_join, masks_regions) {
    own_word own(job);
    if (!own.bits)
        return;
    place at = {job.bits + own.index, edges_of(&job.layout, own.row), own.column == 0,
                own.column == job.layout.pitch - 1};
    const uint64_t *there = at.word;
    uint32_t node_there = own.node;
    links todo = {};
    bool is_own_row = blockIdx.y == gridDim.y - 1;
    if (is_own_row) {
        todo.left = own.bits & job.joins & bit_before(at.word, at.is_first);
        if (job.state) {
            uint64_t border = job.border & border_bits(job.connectivity, at, job.layout.width);
            todo.same = run_starts(job.state[own.index] | (own.bits & border), job.joins);
        }
    } else {
        const neighbour *other = &job.connectivity->neighbours[blockIdx.y];
        if (other->edges & at.edges)
            return;
        todo = links_to(other, at, job.joins);
        there += other->offset;
        node_there -=
            (uint32_t)-other->offset / (uint32_t)job.layout.pitch * (uint32_t)job.layout.width;
    }
#pragma unroll 1
    for (int side = -1; side <= 1; side++) {
        for (uint64_t rest = side < 0 ? todo.left
                             : side   ? todo.right
                                      : todo.same;
             rest; rest &= rest - 1) {
            int bit = __ffsll(rest) - 1;
            gpu::unite(job.parents, node_at(job, at.word, own.node, bit),
                       is_own_row && side == 0 ? 0 : node_at(job, there, node_there, bit + side));
        }
    }
}

MASKS_KERNEL(masks_keep_reached, masks_regions) {
    own_word own(job);
    uint64_t reached = 0;
    uint32_t node = own.node;
    for (uint64_t starts = run_starts(own.bits, job.joins); starts; starts &= starts - 1)
        reached |= gpu::find_root(job.parents, node++) == 0 ? starts & -starts : 0;
    if (own.exists)
        job.state[own.index] = runs_from(own.bits, reached, job.joins);
}

/* Also points each run straight at its root, which no other thread's shortcut can replace. */
MASKS_KERNEL(masks_count_roots, masks_regions) {
    own_word own(job);
    uint32_t roots = 0;
#pragma unroll 1
    for (uint32_t node = own.node; node < own.node + run_count(job, own); node++) {
        uint32_t root = gpu::find_root(job.parents, node);
        if (root != node)
            atomicMin(job.parents + node, root);
        roots += root == node;
    }
    uint32_t total = gpu::block_prefix_sum<MASKS_THREADS>(roots).total;
    if (threadIdx.x == 0)
        job.tile_roots[blockIdx.x] = total;
}

extern "C" __global__ void __launch_bounds__(MASKS_SUM_THREADS) masks_sum_tiles(masks_regions job) {
    uint32_t total = gpu::prefix_sum_in_place<MASKS_SUM_THREADS>(job.tile_roots, job.tiles);
    if (threadIdx.x == 0)
        *job.count = total;
}

MASKS_KERNEL(masks_number_roots, masks_regions) {
    own_word own(job);
    uint64_t roots = 0;
#pragma unroll 1
    for (int k = 0; k < run_count(job, own); k++)
        roots |= (uint64_t)(job.parents[own.node + k] == own.node + k) << k;
    uint32_t label = job.tile_roots[blockIdx.x] +
                     gpu::block_prefix_sum<MASKS_THREADS, uint32_t>(__popcll(roots)).before;
    for (; roots; roots &= roots - 1)
        job.parents[own.node + __ffsll(roots) - 1] = IS_LABEL + ++label;
}

MASKS_KERNEL(masks_paint, masks_regions) {
    uint32_t width = (uint32_t)job.layout.width, pieces = (width - 1) / PAINTED_BITS + 1;
    uint32_t index = (uint32_t)gpu::thread_index(), row = index / pieces;
    if (row >= job.layout.rows)
        return;
    uint32_t x = (index - row * pieces) * PAINTED_BITS, first = row * width + x,
             bit = x % WORD_BITS;
    uint64_t bits = __ldg(job.bits + row * job.layout.pitch + x / WORD_BITS),
             starts = run_starts(bits, job.joins);
    uint32_t label = 0;
    gpu::packet<int32_t> labels;
#pragma unroll
    for (uint32_t k = 0; k < PAINTED_BITS; k++) {
        if ((k == 0 ? bits : starts) >> (bit + k) & 1) {
            label = __ldg(job.parents + first - bit + __popcll(starts << (63 - bit - k)));
            label = (label & IS_LABEL ? label : __ldg(job.parents + label)) - IS_LABEL;
        }
        labels.elements[k] = bits >> (bit + k) & 1 ? label : 0;
    }
    if (first % PAINTED_BITS == 0 && x + PAINTED_BITS <= width) {
        gpu::store_packet(job.labels + first, labels);
        return;
    }
#pragma unroll
    for (uint32_t k = 0; k < PAINTED_BITS; k++) {
        if (x + k < width)
            job.labels[first + k] = labels.elements[k];
    }
}

} // namespace masks
