"""A broken pack is named, and costs the other operators nothing."""

import os
import signal
import sys

import pytest
from support.programs import BUILD, gpudctl, run_program

SAFE_TO_LOAD = {
    "wrong_abi": "it is built for pack ABI 2; this gpud has 1",
    "clash": "the name gelu is taken by the pack gpud",
    "half": "it is cut short",
    "pipe": "it is not a regular file",
}
LEFT_OUT = SAFE_TO_LOAD | {
    "constructor_crash": "it crashed on loading (Illegal instruction)",
    "constructor_exit": "it exited on loading, with status 0",
    "entry_crash": "it crashed on loading",
    "bad_schema": "its descriptors hold a bad pointer",
    "bad_summary": "its descriptors hold a bad pointer",
    "lost_fatbin": "its descriptors hold a bad pointer",
}


def folder_with(packs, flaws):
    folder = packs("sound", *(set(flaws) - {"pipe"}))
    os.mkfifo(folder / "pipe.so")
    os.truncate(folder / "half.so", (folder / "half.so").stat().st_size // 2)
    return folder


def assert_named(flaws, text):
    for flaw, cause in flaws.items():
        assert f"/{flaw}.so was left out: {cause}" in text


def test_the_daemon_leaves_out_what_does_not_load(start_daemon, packs, call):
    daemon = start_daemon(GPUD_PACK_PATH=folder_with(packs, LEFT_OUT))
    assert call(daemon, "sound_op", "daemon").returncode == 0
    ops = daemon.ctl("ops")
    assert ops.returncode == 0 and "sound_op" in ops.stdout and "crash_op" not in ops.stdout
    problems = daemon.status()["pack_problems"]
    assert len(problems) == len(LEFT_OUT) and daemon.device("cpu")["restarts"] == 0
    for text in (daemon.log(), daemon.ctl("status").stdout, ops.stderr, "\n".join(problems)):
        assert_named(LEFT_OUT, text)


def test_gpudctl_outlasts_them_too(packs):
    folder = folder_with(packs, LEFT_OUT)
    ops = gpudctl("ops", GPUD_PACK_PATH=folder)
    assert ops.returncode == 0 and "sound_op" in ops.stdout
    assert_named(LEFT_OUT, ops.stderr)


def test_an_application_outlasts_what_can_be_seen_beforehand(packs):
    code = "import gpud; print(gpud.sound_op(gpud.empty(3, 'float32')).shape); gpud.run('half_op')"
    variables = {"GPUD_PACK_PATH": folder_with(packs, SAFE_TO_LOAD), "PYTHONPATH": BUILD / "python"}
    result = run_program(sys.executable, "-c", code, **variables)
    assert result.stdout == "(3,)\n" and "half.so was left out: it is cut short" in result.stderr


def test_the_error_of_a_call_names_the_pack(start_daemon, packs, call):
    result = call(start_daemon(GPUD_PACK_PATH=packs("entry_crash")), "entry_crash_op", "daemon")
    assert result.returncode == 2 and "entry_crash.so was left out: it crashed" in result.stderr


def test_a_file_that_is_reached_twice_is_no_clash(packs):
    folder = packs("sound")
    ops = gpudctl("ops", GPUD_PACK_PATH=f"{folder}:{folder}/.")
    assert "sound_op" in ops.stdout and ops.stderr == ""


@pytest.mark.once
def test_a_pack_that_hangs_is_tried_once(start_daemon, packs, call):
    folder = packs("constructor_hang", "sound")
    daemon = start_daemon(GPUD_PACK_PATH=folder, GPUD_PROBE_TIMEOUT=6)
    worker = daemon.settled_device("cpu")["pid"]
    assert_named({"constructor_hang": "it did not load within 2 s"}, daemon.log())
    # Were it tried again, the next worker would find another fault.
    (folder / "constructor_hang.so").unlink()
    (folder / "constructor_hang.so").touch()
    os.kill(worker, signal.SIGKILL)
    assert call(daemon, "sound_op", "daemon").returncode == 0
    assert "constructor_hang.so was left out: it did not load" in call(daemon, "x", "daemon").stderr


@pytest.mark.parametrize("flaw", ["infer_crash", "cost_crash", "cpu_crash"])
def test_a_crash_in_an_operator_is_blamed_on_its_pack(start_daemon, packs, call, flaw):
    daemon = start_daemon(GPUD_PACK_PATH=packs(flaw))
    result = call(daemon, f"{flaw}_op", "daemon")
    assert result.returncode == 1
    assert call(daemon, "gelu", "daemon").returncode == 0
    for text in (
        result.stderr,
        daemon.log(),
        daemon.ctl("status").stdout,
        daemon.ctl("ops").stderr,
    ):
        assert f"{flaw}_op of the pack {flaw}: 4 workers of daemon cpu died" in text


def test_so_is_one_on_the_gpu(start_daemon, packs, call, simgpu):
    daemon = start_daemon(simgpu, GPUD_PACK_PATH=packs("gpu_crash"))
    result = call(daemon, "gpu_crash_op", "gpu")
    assert result.returncode == 1 and "gpu_crash_op of the pack gpu_crash: " in result.stderr
    assert call(daemon, "gelu", "gpu").returncode == 0
    assert "of the pack gpu_crash" in daemon.status()["pack_problems"][0]
    assert "simgpu: finding" in daemon.log()
    daemon.log_path = daemon.log_path.with_name("without-the-trap")
    daemon.log_path.write_text("")


@pytest.mark.parametrize(
    ("flaw", "fault", "words"),
    [
        ("bad_fatbin", None, "did not load: "),
        ("a_fatal_fatbin", "cuModuleLoadDataEx@1=crash", "was left out: a worker crashed"),
    ],
)
def test_a_bad_fatbin_leaves_the_gpu_to_others(
    start_daemon, packs, call, simgpu, flaw, fault, words
):
    folder = packs(flaw, "sound")
    once = folder / "fired"
    daemon = start_daemon(simgpu, GPUD_PACK_PATH=folder, SIMGPU_FAULT=fault, SIMGPU_FAULT_ONCE=once)
    assert call(daemon, "sound_op", "gpu").returncode == 0
    result = call(daemon, f"{flaw}_op", "gpu")
    assert result.returncode == 3 and f"the GPU code of the pack {flaw} " in result.stderr
    result = call(daemon, f"{flaw}_op", "daemon")
    assert result.returncode == 0 and "daemon cpu" in result.stderr
    for text in (daemon.log(), daemon.ctl("status").stdout, daemon.ctl("ops").stderr):
        assert f"the GPU code of the pack {flaw} {words}" in text
