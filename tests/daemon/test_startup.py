"""The daemon's flags, its socket and its packs."""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess

import pytest
from support.programs import (
    GPUD,
    PATIENCE,
    TEST_PACKS,
    gpudctl,
    program_environment,
    run_program,
)


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        (["--sokcet", "x"], {}, "did you mean --socket?"),
        (["--threads"], {}, "--threads needs a value"),
        (["--threads=many"], {}, 'GPUD_THREADS is "many"; it must be a whole number'),
        (["--isa", "sse9"], {}, "must be scalar, baseline, avx2 or avx512"),
        (["--socket", "/tmp/" + "x" * 200], {}, "the most is 107"),
        ([], {"GPUD_SOCKET_MODE": "rw"}, "octal permissions"),
        ([], {"GPUD_PROBE_TIMEOUT": "1,5"}, 'GPUD_PROBE_TIMEOUT is "1,5"'),
        ([], {"GPUD_PROBE_TIMEOUT": "0"}, "must be above 0"),
        (["--max-mapped", "4 gigs"], {}, 'GPUD_MAX_MAPPED is "4 gigs"; it must be a size'),
        (["--max-mapped", "4"], {}, "it must be from 1048576 bytes"),
        (["--max-pinned", "1,5G"], {}, 'GPUD_MAX_PINNED is "1,5G"'),
        (["--max-request", "-1"], {}, 'GPUD_MAX_REQUEST is "-1"'),
        (["--max-queued", "0"], {}, "a whole number from 1"),
        (["--require-gpu=maybe"], {}, 'GPUD_REQUIRE_GPU is "maybe"; it must be 0, 1, false, true'),
        (["--metrics-address", "9450"], {}, "must be an IP address and a port"),
        (["--metrics-address", "127.0.0.1:65536"], {}, "must be an IP address and a port"),
    ],
)
def test_bad_settings_are_refused_by_name(arguments, variables, message, socket_path):
    result = run_program(GPUD, *arguments, GPUD_SOCKET=socket_path, GPUD_GPUS="none", **variables)
    assert result.returncode == 2 and message in result.stderr
    assert not socket_path.exists()


def test_settings_reach_the_worker_as_people_type_them(start_daemon):
    daemon = start_daemon(GPUD_THREADS=" 3\r", GPUD_ISA="Baseline ", GPUD_SOCKET_MODE="0666")
    assert daemon.settled_device("cpu")["details"] == "baseline, 3 threads"
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o666


def test_a_misspelt_variable_is_pointed_out(start_daemon):
    others = ("ON", "WAIT", "PORT", "SERVICE_HOST", "THREADS")
    daemon = start_daemon(GPUD_MAX_REQEST="4G", **{f"GPUD_{name}": 1 for name in others})
    assert "GPUD_MAX_REQEST is not a setting; did you mean GPUD_MAX_REQUEST?" in daemon.log()
    assert daemon.log().count("is not a setting") == 1


def test_a_second_daemon_refuses_and_the_first_carries_on(cpu_daemon):
    result = run_program(GPUD, "--socket", cpu_daemon.socket)
    assert result.returncode == 1 and "already serving" in result.stderr
    assert cpu_daemon.ctl("ping").returncode == 0


def test_a_stale_socket_is_replaced_and_removed_at_the_end(start_daemon):
    first = start_daemon()
    first.process.kill()
    first.process.wait()
    assert first.socket.exists()
    second = start_daemon()
    assert stat.S_IMODE(second.socket.stat().st_mode) == 0o660
    assert second.ctl("ping").returncode == 0
    second.process.send_signal(signal.SIGINT)
    assert second.process.wait() == 0 and not second.socket.exists()


@pytest.fixture(params=["daemon", "gpu"])
def start_from_shell(request, socket_path):
    """Gives the process of a daemon that a shell script has started, once it serves."""
    driver = request.getfixturevalue("simgpu") if request.param == "gpu" else socket_path / "none"
    environment = program_environment(GPUD_SOCKET=socket_path, GPUD_CUDA_DRIVER=driver)
    processes = []

    def start(script):
        command = ["bash", "-c", script, GPUD]
        processes.append(subprocess.Popen(command, env=environment, cwd=socket_path.parent))
        ping = gpudctl("ping", "--wait", PATIENCE, "--on", request.param, GPUD_SOCKET=socket_path)
        assert ping.returncode == 0, ping.stderr
        return processes[-1]

    yield start
    for process in processes:
        process.terminate()
        assert process.wait(PATIENCE) == 0


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_nothing_takes_the_place_of_a_closed_standard_descriptor(
    closed, start_from_shell, connect, socket_path
):
    pid = start_from_shell(f'exec "$0" --verbose </dev/null &>/dev/null {closed}').pid
    connect().run_checked()
    report = json.loads(gpudctl("status", "--json", GPUD_SOCKET=socket_path).stdout)
    workers = [device["pid"] for device in report["devices"] if device["state"] == "ready"]
    files = {os.readlink(f"/proc/{each}/fd/{n}") for each in (pid, *workers) for n in range(3)}
    assert workers and files == {os.devnull}


def test_a_log_at_the_limit_on_file_size_does_not_end_the_daemon(start_from_shell, connect):
    start_from_shell('head -c 64M /dev/zero >log; ulimit -f 65536; exec "$0" --verbose 2>>log')
    connect().run_checked()


def test_inherited_descriptors_count_against_the_limit(start_from_shell, connect):
    start_from_shell(
        'ulimit -n 256; for n in {10..200}; do eval "exec $n</dev/null"; done; exec "$0"'
    )
    client = connect()
    operands = [client.add_operands(4) for _ in range(100)]
    assert "open files" in client.run(*operands[-1]).message
    connect().run_checked()


def test_too_low_a_limit_on_open_files_is_named(socket_path):
    result = run_program("prlimit", "--nofile=12", GPUD, "--socket", socket_path)
    assert result.returncode == 1 and "the limit on open files is 12" in result.stderr


def test_another_file_is_left_alone(socket_path):
    socket_path.write_text("precious")
    result = run_program(GPUD, "--socket", socket_path)
    assert result.returncode == 1 and "not a socket" in result.stderr
    assert socket_path.read_text() == "precious"


def test_a_bad_pack_is_named_and_costs_no_other(start_daemon, tmp_path):
    (tmp_path / "broken.so").write_text("not a library")
    shutil.copy(TEST_PACKS / "test.so", tmp_path / "duplicate.so")
    daemon = start_daemon(GPUD_PACK_PATH=f"{TEST_PACKS}::{tmp_path}:{tmp_path}/none")
    assert daemon.settled_device("cpu")["state"] == "ready"
    broken, duplicate, folder = daemon.status()["pack_problems"]
    assert "broken.so was left out" in broken
    assert "duplicate.so was left out: the name range_sum is taken by the pack test" in duplicate
    assert "none was left out: No such file" in folder
    assert "range_sum" in daemon.ctl("ops").stdout


@pytest.mark.parametrize("descriptor", ["missing", "a file", "a socket whose daemon has died"])
def test_a_worker_does_not_start_without_a_daemon(descriptor):
    ours, theirs = socket.socketpair()
    ours.close()
    redirection = {"missing": "3<&-", "a file": "3</dev/null"}.get(descriptor, "3<&0")
    with theirs:
        result = subprocess.run(
            ["sh", "-c", f'exec "$0" worker cpu {redirection}', GPUD],
            env=program_environment(),
            stdin=theirs,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
    assert result.returncode == 2 and "workers are started by the daemon" in result.stderr
