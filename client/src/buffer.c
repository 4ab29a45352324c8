#include "buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/machine.h"
#include "kernels/common/tensor.h"
#include "kernels/runtime/backend.h"
#include "room.h"

/* The library lives within a limit of 1,024 descriptors, and leaves most to the application. */
enum { MAX_SHARED_CONSTANTS = 256 };

static void *buffers; /* A search tree. */
static atomic_size_t buffer_count;
static atomic_size_t shared_constants;

/* Ranges that overlap are equal, so that any address inside a buffer finds it. */
static int compare_ranges(const void *left, const void *right) {
    const struct buffer *a = left, *b = right;
    if ((uintptr_t)a->start + a->bytes <= (uintptr_t)b->start)
        return -1;
    return (uintptr_t)b->start + b->bytes <= (uintptr_t)a->start;
}

static struct buffer *find(const void *address) {
    struct buffer **found = tfind(&(struct buffer){(char *)address, 1}, &buffers, compare_ranges);
    return found ? *found : NULL;
}

struct buffer *buffer_retain(const void *start, size_t bytes) {
    if (buffer_count == 0)
        return NULL;
    library_lock();
    struct buffer *buffer = find(start);
    if (buffer && bytes > (size_t)(buffer->start + buffer->bytes - (const char *)start))
        buffer = NULL;
    if (buffer)
        buffer->references++;
    library_unlock();
    return buffer;
}

static void destroy(struct buffer *buffer) {
    if (buffer->block) {
        pool_give_back(buffer->block);
    } else {
        const struct backend *cpu = cpu_backend(&(struct error){0});
        if (cpu)
            plan_cache_release_constant(cpu->plans, buffer->own_region.id, false);
        shared_constants -= buffer->own_region.descriptor >= 0;
        region_close(&buffer->own_region);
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
        return buffer->block->is_tainted ? NULL : buffer->block->region;
    return buffer->own_region.descriptor >= 0 ? &buffer->own_region : NULL;
}

bool buffer_has_pages_to_itself(const struct buffer *buffer, const void *start, size_t bytes) {
    size_t page = (size_t)getpagesize();
    return (uintptr_t)start % page == 0 &&
           (bytes % page == 0 || (const char *)start + bytes == buffer->start + buffer->bytes);
}

bool buffer_cut_off(struct buffer *buffer, void *start, size_t bytes) {
    buffer->block->is_tainted = true;
    return mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                0) != MAP_FAILED;
}

/* Gives the caller the first reference; destroys the buffer if that fails. */
static gpud_status enrol(struct buffer *buffer, struct error *error) {
    if (!tsearch(buffer, &buffers, compare_ranges)) {
        destroy(buffer);
        return fail_no_memory(error);
    }
    buffer->references = 1;
    buffer_count++;
    return GPUD_OK;
}

gpud_status gpud_alloc(size_t bytes, void **data) {
    struct error *error = thread_error();
    if (!data)
        return refuse_null(__func__, "data");
    *data = NULL;
    struct buffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer)
        return fail_no_memory(error);
    library_lock();
    uint64_t limit = rooms_least_mapped_bytes();
    struct block *block = pool_take(POOL_BUFFERS, bytes, bytes > limit ? UINT64_MAX : limit, error);
    if (block) {
        *buffer = (struct buffer){block->start, bytes ? bytes : 1, .block = block};
        *data = enrol(buffer, error) ? NULL : block->start;
    } else {
        free(buffer);
    }
    library_unlock();
    return *data ? GPUD_OK : error->status;
}

static bool write_all(int descriptor, const char *data, size_t bytes) {
    while (bytes > 0) {
        ssize_t count = write(descriptor, data, bytes);
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            return false;
        data += count;
        bytes -= (size_t)count;
    }
    return true;
}

static bool map_shared_constant(struct region *region, const void *data) {
    const int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL;
    struct error ignored;
    int descriptor = region_descriptor("gpud-constant", &ignored);
    if (descriptor < 0)
        return false;
    /* Older kernels refuse even a read-only shared mapping of a write-sealed file. */
    if (write_all(descriptor, data, region->bytes) && fcntl(descriptor, F_ADD_SEALS, seals) == 0)
        region->start = mmap(NULL, region->bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (region->start == MAP_FAILED) {
        close(descriptor);
        return false;
    }
    region->descriptor = descriptor;
    return true;
}

/* Without a descriptor to spare, a constant is private and travels like ordinary memory. */
static bool map_constant(struct region *region, const void *data, size_t bytes) {
    *region = (struct region){0, -1, true, MAP_FAILED, bytes ? bytes : 1};
    if (shared_constants++ < MAX_SHARED_CONSTANTS && bytes && map_shared_constant(region, data))
        return true;
    shared_constants--;
    region->start =
        mmap(NULL, region->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (region->start == MAP_FAILED)
        return false;
    if (bytes)
        memcpy(region->start, data, bytes);
    mprotect(region->start, region->bytes, PROT_READ);
    return true;
}

gpud_status gpud_constant(const gpud_tensor *source, gpud_tensor *constant) {
    struct error *error = thread_error();
    if (!source || !constant)
        return refuse_null(__func__, source ? "constant" : "source");
    if (tensor_check(source, "the constant", error))
        return error->status;
    size_t bytes = gpud_tensor_bytes(source);
    if (bytes && !source->data)
        return refuse_null(__func__, "source->data");
    if (machine_check_memory(bytes, "the constant", error))
        return error->status;

    struct buffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer || !map_constant(&buffer->own_region, source->data, bytes)) {
        free(buffer);
        return fail(error, GPUD_NO_MEMORY, "out of memory: cannot keep a constant of %zu bytes",
                    bytes);
    }
    char *start = buffer->start = buffer->own_region.start;
    buffer->bytes = buffer->own_region.bytes;
    library_lock();
    buffer->own_region.id = region_next_id();
    gpud_status status = enrol(buffer, error);
    library_unlock();
    if (!status) {
        tensor_copy_layout(constant, source);
        constant->data = start;
    }
    return status;
}

void gpud_free(void *data) {
    struct buffer *buffer = NULL;
    if (data && buffer_count > 0) {
        library_lock();
        if ((buffer = find(data)))
            buffer_release(buffer);
        library_unlock();
    }
    if (!buffer)
        host_free(data);
}
