/* The order of the CPU's work, and its division between threads.
 *
 * Consecutive steps form a group if the tensor falls into small slabs that none of them crosses.
 * A task then takes some slabs through the whole group while they are in its cache. Any other step
 * runs by itself, on all threads. */
#include "kernels/common/stop.h"
#include "kernels/ops/dft/steps.h"

enum {
    LARGEST_SLAB_BYTES = 2 << 20,
    TASK_BYTES = 256 << 10,
    VECTOR_LINES = 8 /* The most lines that the FFT puts in one vector. */
};

static void convert(const struct dft_runner *runner, gpud_dtype dtype,
                    struct dft_conversion *conversion) {
    gpud_call *call = runner->call;
    gpud_task *task = dtype == GPUD_C64 ? ISA_CHOOSE(call->isa, dft_convert_c64)
                                        : ISA_CHOOSE(call->isa, dft_convert_c128);
    int64_t per_matrix = dft_pieces_per_matrix(conversion), pieces = conversion->count * per_matrix;
    int64_t piece = conversion->rows * conversion->inner / per_matrix;
    if (runner->is_in_task)
        task(conversion, 0, pieces, runner->thread);
    else
        call->host->parallel(call, pieces, 16L * DFT_PIECE / piece, task, conversion);
}

static void transform(const struct dft_runner *runner, const struct fft *fft, struct fft_array from,
                      struct fft_array to, int64_t count) {
    fft_run_axis(runner->is_in_task ? NULL : runner->call, runner->thread, fft, from, to, count);
}

struct group {
    gpud_call *call;
    struct dft_step *first, *end;
    int64_t slabs, together; /* A task takes `together` at a time. It is 0 without tasks. */
    char *work;
    size_t work_bytes; /* For each thread. */
};

static void group_task(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct group *group = context;
    struct dft_runner runner = {convert, transform, group->call, true, thread};
    runner.work = group->work ? group->work + thread * group->work_bytes : NULL;
    for (int64_t slab = begin; slab < end; slab += group->together) {
        if (slab > begin && should_stop(group->call))
            return;
        int64_t count = end - slab < group->together ? end - slab : group->together;
        for (const struct dft_step *step = group->first; step < group->end; step++) {
            int64_t per_slab = step->count / group->slabs;
            dft_run_step(&runner, step, slab * per_slab, count * per_slab);
        }
    }
}

/* Whether the slabs fit the cache, and give all threads about the same work. */
static bool suits_tasks(const gpud_call *call, int64_t bytes, int64_t slabs) {
    int64_t threads = call->threads;
    return bytes / slabs <= LARGEST_SLAB_BYTES &&
           (slabs >= 4 * threads || slabs % threads == 0 || bytes <= TASK_BYTES);
}

/* The longest group that begins with `first`. */
static struct group group_from(gpud_call *call, struct dft_step *first,
                               const struct dft_step *end) {
    int64_t bytes = (int64_t)gpud_tensor_bytes(&call->outputs[0]);
    struct group group = {call, first, first + 1, first->count};
    if (!suits_tasks(call, bytes, group.slabs))
        return group;
    for (; group.end < end && suits_tasks(call, bytes, group.end->count); group.end++)
        if (group.end->count < group.slabs)
            group.slabs = group.end->count;
    group.together = TASK_BYTES / (bytes / group.slabs) + 1;
    if (group.together > VECTOR_LINES)
        group.together -= group.together % VECTOR_LINES;
    if (group.together > group.slabs)
        group.together = group.slabs;
    return group;
}

static gpud_status run_group(gpud_call *call, struct group *group) {
    for (struct dft_step *step = group->first; step < group->end; step++) {
        enum fft_use use = group->together ? FFT_IN_TASKS : FFT_ON_CPU;
        gpud_status status = fft_prepare_axis(call, &step->axis, use, &step->fft);
        if (status != GPUD_OK)
            return status;
        int64_t slabs = group->together ? group->together : group->slabs;
        group->work_bytes += dft_work_bytes(step, step->count / group->slabs * slabs);
    }
    group->work_bytes += -group->work_bytes % 64;
    size_t bytes = group->work_bytes * (group->together ? call->threads : 1);
    group->work = bytes ? call->host->scratch(call, bytes) : NULL;
    if (bytes && !group->work)
        return GPUD_NO_MEMORY;
    if (group->together) {
        call->host->parallel(call, group->slabs, group->together, group_task, group);
        return GPUD_OK;
    }
    const struct dft_step *step = group->first;
    if (step->to.data != step->from.data)
        fft_touch_pages(call, step->to.data,
                        (size_t)(step->count * step->to.distance) *
                            (gpud_dtype_bytes(step->axis.dtype) / 2));
    dft_run_step(&(struct dft_runner){convert, transform, call, .work = group->work}, step, 0,
                 group->slabs);
    return GPUD_OK;
}

gpud_status dft_cpu(gpud_call *call) {
    struct dft_steps steps;
    gpud_status status = dft_make_steps(call, &steps);
    struct dft_step *next = steps.step, *end = next + steps.count;
    while (next < end && status == GPUD_OK) {
        struct group group = group_from(call, next, end);
        status = run_group(call, &group);
        next = group.end;
    }
    return status;
}
