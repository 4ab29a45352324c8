/* Why cuInit failed. Its result says little by itself: 100 alone has eight causes. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "discovery/diagnosis.h"

#define SEES_NO_GPU "the driver sees no GPU"

bool library_is_compat(const struct library *library) {
    return strstr(library->path, "compat/") || strstr(library->real_path, "compat/");
}

/* The version in a name like libcuda.so.550.54.14, if the kernel module has another. A compat
 * library is meant to differ. */
static const char *other_version(const struct host *host, const struct library *library) {
    const char *name = strrchr(library->real_path, '/'), *prefix = "/libcuda.so.";
    if (!host->module_version[0] || library_is_compat(library) || !name ||
        strncmp(name, prefix, strlen(prefix)) != 0)
        return NULL;
    const char *version = name + strlen(prefix);
    return strspn(version, "0123456789") >= 3 && strcmp(version, host->module_version) != 0
               ? version
               : NULL;
}

/* A job may well be denied some GPUs, so their nodes count only if it is denied all. */
static const struct node *denied_node(const struct host *host) {
    const struct node *denied_gpu = NULL;
    bool has_allowed_gpu = false;
    for (const struct node *node = host->nodes; node < host->nodes + host->node_count; node++) {
        bool is_denied = node->error == EACCES || node->error == EPERM;
        if (is_denied && !node->is_one_gpus)
            return node;
        if (is_denied && !denied_gpu)
            denied_gpu = node;
        has_allowed_gpu |= node->is_one_gpus && !is_denied;
    }
    return has_allowed_gpu ? NULL : denied_gpu;
}

static struct diagnosis diagnose_denial(const struct node *node, const char *words) {
    if (node->error == EPERM)
        return diagnosis_of(
            "device_blocked",
            "restart the container, and grant it the GPU by CDI or --device so that "
            "`systemctl daemon-reload` cannot take it away; in a unit, check "
            "DeviceAllow=",
            "a device cgroup does not allow %s: %s", node->path, words);
    char fix[MESSAGE_BYTES];
    text_format(fix, sizeof fix,
                "join the node's group with `sudo usermod -aG %s $USER` and log in again; for a "
                "container, use --group-add",
                node->group);
    return diagnosis_of("device_denied", fix, "this user may not open %s: %s", node->path, words);
}

static bool has_gpu_node(const struct host *host) {
    for (size_t i = 0; i < host->node_count; i++) {
        if (host->nodes[i].is_one_gpus)
            return true;
    }
    return host->is_wsl || host->is_jetson;
}

static struct diagnosis diagnose_hidden_devices(const char *visible, const char *words) {
    return diagnosis_of(
        "devices_hidden",
        "run `unset CUDA_VISIBLE_DEVICES`, or set it to a UUID from `nvidia-smi -L`",
        SEES_NO_GPU " because CUDA_VISIBLE_DEVICES is \"%.100s\": %s", visible, words);
}

static struct diagnosis diagnose_no_device(const struct host *host, const struct library *library,
                                           const char *words) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    bool needs_module = !host->module_version[0] && !host->is_wsl && !host->is_jetson;
    if (host->is_wsl && !strstr(library->real_path, "/wsl/"))
        return diagnosis_of("wsl_shadowed",
                            "remove the Linux driver packages from WSL, and use /usr/lib/wsl/lib",
                            SEES_NO_GPU " because it is a Linux driver inside WSL: %s", words);
    if (needs_module && host->has_pci_gpu)
        return diagnosis_of("module_not_loaded",
                            host->has_nouveau
                                ? "blacklist nouveau, which holds the GPU, and reboot"
                                : "run `sudo modprobe nvidia` on the host; if that fails, check "
                                  "`dkms status` and Secure Boot",
                            SEES_NO_GPU " because its kernel module is not loaded: %s", words);
    if (host_withholds_gpu(host) && !has_gpu_node(host))
        return diagnosis_of("container_without_gpu", CONTAINER_FIX,
                            SEES_NO_GPU " because this container was given none: %s", words);
    /* Device 0 exists if any does. */
    if (visible && *visible != '0')
        return diagnose_hidden_devices(visible, words);
    if (needs_module)
        return diagnosis_of("no_device",
                            "nothing, if this machine has no NVIDIA GPU; otherwise run `sudo "
                            "modprobe nvidia`, and check that `nvidia-smi -L` lists it",
                            SEES_NO_GPU ", and its kernel module is not loaded: %s", words);
    if (!has_gpu_node(host))
        return diagnosis_of(
            "node_missing",
            "run `sudo nvidia-modprobe -c 255 -c N`, with the N that `grep Minor "
            "/proc/driver/nvidia/gpus/*/information` shows for each GPU; gpud.service does that "
            "as it starts; in a unit of your own, turn PrivateDevices= off",
            SEES_NO_GPU " because there is no /dev/nvidia0: %s", words);
    return diagnosis_of(
        "no_mig_instance",
        "create a MIG instance and assign it, or run `sudo nvidia-smi -mig 0`; if MIG "
        "is off, look for NVRM lines in `dmesg`",
        SEES_NO_GPU " though its nodes open, as when MIG is on with no instance: %s", words);
}

static bool can_name_a_device(const char *visible) {
    return isdigit((unsigned char)*visible) || strncmp(visible, "GPU-", 4) == 0 ||
           strncmp(visible, "MIG-", 4) == 0;
}

struct diagnosis diagnose_init(const struct host *host, const struct library *library,
                               const struct failure *failure) {
    const char *words = failure->words, *visible = getenv("CUDA_VISIBLE_DEVICES");
    const char *version = other_version(host, library);
    const struct node *denied = denied_node(host);
    int result = failure->result;
    bool is_mismatch = result == RESULT_DRIVER_MISMATCH || result == RESULT_COMPAT_UNSUPPORTED;

    if (result == RESULT_NO_DEVICE && visible && !can_name_a_device(visible))
        return diagnose_hidden_devices(visible, words);
    if (denied)
        return diagnose_denial(denied, words);
    if (is_mismatch &&
        (library_is_compat(library) || (!version && result != RESULT_DRIVER_MISMATCH)))
        return diagnosis_of(
            "compat_mismatch",
            "take the `compat` folder off LD_LIBRARY_PATH and out of "
            "/etc/ld.so.conf.d, and provide the host's driver",
            "the compatibility driver %s does not suit this GPU or kernel module: %s",
            library->path, words);
    if (version && (is_mismatch || result == RESULT_NO_DEVICE))
        return diagnosis_of("version_mismatch", "reboot, to finish the driver's upgrade",
                            "the driver library does not match the kernel module (%s and %s): %s",
                            version, host->module_version, words);
    if (is_mismatch)
        return diagnosis_of("version_mismatch",
                            "reboot after a driver upgrade, or take a `compat` folder off the "
                            "library path",
                            "the driver library does not match the kernel module: %s", words);
    if (result == RESULT_NO_DEVICE)
        return diagnose_no_device(host, library, words);
    if (result == RESULT_UNKNOWN && !host->has_uvm_node && !host->is_wsl && !host->is_jetson)
        return diagnosis_of("uvm_missing",
                            "run `sudo nvidia-modprobe -c 0 -u` on the host, and pass "
                            "/dev/nvidia-uvm into a container",
                            "there is no /dev/nvidia-uvm: %s", words);
    if (result == RESULT_NOT_INITIALIZED)
        return diagnosis_of("uvm_start_failed",
                            "put `options nvidia_uvm uvm_disable_hmm=1` in /etc/modprobe.d and "
                            "reload nvidia_uvm, or update the kernel",
                            "the driver's unified memory did not start: %s", words);
    if (result == RESULT_OUT_OF_MEMORY)
        return diagnosis_of("address_space",
                            "lift `ulimit -v`; under AddressSanitizer, set "
                            "ASAN_OPTIONS=protect_shadow_gap=0",
                            "the driver cannot reserve its address range: %s", words);
    return diagnose_result(failure);
}
