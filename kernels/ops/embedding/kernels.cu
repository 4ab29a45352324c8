/* Both operators sum segments of entries, with a thread for each chunk of each sum.
 *
 * A long segment is summed as a tree. It is cut, from its start, into pieces of 64 entries, and
 * on higher levels of 64^2 and so on. A window of as many entries holds the start of at most one
 * piece that is not the first of its segment, so windows number those pieces without any list.
 * First pieces are left to the segment's own threads, which run last. */
#include "kernels/common/gpu/rows.cuh"
#include "kernels/ops/embedding/gpu.h"

namespace embeddings {

using gpu::chunk;
using gpu::compute_t;

constexpr int FAN = 1 << EMBEDDING_FAN_BITS;
constexpr int GROUP = 4; /* Entries that a thread takes at a time, to have their loads in flight. */

GPU_INLINE uint64_t index_at(const embedding &e, int64_t position) {
    return e.has_wide_indices ? ((const int64_t *)e.indices)[position]
                              : ((const int32_t *)e.indices)[position];
}

/* The row of an entry. A bad index is raised, and gives `instead`. */
GPU_INLINE int64_t checked_row(const embedding &e, int64_t position, uint64_t *refusal,
                               int64_t instead) {
    uint64_t row = index_at(e, position);
    if (row >= e.rows)
        atomicMin((unsigned long long *)refusal, position);
    return row < e.rows ? row : instead;
}

/* For a table without elements, of which no other kernel reads the indices. */
extern "C" __global__ void __launch_bounds__(EMBEDDING_THREADS)
    embedding_check(embedding_entries_job job) {
    const embedding &e = job.embedding;
    for (int64_t i = gpu::thread_index(); i < e.bags * e.length; i += gpu::thread_count())
        checked_row(e, i, job.refusal, 0);
}

template <typename T, int N> GPU_INLINE void divide(chunk<T, N> &sum, int64_t divisor) {
    if (divisor == 1)
        return;
#pragma unroll
    for (int i = 0; i < N; i++)
        sum.values[i] /= divisor;
}

/* A warp sums a bag of narrow rows. It loads 32 entries at once, and deals them out to its teams,
 * which have a lane for each packet of a row. */
template <typename T>
GPU_INLINE void sum_bag_by_warp(const embedding_entries_job &job, int64_t bag) {
    constexpr int N = gpu::packet<T>::size;
    const embedding &e = job.embedding;
    int lane = threadIdx.x % 32, chunks = e.width / N, teams = 32 >> job.team_bits;
    int team = lane >> job.team_bits, column = lane - (team << job.team_bits);
    const T *params = (const T *)e.params + min(column, chunks - 1) * N;
    chunk<T, N> sum = {};
#pragma unroll 1
    for (int first = 0; first < e.length; first += 32) {
        int count = min((int)e.length - first, 32);
        int64_t entry = bag * e.length + first + min(lane, count - 1);
        uint32_t start = checked_row(e, entry, job.refusal, 0) * chunks;
        compute_t<T> weight = e.weights ? gpu::widen(((const T *)e.weights)[entry]) : 1;
#pragma unroll 1
        for (int done = 0; done < count; done += GROUP * teams) {
            chunk<T, N> rows[GROUP];
#pragma unroll
            for (int i = 0; i < GROUP; i++)
                rows[i] =
                    gpu::load_chunk<T, N>(params, __shfl_sync(~0u, start, done + i * teams + team));
#pragma unroll
            for (int i = 0; i < GROUP; i++) {
                compute_t<T> its_weight = __shfl_sync(~0u, weight, done + i * teams + team);
                if (done + i * teams + team < count)
                    gpu::add_weighted(sum, its_weight, rows[i]);
            }
        }
    }
#pragma unroll 1
    for (int distance = 16; distance >= 1 << job.team_bits; distance /= 2) {
#pragma unroll
        for (int i = 0; i < N; i++)
            sum.values[i] += __shfl_xor_sync(~0u, sum.values[i], distance);
    }
    divide(sum, e.divisor);
    if (lane < chunks)
        gpu::store_chunk(e.output, bag * chunks + lane, sum);
}

/* Gives an entry's weights_grads, and hands it to the scatter. */
template <typename T, int N> GPU_INLINE void dot_entries(const embedding_entries_job &job) {
    const embedding &e = job.embedding;
    int64_t chunks = e.width / N;
    for (gpu::team team(job.team_bits, job.scatter.entries); team.warp_has_work(); team.advance()) {
        int64_t row = team.has_work() ? checked_row(e, team.item, job.refusal, e.rows) : e.rows;
        int64_t bag = team.item / e.length, end = row < e.rows ? chunks : 0;
        compute_t<T> dot = 0;
#pragma unroll 1
        for (int64_t at = team.member; at < end; at += team.size) {
            chunk<T, N> params = gpu::load_chunk<T, N>(e.params, row * chunks + at);
            chunk<T, N> grads = gpu::load_chunk<T, N>(e.grads, bag * chunks + at);
#pragma unroll
            for (int i = 0; i < N; i++)
                dot = fma(params.values[i], grads.values[i], dot);
        }
        dot = team.sum(dot);
        if (team.has_work() && team.member == 0) {
            ((T *)e.weights_grads)[team.item] = gpu::narrow<T>(dot / e.divisor);
            scatter_set(job.scatter, team.item, row, gpu::widen(((const T *)e.weights)[team.item]));
        }
    }
}

/* Finds where each row's records start, by bisection. */
extern "C" __global__ void __launch_bounds__(EMBEDDING_THREADS)
    embedding_find_starts(embedding_sum_job job) {
    for (int64_t row = gpu::thread_index(); row <= job.segments; row += gpu::thread_count()) {
        uint64_t least = (uint64_t)row << job.scatter.entry_bits;
        int64_t start = 0;
        for (int64_t step = (int64_t)1 << job.scatter.entry_bits; step > 0; step /= 2) {
            if (start + step <= job.entries && job.scatter.records[start + step - 1] < least)
                start += step;
        }
        job.starts[row] = start;
    }
}

struct range {
    int64_t begin, end;
};

GPU_INLINE range segment_range(const embedding_sum_job &job, int64_t segment) {
    if (job.starts)
        return {job.starts[segment], job.starts[segment + 1]};
    return {segment * job.embedding.length, (segment + 1) * job.embedding.length};
}

/* The piece that starts in a window and is not the first of its segment; it may be empty. */
GPU_INLINE range piece_range(const embedding_sum_job &job, int64_t window) {
    int64_t span = (int64_t)1 << job.span_bits, first = window * span;
    int64_t segment = job.starts ? job.scatter.records[first] >> job.scatter.entry_bits
                                 : first / job.embedding.length;
    range whole = segment < job.segments ? segment_range(job, segment) : range{first, first};
    int64_t begin = first + ((whole.begin - first) & (span - 1));
    return {begin, begin == whole.begin ? begin : min(begin + span, whole.end)};
}

template <typename T> struct term {
    int64_t source;
    compute_t<T> weight;
};

template <typename T, bool of_bags>
GPU_INLINE term<T> term_at(const embedding_sum_job &job, int64_t i) {
    if constexpr (of_bags) {
        const embedding &e = job.embedding;
        return {checked_row(e, i, job.refusal, 0),
                e.weights ? gpu::widen(((const T *)e.weights)[i]) : 1};
    } else {
        const scatter &s = job.scatter;
        uint64_t entry = s.records[i] & (((uint64_t)1 << s.entry_bits) - 1);
        return {(int64_t)(entry / s.length), ((const compute_t<T> *)s.weights)[entry]};
    }
}

template <typename T, int N, bool of_bags>
GPU_INLINE chunk<T, N> sum_entries(const embedding_sum_job &job, range entries, int64_t column) {
    chunk<T, N> sum = {};
#pragma unroll 1
    for (int64_t first = entries.begin; first < entries.end; first += GROUP) {
        term<T> terms[GROUP];
        chunk<T, N> rows[GROUP];
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            terms[i] = term_at<T, of_bags>(job, min(first + i, entries.end - 1));
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            rows[i] =
                gpu::load_chunk<T, N>(job.sources, terms[i].source * (job.width / N) + column);
#pragma unroll
        for (int i = 0; i < GROUP; i++) {
            if (first + i < entries.end)
                gpu::add_weighted(sum, terms[i].weight, rows[i]);
        }
    }
    return sum;
}

template <typename T, int N>
GPU_INLINE chunk<T, N> &piece_sum(const embedding_sum_job &job, int64_t begin, int64_t column) {
    return (
        (chunk<T, N> *)job.piece_sums)[(begin >> EMBEDDING_FAN_BITS) * (job.width / N) + column];
}

/* Adds the second to the 64th of the pieces of `span` entries that a range is made of. */
template <typename T, int N>
GPU_INLINE void add_pieces(const embedding_sum_job &job, range entries, int64_t span,
                           int64_t column, chunk<T, N> &sum) {
    int64_t end = min(entries.end, entries.begin + FAN * span);
#pragma unroll 2
    for (int64_t begin = entries.begin + span; begin < end; begin += span)
        gpu::add_weighted(sum, 1, chunk<T, N>(piece_sum<T, N>(job, begin, column)));
}

/* Sums the pieces of the lowest level, or else finishes whole segments. */
template <typename T, int N, bool of_bags>
GPU_INLINE void sum_segments(const embedding_sum_job &job) {
    int64_t chunks = job.width / N;
    int64_t sums = job.span_bits ? (job.entries + FAN - 1) / FAN : job.segments;
#pragma unroll 1
    for (int64_t i = gpu::thread_index(); i < sums * chunks; i += gpu::thread_count()) {
        int64_t item = i / chunks, column = i - item * chunks;
        range entries = job.span_bits ? piece_range(job, item) : segment_range(job, item);
        range first_piece = {entries.begin, min(entries.end, entries.begin + FAN)};
        chunk<T, N> sum = sum_entries<T, N, of_bags>(job, first_piece, column);
        if (job.span_bits) {
            piece_sum<T, N>(job, item * FAN, column) = sum;
            continue;
        }
#pragma unroll 1
        for (int64_t span = FAN; span < entries.end - entries.begin; span *= FAN)
            add_pieces(job, entries, span, column, sum);
        divide(sum, job.divisor);
        gpu::store_chunk(job.output, i, sum);
    }
}

template <typename T, int N> GPU_INLINE void sum_bags(const embedding_sum_job &job) {
    sum_segments<T, N, true>(job);
}

template <typename T, int N> GPU_INLINE void sum_records(const embedding_sum_job &job) {
    sum_segments<T, N, false>(job);
}

/* Sums the pieces of a higher level, each in the place of its first part. */
template <typename R> GPU_INLINE void fold_pieces(const embedding_sum_job &job) {
    int64_t windows = ((job.entries - 1) >> job.span_bits) + 1;
    for (int64_t i = gpu::thread_index(); i < windows * job.width; i += gpu::thread_count()) {
        int64_t column = i % job.width;
        range entries = piece_range(job, i / job.width);
        if (entries.begin >= entries.end)
            continue;
        chunk<R, 1> sum = piece_sum<R, 1>(job, entries.begin, column);
        add_pieces(job, entries, (int64_t)1 << (job.span_bits - EMBEDDING_FAN_BITS), column, sum);
        piece_sum<R, 1>(job, entries.begin, column) = sum;
    }
}

extern "C" __global__ void __launch_bounds__(EMBEDDING_THREADS)
    embedding_fold_f32(embedding_sum_job job) {
    fold_pieces<float>(job);
}

extern "C" __global__ void __launch_bounds__(EMBEDDING_THREADS)
    embedding_fold_f64(embedding_sum_job job) {
    fold_pieces<double>(job);
}

#define EMBEDDING_WARP_KERNEL(type, T)                                     \
    extern "C" __global__ void __launch_bounds__(EMBEDDING_THREADS, 3)     \
        embedding_sum_by_warp_##type(embedding_entries_job job) {          \
        for (int64_t i = gpu::thread_index(); i / 32 < job.embedding.bags; \
             i += gpu::thread_count())                                     \
            sum_bag_by_warp<T>(job, i / 32);                               \
    }

EMBEDDING_WARP_KERNEL(f16, gpu::f16)
EMBEDDING_WARP_KERNEL(bf16, gpu::bf16)
EMBEDDING_WARP_KERNEL(f32, float)
EMBEDDING_WARP_KERNEL(f64, double)
GPU_ROW_KERNELS(embedding_dots, dot_entries, embedding_entries_job, EMBEDDING_THREADS)
GPU_ROW_KERNELS(embedding_sum_bags, sum_bags, embedding_sum_job, EMBEDDING_THREADS)
GPU_ROW_KERNELS(embedding_sum_records, sum_records, embedding_sum_job, EMBEDDING_THREADS)
GPU_ROW_KERNELS_OF(embedding_dots_bf16, dot_entries, gpu::bf16, embedding_entries_job,
                   EMBEDDING_THREADS)
GPU_ROW_KERNELS_OF(embedding_sum_bags_bf16, sum_bags, gpu::bf16, embedding_sum_job,
                   EMBEDDING_THREADS)
GPU_ROW_KERNELS_OF(embedding_sum_records_bf16, sum_records, gpu::bf16, embedding_sum_job,
                   EMBEDDING_THREADS)

} // namespace embeddings
