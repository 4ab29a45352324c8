"""examples/pack, built out of the tree against the installed package."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from install.tools import output_of
from support.programs import ROOT, gpudctl
from support.samples import sample


def assert_stands_alone(pack):
    assert output_of("nm", "-D", "--defined-only", "-j", pack).split() == ["gpud_pack_entry"]
    assert set(re.findall(r"NEEDED.*\[(.*?)\.so", output_of("readelf", "-d", pack))) <= {"libc"}


@pytest.mark.once
def test_the_walkthrough_works_on_the_gpu(prefix, simgpu, start_daemon, socket_path, tmp_path):
    text = output_of(
        "bash",
        "-ec",
        f"trap 'kill $(jobs -p) 2>/dev/null || true' EXIT; cd '{ROOT}'\n"
        + sample("docs/guides/write-a-pack.md", "examples/pack"),
        PATH=f"{prefix}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
        PYTHONPATH=next(prefix.glob("**/gpud/__init__.py")).parents[1],
        GPUD_ON=None,
        GPUD_CUDA_DRIVER=simgpu,
        SIMGPU_FINDINGS=tmp_path / "findings",
        TMPDIR=socket_path.parent,
    )
    assert not (tmp_path / "findings").exists()
    assert re.search(r"^median_filter +gpu +passed", text, re.M)
    assert "[[1 0 0]\n [0 0 0]\n [0 0 1]]" in text
    packs = next(socket_path.parent.glob("*/lib/gpud/packs"))
    assert_stands_alone(packs / "median.so")

    library = next(prefix.glob("**/libgpud-client.so"))
    daemon = start_daemon(simgpu, GPUD_PACK_PATH=packs)
    flags = [f"-I{prefix}/include", library, f"-Wl,-rpath,{library.parent}"]
    output_of("cc", ROOT / "examples/median.c", *flags, "-o", tmp_path / "median")
    assert output_of(tmp_path / "median", GPUD_PACK_PATH=packs) == "255 became 6 on local cpu\n"
    text = output_of(tmp_path / "median", GPUD_SOCKET=daemon.socket, GPUD_ON=None)
    assert text == "255 became 6 on gpu 0 (simulated)\n"

    image = np.random.default_rng(1).normal(size=(2, 9, 70, 3)).astype(np.float32)
    padded = np.pad(image, [(0, 0), (2, 2), (2, 2), (0, 0)], "edge")
    want = np.median(np.lib.stride_tricks.sliding_window_view(padded, (5, 5), (1, 2)), (-2, -1))
    np.save(tmp_path / "in.npy", image)
    for place in ("local", "gpu"):
        files = [tmp_path / "in.npy", "-o", tmp_path / f"{place}.npy"]
        variables = {"GPUD_ON": place, "GPUD_PACK_PATH": packs if place == "local" else None}
        assert (
            daemon.ctl("run", "median_filter", *files, "-a", "size=5", **variables).returncode == 0
        )
        np.testing.assert_array_equal(np.load(files[-1]), want)


def test_it_builds_without_a_toolkit(prefix, tmp_path):
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DGPUD_NVCC="]
    text = output_of("cmake", "-GNinja", "-S", ROOT / "examples/pack", "-B", tmp_path, *settings)
    assert "no CUDA toolkit found, building CPU-only" in text
    output_of("cmake", "--build", tmp_path)
    assert_stands_alone(tmp_path / "median.so")
    for isa in ("baseline", None):
        result = gpudctl("selftest", "median_filter", GPUD_PACK_PATH=tmp_path, GPUD_ISA=isa)
        assert result.returncode == 0, result.stdout
    code = "import gpud, numpy as np; print(gpud.median_filter(np.uint8([[1, 9, 2, 3]])))"
    packages = next(prefix.glob("**/gpud/__init__.py")).parents[1]
    text = output_of(sys.executable, "-c", code, GPUD_PACK_PATH=tmp_path, PYTHONPATH=packages)
    assert text == "[[1 2 3 3]]\n"
