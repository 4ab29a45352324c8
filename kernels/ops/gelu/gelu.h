/* gelu and gelu_grad. A call with two inputs is the gradient's: (gradients, x). */
#ifndef GPUD_GELU_H
#define GPUD_GELU_H

#include "kernels/common/simd/isa.h"

enum { GELU_APPROXIMATE };

enum { GELU_BLOCK_THREADS = 256 };

/* On the GPU a thread takes two 16-byte packets of each input, to keep enough loads in flight. Of
 * halves it takes one, or there would be too few threads. */
#define GELU_THREAD_PACKETS(element_bytes) ((element_bytes) == 2 ? 1 : 2)
#define GELU_BLOCK_ELEMENTS(element_bytes) \
    (GELU_BLOCK_THREADS * GELU_THREAD_PACKETS(element_bytes) * 16 / (element_bytes))

/* The one parameter of every kernel. */
struct gelu_job {
    const void *x;
    const void *gradients; /* NULL for gelu itself. */
    void *output;
    int64_t count;
};

#ifndef __CUDACC__
gpud_callback gelu_reference, gelu_gpu;
ISA_DECLARE(gelu_cpu);
#endif

#endif
