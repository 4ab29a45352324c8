/* One launch of the FFT: the passes over a line, and how a block shares out lines and butterflies.
 * The arithmetic depends on the line's length alone, so a line's result is the same in any batch.
 */

#include "kernels/common/launch.h"
#include "kernels/ops/fft/gpu.h"

enum {
    WARP = 32,
    BANK_BYTES = 128,             /* Shared memory serves this much at once. */
    USUAL_BYTES = (64 << 10) / 3, /* Lines are added to a block while three blocks fit a T4. */
    THREAD_ELEMENTS = 8,          /* A thread takes about this many, if the radices are smaller. */
    USUAL_THREADS = 128,          /* A block gets more only if the GPU has enough blocks. */
    BUSY_BLOCKS = 264             /* Enough to give every multiprocessor two. */
};

/* A shorter line needs the smaller radices of the other kernel, to keep accesses coalesced. */
static bool has_power_of_two_kernel(int32_t length) {
    return length >= 32 && (length & (length - 1)) == 0;
}

/* The fewest passes, as even as they can be. The larger radices go to the first and the last pass,
 * which use global memory. */
static void choose_powers_of_two(int32_t length, gpud_dtype dtype, struct fft_passes *passes) {
    int bits = __builtin_ctz((unsigned)length);
    int most = dtype == GPUD_C64 ? FFT_RADIX_BITS_C64 : FFT_RADIX_BITS_C128;
    int count = 2;
    while (count * most < bits)
        count++;
    *passes = (struct fft_passes){.length = length, .count = count};
    for (int turn = 0; turn < count; turn++)
        passes->pass[turn ? count - turn : 0].radix = 1 << (bits / count + (turn < bits % count));
}

static const void *keep_twiddles(gpud_call *call, gpud_dtype dtype, int64_t radix, int64_t span) {
    int64_t block = (radix - 1) * FFT_TWIDDLE_COLUMNS;
    int64_t count = blocks_for(span, FFT_TWIDDLE_COLUMNS) * block;
    struct fft_complex *values = fft_new_values(call, count);
    if (!values)
        return NULL;
    for (int64_t i = 0; i < count; i++) {
        int64_t column = i / block * FFT_TWIDDLE_COLUMNS + i % FFT_TWIDDLE_COLUMNS;
        values[i] = fft_root(-(i % block / FFT_TWIDDLE_COLUMNS + 1) * column, radix * span);
    }
    return fft_keep_values(call, dtype, values, count);
}

bool fft_plan_line(gpud_call *call, gpud_dtype dtype, int32_t length, struct fft_line_plan *plan) {
    struct fft_passes passes;
    if (has_power_of_two_kernel(length))
        choose_powers_of_two(length, dtype, &passes);
    else
        fft_choose_radices(length, FFT_GPU_RADICES, &passes);
    while (passes.count < 2) /* A pass of radix 1 copies. */
        passes.pass[passes.count++].radix = 1;
    *plan = (struct fft_line_plan){length, passes.count};
    for (int32_t p = 0, span = 1; p < passes.count; span *= passes.pass[p++].radix) {
        int32_t radix = passes.pass[p].radix;
        passes.pass[p].span = span;
        plan->passes[p] = (struct fft_gpu_pass){.radix = (uint32_t)radix,
                                                .butterflies = (uint32_t)(length / radix),
                                                .span = (uint32_t)span,
                                                .span_inverse = UINT32_MAX / (uint32_t)span + 1};
        if (p > 0 && radix > 1 &&
            !(plan->passes[p].twiddles = keep_twiddles(call, dtype, radix, span)))
            return false;
    }
    plan->position = fft_keep_positions(call, -1, &passes);
    return plan->position;
}

/* The threads that would suit a line, if a block could have any number. */
static uint32_t threads_for_line(const struct fft_line_plan *plan, uint32_t element) {
    const struct fft_gpu_pass *first = plan->passes; /* It has the largest radix. */
    if (first->butterflies * element <= FFT_SECTOR_BYTES || first->radix >= THREAD_ELEMENTS)
        return first->butterflies;
    return blocks_for(first->butterflies, THREAD_ELEMENTS / first->radix);
}

/* A power of two. */
static uint32_t lines_for_block(const struct fft_job *job, int64_t length, int64_t element,
                                int64_t line_threads) {
    bool is_strided = job->from.step != 1 || job->to.step != 1;
    bool is_contiguous = job->from.step == 1 || job->to.step == 1;
    int64_t lines = is_strided ? FFT_SECTOR_BYTES / element : 1;
    while (lines * length * element > FFT_BLOCK_BYTES)
        lines /= 2;
    while (lines * line_threads < WARP)
        lines *= 2;
    for (int64_t more = 2 * lines;; lines = more, more *= 2) {
        /* Where a line's elements are adjacent, a warp must take a sector of each line. */
        if (more * length * element > USUAL_BYTES || more * line_threads > FFT_BLOCK_THREADS ||
            (is_contiguous && WARP / more * element < FFT_SECTOR_BYTES) ||
            (lines * line_threads >= USUAL_THREADS && job->lines < more * BUSY_BLOCKS))
            return (uint32_t)lines;
    }
}

/* Sets the job's cells and strides, and returns the bytes of shared memory. */
static uint32_t lay_out_cells(struct fft_job *job, int32_t length, uint32_t element_bytes) {
    struct fft_gpu_pass *last = &job->passes[job->pass_count - 1];
    bool is_power = has_power_of_two_kernel(length);
    uint32_t banks = BANK_BYTES / element_bytes, skew = 0;
    if (banks > 1 && last->radix > 1)
        skew = is_power ? (banks - 1) & (last->span - 1) : last->span % 2 == 0;
    job->cells = (struct fft_cells){skew, last->span_inverse, element_bytes};
    for (struct fft_gpu_pass *pass = job->passes; pass <= last; pass++) {
        for (int bit = 0; bit < FFT_RADIX_BITS_C64; bit++) {
            uint32_t at = pass->span << bit, segment = at / last->span;
            pass->strides[bit] =
                element_bytes * (is_power ? at ^ (segment & skew) : at + segment * skew);
        }
    }
    return element_bytes * ((uint32_t)length + (is_power ? 0 : (last->radix - 1) * skew));
}

gpud_status fft_launch_lines(gpud_call *call, gpud_dtype dtype, const struct fft_line_plan *plan,
                             struct fft_job *job) {
    static const char *const kernels[2][2] = {{"fft_c64", "fft_c128"},
                                              {"fft_power_of_two_c64", "fft_power_of_two_c128"}};
    job->position = plan->position;
    job->pass_count = plan->pass_count;
    for (int p = 0; p < plan->pass_count; p++)
        job->passes[p] = plan->passes[p];

    uint32_t element = (uint32_t)gpud_dtype_bytes(dtype), threads = threads_for_line(plan, element);
    uint32_t lines = lines_for_block(job, plan->length, element, threads);
    uint32_t rounds = blocks_for(threads, FFT_BLOCK_THREADS / lines);
    gpud_launch launch = {kernels[has_power_of_two_kernel(plan->length)][dtype == GPUD_C128],
                          {blocks_for(job->lines, lines)},
                          {lines, blocks_for(threads, rounds)},
                          lay_out_cells(job, plan->length, lines * element),
                          sizeof *job,
                          job};
    return call->host->launch(call, &launch);
}
