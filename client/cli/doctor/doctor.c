/* gpudctl doctor: gets the report of a daemon, or else of `gpud probe`, and adds what only the
 * caller can see. */
#include "client/cli/doctor/doctor.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/json.h"
#include "base/setting.h"
#include "client/cli/commands.h"

#define DEFAULT_SOCKET "/run/gpud/gpud.sock"
#define STARTING "\"state\": \"starting\""

enum { SPARE_SECONDS = 5, ASK_AGAIN_MS = 50, LIBRARIES_WAITED_FOR = 4, NO_GPUD_STATUS = 127 };

/* What has been learnt. */
struct visit {
    gpud_client *client;
    bool as_json, is_here;
    double probe_timeout, answer_timeout;
    char socket[PATH_BYTES];

    char *report; /* gpud's; NULL if there is none. */
    bool is_usable;
    struct diagnosis no_report; /* Why there is none. */
    struct diagnosis no_daemon; /* Its code is empty if one answered. */
    struct loader_check loader;
};

static bool starts_with(const char *text, const char *start) {
    return text && strncmp(text, start, strlen(start)) == 0;
}

static void take_report(struct visit *visit, char *report) {
    free(visit->report);
    visit->report = report;
    visit->is_usable =
        starts_with(report, visit->as_json ? "{\"usable\": true" : "A GPU is usable");
}

struct question {
    gpud_client *client;
    const char *topic;
};

static int write_answer(FILE *out, const void *context) {
    const struct question *question = context;
    char *text;
    gpud_status status = gpud_report(question->client, question->topic, &text);
    fputs(status ? gpud_error() : text, out);
    return status != GPUD_OK;
}

/* The answer is to be freed; without one, the visit says why. */
static char *ask(struct visit *visit, const char *topic) {
    struct harvest harvest = doctor_run(write_answer, &(struct question){visit->client, topic},
                                        visit->answer_timeout + 1);
    if (harvest.status == 0 && harvest.size)
        return harvest.bytes;
    visit->no_daemon =
        doctor_check_socket(visit->socket, harvest.bytes ? harvest.bytes : "", SPARE_SECONDS);
    free(harvest.bytes);
    return NULL;
}

/* Once one GPU works, the others are not worth a long wait. */
static bool is_worth_waiting(const struct visit *visit, const char *json, double waited) {
    bool has_gpu = starts_with(json, "{\"usable\": true");
    return json && strstr(json, STARTING) &&
           waited < visit->answer_timeout + (has_gpu ? 0 : visit->probe_timeout);
}

static void ask_daemon(struct visit *visit) {
    double start = doctor_now();
    char *json;
    while (is_worth_waiting(visit, json = ask(visit, "doctor.json"), doctor_now() - start)) {
        free(json);
        poll(NULL, 0, ASK_AGAIN_MS);
    }
    take_report(visit, json);
    if (json && !visit->as_json)
        take_report(visit, ask(visit, "doctor"));
}

/* Returns only if the folder, the first `length` bytes of `folder`, has no gpud that runs. */
static void try_probe_in(const char *folder, size_t length, bool as_json) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%.*s/gpud", (int)length, folder) >= (int)sizeof path)
        return;
    execv(path, (char *[]){path, "probe", as_json ? "--json" : NULL, NULL});
    if (errno != ENOENT && errno != ENOTDIR)
        say("cannot run %s: %s", path, strerror(errno));
}

/* execvp() would hand a damaged program to the shell. */
static int become_probe(FILE *out, const void *context) {
    const struct visit *visit = context;
    dup2(fileno(out), STDOUT_FILENO);
    char self[PATH_MAX];
    if (realpath("/proc/self/exe", self))
        try_probe_in(self, (size_t)(strrchr(self, '/') - self), visit->as_json);
    const char *folder = getenv("PATH");
    while (folder && *folder) {
        size_t length = strcspn(folder, ":");
        if (length)
            try_probe_in(folder, length, visit->as_json);
        folder += length ? length : 1;
    }
    return NO_GPUD_STATUS;
}

static void probe(struct visit *visit) {
    struct harvest harvest = doctor_run(
        become_probe, visit, LIBRARIES_WAITED_FOR * (visit->probe_timeout + SPARE_SECONDS));
    const char *end = visit->as_json ? "}\n" : "\n";
    if (harvest.size > strlen(end) &&
        strcmp(harvest.bytes + harvest.size - strlen(end), end) == 0) {
        take_report(visit, harvest.bytes);
        return;
    }
    free(harvest.bytes);
    if (harvest.status >= 0 && WIFEXITED(harvest.status) &&
        WEXITSTATUS(harvest.status) == NO_GPUD_STATUS)
        visit->no_report =
            diagnosis_of("gpud_missing",
                         "start a daemon, or install gpud; `gpudctl doctor --here` needs neither",
                         "no daemon answers, and there is no gpud beside gpudctl or on PATH");
    else
        visit->no_report =
            diagnosis_of("probe_failed", "run `gpud probe`, and read what it says", "gpud probe %s",
                         harvest.timed_out ? "timed out" : "gave no report");
}

/* As gpud would begin it, without the closing brace. */
static void print_json_without_report(const struct visit *visit) {
    const struct diagnosis *why = &visit->no_report;
    printf("{\"usable\": %s", visit->is_usable ? "true" : "false");
    json_text_member(stdout, "state", visit->is_usable ? "ready" : "unavailable");
    json_text_member(stdout, "name", "");
    json_text_member(stdout, "details", "");
    json_text_member(stdout, "driver", visit->is_here ? visit->loader.driver : "");
    findings_print_diagnosis(stdout, why->code, why->cause, why->fix, true);
    json_text_member(stdout, "gpu_code", "");
    json_text_member(stdout, "version", gpud_version());
    json_text_member(stdout, "socket", "");
    fputs(",\n \"gpus\": []", stdout);
    findings_print(stdout, &visit->loader.findings, true);
}

static void print_json(const struct visit *visit) {
    const char *brace = visit->report ? strrchr(visit->report, '}') : NULL;
    if (brace)
        fwrite(visit->report, 1, (size_t)(brace - visit->report), stdout);
    else
        print_json_without_report(visit);
    const struct diagnosis *why = visit->is_here ? &visit->loader.diagnosis : &visit->no_daemon;
    if (visit->is_here) {
        printf(",\n \"daemon\": null,\n \"loader\": {\"usable\": %s",
               visit->loader.is_usable ? "true" : "false");
        json_text_member(stdout, "driver", visit->loader.driver);
    } else {
        printf(",\n \"loader\": null,\n \"daemon\": {\"answers\": %s",
               *why->code ? "false" : "true");
        json_text_member(stdout, "socket", visit->socket);
    }
    findings_print_diagnosis(stdout, why->code, why->cause, why->fix, true);
    puts("}}");
}

static void print_paragraph(const char *headline, const struct diagnosis *why, bool *is_first) {
    printf("%s%s\n", *is_first ? "" : "\n", headline);
    findings_print_diagnosis(stdout, why->code, why->cause, why->fix, false);
    *is_first = false;
}

static void print_text(const struct visit *visit) {
    const struct loader_check *loader = &visit->loader;
    bool is_first = !visit->report;
    if (visit->report)
        fputs(visit->report, stdout);
    if (*visit->no_daemon.code)
        print_paragraph("The daemon cannot be reached.", &visit->no_daemon, &is_first);
    if (!visit->is_here) {
        if (!visit->report && !doctor_socket_is_taken(&visit->no_daemon))
            print_paragraph("No GPU is usable.", &visit->no_report, &is_first);
        return;
    }
    print_paragraph(
        loader->is_usable
            ? "Other programs here, such as TensorFlow, find a GPU through " DRIVER_NAME "."
        : *loader->driver ? "Other programs here, such as TensorFlow, get a " DRIVER_NAME
                            " that gives no GPU."
                          : "Other programs here, such as TensorFlow, find no " DRIVER_NAME ".",
        &loader->diagnosis, &is_first);
    findings_print_line(stdout, "Driver:", "%s", loader->driver);
    if (!visit->report)
        findings_print(stdout, &loader->findings, false);
}

static void look_here(struct visit *visit) {
    probe(visit);
    doctor_check_loader(&visit->loader, visit->probe_timeout);
    if (!visit->report) {
        visit->is_usable = visit->loader.is_usable;
        visit->no_report = visit->loader.diagnosis;
    }
}

/* A probe would compete with a daemon for its GPU, and say nothing of what the caller gets. */
static void look_through_daemon(struct visit *visit) {
    ask_daemon(visit);
    if (visit->report)
        return;
    say("no daemon answers at %s", visit->socket);
    if (doctor_socket_is_taken(&visit->no_daemon))
        visit->no_report = visit->no_daemon;
    else
        probe(visit);
}

enum outcome command_doctor(gpud_client *client, const struct arguments *arguments) {
    static struct visit visit = {
        .probe_timeout = 30, .answer_timeout = 5, .socket = DEFAULT_SOCKET, .no_daemon = {""}};
    visit.client = client;
    visit.as_json = arguments->flags & FLAG_JSON;
    visit.is_here = arguments->flags & FLAG_HERE;
    struct error error;
    if (setting_seconds("GPUD_PROBE_TIMEOUT", getenv("GPUD_PROBE_TIMEOUT"), &visit.probe_timeout,
                        &error) ||
        setting_seconds("GPUD_ANSWER_TIMEOUT", getenv("GPUD_ANSWER_TIMEOUT"), &visit.answer_timeout,
                        &error) ||
        setting_text("GPUD_SOCKET", arguments->socket ? arguments->socket : getenv("GPUD_SOCKET"),
                     visit.socket, sizeof visit.socket, &error))
        say("%s", error.message);
    (visit.is_here ? look_here : look_through_daemon)(&visit);
    (visit.as_json ? print_json : print_text)(&visit);
    free(visit.report);
    return visit.is_usable ? DONE : UNAVAILABLE;
}
