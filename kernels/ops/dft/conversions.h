/* The conversions of dft.h on the CPU. The including file defines REAL_BYTES as 4 or 8. */
#ifndef GPUD_DFT_CONVERSIONS_H
#define GPUD_DFT_CONVERSIONS_H

#include "kernels/ops/dft/dft.h"
#include "kernels/ops/fft/vectors.h"

enum { VEC_REALS = 2 * VEC_ELEMENTS };

#define FIRST_HALVES(i) (i), 2 * VEC_ELEMENTS + (i)
#define SECOND_HALVES(i) VEC_ELEMENTS + (i), 3 * VEC_ELEMENTS + (i)
#define EVEN_LANES(i) 4 * (i), 4 * (i) + 2
#define ODD_LANES(i) 4 * (i) + 1, 4 * (i) + 3
#define REVERSED(i) 2 * (VEC_ELEMENTS - 1 - (i)), 2 * (VEC_ELEMENTS - 1 - (i)) + 1

/* Without `im`, the imaginary parts are 0. */
SIMD_INLINE void interleave(const real *re, const real *im, element *to, int64_t count) {
    int64_t i = 0;
    for (; i + VEC_REALS <= count; i += VEC_REALS) {
        vec a = VEC(load)(re + i), b = im ? VEC(load)(im + i) : (vec){0};
        vec_store(to + i, __builtin_shufflevector(a, b, EACH_ELEMENT(FIRST_HALVES)));
        vec_store(to + i + VEC_ELEMENTS,
                  __builtin_shufflevector(a, b, EACH_ELEMENT(SECOND_HALVES)));
    }
    for (; i < count; i++)
        to[i] = (element){re[i], im ? im[i] : 0};
}

/* Without `im`, the imaginary parts are dropped. */
SIMD_INLINE void deinterleave(const element *from, real *re, real *im, int64_t count) {
    int64_t i = 0;
    for (; i + VEC_REALS <= count; i += VEC_REALS) {
        vec a = vec_load(from + i), b = vec_load(from + i + VEC_ELEMENTS);
        VEC(store)(re + i, __builtin_shufflevector(a, b, EACH_ELEMENT(EVEN_LANES)));
        if (im)
            VEC(store)(im + i, __builtin_shufflevector(a, b, EACH_ELEMENT(ODD_LANES)));
    }
    for (; i < count; i++) {
        re[i] = from[i].re;
        if (im)
            im[i] = from[i].im;
    }
}

SIMD_INLINE void scale_elements(const element *from, element *to, int64_t count, real scale) {
    int64_t i = 0;
    for (; i + VEC_ELEMENTS <= count; i += VEC_ELEMENTS)
        vec_store(to + i, vec_load(from + i) * scale);
    for (; i < count; i++)
        to[i] = (element){from[i].re * scale, from[i].im * scale};
}

/* One matrix of a conversion that pairs rows. */
struct pairs {
    const element *from;
    element *to;
    enum dft_conversion_kind kind;
    real scale;
};

/* Row 0, whose frequencies have real values. `low` and `high` are offsets in the two rows. */
SIMD_INLINE void pair_first_row(struct pairs pairs, int64_t low, int64_t high) {
    element x = pairs.from[low];
    if (pairs.kind == DFT_SPLIT) {
        pairs.to[high] = (element){2 * pairs.scale * (x.re - x.im), 0};
        pairs.to[low] = (element){2 * pairs.scale * (x.re + x.im), 0};
    } else if (pairs.kind == DFT_MERGE) {
        real y = pairs.from[high].re;
        pairs.to[low] = (element){pairs.scale * (x.re + y), pairs.scale * (x.re - y)};
    } else {
        pairs.to[low] = (element){pairs.scale * x.re, 0};
    }
}

SIMD_INLINE void pair_elements(struct pairs pairs, int64_t low, int64_t high, element twiddle) {
    element x = pairs.from[low], a = x, b = {0};
    if (pairs.kind != DFT_MIRROR) {
        element y = pairs.from[high], d = {x.re - y.re, x.im + y.im};
        a = (element){x.re + y.re, x.im - y.im};
        b = (element){d.re * twiddle.re - d.im * twiddle.im, d.re * twiddle.im + d.im * twiddle.re};
    }
    pairs.to[high] = (element){pairs.scale * (a.re - b.re), pairs.scale * (b.im - a.im)};
    pairs.to[low] = (element){pairs.scale * (a.re + b.re), pairs.scale * (a.im + b.im)};
}

SIMD_INLINE vec reversed_if(bool is_reversed, vec v) {
    return is_reversed ? __builtin_shufflevector(v, v, EACH_ELEMENT(REVERSED)) : v;
}

/* If the lanes are different rows, those at `high` are in the reverse order of those at `low`. */
SIMD_INLINE void pair_vectors(struct pairs pairs, int64_t low, int64_t high, vec twiddles,
                              bool is_reversed) {
    vec conjugate = {EACH_ELEMENT(PLUS_MINUS)}, x = vec_load(pairs.from + low), a = x, b = {0};
    if (pairs.kind != DFT_MIRROR) {
        vec y = reversed_if(is_reversed, vec_load(pairs.from + high)) * conjugate;
        a = x + y;
        b = vec_times(x - y, twiddles);
    }
    vec_store(pairs.to + high, reversed_if(is_reversed, (a - b) * (conjugate * pairs.scale)));
    vec_store(pairs.to + low, (a + b) * pairs.scale);
}

/* Rows `begin` to `end` - 1 of a matrix with one column. */
SIMD_INLINE void pair_line(struct pairs pairs, const element *twiddles, int64_t mirror,
                           int64_t begin, int64_t end) {
    int64_t k = begin;
    if (k == 0)
        pair_first_row(pairs, k++, mirror);
    for (; k + VEC_ELEMENTS <= end; k += VEC_ELEMENTS)
        pair_vectors(pairs, k, mirror - k - (VEC_ELEMENTS - 1),
                     twiddles ? vec_load(twiddles + k) : (vec){0}, true);
    for (; k < end; k++)
        pair_elements(pairs, k, mirror - k, twiddles ? twiddles[k] : (element){0});
}

#define TWIDDLE(i) twiddle.re, twiddle.im

/* `count` columns of a row after the first. */
SIMD_INLINE void pair_columns(struct pairs pairs, element twiddle, int64_t low, int64_t high,
                              int64_t count) {
    int64_t i = 0;
    for (; i + VEC_ELEMENTS <= count; i += VEC_ELEMENTS)
        pair_vectors(pairs, low + i, high + i, (vec){EACH_ELEMENT(TWIDDLE)}, false);
    for (; i < count; i++)
        pair_elements(pairs, low + i, high + i, twiddle);
}

/* Elements `begin` to `end` - 1 of a matrix, for the kinds that treat each row differently. */
static void convert_rows(const struct dft_conversion *job, const void *from, void *to,
                         int64_t begin, int64_t end) {
    struct pairs pairs = {from, to, job->kind, (real)job->scale};
    const element *twiddles = job->twiddles;
    int64_t inner = job->inner;
    if (inner == 1 && pairs.kind >= DFT_MIRROR) {
        pair_line(pairs, twiddles, job->mirror, begin, end);
        return;
    }
    for (int64_t k = begin / inner, at = begin; at < end; at = ++k * inner) {
        int64_t count = ((k + 1) * inner < end ? (k + 1) * inner : end) - at;
        int64_t even = at + k * inner, high = at + (job->mirror - 2 * k) * inner;
        if (pairs.kind == DFT_PACK)
            interleave((const real *)from + even, (const real *)from + even + inner, pairs.to + at,
                       count);
        else if (pairs.kind == DFT_UNPACK)
            deinterleave(pairs.from + at, (real *)to + even, (real *)to + even + inner, count);
        else if (k > 0)
            pair_columns(pairs, twiddles ? twiddles[k] : (element){0}, at, high, count);
        else
            for (int64_t i = 0; i < count; i++)
                pair_first_row(pairs, at + i, high + i);
    }
}

SIMD_INLINE void convert_pieces(const struct dft_conversion *job, int64_t first, int64_t end) {
    int64_t per_matrix = dft_pieces_per_matrix(job), elements = job->rows * job->inner;
    int64_t matrix = first / per_matrix, at = first % per_matrix * DFT_PIECE;
    for (int64_t piece = first; piece < end; piece++) {
        const real *from = (const real *)job->from + matrix * job->from_distance;
        real *to = (real *)job->to + matrix * job->to_distance;
        int64_t count = elements - at < DFT_PIECE ? elements - at : DFT_PIECE;
        if (job->kind == DFT_WIDEN)
            interleave(from + at, NULL, (element *)to + at, count);
        else if (job->kind == DFT_REAL_PART)
            deinterleave((const element *)from + at, to + at, NULL, count);
        else if (job->kind == DFT_SCALE)
            scale_elements((const element *)from + at, (element *)to + at, count, (real)job->scale);
        else
            convert_rows(job, from, to, at, at + count);
        at += count;
        if (at == elements) {
            at = 0;
            matrix++;
        }
    }
}

#endif
