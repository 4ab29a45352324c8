/* The order of the CPU's work, and its division between threads.
 *
 * Axes are taken from the first to the last if the input is a band, and otherwise from the last to
 * the first. Either way the axes after the one in hand need only their bands, so the widest strides
 * are used least, and each row or plane is finished while it is in cache. */
#include <string.h>

#include "kernels/common/simd/isa.h"
#include "kernels/common/stop.h"
#include "kernels/ops/fft/axis.h"
#include "kernels/ops/fft/plan.h"

enum {
    CHUNK_BYTES = 256 << 10, /* Small grids go through all their axes in groups of this size. */
    TASK_BYTES = 256 << 10,
    POLL_BYTES = 1 << 20, /* Between two checks for a stopped call. */
    STRIP_LINES = 32      /* Threads take lines in multiples of this, which whole tiles fill. */
};

struct worker {
    const struct fft *fft;
    gpud_call *call; /* NULL within a task. */
    uint32_t thread;
};

/* `count` grids of the axes from `axis` on. */
struct block {
    char *from, *to;
    int axis;
    int64_t count, distance;
};

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static int64_t element_bytes(const struct fft *fft) {
    return (int64_t)gpud_dtype_bytes(fft->grid.dtype);
}

static const struct fft_kernels *kernels(const struct fft *fft) {
    return fft->grid.dtype == GPUD_C64 ? ISA_CHOOSE(fft->isa, fft_c64)
                                       : ISA_CHOOSE(fft->isa, fft_c128);
}

static char *tile_scratch(const struct fft *fft, uint32_t thread) {
    return fft->scratch + (size_t)fft->line_count * fft->line_bytes + thread * fft->tile_bytes;
}

struct polled_task {
    const gpud_call *call;
    gpud_task *task;
    void *context;
    int64_t range; /* The items between two checks. */
};

static void run_polled(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct polled_task *polled = context;
    for (; begin < end && !should_stop(polled->call); begin += polled->range)
        polled->task(polled->context, begin, smaller(end, begin + polled->range), thread);
}

/* Runs items of `item_bytes` each, on all threads unless the worker is in a task already. */
static void share(const struct worker *worker, int64_t count, int64_t item_bytes, gpud_task *task,
                  void *context) {
    int64_t grain = divide_up(TASK_BYTES, item_bytes);
    struct polled_task polled = {worker->fft->call, task, context, grain};
    if (count * item_bytes > POLL_BYTES) {
        polled.range *= divide_up(POLL_BYTES, grain * item_bytes);
        task = run_polled;
        context = &polled;
    }
    if (worker->call)
        worker->call->host->parallel(worker->call, count, grain, task, context);
    else
        task(context, 0, count, worker->thread);
}

/* Whether threads should take `count` equal pieces whole, rather than work together on each. */
static bool divides_well(const struct worker *worker, int64_t count) {
    int64_t threads = worker->call ? worker->call->threads : 0;
    return threads > 0 && worker->fft->line_count == threads &&
           (count >= 4 * threads || count % threads == 0);
}

/* Lines of one axis. They form runs of neighbours, which repeat over two outer levels; a run has
 * a gap where the last axis is outside its band, and the inner level where the middle axis is. */
struct sweep {
    struct worker worker;
    struct fft_lines lines;
    const struct fft_plan *plan; /* If it is not tiled; then an item is one line. */
    struct level {
        int64_t count, stride, gap, gap_size; /* `count` leaves out the gap. */
    } run, inner, outer;
    int64_t item_lines, items_before_gap, run_items;
};

static void transform_long(const struct worker *worker, const struct fft_plan *plan,
                           struct fft_side from, struct fft_side to);

static void transform_run(const struct sweep *sweep, int64_t run, int64_t begin, int64_t end,
                          uint32_t thread) {
    struct worker worker = {sweep->worker.fft, sweep->worker.call, thread};
    int64_t inner = run % sweep->inner.count, bytes = element_bytes(worker.fft);
    inner += inner < sweep->inner.gap ? 0 : sweep->inner.gap_size;
    int64_t offset = run / sweep->inner.count * sweep->outer.stride + inner * sweep->inner.stride;
    struct fft_lines lines = sweep->lines;
    lines.from.data += offset * bytes;
    lines.to.data += offset * bytes;
    if (!sweep->plan) {
        kernels(worker.fft)->transform(&lines, begin, end, tile_scratch(worker.fft, thread));
        return;
    }
    for (int64_t line = begin; line < end; line++) {
        struct fft_side from = lines.from, to = lines.to;
        from.data += line * from.pitch * bytes;
        to.data += line * to.pitch * bytes;
        transform_long(&worker, sweep->plan, from, to);
    }
}

static void sweep_task(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct sweep *sweep = context;
    const struct level *run = &sweep->run;
    while (begin < end) {
        int64_t item = begin % sweep->run_items, first = 0, bound = run->gap;
        if (item >= sweep->items_before_gap) {
            item -= sweep->items_before_gap;
            first = run->gap + run->gap_size;
            bound = run->count + run->gap_size;
        }
        first += item * sweep->item_lines;
        int64_t count = smaller(bound - first, (end - begin) * sweep->item_lines);
        transform_run(sweep, begin / sweep->run_items, first, first + count, thread);
        begin += divide_up(count, sweep->item_lines);
    }
}

static void run_sweep(const struct worker *worker, struct sweep *sweep, int64_t length) {
    sweep->item_lines = sweep->plan ? 1 : STRIP_LINES;
    sweep->items_before_gap = divide_up(sweep->run.gap, sweep->item_lines);
    sweep->run_items =
        sweep->items_before_gap + divide_up(sweep->run.count - sweep->run.gap, sweep->item_lines);
    int64_t items = sweep->outer.count * sweep->inner.count * sweep->run_items;
    sweep->worker = *worker;
    if (sweep->plan && !divides_well(worker, items)) {
        sweep_task(sweep, 0, items, worker->thread);
        return;
    }
    sweep->worker.call = NULL;
    int64_t lines = smaller(sweep->item_lines, sweep->run.count);
    share(worker, items, lines * length * element_bytes(worker->fft), sweep_task, sweep);
}

static struct level whole_level(int64_t count, int64_t stride) {
    return (struct level){count, stride, count, 0};
}

static void transform_matrix(const struct worker *worker, struct fft_lines lines, int64_t count) {
    struct sweep sweep = {.lines = lines,
                          .run = whole_level(count, 0),
                          .inner = whole_level(1, 0),
                          .outer = whole_level(1, 0)};
    run_sweep(worker, &sweep, lines.tile->length);
}

static void clear(const struct fft *fft, const struct fft_side *line, int64_t begin, int64_t end) {
    int64_t bytes = element_bytes(fft), together = line->step == 1 ? end - begin : 1;
    for (int64_t i = begin; i < end; i += together)
        memset(line->data + i * line->step * bytes, 0, (size_t)(together * bytes));
}

/* A line as the columns of a matrix. The gap shrinks to whole rows. */
static struct fft_side as_matrix(struct fft_side line, int64_t columns) {
    int64_t gap = divide_up(line.gap, columns), gap_end = line.gap_end / columns;
    return (struct fft_side){line.data, columns * line.step, line.step, gap,
                             gap_end > gap ? gap_end : gap};
}

static void transform_split(const struct worker *worker, const struct fft_plan *plan,
                            struct fft_side from, struct fft_side to, char *scratch) {
    int64_t rows = plan->tiles[0].length, columns = plan->tiles[1].length;
    struct fft_side first = as_matrix(from, columns);
    clear(worker->fft, &from, from.gap, smaller(first.gap * columns, from.gap_end));
    clear(worker->fft, &from, first.gap_end * columns, from.gap_end);
    struct fft_side written = {scratch, 1, plan->pitch, rows, rows};
    struct fft_side second = {scratch, plan->pitch, 1, columns, columns};
    transform_matrix(worker, (struct fft_lines){&plan->tiles[0], first, written, plan}, columns);
    transform_matrix(worker, (struct fft_lines){&plan->tiles[1], second, as_matrix(to, rows), NULL},
                     rows);
}

struct product {
    const struct fft *fft;
    struct fft_side from, to;
    const void *factors;
};

static void product_task(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct product *product = context;
    kernels(product->fft)->multiply(&product->from, &product->to, product->factors, begin, end);
}

static void multiply(const struct worker *worker, struct fft_side from, struct fft_side to,
                     const void *factors, int64_t count) {
    struct product product = {worker->fft, from, to, factors};
    share(worker, count, element_bytes(worker->fft), product_task, &product);
}

static void transform_long(const struct worker *worker, const struct fft_plan *plan,
                           struct fft_side from, struct fft_side to) {
    char *scratch = worker->fft->scratch + worker->thread * worker->fft->line_bytes;
    if (plan->method == FFT_SPLIT) {
        transform_split(worker, plan, from, to, scratch);
        return;
    }
    int64_t padded = plan->chirp.padded;
    struct fft_side whole = {scratch + plan->padded->line_bytes, 1, 0, padded, padded};
    struct fft_side start = {whole.data, 1, 0, plan->length, padded};
    clear(worker->fft, &from, from.gap, from.gap_end);
    multiply(worker, from, whole, plan->chirp.chirp, plan->length);
    transform_split(worker, &plan->padded[0], start, whole, scratch);
    multiply(worker, whole, whole, plan->chirp.spectrum, padded);
    transform_split(worker, &plan->padded[1], whole, start, scratch);
    multiply(worker, whole, to, plan->chirp.chirp, plan->length);
}

static struct level band_level(const struct fft_grid *grid, int axis) {
    int64_t band = grid->band[axis], length = grid->length[axis];
    return (struct level){band, grid->stride[axis], band < length ? (band + 1) / 2 : band,
                          length - band};
}

static struct fft_side axis_side(const struct fft_grid *grid, int axis, char *data, int64_t pitch,
                                 enum fft_pruning has_gap) {
    struct level level = grid->pruning == has_gap
                             ? band_level(grid, axis)
                             : whole_level(grid->length[axis], grid->stride[axis]);
    return (struct fft_side){data, level.stride, pitch, level.gap, level.gap + level.gap_size};
}

static void transform_first_axis(const struct worker *worker, struct block block) {
    const struct fft_grid *grid = &worker->fft->grid;
    const struct fft_plan *plan = worker->fft->plans[block.axis];
    int last = grid->rank - 1;
    struct sweep sweep = {.plan = plan->method == FFT_TILED ? NULL : plan,
                          .run = whole_level(block.count, block.distance),
                          .inner = whole_level(1, 0),
                          .outer = whole_level(1, 0)};
    if (block.axis < last) {
        sweep.outer = sweep.run;
        sweep.run = band_level(grid, last);
    }
    if (block.axis < last - 1) {
        struct level middle = band_level(grid, last - 1);
        if (!middle.gap_size && !sweep.run.gap_size && middle.stride == sweep.run.count)
            sweep.run = whole_level(middle.count * middle.stride, 1);
        else
            sweep.inner = middle;
    }
    /* Where rows are too short to fill a vector, its lanes are better taken from several grids. */
    if (sweep.run.count < 4 && !sweep.run.gap_size && sweep.outer.count >= 8) {
        struct level row = sweep.run;
        sweep.run = sweep.outer;
        sweep.outer = row;
    }
    sweep.lines = (struct fft_lines){
        &plan->tiles[0], axis_side(grid, block.axis, block.from, sweep.run.stride, FFT_BAND_INPUT),
        axis_side(grid, block.axis, block.to, sweep.run.stride, FFT_BAND_OUTPUT), NULL};
    run_sweep(worker, &sweep, plan->length);
}

static void transform_block(const struct worker *worker, struct block block);

static struct block part_of(const struct fft *fft, struct block block, int64_t begin, int64_t end) {
    int64_t offset = begin * block.distance * element_bytes(fft);
    return (struct block){block.from + offset, block.to + offset, block.axis, end - begin,
                          block.distance};
}

static void transform_later_axes(const struct worker *worker, struct block block) {
    const struct fft_grid *grid = &worker->fft->grid;
    int64_t length = grid->length[block.axis], stride = grid->stride[block.axis];
    int64_t together = block.distance == length * stride ? block.count : 1;
    for (int64_t i = 0; i < block.count; i += together) {
        struct block part = part_of(worker->fft, block, i, i + together);
        transform_block(
            worker, (struct block){part.from, part.to, block.axis + 1, together * length, stride});
    }
}

static void transform_all_axes(const struct worker *worker, struct block block) {
    bool first_axis_first = worker->fft->grid.pruning == FFT_BAND_INPUT;
    if (!first_axis_first) {
        transform_later_axes(worker, block);
        block.from = block.to;
    }
    transform_first_axis(worker, block);
    if (first_axis_first)
        transform_later_axes(worker, block);
}

struct grids {
    const struct fft *fft;
    struct block block;
    int64_t bytes; /* Of each. */
};

static void grids_task(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct grids *grids = context;
    struct worker worker = {grids->fft, NULL, thread};
    int64_t together = divide_up(CHUNK_BYTES, grids->bytes);
    for (int64_t i = begin; i < end; i += together)
        transform_all_axes(&worker,
                           part_of(grids->fft, grids->block, i, smaller(i + together, end)));
}

static void transform_block(const struct worker *worker, struct block block) {
    const struct fft_grid *grid = &worker->fft->grid;
    int64_t bytes =
        grid->length[block.axis] * grid->stride[block.axis] * element_bytes(worker->fft);
    if (block.axis == grid->rank - 1)
        transform_first_axis(worker, block);
    else if (!worker->call || divides_well(worker, block.count))
        share(worker, block.count, bytes, grids_task, &(struct grids){worker->fft, block, bytes});
    else
        transform_all_axes(worker, block);
}

enum { HUGE_PAGE_BYTES = 2 << 20 };

struct pages {
    const gpud_call *call;
    char *memory;
};

static void touch_pages(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct pages *pages = context;
    for (int64_t page = begin; page < end && !should_stop(pages->call); page++)
        pages->memory[page * HUGE_PAGE_BYTES] = 0;
}

void fft_touch_pages(gpud_call *call, void *memory, size_t bytes) {
    enum { LEAST_BYTES = 16 << 20 };
    if (bytes >= LEAST_BYTES)
        call->host->parallel(call, (int64_t)(bytes / HUGE_PAGE_BYTES), 1, touch_pages,
                             &(struct pages){call, memory});
}

void fft_run_from(gpud_call *call, const struct fft *fft, const void *from, void *to, int64_t count,
                  int64_t distance) {
    if (count > 0)
        transform_block(&(struct worker){fft, call->threads > 1 ? call : NULL, 0},
                        (struct block){(char *)from, to, 0, count, distance});
}

void fft_run(gpud_call *call, const struct fft *fft, void *data, int64_t count, int64_t distance) {
    fft_run_from(call, fft, data, data, count, distance);
}

void fft_run_in_task(const struct fft *fft, void *data, uint32_t thread) {
    transform_block(&(struct worker){fft, NULL, thread}, (struct block){data, data, 0, 1, 0});
}

void fft_run_axis(gpud_call *call, uint32_t thread, const struct fft *fft, struct fft_array from,
                  struct fft_array to, int64_t count) {
    struct worker worker = {fft, call && call->threads > 1 ? call : NULL, thread};
    if (fft->grid.rank > 1) {
        transform_first_axis(&worker, (struct block){from.data, to.data, 0, count, to.distance});
        return;
    }
    const struct fft_plan *plan = fft->plans[0];
    int64_t length = plan->length;
    struct sweep sweep = {.lines = {&plan->tiles[0],
                                    {from.data, 1, from.distance, length, length},
                                    {to.data, 1, to.distance, length, length}},
                          .plan = plan->method == FFT_TILED ? NULL : plan,
                          .run = whole_level(count, 0),
                          .inner = whole_level(1, 0),
                          .outer = whole_level(1, 0)};
    run_sweep(&worker, &sweep, length);
}
