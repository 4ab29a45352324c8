/* Loops between doubles and the other dtypes. Wider vectors would do little for them, so they are
 * compiled once rather than for each instruction set. */
#ifndef GPUD_INTERPOLATE_ELEMENTS_H
#define GPUD_INTERPOLATE_ELEMENTS_H

#include <gpud/types.h>

/* Reads `count` elements, each at its offset in bytes from `from`. */
void elements_gather(gpud_dtype dtype, const char *from, const uint32_t *offsets, int64_t count,
                     double *to);

/* Reads `count` consecutive elements. */
void elements_load(gpud_dtype dtype, const char *from, int64_t count, double *to);

/* Writes `count` elements, `stride` elements apart. For an integer dtype each value is in its
 * range, and is truncated. */
void elements_store(gpud_dtype dtype, char *to, int64_t stride, const double *from, int64_t count);

/* The least and the greatest double that an integer dtype holds. */
void elements_range(gpud_dtype dtype, double *least, double *most);

#endif
