/* Whole transforms, and how they are split between threads.
 *
 * Spreading cuts the first axis into strips at least a kernel thick. An odd strip is done by the
 * thread that finishes the second of its even neighbours. So no thread waits, no two touch a cell
 * at once, and every cell gets its terms in one order. */
#ifndef GPUD_NUFFT_CPU_APPLY_H
#define GPUD_NUFFT_CPU_APPLY_H

#include "kernels/common/stop.h"
#include "kernels/ops/nufft/cpu_grid.h"

enum { GRID_SLOT, BOX_SLOT, ARRIVALS_SLOT };

/* What all the transforms of a batch share. */
struct work {
    gpud_call *call;
    const struct nufft_transform *transform;
    const struct fft *fft;
    bool splits_batch; /* Threads take whole transforms, each with its own grid. */
    struct kernel kernel;
    struct powers powers;
    double point_time, time;  /* In nanoseconds: of one point, and of one transform. */
    struct view grids, boxes; /* The first thread's. */
    int64_t grid_size, box_size;
    int64_t strips, strip_bins, strip_size;
    uint8_t *arrivals;
    int64_t longest_sum; /* Of points added straight to a cell. */
    int64_t poll_points; /* Spread between two checks for a stopped call; a power of two. */
};

struct one_transform {
    const struct work *work;
    struct grid grid;
    struct view view;
    struct point_set set;
    uint32_t thread;   /* If the batch is split. */
    uint8_t *arrivals; /* For each odd strip, how many of its neighbours are done. */
};

/* Adds a box to the grid. What rounding loses stays in the box for the next time. */
static void flush_box(const struct one_transform *one, const struct view *box,
                      const int64_t *corner) {
    const struct kernel *kernel = &one->work->kernel;
    const int64_t *fine = one->work->transform->layout->fine;
    int64_t lengths[NUFFT_MAX_RANK] = {1, 1, 1}, from[NUFFT_MAX_RANK] = {0},
            to[NUFFT_MAX_RANK] = {0};
    cell *first = one->view.cells;
    for (int axis = 0, i = NUFFT_MAX_RANK - kernel->rank; axis < kernel->rank; axis++, i++) {
        lengths[i] = lesser(1 << kernel->sorted->bin_bits[axis], fine[axis] - corner[axis]);
        lengths[i] += kernel->width - 1;
        from[i] = box->stride[axis];
        to[i] = one->view.stride[axis];
        first += corner[axis] * to[i];
    }
    for (int64_t z = 0; z < lengths[0]; z++) {
        for (int64_t y = 0; y < lengths[1]; y++) {
            real *restrict terms = (real *)(box->cells + z * from[0] + y * from[1]);
            real *restrict sums = (real *)(first + z * to[0] + y * to[1]);
            for (int64_t i = 0; i < 2 * lengths[2]; i++) {
                real sum = sums[i] + terms[i];
                terms[i] -= sum - sums[i];
                sums[i] = sum;
            }
        }
    }
}

/* One strip can hold all the points, so this polls. Returns false if the call is stopped. */
static bool spread_points(const struct one_transform *one, struct weights *weights,
                          const struct view *view, int64_t first, int64_t end) {
    int64_t mask = one->work->poll_points - 1;
    for (int64_t next; first < end; first = next) {
        next = lesser(end, (first | mask) + 1);
        visit_points(&one->set, weights, true, view, first, next);
        if (!(next & mask) && should_stop(one->work->call))
            return false;
    }
    return true;
}

/* A long sum would lose too much to rounding, so a crowded bin goes in parts through a box. */
static bool spread_dense_bin(const struct one_transform *one, struct weights *weights, int64_t bin,
                             uint32_t thread) {
    const struct work *work = one->work;
    struct view box = work->boxes;
    box.cells += thread * work->box_size;
    memset(box.cells, 0, work->box_size * sizeof(cell));
    int64_t corner[NUFFT_MAX_RANK] = {0};
    find_corner(&work->kernel, bin, corner);
    for (int axis = 0; axis < work->kernel.rank; axis++)
        box.origin += corner[axis] * box.stride[axis];
    const uint32_t *starts = one->set.starts;
    for (int64_t first = starts[bin], end = starts[bin + 1]; first < end;
         first += work->longest_sum) {
        if (!spread_points(one, weights, &box, first, lesser(end, first + work->longest_sum)))
            return false;
        flush_box(one, &box, corner);
    }
    return true;
}

static void spread_strip(const struct one_transform *one, struct weights *weights, int64_t strip,
                         uint32_t thread) {
    const struct work *work = one->work;
    const uint32_t *starts = one->set.starts;
    int64_t end = lesser((strip + 1) * work->strip_bins, work->kernel.sorted->bin_count);
    for (int64_t bin = strip * work->strip_bins; bin < end; bin++) {
        int64_t first = bin;
        while (bin < end && starts[bin + 1] - starts[bin] <= work->longest_sum)
            bin++;
        if (!spread_points(one, weights, &one->view, starts[first], starts[bin]) ||
            (bin < end && !spread_dense_bin(one, weights, bin, thread)))
            return;
    }
}

/* An even strip is the first to touch its own cells and those of the next. In a thin grid that is
 * all of it, and new pages are slow, so this polls. Returns false if the call is stopped. */
static bool clear_strips(const struct one_transform *one, int64_t strip) {
    enum { PIECE = 1 << 17 };
    const struct work *work = one->work;
    int64_t first = strip * work->strip_size;
    int64_t end = strip + 2 < work->strips ? first + 2 * work->strip_size : work->grid_size;
    for (; first < end; first += PIECE) {
        memset(one->view.cells + first, 0, lesser(PIECE, end - first) * sizeof(cell));
        if (end - first > PIECE && should_stop(one->work->call))
            return false;
    }
    return true;
}

/* Items are the even strips. */
static void spread_strips(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct one_transform *one = context;
    int64_t strips = one->work->strips;
    struct weights weights;
    clear_weights(&one->work->kernel, &weights);
    for (int64_t even = 2 * begin; even < 2 * end; even += 2) {
        if (!clear_strips(one, even))
            return;
        spread_strip(one, &weights, even, thread);
        for (int64_t odd = even ? even - 1 : 1; odd <= even + 1 && odd < strips; odd += 2) {
            if (odd == strips - 1 || __atomic_fetch_add(&one->arrivals[odd], 1, __ATOMIC_ACQ_REL))
                spread_strip(one, &weights, odd, thread);
        }
    }
}

static void interpolate_points(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct one_transform *one = context;
    struct weights weights;
    clear_weights(&one->work->kernel, &weights);
    visit_points(&one->set, &weights, false, &one->view, begin, end);
}

enum { GRAINS_PER_POLL = 32 };

static void for_items(const struct one_transform *one, int64_t count, double nanoseconds,
                      gpud_task *task, void *context) {
    gpud_call *call = one->work->call;
    if (!one->work->splits_batch) {
        call->host->parallel(call, count, grain_for(nanoseconds), task, context);
        return;
    }
    int64_t range = GRAINS_PER_POLL * grain_for(nanoseconds);
    for (int64_t begin = 0; begin < count && !(count > range && should_stop(call)); begin += range)
        task(context, begin, lesser(count, begin + range), one->thread);
}

static void run_fft(const struct one_transform *one) {
    const struct work *work = one->work;
    if (work->fft && work->splits_batch)
        fft_run_in_task(work->fft, one->view.cells, one->thread);
    else if (work->fft)
        fft_run(work->call, work->fft, one->view.cells, 1, 0);
}

static void spread_and_store(struct one_transform *one, int64_t rows, int64_t modes) {
    const struct work *work = one->work;
    int64_t evens = pieces(work->strips, 2);
    one->arrivals = memset(work->arrivals + one->thread * work->strips, 0, work->strips);
    for_items(one, evens, work->time / (double)evens, spread_strips, one);
    for_items(one, rows, 20, fold_margins, &one->grid);
    run_fft(one);
    for_items(one, modes, 0.5, store_modes, &one->grid);
}

static void load_grid(struct one_transform *one, int64_t rows, int64_t modes) {
    for_items(one, modes, 0.5, load_modes, &one->grid);
    run_fft(one);
    for_items(one, rows, 20, fill_margins, &one->grid);
}

static void run_transforms(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct work *work = context;
    const struct nufft_transform *transform = work->transform;
    const struct sorted *sorted = work->kernel.sorted;
    struct one_transform one = {work,
                                describe_grid(transform, work->grids.stride),
                                work->grids,
                                {&work->kernel, &work->powers},
                                .thread = thread};
    one.view.cells += thread * work->grid_size;
    one.grid.cells = one.view.cells;
    int64_t modes = one.grid.planes.modes * one.grid.rows.modes * one.grid.columns.modes;
    int64_t rows = one.grid.planes.fine * one.grid.rows.fine, points = transform->count;
    for (int64_t number = begin, loaded = -1; number < end; number++) {
        int64_t set = number / transform->batch->members;
        int64_t source = nufft_batch_index(transform->batch, number, NUFFT_SOURCE);
        int64_t target = nufft_batch_index(transform->batch, number, NUFFT_TARGET);
        one.set.first = set * points;
        one.set.starts = sorted->starts + set * (sorted->bin_count + 1);
        if (transform->spreads) {
            one.set.values = (cell *)transform->source + source * points;
            one.grid.modes = (cell *)transform->target + target * modes;
            spread_and_store(&one, rows, modes);
            continue;
        }
        one.grid.modes = (cell *)transform->source + source * modes;
        one.set.values = (cell *)transform->target + target * points;
        if (source != loaded) /* Many sets of points often sample one grid. */
            load_grid(&one, rows, modes);
        loaded = source;
        for_items(&one, points, work->point_time, interpolate_points, &one);
    }
}

/* In nanoseconds: finding the point, its weights, and then its rows. */
static double point_time(gpud_dtype dtype, int rank, int width) {
    (void)dtype;
    double rows = rank == 1 ? 1 : rank == 2 ? width : width * width;
    double vectors = (double)pieces(width, CELL_LANES);
    return 2 + 0.15 * rank * width * width / (2.0 * CELL_LANES) + 0.3 * rows * vectors;
}

static bool prepare_spreading(struct nufft_run *run, struct work *work) {
    const struct sorted *sorted = work->kernel.sorted;
    enum { ENOUGH_STRIPS = 128, POLL_NANOSECONDS = 1000000 };
    int64_t bin_lengths[NUFFT_MAX_RANK] = {0};
    for (int axis = 0; axis < work->kernel.rank; axis++)
        bin_lengths[axis] = 1 << sorted->bin_bits[axis];
    work->box_size = lay_out(&work->kernel, bin_lengths, work->boxes.stride);
    work->longest_sum = (int64_t)fmin(fmax(4 * work->transform->tol / REAL_EPSILON, 256), 0x1p31);
    work->poll_points = STOP_POLL_UNITS;
    while ((double)work->poll_points * work->point_time > POLL_NANOSECONDS)
        work->poll_points /= 2;

    int64_t layers = pieces(work->kernel.width - 1, 1 << sorted->bin_bits[0]);
    /* Strips are not taken in order, and prefetching starts afresh in each. */
    if (work->kernel.rank == 1)
        layers += sorted->bins[0] / ENOUGH_STRIPS;
    work->strips = pieces(sorted->bins[0], layers);
    work->strip_bins = layers * (sorted->bin_count / sorted->bins[0]);
    work->strip_size = layers * bin_lengths[0] * work->grids.stride[0];

    size_t threads = run->call->threads;
    work->boxes.cells = nufft_scratch(run, BOX_SLOT, threads * work->box_size * sizeof(cell));
    work->arrivals = nufft_scratch(run, ARRIVALS_SLOT, threads * work->strips);
    return work->boxes.cells && work->arrivals;
}

static const struct fft *prepare_fft(struct nufft_run *run, const struct work *work) {
    const struct nufft_transform *transform = work->transform;
    const struct nufft_layout *layout = transform->layout;
    struct fft_grid grid = {layout->dtype, layout->rank, transform->sign,
                            transform->spreads ? FFT_BAND_OUTPUT : FFT_BAND_INPUT};
    memcpy(grid.length, layout->fine, sizeof grid.length);
    memcpy(grid.stride, work->grids.stride, sizeof grid.stride);
    memcpy(grid.band, layout->modes, sizeof grid.band);
    return nufft_prepare_fft(run, &grid, 1, work->splits_batch ? FFT_IN_TASKS : FFT_ON_CPU);
}

/* A grid for each thread is worth its memory if it is small and the threads get even shares. */
static bool should_split_batch(const struct work *work, int64_t transforms) {
    enum { SMALL_GRID_BYTES = 8 << 20 };
    uint32_t threads = work->call->threads;
    if (threads == 1 || (transforms > 1 && work->time < 200e3))
        return true;
    return work->grid_size * sizeof(cell) <= SMALL_GRID_BYTES &&
           (transforms % threads == 0 || transforms > 4 * threads);
}

static gpud_status apply(struct nufft_run *run, const struct nufft_transform *transform) {
    gpud_call *call = run->call;
    const struct nufft_layout *layout = transform->layout;
    struct work work = {call, transform};
    set_kernel(&work.kernel, transform);
    set_powers(&work.powers, transform);
    work.point_time = point_time(layout->dtype, layout->rank, layout->kernel.width);
    work.grid_size = lay_out(&work.kernel, layout->fine, work.grids.stride);
    int64_t transforms = transform->batch->sets * transform->batch->members;
    work.time = (double)transform->count * work.point_time + 2 * (double)work.grid_size;
    work.splits_batch = should_split_batch(&work, transforms);

    int64_t grids = work.splits_batch ? call->threads : 1;
    if (!(work.grids.cells = nufft_scratch(run, GRID_SLOT, grids * work.grid_size * sizeof(cell))))
        return GPUD_NO_MEMORY;
    if (!transform->spreads)
        fft_touch_pages(call, work.grids.cells, grids * work.grid_size * sizeof(cell));
    if (transform->spreads && !prepare_spreading(run, &work))
        return GPUD_NO_MEMORY;
    if (layout->has_fft && !(work.fft = prepare_fft(run, &work)))
        return GPUD_NO_MEMORY;
    if (work.splits_batch)
        call->host->parallel(call, transforms, grain_for(work.time), run_transforms, &work);
    else
        run_transforms(&work, 0, transforms, 0);
    return GPUD_OK;
}

#endif
