"""vmap: one call for the whole batch where an operator has axes for it, and otherwise a loop.

A rule gets a call whose mapped inputs have the batch in front, which inputs those are, and the
batch's size. It gives the outputs with the batch in front, or None if it does not apply.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .calls import Call
from .tensors import Tensor

_Rule = Callable[[Call, Sequence[bool], int], Any]


def _each(function: Callable[[Tensor], Tensor], outputs: Any) -> Any:
    if isinstance(outputs, torch.Tensor):
        return function(outputs)
    return type(outputs)(map(function, outputs))


def _all_mapped(call: Call, mapped: Sequence[bool], size: int) -> list[Tensor]:
    pairs = zip(call.inputs, mapped, strict=True)
    return [x if is_mapped else x.expand(size, *x.shape) for x, is_mapped in pairs]


def _leading_axes(call: Call, mapped: Sequence[bool], size: int) -> Any:
    return call.again(*_all_mapped(call, mapped, size))


def _first_axis(call: Call, mapped: Sequence[bool], size: int) -> Any:
    """The first axis of every input and output is a batch already."""
    inputs = _all_mapped(call, mapped, size)
    outputs = call.again(*(x.flatten(0, 1) for x in inputs))
    return _each(lambda y: y.unflatten(0, inputs[0].shape[:2]), outputs)


def _broadcast(call: Call, mapped: Sequence[bool], size: int) -> Any:
    """The non-uniform transforms broadcast the axes before those of one transform."""
    points = call.inputs[1]
    is_type_1 = call.attrs.get("transform_type") == "type_1"
    is_grid = not (is_type_1 or len(mapped) == 3 or "spread" in call.operator.name())
    own = [int(points.shape[-1]) if is_grid else 1, 2, 2]
    ranks = [
        x.ndim - is_mapped - n for x, is_mapped, n in zip(call.inputs, mapped, own, strict=False)
    ]
    aligned = [
        x[(slice(None), *[None] * (max(ranks) - rank))] if is_mapped else x
        for x, is_mapped, rank in zip(call.inputs, mapped, ranks, strict=True)
    ]
    return call.again(*aligned)


def _only_first_input(changes: Callable[[Call], dict[str, Any] | None]) -> _Rule:
    """`changes` gives the attributes that make the first axis a batch, or None if none do."""

    def rule(call: Call, mapped: Sequence[bool], size: int) -> Any:
        attrs = None if any(mapped[1:]) else changes(call)
        return None if attrs is None else call.again(**attrs)

    return rule


def _moved(axis: int) -> int:
    return axis + 1 if axis >= 0 else axis


def _move_axes(call: Call) -> dict[str, Any] | None:
    axes = call.attrs.get("axes") or range(call.inputs[0].ndim - 1)
    return {"axes": [_moved(axis) for axis in axes]} if axes else None


def _move_axis(call: Call) -> dict[str, Any]:
    argmax = {name: [_moved(a) for a in axes] for name, axes in call.only("argmax").items()}
    return argmax | {"axis": _moved(call.attrs.get("axis", 0))}


def _if_one_image(call: Call) -> dict[str, Any] | None:
    return {} if call.inputs[0].ndim == 4 and all(x.ndim == 1 for x in call.inputs[1:]) else None


_RULES: dict[str, _Rule] = {
    **dict.fromkeys(["adjust_hsv_in_yiq", "fft", "gelu", "gelu_grad"], _leading_axes),
    **dict.fromkeys(["correlation_cost", "correlation_cost_grad"], _first_axis),
    **dict.fromkeys(["resampler", "resampler_grad"], _first_axis),
    **dict.fromkeys(["interp", "nufft", "nufft_type3", "spread"], _broadcast),
    **dict.fromkeys(["dft", "separable_filter", "spline_filter"], _only_first_input(_move_axes)),
    **dict.fromkeys(["interpolate", "zoom"], _only_first_input(_move_axis)),
    **dict.fromkeys(["projective_transform", "resize"], _only_first_input(_if_one_image)),
    **dict.fromkeys(["sense", "sense_solve"], _only_first_input(lambda call: {})),
}


def _loop(call: Call, mapped: Sequence[bool], size: int) -> Any:
    pairs = list(zip(call.inputs, mapped, strict=True))
    if size == 0:
        sample = call.again(
            *(x.new_zeros(x.shape[1:]) if is_mapped else x for x, is_mapped in pairs)
        )
        return _each(lambda y: y[None][:0], sample)
    items = [call.again(*(x[i] if is_mapped else x for x, is_mapped in pairs)) for i in range(size)]
    if isinstance(items[0], torch.Tensor):
        return torch.stack(items)
    return type(items[0])(torch.stack(outputs) for outputs in zip(*items, strict=True))


def run(
    builtin: str | None,
    call: Call,
    dims: Sequence[int | None],
    size: int,
    check: Callable[[Call], object],
) -> Any:
    """The outputs, with the batch in front. `check` refuses an invalid call."""
    pairs = list(zip(call.inputs, dims, strict=False))
    mapped = [dim is not None for _, dim in pairs]
    call = call._replace(inputs=[x if dim is None else x.movedim(dim, 0) for x, dim in pairs])
    outputs = None
    if builtin in _RULES and size > 0:
        # With an axis too few, an item would otherwise take the batch for one of its own axes.
        check(call._replace(inputs=[x if dim is None else x.select(dim, 0) for x, dim in pairs]))
        outputs = _RULES[builtin](call, mapped, size)
    return _loop(call, mapped, size) if outputs is None else outputs
