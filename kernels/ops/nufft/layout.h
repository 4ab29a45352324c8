/* The fine grid and the kernel that a transform uses, and the tables that follow from them. */
#ifndef GPUD_NUFFT_LAYOUT_H
#define GPUD_NUFFT_LAYOUT_H

#include <gpud/pack.h>

#include "kernels/ops/nufft/jobs.h"

enum nufft_kernel_kind {
    NUFFT_SEMICIRCLE, /* The exponential of a semicircle, as interp and spread define it. */
    NUFFT_PROLATE     /* The prolate spheroidal wave function of order 0. */
};

struct nufft_kernel {
    enum nufft_kernel_kind kind;
    int width;
    double oversampling; /* What a prolate kernel is shaped for. */
};

/* It has no padding and unused entries are zero, so it can be a plan's key.
 *
 * On an axis of `fine` cells, coordinate x lies at u = fine * frac(x / 2 pi + origin). It touches
 * `width` cells, modulo `fine`, from first = ceil(u - width / 2), with weights that are polynomials
 * in t = 2 (first - (u - width / 2)) - 1, which is in [-1, 1). */
struct nufft_layout {
    gpud_dtype dtype;
    int rank;                   /* From 1. Axes with one mode are left out. */
    int column[NUFFT_MAX_RANK]; /* The coordinate that belongs to each axis. */
    int has_fft;                /* If not, `fine` equals `modes` and is the caller's grid. */
    int64_t modes[NUFFT_MAX_RANK], fine[NUFFT_MAX_RANK];
    struct nufft_kernel kernel;
};

static inline double nufft_origin(const struct nufft_layout *layout) {
    return layout->has_fft ? 0 : 0.5;
}

/* The weight of cell first + tap is the sum of coefficients[power][tap] t^power. That of tap
 * width - 1 - tap is the same in -t. */
struct nufft_polynomials {
    int degree;
    double coefficients[NUFFT_MAX_DEGREE + 1][NUFFT_MAX_WIDTH];
};

struct nufft_tables {
    struct nufft_polynomials polynomials;
    /* With an FFT: device arrays of reals. Frequency k is multiplied by entry |k|. */
    const void *corrections[NUFFT_MAX_RANK];
};

/* What a device's steps take, in any one unit. */
struct nufft_costs {
    double (*point)(gpud_dtype dtype, int rank, int width); /* Spreading or interpolating one. */
    double fft;                                             /* A multiple of fft_cost(). */
    double cell;                                            /* Other work on one fine cell. */
    double term;                                            /* One term of a direct sum. */
    double setup;                                           /* Any transform through a grid. */
    int least_widths; /* A fine axis is at least this many kernels long: 1 or 2. */
    double thrift;    /* The part of the time that shrinking a large grid may add. */
    /* Optional: all the points of a line that has more of them than cells, in place of `point`. */
    double (*dense_line)(int64_t points, int64_t cells, int width);
};

/* What a layout is chosen for. Nothing about the batch is here, so results cannot depend on it. */
struct nufft_demand {
    gpud_dtype dtype;
    int dimensions;
    int64_t modes[NUFFT_MAX_RANK], points;
    double tol;
};

/* The width of the kernel of interp and spread. */
int nufft_gridding_width(gpud_dtype dtype, double tol);

void nufft_gridding_layout(const struct nufft_demand *demand, struct nufft_kernel kernel,
                           struct nufft_layout *layout);

/* The narrowest prolate kernel that meets `tol` at this oversampling. Returns false if none does,
 * or if correcting for it would magnify rounding errors beyond `tol`; *kernel is then the best. */
bool nufft_choose_kernel(gpud_dtype dtype, int rank, double tol, double oversampling,
                         struct nufft_kernel *kernel);

/* By how much correcting for a prolate kernel magnifies noise at the edge of one axis's band. */
double nufft_kernel_gain(const struct nufft_kernel *kernel);

/* Picks the cheapest layout with an FFT and returns its cost, which is infinite for one mode. */
double nufft_choose_layout(const struct nufft_demand *demand, const struct nufft_costs *costs,
                           struct nufft_layout *layout);

void nufft_fit_polynomials(const struct nufft_kernel *kernel, gpud_dtype dtype,
                           struct nufft_polynomials *polynomials);

/* For a prolate kernel, up to the edge of the band that it is shaped for. */
void nufft_fit_spectrum(const struct nufft_kernel *kernel, struct nufft_spectrum *spectrum);

/* Finds the layout's tables in the plan cache. */
gpud_status nufft_find_tables(gpud_call *call, const struct nufft_layout *layout,
                              const struct nufft_tables **tables);

#endif
