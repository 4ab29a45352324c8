"""The arguments that scipy.ndimage's functions share, taken as SciPy takes them.

A bad argument raises the type of exception that SciPy raises for it. `caller` is the public
function's name, for messages. Nothing here reads the data of a stand-in of gpud.function.
"""

import operator
import warnings
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from .. import _convert, _gpud
from .._types import Array

DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
# What a caller may give as `output`, and as `axes`.
OutputLike: TypeAlias = Array | DTypeLike | None
AxesLike: TypeAlias = int | Iterable[int] | None

MODES = ("reflect", "constant", "nearest", "mirror", "wrap", "grid-constant", "grid-wrap")


def unsupported(caller: str, what: str) -> NotImplementedError:
    """The exception for something that SciPy takes. `what` names the argument and its value."""
    return NotImplementedError(f"{caller}: gpud does not support {what}")


def is_recorded(value: object) -> bool:
    """Whether gpud.function gave it, or something in it, in place of an array or a scalar."""
    if type(value) in (list, tuple):
        return any(map(is_recorded, value))  # type: ignore[call-overload]
    kinds = (np.ndarray, np.generic)
    return isinstance(value, kinds) and not issubclass(type(value), kinds)


def as_array(value: object, caller: str, name: str = "input") -> Array:
    """An array of any dtype and layout, in native byte order. A stand-in stays one."""
    array = _convert.any_array(f"{caller}: {name}", value)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def small_array(value: object, caller: str, name: str) -> Array:
    """Like as_array, for weights or a footprint, whose values help to choose a method. A stand-in
    stays one only if it has yet to be computed."""
    array = as_array(value, caller, name)
    stand_in: Any = array if _convert.is_stand_in(array) else None
    if stand_in is None or stand_in.storage.memory is None or stand_in.storage.is_pending:
        return array
    return np.array(stand_in.in_memory())


def checked_dtype(dtype: DType, caller: str, name: str) -> DType:
    """The dtype in native byte order, if SciPy computes with it. It has no float16."""
    if dtype.kind not in "biu" and dtype.char not in "fdFD":
        raise RuntimeError(
            f"{caller}: the data type of {name} is {dtype}, which is not supported; it must be "
            "bool, an integer, float32, float64, complex64 or complex128"
        )
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def input_array(value: object, caller: str, name: str = "input") -> Array:
    """Like as_array, for the dtypes that SciPy computes with.

    Operators take it in any layout: one that is not in C order is copied once, by gpud.run.
    """
    array = as_array(value, caller, name)
    checked_dtype(array.dtype, caller, name)
    return array


def checked_axis(axis: Any, rank: int, caller: str) -> int:
    """One axis, counted from the first."""
    index = operator.index(axis)
    if not -rank <= index < rank:
        raise getattr(np, "exceptions", np).AxisError(index, rank, caller)  # It moved in 1.25.
    return index % rank


def checked_axes(axes: Any, rank: int, caller: str) -> Shape:
    """The axes in the caller's order, each counted from the first. None stands for all."""
    if axes is None:
        return tuple(range(rank))
    if not np.isscalar(axes) and not isinstance(axes, Iterable):
        raise ValueError(f"{caller}: axes must be an integer, iterable of integers, or None")
    listed: Any = axes if np.iterable(axes) else [axes]
    given = tuple(map(operator.index, listed))
    for axis in given:
        if not -rank <= axis < rank:
            raise ValueError(f"{caller}: axis {axis} is out of range for an input of rank {rank}")
    found = tuple(axis % rank for axis in given)
    if len(set(found)) != len(found):
        raise ValueError(f"{caller}: axes is {given}; axes must be unique")
    return found


def per_axis(value: Any, count: int, caller: str, name: str) -> list[Any]:
    """A value for each of `count` axes, from one for all or from a sequence."""
    if _convert.is_stand_in(value):
        value = small_array(value, caller, name)[()]
    if isinstance(value, str) or not np.iterable(value):
        return [value] * count
    values = list(value)
    if len(values) != count:
        raise RuntimeError(
            f"{caller}: {name} has {len(values)} values; a sequence argument must have length "
            f"equal to input rank, or to that of axes: {count}"
        )
    return values


def checked_mode(mode: object, caller: str) -> str:
    """The mode's name in MODES, which is also its name for operators."""
    if isinstance(mode, str) and mode in (*MODES, "grid-mirror"):
        return "reflect" if mode == "grid-mirror" else str(mode)
    raise RuntimeError(
        f"{caller}: boundary mode not supported: {mode!r}; it must be one of {', '.join(MODES)} "
        "or grid-mirror"
    )


def truncated(values: Array, dtype: DType) -> Array:
    """Converts as SciPy's filters do: toward zero, and wrapping around past an integer's range."""
    if dtype.kind in "fc" or values.dtype == dtype:
        return values.astype(dtype, copy=False)
    with np.errstate(invalid="ignore"):
        if values.dtype.kind == "f" and dtype != np.uint64:
            values = values.astype(np.int64)
        return (values.astype(np.uint8) if dtype.kind == "b" else values).astype(dtype, copy=False)


def rounded(values: Array, dtype: DType) -> Array:
    """Converts as SciPy's interpolation does: halves away from zero, and saturating."""
    if dtype.kind not in "iu" or values.dtype == dtype:
        return truncated(values, dtype)
    limits = np.iinfo(dtype)
    wide = values.astype(np.float64, copy=False)
    # The greatest 64-bit integers are no float64, and would round up and out of range.
    most = float(limits.max) if dtype.itemsize < 8 else np.nextafter(float(limits.max), 0)
    with np.errstate(invalid="ignore"):
        return np.clip(wide + np.copysign(0.5, wide), float(limits.min), most).astype(dtype)


def joined(real: Array, imaginary: Array) -> Array:
    """The complex array with these parts. Arithmetic would let one part's NaN into the other."""
    whole = real.astype(np.promote_types(real.dtype, np.complex64))
    whole.imag[...] = imaginary
    return whole


class Output:
    """SciPy's `output` argument: None, a dtype, or an array to fill, which may overlap an input.

    `default` is the dtype that None stands for. `dtype` is what the result must have, in native
    byte order, and `array` is the caller's array, if there is one.
    """

    def __init__(
        self, output: Any, default: DType, shape: Shape, caller: str, is_complex: bool = False
    ) -> None:
        self.array: Array | None = None
        if output is None:
            dtype = np.promote_types(default, np.complex64) if is_complex else default
        elif isinstance(output, type | np.dtype):
            dtype = np.dtype(output)
            if is_complex and dtype.kind != "c":
                warnings.warn("promoting specified output dtype to complex", stacklevel=3)
                dtype = np.promote_types(dtype, np.complex64)
        elif isinstance(output, str):
            dtype = np.dtype(output)
            if dtype.kind not in "iufc":
                raise RuntimeError(f"{caller}: output is {output!r}; it must have numeric dtype")
        else:
            self.array = _array_to_fill(output, tuple(shape), caller)
            dtype = self.array.dtype
        if is_complex and dtype.kind != "c":
            raise RuntimeError(f"{caller}: output must have complex dtype, not {dtype}")
        self.dtype = checked_dtype(dtype, caller, "output")
        self._requested = dtype

    def deliver(self, result: Array) -> Array:
        """What the function returns, given a new array of `dtype` or one that astype converts."""
        if self.array is None:
            result = result if is_recorded(result) else _convert.dense(result)
            return result.astype(self._requested, order="C", copy=False)
        _convert.copy_into(self.array, result)
        return self.array

    def copy(self, x: Array) -> Array:
        """Delivers the input itself, for a call that changes nothing."""
        return self.deliver(x.astype(self.dtype))

    def run(self, op: str, /, *arrays: Any, **keywords: Any) -> Array:
        """Delivers the one result of an operator, which must have `dtype` and the output's shape.

        The operator writes straight into the caller's array where it can.
        """
        if self.array is None or self._requested != self.dtype:
            return self.deliver(_gpud.run(op, *arrays, **keywords))
        _gpud.run(op, *arrays, out=self.array, **keywords)
        return self.array


def _array_to_fill(output: object, shape: Shape, caller: str) -> Array:
    array = _convert.any_array(f"{caller}: output", output)
    if array.shape != shape:
        raise RuntimeError(f"{caller}: output shape not correct: {array.shape}; it must be {shape}")
    if not _convert.is_stand_in(array) and not array.flags.writeable:
        raise ValueError(f"{caller}: output array is read-only; it must be writable")
    return array
