/* Divides the fused operator's loop among threads and blocks, and launches its kernels. The
 * division depends only on the program and the shapes, so a reduction gives the same bits on every
 * GPU. */
#include <string.h>

#include "kernels/common/launch.h"
#include "kernels/ops/fused/gpu.h"

enum {
    WARP = 32,
    FULL_GPU_THREADS = 1 << 16,  /* About as many as an H100 holds of these kernels. */
    MOST_GRID_THREADS = 1 << 18, /* Beyond this, blocks loop and so reuse their uniform values. */
    MOST_SPLITS = 65535,
    /* A partial state is written and read once, so it has to stand for many more bytes. */
    LEAST_COLUMNS_PER_PARTIAL = 1024,
    LEAST_PASSES_PER_PARTIAL = 2
};

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static uint32_t shared_bytes(const struct fused_gpu_job *job, uint32_t thread_bits) {
    return 16 * (job->uniform_end + (job->thread_packets << thread_bits));
}

static uint32_t thread_bits_for(const struct fused_gpu_job *job) {
    uint32_t bits = (uint32_t)__builtin_ctz(FUSED_GPU_MAX_THREADS);
    while (shared_bytes(job, bits) > FUSED_GPU_MAX_SHARED_BYTES)
        bits--;
    return bits;
}

/* Combining a team's states takes time, so teams grow only to coalesce loads or to fill the GPU.
 * Neighbouring threads take whichever of rows and columns are neighbours in memory. */
static void form_teams(struct fused_gpu_job *job, int64_t thread_columns, bool along_rows) {
    uint32_t thread_bits = thread_bits_for(job), most_bits = thread_bits;
    for (int64_t rows = 1; along_rows && most_bits && rows < smaller(job->rows, WARP); rows *= 2)
        most_bits--;
    uint32_t bits = 0, least_bits = along_rows ? 0 : 3;
    while (bits < most_bits && thread_columns << bits < job->columns &&
           (bits < least_bits || job->rows < FULL_GPU_THREADS >> bits))
        bits++;
    job->team_bits = bits;
    job->row_bits = thread_bits - bits;
    job->team_shift = along_rows ? job->row_bits : 0;
    job->row_shift = along_rows ? 0 : bits;
}

/* How many blocks share a row. All get nearly the same number of passes. */
static uint32_t splits_for(const struct fused_gpu_job *job, int64_t thread_columns) {
    int64_t passes = divide_up(job->columns, thread_columns << job->team_bits);
    int64_t threads = job->reduction_count ? 2 * FULL_GPU_THREADS : MOST_GRID_THREADS;
    int64_t splits = smaller((threads >> job->team_bits) / job->rows, MOST_SPLITS);
    if (job->reduction_count) {
        splits = smaller(splits, passes / LEAST_PASSES_PER_PARTIAL);
        splits = smaller(splits, job->columns / LEAST_COLUMNS_PER_PARTIAL / job->reduction_count);
    }
    return splits > 1 && passes ? (uint32_t)divide_up(passes, divide_up(passes, splits)) : 1;
}

static gpud_status launch(gpud_call *call, const char *kernel, const struct fused_gpu_job *job,
                          uint32_t splits) {
    uint32_t thread_bits = job->team_bits + job->row_bits;
    uint32_t groups = blocks_for(job->rows, 1 << job->row_bits);
    return call->host->launch(
        call, &(gpud_launch){kernel,
                             {(uint32_t)smaller(groups, MOST_GRID_THREADS >> thread_bits), splits},
                             {1u << thread_bits},
                             shared_bytes(job, thread_bits),
                             sizeof *job,
                             job});
}

gpud_status fused_gpu(gpud_call *call) {
    struct fused_program program;
    if (fused_compile(call, &program, NULL))
        return GPUD_INVALID;
    if (!program.kept_count)
        return GPUD_OK;
    struct fused_gpu_loop loop;
    struct fused_gpu_code code;
    struct fused_gpu_job job = {0};
    fused_gpu_translate(call, &program, &loop, &code, &job);
    if (code.bytes <= sizeof job.code) {
        memcpy(job.code, code.words, code.bytes);
    } else {
        void *uploaded = call->host->scratch(call, code.bytes);
        if (!uploaded)
            return GPUD_NO_MEMORY;
        call->host->write(call, uploaded, code.words, code.bytes);
        job.uploaded = uploaded;
    }

    job.rows = loop.rows;
    job.columns = loop.columns;
    job.pitch = loop.pitch;
    int64_t thread_columns = (int64_t)loop.packets * loop.packet_elements;
    form_teams(&job, thread_columns, loop.reduces_rows);
    uint32_t splits = splits_for(&job, thread_columns);
    if (job.reduction_count && splits > 1) {
        size_t states = (size_t)job.rows * splits * job.reduction_count;
        job.partials = call->host->scratch(call, states * 16 * FUSED_GPU_STATE_PACKETS);
        if (!job.partials)
            return GPUD_NO_MEMORY;
    }
    gpud_status status = launch(call, loop.is_wide ? "fused_64" : "fused_32", &job, splits);
    if (status || !job.partials)
        return status;
    job.columns = splits;
    job.thread_packets = job.reduction_count * FUSED_GPU_STATE_PACKETS;
    form_teams(&job, 1, false);
    return launch(call, "fused_finish", &job, 1);
}
