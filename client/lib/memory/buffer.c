#include "client/lib/memory/buffer.h"

#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/lib/lock.h"
#include "kernels/runtime/backend.h"

static void *buffers; /* A search tree. */
static atomic_size_t buffer_count;

/* Ranges that overlap are equal, so that any address inside a buffer finds it. */
static int compare_ranges(const void *left, const void *right) {
    const struct buffer *a = left, *b = right;
    if ((uintptr_t)a->start + a->bytes <= (uintptr_t)b->start)
        return -1;
    return (uintptr_t)b->start + b->bytes <= (uintptr_t)a->start;
}

bool buffers_exist(void) {
    return buffer_count > 0;
}

struct buffer *buffer_find(const void *address) {
    struct buffer **found = tfind(&(struct buffer){(char *)address, 1}, &buffers, compare_ranges);
    return found ? *found : NULL;
}

struct buffer *buffer_retain(const void *start, size_t bytes) {
    if (buffer_count == 0)
        return NULL;
    lock_acquire();
    struct buffer *buffer = buffer_find(start);
    if (buffer && bytes > (size_t)(buffer->start + buffer->bytes - (const char *)start))
        buffer = NULL;
    if (buffer)
        buffer->references++;
    lock_release();
    return buffer;
}

static void destroy(struct buffer *buffer) {
    if (buffer->block) {
        pool_release(buffer->block);
    } else {
        const struct backend *cpu = cpu_backend(&(struct error){0});
        if (cpu)
            plan_cache_release_constant(cpu->plans, buffer->constant->id, false);
        region_close(buffer->constant);
    }
    free(buffer);
}

void buffer_release(struct buffer *buffer) {
    if (--buffer->references > 0)
        return;
    tdelete(buffer, &buffers, compare_ranges);
    buffer_count--;
    destroy(buffer);
}

struct region *buffer_region(struct buffer *buffer) {
    if (buffer->block)
        return buffer->block->is_quarantined ? NULL : buffer->block->region;
    return buffer->constant->descriptor >= 0 ? buffer->constant : NULL;
}

bool buffer_has_pages_to_itself(const struct buffer *buffer, const void *start, size_t bytes) {
    size_t page = (size_t)getpagesize();
    return (uintptr_t)start % page == 0 &&
           (bytes % page == 0 || (const char *)start + bytes == buffer->start + buffer->bytes);
}

bool buffer_detach(struct buffer *buffer, void *start, size_t bytes) {
    buffer->block->is_quarantined = true;
    return mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                0) != MAP_FAILED;
}

/* Gives the caller the first reference; destroys the buffer if that fails. */
static gpud_status add_buffer(struct buffer *buffer, struct error *error) {
    if (!tsearch(buffer, &buffers, compare_ranges)) {
        destroy(buffer);
        return fail_no_memory(error);
    }
    buffer->references = 1;
    buffer_count++;
    return GPUD_OK;
}

void *buffer_allocate(size_t bytes, uint64_t region_limit, struct error *error) {
    struct buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) {
        fail_no_memory(error);
        return NULL;
    }
    struct block *block = pool_allocate(POOL_BUFFERS, bytes, region_limit, NULL, NULL, error);
    if (!block) {
        free(buffer);
        return NULL;
    }
    *buffer = (struct buffer){block->start, bytes ? bytes : 1, .block = block};
    return add_buffer(buffer, error) ? NULL : block->start;
}

void *buffer_adopt_constant(struct region *constant, struct error *error) {
    struct buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) {
        region_close(constant);
        fail_no_memory(error);
        return NULL;
    }
    *buffer = (struct buffer){constant->start, constant->bytes, .constant = constant};
    return add_buffer(buffer, error) ? NULL : constant->start;
}
