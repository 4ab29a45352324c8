/* Starts the prefilter's kernels. Each pole of each axis goes from one array to the other of two,
 * the output and a scratch one, in the order that ends in the output. */
#include "kernels/common/launch.h"
#include "kernels/ops/spline_filter/gpu.h"

#define KERNEL(name) (output->dtype == GPUD_F32 ? name "_f32" : name "_f64")

static void launch_step(gpud_call *call, struct prefilter_step step) {
    const gpud_tensor *output = &call->outputs[0];
    int64_t lines = step.outer * step.inner;
    int64_t segments = lines * ((step.length + PREFILTER_SEGMENT - 1) / PREFILTER_SEGMENT);
    uint32_t line_blocks = blocks_for(lines, PREFILTER_THREADS);
    if (step.length <= PREFILTER_SHORT_LINE) {
        LAUNCH(call, KERNEL("prefilter_lines"), line_blocks, PREFILTER_THREADS, step);
        return;
    }
    call->host->fill(call, step.is_spoilt, 0, (size_t)lines);
    LAUNCH(call, KERNEL("prefilter_segments"), blocks_for(segments, PREFILTER_THREADS),
           PREFILTER_THREADS, step);
    LAUNCH(call, KERNEL("prefilter_spoil"), line_blocks, PREFILTER_THREADS, step);
}

gpud_status spline_filter_gpu(gpud_call *call) {
    const gpud_tensor *output = &call->outputs[0];
    int64_t elements = gpud_tensor_elements(output);
    if (elements == 0)
        return GPUD_OK;
    struct prefilter_pass passes[GPUD_MAX_RANK];
    int count = prefilter_passes(call, NULL, output->dtype, passes);
    int steps_left = count ? count * passes[0].pole_count : 0;
    void *arrays[2] = {output->data, call->host->scratch(call, gpud_tensor_bytes(output))};
    uint8_t *is_spoilt = call->host->scratch(call, (size_t)elements / PREFILTER_SHORT_LINE + 1);
    if (!arrays[1] || !is_spoilt)
        return GPUD_NO_MEMORY;
    const void *from = call->inputs[0].data;
    if (count == 0 || prefilter_changes_layout(call)) {
        struct prefilter_copy copy = prefilter_copy_of(call, arrays[steps_left % 2], output->dtype);
        LAUNCH(call, "prefilter_pad", blocks_for(elements, PREFILTER_THREADS), PREFILTER_THREADS,
               copy);
        from = copy.to;
    }
    for (const struct prefilter_pass *pass = passes; pass < passes + count; pass++) {
        for (int i = 0; i < pass->pole_count; i++) {
            void *to = arrays[--steps_left % 2];
            launch_step(call,
                        (struct prefilter_step){from, to, is_spoilt, pass->outer, pass->length,
                                                pass->inner, pass->mode, pass->poles[i]});
            from = to;
        }
    }
    return GPUD_OK;
}
