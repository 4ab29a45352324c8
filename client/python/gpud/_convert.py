"""The slow path: brings unusual arguments into the few forms that the extension takes."""

import contextlib
import math
import numbers
import operator
import reprlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._bfloat16 import is_bfloat16
from ._errors import Error, InvalidError
from ._types import Array

MAX_RANK = 32
MAX_INTS = 64

_INT64 = range(-(2**63), 2**63)
_CODES = ("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16")
_DTYPES = tuple(map(np.dtype, _CODES))

_LEAST_TRANSPOSED = 1 << 15  # NumPy is as quick for fewer elements, which stay in the cache.

# DLPack's device types: ordinary memory, and what CUDA or ROCm has pinned.
_HOST_DEVICES = (1, 3, 11)


def _check_device(what: str, value: Any) -> None:
    if hasattr(value, "__dlpack_device__"):
        is_host = value.__dlpack_device__()[0] in _HOST_DEVICES
    else:
        is_host = not hasattr(value, "__cuda_array_interface__")
    if not is_host:
        raise InvalidError(
            f"{what} is a {type(value).__name__} on a GPU or another device; gpud takes CPU memory "
            "only, so copy it there first"
        )


def _view(value: Any) -> Array:
    if isinstance(value, bytes):  # NumPy would take it for one string.
        return np.frombuffer(value, np.uint8)
    if not hasattr(value, "__dlpack__"):
        return np.asarray(value)
    # __array__ goes first, as DLPack cannot carry a lazy negation, or for some a read-only array.
    if not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    try:
        return np.asarray(value)
    except TypeError:
        with contextlib.suppress(Exception):
            return np.from_dlpack(value)
        raise


def _shared_view(value: Any) -> Array:
    if hasattr(value, "__dlpack__"):
        return np.from_dlpack(value)
    return np.asarray(value if hasattr(value, "__array_interface__") else memoryview(value))


def is_stand_in(value: object) -> bool:
    """Whether gpud.function gave it in place of an array. Reading its data would cost a trip."""
    return isinstance(value, np.ndarray) and not issubclass(type(value), np.ndarray)


def _convert(what: str, value: object, view: Callable[[Any], Array]) -> Array:
    if isinstance(value, np.ndarray):
        return value
    try:
        _check_device(what, value)
        return view(value)
    except InvalidError:
        raise
    except (ValueError, TypeError, BufferError, RuntimeError) as error:
        raise InvalidError(f"{what} is not an array that gpud can use: {error}") from error


def is_known(dtype: np.dtype[Any]) -> bool:
    return dtype in _DTYPES or is_bfloat16(dtype)


def _accepted_dtypes(caller: str, index: int) -> str:
    """Those of an input, if the caller is an operator of this process, or else all of gpud's."""
    from . import _gpud  # The extension imports this module as it loads.

    try:
        name, dtypes, *_ = _gpud.describe(caller, "local")[1][index]
    except (Error, IndexError):
        return ", ".join([*map(str, _DTYPES), "bfloat16"])
    return f"{', '.join(dtypes)} for {name}"


def checked_dtype(
    what: str, dtype: np.dtype[Any], rank: int, caller: str = "", index: int = 0
) -> np.dtype[Any]:
    """The dtype in native byte order."""
    dtype = dtype if dtype.isnative else dtype.newbyteorder()
    if not is_known(dtype):
        names = _accepted_dtypes(caller, index)
        raise InvalidError(f"{what} has dtype {dtype}; gpud never casts, and takes only {names}")
    if rank > MAX_RANK:
        raise InvalidError(f"{what} has rank {rank}; the most is {MAX_RANK}")
    return dtype


def input_array(caller: str, index: int, value: object) -> Array:
    """An input as an ndarray of any layout, over the same memory if there is any."""
    what = f"{caller}: input {index + 1}"
    if value is None:
        raise InvalidError(f"{what} is None; it must be an array")
    array = _convert(what, value, _view)
    checked_dtype(what, array.dtype, array.ndim, caller, index)
    return array


def any_array(what: str, value: object) -> Array:
    """Like input_array, but of any dtype, and never of a subclass such as a matrix."""
    array = _convert(what, value, _view)
    return array if is_stand_in(array) else np.asarray(array)


def output_array(what: str, value: object) -> Array:
    """A writable ndarray over the value's own memory."""
    array = _convert(what, value, _shared_view)
    if not array.flags.writeable:
        raise InvalidError(f"{what} is read-only; it must be writable")
    return array


def is_dense(array: Array) -> bool:
    return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


def _is_fortran_like(array: Array) -> bool:
    """Whether its strides grow from the first axis to the last, as in a crop of a NIfTI file."""
    steps = [abs(step) for step, n in zip(array.strides, array.shape, strict=True) if n > 1]
    return len(steps) > 1 and 0 < steps[0] < steps[-1] and steps == sorted(steps)


def _transpose_into(target: Array, source: Array) -> bool:
    """Whether it has copied a source in Fortran order to a target in C order."""
    from . import _gpud  # The extension imports this module as it loads.

    if not target.flags.c_contiguous or not _is_fortran_like(source) or target.itemsize > 8:
        return False
    bits = f"u{target.itemsize}"
    source = source.astype(target.dtype, order="F", copy=np.may_share_memory(target, source))
    return _gpud.transpose_into(target.view(bits), source.T.view(bits))


def copy_into(target: Array, source: Array) -> None:
    """target[...] = source, for arrays of one shape. It is faster between C and Fortran order."""
    is_large = target.size >= _LEAST_TRANSPOSED and type(target) is type(source) is np.ndarray
    if not is_large or not (_transpose_into(target, source) or _transpose_into(target.T, source.T)):
        np.copyto(target, source, casting="unsafe")


def dense(array: Array) -> Array:
    """The same values, aligned, in C order and native byte order; copied only if need be."""
    array = np.asarray(array)  # It may be a stand-in of gpud.function.
    if is_dense(array):
        return array
    copy = np.empty(array.shape, array.dtype.newbyteorder("="))
    copy_into(copy, array)
    return copy


def dense_array(caller: str, index: int, value: object) -> Array:
    return dense(input_array(caller, index, value))


def _show(value: object) -> str:
    try:
        return reprlib.repr(value)
    except ValueError:  # Python will not print an integer of thousands of digits.
        return "too long to print"


def _integer(value: Any) -> int:
    if isinstance(value, bool | np.bool_) or operator.index(value) not in _INT64:
        raise TypeError
    return operator.index(value)


def _plain(value: Any) -> bool | int | float | str | tuple[int, ...]:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, np.dtype | type):
        return np.dtype(value).name
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, str):
        return value
    if isinstance(value, numbers.Integral) and int(value) in _INT64:
        return operator.index(value)
    if isinstance(value, numbers.Real):
        return float(value)
    is_list = isinstance(value, Sequence | np.ndarray) and not isinstance(value, bytes | bytearray)
    if is_list and len(value) <= MAX_INTS:
        return tuple(map(_integer, value))
    raise TypeError


def plain_value(op: str, name: str, value: object) -> bool | int | float | str | tuple[int, ...]:
    """An attribute as a built-in value. An integer past 64 bits becomes a float."""
    try:
        return _plain(value)
    except (TypeError, ValueError, OverflowError):
        raise InvalidError(
            f"{op}: {name} is {_show(value)}; an attribute must be a bool, a real number, a name, "
            f"a dtype or a list of at most {MAX_INTS} 64-bit integers"
        ) from None


def seconds(timeout: object) -> float:
    """A timeout as the library takes it, where 0 is none."""
    if isinstance(timeout, numbers.Real) and not isinstance(timeout, bool):
        with contextlib.suppress(OverflowError):
            if (value := float(timeout)) > 0:
                return 0.0 if math.isinf(value) else value
    raise InvalidError(f"timeout is {_show(timeout)}; it must be seconds above 0, or None")
