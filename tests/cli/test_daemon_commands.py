"""gpudctl with a daemon, and with the promise of one."""

import json
import shutil
import signal

import pytest
from support.programs import BUILD, GPUD, GPUDCTL, PATIENCE, SIMGPU

GELU = "run", "gelu", "x.npy", "-o", "y.npy"
WHY_NO_GPU = "no-driver.so" if SIMGPU.exists() else "CPU-only"


@pytest.fixture(autouse=True)
def promised(ctl):
    """A wait for a daemon that never comes would outlast the test's patience."""
    ctl.save("x.npy", [-50.0, 50.0])
    ctl.variables |= {"GPUD_ON": None, "GPUD_PACK_PATH": None, "GPUD_WAIT": 2 * PATIENCE}
    ctl.variables |= {"GPUD_CUDA_DRIVER": ctl.folder / "no-driver.so"}


def test_without_a_daemon(ctl, socket_path):
    assert str(socket_path) in ctl.fail(3, "ping")
    assert str(socket_path) in ctl.fail(3, "status")
    assert b"gelu" in ctl.succeed("ops").stdout
    assert "unknown operator" in ctl.fail(2, "ops", "mirror")
    assert ctl.succeed("ops", "gpud.zoom").stdout == ctl.succeed("ops", "zoom").stdout
    for place in ("daemon", "gpu"):
        assert str(socket_path) in ctl.fail(3, *GELU, "--on", place, variables={"GPUD_WAIT": 0})


def test_a_broken_promise_is_a_warning_even_when_quiet(ctl):
    said = ctl.succeed(*GELU, "-q", variables={"GPUD_WAIT": 0}).stderr
    assert said.startswith("gpudctl: warning: gelu ran on local cpu: ") and said.count("\n") == 1
    assert ctl.load("y.npy").tolist() == [0, 50]


def test_with_a_cpu_daemon(ctl, cpu_daemon):
    assert b"ready" in ctl.succeed("ping").stdout
    assert WHY_NO_GPU in ctl.fail(3, "ping", "--on", "gpu")
    assert WHY_NO_GPU in ctl.fail(3, *GELU, "--on", "gpu")
    assert "ran on daemon cpu: " in ctl.succeed(*GELU, "--on", "daemon").stderr
    assert ctl.load("y.npy").tolist() == [0, 50]
    assert WHY_NO_GPU.encode() in ctl.succeed("status").stdout
    assert json.loads(ctl.succeed("status", "--json").stdout)["devices"]
    doctor = ctl("doctor", "--json")
    assert (doctor.returncode, doctor.stderr) == (3, "") and json.loads(doctor.stdout)


def test_with_a_gpu_daemon(ctl, gpu_daemon):
    assert b"simulated" in ctl.succeed("doctor").stdout
    assert b"ready" in ctl.succeed("ping", "--on", "gpu").stdout
    said = ctl.succeed(*GELU, "--on", "gpu").stderr
    assert said.startswith("gpudctl: gelu ran on gpu 0 (") and said.endswith(")\n")
    assert ctl.load("y.npy").tolist() == [0, 50]


def test_the_socket_flag_beats_the_variable(ctl, cpu_daemon):
    ctl.variables["GPUD_SOCKET"] = cpu_daemon.socket.with_name("other.sock")
    ctl.fail(3, "ping")
    ctl.succeed("ping", "--socket", cpu_daemon.socket)
    ctl.succeed("--socket", cpu_daemon.socket, *GELU, "--on", "daemon")


def test_ping_waits(ctl, start_daemon):
    ping = ctl.start("ping", "--wait", str(PATIENCE))
    start_daemon()
    assert ping.wait(PATIENCE) == 0


def test_an_operator_that_only_the_daemon_has(ctl, start_daemon):
    start_daemon(GPUD_PACK_PATH=ctl.packs).settled_device("cpu")
    assert b"\nmirror_attrs " in ctl.succeed("ops").stdout
    assert b"mirror" not in ctl.succeed("ops", variables={"GPUD_ON": "local"}).stdout
    assert b"count: an integer (required)" in ctl.succeed("ops", "mirror_attrs").stdout
    result = ctl.succeed("run", "mirror_attrs", "-acount=4", "-asizes=5,6", "-oa.npy", "-ob.npy")
    assert "ran on daemon cpu" in result.stderr and ctl.load("a.npy").tolist() == [1, 4, 0, 5, 6]


def test_a_daemon_that_hangs(ctl, cpu_daemon):
    cpu_daemon.process.send_signal(signal.SIGSTOP)
    assert "timeout" in ctl.fail(1, *GELU, "--on", "daemon", "--timeout", "0.05")


def test_doctor_probes_without_a_daemon(ctl, socket_path):
    result = ctl("doctor", "--json")
    assert result.returncode == 3 and str(socket_path) in result.stderr
    assert json.loads(result.stdout) and WHY_NO_GPU.encode() in result.stdout


def test_doctor_probes_a_gpu(ctl, simgpu):
    assert b"simulated" in ctl.succeed("doctor", variables={"GPUD_CUDA_DRIVER": simgpu}).stdout


def test_doctor_finds_gpud_on_path_and_uses_no_shell(ctl):
    (ctl.folder / "lib").symlink_to(BUILD / "lib")
    (ctl.folder / "bin").mkdir()
    alone = shutil.copy(GPUDCTL, ctl.folder / "bin")
    found = ctl("doctor", program=alone, variables={"PATH": f"{ctl.folder}::{GPUD.parent}"})
    assert found.returncode == 3 and WHY_NO_GPU.encode() in found.stdout

    (ctl.folder / "gpud").write_text("echo > made-by-a-shell")
    (ctl.folder / "gpud").chmod(0o755)
    result = ctl("doctor", program=alone, variables={"PATH": ctl.folder})
    assert result.returncode == 3 and "Exec format error" in result.stderr
    assert b"no gpud beside gpudctl or on PATH" in result.stdout
