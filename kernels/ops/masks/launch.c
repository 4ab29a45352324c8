/* Starts the kernels of label_regions and binary_morphology. */
#include "kernels/common/launch.h"

#include "kernels/common/stop.h"
#include "kernels/ops/masks/gpu.h"

/* Asking whether anything has changed waits for the GPU, so it is done after this many steps. */
enum { STEPS_PER_CHECK = 16 };

#define LAUNCH_THREADS(call, kernel, threads, parameter) \
    LAUNCH(call, kernel, blocks_for(threads, MASKS_THREADS), MASKS_THREADS, parameter)

static bool pack(gpud_call *call, const struct mask_layout *layout, struct packing *packing) {
    packing->bits = call->host->scratch(call, layout->words * sizeof(uint64_t));
    struct masks_transfer job = {*layout, *packing};
    if (packing->bits)
        LAUNCH_THREADS(call, "masks_pack", layout->words * WORD_PIECES, job);
    return packing->bits != NULL;
}

/* Joins the runs of job->bits. Each row of the grid takes one neighbour, and the last the links
 * within rows and to node 0. */
static bool join_runs(gpud_call *call, const struct mask_plan *plan, struct masks_regions *job) {
    const struct mask_layout *layout = &plan->layout;
    job->layout = *layout;
    job->connectivity = plan->connectivity_on_device;
    job->joins = plan->connectivity.joins;
    job->tiles = blocks_for(layout->words, MASKS_THREADS);
    job->parents = call->host->scratch(call, (layout->rows * layout->width + 1) * sizeof(uint32_t));
    if (!job->parents)
        return false;
    LAUNCH(call, "masks_plant", job->tiles, MASKS_THREADS, *job);
    call->host->launch(call, &(gpud_launch){"masks_join",
                                            {job->tiles, plan->connectivity.count + 1},
                                            {MASKS_THREADS},
                                            0,
                                            sizeof *job,
                                            job});
    return true;
}

gpud_status label_gpu(gpud_call *call) {
    if (gpud_tensor_elements(&call->inputs[MASKS_INPUT]) == 0)
        return call->host->fill(call, call->outputs[1].data, 0, sizeof(int64_t));
    const struct mask_plan *plan;
    gpud_status status = label_plan(call, &plan);
    if (status)
        return status;
    struct packing packing = {mask_source_of(&call->inputs[MASKS_INPUT])};
    if (!pack(call, &plan->layout, &packing))
        return GPUD_NO_MEMORY;
    struct masks_regions job = {
        .bits = packing.bits, .labels = call->outputs[0].data, .count = call->outputs[1].data};
    if (!join_runs(call, plan, &job))
        return GPUD_NO_MEMORY;
    job.tile_roots = call->host->scratch(call, job.tiles * sizeof *job.tile_roots);
    if (!job.tile_roots)
        return GPUD_NO_MEMORY;
    LAUNCH(call, "masks_count_roots", job.tiles, MASKS_THREADS, job);
    LAUNCH(call, "masks_sum_tiles", 1, MASKS_SUM_THREADS, job);
    LAUNCH(call, "masks_number_roots", job.tiles, MASKS_THREADS, job);
    return LAUNCH_THREADS(call, "masks_paint",
                          job.layout.rows * ((job.layout.width - 1) / PAINTED_BITS + 1), job);
}

static gpud_status propagate(gpud_call *call, const struct mask_plan *plan,
                             const struct morphology *morphology) {
    struct masks_regions job = {.bits = morphology->changeable.bits,
                                .state = morphology->state.bits,
                                .border = morphology->border};
    if (!join_runs(call, plan, &job))
        return GPUD_NO_MEMORY;
    return LAUNCH(call, "masks_keep_reached", job.tiles, MASKS_THREADS, job);
}

static gpud_status dilate(gpud_call *call, const struct mask_plan *plan,
                          struct morphology *morphology) {
    struct masks_dilation job = {plan->layout,
                                 plan->spans,
                                 plan->span_count,
                                 morphology->border,
                                 morphology->changeable.bits,
                                 morphology->state.bits,
                                 call->host->scratch(call, plan->layout.words * sizeof(uint64_t))};
    uint32_t has_changed = true, *flag = call->host->scratch(call, sizeof *flag);
    if (!job.to || !flag)
        return GPUD_NO_MEMORY;
    for (int64_t step = 1; step <= morphology->steps && has_changed; step++) {
        bool checks =
            step == morphology->steps ? morphology->must_settle : step % STEPS_PER_CHECK == 0;
        job.has_changed = checks ? flag : NULL;
        if (checks)
            call->host->fill(call, flag, 0, sizeof *flag);
        gpud_status status = LAUNCH_THREADS(call, "masks_dilate", job.layout.words, job);
        if (checks && !status)
            status = should_stop(call) ? GPUD_CANCELLED
                                       : call->host->read(call, &has_changed, flag, sizeof *flag);
        if (status)
            return status;
        morphology->state.bits = job.to;
        job.to = job.from;
        job.from = morphology->state.bits;
    }
    return has_changed && morphology->must_settle ? refuse_unsettled(call, morphology) : GPUD_OK;
}

gpud_status morphology_gpu(gpud_call *call) {
    if (gpud_tensor_elements(&call->inputs[MASKS_INPUT]) == 0)
        return GPUD_OK;
    const struct mask_plan *plan;
    gpud_status status = morphology_plan(call, &plan);
    if (status)
        return status;
    struct morphology job = morphology_of(call);
    job.state.padding = plan->is_by_regions ? 0 : job.border;
    if (!pack(call, &plan->layout, &job.state) ||
        ((job.is_masked || plan->is_by_regions) && !pack(call, &plan->layout, &job.changeable)))
        return GPUD_NO_MEMORY;
    status = plan->is_by_regions ? propagate(call, plan, &job) : dilate(call, plan, &job);
    if (status)
        return status;
    struct masks_transfer result = {
        plan->layout, {.bits = job.state.bits, .flip = job.flip_output}, call->outputs[0].data};
    return LAUNCH_THREADS(call, "masks_unpack", plan->layout.words * WORD_PIECES, result);
}
