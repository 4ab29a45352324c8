/* One kernel for all the conversions of conversions.h. Every thread takes the same branch. */
#include "kernels/common/conversions.h"
#include "kernels/common/gpu/common.cuh"

GPU_INLINE float half_to_float(uint16_t bits) {
    return gpu::widen(gpu::f16{bits});
}

GPU_INLINE uint16_t half_from_float(float value) {
    return gpu::narrow<gpu::f16>(value).bits;
}

#define CONVERT_IF(from_type, From, to_type, To, result)                         \
    if (job.from_dtype == from_type && job.to_dtype == to_type) {                \
        _Pragma("unroll 1") for (int64_t i = gpu::thread_index(); i < job.count; \
                                 i += gpu::thread_count()) {                     \
            From x = ((const From *)job.from)[i];                                \
            ((To *)job.to)[i] = (To)(result);                                    \
        }                                                                        \
        return;                                                                  \
    }

extern "C" __global__ void __launch_bounds__(CONVERSION_THREADS) convert_elements(conversion job) {
    CONVERSIONS(CONVERT_IF)
}
