/* One copy of each of elements.h's loops for each dtype. */
#include "kernels/ops/interpolate/elements.h"

#include "kernels/common/real_element.h"

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-branch-clone): the arguments are types. */
#define FOR_DTYPE(list, X) \
    switch (dtype) {       \
        list(X);           \
    default:               \
        break;             \
    }

#define GATHER(name, type, least, most)                                     \
    case name:                                                              \
        _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++) to[i] = \
            (double)*(const type *)(from + offsets[i]);                     \
        break;

void elements_gather(gpud_dtype dtype, const char *from, const uint32_t *offsets, int64_t count,
                     double *restrict to) {
    FOR_DTYPE(FOR_REAL_DTYPES, GATHER)
}

#define LOAD(name, type, least, most)                \
    case name:                                       \
        for (int64_t i = 0; i < count; i++)          \
            to[i] = (double)((const type *)from)[i]; \
        break;

void elements_load(gpud_dtype dtype, const char *from, int64_t count, double *restrict to) {
    FOR_DTYPE(FOR_REAL_DTYPES, LOAD)
}

#define STORE(name, type, least, most)                \
    case name:                                        \
        for (int64_t i = 0; i < count; i++)           \
            ((type *)to)[i * stride] = (type)from[i]; \
        break;

void elements_store(gpud_dtype dtype, char *restrict to, int64_t stride, const double *from,
                    int64_t count) {
    FOR_DTYPE(FOR_REAL_DTYPES, STORE)
}

#define RANGE(name, type, low, high) \
    case name:                       \
        *least = (low);              \
        *most = (high);              \
        break;

void elements_range(gpud_dtype dtype, double *least, double *most) {
    FOR_DTYPE(FOR_INTEGER_DTYPES, RANGE)
}
/* NOLINTEND(bugprone-macro-parentheses,bugprone-branch-clone) */
