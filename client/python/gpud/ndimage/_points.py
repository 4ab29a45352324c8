"""Samples an array at listed points or under an affine map, with the operator interpolate."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _gpud
from .._types import Array
from . import _arguments, _splines
from ._arguments import DType, Output, Shape
from ._splines import Spline


class Points(NamedTuple):
    """Where to interpolate."""

    inputs: list[Array]  # The operator's, after x.
    axes: Shape  # Those of x that the points lie in, in order.
    grid: Shape = ()  # The shape that an affine map fills.
    # Other axes, which keep their positions, but along which SciPy's spline changes the values.
    smoothed: Shape = ()


def _sample(
    points: Points, spline: Spline, x: Array, cval: float, dtype: DType, out: Output | None = None
) -> Array:
    """Interpolates a real array, and delivers it if there is an `out`."""
    run: Callable[..., Array] = _gpud.run
    for axis in points.smoothed:
        identity = Points([np.array([[1.0, 0.0]])], (axis,), (x.shape[axis],))
        x = _sample(identity, spline, x, cval, dtype if dtype.kind == "f" else np.dtype(float))
    if spline.is_label:  # The labels' dtype must hold cval as well as the output's does.
        x = x.astype(np.promote_types(x.dtype, dtype), copy=False)
    count = len(points.axes)
    together = tuple(range(points.axes[-1] + 1 - count, points.axes[-1] + 1))
    is_moved = together != points.axes
    if is_moved:
        x = np.moveaxis(x, points.axes, together)
    x, pad = _splines.coefficients(x, together, spline, cval, dtype)
    is_converted = spline.is_label and x.dtype != dtype
    if out and not is_moved and not is_converted:
        run, out = out.run, None
    result = run(
        "gpud.interpolate",
        x,
        *points.inputs,
        order=spline.order,
        label=spline.is_label,
        mode=spline.mode,
        cval=cval,
        axis=together[0],
        shape=list(points.grid),
        pad=pad,
        dtype="same" if spline.is_label else dtype.name,
        **spline.where,
    )
    if is_converted:
        result = _arguments.rounded(result, dtype)
    if is_moved:
        result = np.moveaxis(result, together, points.axes)
    return out.deliver(result) if out else result


def interpolate(
    x: Array, points: Points, spline: Spline, cval: Any, out: Output, caller: str
) -> Array:
    return _splines.by_parts(
        functools.partial(_sample, points, spline), x, spline, cval, out, caller
    )
