/* Which runs of a packed mask touch, for the CPU code and the GPU kernels alike. A run is a stretch
 * of connected bits within one word. Runs are numbered upwards from 1, in C order. */
#ifndef GPUD_MASKS_LINKS_H
#define GPUD_MASKS_LINKS_H

#include "kernels/ops/masks/masks.h"

/* The row has fewer than 2^31 before it, as there are at most MAX_LABELLED elements. */
HOST_DEVICE uint32_t edges_of(const struct mask_layout *layout, uint32_t row) {
    uint32_t edges = EVERY_ROW;
    for (int axis = OUTER_AXES - 1; axis >= 0; axis--) {
        uint32_t length = (uint32_t)layout->lengths[axis], at = row % length;
        edges |= ((at == 0 ? 1u : 0) | (at == length - 1 ? 2u : 0)) << 2 * axis;
        row /= length;
    }
    return edges;
}

HOST_DEVICE uint64_t run_starts(uint64_t bits, uint64_t joins) {
    return bits & ~(bits << 1 & joins);
}

/* The runs whose first bits are `starts`. A carry clears each, and stops at the gap after it. */
HOST_DEVICE uint64_t runs_from(uint64_t bits, uint64_t starts, uint64_t joins) {
    return joins ? bits & ~(bits + starts) : starts;
}

/* A word's place in the mask. */
struct place {
    const uint64_t *word;
    uint32_t edges;
    bool is_first, is_last; /* In its row. */
};

/* The last bit of the word before, or 0 at the start of a row. It needs no branch. */
HOST_DEVICE uint64_t bit_before(const uint64_t *word, bool is_first) {
    return word[is_first - 1] >> 63 & (uint64_t)!is_first;
}

/* The bits of a word that are to be joined to the neighbour's bit one to the left, in the same
 * place, and one to the right. Most that other links imply are left out. */
struct links {
    uint64_t left, same, right;
};

HOST_DEVICE struct links links_to(const struct neighbour *neighbour, struct place at,
                                  uint64_t joins) {
    const uint64_t *there = at.word + neighbour->offset;
    uint64_t here = *at.word, other = *there, implied = 0;
    for (int i = 0; i < MAX_WITNESSES; i++) {
        const struct witness *witness = &neighbour->witnesses[i];
        if (!(witness->edges & at.edges))
            implied |= at.word[witness->near] & at.word[witness->far];
    }
    uint64_t has_same = ones_if(neighbour->taps & TAP_SAME), overlap = here & other & has_same;
    struct links links = {0, overlap & ~implied, 0};
    if (joins) {
        /* A carry gets to the end of each stretch of overlap in which no link is implied. */
        uint64_t sum = links.same + run_starts(overlap, joins);
        links.same = (sum & ~overlap) >> 1 | (uint64_t)(sum < links.same) << 63;
    }
    if (neighbour->taps == TAP_SAME)
        return links;

    /* If either of the two bits beside a diagonal is set, the runs overlap anyway. */
    uint64_t beside = joins & has_same, open = here & ~implied & ~(other & beside);
    uint64_t left = other << 1 | bit_before(there, at.is_first);
    uint64_t right = other >> 1 | (there[!at.is_last] & (uint64_t)!at.is_last) << 63;
    links.left = open & left & ~(here << 1 & beside) & ones_if(neighbour->taps & TAP_LEFT);
    links.right = open & right & ~(here >> 1 & beside) & ones_if(neighbour->taps & TAP_RIGHT);
    return links;
}

/* The bits of a word from which the structure reaches outside the tensor. */
HOST_DEVICE uint64_t border_bits(const struct connectivity *connectivity, struct place at,
                                 int64_t width) {
    uint64_t ends = (uint64_t)at.is_first | (uint64_t)at.is_last << ((width - 1) & 63);
    return ones_if(connectivity->edges & at.edges) | (connectivity->is_sideways ? ends : 0);
}

#endif
