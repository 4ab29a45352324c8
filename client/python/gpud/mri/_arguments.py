"""Brings the arrays that users have into the precision of a reconstruction."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import _convert
from .._errors import InvalidError
from .._memory import constant, is_constant
from .._types import Array, Input


def numbers(caller: str, index: int, value: Input) -> Array:
    """An array of any layout, or a stand-in of gpud.function."""
    if not isinstance(value, np.ndarray) and getattr(value, "requires_grad", False):
        raise InvalidError(
            f"{caller}: input {index + 1} requires a gradient, but gpud.mri works on NumPy arrays; "
            "use gpud.torch.sense, or call .detach() first"
        )
    return _convert.input_array(caller, index, value)


def complex_dtype(array: Array) -> np.dtype[Any]:
    """Single precision for floats of at most 32 bits, and double for everything else."""
    bits = 8 * array.dtype.itemsize // (2 if array.dtype.kind == "c" else 1)
    return np.dtype(np.complex64 if array.dtype.kind not in "biu" and bits <= 32 else np.complex128)


def real(caller: str, name: str, array: Array) -> Array:
    if array.dtype.kind == "c":
        raise InvalidError(f"{caller}: {name} is {array.dtype}; it must be real")
    return array


def cast(array: Array, dtype: DTypeLike) -> Array:
    return array if array.dtype == dtype else array.astype(dtype)


def keep(array: Array, dtype: DTypeLike) -> Array:
    """As a constant, which nobody can change, and which a GPU keeps with its plans."""
    array = cast(array, dtype)
    return array if _convert.is_stand_in(array) or is_constant(array) else constant(array)
