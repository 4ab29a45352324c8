"""Arrays in memory that the daemon can reach."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from . import _gpud
from ._convert import checked_dtype, is_dense, is_known
from ._errors import InvalidError, TooLargeError
from ._types import Array, Input


class _Constant(np.ndarray[Any, np.dtype[Any]]):
    """An array that is a constant again when it is unpickled."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        plain = self.view(np.ndarray)
        # NumPy gives copies this class too, but those are writable.
        if self.flags.writeable or not is_known(self.dtype):
            return plain.__reduce_ex__(protocol)
        return constant, (plain,)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = True) -> Any:
        return array[()] if return_scalar and array.ndim == 0 else np.asarray(array)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))


def constant(array: Input, /) -> Array:
    """An immutable copy of an array.

    As an input it is uploaded once, and plans made from it are kept. It is still a constant after
    pickling. Its memory is released with its last view.
    """
    return _gpud.constant(array).view(_Constant)


def is_constant(array: Array) -> bool:
    """Whether it is a constant, or a dense part of one."""
    return type(array) is _Constant and not array.flags.writeable and is_dense(array)


def is_immutable(array: Array) -> bool:
    """Whether it lies in a gpud.constant or in bytes, which nothing can change."""
    base: Any = array
    while isinstance(base, np.ndarray) and not base.flags.writeable:
        base = base.base
    if type(base).__name__ == "Memory" and type(base).__module__ == _gpud.__name__:
        return memoryview(base).readonly
    return type(base) is bytes


def empty(shape: SupportsIndex | Iterable[SupportsIndex], dtype: DTypeLike = float) -> Array:
    """An uninitialised array that the daemon reads and writes in place, as an input or as `out`.

    Its memory stays shared with forked children, and is released with its last view.
    """
    lengths = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    given = np.dtype(dtype)
    if checked_dtype("empty: the array", given, len(lengths)) != given:
        raise InvalidError(f"empty: dtype is {given}; it must be in native byte order")
    if any(length < 0 for length in lengths):
        raise InvalidError(f"empty: shape is {lengths}; no length may be negative")
    if math.prod(filter(None, lengths)) * given.itemsize > sys.maxsize:
        raise TooLargeError(f"empty: shape is {lengths}; an array must have under 2^63 bytes")
    return _gpud.empty(lengths, given)


# Pickles name it, so they must not depend on this file's name.
constant.__module__ = "gpud"
