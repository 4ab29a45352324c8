"""gpud.fftn and its relatives: the arguments of scipy.fft, brought to the dft operator."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

import numpy as np

from . import _convert, _gpud
from ._errors import InvalidError
from ._types import Array, Input, Place

_Integers: TypeAlias = SupportsIndex | Iterable[SupportsIndex] | None
_Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None

NORMS = (None, "backward", "ortho", "forward")


def _resized(x: Any, axes: Sequence[int], lengths: Sequence[int]) -> Any:
    """Cropped, or padded with zeros at the end."""
    shape = list(x.shape)
    for axis, length in zip(axes, lengths, strict=True):
        shape[axis] = length
    if any(map(operator.lt, shape, x.shape)):
        x = x[tuple(map(slice, shape))]
    if tuple(shape) != x.shape:
        x = np.pad(x, [(0, wanted - own) for wanted, own in zip(shape, x.shape, strict=True)])
    return x


def dft_arguments(
    x: Any, kind: str, axes: Sequence[int], lengths: Sequence[int]
) -> tuple[Any, dict[str, Any]]:
    """The input and the attributes with which dft transforms `lengths` values along `axes`. In a
    gpud.function, the cast and the padding are recorded too."""
    is_single = x.dtype.char in "efF"
    if kind == "c2r" or x.dtype.kind == "c":
        dtype = np.dtype(np.complex64 if is_single else np.complex128)
    else:
        dtype = np.dtype(np.float32 if is_single else np.float64)
    attrs: dict[str, Any] = {"axes": tuple(axes), "kind": kind}
    if kind == "c2r":
        attrs["length"] = lengths[-1]
        lengths = [*lengths[:-1], lengths[-1] // 2 + 1]
    return _resized(x if x.dtype == dtype else x.astype(dtype), axes, lengths), attrs


def _integers(caller: str, name: str, value: Any) -> list[int]:
    try:
        return [operator.index(item) for item in (value if np.iterable(value) else [value])]
    except TypeError:
        raise InvalidError(f"{caller}: {name} is {value!r}; it must hold integers") from None


def _axes_and_lengths(
    caller: str, shape: tuple[int, ...], s: _Integers, axes: _Integers
) -> tuple[list[int], list[int]]:
    rank = len(shape)
    lengths = None if s is None else _integers(caller, "s", s)
    if axes is not None:
        listed = _integers(caller, "axes", axes)
    elif lengths is not None and len(lengths) > rank:
        raise InvalidError(f"{caller}: s is {s}; x has only {rank} axes")
    else:
        listed = list(range(-(rank if lengths is None else len(lengths)), 0))
    if not all(-rank <= axis < rank for axis in listed):
        raise InvalidError(f"{caller}: axes is {axes}; x has only {rank} axes")
    listed = [axis % rank for axis in listed]
    if len(set(listed)) < len(listed):
        raise InvalidError(f"{caller}: axes is {axes}; all axes must be unique")
    if lengths is None or not listed:
        lengths = [-1] * len(listed)
    if len(lengths) != len(listed):
        raise InvalidError(f"{caller}: s is {s} and axes is {axes}; they must be equally long")
    lengths = [shape[axis] if n == -1 else n for axis, n in zip(listed, lengths, strict=True)]
    if any(length < 1 for length in lengths):
        raise InvalidError(f"{caller}: the lengths are {lengths}; each must be at least 1")
    return listed, lengths


def _array(caller: str, x: Any) -> Array:
    if isinstance(x, list | tuple):
        x = np.asarray(x)
    if isinstance(x, np.ndarray) and x.dtype == object:
        x = x.astype(np.float64)
    if isinstance(x, np.ndarray | np.generic) and x.dtype.char in "gG":
        double = "float64" if x.dtype.kind == "f" else "complex128"
        raise InvalidError(
            f"{caller}: x is {x.dtype}, and gpud has at most double precision; "
            f"pass x.astype(np.{double}), or use scipy.fft"
        )
    array = _convert.input_array(caller, 0, x)
    return array if _convert.is_stand_in(array) else np.asarray(array)


def _transform(
    caller: str,
    x: Input,
    s: _Integers,
    axes: _Integers,
    norm: _Norm,
    workers: int | None,
    plan: None,
    **options: Any,
) -> Array:
    kind = {"rfftn": "r2c", "irfftn": "c2r"}.get(caller, "c2c")
    if plan is not None:
        raise NotImplementedError(f"{caller}: plan must be None; gpud keeps its own plans")
    array = _array(caller, x)
    if kind == "r2c" and array.dtype.kind == "c":
        raise TypeError(f"{caller}: x is {array.dtype}; it must be real")
    listed, lengths = _axes_and_lengths(caller, array.shape, s, axes)
    if norm not in NORMS:
        raise InvalidError(f"{caller}: norm is {norm!r}; it must be one of {NORMS}")
    if workers == 0:
        raise InvalidError(f"{caller}: workers is 0; it must be None or another integer")
    if not listed:
        if kind == "c2c":
            return array
        raise InvalidError(f"{caller}: there are no axes; at least one must be transformed")
    if kind == "c2r" and s is None:
        lengths[-1] = max(1, 2 * (lengths[-1] - 1))
    array, attrs = dft_arguments(array, kind, listed, lengths)
    direction = "backward" if caller.startswith("i") else "forward"
    result: Array = _gpud.run(
        "gpud.dft", array, fft_direction=direction, norm=norm or "backward", **attrs, **options
    )
    return result


def fftn(
    x: Input,
    s: _Integers = None,
    axes: _Integers = None,
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: None = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The discrete Fourier transform over any axes, as scipy.fft.fftn gives it.

    `s` crops or pads the `axes`, which are all by default, or the last len(s). `norm` names the
    direction that is divided by the number of values. float16, float32 and complex64 give
    complex64, and other dtypes complex128. `x` is never overwritten, and GPUD_THREADS sets the
    threads, whatever `workers` is. `on` and `timeout` are as for gpud.run.
    """
    return _transform("fftn", x, s, axes, norm, workers, plan, on=on, timeout=timeout)


def ifftn(
    x: Input,
    s: _Integers = None,
    axes: _Integers = None,
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: None = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The inverse of fftn, as scipy.fft.ifftn gives it. The arguments are those of fftn."""
    return _transform("ifftn", x, s, axes, norm, workers, plan, on=on, timeout=timeout)


def rfftn(
    x: Input,
    s: _Integers = None,
    axes: _Integers = None,
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: None = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The transform of real values, as scipy.fft.rfftn gives it.

    The last of `axes` keeps only its n // 2 + 1 frequencies from 0 up. The arguments are those of
    fftn.
    """
    return _transform("rfftn", x, s, axes, norm, workers, plan, on=on, timeout=timeout)


def irfftn(
    x: Input,
    s: _Integers = None,
    axes: _Integers = None,
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: None = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The inverse of rfftn, as scipy.fft.irfftn gives it.

    `s` is the shape of the real result. Without it, m frequencies on the last of `axes` give
    2 (m - 1) values. The other arguments are those of fftn.
    """
    return _transform("irfftn", x, s, axes, norm, workers, plan, on=on, timeout=timeout)
