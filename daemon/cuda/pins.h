/* Pins clients' regions, so that large tensors move at the link's rate while the worker goes on. */
#ifndef GPUD_CUDA_PINS_H
#define GPUD_CUDA_PINS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct executor;
struct gpu;

/* The executor's `add_region` and `remove_region`. */
void pins_add_region(struct executor *executor, char *start, size_t bytes);
void pins_remove_region(struct executor *executor, char *start);

/* Notes that a large tensor is about to be copied, and pins its region if that pays. Returns the
 * nanoseconds that this took. */
uint64_t pins_note_copy(struct gpu *gpu, const void *host, size_t bytes);

bool pins_cover(const struct gpu *gpu, const void *host);

#endif
