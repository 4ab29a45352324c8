/* The work that the SENSE operators hand to a device, in structs that GPU kernels can take too, and
 * the arithmetic that both devices share. Pointers are the device's, and `dtype` is GPUD_C64 or
 * GPUD_C128, with reals to match.
 *
 * Every shape here has three axes. A 2D image has a middle axis of length 1. */
#ifndef GPUD_SENSE_JOBS_H
#define GPUD_SENSE_JOBS_H

#include <float.h>
#include <gpud/types.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "kernels/common/host_device.h"

enum {
    SENSE_AXES = 3,
    SENSE_THREADS = 256, /* In a GPU's block. */
    SENSE_MOST_PARTS = 1024
};

/* Between one image and what `count` coils see of it. Expanding sets views[c] = maps[c] * image.
 * Combining sets the image to the sum of conj(maps[c]) * views[c], or adds that to it. */
struct sense_coil_job {
    void *image, *views;
    const void *maps;
    gpud_dtype dtype;
    bool adds;
    int64_t count, pixels;
};

/* The same on a GPU, where a view may be a padded grid with the image in its band (see fft.h). */
struct sense_padded_job {
    struct sense_coil_job coils;
    int64_t cells; /* In a view. */
    int32_t shape[SENSE_AXES], padded[SENSE_AXES];
};

/* target[c, p] = source[c, p] * weights[p], for c below `count`. The source may be the target. */
struct sense_weigh_job {
    const void *source, *weights;
    void *target;
    gpud_dtype dtype;
    int64_t count, points;
};

/* Multiplies `count` grids of 2 * `pairs` cells by a spectrum in the form that folding leads to. */
struct sense_filter_job {
    void *grids;
    const void *spectrum;
    int64_t count, pairs, plane;
};

/* The point spread function is t[k] = the sum of weights[p] exp(i k . points[p]), for |k| below the
 * image's shape. Since t[-k] = conj(t[k]), k[0] >= 0 is enough. That half is cut into blocks of the
 * image's shape, one for each choice of signs on the other axes: bit 0 of a block's number is set
 * if k[2] < 0, and bit 1 if k[1] < 0. A block is the adjoint NUFFT of modulated weights. */
struct sense_modulate_job {
    const void *points, *weights; /* Without weights, each is 1. */
    void *target;                 /* [count, points] */
    gpud_dtype dtype;
    int32_t dimensions, first_block, count;
    int32_t shape[SENSE_AXES];
    int64_t point_count;
};

/* The angle, within half a turn, by which a block modulates a point with these coordinates. */
HOST_DEVICE double sense_modulation_turns(const struct sense_modulate_job *job, int block, double z,
                                          double y, double x) {
    const double turns_per_radian = 0.15915494309189533577;
    z *= turns_per_radian, y *= turns_per_radian, x *= turns_per_radian;
    int along_z = job->shape[0] / 2, along_y = job->shape[1] / 2, along_x = job->shape[2] / 2;
    double turns = (z - rint(z)) * along_z + (y - rint(y)) * (block & 2 ? -along_y : along_y) +
                   (x - rint(x)) * (block & 1 ? -along_x : along_x);
    return turns - rint(turns);
}

/* The spectrum of t on the padded grid is real, so an FFT of half the size can find it. With
 * h = padded[0] / 2, a = t[n], b = t[n - h] and n below h on the first axis, folding sets
 *
 *     folded[n] = scale (a + b + i (a - b) exp(-i pi n / h)).
 *
 * Cell m of its FFT then has the spectrum at 2 m as its real part, and at 2 m + 1 as the other. */
struct sense_fold_job {
    const void *blocks;
    void *folded;
    gpud_dtype dtype;
    int32_t shape[SENSE_AXES], padded[SENSE_AXES];
    double scale;
};

/* The frequency of a cell on a padded axis. */
HOST_DEVICE int sense_frequency(int cell, int padded) {
    return 2 * cell < padded ? cell : cell - padded;
}

/* Where t[z, y, x] is in the blocks, for z >= 0, or -1 if it is too far out to be needed. */
HOST_DEVICE int64_t sense_block_index(const int32_t *shape, int z, int y, int x) {
    if (z >= shape[0] || y >= shape[1] || -y >= shape[1] || x >= shape[2] || -x >= shape[2])
        return -1;
    int64_t block = (x < 0) + 2 * (y < 0);
    int row = y < 0 ? y + shape[1] / 2 * 2 : y, column = x < 0 ? x + shape[2] / 2 * 2 : x;
    return ((block * shape[0] + z) * shape[1] + row) * shape[2] + column;
}

/* The convolution is positive only to within its tol. Once the residual is below that, the solver
 * may come to directions in which the error cancels the curvature, and would take arbitrarily long
 * steps there. It then stops with this value, and starts again with two NUFFTs, whose product is
 * never negative. To stop for good would spoil a system that is merely ill-conditioned. */
enum { SENSE_NEEDS_TRANSFORMS = 2 };

/* Conjugate gradients. The scalars stay on the device, so a GPU does not wait for the host. */
struct sense_scalars {
    double first_energy, energy; /* The squared norm of the residual. */
    double scale;                /* Of the direction, relative to the textbook's. */
    double step, ratio;          /* The textbook's alpha / scale, and its beta. */
    double length;               /* The squared norm of the direction. */
    double gain;                 /* The greatest curvature so far, over that length. */
    int64_t iterations;          /* Those that are finished. */
    int64_t has_stopped;         /* 0, 1 or SENSE_NEEDS_TRANSFORMS. */
    int64_t is_within_tol;       /* Whether the residual has ever been well below the job's tol. */
};

/* Each phase is a pass over the vectors. All but the last end with a sum. */
enum sense_phase {
    SENSE_START,   /* solution = 0; direction = residual; the sum is |residual|^2. */
    SENSE_MEASURE, /* change += damping direction; the sum is Re(conj(direction) change). */
    SENSE_ADVANCE, /* solution += step direction; residual -= step change; the sum as at first. */
    SENSE_TURN     /* direction = scale residual + ratio direction. */
};

struct sense_solver_job {
    void *solution, *residual, *direction, *change;
    void *history; /* The relative residual after each iteration. */
    struct sense_scalars *scalars;
    double *sums; /* One for each part. */
    gpud_dtype dtype;
    enum sense_phase phase;
    int64_t reals, parts; /* In a vector. */
    int64_t iterations;
    double damping, rtol;
    double tol; /* The convolution's, or 0 if there is none or rounding outweighs it. */
};

/* A residual or a curvature this far below the largest is rounding error. Steps that followed it
 * would fill the image with whatever the scan does not see, so the solver stops there. */
HOST_DEVICE double sense_rounding(gpud_dtype dtype) {
    return 4 * (dtype == GPUD_C64 ? FLT_EPSILON : DBL_EPSILON);
}

/* A power of two that brings the elements of a residual with this energy near 1. A^H W A multiplies
 * the direction by the square of the maps' size, which would otherwise leave the range of floats.
 */
HOST_DEVICE double sense_direction_scale(double energy, int64_t reals) {
    double scale = fmin(fmax(sqrt((double)reals / energy), 0x1p-100), 0x1p100);
    uint64_t bits;
    memcpy(&bits, &scale, sizeof bits);
    bits = bits >> 52 << 52;
    memcpy(&scale, &bits, sizeof scale);
    return scale;
}

/* Takes a phase's sum into the scalars. Comparisons let NaN through, so that it reaches the image
 * instead of stopping the solver at zero. */
HOST_DEVICE void sense_take_sum(const struct sense_solver_job *job, double sum) {
    struct sense_scalars s = {sum, sum, 0, 0, 0, 0, 0, 0, sum == 0, 0};
    if (job->phase == SENSE_START) {
        s.scale = sense_direction_scale(sum, job->reals);
        s.length = s.scale * s.scale * sum;
    } else {
        s = *job->scalars;
        if (s.has_stopped)
            return;
    }
    int64_t first = s.iterations;
    if (job->phase == SENSE_MEASURE) {
        s.gain = fmax(s.gain, sum / s.length);
        s.has_stopped = sum <= sense_rounding(job->dtype) * s.gain * s.length && sum < INFINITY;
        if (s.is_within_tol && sum < job->tol / 2 * s.gain * s.length)
            s.has_stopped = SENSE_NEEDS_TRANSFORMS;
        s.step = s.has_stopped ? 0 : s.energy * s.scale / sum;
    } else if (job->phase == SENSE_ADVANCE) {
        s.ratio = sum / s.energy;
        s.energy = sum;
        s.length = s.scale * s.scale * sum + s.ratio * s.ratio * s.length;
        s.has_stopped = sum <= job->rtol * job->rtol * s.first_energy && sum < INFINITY;
        s.is_within_tol |= 16 * sum < job->tol * job->tol * s.first_energy;
        s.iterations++;
    }
    *job->scalars = s;

    double relative = s.first_energy == 0 ? 0 : sqrt(s.energy / s.first_energy);
    int64_t end = s.has_stopped == 1 ? job->iterations : s.iterations;
#ifdef __CUDACC__
#pragma unroll 1
#endif
    for (int64_t i = first; i < end; i++) {
        if (job->dtype == GPUD_C64)
            ((float *)job->history)[i] = (float)relative;
        else
            ((double *)job->history)[i] = relative;
    }
}

#endif
