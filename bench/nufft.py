"""Measures gpud's NUFFT on the CPU: type 3 and peak memory beside FINUFFT, and larger problems.

Contenders take turns, and each keeps its fastest round, so that other load affects them alike.
"""

import argparse
import ctypes
import math
import multiprocessing
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import finufft
import gpud
import numpy as np
from fft import fastest

Call = Callable[[], Any]
OVERSAMPLINGS = {"FINUFFT": 0.0, "at 2": 2.0, "at 1.25": 1.25}  # With 0 it chooses.


@dataclass(frozen=True)
class Problem:
    grid: tuple[int, ...]  # For type 3, about the grid that the extents imply.
    points: int
    tol: float
    coils: int = 1
    fresh: bool = False  # Every call has new points, so no plan helps.

    def __str__(self) -> str:
        grid = "x".join(map(str, self.grid))
        return f"{self.coils} x {grid}, {self.points} {'new ' * self.fresh}points, {self.tol:g}"


PROBLEMS = [
    Problem((256, 256), 102_400, 1e-4, coils=8),
    Problem((256, 256), 250_000, 1e-4, fresh=True),
    Problem((48, 48, 48), 100_000, 1e-6),
    Problem((100_000,), 500_000, 1e-9),
]


class Transform:
    """A problem's arrays, and each contender's way to transform them."""

    def __init__(self, problem: Problem, kind: int, threads: int) -> None:
        self.problem, self.kind, self.threads = problem, kind, threads
        rng = np.random.default_rng(0)
        real: Any
        real, dtype = ("f4", "c8") if problem.tol > 1e-6 else ("f8", "c16")
        shape = problem.coils, *(problem.grid if kind == 2 else (problem.points,))
        self.source = rng.standard_normal((*shape, 2), real).view(dtype)[..., 0]
        size = problem.points, len(problem.grid)
        self.coordinates = [rng.uniform(-np.pi, np.pi, size).astype(real)]
        if kind == 3:
            self.coordinates.append((rng.uniform(-0.5, 0.5, size) * problem.grid).astype(real))
        self.inputs = [x if problem.fresh else gpud.constant(x) for x in self.coordinates]
        self.columns = [np.ascontiguousarray(x.T) for x in self.coordinates]

    def gpud(self) -> Call:
        problem, inputs = self.problem, self.inputs
        attrs: dict[str, Any] = {"transform_type": f"type_{self.kind}", "grid_shape": problem.grid}
        op, attrs = ("nufft_type3", {}) if self.kind == 3 else ("nufft", attrs)

        def call() -> Any:
            if problem.fresh:
                self.coordinates[0][0, 0] += 1e-6
            return gpud.run(op, self.source, *inputs, on="local", tol=problem.tol, **attrs)

        return call

    def finufft(self, oversampling: float) -> Call:
        problem = self.problem
        modes = len(problem.grid) if self.kind == 3 else problem.grid
        options = {"nthreads": self.threads, "upsampfac": oversampling, "fftw": 0}  # FFTW_MEASURE.
        dtype = self.source.dtype
        plan = finufft.Plan(self.kind, modes, problem.coils, problem.tol, -1, dtype, **options)
        names = "xyz"[: len(problem.grid)] + "stu"
        columns = [column for array in self.columns for column in array]
        set_points = partial(plan.setpts, **dict(zip(names, columns, strict=False)))
        set_points()

        def call() -> Any:
            if problem.fresh:
                set_points()
            return plan.execute(self.source)

        return call


def compare_type3(threads: int, rounds: int) -> None:
    print(f"{'type 3':44}{'gpud ms':>10}{'FINUFFT ms':>12}{'ratio':>8}{'difference':>12}")
    for problem in PROBLEMS:
        transform = Transform(problem, 3, threads)
        calls = {name: transform.finufft(x) for name, x in OVERSAMPLINGS.items()}
        calls["gpud"] = transform.gpud()
        want = calls["at 2"]()
        difference = np.linalg.norm(calls["gpud"]() - want) / np.linalg.norm(want)
        times = fastest(calls, rounds)
        ours, theirs = 1000 * times.pop("gpud"), 1000 * min(times.values())
        print(f"{problem!s:44}{ours:10.2f}{theirs:12.2f}{theirs / ours:8.2f}{difference:12.1e}")


def megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024


def peak_memory(problem: Problem, kind: int, threads: int, name: str) -> float:
    """What planning and several calls add to a new process that has the inputs and the library.

    The points count as an input for both: FINUFFT's as columns, and gpud's as a constant.
    """
    transform = Transform(problem, kind, threads)
    transform.inputs[0].sum()  # A constant's pages are mapped when they are first read.
    ctypes.CDLL(None).malloc_trim(0)  # Freed memory would hide what is taken next.
    Path("/proc/self/clear_refs").write_text("5")  # Starts the high-water mark again.
    before = megabytes("VmRSS")
    call = transform.gpud() if name == "gpud" else transform.finufft(OVERSAMPLINGS[name])
    for _ in range(5):
        call()
    return megabytes("VmHWM") - before


def compare_memory(threads: int) -> None:
    names = ["gpud", *OVERSAMPLINGS]
    print(f"{'peak MiB':52}" + "".join(f"{name:>10}" for name in names))
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for problem in PROBLEMS:
            for kind in (1, 2):
                jobs = [(problem, kind, threads, name) for name in names]
                peaks = pool.starmap(peak_memory, jobs, chunksize=1)
                print(f"type {kind}, {problem!s:44}" + "".join(f"{x:10.1f}" for x in peaks))


def compare_sizes(threads: int, rounds: int) -> None:
    print(f"{'ten times the points and modes':52}{'ms':>10}{'then ms':>10}{'growth':>8}")
    for problem in PROBLEMS:
        grid = tuple(math.ceil(n * 10 ** (1 / len(problem.grid))) for n in problem.grid)
        sizes = {"small": problem, "large": replace(problem, grid=grid, points=10 * problem.points)}
        for kind in (1, 2):
            calls = {name: Transform(x, kind, threads).gpud() for name, x in sizes.items()}
            small, large = (1000 * x for x in fastest(calls, rounds).values())
            print(f"type {kind}, {problem!s:44}{small:10.2f}{large:10.2f}{large / small:8.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["type3", "memory", "growth"])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    os.environ["GPUD_THREADS"] = str(args.threads)  # The first call reads it.
    if args.only in (None, "type3"):
        compare_type3(args.threads, args.rounds)
    if args.only in (None, "memory"):
        compare_memory(args.threads)
    if args.only in (None, "growth"):
        compare_sizes(args.threads, args.rounds)


if __name__ == "__main__":
    main()
