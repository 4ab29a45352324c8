"""The rule of differentiation for each built-in operator that has one."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import filters, fourier
from .adjoints import ADJOINTS
from .calls import Call, Gradients, Rule, add, like, linear_tangent
from .tensors import Tensor, widened

# curvature(call, grad, index, change) gives the change of the gradients for a change of an input.
_Curvature = Callable[[Call, Tensor, int, Tensor], Gradients]


def _by_operator(op: str) -> Callable[[Call, Tensor, Sequence[bool]], Gradients]:
    return lambda call, grad, needed: call.run(op, *call.inputs, grad, **call.attrs)


# ---- gelu and adjust_hsv_in_yiq ----


def _gelu(call: Call, grad: Tensor, needed: Sequence[bool]) -> Gradients:
    return [call.run("gelu_grad", grad, *call.inputs, **call.attrs)]


def _gelu_tangent(call: Call, index: int, change: Tensor) -> Tensor:
    return _gelu(call, change, [True])[0]


def _gelu_curvature(call: Call, grad: Tensor, index: int, change: Tensor) -> Gradients:
    x = widened(call.inputs[0]).clamp(-40, 40)  # Beyond that it is 0, and powers could overflow.
    if call.attrs.get("approximate", True):
        linear = 2 * math.sqrt(2 / math.pi)
        cubic = 0.044715 * linear
        u, slope = linear * x + cubic * x**3, linear + 3 * cubic * x**2
        rest = 2 * slope + 6 * cubic * x**2 - x * slope**2 * torch.tanh(u / 2)
        second = torch.sigmoid(u) * torch.sigmoid(-u) * rest
    else:
        second = (2 - x**2) * torch.exp(-(x**2) / 2) / math.sqrt(2 * math.pi)
    return [(second * grad * change).to(grad.dtype)]


def _adjust_hsv_in_yiq(call: Call, grad: Tensor, needed: Sequence[bool]) -> Gradients:
    wide = widened(grad)
    basis = torch.eye(3, dtype=torch.float64, device="cpu")[None]
    columns = call.again(basis, on="local")[0].to(wide.dtype).unbind(1)
    total: Tensor = sum(wide[..., i, None] * column for i, column in enumerate(columns))
    return [total.to(grad.dtype)]


# ---- Operators that are linear in each of two inputs ----


def _embedding_bag(call: Call, grad: Tensor, needed: Sequence[bool]) -> Gradients:
    indices, params, *given = call.inputs
    weights = given[0] if given else params.new_ones(indices.shape)
    return [None, *call.run("embedding_bag_grad", indices, params, weights, grad, **call.attrs)]


def _embedding_bag_tangent(call: Call, index: int, change: Tensor) -> Tensor:
    if len(call.inputs) == 2 or call.attrs.get("combiner") != "mean":
        return linear_tangent(call, index, change)
    # Only embedding_bag_grad takes weights for a mean.
    sums = call.with_input(index, change).again(combiner=None)
    return sums / torch.sym_max(call.inputs[0].shape[1], 1)


def _bilinear_curvature(op: str) -> _Curvature:
    """Each gradient is linear in the other input, and does not depend on its own."""

    def curvature(call: Call, grad: Tensor, index: int, change: Tensor) -> Gradients:
        found = _RULES[op].gradients(call.with_input(index, change), grad, [])
        return [None if i == index else gradient for i, gradient in enumerate(found)]

    return curvature


# ---- resampler ----


def _cell_sides(call: Call, change: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Within a cell, the slope along an axis is the difference between the cell's two sides.

    For each side this gives the points on it, the factor for their values, and a mask of the
    coordinate that stays as it was.
    """
    data, warp = call.inputs[0], widened(call.inputs[1])
    height, width = data.shape[2:] if call.channels_first else data.shape[1:3]
    x, y = warp.unbind(-1)
    is_inside = (x > -1) & (x < width) & (y > -1) & (y < height)
    sides = []
    for axis in range(2):
        stays = torch.arange(2, device="cpu") != axis
        step = torch.where(is_inside, widened(change)[..., axis], 0)
        step = step.unsqueeze(1 if call.channels_first else -1)
        for offset, factor in [(0, -step), (1, step)]:
            sides.append((torch.where(stays, warp, warp.floor() + offset), factor, stays))
    return sides


def _resampler_tangent(call: Call, index: int, change: Tensor) -> Tensor:
    if index == 0:
        return call.again(change)
    data = widened(call.inputs[0])
    total: Tensor = sum(
        factor * call.again(data, at) for at, factor, _ in _cell_sides(call, change)
    )
    return total.to(change.dtype)


def _resampler_curvature(call: Call, grad: Tensor, index: int, change: Tensor) -> Gradients:
    data, warp = call.inputs
    if index == 0:
        return [None, call.run("resampler_grad", change, warp, grad, **call.attrs)[1]]
    for_data = for_warp = None
    for at, factor, stays in _cell_sides(call, change):
        both = call.run("resampler_grad", widened(data), at, factor * grad, **call.attrs)
        for_data, for_warp = add(for_data, both[0]), add(for_warp, both[1] * stays)
    return [like(for_data, data), like(for_warp, warp)]


# ---- Operators that compute gradients ----


def _of_grad_operator(op: str, curvature: _Curvature, grad_comes_first: bool = False) -> Rule:
    """OP_grad is J(x)^T grad, where J is OP's Jacobian. It is linear in grad, with the adjoint J.
    Its Jacobian in x is a Hessian, and so is its own adjoint."""
    rule = _RULES[op]
    shift = int(grad_comes_first)
    place = 0 if grad_comes_first else rule.inputs[-1] + 1  # Of grad among the inputs.

    def split(call: Call) -> tuple[Call, Tensor]:
        inputs = [x for i, x in enumerate(call.inputs) if i != place]
        return Call(getattr(torch.ops.gpud, op).default, inputs, call.attrs), call.inputs[place]

    def gradients(call: Call, grads: Any, needed: Sequence[bool]) -> Gradients:
        assert rule.tangent
        forward, grad = split(call)
        found: list[Tensor | None] = [None] * len(call.inputs)
        changes = grads if len(rule.inputs) > 1 else [grads]
        for index, change in zip(rule.inputs, changes, strict=True):
            if change is not None and needed[place]:
                found[place] = add(found[place], rule.tangent(forward, index, change))
            if change is not None and any(needed[i + shift] for i in rule.inputs):
                for i, term in enumerate(curvature(forward, grad, index, change), shift):
                    found[i] = add(found[i], term)
        return found

    def tangent(call: Call, index: int, change: Tensor) -> Any:
        if index == place:
            return linear_tangent(call, index, change)
        found = curvature(*split(call), index - shift, change)
        return [found[i] for i in rule.inputs] if len(rule.inputs) > 1 else found[0]

    return Rule((place, *(i + shift for i in rule.inputs)), gradients, tangent)


def _by_adjoint(op: str) -> Rule:
    def gradients(call: Call, grad: Tensor, needed: Sequence[bool]) -> Gradients:
        return [
            call.run(
                f"{op}__adjoint", grad, call.inputs[0].detach(), *call.inputs[1:], **call.attrs
            )
        ]

    def obstacle(call: Call) -> str | None:
        return "label" if call.attrs.get("label") else None

    return Rule((0,), gradients, linear_tangent, obstacle)


def _of_adjoint(op: str) -> Rule:
    def gradients(call: Call, grad: Tensor, needed: Sequence[bool]) -> Gradients:
        forward = Call(getattr(torch.ops.gpud, op).default, call.inputs[1:], call.attrs)
        return [linear_tangent(forward, 0, grad)]

    return Rule((0,), gradients, linear_tangent)


_RULES = {
    **filters.RULES,
    **fourier.RULES,
    **{op: _by_adjoint(op) for op in ADJOINTS},
    **{f"{op}__adjoint": _of_adjoint(op) for op in ADJOINTS},
    "adjust_hsv_in_yiq": Rule((0,), _adjust_hsv_in_yiq, linear_tangent),
    "correlation_cost": Rule((0, 1), _by_operator("correlation_cost_grad"), linear_tangent),
    "embedding_bag": Rule((1, 2), _embedding_bag, _embedding_bag_tangent),
    "gelu": Rule((0,), _gelu, _gelu_tangent),
    "resampler": Rule((0, 1), _by_operator("resampler_grad"), _resampler_tangent),
}
_RULES |= {
    **{
        f"{op}_grad": _of_grad_operator(op, _bilinear_curvature(op))
        for op in ("correlation_cost", "embedding_bag")
    },
    "gelu_grad": _of_grad_operator("gelu", _gelu_curvature, grad_comes_first=True),
    "nufft_grad": _of_grad_operator("nufft", fourier.nufft_curvature),
    "resampler_grad": _of_grad_operator("resampler", _resampler_curvature),
}


def builtin_rule(op: str) -> Rule | None:
    return _RULES.get(op)
