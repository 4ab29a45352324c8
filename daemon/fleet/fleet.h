/* The daemon's devices: its CPU, and the GPUs that it finds and may use. */
#ifndef GPUD_FLEET_FLEET_H
#define GPUD_FLEET_FLEET_H

#include "daemon/fleet/device.h"

/* Slot 0 is the CPU. Slot 1 stands for the GPU even when there is none, and then says why. A slot
 * never goes away, and its device never moves. */
enum { CPU_SLOT = 0, FIRST_GPU_SLOT = 1, MAX_DEVICES = 64 };

/* Refuses an options.gpus that makes no sense. Call it before fleet_start(). */
gpud_status fleet_check_options(struct error *error);

/* Events may come before this returns. A slot that is added later begins with a `change`. */
void fleet_start(uv_loop_t *loop, const struct device_events *events);

/* Ends the workers within a bounded time, after which the fleet keeps the loop alive no more. No
 * device is READY afterwards, and no event follows. */
void fleet_stop(void);

size_t fleet_size(void);
struct device *fleet_device(size_t slot);

/* The GPU whose state is reported for all of them: one that is ready or asleep, else one that is
 * starting, else the first. */
const struct device *fleet_best_gpu(void);

/* The highest latency and the lowest link rate among the GPUs in service, since a request may go to
 * any of them. */
struct gpu_speed fleet_gpu_speed(void);

/* Ends every GPU worker, which must have no work, and starts none until fleet_resume(). A `change`
 * event follows as each is gone. Both may be called again. */
void fleet_drain(void);

/* Looks for the driver afresh, since it may have been replaced. Does nothing while a GPU works. */
void fleet_resume(void);

/* Whether any process of the daemon may still have the driver open. */
bool fleet_holds_gpu(void);

#endif
