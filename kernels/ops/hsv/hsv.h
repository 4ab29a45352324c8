/* adjust_hsv_in_yiq. Every step of it is linear, so the fast code applies one matrix. */
#ifndef GPUD_HSV_H
#define GPUD_HSV_H

#include "kernels/common/simd/isa.h"

enum { HSV_DELTA_HUE, HSV_SCALE_SATURATION, HSV_SCALE_VALUE };

/* On the GPU a thread takes three 16-byte packets, which hold whole pixels of any dtype. */
enum { HSV_BLOCK_THREADS = 256, HSV_BLOCK_BYTES = HSV_BLOCK_THREADS * 3 * 16 };

/* Output channel i is the sum over j of weights[i][j] times input channel j. For integers that is
 * the value before it is clamped and truncated, and for u8 it fits an int32_t. */
struct hsv_matrix {
    double weights[3][3];
};

/* The one parameter of every kernel. */
struct hsv_job {
    const void *image;
    void *output;
    int64_t pixels;
    struct hsv_matrix matrix;
    float rounded[3][3]; /* The same weights, since some GPUs are slow to convert doubles. */
};

#ifndef __CUDACC__
extern const double hsv_yiq_from_rgb[3][3], hsv_rgb_from_yiq[3][3];

static inline double hsv_white(gpud_dtype dtype) {
    return dtype == GPUD_U8 ? UINT8_MAX : dtype == GPUD_U16 ? UINT16_MAX : 1;
}

struct hsv_matrix hsv_matrix_for(const gpud_call *call);

gpud_callback hsv_reference, hsv_gpu;
ISA_DECLARE(hsv_cpu);
#endif

#endif
