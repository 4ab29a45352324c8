/* The device's copies of clients' constants. */
#include <stdlib.h>

#include "daemon/cuda/device.h"

enum { MAX_CONSTANTS = 1024 };

struct constant {
    struct list link;
    uint64_t id, last_run;
    const void *host;
    size_t bytes;
    void *device;
};

static void drop_constant(struct gpu *gpu, struct constant *constant) {
    pool_give_back(gpu, constant->device);
    list_remove(&constant->link);
    gpu->constant_count--;
    gpu->executor.usage.constant_bytes -= constant->bytes;
    free(constant);
}

void *gpu_constant(struct gpu *gpu, const struct value *value, struct error *error) {
    struct backend *backend = &gpu->executor.backend;
    LIST_FOR_EACH (link, &gpu->constants) {
        struct constant *known = LIST_ITEM(link, struct constant, link);
        if (known->id == value->constant_id && known->host == value->tensor.data &&
            known->bytes == value->bytes) {
            known->last_run = gpu->run_number;
            list_remove(link);
            list_prepend(&gpu->constants, link);
            gpu->executor.usage.constant_hits++;
            return known->device;
        }
    }
    struct constant *constant = malloc(sizeof *constant);
    if (!constant) {
        fail_no_memory(error);
        return NULL;
    }
    void *device = backend->alloc(backend, value->bytes, error);
    if (!device || backend->write(backend, device, value->tensor.data, value->bytes, error)) {
        pool_give_back(gpu, device);
        free(constant);
        return NULL;
    }
    *constant = (struct constant){.id = value->constant_id,
                                  .last_run = gpu->run_number,
                                  .host = value->tensor.data,
                                  .bytes = value->bytes,
                                  .device = device};
    list_prepend(&gpu->constants, &constant->link);
    gpu->executor.usage.constant_misses++;
    gpu->executor.usage.constant_bytes += value->bytes;
    /* A run uses far fewer than the limit, so the oldest is not one of this run's. */
    if (++gpu->constant_count > MAX_CONSTANTS)
        drop_constant(gpu, LIST_ITEM(gpu->constants.previous, struct constant, link));
    return device;
}

void gpu_forget_constant(struct executor *executor, uint64_t constant_id) {
    struct gpu *gpu = (struct gpu *)executor;
    LIST_FOR_EACH (link, &gpu->constants) {
        struct constant *constant = LIST_ITEM(link, struct constant, link);
        if (constant->id == constant_id)
            drop_constant(gpu, constant);
    }
}

void gpu_drop_caches(struct gpu *gpu) {
    plan_cache_clear(&gpu->plans);
    LIST_FOR_EACH (link, &gpu->constants) {
        struct constant *constant = LIST_ITEM(link, struct constant, link);
        if (constant->last_run != gpu->run_number)
            drop_constant(gpu, constant);
    }
}
