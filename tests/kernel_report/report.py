"""Measures the GPU kernels on simgpu and with ptxas, and checks them against their budgets.

docs/contributing/kernels.md explains the columns. Exits 1 if a rule or a budget is broken.
"""

import argparse
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from kernel_report import budgets, figures, profiler, resources
from kernel_report.workloads import FROM_EXAMPLES, WORKLOADS
from support.programs import BUILD, FATBINS, ROOT, SIMGPU

PAGE = ROOT / "docs/contributing/kernels.md"
COLUMNS = {
    "Launches": "{launches}",
    "Memory": "{memory:.2f}",
    "L2": "{l2:.2f}",
    "L1": "{l1:.1f}",
    "Sectors": "{sectors:.1f}",
    "Width": "{width:.0f}",
    "Conflicts": "{conflicts:.2f}",
    "Atomics": "{atomics:.1f}",
    "Instructions": "{instructions:.0f}",
    "Lanes": "{lanes:.1f}",
    "Threads": "{threads:,}",
    "Registers": "{registers_80}/{registers_90}",
    "Occupancy": "{occupancy_80:.0%}/{occupancy_90:.0%}",
    "Waves": "{waves:.2f}",
}


def cells_of(rows):
    """`rows` has pairs of a name and its figures."""
    body = [[name, *(form.format(**row) for form in COLUMNS.values())] for name, row in rows]
    return [["Request", *COLUMNS], *body]


def print_table(rows):
    cells = cells_of(rows)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for name, *rest in cells:
        print(name.ljust(widths[0]), *map(str.rjust, rest, widths[1:]))


def write_page(rows):
    header, *body = ["| " + " | ".join(cells) + " |\n" for cells in cells_of(rows)]
    table = header + "|---|" + "--:|" * len(COLUMNS) + "\n" + "".join(body)
    PAGE.write_text(re.sub(r"^\| Request \|.*\n(\|.*\n)*", table, PAGE.read_text(), flags=re.M))


def excused_requests():
    """Those in the first column of the page's list of requests that do not fill an H100."""
    table = PAGE.read_text().partition("| Too small |")[2].partition("\n\n")[0]
    return set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*", table, re.M))))


def parse_arguments():
    parser = argparse.ArgumentParser("./dev kernel-report", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="PREFIX", help="of the requests to measure")
    parser.add_argument("--launches", action="store_true", help="also show each launch")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--update", action="store_true", help="rewrite the budgets and the table in the docs"
    )
    mode.add_argument(
        "--full", action="store_true", help="simulate the full sizes, slowly, and only print"
    )
    mode.add_argument(
        "--spills", action="store_true", help="only look for spills, which needs no simgpu"
    )
    arguments = parser.parse_args()
    for prefix in arguments.only:
        if not any(name.startswith(prefix) for name in WORKLOADS):
            parser.error(f"no request begins with {prefix!r}; there are {', '.join(WORKLOADS)}")
    if arguments.update and arguments.only:
        parser.error("--update measures every request, so it takes no PREFIX")
    if not FATBINS:
        parser.error(f"there is no fatbin in {BUILD / 'kernels'}: the build needs a CUDA toolkit")
    if not arguments.spills and not SIMGPU.exists():
        parser.error(f"there is no {SIMGPU}: the build needs -DGPUD_TESTS=ON")
    return arguments


def report_requests(arguments, assembled):
    """Prints the table, and gives what breaks a rule or a budget."""
    names = [name for name in WORKLOADS if name.startswith(tuple(arguments.only) or "")]
    profiles = profiler.profile(names, arguments.full)
    kernels = assembled.result()

    results, rows = {}, []
    for name in names:
        results[name] = figures.request_figures(profiles[name], kernels)
        rows.append((name, results[name]))
        if arguments.launches:
            launches = figures.launch_figures(profiles[name], kernels)
            rows += [(f"  {kernel}", row) for kernel, row in launches]
    print_table(rows)

    if arguments.full:
        return []
    results = {name: row for name, row in results.items() if name not in FROM_EXAMPLES}
    if arguments.update:
        budgets.write({name: budgets.budget_for(row) for name, row in results.items()})
        write_page(results.items())
    held, excused = budgets.read(), excused_requests()
    return [
        message
        for name, row in results.items()
        for message in budgets.check_request(name, row, held.get(name), excused)
    ]


def main():
    arguments = parse_arguments()
    with ThreadPoolExecutor() as pool:
        assembled = pool.submit(resources.built_resources)
        broken = [] if arguments.spills else report_requests(arguments, assembled)
    spills = list(budgets.check_resources(assembled.result()))
    print(
        f"{len(assembled.result()[90])} kernels; {len(spills)} cases of spills or too much memory"
    )
    for message in spills + broken:
        print(f"FAILED: {message}", file=sys.stderr)
    return 1 if spills or broken else 0


if __name__ == "__main__":
    sys.exit(main())
