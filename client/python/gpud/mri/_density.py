"""Weights that make up for a trajectory's uneven density."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import SupportsIndex

import numpy as np

from .. import _gpud
from .._errors import InvalidError
from .._function import function
from .._types import Array, Input, Place
from . import _arguments

_NAME = "density_compensation"

# This gives a kernel 5 cells wide, on a grid with 2 cells for each pixel. A narrower one would not
# reach from one sample of a full scan to the next, and a wider one blurs the centre of k-space.
_TOL = 1e-4
_LEAST_CELLS = 10


def _iterate(points: Array, grid_shape: tuple[int, ...], iterations: int) -> Array:
    weights = np.ones_like(points[:, 0])
    for _ in range(iterations):
        values = weights.astype(_arguments.complex_dtype(points))
        grid = _gpud.run("gpud.spread", values, points, grid_shape=grid_shape, tol=_TOL)
        weights = weights / _gpud.run("gpud.interp", grid, points, tol=_TOL).real
    # The kernel has an area of 1, so a weight is now the number of cells that its point stands for.
    return weights / math.prod(grid_shape)


def density_compensation(
    points: Input,
    shape: Iterable[SupportsIndex],
    iterations: int = 20,
    *,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The share of k-space that each point stands for, by the iteration of Pipe and Menon (1999).

    `points` is [samples, coordinates] in radians per pixel, and `shape` is the image's. With these
    weights A^H W A is close to the identity for a fully sampled scan whose maps have a norm of 1,
    so `adjoint(weights * y)` is a first image of the right brightness.
    """
    points = _arguments.real(_NAME, "points", _arguments.numbers(_NAME, 0, points))
    try:
        lengths = tuple(map(operator.index, shape))
    except TypeError:
        raise InvalidError(f"{_NAME}: shape is {shape!r}; it must be a tuple of integers") from None
    if not 1 <= len(lengths) <= 3 or min(lengths) < 1:
        raise InvalidError(f"{_NAME}: shape is {lengths}; it must be 1 to 3 lengths of at least 1")
    if points.shape[1:] != (len(lengths),):
        raise InvalidError(
            f"{_NAME}: points has shape {points.shape}; for an image of shape {lengths} it must be "
            f"[samples, {len(lengths)}]"
        )
    if operator.index(iterations) < 1:
        raise InvalidError(f"{_NAME}: iterations is {iterations}; it must be at least 1")
    points = _arguments.cast(points, np.finfo(_arguments.complex_dtype(points)).dtype)
    grid_shape = tuple(max(2 * length, _LEAST_CELLS) for length in lengths)
    return function(_iterate, on=on, timeout=timeout)(points, grid_shape, iterations)


density_compensation.__module__ = "gpud.mri"
