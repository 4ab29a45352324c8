/* Copies between the host and the device.
 *
 * The driver is only ever given pinned memory. With any other, it promises neither that an
 * asynchronous copy returns at once nor that it has finished with the memory when it does. So other
 * memory goes through a ring of pinned slots: the CPU fills or empties one while the next moves. */
#ifndef GPUD_CUDA_COPIES_H
#define GPUD_CUDA_COPIES_H

#include "daemon/cuda/driver.h"

struct gpu;

enum { RING_SLOTS = 4, RING_SLOT_BYTES = 2 << 20 };

struct ring_slot {
    char *memory;
    CUevent event;   /* Follows the slot's last copy. */
    CUstream stream; /* Of the uploads that are in it. */
    size_t used_bytes;
};

struct ring {
    struct ring_slot slots[RING_SLOTS];
    size_t current;
};

/* These queue a copy. The host memory is pinned, and stays as it is until the copy is over. */
gpud_status copy_pinned_up(struct gpu *gpu, void *device, const void *host, size_t bytes,
                           CUstream stream, struct error *error);
gpud_status copy_pinned_down(struct gpu *gpu, void *host, const void *device, size_t bytes,
                             CUstream stream, struct error *error);

/* Queues an upload of any memory, which may be reused on return. */
gpud_status copy_up(struct gpu *gpu, void *device, const void *host, size_t bytes, CUstream stream,
                    struct error *error);

/* Downloads to any memory, and waits. Nothing reaches `host` if earlier work on the stream fails:
 * device memory may then still hold another client's bytes. */
gpud_status copy_down(struct gpu *gpu, void *host, const void *device, size_t bytes,
                      CUstream stream, struct error *error);

#endif
