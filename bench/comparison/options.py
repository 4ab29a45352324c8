"""The flags that choose workloads and their inputs."""

import argparse
import zlib

import numpy as np

from .case import Case, Workloads
from .source import Source

JITTER = 0.15


def new_parser(description: str | None, workloads: Workloads) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description,
        epilog="workloads:\n  " + "\n  ".join(workloads),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--only", default="", metavar="NAME_PREFIX[,..]", help="run only these workloads")
    add("--threads", type=int, default=1, metavar="N", help="for every library (default 1)")
    add("--seed", type=int, default=0, metavar="S", help="for inputs and jitter (default 0)")
    add("--jitter", action="store_true", help="perturb sizes by up to 15%%")
    add("--min-ratio", type=float, default=0, metavar="R", help="fail rows below this ratio")
    return parser


def parse(
    parser: argparse.ArgumentParser, workloads: Workloads
) -> tuple[argparse.Namespace, list[str]]:
    """Returns the options, and the names of the workloads that they choose."""
    options = parser.parse_args()
    prefixes = tuple(options.only.split(","))
    if unknown := [x for x in prefixes if not any(name.startswith(x) for name in workloads)]:
        parser.error(f"no workload starts with {', '.join(unknown)}")
    if options.threads < 1 or options.seed < 0:
        parser.error("--threads must be at least 1 and --seed at least 0")
    return options, [name for name in workloads if name.startswith(prefixes)]


def build_case(workloads: Workloads, name: str, options: argparse.Namespace) -> Case:
    """A workload's inputs depend only on its name and the options."""
    build, *arguments = workloads[name]
    rng = np.random.default_rng([options.seed, zlib.crc32(name.encode())])
    case: Case = build(Source(rng, JITTER * options.jitter, options.threads), *arguments)
    return case
