/* Elements of any dtype, in kernels that are compiled once for all of them. Every thread takes the
 * same branch on the dtype. */
#ifndef GPUD_FILTER_ELEMENTS_CUH
#define GPUD_FILTER_ELEMENTS_CUH

#include "kernels/common/gpu/common.cuh"
#include "kernels/ops/filter/filter.h"

namespace filter {

GPU_INLINE uint32_t bits_of(gpud_dtype dtype) {
    return dtype >> 8 & 0xff;
}

/* DLPack's codes are in a dtype's low byte. */
GPU_INLINE bool is_signed(gpud_dtype dtype) {
    return (dtype & 0xff) == (GPUD_I32 & 0xff);
}

GPU_INLINE bool is_float(gpud_dtype dtype) {
    return (dtype & 0xff) == (GPUD_F32 & 0xff);
}

/* An element in the low bytes. */
GPU_INLINE uint64_t load_bits(const void *data, gpud_dtype dtype, int64_t index) {
    if (bits_of(dtype) == 32)
        return __ldg((const uint32_t *)data + index);
    if (bits_of(dtype) == 8)
        return __ldg((const uint8_t *)data + index);
    if (bits_of(dtype) == 16)
        return __ldg((const uint16_t *)data + index);
    return __ldg((const unsigned long long *)data + index);
}

GPU_INLINE void store_bits(void *data, gpud_dtype dtype, int64_t index, uint64_t bits) {
    if (bits_of(dtype) == 32)
        ((uint32_t *)data)[index] = (uint32_t)bits;
    else if (bits_of(dtype) == 8)
        ((uint8_t *)data)[index] = (uint8_t)bits;
    else if (bits_of(dtype) == 16)
        ((uint16_t *)data)[index] = (uint16_t)bits;
    else
        ((uint64_t *)data)[index] = bits;
}

GPU_INLINE double load_double(const void *data, gpud_dtype dtype, int64_t index) {
    uint64_t bits = load_bits(data, dtype, index);
    if (is_float(dtype))
        return dtype == GPUD_F32 ? __uint_as_float((uint32_t)bits) : __longlong_as_double(bits);
    uint32_t unused = 64 - bits_of(dtype);
    if (is_signed(dtype))
        return (double)((int64_t)(bits << unused) >> unused);
    return (double)(dtype == GPUD_BOOL ? bits != 0 : bits);
}

/* Turns elements into keys and back, such that the least key is that of the wanted minimum or
 * maximum. A key has as many bits as an element, and NaN has the key 0. */
struct ordering {
    uint64_t all, sign; /* An element's bits, and the highest of them. */
    uint64_t flipped, flipped_if_negative;
    uint64_t infinity; /* Any greater magnitude is NaN. */

    GPU_INLINE ordering(gpud_dtype dtype, filter_kind kind) {
        all = ~0ull >> (64 - bits_of(dtype));
        sign = all ^ all >> 1;
        flipped =
            (is_float(dtype) || is_signed(dtype) ? sign : 0) ^ (kind == FILTER_MAXIMUM ? all : 0);
        flipped_if_negative = is_float(dtype) ? all >> 1 : 0;
        infinity = dtype == GPUD_F32 ? 0x7f800000 : dtype == GPUD_F64 ? 0x7ffull << 52 : all;
    }

    GPU_INLINE uint64_t key(uint64_t bits) const {
        if ((bits & ~sign) > infinity)
            return 0;
        return bits ^ flipped ^ (bits & sign ? flipped_if_negative : 0);
    }

    GPU_INLINE uint64_t element(uint64_t key) const {
        uint64_t bits = key ^ flipped;
        return bits ^ (bits & sign ? flipped_if_negative : 0);
    }
};

} // namespace filter

#endif
