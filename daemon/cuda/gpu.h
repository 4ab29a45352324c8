/* A GPU as a backend. This is all that the rest of the daemon knows of CUDA. One thread uses it. */
#ifndef GPUD_CUDA_GPU_H
#define GPUD_CUDA_GPU_H

#include "runtime/backend.h"

/* What starting a GPU has found so far. */
struct gpu_startup {
    const char *wanted_driver; /* Use this library only; NULL to search. */
    /* Optional. Called before each step that might crash or hang, with `activity` set. */
    void (*announce)(const struct gpu_startup *startup);

    char activity[64];          /* Such as "in cuInit". */
    char driver[MESSAGE_BYTES]; /* The library's path. */
    char name[128];
    char details[MESSAGE_BYTES];
    char cause[MESSAGE_BYTES], fix[MESSAGE_BYTES]; /* After a failure. */
};

/* What this build has GPU code for, in words; NULL if it has none. */
extern const char *const gpu_coverage;

/* Loads the driver and every fatbin, and proves them with a known answer. NULL on failure. */
struct backend *gpu_open(struct gpu_startup *startup);

void gpu_close(struct backend *backend);

/* Why the context can never work again, or NULL. Only a new process recovers from that. */
const char *gpu_fault(const struct backend *backend);

#endif
