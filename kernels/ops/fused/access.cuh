/* The fused kernels' addresses, loads and stores. */
#ifndef GPUD_FUSED_ACCESS_CUH
#define GPUD_FUSED_ACCESS_CUH

#include "kernels/ops/fused/slots.cuh"

namespace fused {

template <typename W> GPU_INLINE W quotient(W n, const fused_gpu_divider &by) {
    if constexpr (is_wide<W>)
        return __umul64hi(2 * n, by.multiplier) >> (uint32_t)by.shift;
    else
        return __umulhi(2 * n, (W)by.multiplier) >> (uint32_t)by.shift;
}

/* As fused_fold(), but without a division. */
template <typename W, int N> GPU_INLINE void fold(const fused_gpu_axis &axis, W (&at)[N]) {
    using signed_word = std::make_signed_t<W>;
    W last = (W)axis.folded_length - 1;
    EACH(i, N) at[i] = (W)axis.start + (W)axis.step * at[i];
    if ((int)axis.mode == FUSED_EDGE) {
        EACH(i, N) at[i] = (signed_word)at[i] < 0 ? 0 : at[i] < last ? at[i] : last;
        return;
    }
    W period = (W)axis.period.divisor, mirror = period - ((int)axis.mode == FUSED_SYMMETRIC);
    EACH(i, N) {
        W rest = at[i] - quotient(at[i], axis.period) * period;
        at[i] = rest <= last ? rest : mirror - rest;
    }
}

/* Splits each number into its coordinate on the axis, and the rest for the outer axes. */
template <typename W, int N>
GPU_INLINE void split(const fused_gpu_axis &axis, W (&rest)[N], W (&coordinates)[N]) {
    EACH(i, N) {
        W outer = quotient(rest[i], axis.length);
        coordinates[i] = rest[i] - outer * (W)axis.length.divisor;
        rest[i] = outer;
    }
}

/* Adds what the axes from `first` on contribute to each address. */
template <typename W, int N>
GPU_INLINE void locate(const fused_gpu_access &access, uint32_t first, W (&rest)[N], W (&at)[N]) {
    auto axis = (const fused_gpu_axis *)(&access + 1) + first;
#pragma unroll 1
    for (uint32_t left = access.rank - first; left; left--, axis++) {
        W coordinates[N];
        split(*axis, rest, coordinates);
        if ((int)axis->mode != FUSED_PLAIN)
            fold(*axis, coordinates);
        EACH(i, N) at[i] += coordinates[i] * (W)axis->stride;
    }
}

template <typename W> struct addresses {
    void *data;
    values<W> of;
    int count;
    bool is_packed;
};

template <typename W>
GPU_INLINE addresses<W> addresses_of(const fused_gpu_access &access, const place<W> &where) {
    constexpr int size = packet_size<W>;
    addresses<W> found = {access.data,
                          {},
                          where.count,
                          access.spacing == FUSED_GPU_PACKED && where.count % size == 0};
    W(&at)[pass_size<W>] = found.of.at;
    if (access.spacing == FUSED_GPU_SCATTERED) {
        W positions[pass_size<W>];
        EACH(i, pass_size<W>) {
            positions[i] = where.position + where.offset(i);
            at[i] = (W)access.offset;
        }
        locate(access, 0, positions, at);
        return found;
    }
    W positions[packets<W>], starts[packets<W>], along[packets<W>] = {};
    EACH(i, packets<W>) {
        positions[i] = where.position + i * where.gap;
        starts[i] = (W)access.offset + (access.rank ? 0 : positions[i]);
    }
    const auto &inner = *(const fused_gpu_axis *)(&access + 1);
    bool is_folded = access.spacing == FUSED_GPU_FOLDED;
    if (access.rank) {
        if (is_folded)
            split(inner, positions, along);
        locate(access, is_folded, positions, starts);
    }
    if (is_folded) {
        EACH(i, pass_size<W>) at[i] = along[i / size] + i % size;
        fold(inner, at);
        EACH(i, pass_size<W>) at[i] = starts[i / size] + at[i] * (W)access.stride;
    } else {
        EACH(i, pass_size<W>) at[i] = starts[i / size] + i % size * (W)access.stride;
    }
    return found;
}

/* The type that moves this many bytes at once, or as many as one access can. */
template <int BYTES>
using unit = std::conditional_t<
    BYTES == 1, uint8_t,
    std::conditional_t<
        BYTES == 2, uint16_t,
        std::conditional_t<BYTES == 4, uint32_t, std::conditional_t<BYTES == 8, uint2, uint4>>>>;

template <typename T, int N> GPU_INLINE void load_together(const T *from, T (&to)[N]) {
    using U = unit<sizeof to>;
    U units[sizeof to / sizeof(U)];
    EACH(i, sizeof to / sizeof(U)) units[i] = __ldg((const U *)from + i);
    memcpy(to, units, sizeof to);
}

template <typename T, int N> GPU_INLINE void store_together(T *to, const T (&from)[N]) {
    using U = unit<sizeof from>;
    U units[sizeof from / sizeof(U)];
    memcpy(units, from, sizeof from);
    EACH(i, sizeof from / sizeof(U)) __stwb((U *)to + i, units[i]);
}

/* Moves the bits of elements that have PARTS parts of type T, N elements at a time. The parts are
 * in x and y. */
template <bool STORES, typename T, int PARTS, int N, typename W>
GPU_INLINE void move_runs(const addresses<W> &where, values<W> &x, values<W> &y) {
    EACH(run, pass_size<W> / N) {
        if (STORES && run > 0 && run * N >= where.count)
            continue;
        T *memory = (T *)where.data + (size_t)where.of.at[run * N] * PARTS, bits[N * PARTS];
        if constexpr (STORES) {
            EACH(i, N * PARTS) bits[i] = (T)(i % PARTS ? y : x).at[run * N + i / PARTS];
            store_together(memory, bits);
        } else {
            load_together(memory, bits);
            EACH(i, N * PARTS) {
                (i % PARTS ? y : x).at[run * N + i / PARTS] = bits[i];
            }
        }
    }
}

template <bool STORES, typename T, int PARTS, typename W>
GPU_INLINE void move_as(const addresses<W> &where, values<W> &x, slot imaginary) {
    values<W> y = STORES && PARTS == 2 ? imaginary.read<values<W>>() : values<W>{};
    if (where.is_packed)
        move_runs<STORES, T, PARTS, packet_size<W>>(where, x, y);
    else
        move_runs<STORES, T, PARTS, 1>(where, x, y);
    if (!STORES && PARTS == 2)
        imaginary.write(y);
}

template <bool STORES, typename W>
GPU_INLINE void move(const addresses<W> &where, int type, int parts, values<W> &x, slot y) {
    if (type >= FUSED_I16)
        move_as<STORES, uint16_t, 1>(where, x, y);
    else if (type >= FUSED_BOOL)
        move_as<STORES, uint8_t, 1>(where, x, y);
    else if (is_wide<W> && type != FUSED_F32 && type >= FUSED_I64)
        parts == 1 ? move_as<STORES, W, 1>(where, x, y) : move_as<STORES, W, 2>(where, x, y);
    else if (parts == 1)
        move_as<STORES, uint32_t, 1>(where, x, y);
    else
        move_as<STORES, uint32_t, 2>(where, x, y);
}

/* Elements beyond the row repeat the first one's address, so that no load needs a branch. */
template <typename W>
GPU_INLINE void load(addresses<W> where, int type, int parts, values<W> &x, slot y) {
    if (where.count < pass_size<W>) {
        EACH(i, pass_size<W>) where.of.at[i] = i < where.count ? where.of.at[i] : where.of.at[0];
    }
    move<false>(where, type, parts, x, y);
}

/* From the bits of a narrow type, which are the low ones of each word, to its register type. */
template <typename W> GPU_INLINE void widen(int type, values<W> &x) {
    if (type == FUSED_F16) {
        EACH(i, pass_size<W>) x.at[i] = to_word<W>(gpu::widen(gpu::f16{(uint16_t)x.at[i]}));
    } else if (type == FUSED_BF16) {
        EACH(i, pass_size<W>) x.at[i] = (uint32_t)x.at[i] << 16;
    } else if (type == FUSED_BOOL) {
        EACH(i, pass_size<W>) x.at[i] = x.at[i] != 0;
    } else if (type == FUSED_I8 || type == FUSED_I16) {
        int shift = type == FUSED_I8 ? 24 : 16;
        EACH(i, pass_size<W>) x.at[i] = (uint32_t)((int32_t)((uint32_t)x.at[i] << shift) >> shift);
    }
}

/* From float32 to the bits of a 16-bit float. Other types stay as they are. */
template <typename W> GPU_INLINE void narrow(int type, values<W> &x) {
    if (type == FUSED_F16) {
        EACH(i, pass_size<W>) x.at[i] = gpu::narrow<gpu::f16>(from_word<float>(x.at[i])).bits;
    } else if (type == FUSED_BF16) {
        EACH(i, pass_size<W>) x.at[i] = bfloat16_from_float(from_word<float>(x.at[i]));
    }
}

} // namespace fused

#endif
