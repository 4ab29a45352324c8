"""The packages under test, each made once, and a Debian system to install them in."""

import os
import shutil
from pathlib import Path

import pytest
from deploy.tools import CACHE, LONG, need, output_of
from support.programs import ROOT


def pytest_addoption(parser):
    parser.addoption("--prebuilt", action="store_true", help="use the last release build as it is")


@pytest.fixture(scope="session")
def build_release(request):
    """build_release(target, ...) brings the release build up to date, and gives its folder."""

    def build(*targets):
        if not request.config.getoption("--prebuilt", False):
            output_of(ROOT / "packaging/release", *targets, timeout=LONG)
        return Path(os.environ.get("GPUD_RELEASE_DIR", ROOT / "build/release"))

    return build


@pytest.fixture(scope="session")
def release_tree(build_release):
    return build_release() / "tree"


@pytest.fixture(scope="session")
def release_simgpu(build_release):
    return (build_release("simgpu") / "cmake/simgpu/libcuda.so.1").resolve()


def package(kind):
    return Path(output_of(ROOT / "packaging/package", "--prebuilt", kind, timeout=LONG).strip())


@pytest.fixture(scope="session")
def deb(release_tree):
    return package("deb")


@pytest.fixture(scope="session")
def wheel(release_tree):
    return package("wheel")


@pytest.fixture(scope="session")
def image(release_tree):
    need("buildah")
    return package("image")


@pytest.fixture(scope="session")
def debian_root():
    """A small Debian with systemd, kept between runs. Tests change only copies of it."""
    root, unfinished = CACHE / "debian", CACHE / "debian.new"
    if not root.exists():
        need("debootstrap")
        shutil.rmtree(unfinished, ignore_errors=True)
        packages = "--include=systemd,dbus,procps"
        output_of("debootstrap", "--variant=minbase", packages, "trixie", unfinished, timeout=LONG)
        unfinished.rename(root)
    return root
