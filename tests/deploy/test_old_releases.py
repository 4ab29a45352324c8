"""Each release's programs, pack and saved files work with today's, and today's client with its."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from conformance.run import CASES, Runner, find_cases
from deploy.tools import CACHE, LONG, output_of
from support import programs
from support.programs import BUILD, ROOT, environment

RELEASES = {"0.1.0": "9b89f49f48c362f79eb0392ab493804131f39a2c"}
SAVED_FILES = Path(__file__).with_name("saved_files.py")
# Constants, shared buffers, chains and pipelining each have their own part of the protocol.
CLIENT = """
import sys
import gpud, numpy as np

place, device = sys.argv[1:]
x = np.linspace(-3, 3, 100_000, dtype=np.float32)
once = gpud.gelu(x, on="local")
check = lambda got, want: np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)

constant, buffer = gpud.constant(x), gpud.empty(x.shape, x.dtype)
for _ in range(2):
    check(gpud.gelu(constant, on=place, out=buffer), once)
    assert gpud.last_call().device == device
chain = gpud.Chain(on=place)
check(chain.run(chain.gelu(chain.gelu(x))), gpud.gelu(once, on="local"))
futures = [gpud.submit("gelu", x[i::999], on=place) for i in range(50)]
for i, future in enumerate(futures):
    check(future.result(), once[i::999])
check(gpud.gelu(x, on="auto"), once)
"""


def build_release(commit, folder):
    """Builds the product and simgpu in folder/build, and the example pack in folder/pack."""
    folder.mkdir(parents=True, exist_ok=True)
    output_of("git", "-C", ROOT, "archive", "--output", folder / "source.tar", commit)
    output_of("tar", "-xf", "source.tar", cwd=folder)
    flags = ["-GNinja", "-DGPUD_CUDA=ON", "-DGPUD_CUDA_ARCHITECTURES=90"]
    targets = ["gpud-manual", "gpudctl-manual", "gpud-python", "simgpu"]
    for command in (
        ["-B", "build", *flags, "-DGPUD_TESTS=ON", "-DGPUD_PYTHON=ON"],
        ["--build", "build", "--parallel", 2, "--target", *targets],
        ["--install", "build", "--prefix", folder / "installed"],
        ["-S", "examples/pack", "-B", "pack", *flags, f"-DCMAKE_PREFIX_PATH={folder}/installed"],
        ["--build", "pack"],
    ):
        output_of("cmake", *command, cwd=folder, timeout=LONG)


@pytest.fixture(scope="session", params=RELEASES)
def old(request):
    """A release's build folder, which is kept between runs."""
    folder = CACHE / "releases" / RELEASES[request.param]
    if not (folder / "pack/median.so").exists():
        build_release(RELEASES[request.param], folder)
    assert request.param in output_of(folder / "build/bin/gpud", "--version")
    return folder / "build"


@pytest.fixture(params=["daemon", "gpu"])
def place(request):
    return request.param


@pytest.fixture
def start(place, start_daemon, monkeypatch):
    """start(build, **variables) gives the socket of that build's daemon, on its CPU or simgpu."""

    def start_from(build, **variables):
        monkeypatch.setattr(programs, "GPUD", build / "bin/gpud")
        # Each daemon gets its own simgpu. Today's reads pageable memory after an asynchronous copy
        # has returned, as the API allows, which 0.1.0's daemon does not expect.
        driver = build / "simgpu/libcuda.so.1" if place == "gpu" else None
        return start_daemon(driver, **variables).socket

    return start_from


@pytest.fixture(params=["old client", "old daemon"])
def pair(request, old, start):
    """The client's build folder, and the socket of the other build's daemon."""
    client, daemon = (old, BUILD) if request.param == "old client" else (BUILD, old)
    return client, start(daemon)


def conformance_failures(old, runner):
    listed = output_of(old / "bin/gpudctl", "ops").splitlines()
    known = {line.partition("(")[0].split()[0] for line in listed if line.strip()}
    cases = [folders for op, folders in find_cases(CASES).items() if op in known]
    assert cases
    return [line for folders in cases for line in runner.run_operator(folders)]


def test_gpudctl_gets_the_conformance_results(old, pair, place):
    client, socket = pair
    runner = Runner(client / "bin/gpudctl", place, environment(GPUD_SOCKET=socket))
    assert conformance_failures(old, runner) == []


def test_gpudctl_inspects_and_controls_the_daemon(pair, place):
    client, socket = pair

    def gpudctl(*arguments):
        return output_of(client / "bin/gpudctl", *arguments, GPUD_SOCKET=socket, GPUD_ON=None)

    gpudctl("ping")
    gpudctl("selftest", "gelu", "--on", place)
    assert "cpu" in gpudctl("status") and "gpud_build_info" in gpudctl("metrics")
    assert "cpu" in [x["kind"] for x in json.loads(gpudctl("status", "--json"))["devices"]]
    if place == "gpu":  # Without one, `resume` rightly fails.
        gpudctl("drain")
        gpudctl("resume")
        gpudctl("selftest", "gelu", "--on", place)


def test_the_client_library_gets_right_answers(pair, place):
    client, socket = pair
    device = "gpu" if place == "gpu" else "daemon_cpu"
    variables = {"PYTHONPATH": client / "python", "GPUD_SOCKET": socket}
    output_of(sys.executable, "-c", CLIENT, place, device, **variables)


def test_an_old_program_runs_with_todays_library(old):
    variables = {"LD_LIBRARY_PATH": BUILD / "lib"}
    assert f"{BUILD}/lib/libgpud-client" in output_of("ldd", old / "bin/gpudctl", **variables)
    runner = Runner(old / "bin/gpudctl", "local", environment(**variables))
    assert conformance_failures(old, runner) == []


def check_median_filter(build, place, folder, **variables):
    image = np.random.default_rng(1).normal(size=(2, 9, 70, 3)).astype(np.float32)
    padded = np.pad(image, [(0, 0), (2, 2), (2, 2), (0, 0)], "edge")
    want = np.median(np.lib.stride_tricks.sliding_window_view(padded, (5, 5), (1, 2)), (-2, -1))
    np.save(folder / "in.npy", image)
    command = ["run", "median_filter", "in.npy", "-a", "size=5", "-o", "out.npy", "--on", place]
    output_of(build / "bin/gpudctl", *command, cwd=folder, **variables)
    np.testing.assert_array_equal(np.load(folder / "out.npy"), want)
    (folder / "out.npy").unlink()


def test_the_old_pack_runs_in_todays_daemon(old, start, place, tmp_path):
    socket = start(BUILD, GPUD_PACK_PATH=old.with_name("pack"))
    for client in (old, BUILD):
        check_median_filter(client, place, tmp_path, GPUD_SOCKET=socket)


def test_the_old_pack_runs_in_todays_library(old, tmp_path):
    check_median_filter(BUILD, "local", tmp_path, GPUD_PACK_PATH=old.with_name("pack"))


def test_old_pickles_open(old, tmp_path):
    output_of(sys.executable, SAVED_FILES, "write_pickles", tmp_path, PYTHONPATH=old / "python")
    output_of(sys.executable, SAVED_FILES, "check_pickles", tmp_path, PYTHONPATH=BUILD / "python")


def test_old_keras_files_open(old, tmp_path):
    python = ROOT / "build/frameworks/bin/python"
    if not python.exists():
        output_of(ROOT / "tests/frameworks/run", "--install", timeout=LONG)
    output_of(python, SAVED_FILES, "write_models", tmp_path, PYTHONPATH=old / "python")
    output_of(python, SAVED_FILES, "check_models", tmp_path, PYTHONPATH=BUILD / "python")
