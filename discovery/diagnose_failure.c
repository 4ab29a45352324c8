/* Why a driver that was tried did not work. */
#include "discovery/diagnosis.h"

#define MPS_FIX "check the MPS daemon, its user and CUDA_MPS_PIPE_DIRECTORY"
#define XID_FIX "look for NVRM or Xid lines in `dmesg`"

enum { MODE_PROHIBITED = 2, MODE_EXCLUSIVE = 3 };

static const struct plain_cause {
    int first_result, last_result;
    const char *code, *cause, *fix;
} plain_causes[] = {
    {RESULT_OUT_OF_MEMORY, RESULT_OUT_OF_MEMORY, "gpu_memory_full",
     "the GPU has no memory to spare",
     "stop what `nvidia-smi` shows using it, or choose another GPU with --gpus"},
    {RESULT_DEVICE_UNAVAILABLE, RESULT_DEVICE_UNAVAILABLE, "gpu_exclusive",
     "another process holds the GPU exclusively", "stop it, or run `sudo nvidia-smi -c DEFAULT`"},
    {RESULT_NO_BINARY, RESULT_NO_BINARY, "no_gpu_code", "this build has no code for the GPU",
     "rebuild gpud for its compute capability; below 7.5 that takes CUDA 12"},
    {RESULT_JIT_NOT_FOUND, RESULT_JIT_NOT_FOUND, "jit_missing",
     "the driver's PTX compiler was not found",
     "put libnvidia-ptxjitcompiler.so.1 in the driver's folder"},
    {RESULT_JIT_DISABLED, RESULT_JIT_DISABLED, "jit_disabled",
     "the driver's PTX compiler is switched off",
     "run `unset CUDA_DISABLE_JIT CUDA_DISABLE_PTX_JIT`"},
    {RESULT_OPERATING_SYSTEM, RESULT_OPERATING_SYSTEM, "call_denied",
     "a system call of the driver was denied",
     "relax seccomp, Landlock or the unit's hardening; the driver needs memfd_create and a "
     "writable /proc/self"},
    {RESULT_SYSTEM_NOT_READY, RESULT_SYSTEM_NOT_READY, "fabric_not_ready",
     "the GPU fabric is not ready",
     "run `sudo systemctl start nvidia-fabricmanager`; its version must be the driver's"},
    {RESULT_FIRST_MPS, RESULT_LAST_MPS, "mps_unavailable", "the MPS server is unreachable or full",
     MPS_FIX},
    {RESULT_UNKNOWN, RESULT_UNKNOWN, "uvm_broken",
     "the driver is broken, as it can be after a suspend",
     "stop the GPU's users, and run `sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm`"},
    {0, 0, "driver_error", "the driver failed", XID_FIX}};

struct diagnosis diagnose_result(const struct failure *failure) {
    const struct plain_cause *plain = plain_causes;
    while (plain->first_result &&
           (failure->result < plain->first_result || failure->result > plain->last_result))
        plain++;
    return diagnosis_of(plain->code, plain->fix, "%s: %s", plain->cause, failure->words);
}

struct diagnosis diagnose_worker(const struct failure *failure) {
    if (failure->kind == FAILURE_STUCK)
        return diagnosis_of("workers_stuck", XID_FIX ", and reboot",
                            "earlier workers are stuck in the kernel and cannot be killed");
    if (failure->kind == FAILURE_NO_PROCESS)
        return diagnosis_of("worker_failed", "check the limits on processes and open files", "%s",
                            failure->words);
    return diagnosis_of("worker_failed", "see the log, and check the packs in GPUD_PACK_PATH",
                        "the worker %s%s", failure->kind == FAILURE_REPORTED ? "failed: " : "",
                        failure->words);
}

static struct diagnosis diagnose_silence(const struct host *host, const struct library *library,
                                         const struct failure *failure) {
    if (failure->kind == FAILURE_CRASH)
        return diagnosis_of("driver_crashed",
                            XID_FIX ", check LD_PRELOAD and any sandbox, and reinstall the driver",
                            "the driver %s %s", library->path, failure->words);
    if (host->has_mps && failure->step != STEP_MODULE)
        return diagnosis_of("mps_unavailable", MPS_FIX,
                            "the driver %s %s, most likely waiting for MPS", library->path,
                            failure->words);
    return diagnosis_of(
        "driver_hung",
        failure->step == STEP_MODULE
            ? "raise GPUD_PROBE_TIMEOUT, since the driver may be compiling PTX, and "
              "give it a CUDA_CACHE_PATH that lasts"
            : XID_FIX ", check MPS and LD_PRELOAD, and reboot if `ps` shows state "
                      "D; if the machine is only slow, raise GPUD_PROBE_TIMEOUT",
        "the driver %s %s", library->path, failure->words);
}

static struct diagnosis diagnose_load(const struct host *host, const char *words) {
    if (host->is_musl)
        return diagnosis_of("needs_glibc", "use an image with glibc, such as Debian's",
                            "the driver needs glibc, and this system has musl (%s)", words);
    return diagnosis_of("driver_unloadable",
                        "provide the driver's whole folder, or reinstall the NVIDIA driver",
                        "the driver cannot be loaded (%s)", words);
}

static struct diagnosis diagnose_age(const struct library *library, const struct failure *failure) {
    char fix[MESSAGE_BYTES], age[64] = ", or not NVIDIA's";
    int has = failure->cuda_version, needs = failure->needed_version;
    text_format(fix, sizeof fix, "install an NVIDIA driver for CUDA %d.%d or later%s", needs / 1000,
                needs % 1000 / 10,
                failure->step == STEP_MODULE ? ", or rebuild gpud with an older CUDA toolkit" : "");
    if (has)
        text_format(age, sizeof age, " (for CUDA %d.%d)", has / 1000, has % 1000 / 10);
    return diagnosis_of("driver_too_old", fix, "the driver %s is too old%s: %s", library->path, age,
                        failure->words);
}

static struct diagnosis diagnose_context(const struct failure *failure) {
    struct failure as_busy = *failure;
    bool is_refusal = failure->result == RESULT_DEVICE_UNAVAILABLE ||
                      failure->result == RESULT_INVALID_DEVICE || failure->result == RESULT_UNKNOWN;
    if (is_refusal && failure->compute_mode == MODE_PROHIBITED)
        return diagnosis_of("gpu_prohibited", "run `sudo nvidia-smi -c DEFAULT`",
                            "the GPU's compute mode prohibits its use: %s", failure->words);
    if (is_refusal && failure->compute_mode == MODE_EXCLUSIVE)
        as_busy.result = RESULT_DEVICE_UNAVAILABLE;
    return diagnose_result(&as_busy);
}

struct diagnosis diagnose_failure(const struct host *host, const struct library *library,
                                  const struct failure *failure) {
    int result = failure->result;
    if (failure->step == STEP_WORKER)
        return diagnose_worker(failure);
    if (failure->kind != FAILURE_REPORTED)
        return diagnose_silence(host, library, failure);
    if (result == RESULT_STUB_LIBRARY)
        return diagnosis_of("driver_stub",
                            "take the toolkit's stubs folder off the library path, remove links to "
                            "it, and provide the NVIDIA driver",
                            "the driver %s is the CUDA toolkit's stub: %s", library->path,
                            failure->words);
    if (failure->step == STEP_LOAD)
        return diagnose_load(host, failure->words);
    if (failure->step == STEP_SYMBOLS || result == RESULT_UNSUPPORTED_PTX ||
        (result == RESULT_INVALID_IMAGE && failure->cuda_version < failure->needed_version))
        return diagnose_age(library, failure);
    if (failure->step == STEP_INIT)
        return diagnose_init(host, library, failure);
    if (failure->step == STEP_CHOOSE && !result)
        return diagnosis_of("no_such_gpu",
                            "set GPUD_GPUS to all, or to UUIDs from `nvidia-smi -L`; indices count "
                            "only the GPUs in CUDA_VISIBLE_DEVICES",
                            "%s", failure->words);
    if (failure->step == STEP_KERNEL)
        return diagnosis_of("kernel_failed", XID_FIX, "the GPU failed its first kernel: %s",
                            failure->words);
    return diagnose_context(failure);
}

int failure_weight(const struct library *library, const struct failure *failure) {
    if (failure->result == RESULT_STUB_LIBRARY)
        return 2;
    return 4 + 2 * (int)failure->step - library_is_compat(library);
}
