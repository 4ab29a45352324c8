/* resampler: a chunk of points is located, and then each is blended, a vector of channels at once.
 */
#include "kernels/ops/resampler/cells.h"

struct job {
    struct resampler resampler;
    const void *zeros;
};

SIMD_INLINE void blend_vector(const struct point *point, void *output, int64_t at, int64_t count,
                              gpud_dtype dtype) {
    vreal sum = vreal_blend((const char *const *)point->pixels, point->factors, RESAMPLER_TAPS, at,
                            count, dtype);
    vreal_store(output, at, count, sum, dtype);
}

/* It rounds as blend_vector() does, so it does not matter which of them a point goes through. */
SIMD_INLINE void blend_lanes(const struct taps *taps, const union factors *weights, float *output) {
    for (int64_t i = 0; i < CHUNK_POINTS; i += LANES) {
        vf32 sum = vf32_load(weights[0].f32 + i) * gather_tap(taps, 0, i);
        for (int tap = 1; tap < RESAMPLER_TAPS; tap++)
            sum = vf32_fma(vf32_load(weights[tap].f32 + i), gather_tap(taps, tap, i), sum);
        vf32_store(output + i, sum);
    }
}

SIMD_INLINE void sample_points(void *context, int64_t begin, int64_t end, uint32_t thread, int few,
                               gpud_dtype dtype) {
    (void)thread;
    const struct job *job = context;
    const struct resampler *r = &job->resampler;
    int64_t channels = few ? few : r->channels, pixel_bytes = channels * real_bytes(dtype);
    struct cells cells;
    struct taps taps;
    union factors weights[RESAMPLER_TAPS];
    for (int64_t first = begin, image = begin / r->points; first < end; first += cells.count) {
        image += first == (image + 1) * r->points;
        int64_t image_end = (image + 1) * r->points;
        cells_find(&cells, r, first, end < image_end ? end : image_end);
        cells_address_data(&cells, r, image, job->zeros, &taps);
        cells_weigh(&cells, weights, dtype);
        char *output = (char *)r->output + first * pixel_bytes;
        if (lanes_are_points(&cells, channels, dtype)) {
            blend_lanes(&taps, weights, (float *)output);
            continue;
        }
        for (int64_t i = 0, count = cells.count; i < count; i++, output += pixel_bytes) {
            struct point point = point_at(&taps, weights, i, dtype);
            ROW_STEPS(blend_vector, channels, dtype, &point, output);
        }
    }
}

ROW_TASKS(sample_tasks, sample_points)

gpud_status ISA_NAME(resampler_cpu)(gpud_call *call) {
    if (resampler_clear_if_empty(call))
        return GPUD_OK;
    struct resampler r = resampler_of(call);
    struct job job = {r, zero_pixel(call, &r)};
    if (!job.zeros)
        return GPUD_NO_MEMORY;
    call->host->parallel(call, r.images * r.points, 200000 / (r.channels + 8) + 1,
                         row_task(sample_tasks, r.channels, r.dtype), &job);
    return GPUD_OK;
}
