"""Times gpud.fft on the CPU beside ducc0 and SciPy, and gpud.fftn and its relatives beside SciPy.

Contenders take turns, and each keeps its fastest round, so that other load affects them alike.
"""

import argparse
import functools
import math
import os
import time
from collections.abc import Callable
from typing import Any

import ducc0
import numpy as np
import scipy.fft

# The dtype, the shape, and how many of its last axes are transformed.
CASES: list[tuple[str, tuple[int, ...], int]] = [
    ("complex64", (20000, 16), 1),
    ("complex64", (1000, 256), 1),
    ("complex128", (100, 1000), 1),
    ("complex64", (64, 4096), 1),
    ("complex128", (200, 1009), 1),
    ("complex128", (2048,), 1),
    ("complex128", (125000,), 1),
    ("complex128", (200000,), 1),
    ("complex128", (100003,), 1),
    ("complex64", (1 << 20,), 1),
    ("complex128", (4000000,), 1),
    ("complex64", (500, 16, 16), 2),
    ("complex64", (320, 320), 2),
    ("complex64", (8, 512, 512), 2),
    ("complex128", (481, 583), 2),
    ("complex64", (2048, 2048), 2),
    ("complex128", (60, 60, 60), 3),
    ("complex128", (96, 96, 96), 3),
    ("complex64", (128, 128, 128), 3),
]

# The function, the precision, the shape in space, and the axes.
SCIPY_CASES: list[tuple[str, str, tuple[int, ...], tuple[int, ...]]] = [
    ("fftn", "float32", (1000, 1024), (1,)),
    ("fftn", "float32", (1024, 1000), (0,)),
    ("fftn", "float64", (256, 256, 8), (0, 1)),
    ("ifftn", "float32", (64, 96, 128), (2, 0)),
    ("ifftn", "float64", (16, 16, 16, 16), (0, 1, 2, 3)),
    ("rfftn", "float32", (1000, 1024), (1,)),
    ("rfftn", "float32", (1024, 1000), (0,)),
    ("rfftn", "float64", (1000, 375), (1,)),
    ("rfftn", "float64", (1 << 20,), (0,)),
    ("rfftn", "float32", (8, 512, 512), (1, 2)),
    ("rfftn", "float64", (480, 640, 3), (0, 1)),
    ("rfftn", "float32", (128, 128, 128), (0, 1, 2)),
    ("irfftn", "float32", (1000, 1024), (1,)),
    ("irfftn", "float32", (1024, 1000), (0,)),
    ("irfftn", "float64", (1 << 20,), (0,)),
    ("irfftn", "float32", (8, 512, 512), (1, 2)),
    ("irfftn", "float64", (96, 96, 96), (0, 1, 2)),
]


def fastest(calls: dict[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """The least seconds that each call took."""
    least = dict.fromkeys(calls, math.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            least[name] = min(least[name], time.perf_counter() - start)
    return least


def contenders(x: Any, rank: int, threads: int) -> dict[str, Callable[[], Any]]:
    import gpud  # It reads GPUD_THREADS, which main() sets.

    axes = tuple(range(x.ndim - rank, x.ndim))
    return {
        "gpud": lambda: gpud.fft(x, rank=rank, on="local"),
        "ducc0": lambda: ducc0.fft.c2c(x, axes=axes, nthreads=threads),
        "scipy": lambda: scipy.fft.fftn(x, axes=axes, workers=threads),
    }


def relative_error(got: Any, want: Any) -> float:
    return math.sqrt(np.sum(abs(got - want) ** 2) / np.sum(abs(want) ** 2))


def compare_fft(threads: int, rounds: int) -> None:
    random = np.random.default_rng(0)
    print(f"{'case':34} {'gpud ms':>8} {'ducc0/gpud':>11} {'scipy/gpud':>11} {'error':>8}")
    for dtype, shape, rank in CASES:
        x = random.standard_normal((*shape, 2)).view(np.complex128)[..., 0].astype(dtype)
        calls = contenders(x, rank, threads)
        want = contenders(x.astype(np.complex128), rank, threads)["scipy"]()
        error = relative_error(calls["gpud"](), want)
        least = fastest(calls, rounds)
        ours = least["gpud"]
        print(
            f"{f'{dtype} {shape} rank {rank}':34} {ours * 1e3:8.3f} "
            f"{least['ducc0'] / ours:11.2f} {least['scipy'] / ours:11.2f} {error:8.1e}"
        )


def compare_fftn(threads: int, rounds: int) -> None:
    """`of complex` is the time over that of gpud.fftn on complex values of the same shape."""
    import gpud

    random = np.random.default_rng(0)
    print(f"{'case':50} {'gpud ms':>8} {'scipy/gpud':>11} {'of complex':>11} {'error':>8}")
    for name, dtype, shape, axes in SCIPY_CASES:
        real, imaginary = random.standard_normal((2, *shape)).astype(dtype)
        whole = real + 1j * imaginary
        x = {"rfftn": real, "irfftn": scipy.fft.rfftn(real, axes=axes)}.get(name, whole)
        ours, theirs = getattr(gpud, name), getattr(scipy.fft, name)
        calls: dict[str, Callable[[], Any]] = {
            "gpud": functools.partial(ours, x, axes=axes, on="local"),
            "scipy": functools.partial(theirs, x, axes=axes, workers=threads),
            "complex": functools.partial(gpud.fftn, whole, axes=axes, on="local"),
        }
        want = theirs(x.astype(np.promote_types(x.dtype, float)), axes=axes)
        error = relative_error(calls["gpud"](), want)
        least = fastest(calls, rounds)
        print(
            f"{f'{name} {dtype} {shape} axes {axes}':50} {least['gpud'] * 1e3:8.3f} "
            f"{least['scipy'] / least['gpud']:11.2f} {least['gpud'] / least['complex']:11.2f} "
            f"{error:8.1e}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", choices=["fft", "fftn"], help="print one of the two tables")
    options = parser.parse_args()
    os.environ["GPUD_THREADS"] = str(options.threads)
    for name, compare in ("fft", compare_fft), ("fftn", compare_fftn):
        if options.only in (None, name):
            compare(options.threads, options.rounds)


if __name__ == "__main__":
    main()
