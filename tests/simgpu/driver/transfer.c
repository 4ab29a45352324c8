// Device memory, pinned host memory, and the copies between them.
#include "driver/driver.h"
#include "machine/memory.h"
#include "settings.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct pin {
    struct handle handle;
    uint8_t *start;
    size_t size;
    bool is_ours; // from cuMemHostAlloc
    bool is_read_only;
};

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
    DRIVER_CALL(NEEDS_CONTEXT);
    int device = call.context->device;
    if (!dptr || bytesize == 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (bytesize > settings.memory - memory_in_use(device))
        return CUDA_ERROR_OUT_OF_MEMORY;
    const struct allocation *allocation = memory_allocate(device, bytesize, USE_BUFFER);
    if (!allocation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    counters.allocations++;
    *dptr = allocation->address;
    return CUDA_SUCCESS;
}

// The header promises no wait here, so work that still needs the memory will find it freed.
CUresult cuMemFree(CUdeviceptr dptr) {
    DRIVER_CALL(NEEDS_CONTEXT);
    struct allocation *allocation = memory_find(dptr);
    if (!allocation || allocation->address != dptr || allocation->use != USE_BUFFER)
        return CUDA_ERROR_INVALID_VALUE;
    if (allocation->is_freed)
        return context_fail(call.context,
                            report_finding(FINDING_FREED,
                                           "an allocation of %" PRIu64 " bytes is freed twice",
                                           allocation->region.size));
    memory_free(allocation);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!free || !total)
        return CUDA_ERROR_INVALID_VALUE;
    *total = settings.memory;
    *free = settings.memory - memory_in_use(call.context->device);
    return CUDA_SUCCESS;
}

static struct pin *overlapping_pin(const void *host, size_t size) {
    for (struct handle *handle = handle_first(HANDLE_PIN); handle; handle = handle->next) {
        struct pin *pin = (struct pin *)handle;
        if ((uintptr_t)host < (uintptr_t)pin->start + pin->size &&
            (uintptr_t)pin->start < (uintptr_t)host + size)
            return pin;
    }
    return NULL;
}

static void add_pin(CUcontext context, struct pin range) {
    struct pin *pin = allocate_zeroed(1, sizeof *pin);
    *pin = range;
    handle_add(HANDLE_PIN, &pin->handle, context);
    counters.pins++;
}

void pin_destroy(struct handle *handle) {
    struct pin *pin = (struct pin *)handle;
    handle_remove(HANDLE_PIN, handle);
    if (pin->is_ours)
        munmap(pin->start, pin->size);
    free(pin);
}

static bool is_mapped(uint8_t *start, size_t size) {
    size_t lead = (uintptr_t)start % (size_t)getpagesize();
    return msync(start - lead, lead + size, MS_ASYNC) == 0;
}

static CUresult unpin(CUcontext context, const void *start, bool is_ours, CUresult if_absent) {
    struct pin *pin = overlapping_pin(start, 1);
    if (!pin || pin->start != start || pin->is_ours != is_ours)
        return if_absent;
    if (streams_use(pin))
        return context_fail(
            context, report_finding(FINDING_FREED,
                                    "%zu pinned bytes are given up while a copy still needs them",
                                    pin->size));
    if (!is_mapped(pin->start, pin->size))
        return context_fail(
            context, report_finding(FINDING_FREED, "%zu bytes were unmapped while they were pinned",
                                    pin->size));
    pin_destroy(&pin->handle);
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned int Flags) {
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!pp || bytesize == 0 ||
        Flags &
            ~(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED))
        return CUDA_ERROR_INVALID_VALUE;
    void *start = mmap(NULL, bytesize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    add_pin(call.context, (struct pin){.start = start, .size = bytesize, .is_ours = true});
    *pp = start;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *p) {
    DRIVER_CALL(NEEDS_CONTEXT);
    return unpin(call.context, p, true, CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned int Flags) {
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!p || bytesize == 0 || !is_mapped(p, bytesize) ||
        Flags & ~(CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP |
                  CU_MEMHOSTREGISTER_READ_ONLY))
        return CUDA_ERROR_INVALID_VALUE;
    if (overlapping_pin(p, bytesize))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    add_pin(call.context, (struct pin){.start = p,
                                       .size = bytesize,
                                       .is_read_only = Flags & CU_MEMHOSTREGISTER_READ_ONLY});
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *p) {
    DRIVER_CALL(NEEDS_CONTEXT);
    return unpin(call.context, p, false, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

struct span {
    uint8_t *data, *defined;
};

// Work is checked when it runs, since its memory may have been freed after it was queued.
static CUresult find_span(CUcontext context, CUdeviceptr address, size_t size, const char *access,
                          struct span *span) {
    const struct allocation *allocation = memory_find(address);
    if (!memory_holds(allocation, context->device, address, size))
        return memory_report_bad_range(context->device, address, size, access);
    uint64_t offset = address - allocation->address;
    *span = (struct span){allocation->region.data + offset, allocation->region.defined + offset};
    return CUDA_SUCCESS;
}

static CUresult run_upload(const struct work *work, CUcontext context) {
    const struct transfer *copy = &work->transfer;
    struct span to = {0};
    CUresult status = find_span(context, copy->to, copy->size, "upload", &to);
    if (to.data) {
        memcpy(to.data, copy->host, copy->size);
        memset(to.defined, 0xff, copy->size);
    }
    return status;
}

static CUresult run_download(const struct work *work, CUcontext context) {
    const struct transfer *copy = &work->transfer;
    struct span from = {0};
    CUresult status = find_span(context, copy->from, copy->size, "download", &from);
    if (!from.data)
        return status;
    // Comparing the bytes with their neighbours tells quickly that all equal the first.
    if (from.defined[0] != 0xff || memcmp(from.defined, from.defined + 1, copy->size - 1) != 0) {
        size_t first = 0;
        while (from.defined[first] == 0xff)
            first++;
        return report_finding(FINDING_UNINITIALISED,
                              "download of %zu bytes, of which nothing has written byte %zu",
                              copy->size, first);
    }
    memcpy(copy->host, from.data, copy->size);
    return CUDA_SUCCESS;
}

static CUresult run_copy(const struct work *work, CUcontext context) {
    const struct transfer *copy = &work->transfer;
    struct span from = {0}, to = {0};
    CUresult status = find_span(context, copy->from, copy->size, "copy", &from);
    if (from.data)
        status = find_span(context, copy->to, copy->size, "copy", &to);
    if (!to.data)
        return status;
    if (copy->to < copy->from + copy->size && copy->from < copy->to + copy->size)
        return report_finding(FINDING_GLOBAL_RACE, "copy of %zu bytes between ranges that overlap",
                              copy->size);
    memcpy(to.data, from.data, copy->size);
    memcpy(to.defined, from.defined, copy->size);
    return CUDA_SUCCESS;
}

static CUresult run_fill(const struct work *work, CUcontext context) {
    const struct transfer *fill = &work->transfer;
    struct span to = {0};
    CUresult status = find_span(context, fill->to, fill->size, "memset", &to);
    if (!to.data)
        return status;
    for (size_t i = 0; i < fill->size; i++)
        to.data[i] = fill->pattern >> i % 4 * 8;
    memset(to.defined, 0xff, fill->size);
    return CUDA_SUCCESS;
}

// A range must be pinned wholly, by one call, or not at all.
static bool is_usable_host_range(const struct pin *pin, const void *host, size_t size) {
    if (!host || memory_find((uintptr_t)host))
        return false;
    return !pin ||
           (size <= pin->size && (uintptr_t)host - (uintptr_t)pin->start <= pin->size - size);
}

// The API says only that a copy with pageable memory "might be synchronous", so that memory too is
// touched as late as the rules allow.
static void enqueue_host_copy(CUstream stream, CUresult (*run)(const struct work *, CUcontext),
                              const struct pin *pin, struct transfer copy) {
    counters.pageable_copies += !pin;
    stream_enqueue(
        stream, (struct work){.run = run, .uses = pin, .kind = WORK_HOST_COPY, .transfer = copy});
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream) {
    DRIVER_CALL(NEEDS_CONTEXT);
    CUstream stream = stream_resolve(call.context, hStream);
    if (!stream || ByteCount == 0)
        return stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
    const struct pin *pin = overlapping_pin(srcHost, ByteCount);
    if (!is_usable_host_range(pin, srcHost, ByteCount))
        return CUDA_ERROR_INVALID_VALUE;
    enqueue_host_copy(
        stream, run_upload, pin,
        (struct transfer){.to = dstDevice, .host = (void *)srcHost, .size = ByteCount});
    counters.uploads++;
    counters.upload_bytes += ByteCount;
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
    DRIVER_CALL(NEEDS_CONTEXT);
    CUstream stream = stream_resolve(call.context, hStream);
    if (!stream || ByteCount == 0)
        return stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
    const struct pin *pin = overlapping_pin(dstHost, ByteCount);
    if (!is_usable_host_range(pin, dstHost, ByteCount) || (pin && pin->is_read_only))
        return CUDA_ERROR_INVALID_VALUE;
    enqueue_host_copy(stream, run_download, pin,
                      (struct transfer){.from = srcDevice, .host = dstHost, .size = ByteCount});
    counters.downloads++;
    counters.download_bytes += ByteCount;
    return CUDA_SUCCESS;
}

static CUresult enqueue_on_device(CUcontext context, CUstream handle, struct work work,
                                  uint64_t *counter) {
    CUstream stream = stream_resolve(context, handle);
    if (!stream)
        return CUDA_ERROR_INVALID_HANDLE;
    if (work.transfer.size > 0) {
        stream_enqueue(stream, work);
        ++*counter;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
    DRIVER_CALL(NEEDS_CONTEXT);
    struct work work = {.run = run_copy, .transfer = {dstDevice, srcDevice, .size = ByteCount}};
    return enqueue_on_device(call.context, hStream, work, &counters.device_copies);
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
    DRIVER_CALL(NEEDS_CONTEXT);
    struct work work = {.run = run_fill,
                        .transfer = {dstDevice, .size = N, .pattern = uc * 0x01010101u}};
    return enqueue_on_device(call.context, hStream, work, &counters.memsets);
}

CUresult cuMemsetD32Async(CUdeviceptr dstDevice, unsigned int ui, size_t N, CUstream hStream) {
    DRIVER_CALL(NEEDS_CONTEXT);
    if (dstDevice % 4 != 0 || N > SIZE_MAX / 4)
        return CUDA_ERROR_INVALID_VALUE;
    struct work work = {.run = run_fill, .transfer = {dstDevice, .size = 4 * N, .pattern = ui}};
    return enqueue_on_device(call.context, hStream, work, &counters.memsets);
}
