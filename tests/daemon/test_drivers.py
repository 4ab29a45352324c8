"""Whatever is wrong with the driver, the daemon serves on the CPU and says why."""

import json
import re
import shutil

import numpy as np
import pytest
from support.programs import BUILD, GPUD, SIMGPU, run_program, wait_until


def toolkit_stub():
    include = re.search(r"GPUD_CUDA_INCLUDE_DIR:PATH=(.*)", (BUILD / "CMakeCache.txt").read_text())[
        1
    ]
    stubs = list((BUILD / include).parent.glob("lib*/**/stubs/libcuda.so"))
    if not stubs:
        pytest.skip("this CUDA toolkit has no stub of the driver")
    return stubs[0]


def file_holding(folder, content):
    (folder / "libcuda.so.1").write_bytes(content)
    return folder / "libcuda.so.1"


def simulated(_):
    return SIMGPU


SITUATIONS = {
    "missing": (lambda folder: folder / "libcuda.so.1", {}, "no NVIDIA driver was found"),
    "empty": (lambda folder: file_holding(folder, b""), {}, "is an empty file"),
    "text": (lambda folder: file_holding(folder, b"not a library" * 99), {}, "cannot be loaded"),
    "another library": (lambda _: BUILD / "lib/libgpud-client.so", {}, "lacks cuInit"),
    "truncated": (
        lambda folder: file_holding(folder, SIMGPU.read_bytes()[:8192]),
        {},
        "is truncated",
    ),
    "stub": (lambda _: toolkit_stub(), {}, "the CUDA toolkit's stub"),
    "crash": (
        simulated,
        {"SIMGPU_FAULT": "cuInit=crash"},
        "crashed (Segmentation fault) in cuInit",
    ),
    "hang": (
        simulated,
        {"SIMGPU_FAULT": "cuInit=hang", "GPUD_PROBE_TIMEOUT": 2},
        "timed out after 2 s in cuInit",
    ),
    "no device": (simulated, {"SIMGPU_FAULT": "cuInit=100"}, "sees no GPU"),
    "old GPU": (simulated, {"SIMGPU_CAPABILITY": "5.0"}, "no code for the GPU"),
    "bad kernel": (simulated, {"SIMGPU_FAULT": "cuLaunchKernel=719"}, "failed its first kernel"),
}


def run_gelu(daemon, folder, place):
    np.save(folder / "x.npy", np.float32([-50, 0, 50]))
    result = daemon.ctl("run", "gelu", folder / "x.npy", "-o", folder / "y.npy", "--on", place)
    if result.returncode == 0:
        np.testing.assert_allclose(np.load(folder / "y.npy"), [0, 0, 50], atol=1e-6)
    return result


@pytest.mark.parametrize("situation", SITUATIONS)
def test_a_bad_driver_costs_only_the_gpu(situation, start_daemon, simgpu, tmp_path):
    make_driver, variables, cause = SITUATIONS[situation]
    daemon = start_daemon(make_driver(tmp_path), **variables)

    result = run_gelu(daemon, tmp_path, "daemon")
    assert result.returncode == 0, result.stderr
    assert "daemon cpu" in result.stderr and cause in result.stderr
    result = run_gelu(daemon, tmp_path, "gpu")
    assert result.returncode == 3 and cause in result.stderr

    gpu = daemon.device("gpu")
    assert gpu["state"] == "unavailable" and cause in gpu["reason"] and gpu["fix"]
    assert cause in daemon.ctl("status").stdout
    doctor = daemon.ctl("doctor")
    assert doctor.returncode == 3 and cause in doctor.stdout


def test_a_driver_that_appears_later_is_taken_up(start_daemon, simgpu, tmp_path):
    daemon = start_daemon(tmp_path / "libcuda.so.1")
    assert daemon.settled_device("gpu")["state"] == "unavailable"
    shutil.copy(simgpu, tmp_path / "partial")
    (tmp_path / "partial").rename(tmp_path / "libcuda.so.1")
    wait_until(lambda: daemon.device("gpu")["state"] == "ready", "the GPU is ready")
    assert "gpu 0 (simulated)" in run_gelu(daemon, tmp_path, "gpu").stderr


def test_kernels_are_loaded_once_and_only_by_the_worker(gpu_daemon, tmp_path):
    for _ in range(3):
        assert run_gelu(gpu_daemon, tmp_path, "gpu").returncode == 0
    counters = gpu_daemon.simgpu_counters()
    assert (counters["module_loads"], counters["launches"]) == (1, 4)
    processes = {kind: gpu_daemon.device(kind)["pid"] for kind in ("cpu", "gpu")}
    for kind, pid in {**processes, "server": gpu_daemon.process.pid}.items():
        with open(f"/proc/{pid}/maps") as maps:
            assert ("libcuda" in maps.read()) == (kind == "gpu")


def test_the_probe_needs_no_daemon(simgpu, tmp_path):
    found = run_program(
        GPUD, "probe", "--json", GPUD_CUDA_DRIVER=None, LD_LIBRARY_PATH=simgpu.parent
    )
    assert found.returncode == 0
    assert json.loads(found.stdout)["driver"] == str(simgpu)

    odd = tmp_path / 'a "b"\\\n\x1b.so'
    missing = run_program(GPUD, "probe", "--json", "--cuda-driver", odd)
    assert missing.returncode == 3
    assert 'a "b"\\\\x0a\\x1b.so' in json.loads(missing.stdout)["reason"]


def test_a_cpu_only_build_says_so(cpu_daemon):
    is_cpu_only = not SIMGPU.exists()
    assert ("CPU-only" in cpu_daemon.settled_device("gpu")["reason"]) == is_cpu_only
    assert ("CPU-only" in cpu_daemon.ctl("doctor").stdout) == is_cpu_only
    assert ("CPU-only" in run_program(GPUD, "--version").stdout) == is_cpu_only
