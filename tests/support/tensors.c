#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels/common/element.h"
#include "support/op_check.h"

static struct mapping {
    struct mapping *next;
    char *start;
    size_t bytes;
} * mappings;

gpud_tensor tensor_new(gpud_dtype dtype, uint32_t rank, const int64_t *shape) {
    gpud_tensor tensor = {NULL, dtype, rank};
    for (uint32_t axis = 0; axis < rank; axis++)
        tensor.shape[axis] = shape[axis];
    size_t page = (size_t)getpagesize(), bytes = gpud_tensor_bytes(&tensor);
    size_t usable = (bytes + page - 1) / page * page;

    char *start = mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct mapping *mapping = malloc(sizeof *mapping);
    if (!mapping || start == MAP_FAILED ||
        (usable && mprotect(start + page, usable, PROT_READ | PROT_WRITE)))
        abort();
    *mapping = (struct mapping){mappings, start, usable + 2 * page};
    mappings = mapping;

    /* Bits of a counter's multiple, so that no operand always lands on the same side. */
    static uint32_t count;
    bool at_end = ++count * 0x9e3779b9u >> 31;
    tensor.data = start + page + (at_end ? usable - bytes : 0);
    return tensor;
}

void tensors_free(void) {
    while (mappings) {
        struct mapping *mapping = mappings;
        mappings = mapping->next;
        munmap(mapping->start, mapping->bytes);
        free(mapping);
    }
}

void tensor_randomize(const gpud_tensor *tensor, double least, double bound) {
    for (int64_t i = 0, count = gpud_tensor_elements(tensor); i < count; i++)
        element_set(tensor, i, random_real(least, bound));
}

void tensor_assign(const gpud_tensor *tensor, const double *values) {
    for (int64_t i = 0, count = gpud_tensor_elements(tensor); i < count; i++)
        element_set(tensor, i, values[i]);
}
