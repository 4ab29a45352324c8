"""Derivatives of the Fourier transforms and of sense.

A term exp(s i k x) has the derivative s i k exp(s i k x) in x. So a derivative in the points is the
same transform, with a factor before it and one after it for each coordinate.
"""

from collections.abc import Sequence
from typing import Any

import torch

from .calls import Call, Gradients, Rule, add, along, like, linear_tangent
from .tensors import Tensor


def _is_backward(call: Call) -> bool:
    return call.attrs.get("fft_direction") == "backward"


def _opposite(call: Call) -> dict[str, Any]:
    return {"fft_direction": "forward" if _is_backward(call) else "backward"}


def _unit(call: Call) -> complex:
    """The s i of the exponent."""
    return 1j if _is_backward(call) else -1j


def _grid_shape(grid: Tensor, points: Tensor) -> list[Any]:
    return list(grid.shape[-int(points.shape[-1]) :])


def _rates(call: Call, shape: Sequence[Any]) -> list[Tensor]:
    """For each axis of a grid, s i k."""
    dtype = call.inputs[1].dtype
    modes = [torch.arange(n, dtype=dtype, device="cpu") - n // 2 for n in shape]
    return [_unit(call) * along(k, axis, len(shape)) for axis, k in enumerate(modes)]


def _stack_products(pairs: Sequence[tuple[Tensor, Tensor]], points: Tensor) -> Tensor:
    """The gradient of the points, given Re(conj(a) b) as a pair for each coordinate."""
    return like(torch.stack([(a.conj() * b).real for a, b in pairs], -1), points)


# ---- On grids ----


def _fft(call: Call, grad: Tensor, needed: Sequence[bool]) -> Gradients:
    return [call.again(grad, **_opposite(call))]


def _dft(call: Call, grad: Tensor, needed: Sequence[bool]) -> Gradients:
    """The transform in the opposite direction, with the same scale. Half of a spectrum stands for
    all of it in c2r, so there most frequencies count twice, and in r2c once."""
    (x,) = call.inputs
    kind = call.attrs.get("kind", "c2c")
    norm = {"forward": "backward", "ortho": "ortho"}.get(call.attrs.get("norm", ""), "forward")
    adjoint = _opposite(call) | {"norm": norm}
    if kind == "c2c":
        return [like(call.again(grad, **adjoint), x)]
    axis, real = call.axes()[-1], x if kind == "r2c" else grad
    length = real.shape[axis]
    k = torch.arange(length // 2 + 1, device="cpu")
    counts = along(1 + ((k > 0) & (2 * k < length)).to(real.dtype), axis, x.ndim)
    if kind == "r2c":
        return [call.again(grad / counts, kind="c2r", length=length, **adjoint)]
    return [call.again(grad, kind="r2c", length=None, **adjoint) * counts]


# ---- Between a grid and points ----


def _interp(call: Call, grad: Tensor, needed: Sequence[bool]) -> Gradients:
    source, points = call.inputs
    shape = _grid_shape(source, points)
    return [like(call.run("spread", grad, points, grid_shape=shape, **call.only("tol")), source)]


def _spread(call: Call, grad: Tensor, needed: Sequence[bool]) -> Gradients:
    source, points = call.inputs
    return [like(call.run("interp", grad, points, **call.only("tol")), source)]


def _is_type_1(call: Call) -> bool:
    return call.attrs.get("transform_type") == "type_1"


def _nufft(call: Call, grad: Tensor, needed: Sequence[bool]) -> Gradients:
    source, points = call.inputs
    if needed[1]:
        both = call.run("nufft_grad", source.to(grad.dtype), points, grad, **call.attrs)
        return [like(both[0], source), both[1]]
    adjoint = _opposite(call) | call.only("tol")
    if not _is_type_1(call):
        adjoint |= {"transform_type": "type_1", "grid_shape": _grid_shape(source, points)}
    return [like(call.run("nufft", grad, points, **adjoint), source)]


def _nufft_factors(call: Call, change: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The factors before and after the transform, for a change of the points."""
    if _is_type_1(call):
        return list(zip(change.unbind(-1), _rates(call, call.attrs["grid_shape"]), strict=True))
    return list(zip(_rates(call, _grid_shape(*call.inputs)), change.unbind(-1), strict=True))


def _nufft_tangent(call: Call, index: int, change: Tensor) -> Tensor:
    if index == 0:
        return call.again(change)
    factors = _nufft_factors(call, change)
    return sum(after * call.again(before * call.inputs[0]) for before, after in factors)


def nufft_curvature(call: Call, grad: Tensor, index: int, change: Tensor) -> Gradients:
    source, points = call.inputs
    if index == 0:
        return [None, call.run("nufft_grad", change, points, grad, **call.attrs)[1]]
    for_source = for_points = None
    for before, after in _nufft_factors(call, change):
        both = call.run("nufft_grad", before * source, points, after.conj() * grad, **call.attrs)
        for_source = add(for_source, like(before.conj() * both[0], source))
        for_points = add(for_points, both[1])
    return [for_source, for_points]


def _nufft_type3(call: Call, grad: Tensor, needed: Sequence[bool]) -> Gradients:
    source, points, frequencies = call.inputs

    def adjoint(values: Tensor) -> Tensor:
        return call.again(values, frequencies, points, **_opposite(call))

    found = [like(adjoint(grad), source) if needed[0] else None, None, None]
    if needed[1]:
        pairs = [(adjoint(grad * k), _unit(call) * source) for k in frequencies.unbind(-1)]
        found[1] = _stack_products(pairs, points)
    if needed[2]:
        pairs = [(grad, _unit(call) * call.again(source * x)) for x in points.unbind(-1)]
        found[2] = _stack_products(pairs, frequencies)
    return found


def _nufft_type3_tangent(call: Call, index: int, change: Tensor) -> Tensor:
    if index == 0:
        return call.again(change)
    source, points, frequencies = call.with_input(index, change).inputs
    pairs = zip(points.unbind(-1), frequencies.unbind(-1), strict=True)
    return _unit(call) * sum(k * call.again(source * x) for x, k in pairs)


# ---- MRI ----


def _unweighted(call: Call, source: Tensor, mode: str) -> Call:
    return Call(call.operator, [source, *call.inputs[1:3]], call.attrs | {"mode": mode})


def _sense(call: Call, grad: Tensor, needed: Sequence[bool]) -> Gradients:
    """Each mode is a sum of terms Re(conj(y) W A x). The other gradients are those of its terms."""
    source, points, maps, *weights = call.inputs
    mode = call.attrs.get("mode", "forward")

    def encode(image: Tensor) -> Tensor:
        return _unweighted(call, image, "forward").again()

    found: list[Tensor | None] = [None] * 4
    if needed[0]:
        opposite = {"forward": "adjoint", "adjoint": "forward", "normal": "normal"}[mode]
        found[0] = call.again(grad, mode=opposite)
    if not any(needed[1:]):
        return found
    if mode == "normal":
        terms = [(source, encode(grad)), (grad, encode(source))]
    else:
        terms = [(source, grad) if mode == "forward" else (grad, source)]
    for x, y in terms if needed[1] or needed[2] else []:
        image = x.unsqueeze(-maps.ndim)
        views = Call(None, [maps * image, points], call.only("tol", "on", "timeout"))
        for_views, *for_points = _nufft(views, y * weights[0] if weights else y, needed)
        found[2] = add(found[2], like(image.conj() * for_views, maps))
        if for_points:
            found[1] = add(found[1], for_points[0])
    if weights and needed[3]:
        x, y = terms[0]
        found[3] = like(y.conj() * encode(x), weights[0])
    return found


def _sense_tangent(call: Call, index: int, change: Tensor) -> Tensor:
    source, _, maps, *_ = call.inputs
    mode = call.attrs.get("mode", "forward")
    if mode == "normal" and index in (1, 2):
        first = call._replace(attrs=call.attrs | {"mode": "forward"})
        second = _unweighted(call, first.again(), "adjoint")
        through_first = second.again(_sense_tangent(first, index, change))
        return through_first + _sense_tangent(second, index, change)
    if index != 1:
        return linear_tangent(call, index, change)
    pairs = zip(_rates(call, maps.shape[1:]), change.unbind(-1), strict=True)
    if mode == "forward":
        return sum(step * call.again(rate * source) for rate, step in pairs)
    return sum(-rate * call.again(step * source) for rate, step in pairs)


RULES = {
    "dft": Rule((0,), _dft, linear_tangent),
    "fft": Rule((0,), _fft, linear_tangent),
    "interp": Rule((0,), _interp, linear_tangent),
    "nufft": Rule((0, 1), _nufft, _nufft_tangent),
    "nufft_type3": Rule((0, 1, 2), _nufft_type3, _nufft_type3_tangent),
    "sense": Rule((0, 1, 2, 3), _sense, _sense_tangent),
    "spread": Rule((0,), _spread, linear_tangent),
}
