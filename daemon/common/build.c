#include "daemon/common/build.h"

#include <stddef.h>

#ifdef GPUD_GPU_COVERAGE
const char *const gpu_coverage = GPUD_GPU_COVERAGE;
#else
const char *const gpu_coverage = NULL;
#endif
