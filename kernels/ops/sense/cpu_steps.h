/* The CPU's steps that are one pass over their operands. */
#ifndef GPUD_SENSE_CPU_STEPS_H
#define GPUD_SENSE_CPU_STEPS_H

#include "kernels/ops/fft/tables.h"
#include "kernels/ops/fft/vectors.h"
#include "kernels/ops/sense/sense.h"

/* Elements in one item of a parallel loop. They stay in the nearest cache from coil to coil. */
enum { BLOCK = 1024 };

static inline int64_t pieces(int64_t count, int64_t size) {
    return (count + size - 1) / size;
}

/* How many items that take this many nanoseconds are worth a thread's while. */
static inline int64_t grain_for(double nanoseconds) {
    return (int64_t)(30e3 / nanoseconds) + 1;
}

/* `count` is from 1. Beyond a vector's elements it makes no difference. */
SIMD_INLINE vec load_some(const element *from, int64_t count) {
    return count >= VEC_ELEMENTS ? vec_load(from) : vec_load_part(from, count);
}

SIMD_INLINE void store_some(element *to, vec v, int64_t count) {
    if (count >= VEC_ELEMENTS)
        vec_store(to, v);
    else
        vec_store_part(to, v, count);
}

SIMD_INLINE vec conjugate(vec v) {
    return v * (vec){EACH_ELEMENT(PLUS_MINUS)};
}

SIMD_INLINE void visit_coils(struct sense_coil_job job, int64_t block, bool combines) {
    int64_t end = sense_least((block + 1) * BLOCK, job.pixels);
    element *image = job.image;
    for (int64_t coil = 0; coil < job.count; coil++) {
        const element *map = (const element *)job.maps + coil * job.pixels;
        element *view = (element *)job.views + coil * job.pixels;
        for (int64_t i = block * BLOCK; i < end; i += VEC_ELEMENTS) {
            vec factors = load_some(map + i, end - i);
            if (!combines) {
                store_some(view + i, vec_times(load_some(image + i, end - i), factors), end - i);
                continue;
            }
            vec term = vec_times(load_some(view + i, end - i), conjugate(factors));
            if (coil || job.adds)
                term += load_some(image + i, end - i);
            store_some(image + i, term, end - i);
        }
    }
}

static void expand_blocks(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    for (int64_t block = begin; block < end; block++)
        visit_coils(*(const struct sense_coil_job *)context, block, false);
}

static void combine_blocks(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    for (int64_t block = begin; block < end; block++)
        visit_coils(*(const struct sense_coil_job *)context, block, true);
}

static gpud_status for_blocks(gpud_call *call, int64_t elements, double nanoseconds,
                              gpud_task *task, const void *job) {
    call->host->parallel(call, pieces(elements, BLOCK), grain_for(BLOCK * nanoseconds), task,
                         (void *)job);
    return GPUD_OK;
}

static gpud_status expand(gpud_call *call, const struct sense_coil_job *job) {
    return for_blocks(call, job->pixels, 0.3 * (double)job->count, expand_blocks, job);
}

static gpud_status combine(gpud_call *call, const struct sense_coil_job *job) {
    return for_blocks(call, job->pixels, 0.3 * (double)job->count, combine_blocks, job);
}

static void weigh_blocks(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct sense_weigh_job *job = context;
    const real *weights = job->weights;
    int64_t last = sense_least(end * BLOCK, job->points);
    for (int64_t coil = 0; coil < job->count; coil++) {
        const element *source = (const element *)job->source + coil * job->points;
        element *target = (element *)job->target + coil * job->points;
        for (int64_t i = begin * BLOCK; i < last; i++)
            target[i] = (element){source[i].re * weights[i], source[i].im * weights[i]};
    }
}

static gpud_status weigh(gpud_call *call, const struct sense_weigh_job *job) {
    return for_blocks(call, job->points, 0.3 * (double)job->count, weigh_blocks, job);
}

/* exp(2 pi i turns), for at most half a turn. It is the square of the series for half the angle,
 * twice over, which the compiler can vectorise where it could not a call of the maths library. */
SIMD_INLINE struct fft_complex rotation(double turns) {
    double angle = M_PI_2 * turns, square = angle * angle, cosine = 1, sine = 1;
    UNROLLED for (int n = REAL_BYTES == 4 ? 10 : 18; n > 0; n -= 2) {
        cosine = 1 - cosine * square * (1.0 / ((n - 1) * n));
        sine = 1 - sine * square * (1.0 / (n * (n + 1)));
    }
    sine *= angle;
    struct fft_complex half = {cosine * cosine - sine * sine, 2 * cosine * sine};
    return (struct fft_complex){half.re * half.re - half.im * half.im, 2 * half.re * half.im};
}

static void modulate_blocks(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct sense_modulate_job job = *(const struct sense_modulate_job *)context;
    const real *weights = job.weights;
    for (int64_t item = begin * job.count; item < end * job.count; item++) {
        int64_t first = item / job.count * BLOCK,
                count = sense_least(BLOCK, job.point_count - first);
        int block = (int)(item % job.count);
        const real *point = (const real *)job.points + first * job.dimensions;
        element *target = (element *)job.target + block * job.point_count + first;
        double turns[BLOCK];
        for (int64_t i = 0; i < count; i++, point += job.dimensions)
            turns[i] = sense_modulation_turns(&job, job.first_block + block, point[0], point[1],
                                              point[job.dimensions - 1]);
        for (int64_t i = 0; i < count; i++) {
            struct fft_complex factor = rotation(turns[i]);
            target[i] = (element){(real)factor.re, (real)factor.im};
        }
        for (int64_t i = 0; weights && i < count; i++)
            target[i] =
                (element){target[i].re * weights[first + i], target[i].im * weights[first + i]};
    }
}

static gpud_status modulate(gpud_call *call, const struct sense_modulate_job *job) {
    return for_blocks(call, job->point_count, 4 * (double)job->count, modulate_blocks, job);
}

/* Items are the rows of the folded grid. */
static void fold_rows(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct sense_fold_job job = *(const struct sense_fold_job *)context;
    const element *blocks = job.blocks, zero = {0};
    for (int64_t row = begin; row < end; row++) {
        int z = (int)(row / job.padded[1]);
        int y = sense_frequency((int)(row % job.padded[1]), job.padded[1]);
        struct fft_complex turn = fft_root(-z, job.padded[0]);
        element *folded = (element *)job.folded + row * job.padded[2];
        for (int cell = 0; cell < job.padded[2]; cell++) {
            int x = sense_frequency(cell, job.padded[2]);
            int64_t own = sense_block_index(job.shape, z, y, x);
            int64_t mirrored = sense_block_index(job.shape, job.padded[0] / 2 - z, -y, -x);
            element a = own < 0 ? zero : blocks[own], b = mirrored < 0 ? zero : blocks[mirrored];
            double re = a.re - b.re, im = a.im + b.im;
            folded[cell] =
                (element){(real)(job.scale * (a.re + b.re - (re * turn.im + im * turn.re))),
                          (real)(job.scale * (a.im - b.im + (re * turn.re - im * turn.im)))};
        }
    }
}

static gpud_status fold(gpud_call *call, const struct sense_fold_job *job) {
    call->host->parallel(call, (int64_t)job->padded[0] / 2 * job->padded[1],
                         grain_for(3.0 * job->padded[2]), fold_rows, (void *)job);
    return GPUD_OK;
}

/* In double, so that the squares of large or small numbers stay in range. */
static double dot(const real *a, const real *b, int64_t count) {
    enum { SUMS = 16 };
    double sums[SUMS] = {0}, sum = 0;
    int64_t i = 0;
    for (; i + SUMS <= count; i += SUMS) {
        for (int lane = 0; lane < SUMS; lane++)
            sums[lane] += (double)a[i + lane] * b[i + lane];
    }
    for (; i < count; i++)
        sum += (double)a[i] * b[i];
    for (int lane = 0; lane < SUMS; lane++)
        sum += sums[lane];
    return sum;
}

/* target = scale target + weight term. */
static void blend(real *restrict target, real scale, real weight, const real *restrict term,
                  int64_t count) {
    for (int64_t i = 0; i < count; i++)
        target[i] = scale * target[i] + weight * term[i];
}

static double iterate_over(const struct sense_solver_job *job, int64_t first, int64_t count) {
    real *solution = (real *)job->solution + first, *residual = (real *)job->residual + first;
    real *direction = (real *)job->direction + first, *change = (real *)job->change + first;
    switch (job->phase) {
    case SENSE_START:
        memset(solution, 0, (size_t)count * sizeof(real));
        memcpy(direction, residual, (size_t)count * sizeof(real));
        return dot(residual, residual, count);
    case SENSE_MEASURE:
        if (job->damping > 0)
            blend(change, 1, (real)job->damping, direction, count);
        return dot(direction, change, count);
    case SENSE_ADVANCE:
        blend(solution, 1, (real)job->scalars->step, direction, count);
        blend(residual, 1, (real)-job->scalars->step, change, count);
        return dot(residual, residual, count);
    default:
        blend(direction, (real)job->scalars->ratio, (real)job->scalars->scale, residual, count);
        return 0;
    }
}

static void iterate_parts(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct sense_solver_job *job = context;
    int64_t blocks = pieces(job->reals, BLOCK);
    for (int64_t part = begin; part < end; part++) {
        double sum = 0;
        for (int64_t block = blocks * part / job->parts; block < blocks * (part + 1) / job->parts;
             block++)
            sum += iterate_over(job, block * BLOCK, sense_least(BLOCK, job->reals - block * BLOCK));
        job->sums[part] = sum;
    }
}

static gpud_status iterate(gpud_call *call, const struct sense_solver_job *job) {
    if (job->phase != SENSE_START && job->scalars->has_stopped)
        return GPUD_OK;
    call->host->parallel(call, job->parts, 1, iterate_parts, (void *)job);
    double sum = 0;
    for (int64_t part = 0; part < job->parts; part++)
        sum += job->sums[part];
    if (job->phase != SENSE_TURN)
        sense_take_sum(job, sum);
    return GPUD_OK;
}

#endif
