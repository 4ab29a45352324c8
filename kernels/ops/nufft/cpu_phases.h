/* The steps that need sines and cosines: direct sums, and the factors of type 3. All in double. */
#ifndef GPUD_NUFFT_CPU_PHASES_H
#define GPUD_NUFFT_CPU_PHASES_H

#include <math.h>

#include "kernels/common/stop.h"
#include "kernels/ops/nufft/cpu_real.h"

struct phasors {
    vf64 re, im;
};

/* exp(2 pi i turns), by squaring the Taylor series at half the angle. */
SIMD_INLINE struct phasors phasors_at(vf64 turns) {
    enum { TERMS = REAL_BITS == 32 ? 7 : 11 };
    double factorial = 1;
#pragma GCC unroll 32
    for (int n = 2; n < 2 * TERMS; n++)
        factorial *= n;
    vf64 half = part_turn(turns) * M_PI, square = -half * half;
    vf64 sine = vf64_splat(1 / factorial), cosine = vf64_splat((2 * TERMS - 1) / factorial);
#pragma GCC unroll 16
    for (int n = 2 * TERMS - 3; n > 0; n -= 2) {
        factorial /= (n + 2) * (n + 1);
        sine = vf64_fma(sine, square, vf64_splat(1 / factorial));
        cosine = vf64_fma(cosine, square, vf64_splat(n / factorial));
    }
    sine *= half;
    return (struct phasors){(cosine - sine) * (cosine + sine), 2 * sine * cosine};
}

static void store_phasors(cell *to, struct phasors phasors, int64_t count) {
    for (int lane = 0; lane < count; lane++)
        to[lane] = (cell){(real)phasors.re[lane], (real)phasors.im[lane]};
}

/* Short sums of sums round less than one long one. */
enum { DIRECT_BLOCK = 256 };

/* The coordinates of `count` entries of a side, with an axis every `step` doubles. */
static void read_side(const struct nufft_direct_job *job, const struct nufft_side *side,
                      int64_t transform, int64_t first, int64_t count, double *coordinates,
                      int step) {
    int dimensions = job->dimensions;
    if (side->data) {
        int64_t array = nufft_batch_index(&job->batch, transform, side->operand);
        const real *data = (const real *)side->data + array * side->count * dimensions;
        for (int axis = 0; axis < dimensions; axis++) {
            for (int64_t i = 0; i < count; i++)
                coordinates[axis * step + i] =
                    data[nufft_side_entry(side, first + i) * dimensions + axis];
        }
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        int64_t rest = first + i;
        for (int axis = dimensions - 1; axis >= 0; rest /= side->shape[axis--]) {
            int64_t frequency = rest % side->shape[axis] - side->shape[axis] / 2;
            coordinates[axis * step + i] = (double)frequency;
        }
    }
}

SIMD_INLINE void add_terms(struct phasors *total, const cell *values, const double *from,
                           int64_t count, const vf64 *to, int dimensions) {
    struct phasors sum = {{0}, {0}};
    for (int64_t i = 0; i < count; i++) {
        vf64 turns = to[0] * from[i];
        for (int axis = 1; axis < dimensions; axis++)
            turns = vf64_fma(to[axis], vf64_splat(from[axis * DIRECT_BLOCK + i]), turns);
        struct phasors factor = phasors_at(turns);
        vf64 re = vf64_splat(values[i].re), im = vf64_splat(values[i].im);
        sum.re += vf64_fma(re, factor.re, -im * factor.im);
        sum.im += vf64_fma(re, factor.im, im * factor.re);
    }
    total->re += sum.re;
    total->im += sum.im;
}

enum { DIRECT_VECTORS = 8, DIRECT_OUTPUTS = DIRECT_VECTORS * DOUBLE_LANES };

static void sum_outputs(const gpud_call *call, const struct nufft_direct_job *job,
                        int64_t transform, int64_t first) {
    const cell *source = job->source;
    cell *target = job->target;
    source += nufft_batch_index(&job->batch, transform, NUFFT_SOURCE) * job->from.count;
    target += nufft_batch_index(&job->batch, transform, NUFFT_TARGET) * job->to.count;
    int64_t outputs = lesser(DIRECT_OUTPUTS, nufft_side_count(&job->to) - first);
    int64_t all_terms = nufft_side_count(&job->from);
    double to[NUFFT_MAX_RANK * DIRECT_OUTPUTS] = {0}, from[NUFFT_MAX_RANK * DIRECT_BLOCK];
    struct phasors sums[DIRECT_VECTORS] = {0};
    read_side(job, &job->to, transform, first, outputs, to, DIRECT_OUTPUTS);
    for (int64_t term = 0; term < all_terms; term += DIRECT_BLOCK) {
        if (should_stop_at(call, term + DIRECT_BLOCK - 1))
            return;
        int64_t terms = lesser(DIRECT_BLOCK, all_terms - term);
        cell values[DIRECT_BLOCK];
        for (int64_t i = 0; i < terms; i++)
            values[i] = source[nufft_side_entry(&job->from, term + i)];
        read_side(job, &job->from, transform, term, terms, from, DIRECT_BLOCK);
        for (int i = 0; i < outputs; i += DOUBLE_LANES) {
            vf64 turns[NUFFT_MAX_RANK];
            for (int axis = 0; axis < NUFFT_MAX_RANK; axis++)
                turns[axis] =
                    vf64_load(to + axis * DIRECT_OUTPUTS + i) * (job->sign * 0.5 * M_1_PI);
            add_terms(&sums[i / DOUBLE_LANES], values, from, terms, turns, job->dimensions);
        }
    }
    for (int i = 0; i < outputs; i++) {
        const struct phasors *sum = &sums[i / DOUBLE_LANES];
        cell *output = target + nufft_side_entry(&job->to, first + i);
        cell before = job->adds ? *output : (cell){0};
        *output = (cell){(real)(before.re + sum->re[i % DOUBLE_LANES]),
                         (real)(before.im + sum->im[i % DOUBLE_LANES])};
    }
}

struct direct_work {
    const gpud_call *call;
    const struct nufft_direct_job *job;
};

static void sum_directly(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct direct_work *work = context;
    const struct nufft_direct_job *job = work->job;
    int64_t groups = pieces(nufft_side_count(&job->to), DIRECT_OUTPUTS);
    for (int64_t item = begin; item < end; item++)
        sum_outputs(work->call, job, job->first + item / groups, item % groups * DIRECT_OUTPUTS);
}

#define TERM_TIME (6.0 / DOUBLE_LANES)

static gpud_status direct(gpud_call *call, const struct nufft_direct_job *job) {
    double terms = (double)nufft_side_count(&job->from) *
                   (double)lesser(DIRECT_OUTPUTS, nufft_side_count(&job->to));
    call->host->parallel(call, job->count * pieces(nufft_side_count(&job->to), DIRECT_OUTPUTS),
                         grain_for(100 + terms * TERM_TIME), sum_directly,
                         &(struct direct_work){call, job});
    return GPUD_OK;
}

/* nufft_spectrum_at(), for a vector. */
SIMD_INLINE vf64 spectrum_at(const struct nufft_spectrum *spectrum, vf64 frequency) {
    vf64 ratio = frequency * (1 / spectrum->limit), y = 2 * ratio * ratio - 1, next = {0},
         after = {0};
    for (int term = NUFFT_SPECTRUM_TERMS - 1; term > 0; term--) {
        vf64 sum = vf64_fma(2 * y, next, spectrum->terms[term] - after);
        after = next;
        next = sum;
    }
    return vf64_fma(y, next, spectrum->terms[0] - after);
}

/* Items are vectors of points. */
static void rescale_points(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct nufft_rescale_job *job = context;
    int dimensions = job->dimensions;
    for (int64_t first = begin * DOUBLE_LANES; first < end * DOUBLE_LANES; first += DOUBLE_LANES) {
        int64_t count = lesser(DOUBLE_LANES, job->count - first);
        const real *coordinates = (const real *)job->coordinates + first * dimensions;
        real *scaled = (real *)job->scaled + first * dimensions;
        vf64 angle = vf64_splat(job->phase), divisor = vf64_splat(1);
        vi64 inside = vi64_splat(-1);
        for (int axis = 0; axis < dimensions; axis++) {
            vf64 y = vf64_splat(coordinates[axis]);
            for (int lane = 1; lane < DOUBLE_LANES; lane++)
                y[lane] = coordinates[lesser(lane, count - 1) * dimensions + axis];
            inside &= (vi64)(y >= job->extents[2 * axis]) & (vi64)(y <= job->extents[2 * axis + 1]);
            y = vf64_select(inside, y - job->centre[axis], (vf64){0});
            angle += y * job->slope[axis];
            y *= job->scale[axis];
            for (int lane = 0; lane < count; lane++)
                scaled[lane * dimensions + axis] = (real)y[lane];
            if (job->deconvolves)
                divisor *= spectrum_at(&job->spectrum, y);
        }
        struct phasors factors = phasors_at(angle * (0.5 * M_1_PI));
        vf64 size = vf64_select(inside, 1 / divisor, (vf64){0});
        store_phasors((cell *)job->factors + first,
                      (struct phasors){factors.re * size, factors.im * size}, count);
    }
}

static gpud_status rescale(gpud_call *call, const struct nufft_rescale_job *job) {
    call->host->parallel(call, pieces(job->count, DOUBLE_LANES), grain_for(40), rescale_points,
                         (void *)job);
    return GPUD_OK;
}

#endif
