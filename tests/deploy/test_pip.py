"""pip install, of the wheel and of the repository, into clean environments."""

import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from deploy.tools import LONG, attempt, hiding, output_of
from support.programs import ROOT

AWAY = hiding(ROOT)
SCRIPT = """
import gpud
import numpy as np

def normalise(scan):
    smooth = gpud.ndimage.gaussian_filter(scan, 1.0)
    return (smooth - smooth.mean()) / smooth.std()

scan = np.random.default_rng(1).random((6, 7, 8))
for place in ("local", "daemon", "gpu"):
    with gpud.serve():
        print(gpud.gelu([50.0], on=place).tolist(), gpud.last_call().device)
        device = gpud.last_call().device
        whole = gpud.function(normalise, on=place, strict=True)(scan)
        assert gpud.last_call().device == device
        assert np.allclose(whole, normalise(scan)) and np.isclose(whole.std(), 1)
"""


@pytest.fixture
def venv(tmp_path):
    output_of(Path(sys.executable).resolve(), "-m", "venv", tmp_path / "venv")
    return tmp_path / "venv/bin"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, with its uncommitted changes."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", f"--git-dir={folder}/.git", f"--work-tree={ROOT}"]
    output_of("git", "init", folder)
    output_of(*git, "add", "--all", cwd=ROOT)
    output_of(*git, "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All", cwd=ROOT)
    return f"git+file://{folder}"


def check_installation(venv, simgpu, capability, cuda_version):
    """Runs it without a GPU and with such a one, and returns what gpud --version says."""
    driver = shutil.copy(simgpu, venv.parent / "libcuda.so.1")
    findings = venv.parent / "findings"
    variables = {"GPUD_CUDA_DRIVER": driver, "SIMGPU_FINDINGS": findings, "PATH": "/usr/bin"}
    variables |= {"SIMGPU_CAPABILITY": capability, "SIMGPU_DRIVER_VERSION": cuda_version}
    said = output_of(*AWAY, venv / "python", "-c", SCRIPT, GPUD_ON=None, **variables)
    assert said.splitlines() == ["[50.0] local_cpu", "[50.0] gpu", "[50.0] gpu"]
    assert not findings.exists() or not findings.read_text()

    script = SCRIPT.replace(', "gpu"', "")
    said = output_of(*AWAY, venv / "python", "-c", script, GPUD_GPUS="none", PATH="/usr/bin")
    assert said.splitlines() == ["[50.0] local_cpu", "[50.0] daemon_cpu"]

    assert "gelu" in output_of(*AWAY, venv / "gpudctl", "ops")
    assert attempt(*AWAY, venv / "gpudctl", "ops", "no_such").returncode == 2
    return output_of(*AWAY, venv / "gpud", "--version")


def test_the_wheel_is_small_portable_and_complete(wheel, release_tree):
    assert re.fullmatch(r"gpud-[\d.]+-cp311-abi3-manylinux_2_28_\w+\.whl", wheel.name)
    assert wheel.stat().st_size < 20_000_000
    audit = output_of(release_tree.parent / "toolchain/bin/auditwheel", "show", wheel)
    assert int(re.search(r'platform\s+tag:\s+"manylinux_2_(\d+)', audit)[1]) <= 28

    names = set(zipfile.ZipFile(wheel).namelist())
    package = ROOT / "client/python"
    sources = [path for path in package.glob("gpud/**/*.py*") if path.suffix != ".pyc"]
    assert {str(path.relative_to(package)) for path in sources} | {"gpud/py.typed"} <= names
    assert "gpud/lib/libgpud-tensorflow.so" in names
    for library in ("libuv", "protobuf-c", "libpng"):
        assert any(re.match(rf"gpud\.libs/(lib)?{library}", name) for name in names)
        assert any(f".dist-info/licenses/{library}/" in name for name in names)


def test_the_wheel_runs_operators_with_only_its_own_libraries(wheel, venv, release_simgpu):
    output_of(venv / "pip", "install", wheel)
    oldest_gpu_and_driver = "7.0", 12000
    assert "drivers from 525" in check_installation(venv, release_simgpu, *oldest_gpu_and_driver)
    # This driver is too old for the PTX, so an Ada GPU must find machine code: that of sm_86.
    check_installation(venv, release_simgpu, "8.9", 12000)
    (package,) = venv.parent.glob("lib/*/site-packages/gpud")
    for binary in [*package.glob("bin/*"), *package.glob("*.so")]:
        for name, path in re.findall(r"(\S+) => (.*)", output_of(*AWAY, "ldd", binary)):
            is_everywhere = re.match(r"lib(c|m|dl|pthread|rt|util|z)\.so", name)
            assert is_everywhere or path.startswith(str(package.parent)), (binary, name, path)

    output_of(venv / "pip", "uninstall", "--yes", "gpud")
    assert not list(venv.parent.rglob("*gpud*"))


def test_the_repository_builds_gpu_kernels_without_a_toolkit(repository, venv, release_simgpu):
    toolkits = {path.resolve() for path in Path("/usr/local").glob("cuda*")}
    folders = [x for x in os.environ["PATH"].split(":") if not Path(x, "nvcc").exists()]
    output_of(
        *hiding(ROOT, *toolkits),
        *(venv / "pip", "install", repository),
        PATH=":".join(folders),
        CUDA_HOME=None,
        CUDA_PATH=None,
        GPUD_CUDA_ARCHITECTURES="8.0",  # simgpu runs the PTX, so more would only take longer.
        timeout=LONG,
    )
    version = check_installation(venv, release_simgpu, "8.0", 13000)
    assert "sm_80" in version and "CUDA 13.3" in version


def test_a_machine_without_the_libraries_is_told_what_to_type(repository, venv, tmp_path):
    result = attempt(
        venv / "pip", "install", repository, PKG_CONFIG_LIBDIR=tmp_path, GPUD_CUDA="OFF"
    )
    assert result.returncode != 0
    assert "sudo apt-get install libprotobuf-c-dev libpng-dev libuv1-dev" in result.stderr
