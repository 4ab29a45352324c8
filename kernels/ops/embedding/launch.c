#include <inttypes.h>

#include "kernels/common/gpu/rows.h"
#include "kernels/common/gpu/sort.h"
#include "kernels/common/launch.h"
#include "kernels/ops/embedding/gpu.h"

#define LAUNCH_THREADS(call, kernel, threads, job) \
    LAUNCH(call, kernel, blocks_for(threads, EMBEDDING_THREADS), EMBEDDING_THREADS, job)

static size_t computed_bytes(gpud_dtype dtype) {
    return dtype == GPUD_F64 ? sizeof(double) : sizeof(float);
}

static int32_t bits_to_hold(int64_t value) {
    return value ? 64 - __builtin_clzll(value) : 0;
}

/* No segment has more than `longest` entries. */
static gpud_status sum_segments(gpud_call *call, const char *const *kernels,
                                struct embedding_sum_job job, int64_t longest, gpud_dtype dtype) {
    const char *sum = row_kernel(kernels, job.width, dtype);
    const char *fold = dtype == GPUD_F64 ? "embedding_fold_f64" : "embedding_fold_f32";
    int64_t chunks = row_chunks(job.width, dtype);
    for (job.span_bits = EMBEDDING_FAN_BITS; (longest - 1) >> job.span_bits;
         job.span_bits += EMBEDDING_FAN_BITS) {
        int64_t windows = ((job.entries - 1) >> job.span_bits) + 1;
        if (job.piece_sums) {
            LAUNCH_THREADS(call, fold, windows * job.width, job);
            continue;
        }
        job.piece_sums = call->host->scratch(call, windows * job.width * computed_bytes(dtype));
        if (!job.piece_sums)
            return GPUD_NO_MEMORY;
        LAUNCH_THREADS(call, sum, windows * chunks, job);
    }
    job.span_bits = 0;
    return LAUNCH_THREADS(call, sum, job.segments * chunks, job);
}

gpud_status scatter_begin(gpud_call *call, struct scatter *scatter) {
    scatter->entry_bits = bits_to_hold(scatter->entries - 1);
    if (scatter->entry_bits + bits_to_hold(scatter->rows) > 64)
        return call->host->refuse(call,
                                  "there are %" PRId64 " terms for %" PRId64
                                  " sums; on a GPU the two numbers must fit in 64 bits together",
                                  scatter->entries, scatter->rows);
    scatter->records = call->host->scratch(call, scatter->entries * sizeof *scatter->records);
    scatter->weights = call->host->scratch(call, scatter->entries * computed_bytes(scatter->dtype));
    return scatter->records && scatter->weights ? GPUD_OK : GPUD_NO_MEMORY;
}

gpud_status scatter_finish(gpud_call *call, const struct scatter *scatter) {
    struct embedding_sum_job job = {.scatter = *scatter,
                                    .sources = scatter->sources,
                                    .output = scatter->output,
                                    .entries = scatter->entries,
                                    .segments = scatter->rows,
                                    .width = scatter->width,
                                    .divisor = scatter->divisor};
    job.scatter.records = gpu_sort(call, scatter->records, scatter->entries, scatter->entry_bits,
                                   scatter->entry_bits + bits_to_hold(scatter->rows));
    job.starts = call->host->scratch(call, (scatter->rows + 1) * sizeof *job.starts);
    if (!job.scatter.records || !job.starts)
        return GPUD_NO_MEMORY;
    LAUNCH_THREADS(call, "embedding_find_starts", scatter->rows + 1, job);
    return sum_segments(call, ROW_KERNELS("embedding_sum_records"), job, scatter->entries,
                        scatter->dtype);
}

/* If there is nothing to add up, this checks the indices, clears the outputs and returns true. */
static bool finish_if_empty(gpud_call *call, const struct embedding *e, uint32_t outputs) {
    if (e->bags * e->length > 0 && e->rows * e->width > 0)
        return false;
    struct embedding_entries_job job = {*e, .refusal = call->refusal};
    LAUNCH_THREADS(call, "embedding_check", e->bags * e->length, job);
    for (uint32_t i = 0; i < outputs; i++)
        call->host->fill(call, call->outputs[i].data, 0, gpud_tensor_bytes(&call->outputs[i]));
    return true;
}

/* Whether a bag has enough packets for a warp, and few enough. The order of a sum follows from
 * this, so the number of bags has no say: requests may be joined. */
static bool suits_a_warp(const struct embedding *e) {
    int64_t chunks = row_chunks(e->width, e->dtype);
    return chunks != e->width && chunks <= 32 && e->length <= 1 << EMBEDDING_FAN_BITS &&
           chunks * e->length > 64 && chunks * e->rows <= UINT32_MAX;
}

static gpud_status sum_by_warps(gpud_call *call, const struct embedding *e) {
    static const char *const kernels[] = {[2] = "embedding_sum_by_warp_f16",
                                          [4] = "embedding_sum_by_warp_f32",
                                          [8] = "embedding_sum_by_warp_f64"};
    struct embedding_entries_job job = {*e, .refusal = call->refusal,
                                        .team_bits = row_team_bits(e->width, e->dtype, 1)};
    const char *kernel =
        e->dtype == GPUD_BF16 ? "embedding_sum_by_warp_bf16" : kernels[gpud_dtype_bytes(e->dtype)];
    return LAUNCH_THREADS(call, kernel, 32 * e->bags, job);
}

gpud_status embedding_gpu(gpud_call *call) {
    struct embedding e = embedding_of(call);
    if (finish_if_empty(call, &e, 1))
        return GPUD_OK;
    if (suits_a_warp(&e))
        return sum_by_warps(call, &e);
    struct embedding_sum_job job = {.embedding = e,
                                    .refusal = call->refusal,
                                    .sources = e.params,
                                    .output = e.output,
                                    .entries = e.bags * e.length,
                                    .segments = e.bags,
                                    .width = e.width,
                                    .divisor = e.divisor};
    return sum_segments(call, ROW_KERNELS("embedding_sum_bags"), job, e.length, e.dtype);
}

gpud_status embedding_grad_gpu(gpud_call *call) {
    struct embedding e = embedding_of(call);
    if (finish_if_empty(call, &e, 2))
        return GPUD_OK;
    struct embedding_entries_job job = {.embedding = e,
                                        .scatter = {e.grads, e.output, e.bags * e.length, e.length,
                                                    e.rows, e.width, e.divisor, e.dtype},
                                        .refusal = call->refusal,
                                        .team_bits = row_team_bits(e.width, e.dtype, 4)};
    gpud_status status = scatter_begin(call, &job.scatter);
    if (status)
        return status;
    LAUNCH_THREADS(call, row_kernel(ROW_KERNELS("embedding_dots"), e.width, e.dtype),
                   job.scatter.entries << job.team_bits, job);
    return scatter_finish(call, &job.scatter);
}
