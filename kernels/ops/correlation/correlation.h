/* correlation_cost and correlation_cost_grad. A call with three inputs is the gradient's. */
#ifndef GPUD_CORRELATION_H
#define GPUD_CORRELATION_H

#include <stdbool.h>

#include "kernels/common/simd/isa.h"

enum {
    CORRELATION_KERNEL_SIZE,
    CORRELATION_MAX_DISPLACEMENT,
    CORRELATION_STRIDE_1,
    CORRELATION_STRIDE_2,
    CORRELATION_PAD,
    CORRELATION_DATA_FORMAT
};

/* The two axes of an image. */
enum { ALONG_Y, ALONG_X };

/* The strides of a tensor, in elements. The channels of the costs are their displacements. */
struct correlation_layout {
    int64_t image, axis[2], channel;
};

/* A call that `infer` has accepted. A "shift" is a displacement along one axis, counted from 0. */
struct correlation_shape {
    int64_t batch, channels, size[2], outputs[2], shifts;
    int64_t kernel_size, max_displacement, stride_1, stride_2, pad;
    struct correlation_layout features, costs;
};

#ifndef __CUDACC__
struct correlation_shape correlation_shape_of(const gpud_call *call);

/* Makes the outputs zeros and returns true if the inputs have no elements. */
bool correlation_fill_if_empty(gpud_call *call);

gpud_callback correlation_infer, correlation_reference, correlation_grad_reference;
gpud_callback correlation_gpu, correlation_grad_gpu;
ISA_DECLARE(correlation_cpu);
ISA_DECLARE(correlation_grad_cpu);
#endif

#endif
