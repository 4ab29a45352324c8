/* Pixels of one or three units of at most four bytes, which is what pictures have. A thread takes
 * whole pixels, and the tile leaves through shared memory in packets. */
#ifndef GPUD_PROJECTIVE_SMALL_CUH
#define GPUD_PROJECTIVE_SMALL_CUH

#include "kernels/ops/projective/sample.cuh"

namespace projective {

/* A thread's pixels are in one column, ROW_STEP rows apart, and it loads a batch of them at once.
 */
constexpr int COLUMNS = PROJECTIVE_TILE_COLUMNS, ROW_STEP = PROJECTIVE_BLOCK_THREADS / COLUMNS;
constexpr int BATCH = 4;

/* COUNT neighbouring units. Narrow ones are cut out of whole words, which reach up to six bytes
 * past them. */
template <typename Unit, int COUNT> struct run {
    static constexpr bool IS_PACKED = sizeof(Unit) < 4 && COUNT >= 3;
    static constexpr int WORDS = IS_PACKED ? (COUNT * sizeof(Unit) + 3) / 4 : COUNT;
    uint32_t words[WORDS];

    /* If the run is packed, `base` is a multiple of 4. */
    GPU_INLINE void load(const char *base, uint32_t offset) {
        __builtin_assume(__isGlobal(base));
        if constexpr (IS_PACKED) {
            const uint32_t *from = (const uint32_t *)(base + (offset & ~3u));
            uint32_t loaded[WORDS + 1];
#pragma unroll
            for (int i = 0; i <= WORDS; i++)
                loaded[i] = from[i];
#pragma unroll
            for (int i = 0; i < WORDS; i++)
                words[i] = __funnelshift_r(loaded[i], loaded[i + 1], 8 * offset);
        } else {
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                words[i] = ((const Unit *)(base + offset))[i];
        }
    }

    GPU_INLINE Unit unit(int i) const {
        return IS_PACKED ? words[i * sizeof(Unit) / 4] >> 8 * (i * sizeof(Unit) % 4) : words[i];
    }

    GPU_INLINE biased_byte byte(int i) const {
        return IS_PACKED ? biased_byte(words[i / 4], i % 4) : biased_byte(words[i], 0);
    }
};

/* Whether 0 <= u < limit, for a limit that is not negative. It is false for -0 and NaN. */
GPU_INLINE bool is_below(float u, float limit) {
    return __float_as_uint(u) < __float_as_uint(limit);
}

/* The part of an image that is clear of its edges. There the taps of each row are one run. */
template <typename Method, typename Unit, int UNITS> struct interior {
    using row_run = run<Unit, Method::side * UNITS>;
    static constexpr uint32_t PIXEL_BYTES = UNITS * sizeof(Unit);
    const char *base;
    uint32_t skipped; /* From the base to the image. */
    uint32_t row_bytes;
    uint32_t origin; /* That too, less what the bias adds to an offset, modulo 2^32. */
    float width, height;

    GPU_INLINE interior(const projective_grid &grid, const Unit *image)
        : skipped(row_run::IS_PACKED ? (uintptr_t)image % 4 : 0),
          row_bytes(grid.job.width * PIXEL_BYTES),
          origin(skipped - BIAS_BITS * (row_bytes + PIXEL_BYTES)), width(grid.inner_width),
          height(grid.inner_height) {
        base = (const char *)image - skipped;
        asm("" : "+l"(base), "+r"(origin)); /* Or the compiler takes them apart at every tap. */
    }

    /* Returns false, and leaves a meaningless pixel, if the corner is not in the interior. It has
     * no branch, so the loads of several pixels can overlap. */
    GPU_INLINE bool try_sample(const projective_job &job, position corner,
                               Unit (&pixel)[UNITS]) const {
        constexpr int side = Method::side;
        bool is_inside = is_below(corner.u, width) & is_below(corner.v, height);
        float column = __fadd_rd(corner.u, BIAS), row = __fadd_rd(corner.v, BIAS);
        uint32_t offset =
            __float_as_uint(row) * row_bytes + (__float_as_uint(column) * PIXEL_BYTES + origin);
        offset = is_inside ? offset : skipped;
        row_run runs[side];
#pragma unroll
        for (int down = 0; down < side; down++)
            runs[down].load(base, offset + down * row_bytes);
        sample at = {{}, corner.u - (column - BIAS), corner.v - (row - BIAS)};
#pragma unroll
        for (int unit = 0; unit < UNITS; unit++) {
            if constexpr (side == 2 && sizeof(Unit) == 1) {
                pixel[unit] = blend(runs[0].byte(unit), runs[0].byte(UNITS + unit),
                                    runs[1].byte(unit), runs[1].byte(UNITS + unit), at, job);
            } else {
                Unit taps[side * side];
#pragma unroll
                for (int tap = 0; tap < side * side; tap++)
                    taps[tap] = runs[tap / side].unit(tap % side * UNITS + unit);
                pixel[unit] = Method::combine(taps, at, job);
            }
        }
        return is_inside;
    }
};

/* Whether no tap of a pixel with this corner is in the image, by a safe margin. */
GPU_INLINE bool is_far_outside(const projective_grid &grid, position corner) {
    return (corner.u < -1) | (corner.u > grid.inner_width + 3) | (corner.v < -1) |
           (corner.v > grid.inner_height + 1);
}

/* Copies the first `bytes` of each of the tile's `rows`. Both they and `pitch` are whole Pieces. */
template <typename Piece, int ROW_BYTES>
GPU_INLINE void store_rows(char *to, int64_t pitch, const void *tile, int rows, int bytes) {
#pragma unroll 1
    for (uint32_t at = threadIdx.x * sizeof(Piece); at < rows * ROW_BYTES;
         at += PROJECTIVE_BLOCK_THREADS * sizeof(Piece)) {
        if (at % ROW_BYTES < bytes)
            *(Piece *)(to + at / ROW_BYTES * pitch + at % ROW_BYTES) =
                *(const Piece *)((const char *)tile + at);
    }
}

/* Samples a batch of pixels as if they were in the interior, or else far outside. Returns a bit for
 * each that is neither. */
template <typename Method, typename Unit, int UNITS>
GPU_INLINE uint32_t warp_batch(const projective_grid &grid,
                               const interior<Method, Unit, UNITS> &inner, Unit fill,
                               const transform &map, float x, float y,
                               Unit (*pixels)[COLUMNS][UNITS], int column) {
    position at[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++)
        at[i] = map.numerators(x, y + i * ROW_STEP);
    if (!map.is_affine()) {
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            at[i] = map.divided(at[i], x, y + i * ROW_STEP);
    }
    bool is_inside[BATCH], are_inside = true;
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
        is_inside[i] =
            inner.try_sample(grid.job, Method::corner(at[i]), pixels[i * ROW_STEP][column]);
        are_inside &= is_inside[i];
    }
    if (are_inside)
        return 0;
    uint32_t pending = 0;
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
        if (is_inside[i])
            continue;
#pragma unroll
        for (int unit = 0; unit < UNITS; unit++)
            pixels[i * ROW_STEP][column][unit] = fill;
        pending |= (uint32_t) !(grid.fills_outside & is_far_outside(grid, Method::corner(at[i])))
                   << i;
    }
    return pending;
}

/* The grid has a block for each tile. Pixels at the edges are left to the end, where a warp takes
 * those of several rows together. */
template <typename Method, typename Unit, int UNITS>
GPU_INLINE void warp_small_pixels(const projective_grid &grid) {
    constexpr int ROWS = PROJECTIVE_TILE_ROWS(UNITS * sizeof(Unit));
    __shared__ alignas(16) Unit tile[ROWS][COLUMNS][UNITS];
    const projective_job &job = grid.job;
    uint32_t n = blockIdx.z, top = blockIdx.y * ROWS, left = blockIdx.x * COLUMNS;
    int rows = min((int)job.output_height - (int)top, ROWS);
    int columns = min((int)job.output_width - (int)left, COLUMNS);
    int column = threadIdx.x % COLUMNS, first_row = threadIdx.x / COLUMNS;
    image<Unit> source(job, n, UNITS);
    transform map(job, n / (uint32_t)job.sharing);
    float x = (float)(left + column), y = (float)(top + first_row);
    uint32_t pending = 0;
    interior<Method, Unit, UNITS> inner(grid, source.first);
#pragma unroll 1
    for (int down = 0; down < (column < columns ? rows : 0); down += BATCH * ROW_STEP)
        pending |=
            warp_batch(grid, inner, source.fill, map, x, y + down, tile + first_row + down, column)
            << (uint32_t)down / ROW_STEP;
#pragma unroll 1
    for (; pending; pending &= pending - 1) {
        int down = (__ffs(pending) - 1) * ROW_STEP;
        sample taps = Method::locate(job, map.at(x, y + down));
#pragma unroll
        for (int unit = 0; unit < UNITS; unit++)
            tile[first_row + down][column][unit] = unit_at<Method>(job, source, taps, unit);
    }
    __syncthreads();
    int64_t pitch = job.output_width * sizeof **tile;
    char *to = job.output + (n * job.output_height + top) * pitch + (int64_t)left * sizeof **tile;
    if (pitch % sizeof(uint4) == 0)
        store_rows<uint4, sizeof *tile>(to, pitch, tile, rows, columns * sizeof **tile);
    else
        store_rows<Unit, sizeof *tile>(to, pitch, tile, rows, columns * sizeof **tile);
}

} // namespace projective

#endif
