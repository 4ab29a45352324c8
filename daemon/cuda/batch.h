/* One batch on its way through the device: its groups, its stages and the events between them. */
#ifndef GPUD_CUDA_BATCH_H
#define GPUD_CUDA_BATCH_H

#include "daemon/cuda/group.h"

/* The stages of a batch, each with a stream. Large outputs go straight to their clients, so they
 * leave only when the host knows that all went well. By then the next batch's small outputs may be
 * waiting for its kernels, and on one stream the large ones would wait behind them. */
enum stream { STREAM_UPLOAD, STREAM_COMPUTE, STREAM_SMALL_OUTPUTS, STREAM_DOWNLOAD, STREAM_COUNT };

struct batch {
    /* These last as long as the GPU is open, and so does the staging buffers' host memory. */
    struct {
        CUevent start, end;
    } events[STREAM_COUNT];
    CUevent untimed_event;
    struct staging in, out;

    struct submission *submission; /* The executor's. */
    CUevent last_event;            /* Completes with all that has been queued so far. */
    bool overlaps;                 /* Each stage has its own stream. */
    bool is_timed;                 /* By events, and not by the host's clock. */
    bool is_checked;               /* Nothing more will be queued. */
    bool has_stage[STREAM_COUNT];
    enum stream stage; /* The latest. */
    uint64_t started_at;
    struct error error; /* Of a call for the whole batch, or of a chunk. */
    size_t job_count, group_count;
    struct job *jobs[MAX_BATCH_JOBS]; /* Group by group. */
    struct group groups[MAX_BATCH_JOBS];
};

/* Each of these queues all but the large downloads. The first takes the jobs out of their list. */
void batch_start(struct gpu *gpu, struct batch *batch, struct list *jobs, bool overlaps);
void batch_start_chunk(struct gpu *gpu, struct batch *batch, struct job *job, struct chunk chunk);
void batch_start_rerun(struct gpu *gpu, struct batch *batch, struct job *job);

/* Call once, when `last_event` is complete. Returns whether it has queued large downloads, which
 * `last_event` then follows. */
bool batch_check(struct gpu *gpu, struct batch *batch);

/* When all its work is over: appends each job to `done` or to `reruns`. */
void batch_finish(struct gpu *gpu, struct batch *batch, struct list *done, struct list *reruns);

/* The same for a chunk, whose job stays where it is. Returns whether it succeeded. */
bool batch_finish_chunk(struct gpu *gpu, struct batch *batch);

#endif
