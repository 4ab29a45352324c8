#include "base/machine.h"

#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

const char *const isa_names[] = {"scalar", "baseline", "avx2", "avx512", NULL};

gpud_isa machine_isa(void) {
#ifdef __x86_64__
    const unsigned avx = bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_POPCNT;
    const unsigned avx2 = bit_AVX2 | bit_BMI | bit_BMI2;
    const unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
    const unsigned saves_ymm = 0x06, saves_zmm = 0xe6;

    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & avx) != avx)
        return GPUD_ISA_BASELINE;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if ((saved & saves_ymm) != saves_ymm || !__get_cpuid_count(7, 0, &a, &b, &c, &d) ||
        (b & avx2) != avx2)
        return GPUD_ISA_BASELINE;
    if ((saved & saves_zmm) != saves_zmm || (b & avx512) != avx512)
        return GPUD_ISA_AVX2;
    return GPUD_ISA_AVX512;
#else
    return GPUD_ISA_BASELINE;
#endif
}

/* The `index`th word of a small file as a number; 0 if there is none, or it is "max". */
static long long read_number(const char *folder, const char *name, int index) {
    char path[PATH_MAX + 32], line[64], *next = line;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    long long number = 0;
    if (fgets(line, sizeof line, file)) {
        while (index-- >= 0)
            number = strtoll(next, &next, 10);
    }
    fclose(file);
    return number;
}

/* One group's limit, or 0 if it has none. */
typedef uint64_t limit_reader(const char *folder);

static uint64_t read_cpu_quota(const char *folder) {
    long long quota = read_number(folder, "cpu.max", 0);
    long long period = read_number(folder, "cpu.max", 1);
    if (quota <= 0) {
        quota = read_number(folder, "cpu.cfs_quota_us", 0);
        period = read_number(folder, "cpu.cfs_period_us", 0);
    }
    return quota > 0 && period > 0 ? (uint64_t)((quota - 1) / period + 1) : 0;
}

static uint64_t read_memory_limit(const char *folder) {
    long long bytes = read_number(folder, "memory.max", 0);
    if (bytes <= 0)
        bytes = read_number(folder, "memory.limit_in_bytes", 0);
    return bytes > 0 ? (uint64_t)bytes : 0;
}

/* The tightest limit of a group and those above it. In a container the upper ones may be all that
 * is mounted. */
static uint64_t limit_upward(char *folder, size_t root_length, limit_reader *read, uint64_t least) {
    for (;;) {
        uint64_t limit = read(folder);
        if (limit && limit < least)
            least = limit;
        char *slash = strrchr(folder + root_length, '/');
        if (!slash)
            return least;
        *slash = '\0';
    }
}

static bool lists_controller(const char *controllers, const char *wanted) {
    for (const char *next = controllers; *next; next += *next == ',') {
        size_t length = strcspn(next, ",");
        if (length == strlen(wanted) && strncmp(next, wanted, length) == 0)
            return true;
        next += length;
    }
    return false;
}

static uint64_t cgroup_limit(const char *membership, const char *root, const char *controller,
                             limit_reader *read, uint64_t least) {
    FILE *file = fopen(membership, "re");
    if (!file)
        return least;
    /* Lines are "0::/path" in version 2, and "4:cpu,cpuacct:/path" in version 1. */
    char line[PATH_MAX / 2], folder[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *path = strsep(&rest, "\n");
        if (!path || (*controllers && !lists_controller(controllers, controller)))
            continue;
        if (snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, path) < PATH_MAX)
            least = limit_upward(folder, strlen(root), read, least);
    }
    fclose(file);
    return least;
}

uint32_t machine_cpu_quota(const char *membership, const char *root) {
    return (uint32_t)cgroup_limit(membership, root, "cpu", read_cpu_quota, MAX_THREADS);
}

uint64_t machine_memory_quota(const char *membership, const char *root) {
    return cgroup_limit(membership, root, "memory", read_memory_limit, UINT64_MAX);
}

uint32_t machine_cpus(void) {
    cpu_set_t allowed;
    int cpus = sched_getaffinity(0, sizeof allowed, &allowed) ? get_nprocs() : CPU_COUNT(&allowed);
    uint32_t quota = machine_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    return (uint32_t)cpus < quota ? (uint32_t)cpus : quota;
}

static _Atomic uint64_t most_memory;

uint64_t machine_memory_update(void) {
    struct sysinfo info;
    uint64_t now =
        sysinfo(&info) ? 1ull << 48 : ((uint64_t)info.totalram + info.totalswap) * info.mem_unit;
    uint64_t most = most_memory;
    while (most < now && !atomic_compare_exchange_weak(&most_memory, &most, now))
        continue;
    return most_memory;
}

uint64_t machine_memory(void) {
    return most_memory ? most_memory : machine_memory_update();
}

gpud_status machine_check_memory(uint64_t bytes, const char *what, struct error *error) {
    if (bytes <= machine_memory())
        return GPUD_OK;
    uint64_t total = machine_memory_update();
    if (bytes <= total)
        return GPUD_OK;
    return fail(error, GPUD_TOO_LARGE,
                "%s needs %" PRIu64 " bytes; this machine has %" PRIu64 " of memory and swap", what,
                bytes, total);
}
