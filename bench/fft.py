"""Times gpud.fft on the CPU beside ducc0 and SciPy.

Contenders take turns, and each keeps its fastest round, so that other load affects them alike.
"""

import argparse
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    os.environ["GPUD_THREADS"] = str(options.threads)
    random = np.random.default_rng(0)
    print(f"{'case':34} {'gpud ms':>8} {'ducc0/gpud':>11} {'scipy/gpud':>11} {'error':>8}")
    for dtype, shape, rank in CASES:
        x = random.standard_normal((*shape, 2)).view(np.complex128)[..., 0].astype(dtype)
        calls = contenders(x, rank, options.threads)
        want = contenders(x.astype(np.complex128), rank, options.threads)["scipy"]()
        error = math.sqrt(np.sum(abs(calls["gpud"]() - want) ** 2) / np.sum(abs(want) ** 2))
        least = fastest(calls, options.rounds)
        ours = least["gpud"]
        print(
            f"{f'{dtype} {shape} rank {rank}':34} {ours * 1e3:8.3f} "
            f"{least['ducc0'] / ours:11.2f} {least['scipy'] / ours:11.2f} {error:8.1e}"
        )


if __name__ == "__main__":
    main()
