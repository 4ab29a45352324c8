/* A thread finds one median as cpu.c does, with the values that it keeps in registers. */
#include "median.h"

__device__ static void exchange(int32_t &low, int32_t &high) {
    int32_t least = min(low, high);
    high = max(low, high);
    low = least;
}

template <typename T, int SIZE> __device__ static void filter(const median_job &job) {
    constexpr int LAST = SIZE * SIZE / 2 + 1;
    int64_t length = job.width * job.channels, at = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= length)
        return;
    int64_t x = at / job.channels, columns[SIZE];
#pragma unroll
    for (int i = 0; i < SIZE; i++)
        columns[i] = at + (median_clamp(x + i - SIZE / 2, job.width) - x) * job.channels;

    for (int64_t line = blockIdx.y; line < job.lines; line += gridDim.y) {
        int32_t kept[LAST + 1];
#pragma unroll
        for (int tap = 0; tap < SIZE * SIZE; tap++) {
            const T *row =
                (const T *)job.input + median_line_start(&job, line, tap / SIZE - SIZE / 2);
            kept[tap < LAST ? tap : LAST] = median_key(row[columns[tap % SIZE]]);
            if (tap < LAST)
                continue;
#pragma unroll
            for (int i = tap - LAST + 1; i <= LAST; i++)
                exchange(kept[tap - LAST], kept[i]);
#pragma unroll
            for (int i = tap - LAST + 1; i < LAST; i++)
                exchange(kept[i], kept[LAST]);
        }
        ((T *)job.output)[line * length + at] = (T)median_key(kept[LAST - 1]);
    }
}

template <typename T> __device__ static void filter_any_size(const median_job &job) {
    if (job.size == 3)
        filter<T, 3>(job);
    else if (job.size == 5)
        filter<T, 5>(job);
    else
        filter<T, 7>(job);
}

extern "C" __global__ void median_u8(median_job job) {
    filter_any_size<uint8_t>(job);
}

extern "C" __global__ void median_f32(median_job job) {
    filter_any_size<int32_t>(job);
}
