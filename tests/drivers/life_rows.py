"""Failures reported for other CUDA programs that come or go while the daemon runs."""

import errno
import os
import signal
import sys

from drivers.machine import is_running
from support import wire
from support.programs import BUILD, SIMGPU, run_program, wait_until

WAITS = ("cuStreamSynchronize", "cuEventSynchronize", "cuEventQuery")
ROWS = []


def row(number):
    def register(scenario):
        ROWS.append((number, scenario))
        return scenario

    return register


def start_working(m):
    """Returns the id of the GPU's worker."""
    m.start()
    return m.wait_for("ready")[0]["pid"]


def check_recovery(m, old_worker, *words):
    """One request meets the fault, and never learns of it."""
    m.arm()
    gpu = m.check_on_gpu()["gpus"][0]
    assert gpu["restarts"] == 1 and all(word in gpu["last_fault"] for word in words), gpu
    assert not is_running(old_worker)


def check_healing(m):
    m.script()
    m.wait_for("ready")
    m.check_on_gpu()


FORKING_PROGRAM = """
import ctypes, os, sys, numpy, gpud
driver = ctypes.CDLL(sys.argv[1])
assert driver.cuInit(0) == 0
if os.fork() == 0:
    print(driver.cuInit(0), gpud.run("gelu", numpy.float32([-50, 50]), on="gpu").sum(), flush=True)
    os._exit(0)
os.wait()
"""


@row(19)
def fork_after_cuinit(m):
    m.driver()
    start_working(m)
    variables = {"GPUD_SOCKET": m.socket, "PYTHONPATH": BUILD / "python"}
    result = run_program(sys.executable, "-c", FORKING_PROGRAM, SIMGPU, **variables)
    assert result.stdout == "3 50.0\n", result.stderr
    m.check_on_gpu()


@row(25)
def fabric_manager_starts_late(m):
    m.gpu_host()
    m.driver(fault="cuInit=802")
    m.start()
    m.check_on_cpu("fabric_not_ready", "nvidia-fabricmanager")
    check_healing(m)


@row(31)
def uvm_comes_after_the_service(m):
    m.module()
    m.nodes("nvidiactl", "nvidia0")
    m.driver(fault="cuInit=999")
    m.start()
    m.check_on_cpu("uvm_missing")
    m.nodes()
    check_healing(m)


@row(32)
def suspend_breaks_uvm(m):
    m.gpu_host()
    m.with_later_fault("*=999")
    worker = start_working(m)
    m.script(fault="cuInit=999")
    m.arm()
    assert "ran on daemon cpu" in m.gelu("daemon")
    m.check_on_cpu("uvm_broken", "rmmod nvidia_uvm")
    assert not is_running(worker)
    wait_until(lambda: m.gpus()[0]["pid"] is None, "nothing holds nvidia_uvm")
    check_healing(m)


@row(33)
def context_lost_across_suspend(m):
    m.with_later_fault(",".join(f"{call}=719" for call in WAITS))
    check_recovery(m, start_working(m), "(719)")


@row(34)
def daemon_reload_drops_the_device_rule(m):
    m.gpu_host()
    m.container()
    m.driver()
    worker = start_working(m)
    m.nodes(error=errno.EPERM)
    m.script(fault="cuInit=100")
    os.kill(worker, signal.SIGKILL)
    m.wait_for("unavailable")
    m.check_on_cpu("device_blocked", "/dev/nvidiactl", "restart the container")


@row(37)
def driver_hangs_at_exit(m):
    m.driver(fault="cuDevicePrimaryCtxRelease=hang")
    worker = start_working(m)
    m.check_on_gpu()
    m.daemon.stop()
    assert not is_running(worker)


@row(47)
def sticky_illegal_access(m):
    m.with_later_fault("cuLaunchKernel=700")
    check_recovery(m, start_working(m), "(700)")


@row(48)
def device_assert_shows_in_status(m):
    m.with_later_fault("cuLaunchKernel=710")
    worker = start_working(m)
    m.script(fault="cuInit=hang")
    m.arm()
    finish = m.begin_gelu("gpu")

    def replacement():
        gpu = m.gpus()[0]
        return gpu["pid"] not in (None, worker) and gpu

    gpu = wait_until(replacement, "another worker starts")
    assert (gpu["state"], gpu["restarts"]) == ("starting", 1)
    m.script()
    os.kill(gpu["pid"], signal.SIGKILL)
    assert "ran on gpu 0" in finish()
    assert "(710)" in m.ctl("doctor").stdout


@row(50)
def empty_tensor(m):
    m.driver()
    start_working(m)
    assert "ran on gpu 0" in m.gelu("gpu", count=0)
    assert m.check_on_gpu()["gpus"][0]["restarts"] == 0


@row(51)
def pinning_is_refused(m):
    m.with_later_fault("cuMemHostRegister=304")
    start_working(m)
    m.arm()
    client = wire.Connection(m.socket)
    source, target = client.add_operands(1 << 16)
    for _ in range(6):  # A region is pinned once it has been used several times over.
        assert client.run(source, target, place=wire.ON_GPU).status == wire.OK
    assert (source.array == target.array).all()
    client.close()
    assert m.marker.exists(), "nothing was pinned, so nothing was refused"
    assert m.check_on_gpu()["gpus"][0]["restarts"] == 0
