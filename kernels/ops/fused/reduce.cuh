/* The fused kernels' reductions. A thread reduces the elements of a pass to one state, and merges
 * that into its own. Then a team merges its states in a fixed tree. */
#ifndef GPUD_FUSED_REDUCE_CUH
#define GPUD_FUSED_REDUCE_CUH

#include "kernels/ops/fused/slots.cuh"

namespace fused {

/* Floats are doubles here, and integers have 64 bits. For each kind, a, b and c are:
 * - sum: the total, and its rounding error;
 * - product: the real and imaginary parts;
 * - variance: the first element, the mean's distance from it, and the sum of squared deviations;
 * - extremes: the best value, and its column. */
struct alignas(16) state {
    uint64_t count, a, b, c;
};

GPU_INLINE double real(uint64_t word) {
    return from_word<double>(word);
}

GPU_INLINE state state_of(uint64_t count, double a, double b, double c = 0) {
    return {count, to_word<uint64_t>(a), to_word<uint64_t>(b), to_word<uint64_t>(c)};
}

GPU_INLINE bool seeks_least(int kind) {
    return kind == FUSED_MIN || kind == FUSED_ARGMIN;
}

/* Flipping these bits makes the best value the greatest float, or the greatest unsigned integer. */
template <typename W> GPU_INLINE W order_flip(int kind, int type) {
    W sign = W(1) << (8 * sizeof(W) - 1);
    if (type >= FUSED_F32)
        return seeks_least(kind) ? sign : 0;
    return (is_signed(type) ? sign : 0) ^ (seeks_least(kind) ? ~W(0) : 0);
}

GPU_INLINE state merge_extremes(int kind, int type, const state &s, const state &t) {
    bool is_first = s.b < t.b;
    state early = is_first ? s : t, late = is_first ? t : s;
    uint64_t flip = order_flip<uint64_t>(kind, type), x = early.a ^ flip, y = late.a ^ flip;
    bool is_beaten = type >= FUSED_F32 ? real(x) == real(x) && !(real(y) <= real(x)) : y > x;
    return is_beaten ? late : early;
}

GPU_INLINE state merge_products(bool is_complex, const state &s, const state &t) {
    double a = real(s.a), b = real(s.b), c = real(t.a), d = real(t.b);
    return state_of(1, is_complex ? a * c - b * d : a * c, a * d + b * c);
}

/* Only a variance needs the true count; the others just tell whether it is 0. */
GPU_INLINE state merge(int kind, int type, bool is_complex, const state &s, const state &t) {
    if (!s.count || !t.count)
        return s.count ? s : t;
    if (kind >= FUSED_MIN)
        return merge_extremes(kind, type, s, t);
    if (type < FUSED_F32)
        return {1, kind == FUSED_SUM ? s.a + t.a : s.a * t.a};
    if (kind == FUSED_PRODUCT)
        return merge_products(is_complex, s, t);
    if (kind == FUSED_SUM) {
        double total = real(s.a) + real(t.a), share = total - real(s.a);
        double error = (real(s.a) - (total - share)) + (real(t.a) - share);
        return state_of(1, total, real(s.b) + real(t.b) + error);
    }
    /* The update of Chan, Golub and LeVeque. */
    uint64_t count = s.count + t.count;
    double distance = (real(t.a) - real(s.a)) + (real(t.b) - real(s.b));
    double move = distance * ((double)t.count / (double)count);
    return state_of(count, real(s.a), real(s.b) + move,
                    real(s.c) + fma(distance * move, (double)s.count, real(t.c)));
}

template <int N, typename R> GPU_INLINE R sum_of(const R *terms) {
    if constexpr (N == 1)
        return terms[0];
    else
        return sum_of<N / 2>(terms) + sum_of<N / 2>(terms + N / 2);
}

/* Of the first `count` terms. */
template <typename R, int N> GPU_INLINE R pairwise_sum(const R (&terms)[N], int count) {
    R sums[N];
    EACH(i, N) sums[i] = terms[i];
    if (count < N) {
        EACH(i, N) sums[i] = i < count ? sums[i] : 0;
    }
    return sum_of<N>(sums);
}

/* Without its position, the least or greatest float takes much less work. */
template <typename R, int N> GPU_INLINE R extreme_real(int kind, R (&terms)[N], int count) {
    if (count < N) {
        EACH(i, N) terms[i] = i < count ? terms[i] : terms[0];
    }
    R best = terms[0];
    bool has_nan = false;
    EACH(i, N) has_nan |= terms[i] != terms[i];
    if (kind == FUSED_MIN) {
        EACH(i, N - 1) best = fmin(best, terms[i + 1]);
    } else {
        EACH(i, N - 1) best = fmax(best, terms[i + 1]);
    }
    return has_nan ? R(NAN) : best;
}

template <typename W>
GPU_INLINE state extreme_of(int kind, int type, const values<W> &x, const place<W> &where) {
    using R = decltype(real_of(W(), 0));
    W flip = order_flip<W>(kind, type);
    uint32_t offset = 0;
    if (type >= FUSED_F32) {
        R keys[pass_size<W>];
        EACH(i, pass_size<W>) keys[i] = from_word<R>(to_word<W>(real_of(x.at[i], type)) ^ flip);
        R best = keys[0];
        EACH(i, pass_size<W>) {
            bool wins = (i > 0) & (i < where.count) & (best == best) & !(keys[i] <= best);
            best = wins ? keys[i] : best;
            offset = wins ? where.offset(i) : offset;
        }
        double value = from_word<R>(to_word<W>(best) ^ flip);
        return {1, to_word<uint64_t>(value), where.column + offset};
    }
    W best = 0;
    EACH(i, pass_size<W>) {
        W key = (W)extend(x.at[i], type) ^ flip;
        bool wins = (i < where.count) & (key > best);
        best = wins ? key : best;
        offset = wins ? where.offset(i) : offset;
    }
    return {1, extend<W>(best ^ flip, type), where.column + offset};
}

/* Sums of integers, and products, which only fused_64 has. */
template <typename W>
GPU_INLINE state product_of(int kind, int type, bool is_complex, const values<W> &x, slot imaginary,
                            int count) {
    if (type < FUSED_F32) {
        uint64_t total = x.at[0];
        EACH(i, pass_size<W>) {
            if (i > 0 && i < count)
                total = kind == FUSED_SUM ? total + x.at[i] : total * x.at[i];
        }
        return {1, total};
    }
    auto y = is_complex ? imaginary.read<values<W>>() : x;
    state product = state_of(1, 1, 0);
    EACH(i, pass_size<W>) {
        state factor = state_of(1, real_of(x.at[i], type), real_of(y.at[i], type));
        product = i < count ? merge_products(is_complex, product, factor) : product;
    }
    return product;
}

/* The state of a pass's elements, of which there is at least one. */
template <typename W>
GPU_INLINE state state_of_pass(int kind, int type, bool is_complex, const values<W> &x, slot y,
                               const place<W> &where) {
    if (kind >= (type < FUSED_F32 ? FUSED_MIN : FUSED_ARGMIN))
        return extreme_of(kind, type, x, where);
    if constexpr (is_wide<W>) {
        if (type < FUSED_F32 || kind == FUSED_PRODUCT)
            return product_of(kind, type, is_complex, x, y, where.count);
    }
    using R = decltype(real_of(W(), 0));
    R terms[pass_size<W>];
    EACH(i, pass_size<W>) terms[i] = real_of(x.at[i], type);
    if (kind >= FUSED_MIN)
        return state_of(1, extreme_real(kind, terms, where.count), 0);
    if (kind == FUSED_SUM)
        return state_of(1, pairwise_sum(terms, where.count), 0);
    R first = terms[0];
    EACH(i, pass_size<W>) terms[i] -= first;
    R mean = pairwise_sum(terms, where.count) / (R)where.count;
    EACH(i, pass_size<W>) terms[i] = (terms[i] - mean) * (terms[i] - mean);
    return state_of(where.count, first, mean, pairwise_sum(terms, where.count));
}

GPU_INLINE void store_real(void *data, int64_t at, int type, double x) {
    if (type == FUSED_F32)
        ((float *)data)[at] = (float)x;
    else if (type == FUSED_F64)
        ((double *)data)[at] = x;
    else
        ((uint16_t *)data)[at] = type == FUSED_F16 ? fused_to_f16(x) : bfloat16_from_double(x);
}

GPU_INLINE void store_integer(void *data, int64_t at, int type, uint64_t x) {
    if (type >= FUSED_I16)
        ((uint16_t *)data)[at] = (uint16_t)x;
    else if (type >= FUSED_BOOL)
        ((uint8_t *)data)[at] = (uint8_t)x;
    else if (type >= FUSED_I64)
        ((uint64_t *)data)[at] = x;
    else
        ((uint32_t *)data)[at] = (uint32_t)x;
}

/* Writes a row's result from the state in slot `index`. */
GPU_INLINE void finish(const fused_gpu_reduction &reduction, const slots &own, uint32_t index,
                       int64_t row) {
    const fused_output &output = reduction.output;
    int kind = output.kind, parts = output.parts;
    state s = own.of_reduction(index).read<state>();
    if (kind >= FUSED_ARGMIN) {
        ((uint64_t *)reduction.data)[row] = s.b;
        return;
    }
    if (output.type < FUSED_F32) {
        uint64_t value = s.count ? s.a : kind == FUSED_MIN || kind == FUSED_PRODUCT;
        return store_integer(reduction.data, row, output.result, value);
    }
    double x = kind == FUSED_PRODUCT && !s.count ? 1 : real(s.a);
    int64_t at = row * parts + reduction.part;
    if (kind == FUSED_SUM && isfinite(x))
        x += real(s.b);
    if (kind == FUSED_VARIANCE) {
        if (reduction.part + 1 < parts)
            return;
        x = real(s.c) + (parts == 2 ? real(own.of_reduction(index - 1).read<state>().c) : 0);
        at = row;
    }
    if (output.divisor != 1)
        x /= output.divisor;
    if (output.takes_root)
        x = sqrt(x);
#pragma unroll 1
    for (int left = kind == FUSED_PRODUCT ? parts : 1; left; left--, at++, x = real(s.b))
        store_real(reduction.data, at, output.result, x);
}

/* Leaves each team's states with its first member. The whole block calls this. */
GPU_INLINE void merge_team(const fused_gpu_job &job, const fused_gpu_reduction *reductions,
                           const slots &own, uint32_t member) {
#pragma unroll 1
    for (uint32_t distance = 1u << job.team_bits >> 1; distance; distance /= 2) {
        __syncthreads();
        slots other(job, threadIdx.x + (distance << job.team_shift));
#pragma unroll 1
        for (uint32_t i = 0; i < job.reduction_count && member < distance; i++) {
            const fused_output &output = reductions[i].output;
            slot kept = own.of_reduction(i);
            kept.write(merge(output.kind, output.type, output.parts == 2, kept.read<state>(),
                             other.of_reduction(i).read<state>()));
        }
    }
    __syncthreads(); /* The next rows reuse the states. */
}

} // namespace fused

#endif
