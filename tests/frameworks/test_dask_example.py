"""examples/dask_blocks.py gives what SciPy gives for the whole volume."""

import runpy
import sys

import numpy as np
import pytest
import scipy.ndimage
from support.programs import ROOT


@pytest.mark.parametrize(("shape", "dtype"), [((50, 70, 33), "f4"), ((3, 64, 40), "i2")])
def test_blocks_leave_no_seams(shape, dtype, tmp_path, monkeypatch, capsys):
    scan = np.random.default_rng(0).uniform(-100, 100, shape).astype(dtype)
    files = [str(tmp_path / name) for name in ("scan.npy", "smooth.npy")]
    np.save(files[0], scan)
    monkeypatch.setattr(sys, "argv", ["dask_blocks.py", *files, "--sigma=1.5", "--block=32"])
    runpy.run_path(ROOT / "examples/dask_blocks.py", run_name="__main__")
    want = scipy.ndimage.gaussian_filter(scan, 1.5, output=np.float32)
    np.testing.assert_allclose(np.load(files[1]), want, atol=1e-4, rtol=0)
    assert f"smoothed {shape}" in capsys.readouterr().out
