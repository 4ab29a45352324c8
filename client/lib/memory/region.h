/* Regions: mapped memfds, which a daemon can map too. */
#ifndef GPUD_CLIENT_REGION_H
#define GPUD_CLIENT_REGION_H

#include <stdbool.h>

#include "base/error.h"
#include "base/list.h"

struct region {
    uint64_t id;    /* Never reused in this process, and not 0. */
    int descriptor; /* -1 for a constant that is private. */
    bool is_constant;
    char *start;
    size_t bytes;
    struct list link; /* Among the closed regions. */
};

/* Needs no lock. A memfd is a file, and growing one past RLIMIT_FSIZE would raise SIGXFSZ. */
uint64_t region_largest_bytes(void);

/* A writable region, whose pages do not exist yet. NULL on failure. */
struct region *region_open(size_t bytes, struct error *error);

/* Needs no lock. A read-only copy of `data`, or NULL if there is no memory for it. If no descriptor
 * can be spared, or it is too large for a memfd, the copy is private and travels like ordinary
 * memory. */
struct region *region_open_constant(const void *data, size_t bytes);

/* Unmaps it and closes it. Its id is kept for region_pop_closed(). */
void region_close(struct region *region);

/* The id of a closed region, once, or 0 if there is none. A daemon may still have it mapped. */
uint64_t region_pop_closed(void);

#endif
