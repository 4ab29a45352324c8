/* data_format=channels_first. Sampling and its gradient work on a pixel's channels together, so
 * they run on copies that have their channels last. */
#include <string.h>

#include "kernels/common/dispatch.h"
#include "kernels/common/launch.h"
#include "kernels/common/simd/transpose.h"
#include "kernels/ops/resampler/gpu.h"

/* The CPU takes so few pixels at a time that their lines stay in the cache between channels. */
enum { TILE_PIXELS = 64, GRAIN_ELEMENTS = 1 << 16 };

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* Copies LANES channels of `count` float32 pixels, a square at a time. `count` is at least LANES,
 * and the last square overlaps the one before. The steps are between the rows of a square. */
SIMD_INLINE void copy_squares(float *to, int64_t to_step, const float *from, int64_t from_step,
                              int64_t count, bool to_planes) {
    for (int64_t next = 0; next < count; next += LANES) {
        int64_t pixel = least(next, count - LANES);
        vf32 square[LANES];
        for (int i = 0; i < LANES; i++)
            square[i] = vf32_load(from + pixel * (to_planes ? from_step : 1) + i * from_step);
        vf32_transpose(square);
        for (int i = 0; i < LANES; i++)
            vf32_store(to + pixel * (to_planes ? 1 : to_step) + i * to_step, square[i]);
    }
}

/* The items are the pixels of all images. `size`, an element's bytes, and `to_planes` are
 * constants. */
static inline __attribute__((always_inline)) void copy_pixels(const struct resampler_layout_job job,
                                                              int64_t begin, int64_t end,
                                                              int64_t size, bool to_planes) {
    int64_t plane_bytes = job.pixels * size, pixel_bytes = job.channels * size;
    for (int64_t count; begin < end; begin += count) {
        int64_t pixel = begin % job.pixels;
        count = least(least(TILE_PIXELS, job.pixels - pixel), end - begin);
        for (int64_t channel = 0; channel < job.channels; channel++) {
            int64_t planar = (begin - pixel) * pixel_bytes + channel * plane_bytes + pixel * size;
            int64_t interleaved = begin * pixel_bytes + channel * size;
            const char *from = (const char *)job.from + (to_planes ? interleaved : planar);
            char *to = (char *)job.to + (to_planes ? planar : interleaved);
            if (size == sizeof(float) && count >= LANES && channel + LANES <= job.channels) {
                copy_squares((float *)to, to_planes ? job.pixels : job.channels,
                             (const float *)from, to_planes ? job.channels : job.pixels, count,
                             to_planes);
                channel += LANES - 1;
                continue;
            }
#pragma GCC unroll 4
            for (int64_t i = 0; i < count; i++)
                memcpy(to + i * (to_planes ? size : pixel_bytes),
                       from + i * (to_planes ? pixel_bytes : size), size);
        }
    }
}

#define DEFINE_TASK(size)                                                                 \
    static void copy_##size(void *context, int64_t begin, int64_t end, uint32_t thread) { \
        (void)thread;                                                                     \
        const struct resampler_layout_job *job = context;                                 \
        if (job->to_planes)                                                               \
            copy_pixels(*job, begin, end, size, true);                                    \
        else                                                                              \
            copy_pixels(*job, begin, end, size, false);                                   \
    }

DEFINE_TASK(2)
DEFINE_TASK(4)
DEFINE_TASK(8)

/* Copies between a tensor with its channels first and one with them last. */
static void copy(gpud_call *call, const gpud_tensor *planar, const gpud_tensor *interleaved,
                 bool to_planes, bool on_gpu) {
    int64_t elements = gpud_tensor_elements(planar), images = planar->shape[0],
            channels = planar->shape[1];
    if (planar->data == interleaved->data)
        return;
    struct resampler_layout_job job = {(to_planes ? interleaved : planar)->data,
                                       (to_planes ? planar : interleaved)->data,
                                       images,
                                       channels,
                                       elements / images / channels,
                                       to_planes};
    if (!on_gpu) {
        call->host->parallel(call, images * job.pixels, GRAIN_ELEMENTS / channels + TILE_PIXELS,
                             BY_FLOAT_DTYPE(planar->dtype, copy_2, copy_4, copy_8), &job);
        return;
    }
    while (job.channel_bits < 5 && 1 << job.channel_bits < channels)
        job.channel_bits++;
    LAUNCH(call,
           BY_FLOAT_DTYPE(planar->dtype, "resampler_layout_2", "resampler_layout_4",
                          "resampler_layout_8"),
           blocks_for(elements, RESAMPLER_LAYOUT_TILE), RESAMPLER_THREADS, job);
}

/* Moves axis 1 to the end. The tensor gets scratch memory, unless both layouts have the same bytes.
 * Returns false if that runs out. */
static bool make_interleaved(gpud_call *call, gpud_tensor *tensor) {
    int64_t channels = tensor->shape[1];
    for (uint32_t axis = 2; axis < tensor->rank; axis++)
        tensor->shape[axis - 1] = tensor->shape[axis];
    tensor->shape[tensor->rank - 1] = channels;
    if (channels == 1 || gpud_tensor_elements(tensor) == 0)
        return true;
    tensor->data = call->host->scratch(call, gpud_tensor_bytes(tensor));
    return tensor->data != NULL;
}

gpud_status resampler_run_channels_last(gpud_call *call, gpud_callback *run, bool on_gpu) {
    if (!call->args[RESAMPLER_DATA_FORMAT].integer)
        return run(call);
    const gpud_tensor *inputs = call->inputs;
    gpud_tensor *outputs = call->outputs, input_copies[RESAMPLER_GRAD_OUTPUT + 1], output_copies[2];
    bool is_gradient = call->input_count > RESAMPLER_GRAD_OUTPUT;
    memcpy(input_copies, inputs, call->input_count * sizeof *inputs);
    memcpy(output_copies, outputs, (1 + is_gradient) * sizeof *outputs);
    if (!make_interleaved(call, &output_copies[0]))
        return GPUD_NO_MEMORY;
    for (uint32_t i = 0; i < call->input_count; i++) {
        if (i != RESAMPLER_WARP && !make_interleaved(call, &input_copies[i]))
            return GPUD_NO_MEMORY;
        copy(call, &inputs[i], &input_copies[i], false, on_gpu);
    }

    /* The host knows a call by its address, so this one is changed rather than copied. */
    call->inputs = input_copies;
    call->outputs = output_copies;
    gpud_status status = run(call);
    call->inputs = inputs;
    call->outputs = outputs;

    if (!status)
        copy(call, &outputs[0], &output_copies[0], true, on_gpu);
    return status;
}
