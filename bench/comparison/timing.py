"""Times contenders in turns, so that other load on the machine affects them alike."""

import time
from collections.abc import Callable, Mapping
from statistics import median

import numpy as np

from .case import Call

ROUNDS = 7
LEAST_ROUNDS = 3  # For a contender whose calls take longer than a turn.
TURN_SECONDS = 0.1


def settle_allocator() -> None:
    """Freeing a large block raises glibc's mmap threshold, so one row times as in a full run."""
    np.empty(31 << 20, np.uint8)


def time_turn(call: Call, refresh: Call, seconds: float = TURN_SECONDS) -> float:
    """The median seconds of the calls that fit in one turn, and of at least one."""
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while not samples or time.perf_counter() + samples[-1] < deadline:
        refresh()
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return median(samples)


def take_turns(turns: Mapping[str, Callable[[], float]], rounds: int = ROUNDS) -> dict[str, float]:
    """Each contender's median in ms, over rounds whose order rotates."""
    times: dict[str, list[float]] = {name: [] for name in turns}
    for i in range(rounds):
        for name in np.roll(list(turns), i):
            if i < LEAST_ROUNDS or sum(times[name]) <= rounds * TURN_SECONDS:
                time.sleep(0.005)  # The last contender's threads stop spinning.
                times[name].append(turns[name]())
    return {name: 1000 * median(seconds) for name, seconds in times.items()}
