#include "client/cli/packs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/arguments.h"
#include "discovery/pack_trial.h"
#include "kernels/examples/attrs.h"

#define DEFAULT_PROBE_TIMEOUT 30.0

void packs_guard(void) {
    const char *setting = getenv("GPUD_PROBE_TIMEOUT");
    double seconds;
    bool is_set = setting && parse_real(setting, &seconds) && isfinite(seconds) && seconds > 0;
    packs_try_all(is_set ? seconds : DEFAULT_PROBE_TIMEOUT);
}

static void visit_lines(const char *text, const char *known, gpud_place place,
                        void (*visit)(const char *, gpud_place, void *), void *context) {
    char *copy = text ? strdup(text) : NULL;
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        if (*line && !(known && strstr(known, line)))
            visit(line, place, context);
    }
    free(copy);
}

void packs_visit_problems(gpud_client *client, bool asks_daemon,
                          void (*visit)(const char *problem, gpud_place place, void *context),
                          void *context) {
    char *here = NULL, *there = NULL;
    gpud_report(client, "packs.local", &here);
    if (asks_daemon)
        gpud_report(client, "packs", &there);
    visit_lines(here, there, GPUD_ON_LOCAL, visit, context);
    visit_lines(there, NULL, GPUD_ON_DAEMON, visit, context);
    gpud_free(here);
    gpud_free(there);
}
