#include "settings.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct settings settings;

// Lets each copy of the library, and each process that loads one, behave in its own way.
__attribute__((constructor)) static void read_settings_file(void) {
    Dl_info library;
    char path[PATH_MAX], line[1024];
    if (!dladdr(&settings, &library) || !strchr(library.dli_fname, '/'))
        return;
    snprintf(path, sizeof path, "%.*s/simgpu.env",
             (int)(strrchr(library.dli_fname, '/') - library.dli_fname), library.dli_fname);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    while (fgets(line, sizeof line, file)) {
        char *value = strchr(line, '=');
        line[strcspn(line, "\n")] = '\0';
        if (value) {
            *value = '\0';
            setenv(line, value + 1, 1);
        }
    }
    fclose(file);
}

static bool read_number(const char *name, uint64_t fallback, uint64_t most, uint64_t *value) {
    const char *text = getenv(name);
    *value = fallback;
    if (!text || !*text)
        return true;
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || number > most) {
        fprintf(stderr, "simgpu: %s is \"%s\"; it must be a whole number up to %" PRIu64 "\n", name,
                text, most);
        return false;
    }
    *value = number;
    return true;
}

static bool read_capability(void) {
    const char *text = getenv("SIMGPU_CAPABILITY");
    settings.capability = 90;
    if (!text || !*text)
        return true;
    char *end;
    unsigned long major = strtoul(text, &end, 10);
    if (major < 1 || major > 99 || end[0] != '.' || !isdigit((unsigned char)end[1]) || end[2]) {
        fprintf(stderr, "simgpu: SIMGPU_CAPABILITY is \"%s\"; it must look like 8.0\n", text);
        return false;
    }
    settings.capability = 10 * major + (end[1] - '0');
    return true;
}

bool settings_read(void) {
    return read_number("SIMGPU_DRIVER_VERSION", CUDA_VERSION, INT32_MAX,
                       &settings.driver_version) &&
           read_number("SIMGPU_SEED", 1, UINT64_MAX, &settings.seed) &&
           read_number("SIMGPU_DEVICES", 1, MAX_DEVICES, &settings.devices) &&
           read_number("SIMGPU_MEMORY", UINT64_C(8) << 30, UINT64_C(1) << 37, &settings.memory) &&
           read_number("SIMGPU_STEP_LIMIT", 100000000, UINT64_MAX, &settings.step_limit) &&
           read_number("SIMGPU_LINK_RATE", 0, UINT64_MAX, &settings.link_rate) &&
           read_number("SIMGPU_COMPUTE_MODE", 0, 3, &settings.compute_mode) && read_capability();
}

unsigned settings_shared_limit(void) {
    uint64_t capability = settings.capability;
    if (capability < 70)
        return 48 << 10;
    if (capability < 80)
        return (capability == 75 ? 64 : 96) << 10;
    if (capability == 80 || capability == 87)
        return 163 << 10;
    return (capability >= 90 && capability < 120 ? 227 : 99) << 10;
}
