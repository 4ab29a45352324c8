/* Reading structs that begin with their own size, from older and newer headers alike. */
#ifndef GPUD_BASE_SIZED_H
#define GPUD_BASE_SIZED_H

#include "base/error.h"

/* A larger size was never set. */
enum { LARGEST_STRUCT = 4096 };

/* Copies `from` into our `to`, with zeros for members that it lacks. Refuses one that is smaller
 * than `first_size`, the struct's size when it was introduced, or that sets members we lack. */
gpud_status sized_read(void *to, size_t size, size_t first_size, const void *from, const char *what,
                       struct error *error);

#define SIZE_THROUGH(type, member) (offsetof(type, member) + sizeof(((type *)0)->member))

#endif
