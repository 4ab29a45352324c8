#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/worker/serve.h"
#include "kernels/common/tensor.h"

struct mapping {
    uint64_t id;
    struct host_region region; /* It starts at MAP_FAILED if `cause` is set. */
    bool is_constant;
    int cause;
    int descriptor; /* Kept until it is mapped, since a shortage may pass. */
    /* For a constant that has been compared: the first with the same bytes, perhaps itself. */
    struct mapping *original;
    size_t references; /* One until it is dropped, and one for each other whose original it is. */
};

static void *mappings, *originals; /* Search trees: by id, and by contents. */

static int compare_ids(const void *left, const void *right) {
    const struct mapping *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

static struct mapping *find(uint64_t id) {
    struct mapping **found = tfind(&(struct mapping){id}, &mappings, compare_ids);
    return found ? *found : NULL;
}

/* Constants are sealed against writing, so their order holds. */
static int compare_contents(const void *left, const void *right) {
    const struct host_region *a = &((const struct mapping *)left)->region;
    const struct host_region *b = &((const struct mapping *)right)->region;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? 1 : -1;
    return a == b ? 0 : memcmp(a->start, b->start, a->bytes);
}

static void release(struct backend *backend, struct mapping *mapping, bool keeps_plans) {
    if (--mapping->references > 0)
        return;
    if (mapping->original == mapping)
        tdelete(mapping, &originals, compare_contents);
    if (mapping->is_constant)
        plan_cache_release_constant(backend->plans, mapping->id, keeps_plans);
    if (backend->is_gpu && mapping->is_constant)
        backend->forget_constant(backend, mapping->id);
    if (backend->is_gpu)
        backend->queue->unpin(backend, &mapping->region);
    if (mapping->cause)
        close(mapping->descriptor);
    else
        munmap(mapping->region.start, mapping->region.bytes);
    free(mapping);
}

static void drop(struct backend *backend, struct mapping *mapping, bool keeps_plans) {
    tdelete(mapping, &mappings, compare_ids);
    if (mapping->original && mapping->original != mapping)
        release(backend, mapping->original, keeps_plans);
    release(backend, mapping, keeps_plans);
}

static void map(struct mapping *mapping) {
    struct host_region *region = &mapping->region;
    /* Older kernels refuse even a read-only shared mapping of a write-sealed file. */
    region->start = mmap(NULL, region->bytes, PROT_READ | (mapping->is_constant ? 0 : PROT_WRITE),
                         mapping->is_constant ? MAP_PRIVATE : MAP_SHARED, mapping->descriptor, 0);
    mapping->cause = region->start == MAP_FAILED ? errno : 0;
    if (!mapping->cause)
        close(mapping->descriptor);
}

/* A failure to map is reported to the requests that use the region. */
gpud_status mappings_add(const Gpud__AddRegion *region, int descriptor, struct error *error) {
    struct mapping *mapping = malloc(sizeof *mapping);
    if (mapping)
        *mapping = (struct mapping){region->region,
                                    {NULL, region->bytes},
                                    region->constant,
                                    .descriptor = descriptor,
                                    .references = 1};
    if (!mapping || !tsearch(mapping, &mappings, compare_ids)) {
        free(mapping);
        close(descriptor);
        return fail_no_memory(error);
    }
    map(mapping);
    return GPUD_OK;
}

/* The plans stay, for the next client that brings the same bytes. */
void mappings_drop(struct backend *backend, uint64_t id) {
    struct mapping *mapping = find(id);
    if (mapping)
        drop(backend, mapping, true);
}

/* A tree's root points to its key. */
void mappings_drop_all(struct backend *backend) {
    while (mappings)
        drop(backend, *(struct mapping **)mappings, false);
}

gpud_status mappings_bind(struct value *value, const Gpud__Tensor *view, struct error *error) {
    if (value->bytes == 0)
        return GPUD_OK;
    if (view->region == 0)
        return fail(error, GPUD_INVALID, "a tensor of %zu bytes names no region", value->bytes);
    struct mapping *mapping = find(view->region);
    if (mapping && mapping->cause)
        map(mapping);
    if (!mapping || mapping->cause)
        return fail(error, GPUD_NO_MEMORY, "the worker could not map a region: %s",
                    strerror(mapping ? mapping->cause : ENOMEM));
    if (view->offset > mapping->region.bytes || value->bytes > mapping->region.bytes - view->offset)
        return fail(error, GPUD_INVALID,
                    "a tensor of %zu bytes at offset %" PRIu64 " does not fit its region of %zu",
                    value->bytes, view->offset, mapping->region.bytes);
    if (mapping->is_constant && value->role != VALUE_INPUT)
        return fail(error, GPUD_INVALID, "an output is in a constant, which is read-only");
    value->tensor.data = mapping->region.start + view->offset;
    value->region = &mapping->region;
    value->constant_id = mapping->is_constant ? mapping->id : 0;
    if (!tensor_is_aligned(&value->tensor))
        return fail(error, GPUD_INVALID, "a tensor at offset %" PRIu64 " is not aligned for %s",
                    view->offset, dtype_name(value->tensor.dtype));
    return GPUD_OK;
}

static void find_original(struct mapping *mapping) {
    struct mapping **found = tsearch(mapping, &originals, compare_contents);
    mapping->original = found ? *found : NULL;
    if (found && *found != mapping)
        (*found)->references++;
}

uint64_t mappings_use_original(struct value *value) {
    struct mapping *mapping = find(value->constant_id);
    uint64_t spent = 0;
    /* Comparing must not read more than the request itself would. */
    if (!mapping->original && value->bytes == mapping->region.bytes) {
        uint64_t start = monotonic_ns();
        find_original(mapping);
        spent = monotonic_ns() - start;
    }
    if (mapping->original) {
        value->region = &mapping->original->region;
        value->tensor.data =
            value->region->start + ((char *)value->tensor.data - mapping->region.start);
        value->constant_id = mapping->original->id;
    }
    return spent;
}
