"""Times gpud beside another library on the same inputs, and checks that the results agree.

Results that disagree are a failure; a slower kernel is only reported.
"""

import importlib
import importlib.util
import statistics
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import gpud
import measure
import numpy as np
import step
import workloads
from peer import Device, Peer

ROUNDS = 7
FLUSH_BYTES = 256 << 20  # More than any L2 cache holds.
ROW = "{:<29} {:>7} {:>9} {:>9} {:>6} {:>8}  {}"

ON_GPU = """\
Both times are of kernels alone, by device events, with plans made and layouts changed beforehand.
Aim: no operator slower than its peer, so every ratio at least 1."""
ON_CPU = """\
THIS PEER RUNS ON THE CPU, so it cannot show whether gpud's kernels are as fast as a GPU library's.
Both times are of whole warm calls: gpud's includes its copies to and from the GPU."""


class Stopwatch:
    """Times calls on the peer's device."""

    def __init__(self, device: Device, flush_bytes: int) -> None:
        self.device = device
        self.flush = device.upload(np.ones(flush_bytes, np.uint8)) if device.is_gpu else None

    def median(self, call: Callable[[], Any], rounds: int, seconds: float) -> float:
        """Takes fewer rounds once `seconds` have passed."""
        end = time.monotonic() + seconds
        times = [self.once(call)]
        while len(times) < rounds and time.monotonic() < end:
            times.append(self.once(call))
        return statistics.median(times)

    def once(self, call: Callable[[], Any]) -> float:
        if self.flush is None:
            return measure.seconds_of(call)
        start, end = self.device.event(), self.device.event()
        # This empties the cache, and keeps the device busy while Python queues the call.
        for _ in range(4):
            self.flush += 1
        start.record()
        call()
        end.record()
        end.synchronize()
        return float(self.device.milliseconds(start, end)) / 1000


def print_row(
    peer: Peer, watch: Stopwatch, arguments: Namespace, name: str, seconds: float
) -> None:
    rounds = 1 if arguments.quick else ROUNDS
    work = workloads.make(name, arguments.quick)
    call = peer.equivalents[work.op](work)
    results = measure.run(work)
    wanted = call.convert(*map(peer.device.download, measure.as_list(call.run())))
    differs = measure.difference(results, measure.as_list(wanted))

    theirs = watch.median(call.run, rounds, seconds / 3)
    if peer.device.is_gpu:
        ours = measure.kernel_seconds(work, rounds, arguments.gpudctl)
    else:
        measure.warm_up(work, 0 if arguments.quick else min(1, seconds / 3))
        ours = watch.median(partial(measure.run, work), rounds, seconds / 3)

    size = f"{measure.mebibytes(work, results):.1f}"
    ratio = f"{theirs / ours:.2f}" if ours > 0 else "-"
    first = work.inputs[0]
    what = (
        f"{'SLOWER than ' if ours > theirs else ''}{call.name}, on {first.dtype}{list(first.shape)}"
    )
    times = map(measure.milliseconds, (ours, theirs))
    print(ROW.format(name, size, *times, ratio, f"{differs:.1e}", what))
    if not differs <= (limit := call.limit or work.limit):
        raise ValueError(f"differs from the peer's result by over {limit:g}")


def print_copy_rate(watch: Stopwatch) -> None:
    """A second measurement of the copy rate that gpudctl bench judges kernels by."""
    if watch.flush is not None:
        seconds = watch.median(partial(watch.device.copy, watch.flush + 1, watch.flush), ROUNDS, 1)
        rate = 2e-9 * watch.flush.nbytes / seconds
        print(f"Its plain copy, counting bytes read and written: {rate:.1f} GB/s")


def first_usable(libraries: list[str]) -> Peer | None:
    """Says why it passes over each library. If none is usable and one is broken, the step fails."""
    is_any_broken = False
    for library in libraries:
        if not importlib.util.find_spec(library):
            print(f"{library} is not installed.")
            continue
        try:
            peer: Peer = importlib.import_module(f"peer_{library}").load()
        except Exception as error:
            print(f"{library} cannot be used: {type(error).__name__}: {error}")
            is_any_broken = True
            continue
        if peer.device.is_gpu or not peer.needs_gpu or step.is_simulated():
            return peer
        print(f"{peer.name} cannot use a GPU here.")
    if is_any_broken:
        sys.exit(1)
    return None


def main() -> int:
    parser = step.make_parser(__doc__)
    parser.add_argument("libraries", nargs="+", help="the first that works is used")
    arguments = parser.parse_args()
    end = time.monotonic() + arguments.seconds

    peer = first_usable(arguments.libraries)
    if not peer:
        return step.SKIPPED
    print(f"{peer.name} on {peer.device.name}")
    watch = Stopwatch(peer.device, 1024 if arguments.quick else FLUSH_BYTES)
    print_copy_rate(watch)
    step.print_heading(
        ON_GPU if peer.device.is_gpu else ON_CPU,
        ROW.format("Workload", "MiB", "gpud ms", "peer ms", "Ratio", "Differs", "Peer"),
    )
    names = workloads.names_for(workloads.Step.PEERS)
    names = [name for name in names if workloads.op_of(name) in peer.equivalents]
    status = step.for_each(names, end, partial(print_row, peer, watch, arguments))
    if len(peer.equivalents) > 1:
        print("It has no equivalent of", ", ".join(sorted(set(gpud.ops()) - set(peer.equivalents))))
    return status


if __name__ == "__main__":
    sys.exit(main())
