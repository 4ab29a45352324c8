"""Times first, occasional and warm calls from ordinary memory, and checks them against the CPU."""

import statistics
import sys
import time
from argparse import Namespace
from functools import partial

import gpud
import measure
import step
import workloads

ROW = "{:<18} {:>6} {:>9} {:>11} {:>9} {:>9} {:>9} {:>7}  {}"
IDLE_SECONDS = 2.5  # The client library closes a region that has been idle for 2 s.
ROUNDS = 3


def time_calls(name: str, seconds: float, arguments: Namespace) -> str:
    """Returns a row. It must run in a process that has made no call yet."""
    end = time.monotonic() + seconds
    pause, rounds = (0.01, 1) if arguments.quick else (IDLE_SECONDS, ROUNDS)
    work = workloads.make(name, arguments.quick)
    call = partial(measure.run, work)

    results: list[workloads.Array] = []
    first = measure.seconds_of(lambda: results.extend(call()))
    occasional: list[float] = []
    # The time of one more pause is left for the other columns.
    while len(occasional) < rounds and (not occasional or time.monotonic() + 2 * pause < end):
        time.sleep(pause)
        occasional.append(measure.seconds_of(call))

    measure.warm_up(work, 0 if arguments.quick else 1.5)
    warm = [measure.seconds_of(call) for _ in range(3 * rounds)]
    pinned = sum(device["pinned_bytes"] for device in gpud.status()["devices"])
    warm_results = call()
    kernel = measure.kernel_seconds(work, rounds, arguments.gpudctl)

    on_cpu = measure.run(work, "local")
    measure.check(results, on_cpu, work.limit)
    measure.check(warm_results, on_cpu, work.limit)
    cpu = min(measure.seconds_of(partial(measure.run, work, "local")) for _ in range(2))
    measure.run(work, "auto")
    chosen = gpud.last_call()
    assert chosen

    times = first, statistics.median(occasional), statistics.median(warm), kernel, cpu
    size = f"{measure.mebibytes(work, results):.1f}"
    figures = *map(measure.milliseconds, times), f"{pinned / 2**20:.0f}"
    return ROW.format(name, size, *figures, chosen.device)


def main() -> int:
    arguments = step.make_parser(__doc__).parse_args()
    end = time.monotonic() + arguments.seconds

    def print_row(name: str, seconds: float) -> None:
        print(*step.in_children([partial(time_calls, name, seconds, arguments)], 2 * seconds))

    columns = "Workload", "MiB", "First", "Occasional", "Warm", "Kernel", "CPU", "Pinned", "auto"
    step.print_heading(
        "Whole calls from ordinary memory, in ms. First is a new process's, with no plans made.\n"
        "Occasional follows a pause in which the client closes its idle regions. Kernel is the\n"
        "part of Warm that computes, and Pinned the MiB pinned by then. CPU is a warm local call.",
        ROW.format(*columns),
    )
    return step.for_each(workloads.names_for(workloads.Step.LATENCY), end, print_row)


if __name__ == "__main__":
    sys.exit(main())
