"""The spline prefilter, and what the functions that interpolate share."""

import operator
from typing import Any, Literal, TypeAlias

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
EXACT_REFLECT_LENGTH = 20


def is_recorded(value: object) -> bool:
    """Whether gpud.function gave it, or something in it, in place of an array or a scalar."""
    if type(value) in (list, tuple):
        return any(map(is_recorded, value))  # type: ignore[call-overload]
    kinds = (np.ndarray, np.generic)
    return isinstance(value, kinds) and not issubclass(type(value), kinds)


def checked_order(order: Any, caller: str, least: int = 0) -> int:
    """A spline's degree. The caller has dealt with "label", if it takes that."""
    if isinstance(order, str) or not least <= operator.index(order) <= 5:
        raise RuntimeError(
            f"{caller}: spline order not supported: {order!r}; it must be from {least} to 5"
        )
    return operator.index(order)


def coefficients(
    x: Array, order: int, axes: Shape, mode: str, cval: float, result: DType, **where: Any
) -> tuple[Array, int]:
    """What SciPy interpolates in place of a real `x`, and the padding at each end of `axes`.

    `result` is the dtype that the interpolation will give. The coefficients are float32 if that and
    x are, and otherwise float64. Above order 3 they are always float64, since they can be hundreds
    of times the size of the samples. `where` holds `on` and `timeout`.
    """
    if order < 2 or not axes or not x.size:
        return x, 0
    pad = _PAD if mode in _PADDED_MODES else 0
    dtype = "float32" if x.dtype == result == np.float32 and order <= 3 else "float64"
    if mode == "grid-constant":  # SciPy pads in the input's dtype.
        with np.errstate(all="ignore"):
            cval = float(np.array(cval).astype(x.dtype))
    attrs: dict[str, Any] = {"order": order, "axes": list(axes), "mode": mode, "cval": float(cval)}
    return _gpud.run("gpud.spline_filter", x, pad=pad, dtype=dtype, **attrs, **where), pad


def joined(real: Array, imaginary: Array) -> Array:
    """The complex array with these parts. Arithmetic would let one part's NaN into the other."""
    whole = real.astype(np.promote_types(real.dtype, np.complex64))
    whole.imag[...] = imaginary
    return whole


def _filter(x: Array, order: int, axes: Shape, mode: str, out: Output, **where: Any) -> Array:
    is_single = x.dtype.char in "fF" and out.dtype.char in "fF"

    def run(part: Array, along: Shape) -> Array:
        attrs: dict[str, Any] = {"order": order, "axes": list(along), "mode": mode}
        dtype = "float32" if is_single else "float64"
        values: Array = _gpud.run("gpud.spline_filter", part, dtype=dtype, **attrs, **where)
        return values

    if x.dtype.kind == "c":
        return out.deliver(joined(run(x.real, axes), run(x.imag, axes)))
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
        return out.deliver(x.copy())
    mode, axis = (
        _arguments.checked_mode(mode, caller),
        _arguments.checked_axis(axis, x.ndim, caller),
    )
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
        return out.deliver(x.copy())
    mode = _arguments.checked_mode(mode, caller)
    return _filter(x, order, tuple(range(x.ndim)), mode, out, on=on, timeout=timeout)
