/* The samplers of bilinear interpolation. They differ in what a vector holds: one channel of LANES
 * pixels, a pixel in each block, or channels of one pixel. */
#include "kernels/common/simd/narrow.h"
#include "kernels/ops/projective/segment.h"

/* As in the reference: exact for equal taps in the first form, and keeping infinities in the other.
 */
SIMD_INLINE vf32 mix_integers(vf32 a, vf32 b, vf32 fraction) {
    return vf32_fma(fraction, b - a, a);
}

SIMD_INLINE vf32 mix_floats(vf32 a, vf32 b, vf32 fraction) {
    return vf32_fma(fraction, b, (1 - fraction) * a);
}

/* BIAS plus a byte has that byte in its low bits, so a shuffle alone can make such a float. */
#define BIAS 0x1p23f

/* BIAS plus byte 0, 1, 2 or 3 of each lane. */
SIMD_INLINE vf32 biased_byte(vi32 v, int byte) {
    vi32 bias = (vi32)vf32_splat(BIAS);
#if SIMD_BYTES == 64
    vi32 picks = (vi32_lane_numbers() & 3) * 4 + byte;
    return (vf32)_mm512_mask_shuffle_epi8((vbits)bias, 0x1111111111111111, (vbits)v, (vbits)picks);
#elif SIMD_BYTES == 32
    /* The bias's upper half replaces the half of the lane that the byte is not in. */
    vi32 first = (vi32_lane_numbers() & 3) * 4;
    vbits halves = (vbits)(bias | bias >> 16);
    vbits both = byte < 2 ? _mm256_blend_epi16((vbits)v, halves, 0xaa)
                          : _mm256_blend_epi16((vbits)v, halves, 0x55);
    if (byte == 0)
        return (vf32)((vi32)both & ~0xff00);
    vi32 picks = (first + byte) | 0x808000 | (first + (byte < 2 ? 3 : 1)) << 24;
    return (vf32)_mm256_shuffle_epi8(both, (vbits)picks);
#else
    return (vf32)(vi32_byte(v, byte) | bias);
#endif
}

/* The taps are biased, which cancels in a difference. The result is within a rounding error of the
 * taps' range, so it needs no saturation. */
SIMD_INLINE vi32 blend_bytes(const vf32 taps[CORNERS], vf32 across, vf32 down, float rounding) {
    float bias = BIAS - rounding;
    vf32 top = vf32_fma(across, taps[TOP_RIGHT] - taps[TOP_LEFT], taps[TOP_LEFT] - bias);
    vf32 bottom =
        vf32_fma(across, taps[BOTTOM_RIGHT] - taps[BOTTOM_LEFT], taps[BOTTOM_LEFT] - bias);
    return vi32_truncate(mix_integers(top, bottom, down));
}

SIMD_INLINE vf32 blend_shorts(const vf32 taps[CORNERS], vf32 across, vf32 down, float rounding) {
    vf32 blend = mix_integers(mix_integers(taps[TOP_LEFT], taps[TOP_RIGHT], across),
                              mix_integers(taps[BOTTOM_LEFT], taps[BOTTOM_RIGHT], across), down);
    return blend + (vf32)((vi32)vf32_splat(rounding) | ((vi32)blend & INT32_MIN));
}

SIMD_INLINE vf32 blend_floats(const vf32 taps[CORNERS], vf32 across, vf32 down) {
    return mix_floats(mix_floats(taps[TOP_LEFT], taps[TOP_RIGHT], across),
                      mix_floats(taps[BOTTOM_LEFT], taps[BOTTOM_RIGHT], across), down);
}

/* Loads the taps of LANES pixels of at most 4 bytes. Seeing top[0] and top[1] as 8 bytes in each
 * lane, and likewise bottom, it returns where in those the right tap starts. */
SIMD_INLINE_BULKY int load_lanes(const struct addresses taps[CORNERS], int64_t i, int pixel_bytes,
                                 vi32 top[2], vi32 bottom[2]) {
    if (taps->is_relative && pixel_bytes > 2) {
        vi32 top_a = vi32_gather(taps[TOP_LEFT], i, 4, 8);
        vi32 bottom_a = vi32_gather(taps[BOTTOM_LEFT], i, 4, 8);
        vi32_split_pairs(top_a, vi32_gather(taps[TOP_LEFT], i + 2, 4, 8), top);
        vi32_split_pairs(bottom_a, vi32_gather(taps[BOTTOM_LEFT], i + 2, 4, 8), bottom);
        return pixel_bytes;
    }
    top[0] = top[1] = vi32_gather(taps[TOP_LEFT], i, 4, 4);
    bottom[0] = bottom[1] = vi32_gather(taps[BOTTOM_LEFT], i, 4, 4);
    if (taps->is_relative)
        return pixel_bytes;
    top[1] = vi32_gather(taps[TOP_RIGHT], i, 4, 4);
    bottom[1] = vi32_gather(taps[BOTTOM_RIGHT], i, 4, 4);
    return 4;
}

#define ALL_TAPS(segment, is_inside)                                                            \
    {                                                                                           \
        taps_of(segment, TOP_LEFT, is_inside), taps_of(segment, TOP_RIGHT, is_inside),          \
            taps_of(segment, BOTTOM_LEFT, is_inside), taps_of(segment, BOTTOM_RIGHT, is_inside) \
    }

/* Loads run one vector ahead, which hides their latency behind the long chain of the blend. */
SIMD_INLINE_BULKY void blend_u8_lanes(const struct segment *segment, int64_t begin, int64_t end,
                                      char *to, bool is_inside, int channels) {
    const struct addresses taps[] = ALL_TAPS(segment, is_inside);
    float rounding = segment->source->rounding;
    vi32 next_top[2], next_bottom[2];
    int right = load_lanes(taps, begin, channels, next_top, next_bottom);
    for (int64_t i = begin; i < end; i += LANES, to += LANES * channels) {
        vi32 top[] = {next_top[0], next_top[1]}, bottom[] = {next_bottom[0], next_bottom[1]},
             pixels = {0};
        if (i + LANES < end)
            load_lanes(taps, i + LANES, channels, next_top, next_bottom);
        vf32 across = vf32_load(segment->across + i), down = vf32_load(segment->down + i);
#pragma GCC unroll 4
        for (int c = 0; c < channels; c++) {
            int word = (right + c) / 4, byte = (right + c) % 4;
            vf32 values[] = {biased_byte(top[0], c), biased_byte(top[word], byte),
                             biased_byte(bottom[0], c), biased_byte(bottom[word], byte)};
            pixels |= (vi32)((vu32)blend_bytes(values, across, down, rounding) << 8 * c);
        }
        vi32_store_low_bytes(to, pixels, channels);
    }
}

/* One channel of int16 or uint16. */
SIMD_INLINE_BULKY void blend_short_lanes(const struct segment *segment, int64_t begin, int64_t end,
                                         char *to, bool is_inside, gpud_dtype dtype) {
    const struct addresses taps[] = ALL_TAPS(segment, is_inside);
    float rounding = segment->source->rounding;
    for (int64_t i = begin; i < end; i += LANES, to += 2 * LANES) {
        vi32 top[2], bottom[2];
        int is_upper = load_lanes(taps, i, 2, top, bottom) == 2;
        vf32 values[] = {vf32_from_16(top[0], 0, dtype), vf32_from_16(top[1], is_upper, dtype),
                         vf32_from_16(bottom[0], 0, dtype),
                         vf32_from_16(bottom[1], is_upper, dtype)};
        vf32_store_16(to,
                      blend_shorts(values, vf32_load(segment->across + i),
                                   vf32_load(segment->down + i), rounding),
                      dtype);
    }
}

SIMD_INLINE_BULKY void blend_f32_lanes(const struct segment *segment, int64_t begin, int64_t end,
                                       char *to, bool is_inside, int pixel_bytes) {
    const struct addresses taps[] = ALL_TAPS(segment, is_inside);
    for (int64_t i = begin; i < end; i += LANES, to += SIMD_BYTES) {
        vi32 top[2], bottom[2];
        load_lanes(taps, i, pixel_bytes, top, bottom);
        vf32 values[] = {(vf32)top[0], (vf32)top[1], (vf32)bottom[0], (vf32)bottom[1]};
        vf32_store((float *)to, blend_floats(values, vf32_load(segment->across + i),
                                             vf32_load(segment->down + i)));
    }
}

#if SIMD_BYTES == 32
/* Pixels j and j + 4 share a vector, so their weights are spread within blocks and need no loads of
 * their own. Each pixel's store runs into the next, so the upper blocks are stored last. */
SIMD_INLINE_BULKY void blend_f32_blocks(const struct segment *segment, int64_t begin, int64_t end,
                                        char *to, bool is_inside, int channels) {
    const struct addresses taps[] = ALL_TAPS(segment, is_inside);
    for (int64_t i = begin; i < end; i += LANES, to += LANES * channels * sizeof(float)) {
        vf32 across = vf32_load(segment->across + i), down = vf32_load(segment->down + i),
             pixels[4];
#pragma GCC unroll 4
        for (int j = 0; j < 4; j++) {
            vf32 values[CORNERS];
#pragma GCC unroll 4
            for (int corner = 0; corner < CORNERS; corner++)
                values[corner] = (vf32)vi32_gather(taps[corner], i + j, 4, 16);
            vbits lane = (vbits)vi32_splat(j);
            pixels[j] = blend_floats(values, _mm256_permutevar_ps(across, lane),
                                     _mm256_permutevar_ps(down, lane));
            _mm_storeu_ps((float *)to + j * channels, _mm256_castps256_ps128(pixels[j]));
        }
#pragma GCC unroll 4
        for (int j = 0; j < 4; j++)
            _mm_storeu_ps((float *)to + (j + 4) * channels, _mm256_extractf128_ps(pixels[j], 1));
    }
}
#else
SIMD_INLINE_BULKY void blend_f32_blocks(const struct segment *segment, int64_t begin, int64_t end,
                                        char *to, bool is_inside, int channels) {
    const struct addresses taps[] = ALL_TAPS(segment, is_inside);
    for (int64_t i = begin; i < end; i += BLOCKS, to += BLOCKS * channels * sizeof(float)) {
        vf32 values[CORNERS];
#pragma GCC unroll 4
        for (int corner = 0; corner < CORNERS; corner++)
            values[corner] = (vf32)vi32_gather(taps[corner], i, 1, 16);
        vf32 pixels = blend_floats(values, vf32_load_per_block(segment->across + i),
                                   vf32_load_per_block(segment->down + i));
        vi32_store((int32_t *)to, vi32_pack_blocks((vi32)pixels, channels));
    }
}
#endif

typedef int32_t vi32_half __attribute__((vector_size(SIMD_BYTES / 2)));

SIMD_INLINE vi32 load_bytes(const void *from) {
#if SIMD_BYTES == 64
    return (vi32)_mm512_cvtepu8_epi32(_mm_loadu_si128(from));
#elif SIMD_BYTES == 32
    return (vi32)_mm256_cvtepu8_epi32(_mm_loadl_epi64(from));
#elif defined(SIMD_X86)
    return (vi32)_mm_unpacklo_epi16(_mm_unpacklo_epi8(_mm_loadu_si32(from), (vbits){0}),
                                    (vbits){0});
#else
    const uint8_t *bytes = from;
    return (vi32){bytes[0], bytes[1], bytes[2], bytes[3]};
#endif
}

SIMD_INLINE void store_bytes(void *to, vi32 v) {
    uint8_t packed[SIMD_BYTES];
    vi32_store_low_bytes(packed, v, 1);
    memcpy(to, packed, LANES);
}

SIMD_INLINE vf64 load_doubles(const void *from, gpud_dtype dtype) {
    if (dtype == GPUD_F64)
        return vf64_load(from);
    if (dtype == GPUD_I64)
        return __builtin_convertvector(vi64_load(from), vf64);
    vi32_half integers;
    memcpy(&integers, from, sizeof integers);
#ifdef __AVX2__
    return SIMD_X86(cvtepi32_pd)((__typeof__(SIMD_X86(cvttpd_epi32)((vf64){0})))integers);
#else
    return __builtin_convertvector(integers, vf64);
#endif
}

SIMD_INLINE void store_doubles(void *to, vf64 v, gpud_dtype dtype) {
    if (dtype == GPUD_F64) {
        vf64_store(to, v);
    } else if (dtype == GPUD_I32) {
        vi32_half integers = __builtin_convertvector(v, vi32_half);
        memcpy(to, &integers, sizeof integers);
    } else {
        /* The largest double below 2^63 is 1023 short of INT64_MAX. */
        vf64 clamped = vf64_min(vf64_max(v, vf64_splat(-0x1p63)), vf64_splat(0x1p63 - 1024));
        vi64_store(to, __builtin_convertvector(clamped, vi64) + ((vi64)(v > clamped) & 1023));
    }
}

SIMD_INLINE vf64 mix_doubles(vf64 a, vf64 b, double fraction, gpud_dtype dtype) {
    return dtype == GPUD_F64 ? (1 - fraction) * a + fraction * b : a + fraction * (b - a);
}

SIMD_INLINE int64_t lanes_of(gpud_dtype dtype) {
    return gpud_dtype_bytes(dtype) <= 2 || dtype == GPUD_F32 ? LANES : DOUBLE_LANES;
}

/* One vector of channels, `at` bytes into a pixel. */
SIMD_INLINE_BULKY void blend_vector(const char *const taps[CORNERS], int64_t at, float across,
                                    float down, const struct source *source, char *pixel,
                                    gpud_dtype dtype) {
    const void *a = taps[TOP_LEFT] + at, *b = taps[TOP_RIGHT] + at;
    const void *c = taps[BOTTOM_LEFT] + at, *d = taps[BOTTOM_RIGHT] + at;
    void *to = pixel + at;
    if (dtype == GPUD_U8) {
        vi32 bias = (vi32)vf32_splat(BIAS);
        vf32 values[] = {(vf32)(load_bytes(a) | bias), (vf32)(load_bytes(b) | bias),
                         (vf32)(load_bytes(c) | bias), (vf32)(load_bytes(d) | bias)};
        store_bytes(to,
                    blend_bytes(values, vf32_splat(across), vf32_splat(down), source->rounding));
    } else if (dtype == GPUD_I16 || dtype == GPUD_U16) {
        vf32 values[] = {vf32_load_16(a, dtype), vf32_load_16(b, dtype), vf32_load_16(c, dtype),
                         vf32_load_16(d, dtype)};
        vf32_store_16(to,
                      blend_shorts(values, vf32_splat(across), vf32_splat(down), source->rounding),
                      dtype);
    } else if (dtype == GPUD_F16) {
        vf32 values[] = {vf32_load_half(a), vf32_load_half(b), vf32_load_half(c),
                         vf32_load_half(d)};
        vf32_store_half(to, blend_floats(values, vf32_splat(across), vf32_splat(down)));
    } else if (dtype == GPUD_F32) {
        vf32 values[] = {vf32_load(a), vf32_load(b), vf32_load(c), vf32_load(d)};
        vf32_store(to, blend_floats(values, vf32_splat(across), vf32_splat(down)));
    } else {
        vf64 top = mix_doubles(load_doubles(a, dtype), load_doubles(b, dtype), across, dtype);
        vf64 bottom = mix_doubles(load_doubles(c, dtype), load_doubles(d, dtype), across, dtype);
        vf64 blend = mix_doubles(top, bottom, down, dtype);
        if (dtype != GPUD_F64)
            blend += (vf64)((vi64)vf64_splat(source->wide_rounding) | ((vi64)blend & INT64_MIN));
        store_doubles(to, blend, dtype);
    }
}

/* A pixel's last vector overlaps the one before, or runs past the pixel if it is the only one. */
SIMD_INLINE_BULKY void blend_channels(const struct segment *segment, int64_t begin, int64_t end,
                                      char *to, bool is_inside, gpud_dtype dtype) {
    const struct addresses taps[] = ALL_TAPS(segment, is_inside);
    const struct source source = *segment->source; /* A copy, which no store can alias. */
    int64_t pixel_bytes = source.pixel_bytes;
    int64_t step = lanes_of(dtype) * (int64_t)gpud_dtype_bytes(dtype);
    int64_t last = pixel_bytes > step ? pixel_bytes - step : 0;
    for (int64_t i = begin; i < end; i++, to += pixel_bytes) {
        const char *pixels[] = {address_at(taps[TOP_LEFT], i), address_at(taps[TOP_RIGHT], i),
                                address_at(taps[BOTTOM_LEFT], i),
                                address_at(taps[BOTTOM_RIGHT], i)};
        float across = segment->across[i], down = segment->down[i];
        for (int64_t at = 0; at < last; at += step)
            blend_vector(pixels, at, across, down, &source, to, dtype);
        blend_vector(pixels, last, across, down, &source, to, dtype);
    }
}

DEFINE_SAMPLERS(u8_1, blend_u8_lanes, 1)
DEFINE_SAMPLERS(u8_2, blend_u8_lanes, 2)
DEFINE_SAMPLERS(u8_3, blend_u8_lanes, 3)
DEFINE_SAMPLERS(u8_4, blend_u8_lanes, 4)
DEFINE_SAMPLERS(i16_1, blend_short_lanes, GPUD_I16)
DEFINE_SAMPLERS(u16_1, blend_short_lanes, GPUD_U16)
DEFINE_SAMPLERS(f32_1, blend_f32_lanes, 4)
DEFINE_SAMPLERS(f32_2, blend_f32_blocks, 2)
DEFINE_SAMPLERS(f32_3, blend_f32_blocks, 3)
DEFINE_SAMPLERS(f32_4, blend_f32_blocks, 4)
DEFINE_SAMPLERS(u8_any, blend_channels, GPUD_U8)
DEFINE_SAMPLERS(i16_any, blend_channels, GPUD_I16)
DEFINE_SAMPLERS(u16_any, blend_channels, GPUD_U16)
DEFINE_SAMPLERS(f16_any, blend_channels, GPUD_F16)
DEFINE_SAMPLERS(f32_any, blend_channels, GPUD_F32)
DEFINE_SAMPLERS(f64_any, blend_channels, GPUD_F64)
DEFINE_SAMPLERS(i32_any, blend_channels, GPUD_I32)
DEFINE_SAMPLERS(i64_any, blend_channels, GPUD_I64)

struct samplers ISA_NAME(projective_blenders)(gpud_dtype dtype, int64_t channels) {
    const struct samplers few_u8[] = {SAMPLERS(u8_1, 4), SAMPLERS(u8_2, 4), SAMPLERS(u8_3, 5),
                                      SAMPLERS(u8_4, 4)};
    const struct samplers few_f32[] = {SAMPLERS(f32_1, 4), SAMPLERS(f32_2, 16), SAMPLERS(f32_3, 16),
                                       SAMPLERS(f32_4, 16)};
    int64_t lanes = lanes_of(dtype);
    int64_t reach = (channels > lanes ? channels : lanes) * (int64_t)gpud_dtype_bytes(dtype);
    switch (dtype) {
    case GPUD_U8:
        return channels <= 4 ? few_u8[channels - 1] : SAMPLERS(u8_any, reach);
    case GPUD_F32:
        return channels <= 4 ? few_f32[channels - 1] : SAMPLERS(f32_any, reach);
    case GPUD_I16:
        return channels == 1 ? SAMPLERS(i16_1, 4) : SAMPLERS(i16_any, reach);
    case GPUD_U16:
        return channels == 1 ? SAMPLERS(u16_1, 4) : SAMPLERS(u16_any, reach);
    case GPUD_F16:
        return SAMPLERS(f16_any, reach);
    case GPUD_F64:
        return SAMPLERS(f64_any, reach);
    case GPUD_I32:
        return SAMPLERS(i32_any, reach);
    default:
        return SAMPLERS(i64_any, reach);
    }
}
