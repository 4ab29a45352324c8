"""Puts a call's outputs into autograd's graph, for the backward pass and for forward mode.

torch.library.register_autograd would not do, as it has no forward mode and drops tangents silently.
"""

# PyTorch is optional, so the checker takes its classes for Any.
# mypy: disable-error-code=misc

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from .calls import Call, Rule, add
from .tensors import Tensor

_library = torch.library.Library("gpud", "FRAGMENT")


def _refuse(grad: Tensor, x: Tensor, message: str) -> Tensor:
    raise NotImplementedError(message)


# torch.compile traces the backward pass even if it never runs, so the refusal must wait for it.
_library.define("_refuse(Tensor grad, Tensor x, str message) -> Tensor")
_library.impl("_refuse", _refuse, "CompositeExplicitAutograd")
torch.library.register_fake("gpud::_refuse", lambda grad, x, _: x.new_empty(x.shape), lib=_library)


class Derivatives(NamedTuple):
    op: str
    has_one_output: bool
    find_rule: Callable[[], Rule | None]

    def refusal(self, rule: Rule | None, call: Call, index: int, what: str) -> str | None:
        obstacle = rule and rule.obstacle(call)
        if rule and index in rule.inputs and not obstacle:
            return None
        op, is_adjoint, _ = self.op.partition("__adjoint")
        message = f"gpud's {op} has no {what} for input {index + (not is_adjoint)}"
        if rule is None and op.endswith("_grad"):
            return f"{message}, so {op.removesuffix('_grad')} has no second derivative"
        return f"{message} with {obstacle}" if obstacle else message


def _forward(ctx: Any, details: tuple[Derivatives, Call, Sequence[Tensor]], *inputs: Tensor) -> Any:
    ctx.derivatives, call, outputs = details
    ctx.operator, ctx.attrs = call.operator, call.attrs
    ctx.layouts = [(y.shape, y.dtype) for y in outputs]
    ctx.save_for_backward(*inputs)
    ctx.save_for_forward(*inputs)
    ctx.set_materialize_grads(False)
    return tuple(outputs)


def _backward(ctx: Any, *grads: Tensor | None) -> Any:
    derivatives, needed = ctx.derivatives, ctx.needs_input_grad[1:]
    given = [grad for grad in grads if grad is not None]
    found: list[Tensor | None] = [None] * len(needed)
    if not given:
        return None, *found
    call, rule = Call(ctx.operator, ctx.saved_tensors, ctx.attrs), derivatives.find_rule()
    for index, x in enumerate(call.inputs):
        if needed[index] and (message := derivatives.refusal(rule, call, index, "gradient")):
            found[index] = torch.ops.gpud._refuse.default(given[0], x, message)
    needed = [is_needed and x is None for is_needed, x in zip(needed, found, strict=True)]
    if any(needed):
        gradients = rule.gradients(call, grads[0] if derivatives.has_one_output else grads, needed)
        for index, (is_needed, gradient) in enumerate(zip(needed, gradients, strict=False)):
            if is_needed:
                found[index] = gradient
    return None, *found


def _jvp(ctx: Any, _: None, *changes: Tensor | None) -> Any:
    derivatives = ctx.derivatives
    rule, totals = derivatives.find_rule(), [None] * len(ctx.layouts)
    # PyTorch turns forward mode off here, which would make a jvp of this jvp zero.
    with forward_ad._set_fwd_grad_enabled(True):
        primals = [forward_ad.unpack_dual(x, level=0).primal for x in ctx.saved_tensors]
        call = Call(ctx.operator, primals, ctx.attrs)
        for index, change in enumerate(changes):
            if change is None:
                continue
            usable = rule if rule and rule.tangent else None
            if message := derivatives.refusal(usable, call, index, "forward-mode derivative"):
                raise NotImplementedError(message)
            terms = rule.tangent(call, index, change)
            totals = list(map(add, totals, [terms] if derivatives.has_one_output else terms))
        return tuple(
            torch.zeros(shape, dtype=dtype, device="cpu") if total is None else total
            for total, (shape, dtype) in zip(totals, ctx.layouts, strict=True)
        )


class GpudOperator(torch.autograd.Function):
    forward = staticmethod(_forward)
    backward = staticmethod(_backward)
    jvp = staticmethod(_jvp)


class GpudOperatorInTransform(_SingleLevelFunction):
    """For one level of torch.func, whose dispatcher has already seen to the others."""

    forward = staticmethod(_forward)
    backward = staticmethod(_backward)
    jvp = staticmethod(_jvp)


def record(derivatives: Derivatives, call: Call, outputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """The same outputs, which must have been computed without autograd."""
    for output in outputs:
        if output.is_floating_point() or output.is_complex():
            break
    else:
        return outputs
    details = derivatives, call, outputs
    if torch._C._are_functorch_transforms_active():
        with enable_single_level_autograd_function():
            recorded = GpudOperatorInTransform.apply(details, *call.inputs)
    else:
        recorded = GpudOperator.apply(details, *call.inputs)
    return tuple(recorded)
