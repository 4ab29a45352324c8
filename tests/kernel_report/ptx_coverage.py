"""Merges SIMGPU_COVERAGE files, and fails unless enough seeds each ran enough of the built PTX."""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from kernel_report.resources import built_ptx

LEAST_PERCENT = 95


def merge(records, kernels):
    """The instructions of each of `kernels`, and by seed, the lines missed in each that ran."""
    sizes, missed = {}, {}
    for record in records:
        kernel = record["kernel"]
        if kernel not in kernels:
            continue
        if sizes.setdefault(kernel, record["instructions"]) != record["instructions"]:
            raise SystemExit(f"the files hold two different builds of {kernel}")
        if "missed_lines" in record:
            lines = Counter(record["missed_lines"])
            of_seed = missed.setdefault(record["seed"], {})
            of_seed[kernel] = of_seed.get(kernel, lines) & lines
    if absent := kernels - sizes.keys():
        raise SystemExit(f"the files say nothing of {len(absent)} kernels, such as {min(absent)}")
    return sizes, missed


def missed_counts(sizes, missed):
    return {name: missed[name].total() if name in missed else size for name, size in sizes.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--seeds", type=int, default=1, help="how many must pass (default: 1)")
    parser.add_argument("--show", metavar="KERNEL", help="print its PTX, with missed lines marked")
    arguments = parser.parse_args()
    modules = built_ptx()
    records = (json.loads(line) for file in arguments.files for line in file.open())
    sizes, missed = merge(records, set(modules))

    total, passed = sum(sizes.values()), 0
    for seed, of_seed in sorted(missed.items()):
        counts = Counter(missed_counts(sizes, of_seed))
        percent = 100 * (1 - counts.total() / total)
        passed += percent >= LEAST_PERCENT
        worst = ", ".join(f"{name} {count}" for name, count in counts.most_common(3))
        print(f"seed {seed}: {percent:.2f}% of {total} PTX instructions; most missed: {worst}")
        if arguments.show in of_seed:
            ptx = modules[arguments.show]
            start = ptx.index(f".entry {arguments.show}(")
            lines = ptx[start : ptx.index("\n}\n", start)].splitlines()
            for number, line in enumerate(lines, ptx.count("\n", 0, start) + 1):
                print("MISSED" if number in of_seed[arguments.show] else "      ", line)
    if passed < arguments.seeds:
        raise SystemExit(f"{passed} seeds ran {LEAST_PERCENT}%, and {arguments.seeds} must")


if __name__ == "__main__":
    main()
