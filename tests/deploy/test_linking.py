"""C and C++ programs built outside the tree against the .deb's files."""

import shutil
import subprocess

import pytest
from deploy.tools import hiding, output_of
from support.programs import PATIENCE, ROOT, environment

AWAY = hiding(ROOT)
LANGUAGES = {"C": ("cc", "gelu.c"), "CXX": ("c++", "gelu.cpp")}


@pytest.fixture(scope="module")
def prefix(deb, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    output_of("dpkg-deb", "--extract", deb, folder)
    return folder / "usr"


def build_with_pkg_config(prefix, folder, language):
    search = prefix / "lib/pkgconfig"
    flags = output_of("pkg-config", "--cflags", "--libs", "gpud-client", PKG_CONFIG_PATH=search)
    rpath = f"-Wl,-rpath,{prefix}/lib"
    output_of(*AWAY, *LANGUAGES[language], *flags.split(), rpath, "-o", "gelu", cwd=folder)


def build_with_find_package(prefix, folder, language):
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.16)\nproject(user {language})\n"
        f"find_package(gpud 0.1 REQUIRED)\nadd_executable(gelu {LANGUAGES[language][1]})\n"
        "target_link_libraries(gelu gpud::client)\n"
    )
    output_of(*AWAY, "cmake", "-GNinja", ".", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=folder)
    output_of(*AWAY, "cmake", "--build", folder)


@pytest.mark.parametrize("build", [build_with_pkg_config, build_with_find_package])
@pytest.mark.parametrize("language", LANGUAGES)
def test_a_program_runs_with_and_without_a_daemon(prefix, build, language, tmp_path, socket_path):
    shutil.copy(ROOT / "examples/gelu.c", tmp_path / LANGUAGES[language][1])
    build(prefix, tmp_path, language)

    def run(**variables):
        return output_of(*AWAY, tmp_path / "gelu", GPUD_SOCKET=socket_path, **variables)

    assert run(GPUD_ON=None, GPUD_WAIT=0).startswith("gelu(1) = 0.8412 on local cpu")
    command = [*AWAY, prefix / "bin/gpud", "--socket", socket_path, "--gpus", "none"]
    daemon = subprocess.Popen(command, env=environment(), cwd="/")
    try:
        assert run(GPUD_ON="daemon", GPUD_WAIT=PATIENCE).startswith("gelu(1) = 0.8412 on daemon")
    finally:
        daemon.terminate()
        assert daemon.wait(PATIENCE) == 0
