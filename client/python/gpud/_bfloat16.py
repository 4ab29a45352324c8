"""bfloat16, which NumPy lacks. It is the dtype of ml_dtypes if that package is installed."""

import functools
import importlib
from typing import Any

import numpy as np

from ._types import Array

# Without ml_dtypes, arrays just carry the bits. NumPy refuses to compute with a structure.
_BITS = np.dtype([("bfloat16", np.uint16)], align=True)


@functools.cache
def dtype() -> np.dtype[Any]:
    try:
        found: np.dtype[Any] = np.dtype(importlib.import_module("ml_dtypes").bfloat16)
    except ImportError:
        return _BITS
    return found


def is_bfloat16(given: np.dtype[Any]) -> bool:
    return given.kind == "V" and given.itemsize == 2 and given in (_BITS, dtype())


def astype(array: Array, wanted: np.dtype[Any]) -> Array:
    """array.astype(wanted, copy=False), which also works for bfloat16 without ml_dtypes."""
    if array.dtype == _BITS:
        array = (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    if wanted != _BITS:
        return array.astype(wanted, copy=False)
    bits = array.astype(np.float32).view(np.uint32)
    rounded = np.where(np.isnan(array), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    return rounded.astype(np.uint16).view(_BITS)
