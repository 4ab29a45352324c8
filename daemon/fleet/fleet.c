#include "daemon/fleet/fleet.h"

#include "daemon/common/options.h"
#include "daemon/fleet/gpus.h"
#include "daemon/fleet/search.h"

_Static_assert(FIRST_GPU_SLOT + MAX_GPUS == MAX_DEVICES, "each GPU needs a slot");

static struct device cpu_device;
static struct selection selection;

gpud_status fleet_check_options(struct error *error) {
    return selection_parse(options.gpus, &selection, error);
}

size_t fleet_size(void) {
    return FIRST_GPU_SLOT + gpu_count;
}

struct device *fleet_device(size_t slot) {
    return slot == CPU_SLOT ? &cpu_device : &gpus[slot - FIRST_GPU_SLOT];
}

static int rank(const struct device *gpu) {
    static const int ranks[] = {
        [DEVICE_READY] = 3, [DEVICE_ASLEEP] = 2, [DEVICE_STARTING] = 1, [DEVICE_DRAINED] = 0};
    return ranks[gpu->state];
}

const struct device *fleet_best_gpu(void) {
    const struct device *best = &gpus[0];
    for (size_t slot = FIRST_GPU_SLOT + 1; slot < fleet_size(); slot++) {
        if (rank(fleet_device(slot)) > rank(best))
            best = fleet_device(slot);
    }
    return best;
}

struct gpu_speed fleet_gpu_speed(void) {
    struct gpu_speed worst = {0};
    for (size_t i = 0; i < gpu_count; i++) {
        struct gpu_speed speed = device_speed(&gpus[i]);
        if (speed.latency_ns > worst.latency_ns)
            worst.latency_ns = speed.latency_ns;
        uint64_t link = speed.link_bytes_per_second;
        if (link && (!worst.link_bytes_per_second || link < worst.link_bytes_per_second))
            worst.link_bytes_per_second = link;
    }
    return worst;
}

static struct process *start_cpu_worker(struct device *cpu, const struct process_events *handlers,
                                        struct error *error) {
    return process_start(cpu->timer.loop, "cpu", (char *[]){NULL}, handlers, cpu, error);
}

static void on_cpu_ready(struct device *cpu, envelope *message) {
    (void)cpu;
    envelope_free(message);
}

/* A passing shortage of memory or descriptors must not fail the work that is waiting. */
static void on_cpu_failure(struct device *cpu, const struct failure *failure) {
    enum { QUICK_RETRIES = 3, QUICK_RETRY_MS = 25 };
    if (failure->kind != FAILURE_TIMEOUT && cpu->failed_starts <= QUICK_RETRIES) {
        device_launch(cpu, QUICK_RETRY_MS << cpu->failed_starts);
        return;
    }
    struct diagnosis diagnosis = diagnose_worker(failure);
    device_launch(cpu, device_backoff_ms(cpu->failed_starts > QUICK_RETRIES
                                             ? cpu->failed_starts - QUICK_RETRIES
                                             : 1));
    device_set_state(cpu, DEVICE_UNAVAILABLE, &diagnosis);
}

void fleet_start(uv_loop_t *loop, const struct device_events *events) {
    static const struct device_supervisor supervisor = {start_cpu_worker, NULL, on_cpu_ready,
                                                        on_cpu_failure};
    device_init(&cpu_device, loop, CPU_SLOT, &supervisor, events);
    search_init(loop, FIRST_GPU_SLOT, &selection, events);
    if (options.command == COMMAND_SERVE)
        device_launch(&cpu_device, 0);
    search_start();
    for (size_t slot = FIRST_GPU_SLOT + 1; slot < fleet_size(); slot++)
        events->change(fleet_device(slot));
}

void fleet_stop(void) {
    device_close(&cpu_device);
    search_close();
}

void fleet_drain(void) {
    search_drain();
}

void fleet_resume(void) {
    search_start();
}

bool fleet_holds_gpu(void) {
    return search_has_processes();
}
