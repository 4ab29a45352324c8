/* The CPU's table of steps, and those of them that are one pass over their operands. */
#ifndef GPUD_NUFFT_CPU_DEVICE_H
#define GPUD_NUFFT_CPU_DEVICE_H

#include "kernels/ops/nufft/cpu_apply.h"
#include "kernels/ops/nufft/cpu_phases.h"

struct surveying {
    const gpud_call *call;
    const struct nufft_points *points;
    double *extents;
};

/* Three vectors hold whole points, so each of their lanes keeps to one axis. */
static void measure_set(struct stop_poll *poll, const real *coordinates, int64_t count,
                        int dimensions, double *extents) {
    enum { PERIOD = 3 * REAL_LANES };
    real least[PERIOD], greatest[PERIOD];
    for (int i = 0; i < PERIOD; i++)
        least[i] = greatest[i] = coordinates[i % dimensions];
    for (int64_t first = 0; first < count && !should_stop_after(poll, PERIOD); first += PERIOD) {
        for (int64_t i = 0, end = lesser(PERIOD, count - first); i < end; i++) {
            real x = coordinates[first + i];
            least[i] = x < least[i] ? x : least[i];
            greatest[i] = x > greatest[i] ? x : greatest[i];
        }
    }
    for (int i = 0; i < PERIOD; i++) {
        double *extent = extents + 2 * (i % dimensions);
        extent[0] = i < dimensions || least[i] < extent[0] ? least[i] : extent[0];
        extent[1] = i < dimensions || greatest[i] > extent[1] ? greatest[i] : extent[1];
    }
}

static void survey_sets(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct surveying *surveying = context;
    const struct nufft_points *points = surveying->points;
    int64_t count = points->count * points->dimensions;
    struct stop_poll poll = {surveying->call};
    raise_first(surveying->call, points, begin * count, (end - begin) * count);
    for (int64_t set = begin; surveying->extents && set < end; set++)
        measure_set(&poll, (const real *)points->data + set * count, count, points->dimensions,
                    surveying->extents + set * 2 * points->dimensions);
}

static gpud_status survey(gpud_call *call, const struct nufft_points *points, double *extents) {
    call->host->parallel(call, points->sets, grain_for((double)points->count), survey_sets,
                         &(struct surveying){call, points, extents});
    return GPUD_OK;
}

static void multiply_values(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct nufft_multiply_job *job = context;
    const cell *source = job->source, *factors = job->factors;
    cell *target = job->target;
    for (int64_t i = begin; i < end; i++) {
        cell a = source[i], b = factors[i];
        target[i] = (cell){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
    }
}

static gpud_status multiply(gpud_call *call, const struct nufft_multiply_job *job) {
    call->host->parallel(call, job->count, grain_for(0.5), multiply_values, (void *)job);
    return GPUD_OK;
}

static void widen_values(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct nufft_widen_job *job = context;
    const real *source = job->source;
    cell *target = job->target;
    for (int64_t i = begin; i < end; i++)
        target[i] = (cell){source[i], 0};
}

static gpud_status widen(gpud_call *call, const struct nufft_widen_job *job) {
    call->host->parallel(call, job->count, grain_for(0.5), widen_values, (void *)job);
    return GPUD_OK;
}

/* Items are the rows of the source. */
static void weigh_rows(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct nufft_weigh_job *job = context;
    int last = job->dimensions - 1, length = (int)job->shape[last];
    for (int64_t row = begin; row < end; row++) {
        const cell *source = (const cell *)job->source + row * length;
        int64_t rest = row * length;
        for (int axis = last; axis >= 0; rest /= job->shape[axis--]) {
            cell *target = (cell *)job->target + axis * job->grids * job->count + row * length;
            int first = (int)(rest % job->shape[axis] - job->shape[axis] / 2), step = axis == last;
            for (int i = 0; i < length; i++) {
                real frequency = (real)(first + i * step);
                target[i] = (cell){source[i].re * frequency, source[i].im * frequency};
            }
        }
    }
}

static gpud_status weigh_modes(gpud_call *call, const struct nufft_weigh_job *job) {
    int64_t length = job->shape[job->dimensions - 1];
    call->host->parallel(call, job->grids * job->count / length, grain_for((double)length + 10),
                         weigh_rows, (void *)job);
    return GPUD_OK;
}

/* Sums over members are kept in double, for this many elements of a set at a time. */
enum { SUM_BLOCK = 256 };

static void sum_blocks(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct nufft_sum_job *job = context;
    int64_t blocks = pieces(job->count, SUM_BLOCK), members = job->batch.members;
    for (int64_t item = begin; item < end; item++) {
        int64_t set = item / blocks, first = item % blocks * SUM_BLOCK;
        int64_t count = 2 * lesser(SUM_BLOCK, job->count - first);
        double sums[2 * SUM_BLOCK];
        memset(sums, 0, count * sizeof *sums);
        for (int64_t transform = set * members; transform < (set + 1) * members; transform++) {
            int64_t array = nufft_batch_index(&job->batch, transform, NUFFT_TARGET);
            const real *terms = (const real *)job->terms + 2 * (array * job->count + first);
            for (int64_t i = 0; i < count; i++)
                sums[i] += terms[i];
        }
        real *target = (real *)job->sums + 2 * (set * job->count + first);
        for (int64_t i = 0; i < count; i++)
            target[i] = (real)sums[i];
    }
}

static gpud_status sum_members(gpud_call *call, const struct nufft_sum_job *job) {
    call->host->parallel(call, job->batch.sets * pieces(job->count, SUM_BLOCK),
                         grain_for(100 * (double)job->batch.members), sum_blocks, (void *)job);
    return GPUD_OK;
}

static void slope_block(const struct nufft_slope_job *job, int64_t set, int64_t first, int axis) {
    const struct nufft_batch *batch = &job->batch;
    int64_t count = lesser(SUM_BLOCK, job->count - first), members = batch->members;
    double sums[SUM_BLOCK];
    memset(sums, 0, count * sizeof *sums);
    for (int64_t transform = set * members; transform < (set + 1) * members; transform++) {
        int64_t array = nufft_batch_index(batch, transform, job->operand);
        const cell *values = (const cell *)job->values + array * job->count + first;
        array = axis * batch->sets * members + nufft_batch_index(batch, transform, NUFFT_TARGET);
        const cell *slopes = (const cell *)job->slopes + array * job->count + first;
        for (int64_t i = 0; i < count; i++)
            sums[i] += values[i].im * slopes[i].re - values[i].re * slopes[i].im;
    }
    real *gradient = (real *)job->gradient + (set * job->count + first) * job->dimensions + axis;
    for (int64_t i = 0; i < count; i++)
        gradient[i * job->dimensions] = (real)(job->sign * sums[i]);
}

static void slope_blocks(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct nufft_slope_job *job = context;
    int64_t blocks = pieces(job->count, SUM_BLOCK);
    for (int64_t item = begin; item < end; item++) {
        for (int axis = 0; axis < job->dimensions; axis++)
            slope_block(job, item / blocks, item % blocks * SUM_BLOCK, axis);
    }
}

static gpud_status sum_slopes(gpud_call *call, const struct nufft_slope_job *job) {
    call->host->parallel(call, job->batch.sets * pieces(job->count, SUM_BLOCK),
                         grain_for(300 * (double)job->batch.members), slope_blocks, (void *)job);
    return GPUD_OK;
}

const struct nufft_device DEVICE_NAME = {
    .costs = {point_time, .fft = 1.5, .cell = 0.08 * sizeof(cell), .term = TERM_TIME, .setup = 5000,
              .least_widths = 1, .thrift = 0.1, .dense_line = CELL_LANES > 1 ? powers_time : NULL},
    .survey = survey,
    .sort = sort,
    .apply = apply,
    .direct = direct,
    .rescale = rescale,
    .multiply = multiply,
    .weigh = weigh_modes,
    .sum = sum_members,
    .slope = sum_slopes,
    .widen = widen};

#endif
