/* The steps that a device provides. nufft_run() builds every operator of the family from them. */
#ifndef GPUD_NUFFT_DEVICE_H
#define GPUD_NUFFT_DEVICE_H

#include "kernels/ops/fft/fft.h"
#include "kernels/ops/nufft/layout.h"

/* Type 1 or 2, or without an FFT spread or interp, for a whole batch. Nothing in it is empty. */
struct nufft_transform {
    const struct nufft_layout *layout;
    const struct nufft_tables *tables;
    const void *sorted; /* From the device's `sort`, for this layout and the batch's sets. */
    const struct nufft_batch *batch;
    const void *source;
    void *target;
    int64_t count; /* Of points in a set. */
    int sign;
    bool spreads; /* Type 1: from points to the grid. */
    double tol;
};

/* The slots before NUFFT_VALUES_SLOT are the device's, and the others type 3's. */
enum { NUFFT_VALUES_SLOT = 4, NUFFT_GRID_SLOT, NUFFT_SCRATCH_SLOTS };
enum { NUFFT_KEPT_FFTS = 8 };

/* One call. It may apply many transforms, so it keeps their scratch for the next. */
struct nufft_run {
    gpud_call *call;
    const struct nufft_device *device;
    struct {
        void *memory;
        size_t bytes;
    } slots[NUFFT_SCRATCH_SLOTS];
    struct nufft_kept_fft {
        struct fft_grid grid;
        int64_t count;
        enum fft_use use;
        struct fft fft;
    } ffts[NUFFT_KEPT_FFTS];
    int64_t fft_count;
};

/* Like host->scratch, but it may return the memory that this slot had before. */
void *nufft_scratch(struct nufft_run *run, int slot, size_t bytes);

/* Like fft_prepare(), but it may return an earlier one. NULL is a failure. */
const struct fft *nufft_prepare_fft(struct nufft_run *run, const struct fft_grid *grid,
                                    int64_t count, enum fft_use use);

/* No step is given a job without elements. jobs.h says what they compute. */
struct nufft_device {
    struct nufft_costs costs;
    int64_t round_bytes; /* On a GPU: the scratch of a round, unless one transform needs more. */

    /* Raises bad coordinates. Unless `extents` is NULL, it also writes the least and the greatest
     * coordinate there, as [sets, dimensions, 2] in host memory. */
    gpud_status (*survey)(gpud_call *call, const struct nufft_points *points, double *extents);

    /* Runs in a plan builder, on points that nobody else can write. Raises bad coordinates, those
     * of columns that the layout leaves out too, and keeps what `apply` needs in plan memory. */
    gpud_status (*sort)(gpud_call *call, const struct nufft_points *points,
                        const struct nufft_layout *layout, const void **sorted);

    gpud_status (*apply)(struct nufft_run *run, const struct nufft_transform *transform);
    gpud_status (*direct)(gpud_call *call, const struct nufft_direct_job *job);
    gpud_status (*rescale)(gpud_call *call, const struct nufft_rescale_job *job);
    gpud_status (*multiply)(gpud_call *call, const struct nufft_multiply_job *job);
    gpud_status (*weigh)(gpud_call *call, const struct nufft_weigh_job *job);
    gpud_status (*sum)(gpud_call *call, const struct nufft_sum_job *job);
    gpud_status (*slope)(gpud_call *call, const struct nufft_slope_job *job);
    gpud_status (*widen)(gpud_call *call, const struct nufft_widen_job *job);
};

enum nufft_operator { NUFFT_NUFFT, NUFFT_INTERP, NUFFT_SPREAD, NUFFT_TYPE3, NUFFT_GRAD };

gpud_status nufft_run(gpud_call *call, enum nufft_operator op, const struct nufft_device *device);

#endif
