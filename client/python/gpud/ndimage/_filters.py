"""The linear filters: correlation, Gaussians and means, over the operator separable_filter."""

from __future__ import annotations

import functools
import numbers
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _convert
from .._types import Array, Input, Place
from . import _arguments, _passes
from ._arguments import AxesLike, Output, OutputLike
from ._passes import Pass


def _output(output: OutputLike, x: Array, caller: str, is_complex: bool = False) -> Output:
    return Output(output, x.dtype, x.shape, caller, is_complex or x.dtype.kind == "c")


def _filter(
    x: Array, passes: Sequence[Pass], output: Output, cval: Any, caller: str, **where: Any
) -> Array:
    """Runs passes with real weights, or with none for a mean."""
    if not passes:
        return output.copy(x)
    if x.dtype.kind != "c":
        return _passes.run(x, passes, _passes.real(output, caller), cval, **where)
    part = Output(None, np.finfo(output.dtype).dtype, x.shape, caller)
    real = _passes.run(x.real, passes, part, np.real(cval), **where)
    imag = _passes.run(x.imag, passes, part, np.imag(cval), **where)
    return output.deliver(_arguments.joined(real, imag))


def _made_symmetric(weights: Array) -> Array:
    """SciPy takes weights that are symmetric or antisymmetric but for rounding to be exactly so."""
    half = len(weights) // 2
    if _convert.is_stand_in(weights) or len(weights) % 2 == 0:
        return weights
    if not 1e-4 < np.abs(weights).max() < 1e300:
        return weights
    for sign in (1, -1):
        exact = np.concatenate([weights[: half + 1], sign * weights[:half][::-1]])
        if np.abs(weights - exact).max() <= np.finfo(float).eps:
            return exact
    return weights


def _correlate(
    x: Array, weights: Array, along: Pass, output: Output, cval: Any, caller: str, **where: Any
) -> Array:
    """The sums of weights times x. Neither is conjugated."""

    def with_weights(real: Array) -> list[Pass]:
        return [along._replace(weights=_made_symmetric(real.astype(np.float64)))]

    if weights.dtype.kind != "c":
        return _filter(x, with_weights(weights), output, cval, caller, **where)
    part = Output(None, np.finfo(output.dtype).dtype, x.shape, caller)
    a, b = with_weights(weights.real), with_weights(weights.imag)
    real = _passes.run(x.real, a, part, np.real(cval), **where)
    imag = _passes.run(x.real, b, part, np.real(cval), **where)
    if x.dtype.kind == "c":
        real = real - _passes.run(x.imag, b, part, np.imag(cval), **where)
        imag = imag + _passes.run(x.imag, a, part, np.imag(cval), **where)
    return output.deliver(_arguments.joined(real, imag))


def _weights(weights: Input, x: Array, cval: Any, caller: str) -> Array:
    array = _arguments.small_array(weights, caller, "weights")
    if array.dtype.kind == "c" and x.dtype.kind != "c" and np.iscomplexobj(cval):
        raise ValueError(f"{caller}: cval is {cval}; it cannot be complex if the input is real")
    if array.ndim != 1 or not len(array):
        raise RuntimeError(
            f"{caller}: no filter weights given: weights has shape {array.shape}; it must have one "
            "axis, and elements"
        )
    return array


def correlate1d(
    input: Input,
    weights: Input,
    axis: int = -1,
    output: OutputLike = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
    *,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The sums of the weights times each window along an axis. Complex weights are conjugated."""
    name = "correlate1d"
    x = _arguments.input_array(input, name)
    taps = _weights(weights, x, cval, name)
    is_complex = taps.dtype.kind == "c"
    target = _output(output, x, name, is_complex)
    along = _passes.checked(name, "correlate", x, axis, len(taps), origin, mode)
    taps = np.conj(taps) if is_complex else taps
    return _correlate(x, taps, along, target, cval, name, on=on, timeout=timeout)


def convolve1d(
    input: Input,
    weights: Input,
    axis: int = -1,
    output: OutputLike = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
    *,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The convolution with the weights along an axis."""
    name = "convolve1d"
    x = _arguments.input_array(input, name)
    taps = _weights(weights, x, cval, name)
    target = _output(output, x, name, taps.dtype.kind == "c")
    along = _passes.checked(name, "correlate", x, axis, len(taps), origin, mode)
    # Reversing an even number of weights moves their centre by one.
    along = along._replace(origin=len(taps) % 2 - 1 - along.origin)
    return _correlate(x, taps[::-1], along, target, cval, name, on=on, timeout=timeout)


def _gaussian_weights(sigma: Any, order: int, radius: int) -> Array:
    """The weights that correlate with a Gaussian's derivative.

    Integer results depend on their last bits, so the roundings are those of SciPy's formula.
    """
    variance = sigma * sigma
    offsets = np.arange(radius, -radius - 1, -1)
    bell = np.exp(-0.5 / variance * offsets**2)
    bell = bell / bell.sum()
    if order == 0:
        return np.asarray(bell, np.float64)
    # Each derivative is a polynomial p times the bell, and the next has p' - p x / variance.
    powers = np.arange(order + 1)
    derive = np.zeros((order + 1, order + 1))
    derive[powers[:-1], powers[1:]] = powers[1:]
    derive[powers[1:], powers[:-1]] = 1 / -np.float64(variance)
    polynomial = np.eye(order + 1)[0]
    for _ in range(order):
        polynomial = derive.dot(polynomial)
    values = (offsets[::-1, None].astype(float) ** powers).dot(polynomial)[::-1]
    return _made_symmetric(values * bell)


# Making the weights takes longer than filtering a small image.
_cached_gaussian_weights = functools.lru_cache(32, typed=True)(_gaussian_weights)


def _gaussian_pass(
    caller: str, x: Array, axis: int, sigma: Any, order: Any, mode: str, truncate: Any, radius: Any
) -> Pass:
    if type(sigma) not in (float, int):
        sigma = np.asarray(_arguments.small_array(sigma, caller, "sigma"))[()]
    radius = int(truncate * float(sigma) + 0.5) if radius is None else radius
    if not isinstance(radius, numbers.Integral) or int(radius) < 0:
        raise ValueError(f"{caller}: radius is {radius!r}. Radius must be a nonnegative integer")
    if order < 0:
        raise ValueError(f"{caller}: order is {order}; order must be non-negative")
    along = _passes.checked(caller, "correlate", x, axis, 2 * int(radius) + 1, 0, mode)
    make = _cached_gaussian_weights if int(radius) < 1000 else _gaussian_weights
    return along._replace(weights=make(sigma, operator.index(order), int(radius)))


def gaussian_filter1d(
    input: Input,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: OutputLike = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The convolution along an axis with a Gaussian, or with its derivative of this order.

    The Gaussian ends after `radius` elements, or by default after `truncate` times sigma.
    """
    name = "gaussian_filter1d"
    x = _arguments.input_array(input, name)
    along = _gaussian_pass(name, x, axis, sigma, order, mode, truncate, radius)
    return _filter(x, [along], _output(output, x, name), cval, name, on=on, timeout=timeout)


def gaussian_filter(
    input: Input,
    sigma: float | Sequence[float] | Array,
    order: int | Sequence[int] = 0,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | Sequence[int | None] | None = None,
    axes: AxesLike = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """gaussian_filter1d along each of the axes in turn. An axis whose sigma is 0 is left alone."""
    name = "gaussian_filter"
    x = _arguments.input_array(input, name)
    target = _output(output, x, name)
    each = _passes.for_axes(name, x, axes, sigma=sigma, order=order, mode=mode, radius=radius)
    passes = [
        _gaussian_pass(name, x, axis, width, derivative, edges, truncate, reach)
        for axis, width, derivative, edges, reach in each
        if width > 1e-15
    ]
    return _filter(x, passes, target, cval, name, on=on, timeout=timeout)


def uniform_filter1d(
    input: Input,
    size: int,
    axis: int = -1,
    output: OutputLike = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
    *,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The mean of each window of `size` elements along an axis."""
    name = "uniform_filter1d"
    x = _arguments.input_array(input, name)
    along = _passes.checked(name, "mean", x, axis, size, origin, mode)
    return _filter(x, [along], _output(output, x, name), cval, name, on=on, timeout=timeout)


def uniform_filter(
    input: Input,
    size: int | Sequence[int] | Array = 3,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: complex = 0.0,
    origin: int | Sequence[int] = 0,
    *,
    axes: AxesLike = None,
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """The mean of each box, as uniform_filter1d along each of the axes in turn."""
    name = "uniform_filter"
    x = _arguments.input_array(input, name)
    target = _output(output, x, name)
    passes = _passes.for_box(name, "mean", x, axes, size, origin, mode)
    return _filter(x, passes, target, cval, name, on=on, timeout=timeout)
