/* The alignment is done by hand. glibc's own asks for more than the block that it has just got
 * back, so a loop of equal calls would keep faulting in fresh pages. */
#include "base/host_memory.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/machine.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes)
#endif

enum { ALIGNMENT = 64, HUGE_PAGE = 2 << 20 };

void *host_alloc(size_t bytes, struct error *error) {
    if (machine_check_memory(bytes, "one allocation", error))
        return NULL;
    uint8_t *block = malloc(bytes + ALIGNMENT);
    if (!block) {
        fail(error, GPUD_NO_MEMORY, "out of memory: cannot allocate %zu bytes", bytes);
        return NULL;
    }
    size_t padding = ALIGNMENT - (uintptr_t)block % ALIGNMENT;
    uint8_t *memory = block + padding;
    memory[-1] = (uint8_t)padding;
    ASAN_POISON_MEMORY_REGION(memory + bytes, ALIGNMENT - padding);

    /* Faulting fresh memory in by small pages takes longer than most operators do. */
    if (bytes >= 2 * (size_t)HUGE_PAGE) {
        size_t lead = -(uintptr_t)memory % HUGE_PAGE;
        madvise(memory + lead, (bytes - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    }
    return memory;
}

void host_free(void *memory) {
    uint8_t *start = memory;
    if (start)
        free(start - start[-1]);
}
