"""The rules that kernels must keep, and the budgets that hold their figures where they are."""

import json
import math
from pathlib import Path

PATH = Path(__file__).with_name("budgets.json")
CEILINGS = ("launches", "memory", "l2", "l1", "conflicts", "atomics", "instructions")
MINIMUMS = ("width", "lanes", "occupancy_80", "occupancy_90", "waves")
SLACK = 0.03  # A budget's margin for another order of blocks, or another NumPy's random numbers.

# By the start of a request's name, the most times the least bytes that it may move.
MOST_MEMORY = dict.fromkeys(("gelu", "hsv", "projective", "resampler_f", "embedding_bag_f"), 1.25)
MOST_MEMORY["fused"] = 1.1
FEWEST_WAVES = 0.9
MOST_SHARED_BYTES = 32 << 10  # Two blocks then fit a multiprocessor of a T4.
LARGE_BLOCKS = {"correlation_cost"}

# Instructions bounded these requests in 0.1.0, at these counts. Their budgets stay a third lower.
FIRST_INSTRUCTIONS = {
    "projective_nearest_u8": 572,
    "projective_bilinear_u8": 1161,
    "projective_bilinear_u8_grey": 1924,
    "fft_1d_c64": 378,
    "fft_1d_long_c128": 316,
    "fft_1d_prime_c64": 1819,
    "fft_2d_c64": 612,
}


def budget_for(figures):
    """Launches and occupancy are exact, and get no margin."""
    budget = {}
    for name in CEILINGS + MINIMUMS:
        slack = 0 if name == "launches" or name.startswith("occupancy") else SLACK
        if name in CEILINGS:
            budget[name] = math.ceil(100 * figures[name] * (1 + slack)) / 100
        else:
            budget[name] = math.floor(100 * figures[name] * (1 - slack)) / 100
    return {name: int(value) if value % 1 == 0 else value for name, value in budget.items()}


def read():
    return json.loads(PATH.read_text())


def write(budgets):
    lines = [f"  {json.dumps(name)}: {json.dumps(budget)}" for name, budget in budgets.items()]
    PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def check_resources(resources):
    for architecture, kernels in resources.items():
        for name, kernel in kernels.items():
            if kernel.local_bytes:
                yield f"{name} spills or uses local memory on sm_{architecture}"
            if kernel.shared_bytes > MOST_SHARED_BYTES and name not in LARGE_BLOCKS:
                shared = f"{kernel.shared_bytes} bytes of shared memory"
                yield f"{name} has {shared}, over {MOST_SHARED_BYTES}"


def check_request(name, figures, budget, excused):
    """`excused` names the requests for which the docs say why they cannot fill an H100."""
    for start, most in MOST_MEMORY.items():
        if name.startswith(start) and figures["memory"] > most:
            yield f"{name} moves {figures['memory']:.2f} times the least bytes, over {most}"
    if figures["waves"] < FEWEST_WAVES and name not in excused:
        yield f"{name} fills {figures['waves']:.2f} of an H100, and the docs do not say why"
    if figures["waves"] >= FEWEST_WAVES + SLACK and name in excused:
        yield f"{name} fills an H100, but the docs say that it cannot"
    if budget is None:
        yield f"{name} has no budget"
        return
    if budget["instructions"] > (most := FIRST_INSTRUCTIONS.get(name, math.inf) * 2 / 3):
        yield f"{name} has a budget of {budget['instructions']} instructions, over {most:.0f}"
    for figure in CEILINGS:
        if figures[figure] > budget[figure]:
            yield f"{name}: {figure} is {figures[figure]:.4g}, over its budget of {budget[figure]}"
    for figure in MINIMUMS:
        if figures[figure] < budget[figure]:
            yield f"{name}: {figure} is {figures[figure]:.4g}, under its budget of {budget[figure]}"
