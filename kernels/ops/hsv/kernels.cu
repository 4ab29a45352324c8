/* Pixels straddle 16-byte packets. A tile therefore passes through shared memory: global memory
 * sees consecutive packets from consecutive threads, and each thread computes on three in a row. */
#include "kernels/common/gpu/common.cuh"
#include "kernels/ops/hsv/hsv.h"

namespace hsv {

using gpu::packet;

template <typename R> GPU_INLINE R dot(const R (&weights)[3], R red, R green, R blue) {
    return fma(weights[2], blue, fma(weights[1], green, weights[0] * red));
}

GPU_INLINE double mix(const hsv_job &job, int channel, double red, double green, double blue) {
    return dot(job.matrix.weights[channel], red, green, blue);
}

GPU_INLINE float mix(const hsv_job &job, int channel, float red, float green, float blue) {
    return dot(job.rounded[channel], red, green, blue);
}

/* For f16 and bf16. */
template <typename T> GPU_INLINE T mix(const hsv_job &job, int channel, T red, T green, T blue) {
    return gpu::narrow<T>(mix(job, channel, gpu::widen(red), gpu::widen(green), gpu::widen(blue)));
}

GPU_INLINE uint8_t mix(const hsv_job &job, int channel, uint8_t red, uint8_t green, uint8_t blue) {
    return min(__float2uint_rz(mix(job, channel, (float)red, (float)green, (float)blue)), 255u);
}

GPU_INLINE uint16_t mix(const hsv_job &job, int channel, uint16_t red, uint16_t green,
                        uint16_t blue) {
    return min(__float2uint_rz(mix(job, channel, (float)red, (float)green, (float)blue)), 65535u);
}

template <typename T> GPU_INLINE void adjust_pixel(const hsv_job &job, const T *from, T *to) {
    T red = from[0], green = from[1], blue = from[2];
#pragma unroll
    for (int channel = 0; channel < 3; channel++)
        to[channel] = mix(job, channel, red, green, blue);
}

template <typename T> GPU_INLINE void adjust_packets(const hsv_job &job, uint4 *packets) {
    uint4 bits[3] = {packets[0], packets[1], packets[2]};
    T elements[3 * packet<T>::size];
    memcpy(elements, bits, sizeof bits);
#pragma unroll
    for (int pixel = 0; pixel < packet<T>::size; pixel++)
        adjust_pixel(job, elements + 3 * pixel, elements + 3 * pixel);
    memcpy(bits, elements, sizeof bits);
#pragma unroll
    for (int p = 0; p < 3; p++)
        packets[p] = bits[p];
}

/* Blocks take whole tiles. What is left is less than one, and all threads share it by pixels. */
template <typename T> GPU_INLINE void run(const hsv_job &job) {
    __shared__ uint4 tile[3 * HSV_BLOCK_THREADS];
    constexpr int64_t tile_pixels = HSV_BLOCK_THREADS * packet<T>::size;
    int64_t tiles = job.pixels / tile_pixels;
#pragma unroll 1
    for (int64_t index = blockIdx.x; index < tiles; index += gridDim.x) {
        int64_t first = index * 3 * HSV_BLOCK_THREADS;
#pragma unroll
        for (int p = 0, at = threadIdx.x; p < 3; p++, at += HSV_BLOCK_THREADS)
            tile[at] = __ldg((const uint4 *)job.image + first + at);
        __syncthreads();
        adjust_packets<T>(job, tile + 3 * threadIdx.x);
        __syncthreads();
#pragma unroll
        for (int p = 0, at = threadIdx.x; p < 3; p++, at += HSV_BLOCK_THREADS)
            ((uint4 *)job.output)[first + at] = tile[at];
    }
#pragma unroll 1
    for (int64_t pixel = tiles * tile_pixels + gpu::thread_index(); pixel < job.pixels;
         pixel += gpu::thread_count())
        adjust_pixel(job, (const T *)job.image + 3 * pixel, (T *)job.output + 3 * pixel);
}

#define HSV_KERNEL(name, T)                                                             \
    extern "C" __global__ void __launch_bounds__(HSV_BLOCK_THREADS) name(hsv_job job) { \
        run<T>(job);                                                                    \
    }

HSV_KERNEL(hsv_u8, uint8_t)
HSV_KERNEL(hsv_f16, gpu::f16)
HSV_KERNEL(hsv_u16, uint16_t)
HSV_KERNEL(hsv_bf16, gpu::bf16)
HSV_KERNEL(hsv_f32, float)
HSV_KERNEL(hsv_f64, double)

} // namespace hsv
