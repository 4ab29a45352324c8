/* What this machine offers the process. */
#ifndef GPUD_BASE_MACHINE_H
#define GPUD_BASE_MACHINE_H

#include <gpud/pack.h>

#include "base/error.h"

enum { MAX_THREADS = 1024 };

/* Indexed by gpud_isa; ends with NULL. */
extern const char *const isa_names[];

/* The widest that both the CPU and the operating system support. */
gpud_isa machine_isa(void);

/* The CPUs that the affinity mask and the cgroup's quota allow. */
uint32_t machine_cpus(void);

/* The quota alone, rounded up, given the paths of /proc/self/cgroup and /sys/fs/cgroup. */
uint32_t machine_cpu_quota(const char *membership, const char *root);

/* The cgroup's limit on memory, in bytes, given the same paths. UINT64_MAX if there is none. */
uint64_t machine_memory_quota(const char *membership, const char *root);

/* Memory and swap together, in bytes: the most that this process has seen. */
uint64_t machine_memory(void);

/* The same, after asking the kernel again. A virtual machine may start with little memory, and gain
 * more by hot-plugging or from its balloon. */
uint64_t machine_memory_update(void);

/* Refuses `bytes` if memory and swap together could not hold them. Shared memory is not refused
 * by the kernel when it is asked for; it ends in the OOM killer. */
gpud_status machine_check_memory(uint64_t bytes, const char *what, struct error *error);

#endif
