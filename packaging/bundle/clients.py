"""Times 1, 4 and 16 processes that call the GPU at once, each with data of its own."""

import sys
import time
from argparse import Namespace
from functools import partial
from multiprocessing.synchronize import Barrier

import measure
import numpy as np
import step
import workloads

ROW = "{:<18} {:>7} {:>10} {:>8} {:>10} {:>9} {:>9} {:>6}"
CLIENT_COUNTS = 1, 4, 16


def client(name: str, seed: int, quick: bool, seconds: float, barrier: Barrier) -> list[float]:
    """Returns the times of its calls. The seed differs, so that another's result would be wrong."""
    work = workloads.make(name, quick, seed)
    on_cpu = measure.run(work, "local")
    measure.check(measure.run(work), on_cpu, work.limit)
    barrier.wait()
    measure.warm_up(work, seconds)
    barrier.wait()
    stamps = [time.perf_counter()]
    while True:
        results = measure.run(work)
        stamps.append(time.perf_counter())
        if stamps[-1] >= stamps[0] + seconds:
            break
    barrier.wait()  # Checking must not take a core from a client that is still being timed.
    measure.check(results, on_cpu, work.limit)
    return list(np.diff(stamps).tolist())


def print_rows(arguments: Namespace, name: str, seconds: float) -> None:
    end = time.monotonic() + 2 * seconds
    # Each count warms up and is timed for this long. As much again is left for starting.
    duration = 0.01 if arguments.quick else min(1, seconds / (4 * len(CLIENT_COUNTS)))
    rates = []
    for count in CLIENT_COUNTS:
        barrier = step.PROCESSES.Barrier(count)
        calls = [partial(client, name, i, arguments.quick, duration, barrier) for i in range(count)]
        before = measure.gpu_metrics(arguments.gpudctl)
        times = step.in_children(calls, end - time.monotonic())
        after = measure.gpu_metrics(arguments.gpudctl)

        each = [len(own) / sum(own) for own in times]
        rates.append(sum(map(len, times)) / max(map(sum, times)))
        requests, batches = (after[x] - before[x] for x in ("batch_size_sum", "batch_size_count"))
        latencies = map(measure.milliseconds, np.percentile(np.concatenate(times), [50, 99]))
        throughput = f"{rates[-1]:.0f}", f"{rates[-1] / rates[0]:.2f}"
        sharing = f"{min(each) / max(each):.2f}", f"{requests / batches:.1f}"
        print(ROW.format(name, count, *throughput, *latencies, *sharing))


def main() -> int:
    arguments = step.make_parser(__doc__).parse_args()
    end = time.monotonic() + arguments.seconds
    step.print_heading(
        "Each client is a process that makes blocking calls from ordinary memory. Speed-up is\n"
        "over one client. Fairness is the slowest client's rate over the fastest's. Batch is the\n"
        "mean number of requests in a batch.",
        ROW.format(
            "Workload", "Clients", "Calls/s", "Speed-up", "Median ms", "99% ms", "Fairness", "Batch"
        ),
    )
    names = workloads.names_for(workloads.Step.CLIENTS)
    return step.for_each(names, end, partial(print_rows, arguments))


if __name__ == "__main__":
    sys.exit(main())
