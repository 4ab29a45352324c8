/* Causes that show before a driver is loaded. */
#include <stdlib.h>
#include <string.h>

#include "discovery/diagnosis.h"

#define NOT_FOUND "no NVIDIA driver was found"
#define REINSTALL "reinstall the NVIDIA driver"

struct diagnosis diagnosis_of(const char *code, const char *fix, const char *format, ...) {
    struct diagnosis diagnosis = {code};
    text_copy(diagnosis.fix, sizeof diagnosis.fix, fix);
    va_list arguments;
    va_start(arguments, format);
    text_vformat(diagnosis.cause, sizeof diagnosis.cause, format, arguments);
    va_end(arguments);
    return diagnosis;
}

static bool host_has_gpu(const struct host *host) {
    return host->has_pci_gpu || host->module_version[0] || host->is_wsl || host->is_jetson;
}

bool host_withholds_gpu(const struct host *host) {
    return host->is_container && (host_has_gpu(host) || getenv("NVIDIA_VISIBLE_DEVICES"));
}

struct diagnosis diagnose_absence(const struct survey *survey) {
    const struct host *host = &survey->host;
    if (survey->has_nvml && (host->is_container || getenv("NVIDIA_DRIVER_CAPABILITIES")))
        return diagnosis_of("compute_not_granted",
                            "start the container with NVIDIA_DRIVER_CAPABILITIES=compute,utility; "
                            "in Compose, add compute to the device's capabilities",
                            NOT_FOUND ": the container has nvidia-smi's library, but was not "
                                      "granted the compute capability");
    if (host_withholds_gpu(host))
        return diagnosis_of("container_without_gpu", CONTAINER_FIX,
                            NOT_FOUND ": this container was not started by the NVIDIA runtime");
    if (host->is_wsl)
        return diagnosis_of("driver_not_installed",
                            "install the NVIDIA driver in Windows, and none inside WSL",
                            NOT_FOUND ": Windows has put none in /usr/lib/wsl/lib");
    if (host_has_gpu(host) || survey->has_nvml)
        return diagnosis_of("driver_not_installed",
                            "install the NVIDIA driver with its " DRIVER_NAME
                            "; the CUDA toolkit is not needed",
                            NOT_FOUND ", though this machine has an NVIDIA GPU");
    return diagnosis_of("no_gpu",
                        host->is_container ? "nothing, if the host has no NVIDIA GPU; otherwise "
                                             "start the container with `--gpus all`"
                                           : "nothing: operators run on the CPU",
                        NOT_FOUND ", and no NVIDIA GPU either");
}

struct diagnosis diagnose_defect(const struct library *library) {
    const char *path = library->path;
    switch (library->defect) {
    case DEFECT_MISSING:
        if (library->origin == ORIGIN_SETTING)
            return diagnosis_of("driver_missing",
                                "point GPUD_CUDA_DRIVER at " DRIVER_NAME ", or unset it to search",
                                NOT_FOUND " (%s: %s)", path, strerror(library->error));
        return diagnosis_of("driver_missing", "run `sudo ldconfig`, or " REINSTALL,
                            "the driver %s is a link to nothing", path);
    case DEFECT_UNREADABLE:
        return diagnosis_of("driver_unreadable",
                            "let this user read the file and enter the folders above it",
                            "the driver %s cannot be read (%s)", path, strerror(library->error));
    case DEFECT_FOREIGN:
        return diagnosis_of("driver_foreign", "install the 64-bit driver library for this CPU",
                            "the driver %s is a 32-bit library, or one for another CPU", path);
    case DEFECT_EMPTY:
        return diagnosis_of("driver_empty",
                            "delete it: it is a mount placeholder, left in an image that was built "
                            "under the NVIDIA runtime",
                            "the driver %s is an empty file", path);
    case DEFECT_TRUNCATED:
        return diagnosis_of("driver_truncated", "check for a full disk, and " REINSTALL,
                            "the driver %s is truncated", path);
    default:
        return diagnosis_of("driver_unloadable", "delete it, or " REINSTALL,
                            "the driver %s cannot be loaded: it is not a shared library", path);
    }
}

/* Adds a word to a fix so that a shell takes it as it stands. */
static void append_quoted(char *fix, const char *word, size_t length) {
    bool is_plain = strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                 "0123456789/._+-") >= length;
    text_append(fix, MESSAGE_BYTES, "%s", is_plain ? "" : "'");
    for (const char *end = word + length; word < end;) {
        const char *quote = memchr(word, '\'', (size_t)(end - word));
        text_append(fix, MESSAGE_BYTES, "%.*s%s", (int)((quote ? quote : end) - word), word,
                    quote ? "'\\''" : "");
        word = quote ? quote + 1 : end;
    }
    text_append(fix, MESSAGE_BYTES, "%s", is_plain ? "" : "'");
}

struct diagnosis diagnose_hidden(const struct library *library) {
    const char *path = library->path[0] == '/' ? library->path : library->real_path;
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    size_t folder_length = slash ? (size_t)(slash - path) : 0;
    struct diagnosis diagnosis;
    if (strcmp(name, DRIVER_NAME) == 0) {
        diagnosis =
            diagnosis_of("not_on_library_path", "run `",
                         "the driver %s is in a folder that the loader does not search", path);
    } else {
        diagnosis = diagnosis_of("link_missing", "run `ln -s ",
                                 "the driver %s has no link named " DRIVER_NAME, path);
        append_quoted(diagnosis.fix, name, strlen(name));
        text_append(diagnosis.fix, MESSAGE_BYTES, " ");
        append_quoted(diagnosis.fix, path, folder_length);
        text_append(diagnosis.fix, MESSAGE_BYTES, "/" DRIVER_NAME " && ");
    }
    text_append(diagnosis.fix, MESSAGE_BYTES, "export LD_LIBRARY_PATH=");
    append_quoted(diagnosis.fix, path, folder_length);
    text_append(diagnosis.fix, MESSAGE_BYTES, "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}`");
    return diagnosis;
}
