"""What `cmake --install` gives, used from outside the tree."""

import os
import re
import sys

import pytest
from install.tools import output_of
from support.programs import ROOT


@pytest.fixture(scope="module")
def library(prefix):
    return next(prefix.glob("**/libgpud-client.so.0"))


def needed_by(path):
    return set(re.findall(r"\(NEEDED\).*\[(.*?)\.so", output_of("readelf", "-d", path)))


def test_no_installed_file_needs_cuda(prefix, library):
    files = [path for path in prefix.rglob("*") if path.is_file()]
    needs = {path.name: needed_by(path) for path in files if path.read_bytes()[:4] == b"\x7fELF"}
    assert {"gpud", "gpudctl", "_gpud.abi3.so", library.name} <= set(needs)
    assert not [x for x in needs["libgpud-tensorflow.so"] if "tensorflow" in x]
    for name, libraries in needs.items():
        assert not [x for x in libraries if re.match("lib(cu|nv|npp|nccl)", x)], name
        assert any(x.startswith("libpng") for x in libraries) == (name == "gpudctl")
    assert not [path for path in files if "cuda" in path.name]
    beyond_glibc = {
        x for x in needs[library.name] if not re.fullmatch("ld-.*|lib(c|m|dl|pthread)", x)
    }
    assert beyond_glibc == {"libprotobuf-c"}


def test_the_library_exports_what_the_header_declares(prefix, library):
    header = (prefix / "include/gpud/gpud.h").read_text()
    declared = set(re.findall(r"^GPUD_API [^(]*\b(gpud_\w+)\(", header, re.MULTILINE))
    exported = set(re.findall(r" [A-Z] (\w+)@@", output_of("nm", "-D", "--defined-only", library)))
    assert exported == declared


def test_the_library_never_prints_exits_or_handles_signals(library):
    imported = set(re.findall(r"U (\w+)", output_of("nm", "-D", "--undefined-only", library)))
    assert "sendmsg" in imported
    assert not imported & {"stdout", "stderr", "printf", "puts", "perror", "exit", "_exit", "abort"}
    assert not imported & {"signal", "sigaction", "__assert_fail"}


@pytest.mark.parametrize("header", ["gpud.h", "pack.h", "placement.h", "types.h"])
@pytest.mark.parametrize("language", [("cc", "-xc", "-std=c99"), ("c++", "-xc++", "-std=c++11")])
def test_each_header_stands_alone(prefix, header, language):
    strict = ["-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    output_of(*language, *strict, f"-I{prefix}/include", prefix / "include/gpud" / header)


@pytest.mark.parametrize("compiler", ["cc", "c++"])
def test_the_example_builds_with_pkg_config_and_runs(library, compiler, tmp_path, cpu_daemon):
    search = library.parent / "pkgconfig"
    flags = output_of("pkg-config", "--cflags", "--libs", "gpud-client", PKG_CONFIG_PATH=search)
    output_of(compiler, ROOT / "examples/gelu.c", *flags.split(), "-o", tmp_path / "gelu")
    for place, device in (("local", "local cpu"), ("daemon", "daemon cpu")):
        variables = {"LD_LIBRARY_PATH": library.parent, "GPUD_SOCKET": cpu_daemon.socket}
        text = output_of(tmp_path / "gelu", GPUD_ON=place, **variables)
        assert text.startswith(f"gelu(1) = 0.8412 on {device}")


def test_the_example_builds_with_find_package(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(user C)\nfind_package(gpud 0.1 REQUIRED)\n"
        f'add_executable(gelu "{ROOT}/examples/gelu.c")\ntarget_link_libraries(gelu gpud::client)\n'
    )
    output_of("cmake", "-GNinja", "-S", tmp_path, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path)
    assert "0.8412" in output_of(tmp_path / "gelu")


def test_the_installed_programs_find_their_library(prefix):
    assert "gelu" in output_of(prefix / "bin/gpudctl", "ops")
    packages = next(prefix.glob("**/gpud/__init__.py")).parents[1]
    script = "import gpud; print(gpud.gelu(50.0), gpud.__file__)"
    assert output_of(sys.executable, "-c", script, PYTHONPATH=packages).startswith(
        f"50.0 {packages}{os.sep}"
    )
    script = "import gpud\nwith gpud.serve(gpus='none'): print(gpud.gelu(50.0, on='daemon'))"
    assert output_of(sys.executable, "-c", script, PYTHONPATH=packages, PATH="/usr/bin") == "50.0\n"
