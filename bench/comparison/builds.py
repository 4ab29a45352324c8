"""Times two builds of gpud side by side on bench/compare's workloads, and checks that they agree.

Each runs locally, in a process of its own, and they take turns. The ratio is the old build's time
over the new one's: above 1, the new one is faster. Exits with 1 if the answers differ or
--min-ratio is missed. Giving the same build twice shows how noisy the machine is.
"""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from .case import Call, arrays
from .options import build_case, new_parser, parse
from .timing import settle_allocator, take_turns, time_turn
from .workloads import OPERATORS

LINE = "{:26} {:>9} {:>9} {:>6}  {}"

_turn: Call  # In a build's process: times one turn of the current workload.


def use_build(build: Path) -> None:
    sys.path.insert(0, str(build / "python"))
    settle_allocator()


def start_workload(name: str, options: argparse.Namespace) -> Any:
    """Runs in a build's process, and returns that build's answer."""
    global _turn
    case = build_case(OPERATORS, name, options)
    call = case.gpud_call("local")
    _turn = partial(time_turn, call, case.refresh)
    return call()


def run_turn() -> Any:
    return _turn()


def turn_in(process: ProcessPoolExecutor) -> float:
    return float(process.submit(run_turn).result())


def build_folder(text: str) -> Path:
    if not Path(text, "python/gpud/__init__.py").exists():
        raise argparse.ArgumentTypeError(f"{text!r} is not a build folder with python/gpud in it")
    return Path(text).resolve()


def main() -> int:
    parser = new_parser(__doc__, OPERATORS)
    parser.add_argument("--rounds", type=int, default=15, metavar="N", help="default 15")
    parser.add_argument("old", type=build_folder, metavar="OLD_BUILD")
    parser.add_argument("new", type=build_folder, metavar="NEW_BUILD")
    options, names = parse(parser, OPERATORS)
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    os.environ.update(GPUD_THREADS=str(options.threads), GPUD_ON="local")
    # One core can be slower than another for a while, so both builds get the same ones.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])

    print(LINE.format("workload", "old ms", "new ms", "ratio", "check"))
    ratios, failed = {}, 0
    process_for = partial(ProcessPoolExecutor, 1, get_context("spawn"), use_build)
    with process_for((options.old,)) as old, process_for((options.new,)) as new:
        for name in names:
            want, got = (x.submit(start_workload, name, options).result() for x in (old, new))
            turns = {"old": partial(turn_in, old), "new": partial(turn_in, new)}
            ms = take_turns(turns, options.rounds)
            ratios[name] = ms["old"] / ms["new"]
            try:
                check = build_case(OPERATORS, name, options).verify(got, arrays(want))
                if ratios[name] < options.min_ratio:
                    raise ValueError(f"ratio below {options.min_ratio:g}")
            except ValueError as error:
                check = f"FAILED: {error}"
                failed += 1
            figures = f"{ms['old']:.3f}", f"{ms['new']:.3f}", f"{ratios[name]:.2f}"
            print(LINE.format(name, *figures, check), flush=True)
    worst = min(ratios, key=ratios.__getitem__)
    print(
        f"geometric mean {geometric_mean(ratios.values()):.2f}, worst {worst} {ratios[worst]:.2f}; "
        f"{failed} of {len(names)} rows failed"
    )
    return 1 if failed else 0
