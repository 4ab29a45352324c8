"""The lives of workers: replaced, paced, abandoned, drained, and never left behind."""

import ctypes
import os
import signal
import time

import pytest
from drivers.machine import SYSTEM, is_running
from support.programs import wait_until

PTRACE_SEIZE = 0x4206
ALL_CHILDREN = 0x40000000  # __WALL


def next_worker(machine, old=None, state="ready"):
    def found():
        gpu = machine.gpus()[0]
        return gpu["state"] == state and gpu["pid"] != old and gpu["pid"]

    return wait_until(found, f"another worker is {state}")


def hold_as_zombie(machine, pid):
    """A traced process's parent hears of its death only after the tracer, so to the daemon it is
    one that cannot be killed. Returns a function that lets it go."""
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.ptrace(*map(ctypes.c_long, (PTRACE_SEIZE, pid, 0, 0))) != 0:
        pytest.skip(f"cannot trace a worker: {os.strerror(ctypes.get_errno())}")
    held = [pid]

    def release():
        if held:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(held.pop(), ALL_CHILDREN)

    machine.cleanups.callback(release)
    return release


def test_a_driver_that_is_installed_later_is_taken_up(machine):
    machine.start()
    machine.check_on_cpu("no_gpu")
    machine.driver("/usr/local/nvidia/lib64")
    machine.wait_for("ready")
    machine.check_on_gpu("/usr/local/nvidia/lib64")


def test_the_search_gets_past_every_kind_of_bad_library(machine):
    bad = {
        "driver_empty": {"content": b""},
        "driver_unloadable": {"content": b"text" * 99},
        "driver_stub": {"fault": "*=34"},
        "driver_crashed": {"fault": "cuInit=crash"},
        "version_mismatch": {"fault": "cuInit=803"},
        "driver_too_old": {"driver_version": 11000},
        "kernel_failed": {"fault": "cuLaunchKernel=700"},
    }
    for code, how in bad.items():
        machine.driver(f"/opt/{code}", **how)
    machine.path("/opt/fifo").mkdir()
    os.mkfifo(machine.path("/opt/fifo/libcuda.so.1"))
    machine.library_path(*(f"/opt/{name}" for name in [*bad, "fifo", "nothing"]))
    machine.driver()
    machine.driver("/usr/lib/wsl/lib")
    machine.start()
    machine.wait_for("ready")
    codes = [library["code"] for library in machine.check_on_gpu(SYSTEM)["libraries"]]
    assert codes == [*bad, "driver_unloadable", "ok", None]


def test_a_driver_that_is_named_is_the_only_one_tried(machine):
    machine.driver()
    machine.set(GPUD_CUDA_DRIVER=machine.driver("/opt/named", fault="cuInit=802"))
    machine.start()
    assert len(machine.check_on_cpu("fabric_not_ready")["libraries"]) == 1


def test_a_bare_name_is_looked_up_as_the_loader_would(machine):
    machine.driver("/opt/mine", "libmine.so")
    machine.library_path("/opt/mine")
    machine.set(GPUD_CUDA_DRIVER="libmine.so")
    machine.start()
    machine.check_on_gpu("/opt/mine/libmine.so")


@pytest.mark.once
def test_kills_never_cost_the_device(machine):
    machine.driver()
    machine.start()
    worker = next_worker(machine)
    for _ in range(7):
        os.kill(worker, signal.SIGKILL)
        worker = next_worker(machine, worker)
    assert machine.check_on_gpu()["gpus"][0]["restarts"] == 7
    assert "unavailable" not in machine.daemon.log()


@pytest.mark.once
def test_requests_that_kill_workers_slow_restarts_but_do_not_cost_the_device(machine):
    machine.driver(fault="cuLaunchKernel@2=700")
    machine.start()
    machine.wait_for("ready")
    begun = time.monotonic()
    while machine.gpus()[0]["restarts"] < 8:
        assert "died on this request" in machine.gelu("daemon")
    machine.wait_for("ready")
    assert time.monotonic() - begun > 2
    assert "unavailable" not in machine.daemon.log()


@pytest.mark.once
def test_retries_leave_growing_gaps(machine):
    machine.driver(fault="cuLaunchKernel=701", stats=machine.root / "stats-%p")
    begun = time.monotonic()
    machine.start()
    wait_until(lambda: len({path.stem for path in machine.root.glob("stats-*")}) >= 3, "3 tries")
    assert time.monotonic() - begun > 0.5 + 1
    assert machine.daemon.log().count("is unavailable") == 1


def test_a_worker_that_is_killed_as_it_starts_says_nothing_of_the_device(machine):
    machine.driver(fault="cuInit=hang")
    machine.set(GPUD_PROBE_TIMEOUT=600)
    machine.start()
    worker = None
    for last in [False] * 5 + [True]:
        worker = next_worker(machine, worker, "starting")
        if last:
            machine.script()
        os.kill(worker, signal.SIGKILL)
    machine.check_on_gpu()
    assert "unavailable" not in machine.daemon.log()


@pytest.mark.once
def test_workers_that_cannot_be_killed_are_left_behind_but_only_so_many(machine):
    machine.driver()
    machine.start()
    worker, releases = None, []
    for _ in range(3):
        worker = next_worker(machine, worker)
        releases.append(hold_as_zombie(machine, worker))
        os.kill(worker, signal.SIGKILL)
    machine.wait_for("unavailable")
    machine.check_on_cpu("workers_stuck", "reboot")
    assert "cannot be killed; starting another" in machine.daemon.log()
    releases[0]()
    machine.wait_for("ready")
    machine.daemon.stop()


@pytest.mark.parametrize("fault", ["", "cuInit=hang"])
def test_no_worker_outlives_a_daemon_that_is_killed(machine, fault):
    machine.driver(fault=fault)
    machine.set(GPUD_PROBE_TIMEOUT=600)
    daemon = machine.start()
    workers = [next_worker(machine, state="starting" if fault else "ready")]
    workers.append(daemon.settled_device("cpu")["pid"])
    os.kill(workers[1], signal.SIGSTOP)
    daemon.process.kill()
    daemon.process.wait()
    wait_until(lambda: not any(map(is_running, workers)), "the workers have gone")


def test_a_gpu_in_exclusive_mode_survives_sleep(machine):
    machine.driver(lock=machine.root / "lock", compute_mode=3)
    machine.set(GPUD_IDLE_TIMEOUT=0.01)
    machine.start()
    for _ in range(4):
        machine.wait_for("asleep")
        assert "ran on gpu 0" in machine.gelu("gpu")
    machine.wait_for("asleep")
    report = machine.doctor()
    assert report["usable"] and report["gpus"][0]["restarts"] == 0
    assert "unavailable" not in machine.daemon.log()


def test_resume_finds_the_driver_that_was_installed_while_drained(machine):
    old = machine.driver(devices=2)
    machine.start()
    workers = [gpu["pid"] for gpu in machine.wait_for("ready", "ready")]
    assert machine.ctl("drain").returncode == 0
    assert not any(map(is_running, workers))
    assert machine.doctor()["code"] == "drained"
    assert "gpudctl resume" in machine.gelu("daemon")

    old.unlink()
    machine.driver("/usr/local/nvidia/lib64", devices=3)
    assert machine.ctl("resume").returncode == 0
    assert all(gpu["restarts"] == 0 for gpu in machine.wait_for("ready", "ready", "ready"))
    assert machine.doctor()["driver"] == str(machine.path("/usr/local/nvidia/lib64/libcuda.so.1"))
