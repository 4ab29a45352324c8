/* Checking points on the GPU, and sorting them into the tiles of a plan. */
#include <inttypes.h>
#include <string.h>

#include "kernels/common/gpu/sort.h"
#include "kernels/ops/nufft/launch.h"

/* Undoes nufft_ordered(). */
static double from_ordered(uint64_t ordered) {
    uint64_t bits = ordered >> 63 ? ordered << 1 >> 1 : ~ordered;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

gpud_status nufft_gpu_survey(gpud_call *call, const struct nufft_points *points, double *extents) {
    struct nufft_survey_job job = {*points, call->refusal};
    int64_t count = extents ? 2 * points->sets * points->dimensions : 0;
    if (count) {
        if (!(job.extents = call->host->scratch(call, count * sizeof *job.extents)))
            return GPUD_NO_MEMORY;
        call->host->fill(call, job.extents, 0xFF, count * sizeof *job.extents);
    }
    int64_t warps = points->sets * blocks_for(points->count, NUFFT_SURVEY_POINTS);
    LAUNCH_THREADS(call, KERNEL(survey, points->dtype), 32 * warps, job);
    gpud_status status = call->host->read(call, extents, job.extents, count * sizeof *extents);
    for (int64_t i = 0; !status && i < count; i++) {
        uint64_t least;
        memcpy(&least, &extents[i], sizeof least);
        extents[i] = from_ordered(i % 2 ? ~least : least);
    }
    return status;
}

static int bits_below(int64_t bound) {
    return bound > 1 ? 64 - __builtin_clzll(bound - 1) : 0;
}

static struct nufft_tiling describe_tiling(const struct nufft_points *points,
                                           const struct nufft_layout *layout) {
    struct nufft_tiling tiling = {layout->dtype,   layout->rank,    layout->kernel.width,
                                  .cell_count = 1, .tile_count = 1, points->sets,
                                  points->count};
    for (int axis = 0, own = layout->rank - NUFFT_MAX_RANK; axis < NUFFT_MAX_RANK; axis++, own++) {
        tiling.fine[axis] = own < 0 ? 1 : (int32_t)layout->fine[own];
        tiling.tiles[axis] = ((tiling.fine[axis] - 1) >> nufft_tile_bits(tiling.rank, axis)) + 1;
        tiling.cell_count *= tiling.fine[axis];
        tiling.tile_count *= tiling.tiles[axis];
    }
    return tiling;
}

static bool keep_point_arrays(gpud_call *call, struct nufft_tiling *tiling) {
    int64_t count = tiling->sets * tiling->count;
    size_t real_bytes = gpud_dtype_bytes(tiling->dtype) / 2;
    char *reals = call->host->plan_memory(
        call, count * (tiling->rank * real_bytes + (tiling->rank + 1) * sizeof(int32_t)), 1);
    if (!reals)
        return false;
    tiling->order = (int32_t *)(reals + tiling->rank * count * real_bytes);
    for (int own = 0; own < tiling->rank; own++) {
        int axis = NUFFT_MAX_RANK - tiling->rank + own;
        tiling->t[axis] = reals + own * count * real_bytes;
        tiling->first[axis] = tiling->order + (own + 1) * count;
    }
    return true;
}

static gpud_status sort_points(gpud_call *call, const struct nufft_points *points,
                               const struct nufft_layout *layout, struct nufft_tiling *tiling) {
    int order_bits = bits_below(tiling->count);
    int64_t tiles, count = tiling->sets * tiling->count;
    if (__builtin_mul_overflow(tiling->sets, tiling->tile_count, &tiles) ||
        order_bits + bits_below(tiles) > 64)
        return call->host->refuse(call,
                                  "there are %" PRId64 " points and %" PRId64
                                  " tiles to a grid; on a GPU the two must fit in 64 bits together",
                                  count, tiling->tile_count);
    if (!keep_point_arrays(call, tiling))
        return GPUD_NO_MEMORY;
    struct nufft_sort_job job = {*tiling, *points, .order_bits = order_bits, nufft_origin(layout)};
    for (int own = 0; own < layout->rank; own++)
        job.column[NUFFT_MAX_RANK - layout->rank + own] = layout->column[own];
    if (!(job.records = call->host->scratch(call, count * sizeof *job.records)))
        return GPUD_NO_MEMORY;
    LAUNCH_THREADS(call, KERNEL(bin, tiling->dtype), count, job);
    job.records = gpu_sort(call, job.records, count, order_bits, order_bits + bits_below(tiles));
    return job.records ? LAUNCH_THREADS(call, KERNEL(place, tiling->dtype), count, job)
                       : GPUD_NO_MEMORY;
}

/* A point is a candidate of its own tile and those in its reach, of which one may be short. */
static int64_t most_pieces(const struct nufft_tiling *tiling) {
    int64_t candidates = tiling->sets * tiling->count;
    for (int axis = 0; axis < NUFFT_MAX_RANK; axis++) {
        int reach = ((tiling->width - 2) >> nufft_tile_bits(tiling->rank, axis)) + 3;
        candidates *= reach < tiling->tiles[axis] ? reach : tiling->tiles[axis];
    }
    return tiling->count > nufft_piece_points(tiling->rank)
               ? candidates / nufft_piece_points(tiling->rank)
               : 0;
}

static gpud_status index_tiles(gpud_call *call, struct nufft_tiling *tiling, bool for_plan) {
    int64_t pieces = most_pieces(tiling), starts = tiling->sets * (tiling->tile_count + 1);
    size_t bytes =
        pieces * sizeof *tiling->pieces + sizeof(uint64_t) + starts * sizeof *tiling->starts;
    tiling->pieces =
        for_plan ? call->host->plan_memory(call, bytes, 1) : call->host->scratch(call, bytes);
    if (!tiling->pieces)
        return GPUD_NO_MEMORY;
    uint64_t *counter = (uint64_t *)(tiling->pieces + pieces);
    tiling->starts = (int32_t *)(counter + 1);
    gpud_status status = LAUNCH_THREADS(call, "nufft_find_starts", starts, *tiling);
    if (!pieces)
        return status;
    struct nufft_pieces_job job = {*tiling, counter};
    call->host->fill(call, counter, 0, sizeof *counter);
    LAUNCH_THREADS(call, "nufft_list_pieces", 32 * tiling->sets * tiling->tile_count, job);
    return call->host->read(call, &tiling->piece_count, counter, sizeof *counter);
}

gpud_status nufft_gpu_sort(gpud_call *call, const struct nufft_points *points,
                           const struct nufft_layout *layout, const void **sorted) {
    struct nufft_tiling *tiling = call->host->plan_memory(call, sizeof *tiling, 0);
    if (!tiling)
        return GPUD_NO_MEMORY;
    *tiling = describe_tiling(points, layout);
    *sorted = tiling;
    gpud_status status = nufft_gpu_survey(call, points, NULL);
    if (!status)
        status = sort_points(call, points, layout, tiling);
    /* Many small sets may interpolate one large grid, and an index would dwarf that job. */
    if (!status && (tiling->sets == 1 || tiling->tile_count <= tiling->count))
        status = index_tiles(call, tiling, true);
    return status;
}

gpud_status nufft_gpu_complete_tiling(gpud_call *call, struct nufft_tiling *tiling) {
    return tiling->starts ? GPUD_OK : index_tiles(call, tiling, false);
}
