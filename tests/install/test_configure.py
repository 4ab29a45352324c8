"""The choices that a packager makes when configuring."""

import json
import os
import re

import pytest
from install.tools import output_of
from support.programs import BUILD, ROOT, run_program

pytestmark = pytest.mark.once


def configure(folder, *flags, **variables):
    plain = ["-GNinja", "-DGPUD_TESTS=OFF", "-DGPUD_PYTHON=OFF"]
    result = run_program("cmake", "-S", ROOT, "-B", folder, *plain, *flags, **variables)
    return result.returncode, " ".join((result.stdout + result.stderr).split())


def test_missing_libraries_are_named_together(tmp_path):
    status, said = configure(tmp_path, PKG_CONFIG_LIBDIR=tmp_path, PKG_CONFIG_PATH=None)
    assert status and "sudo apt-get install libprotobuf-c-dev libpng-dev libuv1-dev " in said


def test_the_client_alone_needs_no_libuv_and_keeps_the_packagers_flags(tmp_path):
    flags = ["-DGPUD_DAEMON=OFF", "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_SKIP_INSTALL_RPATH=ON"]
    status, said = configure(tmp_path, *flags, CFLAGS="-Os", LDFLAGS="-Wl,-z,now")
    assert status == 0, said
    assert not re.search("^(libuv_|GPUD_NVCC)", (tmp_path / "CMakeCache.txt").read_text(), re.M)
    for entry in json.loads((tmp_path / "compile_commands.json").read_text()):
        assert re.findall(r" -O\S*", entry["command"]) == [" -Os"]
    links = re.findall(r"LINK_FLAGS = (.*)", (tmp_path / "build.ninja").read_text())
    assert links and all("-Wl,-z,now" in line for line in links)


def test_the_client_component_leaves_out_the_daemon(tmp_path):
    output_of("cmake", "--install", BUILD, "--component", "client", DESTDIR=tmp_path)
    names = {path.name for path in tmp_path.rglob("*") if path.is_file()}
    assert {"gpudctl", "gpudctl.1", "gpud.h", "libgpud-client.so.0", "gpud-client.pc"} <= names
    assert not names & {"gpud", "gpud.8", "gpud.service", "_gpud.abi3.so"}


def test_an_nvcc_that_does_not_run_counts_as_none(tmp_path):
    status, said = configure(tmp_path, "-DGPUD_NVCC=/bin/false")
    assert status == 0 and "building CPU-only" in said
    status, said = configure(tmp_path, "-DGPUD_CUDA=ON")
    assert status and "GPUD_CUDA=ON needs nvcc" in said


@pytest.fixture
def toolkit(simgpu):
    """The flags that choose the toolkit of the build under test."""
    settings = r"^(GPUD_NVCC|GPUD_CUDA_INCLUDE_DIR):\w+=(.*)"
    cache = (BUILD / "CMakeCache.txt").read_text()
    return [f"-D{name}={value}" for name, value in re.findall(settings, cache, re.M)]


def assembled(folder):
    """The different lists of architectures that the fatbins get."""
    commands = re.findall(r".* -fatbin .*", (folder / "build.ninja").read_text())
    return {tuple(re.findall(r"code=sm_(\d+)", command)) for command in commands}


@pytest.mark.parametrize(
    ("script", "architectures"),
    [
        (r"printf '8.6\n8.0\n8.6\n6.1\n'", ("86", "80")),
        ("echo 99.9", ("90",)),
        ("echo 'NVML library version: 8.6'; exit 18", ("90",)),
    ],
)
def test_native_means_the_gpus_that_are_present(tmp_path, toolkit, script, architectures):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    # Where no GPU suits, only a build with tests assembles for one all the same.
    for tests, wanted in (
        ("ON", architectures),
        ("OFF", () if "90" in architectures else architectures),
    ):
        flags = ["-DGPUD_CUDA_ARCHITECTURES=native", f"-DGPUD_TESTS={tests}"]
        status, said = configure(tmp_path, *toolkit, *flags, PATH=path)
        assert status == 0, said
        assert assembled(tmp_path) - {()} == {wanted} - {()}  # Some tests' kernels are PTX only.
        assert set(re.findall(r"sm_(\d+)", said)) == set(wanted)


def test_architectures_can_be_picked_in_any_spelling(tmp_path, toolkit):
    status, said = configure(tmp_path, *toolkit, "-DGPUD_CUDA_ARCHITECTURES=8.0, sm_86;90-real 80")
    assert status == 0, said
    assert assembled(tmp_path) == {("80", "86", "90")}

    for wrong in ("61", "ampere", "999"):
        status, said = configure(tmp_path, f"-DGPUD_CUDA_ARCHITECTURES=80;{wrong}")
        assert status and f'GPUD_CUDA_ARCHITECTURES has "{wrong}"' in said
