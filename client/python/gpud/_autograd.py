"""Any operator as a function of PyTorch's autograd."""

# PyTorch is optional, so the checker takes its classes for Any.
# mypy: disable-error-code=misc

import copy
from typing import Any

import numpy as np
import torch

from . import _bfloat16, _convert, _gpud, _gradients
from ._errors import InvalidError
from ._job import given_inputs
from ._types import Array, Input, Place


class _Call:
    """Autograd looks inside tuples and dicts for tensors, but leaves an object like this alone."""

    def __init__(self, op: str, keywords: dict[str, Any]) -> None:
        self.op = op
        self.keywords = keywords


def _array(op: str, index: int, value: Any) -> Array:
    if isinstance(value, torch.Tensor):
        if value.device.type != "cpu":
            raise InvalidError(
                f"{op}: input {index + 1} is on {value.device}; gpud takes CPU tensors only, so "
                "call .cpu() first"
            )
        value = value.detach().resolve_conj().resolve_neg()
        if value.dtype == torch.bfloat16 and value.layout == torch.strided:
            value = value.view(torch.int16).numpy().view(_bfloat16.dtype())
    return _convert.input_array(op, index, value)


def _tensor(array: Array) -> Any:
    array = np.asarray(array)  # It may be a stand-in of gpud.function.
    if _bfloat16.is_bfloat16(array.dtype):
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


class _Operator(torch.autograd.Function):
    @staticmethod
    def forward(call: _Call, *inputs: Any) -> Any:
        arrays = [_array(call.op, index, value) for index, value in enumerate(inputs)]
        outputs = _gpud.run(call.op, *arrays, **call.keywords)
        if isinstance(outputs, tuple):
            return tuple(map(_tensor, outputs))
        return _tensor(outputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.call, *operands = inputs
        ctx.arrays = {i: x for i, x in enumerate(operands) if not isinstance(x, torch.Tensor)}
        ctx.save_for_backward(*(None if i in ctx.arrays else x for i, x in enumerate(operands)))

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        operands = [ctx.arrays.get(index, x) for index, x in enumerate(ctx.saved_tensors)]
        return None, *_Gradient.apply(ctx.call, ctx.needs_input_grad[1:], grads[0], *operands)


class _Gradient(torch.autograd.Function):
    """A node of its own, so that a second derivative is an error rather than a missing term."""

    @staticmethod
    def forward(call: _Call, needed: tuple[bool, ...], grad: Any, *inputs: Any) -> Any:
        *arrays, incoming = [_array(call.op, *item) for item in enumerate([*inputs, grad])]
        found = _gradients.gradients(call.op, arrays, incoming, call.keywords, needed)
        return tuple(None if x is None else _tensor(x) for x in found)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.op = inputs[0].op

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise NotImplementedError(f"gpud's {ctx.op} has no second derivative")


def run(
    op: str,
    /,
    *tensors: Input | None,
    on: Place = None,
    timeout: float | None = None,
    **attrs: object,
) -> Any:
    """gpud.run for CPU tensors. Gradients are computed with the same `on` and `timeout`.

    An input may also be anything else that gpud.run takes, such as a gpud.constant.
    """
    if "out" in attrs:
        raise InvalidError(f"{op}: gpud.torch takes no out; pass the tensors to gpud.run instead")
    keywords = {name: copy.copy(value) for name, value in attrs.items()}
    call = _Call(op, keywords | {"on": on, "timeout": timeout})
    apply = _Operator.apply
    if torch.compiler.is_compiling():
        if hasattr(torch.compiler, "is_exporting") and torch.compiler.is_exporting():
            raise NotImplementedError(f"gpud's {op} cannot be exported: it runs outside PyTorch")
        apply = torch.compiler.disable(apply)
    return apply(call, *given_inputs(tensors))


run.__module__ = "gpud.torch"
