/* What the launch code and the kernels share. Here every grid has three axes: one of lower rank
 * begins with axes of length 1. */
#ifndef GPUD_NUFFT_GPU_H
#define GPUD_NUFFT_GPU_H

#include "kernels/ops/nufft/jobs.h"

enum {
    NUFFT_THREADS = 256,       /* In a block. */
    NUFFT_SPREAD_THREADS = 64, /* Its warps work alone, and may finish far apart. */
    NUFFT_SURVEY_POINTS = 128, /* For each warp. */
    NUFFT_GROUP_BYTES = 32     /* The values, one for each member, that share their weights. */
};

/* A warp spreads into a tile of 32, 16 x 8 or 8 x 4 x 8 cells. These are an edge's bits. */
HOST_DEVICE_CONSTEXPR int nufft_tile_bits(int rank, int axis) {
    if (axis < NUFFT_MAX_RANK - rank)
        return 0;
    if (axis == 1)
        return rank == 2 ? 4 : 2;
    return rank == 1 ? 5 : 3;
}

HOST_DEVICE_CONSTEXPR int nufft_tile_cells(int rank) {
    return 1 << (nufft_tile_bits(rank, 0) + nufft_tile_bits(rank, 1) + nufft_tile_bits(rank, 2));
}

/* The most points that one warp looks at. */
HOST_DEVICE int nufft_piece_points(int rank) {
    return rank < 3 ? 256 : 2048;
}

/* A crowded tile's points are cut into pieces. Those after the first are listed, side by side. */
struct nufft_piece {
    int64_t tile; /* Counted through all sets. */
    int32_t number, last_number;
};

/* Each set's points, in the order of the tiles that hold their first cells. */
struct nufft_tiling {
    gpud_dtype dtype;
    int32_t rank, width;
    int32_t fine[NUFFT_MAX_RANK], tiles[NUFFT_MAX_RANK];
    int64_t cell_count, tile_count; /* Of one grid. */
    int64_t sets, count;

    /* [sets, count]. layout.h defines `first` and `t`. */
    int32_t *first[NUFFT_MAX_RANK];
    void *t[NUFFT_MAX_RANK];
    int32_t *order; /* Where in its set the point came from. */

    /* Only spreading needs the rest. */
    int32_t *starts; /* [sets, tile_count + 1]: the points before each tile. */
    struct nufft_piece *pieces;
    int64_t piece_count;
};

/* Extents are kept as minima of nufft_ordered(x) and of its complement. */
struct nufft_survey_job {
    struct nufft_points points;
    uint64_t *refusal, *extents;
};

/* Maps a double's bits to an integer that sorts as the double does. */
HOST_DEVICE uint64_t nufft_ordered(uint64_t bits) {
    return bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

struct nufft_sort_job {
    struct nufft_tiling tiling;
    struct nufft_points points;
    int32_t column[NUFFT_MAX_RANK];
    int32_t order_bits;
    double origin;
    uint64_t *records; /* The tile, counted through all sets, above `order_bits` of order. */
};

struct nufft_pieces_job {
    struct nufft_tiling tiling;
    uint64_t *piece_count;
};

/* The transforms that are in hand at once: some members of each of some sets. */
struct nufft_round {
    int64_t first_set, sets, first_member, members;
    struct nufft_batch batch;
};

/* Each tap's coefficients from the highest power down, in packets of 16 bytes. Zeros in front fill
 * up the first packet. */
struct nufft_polynomial_table {
    const void *coefficients; /* [packets, NUFFT_MAX_WIDTH, coefficients of a packet] */
    int32_t packets;
};

/* Spreading or interpolation. */
struct nufft_gridding_job {
    struct nufft_tiling tiling;
    struct nufft_polynomial_table polynomials;
    struct nufft_round round;
    void *values, *grids;
    bool grids_by_batch; /* The batch picks each transform's grid; if not, they are the round's. */
    void *piece_sums;    /* [round.members, piece_count, cells of a tile] */
};

/* Copies modes to or from the band of the round's fine grids, times their corrections. */
struct nufft_correct_job {
    struct nufft_round round;
    void *modes, *grids;
    const void *corrections[NUFFT_MAX_RANK];
    int32_t shape[NUFFT_MAX_RANK], fine[NUFFT_MAX_RANK];
    int64_t mode_count;
    bool to_modes;
};

struct nufft_teams_job {
    struct nufft_direct_job direct;
    int32_t team_bits; /* 2^bits threads of a block share a sum. */
};

#endif
