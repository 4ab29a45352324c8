"""Runs, times and checks a workload on gpud's GPU."""

import math
import operator
import re
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import gpud
import numpy as np
from workloads import Array, Workload

REQUEST_TIMEOUT = 30


def as_list(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


def run(work: Workload, on: Literal["auto", "local", "gpu"] = "gpu") -> list[Array]:
    if work.body:
        whole = gpud.function(work.body, on=on, timeout=REQUEST_TIMEOUT, strict=True)
        return as_list(whole(*work.inputs, **work.attrs))
    function = operator.attrgetter(work.caller or work.op)(gpud)
    results = function(*work.inputs, on=on, timeout=REQUEST_TIMEOUT, **work.attrs)
    return [np.asarray(x) for x in as_list(results)]


def seconds_of(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def mebibytes(work: Workload, results: list[Array]) -> float:
    return sum(x.nbytes for x in work.inputs + results) / 2**20


def warm_up(work: Workload, seconds: float) -> None:
    """Repeats the call for a while, since the daemon pins only memory that is used often."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        run(work)


def difference(ours: list[Array], theirs: list[Array]) -> float:
    """The worst output's fraction of integers that differ, or else its relative L2 error."""

    def between(got: Array, wanted: Array) -> float:
        if got.shape != wanted.shape:
            raise ValueError(f"gpud's GPU gave the shape {got.shape}, not {wanted.shape}")
        if got.dtype.kind in "biu":
            return float(np.mean(got != wanted))
        error, size = (np.square(np.abs(x)).sum(dtype=np.float64) for x in (got - wanted, wanted))
        return float(np.sqrt(error / size))

    return float(np.max([between(*pair) for pair in zip(ours, theirs, strict=True)]))


def check(results: list[Array], on_cpu: list[Array], limit: float) -> None:
    if not (found := difference(results, on_cpu)) <= limit:
        raise ValueError(f"the GPU's result differs from the CPU's by {found:.2g}, over {limit:g}")


def gpu_metrics(gpudctl: str) -> dict[str, float]:
    """The daemon's metrics by name, each summed over its labels and the GPUs."""
    text = subprocess.check_output([gpudctl, "metrics"], text=True)
    totals: dict[str, float] = defaultdict(float)
    for name, value in re.findall(r'^gpud_(\w+)\{.*device="gpu\d+".*\} (\S+)$', text, re.MULTILINE):
        totals[name] += float(value)
    return totals


def kernel_seconds(work: Workload, rounds: int, gpudctl: str) -> float:
    """The median time of the kernels by device events, or NaN if the daemon took none.

    It is taken as in gpudctl bench, with plain inputs and with constants. The one with fewer
    launches counts, since the other was split into chunks, and then the faster.
    """
    found = []
    for variant in work, replace(work, inputs=[gpud.constant(x) for x in work.inputs]):
        run(variant)
        after, times, launches = gpu_metrics(gpudctl), [], 0.0
        for _ in range(rounds):
            run(variant)
            before, after = after, gpu_metrics(gpudctl)
            launches = after["launches_total"] - before["launches_total"]
            # A tiny request has no events: its copies take no time, and the rest is the host's.
            if after["copy_seconds_total"] > before["copy_seconds_total"]:
                times.append(after["compute_seconds_total"] - before["compute_seconds_total"])
        if times:
            found.append((launches, statistics.median(times)))
    return min(found)[1] if found else math.nan


def milliseconds(seconds: float) -> str:
    return "-" if math.isnan(seconds) else f"{1e3 * seconds:.3f}"
