/* Starts two kernels for each axis. The squares go back and forth between the output and scratch.
 */
#include "kernels/common/launch.h"

#include "kernels/ops/distance_transform/transform.h"

gpud_status transform_gpu(gpud_call *call) {
    struct transform job;
    gpud_status status = transform_of(call, &job);
    if (status || job.size == 0)
        return status;
    int64_t lines = 0;
    for (int32_t i = 0; i < job.count; i++)
        lines += job.size / job.axes[i].length;
    double *spare = call->host->scratch(call, job.size * sizeof *spare);
    struct transform_pass pass = {.size = job.size,
                                  .stacks = call->host->scratch(call, job.size * sizeof(int32_t)),
                                  .is_far = call->host->scratch(call, lines)};
    if (!spare || !pass.stacks || !pass.is_far)
        return GPUD_NO_MEMORY;
    call->host->fill(call, pass.is_far, 0, lines);

    /* The last pass must write to the output. */
    double *squares[] = {job.distances, spare};
    uint32_t blocks = blocks_for(job.size, TRANSFORM_THREADS);
    struct transform start = job;
    start.distances = squares[job.count % 2];
    LAUNCH(call, "transform_start", blocks, TRANSFORM_THREADS, start);
    for (int32_t i = 0; i < job.count; i++) {
        pass.axis = job.axes[i];
        pass.from = squares[(job.count - i) % 2];
        pass.to = squares[(job.count - i - 1) % 2];
        pass.winners = job.winners ? job.winners + i * job.size : NULL;
        lines = job.size / pass.axis.length;
        LAUNCH(call, "transform_nearby", blocks, TRANSFORM_THREADS, pass);
        LAUNCH(call, "transform_far", blocks_for(lines, TRANSFORM_LINE_THREADS),
               TRANSFORM_LINE_THREADS, pass);
        pass.is_far += lines;
    }
    return LAUNCH(call, "transform_finish", blocks, TRANSFORM_THREADS, job);
}
