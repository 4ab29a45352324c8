"""gpudctl selftest passes what is right, and nothing else."""

import json
from contextlib import closing

import gpud
import pytest
from support import programs
from support.programs import TEST_PACKS, gpudctl, wait_until
from support.wire import Connection


def checks_of(result):
    return {check["name"]: check for check in json.loads(result.stdout)["checks"]}


def results_of(result):
    return {name: check["result"] for name, check in checks_of(result).items()}


@pytest.fixture
def time_for_every_operator(monkeypatch):
    """On simgpu they take a quarter of the usual patience, even on an idle machine."""
    monkeypatch.setattr(programs, "PATIENCE", 10 * programs.PATIENCE)


@pytest.mark.once
def test_a_new_node_passes_and_is_left_as_it_was(gpu_daemon, time_for_every_operator):
    worker = gpu_daemon.settled_device("gpu")["pid"]
    result = gpu_daemon.ctl("selftest", "--on", "gpu", "--json")
    assert result.returncode == 0, result.stdout
    assert results_of(result) == dict.fromkeys([*gpud.ops(), "a worker's restart"], "passed")
    for op in gpud.ops():
        check = checks_of(result)[op]
        assert check["place"] == "gpu" and check["cases"] > 10 and check["note"] is None
    gpu = gpu_daemon.device("gpu")
    assert gpu["state"] == "ready" and gpu["pid"] != worker
    assert gpu_daemon.device("cpu")["completed"] == 0


@pytest.mark.once
def test_the_cpu_passes_with_another_seed(time_for_every_operator):
    result = gpudctl("selftest", "--seed", 77)
    assert result.returncode == 0, result.stdout
    assert result.stdout.endswith(
        f"{len(gpud.ops())} passed, 0 failed, 0 untested, with --seed 77\n"
    )


def test_planted_bugs_fail(packs):
    bugs = {
        "cpu_slightly_off": "output has ",
        "cpu_unwritten": "output has ",
        "cpu_nan": "output has nan",
        "cpu_unsteady": "a chain gave other bits",
        "unexampled_off": "output has ",
        "cpu_crash": "its CPU code crashed (Illegal instruction)",
        "infer_crash": "its CPU code crashed",
    }
    ops = [f"{flaw}_op" for flaw in bugs]
    folder = packs("sound", *bugs)
    # The reference must not stand in for the code under test.
    result = gpudctl(
        "selftest", "sound_op", *ops, "--json", GPUD_PACK_PATH=folder, GPUD_ISA="scalar"
    )
    assert result.returncode == 1
    assert results_of(result) == {"sound_op": "passed"} | dict.fromkeys(ops, "failed")
    for flaw, words in bugs.items():
        assert words in checks_of(result)[f"{flaw}_op"]["note"]


def test_the_seed_chooses_the_inputs(packs):
    folder = packs("cpu_slightly_off")
    first, again, other = (
        gpudctl("selftest", "cpu_slightly_off_op", "--seed", seed, GPUD_PACK_PATH=folder).stdout
        for seed in (1, 1, 2)
    )
    assert "FAILED" in first and first == again and first.split("\n")[1] != other.split("\n")[1]


def test_a_hang_fails(packs):
    result = gpudctl("selftest", "cpu_hang_op", "--timeout", 0.2, GPUD_PACK_PATH=packs("cpu_hang"))
    assert result.returncode == 1 and "FAILED  it took more than 0.2 s" in result.stdout


def test_what_cannot_be_compared_is_not_passed(packs):
    flaws = {"unexampled": "passed", "picky": "untested", "no_reference": "untested"}
    ops = {f"{flaw}_op": grade for flaw, grade in flaws.items()}
    result = gpudctl("selftest", *ops, "--json", GPUD_PACK_PATH=packs(*flaws))
    assert result.returncode == 1 and results_of(result) == ops
    assert "guessed" in checks_of(result)["unexampled_op"]["note"]


def test_packs_that_only_the_daemon_has(start_daemon, simgpu, packs):
    flaws = {
        "sound": "passed",
        "no_reference": "passed",
        "gpu_off": "failed",
        "gpu_only": "untested",
    }
    ops = {f"{flaw}_op": grade for flaw, grade in flaws.items()}
    ops |= {"range_sum": "passed", "gate": "untested"}
    daemon = start_daemon(simgpu, GPUD_PACK_PATH=f"{packs(*flaws)}:{TEST_PACKS}")
    result = daemon.ctl("selftest", *ops, "--on", "gpu", "--json")
    assert result.returncode == 1 and results_of(result) == ops
    assert "on gpu 0 (simulated): output has " in checks_of(result)["gpu_off_op"]["note"]
    assert checks_of(result)["gate"]["note"] == "it has no GPU code"


def test_the_daemons_cpu_is_tested_if_it_has_no_gpu(start_daemon, packs):
    daemon = start_daemon(GPUD_PACK_PATH=packs("cpu_nan"))
    result = daemon.ctl("selftest", "gelu", "cpu_nan_op", "--json")
    assert results_of(result) == {"gelu": "passed", "cpu_nan_op": "failed"}
    assert "on daemon cpu" in checks_of(result)["cpu_nan_op"]["note"]
    assert daemon.ctl("selftest", "--on", "gpu").returncode == 3


def test_every_gpu_is_tested(start_daemon, simgpu):
    daemon = start_daemon(simgpu, SIMGPU_DEVICES=3)
    wait_until(lambda: [gpu["state"] for gpu in daemon.gpus()] == ["ready"] * 3, "all are ready")
    result = daemon.ctl("selftest", "skip_gram", "--json")
    assert results_of(result) == {"skip_gram": "passed", "every GPU": "passed"}
    assert checks_of(result)["skip_gram"]["devices"] == 3
    assert all(gpu["completed"] > 6 for gpu in daemon.gpus())


@pytest.mark.once
def test_other_clients_are_not_disturbed_unasked(start_daemon, simgpu, packs):
    daemon = start_daemon(simgpu, GPUD_PACK_PATH=packs("wrong_abi"))
    worker = daemon.settled_device("gpu")["pid"]
    with closing(Connection(daemon.socket)):
        result = daemon.ctl("selftest", "--timeout", 1e-6, "--json")  # That skips the operators.
        restart = checks_of(result)["a worker's restart"]
        assert restart["result"] == "untested" and "other clients" in restart["note"]
        assert "wrong_abi.so was left out" in checks_of(result)["a pack"]["note"]
        assert daemon.device("gpu")["pid"] == worker
        assert daemon.ctl("selftest", "skip_gram", "--restart").returncode == 0
    assert daemon.device("gpu")["pid"] != worker


@pytest.mark.parametrize(
    ("example", "words"),
    [
        ("x=int32[N]", "it must be one of its dtypes"),
        ("x=float32[N", "the axes of x must be"),
        ("x=float32[-1]", "the axes of x must be"),
        ("x=float32[99999999999,99999999999]", "x is too large"),
        ("x={float32[N]", "is not closed"),
        ("x=float32[N]:3..1", 'the values "3..1" must be'),
        ("x=float32[N]:1@1", 'the values "1@1" must be'),
        ("x=float32[N] x=float32[N]", "x is given twice"),
        ("x=float32[N] ~abs=-1", "a number from 0"),
        ("x=float32[N] fast", "must be NAME=VALUE"),
        ("x=float32[N] fast=true", 'unknown attribute "fast"'),
    ],
)
def test_a_bad_example_fails_in_words(packs, example, words):
    folder = packs("bad_example")
    result = gpudctl("selftest", "bad_example_op", GPUD_PACK_PATH=folder, TEST_EXAMPLE=example)
    assert result.returncode == 1 and words in result.stdout


def test_usage(socket_path):
    assert 'did you mean "gelu"' in gpudctl("selftest", "gelo").stderr
    for arguments in (["gelo"], ["--seed", "-1"], ["--seed", 2**64]):
        assert gpudctl("selftest", *arguments).returncode == 2
    assert gpudctl("selftest", "--on", "gpu", GPUD_SOCKET=socket_path, GPUD_WAIT=0).returncode == 3
