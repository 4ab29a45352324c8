"""Runs requests through a private daemon on simgpu, and gives the counters of their launches."""

import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from kernel_report import workloads
from support.programs import BUILD, SIMGPU, Daemon

# A worker tests its GPU with the first, and the second finds the extents that size type 3's grids.
NEEDED_FOR_GRIDS = "gelu_tanh_f32,nufft_survey_c64"


@dataclass
class Profile:
    least_bytes: int
    launches: list  # Lines of SIMGPU_PROFILE.


def run_request(request, lines):
    import gpud

    for _ in range(1 + request.is_planned):
        lines.read()
        result = gpud.run(request.op, *request.inputs, on="gpu", **request.attrs)
    outputs = result if isinstance(result, tuple) else [result]
    least_bytes = sum(array.nbytes for array in [*request.inputs, *outputs]) - request.unread
    return Profile(least_bytes, [json.loads(line) for line in lines])


def run_requests(socket, names, is_full, run_only=None):
    path = socket.with_name("profile")
    with path.open("w+") as lines:
        variables = {"SIMGPU_PROFILE": path, "SIMGPU_RUN_ONLY": run_only}
        # A simulated launch can take as long as a real one that hangs.
        daemon = Daemon(socket, SIMGPU, {**variables, "GPUD_HANG_TIMEOUT": 3600})
        try:
            daemon.settled_device("gpu")
            return {name: run_request(workloads.build(name, is_full), lines) for name in names}
        finally:
            daemon.stop()


def profile(names, simulates_full_size):
    """Two Profiles by name: one with counters, and one with the grids of the benchmark's size."""
    sys.path.insert(0, str(BUILD / "python"))
    for name in [name for name in os.environ if name.startswith(("GPUD_", "SIMGPU_"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="gpud-report-") as folder:
        socket = Path(folder, "gpud.sock")
        os.environ["GPUD_SOCKET"] = str(socket)
        counted = run_requests(socket, names, simulates_full_size)
        if simulates_full_size:
            return counted, counted
        return counted, run_requests(socket, names, True, NEEDED_FOR_GRIDS)
