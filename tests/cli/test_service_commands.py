"""metrics, drain, resume, stop and bench, and the client's settings as gpudctl shows them."""

import json
import os
import pty
import signal

import numpy as np
import pytest
from support.programs import PATIENCE, wait_until

GELU = "run", "gelu", "x.npy", "-o", "y.npy"
QUICKLY = "--duration", "0.01"


@pytest.fixture(autouse=True)
def promised(ctl):
    ctl.save("x.npy", [-50.0, 50.0])
    ctl.variables |= {"GPUD_ON": None, "GPUD_PACK_PATH": None, "GPUD_WAIT": 0}


@pytest.mark.parametrize("command", ["metrics", "drain", "resume", "stop"])
def test_these_need_a_daemon_and_wait_for_none(ctl, socket_path, command):
    assert str(socket_path) in ctl.fail(3, command, variables={"GPUD_WAIT": 2 * PATIENCE})


def test_metrics(ctl, cpu_daemon):
    ctl.succeed(*GELU, "--on", "daemon")
    text = ctl.succeed("metrics").stdout
    assert b"# TYPE gpud_" in text and b'"gelu"' in text and text.endswith(b"\n")


def test_drain_and_resume(ctl, gpu_daemon):
    ctl.succeed("ping", "--on", "gpu")
    ctl.succeed("drain")
    assert "drain" in ctl.fail(3, "ping", "--on", "gpu")
    assert "daemon cpu" in ctl.succeed(*GELU, "--on", "daemon").stderr
    ctl.succeed("resume")
    assert "ran on gpu" in ctl.succeed(*GELU, "--on", "gpu").stderr


def test_stop_returns_when_another_daemon_can_start(ctl, start_daemon):
    first = start_daemon()
    ctl.succeed("stop")
    start_daemon()
    assert first.process.wait(PATIENCE) == 0


def test_a_daemon_that_requires_a_gpu_is_not_ready_without_one(ctl, start_daemon):
    start_daemon(GPUD_REQUIRE_GPU=1)
    wait_until(lambda: "starting" not in ctl.fail(3, "ping"), "it has looked for a GPU")
    assert "requires a GPU" in ctl.fail(3, "ping")


def test_a_stopped_daemon_costs_a_bounded_time(ctl, cpu_daemon):
    cpu_daemon.process.send_signal(signal.SIGSTOP)
    ctl.variables["GPUD_ANSWER_TIMEOUT"] = "50ms"
    assert "does not answer" in ctl.fail(3, *GELU, "--on", "daemon")
    assert "does not answer" in ctl.fail(3, "drain")
    assert "warning: gelu ran on local cpu" in ctl.succeed(*GELU).stderr


def test_the_settings_move_autos_line(ctl, gpu_daemon):
    ctl.succeed("ping", "--on", "gpu")
    said = ctl.succeed(*GELU, variables={"GPUD_AUTO_LATENCY": "3 ms"}).stderr
    assert "local cpu" in said and "3000 us with 32 bytes to move" in said
    free = {"GPUD_AUTO_LATENCY": 0, "GPUD_AUTO_BANDWIDTH": "100 TB/s"}
    assert "ran on gpu" in ctl.succeed(*GELU, variables=free).stderr


def test_past_a_limit(ctl, start_daemon, simgpu):
    start_daemon(simgpu, GPUD_MAX_REQUEST="4K").settled_device("gpu")
    ctl.save("x.npy", np.full(1000, 50.0))
    assert "--max-request is 4096" in ctl(*GELU, "--on", "daemon").stderr
    free = {"GPUD_AUTO_LATENCY": 0, "GPUD_AUTO_BANDWIDTH": "100T"}
    said = ctl.succeed(*GELU, variables=free).stderr
    assert "local cpu" in said and "--max-request" in said and "warning" not in said


@pytest.mark.parametrize(
    ("name", "text"),
    [("GPUD_AUTO_LATENCY", "-1"), ("GPUD_AUTO_BANDWIDTH", "fast"), ("GPUD_ANSWER_TIMEOUT", "0")],
)
def test_a_bad_setting_is_named(ctl, name, text):
    message = ctl.fail(2, *GELU, variables={name: text})
    assert f"{name} is " in message and text in message


@pytest.mark.once
def test_bench_with_a_daemon(ctl, cpu_daemon):
    result = ctl.succeed("bench", "--json", *QUICKLY)
    figures = json.loads(result.stdout)["figures"]
    assert result.stderr == ""
    assert {figure["name"]: figure["device"] for figure in figures} == {
        "tiny_local": "local cpu",
        "tiny_blocking": "daemon cpu",
        "tiny_pipelined": "daemon cpu",
        "large_local": "local cpu",
        "large_buffers": "daemon cpu",
        "large_ordinary": "daemon cpu",
    }
    for figure in figures[1:]:
        assert figure["ratio"] == pytest.approx(figure["seconds"] / figure["floor_seconds"], 1e-4)
    assert "no GPU" in ctl.fail(3, "bench", "--on", "gpu")


@pytest.mark.once
def test_bench_without_a_daemon_shows_progress_on_a_terminal(ctl, socket_path):
    assert str(socket_path) in ctl.fail(3, "bench", "--on", "daemon")
    screen, terminal = pty.openpty()
    process = ctl.start("bench", "--on", "local", *QUICKLY, stderr=terminal)
    lines = process.communicate(timeout=PATIENCE)[0].decode().splitlines()
    assert b"tiny local calls: 0%" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert process.returncode == 0 and lines[0].split()[-1] == "Ratio"
    assert len(lines) == 3 and all("local cpu" in line for line in lines[1:])
    assert "measuring local calls only" in ctl.succeed("bench", *QUICKLY).stderr
