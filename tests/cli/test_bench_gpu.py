"""gpudctl bench --on gpu. tests/install/test_bundle.py has it time every operator."""

import json
import os
import pty

import pytest
from support.programs import PATIENCE, wait_until

BENCH = "bench", "--on", "gpu", "--duration", "0.001"
TINY = *BENCH, "--size", "4K"


@pytest.fixture(autouse=True)
def promised(ctl):
    ctl.variables |= {"GPUD_ON": None, "GPUD_PACK_PATH": None, "GPUD_WAIT": 0}


def least_size_from_which(sizes, holds):
    found = [s for i, s in enumerate(sizes) if all(map(holds, sizes[i:]))]
    return found[0]["input_bytes"] + found[0]["output_bytes"] if found else None


def test_the_figures_follow_from_the_copy_rates_and_the_sizes(ctl, gpu_daemon):
    # With no latency, auto goes to the GPU when the cost per byte is enough: so always.
    variables = {"GPUD_AUTO_LATENCY": "0us", "GPUD_AUTO_BANDWIDTH": "1000G"}
    result = ctl.succeed(*BENCH, "--size", "64K", "--json", "gelu", variables=variables)
    report = json.loads(result.stdout)
    assert result.stderr == "" and report["simulated"] and not report["disturbed"]
    (gelu,) = report["operators"]
    sizes = gelu["sizes"]
    assert gelu["problem"] is None and gelu["example"].startswith("x=float32[8192]")
    assert [s["input_bytes"] + s["output_bytes"] for s in sizes] == [4096, 16384, 65536]
    for size in sizes:
        up, down = size["input_bytes"], size["output_bytes"]
        link = up / report["upload_rate"] + down / report["download_rate"]
        assert size["link_share"] == pytest.approx(link / size["buffers_seconds"])
        assert size["auto"] == "gpu"
    assert gelu["auto_from"] == 4096
    for member, side in ("buffer_wins_from", "buffers"), ("ordinary_wins_from", "ordinary"):
        assert gelu[member] == least_size_from_which(
            sizes, lambda size, side=side: size[f"{side}_seconds"] < size["cpu_seconds"]
        )

    # In simulated time each copy and each launch takes a microsecond.
    assert gpu_daemon.simgpu_counters()["device_copies"] > 0
    rates = [report[f"{name}_rate"] for name in ("memory", "upload", "download")]
    assert rates == pytest.approx([65536e6, 32768e6, 32768e6])
    assert b"floors" not in ctl.succeed("ops").stdout


def test_duplex_share_counts_the_bytes_that_can_move_together(ctl, gpu_daemon):
    report = json.loads(ctl.succeed(*TINY, "--json", "gelu_grad").stdout)
    (size,) = report["operators"][0]["sizes"]
    up, down = size["input_bytes"], size["output_bytes"]
    seconds = down / report["duplex_rate"] + (up - down) / report["upload_rate"]
    assert up == 2 * down
    assert size["duplex_share"] == pytest.approx(seconds / size["buffers_seconds"])


@pytest.mark.once
def test_a_large_request_is_timed_by_events_once_its_memory_is_pinned(ctl, gpu_daemon):
    # With this timeout the warm-up ends by its count of calls, however slow the simulator is.
    arguments = "--size", "512K", "--timeout", "1e6", "--json", "gelu"
    report = json.loads(ctl.succeed(*BENCH, *arguments).stdout)
    tiny, *_, large = report["operators"][0]["sizes"]
    # In simulated time each copy and each launch takes a microsecond.
    assert large["kernel_seconds"] == pytest.approx(1e-6, rel=0.01)
    assert large["copy_seconds"] == pytest.approx(2e-6, rel=0.01)
    assert large["memory_share"] == pytest.approx((512 << 10) / report["memory_rate"] / 1e-6, 0.01)
    assert large["pinned_bytes"] >= 512 << 10
    # The worker times a tiny request by the host's clock, which is not a kernel's time.
    assert tiny["kernel_seconds"] is tiny["copy_seconds"] is tiny["memory_share"] is None


def test_a_table_a_file_and_progress(ctl, gpu_daemon):
    screen, terminal = pty.openpty()
    process = ctl.start(*TINY, "fft", "gelu", "-o", "figures.json", stderr=terminal)
    table = process.communicate(timeout=PATIENCE)[0].decode()
    assert b"fft, 16 KiB: 0%" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert process.returncode == 0
    assert table.startswith("This GPU is simulated: its times mean nothing.\n")
    row = next(line.split() for line in table.splitlines() if line.startswith("gelu"))
    assert row[:3] == ["gelu", "4", "KiB*"] and row[-1] == "never"
    operators = json.loads((ctl.folder / "figures.json").read_text())["operators"]
    assert [(op["name"], op["sizes"][0]["auto"]) for op in operators][1] == ("gelu", "local")


def test_other_clients_are_noticed(ctl, gpu_daemon):
    def notice():
        result = ctl.succeed(*TINY, "--json", "gelu")
        return json.loads(result.stdout)["disturbed"] and result

    # The other client sends requests until the test ends.
    other = ctl.start(*TINY, "--duration", "1e6", "--timeout", "1e6", "gelu")
    assert "other clients used the GPU" in wait_until(notice, "it notices").stderr
    other.kill()


@pytest.mark.parametrize(
    ("variables", "status", "known"),
    [
        ({"SIMGPU_FAULT": "cuMemcpyDtoDAsync=801"}, 1, []),
        ({"SIMGPU_FAULT": "cuMemHostAlloc=2"}, 0, ["memory_rate"]),
        ({"GPUD_MAX_PINNED": "0"}, 0, ["memory_rate"]),
    ],
)
def test_operators_are_timed_without_copy_rates(
    ctl, start_daemon, simgpu, variables, status, known
):
    start_daemon(simgpu, **variables)
    result = ctl(*TINY, "--json", "gelu")
    report = json.loads(result.stdout)
    assert result.returncode == status and ("plain copies" in result.stderr) == bool(status)
    assert [name for name in report if name.endswith("_rate") and report[name]] == known
    (size,) = report["operators"][0]["sizes"]
    assert size["buffers_seconds"] > 0 and size["link_share"] is size["duplex_share"] is None


def test_an_operator_that_fails_keeps_its_figures_and_the_next_runs(ctl, start_daemon, simgpu):
    start_daemon(simgpu, GPUD_MAX_REQUEST="32K")
    result = ctl(*BENCH, "--size", "64K", "--json", "gelu", "gelu_grad")
    assert result.returncode == 1
    operators = json.loads(result.stdout)["operators"]
    assert [len(op["sizes"]) for op in operators] == [2, 2]
    assert all("--max-request" in op["problem"] for op in operators)


def test_the_time_is_bounded(ctl, gpu_daemon):
    result = ctl(*TINY, "--timeout", "1e-9", "gelu")
    assert result.returncode == 1 and "no time was left" in result.stderr
    # The largest size would take the simulator minutes.
    result = ctl(*BENCH, "--size", "16M", "--timeout", "1", "--json", "nufft_type3")
    (op,) = json.loads(result.stdout)["operators"]
    assert all(size["input_bytes"] < 1 << 20 for size in op["sizes"])


def test_refusals(ctl, gpu_daemon):
    assert "gelu" in ctl.fail(2, *TINY, "gleu")
    assert "only with --on gpu" in ctl.fail(2, "bench", "--on", "local", "gelu")
    assert "either --json or one -o" in ctl.fail(2, *TINY, "--json", "-o", "x")
    assert "no/x" in ctl.fail(1, *TINY, "-o", "no/x")
    for size in "0", "1023", "3G", "-4K", "4Q", "nan", "1.5":
        assert f'"{size}"' in ctl.fail(2, "bench", "--size", size)
