/* A block transforms several lines, with a butterfly to a thread in each pass. The first pass reads
 * global memory and the last writes it; between them the lines are in shared memory. */
#include "kernels/ops/fft/butterfly.cuh"
#include "kernels/ops/fft/gpu.h"

namespace fourier {

template <typename T> struct tile {
    complex<T> cells[FFT_BLOCK_BYTES / sizeof(complex<T>)];
    int64_t from[FFT_BLOCK_LINES], to[FFT_BLOCK_LINES]; /* Each line's offsets. */
    int64_t index[FFT_BLOCK_LINES], root[FFT_BLOCK_LINES];

    /* Lines are interleaved. Folding the higher bits into those that choose the bank spreads
     * strides that are powers of two over all banks. */
    GPU_INLINE complex<T> &at(uint32_t cell) {
        constexpr uint32_t bits = sizeof(T) == 4 ? 4 : 3;
        uint32_t folded = cell >> bits ^ cell >> 2 * bits ^ (bits == 3 ? cell >> 9 : 0);
        return cells[cell ^ (folded & ((1 << bits) - 1))];
    }
};

/* Exact for the numbers below 2^16 that occur within a block. */
struct divisor {
    uint32_t value, inverse;
    GPU_INLINE divisor(uint32_t by) : value(by), inverse(0x80000000u / by + 1) {
    }
    GPU_INLINE uint32_t quotient(uint32_t of) const {
        return __umulhi(2 * of, inverse);
    }
};

template <typename T>
GPU_INLINE void locate_line(const fft_job &job, tile<T> &shared, int64_t line) {
    int64_t from = 0, to = 0, index = 0;
#pragma unroll
    for (int d = 0; d < FFT_DIGITS; d++) {
        const fft_digit &digit = job.digits[d];
        if (digit.count == 1)
            continue;
        int64_t value = line % digit.count;
        line /= digit.count;
        value += value < digit.gap ? 0 : digit.gap_size;
        from += value * digit.from_stride;
        to += value * digit.to_stride;
        index += value * digit.index_stride;
    }
    shared.from[threadIdx.x] = from;
    shared.to[threadIdx.x] = to;
    shared.index[threadIdx.x] = index;
    shared.root[threadIdx.x] = index % job.done * job.root_step;
}

GPU_INLINE bool is_present(const fft_port &port, int64_t index) {
    return index < port.limit && (index < port.gap || index >= port.gap_end);
}

/* Backward is forward between two conjugations. */
template <typename T> GPU_INLINE complex<T> directed(const fft_job &job, complex<T> value) {
    return {value.re, job.backward ? -value.im : value.im};
}

/* A butterfly of the first or the last pass: it has the elements `first`, `first` + `apart` and
 * so on of its line. */
struct place {
    uint32_t line, first, apart;
};

/* Where a butterfly's elements lie on the axis. */
struct indices {
    int64_t first, apart;

    template <typename T>
    GPU_INLINE indices(const fft_job &job, const tile<T> &shared, place at)
        : first(shared.index[at.line] + at.first * job.parts), apart(at.apart * job.parts) {
    }

    GPU_INLINE int64_t operator[](int q) const {
        return first + q * apart;
    }
};

template <int radix, typename T>
GPU_INLINE void apply_factors(const fft_port &port, indices index, complex<T> (&x)[radix]) {
    if (!port.factors)
        return;
#pragma unroll
    for (int q = 0; q < radix; q++)
        x[q] = x[q] * look_up((const complex<T> *)port.factors + min(index[q], port.limit - 1));
}

/* All loads are issued before any is used, to hide their latency. */
template <int radix, typename T>
GPU_INLINE void load(const fft_job &job, tile<T> &shared, place at, complex<T> (&x)[radix]) {
    const fft_port &port = job.from;
    const complex<T> *data =
        (const complex<T> *)port.data + shared.from[at.line] + at.first * port.step;
    if (port.is_whole) {
#pragma unroll
        for (int q = 0; q < radix; q++, data += at.apart * port.step)
            x[q] = *data;
    } else {
        indices index(job, shared, at);
#pragma unroll
        for (int q = 0; q < radix; q++, data += at.apart * port.step)
            x[q] = is_present(port, index[q]) ? *data : complex<T>{0, 0};
        apply_factors(port, index, x);
    }
#pragma unroll
    for (int q = 0; q < radix; q++)
        x[q] = directed(job, x[q]);
}

/* The twiddles between the launches of a long axis. */
template <int radix, typename T>
GPU_INLINE void turn(const fft_job &job, tile<T> &shared, place at, complex<T> (&x)[radix]) {
    int64_t step = shared.root[at.line], root = step * at.first;
#pragma unroll
    for (int q = 0; q < radix; q++, root += step * at.apart) {
        uint32_t coarse = root >> job.fine_bits, fine = root & ((1 << job.fine_bits) - 1);
        x[q] = x[q] * (look_up((const complex<T> *)job.coarse_roots + coarse) *
                       look_up((const complex<T> *)job.fine_roots + fine));
    }
}

template <int radix, typename T>
GPU_INLINE void store(const fft_job &job, tile<T> &shared, place at, complex<T> (&x)[radix]) {
    const fft_port &port = job.to;
    complex<T> *data = (complex<T> *)port.data + shared.to[at.line] + at.first * port.step;
#pragma unroll
    for (int q = 0; q < radix; q++)
        x[q] = directed(job, x[q]);
    if (port.is_whole) {
#pragma unroll
        for (int q = 0; q < radix; q++, data += at.apart * port.step)
            *data = x[q];
        return;
    }
    indices index(job, shared, at);
    apply_factors(port, index, x);
#pragma unroll
    for (int q = 0; q < radix; q++, data += at.apart * port.step)
        if (is_present(port, index[q]))
            *data = x[q];
}

template <int radix, typename T>
GPU_INLINE void run_pass(const fft_job &job, tile<T> &shared, int index, uint32_t lines) {
    fft_pass pass = job.passes.pass[index];
    bool is_first = radix == 1 || index == 0, is_last = radix == 1 || index == job.passes.count - 1;
    /* Neighbouring threads take what is adjacent in global memory. */
    bool along = is_first ? job.from.step == 1 : is_last && job.to.step == 1;
    divisor part((uint32_t)job.passes.length / radix), span(is_first ? 1 : pass.span);
    uint32_t bits = job.line_bits, stride = span.value << bits;
    uint32_t abreast = along ? job.abreast_bits : bits;
    for (uint32_t item = threadIdx.x; item < part.value << bits; item += FFT_BLOCK_THREADS) {
        uint32_t rest = item >> abreast, outer = part.quotient(rest);
        uint32_t line = outer << abreast | (item & ((1 << abreast) - 1));
        place at = {line, rest - outer * part.value, part.value};
        if (line >= lines)
            continue;
        uint32_t group = span.quotient(at.first), within = at.first - group * span.value;
        uint32_t element =
            is_first ? __ldg(job.passes.position + at.first) : group * radix * span.value + within;
        uint32_t cell = (element << bits) + line;
        complex<T> x[radix];
        if (is_first) {
            load(job, shared, at, x);
            if (radix > 2 && job.done > 1) /* No factor of a long axis is as short as 2. */
                turn(job, shared, at, x);
        } else {
            const complex<T> *twiddles =
                (const complex<T> *)job.passes.twiddles + pass.table + within;
            x[0] = shared.at(cell);
#pragma unroll
            for (int q = 1; q < radix; q++)
                x[q] = shared.at(cell + q * stride) * look_up(twiddles + (q - 1) * span.value);
        }
        butterfly(x);
        if (is_last) {
            store(job, shared, at, x);
        } else {
#pragma unroll
            for (int q = 0; q < radix; q++)
                shared.at(cell + q * stride) = x[q];
        }
    }
}

/* A line of one element has no passes, and is copied as by one of radix 1. */
template <int radix, typename T>
GPU_INLINE void run_pass_up_to(const fft_job &job, tile<T> &shared, int index, uint32_t lines) {
    if (radix == 1 || job.passes.pass[index].radix == radix)
        run_pass<radix>(job, shared, index, lines);
    else if constexpr (radix > 1)
        run_pass_up_to<radix - 1>(job, shared, index, lines);
}

template <typename T> GPU_INLINE void transform(const fft_job &job) {
    __shared__ tile<T> shared;
    int64_t block_lines = 1 << job.line_bits;
    for (int64_t first = blockIdx.x * block_lines; first < job.lines;
         first += gridDim.x * block_lines) {
        uint32_t lines = (uint32_t)min(block_lines, job.lines - first);
        if (threadIdx.x < lines)
            locate_line(job, shared, first + threadIdx.x);
        __syncthreads();
        for (int index = 0; index < max(job.passes.count, 1); index++) {
            run_pass_up_to<8>(job, shared, index, lines);
            __syncthreads();
        }
    }
}

} // namespace fourier

extern "C" __global__ void __launch_bounds__(FFT_BLOCK_THREADS, 3)
    fft_c64(const __grid_constant__ fft_job job) {
    fourier::transform<float>(job);
}

extern "C" __global__ void __launch_bounds__(FFT_BLOCK_THREADS, 2)
    fft_c128(const __grid_constant__ fft_job job) {
    fourier::transform<double>(job);
}
