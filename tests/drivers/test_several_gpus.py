"""A worker for each GPU that is selected, and no GPU's trouble for another."""

import os
import signal

import pytest
from drivers.machine import SYSTEM, UUIDS
from support.programs import GPUD, run_program, wait_until


def test_each_gpu_has_a_worker_and_the_driver_starts_once_for_each(machine):
    machine.driver(devices=3, stats=machine.root / "stats-%p")
    machine.start()
    gpus = machine.wait_for("ready", "ready", "ready")
    assert [gpu["name"] for gpu in gpus] == [f"gpu {index} (simulated)" for index in range(3)]
    assert [gpu["uuid"] for gpu in machine.doctor()["gpus"]] == UUIDS[:3]
    machine.daemon.stop()
    started = {path.name for path in machine.root.glob("stats-*")}
    assert started == {f"stats-{gpu['pid']}" for gpu in gpus}


@pytest.mark.parametrize(
    ("variables", "chosen"),
    [
        ({"GPUD_GPUS": " 02, 0\r\n"}, [(2, 2), (0, 0)]),
        ({"GPUD_GPUS": f"{UUIDS[1].upper()},gpu-5132"}, [(1, 1), (2, 2)]),
        ({"GPUD_GPUS": "ALL", "CUDA_VISIBLE_DEVICES": "2,1"}, [(0, 2), (1, 1)]),
        ({"GPUD_GPUS": "1", "CUDA_VISIBLE_DEVICES": "2,0"}, [(1, 0)]),
    ],
)
def test_selection(machine, variables, chosen):
    machine.driver(devices=3)
    machine.set(**variables)
    machine.start()
    machine.wait_for(*["ready"] * len(chosen))
    gpus = machine.doctor()["gpus"]
    assert [(gpu["index"], UUIDS.index(gpu["uuid"])) for gpu in gpus] == chosen


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("0,,1", 'has ""'),
        ("-1", 'has "-1"'),
        ("0 1", 'has "0 1"'),
        ("0,all", 'has "all"'),
        ("GPU-xyz", 'has "GPU-xyz"'),
        (UUIDS[0] + "0", f'has "{UUIDS[0]}0"'),
        ("1,01", "names 1 twice"),
        (",".join(map(str, range(64))), "names more than 63 GPUs"),
    ],
)
def test_a_selection_that_makes_no_sense_is_refused(socket_path, text, complaint):
    result = run_program(GPUD, "--socket", socket_path, "--gpus", text)
    assert result.returncode == 2 and f"GPUD_GPUS {complaint}" in result.stderr


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("none", "gpus_none", "GPUD_GPUS is none"),
        ("2", "no_such_gpu", "there is no GPU 2 among the 2"),
        ("GPU-ffff", "no_such_gpu", "there is no GPU GPU-ffff"),
        ("GPU-513", "no_such_gpu", "the UUIDs of 2 GPUs begin with GPU-513"),
    ],
)
def test_a_selection_that_leaves_no_gpu(machine, text, code, words):
    machine.driver(devices=2)
    machine.set(GPUD_GPUS=text)
    machine.start()
    machine.check_on_cpu(code, words)


def test_a_gpu_that_is_named_in_two_ways_gets_one_worker(machine):
    machine.driver()
    machine.set(GPUD_GPUS=f"0,{UUIDS[0]}")
    machine.start()
    wait_until(lambda: "starting" not in [gpu["state"] for gpu in machine.gpus()], "both settle")
    gpus = sorted(machine.check_on_gpu()["gpus"], key=lambda gpu: gpu["state"])
    assert [gpu["state"] for gpu in gpus] == ["ready", "unavailable"]
    assert gpus[1]["reason"] == "gpu 0 (simulated) is selected twice"


@pytest.mark.parametrize(
    ("broken", "fault", "code"),
    [
        (0, "cuDevicePrimaryCtxRetain=46", "gpu_exclusive"),
        (0, "cuDeviceGetName=crash", "driver_crashed"),
        (1, "cuLaunchKernel=719", "kernel_failed"),
    ],
)
def test_a_broken_gpu_costs_only_itself_and_is_tried_again(machine, broken, fault, code):
    machine.driver(devices=2, fault=f"{broken}:{fault}")
    machine.start()
    good = 1 - broken
    before = machine.wait_for(*["unavailable" if i == broken else "ready" for i in range(2)])
    assert f"ran on gpu {good} (simulated)" in machine.gelu("gpu")
    report = machine.doctor()
    assert report["usable"] and report["gpus"][broken]["code"] == code
    assert report["gpus"][broken]["fix"] in machine.ctl("doctor").stdout

    machine.script(devices=2)
    assert machine.wait_for("ready", "ready")[good]["pid"] == before[good]["pid"]


def test_a_gpu_that_hangs_as_it_starts_holds_up_no_other(machine):
    machine.driver(devices=2, fault="0:cuDevicePrimaryCtxRetain=hang")
    machine.set(GPUD_PROBE_TIMEOUT=600)
    machine.start()
    machine.wait_for("starting", "ready")
    assert "ran on gpu 1 (simulated)" in machine.gelu("gpu")


def test_a_restart_keeps_to_its_gpu_when_indices_shift(machine):
    machine.driver(devices=2)
    machine.start()
    first, second = machine.wait_for("ready", "ready")
    machine.file(f"{SYSTEM}/simgpu.env", "SIMGPU_DEVICES=2\nCUDA_VISIBLE_DEVICES=1\n")
    os.kill(first["pid"], signal.SIGKILL)
    machine.wait_for("unavailable", "ready")
    os.kill(second["pid"], signal.SIGKILL)
    wait_until(lambda: machine.gpus()[1]["restarts"] == 1, "the loss is seen")
    machine.wait_for("unavailable", "ready")
    gone, moved = machine.doctor()["gpus"]
    assert gone["code"] == "no_such_gpu" and (moved["index"], moved["uuid"]) == (0, UUIDS[1])
