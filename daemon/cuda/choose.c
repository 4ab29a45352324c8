/* Finds the GPU that a worker was started for, and describes it. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "daemon/cuda/device.h"

#define TRY(name, call) DRIVER_TRY(&gpu->driver, startup, name, call)

enum { UUID_BYTES = sizeof((struct gpu_startup){0}).uuid };

/* As `nvidia-smi -L` writes it. */
static void format_uuid(const CUuuid *uuid, char text[UUID_BYTES]) {
    text_copy(text, UUID_BYTES, "GPU");
    for (int i = 0; i < 16; i++)
        text_append(text, UUID_BYTES, "%s%02x",
                    i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                    (uint8_t)uuid->bytes[i]);
}

/* The driver does not say whether a UUID is a MIG instance's, so the prefix counts for nothing. A
 * GPU that cannot even be asked is not the one. */
static bool has_uuid(struct gpu *gpu, int index, const char *wanted) {
    enum { PREFIX = sizeof "GPU-" - 1 };
    CUdevice device;
    CUuuid uuid;
    char text[UUID_BYTES];
    if (gpu->driver.device_get(&device, index) != CUDA_SUCCESS ||
        gpu->driver.device_uuid(&uuid, device) != CUDA_SUCCESS)
        return false;
    format_uuid(&uuid, text);
    return strncasecmp(text + PREFIX, wanted + PREFIX, strlen(wanted + PREFIX)) == 0;
}

static bool find_index(struct gpu *gpu, struct gpu_startup *startup) {
    const char *wanted = startup->wanted_gpu ? startup->wanted_gpu : "0";
    int matches = 0;
    if (isdigit((unsigned char)*wanted)) {
        startup->index = (int)strtol(wanted, NULL, 10);
        matches = startup->index < startup->gpu_count;
    } else {
        driver_announce(startup, "cuDeviceGetUuid");
        for (int index = 0; index < startup->gpu_count; index++) {
            if (has_uuid(gpu, index, wanted) && matches++ == 0)
                startup->index = index;
        }
    }
    if (matches == 0)
        text_format(startup->cause, sizeof startup->cause,
                    "there is no GPU %s among the %d that the driver sees", wanted,
                    startup->gpu_count);
    if (matches > 1)
        text_format(startup->cause, sizeof startup->cause, "the UUIDs of %d GPUs begin with %s",
                    matches, wanted);
    return matches == 1;
}

static bool read_attribute(struct gpu *gpu, struct gpu_startup *startup, CUdevice_attribute which,
                           int *value) {
    return TRY("cuDeviceGetAttribute", device_attribute(value, which, gpu->device));
}

static bool describe(struct gpu *gpu, struct gpu_startup *startup) {
    CUuuid uuid;
    char name[100] = "";
    if (!TRY("cuDeviceGet", device_get(&gpu->device, startup->index)) ||
        !TRY("cuDeviceGetName", device_name(name, sizeof name - 1, gpu->device)) ||
        !TRY("cuDeviceGetUuid", device_uuid(&uuid, gpu->device)))
        return false;
    format_uuid(&uuid, startup->uuid);
    text_format(startup->name, sizeof startup->name, "gpu %d (%s)", startup->index, name);

    int major = 0, minor = 0;
    if (!TRY("cuDeviceTotalMem", device_memory(&gpu->memory_bytes, gpu->device)) ||
        !read_attribute(gpu, startup, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major) ||
        !read_attribute(gpu, startup, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor) ||
        !read_attribute(gpu, startup, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, &startup->compute_mode))
        return false;
    text_format(startup->details, sizeof startup->details,
                "compute capability %d.%d, %zu MiB, driver for CUDA %d.%d", major, minor,
                gpu->memory_bytes >> 20, startup->cuda_version / 1000,
                startup->cuda_version % 1000 / 10);
    return true;
}

bool gpu_choose(struct gpu *gpu, struct gpu_startup *startup) {
    int count = 0;
    if (!TRY("cuInit", init(0)) || !TRY("cuDeviceGetCount", device_count(&count)) ||
        !driver_check(&gpu->driver, startup, "cuDeviceGetCount",
                      count > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE))
        return false;
    startup->step = STEP_CHOOSE;
    startup->gpu_count = count;
    return find_index(gpu, startup) && describe(gpu, startup);
}
