"""zoom and shift, which resample each axis on its own."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from .. import _gpud
from .._types import Array, Place
from . import _arguments, _splines
from ._arguments import DType, Output, OutputLike, Shape
from ._splines import Order

_MAX_AXES = 3  # The operator's, which must be neighbours.

# On a shorter axis in this mode, SciPy's prefilter is inexact, so it changes even an axis that is
# not zoomed.
_EXACT_REFLECT_LENGTH = 20


class _Request(NamedTuple):
    """What to resample an array to. A shift is a float, or a stand-in of gpud.function."""

    caller: str
    shape: Shape
    shifts: list[Any]
    order: int
    is_label: bool  # If so, the order is 1.
    mode: str
    prefilter: bool
    grid_mode: bool
    where: dict[str, Any]


def _is_zero(shift: Any) -> bool:
    return type(shift) is float and shift == 0


def _runs_of_axes(shape: Shape, request: _Request) -> list[range]:
    """The axes of each call of the operator. They leave out batches and channels where they can."""
    smooths = request.order > 1 and not request.prefilter
    exact_from = _EXACT_REFLECT_LENGTH if request.order > 1 and request.mode == "reflect" else 0
    runs: list[range] = []
    for axis, length in reversed(list(enumerate(shape))):
        is_kept = length == request.shape[axis] and _is_zero(request.shifts[axis])
        if is_kept and not smooths and not 1 < length < exact_from:
            continue
        if runs and runs[-1].stop - axis <= _MAX_AXES:
            runs[-1] = range(axis, runs[-1].stop)
        else:
            runs.append(range(axis, axis + 1))
    return runs[::-1] or [range(len(shape) - 1, len(shape))]


def _shift_inputs(shifts: list[Any]) -> list[Array]:
    if all(map(_is_zero, shifts)):
        return []
    return [np.array(shifts) if all(type(s) is float for s in shifts) else np.stack(shifts)]


def _resample(x: Array, request: _Request, cval: float, dtype: DType, run: Any) -> Array:
    """Resamples a real array. `run` makes the last call, as gpud.run would."""
    runs, pad = _runs_of_axes(x.shape, request), 0
    if request.prefilter:
        axes = tuple(axis for each in runs for axis in each)
        x, pad = _splines.coefficients(
            x, request.order, axes, request.mode, cval, dtype, **request.where
        )
    is_exact = x.dtype == dtype and (request.order == 0 or dtype.kind == "f")
    for axes_of_call in runs:
        first, stop = axes_of_call.start, axes_of_call.stop
        is_last = axes_of_call is runs[-1]
        wanted = dtype if is_last or is_exact else np.dtype(np.float64)
        x = (run if is_last else _gpud.run)(
            "gpud.zoom",
            x,
            *_shift_inputs(request.shifts[first:stop]),
            shape=request.shape[first:stop],
            axis=first,
            order=request.order,
            mode=request.mode,
            cval=cval,
            grid_mode=request.grid_mode,
            pad=pad,
            dtype="same" if wanted == x.dtype else wanted.name,
            **request.where,
        )
    return x


def _vote(x: Array, request: _Request, cval: Any, out: Output) -> Array:
    """A vote is not separable, so this is an affine map with a diagonal matrix."""
    runs = _runs_of_axes(x.shape, request)
    if len(runs) > 1 or x.dtype.kind == "c":
        what = "axes that are not among 3 neighbours" if len(runs) > 1 else "complex numbers"
        raise _arguments.unsupported(request.caller, f'order="label" for {what}')
    axes = slice(runs[0].start, runs[0].stop)
    shape, trim = request.shape[axes], 0 if request.grid_mode else 1
    matrix = np.zeros((len(shape), len(shape) + 1))
    for i, (old, new) in enumerate(zip(x.shape[axes], shape, strict=True)):
        matrix[i, i] = step = (old - trim) / (new - trim) if new > trim else 1
        matrix[i, -1] = (step - 1) / 2 if request.grid_mode else 0
    for shifts in _shift_inputs(request.shifts[axes]):
        matrix = np.where(np.arange(len(shape) + 1) < len(shape), matrix, -shifts[:, None])
    attrs: dict[str, Any] = {"shape": shape, "axis": axes.start, "mode": request.mode}
    attrs.update(request.where, label=True, cval=float(cval))
    labels = _gpud.run("gpud.interpolate", x, matrix, **attrs)
    return out.deliver(_arguments.rounded(labels, out.dtype))


def _interpolate(x: Array, request: _Request, cval: Any, out: Output) -> Array:
    if request.is_label:
        return _vote(x, request, cval, out)
    if out.dtype.kind != "c":
        return _resample(x, request, float(cval), out.dtype, out.run)
    if x.dtype.kind != "c":
        raise RuntimeError(f"{request.caller}: a complex output is not supported for a real input")
    dtype = np.finfo(out.dtype).dtype
    parts = ((x.real, np.real(cval)), (x.imag, np.imag(cval)))
    real, imaginary = (_resample(a, request, float(c), dtype, _gpud.run) for a, c in parts)
    return out.deliver(_splines.joined(real, imaginary))


def _checked_input(input: Any, order: Order, caller: str) -> tuple[Array, int, bool]:
    """The input, the spline's degree, and whether the order is "label"."""
    is_label = isinstance(order, str) and order == "label"
    degree = 1 if is_label else _splines.checked_order(order, caller)
    x = _arguments.input_array(input, caller)
    if x.ndim < 1:
        raise RuntimeError(f"{caller}: input and output rank must be > 0")
    return x, degree, is_label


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
    """
    x, degree, is_label = _checked_input(input, order, "zoom")
    factors = _arguments.per_axis(zoom, x.ndim, "zoom", "zoom")
    shape = tuple(round(float(n * factor)) for n, factor in zip(x.shape, factors, strict=True))
    if min(shape) < 0:
        raise ValueError(f"zoom: zoom is {zoom}; negative dimensions are not allowed")
    out = Output(output, x.dtype, shape, "zoom", x.dtype.kind == "c")
    if prefilter and all(factor == 1 for factor in factors):
        return out.deliver(x.copy())
    mode = _arguments.checked_mode(mode, "zoom")
    if grid_mode and mode in ("constant", "wrap"):
        warnings.warn(
            f"It is recommended to use mode = grid-{mode} with grid_mode, since mode = {mode} "
            "treats the outer half of each end sample as outside",
            stacklevel=2,
        )
    where = {"on": on, "timeout": timeout}
    request = _Request(
        "zoom",
        shape,
        [0.0] * x.ndim,
        degree,
        is_label,
        mode,
        bool(prefilter),
        bool(grid_mode),
        where,
    )
    return _interpolate(x, request, cval, out)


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
    x, degree, is_label = _checked_input(input, order, "shift")
    out = Output(output, x.dtype, x.shape, "shift", x.dtype.kind == "c")
    mode = _arguments.checked_mode(mode, "shift")
    shifts = [
        each.astype(np.float64) if _is_recorded(each) else float(each)
        for each in _arguments.per_axis(shift, x.ndim, "shift", "shift")
    ]
    where = {"on": on, "timeout": timeout}
    request = _Request(
        "shift", x.shape, shifts, degree, is_label, mode, bool(prefilter), False, where
    )
    return _interpolate(x, request, cval, out)


def _is_recorded(value: object) -> bool:
    """Whether gpud.function gave it in place of an array or of one of NumPy's scalars."""
    return isinstance(value, np.ndarray | np.generic) and not issubclass(
        type(value), np.ndarray | np.generic
    )
