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
#include "client/cli/clock.h"
#include "client/cli/commands.h"

#define DEFAULT_SOCKET "/run/gpud/gpud.sock"
#define STARTING "\"state\": \"starting\""

enum { SPARE_SECONDS = 5, ASK_AGAIN_MS = 50, LIBRARIES_WAITED_FOR = 4, NO_GPUD_STATUS = 127 };

/* What has been learnt. */
struct doctor {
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

static void take_report(struct doctor *doctor, char *report) {
    free(doctor->report);
    doctor->report = report;
    doctor->is_usable =
        starts_with(report, doctor->as_json ? "{\"usable\": true" : "A GPU is usable");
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

/* The answer is to be freed; without one, the doctor says why. */
static char *ask(struct doctor *doctor, const char *topic) {
    struct child_output output = child_run(write_answer, &(struct question){doctor->client, topic},
                                           doctor->answer_timeout + 1);
    if (output.status == 0 && output.size)
        return output.bytes;
    doctor->no_daemon =
        doctor_check_socket(doctor->socket, output.bytes ? output.bytes : "", SPARE_SECONDS);
    free(output.bytes);
    return NULL;
}

/* Once one GPU works, the others are not worth a long wait. */
static bool is_worth_waiting(const struct doctor *doctor, const char *json, double waited) {
    bool has_gpu = starts_with(json, "{\"usable\": true");
    return json && strstr(json, STARTING) &&
           waited < doctor->answer_timeout + (has_gpu ? 0 : doctor->probe_timeout);
}

static void ask_daemon(struct doctor *doctor) {
    double start = clock_now();
    char *json;
    while (is_worth_waiting(doctor, json = ask(doctor, "doctor.json"), clock_now() - start)) {
        free(json);
        poll(NULL, 0, ASK_AGAIN_MS);
    }
    take_report(doctor, json);
    if (json && !doctor->as_json)
        take_report(doctor, ask(doctor, "doctor"));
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
    const struct doctor *doctor = context;
    dup2(fileno(out), STDOUT_FILENO);
    char self[PATH_MAX];
    if (realpath("/proc/self/exe", self))
        try_probe_in(self, (size_t)(strrchr(self, '/') - self), doctor->as_json);
    const char *folder = getenv("PATH");
    while (folder && *folder) {
        size_t length = strcspn(folder, ":");
        if (length)
            try_probe_in(folder, length, doctor->as_json);
        folder += length ? length : 1;
    }
    return NO_GPUD_STATUS;
}

static void probe(struct doctor *doctor) {
    struct child_output output = child_run(
        become_probe, doctor, LIBRARIES_WAITED_FOR * (doctor->probe_timeout + SPARE_SECONDS));
    const char *end = doctor->as_json ? "}\n" : "\n";
    if (output.size > strlen(end) && strcmp(output.bytes + output.size - strlen(end), end) == 0) {
        take_report(doctor, output.bytes);
        return;
    }
    free(output.bytes);
    if (output.status >= 0 && WIFEXITED(output.status) &&
        WEXITSTATUS(output.status) == NO_GPUD_STATUS)
        doctor->no_report =
            diagnosis_of("gpud_missing",
                         "start a daemon, or install gpud; `gpudctl doctor --here` needs neither",
                         "no daemon answers, and there is no gpud beside gpudctl or on PATH");
    else
        doctor->no_report =
            diagnosis_of("probe_failed", "run `gpud probe`, and read what it says", "gpud probe %s",
                         output.timed_out ? "timed out" : "gave no report");
}

/* As gpud would begin it, without the closing brace. */
static void print_json_without_report(const struct doctor *doctor) {
    const struct diagnosis *why = &doctor->no_report;
    printf("{\"usable\": %s", doctor->is_usable ? "true" : "false");
    json_text_member(stdout, "state", doctor->is_usable ? "ready" : "unavailable");
    json_text_member(stdout, "name", "");
    json_text_member(stdout, "details", "");
    json_text_member(stdout, "driver", doctor->is_here ? doctor->loader.driver : "");
    findings_print_diagnosis(stdout, why->code, why->cause, why->fix, true);
    json_text_member(stdout, "gpu_code", "");
    json_text_member(stdout, "version", gpud_version());
    json_text_member(stdout, "socket", "");
    fputs(",\n \"gpus\": []", stdout);
    findings_print(stdout, &doctor->loader.findings, true);
}

static void print_json(const struct doctor *doctor) {
    const char *brace = doctor->report ? strrchr(doctor->report, '}') : NULL;
    if (brace)
        fwrite(doctor->report, 1, (size_t)(brace - doctor->report), stdout);
    else
        print_json_without_report(doctor);
    const struct diagnosis *why = doctor->is_here ? &doctor->loader.diagnosis : &doctor->no_daemon;
    if (doctor->is_here) {
        printf(",\n \"daemon\": null,\n \"loader\": {\"usable\": %s",
               doctor->loader.is_usable ? "true" : "false");
        json_text_member(stdout, "driver", doctor->loader.driver);
    } else {
        printf(",\n \"loader\": null,\n \"daemon\": {\"answers\": %s",
               *why->code ? "false" : "true");
        json_text_member(stdout, "socket", doctor->socket);
    }
    findings_print_diagnosis(stdout, why->code, why->cause, why->fix, true);
    puts("}}");
}

static void print_paragraph(const char *headline, const struct diagnosis *why, bool *is_first) {
    printf("%s%s\n", *is_first ? "" : "\n", headline);
    findings_print_diagnosis(stdout, why->code, why->cause, why->fix, false);
    *is_first = false;
}

static void print_text(const struct doctor *doctor) {
    const struct loader_check *loader = &doctor->loader;
    bool is_first = !doctor->report;
    if (doctor->report)
        fputs(doctor->report, stdout);
    if (*doctor->no_daemon.code)
        print_paragraph("The daemon cannot be reached.", &doctor->no_daemon, &is_first);
    if (!doctor->is_here) {
        if (!doctor->report && !doctor_socket_is_taken(&doctor->no_daemon))
            print_paragraph("No GPU is usable.", &doctor->no_report, &is_first);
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
    if (!doctor->report)
        findings_print(stdout, &loader->findings, false);
}

static void look_here(struct doctor *doctor) {
    probe(doctor);
    doctor_check_loader(&doctor->loader, doctor->probe_timeout);
    if (!doctor->report) {
        doctor->is_usable = doctor->loader.is_usable;
        doctor->no_report = doctor->loader.diagnosis;
    }
}

/* A probe would compete with a daemon for its GPU, and say nothing of what the caller gets. */
static void look_through_daemon(struct doctor *doctor) {
    ask_daemon(doctor);
    if (doctor->report)
        return;
    say("no daemon answers at %s", doctor->socket);
    if (doctor_socket_is_taken(&doctor->no_daemon))
        doctor->no_report = doctor->no_daemon;
    else
        probe(doctor);
}

enum outcome command_doctor(gpud_client *client, const struct arguments *arguments) {
    static struct doctor doctor = {
        .probe_timeout = 30, .answer_timeout = 5, .socket = DEFAULT_SOCKET, .no_daemon = {""}};
    doctor.client = client;
    doctor.as_json = arguments->flags & FLAG_JSON;
    doctor.is_here = arguments->flags & FLAG_HERE;
    struct error error;
    if (setting_seconds("GPUD_PROBE_TIMEOUT", getenv("GPUD_PROBE_TIMEOUT"), &doctor.probe_timeout,
                        &error) ||
        setting_seconds("GPUD_ANSWER_TIMEOUT", getenv("GPUD_ANSWER_TIMEOUT"),
                        &doctor.answer_timeout, &error) ||
        setting_text("GPUD_SOCKET", arguments->socket ? arguments->socket : getenv("GPUD_SOCKET"),
                     doctor.socket, sizeof doctor.socket, &error))
        say("%s", error.message);
    (doctor.is_here ? look_here : look_through_daemon)(&doctor);
    (doctor.as_json ? print_json : print_text)(&doctor);
    free(doctor.report);
    return doctor.is_usable ? DONE : UNAVAILABLE;
}
