#include "server/doctor.h"

#include "base/log.h"
#include "base/options.h"
#include "cuda/gpu.h"
#include "scheduler/fleet.h"

enum { EXIT_NO_GPU = 3 };

const char *doctor_gpu_code(void) {
    return gpu_coverage ? gpu_coverage : "none: built CPU-only, without the CUDA toolkit";
}

static void put_member(FILE *out, const char *name, const char *text) {
    fprintf(out, ", \"%s\": %s", name, *text ? "\"" : "null");
    for (const char *next = text; *next; next++)
        fprintf(out, "%s%c", *next == '"' || *next == '\\' ? "\\" : "", *next);
    fputs(*text ? "\"" : "", out);
}

static void put_line(FILE *out, const char *label, const char *text) {
    if (*text)
        fprintf(out, "%-9s %s\n", label, text);
}

static bool is_usable(const struct device *gpu) {
    return gpu->state == DEVICE_READY || gpu->state == DEVICE_ASLEEP;
}

void doctor_report(FILE *out, bool as_json) {
    const struct device *gpu = fleet_best_gpu();
    const char *socket = options.command == COMMAND_SERVE ? options.socket : "";
    char printable[MESSAGE_BYTES];
    text_copy(printable, sizeof printable, socket);
    if (as_json) {
        fprintf(out, "{\"usable\": %s", is_usable(gpu) ? "true" : "false");
        put_member(out, "state", device_state_name(gpu->state));
        put_member(out, "name", gpu->name);
        put_member(out, "details", is_usable(gpu) ? gpu->details : "");
        put_member(out, "driver", gpu->driver);
        put_member(out, "reason", gpu->cause);
        put_member(out, "fix", gpu->fix);
        put_member(out, "gpu_code", gpu_coverage ? gpu_coverage : "");
        put_member(out, "version", GPUD_VERSION);
        put_member(out, "socket", printable);
        fputs("}\n", out);
        return;
    }
    if (is_usable(gpu))
        fprintf(out, "A GPU is usable: %s, %s.\n", gpu->name, gpu->details);
    else if (gpu->state == DEVICE_STARTING)
        fputs("The GPU is still starting; ask again in a moment.\n", out);
    else
        fputs("No GPU is usable, so operators run on the CPU.\n", out);
    put_line(out, "Cause:", gpu->cause);
    put_line(out, "Fix:", gpu->fix);
    put_line(out, "Driver:", gpu->driver);
    put_line(out, "GPU code:", doctor_gpu_code());
    put_line(out, "Daemon:", printable);
}

static void ignore_answer(struct device *device, envelope *message) {
    (void)device;
    envelope_free(message);
}

static void ignore_loss(struct device *device, const char *how, bool is_dead) {
    (void)device, (void)how, (void)is_dead;
}

static void ignore_change(struct device *device) {
    (void)device;
}

static bool a_gpu_is_starting(void) {
    for (size_t slot = FIRST_GPU_SLOT; slot < fleet_size(); slot++) {
        if (fleet_device(slot)->state == DEVICE_STARTING)
            return true;
    }
    return false;
}

static void stop_once_settled(uv_prepare_t *watcher) {
    if (!a_gpu_is_starting())
        uv_stop(watcher->loop);
}

int probe_main(uv_loop_t *loop) {
    static const struct device_events events = {ignore_answer, ignore_loss, ignore_change};
    static uv_prepare_t watcher;
    log_mute();
    uv_prepare_init(loop, &watcher);
    uv_prepare_start(&watcher, stop_once_settled);
    fleet_start(loop, &events);
    uv_run(loop, UV_RUN_DEFAULT);
    doctor_report(stdout, options.as_json);
    fflush(stdout);
    int status = is_usable(fleet_best_gpu()) ? 0 : EXIT_NO_GPU;
    uv_close((uv_handle_t *)&watcher, NULL);
    fleet_stop();
    uv_run(loop, UV_RUN_DEFAULT);
    return status;
}
