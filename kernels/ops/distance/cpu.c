/* Shares out the bands, and turns their squared distances into the output. */
#include "kernels/common/element.h"
#include "kernels/common/simd/simd.h"
#include "kernels/ops/distance/bands.h"

enum {
    PIXELS_PER_TASK = 1 << 17,
    GROUP_CHANNELS = 16, /* Done together, so that the output is written in whole cache lines. */
    EXACT_IN_FLOAT = 1 << 24
};

struct job {
    struct distance_view view;
    struct summaries summaries;
    const gpud_tensor *output;
    int64_t bands, groups;
    int64_t pitch, plane; /* Between the rows and between the channels of `squares`. */
    int64_t pieces, slots;
    char *scratch; /* A slot for each task that can run at once. */
    /* Where things are in a slot, in bytes. The workspace comes first. */
    int64_t candidates_offset, squares_offset, interleaved_offset, slot_bytes;
};

/* One band of a group of channels, and the scratch memory of its thread. */
struct piece {
    struct summaries summaries; /* From its first line on. */
    int64_t first;              /* Where it starts in the output. */
    int64_t rows, channels;
    void *workspace;
    struct candidate *candidates;
    int32_t *squares, *interleaved;
};

/* Through doubles, for squares that a float would round. */
static void write_wide_roots(const gpud_tensor *output, int64_t at, const int32_t *squares,
                             int64_t count) {
    typedef int32_t half_vi32 __attribute__((vector_size(SIMD_BYTES / 2)));
    typedef float half_vf32 __attribute__((vector_size(SIMD_BYTES / 2)));
    for (int64_t i = 0; i < count; i += DOUBLE_LANES) {
        half_vi32 some;
        memcpy(&some, squares + i, sizeof some);
        vf64 wide = __builtin_convertvector(some, vf64);
        vf64 roots = vf64_sqrt(vf64_select((vi64)(wide == NO_ZERO), vf64_splat(INFINITY), wide));
        half_vf32 floats = __builtin_convertvector(roots, half_vf32);
        if (count - i >= DOUBLE_LANES && output->dtype == GPUD_F64) {
            vf64_store((double *)output->data + at + i, roots);
        } else if (count - i >= DOUBLE_LANES && output->dtype == GPUD_F32) {
            memcpy((float *)output->data + at + i, &floats, sizeof floats);
        } else {
            for (int64_t lane = 0; lane < lesser(DOUBLE_LANES, count - i); lane++)
                element_set(output, at + i + lane, roots[lane]);
        }
    }
}

/* A vector's worth at most. Rounding a float root to a half is as good as rounding once. */
SIMD_INLINE void write_vector(const gpud_tensor *output, void *data, bool is_half, int64_t at,
                              const int32_t *squares, int64_t count) {
    vi32 some = vi32_load(squares);
    if (count < LANES)
        some &= vi32_lane_numbers() < (int32_t)count;
    if (__builtin_expect(vi32_mask_bits(some >= EXACT_IN_FLOAT) != 0, 0)) {
        write_wide_roots(output, at, squares, count);
        return;
    }
    vf32 roots = vf32_sqrt(vf32_from_i32(some));
    if (is_half) {
        uint16_t halves[LANES];
        vf32_store_half(halves, roots);
        memcpy((uint16_t *)data + at, halves, count * sizeof *halves);
    } else if (count == LANES) {
        vf32_store((float *)data + at, roots);
    } else {
        vf32_store_part((float *)data + at, roots, count);
    }
}

/* May read a vector past the end of `squares`. */
static void write_roots(const gpud_tensor *output, int64_t at, const int32_t *squares,
                        int64_t count) {
    void *data = output->data;
    bool is_half = output->dtype == GPUD_F16;
    if (output->dtype == GPUD_F64) {
        write_wide_roots(output, at, squares, count);
    } else if (count < LANES) {
        write_vector(output, data, is_half, at, squares, count);
    } else {
        for (int64_t i = 0; i < count - LANES; i += LANES)
            write_vector(output, data, is_half, at + i, squares + i, LANES);
        write_vector(output, data, is_half, at + count - LANES, squares + count - LANES, LANES);
    }
}

/* Writes `count` pixels that are neighbours in the output, and `step` apart in `squares`. */
static void write_pixels(const struct job *job, const struct piece *piece, int64_t at,
                         const int32_t *squares, int64_t step, int64_t channel_step,
                         int64_t count) {
    int64_t channels = piece->channels;
    if (step != channels || (channels > 1 && channel_step != 1)) {
        for (int64_t channel = 0; channel < channels; channel++) {
            const int32_t *from = squares + channel * channel_step;
            int32_t *to = piece->interleaved + channel;
#pragma GCC unroll 4
            for (int64_t i = 0; i < count; i++)
                to[i * channels] = from[i * step];
        }
        squares = piece->interleaved;
    }
    if (channels == job->view.channels) {
        write_roots(job->output, at, squares, count * channels);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        write_roots(job->output, at + i * job->view.channels, squares + i * channels, channels);
}

/* The steps are those between the rows, columns and channels of the piece's squares. */
static void write_piece(const struct job *job, const struct piece *piece, int64_t row_step,
                        int64_t column_step, int64_t channel_step) {
    const struct distance_view *view = &job->view;
    if (view->row_stride == view->channels) {
        for (int64_t x = 0; x < view->columns; x++)
            write_pixels(job, piece, piece->first + x * view->column_stride,
                         piece->squares + x * column_step, row_step, channel_step, piece->rows);
    } else {
        for (int64_t row = 0; row < piece->rows; row++)
            write_pixels(job, piece, piece->first + row * view->row_stride,
                         piece->squares + row * row_step, column_step, channel_step, view->columns);
    }
}

SIMD_INLINE struct candidate candidate_at(struct summaries from, int64_t at, int32_t column) {
    return (struct candidate){column, from.zeros[at], from.above[at], from.below[at]};
}

/* One bit for each of the LANES summaries from `at` on that has a zero. */
SIMD_INLINE uint32_t find_candidates(struct summaries from, int64_t at) {
    typedef uint16_t half_vu16 __attribute__((vector_size(SIMD_BYTES / 2)));
    half_vu16 zeros;
    memcpy(&zeros, from.zeros + at, sizeof zeros);
    vi32 beyond = vi32_load(from.above + at) & vi32_load(from.below + at);
    return vi32_mask_bits((__builtin_convertvector(zeros, vi32) | (beyond ^ NO_ZERO)) > 0);
}

static struct band list_candidates(const struct job *job, const struct piece *piece,
                                   int64_t channel) {
    struct band band = {(int32_t)piece->rows, (int32_t)job->view.columns, 0, piece->candidates};
    struct summaries from = piece->summaries;
    int64_t channels = job->view.channels;
    int32_t x = 0;
    for (; channels == 1 && x <= band.columns - LANES; x += LANES) {
        for (uint32_t found = find_candidates(from, x); found; found &= found - 1) {
            int32_t column = x + __builtin_ctz(found);
            band.candidates[band.count++] = candidate_at(from, column, column);
        }
    }
    for (; x < band.columns; x++) {
        struct candidate next = candidate_at(from, x * channels + channel, x);
        band.candidates[band.count] = next;
        band.count += (next.zeros | ((next.above & next.below) ^ NO_ZERO)) != 0;
    }
    return band;
}

/* Whether all gaps, and the width in whole tiles, are below NEAR_LIMIT. */
static bool is_near(const struct job *job, const struct piece *piece) {
    if (job->view.columns + TILE_COLUMNS >= NEAR_LIMIT)
        return false;
    if (job->view.rows + BAND_ROWS < NEAR_LIMIT)
        return true;
    const struct summaries *all = &piece->summaries;
    for (int64_t x = 0; x < job->view.columns; x++) {
        int64_t first = x * job->view.channels;
        for (int64_t at = first; at < first + piece->channels; at++) {
            int64_t gap = all->zeros[at] ? 0 : lesser(all->above[at], all->below[at]);
            if (gap != NO_ZERO && gap + BAND_ROWS >= NEAR_LIMIT)
                return false;
        }
    }
    return true;
}

static void transform_piece(const struct job *job, const struct piece *piece) {
    int64_t close_pitch = job->pitch * piece->channels;
    /* A lone column is a lone candidate, and nothing is faster than that. */
    if (job->view.columns > 1 &&
        distance_search_close(&job->view, piece->summaries, piece->rows, piece->channels,
                              piece->squares, close_pitch, piece->workspace)) {
        write_piece(job, piece, close_pitch, piece->channels, 1);
        return;
    }
    bool near = is_near(job, piece);
    for (int64_t channel = 0; channel < piece->channels; channel++) {
        struct band band = list_candidates(job, piece, channel);
        int32_t *squares = piece->squares + channel * job->plane;
        if (!near) {
            distance_write_far_band(&band, &job->view, job->output, piece->first + channel,
                                    piece->workspace);
        } else if (band.count > 0) {
            distance_search_near(&band, squares, job->pitch, piece->workspace);
        } else {
            for (int64_t i = 0; i < piece->rows * job->pitch; i++)
                squares[i] = NO_ZERO;
        }
    }
    if (near)
        write_piece(job, piece, job->pitch, 1, job->plane);
}

static void transform_pieces(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct job *job = context;
    const struct distance_view *view = &job->view;
    char *slot = job->scratch + (job->slots == job->pieces ? begin : thread) * job->slot_bytes;
    struct piece piece = {.workspace = slot,
                          .candidates = (struct candidate *)(slot + job->candidates_offset),
                          .squares = (int32_t *)(slot + job->squares_offset),
                          .interleaved = (int32_t *)(slot + job->interleaved_offset)};
    for (int64_t item = begin; item < end; item++) {
        int64_t channel = item % job->groups * GROUP_CHANNELS, band = item / job->groups;
        int64_t image = band / job->bands, top = band % job->bands * BAND_ROWS;
        int64_t line = band * view->lines + channel;
        piece.summaries = (struct summaries){
            job->summaries.zeros + line, job->summaries.above + line, job->summaries.below + line};
        piece.first = image * view->image_stride + top * view->row_stride + channel;
        piece.rows = lesser(BAND_ROWS, view->rows - top);
        piece.channels = lesser(GROUP_CHANNELS, view->channels - channel);
        transform_piece(job, &piece);
    }
}

static void lay_out_slot(struct job *job, int64_t channels) {
    /* The spare tiles keep rows and channels from competing for the same sets of the cache. */
    job->pitch = round_up(job->view.columns, TILE_COLUMNS) + TILE_COLUMNS;
    job->plane = BAND_ROWS * job->pitch + TILE_COLUMNS;
    /* The close search needs the most workspace. */
    job->candidates_offset = (BAND_ROWS + 1) * (4 * job->pitch * channels + 64);
    job->squares_offset = job->candidates_offset + job->pitch * sizeof(struct candidate);
    job->interleaved_offset = job->squares_offset + channels * job->plane * sizeof(int32_t);
    job->slot_bytes = job->interleaved_offset + channels * job->pitch * sizeof(int32_t);
}

gpud_status ISA_NAME(distance_cpu)(gpud_call *call) {
    if (gpud_tensor_elements(&call->inputs[0]) == 0)
        return GPUD_OK;
    struct job job = {distance_view_of(&call->inputs[0]), .output = &call->outputs[0]};
    job.bands = divide_up(job.view.rows, BAND_ROWS);
    job.groups = divide_up(job.view.channels, GROUP_CHANNELS);
    job.pieces = job.view.images * job.bands * job.groups;
    job.slots = lesser(call->threads, job.pieces);
    int64_t channels = lesser(job.view.channels, GROUP_CHANNELS);
    lay_out_slot(&job, channels);
    job.scratch = call->host->scratch(call, job.slots * job.slot_bytes);
    if (!job.scratch || distance_summarize(call, &job.view, &job.summaries) != GPUD_OK)
        return GPUD_NO_MEMORY;
    call->host->parallel(call, job.pieces, divide_up(PIXELS_PER_TASK, channels * job.plane),
                         transform_pieces, &job);
    return GPUD_OK;
}
