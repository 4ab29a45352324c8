"""Runs requests through a private daemon on simgpu, and gives the counters of their launches."""

import contextlib
import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from kernel_report import workloads
from support.programs import BUILD, SIMGPU, Daemon

# A worker tests its GPU with the first, and type 3 cannot size its grids without the others.
NEEDED_FOR_GRIDS = "gelu_tanh_f32,nufft_survey_c64,nufft_rescale_c64"


@dataclass
class Profile:
    """The lists are lines of SIMGPU_PROFILE."""

    least_bytes: int
    launches: list
    grids: list  # Of the same request with its kernels left out,
    full_grids: list  # and likewise at the full size.


@contextlib.contextmanager
def simulated_daemon(socket, run_only=None):
    """Gives the open file of its profile."""
    path = socket.with_name("profile")
    variables = {"SIMGPU_PROFILE": path, "SIMGPU_RUN_ONLY": run_only}
    with path.open("w+") as lines:
        # A simulated launch can take as long as a real one that hangs.
        daemon = Daemon(socket, SIMGPU, {**variables, "GPUD_HANG_TIMEOUT": 3600})
        try:
            daemon.settled_device("gpu")
            yield lines
        finally:
            daemon.stop()


def run(name, is_full, lines):
    """Gives the request's least bytes, and its launches."""
    import gpud

    request = workloads.build(name, is_full)
    # A request for a constant is not split into chunks, so its kernels have the whole size.
    inputs = [gpud.constant(request.inputs[0]), *request.inputs[1:]]
    for _ in range(1 + request.is_planned):
        lines.read()
        result = gpud.run(request.op, *inputs, on="gpu", **request.attrs)
    outputs = result if isinstance(result, tuple) else [result]
    least_bytes = sum(array.nbytes for array in [*request.inputs, *outputs]) - request.unread
    return least_bytes, [json.loads(line) for line in lines]


def profile(names, simulates_full_size):
    """A Profile for each name."""
    sys.path.insert(0, str(BUILD / "python"))
    for name in [name for name in os.environ if name.startswith(("GPUD_", "SIMGPU_"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="gpud-report-") as folder:
        socket = Path(folder, "gpud.sock")
        os.environ["GPUD_SOCKET"] = str(socket)
        with simulated_daemon(socket) as lines:
            runs = {name: run(name, simulates_full_size, lines) for name in names}
        if simulates_full_size:
            return {
                name: Profile(least, *[launches] * 3) for name, (least, launches) in runs.items()
            }
        with simulated_daemon(socket, NEEDED_FOR_GRIDS) as lines:
            return {
                name: Profile(*runs[name], run(name, False, lines)[1], run(name, True, lines)[1])
                for name in names
            }
