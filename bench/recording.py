"""Times what gpud.function adds to a call, for a body of 30 operations on tiny arrays.

Each call has new arrays and a new scalar. The time includes running the request in this process.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import gpud
import numpy as np


def body(x: Any, y: Any, scale: float) -> Any:
    for _ in range(3):
        x = np.sqrt(np.abs(x * scale - y) + 1)
        y = np.where(x > 1.5, x, y * 0.5)
    z = np.tanh(x + y)
    return (z - z.mean()) / z.std()


def least_seconds(function: Callable[..., Any], rounds: int, calls: int = 50) -> float:
    """The thread's CPU time for one call, in the fastest round."""
    random, times = np.random.default_rng(0), []
    for _ in range(rounds):
        inputs = [(*random.random((2, 16), np.float32), random.random()) for _ in range(calls)]
        start = time.thread_time()
        for arguments in inputs:
            function(*arguments)
        times.append((time.thread_time() - start) / calls)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40, help="of 50 calls each (40)")
    rounds = parser.parse_args().rounds
    recorded = least_seconds(gpud.function(body, on="local", strict=True), rounds)
    plain = least_seconds(body, rounds)
    print(f"gpud.function {1e3 * recorded:.3f} ms a call, NumPy {1e3 * plain:.3f} ms")


if __name__ == "__main__":
    main()
