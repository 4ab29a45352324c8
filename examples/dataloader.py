"""Forked DataLoader workers augment 3D patches, with one request to gpud for each.

    python examples/dataloader.py

CUDA cannot be used after a fork, and a spawned worker would pay for a context of its own. These
workers load no CUDA at all: they share the daemon's. Without a GPU, each runs the same request on
its own core. Where a daemon already serves the machine, leave out gpud.serve(). It needs PyTorch,
Pillow and, to compare with, SciPy.
"""

# The linters run without PyTorch, so they cannot see the base class of Patches.
# mypy: disable-error-code=misc

import argparse
import collections
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gpud
import numpy as np
import scipy.ndimage
from numpy.typing import NDArray
from PIL import Image
from torch.utils.data import DataLoader, Dataset

Array = NDArray[Any]
Sample = tuple[Array, Array, int, str]  # The image, its labels, the worker's pid and the device.

# Each organ's brightness, centre and half-axes, in a scan that spans -1 to 1.
ORGANS = [
    (0.35, (0, 0, 0), (0.9, 0.6, 0.75)),
    (0.65, (0.1, -0.15, -0.3), (0.5, 0.3, 0.28)),
    (0.1, (-0.1, -0.15, 0.35), (0.4, 0.25, 0.18)),
    (1.0, (0, 0.38, 0), (0.8, 0.1, 0.12)),
]
COLOURS = np.array([(0, 0, 0), (70, 90, 160), (230, 120, 60), (90, 190, 120), (240, 230, 140)])
GRID = 6  # The bend is random at this many points on each axis, and linear between them.


def make_scan(side: int) -> tuple[Array, Array]:
    """A noisy phantom and its labels, which stand in for a training set."""
    axes = np.ix_(*[np.linspace(-1, 1, side, dtype=np.float32)] * 3)
    labels = np.zeros((side,) * 3, np.uint8)
    for label, (_, centre, radii) in enumerate(ORGANS, 1):
        squares = (((x - c) / r) ** 2 for x, c, r in zip(axes, centre, radii, strict=True))
        labels[sum(squares) < 1] = label
    brightness = np.array([0, *(organ[0] for organ in ORGANS)], np.float32)
    noise = np.random.default_rng(0).standard_normal(labels.shape, np.float32)
    return brightness[labels] + 0.04 * noise, labels


def random_grid(rng: np.random.Generator, scan_size: int, size: int) -> Array:
    """Where a coarse grid over the patch lands in the scan, once it is turned, scaled and bent."""
    # For any skew-symmetric matrix S, (I - S)^-1 (I + S) is a rotation.
    skew = np.cross(np.eye(3), rng.uniform(-0.25, 0.25, 3))
    matrix = rng.uniform(0.85, 1.15) * np.linalg.solve(np.eye(3) - skew, np.eye(3) + skew)
    centred = np.indices((GRID,) * 3) * (size - 1) / (GRID - 1) - (size - 1) / 2
    grid = np.tensordot(matrix, centred, 1) + (scan_size - 1) / 2
    return np.asarray(grid + rng.normal(0, size / 50, grid.shape), np.float32)


def augment(ndimage: Any, scan: Array, labels: Array, size: int, seed: int) -> tuple[Array, Array]:
    """Returns a random patch and its labels. `ndimage` is gpud.ndimage or scipy.ndimage."""
    rng = np.random.default_rng(seed)
    grid = random_grid(rng, len(scan), size)
    points = ndimage.zoom(grid, (1, *[size / GRID] * 3), order=1, mode="nearest")
    image = ndimage.map_coordinates(scan, points, order=3)

    # Imitate a worse scanner: blur, lose half the resolution, and change the contrast.
    image = ndimage.gaussian_filter(image, rng.uniform(0.5, 1))[::2, ::2, ::2]
    image = ndimage.zoom(image, size / len(image), order=3, mode="nearest", grid_mode=True)
    image = ((image - image.min()) / (image.max() - image.min())) ** rng.uniform(0.7, 1.5)
    return (image - image.mean()) / image.std(), ndimage.map_coordinates(labels, points, order=0)


class Patches(Dataset[Sample]):
    """Random patches of `size` voxels on a side, from a scan that is a quarter larger."""

    def __init__(self, size: int, count: int, uses_gpud: bool = True) -> None:
        self.size, self.count, self.uses_gpud = size, count, uses_gpud
        self.scan = make_scan(size * 5 // 4)
        self.augment: Callable[..., tuple[Array, Array]] = (
            gpud.function(partial(augment, gpud.ndimage), strict=True)
            if uses_gpud
            else partial(augment, scipy.ndimage)
        )

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Sample:
        # The index is the seed, so every epoch is the same. In training, draw a new seed here.
        image, labels = self.augment(*self.scan, self.size, index)
        call = gpud.last_call() if self.uses_gpud else None
        return image, labels, os.getpid(), call.device_name if call else "SciPy"


def make_loader(patches: Patches, workers: int) -> DataLoader[Sample]:
    return DataLoader(patches, batch_size=None, num_workers=workers, multiprocessing_context="fork")


def draw(image: Array, labels: Array) -> Array:
    """The middle slice of a volume, above that of its labels."""
    plane = image[len(image) // 2]
    grey = (255 * (plane - plane.min()) / np.ptp(plane))[..., None].repeat(3, -1)
    panels = np.concatenate([grey, COLOURS[labels[len(labels) // 2]]]).astype(np.uint8)
    return np.asarray(Image.fromarray(panels).resize((192, 384), Image.Resampling.NEAREST))


def load(patches: Patches, workers: int) -> tuple[float, list[Array]]:
    """Runs one epoch. Returns the samples per second, and pictures of the first few."""
    counts: collections.Counter[tuple[int, str]] = collections.Counter()
    pictures: list[Array] = []
    start = time.perf_counter()
    for image, labels, worker, device in make_loader(patches, workers):
        counts[worker, device] += 1
        if len(pictures) < 5:
            pictures.append(draw(image.numpy(), labels.numpy()))
    rate = len(patches) / (time.perf_counter() - start)
    for (worker, device), count in counts.items():
        print(f"worker {worker} made {count} of the patches on {device}")
    return rate, pictures


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=128, help="voxels on a patch's side (128)")
    parser.add_argument("--workers", type=int, default=2, help="forked processes (2)")
    parser.add_argument("--samples", type=int, default=100, help="patches to make with gpud (100)")
    parser.add_argument(
        "--out", type=Path, default=Path("patches.png"), help="the picture to write"
    )
    options = parser.parse_args(arguments)
    if options.size < 8 or options.workers < 1 or options.samples < 1:
        parser.error("--size must be at least 8, and --workers and --samples at least 1")

    # The workers already occupy the cores. This also tells `auto` what running locally would cost.
    os.environ.setdefault("GPUD_THREADS", "1")
    patches = Patches(options.size, options.samples)
    with gpud.serve():
        rate, pictures = load(patches, options.workers)
    # SciPy takes long enough that one patch for each worker will do.
    scipy_rate, _ = load(Patches(options.size, options.workers, uses_gpud=False), options.workers)
    print(f"samples per second: {rate:.1f} with gpud, {scipy_rate:.2f} with SciPy")
    try:
        Image.fromarray(np.concatenate([draw(*patches.scan), *pictures], 1)).save(options.out)
    except (OSError, ValueError) as error:
        parser.exit(1, f"dataloader: cannot write {str(options.out)!r}: {error}\n")
    print(f"wrote {options.out}: the scan, and {len(pictures)} patches")


if __name__ == "__main__":
    main()
