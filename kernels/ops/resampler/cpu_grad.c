/* resampler_grad.
 *
 * Threads divide an image into bands of pixels. Each goes through all of the points in order, and
 * adds the taps that fall in its band. So every pixel gets the same terms in the same order,
 * however many bands there are. Each band also gives grad_warp for its share of the points.
 *
 * Points that far outnumber the pixels are first cut into slices, by their number alone. Each
 * slice has sums of its own, which are joined at the end. */
#include "kernels/common/element.h"
#include "kernels/ops/resampler/cells.h"

enum {
    SLICE_POINTS = 4096,        /* A slice has at least so many, */
    SLICE_POINTS_PER_PIXEL = 8, /* and so many for each pixel. */
    MAX_BANDS = 32,             /* Each locates every point, so more gain little. */
    TASK_WORK = 100000          /* In channels, of which a point's overhead is worth 16. */
};

/* An item of work is one band of one slice of an image. */
struct job {
    struct resampler resampler;
    int64_t pixels, slices, bands; /* Of each image. */
    int64_t sum_bytes;             /* Of one pixel's sums. */
    const void *zeros;
    char *sinks; /* A pixel for each thread, which takes the taps outside its band. */
    int64_t sink_bytes;
    char *sums;      /* By image, slice and pixel. It is grad_data itself where that can be. */
    char *band_sums; /* Or else, for f16, a band for each thread. */
};

struct band {
    struct window window;
    char *sums;
    int64_t cleared; /* Pixels before this one have been set to zero. */
};

/* Where part `part` of `parts` nearly equal ones starts. */
static int64_t share(int64_t total, int64_t part, int64_t parts) {
    return total / parts * part + (part < total % parts ? part : total % parts);
}

/* Points mostly move along a row, but the CPU's own prefetchers lose track as they change rows. So
 * each whole vector of channels asks for the memory a little further on. */
SIMD_INLINE void prefetch_beyond(const void *pixel, int64_t at, int64_t count, gpud_dtype dtype) {
    if (__builtin_constant_p(count) && count == vreal_lanes(dtype) && SIMD_BYTES > 16)
        __builtin_prefetch((const void *)((uintptr_t)pixel + at * real_bytes(dtype) + 2048));
}

/* Adds `grad` times the slopes between the taps' values `v`. `sides` are from weigh_sides(). */
SIMD_INLINE void add_slopes(const vreal *v, const vreal *sides, vreal grad, vreal *by_x,
                            vreal *by_y, gpud_dtype dtype) {
    vreal across = vreal_multiply(sides[0], vreal_subtract(v[1], v[0], dtype), dtype);
    vreal down = vreal_multiply(sides[2], vreal_subtract(v[2], v[0], dtype), dtype);
    across = vreal_fma(sides[1], vreal_subtract(v[3], v[2], dtype), across, dtype);
    down = vreal_fma(sides[3], vreal_subtract(v[3], v[1], dtype), down, dtype);
    *by_x = vreal_fma(grad, across, *by_x, dtype);
    *by_y = vreal_fma(grad, down, *by_y, dtype);
}

SIMD_INLINE void differentiate_vector(const struct point *point, const char *grads, vreal *by_x,
                                      vreal *by_y, int64_t at, int64_t count, gpud_dtype dtype) {
    prefetch_beyond(point->pixels[3], at, count, dtype);
    prefetch_beyond(grads, at, count, dtype);
    vreal v[RESAMPLER_TAPS];
#pragma GCC unroll 4
    for (int tap = 0; tap < RESAMPLER_TAPS; tap++)
        v[tap] = vreal_load(point->pixels[tap], at, count, dtype);
    add_slopes(v, point->factors, vreal_load(grads, at, count, dtype), by_x, by_y, dtype);
}

/* A point out of range has zero gradients even if its grad_output is not finite. */
SIMD_INLINE bool is_out_of_range(const struct taps *taps, int64_t i) {
    return (taps->pixels[0][i] == taps->pixels[3][i]) & (taps->pixels[1][i] == taps->pixels[2][i]);
}

SIMD_INLINE void differentiate_lanes(const struct taps *taps, const union factors *sides,
                                     const float *grads, float *grad_warp) {
    float by_x[CHUNK_POINTS], by_y[CHUNK_POINTS];
    for (int64_t i = 0; i < CHUNK_POINTS; i += LANES) {
        vf32 v[RESAMPLER_TAPS], factors[4], x = {0}, y = {0};
#pragma GCC unroll 4
        for (int tap = 0; tap < RESAMPLER_TAPS; tap++) {
            v[tap] = gather_tap(taps, tap, i);
            factors[tap] = vf32_load(sides[tap].f32 + i);
        }
        add_slopes(v, factors, vf32_load(grads + i), &x, &y, GPUD_F32);
        vf32_store(by_x + i, x);
        vf32_store(by_y + i, y);
    }
    for (int64_t i = 0; i < CHUNK_POINTS; i++) {
        float x = by_x[i], y = by_y[i];
        grad_warp[2 * i] = is_out_of_range(taps, i) ? 0 : x;
        grad_warp[2 * i + 1] = is_out_of_range(taps, i) ? 0 : y;
    }
}

/* The weights of the upper and lower rows, and of the left and right columns. */
ROW_SHARED void weigh_sides(const struct cells *cells, union factors sides[4], gpud_dtype dtype) {
    for (int64_t i = 0; i < cells->count; i += DOUBLE_LANES) {
        vf64 right = vf64_load(cells->right + i), down = vf64_load(cells->down + i);
        factors_set(&sides[0], i, 1 - down, dtype);
        factors_set(&sides[1], i, down, dtype);
        factors_set(&sides[2], i, 1 - right, dtype);
        factors_set(&sides[3], i, right, dtype);
    }
}

SIMD_INLINE void differentiate(const struct job *job, const struct cells *cells, int64_t image,
                               int64_t first, int64_t channels, gpud_dtype dtype) {
    const struct resampler *r = &job->resampler;
    struct taps taps;
    union factors sides[4];
    cells_address_data(cells, r, image, job->zeros, &taps);
    weigh_sides(cells, sides, dtype);
    int64_t pixel_bytes = channels * real_bytes(dtype);
    const char *grads = (const char *)r->grad_output + first * pixel_bytes, *zeros = job->zeros;
    void *grad_warp = r->grad_warp;
    if (lanes_are_points(cells, channels, dtype)) {
        differentiate_lanes(&taps, sides, (const float *)grads, (float *)grad_warp + 2 * first);
        return;
    }
    for (int64_t i = 0, count = cells->count; i < count; i++, grads += pixel_bytes) {
        struct point point = point_at(&taps, sides, i, dtype);
        vreal by_x = {0}, by_y = {0};
        const char *own_grads = is_out_of_range(&taps, i) ? zeros : grads;
        ROW_STEPS(differentiate_vector, channels, dtype, &point, own_grads, &by_x, &by_y);
        vreal_store(grad_warp, 2 * (first + i), 2, vreal_sum_pair(by_x, by_y, channels, dtype),
                    dtype);
    }
}

/* Clearing pixels only when points come near them leaves them in the cache for those points. */
static void clear_up_to(struct band *band, int64_t end) {
    const struct window *window = &band->window;
    end = end < window->end ? end : window->end;
    if (end <= band->cleared)
        return;
    memset(band->sums + (band->cleared - window->begin) * window->pixel_bytes, 0,
           (end - band->cleared) * window->pixel_bytes);
    band->cleared = end;
}

/* Sets bit 2i if point i has a tap in the band, and clears the pixels up to the last such tap. */
ROW_SHARED uint64_t admit_points(struct band *band, const struct cells *cells, int64_t width) {
    const vf64 none = vf64_splat(-1);
    double begin = (double)band->window.begin, end = (double)band->window.end;
    vf64 furthest = none;
    uint64_t outside = 0;
    for (int64_t i = 0; i < cells->count; i += DOUBLE_LANES) {
        vf64 last = none;
#pragma GCC unroll 4
        for (int tap = 0; tap < RESAMPLER_TAPS; tap++) {
            vf64 pixels = cells_pixels(cells, width, tap, i);
            last = if_within(pixels, begin, end, pixels, last);
        }
        furthest = vf64_max(furthest, last);
        outside |= (uint64_t)(vi32_mask_bits((vi32)last >> 31) >> 1) << 2 * i;
    }
    double last = -1;
    for (int lane = 0; lane < DOUBLE_LANES; lane++)
        last = furthest[lane] > last ? furthest[lane] : last;
    if ((int64_t)last >= band->cleared)
        clear_up_to(band, (int64_t)last + 1 + 2048 / band->window.pixel_bytes);
    return ~outside & UINT64_MAX / 3 >> 2 * (CHUNK_POINTS - cells->count);
}

SIMD_INLINE void scatter_vector(const struct point *point, const char *grads, int64_t at,
                                int64_t count, gpud_dtype dtype) {
    vreal grad = vreal_load(grads, at, count, dtype), sums[RESAMPLER_TAPS];
#pragma GCC unroll 4
    for (int tap = 0; tap < RESAMPLER_TAPS; tap++)
        sums[tap] = vreal_load(point->pixels[tap], at, count, real_dtype(dtype));
#pragma GCC unroll 4
    for (int tap = 0; tap < RESAMPLER_TAPS; tap++)
        vreal_store(point->pixels[tap], at, count,
                    vreal_fma(point->factors[tap], grad, sums[tap], dtype), real_dtype(dtype));
}

ROW_SHARED bool share_one_cell(const struct cells *cells) {
    bool same = cells->count == CHUNK_POINTS;
    for (int i = CHUNK_POINTS - 1; same && i > 0; i--)
        same = cells->upper_left[i] == cells->upper_left[0] &&
               cells->upper_right[i] == cells->upper_right[0];
    return same;
}

SIMD_INLINE void one_cell_vector(const struct taps *taps, const union factors *weights,
                                 const char *grads, int64_t channels, int64_t at, int64_t count,
                                 gpud_dtype dtype) {
    gpud_dtype real = real_dtype(dtype);
    vreal sums[RESAMPLER_TAPS] = {0};
#pragma GCC unroll 1
    for (int64_t i = 0; i < CHUNK_POINTS; i++) {
        vreal grad = vreal_load(grads, i * channels + at, count, dtype);
#pragma GCC unroll 4
        for (int tap = 0; tap < RESAMPLER_TAPS; tap++)
            sums[tap] = vreal_fma(vreal_load_splat(&weights[tap], i, real), grad, sums[tap], real);
    }
#pragma GCC unroll 1
    for (int tap = 0; tap < RESAMPLER_TAPS; tap++) {
        char *pixel = (char *)taps->pixels[tap][0];
        vreal_store(pixel, at, count,
                    vreal_add(vreal_load(pixel, at, count, real), sums[tap], real), real);
    }
}

/* Sums a chunk that lies in one cell by itself first, which is both faster and more accurate. */
ROW_SHARED void scatter_one_cell(const struct resampler *r, const struct taps *taps,
                                 const union factors *weights, const char *grads) {
    WITH_FLOAT_DTYPE(r->dtype, ROW_STEPS(one_cell_vector, r->channels, DTYPE, taps, weights, grads,
                                         r->channels));
}

SIMD_INLINE void scatter(const struct resampler *r, struct band *band, const struct cells *cells,
                         int64_t first, int64_t channels, gpud_dtype dtype) {
    uint64_t admitted = admit_points(band, cells, r->width);
    if (!admitted)
        return;
    struct taps taps;
    union factors weights[RESAMPLER_TAPS];
    cells_address(cells, r->width, &band->window, &taps);
    cells_weigh(cells, weights, dtype);
    int64_t pixel_bytes = channels * real_bytes(dtype);
    const char *grads = (const char *)r->grad_output + first * pixel_bytes;
    if (share_one_cell(cells)) {
        scatter_one_cell(r, &taps, weights, grads);
        return;
    }
    for (; admitted; admitted &= admitted - 1) {
        int64_t i = __builtin_ctzll(admitted) / 2;
        struct point point = point_at(&taps, weights, i, dtype);
        ROW_STEPS_UNMASKED(scatter_vector, channels, dtype, &point, grads + i * pixel_bytes);
    }
}

static int64_t most_band_bytes(const struct job *job) {
    return share(job->pixels, 1, job->bands) * job->sum_bytes;
}

ROW_SHARED struct band band_of(const struct job *job, int64_t item, uint32_t thread) {
    int64_t begin = share(job->pixels, item % job->bands, job->bands);
    int64_t end = share(job->pixels, item % job->bands + 1, job->bands);
    char *sums = job->band_sums
                     ? job->band_sums + thread * most_band_bytes(job)
                     : job->sums + (item / job->bands * job->pixels + begin) * job->sum_bytes;
    char *sink = memset(job->sinks + thread * job->sink_bytes, 0, job->sum_bytes);
    return (struct band){{sums, sink, begin, end, job->sum_bytes}, sums, begin};
}

SIMD_INLINE void round_vector(void *halves, const void *sums, int64_t at, int64_t count,
                              gpud_dtype dtype) {
    vreal_store(halves, at, count, vreal_load(sums, at, count, GPUD_F32), dtype);
}

ROW_SHARED void finish_band(const struct job *job, struct band *band, int64_t image) {
    const struct resampler *r = &job->resampler;
    clear_up_to(band, band->window.end);
    if (r->dtype != GPUD_F16 || job->slices > 1)
        return;
    uint16_t *halves =
        (uint16_t *)r->output + (image * job->pixels + band->window.begin) * r->channels;
    ROW_STEPS(round_vector, (band->window.end - band->window.begin) * r->channels, GPUD_F16, halves,
              band->sums);
}

SIMD_INLINE void run_bands(void *context, int64_t begin, int64_t end, uint32_t thread, int few,
                           gpud_dtype dtype) {
    const struct job *job = context;
    const struct resampler *r = &job->resampler;
    int64_t channels = few ? few : r->channels;
    for (int64_t item = begin; item < end; item++) {
        int64_t image = item / job->bands / job->slices, slice = item / job->bands % job->slices;
        int64_t start = image * r->points + share(r->points, slice, job->slices);
        int64_t stop = image * r->points + share(r->points, slice + 1, job->slices);
        int64_t own_start = start + share(stop - start, item % job->bands, job->bands);
        int64_t own_stop = start + share(stop - start, item % job->bands + 1, job->bands);
        struct band band = band_of(job, item, thread);
        for (int64_t first = start; first < stop; first += CHUNK_POINTS) {
            struct cells cells;
            cells_find(&cells, r, first, stop);
            if (first >= own_start && first < own_stop)
                differentiate(job, &cells, image, first, channels, dtype);
            scatter(r, &band, &cells, first, channels, dtype);
        }
        finish_band(job, &band, image);
    }
}

ROW_TASKS(band_tasks, run_bands)

static void join_slices(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct job *job = context;
    const struct resampler *r = &job->resampler;
    gpud_tensor sums = {job->sums, real_dtype(r->dtype)}, output = {r->output, r->dtype};
    int64_t elements = job->pixels * r->channels;
    for (int64_t i = begin; i < end; i++) {
        int64_t first = i / elements * job->slices * elements + i % elements;
        double total = 0;
        for (int64_t slice = 0; slice < job->slices; slice++)
            total += element_get(&sums, first + slice * elements);
        element_set(&output, i, total);
    }
}

static int64_t at_most(int64_t value, int64_t most) {
    return value < most ? value : most;
}

/* Returns the work of one item. */
static int64_t divide_work(struct job *job, int64_t threads) {
    const struct resampler *r = &job->resampler;
    int64_t slices =
        at_most(r->points / SLICE_POINTS, r->points / SLICE_POINTS_PER_PIXEL / job->pixels);
    job->slices = slices > 1 ? slices : 1;
    int64_t work = r->points / job->slices * (r->channels + 16) + job->pixels * r->channels / 4;
    int64_t wanted = threads > 1 ? (2 * threads - 1) / (r->images * job->slices) + 1 : 1;
    job->bands = at_most(at_most(wanted, MAX_BANDS), at_most(job->pixels, work / TASK_WORK + 1));
    return work / job->bands;
}

static bool allocate(gpud_call *call, struct job *job, int64_t items) {
    const struct resampler *r = &job->resampler;
    job->zeros = zero_pixel(call, r);
    /* A spare line keeps one thread's masked vectors off the next one's sink. */
    job->sink_bytes = (job->sum_bytes / ROW_LINE_BYTES + 2) * ROW_LINE_BYTES;
    job->sinks = call->host->scratch(call, call->threads * job->sink_bytes);
    if (job->slices == 1 && r->dtype != GPUD_F16)
        job->sums = r->output;
    else if (job->slices == 1 && items > call->threads)
        job->band_sums = call->host->scratch(call, call->threads * most_band_bytes(job));
    else
        job->sums =
            call->host->scratch(call, r->images * job->slices * job->pixels * job->sum_bytes);
    return job->zeros && job->sinks && (job->sums || job->band_sums);
}

gpud_status ISA_NAME(resampler_grad_cpu)(gpud_call *call) {
    if (resampler_clear_if_empty(call))
        return GPUD_OK;
    struct resampler r = resampler_of(call);
    struct job job = {r, r.height * r.width,
                      .sum_bytes = r.channels * real_bytes(real_dtype(r.dtype))};
    int64_t work = divide_work(&job, call->threads), items = r.images * job.slices * job.bands;
    if (!allocate(call, &job, items))
        return GPUD_NO_MEMORY;
    call->host->parallel(call, items, (TASK_WORK - 1) / work + 1,
                         row_task(band_tasks, r.channels, r.dtype), &job);
    if (job.slices > 1)
        call->host->parallel(call, gpud_tensor_elements(&call->outputs[0]),
                             TASK_WORK / 4 / job.slices + 1, join_slices, &job);
    return GPUD_OK;
}
