"""gpudctl doctor: with a daemon, without one, and about the caller's own container."""

import grp
import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest
from drivers.machine import STAGED, SYSTEM, as_32_bit, simulated_bytes
from support.programs import run_program

MEMBERS = {"usable", "state", "name", "details", "driver", "code", "reason", "fix", "gpu_code"}
MEMBERS |= {"version", "socket", "gpus", "libraries", "nodes", "kernel_module", "variables"}
MEMBERS |= {"daemon", "loader"}


def without_gpud(machine, *arguments):
    alone = shutil.copy(STAGED / "gpudctl", machine.root)
    return run_program(alone, "doctor", *arguments, **machine.variables, PATH=machine.root)


def test_all_that_was_found_is_shown(machine):
    machine.gpu_host(version="580.65.06")
    machine.deny_nodes("nvidia1")
    machine.installed_driver("580.65.06", driver_version=13020)
    machine.set(CUDA_VISIBLE_DEVICES="0", CUDA_CACHE_PATH="", NVIDIA_API_KEY="secret")
    machine.start()
    report = machine.doctor()
    link = str(machine.path(f"{SYSTEM}/libcuda.so.1"))
    real_path = os.path.realpath(link)
    assert set(report) == MEMBERS and report["daemon"]["answers"]
    assert report["libraries"] == [
        {
            "path": link,
            "real_path": real_path,
            "cuda_version": "13.2",
            "code": "ok",
            "verdict": "it works",
        }
    ]
    assert report["kernel_module"] == "580.65.06"
    errors = {node["path"]: node["error"] for node in report["nodes"]}
    assert errors["/dev/nvidiactl"] is None and errors["/dev/nvidia1"] == "Permission denied"
    assert report["variables"]["CUDA_CACHE_PATH"] == ""

    text = machine.ctl("doctor").stdout
    for words in (real_path, "CUDA 13.2", "/dev/nvidia1: Permission denied", "_DEVICES=0"):
        assert words in text
    assert "secret" not in text + json.dumps(report)


def test_a_daemon_is_asked_rather_than_competed_with(machine):
    machine.driver(lock=machine.root / "lock", compute_mode=3)
    machine.start()
    assert machine.doctor()["socket"] == str(machine.socket)
    assert machine.doctor("--here")["code"] == "gpu_exclusive"


def test_a_daemon_that_requires_a_gpu_is_still_asked(machine):
    machine.set(GPUD_REQUIRE_GPU=1)
    machine.start()
    report = machine.doctor()
    assert report["daemon"]["answers"] and report["code"] == "no_gpu"


@pytest.mark.once
def test_a_starting_daemon_is_waited_for_but_not_for_ever(machine):
    machine.driver(fault="cuInit=hang")
    machine.set(GPUD_PROBE_TIMEOUT=600)
    machine.start()
    assert machine.doctor(GPUD_PROBE_TIMEOUT=0.1, GPUD_ANSWER_TIMEOUT=2)["state"] == "starting"


@pytest.mark.once
def test_a_stopped_daemon(bare_machine):
    bare_machine.start().process.send_signal(signal.SIGSTOP)
    report = bare_machine.doctor(GPUD_ANSWER_TIMEOUT=1)
    assert set(report) == MEMBERS
    assert report["code"] == report["daemon"]["code"] == "daemon_silent"


def bind(path):
    end = socket.socket(socket.AF_UNIX)
    end.bind(str(path))
    return end


@pytest.mark.parametrize(
    ("make", "code", "words"),
    [
        (lambda path: None, "socket_missing", "does not exist"),
        (lambda path: bind(path).close(), "socket_stale", "is stale"),
        (lambda path: path.write_text("mine"), "not_a_socket", "is a file, not a socket"),
        (lambda path: path.mkdir(), "not_a_socket", "is a folder, not a socket"),
    ],
)
def test_without_a_daemon_the_socket_is_diagnosed_and_the_gpu_probed(machine, make, code, words):
    make(machine.socket)
    machine.driver()
    report = machine.doctor()
    assert set(report) == MEMBERS and report["usable"] and report["socket"] is None
    assert (report["daemon"]["answers"], report["daemon"]["code"]) == (False, code)
    text = machine.ctl("doctor")
    assert text.returncode == 0 and f"{machine.socket} {words}" in text.stdout


def test_permissions_name_the_group_to_join(bare_machine):
    machine, folder = bare_machine, bare_machine.socket.parent
    machine.unprivileged()
    with bind(machine.socket) as listener:
        listener.listen()
        join = f"usermod -aG {grp.getgrgid(machine.socket.stat().st_gid).gr_name} "
        # The owner's bits are clear, so that this holds for a test that is not run by root.
        machine.socket.chmod(0o060)
        report = machine.doctor()
        assert report["code"] == "socket_denied" and join in report["fix"]
        machine.socket.chmod(0o400)
        assert "--socket-mode" in machine.doctor()["fix"]
        folder.chmod(0o050)
        machine.cleanups.callback(folder.chmod, 0o700)
        report = machine.doctor()
        assert f"folder {folder} (mode 050" in report["reason"] and join in report["fix"]


def test_odd_text_stays_text(bare_machine):
    odd = "/a'\"\\\n\x1b\udcff"
    bare_machine.set(GPUD_CUDA_DRIVER=odd, LD_LIBRARY_PATH=odd, GPUD_SOCKET=odd)
    for flags in ([], ["--here"]):
        assert bare_machine.doctor(*flags)["variables"]["LD_LIBRARY_PATH"].endswith(r"\x1b\xff")
        text = bare_machine.ctl("doctor", *flags)
        assert "\x1b" not in text.stdout + text.stderr


def test_a_bad_setting_still_gives_a_report(bare_machine):
    result = bare_machine.ctl("doctor", "--json", GPUD_GPUS="first")
    assert result.returncode == 3 and 'GPUD_GPUS has "first"' in result.stderr
    assert json.loads(result.stdout)["code"] == "probe_failed"


def test_here_ignores_the_daemon(machine):
    machine.set(GPUD_CUDA_DRIVER=machine.driver("/opt/the daemon's"))
    machine.start()
    machine.set(GPUD_CUDA_DRIVER=None, NVIDIA_VISIBLE_DEVICES="void")
    assert machine.doctor()["usable"]
    report = machine.doctor("--here")
    assert set(report) == MEMBERS and report["daemon"] is None
    assert report["code"] == report["loader"]["code"] == "container_without_gpu"


def ahead_of_a_good_one(**how):
    def stage(machine):
        machine.driver("/opt/first", **how)
        machine.library_path("/opt/first")
        machine.driver()

    return stage


@pytest.mark.parametrize(
    ("stage", "code"),
    [
        (lambda machine: machine.driver(), None),
        (lambda machine: machine.driver("/usr/local/nvidia/lib64"), "not_on_library_path"),
        (lambda machine: machine.driver(name="libcuda.so.535.113.01"), "link_missing"),
        (ahead_of_a_good_one(content=b""), "driver_empty"),
        (ahead_of_a_good_one(fault="*=34"), "driver_stub"),
        (ahead_of_a_good_one(fault="cuInit=crash"), "driver_crashed"),
    ],
)
def test_here_says_what_other_programs_get_where_gpud_finds_a_gpu(machine, stage, code):
    stage(machine)
    report = machine.doctor("--here")
    loader = report["loader"]
    assert report["usable"] and (loader["usable"], loader["code"]) == (code is None, code)
    assert (loader["reason"] or "find a GPU") in machine.ctl("doctor", "--here").stdout

    alone = without_gpud(machine, "--here", "--json")
    report = json.loads(alone.stdout)
    assert set(report) == MEMBERS and (report["loader"], report["code"]) == (loader, code)
    assert alone.returncode == (3 if code else 0) and report["libraries"]


@pytest.mark.once
def test_here_outlasts_a_driver_that_hangs(machine):
    machine.driver(fault="cuInit=hang")
    machine.set(GPUD_PROBE_TIMEOUT=1)
    result = without_gpud(machine, "--here")
    assert result.returncode == 3 and "timed out after 1 s in cuInit" in result.stdout


def test_without_gpud_or_a_daemon(bare_machine):
    result = without_gpud(bare_machine, "--json")
    assert (result.returncode, json.loads(result.stdout)["code"]) == (3, "gpud_missing")


LOAD = "import ctypes; ctypes.CDLL('libcuda.so.1'); print(open('/proc/self/maps').read())"


def test_the_fix_that_is_printed_satisfies_the_real_loader(machine):
    driver = machine.driver("/opt/it's $odd", "libcuda.so.535.113.01")
    machine.set(GPUD_CUDA_DRIVER=driver)
    command = machine.doctor("--here")["loader"]["fix"].split("`")[1]
    script = f'{command} && exec "$0" -c "$1"'
    loaded = subprocess.check_output(["sh", "-c", script, sys.executable, LOAD], text=True)
    assert str(driver) in loaded


@pytest.mark.parametrize("first", ["empty", "text", "32-bit", "other CPU", "dangling"])
def test_here_passes_over_what_the_real_loader_does(machine, first):
    whole = simulated_bytes()
    contents = {"empty": b"", "text": b"text" * 99, "32-bit": as_32_bit(whole)}
    contents["other CPU"] = whole[:18] + b"\x15" + whole[19:]
    bad = machine.driver("/opt/first", content=contents.get(first))
    if first == "dangling":
        bad.unlink()
        bad.symlink_to("nothing")
    good = machine.driver("/opt/second")
    machine.library_path("/opt/first", "/opt/second")
    real = run_program(sys.executable, "-c", LOAD, **machine.variables)
    picked = json.loads(without_gpud(machine, "--here", "--json").stdout)["driver"]
    assert picked == str(good if real.returncode == 0 else bad)
    assert picked in real.stdout + real.stderr


def test_the_staged_cache_is_in_glibcs_format(bare_machine):
    cache = bare_machine.loader_cache("/opt/nvidia/libcuda.so.1")
    ldconfig = shutil.which("ldconfig", path=f"{os.environ['PATH']}:/sbin")
    listing = subprocess.check_output([ldconfig, "-p", "-C", cache], text=True)
    assert f"=> {bare_machine.root}/opt/nvidia/libcuda.so.1" in listing


def test_a_damaged_cache_is_passed_over(machine):
    cache = machine.loader_cache("/opt/nvidia/libcuda.so.1")
    whole = cache.read_bytes()
    machine.driver()
    for damaged in (whole[:30], whole[:60], whole[:-1], whole[:20] + b"\xff" * 99):
        cache.write_bytes(damaged)
        assert without_gpud(machine, "--here").returncode == 0
