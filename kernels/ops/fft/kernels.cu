/* The FFT's kernels. A thread stays with one line, and takes some of its butterflies in each pass.
 * The first pass reads global memory and the last writes it; between them the lines are in shared
 * memory. */
#include "kernels/ops/fft/ports.cuh"

namespace fourier {

extern __shared__ __align__(16) char cells[];

enum order { FIRST, MIDDLE, LAST };

/* The two kinds of length. Each gives the radices that a pass of each order can have, and finds a
 * butterfly's twiddles and its elements in shared memory, as gpu.h describes. */
template <int bits> struct power_of_two {
    static constexpr int largest_radix[] = {1 << bits, 1 << bits, 1 << bits};
    static constexpr int least_radix[] = {8, 1 << (bits - 1), 4};

    static constexpr __device__ int radix_below(int radix) {
        return radix / 2;
    }

    static GPU_INLINE uint32_t column(const fft_gpu_pass &pass, uint32_t butterfly) {
        return butterfly & (pass.span - 1);
    }

    static GPU_INLINE uint32_t skewed(uint32_t element, uint32_t segment, uint32_t skew) {
        return element ^ (segment & skew);
    }

    template <int radix>
    static GPU_INLINE void find_others(const fft_gpu_pass &pass, uint32_t (&offsets)[radix]) {
#pragma unroll
        for (int q = 1; q < radix; q++)
            offsets[q] = offsets[q & (q - 1)] ^ pass.strides[q & 1 ? 0 : q & 2 ? 1 : q & 4 ? 2 : 3];
    }
};

struct mixed_radix {
    static constexpr int largest_radix[] = {8, 8, 7}, least_radix[] = {1, 3, 1}; /* They descend. */

    static constexpr __device__ int radix_below(int radix) {
        return radix - 1;
    }

    static GPU_INLINE uint32_t column(const fft_gpu_pass &pass, uint32_t butterfly) {
        return butterfly - __umulhi(butterfly, pass.span_inverse) * pass.span;
    }

    static GPU_INLINE uint32_t skewed(uint32_t element, uint32_t segment, uint32_t skew) {
        return element + segment * skew;
    }

    template <int radix>
    static GPU_INLINE void find_others(const fft_gpu_pass &pass, uint32_t (&offsets)[radix]) {
#pragma unroll
        for (int q = 1; q < radix; q++)
            offsets[q] = offsets[q - 1] + pass.strides[0];
    }
};

/* The elements in shared memory of the butterfly that begins at `element` of the thread's line. */
template <typename Length, int radix, typename T> struct shared_elements {
    uint32_t offsets[radix];

    GPU_INLINE shared_elements(const fft_job &job, const fft_gpu_pass &pass, uint32_t element) {
        uint32_t segment = __umulhi(element, job.cells.segment_inverse);
        offsets[0] = Length::skewed(element, segment, job.cells.skew) * job.cells.element_bytes +
                     threadIdx.x * (uint32_t)sizeof(complex<T>);
        Length::find_others(pass, offsets);
    }

    GPU_INLINE complex<T> &operator[](int q) const {
        return *(complex<T> *)(cells + offsets[q]);
    }
};

template <typename Length, typename T, order which, int radix>
GPU_INLINE void run_pass(const fft_job &job, const fft_gpu_pass &pass, const line &of) {
#pragma unroll 1
    for (place at = {of.first_butterfly, pass.butterflies}; at.first < at.apart;
         at.first += blockDim.y) {
        complex<T> x[radix];
        uint32_t column = Length::column(pass, at.first), within = column % FFT_TWIDDLE_COLUMNS;
        uint32_t element =
            which == FIRST ? __ldg(job.position + at.first) : (at.first - column) * radix + column;
        if constexpr (which == FIRST) {
            load(job, of, at, x);
        } else {
            const complex<T> *twiddles =
                (const complex<T> *)pass.twiddles + ((column - within) * (radix - 1) + within);
            shared_elements<Length, radix, T> shared(job, pass, element);
            x[0] = shared[0];
#pragma unroll
            for (int q = 1; q < radix; q++)
                x[q] = shared[q] * look_up(twiddles + (q - 1) * FFT_TWIDDLE_COLUMNS);
        }
        butterfly(x);
        if constexpr (which == LAST) {
            store(job, of, at, x);
        } else {
            shared_elements<Length, radix, T> shared(job, pass, element);
#pragma unroll
            for (int q = 0; q < radix; q++)
                shared[q] = x[q];
        }
    }
}

/* Runs the pass with the code for its radix, which is at most `radix`. */
template <typename Length, typename T, order which, int radix = Length::largest_radix[which]>
GPU_INLINE void choose_pass(const fft_job &job, const fft_gpu_pass &pass, const line &of) {
    constexpr int least = Length::least_radix[which];
    if (radix == least || pass.radix == radix)
        run_pass<Length, T, which, radix>(job, pass, of);
    else if constexpr (radix > least)
        choose_pass<Length, T, which, Length::radix_below(radix)>(job, pass, of);
}

template <typename Length, typename T> GPU_INLINE void transform(const fft_job &job) {
    line of(job, gpu::thread_index());
    choose_pass<Length, T, FIRST>(job, job.passes[0], of);
    __syncthreads();
#pragma unroll 1
    for (int index = 1; index < job.pass_count - 1; index++) {
        choose_pass<Length, T, MIDDLE>(job, job.passes[index], of);
        __syncthreads();
    }
    choose_pass<Length, T, LAST>(job, job.passes[job.pass_count - 1], of);
}

/* A block has FFT_BLOCK_THREADS at most. The bound only limits the registers of a thread. */
#define FFT_KERNEL(name, registers, ...)                                   \
    extern "C" __global__ void __launch_bounds__(512 / registers * 128, 1) \
        name(const __grid_constant__ fft_job job) {                        \
        transform<__VA_ARGS__>(job);                                       \
    }

FFT_KERNEL(fft_c64, 64, mixed_radix, float)
FFT_KERNEL(fft_c128, 96, mixed_radix, double)
FFT_KERNEL(fft_power_of_two_c64, 80, power_of_two<FFT_RADIX_BITS_C64>, float)
FFT_KERNEL(fft_power_of_two_c128, 96, power_of_two<FFT_RADIX_BITS_C128>, double)

#undef FFT_KERNEL

} // namespace fourier
