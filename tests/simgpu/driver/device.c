// The devices and their properties.
#include "driver/driver.h"
#include "settings.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static int physical[MAX_DEVICES]; // by ordinal
static int visible_count;
static int last_asked_for = -1; // an ordinal

// The UUID of device 0 is 5130....; that of device 1 starts with 5131.
static CUuuid uuid_of(int device) {
    CUuuid uuid;
    memcpy(uuid.bytes, "Q0 simulated gpu", sizeof uuid.bytes);
    uuid.bytes[1] = (char)(uuid.bytes[1] + device);
    return uuid;
}

static bool entry_names(const char *entry, size_t length, int device) {
    char text[48];
    if ((size_t)snprintf(text, sizeof text, "%d", device) == length && !memcmp(entry, text, length))
        return true;
    CUuuid uuid = uuid_of(device);
    int used = snprintf(text, sizeof text, "GPU");
    for (int i = 0; i < 16; i++)
        used += snprintf(text + used, sizeof text - used, "%s%02x",
                         i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "", uuid.bytes[i]);
    // A prefix will do if it is long enough to be unique. Each device passes for a MIG instance
    // too.
    if (strncmp(entry, "MIG", 3) == 0)
        memcpy(text, entry, 3);
    return length >= strlen("GPU-5130") && strncmp(entry, text, length) == 0;
}

int devices_enumerate(void) {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    int count = (int)settings.devices;
    for (visible_count = 0; visible_count < count; visible_count++) {
        int device = visible_count;
        if (list) {
            size_t length = strcspn(list, ",");
            for (device = 0; device < count && !entry_names(list, length, device);)
                device++;
            list += length + (list[length] == ',');
        }
        // The list ends at the first entry that names no device.
        if (device == count)
            break;
        physical[visible_count] = device;
    }
    return visible_count;
}

bool device_exists(CUdevice device) {
    return device >= 0 && device < visible_count;
}

int device_in_question(CUcontext current) {
    int ordinal = current ? current->device : last_asked_for;
    return ordinal < 0 ? -1 : physical[ordinal];
}

// The lock lasts as long as the process.
bool device_claim(CUdevice device) {
    static bool is_claimed[MAX_DEVICES];
    const char *prefix = getenv("SIMGPU_LOCK");
    if (!prefix || !*prefix || is_claimed[device])
        return true;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%d", prefix, physical[device]);
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    is_claimed[device] = file >= 0 && flock(file, LOCK_EX | LOCK_NB) == 0;
    if (file >= 0 && !is_claimed[device])
        close(file);
    return is_claimed[device];
}

static CUresult check_query(const void *answer, CUdevice device) {
    if (!device_exists(device))
        return CUDA_ERROR_INVALID_DEVICE;
    return answer ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int *count) {
    DRIVER_CALL(NEEDS_INIT);
    if (!count)
        return CUDA_ERROR_INVALID_VALUE;
    *count = visible_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    DRIVER_CALL(NEEDS_INIT);
    CUresult status = check_query(device, ordinal);
    if (status == CUDA_SUCCESS)
        *device = last_asked_for = ordinal;
    return status;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
    DRIVER_CALL(NEEDS_INIT);
    CUresult status = check_query(len > 0 ? name : NULL, dev);
    if (status == CUDA_SUCCESS)
        snprintf(name, len, "simulated");
    return status;
}

// Before CUDA 13 the header does not rename cuDeviceGetUuid, so the suffix is spelled out.
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice dev) {
    DRIVER_CALL(NEEDS_INIT);
    CUresult status = check_query(uuid, dev);
    if (status == CUDA_SUCCESS)
        *uuid = uuid_of(physical[dev]);
    return status;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev) {
    DRIVER_CALL(NEEDS_INIT);
    CUresult status = check_query(bytes, dev);
    if (status == CUDA_SUCCESS)
        *bytes = settings.memory;
    return status;
}

// Features that the simulator lacks read as 0.
static int attribute_value(CUdevice_attribute attribute, CUdevice device) {
    const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z] = 64,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X] = INT32_MAX,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y] = 65535,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z] = 65535,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] = STATIC_SHARED_LIMIT,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = (int)settings_shared_limit(),
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] =
            (int)settings_shared_limit() + (settings.capability >= 80 ? 1024 : 0),
        [CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY] = 64 << 10,
        [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = WARP_SIZE,
        [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK] = 65536,
        [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR] = 65536,
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 4,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 2048,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR] = 32,
        [CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE] = 4 << 20,
        [CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS] = 1,
        [CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT] = 2,
        [CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING] = 1,
        [CU_DEVICE_ATTRIBUTE_PCI_BUS_ID] = 1 + physical[device],
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = (int)settings.capability / 10,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = (int)settings.capability % 10,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_MODE] = (int)settings.compute_mode,
        [CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED] = 1,
    };
    return values[attribute];
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    DRIVER_CALL(NEEDS_INIT);
    CUresult status = check_query(attrib > 0 && attrib < CU_DEVICE_ATTRIBUTE_MAX ? pi : NULL, dev);
    if (status == CUDA_SUCCESS)
        *pi = attribute_value(attrib, dev);
    return status;
}
