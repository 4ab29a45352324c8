/* footprint_filter on the CPU. A run of results is the combination of one run of the padded copy
 * for each element of the footprint. A run may span several rows, with their margins. */
#include "kernels/ops/filter/cpu.h"
#include "kernels/ops/filter/footprint.h"

enum { RUN_BYTES = 4096 };

struct job {
    const gpud_call *call;
    struct footprint_job filter;
    filter_combiner *combine;
    int64_t bytes, offset_count;
    /* A row spans the last filtered axis, `axis`, and `channels` elements at each of its places. */
    int axis;
    int64_t channels, row_length, padded_row_length;
    /* A sheet spans the axis before too. A run is `run_rows` of its rows, or a part of one row. */
    int64_t sheet_rows, run_rows, runs_per_sheet, runs_per_row;
};

static void pad_rows(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct job *job = context;
    const struct footprint_job *filter = &job->filter;
    struct stop_poll poll = {job->call};
    int64_t length = filter->lengths[job->axis], before = filter->before[job->axis];
    int64_t after = filter->sizes[job->axis] - 1 - before, pixel_bytes = job->channels * job->bytes;
    for (int64_t row = begin; row < end && !should_stop_after(&poll, job->padded_row_length);
         row++) {
        char *to = (char *)filter->padded + row * job->padded_row_length * job->bytes;
        int64_t source = footprint_source(filter, job->axis, row);
        if (source == EDGE_OUTSIDE) {
            fill_elements(to, &filter->cval_bits, job->bytes, job->padded_row_length);
            continue;
        }
        const char *from = (const char *)filter->x + source * length * pixel_bytes;
        memcpy(to + before * pixel_bytes, from, (size_t)(length * pixel_bytes));
        for (int64_t k = 0; k < before + after; k++) {
            int64_t at = k < before ? k : k + length;
            int64_t place = edge_index(filter->mode, at - before, length);
            if (place == EDGE_OUTSIDE)
                fill_elements(to + at * pixel_bytes, &filter->cval_bits, job->bytes, job->channels);
            else
                copy_bytes(to + at * pixel_bytes, from + place * pixel_bytes, pixel_bytes);
        }
    }
}

static void filter_runs(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct job *job = context;
    const struct footprint_job *filter = &job->filter;
    struct stop_poll poll = {job->call};
    _Alignas(64) char results[RUN_BYTES];
    int64_t bytes = job->bytes, most = RUN_BYTES / bytes;
    for (int64_t run = begin; run < end; run++) {
        int64_t sheet = run / job->runs_per_sheet, part = run % job->runs_per_sheet;
        int64_t row = part / job->runs_per_row * job->run_rows;
        int64_t column = part % job->runs_per_row * most;
        int64_t rows = filter_min(job->run_rows, job->sheet_rows - row);
        int64_t width = filter_min(most, job->row_length - column);
        int64_t count = (rows - 1) * job->padded_row_length + width;
        int64_t first = (sheet * job->sheet_rows + row) * job->row_length + column;
        const char *corner =
            (const char *)filter->padded + footprint_offset(filter, filter->lengths, first) * bytes;

        fill_elements(results, &filter->neutral_bits, bytes, count);
        for (int64_t k = 0; k < job->offset_count; k++) {
            if (should_stop_after(&poll, 4))
                return;
            job->combine(results, results, corner + filter->offsets[k] * bytes, count);
        }
        for (int64_t i = 0; i < rows; i++)
            copy_bytes((char *)filter->output + (first + i * job->row_length) * bytes,
                       results + i * job->padded_row_length * bytes, width * bytes);
    }
}

gpud_status ISA_NAME(footprint_filter_cpu)(gpud_call *call) {
    struct job job = {call, footprint_job_of(call)};
    struct footprint_job *filter = &job.filter;
    if (filter->count == 0)
        return GPUD_OK;
    if (footprint_allocate(call, filter))
        return GPUD_NO_MEMORY;
    for (int64_t k = 0; k < filter->mask_count; k++) {
        if (should_stop_at(call, k))
            return GPUD_CANCELLED;
        if (filter->mask[k])
            filter->offsets[job.offset_count++] = footprint_offset(filter, filter->sizes, k);
    }
    job.combine = ISA_NAME(filter_combiner_for)(filter->kind, filter->dtype);
    job.bytes = (int64_t)gpud_dtype_bytes(filter->dtype);
    bool has_channels = filter->sizes[FOOTPRINT_RANK - 1] == 1;
    job.axis = FOOTPRINT_RANK - 1 - has_channels;
    job.channels = has_channels ? filter->lengths[FOOTPRINT_RANK - 1] : 1;
    job.row_length = filter->lengths[job.axis] * job.channels;
    job.padded_row_length = footprint_padded_length(filter, job.axis) * job.channels;
    job.sheet_rows = filter->lengths[job.axis - 1];
    job.run_rows = filter_max(RUN_BYTES / job.bytes / job.padded_row_length, 1);
    job.runs_per_row = filter_divide(job.row_length * job.bytes, RUN_BYTES);
    job.runs_per_sheet = filter_divide(job.sheet_rows, job.run_rows) * job.runs_per_row;

    call->host->parallel(call, filter->padded_count / job.padded_row_length,
                         filter_divide(1 << 17, job.padded_row_length), pad_rows, &job);
    if (should_stop(call))
        return GPUD_CANCELLED;
    int64_t sheets = filter->count / (job.sheet_rows * job.row_length);
    call->host->parallel(call, sheets * job.runs_per_sheet,
                         filter_divide(1024, job.offset_count + 4), filter_runs, &job);
    return GPUD_OK;
}
