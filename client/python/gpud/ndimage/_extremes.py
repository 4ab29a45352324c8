"""The minimum and maximum filters, over the operators separable_filter and footprint_filter."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _convert, _gpud
from .._types import Array, Input, Place
from . import _arguments, _passes
from ._arguments import AxesLike, DType, Output, OutputLike
from ._passes import Pass

_MAX_FOOTPRINT_RANK = 7  # That of the operator, which counts a run of lengths of 1 as one axis.


def _input_and_output(caller: str, input: Input, output: OutputLike) -> tuple[Array, Output]:
    x = _arguments.input_array(input, caller)
    if x.dtype.kind == "c":
        raise TypeError(f"{caller}: Complex type not supported; the input is {x.dtype}")
    return x, _passes.real(Output(output, x.dtype, x.shape, caller), caller)


def _wins_out_of_range(kind: str, cval: float, dtype: DType) -> bool:
    if dtype.kind == "f":
        return False
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return cval < least if kind == "minimum" else cval > most


def _box(x: Array, passes: Sequence[Pass], output: Output, cval: Any, **where: Any) -> Array:
    if not passes:
        return output.copy(x)
    has_cval = any("constant" in along.mode for along in passes)
    wraps = has_cval and _wins_out_of_range(passes[0].kind, float(cval), x.dtype)
    if x.dtype == output.dtype and not wraps:
        return _passes.run(x, passes, output, cval, **where)
    # SciPy compares in float64, and converts after each axis, where integers may wrap around.
    wide = Output(None, np.dtype(np.float64), x.shape, passes[0].kind)
    for along in passes:
        found = _passes.run(x.astype(np.float64, copy=False), [along], wide, cval, **where)
        x = _arguments.truncated(found, output.dtype)
    return output.deliver(x)


def _footprint_arguments(
    caller: str, x: Array, mask: Array, axes: Any, origin: Any
) -> tuple[Array, list[int]]:
    """The footprint and the origins, for all of the input's axes."""
    found = _arguments.checked_axes(axes, x.ndim, caller)
    if mask.ndim != len(found):
        raise RuntimeError(
            f"{caller}: footprint.ndim ({mask.ndim}) must match len(axes) ({len(found)})"
        )
    # In SciPy the footprint's axes are in ascending order whatever the order of `axes`, and so are
    # the origins if every axis is filtered.
    given = _arguments.per_axis(origin, len(found), caller, "origin")
    origins = dict(zip(found if len(found) < x.ndim else sorted(found), given, strict=True))
    mask = np.expand_dims(mask, tuple(axis for axis in range(x.ndim) if axis not in found))
    runs = itertools.groupby(mask.shape, lambda size: size == 1)
    if sum(1 if is_one else len(list(run)) for is_one, run in runs) > _MAX_FOOTPRINT_RANK:
        raise _arguments.unsupported(caller, f"a footprint of shape {mask.shape}")
    sizes = enumerate(mask.shape)
    return mask, [_passes.checked_origin(caller, origins.get(axis, 0), n) for axis, n in sizes]


def _extreme(
    kind: str,
    input: Input,
    size: Any,
    footprint: Any,
    output: OutputLike,
    mode: Any,
    cval: float,
    origin: Any,
    axes: AxesLike,
    **where: Any,
) -> Array:
    name = f"{kind}_filter"
    if size is None and footprint is None:
        raise RuntimeError(f"{name}: no footprint provided; give size or footprint")
    if size is not None and footprint is not None:
        warnings.warn("ignoring size because footprint is set", stacklevel=3)
    x, target = _input_and_output(name, input, output)
    if footprint is not None:
        mask = _arguments.small_array(footprint, name, "footprint").astype(bool)
        size = None
    if footprint is not None and not _convert.is_stand_in(mask):
        if not mask.any():
            raise ValueError(f"{name}: All-zero footprint is not supported")
        size = mask.shape if mask.all() else None
    if size is not None:
        passes = _passes.for_box(name, kind, x, axes, size, origin, mode)
        return _box(x, passes, target, cval, **where)

    mask, origins = _footprint_arguments(name, x, mask, axes, origin)
    if not isinstance(mode, str) and np.iterable(mode):
        raise RuntimeError(
            f"{name}: A sequence of modes is not supported for non-separable footprints"
        )
    attrs: dict[str, Any] = {
        "kind": kind,
        "origins": origins,
        "mode": _arguments.checked_mode(mode, name),
        "cval": float(_arguments.truncated(np.array(float(cval)), x.dtype)),
    }
    if x.dtype == target.dtype:
        return target.run("gpud.footprint_filter", x, mask, **attrs, **where)
    found = _gpud.run("gpud.footprint_filter", x, mask, **attrs, **where)
    return target.deliver(_arguments.truncated(found, target.dtype))


def minimum_filter1d(
    input: Input,
    size: int,
    axis: int = -1,
    output: OutputLike = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    *,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The least of each window of `size` elements along an axis."""
    x, target = _input_and_output("minimum_filter1d", input, output)
    along = _passes.checked("minimum_filter1d", "minimum", x, axis, size, origin, mode)
    return _box(x, [along], target, cval, on=on, timeout=timeout)


def minimum_filter(
    input: Input,
    size: int | Sequence[int] | Array | None = None,
    footprint: Input | None = None,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    *,
    axes: AxesLike = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The least element of each box of `size`, or of those where the footprint is true."""
    return _extreme(
        "minimum", input, size, footprint, output, mode, cval, origin, axes, on=on, timeout=timeout
    )


def maximum_filter1d(
    input: Input,
    size: int,
    axis: int = -1,
    output: OutputLike = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    *,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The greatest of each window of `size` elements along an axis."""
    x, target = _input_and_output("maximum_filter1d", input, output)
    along = _passes.checked("maximum_filter1d", "maximum", x, axis, size, origin, mode)
    return _box(x, [along], target, cval, on=on, timeout=timeout)


def maximum_filter(
    input: Input,
    size: int | Sequence[int] | Array | None = None,
    footprint: Input | None = None,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    *,
    axes: AxesLike = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The greatest element of each box of `size`, or of those where the footprint is true."""
    return _extreme(
        "maximum", input, size, footprint, output, mode, cval, origin, axes, on=on, timeout=timeout
    )
