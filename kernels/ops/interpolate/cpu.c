/* Cuts the output into tiles for the threads, and tiles into runs for the vector code.
 *
 * A row of the output crosses many rows and planes of x, and so do its neighbours. A tile is a few
 * rows of a few planes, so that they find each other's samples in the cache. */
#include "kernels/common/stop.h"
#include "kernels/ops/interpolate/runs.h"

enum { TILE_ROWS = 16, TILE_PLANES = 16, TILE_TAPS = 1 << 21, GRAIN_POINTS = 1 << 15 };

struct tiling {
    const gpud_call *call;
    struct interpolation job;
    run_function *sample;
    int64_t shape[3], tile[3], counts[3];
    int64_t work; /* For one point, in units of about a nanosecond. */
};

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static void reference_run(const struct run *run) {
    const struct interpolation *job = run->job;
    struct stop_poll poll = {run->call};
    for (int64_t i = 0; i < run->count && !should_stop_after(&poll, job->channels); i++)
        interpolate_point(run->call, job, run->image, run->point + i);
}

/* Whether 4 bytes can be read from the last element of the image's first window. */
static bool has_a_word_to_spare(const struct interpolation *job) {
    int64_t last = job->channels - 1;
    for (int axis = job->first_axis; axis < 3; axis++)
        last += job->order * job->strides[axis];
    return (job->image_elements - last) * job->element_bytes >= 4;
}

/* The vector code needs room for a whole window of taps on each axis, and 32-bit offsets. */
static run_function *choose_function(const struct interpolation *job) {
    int64_t longest = 0;
    for (int axis = job->first_axis; axis < 3; axis++) {
        if (job->lengths[axis] < 2 || job->lengths[axis] <= job->order)
            return reference_run;
        longest = job->lengths[axis] > longest ? job->lengths[axis] : longest;
    }
    int64_t bytes = job->image_elements * (int64_t)gpud_dtype_bytes(job->x_dtype);
    if (bytes > UINT32_MAX || longest > MOST_CELLS_F64)
        return reference_run;
    bool fits_float = longest <= MOST_CELLS_F32;
    if (job->method != METHOD_BLEND)
        return fits_float && has_a_word_to_spare(job) ? ISA_NAME(pick_run) : reference_run;
    bool is_single = job->x_dtype == GPUD_F32 && job->dtype == GPUD_F32;
    return is_single && fits_float ? ISA_NAME(blend_run_f32) : ISA_NAME(blend_run_f64);
}

/* Says where the run's points lie. `spare` takes the coordinates if reading whole vectors of them
 * would pass the end of their tensor. */
static void set_coordinates(struct run *run, const int64_t position[3], char *spare) {
    const struct interpolation *job = run->job;
    int64_t size = (int64_t)gpud_dtype_bytes(job->coordinate_dtype);
    int64_t readable = divide_up(run->count, LANES) * LANES;
    run->column = (double)position[2];
    run->shift = job->shifts ? job->shifts[job->matrix_columns - 2] : 0;
    for (int axis = job->first_axis; axis < 3; axis++) {
        int64_t row = axis - job->first_axis, first = row * job->points + run->point;
        if (job->matrix_columns) {
            run->origins[axis] = affine_sum(job, axis, position, 2);
            run->slopes[axis] =
                ((const double *)job->coordinates)[(row + 1) * job->matrix_columns - 2];
            continue;
        }
        run->coordinates[axis] = (const char *)job->coordinates + first * size;
        if (run->point + readable > job->points) {
            char *copy = spare + (int64_t)axis * RUN_POINTS * size;
            memset(copy, 0, (size_t)(readable * size));
            run->coordinates[axis] =
                memcpy(copy, run->coordinates[axis], (size_t)(run->count * size));
        }
    }
}

static void sample_tiles(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct tiling *tiling = context;
    const struct interpolation *job = &tiling->job;
    const int64_t *shape = tiling->shape;
    int64_t x_bytes = (int64_t)gpud_dtype_bytes(job->x_dtype);
    int64_t coordinate_bytes = (int64_t)gpud_dtype_bytes(job->coordinate_dtype);
    struct stop_poll poll = {tiling->call};
    struct run run = {tiling->call, job};
    char spare[3 * RUN_POINTS * sizeof(double)];
    for (int axis = 0; axis < 3; axis++)
        run.steps[axis] = (uint32_t)(job->strides[axis] * x_bytes);
    for (int64_t tile = begin; tile < end; tile++) {
        int64_t first[3], last[3];
        run.image = tile;
        for (int axis = 2; axis >= 0; axis--) {
            first[axis] = run.image % tiling->counts[axis] * tiling->tile[axis];
            last[axis] = smaller(first[axis] + tiling->tile[axis], shape[axis]) - 1;
            run.image /= tiling->counts[axis];
        }
        run.count = last[2] - first[2] + 1;
        run.samples =
            job->x ? (const char *)job->x + run.image * job->image_elements * x_bytes : NULL;
        for (int64_t z = first[0]; z <= last[0]; z++) {
            for (int64_t y = first[1]; y <= last[1]; y++) {
                int64_t rows_to_next = y < last[1] ? 1 : shape[1] + first[1] - y;
                run.point = (z * shape[1] + y) * shape[2] + first[2];
                run.bytes_to_next =
                    coordinate_bytes * (shape[1] > 1 ? rows_to_next * shape[2] : run.count);
                run.results = (char *)job->output + (run.image * job->points + run.point) *
                                                        job->channels * job->element_bytes;
                set_coordinates(&run, (int64_t[]){z, y, first[2]}, spare);
                tiling->sample(&run);
                if (should_stop_after(&poll, run.count * tiling->work))
                    return;
            }
        }
    }
}

gpud_status ISA_NAME(interpolate_cpu)(gpud_call *call) {
    if (gpud_tensor_elements(&call->outputs[0]) == 0)
        return GPUD_OK;
    struct tiling tiling = {call, interpolation_of(call)};
    const struct interpolation *job = &tiling.job;
    int64_t *shape = tiling.shape, *tile = tiling.tile;
    tiling.sample = choose_function(job);
    memcpy(shape, job->shape, sizeof tiling.shape);
    while (!job->matrix_columns && shape[2] < 2 * LANES && shape[2] < job->points) {
        shape[2] *= shape[1]; /* Listed points need not keep their rows, if those are short. */
        shape[1] = shape[0];
        shape[0] = 1;
    }
    int64_t taps = smaller(job->channels, TILE_TAPS);
    for (int axis = job->first_axis; axis < 3; axis++)
        taps *= job->order + 1;
    tiling.work = divide_up(taps, 8);
    tile[2] = divide_up(divide_up(shape[2], divide_up(shape[2], RUN_POINTS)), LANES) * LANES;
    int64_t rows = divide_up(TILE_TAPS, tile[2] * taps);
    tile[1] = smaller(TILE_ROWS, rows);
    tile[0] = smaller(TILE_PLANES, rows / tile[1]);
    int64_t tiles = job->images, tile_work = tiling.work;
    for (int axis = 0; axis < 3; axis++) {
        tiles *= tiling.counts[axis] = divide_up(shape[axis], tile[axis]);
        tile_work *= smaller(tile[axis], shape[axis]);
    }
    call->host->parallel(call, tiles, divide_up(GRAIN_POINTS, tile_work), sample_tiles, &tiling);
    return GPUD_OK;
}
