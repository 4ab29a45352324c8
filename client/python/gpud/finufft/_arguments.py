"""Checks options and arrays. A mistake raises or warns with the class that FINUFFT uses for it."""

import sys
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _convert
from .._types import Array

_USED = {"modeord", "allow_tol_too_small", "spreadinterponly", "on", "timeout"}
# These only tune FINUFFT or make it talk. gpud makes such choices itself.
_TUNING = {
    "debug",
    "fftw",
    "maxbatchsize",
    "nthreads",
    "showwarn",
    "spread_debug",
    "spread_kerformula",
    "spread_max_sp_size",
    "spread_nthr_atomic",
    "spread_sort",
    "upsampfac",
}
_DEPRECATED = {"spread_kerevalmeth", "spread_kerpad", "spread_thread"}
_LOCKS = {"fftw_lock_data", "fftw_lock_fun", "fftw_unlock_fun"}


def _warn(message: str, category: type[Warning]) -> None:
    """Blames the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(f"finufft: {message}", category, stacklevel=level)


def check_options(options: Mapping[str, Any]) -> None:
    for name in options:
        if name in _LOCKS:
            raise TypeError(f"finufft: the option {name} cannot be set from Python")
        if name in _DEPRECATED:
            _warn(f"the option {name} is deprecated, and has no effect", DeprecationWarning)
        elif name not in _USED and name not in _TUNING:
            _warn(f"there is no option {name!r}, so it has no effect", Warning)
    if options.get("spreadinterponly"):
        raise NotImplementedError(
            "finufft: spreadinterponly must be 0, as its result depends on FINUFFT's own kernel; "
            "gpud.spread and gpud.interp do this with gpud's"
        )
    if (modeord := options.get("modeord", 0)) not in (0, 1):
        raise RuntimeError(f"finufft: modeord is {modeord!r}; it must be 0 or 1")
    if (upsampfac := options.get("upsampfac", 0)) != 0 and not upsampfac > 1:
        raise RuntimeError(f"finufft: upsampfac is {upsampfac}; it must be 0 or above 1")


def tolerance(eps: float, dtype: np.dtype[Any], may_be_too_small: bool) -> float:
    finest = float(np.finfo(dtype).eps)
    if eps >= finest:
        return float(eps)
    if may_be_too_small:
        return finest
    raise RuntimeError(
        f"finufft: eps tolerance too small: it is {eps}, and {dtype} resolves {finest:.3g}; "
        "allow_tol_too_small=1 asks for the best that it can give"
    )


def as_array(value: Any) -> Array:
    return value if isinstance(value, np.ndarray) else _convert.input_array("finufft", 0, value)


def _check_dtype(name: str, array: Array, dtype: np.dtype[Any]) -> None:
    if array.dtype != dtype:
        raise TypeError(f"finufft: {name} has dtype {array.dtype}; the plan takes only {dtype}")


def checked_input(name: str, value: Any, dtype: np.dtype[Any]) -> Array:
    array = as_array(value)
    _check_dtype(name, array, dtype)
    if not _convert.is_stand_in(array) and not array.flags.c_contiguous:
        _warn(f"{name} is not in C order, so it has to be copied", UserWarning)
    return array


def check_output(out: Array, dtype: np.dtype[Any]) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"finufft: out is a {type(out).__name__}; it must be a NumPy array")
    _check_dtype("out", out, dtype)
    if not _convert.is_stand_in(out) and not (out.flags.c_contiguous and out.flags.writeable):
        raise TypeError("finufft: out must be writable and in C order")


def check_shape(name: str, array: Array, n_trans: int, each: tuple[int, ...]) -> None:
    allowed = [each, (1, *each)] if n_trans == 1 else [(n_trans, *each)]
    if array.shape not in allowed:
        raise RuntimeError(
            f"finufft: {name} has shape {array.shape}; with n_trans = {n_trans} it must be "
            + " or ".join(map(str, allowed))
        )


def stacked(names: str, coordinates: tuple[Any, ...], dtype: np.dtype[Any]) -> Array:
    """One vector for each of the one-letter `names`, as the columns of a matrix."""
    columns: list[Array] = []
    for name, value in zip(names, coordinates, strict=False):
        if value is None:
            raise RuntimeError(f"finufft: {name} is missing; it must be a vector")
        column = checked_input(name, value, dtype)
        if column.ndim != 1:
            raise RuntimeError(f"finufft: {name} has shape {column.shape}; it must be a vector")
        if columns and len(column) != len(columns[0]):
            raise RuntimeError(
                f"finufft: {name} has {len(column)} values; it must have {len(columns[0])}, "
                f"as {names[0]} has"
            )
        columns.append(column)
    return np.stack(columns, axis=1)
