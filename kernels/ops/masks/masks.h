/* label_regions and binary_morphology. The fast code of both packs a mask into rows of bits. */
#ifndef GPUD_MASKS_H
#define GPUD_MASKS_H

#include "kernels/common/nonzero.h"
#include "kernels/common/simd/isa.h"

/* The positions of inputs and attributes, and the choices of `operation`. */
enum { MASKS_INPUT, MASKS_STRUCTURE, MASKS_MASK };
enum { MORPHOLOGY_OPERATION, MORPHOLOGY_ITERATIONS, MORPHOLOGY_BORDER, MORPHOLOGY_ORIGINS };
enum { MORPHOLOGY_DILATION, MORPHOLOGY_EROSION, MORPHOLOGY_FILL_HOLES };

enum {
    OUTER_AXES = 4,
    ROW_AXIS = OUTER_AXES,
    WORD_BITS = 64,
    MAX_NEIGHBOURS = 40, /* Half of the 3^4 - 1 rows around a row. */
    MAX_WITNESSES = 2,
    MAX_LABELLED = INT32_MAX - 1 /* Elements in one call. Runs and labels then fit 31 bits. */
};

/* A tensor as rows of words, bit 0 first. Adjacent axes on which the structure has length 1 are
 * merged, and axes of length 1 come first if there are too few. */
struct mask_layout {
    int64_t lengths[OUTER_AXES + 1];
    int32_t extents[OUTER_AXES + 1], centres[OUTER_AXES + 1]; /* Of the structure. */
    int64_t step;  /* The bits from one place on the row's axis to the next: its channels. */
    int64_t width; /* The bits of a row that hold elements. */
    int64_t reach; /* At least this many more follow them, and hold the border's value. */
    int64_t pitch, rows, words;
};

/* A stretch of a row of the structure, as the offsets of the elements that an output looks at.
 * Spans with the same `first` and `last` form a group, which ends before the span `group_end`. */
struct span {
    int32_t offsets[OUTER_AXES];
    int32_t first, last, group_end;
};

/* A row's `edges` have bit 2 a if it is first on outer axis a, bit 2 a + 1 if it is last, and
 * always EVERY_ROW. Anything with `edges` of its own is missing for rows that share one of them. */
enum { EVERY_ROW = 1 << 2 * OUTER_AXES };

/* Where both of these earlier rows are set, they already connect a row to its neighbour. */
struct witness {
    int64_t near, far; /* Offsets in words. */
    uint32_t edges;
};

enum { TAP_LEFT = 1, TAP_SAME = 2, TAP_RIGHT = 4 };

/* An earlier row that a row is connected to. */
struct neighbour {
    int64_t offset; /* In words. */
    uint32_t edges, taps;
    struct witness witnesses[MAX_WITNESSES];
};

/* A symmetric structure that reaches no further than the adjacent elements. */
struct connectivity {
    uint64_t joins;   /* All ones if adjacent elements of a row are connected, or else 0. */
    int64_t reach;    /* The most words from a row back to a neighbour. */
    uint32_t edges;   /* Those that the structure crosses. */
    int32_t count;    /* Of neighbours. */
    bool is_sideways; /* Whether it crosses the ends of rows. */
    struct neighbour neighbours[MAX_NEIGHBOURS];
};

/* What the fast code knows of a call. It either finds connected regions, or dilates by spans. */
struct mask_plan {
    struct mask_layout layout;
    bool is_by_regions;
    struct connectivity connectivity;
    int32_t span_count;
    const struct span *spans; /* On the call's device. */
    const struct connectivity *connectivity_on_device;
};

/* Packs a tensor into words. A source without data counts as zeros. */
struct packing {
    struct mask_source source;
    uint64_t *bits;
    uint64_t flip, padding; /* Each is all ones or 0. */
};

/* Every operation is a repeated dilation of a state, in which only some elements may change.
 * Erosion dilates the complement, and filling holes dilates the border through the background. */
struct morphology {
    struct packing state, changeable;
    uint64_t border, flip_output; /* Each is all ones or 0. */
    int64_t steps;
    bool is_masked;   /* Otherwise every element may change. */
    bool must_settle; /* Then the call is refused if the last step still changes something. */
};

HOST_DEVICE uint64_t ones_if(bool condition) {
    return condition ? UINT64_MAX : 0;
}

/* The bits that hold elements in the word at `column` of a row. */
HOST_DEVICE uint64_t element_bits(int64_t width, int64_t column) {
    int64_t count = width - column * WORD_BITS;
    return count >= WORD_BITS ? UINT64_MAX : count > 0 ? (UINT64_C(1) << count) - 1 : 0;
}

#ifndef __CUDACC__
/* Returns false if there are too many axes. A layout for regions has a step of 1 and no reach. */
bool mask_layout_of(const gpud_call *call, const gpud_arg *origins, bool is_by_regions,
                    struct mask_layout *layout);

/* The index on `axis` of the structure's element that lies on the output. `origins` may be NULL. */
static inline int64_t centre_of(const gpud_call *call, const gpud_arg *origins, uint32_t axis) {
    return call->inputs[MASKS_STRUCTURE].shape[axis] / 2 +
           (origins && origins->count ? origins->ints[axis] : 0);
}

/* The input must have elements. */
gpud_status label_plan(gpud_call *call, const struct mask_plan **plan);
gpud_status morphology_plan(gpud_call *call, const struct mask_plan **plan);

/* Leaves the packings' `bits` and `padding` to the caller. */
struct morphology morphology_of(const gpud_call *call);
gpud_status refuse_unsettled(gpud_call *call, const struct morphology *morphology);

gpud_callback label_reference, label_gpu, morphology_reference, morphology_gpu;
ISA_DECLARE(label_cpu);
ISA_DECLARE(morphology_cpu);
#endif

#endif
