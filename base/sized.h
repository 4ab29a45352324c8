/* Reading and writing structs that begin with their own size, from older and newer headers. */
#ifndef GPUD_BASE_SIZED_H
#define GPUD_BASE_SIZED_H

#include "base/error.h"

/* A larger size was never set. */
enum { LARGEST_STRUCT = 4096 };

/* Copies `from` into our `to`, with zeros for members that it lacks. Refuses one that is smaller
 * than `first_size`, the struct's size when it was introduced, or that sets members we lack. */
gpud_status sized_read(void *to, size_t size, size_t first_size, const void *from, const char *what,
                       struct error *error);

/* Fills a caller's `to` from byte `first_size` up to the size that it states: from our `from`, of
 * `size` bytes, and with zeros for members that we lack. */
void sized_write_later_members(void *to, const void *from, size_t size, size_t first_size);

#define SIZE_THROUGH(type, member) (offsetof(type, member) + sizeof(((type *)0)->member))

#endif
