/* Reads the times of a GPU's events, which the daemon adds up in its metrics. */
#include <stdlib.h>
#include <string.h>

#include "client/cli/bench/gpu.h"

/* The value of a line that starts with `start` and is about a GPU, or else 0. */
static double gpu_value(const char *line, const char *start) {
    const char *value = strrchr(line, ' ');
    bool matches =
        value && strncmp(line, start, strlen(start)) == 0 && strstr(line, "device=\"gpu");
    return matches ? strtod(value, NULL) : 0;
}

gpud_status gpu_metrics_read(gpud_client *client, const char *op, struct gpu_metrics *metrics) {
    char *text, compute[128], copy[128];
    gpud_status status = gpud_report(client, "metrics", &text);
    if (status)
        return status;
    snprintf(compute, sizeof compute, "gpud_compute_seconds_total{op=\"%s\"", op);
    snprintf(copy, sizeof copy, "gpud_copy_seconds_total{op=\"%s\"", op);
    *metrics = (struct gpu_metrics){0};
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        metrics->requests += gpu_value(line, "gpud_requests_total{");
        metrics->launches += gpu_value(line, "gpud_launches_total{");
        metrics->pinned_bytes += gpu_value(line, "gpud_pinned_bytes{");
        metrics->compute += gpu_value(line, compute);
        metrics->copy += gpu_value(line, copy);
    }
    gpud_free(text);
    return GPUD_OK;
}
