"""examples/dataloader.py, on the simulated GPU."""

import json
import runpy
from pathlib import Path

import gpud
import psutil
import pytest
import torch
from support.programs import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

EXAMPLE = runpy.run_path(str(ROOT / "examples/dataloader.py"))


def processes_that_loaded(driver):
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return [p for p in family if str(driver.resolve()) in Path(f"/proc/{p.pid}/maps").read_text()]


def test_forked_workers_share_one_context(simgpu, tmp_path, monkeypatch):
    stats = tmp_path / "simgpu.json"
    monkeypatch.setenv("SIMGPU_STATS", str(stats))
    monkeypatch.setenv("SIMGPU_FINDINGS", str(tmp_path / "findings"))
    loader = EXAMPLE["make_loader"]()
    with gpud.serve(cuda_driver=simgpu, require_gpu=True) as server:
        gpud.gelu(1.0, on="gpu")  # The workers inherit a connection that is in use.
        before = json.loads(stats.read_text())
        (owner,) = processes_that_loaded(simgpu)
        assert owner.ppid() == server.pid
        batches = []
        for batch in loader:
            assert processes_that_loaded(simgpu) == [owner]
            batches.append(batch)
        after = json.loads(stats.read_text())
    images, workers, devices = zip(*batches, strict=True)
    assert len(torch.cat(workers).unique()) == EXAMPLE["WORKERS"]
    assert all("simulated" in device for batch in devices for device in batch)
    assert after["launches"] > before["launches"]
    assert after["module_loads"] == before["module_loads"]
    assert not (tmp_path / "findings").exists() or not (tmp_path / "findings").read_text()

    with gpud.serve(cuda_driver=tmp_path / "no-driver.so"):
        on_the_cpu = torch.stack([loader.dataset[i][0] for i in range(len(loader.dataset))])
    torch.testing.assert_close(torch.cat(images), on_the_cpu)


def test_the_example_runs_without_a_gpu(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GPUD_CUDA_DRIVER", str(tmp_path / "no-driver.so"))
    EXAMPLE["main"]()
    assert capsys.readouterr().out.count("turned 8 images on daemon cpu") == EXAMPLE["WORKERS"]
