#include "discovery/findings.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"

/* By name, since every client may read the report, and NVIDIA_API_KEY is a secret. */
static const char *const variables[] = {"GPUD_CUDA_DRIVER",
                                        "GPUD_GPUS",
                                        "LD_LIBRARY_PATH",
                                        "LD_PRELOAD",
                                        "CUDA_VISIBLE_DEVICES",
                                        "CUDA_DEVICE_ORDER",
                                        "CUDA_MPS_PIPE_DIRECTORY",
                                        "CUDA_CACHE_PATH",
                                        "CUDA_CACHE_DISABLE",
                                        "CUDA_DISABLE_JIT",
                                        "CUDA_DISABLE_PTX_JIT",
                                        "CUDA_FORCE_PTX_JIT",
                                        "CUDA_LAUNCH_BLOCKING",
                                        "NVIDIA_VISIBLE_DEVICES",
                                        "NVIDIA_DRIVER_CAPABILITIES",
                                        "NVIDIA_DISABLE_REQUIRE",
                                        NULL};

void findings_judge(struct findings *findings, size_t library, const struct diagnosis *diagnosis,
                    int cuda_version) {
    struct verdict *verdict = &findings->verdicts[library];
    verdict->code = diagnosis ? diagnosis->code : "ok";
    verdict->cuda_version = cuda_version;
    text_copy(verdict->text, sizeof verdict->text, diagnosis ? diagnosis->cause : "it works");
}

void findings_begin(struct findings *findings, const struct survey *survey) {
    findings->has_survey = true;
    findings->survey = *survey;
    for (size_t i = 0; i < survey->library_count; i++) {
        findings->verdicts[i] = (struct verdict){.text = "not tried"};
        if (survey->libraries[i].defect) {
            struct diagnosis diagnosis = diagnose_defect(&survey->libraries[i]);
            findings_judge(findings, i, &diagnosis, 0);
        }
    }
}

void findings_print_line(FILE *out, const char *label, const char *format, ...) {
    char text[2 * MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    text_vformat(text, sizeof text, format, arguments);
    va_end(arguments);
    if (*text)
        fprintf(out, "%-9s %s\n", label, text);
}

void findings_print_diagnosis(FILE *out, const char *code, const char *cause, const char *fix,
                              bool as_json) {
    if (as_json) {
        json_text_member(out, "code", code);
        json_text_member(out, "reason", cause);
        json_text_member(out, "fix", fix);
    } else {
        findings_print_line(out, "Cause:", "%s", cause);
        findings_print_line(out, "Fix:", "%s", fix);
    }
}

static void print_library(FILE *out, const struct library *library, const struct verdict *verdict,
                          bool as_json) {
    char version[16] = "";
    if (verdict->cuda_version)
        text_format(version, sizeof version, "%d.%d", verdict->cuda_version / 1000,
                    verdict->cuda_version % 1000 / 10);
    if (as_json) {
        fputs("{\"path\": ", out);
        json_string(out, library->path);
        json_text_member(out, "real_path", library->real_path);
        json_text_member(out, "cuda_version", version);
        json_text_member(out, "code", verdict->code ? verdict->code : "");
        json_text_member(out, "verdict", verdict->text);
        fputc('}', out);
        return;
    }
    bool is_link = strcmp(library->path, library->real_path) != 0;
    findings_print_line(out, "Library:", "%s%s%s%s%s", library->path, is_link ? " -> " : "",
                        is_link ? library->real_path : "", *version ? ", for CUDA " : "", version);
    findings_print_line(out, "", "%s", verdict->text);
}

static void print_variables(FILE *out, bool as_json) {
    const char *separator = "";
    for (const char *const *name = variables; *name; name++) {
        const char *value = getenv(*name);
        if (value && as_json) {
            fprintf(out, "%s\"%s\": ", separator, *name);
            if (*value)
                json_string(out, value);
            else
                fputs("\"\"", out);
            separator = ", ";
        } else if (value) {
            findings_print_line(out, "Variable:", "%s=%s", *name, value);
        }
    }
}

static void print_json(FILE *out, const struct findings *findings) {
    const struct host *host = &findings->survey.host;
    fputs(",\n \"libraries\": [", out);
    for (size_t i = 0; i < findings->survey.library_count; i++) {
        fputs(i ? ",\n  " : "", out);
        print_library(out, &findings->survey.libraries[i], &findings->verdicts[i], true);
    }
    fputs("],\n \"nodes\": [", out);
    for (size_t i = 0; i < host->node_count; i++) {
        fputs(i ? ", {\"path\": " : "{\"path\": ", out);
        json_string(out, host->nodes[i].path);
        json_text_member(out, "error", host->nodes[i].error ? strerror(host->nodes[i].error) : "");
        fputc('}', out);
    }
    fputc(']', out);
    json_text_member(out, "kernel_module", host->module_version);
    fputs(",\n \"variables\": {", out);
    print_variables(out, true);
    fputc('}', out);
}

static void print_survey(FILE *out, const struct findings *findings) {
    const struct host *host = &findings->survey.host;
    for (size_t i = 0; i < findings->survey.library_count; i++)
        print_library(out, &findings->survey.libraries[i], &findings->verdicts[i], false);
    if (findings->survey.library_count == 0)
        findings_print_line(out, "Library:", "no " DRIVER_NAME);
    findings_print_line(out, "Module:", "%s",
                        host->module_version[0] ? host->module_version : "nvidia is not loaded");
    for (const struct node *node = host->nodes; node < host->nodes + host->node_count; node++)
        findings_print_line(out, "Node:", "%s: %s", node->path,
                            node->error ? strerror(node->error) : "allowed");
    if (host->node_count == 0)
        findings_print_line(out, "Node:", "no /dev/nvidia*");
}

void findings_print(FILE *out, const struct findings *findings, bool as_json) {
    if (as_json) {
        print_json(out, findings);
        return;
    }
    if (findings->has_survey)
        print_survey(out, findings);
    print_variables(out, false);
}
