#include "daemon/server/report.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/fleet/packs.h"
#include "daemon/server/doctor.h"
#include "daemon/server/metrics.h"
#include "daemon/server/status.h"

char *report_on(const char *topic, struct error *error) {
    bool is_status = strcmp(topic, "status") == 0 || strcmp(topic, "status.json") == 0;
    bool is_doctor = strcmp(topic, "doctor") == 0 || strcmp(topic, "doctor.json") == 0;
    bool is_packs = strcmp(topic, "packs") == 0;
    if (!is_status && !is_doctor && !is_packs && strcmp(topic, "metrics") != 0) {
        fail(error, GPUD_INVALID,
             "the topic is \"%.100s\"; it must be status, status.json, doctor, doctor.json, "
             "packs or metrics",
             topic);
        return NULL;
    }
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (out) {
        if (is_status || is_doctor)
            (is_status ? status_report : doctor_report)(out, strchr(topic, '.'));
        else if (is_packs)
            packs_report(out, "");
        else
            metrics_report(out);
        bool is_whole = !ferror(out);
        if (fclose(out) == 0 && is_whole && text)
            return text;
    }
    free(text);
    fail_no_memory(error);
    return NULL;
}
