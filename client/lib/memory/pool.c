#include "client/lib/memory/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/machine.h"
#include "client/lib/clock.h"
#include "client/lib/lock.h"

#define IDLE_SECONDS 2.0

enum {
    SMALL_ARENA = 8 << 20,
    GROWTH_DIVISOR = 4,
    ARENAS_WITHIN_LIMIT = 4,
    LEAST_USE_DIVISOR = 8,
    STAGING_ALIGNMENT = 64,
    PAGES_AT_ONCE = 64 << 10, /* In bytes. */
    BYTES_PER_POLL = 32 << 20
};

struct arena {
    struct region *region;
    struct list link;
    enum pool_kind kind;
    struct list free_blocks; /* By address. */
    size_t taken;            /* Blocks. */
    size_t resident;         /* Bytes from the start whose pages exist. */
    bool has_holes;          /* Some blocks were released, but can never be used again. */
    bool is_inherited;       /* Its free space belongs to the parent process. */
    double empty_since;
};

static struct list arenas = LIST_EMPTY_AT(arenas); /* Oldest first. */
static uint64_t forks;
static double next_trim = NEVER;

static size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

/* Each arena adds a fraction of what is in use, so that their number stays small. It takes at most
 * limit / ARENAS_WITHIN_LIMIT unless it needs more, so that others fit beside it. */
static size_t arena_bytes(enum pool_kind kind, size_t needed, uint64_t limit) {
    size_t pool_bytes = 0;
    uint64_t largest = region_largest_bytes();
    LIST_FOR_EACH (link, &arenas) {
        const struct arena *other = LIST_ITEM(link, struct arena, link);
        pool_bytes += other->kind == kind && other->taken > 0 ? other->region->bytes : 0;
    }
    size_t bytes = needed > pool_bytes / GROWTH_DIVISOR ? needed : pool_bytes / GROWTH_DIVISOR;
    bytes = round_up(bytes, SMALL_ARENA);
    if (bytes > limit / ARENAS_WITHIN_LIMIT)
        bytes = limit / ARENAS_WITHIN_LIMIT;
    if (bytes > largest)
        bytes = largest - largest % (size_t)getpagesize();
    return round_up(bytes > needed ? bytes : needed, (size_t)getpagesize());
}

/* Returns all of it, as a free block. */
static struct block *arena_open(enum pool_kind kind, size_t bytes, struct error *error) {
    struct arena *arena = calloc(1, sizeof *arena);
    struct block *whole = calloc(1, sizeof *whole);
    if (!arena || !whole)
        fail_no_memory(error);
    if (!arena || !whole || !(arena->region = region_open(bytes, error))) {
        free(arena);
        free(whole);
        return NULL;
    }
    arena->kind = kind;
    *whole = (struct block){arena, arena->region, arena->region->start, bytes};
    list_init(&arena->free_blocks);
    list_append(&arena->free_blocks, &whole->link);
    list_append(&arenas, &arena->link);
    return whole;
}

static void arena_close(struct arena *arena) {
    for (struct list *link; (link = list_pop(&arena->free_blocks));)
        free(LIST_ITEM(link, struct block, link));
    list_remove(&arena->link);
    region_close(arena->region);
    free(arena);
}

/* A small block would keep a large arena from ever being trimmed. */
static bool is_too_large_to_start(const struct arena *arena, size_t bytes) {
    return arena->taken == 0 && arena->region->bytes > SMALL_ARENA &&
           bytes < arena->region->bytes / LEAST_USE_DIVISOR;
}

static struct block *first_fit(enum pool_kind kind, size_t bytes, uint64_t limit) {
    LIST_FOR_EACH (arena_link, &arenas) {
        struct arena *arena = LIST_ITEM(arena_link, struct arena, link);
        if (arena->kind != kind || arena->is_inherited || arena->region->bytes > limit ||
            is_too_large_to_start(arena, bytes))
            continue;
        LIST_FOR_EACH (link, &arena->free_blocks) {
            struct block *block = LIST_ITEM(link, struct block, link);
            if (block->bytes >= bytes)
                return block;
        }
    }
    return NULL;
}

static gpud_status make_some_pages(const struct arena *arena, size_t offset, size_t bytes,
                                   struct error *error) {
    int result;
    do {
        result = fallocate(arena->region->descriptor, 0, (off_t)offset, (off_t)bytes);
    } while (result != 0 && errno == EINTR);
    if (result != 0 && errno != EOPNOTSUPP)
        return fail(error, GPUD_NO_MEMORY, "cannot get %zu bytes of shared memory: %s",
                    offset + bytes, strerror(errno));
#ifdef MADV_POPULATE_WRITE
    /* One call instead of a fault a page. Until a page has been touched, the daemon also cannot
     * see that it exists, and would count it against --max-memory. */
    if (result == 0)
        madvise(arena->region->start + offset, bytes, MADV_POPULATE_WRITE);
#endif
    return GPUD_OK;
}

/* Makes the pages here: they are charged to whoever touches them first, and the daemon must not
 * pay for its clients. A full machine is then an error and not a SIGBUS. This starts where the
 * pages end, not at the block, because another thread may fail to make those in between. */
static gpud_status make_pages(struct arena *arena, const struct block *block, stop_check *stop,
                              void *context, struct error *error) {
    size_t end = (size_t)(block->start - arena->region->start) + block->bytes;
    size_t first = arena->resident;
    if (end <= first)
        return GPUD_OK;
    end = round_up(end, PAGES_AT_ONCE);
    if (end > arena->region->bytes)
        end = arena->region->bytes;
    lock_release();
    gpud_status status = GPUD_OK;
    for (size_t at = first; !status && at < end; at += BYTES_PER_POLL) {
        status = stop && at > first ? stop(context, error) : GPUD_OK;
        if (!status)
            status = make_some_pages(arena, at,
                                     end - at < BYTES_PER_POLL ? end - at : BYTES_PER_POLL, error);
    }
    lock_acquire();
    if (!status && end > arena->resident)
        arena->resident = end;
    return status;
}

struct block *pool_allocate(enum pool_kind kind, size_t bytes, uint64_t limit, stop_check *stop,
                            void *context, struct error *error) {
    if (machine_check_memory(bytes, "shared memory", error))
        return NULL;
    bytes = round_up(bytes ? bytes : 1,
                     kind == POOL_BUFFERS ? (size_t)getpagesize() : STAGING_ALIGNMENT);
    struct block *block = malloc(sizeof *block);
    if (!block) {
        fail_no_memory(error);
        return NULL;
    }
    struct block *source = first_fit(kind, bytes, limit);
    if (!source && !(source = arena_open(kind, arena_bytes(kind, bytes, limit), error))) {
        free(block);
        return NULL;
    }

    struct arena *arena = source->arena;
    *block = (struct block){arena, source->region, source->start, bytes, .forks = forks};
    arena->taken++;
    source->start += bytes;
    source->bytes -= bytes;
    if (source->bytes == 0) {
        list_remove(&source->link);
        free(source);
    }
    if (make_pages(arena, block, stop, context, error)) {
        pool_release(block);
        return NULL;
    }
    return block;
}

static void merge_with_next(struct arena *arena, struct list *link) {
    if (link == &arena->free_blocks || link->next == &arena->free_blocks)
        return;
    struct block *block = LIST_ITEM(link, struct block, link);
    struct block *next = LIST_ITEM(link->next, struct block, link);
    if (block->start + block->bytes == next->start) {
        block->bytes += next->bytes;
        list_remove(&next->link);
        free(next);
    }
}

static void recycle(struct arena *arena, struct block *block) {
    struct list *after = arena->free_blocks.next;
    while (after != &arena->free_blocks &&
           LIST_ITEM(after, struct block, link)->start < block->start)
        after = after->next;
    list_insert_before(after, &block->link);
    struct list *before = block->link.previous;
    merge_with_next(arena, &block->link);
    merge_with_next(arena, before);
}

/* One small arena stays, so that a process with small requests never needs a thread to trim. */
static bool is_kept(const struct arena *arena) {
    if (arena->region->bytes > SMALL_ARENA)
        return false;
    for (const struct list *link = arenas.next; link != &arena->link; link = link->next) {
        const struct arena *older = LIST_ITEM(link, struct arena, link);
        if (older->kind == arena->kind && !older->is_inherited &&
            older->region->bytes <= SMALL_ARENA)
            return false;
    }
    return true;
}

void pool_release(struct block *block) {
    if (!block)
        return;
    struct arena *arena = block->arena;
    if (block->is_quarantined || (arena->kind == POOL_BUFFERS && block->forks != forks)) {
        arena->has_holes = true;
        free(block);
    } else {
        recycle(arena, block);
    }
    if (--arena->taken > 0)
        return;
    if (arena->has_holes || arena->is_inherited) {
        arena_close(arena);
    } else if (!is_kept(arena)) {
        arena->empty_since = clock_now();
        next_trim = fmin(next_trim, arena->empty_since + IDLE_SECONDS);
    }
}

double pool_next_trim(void) {
    return next_trim;
}

void pool_trim(double now) {
    next_trim = NEVER;
    LIST_FOR_EACH (link, &arenas) {
        struct arena *arena = LIST_ITEM(link, struct arena, link);
        if (arena->taken > 0 || is_kept(arena))
            continue;
        if (now >= arena->empty_since + IDLE_SECONDS)
            arena_close(arena);
        else
            next_trim = fmin(next_trim, arena->empty_since + IDLE_SECONDS);
    }
}

void pool_before_fork(void) {
    forks++;
}

void pool_after_fork(void) {
    next_trim = NEVER;
    LIST_FOR_EACH (link, &arenas) {
        struct arena *arena = LIST_ITEM(link, struct arena, link);
        arena->is_inherited = true;
        if (arena->taken == 0)
            arena_close(arena);
    }
}
