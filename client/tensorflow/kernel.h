/* The CPU kernel of GpudRun. A function that takes a TF_Status sets it when it returns false. */
#ifndef GPUD_TENSORFLOW_KERNEL_H
#define GPUD_TENSORFLOW_KERNEL_H

#include <gpud/gpud.h>
#include <stdbool.h>

#include "client/tensorflow/c_api.h"

/* A node of a graph. It never changes, so any number of threads may compute it at once. */
struct node {
    char *op;
    size_t text_count, number_count;
    /* The texts, and then the numbers, which have only their names. Each owns its name. */
    gpud_attr attrs[GPUD_MAX_ATTRS];
};

/* What TensorFlow calls. */
void *node_new(TF_OpKernelConstruction *construction);
void node_compute(void *node, TF_OpKernelContext *context);
void node_free(void *kernel);

/* Starts a request for the daemon that GPUD_SOCKET names now, as gpud.serve() requires. */
gpud_status request_new(gpud_request **request);

/* Counts where a call ran, and reports the first that missed a promised daemon or GPU. */
void record_result(const char *op, const gpud_result *result);

/* Sets `status` to TensorFlow's nearest to `error`, and returns false. */
__attribute__((format(printf, 3, 4))) bool fail(TF_Status *status, gpud_status error,
                                                const char *format, ...);

static inline bool is_ok(const TF_Status *status) {
    return tf.GetCode(status) == TENSORFLOW_OK;
}

#endif
