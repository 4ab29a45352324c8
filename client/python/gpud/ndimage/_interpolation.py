"""affine_transform, map_coordinates and rotate, which sample an array at arbitrary points."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._types import Array, Place
from . import _arguments, _splines
from ._arguments import Output, OutputLike, Shape, is_recorded
from ._points import Points, interpolate
from ._splines import MAX_AXES, Order, Spline

_MAX_CHANNELS = 5  # Channels share their weights, which pays if there are few of them.


def _stacked(
    value: Any, caller: str, name: str, convert: Callable[..., Array] = _arguments.small_array
) -> Array:
    """An array, also from nested sequences of stand-ins, which NumPy would have to read."""
    if type(value) in (list, tuple) and is_recorded(value):
        return np.stack([_stacked(each, caller, name, convert) for each in value])
    return convert(value[...] if is_recorded(value) else value, caller, name)


def map_coordinates(
    input: Any,
    coordinates: Any,
    output: OutputLike = None,
    order: Order = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """Interpolates an array of 1 to 3 axes at the points coordinates[:, ...].

    order="label" gives each output the label with the greatest linear weight.
    """
    caller = "map_coordinates"
    spline = _splines.checked_spline(order, mode, prefilter, caller, on=on, timeout=timeout)
    x = _arguments.input_array(input, caller)
    points = _stacked(coordinates, caller, "coordinates", _arguments.as_array)
    if points.dtype.kind == "c":
        raise TypeError(f"{caller}: coordinates is complex; it must be real")
    if x.ndim < 1 or points.ndim < 2:
        raise RuntimeError(f"{caller}: input and output rank must be > 0")
    if len(points) != x.ndim:
        raise RuntimeError(
            f"{caller}: invalid shape for coordinate array: {points.shape}; its first axis must be "
            f"{x.ndim}, the input's rank"
        )
    if x.ndim > MAX_AXES:
        raise _arguments.unsupported(caller, f"an input of {x.ndim} axes; the most is {MAX_AXES}")
    out = Output(output, x.dtype, points.shape[1:], caller, x.dtype.kind == "c")
    dtype = np.promote_types(_arguments.checked_dtype(points.dtype, caller, "coordinates"), "f4")
    listed = Points([points.astype(dtype, copy=False)], tuple(range(x.ndim)))
    return interpolate(x, listed, spline, cval, out, caller)


def _require_none(is_wrong: Array, message: str) -> None:
    """Raises ValueError if any is true. In a gpud.function, that waits until the request runs."""
    if is_recorded(is_wrong):
        from .._recording import calling

        if recording := calling.current():
            with recording.lock:
                return recording.require_none(recording.read(is_wrong), message)
    if is_wrong.any():
        raise ValueError(message)


def _linear_part_and_offset(
    matrix: Any, offset: Any, rank: int, caller: str
) -> tuple[Array, Array]:
    linear = _stacked(matrix, caller, "matrix").astype(np.float64)
    if linear.ndim not in (1, 2) or len(linear) < 1:
        raise RuntimeError(
            f"{caller}: no proper affine matrix provided: its shape is {linear.shape}"
        )
    if linear.shape == (rank + 1, rank + 1):
        wanted = [0] * rank + [1]
        _require_none(
            linear[rank] != np.array(wanted),
            f"{caller}: a homogeneous matrix's bottom row must be {wanted}",
        )
        linear = linear[:rank]
    if linear.shape == (rank, rank + 1):
        return linear[:, :rank], linear[:, rank]
    if len(linear) != rank:
        raise RuntimeError(
            f"{caller}: affine matrix has wrong number of rows: {len(linear)}; it must be {rank}"
        )
    offsets = _arguments.per_axis(_stacked(offset, caller, "offset"), rank, caller, "offset")
    shift = _stacked(offsets, caller, "offset")
    if shift.ndim != 1:
        raise RuntimeError(f"{caller}: no proper offset provided: its shape is {shift.shape}")
    return linear, shift.astype(np.float64)


def _kept_axes(x: Array, shape: Shape, linear: Array, offset: Array) -> list[int]:
    """The batch and channel axes, which a square map leaves alone."""
    candidates = [axis for axis in range(x.ndim) if x.shape[axis] == shape[axis]]
    if x.ndim <= MAX_AXES:  # The operator can interpolate them all, so this is only for speed.
        if is_recorded([linear, offset]):
            return []
        ends = (0, x.ndim - 1)
        candidates = [axis for axis in candidates if axis in ends and shape[axis] <= _MAX_CHANNELS]
    if not candidates:
        return []
    differs = np.asarray(linear) != np.eye(x.ndim)
    is_moved = differs.any(0) | differs.any(1) | (np.asarray(offset) != 0)
    return [axis for axis in candidates if not is_moved[axis]][: x.ndim - 1]


def _affine_points(
    x: Array, shape: Shape, linear: Array, offset: Array, spline: Spline, caller: str
) -> Points:
    is_diagonal = linear.ndim == 1
    square = np.where(np.eye(x.ndim, dtype=bool), linear, 0.0) if is_diagonal else linear
    if square.shape[1] != len(shape):
        raise RuntimeError(
            f"{caller}: affine matrix has wrong number of columns: {square.shape[1]}; it must be "
            f"{len(shape)}, the output's rank"
        )
    kept = _kept_axes(x, shape, square, offset) if len(shape) == x.ndim else []
    axes = [axis for axis in range(x.ndim) if axis not in kept]
    if kept:
        square, offset = np.asarray(square)[np.ix_(axes, axes)], np.asarray(offset)[axes]
        linear = np.diagonal(square) if is_diagonal else square
    if max(square.shape) > MAX_AXES:
        what = f"a matrix that changes {max(square.shape)} axes; the most is {MAX_AXES}"
        raise _arguments.unsupported(caller, what)
    shifts = []
    if is_diagonal:  # SciPy computes (index + offset / scale) * scale, which rounds otherwise.
        with np.errstate(all="ignore"):
            shifts, offset = [offset / linear], np.zeros(len(axes))
    return Points(
        [np.concatenate([square, offset[:, None]], 1), *shifts],
        tuple(axes),
        tuple(length for axis, length in enumerate(shape) if axis not in kept),
        tuple(axis for axis in kept if spline.smooths(shape[axis])),
    )


def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any = 0.0,
    output_shape: Sequence[int] | None = None,
    output: OutputLike = None,
    order: Order = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """Gives output[index] the input's interpolated value at matrix @ index + offset.

    The matrix may also be a diagonal, or hold the offset as its last column. It can change up to 3
    axes, and leave any others alone. order="label" gives each output the label with the greatest
    linear weight.
    """
    caller = "affine_transform"
    spline = _splines.checked_spline(order, mode, prefilter, caller, on=on, timeout=timeout)
    x = _arguments.input_array(input, caller)
    if output_shape is None:
        output_shape = output.shape if isinstance(output, np.ndarray) else x.shape
    shape = tuple(map(operator.index, output_shape))
    if x.ndim < 1 or not shape:
        raise RuntimeError(f"{caller}: input and output rank must be > 0")
    if min(shape) < 0:
        raise ValueError(f"{caller}: output_shape is {shape}; no length may be negative")
    out = Output(output, x.dtype, shape, caller, x.dtype.kind == "c")
    linear, shift = _linear_part_and_offset(matrix, offset, x.ndim, caller)
    points = _affine_points(x, shape, linear, shift, spline, caller)
    return interpolate(x, points, spline, cval, out, caller)


def _taylor_tail(square: float, first: int) -> float:
    """x^2 / first! - x^4 / (first + 2)! + ..., for the square of an x of at most pi / 4."""
    tail = 0.0
    for power in range(first + 16, first - 1, -2):
        tail = square * (1 / math.factorial(power) - tail)
    return tail


def _rotation(degrees: float) -> Array:
    """Exact for quarter turns, so that they lose no edge.

    The centre often lies on a tie, which the matrix's last bits decide. These series round as
    SciPy's do for 99% of angles, and the math module's functions for 90%.
    """
    quarters = (abs(degrees) % 360 + 45) // 90
    rest = math.radians(abs(degrees) % 360 - 90 * quarters)
    cos, sin = 1 - _taylor_tail(rest * rest, 2), rest - rest * _taylor_tail(rest * rest, 3)
    for _ in range(int(quarters)):
        cos, sin = -sin, cos
    sin = -sin if degrees < 0 else sin
    return np.array([[cos, sin], [-sin, cos]])


def _plane(axes: Any, rank: int) -> list[int]:
    given = list(axes)
    if rank < 2:
        raise ValueError(f"rotate: the input has rank {rank}; it must be at least 2D")
    if len(given) != 2 or not all(float(axis).is_integer() for axis in given):
        raise ValueError(f"rotate: axes is {given}; it must be exactly two integers")
    plane = sorted({int(axis) % rank for axis in given if -rank <= axis < rank})
    if len(plane) != 2:
        raise ValueError(f"rotate: axes is {given}, an invalid rotation plane for rank {rank}")
    return plane


def rotate(
    input: Any,
    angle: float,
    axes: Sequence[int] = (1, 0),
    reshape: bool = True,
    output: OutputLike = None,
    order: Order = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """Turns an array about its centre by `angle` degrees, in the plane of two axes.

    With `reshape` the output grows to hold all of the input. order="label" gives each output the
    label with the greatest linear weight.
    """
    x = _arguments.input_array(input, "rotate")
    plane = _plane(axes, x.ndim)
    spline = _splines.checked_spline(order, mode, prefilter, "rotate", on=on, timeout=timeout)
    given = _stacked(angle, "rotate", "angle")
    if not math.isfinite(degrees := float(given)):
        raise ValueError(f"rotate: angle is {degrees}; it must be finite")
    rotation = _rotation(degrees)
    if given.dtype == np.float32:  # SciPy's sine and cosine are then float32 too.
        rotation = rotation.astype(np.float32).astype(np.float64)
    lengths = grid = np.array([x.shape[axis] for axis in plane])
    if reshape:
        corners = rotation @ (lengths[:, None] * [[0, 0, 1, 1], [0, 1, 0, 1]])
        grid = (corners.max(1) - corners.min(1) + 0.5).astype(int)
    offset = (lengths - 1) / 2 - rotation @ ((grid - 1) / 2)
    shape = list(x.shape)
    shape[plane[0]], shape[plane[1]] = grid.tolist()
    out = Output(output, x.dtype, tuple(shape), "rotate", x.dtype.kind == "c")
    points = Points([np.column_stack([rotation, offset])], tuple(plane), tuple(grid.tolist()))
    return interpolate(x, points, spline, cval, out, "rotate")
