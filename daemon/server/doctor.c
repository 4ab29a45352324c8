#include "daemon/server/doctor.h"

#include <inttypes.h>
#include <string.h>

#include "base/json.h"
#include "daemon/common/build.h"
#include "daemon/common/log.h"
#include "daemon/common/options.h"
#include "daemon/fleet/fleet.h"
#include "daemon/fleet/search.h"

enum { EXIT_NO_GPU = 3 };

const char *doctor_gpu_code(void) {
    return gpu_coverage ? gpu_coverage : "none: built CPU-only, without the CUDA toolkit";
}

static bool is_usable(const struct device *gpu) {
    return gpu->state == DEVICE_READY || gpu->state == DEVICE_ASLEEP;
}

static const char *own_socket(void) {
    return options.command == COMMAND_SERVE ? options.socket : "";
}

static void put_gpu_members(FILE *out, const struct device *gpu) {
    fprintf(out, "{\"usable\": %s", is_usable(gpu) ? "true" : "false");
    json_text_member(out, "state", device_state_name(gpu->state));
    json_text_member(out, "name", gpu->name);
    json_text_member(out, "details", is_usable(gpu) ? gpu->details : "");
    json_text_member(out, "driver", gpu->driver);
    findings_print_diagnosis(out, gpu->code, gpu->cause, gpu->fix, true);
}

/* gpudctl reads the first two members, and adds its own after the last. */
static void report_as_json(FILE *out) {
    put_gpu_members(out, fleet_best_gpu());
    json_text_member(out, "gpu_code", gpu_coverage ? gpu_coverage : "");
    json_text_member(out, "version", GPUD_VERSION);
    json_text_member(out, "socket", own_socket());
    fputs(",\n \"gpus\": [", out);
    for (size_t slot = FIRST_GPU_SLOT; slot < fleet_size(); slot++) {
        const struct device *gpu = fleet_device(slot);
        fputs(slot > FIRST_GPU_SLOT ? ",\n  " : "", out);
        put_gpu_members(out, gpu);
        json_id_member(out, "index", gpu->index);
        json_text_member(out, "uuid", gpu->uuid);
        json_count_member(out, "restarts", gpu->restarts);
        json_text_member(out, "last_fault", gpu->fault);
        fputc('}', out);
    }
    fputc(']', out);
    findings_print(out, search_findings(), true);
    fputs("}\n", out);
}

static void put_gpu_lines(FILE *out, const struct device *gpu, const struct device *best) {
    if (gpu->uuid[0] || gpu != best)
        findings_print_line(out, "GPU:", "%s%s%s is %s", gpu->name, gpu->uuid[0] ? " " : "",
                            gpu->uuid, device_state_name(gpu->state));
    if (strcmp(gpu->cause, best->cause) != 0 && gpu->cause[0]) {
        findings_print_line(out, "", "cause: %s", gpu->cause);
        findings_print_line(out, "", "fix: %s", gpu->fix);
    }
    if (!gpu->fault[0])
        return;
    findings_print_line(out, "Restarts:", "%" PRIu64 " of %s; the last worker %s", gpu->restarts,
                        gpu->name, gpu->fault);
    findings_print_line(out, "", "%s",
                        strstr(gpu->fault, "CUDA_ERROR_LAUNCH_TIMEOUT")
                            ? "this GPU limits a kernel's time: send smaller requests, or use a "
                              "GPU with no display"
                            : "if that goes on, report the operator and any Xid lines in `dmesg`");
}

static const char *headline_without_gpu(const struct device *gpu) {
    if (gpu->state == DEVICE_STARTING)
        return "The GPU is still starting; ask again in a moment.";
    return options.requires_gpu ? "No GPU is usable, and the daemon requires one."
                                : "No GPU is usable, so operators run on the CPU.";
}

static void report_as_text(FILE *out) {
    const struct device *best = fleet_best_gpu();
    if (is_usable(best))
        fprintf(out, "A GPU is usable: %s, %s.\n", best->name, best->details);
    else
        fprintf(out, "%s\n", headline_without_gpu(best));
    findings_print_diagnosis(out, best->code, best->cause, best->fix, false);
    findings_print_line(out, "Driver:", "%s", best->driver);
    const struct library *used = search_library();
    if (used && used->origin != ORIGIN_SETTING && !used->is_loaders_pick)
        findings_print_line(out, "",
                            "other programs will not find it; see `gpudctl doctor --here`");
    for (size_t slot = FIRST_GPU_SLOT; slot < fleet_size(); slot++)
        put_gpu_lines(out, fleet_device(slot), best);
    findings_print(out, search_findings(), false);
    findings_print_line(out, "GPU code:", "%s", doctor_gpu_code());
    findings_print_line(out, "Daemon:", "%s", own_socket());
}

void doctor_report(FILE *out, bool as_json) {
    (as_json ? report_as_json : report_as_text)(out);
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
