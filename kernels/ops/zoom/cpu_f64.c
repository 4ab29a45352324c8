/* Runs a job in double precision. */
#define REAL_BYTES 8
#include "kernels/ops/zoom/cpu_groups.h"

gpud_status ISA_NAME(zoom_f64)(gpud_call *call, const struct zoom_job *job) {
    return run_groups(call, job);
}
