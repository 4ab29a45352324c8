/* What the filters' CPU files share, within one instruction set. */
#ifndef GPUD_FILTER_CPU_H
#define GPUD_FILTER_CPU_H

#include "kernels/common/simd/simd.h"
#include "kernels/common/stop.h"
#include "kernels/ops/filter/filter.h"

/* Converts or copies `count` elements. */
typedef void filter_converter(void *restrict to, const void *restrict from, int64_t count);

/* to[i] is the sum, minimum or maximum of a[i] and b[i]. `to` overlaps neither, or else is `a`. */
typedef void filter_combiner(void *to, const void *a, const void *b, int64_t count);

filter_converter *ISA_NAME(filter_copier)(gpud_dtype dtype);
filter_converter *ISA_NAME(filter_to_doubles)(gpud_dtype dtype);
filter_converter *ISA_NAME(filter_from_doubles)(gpud_dtype dtype);

/* For FILTER_MEAN it adds doubles, whatever the dtype. */
filter_combiner *ISA_NAME(filter_combiner_for)(enum filter_kind kind, gpud_dtype dtype);

/* Runs a float32 correlation with symmetric weights in one sweep, and sets *status. Returns false,
 * having done nothing, if the call is not of a form that suits it. */
bool ISA_NAME(filter_smooth)(gpud_call *call, gpud_status *status);

/* memcpy, without a call for the few bytes that a tensor's last axis often has. */
SIMD_INLINE void copy_bytes(void *to, const void *from, int64_t bytes) {
    if (bytes == 8)
        memcpy(to, from, 8);
    else if (bytes == 4)
        memcpy(to, from, 4);
    else if (bytes == 2)
        memcpy(to, from, 2);
    else if (bytes == 1)
        memcpy(to, from, 1);
    else
        memcpy(to, from, (size_t)bytes);
}

/* Repeats an element of `bytes` bytes. */
static inline void fill_elements(char *to, const void *element, int64_t bytes, int64_t count) {
    copy_bytes(to, element, bytes);
    for (int64_t done = bytes; done < count * bytes; done *= 2)
        copy_bytes(to + done, to, filter_min(done, count * bytes - done));
}

#endif
