/* The caller's buffers and constants, found by address. */
#ifndef GPUD_CLIENT_BUFFER_H
#define GPUD_CLIENT_BUFFER_H

#include "client/lib/memory/pool.h"

struct buffer {
    char *start;
    size_t bytes;
    uint32_t references;
    struct block *block;     /* A buffer has a block of the pool, */
    struct region *constant; /* and a constant has a region of its own. */
};

/* These two return the new buffer's address, with one reference, or NULL. The first is like
 * pool_allocate(). The second takes over the region, even if it fails. */
void *buffer_allocate(size_t bytes, uint64_t region_limit, struct error *error);
void *buffer_adopt_constant(struct region *constant, struct error *error);

/* Needs no lock. */
bool buffers_exist(void);

/* The buffer that holds the address, or NULL. */
struct buffer *buffer_find(const void *address);

/* Takes the lock itself, and only if there are any. The buffer that holds all of the range, with a
 * new reference; or NULL. */
struct buffer *buffer_retain(const void *start, size_t bytes);

void buffer_release(struct buffer *buffer);

/* Where the daemon can reach the buffer; NULL if it cannot, and the bytes must be copied. */
struct region *buffer_region(struct buffer *buffer);

/* Whether the range shares no page with the rest of the buffer. Only such a range can be detached:
 * other bytes would have to be copied, while another thread may be writing them. */
bool buffer_has_pages_to_itself(const struct buffer *buffer, const void *start, size_t bytes);

/* Puts private pages under a range that a worker may still write to. Its contents are lost. */
bool buffer_detach(struct buffer *buffer, void *start, size_t bytes);

#endif
