#include "base.h"

#include <stdio.h>
#include <stdlib.h>

static void *require(void *memory) {
    if (!memory) {
        fputs("simgpu: the host is out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *allocate_zeroed(size_t count, size_t size) {
    return require(calloc(count ? count : 1, size ? size : 1));
}

void *array_grow(void *items, size_t count, size_t size) {
    // The capacity is the next power of two, so it need not be stored.
    bool is_full = (count & (count - 1)) == 0;
    return is_full ? require(realloc(items, (count ? 2 * count : 1) * size)) : items;
}
