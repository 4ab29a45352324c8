"""Running the built gpud and gpudctl."""

import json
import os
import re
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUD_BUILD_DIR", ROOT / "build")).resolve()
GPUD = BUILD / "bin/gpud"
GPUDCTL = BUILD / "bin/gpudctl"
SIMGPU = BUILD / "simgpu/libcuda.so.1"
TEST_PACKS = BUILD / "tests/packs"
PATIENCE = 60

# For a daemon whose order of work, or whose counts, must not depend on the machine's load.
IGNORE_CLOCK = {"GPUD_TEST_IGNORE_CLOCK": 1}


def built_in_fatbins():
    """Read from the build's own list, because the fatbin of a removed .cu file stays behind."""
    listing = BUILD / "kernels/fatbins.def"
    symbols = re.findall(r"FATBIN\((\w+)\)", listing.read_text()) if listing.exists() else []
    return [listing.with_name(f"{symbol}.fatbin") for symbol in symbols]


FATBINS = built_in_fatbins()


def environment(**variables):
    """This process's variables with some changed; None removes one."""
    merged = {**os.environ, **variables}
    return {name: str(value) for name, value in merged.items() if value is not None}


def program_environment(**variables):
    """In a sanitized build Python needs a preloaded runtime and no leak check; programs do not."""
    return environment(**{"LD_PRELOAD": None, "ASAN_OPTIONS": "handle_segv=0", **variables})


def run_program(program, *arguments, **variables):
    is_python = program == sys.executable
    return subprocess.run(
        [program, *map(str, arguments)],
        env=(environment if is_python else program_environment)(**variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=PATIENCE,
        check=False,
    )


def gpudctl(*arguments, **variables):
    return run_program(GPUDCTL, *arguments, **variables)


def wait_until(condition, what):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)
    return value


class Daemon:
    """A private daemon. Without a driver of the test's choice it finds none."""

    def __init__(self, socket, driver, variables, open_files=None):
        self.socket = socket
        self.log_path = socket.with_name(f"log-{time.monotonic_ns()}")
        self.stats_path = socket.with_name("simgpu.json")
        variables = {
            "GPUD_CUDA_DRIVER": driver or socket.with_name("no-driver.so"),
            "SIMGPU_STATS": self.stats_path,
            "GPUD_HANG_TIMEOUT": 2 * PATIENCE,
            "GPUD_PROBE_TIMEOUT": 2 * PATIENCE,
            **variables,
        }

        def limit_files():
            resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))

        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                [GPUD, "--socket", socket],
                env=program_environment(**variables),
                stderr=log,
                preexec_fn=limit_files if open_files else None,
            )
        wait_until(
            lambda: "listening" in self.log() or self.process.poll() is not None, "it listens"
        )
        assert self.process.poll() is None, self.log()

    def ctl(self, *arguments, **variables):
        return gpudctl(*arguments, **{"GPUD_SOCKET": self.socket, "GPUD_ON": None, **variables})

    def status(self):
        result = self.ctl("status", "--json", GPUD_ANSWER_TIMEOUT=PATIENCE)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def device(self, kind):
        """The status of the "cpu" or the "gpu"."""
        return next(device for device in self.status()["devices"] if device["kind"] == kind)

    def settled_device(self, kind):
        return wait_until(
            lambda: (device := self.device(kind))["state"] != "starting" and device,
            f"the {kind} has started",
        )

    def gpus(self):
        return [device for device in self.status()["devices"] if device["kind"] == "gpu"]

    def metrics(self):
        """Each sample's value, by its name with its labels."""
        lines = self.ctl("metrics", GPUD_ANSWER_TIMEOUT=PATIENCE).stdout.splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in samples}

    @contextmanager
    def frozen(self, kind):
        """Stops the workers of the "cpu" or the "gpu" for a while, so that work queues up."""
        self.settled_device("cpu")
        self.settled_device("gpu")
        workers = [device["pid"] for device in self.status()["devices"] if device["kind"] == kind]
        for worker in workers:
            os.kill(worker, signal.SIGSTOP)
        try:
            yield
        finally:
            for worker in workers:
                os.kill(worker, signal.SIGCONT)

    def simgpu_counters(self):
        return json.loads(self.stats_path.read_text())

    def log(self):
        return self.log_path.read_text()

    def _wake_and_see_if_ended(self):
        # LeakSanitizer stops a process at exit, and hangs if a SIGCONT discards its SIGSTOP. So
        # only a daemon that a test has left stopped gets one.
        if ") T " in Path(f"/proc/{self.process.pid}/stat").read_text():
            os.kill(self.process.pid, signal.SIGCONT)
        return self.process.poll() is not None

    def stop(self):
        """Checks that it ends cleanly, unless the test has ended it, and that nothing was found."""
        if self.process.poll() is None:
            os.kill(self.process.pid, signal.SIGTERM)  # terminate() might reap it.
            wait_until(self._wake_and_see_if_ended, "the daemon ends")
            assert self.process.returncode == 0, self.log()
        for finding in ("simgpu: finding", "Sanitizer", "runtime error"):
            assert finding not in self.log(), self.log()
