"""zoom and shift, which resample each axis on its own."""

from __future__ import annotations

import functools
import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from .. import _gpud
from .._types import Array, Place
from . import _arguments, _splines
from ._arguments import DType, Output, OutputLike, Shape, is_recorded
from ._points import Points, interpolate
from ._splines import MAX_AXES, Order, Spline


class _Request(NamedTuple):
    """What to resample an array to. A shift is a float, or a stand-in of gpud.function."""

    caller: str
    shape: Shape
    shifts: list[Any]
    spline: Spline
    grid_mode: bool = False


def _is_zero(shift: Any) -> bool:
    return type(shift) is float and shift == 0


def _changed_axes(shape: Shape, request: _Request) -> list[int]:
    """All but the axes of batches and channels. There is at least one."""
    each = enumerate(zip(shape, request.shape, request.shifts, strict=True))
    return [
        axis
        for axis, (old, new, shift) in each
        if old != new or not _is_zero(shift) or request.spline.smooths(old)
    ] or [len(shape) - 1]


def _runs_of_axes(axes: list[int]) -> list[range]:
    """The neighbouring axes of each call of an operator, which together cover `axes`."""
    runs: list[range] = []
    for axis in reversed(axes):
        if runs and runs[-1].stop - axis <= MAX_AXES:
            runs[-1] = range(axis, runs[-1].stop)
        else:
            runs.append(range(axis, axis + 1))
    return runs[::-1]


def _shift_inputs(shifts: list[Any]) -> list[Array]:
    if all(map(_is_zero, shifts)):
        return []
    return [np.array(shifts) if all(type(s) is float for s in shifts) else np.stack(shifts)]


def _resample(
    request: _Request, x: Array, cval: float, dtype: DType, out: Output | None = None
) -> Array:
    """Resamples a real array, and delivers it if there is an `out`."""
    spline, runs = request.spline, _runs_of_axes(_changed_axes(x.shape, request))
    axes = tuple(axis for each in runs for axis in each)
    x, pad = _splines.coefficients(x, axes, spline, cval, dtype)
    is_exact = x.dtype == dtype and (spline.order == 0 or dtype.kind == "f")
    for axes_of_call in runs:
        first, stop = axes_of_call.start, axes_of_call.stop
        is_last = axes_of_call is runs[-1]
        wanted = dtype if is_last or is_exact else np.dtype(np.float64)
        x = (out.run if out and is_last else _gpud.run)(
            "gpud.zoom",
            x,
            *_shift_inputs(request.shifts[first:stop]),
            shape=request.shape[first:stop],
            axis=first,
            order=spline.order,
            mode=spline.mode,
            cval=cval,
            grid_mode=request.grid_mode,
            pad=pad,
            dtype="same" if wanted == x.dtype else wanted.name,
            **spline.where,
        )
    return x


def _affine_points(shape: Shape, request: _Request) -> Points:
    """The request as an affine map with a diagonal matrix, since a vote is not separable."""
    axes = _changed_axes(shape, request)
    if len(axes) > MAX_AXES:
        what = f'order="label" on {len(axes)} axes; the most is {MAX_AXES}'
        raise _arguments.unsupported(request.caller, what)
    runs = _runs_of_axes(axes)
    if len(runs) == 1:  # An axis between them is cheaper to take than to move.
        axes = list(runs[0])
    grid, trim = tuple(request.shape[axis] for axis in axes), 0 if request.grid_mode else 1
    matrix = np.zeros((len(axes), len(axes) + 1))
    for i, (axis, new) in enumerate(zip(axes, grid, strict=True)):
        step = (shape[axis] - trim) / (new - trim) if new > trim else 1
        if trim and step * (new - 1) > shape[axis] - 1:  # Rounding would put the last one outside.
            step = math.nextafter(step, 0)
        matrix[i, i] = step
        matrix[i, -1] = (step - 1) / 2 if request.grid_mode else 0
    for shifts in _shift_inputs([request.shifts[axis] for axis in axes]):
        matrix = np.where(np.arange(len(axes) + 1) < len(axes), matrix, -shifts[:, None])
    return Points([matrix], tuple(axes), grid)


def _run(x: Array, request: _Request, cval: Any, out: Output) -> Array:
    spline, caller = request.spline, request.caller
    if spline.is_label:
        return interpolate(x, _affine_points(x.shape, request), spline, cval, out, caller)
    return _splines.by_parts(functools.partial(_resample, request), x, spline, cval, out, caller)


def _input(input: Any, caller: str) -> Array:
    x = _arguments.input_array(input, caller)
    if x.ndim < 1:
        raise RuntimeError(f"{caller}: input and output rank must be > 0")
    return x


def zoom(
    input: Any,
    zoom: Any,
    output: OutputLike = None,
    order: Order = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """Resamples an array to `zoom` times its length, on all axes or on each.

    The first and last samples' centres stay where they are, or with `grid_mode` their outer edges.
    order="label" gives each output the label with the greatest linear weight. In a gpud.function,
    an argmax of the result along an axis that is not zoomed does not store the zoomed array.

    As in SciPy, rounding puts the last sample just outside the input for about 3% of lengths, and
    the default mode then makes it `cval`. mode="nearest" avoids that, as does order="label".
    """
    spline = _splines.checked_spline(order, mode, prefilter, "zoom", on=on, timeout=timeout)
    x = _input(input, "zoom")
    factors = _arguments.per_axis(zoom, x.ndim, "zoom", "zoom")
    shape = tuple(round(float(n * factor)) for n, factor in zip(x.shape, factors, strict=True))
    if min(shape) < 0:
        raise ValueError(f"zoom: zoom is {zoom}; negative dimensions are not allowed")
    out = Output(output, x.dtype, shape, "zoom", x.dtype.kind == "c")
    if prefilter and all(factor == 1 for factor in factors):
        return out.copy(x)
    if grid_mode and mode in ("constant", "wrap"):
        warnings.warn(
            f"It is recommended to use mode = grid-{mode} with grid_mode, since mode = {mode} "
            "treats the outer half of each end sample as outside",
            stacklevel=2,
        )
    return _run(x, _Request("zoom", shape, [0.0] * x.ndim, spline, bool(grid_mode)), cval, out)


def shift(
    input: Any,
    shift: Any,
    output: OutputLike = None,
    order: Order = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """Moves an array's values toward higher indices, by `shift` samples on all axes or on each.

    order="label" gives each output the label with the greatest linear weight.
    """
    spline = _splines.checked_spline(order, mode, prefilter, "shift", on=on, timeout=timeout)
    x = _input(input, "shift")
    out = Output(output, x.dtype, x.shape, "shift", x.dtype.kind == "c")
    shifts = [
        each.astype(np.float64) if is_recorded(each) else float(each)
        for each in _arguments.per_axis(shift, x.ndim, "shift", "shift")
    ]
    return _run(x, _Request("shift", x.shape, shifts, spline), cval, out)
