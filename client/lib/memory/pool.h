/* Memory that the daemon can reach: a few large memfds, suballocated. A fresh one costs several
 * times the copy that fills it, so they are kept until they have stood empty for a while. */
#ifndef GPUD_CLIENT_POOL_H
#define GPUD_CLIENT_POOL_H

#include "client/lib/memory/region.h"
#include "kernels/runtime/program.h"

enum pool_kind {
    POOL_STAGING, /* Copies of ordinary memory, for the length of a request. */
    POOL_BUFFERS  /* gpud_alloc()'s. Apart, so that staging arenas do become empty. */
};

struct block {
    struct arena *arena;
    struct region *region;
    char *start;
    size_t bytes;
    bool is_quarantined; /* Another process may still write to it, so it is never used again. */
    uint64_t forks;      /* How many there had been when it was allocated. */
    struct list link;    /* While it is free. */
};

/* Aligned to 64 bytes, or for buffers to whole pages. Releases the lock for a while if the pages
 * have to be made. Its region has at most `limit` bytes, unless the block's own pages are more.
 * NULL on failure. `stop` may be NULL; it is called without the lock. */
struct block *pool_allocate(enum pool_kind kind, size_t bytes, uint64_t limit, stop_check *stop,
                            void *context, struct error *error);

/* Accepts NULL. */
void pool_release(struct block *block);

/* When pool_trim() should be called next, or NEVER. Releasing a block can bring it forward. */
double pool_next_trim(void);

/* Closes the arenas that have been empty for long enough. */
void pool_trim(double now);

void pool_before_fork(void);
void pool_after_fork(void);

#endif
