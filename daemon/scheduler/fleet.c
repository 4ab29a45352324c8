#include "scheduler/fleet.h"

#include "base/log.h"
#include "base/options.h"
#include "cuda/gpu.h"
#include "scheduler/selection.h"

static struct device devices[MAX_DEVICES];
static size_t device_count;
static struct selection selection;
static envelope *cpu_news;

gpud_status fleet_check_options(struct error *error) {
    return selection_parse(options.gpus, &selection, error);
}

size_t fleet_size(void) {
    return device_count;
}

struct device *fleet_device(size_t slot) {
    return &devices[slot];
}

static int rank(const struct device *gpu) {
    static const int ranks[] = {
        [DEVICE_READY] = 3, [DEVICE_ASLEEP] = 2, [DEVICE_STARTING] = 1, [DEVICE_DRAINED] = 0};
    return ranks[gpu->state];
}

const struct device *fleet_best_gpu(void) {
    const struct device *best = &devices[FIRST_GPU_SLOT];
    for (size_t slot = FIRST_GPU_SLOT + 1; slot < device_count; slot++) {
        if (rank(&devices[slot]) > rank(best))
            best = &devices[slot];
    }
    return best;
}

size_t fleet_pack_problems(char ***problems) {
    *problems = cpu_news ? cpu_news->worker_news->pack_problems : NULL;
    return cpu_news ? cpu_news->worker_news->n_pack_problems : 0;
}

static void on_ready(struct device *device, envelope *message) {
    if (device->kind == DEVICE_GPU) {
        device->index = 0;
        envelope_free(message);
        return;
    }
    for (size_t i = 0; i < message->worker_news->n_pack_problems; i++)
        log_line("%s", message->worker_news->pack_problems[i]);
    envelope_free(cpu_news);
    cpu_news = message;
}

static void on_failure(struct device *device, const char *cause, const char *fix) {
    if (device->kind == DEVICE_CPU || gpu_coverage)
        device_launch(device, device_backoff_ms(device->failed_starts));
    device_set_state(device, DEVICE_UNAVAILABLE, cause, fix);
}

static void start_gpu(void) {
    struct device *gpu = &devices[FIRST_GPU_SLOT];
    if (!selection.is_all && selection.count == 0) {
        device_set_state(gpu, DEVICE_UNAVAILABLE, "GPUD_GPUS is none", "unset it to use a GPU");
        return;
    }
    device_launch(gpu, 0);
    device_set_state(gpu, DEVICE_STARTING, "", "");
}

void fleet_start(uv_loop_t *loop, const struct device_events *events) {
    static const struct device_keeper keeper = {on_ready, on_failure};
    for (; device_count <= FIRST_GPU_SLOT; device_count++)
        device_init(&devices[device_count], loop, device_count, &keeper, events);
    device_launch(&devices[CPU_SLOT], 0);
    start_gpu();
}

void fleet_stop(void) {
    for (size_t slot = 0; slot < device_count; slot++)
        device_close(&devices[slot]);
    envelope_free(cpu_news);
    cpu_news = NULL;
}

void fleet_drain(void) {
    device_halt(&devices[FIRST_GPU_SLOT]);
    device_set_state(&devices[FIRST_GPU_SLOT], DEVICE_DRAINED,
                     "the GPUs were drained, and stay so until `gpudctl resume`",
                     "run `gpudctl resume`");
}

void fleet_resume(void) {
    if (devices[FIRST_GPU_SLOT].state == DEVICE_DRAINED)
        start_gpu();
}

bool fleet_holds_gpu(void) {
    for (size_t slot = FIRST_GPU_SLOT; slot < device_count; slot++) {
        if (devices[slot].worker || devices[slot].stuck_workers)
            return true;
    }
    return false;
}
