/* What the files of footprint_filter share. The fast code first extends the input beyond its edges,
 * into a padded copy in which each element of the footprint is one offset for all results. */
#ifndef GPUD_FILTER_FOOTPRINT_H
#define GPUD_FILTER_FOOTPRINT_H

#include "kernels/ops/filter/filter.h"

enum { FOOTPRINT_X, FOOTPRINT_MASK }; /* The inputs' positions, and then the attributes'. */
enum { FOOTPRINT_KIND, FOOTPRINT_ORIGINS, FOOTPRINT_MODE, FOOTPRINT_CVAL };

/* Neighbouring axes on which the footprint has length 1 are merged, and leading ones are added to
 * make this many. */
enum { FOOTPRINT_RANK = 7 };

struct footprint_job {
    const void *x;
    const uint8_t *mask;
    void *output;
    void *padded;
    int64_t *offsets;
    int64_t lengths[FOOTPRINT_RANK], sizes[FOOTPRINT_RANK], before[FOOTPRINT_RANK];
    int64_t count, mask_count, padded_count;
    /* Elements, in the low bytes. The neutral one changes no minimum or maximum. */
    uint64_t cval_bits, neutral_bits;
    gpud_dtype dtype;
    enum filter_kind kind;
    enum edge_mode mode;
};

HOST_DEVICE int64_t footprint_padded_length(const struct footprint_job *job, int axis) {
    return job->lengths[axis] + job->sizes[axis] - 1;
}

/* The offset in the padded copy of element `index` of a tensor of this shape. That is `lengths` for
 * the corner of a result's window, and `sizes` for an element of the footprint. */
HOST_DEVICE int64_t footprint_offset(const struct footprint_job *job, const int64_t *shape,
                                     int64_t index) {
    int64_t offset = 0, stride = 1;
    for (int axis = FOOTPRINT_RANK - 1; axis >= 0; axis--) {
        if (shape[axis] > 1) {
            offset += index % shape[axis] * stride;
            index /= shape[axis];
        }
        stride *= footprint_padded_length(job, axis);
    }
    return offset;
}

/* The index in x of what stands at `index` in the padded copy, or EDGE_OUTSIDE. Both count blocks
 * that span the axes from `rank` on. */
HOST_DEVICE int64_t footprint_source(const struct footprint_job *job, int rank, int64_t index) {
    int64_t source = 0, stride = 1;
    bool is_outside = false;
    for (int axis = rank - 1; axis >= 0; axis--) {
        int64_t length = footprint_padded_length(job, axis);
        if (length == 1)
            continue;
        int64_t place =
            edge_index(job->mode, index % length - job->before[axis], job->lengths[axis]);
        is_outside |= place == EDGE_OUTSIDE;
        source += place * stride;
        stride *= job->lengths[axis];
        index /= length;
    }
    return is_outside ? (int64_t)EDGE_OUTSIDE : source;
}

#ifndef __CUDACC__
/* Leaves `padded` and `offsets` NULL. */
struct footprint_job footprint_job_of(const gpud_call *call);

/* Allocates those two. */
gpud_status footprint_allocate(gpud_call *call, struct footprint_job *job);

gpud_callback footprint_filter_reference, footprint_filter_gpu;
ISA_DECLARE(footprint_filter_cpu);
#endif

#endif
