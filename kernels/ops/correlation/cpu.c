/* The costs, with a vector's lanes along x, so that no sum crosses lanes and any number of channels
 * fills them. A tile walks down the rows of input_b. Each is packed once, channel by channel, and
 * meets the last few rows of input_a, which wait in a ring. */
#include "kernels/ops/correlation/cpu.h"
#include "kernels/common/stop.h"

/* A block keeps the sums for this many rows of input_a and shifts along x in registers. Its rows
 * share each load from input_b, and its shifts each load from input_a. */
enum { BLOCK_ROWS = 3, BLOCK_SHIFTS = REGISTERS == 32 ? 9 : 3 };

static const struct tile_limits limits = {
    .places = {{24, 1}, {64, LANES}}, .shifts = {{21, 1}, {27, 1}}, .channels = {96, LANES}};

struct block {
    const float *a[BLOCK_ROWS], *b;
    float *sums[BLOCK_ROWS];
    int64_t pitch; /* Between channels, and between the shifts of the sums. */
    int channels, shifts;
    bool is_first; /* The sums hold nothing yet. */
};

/* `width` is block->shifts, or one more. */
SIMD_INLINE void multiply_block(const struct block *block, int rows, int width) {
    vf32 sums[BLOCK_ROWS][BLOCK_SHIFTS] = {{{0}}};
    int64_t pitch = block->pitch;
    for (int64_t at = 0; at < block->channels * pitch; at += pitch) {
        vf32 a[BLOCK_ROWS];
        UNROLLED(row, rows) {
            a[row] = vf32_load(block->a[row] + at);
        }
        UNROLLED(shift, width) {
            vf32 b = vf32_load(block->b + at + shift);
            KEEP_IN_REGISTER(b);
            UNROLLED(row, rows) {
                sums[row][shift] = vf32_fma(a[row], b, sums[row][shift]);
            }
        }
    }
    bool is_first = block->is_first, has_last = block->shifts == width;
    UNROLLED(row, rows) {
        float *to = block->sums[row];
        UNROLLED(shift, width) {
            if (shift < width - 1 || has_last)
                vf32_store(to, is_first ? sums[row][shift] : sums[row][shift] + vf32_load(to));
            to += pitch;
        }
    }
}

typedef void block_function(const struct block *block);

#define DEFINE_BLOCK(rows, width)                                      \
    static void multiply_##rows##_##width(const struct block *block) { \
        multiply_block(block, rows, width);                            \
    }
#define DEFINE_BLOCKS(width) DEFINE_BLOCK(1, width) DEFINE_BLOCK(2, width) DEFINE_BLOCK(3, width)
#define BLOCKS_OF(width) \
    { multiply_1_##width, multiply_2_##width, multiply_3_##width }

DEFINE_BLOCKS(1)
DEFINE_BLOCKS(3)
#if REGISTERS == 32
DEFINE_BLOCKS(5)
DEFINE_BLOCKS(7)
DEFINE_BLOCKS(9)
#endif

/* By half the shifts, then by the rows less one. */
static block_function *const block_functions[][BLOCK_ROWS] = {BLOCKS_OF(1), BLOCKS_OF(3),
#if REGISTERS == 32
                                                              BLOCKS_OF(5), BLOCKS_OF(7),
                                                              BLOCKS_OF(9)
#endif
};

struct work {
    struct correlation_job job;
    const gpud_call *call;
    int64_t pitch;
    /* A thread's scratch is a row of input_b, the ring of input_a and the rows of sums. */
    int64_t feature_floats, sum_floats, thread_floats;
    int ring_rows, sum_rows;
    float *scratch;
};

/* One tap and one run of channels, over a whole tile. */
struct pass {
    const struct work *work;
    struct cost_tile tile;
    float *b, *ring, *sums;
    struct line lines[2][2]; /* By input, then by axis. */
    struct run channels;
    bool is_first, is_last;
    struct stop_poll poll;
};

static float *ring_row(const struct pass *pass, int row) {
    return pass->ring + row % pass->work->ring_rows * pass->work->feature_floats;
}

static float *sum_row(const struct pass *pass, int row) {
    return pass->sums + row % pass->work->sum_rows * pass->work->sum_floats;
}

/* Clears the vectors that hold pixels `begin` to `end` - 1. */
static void clear_pixels(const struct pass *pass, float *row, int begin, int end) {
    int64_t pitch = pass->work->pitch, floats = pass->channels.count * pitch;
    for (int x = begin / LANES * LANES; begin < end && x < end; x += LANES) {
        for (int64_t at = 0; at < floats; at += pitch)
            vf32_store(row + at + x, (vf32){0});
    }
}

static void pack_row(const struct pass *pass, int input, int row, float *to) {
    const struct correlation_job *job = &pass->work->job;
    const struct line *y = &pass->lines[input][ALONG_Y], *x = &pass->lines[input][ALONG_X];
    const struct cost_axis *columns = &pass->tile.axis[ALONG_X];
    int read = round_up(columns->outputs.count, LANES) + (input ? columns->shifts.count : 0);
    if (!line_has(y, row) || x->begin >= x->end) {
        clear_pixels(pass, to, 0, read);
        return;
    }
    clear_pixels(pass, to, 0, x->begin);
    clear_pixels(pass, to, x->end, read);
    copy_view((struct view){to + x->begin, 1, pass->work->pitch},
              view_of(job->features[input], &job->shape.features, pass->tile.image, line_at(y, row),
                      line_at(x, x->begin), pass->channels.first, x->step),
              x->end - x->begin, pass->channels.count, 1);
}

/* Multiplies `rows` rows of input_a, from `first` on, by row `b_row` of input_b. */
static void multiply_rows(const struct pass *pass, int first, int rows, int b_row) {
    int columns = pass->tile.axis[ALONG_X].outputs.count,
        shifts = pass->tile.axis[ALONG_X].shifts.count;
    struct block block = {
        .pitch = pass->work->pitch, .channels = pass->channels.count, .is_first = pass->is_first};
    float *a[BLOCK_ROWS], *sums[BLOCK_ROWS];
    for (int i = 0; i < rows; i++) {
        a[i] = ring_row(pass, first + i);
        sums[i] = sum_row(pass, first + i) + (b_row - first - i) * shifts * block.pitch;
    }
    for (int x = 0; x < columns; x += LANES) {
        for (int shift = 0; shift < shifts; shift += BLOCK_SHIFTS) {
            for (int i = 0; i < rows; i++) {
                block.a[i] = a[i] + x;
                block.sums[i] = sums[i] + shift * block.pitch + x;
            }
            block.b = pass->b + x + shift;
            block.shifts = (int)tile_min(BLOCK_SHIFTS, shifts - shift);
            block_functions[block.shifts / 2][rows - 1](&block);
        }
    }
}

static void store_row(const struct pass *pass, int row) {
    const struct correlation_job *job = &pass->work->job;
    const struct cost_axis *y = &pass->tile.axis[ALONG_Y], *x = &pass->tile.axis[ALONG_X];
    struct view costs = view_of(job->results[0], &job->shape.costs, pass->tile.image,
                                y->outputs.first + row * job->output_step[ALONG_Y],
                                x->outputs.first, 0, job->output_step[ALONG_X]);
    copy_costs(job, y->shifts, x->shifts, costs,
               (struct view){sum_row(pass, row), 1, pass->work->pitch}, x->outputs.count, true);
}

static void run_pass(const struct pass *pass) {
    int rows = pass->tile.axis[ALONG_Y].outputs.count,
        reach = pass->tile.axis[ALONG_Y].shifts.count - 1;
    for (int row = 0; row < rows + reach; row++) {
        if (row < rows)
            pack_row(pass, 0, row, ring_row(pass, row));
        pack_row(pass, 1, row, pass->b);
        int end = (int)tile_min(row + 1, rows);
        for (int first = row < reach ? 0 : row - reach; first < end; first += BLOCK_ROWS)
            multiply_rows(pass, first, (int)tile_min(BLOCK_ROWS, end - first), row);
        if (pass->is_last && row >= reach)
            store_row(pass, row - reach);
    }
}

static void store_zeros(const struct pass *pass) {
    for (int row = 0; row < pass->tile.axis[ALONG_Y].outputs.count; row++) {
        memset(sum_row(pass, row), 0, (size_t)pass->work->sum_floats * sizeof(float));
        store_row(pass, row);
    }
}

static void run_tile(struct pass *pass) {
    const struct correlation_job *job = &pass->work->job;
    int64_t taps_x = cost_tap_count(&pass->tile, ALONG_X),
            taps = cost_tap_count(&pass->tile, ALONG_Y) * taps_x;
    if (taps == 0)
        store_zeros(pass);
    for (int64_t tap = 0; tap < taps; tap++) {
        for (int input = 0; input < 2; input++) {
            pass->lines[input][ALONG_Y] = cost_line(job, &pass->tile, input, ALONG_Y, tap / taps_x);
            pass->lines[input][ALONG_X] = cost_line(job, &pass->tile, input, ALONG_X, tap % taps_x);
        }
        for (int64_t run = 0; run < job->channels.runs; run++) {
            pass->channels = comb_run(&job->channels, run);
            pass->is_first = tap == 0 && run == 0;
            pass->is_last = tap == taps - 1 && run == job->channels.runs - 1;
            if (should_stop_after(&pass->poll, PASS_UNITS))
                return;
            run_pass(pass);
        }
    }
}

static void run_tiles(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct work *work = context;
    struct pass pass = {
        .work = work, .b = work->scratch + thread * work->thread_floats, .poll = {work->call}};
    pass.ring = pass.b + work->feature_floats;
    pass.sums = pass.ring + work->ring_rows * work->feature_floats;
    for (int64_t index = begin; index < end; index++) {
        if (cost_tile_find(&work->job, index, &pass.tile))
            run_tile(&pass);
    }
}

gpud_status ISA_NAME(correlation_cpu)(gpud_call *call) {
    if (correlation_fill_if_empty(call))
        return GPUD_OK;
    struct work work = {correlation_job_for(call, &limits), call};
    const struct correlation_job *job = &work.job;
    int rows = job->places[ALONG_Y].length, columns = round_up(job->places[ALONG_X].length, LANES);
    int shifts = job->shifts[ALONG_Y].length * job->shifts[ALONG_X].length;
    /* An odd number of cache lines spreads the channels over the sets of the cache. */
    work.pitch = round_up(columns + job->shifts[ALONG_X].length, LINE_FLOATS) | LINE_FLOATS;
    work.feature_floats = job->channels.length * work.pitch;
    work.sum_floats = shifts * work.pitch;
    work.ring_rows = (int)tile_min(rows, job->shifts[ALONG_Y].length);
    bool is_one_pass = job->shape.kernel_size == 1 && job->channels.runs == 1;
    work.sum_rows = is_one_pass ? work.ring_rows : rows;
    work.thread_floats =
        (1 + work.ring_rows) * work.feature_floats + work.sum_rows * work.sum_floats;
    work.scratch =
        call->host->scratch(call, (size_t)work.thread_floats * call->threads * sizeof(float));
    if (!work.scratch)
        return GPUD_NO_MEMORY;
    call->host->parallel(call, job->tiles,
                         grain_for(job, rows * columns * shifts, job->shape.channels), run_tiles,
                         &work);
    return GPUD_OK;
}
