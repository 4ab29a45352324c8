#include "daemon/fleet/gpus.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define set_text(member, ...) text_format(member, sizeof(member), __VA_ARGS__)

struct device gpus[MAX_GPUS];
size_t gpu_count;

static const struct selection *selection;

static void name_new_gpu(void) {
    struct device *gpu = &gpus[gpu_count];
    if (selection->count)
        set_text(gpu->name, "gpu %s", selection->choices[gpu_count]);
    else if (gpu_count)
        set_text(gpu->name, "gpu %zu", gpu_count);
    gpu_count++;
}

static void add_gpu(void) {
    device_init(&gpus[gpu_count], gpus[0].timer.loop, gpus[0].slot + gpu_count, gpus[0].supervisor,
                gpus[0].events);
    name_new_gpu();
}

void gpus_init(uv_loop_t *loop, size_t first_slot, const struct selection *chosen,
               const struct device_supervisor *supervisor, const struct device_events *events) {
    selection = chosen;
    device_init(&gpus[0], loop, first_slot, supervisor, events);
    name_new_gpu();
    while (gpu_count < selection->count)
        add_gpu();
}

void gpus_grow(size_t listed) {
    while (selection->is_all && gpu_count < listed && gpu_count < MAX_GPUS)
        add_gpu();
}

/* Once a worker has named its GPU, the next asks for it by UUID: indices shift when one is lost. */
struct process *gpu_start_worker(struct device *gpu, const struct library *library,
                                 const struct process_events *handlers, struct error *error) {
    char driver[32 + PATH_BYTES], choice[32 + CHOICE_BYTES];
    size_t i = (size_t)(gpu - gpus);
    snprintf(driver, sizeof driver, "GPUD_CUDA_DRIVER=%s", library->path);
    if (gpu->uuid[0] || !selection->is_all)
        set_text(choice, "GPUD_GPUS=%s", gpu->uuid[0] ? gpu->uuid : selection->choices[i]);
    else
        set_text(choice, "GPUD_GPUS=%zu", i);
    char *variables[] = {driver, choice, library_path_variable(library), NULL};
    if (!variables[2]) {
        fail_no_memory(error);
        return NULL;
    }
    struct process *worker = process_start(gpu->timer.loop, "gpu", variables, handlers, gpu, error);
    free(variables[2]);
    return worker;
}

void gpu_set_identity(struct device *gpu, const Gpud__WorkerStatus *update) {
    for (size_t i = 0; i < gpu_count; i++) {
        if (&gpus[i] == gpu || strcmp(gpus[i].uuid, update->uuid) != 0)
            continue;
        struct failure failure = {.step = STEP_CHOOSE};
        set_text(failure.words, "%s is selected twice", gpus[i].name);
        device_fail(gpu, &failure);
        return;
    }
    gpu->index = (int)update->index;
    set_text(gpu->uuid, "%s", update->uuid);
    set_text(gpu->name, "%s", update->name);
}

void gpus_set_state(enum device_state state, const struct diagnosis *diagnosis) {
    for (size_t i = 0; i < gpu_count; i++)
        device_set_state(&gpus[i], state, diagnosis);
}
