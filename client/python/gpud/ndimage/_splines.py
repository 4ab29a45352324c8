"""The spline prefilter, and what the functions that interpolate share."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from .. import _gpud
from .._types import Array, Place
from . import _arguments
from ._arguments import DType, Output, OutputLike, Shape

Order: TypeAlias = int | Literal["label"]

# The modes for which SciPy pads before it filters, and by how many samples.
_PADDED_MODES = ("nearest", "grid-constant")
_PAD = 12

# On a shorter axis in the mode reflect, SciPy's prefilter is inexact, so interpolating changes the
# values even along an axis that keeps its positions.
_EXACT_REFLECT_LENGTH = 20

MAX_AXES = 3  # That the operators interpolate and zoom take at once. They must be neighbours.


class Spline(NamedTuple):
    """How to interpolate."""

    order: int
    is_label: bool  # If so, the order is 1.
    mode: str
    prefilter: bool
    where: dict[str, Any]  # `on` and `timeout`.

    def smooths(self, length: int) -> bool:
        """Whether SciPy changes the values along an axis that keeps its positions."""
        is_inexact = self.mode == "reflect" and 1 < length < _EXACT_REFLECT_LENGTH
        return self.order > 1 and (not self.prefilter or is_inexact)


def checked_order(order: Any, caller: str, least: int = 0) -> int:
    """A spline's degree. The caller has dealt with "label", if it takes that."""
    if isinstance(order, str) or not least <= operator.index(order) <= 5:
        raise RuntimeError(
            f"{caller}: spline order not supported: {order!r}; it must be from {least} to 5"
        )
    return operator.index(order)


def checked_spline(order: Order, mode: str, prefilter: bool, caller: str, **where: Any) -> Spline:
    is_label = isinstance(order, str) and order == "label"
    degree = 1 if is_label else checked_order(order, caller)
    return Spline(degree, is_label, _arguments.checked_mode(mode, caller), bool(prefilter), where)


def by_parts(
    sample: Callable[..., Array], x: Array, spline: Spline, cval: Any, out: Output, caller: str
) -> Array:
    """Delivers sample(x, cval, dtype, out) for a real x, or joins its results for the two parts."""
    if x.dtype.kind != "c":
        if out.dtype.kind == "c":
            raise RuntimeError(f"{caller}: a complex output is not supported for a real input")
        return sample(x, float(cval), out.dtype, out)
    if spline.is_label:
        raise TypeError(f'{caller}: the input is complex; order="label" needs real labels')
    dtype = np.finfo(out.dtype).dtype
    real = sample(x.real, float(np.real(cval)), dtype)
    imaginary = sample(x.imag, float(np.imag(cval)), dtype)
    return out.deliver(_arguments.joined(real, imaginary))


def coefficients(
    x: Array, axes: Shape, spline: Spline, cval: float, result: DType
) -> tuple[Array, int]:
    """What SciPy interpolates in place of a real `x`, and the padding at each end of `axes`.

    `result` is the dtype that the interpolation will give. The coefficients are float32 if that and
    x are, and otherwise float64. Above order 3 they are always float64, since they can be hundreds
    of times the size of the samples.
    """
    order, mode = spline.order, spline.mode
    if order < 2 or not spline.prefilter or not axes or not x.size:
        return x, 0
    pad = _PAD if mode in _PADDED_MODES else 0
    dtype = "float32" if x.dtype == result == np.float32 and order <= 3 else "float64"
    if mode == "grid-constant":  # SciPy pads in the input's dtype.
        with np.errstate(all="ignore"):
            cval = float(np.array(cval).astype(x.dtype))
    attrs: dict[str, Any] = {"order": order, "axes": list(axes), "mode": mode, "cval": float(cval)}
    return _gpud.run("gpud.spline_filter", x, pad=pad, dtype=dtype, **attrs, **spline.where), pad


def _filter(x: Array, order: int, axes: Shape, mode: str, out: Output, **where: Any) -> Array:
    is_single = x.dtype.char in "fF" and out.dtype.char in "fF"

    def run(part: Array, along: Shape) -> Array:
        attrs: dict[str, Any] = {"order": order, "axes": list(along), "mode": mode}
        dtype = "float32" if is_single else "float64"
        values: Array = _gpud.run("gpud.spline_filter", part, dtype=dtype, **attrs, **where)
        return values

    if x.dtype.kind == "c":
        return out.deliver(_arguments.joined(run(x.real, axes), run(x.imag, axes)))
    if out.dtype.kind in "fc":
        return out.deliver(run(x, axes))
    for axis in axes:  # SciPy keeps each axis's result in the output's dtype.
        x = _arguments.truncated(run(x, (axis,)), out.dtype)
    return out.deliver(x)


def spline_filter1d(
    input: Any,
    order: int = 3,
    axis: int = -1,
    output: OutputLike = np.float64,
    mode: str = "mirror",
    *,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The coefficients along one axis of the spline that passes through the input's values."""
    caller = "spline_filter1d"
    order, x = checked_order(order, caller), _arguments.input_array(input, caller)
    out = Output(output, x.dtype, x.shape, caller, x.dtype.kind == "c")
    if order < 2:
        return out.copy(x)
    mode = _arguments.checked_mode(mode, caller)
    axis = _arguments.checked_axis(axis, x.ndim, caller)
    return _filter(x, order, (axis,), mode, out, on=on, timeout=timeout)


def spline_filter(
    input: Any,
    order: int = 3,
    output: OutputLike = np.float64,
    mode: str = "mirror",
    *,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The coefficients of the spline that passes through the input's values.

    Interpolating them with prefilter=False saves filtering the same input again and again.
    """
    caller = "spline_filter"
    order, x = checked_order(order, caller, least=2), _arguments.input_array(input, caller)
    out = Output(output, x.dtype, x.shape, caller, x.dtype.kind == "c")
    if x.ndim == 0:
        return out.copy(x)
    mode = _arguments.checked_mode(mode, caller)
    return _filter(x, order, tuple(range(x.ndim)), mode, out, on=on, timeout=timeout)
