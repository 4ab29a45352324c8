#include "machine/race.h"

#include <stdlib.h>

enum { PAGE_BYTES = 1024 };

struct cell {
    struct access store;     // the last plain one
    struct access recent[2]; // loads and strong accesses: the last, and the least ordered before it
};

// A cell covers as many bytes as the smallest access that the page has seen.
struct history_page {
    unsigned cell_shift;
    struct cell cells[];
};

enum distance { ORDERED, OTHER_LANE, OTHER_WARP, OTHER_BLOCK };

void race_begin_launch(struct ordering *order, unsigned warps) {
    *order = (struct ordering){.warps = allocate_zeroed(warps, sizeof *order->warps)};
}

void race_end_launch(struct ordering *order) {
    for (struct region *region = order->regions; region; region = region->next_with_history) {
        for (uint64_t page = 0; page <= region->size / PAGE_BYTES; page++)
            if (region->history[page])
                free(region->history[page]);
        free(region->history);
        region->history = NULL;
    }
    free(order->published);
    free(order->warps);
}

void race_begin_block(struct ordering *order) {
    if (order->grid_fence > order->block_start) {
        order->published =
            array_grow(order->published, order->published_count, sizeof(struct period));
        order->published[order->published_count++] =
            (struct period){order->block_start, order->grid_fence};
    }
    order->block_start = ++order->now;
    order->has_acquired = false;
}

void race_barrier(struct ordering *order) {
    order->barrier = ++order->now;
}

void race_fence(struct ordering *order, bool is_block_scoped) {
    order->fence = ++order->now;
    if (!is_block_scoped)
        order->grid_fence = order->fence;
}

void race_acquire(struct ordering *order) {
    order->has_acquired = true;
    order->acquired_fence = order->fence;
}

static void meet(struct meetings *meetings, uint32_t lanes, bool is_whole_warp, uint32_t now) {
    if (is_whole_warp) {
        meetings->all = now;
        return;
    }
    // Each lane also learns whom the others have met before.
    uint32_t known[WARP_SIZE] = {0};
    FOR_LANES(lane, lanes) {
        for (int other = 0; other < WARP_SIZE; other++)
            if (meetings->pairs[lane][other] > known[other])
                known[other] = meetings->pairs[lane][other];
        known[lane] = now;
    }
    FOR_LANES(lane, lanes) {
        for (int other = 0; other < WARP_SIZE; other++)
            meetings->pairs[lane][other] = known[other];
    }
}

void race_meet(struct ordering *order, unsigned warp, uint32_t lanes, bool is_whole_warp,
               bool orders_stores) {
    meet(&order->warps[warp].after_loads, lanes, is_whole_warp, ++order->now);
    if (orders_stores)
        meet(&order->warps[warp].after_stores, lanes, is_whole_warp, order->now);
}

static bool is_published(const struct ordering *order, uint32_t time) {
    size_t low = 0, high = order->published_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (order->published[middle].end <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low < order->published_count && order->published[low].start <= time;
}

// One lane's access, with what is needed to judge earlier ones.
struct inquiry {
    const struct ordering *order;
    struct access access;
    // The times that a barrier or a fence has put behind every thread of the block.
    uint32_t settled_from, settled_span;
    bool is_read_only;
};

static inline bool is_settled(const struct inquiry *inquiry, struct access earlier) {
    return earlier.time == 0 || earlier.time - inquiry->settled_from < inquiry->settled_span;
}

static enum distance distance_in_block(const struct ordering *order, struct access earlier,
                                       unsigned thread) {
    unsigned other = access_thread(earlier);
    if (other == thread)
        return ORDERED;
    if (other / WARP_SIZE != thread / WARP_SIZE)
        return OTHER_WARP;
    const struct warp_order *warp = &order->warps[thread / WARP_SIZE];
    const struct meetings *met =
        earlier.bits & ACCESS_WRITES ? &warp->after_stores : &warp->after_loads;
    bool have_met =
        earlier.time < met->all || earlier.time < met->pairs[thread % WARP_SIZE][other % WARP_SIZE];
    return have_met ? ORDERED : OTHER_LANE;
}

static inline enum distance distance_to(const struct inquiry *inquiry, struct access earlier) {
    const struct ordering *order = inquiry->order;
    if (is_settled(inquiry, earlier))
        return ORDERED;
    if (earlier.time >= order->block_start)
        return distance_in_block(order, earlier, access_thread(inquiry->access));
    return order->has_acquired && is_published(order, earlier.time) ? ORDERED : OTHER_BLOCK;
}

static inline bool changes_memory(struct access access) {
    return (access.bits & (ACCESS_WRITES | ACCESS_SILENT)) == ACCESS_WRITES;
}

static inline bool races_with(const struct inquiry *inquiry, struct access earlier) {
    struct access later = inquiry->access;
    bool conflicts = later.bits & ACCESS_WRITES ? changes_memory(later) : changes_memory(earlier);
    return conflicts && !(earlier.bits & later.bits & ACCESS_STRONG) &&
           distance_to(inquiry, earlier) != ORDERED;
}

static inline bool races_with_store(const struct inquiry *inquiry, struct access store) {
    if (inquiry->is_read_only)
        return changes_memory(store);
    // A reader in the block may be one of the other threads that stored the value.
    bool may_be_own = store.bits & ACCESS_REPEATED && !(inquiry->access.bits & ACCESS_WRITES) &&
                      store.time >= inquiry->order->block_start;
    return !may_be_own && races_with(inquiry, store);
}

static inline void remember(const struct inquiry *inquiry, struct cell *cell) {
    struct access access = inquiry->access;
    if ((access.bits & (ACCESS_WRITES | ACCESS_STRONG)) != ACCESS_WRITES) {
        if (!is_settled(inquiry, cell->recent[0])) {
            enum distance kept = distance_to(inquiry, cell->recent[1]);
            if (kept == ORDERED ||
                (kept != OTHER_BLOCK && distance_to(inquiry, cell->recent[0]) >= kept))
                cell->recent[1] = cell->recent[0];
        }
        cell->recent[0] = access;
        return;
    }
    if (access.bits & ACCESS_SILENT && distance_to(inquiry, cell->store) != ORDERED)
        access.bits =
            (access.bits & ~ACCESS_SILENT) | (cell->store.bits & ACCESS_SILENT) | ACCESS_REPEATED;
    cell->store = access;
}

static inline const struct access *check_cell(const struct inquiry *inquiry, struct cell *cell) {
    if (races_with_store(inquiry, cell->store))
        return &cell->store;
    for (int i = 0; i < 2; i++)
        if (races_with(inquiry, cell->recent[i]))
            return &cell->recent[i];
    remember(inquiry, cell);
    return NULL;
}

// Replaces `coarse`, which may be NULL, with a page of smaller cells.
static struct history_page *refine(struct history_page *coarse, unsigned cell_shift) {
    size_t count = PAGE_BYTES >> cell_shift;
    struct history_page *page = allocate_zeroed(1, sizeof *page + count * sizeof(struct cell));
    page->cell_shift = cell_shift;
    for (size_t i = 0; coarse && i < count; i++)
        page->cells[i] = coarse->cells[i << cell_shift >> coarse->cell_shift];
    free(coarse);
    return page;
}

static struct history_page **history_of(struct ordering *order, struct region *region) {
    if (!region->history) {
        region->history = allocate_zeroed(region->size / PAGE_BYTES + 1, sizeof(void *));
        region->next_with_history = order->regions;
        order->regions = region;
    }
    return region->history;
}

bool race_find(struct ordering *order, const struct warp_access *access, struct race *race) {
    struct history_page **history = history_of(order, access->region);
    uint32_t settled =
        order->barrier > order->acquired_fence ? order->barrier : order->acquired_fence;
    settled = settled > order->block_start ? settled : order->block_start;
    uint32_t from = access->is_shared_memory ? 0 : order->block_start;
    struct inquiry inquiry = {order, {order->now}, from, settled - from, access->is_read_only};
    uint32_t bits = access->instruction << INSTRUCTION_SHIFT |
                    access->warp * WARP_SIZE << THREAD_SHIFT | access->flags;
    unsigned size = access->size;

    FOR_LANES(lane, access->lanes) {
        uint64_t offset = access->offsets[lane];
        struct history_page *page = history[offset / PAGE_BYTES];
        if (!page || size >> page->cell_shift == 0)
            page = history[offset / PAGE_BYTES] = refine(page, __builtin_ctz(size));
        inquiry.access.bits =
            bits | lane << THREAD_SHIFT | (access->silent_lanes >> lane & 1) * ACCESS_SILENT;
        struct cell *cell = &page->cells[offset % PAGE_BYTES >> page->cell_shift];
        for (struct cell *end = cell + (size >> page->cell_shift); cell < end; cell++) {
            const struct access *earlier = check_cell(&inquiry, cell);
            if (earlier) {
                *race = (struct race){lane, *earlier};
                return true;
            }
        }
    }
    return false;
}
