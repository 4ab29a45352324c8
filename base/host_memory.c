/* The alignment is done by hand. glibc's own asks for more than the block that it has just got
 * back, so a loop of equal calls would keep faulting in fresh pages. */
#include "base/host_memory.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/machine.h"
#include "base/resource_limit.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <errno.h>
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes)
#endif

enum { ALIGNMENT = 64, HUGE_PAGE = 2 << 20 };

/* Lies just before the memory. */
struct header {
    void *block;
    size_t bytes;
};

static _Atomic uint64_t limit = UINT64_MAX, in_use, used_elsewhere;

void host_memory_set_limit(uint64_t bytes) {
    limit = bytes;
}

void host_memory_set_used_elsewhere(uint64_t bytes) {
    used_elsewhere = bytes;
}

bool host_memory_is_past_limit(void) {
    return in_use + used_elsewhere > limit;
}

uint64_t host_memory_limit(void) {
    return limit;
}

uint64_t host_memory_in_use(void) {
    return in_use;
}

static gpud_status reserve(size_t bytes, struct error *error) {
    for (uint64_t used = in_use; limit != UINT64_MAX;) {
        uint64_t all = used + used_elsewhere, most = limit;
        if (all > most || bytes > most - all)
            return fail(
                error, GPUD_BUSY,
                "the request needs %zu more bytes of memory, and requests are using %" PRIu64
                " of the %" PRIu64 " that --max-memory allows",
                bytes, all, most);
        if (atomic_compare_exchange_weak(&in_use, &used, used + bytes))
            break;
    }
    return GPUD_OK;
}

static void unreserve(size_t bytes) {
    if (limit != UINT64_MAX)
        in_use -= bytes;
}

void *host_alloc(size_t bytes, struct error *error) {
    if (reserve(bytes, error))
        return NULL;
    if (machine_check_memory(bytes, "one allocation", error)) {
        unreserve(bytes);
        return NULL;
    }
    uint8_t *block = malloc(sizeof(struct header) + bytes + ALIGNMENT);
    if (!block) {
        unreserve(bytes);
        fail(error, GPUD_NO_MEMORY, "out of memory: cannot allocate %zu bytes%s", bytes,
             limit_note(ENOMEM));
        return NULL;
    }
    size_t padding = -((uintptr_t)block + sizeof(struct header)) % ALIGNMENT;
    uint8_t *memory = block + sizeof(struct header) + padding;
    ((struct header *)memory)[-1] = (struct header){block, bytes};
    ASAN_POISON_MEMORY_REGION(memory + bytes, ALIGNMENT - padding);

    /* Faulting fresh memory in by small pages takes longer than most operators do. */
    if (bytes >= 2 * (size_t)HUGE_PAGE) {
        size_t lead = -(uintptr_t)memory % HUGE_PAGE;
        madvise(memory + lead, (bytes - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    }
    return memory;
}

void host_free(void *memory) {
    if (!memory)
        return;
    struct header header = ((struct header *)memory)[-1];
    free(header.block);
    unreserve(header.bytes);
}
