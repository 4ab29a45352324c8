/* The gradients, gathered pixel by pixel, with a vector's lanes along the channels. A tile walks
 * down the rows of the other input and of the weights, which are packed once and then wait in
 * rings. */
#include "kernels/ops/correlation/cpu.h"

/* A block keeps the sums for this many pixels and vectors of channels in registers. It takes
 * BLOCK_SHIFTS shifts at a time, whose pixels mostly coincide and are loaded once. */
enum {
    BLOCK_PIXELS = REGISTERS == 32 ? 6 : 4,
    BLOCK_VECTORS = REGISTERS == 32 ? 4 : 2,
    BLOCK_SHIFTS = 3
};

/* PITCH is the most channels of a tile, and the floats between its packed pixels. */
enum { PITCH = 5 * LINE_FLOATS, MAX_SHIFTS = 12 };

static const struct tile_limits limits = {.places = {{24, 1}, {72, BLOCK_PIXELS}},
                                          .shifts = {{MAX_SHIFTS, 1}, {MAX_SHIFTS, BLOCK_SHIFTS}},
                                          .channels = {PITCH, LANES}};

/* What one row of a tile gathers from. The arrays go by the shift along y. */
struct sources {
    const float *other[MAX_SHIFTS], *weights[MAX_SHIFTS];
    int64_t pixel_stride, shift_stride; /* Of the weights, along x. */
    int shifts[2];
};

SIMD_INLINE void add_shifts(vf32 sums[BLOCK_PIXELS][BLOCK_VECTORS], const struct sources *sources,
                            const float *other, const float *weights, int shifts, int vectors) {
    /* Otherwise GCC carries loads and addresses over from the last call, and runs out of registers.
     */
    int64_t pixel_stride = sources->pixel_stride;
    __asm__("" : "+r"(other), "+r"(weights));
    const float *by_shift[BLOCK_SHIFTS];
    UNROLLED(shift, shifts) {
        by_shift[shift] = weights + shift * sources->shift_stride;
        __asm__("" : "+r"(by_shift[shift]));
    }
    UNROLLED(at, BLOCK_PIXELS + shifts - 1) {
        vf32 features[BLOCK_VECTORS];
        UNROLLED(v, vectors) {
            features[v] = vf32_load(other + at * PITCH + v * LANES);
            KEEP_IN_REGISTER(features[v]);
        }
        UNROLLED(shift, shifts) {
            int pixel = at - shift;
            if (pixel < 0 || pixel >= BLOCK_PIXELS)
                continue;
            vf32 weight = vf32_splat(by_shift[shift][pixel * pixel_stride]);
            UNROLLED(v, vectors) {
                sums[pixel][v] = vf32_fma(weight, features[v], sums[pixel][v]);
            }
        }
    }
}

/* The block at pixel `x` and `channel` of a row. */
SIMD_INLINE void gather_block(const struct sources *sources, float *row, int x, int channel,
                              int vectors) {
    vf32 sums[BLOCK_PIXELS][BLOCK_VECTORS] = {{{0}}};
    for (int shift_y = 0; shift_y < sources->shifts[ALONG_Y]; shift_y++) {
        const float *other = sources->other[shift_y] + x * PITCH + channel;
        const float *weights = sources->weights[shift_y] + x * sources->pixel_stride;
        int shift = 0;
        for (; shift + BLOCK_SHIFTS <= sources->shifts[ALONG_X]; shift += BLOCK_SHIFTS)
            add_shifts(sums, sources, other + shift * PITCH,
                       weights + shift * sources->shift_stride, BLOCK_SHIFTS, vectors);
        for (; shift < sources->shifts[ALONG_X]; shift++)
            add_shifts(sums, sources, other + shift * PITCH,
                       weights + shift * sources->shift_stride, 1, vectors);
    }
    UNROLLED(pixel, BLOCK_PIXELS) {
        UNROLLED(v, vectors) {
            float *to = row + (x + pixel) * PITCH + channel + v * LANES;
            vf32_store(to, vf32_load(to) + sums[pixel][v]);
        }
    }
}

typedef void block_function(const struct sources *sources, float *row, int x, int channel);

#define DEFINE_BLOCK(vectors)                                                                     \
    static void gather_##vectors(const struct sources *sources, float *row, int x, int channel) { \
        gather_block(sources, row, x, channel, vectors);                                          \
    }

DEFINE_BLOCK(1)
DEFINE_BLOCK(2)
#if REGISTERS == 32
DEFINE_BLOCK(3)
DEFINE_BLOCK(4)
static block_function *const block_functions[] = {gather_1, gather_2, gather_3, gather_4};
#else
static block_function *const block_functions[] = {gather_1, gather_2};
#endif

struct work {
    struct correlation_job job;
    const gpud_call *call;
    /* A thread's scratch is the tile's sums, the two rings and one more row of weights. */
    int64_t sum_floats, other_floats, weight_floats, thread_floats; /* The first three, of a row. */
    int ring_rows;
    float *scratch;
};

/* One term along each axis, over a whole tile. */
struct pass {
    const struct work *work;
    struct gradient_tile tile;
    float *sums, *others, *weights, *addend;
    struct gradient_term terms[2];
    struct stop_poll *poll;
};

static float *other_row(const struct pass *pass, int row) {
    return pass->others + row % pass->work->ring_rows * pass->work->other_floats;
}

static float *weight_row(const struct pass *pass, int row) {
    return pass->weights + row % pass->work->ring_rows * pass->work->weight_floats;
}

static int weights_per_pixel(const struct pass *pass) {
    return pass->terms[ALONG_Y].shifts.count * pass->terms[ALONG_X].shifts.count;
}

/* Clears the pixels that `line` lacks, or all unless `is_inside`, and those that the last block of
 * a row reads past its end. Returns whether any are left. */
static bool clear_outside(const struct pass *pass, float *row, int pitch, const struct line *line,
                          bool is_inside) {
    int width = pass->tile.pixels[ALONG_X].count,
        read = line->count + round_up(width, BLOCK_PIXELS) - width;
    is_inside &= line->begin < line->end;
    int begin = is_inside ? line->begin : 0, end = is_inside ? line->end : 0;
    memset(row, 0, (size_t)(begin * pitch) * sizeof *row);
    memset(row + end * pitch, 0, (size_t)((read - end) * pitch) * sizeof *row);
    return is_inside;
}

static void pack_other(const struct pass *pass, int row) {
    const struct correlation_job *job = &pass->work->job;
    const struct line *y = &pass->terms[ALONG_Y].other, *x = &pass->terms[ALONG_X].other;
    struct run channels = pass->tile.channels;
    float *to = other_row(pass, row);
    if (!clear_outside(pass, to, PITCH, x, line_has(y, row)))
        return;
    for (int i = x->begin; channels.count % LANES && i < x->end; i++)
        vf32_store(to + i * PITCH + channels.count / LANES * LANES, (vf32){0});
    copy_view((struct view){to + x->begin * PITCH, PITCH, 1},
              view_of(job->features[!pass->tile.input], &job->shape.features, pass->tile.image,
                      line_at(y, row), line_at(x, x->begin), channels.first, x->step),
              x->end - x->begin, channels.count, 1);
}

/* Copies the outputs that `x` has, of row `y` of grad_output, to the start of `to`. */
static void load_incoming(const struct pass *pass, int64_t y, const struct line *x, float *to) {
    const struct correlation_job *job = &pass->work->job;
    copy_costs(job, pass->terms[ALONG_Y].shifts, pass->terms[ALONG_X].shifts,
               view_of(job->incoming, &job->shape.costs, pass->tile.image, y, line_at(x, x->begin),
                       0, x->step),
               (struct view){to, weights_per_pixel(pass), 1}, x->end - x->begin, false);
}

static void add_floats(float *to, const float *from, int count) {
    int at = 0;
    for (; at + LANES <= count; at += LANES)
        vf32_store(to + at, vf32_load(to + at) + vf32_load(from + at));
    for (; at < count; at++)
        to[at] += from[at];
}

/* Adds row `y` of grad_output to a row of weights, once for each window along x. */
static void add_windows(const struct pass *pass, int64_t y, float *to) {
    const struct gradient_term *term = &pass->terms[ALONG_X];
    int pitch = weights_per_pixel(pass);
    for (int64_t window = 0; window < term->windows; window++) {
        struct line x = line_within(term->weights.first - window, term->weights.step,
                                    term->weights.count, pass->work->job.shape.outputs[ALONG_X]);
        if (x.begin >= x.end)
            continue;
        load_incoming(pass, y, &x, pass->addend);
        add_floats(to + x.begin * pitch, pass->addend, (x.end - x.begin) * pitch);
    }
}

static void pack_weights(const struct pass *pass, int row) {
    const struct gradient_term *y = &pass->terms[ALONG_Y], *x = &pass->terms[ALONG_X];
    bool is_inside = line_has(&y->weights, row), is_one_window = y->windows == 1 && x->windows == 1;
    int pitch = weights_per_pixel(pass);
    float *to = weight_row(pass, row);
    if (clear_outside(pass, to, pitch, &x->weights, is_inside && is_one_window)) {
        load_incoming(pass, line_at(&y->weights, row), &x->weights, to + x->weights.begin * pitch);
    } else if (is_inside) {
        struct range outputs = gradient_windows(y, row, pass->work->job.shape.outputs[ALONG_Y]);
        for (int64_t i = 0; i < outputs.count && !should_stop_after(pass->poll, x->windows); i++)
            add_windows(pass, outputs.first + i, to);
    }
}

static struct sources sources_for(const struct pass *pass, int row) {
    int pitch = weights_per_pixel(pass);
    struct sources sources = {
        .pixel_stride = pitch,
        .shift_stride = pass->tile.input ? pitch - 1 : 1,
        .shifts = {pass->terms[ALONG_Y].shifts.count, pass->terms[ALONG_X].shifts.count}};
    for (int shift = 0; shift < sources.shifts[ALONG_Y]; shift++) {
        int skipped = shift * sources.shifts[ALONG_X];
        sources.other[shift] = other_row(pass, row + shift);
        sources.weights[shift] = pass->tile.input
                                     ? weight_row(pass, row + shift) + pitch - 1 - skipped
                                     : weight_row(pass, row) + skipped;
    }
    return sources;
}

static void gather_row(const struct pass *pass, int row) {
    /* Pixels of input_a that are in no window stay 0, even if input_b is infinite near them. */
    bool is_for_a = pass->tile.input == 0;
    if (is_for_a && !line_has(&pass->terms[ALONG_Y].weights, row))
        return;
    struct sources sources = sources_for(pass, row);
    float *sums = pass->sums + row * pass->work->sum_floats;
    int vectors = round_up(pass->tile.channels.count, LANES) / LANES;
    int at_once = (int)tile_divide_up(vectors, tile_divide_up(vectors, BLOCK_VECTORS));
    for (int x = 0; x < pass->tile.pixels[ALONG_X].count; x += BLOCK_PIXELS) {
        for (int v = 0; v < vectors; v += at_once)
            block_functions[tile_min(at_once, vectors - v) - 1](&sources, sums, x, v * LANES);
    }
    if (is_for_a)
        clear_outside(pass, sums, PITCH, &pass->terms[ALONG_X].weights, true);
}

static void run_pass(const struct pass *pass) {
    const struct gradient_term *y = &pass->terms[ALONG_Y];
    for (int row = 0, reach = y->shifts.count - 1; row < y->other.count; row++) {
        pack_other(pass, row);
        if (pass->tile.input)
            pack_weights(pass, row);
        else if (row >= reach)
            pack_weights(pass, row - reach);
        if (row >= reach)
            gather_row(pass, row - reach);
    }
}

static void store_tile(const struct pass *pass) {
    const struct correlation_job *job = &pass->work->job;
    const struct gradient_tile *tile = &pass->tile;
    for (int row = 0; row < tile->pixels[ALONG_Y].count; row++) {
        int64_t y = tile->pixels[ALONG_Y].first + row * job->pixel_step[ALONG_Y];
        copy_view(view_of(job->results[tile->input], &job->shape.features, tile->image, y,
                          tile->pixels[ALONG_X].first, tile->channels.first,
                          job->pixel_step[ALONG_X]),
                  (struct view){pass->sums + row * pass->work->sum_floats, PITCH, 1},
                  tile->pixels[ALONG_X].count, tile->channels.count, job->scale);
    }
}

static void run_tile(struct pass *pass) {
    const struct correlation_job *job = &pass->work->job;
    memset(pass->sums, 0,
           (size_t)(pass->tile.pixels[ALONG_Y].count * pass->work->sum_floats) * sizeof(float));
    for (int64_t y = 0; y < job->shifts[ALONG_Y].runs; y++) {
        if (!gradient_term_find(job, &pass->tile, ALONG_Y, y, &pass->terms[ALONG_Y]))
            continue;
        for (int64_t x = 0; x < job->shifts[ALONG_X].runs; x++) {
            if (should_stop_after(pass->poll, PASS_UNITS))
                return;
            if (gradient_term_find(job, &pass->tile, ALONG_X, x, &pass->terms[ALONG_X]))
                run_pass(pass);
        }
    }
    store_tile(pass);
}

static void run_tiles(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct work *work = context;
    struct pass pass = {.work = work,
                        .sums = work->scratch + thread * work->thread_floats,
                        .poll = &(struct stop_poll){work->call}};
    pass.others = pass.sums + work->job.places[ALONG_Y].length * work->sum_floats;
    pass.weights = pass.others + work->ring_rows * work->other_floats;
    pass.addend = pass.weights + work->ring_rows * work->weight_floats;
    for (int64_t index = begin; index < end; index++) {
        if (gradient_tile_find(&work->job, index, &pass.tile))
            run_tile(&pass);
    }
}

gpud_status ISA_NAME(correlation_grad_cpu)(gpud_call *call) {
    if (correlation_fill_if_empty(call))
        return GPUD_OK;
    struct work work = {correlation_job_for(call, &limits), call};
    const struct correlation_job *job = &work.job;
    int rows = job->places[ALONG_Y].length,
        columns = round_up(job->places[ALONG_X].length, BLOCK_PIXELS);
    int shifts = job->shifts[ALONG_Y].length * job->shifts[ALONG_X].length;
    int packed_columns = columns + job->shifts[ALONG_X].length - 1;
    work.ring_rows = job->shifts[ALONG_Y].length;
    work.sum_floats = columns * PITCH;
    work.other_floats = packed_columns * PITCH;
    work.weight_floats = round_up(packed_columns * shifts, LINE_FLOATS);
    work.thread_floats = rows * work.sum_floats + work.ring_rows * work.other_floats +
                         (work.ring_rows + 1) * work.weight_floats;
    work.scratch =
        call->host->scratch(call, (size_t)work.thread_floats * call->threads * sizeof(float));
    if (!work.scratch)
        return GPUD_NO_MEMORY;
    call->host->parallel(call, job->tiles,
                         grain_for(job, rows * columns * shifts, job->channels.length), run_tiles,
                         &work);
    return GPUD_OK;
}
