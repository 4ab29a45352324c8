#include "client/lib/settings.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/setting.h"

#define LEAST_ANSWER_TIMEOUT 0.01

static struct settings settings = {.wait = 10, .answer_timeout = 5, .auto_latency = -1};
static struct error settings_error;

#define VARIABLE(name) name, getenv(name)

static void read_settings(void) {
    static const char *const places[] = {"auto", "local", "daemon", "gpu", NULL};
    struct error *error = &settings_error;
    uint32_t index = 0;
    if (setting_choice(VARIABLE("GPUD_ON"), places, &index, error) ||
        setting_seconds(VARIABLE("GPUD_WAIT"), &settings.wait, error) ||
        setting_seconds(VARIABLE("GPUD_ANSWER_TIMEOUT"), &settings.answer_timeout, error) ||
        setting_seconds(VARIABLE("GPUD_AUTO_LATENCY"), &settings.auto_latency, error) ||
        setting_rate(VARIABLE("GPUD_AUTO_BANDWIDTH"), &settings.auto_bandwidth, error))
        return;
    if (settings.answer_timeout < LEAST_ANSWER_TIMEOUT)
        fail(error, GPUD_INVALID, "GPUD_ANSWER_TIMEOUT is %g; it must be at least %g seconds",
             settings.answer_timeout, LEAST_ANSWER_TIMEOUT);
    settings.place = GPUD_ON_AUTO + index;
}

const struct settings *settings_get(struct error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    if (settings_error.status == GPUD_OK)
        return &settings;
    *error = settings_error;
    return NULL;
}

gpud_status place_resolve(gpud_place *place, struct error *error) {
    if (!settings_get(error))
        return error->status;
    if (*place > GPUD_ON_GPU)
        return fail(error, GPUD_INVALID, "the place is %u; it must be a GPUD_ON_ value", *place);
    if (*place == GPUD_ON_DEFAULT)
        *place = settings.place;
    return GPUD_OK;
}
