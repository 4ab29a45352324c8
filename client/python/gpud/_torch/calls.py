"""A call of a registered operator, and the form of the rules that differentiate one."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch

from .tensors import Tensor

OPTIONS = ("on", "timeout")


class Call(NamedTuple):
    """Rules call operators through PyTorch, so what they compute can be differentiated again,
    mapped and traced."""

    operator: Any  # Such as torch.ops.gpud.gelu.default.
    inputs: Sequence[Tensor]  # Without the optional ones that are left out.
    attrs: dict[str, Any]  # Those that were given, with `on` and `timeout`.

    def again(self, *inputs: Tensor, **changes: Any) -> Any:
        """Calls the operator with other first inputs or other attributes."""
        return self.operator(*inputs, *self.inputs[len(inputs) :], **(self.attrs | changes))

    def run(self, op: str, /, *inputs: Tensor, **attrs: Any) -> Any:
        """Calls a built-in operator, with the same `on` and `timeout`."""
        return getattr(torch.ops.gpud, op).default(*inputs, **(self.only(*OPTIONS) | attrs))

    def only(self, *names: str) -> dict[str, Any]:
        return {name: self.attrs[name] for name in names if name in self.attrs}

    def with_input(self, index: int, value: Tensor) -> "Call":
        return self._replace(inputs=[*self.inputs[:index], value, *self.inputs[index + 1 :]])

    def axes(self) -> list[int]:
        """The attribute `axes` of the first input, counted from 0. The default is all of them."""
        rank = self.inputs[0].ndim
        return [int(axis) % rank for axis in self.attrs.get("axes") or range(rank)]

    @property
    def channels_first(self) -> bool:
        return self.attrs.get("data_format") == "channels_first"


Gradients: TypeAlias = Sequence[Tensor | None]


class Rule(NamedTuple):
    """The derivatives of an operator. One with several outputs has a sequence for `grad`, with None
    for zeros, and its `tangent` gives one."""

    # The positions of the inputs that have derivatives.
    inputs: tuple[int, ...]
    # gradients(call, grad, needed) gives those of Re sum(conj(grad) * output), by input. It may
    # leave out the last ones if they are not needed.
    gradients: Callable[[Call, Any, Sequence[bool]], Gradients]
    # tangent(call, index, change) gives the output's change for a change of that input.
    tangent: Callable[[Call, int, Tensor], Any] | None
    # Names the attribute for which this call has no derivatives, if there is one.
    obstacle: Callable[[Call], str | None] = lambda call: None


def linear_tangent(call: Call, index: int, change: Tensor) -> Any:
    """For an input in which the operator is linear, but for a constant beyond the edges."""
    constants = dict.fromkeys(call.only("cval", "fill_value"))
    return call.with_input(index, change).again(**constants)


def like(gradient: Tensor, x: Tensor) -> Tensor:
    """Undoes broadcasting and promotion."""
    gradient = gradient.sum_to_size(x.shape)
    return (gradient if x.is_complex() else torch.real(gradient)).to(x.dtype)


def add(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    return second if first is None else first if second is None else first + second


def along(values: Tensor, axis: int, rank: int) -> Tensor:
    """A vector that broadcasts along an axis of a tensor of that rank."""
    return values[(slice(None), *[None] * (rank - 1 - axis))]
