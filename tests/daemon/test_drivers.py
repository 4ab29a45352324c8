"""The driver as the shipped programs meet it. tests/drivers has the machines that are staged."""

import json
import shutil

import numpy as np
from support.programs import FATBINS, GPUD, SIMGPU, run_program, wait_until


def run_gelu(daemon, folder, place):
    np.save(folder / "x.npy", np.float32([-50, 0, 50]))
    result = daemon.ctl("run", "gelu", folder / "x.npy", "-o", folder / "y.npy", "--on", place)
    if result.returncode == 0:
        np.testing.assert_allclose(np.load(folder / "y.npy"), [0, 0, 50], atol=1e-6)
    return result


def test_a_named_driver_that_appears_later_is_taken_up(start_daemon, simgpu, tmp_path):
    daemon = start_daemon(tmp_path / "libcuda.so.1")
    assert daemon.settled_device("gpu")["code"] == "driver_missing"
    assert "no NVIDIA driver was found" in run_gelu(daemon, tmp_path, "daemon").stderr
    shutil.copy(simgpu, tmp_path / "partial")
    (tmp_path / "partial").rename(tmp_path / "libcuda.so.1")
    wait_until(lambda: daemon.device("gpu")["state"] == "ready", "the GPU is ready")
    assert "gpu 0 (simulated)" in run_gelu(daemon, tmp_path, "gpu").stderr


def test_kernels_are_loaded_once_and_only_by_the_worker(gpu_daemon, tmp_path):
    for _ in range(3):
        assert run_gelu(gpu_daemon, tmp_path, "gpu").returncode == 0
    counters = gpu_daemon.simgpu_counters()
    assert (counters["module_loads"], counters["launches"]) == (len(FATBINS), 4)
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
    assert (cpu_daemon.settled_device("gpu")["code"] == "cpu_only_build") == is_cpu_only
    assert ("CPU-only" in cpu_daemon.ctl("doctor").stdout) == is_cpu_only
    assert ("CPU-only" in run_program(GPUD, "--version").stdout) == is_cpu_only
