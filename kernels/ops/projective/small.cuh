/* Pixels of one or three units of at most four bytes, which is what pictures have. A thread takes
 * whole pixels, and the tile leaves through shared memory in packets. */
#ifndef GPUD_PROJECTIVE_SMALL_CUH
#define GPUD_PROJECTIVE_SMALL_CUH

#include "kernels/ops/projective/sample.cuh"

namespace projective {

constexpr int COLUMNS = PROJECTIVE_TILE_COLUMNS, ROWS = PROJECTIVE_TILE_ROWS;

/* Narrow units are cut out of whole words, which reach up to six bytes past them. */
template <typename Unit, int COUNT> GPU_INLINE void load_run(const Unit *from, Unit (&run)[COUNT]) {
    if constexpr (sizeof(Unit) == 4 || COUNT < 3) {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            run[i] = __ldg(from + i);
    } else {
        constexpr int WORDS = (sizeof run + 3) / 4;
        uint32_t skipped = (uintptr_t)from % 4, words[WORDS + 1];
#pragma unroll
        for (int i = 0; i <= WORDS; i++)
            words[i] = __ldg((const uint32_t *)((const char *)from - skipped) + i);
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            int word = i * sizeof(Unit) / 4, byte = i * sizeof(Unit) % 4;
            run[i] = __funnelshift_r(words[word], words[word + 1], 8 * skipped) >> 8 * byte;
        }
    }
}

/* Away from the edges, the taps of each row are one run of units. */
template <typename Method, typename Unit, int UNITS>
GPU_INLINE void sample_inside(const Unit *image, uint32_t row_bytes, position corner,
                              Unit (&pixel)[UNITS]) {
    constexpr int side = Method::side;
    const char *first = (const char *)image + (uint64_t)(uint32_t)corner.v * row_bytes +
                        (uint32_t)corner.u * (uint32_t)sizeof pixel;
    sample at = {{}, corner.u - floorf(corner.u), corner.v - floorf(corner.v)};
    Unit runs[side][side * UNITS];
#pragma unroll
    for (int row = 0; row < side; row++)
        load_run((const Unit *)(first + row * row_bytes), runs[row]);
#pragma unroll
    for (int unit = 0; unit < UNITS; unit++) {
        Unit taps[side * side];
#pragma unroll
        for (int tap = 0; tap < side * side; tap++)
            taps[tap] = runs[tap / side][tap % side * UNITS + unit];
        pixel[unit] = Method::combine(taps, at);
    }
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

/* The grid has a block for each tile. */
template <typename Method, typename Unit, int UNITS>
GPU_INLINE void warp_small_pixels(const projective_grid &grid) {
    __shared__ alignas(16) Unit tile[ROWS][COLUMNS][UNITS];
    const projective_job &job = grid.job;
    int64_t n = blockIdx.z, top = blockIdx.y * ROWS, left = (int64_t)blockIdx.x * COLUMNS;
    int rows = min(job.output_height - top, (int64_t)ROWS);
    int columns = min(job.output_width - left, (int64_t)COLUMNS), column = threadIdx.x % COLUMNS;
    image<Unit> source(job, n, UNITS);
    transform map(job, n);
    float x = (float)(left + column);
#pragma unroll 1
    for (int row = threadIdx.x / COLUMNS; row < (column < columns ? rows : 0);
         row += PROJECTIVE_BLOCK_THREADS / COLUMNS) {
        position at = map.at(x, (float)(top + row)), corner = Method::corner(at);
        if ((corner.u >= 0) & (corner.u < grid.inner_width) & (corner.v >= 0) &
            (corner.v < grid.inner_height)) {
            sample_inside<Method>(source.first, job.width * sizeof **tile, corner,
                                  tile[row][column]);
            continue;
        }
        if (grid.fills_outside & ((corner.u < -2) | (corner.u > grid.inner_width + 4) |
                                  (corner.v < -2) | (corner.v > grid.inner_height + 2))) {
#pragma unroll
            for (int unit = 0; unit < UNITS; unit++)
                tile[row][column][unit] = source.fill;
            continue;
        }
        sample taps = Method::locate(job, at);
#pragma unroll
        for (int unit = 0; unit < UNITS; unit++)
            tile[row][column][unit] = unit_at<Method>(source, taps, unit);
    }
    __syncthreads();
    int64_t pitch = job.output_width * sizeof **tile;
    char *to = job.output + (n * job.output_height + top) * pitch + left * sizeof **tile;
    if (pitch % sizeof(uint4) == 0)
        store_rows<uint4, sizeof *tile>(to, pitch, tile, rows, columns * sizeof **tile);
    else
        store_rows<Unit, sizeof *tile>(to, pitch, tile, rows, columns * sizeof **tile);
}

} // namespace projective

#endif
