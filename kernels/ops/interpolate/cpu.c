/* Cuts the output into tiles for the threads, and tiles into runs for the vector code.
 *
 * A row of the output crosses many rows and planes of x, and so do its neighbours. A tile is a few
 * rows of a few planes, so that they find each other's samples in the cache. */
#include "kernels/common/stop.h"
#include "kernels/ops/interpolate/runs.h"

enum {
    TILE_ROWS = 32,
    TILE_PLANES = 16,
    TILE_TAPS = 1 << 21,
    GRAIN_POINTS = 1 << 15,
    RUNS_AHEAD = 3,
    STEPS_AHEAD = 4
};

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
        last += (window_length(job, axis) - 1) * job->strides[axis];
    return (job->image_elements - last) * job->element_bytes >= 4;
}

/* The vector code needs samples to read, and 32-bit offsets. */
static run_function *choose_function(const struct interpolation *job) {
    int64_t longest = 0;
    for (int axis = job->first_axis; axis < 3; axis++)
        longest = job->lengths[axis] > longest ? job->lengths[axis] : longest;
    int64_t bytes = job->image_elements * (int64_t)gpud_dtype_bytes(job->x_dtype);
    if (bytes == 0 || bytes > UINT32_MAX || longest > MOST_CELLS_F64)
        return reference_run;
    bool fits_float = longest <= MOST_CELLS_F32;
    if (job->method != METHOD_BLEND)
        return fits_float && has_a_word_to_spare(job) ? ISA_NAME(pick_run) : reference_run;
    bool is_single = job->x_dtype == GPUD_F32 && job->dtype == GPUD_F32;
    return is_single && fits_float ? ISA_NAME(blend_run_f32) : ISA_NAME(blend_run_f64);
}

/* The terms that an affine map adds along the rows of a tile, which are the same for all of them.
 */
static void tabulate_columns(struct run *run, int64_t column, double table[3][RUN_POINTS]) {
    const struct interpolation *job = run->job;
    const double *matrix = job->coordinates;
    int columns = job->matrix_columns, count = (int)divide_up(run->count, LANES) * LANES;
    double shift = job->shifts ? job->shifts[columns - 2] : 0;
#pragma GCC unroll 1
    for (int axis = job->first_axis; axis < 3; axis++) {
        double slope = matrix[(axis - job->first_axis + 1) * columns - 2];
        for (int i = 0; i < count; i++)
            table[axis][i] = ((double)column + i + shift) * slope;
        run->coordinates[axis] = table[axis];
    }
}

/* Listed coordinates are read in place, unless whole vectors of them would pass their end. */
static void find_coordinates(struct run *run, double spare[3][RUN_POINTS]) {
    const struct interpolation *job = run->job;
    int64_t size = run->has_floats ? 4 : 8, readable = divide_up(run->count, LANES) * LANES;
    const char *from = (const char *)job->coordinates + run->point * size;
    for (int axis = job->first_axis; axis < 3; axis++) {
        run->coordinates[axis] = from + (axis - job->first_axis) * job->points * size;
        if (run->point + readable > job->points) {
            memset(spare[axis], 0, (size_t)(readable * size));
            run->coordinates[axis] =
                memcpy(spare[axis], run->coordinates[axis], (size_t)(run->count * size));
        }
    }
}

/* The hardware cannot predict which samples come next, and a run meets too few new cache lines for
 * their misses to overlap. But most maps are smooth: a few steps on along the slowest axis of the
 * traversal, all points of a tile have moved about as far as the one at `position` has. */
static int64_t samples_ahead(const struct tiling *tiling, const int64_t position[3]) {
    const struct interpolation *job = &tiling->job;
    const int64_t *shape = tiling->shape;
    int slowest = shape[0] > 1 ? 0 : 1;
    int64_t steps = STEPS_AHEAD + job->order / 2, here[3], there[3];
    if (shape[slowest] <= steps)
        return 0;
    memcpy(here, position, sizeof here);
    here[slowest] = smaller(here[slowest], shape[slowest] - 1 - steps);
    memcpy(there, here, sizeof there);
    there[slowest] += steps;
    int64_t point = (here[0] * shape[1] + here[1]) * shape[2] + here[2], elements = 0;
    int64_t later = (there[0] * shape[1] + there[1]) * shape[2] + there[2];
#pragma GCC unroll 1
    for (int axis = job->first_axis; axis < 3; axis++) {
        double moved = interpolation_coordinate(job, axis, later, there) -
                       interpolation_coordinate(job, axis, point, here);
        if (!(fabs(moved) < (double)job->lengths[axis]))
            return 0;
        elements += (int64_t)floor(moved + 0.5 * (job->order + 1)) * job->strides[axis];
    }
    return elements * (int64_t)gpud_dtype_bytes(job->x_dtype);
}

/* Returns false if the call is to stop. */
static bool sample_tile(const struct tiling *tiling, int64_t tile, struct run *run,
                        struct stop_poll *poll) {
    const struct interpolation *job = &tiling->job;
    const int64_t *shape = tiling->shape;
    int64_t first[3], last[3], point_bytes = job->channels * job->element_bytes;
    double table[3][RUN_POINTS];
    for (int axis = 0; axis < 3; axis++) { /* The next tile goes on where this one's last run is. */
        first[axis] = tile % tiling->counts[axis] * tiling->tile[axis];
        last[axis] = smaller(first[axis] + tiling->tile[axis], shape[axis]) - 1;
        tile /= tiling->counts[axis];
    }
    run->image = tile;
    run->count = last[2] - first[2] + 1;
    if (job->image_elements)
        run->samples = (const char *)job->x +
                       (size_t)(run->image * job->image_elements) * gpud_dtype_bytes(job->x_dtype);
    if (job->matrix_columns)
        tabulate_columns(run, first[2], table);
    for (int64_t z = first[0]; z <= last[0]; z++) {
        run->samples_ahead = samples_ahead(
            tiling, (int64_t[]){z, (first[1] + last[1]) / 2, (first[2] + last[2]) / 2});
        for (int64_t y = first[1]; y <= last[1]; y++) {
            bool wraps = shape[0] > 1 && y + RUNS_AHEAD > last[1];
            int64_t rows_ahead = RUNS_AHEAD + (wraps ? shape[1] - (last[1] + 1 - first[1]) : 0);
            int64_t points_ahead = rows_ahead * (shape[0] * shape[1] > 1 ? shape[2] : run->count);
            run->point = (z * shape[1] + y) * shape[2] + first[2];
            run->results =
                (char *)job->output + (run->image * job->points + run->point) * point_bytes;
            run->phase = (uint32_t)(y + z);
            run->results_ahead = points_ahead * point_bytes;
            if (job->matrix_columns) {
                for (int axis = job->first_axis; axis < 3; axis++)
                    run->origins[axis] = affine_sum(job, axis, (int64_t[]){z, y, 0}, 2);
            } else {
                find_coordinates(run, table);
                run->coordinates_ahead = points_ahead * (run->has_floats ? 4 : 8);
            }
            tiling->sample(run);
            if (should_stop_after(poll, run->count * tiling->work))
                return false;
        }
    }
    return true;
}

static void sample_tiles(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct tiling *tiling = context;
    const struct interpolation *job = &tiling->job;
    struct stop_poll poll = {tiling->call};
    struct run run = {tiling->call, job, .has_floats = job->coordinate_dtype == GPUD_F32};
    for (int axis = job->first_axis; axis < 3; axis++) {
        size_t stride = job->lengths[axis] > 1 ? (size_t)job->strides[axis] : 0;
        run.steps[axis] = (uint32_t)(stride * gpud_dtype_bytes(job->x_dtype));
        run.last_window +=
            (uint32_t)(job->lengths[axis] - window_length(job, axis)) * run.steps[axis];
    }
    while (begin < end && sample_tile(tiling, begin, &run, &poll))
        begin++;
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
