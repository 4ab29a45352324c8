/* One batch on its way through the device. */
#ifndef GPUD_CUDA_FLIGHT_H
#define GPUD_CUDA_FLIGHT_H

#include "daemon/cuda/group.h"

/* The stages of a batch, each with a stream. Large outputs go straight to their clients, so they
 * leave only when the host knows that all went well. By then the next batch's bundle may be
 * waiting for its kernels, and on one stream they would wait behind it. */
enum stream { STREAM_UPLOAD, STREAM_COMPUTE, STREAM_BUNDLE, STREAM_DOWNLOAD, STREAM_COUNT };

struct flight {
    /* These last as long as the GPU is open, and so does the bundles' host memory. */
    struct {
        CUevent start, end;
    } events[STREAM_COUNT];
    struct bundle in, out;

    bool overlaps;
    bool is_broken; /* A call for the whole batch has failed, and all its work is over. */
    bool has_stage[STREAM_COUNT];
    enum stream last_stage;
    size_t job_count, group_count;
    struct job *jobs[MAX_BATCH_JOBS]; /* Group by group. */
    struct group groups[MAX_BATCH_JOBS];
};

/* Queues all but the large downloads. */
void flight_start(struct gpu *gpu, struct flight *flight, struct list *jobs, bool overlaps);

/* Completes with all that has been queued so far. */
static inline CUevent flight_event(const struct flight *flight) {
    return flight->events[flight->last_stage].end;
}

/* Call when that event is complete. Returns false if it has queued more. Else it moves each job to
 * `done`, or to `again` if the job is to be run by itself. */
bool flight_advance(struct gpu *gpu, struct flight *flight, struct list *done, struct list *again);

#endif
