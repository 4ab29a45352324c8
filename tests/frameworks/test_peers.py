"""The GPU bundle's comparisons, with gpud on simgpu and the peers on the CPU."""

import re
import sys
from pathlib import Path

import pytest
from support.bundle import Bundle

NUFFTS = {f"nufft_{rank}d_type_{kind}" for rank in (2, 3) for kind in (1, 2)}
FFTS = {"fft_1024", "fft_1000", "fft_long", "fft_2d", "fft_3d"}
CUPY = {"PYTHON": sys.executable, "PYTHONPATH": Path(__file__).with_name("cupy_double")}

# Loads the real torchkbnufft. It needs TorchScript, which newer releases of PyTorch lack.
TORCHKBNUFFT = """import os, sys, torch
if not hasattr(torch.jit, "script"):
    torch.jit.script = torch.jit.wait = lambda x: x
    torch.jit.fork = lambda function, *arguments: function(*arguments)
    torch.jit.Future = list
sys.path.remove(os.path.dirname(__file__))
del sys.modules["torchkbnufft"]
import torchkbnufft
"""


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return Bundle(tmp_path_factory.mktemp("bundle"))


def differences(bundle):
    rows = re.findall(r"^(\w+)(?: +[\d.-]+){4} +(\S+) ", bundle.report(), re.MULTILINE)
    return {name: float(difference) for name, difference in rows}


def with_broken(folder, *libraries):
    """The variables for a Python in which these libraries fail to load."""
    for library in libraries:
        (folder / f"{library}.py").write_text("raise OSError('no libcudart')")
    return {"PYTHON": sys.executable, "PYTHONPATH": folder}


def test_pytorch_agrees(bundle):
    assert bundle.run("torch", PYTHON=sys.executable) == {"torch": "ok"}, bundle.report()
    found = differences(bundle)
    assert len(found) == 19 and set(found) > FFTS and max(found.values()) < 1e-5
    assert "its times mean nothing" in bundle.report()


def test_cupy_agrees_and_a_wrong_result_fails_only_its_rows(bundle):
    assert bundle.run("cupy", **CUPY, WRONG_FFT=1) == {"cupy": "FAILED with status 1"}
    assert set(re.findall(r"(\w+): FAILED: differs", bundle.report())) == FFTS
    found = differences(bundle)
    assert min(found.pop(name) for name in FFTS) > 1
    assert len(found) == 13 and max(found.values()) < 1e-5
    # In simulated time a launch takes a microsecond, so this is a kernel's time and not a call's.
    assert re.search(r"^fft_1024 +\S+ +0\.00[1-9] ", bundle.report(), re.MULTILINE)


def test_cufinufft_is_the_first_choice(bundle):
    assert bundle.run("nufft", **CUPY) == {"nufft": "ok"}, bundle.report()
    assert "cuFINUFFT" in bundle.report() and "ON THE CPU" not in bundle.report()
    assert set(differences(bundle)) == NUFFTS


@pytest.mark.parametrize(
    ("broken", "peer", "limit"),
    [(["cufinufft"], "torchkbnufft", 5e-3), (["cufinufft", "torchkbnufft"], "FINUFFT", 5e-4)],
)
def test_a_broken_nufft_library_gives_way_to_the_next(bundle, tmp_path, broken, peer, limit):
    (tmp_path / "torchkbnufft.py").write_text(TORCHKBNUFFT)
    assert bundle.run("nufft", **with_broken(tmp_path, *broken)) == {"nufft": "ok"}, bundle.report()
    assert re.search(f"^{peer} .* on the CPU$", bundle.report(), re.MULTILINE)
    assert "THIS PEER RUNS ON THE CPU" in bundle.report()
    found = differences(bundle)
    assert set(found) == NUFFTS and max(found.values()) < limit


def test_a_step_whose_only_library_is_broken_fails(bundle, tmp_path):
    assert bundle.run("torch", **with_broken(tmp_path, "torch")) == {
        "torch": "FAILED with status 1"
    }
    assert "no libcudart" in bundle.report()
