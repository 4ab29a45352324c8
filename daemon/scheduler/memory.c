#include "daemon/scheduler/memory.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/common/options.h"
#include "daemon/scheduler/stats.h"

enum {
    PARTS = 8 * sizeof(((struct region_pages *)0)->counted_parts),
    PAGES_AT_ONCE = 16384,
    STAT_BLOCK_BYTES = 512
};

uint64_t memory_refusal_count;

/* The parts `first` to `end` - 1 of a region, which a tensor lies in. */
struct span {
    struct region *region;
    uint64_t part_bytes, first, end;
};

/* The GPUs' workers need host memory only for plans, so together they get a quarter. */
uint64_t memory_limit_of(enum device_kind kind) {
    size_t gpus = 0;
    for (size_t slot = FIRST_GPU_SLOT; slot < fleet_size(); slot++)
        gpus += device_is_in_service(fleet_device(slot));
    uint64_t for_gpus = gpus ? options.max_memory / 4 : 0;
    return kind == DEVICE_CPU ? options.max_memory - for_gpus : for_gpus / (gpus ? gpus : 1);
}

uint64_t memory_in_use(void) {
    uint64_t bytes = all_page_bytes;
    for (size_t slot = 0; slot < fleet_size(); slot++)
        bytes += all_device_stats[slot].memory.host;
    return bytes;
}

/* A tensor that does not fit its region gets no parts, since the worker will refuse it. */
static struct span span_of(struct region *region, const Gpud__Tensor *tensor) {
    uint64_t page = (uint64_t)getpagesize(), bytes = gpud_dtype_bytes(tensor->dtype);
    struct span span = {region, page};
    while (region->bytes / PARTS >= span.part_bytes)
        span.part_bytes *= 2;
    for (size_t axis = 0; axis < tensor->n_shape; axis++) {
        if (tensor->shape[axis] <= 0 || __builtin_mul_overflow(bytes, tensor->shape[axis], &bytes))
            return span;
    }
    if (bytes && tensor->offset <= region->bytes && bytes <= region->bytes - tensor->offset) {
        span.first = tensor->offset / span.part_bytes;
        span.end = (tensor->offset + bytes - 1) / span.part_bytes + 1;
    }
    return span;
}

static bool is_counted(const struct region *region, uint64_t part) {
    return region->pages.counted_parts[part / 64] >> part % 64 & 1;
}

/* Skips the parts at its start that have been counted, and returns whether any are left. */
static bool skip_counted(struct span *span) {
    while (span->first < span->end && is_counted(span->region, span->first))
        span->first++;
    return span->first < span->end;
}

/* The mapping allows no access. What cannot be examined is taken to be absent. */
static uint64_t absent_bytes(const struct region *region, uint64_t start, uint64_t end) {
    uint64_t page = (uint64_t)getpagesize(), absent = 0;
    for (uint64_t bytes; start < end; start += bytes) {
        bytes = end - start < PAGES_AT_ONCE * page ? end - start : PAGES_AT_ONCE * page;
        unsigned char is_present[PAGES_AT_ONCE];
        void *mapping = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE, region->descriptor, (off_t)start);
        bool is_known = mapping != MAP_FAILED && mincore(mapping, bytes, is_present) == 0;
        for (uint64_t i = 0; i * page < bytes; i++)
            absent += is_known && is_present[i] & 1 ? 0 : page;
        if (mapping != MAP_FAILED)
            munmap(mapping, bytes);
    }
    return absent;
}

/* Unless this process could open the file for writing, mincore() says that every page is present.
 * It then says so even of one far past the end. */
static bool can_see_absent_pages(const struct region *region) {
    const uint64_t far = UINT64_C(1) << 60;
    return absent_bytes(region, far, far + (uint64_t)getpagesize()) > 0;
}

/* The file's size in blocks spares looking at each page of a huge tensor that plainly has too few.
 * It also includes pages from fallocate(), which mincore() misses until they are touched. */
static uint64_t new_bytes(const struct region *region, uint64_t start, uint64_t end,
                          uint64_t most) {
    struct stat file;
    if (fstat(region->descriptor, &file) != 0)
        return end - start;
    uint64_t present = (uint64_t)file.st_blocks * STAT_BLOCK_BYTES, bytes = end - start;
    if (present >= (uint64_t)file.st_size)
        return 0;
    if (bytes > most && present < bytes - most)
        return bytes - present;
    uint64_t absent = can_see_absent_pages(region) ? absent_bytes(region, start, end) : bytes;
    uint64_t absent_in_file = (uint64_t)file.st_size - present;
    return absent < absent_in_file ? absent : absent_in_file;
}

/* Returns the bytes that it has added to the region's count. */
static uint64_t count_span(struct span span, uint64_t most) {
    struct region *region = span.region;
    uint64_t added = 0;
    while (added <= most && skip_counted(&span)) {
        uint64_t start = span.first * span.part_bytes;
        for (; span.first < span.end && !is_counted(region, span.first); span.first++)
            region->pages.counted_parts[span.first / 64] |= UINT64_C(1) << span.first % 64;
        uint64_t end = span.first * span.part_bytes;
        end = end < region->bytes ? end : region->bytes;
        added += new_bytes(region, start, end, most);
    }
    region->pages.bytes += added;
    return added;
}

static const Gpud__Tensor *operand(const Gpud__Run *run, size_t index) {
    return index < run->n_inputs ? run->inputs[index] : run->outputs[index - run->n_inputs]->tensor;
}

/* job->regions has one entry for each operand that names a region, in order. */
static struct span next_span(const struct job *job, size_t region, size_t *next_operand) {
    const Gpud__Tensor *tensor;
    do {
        tensor = operand(job->question->run, (*next_operand)++);
    } while (!tensor || tensor->region == 0);
    return span_of(job->regions[region], tensor);
}

static bool is_all_counted(const struct job *job) {
    for (size_t i = 0, next = 0; i < job->region_count; i++) {
        struct span span = next_span(job, i, &next);
        if (skip_counted(&span))
            return false;
    }
    return true;
}

/* Clients may keep their regions for good, so an eighth always stays for scratch and plans. */
gpud_status memory_count_pages(struct job *job, struct error *error) {
    if (job->region_count == 0 || is_all_counted(job))
        return GPUD_OK;
    struct region_pages *before = malloc(job->region_count * sizeof *before);
    if (!before)
        return fail_no_memory(error);
    uint64_t most = memory_limit_of(DEVICE_CPU) / 8 * 7, added = 0;
    size_t count = 0;
    for (size_t next = 0; count < job->region_count && added <= most; count++) {
        before[count] = job->regions[count]->pages;
        added += count_span(next_span(job, count, &next), most);
    }
    bool fits = added == 0 || all_page_bytes + added <= most;
    while (!fits && count--)
        job->regions[count]->pages = before[count];
    free(before);
    memory_refusal_count += !fits;
    if (added > most)
        return fail(error, GPUD_TOO_LARGE,
                    "the request would have the daemon fill %" PRIu64
                    " bytes of new shared memory, and --max-memory allows %" PRIu64 " for that",
                    added, most);
    if (!fits)
        return fail(error, GPUD_BUSY,
                    "clients hold %" PRIu64
                    " bytes of shared memory that the daemon has filled, and "
                    "--max-memory allows %" PRIu64 " for that; try again later",
                    all_page_bytes, most);
    all_page_bytes += job->page_bytes = added;
    return GPUD_OK;
}
