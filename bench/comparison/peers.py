"""The command line and the report of bench/compare and bench/jobs."""

import argparse
import json
import os
import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from . import isa
from .case import Workloads
from .options import build_case, new_parser, parse
from .row import Row, measure
from .timing import settle_allocator

PEERS = ("numpy", "torch", "cv2", "scipy.ndimage", "edt", "cc3d", "finufft", "ducc0")
LINE = "{:26} {:>8}  {:14} {:>8} {:>6} {:>9}  {}"
METHOD = """
ratio   The fastest peer's time over gpud's: above 1, gpud is faster. Times are medians of
        interleaved rounds.
memcpy  A one-thread copy whose reads and writes add up to the workload's input and output bytes.
check   gpud's error, by the stated measure, and its limit. A peer that misses the limit is named
        and not timed.

The peers are in bench/requirements.txt. Everyone allocates their output; peers' plans and layout
changes are not timed. A daemon keeps its own thread limit, so start it with GPUD_THREADS equal to
--threads. Exits with 1 if a row fails or a --min-* is missed. A row within 1.3 times memcpy meets
any --min-ratio. Rows against a NumPy baseline stay out of the mean.

--isa avx2 shows a CPU that lacks AVX-512 on one that has it. It sets GPUD_ISA, and the like for
NumPy, OpenBLAS, OpenCV and PyTorch; other peers are not held, and a daemon has its own --isa.
GPUD_ISA alone holds only gpud.
"""


def load_peers(names: tuple[str, ...], threads: int) -> tuple[dict[str, Any], dict[str, str]]:
    """Imports those that are installed. Returns the modules, and every peer's version."""
    for library in ("GPUD", "OMP_NUM", "MKL_NUM", "DUCC0_NUM", "ITK_GLOBAL_DEFAULT_NUMBER_OF"):
        os.environ[f"{library}_THREADS"] = str(threads)
    # Idle OpenMP threads would spin through 200 ms of the next turn.
    os.environ.setdefault("KMP_BLOCKTIME", "2")
    modules, versions = {}, {}
    for name in names:
        package = name.partition(".")[0]
        try:
            modules[name] = import_module(name)
            versions[package] = getattr(sys.modules[package], "__version__", "present")
        except (ImportError, OSError) as error:
            versions[package] = f"MISSING ({error})"
    for name, setter in (("torch", "set_num_threads"), ("cv2", "setNumThreads")):
        if name in modules:
            getattr(modules[name], setter)(threads)
    return modules, versions


def print_row(row: Row) -> None:
    numbers = (
        row.ms.get("gpud"),
        row.ms.get(row.fastest_peer or ""),
        row.ratio,
        row.ms.get("memcpy"),
    )
    own, *rest = ("-" if x is None else f"{x:.2f}" for x in numbers)
    remarks = filter(None, [row.failure and f"FAILED: {row.failure}", row.check, *row.notes])
    line = LINE.format(row.workload, own, row.fastest_peer or "-", *rest, "; ".join(remarks))
    print(line.rstrip(), flush=True)


def summarise(rows: list[Row], options: argparse.Namespace, versions: dict[str, str]) -> int:
    """Prints the last line, saves the JSON, and returns the exit status."""
    ratios = {x.workload: x.ratio for x in rows if x.ratio and x.fastest_peer != "numpy baseline"}
    failed = sum(bool(row.failure) for row in rows)
    mean, summary = None, "no ratios"
    if ratios:
        mean, worst = geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
        summary = f"geometric mean {mean:.2f} of {len(ratios)}, worst {worst} {ratios[worst]:.2f}"
    print(f"{summary}; {failed} of {len(rows)} rows failed")
    if options.json:
        report = {
            "options": vars(options),
            "peers": versions,
            "geometric_mean": mean,
            "rows": list(map(asdict, rows)),
        }
        options.json.write_text(json.dumps(report, indent=1, default=str) + "\n")
    return 1 if failed or (mean or 0) < options.min_mean else 0


def main(description: str, workloads: Workloads, more_peers: tuple[str, ...] = ()) -> int:
    parser = new_parser(f"{description}\n{METHOD}", workloads)
    add = parser.add_argument
    add("--on", choices=("local", "daemon", "gpu"), default="local", help="where gpud runs")
    add("--peers-only", action="store_true", help="leave gpud out")
    add("--json", type=Path, metavar="FILE", help="also save the rows, with every peer's time")
    add("--min-mean", type=float, default=0, metavar="R", help="fail below this geometric mean")
    add("--isa", choices=isa.SETTINGS, help="hold gpud and its peers to these instructions")
    options, names = parse(parser, workloads)
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json is {options.json}, but there is no folder {options.json.parent}")
    if options.isa:
        isa.hold_to(options.isa)

    os.environ["GPUD_ON"] = options.on
    if "jax" in more_peers:  # It has no setting for its threads, so the whole process is limited.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    modules, versions = load_peers(PEERS + more_peers, options.threads)
    settle_allocator()
    print("peers:", ", ".join(f"{name} {version}" for name, version in versions.items()))
    jitter = "on" if options.jitter else "off"
    held = f", held to {options.isa}" if options.isa else ""
    print(f"threads {options.threads}, on {options.on}, seed {options.seed}, jitter {jitter}{held}")
    print(
        LINE.format("workload", "gpud ms", "fastest peer", "peer ms", "ratio", "memcpy ms", "check")
    )
    rows = []
    for name in names:
        try:
            rows.append(measure(name, build_case(workloads, name, options), options, modules))
        except ModuleNotFoundError as error:
            rows.append(Row(name, [], failure=f"making its inputs needs {error.name}"))
        print_row(rows[-1])
    return summarise(rows, options, versions)
