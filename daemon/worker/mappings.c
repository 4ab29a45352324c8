/* The clients' regions, mapped in this worker. */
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
    char *start; /* MAP_FAILED if `cause` is set. */
    size_t bytes;
    struct executor *gpu; /* Told of the mapping, unless it is NULL. */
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
    const struct mapping *a = left, *b = right;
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
    if (mapping->gpu && mapping->is_constant)
        mapping->gpu->forget_constant(mapping->gpu, mapping->id);
    else if (mapping->gpu && !mapping->cause)
        mapping->gpu->remove_region(mapping->gpu, mapping->start);
    if (mapping->cause)
        close(mapping->descriptor);
    else
        munmap(mapping->start, mapping->bytes);
    free(mapping);
}

static void drop(struct backend *backend, struct mapping *mapping, bool keeps_plans) {
    tdelete(mapping, &mappings, compare_ids);
    if (mapping->original && mapping->original != mapping)
        release(backend, mapping->original, keeps_plans);
    release(backend, mapping, keeps_plans);
}

static void map(struct mapping *mapping) {
    /* Older kernels refuse even a read-only shared mapping of a write-sealed file. */
    mapping->start = mmap(NULL, mapping->bytes, PROT_READ | (mapping->is_constant ? 0 : PROT_WRITE),
                          mapping->is_constant ? MAP_PRIVATE : MAP_SHARED, mapping->descriptor, 0);
    mapping->cause = mapping->start == MAP_FAILED ? errno : 0;
    if (mapping->cause)
        return;
    close(mapping->descriptor);
    if (mapping->gpu && !mapping->is_constant)
        mapping->gpu->add_region(mapping->gpu, mapping->start, mapping->bytes);
}

/* A failure to map is reported to the requests that use the region. */
gpud_status mappings_add(const struct worker_device *device, const Gpud__AddRegion *region,
                         int descriptor, struct error *error) {
    struct mapping *mapping = malloc(sizeof *mapping);
    if (mapping)
        *mapping = (struct mapping){
            region->region,           NULL,           region->bytes, device->gpu, region->constant,
            .descriptor = descriptor, .references = 1};
    if (!mapping || !tsearch(mapping, &mappings, compare_ids)) {
        free(mapping);
        close(descriptor);
        return fail_no_memory(error);
    }
    map(mapping);
    return GPUD_OK;
}

/* The plans stay, for the next client that brings the same bytes. */
void mappings_drop(const struct worker_device *device, uint64_t id) {
    struct mapping *mapping = find(id);
    if (mapping)
        drop(device->backend, mapping, true);
}

/* A tree's root points to its key. */
void mappings_drop_all(const struct worker_device *device) {
    while (mappings)
        drop(device->backend, *(struct mapping **)mappings, false);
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
    if (view->offset > mapping->bytes || value->bytes > mapping->bytes - view->offset)
        return fail(error, GPUD_INVALID,
                    "a tensor of %zu bytes at offset %" PRIu64 " does not fit its region of %zu",
                    value->bytes, view->offset, mapping->bytes);
    if (mapping->is_constant && value->role != VALUE_INPUT)
        return fail(error, GPUD_INVALID, "an output is in a constant, which is read-only");
    value->tensor.data = mapping->start + view->offset;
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
    if (!mapping->original && value->bytes == mapping->bytes) {
        uint64_t start = monotonic_ns();
        find_original(mapping);
        spent = monotonic_ns() - start;
    }
    if (mapping->original) {
        value->tensor.data =
            mapping->original->start + ((char *)value->tensor.data - mapping->start);
        value->constant_id = mapping->original->id;
    }
    return spent;
}
