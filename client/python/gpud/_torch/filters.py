"""Derivatives of separable_filter, which works along one axis after another."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .calls import Call, Gradients, Rule, add, linear_tangent
from .tensors import Tensor


def _padded(x: Tensor, axis: int, before: int, after: int, value: float = 0) -> Tensor:
    return torch.nn.functional.pad(x, [0, 0] * (x.ndim - 1 - axis) + [before, after], value=value)


def _sources(length: Any, before: int, after: int, mode: str) -> Tensor:
    """The element that stands at each place of an extended axis. `length` means the constant."""
    places = torch.arange(-before, length + after, device="cpu")
    if mode.endswith("constant"):
        return torch.where((places < 0) | (places >= length), length, places)
    if mode == "nearest" or length <= 1:
        return places.clamp(max=length - 1).clamp(min=0)
    if mode.endswith("wrap"):
        return places % length
    period = 2 * length - 2 * (mode == "mirror")
    places = places % period
    return torch.where(places < length, places, period - int(mode == "reflect") - places)


def folded(extended: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    """The adjoint of extending an axis."""
    length = extended.shape[axis] - before - after
    if mode.endswith("constant") or length == 0:
        return extended.narrow(axis, before, length)
    zeros = extended.new_zeros(*extended.shape[:axis], length, *extended.shape[axis + 1 :])
    return zeros.index_add(axis, _sources(length, before, after, mode), extended)


class _Pass(NamedTuple):
    """The part of a separable_filter that works along one axis."""

    call: Call
    axis: int
    size: int
    origin: int
    start: int  # Of its weights.

    @property
    def margins(self) -> tuple[int, int]:
        before = self.size // 2 + self.origin
        return before, self.size - 1 - before

    @property
    def mode(self) -> str:
        return str(self.call.attrs.get("mode", "reflect"))

    def weights(self, of_all: Sequence[Tensor]) -> list[Tensor]:
        return [weights.narrow(0, self.start, self.size) for weights in of_all]

    def run(self, x: Tensor, of_all: Sequence[Tensor], **changes: Any) -> Tensor:
        attrs = {"axes": [self.axis], "sizes": [self.size], "origins": [self.origin]}
        return self.call.again(x, *self.weights(of_all), **attrs, **changes)

    def adjoint(self, grad: Tensor) -> Tensor:
        before, after = self.margins
        flipped = [weights.flip(0) for weights in self.weights(self.call.inputs[1:])]
        attrs = {"axes": [self.axis], "sizes": [self.size], "origins": [after - self.size // 2]}
        wide = _padded(grad, self.axis, before, after)
        spread = self.call.again(wide, *flipped, mode="constant", cval=None, **attrs)
        return folded(spread, self.axis, before, after, self.mode)

    def weights_gradient(self, x: Tensor, grad: Tensor) -> Tensor:
        length = x.shape[self.axis]
        with_constant = _padded(x.double(), self.axis, 0, 1, self.call.attrs.get("cval", 0))
        extended = with_constant.index_select(self.axis, _sources(length, *self.margins, self.mode))
        windows = (extended.narrow(self.axis, k, length) for k in range(self.size))
        return torch.stack([(window * grad).sum() for window in windows])


def _passes(call: Call) -> list[_Pass]:
    sizes, origins = ([int(n) for n in call.attrs.get(key) or [0]] for key in ("sizes", "origins"))
    return [
        _Pass(call, axis, sizes[k := i % len(sizes)], origins[i % len(origins)], sum(sizes[:k]))
        for i, axis in enumerate(call.axes())
    ]


def _separable_filter(call: Call, grad: Tensor, needed: Sequence[bool]) -> Gradients:
    x, *weights = call.inputs
    passes, for_weights = _passes(call), None
    stages = [x]  # The input of each pass.
    for step in passes[:-1] if any(needed[1:]) else []:
        stages.append(step.run(stages[-1], weights))
    for step in reversed(passes):
        if any(needed[1:]):
            part = step.weights_gradient(stages.pop(), grad)
            rest = weights[0].shape[0] - step.start - step.size
            for_weights = add(for_weights, _padded(part, 0, step.start, rest))
        grad = step.adjoint(grad)
    return [grad.to(x.dtype) if needed[0] else None, for_weights]


def _separable_filter_tangent(call: Call, index: int, change: Tensor) -> Tensor:
    if index == 0:
        return linear_tangent(call, index, change)
    (x, *weights), total = call.inputs, None
    for step in _passes(call):
        carried = None if total is None else step.run(total, weights, cval=None)
        total, x = add(carried, step.run(x, [change])), step.run(x, weights)
    return total


def _nonlinear_kind(call: Call) -> str | None:
    kind = call.attrs.get("kind")
    return f"kind {kind}" if kind in ("minimum", "maximum") else None


RULES = {
    "separable_filter": Rule((0, 1), _separable_filter, _separable_filter_tangent, _nonlinear_kind),
}
