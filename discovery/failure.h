/* What happened to a worker that did not start: the symptom, before anyone has diagnosed it. */
#ifndef GPUD_DISCOVERY_FAILURE_H
#define GPUD_DISCOVERY_FAILURE_H

#include "base/error.h"

/* In order: a driver that fails at a later step is nearer to working. */
enum start_step {
    STEP_WORKER, /* No driver is involved yet. */
    STEP_LOAD,
    STEP_SYMBOLS,
    STEP_INIT,
    STEP_CHOOSE,
    STEP_CONTEXT,
    STEP_MODULE,
    STEP_KERNEL,
};

enum failure_kind {
    FAILURE_REPORTED,
    FAILURE_CRASH,
    FAILURE_TIMEOUT,
    FAILURE_NO_PROCESS,
    FAILURE_STUCK,
};

struct failure {
    enum failure_kind kind;
    enum start_step step;
    int result;                       /* The driver's CUresult, if it gave one. */
    int compute_mode;                 /* The GPU's CUcomputemode. */
    int cuda_version, needed_version; /* The driver's and this build's, like 12040; 0 if unknown. */
    char words[MESSAGE_BYTES];        /* Such as "cuInit gave CUDA_ERROR_NO_DEVICE (100)". */
};

#endif
