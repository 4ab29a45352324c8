/* Runs a job in single precision. */
#define REAL_BYTES 4
#include "kernels/ops/zoom/cpu_groups.h"

gpud_status ISA_NAME(zoom_f32)(gpud_call *call, const struct zoom_job *job) {
    return run_groups(call, job);
}
