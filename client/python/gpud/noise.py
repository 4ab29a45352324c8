"""Seeded noise that has the same bits on every device.

In a gpud.function it is made where it is used, and takes no memory and no trip. The same seed gives
the same values, so two draws need two seeds. The values are not those of NumPy's generators.
"""

from __future__ import annotations as _annotations

import operator as _operator
import typing as _typing

import numpy as _np
from numpy.typing import DTypeLike as _DTypeLike

from ._errors import InvalidError as _InvalidError
from ._function import function as _function
from ._types import Array as _Array
from ._types import Place as _Place

__all__ = ["normal", "uniform"]

_Shape: _typing.TypeAlias = _typing.SupportsIndex | _typing.Iterable[_typing.SupportsIndex]


def _draw(name: str, seed: _typing.Any, shape: _typing.Any, given: _DTypeLike) -> _typing.Any:
    from ._recording import calling, operators

    lengths = tuple(map(_operator.index, shape if _np.iterable(shape) else [shape]))
    if len(lengths) > 8 or any(length < 0 for length in lengths):
        raise _InvalidError(
            f"{name}: shape is {lengths}; it must be at most 8 lengths, none negative"
        )
    if (dtype := _np.dtype(given)) not in (_np.float32, _np.float64):
        raise _InvalidError(f"{name}: dtype is {dtype}; it must be float32 or float64")
    is_array = isinstance(seed, _np.ndarray | _np.generic)
    if not (
        seed.dtype.kind in "iu" and not seed.ndim
        if is_array
        else type(seed) is int and -(2**63) <= seed < 2**64
    ):
        raise _InvalidError(f"{name}: seed is {seed!r}; it must be one integer of at most 64 bits")
    recording = calling.current()
    assert recording is not None
    return operators.noise(recording, name, seed, lengths, dtype)


def uniform(
    seed: _typing.SupportsIndex,
    shape: _Shape,
    dtype: _DTypeLike = float,
    *,
    on: _Place = None,
    timeout: float | None = None,
) -> _Array:
    """float32 or float64 values from 0 to below 1."""
    values: _Array = _function(_draw, on=on, timeout=timeout)("uniform", seed, shape, dtype)
    return values


def normal(
    seed: _typing.SupportsIndex,
    shape: _Shape,
    dtype: _DTypeLike = float,
    *,
    on: _Place = None,
    timeout: float | None = None,
) -> _Array:
    """float32 or float64 values with mean 0 and standard deviation 1."""
    values: _Array = _function(_draw, on=on, timeout=timeout)("normal", seed, shape, dtype)
    return values
