"""The GPU bundle's comparisons, with gpud on simgpu and the peers on the CPU."""

import re
import sys
from pathlib import Path

import pytest
from support.bundle import Bundle

CUPY = {"PYTHON": sys.executable, "PYTHONPATH": Path(__file__).with_name("cupy_double")}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return Bundle(tmp_path_factory.mktemp("bundle"))


def differences(bundle):
    rows = re.findall(r"^(\w+)(?: +[\d.]+){4} +(\S+) ", bundle.report(), re.MULTILINE)
    return {op: float(difference) for op, difference in rows}


def test_pytorch_agrees(bundle):
    assert bundle.run("torch", PYTHON=sys.executable) == {"torch": "ok"}, bundle.report()
    found = differences(bundle)
    assert len(found) == 11 and max(found.values()) < 1e-5
    assert "its times mean nothing" in bundle.report()


def test_what_cupy_imitates_agrees_and_a_wrong_result_fails_alone(bundle):
    assert bundle.run("cupy", **CUPY, WRONG_FFT=1) == {"cupy": "FAILED with status 1"}
    assert len(re.findall("FAILED: differs", bundle.report())) == 1
    found = differences(bundle)
    assert found.pop("fft") > 1 and len(found) == 4 and max(found.values()) < 1e-5
