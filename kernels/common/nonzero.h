/* Reading a tensor of any real dtype as a mask, in which all that matters is what is not zero. */
#ifndef GPUD_COMMON_NONZERO_H
#define GPUD_COMMON_NONZERO_H

#include <gpud/types.h>
#include <stdbool.h>

#include "kernels/common/host_device.h"

/* An element is zero if it has none of the bits of `magnitude`. So -0 is zero, and NaN is not. */
struct mask_source {
    const void *data;
    uint64_t magnitude;
    int64_t bytes; /* Of an element. */
};

HOST_DEVICE bool is_nonzero(struct mask_source source, int64_t index) {
    uint64_t bits = source.bytes == 1   ? ((const uint8_t *)source.data)[index]
                    : source.bytes == 2 ? ((const uint16_t *)source.data)[index]
                    : source.bytes == 4 ? ((const uint32_t *)source.data)[index]
                                        : ((const uint64_t *)source.data)[index];
    return (bits & source.magnitude) != 0;
}

#ifndef __CUDACC__
#include "kernels/common/tensor.h"

#define MASK_DTYPES GPUD_BOOL, INTEGER_DTYPES, GPUD_F16, GPUD_BF16, GPUD_F32, GPUD_F64

static inline struct mask_source mask_source_of(const gpud_tensor *tensor) {
    int64_t bytes = (int64_t)gpud_dtype_bytes(tensor->dtype);
    uint64_t all = UINT64_MAX >> (64 - 8 * bytes);
    return (struct mask_source){tensor->data, dtype_is_float(tensor->dtype) ? all >> 1 : all,
                                bytes};
}

enum { NONZERO_BLOCK = 64 }; /* Compilers vectorise a loop whose length they know. */

#define NONZERO_CONVERT(Element)                                     \
    for (int i = 0; i < NONZERO_BLOCK; i++) {                        \
        Element element = ((const Element *)source.data)[first + i]; \
        copy[i] = (element & (Element)source.magnitude) != 0;        \
    }

/* A block of bytes that are zero where the elements from `first` on are, and after `count` of them.
 * They are the tensor's own, or else those of `copy`. */
static inline const uint8_t *nonzero_block(struct mask_source source, int64_t first, int64_t count,
                                           uint8_t copy[restrict NONZERO_BLOCK]) {
    if (count < NONZERO_BLOCK) {
        __builtin_memset(copy, 0, NONZERO_BLOCK);
        if (source.bytes == 1)
            return __builtin_memcpy(copy, (const uint8_t *)source.data + first, count);
        for (int64_t i = 0; i < count; i++)
            copy[i] = is_nonzero(source, first + i);
    } else if (source.bytes == 1) {
        return (const uint8_t *)source.data + first;
    } else if (source.bytes == 2) {
        NONZERO_CONVERT(uint16_t)
    } else if (source.bytes == 4) {
        NONZERO_CONVERT(uint32_t)
    } else {
        NONZERO_CONVERT(uint64_t)
    }
    return copy;
}
#endif

#endif
