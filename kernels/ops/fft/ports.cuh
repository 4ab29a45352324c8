/* Where a line lies in global memory, and how a butterfly's elements are read and written there. */
#ifndef GPUD_FFT_PORTS_CUH
#define GPUD_FFT_PORTS_CUH

#include "kernels/ops/fft/butterfly.cuh"
#include "kernels/ops/fft/gpu.h"

namespace fourier {

/* Returns the remainder, and leaves the quotient. The first estimate is at most 1 too small. */
GPU_INLINE uint64_t divide(uint64_t &number, const fft_divisor &by) {
    uint64_t quotient = __umul64hi(number, by.inverse), rest = number - quotient * by.value;
    number = quotient + (rest >= by.value);
    return rest >= by.value ? rest - by.value : rest;
}

/* A line's offsets in the two arrays, and the index of its first element on the axis. */
struct line {
    int64_t from = 0, to = 0, index = 0;
    uint32_t first_butterfly; /* The thread's. Beyond the last line, it is above any count. */

    GPU_INLINE line(const fft_job &job, uint64_t number)
        : first_butterfly(number < job.lines ? threadIdx.y : UINT32_MAX) {
#pragma unroll
        for (int d = 0; d < FFT_DIGITS; d++) {
            const fft_digit &digit = job.digits[d];
            bool is_last = d == FFT_DIGITS - 1 || d == job.digit_count - 1;
            int64_t value = is_last ? number : divide(number, digit.count);
            value += value < digit.gap ? 0 : digit.gap_size;
            from += value * digit.from_stride;
            to += value * digit.to_stride;
            index += value * digit.index_stride;
            if (is_last)
                break;
        }
    }
};

/* A butterfly of the first or the last pass: it has the elements `first`, `first` + `apart` and
 * so on of its line. */
struct place {
    uint32_t first, apart;
};

/* The values first, first + step and so on. The empty asm keeps the compiler from computing every
 * multiple of the step before a pass's loop, which would take two registers each. */
struct progression {
    int64_t value, step;

    GPU_INLINE progression(int64_t origin, int64_t unit, place at)
        : value(origin + at.first * unit), step(at.apart * unit) {
        asm volatile("" : "+l"(value), "+l"(step));
    }

    GPU_INLINE int64_t next() {
        value += step;
        return value - step;
    }
};

/* A butterfly's elements in one of the two arrays. */
template <typename T> struct elements {
    char *data;
    progression offsets;

    GPU_INLINE elements(const fft_port &port, int64_t line_offset, place at)
        : data((char *)port.data),
          offsets(line_offset * sizeof(complex<T>), port.step * sizeof(complex<T>), at) {
    }

    GPU_INLINE complex<T> *next() {
        return (complex<T> *)(data + offsets.next());
    }
};

GPU_INLINE bool is_present(const fft_port &port, int64_t index) {
    return (index < port.limit) & ((index < port.gap) | (index >= port.gap_end));
}

/* Backward is forward between two conjugations. */
template <int radix, typename T>
GPU_INLINE void direct(const fft_job &job, complex<T> (&x)[radix]) {
    T sign = job.backward ? -1 : 1;
#pragma unroll
    for (int q = 0; q < radix; q++)
        x[q].im *= sign;
}

template <int radix, typename T>
GPU_INLINE void apply_factors(const fft_port &port, progression indices, complex<T> (&x)[radix]) {
    if (!port.factors)
        return;
#pragma unroll
    for (int q = 0; q < radix; q++) {
        int64_t index = indices.next();
        if (index < port.limit)
            x[q] = x[q] * look_up((const complex<T> *)port.factors + index);
    }
}

/* The axis's root of unity of that number. */
template <typename T> GPU_INLINE complex<T> axis_root(const fft_job &job, int64_t number) {
    uint32_t coarse = number >> job.fine_bits, fine = number & ((1 << job.fine_bits) - 1);
    return look_up((const complex<T> *)job.coarse_roots + coarse) *
           look_up((const complex<T> *)job.fine_roots + fine);
}

/* The twiddles between the launches of a long axis. The elements are taken as a matrix, and each
 * twiddle as the product of one for its column and one for its row, which saves look-ups. */
template <int radix, typename T>
GPU_INLINE void turn(const fft_job &job, const line &of, place at, complex<T> (&x)[radix]) {
    constexpr int columns = radix > 8 ? 4 : radix > 3 ? 2 : radix;
    uint64_t index = of.index;
    progression roots(0, divide(index, job.done) * job.root_step, at);
#pragma unroll
    for (int column = 0; column < columns; column++) {
        complex<T> root = axis_root<T>(job, roots.next());
#pragma unroll
        for (int q = column; q < radix; q += columns)
            x[q] = x[q] * root;
    }
#pragma unroll
    for (int row = columns; row < radix; row += columns) {
        complex<T> root = axis_root<T>(job, row * roots.step);
#pragma unroll
        for (int q = row; q < min(row + columns, radix); q++)
            x[q] = x[q] * root;
    }
}

/* All loads are issued before any is used, to hide their latency. */
template <int radix, typename T>
GPU_INLINE void load(const fft_job &job, const line &of, place at, complex<T> (&x)[radix]) {
    const fft_port &port = job.from;
    elements<T> source(port, of.from, at);
    if (port.is_whole) {
#pragma unroll
        for (int q = 0; q < radix; q++)
            x[q] = *source.next();
    } else {
        progression indices(of.index, job.parts, at);
#pragma unroll
        for (int q = 0; q < radix; q++) {
            const complex<T> *element = source.next();
            x[q] = is_present(port, indices.next()) ? *element : complex<T>{0, 0};
        }
        apply_factors(port, {of.index, job.parts, at}, x);
    }
    direct(job, x);
    if (radix > 2 && job.done.value > 1) /* No factor of a long axis is as short as 2. */
        turn(job, of, at, x);
}

template <int radix, typename T>
GPU_INLINE void store(const fft_job &job, const line &of, place at, complex<T> (&x)[radix]) {
    const fft_port &port = job.to;
    elements<T> target(port, of.to, at);
    direct(job, x);
    if (port.is_whole) {
#pragma unroll
        for (int q = 0; q < radix; q++)
            *target.next() = x[q];
        return;
    }
    apply_factors(port, {of.index, job.parts, at}, x);
    progression indices(of.index, job.parts, at);
#pragma unroll
    for (int q = 0; q < radix; q++) {
        complex<T> *element = target.next();
        if (is_present(port, indices.next()))
            *element = x[q];
    }
}

} // namespace fourier

#endif
