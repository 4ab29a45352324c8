/* The driver allocates slabs, which are kept while they are used now and then. Small blocks share
 * slabs of one size, so a changing mix of requests needs no new one. A large block has a slab to
 * itself, so that no small one that lives long holds it. */
#include "daemon/cuda/pool.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/cuda/device.h"

enum {
    DEVICE_ALIGNMENT = 256,
    SHARED_SLAB_BYTES = 32 << 20,
    LEAST_SHARED_SLABS = 16,
    SIZES_PER_DOUBLING = 8
};

struct block {
    struct list link;
    CUdeviceptr start, end;
};

struct slab {
    struct list link;
    CUdeviceptr start;
    size_t bytes;
    enum pool_use use;
    bool is_shared;
    uint64_t idle_since; /* When it was first seen empty, or 0. */
    struct list blocks;  /* Those in use, by address. */
};

static size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

static size_t shared_slab_bytes(const struct gpu *gpu) {
    size_t most = gpu->executor.limits.memory_bytes / LEAST_SHARED_SLABS;
    return most < SHARED_SLAB_BYTES ? most : SHARED_SLAB_BYTES;
}

static bool is_small(const struct gpu *gpu, size_t bytes) {
    return gpu->executor.limits.is_pooled && bytes <= shared_slab_bytes(gpu) / 4;
}

/* With bytes to spare, so that a slightly larger block fits later. */
static size_t padded_slab_bytes(const struct gpu *gpu, size_t bytes) {
    if (is_small(gpu, bytes))
        return shared_slab_bytes(gpu);
    size_t unit = DEVICE_ALIGNMENT;
    while (bytes / unit >= 2 * (size_t)SIZES_PER_DOUBLING)
        unit *= 2;
    return round_up(bytes, unit);
}

/* Puts the block in the first gap that holds it. */
static bool place(struct slab *slab, struct block *block, size_t bytes) {
    CUdeviceptr start = slab->start;
    for (struct list *link = slab->blocks.next;; link = link->next) {
        bool is_last = link == &slab->blocks;
        CUdeviceptr end =
            is_last ? slab->start + slab->bytes : LIST_ITEM(link, struct block, link)->start;
        if (start + bytes <= end) {
            *block = (struct block){.start = start, .end = start + bytes};
            list_insert_before(link, &block->link);
            slab->idle_since = 0;
            return true;
        }
        if (is_last)
            return false;
        start = round_up(LIST_ITEM(link, struct block, link)->end, DEVICE_ALIGNMENT);
    }
}

static bool reuse(struct gpu *gpu, enum pool_use use, struct block *block, size_t bytes) {
    bool shares = is_small(gpu, bytes);
    struct slab *best = NULL;
    LIST_FOR_EACH (link, &gpu->slabs) {
        struct slab *slab = LIST_ITEM(link, struct slab, link);
        if (slab->use != use || slab->bytes < bytes)
            continue;
        if (slab->is_shared) {
            if (shares && place(slab, block, bytes))
                return true;
        } else if (list_is_empty(&slab->blocks) && slab->bytes / 2 <= bytes &&
                   (!best || slab->bytes < best->bytes)) {
            best = slab;
        }
    }
    return best && place(best, block, bytes);
}

/* A client hears this only of a request that would not fit by itself. */
static void refuse(const struct gpu *gpu, uint64_t needed, struct error *error) {
    fail(error, GPUD_TOO_LARGE,
         "the request needs at least %" PRIu64
         " bytes of the GPU's memory, and the limit is %" PRIu64
         " (--max-device-memory); trying again will not help",
         needed, gpu->executor.limits.memory_bytes);
}

static struct slab *add_slab(struct gpu *gpu, size_t bytes, struct error *error) {
    uint64_t *held = &gpu->executor.usage.memory_bytes;
    if (bytes > gpu->executor.limits.memory_bytes - *held) {
        refuse(gpu, *held + bytes, error);
        return NULL;
    }
    struct slab *slab = calloc(1, sizeof *slab);
    if (!slab) {
        fail_no_memory(error);
        return NULL;
    }
    if (gpu_check(gpu, gpu->driver.alloc(&slab->start, bytes), "cuMemAlloc", error)) {
        free(slab);
        return NULL;
    }
    *held += slab->bytes = bytes;
    list_init(&slab->blocks);
    list_append(&gpu->slabs, &slab->link);
    return slab;
}

static bool grow(struct gpu *gpu, enum pool_use use, struct block *block, size_t bytes,
                 size_t slab_bytes, struct error *error) {
    struct slab *slab = add_slab(gpu, slab_bytes, error);
    if (!slab)
        return false;
    slab->use = use;
    slab->is_shared = is_small(gpu, bytes) && slab_bytes > bytes;
    return place(slab, block, bytes);
}

/* Gives up the padding, then idle slabs, and only then the plans and constants. */
static bool allocate_block(struct gpu *gpu, enum pool_use use, struct block *block, size_t bytes,
                           struct error *error) {
    if (reuse(gpu, use, block, bytes) ||
        grow(gpu, use, block, bytes,
             gpu->executor.limits.is_pooled ? padded_slab_bytes(gpu, bytes) : bytes, error))
        return true;
    if (error->status == GPUD_FAILED)
        return false;
    pool_trim(gpu);
    if (grow(gpu, use, block, bytes, bytes, error))
        return true;
    gpu_drop_caches(gpu);
    pool_trim(gpu);
    return reuse(gpu, use, block, bytes) || grow(gpu, use, block, bytes, bytes, error);
}

/* At least what is on the device at once. Two constants may be one, so only the largest counts. */
static double operand_bytes(const struct program *program, const struct step *step) {
    double plain = 0, constant = 0;
    for (uint32_t i = 0; i < step->input_count; i++) {
        const struct value *value = program->values[step->inputs[i]];
        if (value->constant_id && (double)value->bytes > constant)
            constant = (double)value->bytes;
        else if (!value->constant_id && !memchr(step->inputs, step->inputs[i], i))
            plain += (double)value->bytes;
    }
    for (uint32_t i = 0; i < step->output_count; i++)
        plain += (double)program->values[step->first_output + i]->bytes;
    return plain + constant;
}

gpud_status pool_check_size(const struct gpu *gpu, const struct program *program,
                            struct error *error) {
    for (uint32_t s = 0; s < program->step_count; s++) {
        double bytes = operand_bytes(program, program->steps[s]);
        if (bytes > (double)gpu->executor.limits.memory_bytes) {
            refuse(gpu, bytes < 0x1p63 ? (uint64_t)bytes : 1ull << 63, error);
            return error->status;
        }
    }
    return GPUD_OK;
}

void *pool_take(struct gpu *gpu, enum pool_use use, size_t bytes, struct error *error) {
    if (bytes > gpu->executor.limits.memory_bytes) {
        refuse(gpu, bytes, error);
        return NULL;
    }
    struct error cause; /* An attempt that fails before one succeeds must leave no trace. */
    struct block *block = malloc(sizeof *block);
    if (!block)
        fail_no_memory(&cause);
    else if (allocate_block(gpu, use, block, bytes, &cause))
        return (void *)(uintptr_t)block->start;
    free(block);
    *error = cause;
    return NULL;
}

void pool_give_back(struct gpu *gpu, void *memory) {
    CUdeviceptr start = (uintptr_t)memory;
    if (!memory)
        return;
    LIST_FOR_EACH (slab_link, &gpu->slabs) {
        struct slab *slab = LIST_ITEM(slab_link, struct slab, link);
        if (start - slab->start >= slab->bytes)
            continue;
        LIST_FOR_EACH (link, &slab->blocks) {
            struct block *block = LIST_ITEM(link, struct block, link);
            if (block->start == start) {
                list_remove(link);
                free(block);
                break;
            }
        }
    }
    if (!gpu->executor.limits.is_pooled)
        pool_trim(gpu);
}

/* Nobody hears of a failure here, so any counts as a fault. cuMemFree promises no wait. */
static void free_slab(struct gpu *gpu, struct slab *slab) {
    struct error error;
    if (!gpu_wait_for_compute(gpu, &error))
        gpu_require(gpu, gpu->driver.release(slab->start), "cuMemFree", &error);
    gpu->executor.usage.memory_bytes -= slab->bytes;
    list_remove(&slab->link);
    free(slab);
}

void pool_trim(struct gpu *gpu) {
    LIST_FOR_EACH (link, &gpu->slabs) {
        struct slab *slab = LIST_ITEM(link, struct slab, link);
        if (list_is_empty(&slab->blocks))
            free_slab(gpu, slab);
    }
}

int pool_trim_idle(struct executor *executor) {
    struct gpu *gpu = (struct gpu *)executor;
    bool has_shared[POOL_USES] = {false};
    int soonest = -1;
    LIST_FOR_EACH (link, &gpu->slabs) {
        struct slab *slab = LIST_ITEM(link, struct slab, link);
        /* The first shared one for each use stays, so that small requests never allocate. */
        bool stays = slab->is_shared && !has_shared[slab->use];
        has_shared[slab->use] |= slab->is_shared;
        if (stays || !list_is_empty(&slab->blocks))
            continue;
        uint64_t now = monotonic_ns();
        if (slab->idle_since == 0)
            slab->idle_since = now;
        int64_t left = gpu->executor.limits.idle_ms - (int64_t)(now - slab->idle_since) / 1000000;
        if (left <= 0)
            free_slab(gpu, slab);
        else if (soonest < 0 || left < soonest)
            soonest = (int)left;
    }
    return soonest;
}
