"""Times gpud's kernels beside PyTorch's or CuPy's, by device events and on the same inputs.

Neither side's time has the copies to and from the device, and a peer's leaves out changes of
layout. Results that disagree are a failure; a slower kernel is only reported.
"""

import argparse
import importlib
import re
import statistics
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any

import gpud
import numpy as np
from workloads import WORKLOADS, Array, Call, Peer, Workload

SKIPPED = 77
ROUNDS = 7
BALLAST_BYTES = 256 << 20
ROW = "{:<29} {:>7} {:>9} {:>9} {:>6} {:>8}  {}"


class Stopwatch:
    """Times calls on the peer's device."""

    def __init__(self, peer: Peer, ballast_bytes: int) -> None:
        self.peer = peer
        self.ballast = peer.upload(np.ones(ballast_bytes, np.uint8))

    def seconds(self, call: Callable[[], Any]) -> float:
        if not self.peer.has_gpu:
            began = time.perf_counter()
            call()
            return time.perf_counter() - began
        start, end = self.peer.event(), self.peer.event()
        # This empties the cache, and keeps the device busy while Python queues the call.
        for _ in range(4):
            self.ballast += 1
        start.record()
        call()
        end.record()
        end.synchronize()
        return self.peer.milliseconds(start, end) / 1000


def compute_seconds(gpudctl: str) -> float:
    """The daemon's total, which it takes from device events."""
    metrics = subprocess.check_output([gpudctl, "metrics"], text=True)
    pattern = r'^gpud_compute_seconds_total\{.*,device="gpu\d+"\} (\S+)$'
    return sum(map(float, re.findall(pattern, metrics, re.MULTILINE)))


def as_list(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


def difference(ours: Array, theirs: Array) -> float:
    """The share of integers that differ, or else the relative error in the Euclidean norm."""
    if ours.shape != theirs.shape:
        raise ValueError(f"gpud gave the shape {ours.shape}, and the peer {theirs.shape}")
    if ours.dtype.kind in "iu":
        return float(np.mean(ours != theirs))
    error, size = (np.square(np.abs(x)).sum(dtype=np.float64) for x in (ours - theirs, theirs))
    return float(np.sqrt(error / size))


def compare(op: str, work: Workload, call: Call, watch: Stopwatch, gpudctl: str) -> bool:
    """Prints a row, and returns whether the results agree."""
    rounds = ROUNDS if watch.peer.has_gpu else 1

    def run() -> list[Array]:
        return as_list(gpud.run(op, *work.inputs, on="gpu", **work.attrs))

    results = run()
    wanted = as_list(call.convert(*map(watch.peer.download, as_list(call.run()))))
    worst = float(np.max([difference(*pair) for pair in zip(results, wanted, strict=True)]))
    totals, peer_times = [compute_seconds(gpudctl)], []
    for _ in range(rounds):
        run()
        totals.append(compute_seconds(gpudctl))
        peer_times.append(watch.seconds(call.run))

    ours, theirs = float(np.median(np.diff(totals))), statistics.median(peer_times)
    agrees = worst <= work.limit
    remark = "" if agrees else f"FAILED: differs by over {work.limit:g}; "
    remark += "SLOWER than " if ours > theirs else ""
    megabytes = sum(x.nbytes for x in work.inputs + results) / 2**20
    figures = f"{megabytes:.1f}", f"{1e3 * ours:.3f}", f"{1e3 * theirs:.3f}", f"{theirs / ours:.2f}"
    first = work.inputs[0]
    what = f"{remark}{call.name}, on {first.dtype}{list(first.shape)}"
    print(ROW.format(op, *figures, f"{worst:.1e}", what))
    return agrees


def print_copy_rate(watch: Stopwatch) -> None:
    """A second opinion on the floor that gpudctl bench uses."""
    source, target = watch.ballast, watch.ballast + 1
    times = [watch.seconds(lambda: watch.peer.copy(target, source)) for _ in range(ROUNDS)]
    rate = 2e-9 * source.nbytes / statistics.median(times)
    print(f"Its plain copy, counting bytes read and written: {rate:.1f} GB/s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["torch", "cupy"])
    parser.add_argument("--gpudctl", default="gpudctl", help="the program to ask for the metrics")
    parser.add_argument("--quick", action="store_true", help="use tiny sizes")
    arguments = parser.parse_args()

    peer: Peer = importlib.import_module(f"peer_{arguments.library}").Library()
    print(peer.title)
    if any("(simulated)" in device["name"] for device in gpud.status()["devices"]):
        print("gpud's GPU is simulated: its times mean nothing.")
    elif not peer.has_gpu:
        print("It cannot use a GPU here.")
        return SKIPPED
    watch = Stopwatch(peer, 1024 if arguments.quick else BALLAST_BYTES)
    print_copy_rate(watch)

    print(ROW.format("Operator", "MiB", "gpud ms", "peer ms", "Ratio", "Differs", "Peer"))
    has_failed = False
    for op, prepare in peer.equivalents.items():
        try:
            work = WORKLOADS[op](np.random.default_rng(1), arguments.quick)
            has_failed |= not compare(op, work, prepare(work), watch, arguments.gpudctl)
        except Exception:
            print(f"{op}: FAILED\n{traceback.format_exc()}")
            has_failed = True
    print("It has no equivalent of", ", ".join(sorted(set(gpud.ops()) - set(peer.equivalents))))
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
