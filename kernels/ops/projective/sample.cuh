/* Where an output pixel's taps are, and how they are blended. */
#ifndef GPUD_PROJECTIVE_SAMPLE_CUH
#define GPUD_PROJECTIVE_SAMPLE_CUH

#include "kernels/common/gpu/common.cuh"
#include "kernels/ops/projective/taps.h"

namespace projective {

struct position {
    float u, v;
};

struct transform {
    gpu::packet<float> first, second;

    GPU_INLINE transform(const projective_job &job, int64_t index)
        : first(gpu::load_packet(job.transforms + 8 * index)),
          second(gpu::load_packet(job.transforms + 8 * index + 4)) {
    }

    /* Then the divisor is exactly 1. */
    GPU_INLINE bool is_affine() const {
        return (second.elements[2] == 0) & (second.elements[3] == 0);
    }

    GPU_INLINE position numerators(float x, float y) const {
        const float *a = first.elements, *b = second.elements;
        return {a[0] * x + a[1] * y + a[2], a[3] * x + b[0] * y + b[1]};
    }

    GPU_INLINE position divided(position numerators, float x, float y) const {
        float k = second.elements[2] * x + second.elements[3] * y + 1;
        return {numerators.u / k, numerators.v / k};
    }

    GPU_INLINE position at(float x, float y) const {
        return divided(numerators(x, y), x, y);
    }
};

/* The indices of a pixel's taps in its image, row by row, or TAP_FILL. Nearest has just one. */
struct sample {
    int64_t pixels[4];
    float across, down;
};

GPU_INLINE int64_t pixel_index(int64_t row, int64_t column, int64_t width) {
    return (row | column) < 0 ? TAP_FILL : row * width + column;
}

GPU_INLINE bool is_within(float u, int64_t length) {
    return u >= 0 && __float2int_rz(u) < min(length, (int64_t)INT32_MAX);
}

GPU_INLINE bool has_taps(const projective_job &job, float u, float v) {
    return isfinite(u) && isfinite(v) && job.height > 0 && job.width > 0;
}

GPU_INLINE sample locate_nearest(const projective_job &job, float u, float v) {
    float column = u + JUST_BELOW_HALF, row = v + JUST_BELOW_HALF;
    if (is_within(column, job.width) && is_within(row, job.height))
        return {{(int32_t)row * job.width + (int32_t)column}};
    if (!has_taps(job, u, v))
        return {{TAP_FILL}};
    return {{pixel_index(nearest_tap(v, job.height, job.mode), nearest_tap(u, job.width, job.mode),
                         job.width)}};
}

GPU_INLINE sample locate_bilinear(const projective_job &job, float u, float v) {
    float across = u - floorf(u), down = v - floorf(v);
    if (is_within(u, job.width - 1) && is_within(v, job.height - 1)) {
        int64_t first = (int32_t)v * job.width + (int32_t)u;
        return {{first, first + 1, first + job.width, first + job.width + 1}, across, down};
    }
    if (!has_taps(job, u, v))
        return {{TAP_FILL, TAP_FILL, TAP_FILL, TAP_FILL}, job.fill_fraction, job.fill_fraction};
    taps columns = taps_at(u, job.width, job.mode), rows = taps_at(v, job.height, job.mode);
    if (job.ends_in_fill && ((columns.low & columns.high) | (rows.low & rows.high)) < 0)
        across = down = job.fill_fraction;
    return {{pixel_index(rows.low, columns.low, job.width),
             pixel_index(rows.low, columns.high, job.width),
             pixel_index(rows.high, columns.low, job.width),
             pixel_index(rows.high, columns.high, job.width)},
            across,
            down};
}

/* As in the reference: exact for equal taps in the first form, and keeping infinities in the other.
 */
GPU_INLINE float mix_integers(float a, float b, float fraction) {
    return fmaf(fraction, b - a, a);
}

GPU_INLINE double mix_integers(double a, double b, float fraction) {
    return a + fraction * (b - a);
}

GPU_INLINE float mix_floats(float a, float b, float fraction) {
    return fmaf(fraction, b, (1 - fraction) * a);
}

GPU_INLINE double mix_floats(double a, double b, float fraction) {
    return (1.0 - fraction) * a + fraction * b;
}

/* The result is ready to be truncated. */
template <typename T>
GPU_INLINE T blend_integers(T a, T b, T c, T d, const sample &at, T rounding) {
    T blend = mix_integers(mix_integers(a, b, at.across), mix_integers(c, d, at.across), at.down);
    return blend + copysign(rounding, blend);
}

/* BIAS plus a whole number below it has that number in its low bits. So additions can convert
 * between integers and floats, at eight times the rate of a conversion instruction. */
constexpr float BIAS = 0x1p23f;
constexpr uint32_t BIAS_BITS = 0x4b000000;

/* BIAS plus one byte of a word. */
struct biased_byte {
    float value;

    GPU_INLINE biased_byte(uint32_t word, int byte)
        : value(__uint_as_float(__byte_perm(word, BIAS_BITS, 0x7440 + byte))) {
    }
};

/* blend_integers(), truncated. The bias cancels in a difference, and no blend is negative. */
GPU_INLINE uint8_t blend(biased_byte a, biased_byte b, biased_byte c, biased_byte d,
                         const sample &at, const projective_job &job) {
    float bias = BIAS - job.rounding;
    float top = fmaf(at.across, b.value - a.value, a.value - bias);
    float bottom = fmaf(at.across, d.value - c.value, c.value - bias);
    return __float_as_uint(__fadd_rz(mix_integers(top, bottom, at.down), BIAS));
}

GPU_INLINE uint8_t blend(uint8_t a, uint8_t b, uint8_t c, uint8_t d, const sample &at,
                         const projective_job &job) {
    return blend(biased_byte(a, 0), biased_byte(b, 0), biased_byte(c, 0), biased_byte(d, 0), at,
                 job);
}

GPU_INLINE int16_t blend(int16_t a, int16_t b, int16_t c, int16_t d, const sample &at,
                         const projective_job &job) {
    return __float2int_rz(blend_integers<float>(a, b, c, d, at, job.rounding));
}

GPU_INLINE uint16_t blend(uint16_t a, uint16_t b, uint16_t c, uint16_t d, const sample &at,
                          const projective_job &job) {
    return __float2int_rz(blend_integers<float>(a, b, c, d, at, job.rounding));
}

GPU_INLINE int32_t blend(int32_t a, int32_t b, int32_t c, int32_t d, const sample &at,
                         const projective_job &job) {
    return __double2int_rz(blend_integers<double>(a, b, c, d, at, job.wide_rounding));
}

GPU_INLINE int64_t blend(int64_t a, int64_t b, int64_t c, int64_t d, const sample &at,
                         const projective_job &job) {
    return __double2ll_rz(
        blend_integers<double>(a, b, c, d, at, job.wide_rounding)); /* It saturates. */
}

template <typename T>
GPU_INLINE T blend(T a, T b, T c, T d, const sample &at, const projective_job &) {
    return gpu::narrow<T>(mix_floats(mix_floats(gpu::widen(a), gpu::widen(b), at.across),
                                     mix_floats(gpu::widen(c), gpu::widen(d), at.across), at.down));
}

/* One image, as pixels of `units` units. `Unit` is the unsigned type of that size, or uint4. */
template <typename Unit> struct image {
    const Unit *first;
    int64_t units;
    Unit fill;

    GPU_INLINE image(const projective_job &job, int64_t n, int64_t units)
        : first((const Unit *)job.images + n * job.height * job.width * units), units(units) {
        asm("" : "+l"(first)); /* Or the compiler repeats those products at every tap. */
        const uint64_t bits[] = {job.fill, job.fill};
        memcpy(&fill, bits, sizeof fill);
    }

    GPU_INLINE Unit load(int64_t pixel, int64_t unit) const {
        return pixel < 0 ? fill : __ldg(first + pixel * units + unit);
    }
};

/* A method's taps are a square of `side` pixels. Inside the image, the first is at corner(). */
struct nearest {
    static constexpr int side = 1;

    static GPU_INLINE position corner(position at) {
        return {at.u + JUST_BELOW_HALF, at.v + JUST_BELOW_HALF};
    }

    static GPU_INLINE sample locate(const projective_job &job, position at) {
        return locate_nearest(job, at.u, at.v);
    }

    template <typename Unit>
    static GPU_INLINE Unit combine(const Unit (&taps)[1], const sample &, const projective_job &) {
        return taps[0];
    }
};

template <typename T> struct bilinear {
    static constexpr int side = 2;

    static GPU_INLINE position corner(position at) {
        return at;
    }

    static GPU_INLINE sample locate(const projective_job &job, position at) {
        return locate_bilinear(job, at.u, at.v);
    }

    template <typename Unit>
    static GPU_INLINE Unit combine(const Unit (&taps)[4], const sample &at,
                                   const projective_job &job) {
        constexpr int count = sizeof(Unit) / sizeof(T);
        T values[4][count], blended[count];
        memcpy(values, taps, sizeof values);
#pragma unroll
        for (int i = 0; i < count; i++)
            blended[i] = blend(values[0][i], values[1][i], values[2][i], values[3][i], at, job);
        Unit bits;
        memcpy(&bits, blended, sizeof bits);
        return bits;
    }
};

template <typename Method, typename Unit>
GPU_INLINE Unit unit_at(const projective_job &job, const image<Unit> &source, const sample &at,
                        int64_t unit) {
    Unit taps[Method::side * Method::side];
#pragma unroll
    for (int tap = 0; tap < Method::side * Method::side; tap++)
        taps[tap] = source.load(at.pixels[tap], unit);
    return Method::combine(taps, at, job);
}

} // namespace projective

#endif
