/* The GPUs that the daemon may use: a device for each, and how a worker is told which is its own.
 */
#ifndef GPUD_FLEET_GPUS_H
#define GPUD_FLEET_GPUS_H

#include "daemon/fleet/device.h"
#include "daemon/fleet/selection.h"

/* The first `gpu_count` are in use, and there is always at least one. */
extern struct device gpus[MAX_GPUS];
extern size_t gpu_count;

/* Makes a device for each GPU that the selection names, from `first_slot` on. Borrows the rest. */
void gpus_init(uv_loop_t *loop, size_t first_slot, const struct selection *chosen,
               const struct device_supervisor *supervisor, const struct device_events *events);

/* If all GPUs are selected, adds devices until there are as many as the driver has listed. */
void gpus_grow(size_t listed);

struct process *gpu_start_worker(struct device *gpu, const struct library *library,
                                 const struct process_events *handlers, struct error *error);

/* Records which GPU a starting worker has opened. Fails the device if another has that GPU. */
void gpu_set_identity(struct device *gpu, const Gpud__WorkerStatus *update);

void gpus_set_state(enum device_state state, const struct diagnosis *diagnosis);

#endif
