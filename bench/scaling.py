"""Time and memory at a usual size and at ten times that, worst cases included.

    PYTHONPATH=build/python python bench/scaling.py [NAME_PREFIX]...

"growth" is the time per byte of operands at the large size over that at the usual one: 1 is linear.
The usual size often fits the caches and the large one does not, so "copy" gives the same figure
for a plain copy of as many bytes. "scratch" is the large call's peak memory beyond its operands,
and "stated" is what docs/reference/operators/ allows. Exits with 1 if it takes more.
"""

import ctypes
import math
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gpud
import numpy as np
from comparison.case import Array, Call, Workloads

MB = 1e6
SLACK = 6 * MB  # Huge pages round each allocation up, and threads have stacks.
rng = np.random.default_rng(0)


def normal(*shape: int) -> Array:
    return rng.standard_normal(shape, np.float32)


def sides(scale: int, height: int, width: int) -> tuple[int, int]:
    return round(height * scale**0.5), round(width * scale**0.5)


def spiral(height: int, width: int) -> Array:
    """Rings one pixel wide, each cut and joined to the next."""
    y, x = np.ogrid[:height, :width]
    depth = np.minimum(np.minimum(y, height - 1 - y), np.minimum(x, width - 1 - x))
    image: Array = (depth % 2 == 0).astype(np.uint8)
    rings = np.arange(0, min(height, width) // 2 - 2, 2)
    image[rings + 1, rings], image[rings + 2, rings + 1] = 0, 1
    return image


def circle(height: int, width: int) -> Array:
    y, x = np.ogrid[:height, :width]
    return np.asarray(abs(np.hypot(y - height / 2, x - width / 2) - height * 0.49) > 0.6, np.uint8)


PATTERNS: dict[str, Callable[[int, int], Array]] = {
    "noise": lambda h, w: (rng.random((h, w), np.float32) < 0.59).astype(np.uint8),
    "checkerboard": lambda h, w: (np.add.outer(np.arange(h), np.arange(w)) % 2).astype(np.uint8),
    "spiral": spiral,
    "circle": circle,
    "diagonal": lambda h, w: 1 - np.eye(h, w, dtype=np.uint8),
}

# The operator, its inputs, its attributes and the stated scratch.
Problem = tuple[str, list[Array], dict[str, Any], float]


def gelu(scale: int) -> Problem:
    return "gelu", [normal(8 * scale, 128, 3072)], {}, 0


def projective(scale: int) -> Problem:
    image = rng.integers(0, 256, (*sides(scale, 1080, 1920), 3), np.uint8)
    rotation = np.array([0.97, -0.24, 100, 0.24, 0.97, -100, 0, 0], np.float32)
    return "projective_transform", [image, rotation], {"interpolation": "bilinear"}, 16384


def distance(scale: int, pattern: str) -> Problem:
    h, w = sides(scale, 1024, 1024)
    stated = 10 * math.ceil(h / 16) * w + 152 * (w + 32)
    return "euclidean_distance_transform", [PATTERNS[pattern](h, w)], {}, stated


def components(scale: int, pattern: str) -> Problem:
    image = PATTERNS[pattern](*sides(scale, 1080, 1920))
    return "connected_components", [image], {}, 8.5 * image.size


def volume_mask(scale: int, pattern: str) -> Array:
    side = round(128 * scale ** (1 / 3))
    z, y, x = np.ogrid[:side, :side, :side]
    if pattern == "spiral":  # Every other plane has one, and their outer ends are joined.
        return np.asarray(np.where(z % 2 == 0, spiral(side, side), x + y == 0), bool)
    if pattern == "noise":
        return np.asarray(rng.random((side,) * 3, np.float32) < 0.31)
    return np.asarray((x + y + z) % 2 if pattern == "checkerboard" else x + y + z, bool)


def mask_distance(scale: int, pattern: str) -> Problem:
    mask = volume_mask(scale, pattern)
    return "distance_transform", [mask], {}, 2 * mask.size + 300 * (len(mask) + 500)


def mask_regions(scale: int, pattern: str, operation: str) -> Problem:
    mask, faces = volume_mask(scale, pattern), gpud.ndimage.generate_binary_structure(3, 1)
    if operation == "label":
        return "label_regions", [mask, faces], {}, 2.2 * mask.size
    # Walls all round keep the border from reaching the pattern, but for one corner.
    walled = np.pad(~mask, 1, constant_values=True)
    walled[0, 1, 1] = False
    return "binary_morphology", [walled, faces], {"operation": operation}, 2.9 * walled.size


def mask_dilation(scale: int) -> Problem:
    mask, box = volume_mask(scale, "noise"), np.ones((7, 7, 7), bool)
    return "binary_morphology", [mask, box], {}, mask.size / 3


def hsv(scale: int) -> Problem:
    return "adjust_hsv_in_yiq", [normal(*sides(scale, 1080, 1920), 3)], {"delta_hue": 0.4}, 0


def correlation(scale: int, op: str) -> Problem:
    h, w = sides(scale, 48, 56)
    inputs = [normal(4, h, w, c) for c in (64, 64, 81)][: 3 if op.endswith("grad") else 2]
    attrs = {"kernel_size": 1, "max_displacement": 4, "stride_1": 1, "stride_2": 1, "pad": 4}
    return op, inputs, attrs, 1.4 * MB


def resampler(scale: int, op: str, spread: int) -> Problem:
    h, w = sides(scale, 128, 160)
    grid = np.stack(np.meshgrid(np.arange(w), np.arange(h)), -1)
    warp = (spread * (grid + normal(4, h, w, 2)) + 3.5).astype(np.float32)
    inputs = [normal(4, h, w, 32), warp, normal(4, h, w, 32)]
    return op, inputs[: 3 if op.endswith("grad") else 2], {}, 0


def embedding(scale: int, op: str, spread: int) -> Problem:
    rows, bags = 80_000 * scale, 8192 * scale
    indices = spread * rng.integers(0, rows, (bags, 32))
    inputs = [indices, normal(rows, 64), normal(bags, 32), normal(bags, 64)]
    if not op.endswith("grad"):
        return op, inputs[:3], {}, 0
    return op, inputs, {}, 19 * indices.size + 8 * max(indices.size, rows)


def gather_tree(scale: int) -> Problem:
    steps, batch = sides(scale, 256, 256)
    ids, parents = (rng.integers(0, top, (steps, batch, 8), np.int32) for top in (1000, 8))
    return "gather_tree", [ids, parents, np.full(batch, steps, np.int32)], {"end_token": -1}, 0


def skip_gram(scale: int) -> Problem:
    return "skip_gram", [rng.integers(0, 50_000, 250_000 * scale, np.int32)], {}, 0


WORKLOADS: Workloads = {
    "gelu": (gelu,),
    "projective": (projective,),
    **{f"distance_{name}": (distance, name) for name in ("noise", "circle", "diagonal")},
    **{f"components_{name}": (components, name) for name in ("noise", "checkerboard", "spiral")},
    **{f"mask_distance_{p}": (mask_distance, p) for p in ("checkerboard", "spiral", "far_zero")},
    **{
        f"mask_{name}_{pattern}": (mask_regions, pattern, operation)
        for name, operation in (("label", "label"), ("holes", "fill_holes"))
        for pattern in ("noise", "checkerboard", "spiral")
    },
    "mask_dilation": (mask_dilation,),
    "hsv": (hsv,),
    "correlation": (correlation, "correlation_cost"),
    "correlation_grad": (correlation, "correlation_cost_grad"),
    "resampler": (resampler, "resampler", 1),
    "resampler_grad": (resampler, "resampler_grad", 1),
    "resampler_grad_one_point": (resampler, "resampler_grad", 0),
    "embedding": (embedding, "embedding_bag", 1),
    "embedding_grad": (embedding, "embedding_bag_grad", 1),
    "embedding_grad_one_index": (embedding, "embedding_bag_grad", 0),
    "gather_tree": (gather_tree,),
    "skip_gram": (skip_gram,),
}


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def least_time(call: Call) -> float:
    times: list[float] = []
    while len(times) < 5 or sum(times) < 0.1:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(
    op: str, inputs: list[Array], attrs: dict[str, Any], stated: float
) -> tuple[float, ...]:
    """The call's seconds, its seconds per byte, a copy's, its scratch and the stated scratch."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = resident("VmRSS")
    outputs = gpud.run(op, *inputs, on="local", **attrs)
    output_bytes = sum(x.nbytes for x in (outputs if isinstance(outputs, tuple) else [outputs]))
    scratch = max(resident("VmHWM") - before - output_bytes, 0)
    del outputs

    total = output_bytes + sum(x.nbytes for x in inputs)
    seconds = least_time(lambda: gpud.run(op, *inputs, on="local", **attrs))
    return (
        seconds,
        seconds / total,
        least_time(np.ones(total // 2, np.uint8).copy) / total,
        scratch,
        stated,
    )


def main() -> int:
    print(f"{'':26} usual ms large ms growth  copy scratch MB  stated")
    is_over = False
    for name, (build, *arguments) in WORKLOADS.items():
        if sys.argv[1:] and not name.startswith(tuple(sys.argv[1:])):
            continue
        usual, large = (measure(*build(scale, *arguments)) for scale in (1, 10))
        scratch, stated = large[3:]
        is_over |= scratch > stated + SLACK
        print(
            f"{name:26}{1000 * usual[0]:9.2f}{1000 * large[0]:9.2f}{large[1] / usual[1]:7.2f}"
            f"{large[2] / usual[2]:6.2f}{scratch / MB:11.1f}{stated / MB:8.1f}"
        )
    return int(is_over)


if __name__ == "__main__":
    sys.exit(main())
