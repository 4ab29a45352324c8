"""The gradients of an operator OP that has no rule of its own, but comes with an OP_grad."""

from collections.abc import Sequence
from typing import Any

import torch

from .._operators import _Schema
from .calls import Call, Gradients, Rule


def rule_from_schemas(forward: _Schema, backward: _Schema, grad_operator: Any) -> Rule | None:
    """None unless OP_grad follows the convention in docs/contributing/new-operator.md."""
    names, taken = ([operand.name for operand in schema.inputs] for schema in (forward, backward))
    grad_names = [name for name in taken if name not in names]
    gives = {f"grad_{name}": index for index, name in enumerate(names)}
    defaults = [{attr.name: attr.default for attr in s.attrs} for s in (forward, backward)]
    if (
        len(grad_names) != len(forward.outputs)
        or not set(names) < set(taken)
        or not set(backward.outputs) <= gives.keys()
        or defaults[0] != defaults[1]
    ):
        return None
    if set(by_output := [f"grad_{name}" for name in forward.outputs]) == set(grad_names):
        grad_names = by_output
    positions = tuple(gives[name] for name in backward.outputs)

    def gradients(call: Call, grads: Any, needed: Sequence[bool]) -> Gradients:
        grads = grads if len(forward.outputs) > 1 else [grads]
        if any(grad is None for grad in grads):
            outputs = zip(grads, call.again(), strict=True)
            grads = [torch.zeros_like(y) if grad is None else grad for grad, y in outputs]
        given = dict(
            [*zip(names, call.inputs, strict=False), *zip(grad_names, grads, strict=False)]
        )
        results = grad_operator(*map(given.get, taken), **call.attrs)
        results = [results] if isinstance(results, torch.Tensor) else results
        found = dict(zip(positions, results, strict=False))
        return [found.get(index) for index in range(len(call.inputs))]

    return Rule(positions, gradients, None)
