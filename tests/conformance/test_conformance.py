"""The original libraries' recorded results, on every path that a request can take."""

import json
import shutil

import numpy as np
import pytest
from conformance.run import CASES, CaseError, Runner, compare, find_cases
from support.programs import GPUDCTL, program_environment


def failures(place, cases=CASES, **variables):
    runner = Runner(GPUDCTL, place, program_environment(**variables))
    by_operator = find_cases(cases)
    assert by_operator
    return [line for folders in by_operator.values() for line in runner.run_operator(folders)]


@pytest.mark.once
@pytest.mark.parametrize("isa", ["scalar", "baseline", "avx2", "avx512"])
def test_locally(isa):
    assert failures("local", GPUD_ISA=isa) == []


@pytest.mark.once
def test_on_a_daemon_without_a_driver(cpu_daemon):
    assert failures("daemon", GPUD_SOCKET=cpu_daemon.socket) == []


@pytest.mark.once
@pytest.mark.parametrize("exact_memory", [None, 1], ids=["gathered", "an allocation each"])
def test_on_simgpu(start_daemon, simgpu, exact_memory):
    daemon = start_daemon(simgpu, GPUD_TEST_EXACT_MEMORY=exact_memory)
    assert failures("gpu", GPUD_SOCKET=daemon.socket) == []


EXACT = {"kind": "exact"}
CLOSE = {"kind": "close", "rtol": 1e-3, "atol": 1e-6}
REL_L2 = {"kind": "rel_l2", "max": 1e-3}


@pytest.mark.parametrize(
    ("got", "want", "check"),
    [
        (np.float32([1]), np.float64([1]), EXACT),
        ([[1.0]], [1.0], CLOSE),
        ([2**60 + 1], [2**60], EXACT),
        (1.002, 1.0, CLOSE),
        ([np.nan], [1.0], CLOSE),
        ([1.0], [np.nan], CLOSE),
        ([1e300], [np.inf], CLOSE),
        ([1, 1.003j], [1, 1j], REL_L2),
        ([np.nan], [1.0], REL_L2),
    ],
)
def test_a_wrong_result_fails(got, want, check):
    with pytest.raises(CaseError):
        compare(np.asarray(got), np.asarray(want), check)


def test_a_case_that_is_wrongly_accepted_fails(tmp_path):
    valid = next(x for x in find_cases(CASES)["gelu"] if not x.name.startswith("refuse"))
    shutil.copytree(valid, tmp_path / "gelu/valid")
    path = shutil.copytree(valid, tmp_path / "gelu/invalid") / "case.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"refused": True}))
    (failure,) = failures("local", tmp_path)
    assert failure.startswith("FAIL gelu/invalid: exit status 0") and "want a refusal" in failure
