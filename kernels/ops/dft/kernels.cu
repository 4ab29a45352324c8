/* The conversions of dft.h. A thread takes one column of one row, or of one pair of rows, so a warp
 * reads and writes neighbouring elements whichever axis is transformed. */
#include "kernels/ops/dft/dft.h"
#include "kernels/ops/fft/butterfly.cuh"

namespace fourier {

template <typename T> GPU_INLINE complex<T> scaled(complex<T> a, T scale) {
    return {a.re * scale, a.im * scale};
}

template <typename T> GPU_INLINE complex<T> conjugate(complex<T> a) {
    return {a.re, -a.im};
}

/* For DFT_SPLIT and DFT_MERGE. `low` and `high` are the offsets in the rows k and h - k. */
template <typename T>
GPU_INLINE void convert_pair(const dft_conversion &job, const complex<T> *from, complex<T> *to,
                             int64_t k, int64_t low, int64_t high) {
    T scale = job.scale;
    complex<T> x = from[low];
    if (k == 0 && job.kind == DFT_SPLIT) {
        to[high] = {2 * scale * (x.re - x.im), 0};
        to[low] = {2 * scale * (x.re + x.im), 0};
        return;
    }
    complex<T> y = conjugate(from[high]);
    if (k == 0) {
        to[low] = scaled<T>({x.re + y.re, x.re - y.re}, scale);
        return;
    }
    complex<T> a = x + y, b = (x - y) * look_up((const complex<T> *)job.twiddles + k);
    to[high] = scaled(conjugate(a - b), scale);
    to[low] = scaled(a + b, scale);
}

template <typename T>
GPU_INLINE void convert_element(const dft_conversion &job, int64_t matrix, int64_t at) {
    const T *real_from = (const T *)job.from + matrix * job.from_distance;
    T *real_to = (T *)job.to + matrix * job.to_distance;
    const complex<T> *from = (const complex<T> *)real_from;
    complex<T> *to = (complex<T> *)real_to;
    int64_t k = job.inner == 1 ? at : at / job.inner;
    int64_t even = at + k * job.inner, high = at + (job.mirror - 2 * k) * job.inner;
    if (job.kind >= DFT_SPLIT) {
        convert_pair(job, from, to, k, at, high);
    } else if (job.kind == DFT_WIDEN) {
        to[at] = {real_from[at], 0};
    } else if (job.kind == DFT_PACK) {
        to[at] = {real_from[even], real_from[even + job.inner]};
    } else if (job.kind == DFT_REAL_PART) {
        real_to[at] = from[at].re;
    } else if (job.kind == DFT_UNPACK) {
        complex<T> x = from[at];
        real_to[even] = x.re;
        real_to[even + job.inner] = x.im;
    } else {
        complex<T> x = scaled<T>(from[at], job.scale);
        if (job.kind == DFT_MIRROR && k > 0)
            to[high] = conjugate(x);
        to[at] = {x.re, job.kind == DFT_MIRROR && k == 0 ? 0 : x.im};
    }
}

template <typename T> GPU_INLINE void convert(const dft_conversion &job) {
    int64_t per_matrix = job.rows * job.inner;
    for (int64_t i = gpu::thread_index(); i < job.count * per_matrix; i += gpu::thread_count())
        convert_element<T>(job, i / per_matrix, i % per_matrix);
}

extern "C" __global__ void dft_convert_c64(const __grid_constant__ dft_conversion job) {
    convert<float>(job);
}

extern "C" __global__ void dft_convert_c128(const __grid_constant__ dft_conversion job) {
    convert<double>(job);
}

} // namespace fourier
