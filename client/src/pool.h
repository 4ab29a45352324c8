/* Memory that the daemon can reach: a few large memfds, suballocated. A fresh one costs several
 * times the copy that fills it, so they are kept until they have stood empty for a while. */
#ifndef GPUD_CLIENT_POOL_H
#define GPUD_CLIENT_POOL_H

#include "base/list.h"
#include "library.h"

/* A mapped memfd, as the daemon knows it. */
struct region {
    uint64_t id; /* Never reused in this process. */
    int descriptor;
    bool is_constant;
    char *start;
    size_t bytes;
};

enum pool_kind {
    POOL_STAGING, /* Copies of ordinary memory, for the length of a request. */
    POOL_BUFFERS  /* gpud_alloc()'s. Apart, so that staging arenas do become empty. */
};

struct block {
    struct region *region;
    char *start;
    size_t bytes;
    bool is_tainted;  /* Another process may still write to it, so it is never used again. */
    uint64_t forks;   /* How many there had been when it was taken. */
    struct list link; /* While it is free. */
};

/* Needs no lock. A memfd that can be sealed; -1 on failure. */
int region_descriptor(const char *name, struct error *error);

uint64_t region_next_id(void);

/* Tells the daemons, unmaps it and closes it. */
void region_close(struct region *region);

/* Aligned to 64 bytes, or for buffers to whole pages. Releases the lock for a while if the pages
 * have to be made. Its region has at most `limit` bytes, unless the block's own pages are more.
 * NULL on failure. */
struct block *pool_take(enum pool_kind kind, size_t bytes, uint64_t limit, struct error *error);

/* Accepts NULL. */
void pool_give_back(struct block *block);

/* Closes the arenas that have stood empty for long enough, and returns when to look again. */
double pool_trim(double now);

void pool_before_fork(void);
void pool_after_fork(void);

#endif
