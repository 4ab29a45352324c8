/* The GPU's plans and launches. An axis too long for shared memory is cut into factors, one launch
 * each, which pass data between two arrays in Stockham's self-sorting order. */
#include <math.h>

#include "kernels/ops/fft/axis.h"
#include "kernels/ops/fft/gpu.h"
#include "kernels/ops/fft/plan.h"

enum { MOST_STAGES = 8 };

struct gpu_plan {
    int64_t length; /* chirp.padded, if that is not 0. */
    int stage_count;
    struct fft_line_plan stages[MOST_STAGES];
    const void *coarse_roots, *fine_roots;
    int32_t fine_bits;
    struct fft_chirp chirp;
};

struct key {
    int64_t length, longest_line;
    gpud_dtype dtype;
    int32_t sign;
};

/* Cuts a smooth length into `count` factors of at most `longest`, as even as it can. */
static bool cut(int64_t length, int count, int64_t longest, int64_t *factors) {
    if (count == 1) {
        factors[0] = length;
        return length <= longest;
    }
    int64_t even = (int64_t)ceil(pow((double)length, 1.0 / count) - 1e-9);
    for (factors[0] = even; factors[0] <= longest; factors[0]++)
        if (length % factors[0] == 0 && cut(length / factors[0], count - 1, longest, factors + 1))
            return true;
    return false;
}

static bool build_stages(gpud_call *call, const struct key *key, struct gpu_plan *plan) {
    int64_t factors[MOST_STAGES] = {plan->length};
    plan->stage_count = 1;
    if (plan->length > key->longest_line) {
        do {
            if (++plan->stage_count > MOST_STAGES)
                return false;
        } while (
            !cut(plan->length, plan->stage_count, FFT_BLOCK_BYTES / FFT_SECTOR_BYTES, factors));
        while ((int64_t)1 << 2 * plan->fine_bits < plan->length)
            plan->fine_bits++;
        int64_t fine = (int64_t)1 << plan->fine_bits;
        plan->fine_roots = fft_keep_roots(call, key->dtype, fine, -1, plan->length);
        plan->coarse_roots =
            fft_keep_roots(call, key->dtype, plan->length / fine + 1, -fine, plan->length);
        if (!plan->fine_roots || !plan->coarse_roots)
            return false;
    }
    for (int stage = 0; stage < plan->stage_count; stage++) {
        if (!fft_plan_line(call, key->dtype, (int32_t)factors[stage], &plan->stages[stage]))
            return false;
    }
    return true;
}

static gpud_status build(gpud_call *call, const void *key_bytes, void **result) {
    const struct key *key = key_bytes;
    struct gpu_plan *plan = *result = call->host->plan_memory(call, sizeof *plan, 0);
    if (!plan)
        return GPUD_NO_MEMORY;
    *plan = (struct gpu_plan){.length = key->length};
    if (!fft_is_smooth(key->length, 7)) {
        if (!fft_keep_chirp(call, key->dtype, key->sign, key->length, &plan->chirp))
            return GPUD_NO_MEMORY;
        plan->length = plan->chirp.padded;
    }
    return build_stages(call, key, plan) ? GPUD_OK : GPUD_NO_MEMORY;
}

/* An array's strides: the grid's axes, and then the batch. */
struct array {
    void *data;
    int64_t stride[FFT_MAX_RANK + 1];
};

/* What the launches for one axis share. */
struct axis_work {
    const struct fft_grid *grid;
    const struct gpu_plan *plan;
    int axis;
    int64_t count;
};

/* The axes are taken in the CPU's order, so those after the one in hand need only their bands. */
static int64_t extent(const struct axis_work *work, int axis) {
    if (axis == work->axis)
        return work->plan->length;
    return axis < work->axis ? work->grid->length[axis] : work->grid->band[axis];
}

/* Dense, with space for a padded axis. */
static struct array scratch_array(const struct axis_work *work, char *data) {
    struct array array = {.data = data};
    int64_t stride = 1;
    for (int axis = work->grid->rank - 1; axis >= 0; axis--) {
        array.stride[axis] = stride;
        stride *= axis == work->axis ? work->plan->length : work->grid->length[axis];
    }
    array.stride[FFT_MAX_RANK] = stride;
    return array;
}

gpud_status fft_plan_gpu(gpud_call *call, int axis, struct fft *fft) {
    const struct fft_grid *grid = &fft->grid;
    size_t narrowest = axis == grid->rank - 1 ? gpud_dtype_bytes(grid->dtype) : FFT_SECTOR_BYTES;
    /* Only a chirp depends on the sign, so both directions share other plans. */
    struct key key = {grid->length[axis], (int64_t)(FFT_BLOCK_BYTES / narrowest), grid->dtype,
                      fft_is_smooth(grid->length[axis], 7) ? 0 : grid->sign};
    return call->host->plan(call, build, &key, sizeof key, 0, &fft->plans[axis]);
}

static size_t scratch_bytes(const struct fft *fft, int axis, int64_t count) {
    struct axis_work work = {&fft->grid, fft->plans[axis], axis, count};
    size_t arrays = (work.plan->stage_count > 1) + (work.plan->chirp.padded > 0);
    return arrays * gpud_dtype_bytes(fft->grid.dtype) * (size_t)count *
           (size_t)scratch_array(&work, NULL).stride[FFT_MAX_RANK];
}

size_t fft_axis_gpu_scratch_bytes(const struct fft *fft, int64_t count) {
    return scratch_bytes(fft, 0, count);
}

gpud_status fft_prepare_gpu(gpud_call *call, int64_t count, struct fft *fft) {
    size_t bytes = 0;
    for (int axis = 0; axis < fft->grid.rank; axis++) {
        gpud_status status = fft_plan_gpu(call, axis, fft);
        if (status != GPUD_OK)
            return status;
        size_t need = scratch_bytes(fft, axis, count);
        bytes = need > bytes ? need : bytes;
    }
    fft->scratch = bytes ? call->host->scratch(call, bytes) : NULL;
    return bytes && !fft->scratch ? GPUD_NO_MEMORY : GPUD_OK;
}

/* One end of an axis's transform. */
struct end {
    struct array array;
    struct fft_port port; /* Without `data` and `step`. */
};

static struct end whole_end(const struct axis_work *work, struct array array) {
    return (struct end){array, {.limit = work->plan->length}};
}

static struct fft_divisor divisor(int64_t value) {
    return (struct fft_divisor){(uint64_t)value, UINT64_MAX / (uint64_t)value};
}

/* A digit with one value is always 0, and is left out. */
static void add_digit(struct fft_job *job, int64_t count, struct fft_digit digit) {
    if (count == 1)
        return;
    digit.count = divisor(count);
    job->digits[job->digit_count++] = digit;
    job->lines *= count;
}

static void set_digits(const struct axis_work *work, const struct array *from,
                       const struct array *to, int64_t line_length, struct fft_job *job) {
    int64_t done = (int64_t)job->done.value;
    job->lines = 1;
    for (int axis = work->grid->rank - 1; axis >= 0; axis--) {
        struct fft_digit digit = {.from_stride = from->stride[axis], .to_stride = to->stride[axis]};
        if (axis != work->axis) {
            int64_t count = extent(work, axis);
            digit.gap = (count + 1) / 2;
            digit.gap_size = work->grid->length[axis] - count;
            add_digit(job, count, digit);
            continue;
        }
        digit.index_stride = 1;
        add_digit(job, done, digit);
        digit.from_stride *= done;
        digit.to_stride *= done * line_length;
        digit.index_stride = done;
        add_digit(job, job->parts / done, digit);
    }
    add_digit(job, work->count,
              (struct fft_digit){.from_stride = from->stride[FFT_MAX_RANK],
                                 .to_stride = to->stride[FFT_MAX_RANK]});
    job->digit_count += job->digit_count == 0;
}

static bool is_whole(const struct fft_port *port, int64_t length) {
    return port->limit == length && port->gap == port->gap_end && !port->factors;
}

static gpud_status launch_stage(gpud_call *call, const struct axis_work *work, int stage,
                                const struct end *from, const struct end *to, bool backward) {
    const struct gpu_plan *plan = work->plan;
    const struct fft_line_plan *line = &plan->stages[stage];
    int64_t parts = plan->length / line->length, done = 1;
    for (int earlier = 0; earlier < stage; earlier++)
        done *= plan->stages[earlier].length;
    struct fft_job job = {.from = from->port,
                          .to = to->port,
                          .backward = backward,
                          .parts = parts,
                          .done = divisor(done),
                          .root_step = parts / done,
                          .coarse_roots = plan->coarse_roots,
                          .fine_roots = plan->fine_roots,
                          .fine_bits = plan->fine_bits};
    job.from.data = from->array.data;
    job.from.step = parts * from->array.stride[work->axis];
    job.from.is_whole = is_whole(&job.from, plan->length);
    job.to.data = to->array.data;
    job.to.step = done * to->array.stride[work->axis];
    job.to.is_whole = is_whole(&job.to, plan->length);
    set_digits(work, &from->array, &to->array, line->length, &job);
    return fft_launch_lines(call, work->grid->dtype, line, &job);
}

/* Stages alternate between two arrays, of which the second may be either end's. Only the last
 * stage can work in place. */
static gpud_status launch_stages(gpud_call *call, const struct axis_work *work, struct end from,
                                 const struct end *to, const struct array between[2],
                                 bool backward) {
    int last = work->plan->stage_count - 1;
    for (int stage = 0; stage < last; stage++) {
        struct end next = whole_end(work, between[stage % 2]);
        launch_stage(call, work, stage, &from, &next, backward);
        from = next;
    }
    return launch_stage(call, work, last, &from, to, backward);
}

static struct end grid_end(const struct axis_work *work, struct array array,
                           enum fft_pruning has_gap) {
    int64_t length = work->grid->length[work->axis], band = work->grid->band[work->axis];
    struct end end = {array, {.limit = length, .factors = work->plan->chirp.chirp}};
    if (work->grid->pruning == has_gap) {
        end.port.gap = (band + 1) / 2;
        end.port.gap_end = length - band / 2;
    }
    return end;
}

static gpud_status launch_axis(gpud_call *call, const struct axis_work *work, char *scratch,
                               struct array from, struct array to) {
    struct end input = grid_end(work, from, FFT_BAND_INPUT);
    struct end output = grid_end(work, to, FFT_BAND_OUTPUT);
    struct array spare = scratch_array(work, scratch);
    if (!work->plan->chirp.padded)
        return launch_stages(call, work, input, &output, (struct array[]){spare, to},
                             work->grid->sign > 0);
    struct end padded = whole_end(work, spare);
    spare.data = scratch + (size_t)(work->count * spare.stride[FFT_MAX_RANK]) *
                               gpud_dtype_bytes(work->grid->dtype);
    struct array between[] = {spare, padded.array};
    launch_stages(call, work, input, &padded, between, false);
    padded.port.factors = work->plan->chirp.spectrum;
    return launch_stages(call, work, padded, &output, between, true);
}

gpud_status fft_run_gpu_from(gpud_call *call, const struct fft *fft, const void *from, void *to,
                             int64_t count, int64_t distance) {
    const struct fft_grid *grid = &fft->grid;
    struct array target = {to, {grid->stride[0], grid->stride[1], grid->stride[2], distance}};
    struct array source = target;
    source.data = (void *)from;
    gpud_status status = GPUD_OK;
    for (int turn = 0; turn < grid->rank && count > 0 && status == GPUD_OK; turn++) {
        int axis = grid->pruning == FFT_BAND_INPUT ? turn : grid->rank - 1 - turn;
        struct axis_work work = {grid, fft->plans[axis], axis, count};
        status = launch_axis(call, &work, fft->scratch, turn ? target : source, target);
    }
    return status;
}

gpud_status fft_run_gpu(gpud_call *call, const struct fft *fft, void *data, int64_t count,
                        int64_t distance) {
    return fft_run_gpu_from(call, fft, data, data, count, distance);
}

gpud_status fft_run_axis_gpu(gpud_call *call, const struct fft *fft, void *scratch,
                             struct fft_array from, struct fft_array to, int64_t count) {
    int64_t inner = fft->grid.stride[0];
    return launch_axis(call, &(struct axis_work){&fft->grid, fft->plans[0], 0, count}, scratch,
                       (struct array){from.data, {inner, 1, 0, from.distance}},
                       (struct array){to.data, {inner, 1, 0, to.distance}});
}
