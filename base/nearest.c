#include "base/nearest.h"

#include <string.h>

enum { LONGEST = 64, SHORTEST_PART = 3 };

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

static size_t fold(const char *name, char folded[LONGEST + 1]) {
    size_t length = strnlen(name, LONGEST);
    for (size_t i = 0; i < length; i++) {
        char c = name[i];
        folded[i] = (char)(c == '-' ? '_' : c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
    }
    folded[length] = '\0';
    return length;
}

/* Insertions, deletions, replacements and swaps of neighbours. */
static size_t edits(const char *a, size_t a_length, const char *b, size_t b_length) {
    unsigned char table[LONGEST + 1][LONGEST + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0) {
                best = least(table[i - 1][j], table[i][j - 1]) + 1;
                best = least(best, table[i - 1][j - 1] + (size_t)(a[i - 1] != b[j - 1]));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = least(best, table[i - 2][j - 2] + 1u);
            table[i][j] = (unsigned char)best;
        }
    }
    return table[a_length][b_length];
}

void nearest_offer(struct nearest *nearest, const char *name) {
    char typed[LONGEST + 1], valid[LONGEST + 1];
    size_t typed_length = fold(nearest->typed, typed), valid_length = fold(name, valid);
    size_t distance = edits(typed, typed_length, valid, valid_length);
    /* People shorten long names: "distance" for "euclidean_distance_transform". */
    if (typed_length >= SHORTEST_PART && strstr(valid, typed))
        distance = least(distance, 2);
    if (!nearest->best || distance < nearest->distance) {
        nearest->best = name;
        nearest->distance = distance;
    }
}

bool nearest_is_close(const struct nearest *nearest) {
    return nearest->best && nearest->distance <= 2 + strnlen(nearest->typed, LONGEST) / 8;
}
