"""Checks the passes of a separable filter, one for each axis, and runs them."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _convert, _gpud
from .._types import Array
from . import _arguments
from ._arguments import Output

MAX_SIZE = 1 << 24  # That of the operator.


class Pass(NamedTuple):
    kind: str
    axis: int
    size: int
    origin: int
    mode: str
    weights: Array | None = None


def checked_origin(caller: str, origin: Any, size: int) -> int:
    shift = operator.index(origin)
    if not -(size // 2) <= shift <= (size - 1) // 2:
        raise ValueError(
            f"{caller}: invalid origin {shift}; for a size of {size} it must be from "
            f"{-(size // 2)} to {(size - 1) // 2}"
        )
    return shift


def checked(caller: str, kind: str, x: Array, axis: Any, size: Any, origin: Any, mode: Any) -> Pass:
    axis = _arguments.checked_axis(axis, x.ndim, caller)
    if size < 1:
        raise RuntimeError(f"{caller}: incorrect filter size {size}; it must be at least 1")
    size = operator.index(size)
    if size > MAX_SIZE:
        raise _arguments.unsupported(caller, f"a size of {size}; the most is {MAX_SIZE}")
    origin = checked_origin(caller, origin, size)
    return Pass(kind, axis, size, origin, _arguments.checked_mode(mode, caller))


def for_axes(caller: str, x: Array, axes: Any, **arguments: Any) -> Iterator[tuple[Any, ...]]:
    """Each axis, with its value of each argument."""
    found = _arguments.checked_axes(axes, x.ndim, caller)
    lists = [_arguments.per_axis(value, len(found), caller, k) for k, value in arguments.items()]
    return zip(found, *lists, strict=True)


def for_box(
    caller: str, kind: str, x: Array, axes: Any, size: Any, origin: Any, mode: Any
) -> list[Pass]:
    each = for_axes(caller, x, axes, size=size, origin=origin, mode=mode)
    return [
        checked(caller, kind, x, axis, int(length), shift, edges)
        for axis, length, shift, edges in each
        if length > 1
    ]


def real(output: Output, caller: str) -> Output:
    if output.dtype.kind == "c":
        raise RuntimeError(f"{caller}: output is {output.dtype}; it must be real, as the input is")
    return output


def _is_smoothing(along: Pass) -> bool:
    """Whether float32 sums lose little: the weights are symmetric, and cancel nothing."""
    weights = along.weights
    if weights is None or _convert.is_stand_in(weights) or along.size % 2 == 0:
        return False
    values = weights.tolist()
    return values == values[::-1] and all(1e-30 < value < 1e30 for value in values)


def run(x: Array, passes: Sequence[Pass], output: Output, cval: Any, **where: Any) -> Array:
    """One call of the operator for each run of passes that share a mode."""
    if isinstance(cval, complex):
        raise TypeError(f"cval is {cval}; it must be real, as the input is")
    groups = [list(group) for _, group in itertools.groupby(passes, lambda along: along.mode)]
    for group in groups:
        weights = [along.weights for along in group if along.weights is not None]
        arguments = ("gpud.separable_filter", x, np.concatenate(weights) if weights else None)
        attrs: dict[str, Any] = {
            "kind": group[0].kind,
            "sizes": tuple(along.size for along in group),
            "axes": tuple(along.axis for along in group),
            "origins": tuple(along.origin for along in group),
            "mode": group[0].mode,
            "cval": float(cval),
            "dtype": output.dtype.name,
            "precise": not all(map(_is_smoothing, group)),
        }
        x = (output.run if group is groups[-1] else _gpud.run)(*arguments, **attrs, **where)
    return x
