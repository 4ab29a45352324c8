"""Compares each operator's cost estimate with the time that one thread takes on this CPU.

The calls are the kernel report's requests at their full size, and every form of each operator's
first example. A time is the thread's CPU time, with the outputs and plans of an earlier run. It is
the best of several rounds over all calls, so that a busy moment spoils none. GPUD_ISA chooses the
instruction set. Exits 1 if an estimate is off by more than a factor of 1.5. Other work on the
machine evicts the caches, so the largest calls need it quiet.

An estimate cannot read the data. So calls that differ in their data alone are judged together, by
the geometric mean of their times.
"""

import argparse
import os
import sys
import time
from pathlib import Path
from statistics import geometric_mean

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from kernel_report import workloads
from support import examples
from support.programs import BUILD

sys.path.insert(0, str(BUILD / "python"))
os.environ["GPUD_THREADS"] = "1"

import gpud

LIMIT = 1.5
EXAMPLE_BYTES = 4 << 20
LEAST_RUNS, SECONDS = 3, 0.02  # In each round, a call runs until it has reached both.


def requests(prefixes):
    """Pairs of a name and a request."""
    for name in workloads.WORKLOADS:
        if name.startswith(prefixes) and name not in workloads.FROM_EXAMPLES:
            yield name, workloads.build(name, is_full=True)
    for op in (op for op in workloads.OPERATORS if op.startswith(prefixes)):
        for form, text in enumerate(examples.forms(op, EXAMPLE_BYTES)):
            request = workloads.Request(op, *examples.arguments(op, text))
            dtypes = dict.fromkeys(array.dtype.name for array in request.inputs)
            yield f"{op} {form} ({', '.join(dtypes)})", request


def measured_seconds(request):
    out = gpud.run(request.op, *request.inputs, on="local", **request.attrs)
    times = []
    while len(times) < LEAST_RUNS or sum(times) < SECONDS:
        start = time.thread_time()
        gpud.run(request.op, *request.inputs, on="local", out=out, **request.attrs)
        times.append(time.thread_time() - start)
    return min(times)


def signature(request):
    """All that an estimate can know of a call."""
    return request.op, [(array.dtype, array.shape) for array in request.inputs], request.attrs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="PREFIX", help="of the calls to measure")
    parser.add_argument("--rounds", type=int, default=10, metavar="N", help="default: 10")
    arguments = parser.parse_args()
    calls = dict(requests(tuple(arguments.only) or ""))
    if not calls or arguments.rounds < 1:
        parser.error("that leaves nothing to measure")
    rounds = [[measured_seconds(call) for call in calls.values()] for _ in range(arguments.rounds)]
    times = dict(zip(calls, map(min, zip(*rounds, strict=True)), strict=True))

    print(f"{'Call':48} {'Estimate, us':>12} {'Measured, us':>12} {'Ratio':>6}")
    factors = []
    for name, call in calls.items():
        estimate = examples.estimated_seconds(call.op, call.inputs, call.attrs)
        alike = [times[other] for other in calls if signature(calls[other]) == signature(call)]
        ratio = estimate / geometric_mean(alike)
        factors.append(max(ratio, 1 / ratio))
        own = times[name]
        print(
            f"{name:48} {1e6 * estimate:12.0f} {1e6 * own:12.0f} {estimate / own:6.2f}"
            + (f"  {ratio:.2f} over {len(alike)} kinds of data" if len(alike) > 1 else "")
            + ("  FAILED" if factors[-1] > LIMIT else "")
        )
    failed = sum(factor > LIMIT for factor in factors)
    print(f"{failed} of {len(calls)} are off by more than {LIMIT}; the worst by {max(factors):.2f}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
