"""Turns counters and resources into the figures that docs/contributing/kernels.md defines."""

from collections import Counter

from kernel_report.resources import H100_MULTIPROCESSORS, MOST_THREADS

SECTOR_BYTES = 32
MAIN_SHARE = 0.1  # Of a request's warp instructions, that makes a launch one of its main ones.


def traffic(launches, least_bytes):
    total = Counter()
    for launch in launches:
        total.update({name: count for name, count in launch.items() if name != "kernel"})
    asked = total["global_load_bytes"] + total["global_store_bytes"]
    return {
        "launches": len(launches),
        "memory": total["launch_sectors"] * SECTOR_BYTES / least_bytes,
        "l2": total["block_sectors"] * SECTOR_BYTES / least_bytes,
        "l1": total["global_sectors"] * SECTOR_BYTES / least_bytes,
        "sectors": total["global_sectors"] / max(total["global_requests"], 1),
        "width": asked / max(total["global_requests"], 1),
        "conflicts": total["bank_conflicts"] / max(total["shared_requests"], 1),
        "atomics": 1024 * total["atomics"] / least_bytes,
        "instructions": 1024 * total["warp_instructions"] / least_bytes,
        "lanes": total["thread_instructions"] / total["warp_instructions"],
    }


def counterpart(launches, index, others):
    """The same kernel's launch among `others`: the one with as many after it, or the first.
    One that only the data calls for is missing there, and stands for itself."""
    kernel = launches[index]["kernel"]
    same = [launch for launch in others if launch["kernel"] == kernel]
    from_here = sum(launch["kernel"] == kernel for launch in launches[index:])
    return same[max(len(same) - from_here, 0)] if same else launches[index]


def launched_threads(launch):
    return launch["blocks"] * launch["block_threads"]


def parallelism(profile, index, resources):
    """Working threads grow as the grid does. So they include those that the data adds."""
    launch = profile.launches[index]
    grid = counterpart(profile.launches, index, profile.grids)
    full_grid = counterpart(profile.launches, index, profile.full_grids)
    threads = launch["working_threads"] * launched_threads(full_grid) // launched_threads(grid)
    figures = {"threads": threads}
    resident = {}
    for architecture, kernels in resources.items():
        kernel = kernels[launch["kernel"]]
        resident[architecture] = kernel.resident_threads(
            full_grid["block_threads"], full_grid["dynamic_shared"]
        )
        figures[f"registers_{architecture}"] = kernel.registers
        figures[f"occupancy_{architecture}"] = resident[architecture] / MOST_THREADS
    figures["waves"] = figures["threads"] / (H100_MULTIPROCESSORS * resident[90])
    return figures


def launch_figures(profile, resources):
    """The kernel and the figures of each launch."""
    return [
        (
            launch["kernel"],
            traffic([launch], profile.least_bytes) | parallelism(profile, index, resources),
        )
        for index, launch in enumerate(profile.launches)
    ]


def request_figures(profile, resources):
    """Traffic is that of all launches. The rest is that of the main one with the fewest waves."""
    whole = traffic(profile.launches, profile.least_bytes)
    launches = [figures for _, figures in launch_figures(profile, resources)]
    largest = max(figures["instructions"] for figures in launches)
    least = min(MAIN_SHARE * whole["instructions"], largest)
    main = [figures for figures in launches if figures["instructions"] >= least]
    emptiest = min(main, key=lambda figures: figures["waves"])
    kernels = [
        Counter(each["kernel"] for each in run) for run in (profile.launches, profile.full_grids)
    ]
    return emptiest | whole | {"launches": (kernels[0] | kernels[1]).total()}
