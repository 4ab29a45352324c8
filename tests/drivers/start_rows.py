"""Failures reported for other CUDA programs that are there when the daemon starts.

Each row stages a machine, and gives doctor's code, or GPU and the folder of the driver in use.
"""

import socket

from drivers.machine import (
    DECOY_DRIVER,
    SYSTEM,
    UUIDS,
    as_32_bit,
    simulated_bytes,
    stub_bytes,
)

GPU = "gpu"
COMPAT = "/usr/local/cuda/compat"
ROWS = []


def row(number, code, *words):
    """`words` must be in the cause or the fix."""

    def register(stage):
        ROWS.append((number, stage, code, words))
        return stage

    return register


def failing_host(m, fault, **settings):
    m.gpu_host()
    m.driver(fault=fault, **settings)


def bad_one_first(m, content):
    m.driver("/opt/first", content=content)
    m.library_path("/opt/first")
    m.driver()


@row(1, GPU, SYSTEM)
def stub_ahead_of_the_driver(m):
    bad_one_first(m, stub_bytes())


@row(2, "driver_stub", "CUDA_ERROR_STUB_LIBRARY (34)", "stubs folder")
def stubs_folder_alone(m):
    m.driver("/opt/stubs", "libcuda.so", stub_bytes())
    m.library_path("/opt/stubs")


@row(3, "driver_empty", "is an empty file", "mount placeholder")
def empty_mount_point_in_the_image(m):
    m.installed_driver("418.56", content=b"")


@row(4, GPU, SYSTEM)
def empty_file_ahead_of_the_driver(m):
    bad_one_first(m, b"")


@row(5, "driver_truncated", "reinstall")
def half_a_driver(m):
    m.driver(content=simulated_bytes()[:65536])


@row(5, GPU, SYSTEM)
def half_a_driver_ahead_of_a_whole_one(m):
    bad_one_first(m, simulated_bytes()[:65536])


@row(6, "driver_too_old", "for CUDA 10.1", "lacks cuDevicePrimaryCtxRelease_v2")
def a_32_bit_copy_and_then_an_old_driver(m):
    m.driver("/opt/first", content=as_32_bit(simulated_bytes()))
    m.library_path("/opt/first")
    old = simulated_bytes(b"cuDevicePrimaryCtxRelease_v2", b"cuDevicePrimaryCtxRelease_v1")
    m.driver(content=old, driver_version=10010)


@row(6, "driver_foreign", "32-bit", "64-bit")
def a_32_bit_copy_alone(m):
    m.driver(content=as_32_bit(simulated_bytes()))


@row(7, GPU, f"{SYSTEM}/tegra/libcuda.so")
def jetson_with_the_bare_name_only(m):
    m.driver(f"{SYSTEM}/tegra", "libcuda.so")


@row(8, GPU, "/usr/lib64/libcuda.so.535.113.01")
def cdi_without_ldconfig(m):
    m.driver("/usr/lib64", "libcuda.so.535.113.01")


@row(9, GPU, "/opt/nvidia/libcuda.so.1")
def only_the_soname_in_the_cache(m):
    m.driver("/opt/nvidia")
    m.loader_cache("/opt/other/libz.so.1", "/opt/nvidia/libcuda.so.1")


@row(10, GPU, "/usr/local/nvidia/lib64")
def gke_off_the_library_path(m):
    m.driver("/usr/local/nvidia/lib64")


@row(11, GPU, "/opt/mounted")
def stale_cache(m):
    m.loader_cache("/opt/gone/libcuda.so.1")
    m.driver("/opt/mounted")
    m.library_path("/opt/mounted")


@row(12, "wsl_shadowed", "/usr/lib/wsl/lib")
def linux_driver_inside_wsl(m):
    m.nodes("dxg")
    m.driver(devices=0)


@row(12, GPU, "/usr/lib/wsl/lib")
def linux_driver_ahead_of_that_of_wsl(m):
    linux_driver_inside_wsl(m)
    m.driver("/usr/lib/wsl/lib")


@row(13, GPU, "/run/opengl-driver/lib")
def nixos(m):
    m.driver("/run/opengl-driver/lib")


@row(14, "driver_unloadable", "libX.so.6", "whole folder")
def sibling_library_missing(m):
    m.driver("/usr/local/nvidia/lib64", content=simulated_bytes(b"libm.so.6", b"libX.so.6"))


@row(14, GPU, "/usr/local/nvidia/lib64")
def sibling_library_off_the_search_path(m):
    sibling_library_missing(m)
    with open("/proc/self/maps") as maps:
        libm = next(line.split()[-1] for line in maps if line.endswith("/libm.so.6\n"))
    m.path("/usr/local/nvidia/lib64/libX.so.6").symlink_to(libm)


@row(15, "needs_glibc", "musl", "getpiX")
def alpine(m):
    m.file("/lib/ld-musl-x86_64.so.1")
    m.driver("/usr/lib", content=simulated_bytes(b"getpid", b"getpiX"))


@row(16, "compute_not_granted", "NVIDIA_DRIVER_CAPABILITIES=compute,utility")
def utility_capability_only(m):
    m.gpu_host()
    m.file(f"{SYSTEM}/libnvidia-ml.so.1")
    m.set(NVIDIA_DRIVER_CAPABILITIES="utility")


@row(17, "container_without_gpu", "runtimeClassName", "--gpus all")
def pod_without_the_nvidia_runtime(m):
    m.set(NVIDIA_VISIBLE_DEVICES=UUIDS[0])


@row(18, "uvm_start_failed", "uvm_disable_hmm=1")
def hmm_with_the_open_module(m):
    m.gpu_host(kind="Open Kernel Module for x86_64")
    m.driver(fault="cuInit=3")


@row(20, "devices_hidden", 'CUDA_VISIBLE_DEVICES is "-1"')
def visible_devices_minus_one(m):
    failing_host(m, "")
    m.set(CUDA_VISIBLE_DEVICES=-1)


@row(21, "devices_hidden", 'CUDA_VISIBLE_DEVICES is ""')
def visible_devices_empty(m):
    failing_host(m, "")
    m.set(CUDA_VISIBLE_DEVICES="")


@row(22, GPU)
def visible_devices_by_mig_uuid(m):
    m.driver(devices=3)
    mig = UUIDS[2].replace("GPU", "MIG")
    m.set(CUDA_VISIBLE_DEVICES=f"{mig},{UUIDS[0]}", GPUD_GPUS=mig)


@row(23, "no_mig_instance", "nvidia-smi -mig 0")
def mig_left_on(m):
    failing_host(m, "cuInit=100")


@row(24, "device_denied", "/dev/nvmap", "usermod -aG")
def jetson_outside_the_video_group(m):
    m.file("/etc/nv_tegra_release")
    m.deny_nodes("nvmap", "nvhost-ctrl-gpu")
    m.driver(f"{SYSTEM}/tegra", fault="cuInit=100")


@row(26, "compat_mismatch", "(803)", "LD_LIBRARY_PATH")
def old_compat_library_alone(m):
    m.gpu_host()
    m.driver(COMPAT, fault="cuInit=803")
    m.library_path(COMPAT)


@row(26, GPU, SYSTEM)
def old_compat_library_ahead_of_the_hosts(m):
    old_compat_library_alone(m)
    m.driver()


@row(27, "version_mismatch", "384.111", "384.90", "reboot")
def upgrade_without_a_reboot(m):
    m.gpu_host(version="384.90")
    m.installed_driver("384.111", fault="cuInit=100")


@row(28, GPU, SYSTEM)
def newer_library_that_works(m):
    m.gpu_host(version="535.104.05")
    m.installed_driver("580.65.06")


@row(29, "compat_mismatch", "(804)")
def compat_library_on_a_geforce(m):
    m.gpu_host()
    m.driver(COMPAT, fault="cuInit=804")
    m.loader_cache(f"{COMPAT}/libcuda.so.1")


@row(29, GPU, SYSTEM)
def compat_library_on_a_geforce_ahead_of_the_hosts(m):
    compat_library_on_a_geforce(m)
    m.driver()


@row(30, "uvm_missing", "nvidia-modprobe -c 0 -u")
def no_uvm_node_under_podman(m):
    m.module()
    m.nodes("nvidiactl", "nvidia0")
    m.driver(fault="cuInit=999")


@row(35, "gpu_exclusive", "(46)", "nvidia-smi -c DEFAULT")
def exclusive_mode(m):
    failing_host(m, "cuDevicePrimaryCtxRetain=46", compute_mode=3)


@row(36, "gpu_exclusive", "(101)", "nvidia-smi -c DEFAULT")
def exclusive_mode_on_an_older_driver(m):
    failing_host(m, "cuDevicePrimaryCtxRetain=101", compute_mode=3)


@row(37, "driver_hung", "timed out after 2 s in cuInit", "dmesg")
def lock_never_released(m):
    failing_host(m, "cuInit=hang")
    m.set(GPUD_PROBE_TIMEOUT=2)


@row(37, GPU, SYSTEM)
def lock_never_released_in_a_library_ahead_of_a_good_one(m):
    m.driver("/opt/first", fault="cuInit=hang")
    m.library_path("/opt/first")
    m.driver()
    m.set(GPUD_PROBE_TIMEOUT=10)  # The good one must load every kernel in that time.


@row(39, "mps_unavailable", "(805)", "CUDA_MPS_PIPE_DIRECTORY")
def mps_daemon_unreachable(m):
    failing_host(m, "cuInit=805")


@row(40, "call_denied", "(304)", "seccomp")
def seccomp_sandbox(m):
    failing_host(m, "cuInit=304")


@row(41, "driver_crashed", "crashed (Segmentation fault) in cuInit")
def segfault_in_a_sandbox(m):
    failing_host(m, "cuInit=crash")


@row(42, "address_space", "protect_shadow_gap=0")
def under_address_sanitizer(m):
    failing_host(m, "cuInit=2")


@row(43, "driver_too_old", "for CUDA 11.7", "(222)", "the fatbin is newer than the driver")
def ptx_newer_than_the_driver(m):
    failing_host(m, "", driver_version=11070, capability="20.0")


@row(44, "no_gpu_code", "compute capability 5.0", "PTX for compute_", "(209)")
def gpu_older_than_the_build(m):
    failing_host(m, "", capability="5.0")


@row(45, "driver_too_old", "for CUDA 11.4", "(200)")
def fatbin_that_the_driver_cannot_read(m):
    failing_host(m, "cuModuleLoadDataEx=200", driver_version=11040)


@row(46, "jit_missing", "libnvidia-ptxjitcompiler.so.1")
def no_ptx_compiler(m):
    failing_host(m, "cuModuleLoadDataEx=221")


@row(49, GPU)
def other_signatures_under_other_suffixes(m):
    m.driver(content=DECOY_DRIVER.read_bytes())
    m.set(CUDA_MODULE_LOADING="LAZY")


def silent_mps(m):
    listener = m.cleanups.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
    listener.bind(str(m.path("/mps/control")))
    listener.listen(16)
    m.path("/mps/control").chmod(0o777)
    m.set(GPUD_PROBE_TIMEOUT=2)


@row(38, "mps_unavailable", "timed out after 2 s in cuInit", "MPS")
def real_driver_and_a_silent_mps_daemon(m):
    m.real_driver()
    silent_mps(m)


@row(1, "no_device", "cuInit gave CUDA_ERROR_NO_DEVICE (100)")
def real_driver_behind_the_stub(m):
    m.driver("/opt/first", content=stub_bytes())
    m.library_path("/opt/first")
    m.real_driver()


@row(5, "driver_truncated")
def real_driver_cut_short(m):
    with m.real_driver("/opt/whole").open("rb") as whole:
        m.driver(content=whole.read(1 << 20))


@row(12, GPU, "/usr/lib/wsl/lib")
def real_driver_ahead_of_that_of_wsl(m):
    m.nodes("dxg")
    m.real_driver()
    m.driver("/usr/lib/wsl/lib")


@row(21, "devices_hidden", "CUDA_ERROR_NO_DEVICE")
def real_driver_with_no_visible_devices(m):
    m.real_driver()
    m.set(CUDA_VISIBLE_DEVICES="")


# Causes that no report happened to have.


@row(None, "no_gpu", "nothing")
def no_gpu(m):
    m.file("/sys/bus/pci/devices/0000:00:01.0/vendor", "0x10de\n")
    m.file("/sys/bus/pci/devices/0000:00:01.0/class", "0x060400\n")


@row(None, "driver_not_installed", "toolkit is not needed")
def gpu_without_a_driver(m):
    m.pci_gpu()


@row(None, "module_not_loaded", "nouveau")
def nouveau_holds_the_gpu(m):
    m.pci_gpu()
    m.file("/sys/module/nouveau/refcnt")
    m.driver(devices=0)


@row(None, "container_without_gpu", "given none")
def toolkit_image_without_a_gpu(m):
    m.module()
    m.container()
    m.driver(COMPAT, devices=0)


@row(None, GPU, COMPAT)
def compat_library_rescues_an_old_driver(m):
    m.driver(driver_version=11040)
    m.driver(COMPAT)


@row(None, "node_missing", "`sudo nvidia-modprobe -c 255 -c N`", "PrivateDevices=")
def private_devices(m):
    m.module()
    m.driver(devices=0)


@row(None, "devices_hidden", '"7"')
def visible_device_that_is_not_there(m):
    failing_host(m, "")
    m.deny_nodes("nvidia1")
    m.set(CUDA_VISIBLE_DEVICES=7)


@row(None, "gpu_prohibited", "nvidia-smi -c DEFAULT")
def prohibited_mode(m):
    failing_host(m, "cuDevicePrimaryCtxRetain=999", compute_mode=2)


@row(None, "gpu_memory_full", "--gpus")
def gpu_memory_full(m):
    failing_host(m, "cuDevicePrimaryCtxRetain=2")


@row(None, "jit_disabled", "CUDA_DISABLE_PTX_JIT")
def jit_disabled(m):
    failing_host(m, "cuModuleLoadDataEx=223")


@row(None, "kernel_failed", "(719)")
def first_kernel_fails(m):
    failing_host(m, "cuLaunchKernel=719")


@row(None, "no_gpu_code")
def clean_up_after_a_failure_would_hang(m):
    failing_host(m, "cuDevicePrimaryCtxRelease=hang", capability="5.0")


@row(None, "driver_error", "error 12345")
def unheard_of_result(m):
    failing_host(m, "cuInit=12345")


@row(None, "driver_missing", "a link to nothing")
def dangling_link(m):
    m.path(SYSTEM).mkdir(parents=True)
    m.path(f"{SYSTEM}/libcuda.so.1").symlink_to("libcuda.so.550.54.14")


@row(None, "driver_unreadable", "Permission denied")
def unreadable_driver(m):
    m.driver().chmod(0)
    m.unprivileged()
