"""examples/dataloader.py, on the simulated GPU."""

import json
import re
import runpy
import sys
from pathlib import Path

import gpud
import numpy as np
import psutil
import pytest
from PIL import Image
from support.programs import BUILD, ROOT, run_program

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

PATH = ROOT / "examples/dataloader.py"
EXAMPLE = runpy.run_path(str(PATH))


def processes_that_loaded(driver):
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return [p for p in family if str(driver.resolve()) in Path(f"/proc/{p.pid}/maps").read_text()]


def test_forked_workers_share_one_context(simgpu, tmp_path, monkeypatch):
    stats = tmp_path / "simgpu.json"
    monkeypatch.setenv("SIMGPU_STATS", str(stats))
    monkeypatch.setenv("SIMGPU_FINDINGS", str(tmp_path / "findings"))
    patches = EXAMPLE["Patches"](size=10, count=6)
    # Patches as small as these would stay in the workers, and GPUD_ON has already been read.
    patches.augment = gpud.function(patches.augment.__wrapped__, on="gpu", strict=True)
    with gpud.serve(cuda_driver=simgpu, require_gpu=True) as server:
        gpud.gelu(1.0, on="gpu")  # The workers inherit a connection that is in use.
        assert len(patches.augment.explain(*patches.scan, 10, 0).requests) == 1
        before = json.loads(stats.read_text())
        (owner,) = processes_that_loaded(simgpu)
        assert owner.ppid() == server.pid
        samples = []
        for sample in EXAMPLE["make_loader"](patches, 3):
            assert processes_that_loaded(simgpu) == [owner]
            samples.append(sample)
        after = json.loads(stats.read_text())
    images, labels, workers, devices = zip(*samples, strict=True)
    assert len(set(workers)) == 3
    assert all("simulated" in device for device in devices)
    assert after["launches"] > before["launches"]
    assert after["module_loads"] == before["module_loads"]
    assert not (tmp_path / "findings").exists() or not (tmp_path / "findings").read_text()

    with_scipy = EXAMPLE["Patches"](size=10, count=6, uses_gpud=False)
    for index in range(6):
        want = with_scipy[index]
        np.testing.assert_allclose(images[index], want[0], atol=1e-3)
        np.testing.assert_array_equal(labels[index], want[1])


def run_example(tmp_path, *arguments, **variables):
    command = [sys.executable, PATH, "--out", tmp_path / "patches.png", *arguments]
    settings = {"PYTHONPATH": BUILD / "python", "GPUD_ON": None, "GPUD_THREADS": None}
    result = run_program(*command, **settings | variables)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_example_runs_without_a_gpu(tmp_path):
    driver = tmp_path / "no-driver.so"
    output = run_example(tmp_path, "--size", "16", "--samples", "6", GPUD_CUDA_DRIVER=driver)
    assert output.count("made 3 of the patches on local cpu") == 2
    assert re.search(r"samples per second: [\d.]+ with gpud, [\d.]+ with SciPy", output)
    picture = np.asarray(Image.open(tmp_path / "patches.png"))
    assert picture.shape == (384, 6 * 192, 3)
    assert len({panel.tobytes() for panel in np.split(picture, 6, 1)}) == 6


def test_auto_sends_a_patch_of_the_full_size_to_the_gpu(simgpu):
    """The simulator runs only the daemon's trial kernel. The others would take minutes."""
    code = f"""
import runpy, gpud
patches = runpy.run_path({str(PATH)!r})["Patches"](size=128, count=1)
with gpud.serve(cuda_driver={str(simgpu)!r}, require_gpu=True):
    print(patches[0][3], gpud.last_call().why)
"""
    settings = {"PYTHONPATH": BUILD / "python", "GPUD_ON": None, "GPUD_THREADS": 1}
    settings |= {"SIMGPU_RUN_ONLY": "gelu_tanh_f32", "SIMGPU_LINK_RATE": 12 * 10**9}
    result = run_program(sys.executable, "-c", code, **settings)
    assert "simulated" in result.stdout, result.stdout + result.stderr
