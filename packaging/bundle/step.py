"""What the bundle's Python steps share: flags, the division of time, and child processes."""

import argparse
import multiprocessing
import multiprocessing.connection
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import gpud

SKIPPED = 77

# A forked child starts at once, and makes its own connection to the daemon.
PROCESSES = multiprocessing.get_context("fork")


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--gpudctl", default="gpudctl", help="the program to ask for the metrics")
    parser.add_argument("--seconds", type=float, default=120, help="the time for all workloads")
    parser.add_argument("--quick", action="store_true", help="use tiny sizes and short pauses")
    return parser


def is_simulated() -> bool:
    return any("(simulated)" in (device["name"] or "") for device in gpud.status()["devices"])


def print_heading(text: str, columns: str) -> None:
    if is_simulated():
        print("gpud's GPU is simulated: its times mean nothing.")
    print(f"{text}\n\n{columns}")


def describe(error: Exception) -> str:
    """The errors that the steps raise themselves need no traceback."""
    if type(error) in (TimeoutError, ValueError, ChildProcessError):
        return str(error)
    return "".join(traceback.format_exception(error)).rstrip()


def for_each(names: Sequence[str], end: float, measure: Callable[[str, float], None]) -> int:
    """Calls measure(name, seconds), and returns the exit status. A failure costs only its name.

    `seconds` is an even share of the time until `end`, which is by time.monotonic().
    """
    status = 0
    for index, name in enumerate(names):
        try:
            left = end - time.monotonic()
            if left <= 0:
                raise TimeoutError("no time was left; name fewer steps, or raise --seconds")
            measure(name, left / (len(names) - index))
        except Exception as error:
            print(f"{name}: FAILED: {describe(error)}")
            status = 1
    return status


def in_children(calls: Sequence[Callable[[], Any]], timeout: float) -> list[Any]:
    """Runs each call in a process of its own, and returns the results. One failure ends all."""

    def child(call: Callable[[], Any], pipe: multiprocessing.connection.Connection) -> None:
        try:
            pipe.send((call(), None))
        except Exception as error:
            pipe.send((None, describe(error)))

    end = time.monotonic() + timeout
    processes, pipes, results = [], [], []
    # The bundle ends a step with SIGTERM, and the children must not outlive it.
    handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        for call in calls:
            reader, writer = PROCESSES.Pipe(duplex=False)
            process = PROCESSES.Process(target=child, args=(call, writer))
            process.start()
            writer.close()
            processes.append(process)
            pipes.append(reader)
        while pipes:
            if not multiprocessing.connection.wait(pipes, max(0, end - time.monotonic())):
                raise TimeoutError(f"it took over {timeout:.0f} s")
            pipe = next(pipe for pipe in pipes if pipe.poll())
            pipes.remove(pipe)
            try:
                result, problem = pipe.recv()
            except EOFError:
                problem = "a client's process died"
            if problem:
                raise ChildProcessError(problem)
            results.append(result)
        return results
    finally:
        for process in processes:
            process.kill()
            process.join()
        signal.signal(signal.SIGTERM, handler)
