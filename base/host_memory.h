/* Private memory for outputs, scratch and plans. */
#ifndef GPUD_BASE_HOST_MEMORY_H
#define GPUD_BASE_HOST_MEMORY_H

#include "base/error.h"

/* Aligned to 64 bytes. NULL on failure. */
void *host_alloc(size_t bytes, struct error *error);

/* Accepts NULL. */
void host_free(void *memory);

#endif
