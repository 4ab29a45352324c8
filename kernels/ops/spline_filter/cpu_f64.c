/* The prefilter's CPU code for float64 coefficients. */
#define REAL_BYTES 8
#include "kernels/ops/spline_filter/bundles.h"

gpud_status ISA_NAME(spline_filter_f64)(gpud_call *call) {
    return filter_all(call);
}
