#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/tensor.h"
#include "worker/serve.h"

struct mapping {
    uint64_t id;
    struct host_region region; /* It starts at MAP_FAILED if `cause` is set. */
    bool is_constant;
    int cause;
    int descriptor; /* Kept until it is mapped, since a shortage may pass. */
};

static void *mappings; /* A search tree. */

static int compare_ids(const void *left, const void *right) {
    const struct mapping *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

static struct mapping *find(uint64_t id) {
    struct mapping **found = tfind(&(struct mapping){id}, &mappings, compare_ids);
    return found ? *found : NULL;
}

static void destroy(struct backend *backend, struct mapping *mapping) {
    tdelete(mapping, &mappings, compare_ids);
    if (backend->is_gpu)
        backend->queue->unpin(backend, &mapping->region);
    if (mapping->cause)
        close(mapping->descriptor);
    else
        munmap(mapping->region.start, mapping->region.bytes);
    free(mapping);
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
        *mapping = (struct mapping){
            region->region, {NULL, region->bytes}, region->constant, .descriptor = descriptor};
    if (!mapping || !tsearch(mapping, &mappings, compare_ids)) {
        free(mapping);
        close(descriptor);
        return fail_no_memory(error);
    }
    map(mapping);
    return GPUD_OK;
}

void mappings_drop(struct backend *backend, uint64_t id) {
    struct mapping *mapping = find(id);
    if (!mapping)
        return;
    if (mapping->is_constant) {
        /* The plans stay, for the next client that brings the same bytes. */
        plan_cache_release_constant(backend->plans, id, true);
        if (backend->is_gpu)
            backend->forget_constant(backend, id);
    }
    destroy(backend, mapping);
}

/* A tree's root points to its key. */
void mappings_drop_all(struct backend *backend) {
    while (mappings)
        destroy(backend, *(struct mapping **)mappings);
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
