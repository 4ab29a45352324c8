"""A staged machine: a folder that stands for /, and the programs that look at it."""

import contextlib
import errno
import json
import math
import os
import platform
import re
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import programs
from support.programs import BUILD, SIMGPU, Daemon, wait_until

STAGED = BUILD / "tests/drivers/bin"
DECOY_DRIVER = BUILD / "tests/drivers/libdecoy-driver.so"
REAL_DRIVER = BUILD / "real-driver/cuda-compat/libcuda.so.1"
SYSTEM = f"/usr/lib/{platform.machine()}-linux-gnu"
UUIDS = [f"GPU-513{device}2073-696d-756c-6174-656420677075" for device in range(4)]
HOST_VARIABLES = ("CUDA_", "NVIDIA_", "KUBERNETES_", "LD_LIBRARY_PATH")


def simulated_bytes(old=b"", new=b""):
    """The simulated driver, perhaps with the name of a symbol or a library changed."""
    content = SIMGPU.read_bytes()
    assert len(old) == len(new) and old + b"\0" in content
    return content.replace(old + b"\0", new + b"\0")


def stub_bytes():
    cache = (BUILD / "CMakeCache.txt").read_text()
    include = Path(re.search(r"GPUD_CUDA_INCLUDE_DIR:\w+=(.*)", cache)[1])
    stubs = list(include.parent.glob("lib*/**/stubs/libcuda.so"))
    if not stubs:
        pytest.skip("this CUDA toolkit has no stub of the driver")
    return stubs[0].read_bytes()


def as_32_bit(content):
    return content[:4] + b"\1" + content[5:]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Machine:
    """Starts as a bare host with no GPU. Paths are given as on the machine."""

    def __init__(self, socket):
        self.socket = socket
        self.root = socket.with_name("root")
        self.marker = socket.with_name("fault-is-spent")
        self.daemon = None
        self.variables = {name: None for name in os.environ if name.startswith(HOST_VARIABLES)}
        self.variables |= {
            "STAGED_ROOT": self.root,
            "GPUD_SOCKET": socket,
            "GPUD_CUDA_DRIVER": None,
            "CUDA_MPS_PIPE_DIRECTORY": self.root / "mps",
        }
        self.cleanups = contextlib.ExitStack()
        (self.root / "mps").mkdir(parents=True)

    def path(self, path):
        return self.root / path.lstrip("/")

    def file(self, path, content=b""):
        """Appears whole or not at all, since a daemon may be looking."""
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        draft = self.root / "draft"
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        return draft.rename(self.path(path))

    def set(self, **variables):
        self.variables |= variables

    def library_path(self, *folders):
        self.set(LD_LIBRARY_PATH=":".join(str(self.path(folder)) for folder in folders))

    def script(self, folder=SYSTEM, **settings):
        """Sets SIMGPU_* for the processes that load the folder's driver from now on."""
        lines = "".join(f"SIMGPU_{name.upper()}={value}\n" for name, value in settings.items())
        self.file(f"{folder}/simgpu.env", lines)

    def driver(self, folder=SYSTEM, name="libcuda.so.1", content=None, **settings):
        self.script(folder, **settings)
        return self.file(f"{folder}/{name}", simulated_bytes() if content is None else content)

    def installed_driver(self, version, **settings):
        """As a package leaves it: a file named for its version, and a link in the cache."""
        name = self.driver(name=f"libcuda.so.{version}", **settings).name
        self.path(f"{SYSTEM}/libcuda.so.1").symlink_to(name)
        self.loader_cache(f"{SYSTEM}/libcuda.so.1")

    def real_driver(self, folder=SYSTEM):
        if not REAL_DRIVER.exists():
            complaint = "no real driver library: run tests/drivers/get-real-driver"
            (pytest.fail if os.environ.get("CI") else pytest.skip)(complaint)
        if Path("/proc/driver/nvidia").exists():
            pytest.skip("this is about a real driver without a GPU, and this machine has one")
        self.path(folder).mkdir(parents=True, exist_ok=True)
        copy = self.path(f"{folder}/libcuda.so.1")
        try:
            os.link(REAL_DRIVER.resolve(), copy)
        except OSError:
            shutil.copy(REAL_DRIVER, copy)
        self.unprivileged()
        return copy

    def unprivileged(self):
        self.socket.parent.chmod(0o777)
        self.set(STAGED_UNPRIVILEGED=1)

    def loader_cache(self, *paths):
        """Writes /etc/ld.so.cache in glibc's format."""
        entries, strings, start = b"", b"", 48 + 24 * len(paths)
        for path in paths:
            text = bytes(self.path(path)) + b"\0"
            at = start + len(strings)
            entries += struct.pack("=IIIIQ", 0x303, at + text.rindex(b"/") + 1, at, 0, 0)
            strings += text
        header = b"glibc-ld.so.cache1.1" + struct.pack("=II20x", len(paths), len(strings))
        return self.file("/etc/ld.so.cache", header + entries + strings)

    def pci_gpu(self):
        self.file("/sys/bus/pci/devices/0000:01:00.0/vendor", "0x10de\n")
        self.file("/sys/bus/pci/devices/0000:01:00.0/class", "0x030200\n")

    def module(self, version="580.65.06", kind="x86_64 Kernel Module"):
        self.pci_gpu()
        text = (
            f"NVRM version: NVIDIA UNIX {kind}  {version}  Mon Jul 14 2025\nGCC version: 12.2.0\n"
        )
        self.file("/proc/driver/nvidia/version", text)

    def nodes(self, *names, error=0):
        for name in names or ("nvidiactl", "nvidia-uvm", "nvidia0"):
            self.file(f"/dev/{name}", str(error))

    def deny_nodes(self, *names):
        self.nodes(*names, error=errno.EACCES)

    def gpu_host(self, **module):
        self.module(**module)
        self.nodes()

    def container(self):
        self.file("/.dockerenv")

    def with_later_fault(self, fault, **settings):
        """A driver whose fault fires once, after arm()."""
        self.marker.touch()
        self.driver(fault=fault, fault_once=self.marker, **settings)

    def arm(self):
        self.marker.unlink()

    def start(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(programs, "GPUD", STAGED / "gpud")
            self.daemon = Daemon(self.socket, None, self.variables)
        self.cleanups.callback(self.daemon.stop)
        return self.daemon

    def ctl(self, *arguments, **variables):
        variables = {**self.variables, "GPUD_ON": None, **variables}
        return programs.run_program(STAGED / "gpudctl", *arguments, **variables)

    def doctor(self, *arguments, **variables):
        """The JSON report, having checked it against the exit status."""
        result = self.ctl("doctor", "--json", *arguments, **variables)
        report = json.loads(result.stdout)
        assert result.returncode == (0 if report["usable"] else 3), result.stderr
        return report

    def gpus(self):
        return [device for device in self.daemon.status()["devices"] if device["kind"] == "gpu"]

    def wait_for(self, *states):
        """Returns the status of the GPUs once these are their states."""

        def matching():
            gpus = self.gpus()
            return tuple(gpu["state"] for gpu in gpus) == states and gpus

        return wait_until(matching, f"the GPUs are {states}")

    def begin_gelu(self, place, count=7):
        """Returns a function that waits for the run, checks any result, and gives what it said."""
        x = np.linspace(-4, 4, count, dtype=np.float32)
        given, got = self.socket.with_name("x.npy"), self.socket.with_name("y.npy")
        np.save(given, x)
        got.unlink(missing_ok=True)
        process = subprocess.Popen(
            [programs.GPUDCTL, "run", "gelu", given, "-o", got, "--on", place],
            env=programs.program_environment(GPUD_SOCKET=self.socket),
            stderr=subprocess.PIPE,
            text=True,
        )
        self.cleanups.enter_context(process)
        self.cleanups.callback(process.kill)

        def finish(status=0):
            said = process.communicate(timeout=programs.PATIENCE)[1]
            assert process.returncode == status, said
            if status == 0:
                want = x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
                np.testing.assert_allclose(np.load(got), want, atol=1e-5)
            return said

        return finish

    def gelu(self, place, status=0, count=7):
        return self.begin_gelu(place, count)(status)

    def check_on_gpu(self, driver=""):
        assert "ran on gpu 0 (simulated)" in self.gelu("gpu")
        report = self.doctor()
        assert report["usable"] and report["code"] is None, report
        assert report["driver"].startswith(str(self.path(driver)))
        return report

    def check_on_cpu(self, code, *words):
        """The same cause reaches the user by every way."""
        report = self.doctor()
        assert (report["usable"], report["code"]) == (False, code), report
        cause, fix = report["reason"], report["fix"]
        assert all(word in f"{cause}\n{fix}" for word in words), report
        said = self.gelu("daemon")
        assert "ran on daemon cpu" in said and cause[:400] in said
        assert cause[:400] in self.gelu("gpu", status=3)
        text = self.ctl("doctor")
        assert text.returncode == 3 and cause in text.stdout and fix in text.stdout
        assert self.gpus()[0]["reason"] == cause
        return report
