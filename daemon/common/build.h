/* What this build of the daemon contains. */
#ifndef GPUD_DAEMON_COMMON_BUILD_H
#define GPUD_DAEMON_COMMON_BUILD_H

/* The GPUs that it has code for, in words; NULL if it was built without the CUDA toolkit. */
extern const char *const gpu_coverage;

#endif
