/* For functions in headers that both C code and CUDA kernels include. */
#ifndef GPUD_COMMON_HOST_DEVICE_H
#define GPUD_COMMON_HOST_DEVICE_H

#ifdef __CUDACC__
#define HOST_DEVICE static __host__ __device__ __forceinline__
#define HOST_DEVICE_CONSTEXPR constexpr HOST_DEVICE
#else
#define HOST_DEVICE static inline
#define HOST_DEVICE_CONSTEXPR HOST_DEVICE
#endif

#endif
