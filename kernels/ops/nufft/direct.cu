/* Direct sums, for problems too small for a grid. A team of threads shares the terms of a sum. */
#include "kernels/ops/nufft/common.cuh"

namespace nonuniform {

/* The arithmetic of phases, in turns. A phase can be many turns, and its fraction must be right. */
template <typename T> struct phases;

template <> struct phases<double> {
    using number = double;

    static GPU_INLINE number whole(int value) {
        return value;
    }

    static GPU_INLINE number exact(double value) {
        return value;
    }

    static GPU_INLINE number turns(double radians) {
        return radians * TURNS_PER_RADIAN;
    }

    static GPU_INLINE number fraction(number turns) {
        return turns - rint(turns);
    }

    static GPU_INLINE complex<double> rotation_by_product(const number (&a)[NUFFT_MAX_RANK],
                                                          const number (&b)[NUFFT_MAX_RANK]) {
        return rotation(fma(a[0], b[0], fma(a[1], b[1], a[2] * b[2])));
    }
};

/* Most GPUs run doubles at 1/32 or 1/64 of the rate of floats. So here a number is the sum of two
 * floats, which has about 46 bits. */
template <> struct phases<float> {
    struct number {
        float high, low;
    };

    static GPU_INLINE number whole(int value) {
        int high = value & ~0xff;
        return abs(value) <= 1 << 24 ? exact(value) : number{(float)high, (float)(value - high)};
    }

    static GPU_INLINE number exact(float value) {
        return {value, 0};
    }

    static GPU_INLINE number product(number a, number b) {
        float high = a.high * b.high;
        return {high, fmaf(a.high, b.low, fmaf(a.low, b.high, fmaf(a.high, b.high, -high)))};
    }

    static GPU_INLINE number turns(float radians) {
        constexpr float high = TURNS_PER_RADIAN, low = TURNS_PER_RADIAN - high;
        return product(exact(radians), {high, low});
    }

    static GPU_INLINE number fraction(number turns) {
        return {turns.high - rintf(turns.high), turns.low - rintf(turns.low)};
    }

    /* A product that overflows has no fraction left to get right, and fmaxf() replaces its NaN. */
    static GPU_INLINE complex<float> rotation_by_product(const number (&a)[NUFFT_MAX_RANK],
                                                         const number (&b)[NUFFT_MAX_RANK]) {
        float phase = 0, low = 0;
#pragma unroll
        for (int axis = 0; axis < NUFFT_MAX_RANK; axis++) {
            number part = product(a[axis], b[axis]);
            phase += part.high - rintf(part.high);
            phase -= rintf(phase);
            low += part.low;
        }
        complex<float> value;
        sincospif(2 * fmaxf(phase + (low - rintf(low)), -1), &value.im, &value.re);
        return value;
    }
};

/* One side of a direct sum, for one transform. */
template <typename T> struct side {
    const nufft_direct_job &job;
    const nufft_side &of;
    int64_t start;

    GPU_INLINE side(const nufft_direct_job &job, const nufft_side &of, int64_t transform)
        : job(job), of(of), start(nufft_batch_index(&job.batch, transform, of.operand) * of.count) {
    }

    /* Points are given in turns; in type 3, those of one side are. Beside a grid's whole
     * frequencies, whole turns can go, so that any finite point works. */
    GPU_INLINE void read(int64_t index, bool is_in_turns,
                         typename phases<T>::number (&coordinates)[NUFFT_MAX_RANK]) const {
        using math = phases<T>;
        int frequencies[NUFFT_MAX_RANK] = {};
        if (!of.data)
            frequencies_of(index, of.shape, job.dimensions, frequencies);
#pragma unroll
        for (int axis = 0; axis < NUFFT_MAX_RANK; axis++) {
            coordinates[axis] = math::whole(frequencies[axis]);
            if (of.data && axis < job.dimensions) {
                T x = __ldg((const T *)of.data + (start + index) * job.dimensions + axis);
                coordinates[axis] = !job.from.data || !job.to.data ? math::fraction(math::turns(x))
                                    : is_in_turns                  ? math::turns(x)
                                                                   : math::exact(x);
            }
        }
    }
};

/* What the sum of `a` and `b` lost. An infinite sum must stay so, and loses nothing. */
template <typename T> GPU_INLINE T rounding_of(T a, T b, T sum) {
    return isfinite(sum) ? b - (sum - a) : 0;
}

/* Every `step`th term of one of a transform's sums. Floats need Kahan's compensation. */
template <typename T>
GPU_INLINE complex<T> add_terms(const nufft_direct_job &job, int64_t transform, int64_t sum,
                                int first, int step) {
    typename phases<T>::number to[NUFFT_MAX_RANK], from[NUFFT_MAX_RANK];
    side<T>(job, job.to, transform).read(sum, true, to);
    side<T> terms(job, job.from, transform);
    int64_t source = nufft_batch_index(&job.batch, transform, NUFFT_SOURCE) * job.from.count;
    complex<T> total = {}, lost = {};
#pragma unroll 1
    for (int64_t i = first; i < nufft_side_count(&job.from); i += step) {
        int64_t term = nufft_side_entry(&job.from, i);
        terms.read(term, false, from);
        complex<T> factor = phases<T>::rotation_by_product(to, from);
        factor.im *= job.sign;
        complex<T> value = load<T>(job.source, source + term) * factor, before = total;
        if constexpr (sizeof(T) == sizeof(float))
            value = value + lost;
        total = total + value;
        lost = {rounding_of(before.re, value.re, total.re),
                rounding_of(before.im, value.im, total.im)};
    }
    return total;
}

template <typename T> GPU_INLINE void direct(const nufft_teams_job &teams) {
    __shared__ complex<T> totals[NUFFT_THREADS];
    const nufft_direct_job &job = teams.direct;
    int size = 1 << teams.team_bits, member = threadIdx.x & (size - 1);
    int64_t sums = nufft_side_count(&job.to), count = job.count * sums;
    for (int64_t i = thread_index(); (i - threadIdx.x) >> teams.team_bits < count;
         i += thread_count()) {
        int64_t transform = i >> teams.team_bits,
                sum = nufft_side_entry(&job.to, take_digit(transform, sums));
        bool has_work = transform < job.count;
        transform += job.first;
        totals[threadIdx.x] =
            has_work ? add_terms<T>(job, transform, sum, member, size) : complex<T>{};
        for (int distance = size / 2; distance > 0; distance /= 2) {
            __syncthreads();
            if (member < distance)
                totals[threadIdx.x] = totals[threadIdx.x] + totals[threadIdx.x + distance];
        }
        if (has_work && member == 0) {
            sum += nufft_batch_index(&job.batch, transform, NUFFT_TARGET) * job.to.count;
            complex<T> total = totals[threadIdx.x];
            store(job.target, sum,
                  job.adds ? ((const complex<T> *)job.target)[sum] + total : total);
        }
        __syncthreads();
    }
}

NUFFT_KERNELS(direct, nufft_teams_job)

} // namespace nonuniform
