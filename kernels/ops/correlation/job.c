#include "kernels/ops/correlation/tiles.h"

/* Runs of nearly equal length. */
static struct comb comb_for(int64_t count, int64_t step, struct run_limit limit) {
    int64_t longest = tile_divide_up(count, step), pieces = tile_divide_up(longest, limit.most);
    int64_t length = tile_divide_up(longest, pieces * limit.multiple) * limit.multiple;
    return (struct comb){count, step, tile_min(step, count) * tile_divide_up(longest, length),
                         (int)tile_min(length, longest)};
}

/* The greatest, of two numbers above 0. */
static int64_t common_divisor(int64_t a, int64_t b) {
    for (int64_t rest = a % b; rest != 0; rest = a % b) {
        a = b;
        b = rest;
    }
    return b;
}

static void split_axis(struct correlation_job *job, int axis, const struct tile_limits *limits) {
    const struct correlation_shape *shape = &job->shape;
    /* A stride that is never taken can be whatever makes the longest runs. */
    int64_t stride_2 = shape->shifts > 1 ? shape->stride_2 : 1;
    int64_t stride_1 = shape->outputs[axis] > 1 ? shape->stride_1 : stride_2;
    int64_t divisor = common_divisor(stride_1, stride_2);
    int64_t output_step = stride_2 / divisor, shift_step = stride_1 / divisor, pixel_step;
    if (output_step <= shape->size[axis] / stride_1) {
        pixel_step = output_step * stride_1;
    } else { /* No line has two pixels in the image. Runs of one item keep all steps small. */
        pixel_step = shape->size[axis];
        output_step = shape->outputs[axis];
        shift_step = shape->shifts;
    }
    job->stride_1[axis] = stride_1;
    job->pixel_step[axis] = pixel_step;
    job->output_step[axis] = output_step;
    job->shifts[axis] = comb_for(shape->shifts, shift_step, limits->shifts[axis]);
    job->places[axis] = job->incoming
                            ? comb_for(shape->size[axis], pixel_step, limits->places[axis])
                            : comb_for(shape->outputs[axis], output_step, limits->places[axis]);
}

struct correlation_job correlation_job_for(const gpud_call *call,
                                           const struct tile_limits *limits) {
    struct correlation_job job = {.shape = correlation_shape_of(call),
                                  .features = {call->inputs[0].data, call->inputs[1].data},
                                  .results = {call->outputs[0].data}};
    if (call->input_count == 3) {
        job.incoming = call->inputs[2].data;
        job.results[1] = call->outputs[1].data;
    }
    double side = (double)job.shape.kernel_size;
    job.scale = (float)(1 / (side * side * (double)job.shape.channels));
    split_axis(&job, ALONG_Y, limits);
    split_axis(&job, ALONG_X, limits);
    job.channels = comb_for(job.shape.channels, 1, limits->channels);
    job.tiles = job.shape.batch * job.places[ALONG_Y].runs * job.places[ALONG_X].runs *
                (job.incoming ? 2 * job.channels.runs
                              : job.shifts[ALONG_Y].runs * job.shifts[ALONG_X].runs);
    return job;
}
