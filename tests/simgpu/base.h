// Small things that every part of the simulator uses.
#ifndef SIMGPU_BASE_H
#define SIMGPU_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The library exports exactly those functions of cuda.h that it defines.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

// These end the process when the host has no memory left for the simulator's bookkeeping.
__attribute__((returns_nonnull)) void *allocate_zeroed(size_t count, size_t size);
// Returns `items`, moved if need be, with the capacity for item number `count`.
__attribute__((returns_nonnull)) void *array_grow(void *items, size_t count, size_t size);

static inline uint64_t round_up(uint64_t value, uint64_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

static inline uint64_t low_bits(unsigned count) {
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

// A bijection in which every bit of the result depends on every bit of `value`.
static inline uint64_t scramble(uint64_t value) {
    value = (value ^ value >> 31) * UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
    return value ^ value >> 32;
}

#endif
