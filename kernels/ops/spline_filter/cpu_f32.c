/* The prefilter's CPU code for float32 coefficients. */
#define REAL_BYTES 4
#include "kernels/ops/spline_filter/bundles.h"

gpud_status ISA_NAME(spline_filter_f32)(gpud_call *call) {
    return filter_all(call);
}
