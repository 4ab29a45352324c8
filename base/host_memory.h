/* Private memory for outputs, scratch and plans. */
#ifndef GPUD_BASE_HOST_MEMORY_H
#define GPUD_BASE_HOST_MEMORY_H

#include <stdbool.h>

#include "base/error.h"

/* Bounds the bytes that are allocated at once, in this process. Call it before the first
 * allocation, since nothing is counted until then. Later calls change the limit. */
void host_memory_set_limit(uint64_t bytes);

/* Says how much of the limit is taken by memory that was not allocated here. */
void host_memory_set_used_elsewhere(uint64_t bytes);

/* It can be, after either of those two. */
bool host_memory_is_past_limit(void);

uint64_t host_memory_limit(void); /* UINT64_MAX if there is none. */
uint64_t host_memory_in_use(void);

/* Aligned to 64 bytes. NULL on failure, which is GPUD_BUSY if the limit has too few bytes left. */
void *host_alloc(size_t bytes, struct error *error);

/* Accepts NULL. */
void host_free(void *memory);

#endif
