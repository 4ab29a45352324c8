/* Choosing and building the CPU's plans, and estimating their cost. */
#include "kernels/ops/fft/plan.h"

#include <math.h>

#include "kernels/ops/fft/axis.h"

enum {
    LONGEST_ROW_TILE = 1024, /* Past this, a line by itself is enough to fill vectors. */
    LONGEST_COLUMN_TILE =
        1 << 22, /* Splitting columns one by one would waste most of each fetch. */
    TILE_BYTES = 512 << 10
};

struct key {
    int64_t length, longest_tile;
    gpud_dtype dtype;
    int32_t sign;
};

static int64_t longest_tile(const struct fft_grid *grid, int axis) {
    bool has_neighbours = axis < grid->rank - 1 && grid->length[grid->rank - 1] >= 4;
    return has_neighbours ? LONGEST_COLUMN_TILE : LONGEST_ROW_TILE;
}

/* These costs are nanoseconds for each 64 bytes. */
static double chirped_tile_cost(int64_t length) {
    int64_t padded = fft_fast_length(2 * length - 1);
    return 2 * (fft_passes_cost(padded, FFT_CPU_RADICES) + 0.6) * (double)padded / (double)length;
}

static bool tile_is_chirped(int64_t length) {
    return !fft_is_smooth(length, FFT_LARGEST_RADIX);
}

static double tile_cost(int64_t length) {
    double passes = tile_is_chirped(length) ? chirped_tile_cost(length)
                                            : fft_passes_cost(length, FFT_CPU_RADICES);
    return passes + (length > 640 ? 0.5 * log2((double)length / 640) : 0);
}

/* The rows of the best first matrix, or 0 if the length has no two factors of a useful size. */
static int64_t choose_split(int64_t length) {
    int64_t best = 0;
    double least = INFINITY;
    for (int64_t rows = (int64_t)sqrt((double)length); rows >= 6; rows--) {
        int64_t columns = length / rows;
        if (length % rows || columns > LONGEST_COLUMN_TILE)
            continue;
        if (best && columns > 8 * rows)
            break;
        double ragged = (rows % 4 ? 0.3 : 0) + (columns % 4 ? 0.3 : 0);
        double cost = tile_cost(rows) + tile_cost(columns) + ragged;
        if (cost < least) {
            least = cost;
            best = rows;
        }
    }
    return best;
}

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

static bool build_tile(gpud_call *call, const struct key *key, int64_t length,
                       struct fft_tile *tile, size_t *tile_bytes) {
    *tile = (struct fft_tile){.length = length, .width = FFT_WIDEST_TILE};
    bool chirped = tile_is_chirped(length);
    if (chirped && !fft_keep_chirp(call, key->dtype, key->sign, length, &tile->chirp))
        return false;
    fft_choose_radices((int32_t)(chirped ? tile->chirp.padded : length), FFT_CPU_RADICES,
                       &tile->passes);
    while (tile->width > FFT_VECTOR_BYTES && tile->width * tile->passes.length > TILE_BYTES)
        tile->width /= 2;
    int64_t spare = chirped ? FFT_VECTOR_BYTES : 0;
    *tile_bytes = larger(*tile_bytes, (size_t)((tile->width + spare) * fft_tile_pitch(tile)));
    return fft_keep_passes(call, key->dtype, chirped ? -1 : key->sign, &tile->passes);
}

static bool build_split(gpud_call *call, const struct key *key, int64_t rows,
                        struct fft_plan *plan) {
    int64_t length = key->length, columns = length / rows;
    int64_t element = (int64_t)gpud_dtype_bytes(key->dtype), per_line = FFT_VECTOR_BYTES / element;
    *plan = (struct fft_plan){.method = FFT_SPLIT, .length = length};
    plan->pitch = ((rows + per_line - 1) / per_line | 1) * per_line;
    plan->line_bytes = (size_t)(columns * plan->pitch * element);
    plan->fine = fft_keep_products(call, key->dtype, rows, FFT_FINE_LINES, key->sign, length);
    plan->coarse = fft_keep_products(call, key->dtype, (columns - 1) / FFT_FINE_LINES + 1, rows,
                                     (int64_t)key->sign * FFT_FINE_LINES, length);
    return plan->fine && plan->coarse &&
           build_tile(call, key, rows, &plan->tiles[0], &plan->tile_bytes) &&
           build_tile(call, key, columns, &plan->tiles[1], &plan->tile_bytes);
}

static bool build_chirped(gpud_call *call, const struct key *key, struct fft_plan *plan) {
    struct fft_plan *padded = call->host->plan_memory(call, 2 * sizeof *padded, 0);
    *plan = (struct fft_plan){.method = FFT_CHIRPED, .length = key->length, .padded = padded};
    if (!padded || !fft_keep_chirp(call, key->dtype, key->sign, key->length, &plan->chirp))
        return false;
    int64_t length = plan->chirp.padded, rows = choose_split(length);
    for (int i = 0; i < 2; i++) {
        struct key part = {length, key->longest_tile, key->dtype, i ? 1 : -1};
        if (!rows || !build_split(call, &part, rows, &padded[i]))
            return false;
    }
    size_t bytes = (size_t)length * gpud_dtype_bytes(key->dtype);
    plan->tile_bytes = padded->tile_bytes;
    plan->line_bytes = padded->line_bytes + bytes + -bytes % FFT_VECTOR_BYTES;
    return true;
}

static gpud_status build(gpud_call *call, const void *key_bytes, void **result) {
    const struct key *key = key_bytes;
    struct fft_plan *plan = *result = call->host->plan_memory(call, sizeof *plan, 0);
    if (!plan)
        return GPUD_NO_MEMORY;
    bool built;
    if (key->length <= key->longest_tile) {
        *plan = (struct fft_plan){.method = FFT_TILED, .length = key->length};
        built = build_tile(call, key, key->length, &plan->tiles[0], &plan->tile_bytes);
    } else {
        int64_t rows = choose_split(key->length);
        built = rows ? build_split(call, key, rows, plan) : build_chirped(call, key, plan);
    }
    return built ? GPUD_OK : GPUD_NO_MEMORY;
}

/* Plans the first `axes` axes, and takes their scratch. */
static gpud_status prepare_cpu(gpud_call *call, enum fft_use use, int axes, struct fft *fft) {
    enum { SHORT_LINE_BYTES = 1 << 20 };
    const struct fft_grid *grid = &fft->grid;
    for (int axis = 0; axis < axes; axis++) {
        struct key key = {grid->length[axis], longest_tile(grid, axis), grid->dtype, grid->sign};
        const void *found;
        gpud_status status = call->host->plan(call, build, &key, sizeof key, 0, &found);
        if (status != GPUD_OK)
            return status;
        const struct fft_plan *plan = fft->plans[axis] = found;
        fft->tile_bytes = larger(fft->tile_bytes, plan->tile_bytes);
        fft->line_bytes = larger(fft->line_bytes, plan->line_bytes);
    }
    /* Threads share a long line, and with it the scratch, unless the caller has other plans. */
    fft->line_count =
        use == FFT_IN_TASKS || fft->line_bytes <= SHORT_LINE_BYTES ? call->threads : 1;
    fft->scratch = call->host->scratch(call, (size_t)fft->line_count * fft->line_bytes +
                                                 call->threads * fft->tile_bytes);
    return fft->scratch ? GPUD_OK : GPUD_NO_MEMORY;
}

gpud_status fft_prepare(gpud_call *call, const struct fft_grid *grid, int64_t count,
                        enum fft_use use, struct fft *fft) {
    *fft = (struct fft){.grid = *grid, .call = call, .isa = call->isa};
    for (int axis = 0; axis < grid->rank && grid->pruning == FFT_WHOLE; axis++)
        fft->grid.band[axis] = grid->length[axis];
    return use == FFT_ON_GPU ? fft_prepare_gpu(call, count, fft)
                             : prepare_cpu(call, use, grid->rank, fft);
}

gpud_status fft_prepare_axis(gpud_call *call, const struct fft_axis *axis, enum fft_use use,
                             struct fft *fft) {
    *fft = (struct fft){.grid = {.dtype = axis->dtype,
                                 .rank = axis->inner > 1 ? 2 : 1,
                                 .sign = axis->sign,
                                 .length = {axis->length, axis->inner},
                                 .stride = {axis->inner, 1},
                                 .band = {axis->length, axis->inner}},
                        .call = call,
                        .isa = call->isa};
    return use == FFT_ON_GPU ? fft_plan_gpu(call, 0, fft) : prepare_cpu(call, use, 1, fft);
}

/* Operators ask on every call, so this is a formula and not a search for radices. */
double fft_cost(const struct fft_grid *grid) {
    double bytes = (double)gpud_dtype_bytes(grid->dtype), cost = 0;
    for (int axis = 0; axis < grid->rank; axis++)
        bytes *= (double)grid->length[axis];
    double moving = bytes < 1e6 ? 0.8 : bytes < 2e7 ? 1.3 : 5;
    for (int axis = grid->rank - 1; axis >= 0 && bytes > 0; axis--) {
        int64_t length = grid->length[axis];
        double sweeps = length > longest_tile(grid, axis) ? 2.4 : 1;
        double roughness = fft_is_smooth(length, 7) ? 1 : tile_is_chirped(length) ? 4 : 2;
        cost += bytes / 64 * (sweeps * moving + 0.2 * roughness * log2((double)length));
        if (grid->pruning != FFT_WHOLE)
            bytes *= (double)grid->band[axis] / (double)length;
    }
    return cost;
}
