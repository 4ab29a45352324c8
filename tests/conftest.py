"""Fixtures for the tests that drive the built programs. GPUD_BUILD_DIR names the build."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from support.programs import BUILD, SIMGPU, Daemon

sys.path.insert(0, str(BUILD / "python"))

# Neither the developer's settings nor a daemon that serves this machine may reach a test.
for name in [name for name in os.environ if name.startswith(("GPUD_", "SIMGPU_"))]:
    if name != "GPUD_BUILD_DIR":
        del os.environ[name]
os.environ["GPUD_ON"] = "local"


def pytest_addoption(parser):
    parser.addoption("--huge", action="store_true", help="also test tensors of over 2^31 elements")


@pytest.fixture
def socket_path():
    """A place for a socket. pytest's own folders can be too long for one."""
    folder = tempfile.mkdtemp(prefix="gpud-test-")
    yield Path(folder, "gpud.sock")
    shutil.rmtree(folder)


@pytest.fixture
def start_daemon(socket_path):
    """start_daemon(driver=None, **variables) gives a running Daemon, stopped after the test."""
    daemons = []

    def start(driver=None, open_files=None, **variables):
        daemons.append(Daemon(socket_path, driver, variables, open_files))
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.stop()


@pytest.fixture
def simgpu():
    if not SIMGPU.exists():
        pytest.skip("this build has no GPU code, for want of a CUDA toolkit")
    return SIMGPU


@pytest.fixture
def cpu_daemon(start_daemon):
    return start_daemon()


@pytest.fixture
def gpu_daemon(start_daemon, simgpu):
    return start_daemon(simgpu)
