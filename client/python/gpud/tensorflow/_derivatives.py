"""The gradients of the operators that come with an operator for their gradient.

TensorFlow finds a forward-mode derivative by differentiating a gradient, so it needs the rules for
those operators too.
"""

from collections.abc import Callable

import tensorflow as tf

from . import _bridge
from ._bridge import Call, Gradients, Tensor


def _run_like(op: str, inputs: list[Tensor], like: list[Tensor], call: Call) -> list[Tensor]:
    """Runs an operator with the call's attributes. Its outputs have the layouts of `like`."""
    dtypes, shapes = [x.dtype for x in like], [x.shape for x in like]
    return list(_bridge.run(op, inputs, dtypes, shapes, **call.attrs))


@_bridge.gradient_of("resampler")
def _resampler(call: Call, grad: Tensor) -> Gradients:
    return dict(enumerate(_run_like("resampler_grad", [*call.inputs, grad], call.inputs, call)))


@_bridge.gradient_of("resampler_grad")
def _resampler_grad(call: Call, *_: Tensor) -> Gradients:
    raise NotImplementedError("gpud's resampler has no second derivative, and no forward mode")


@_bridge.gradient_of("correlation_cost")
def _correlation_cost(call: Call, grad: Tensor) -> Gradients:
    found = _run_like("correlation_cost_grad", [*call.inputs, grad], call.inputs, call)
    return dict(enumerate(found))


def _through_bilinear_gradient(
    function: Callable[[Tensor, Tensor], Tensor],
    gradient: Callable[[Tensor, Tensor, Tensor], list[Tensor]],
    inputs: list[Tensor],
    steps: tuple[Tensor, Tensor],
) -> list[Tensor]:
    """The gradients of gradient(a, b, grad), where function(a, b) is linear in a and in b.

    Its product with the steps (u, v) is that of grad with function(u, b) + function(a, v).
    """
    (a, b, grad), (u, v) = inputs, steps
    return [*gradient(u, v, grad), function(u, b) + function(a, v)]


@_bridge.gradient_of("correlation_cost_grad")
def _correlation_cost_grad(call: Call, u: Tensor, v: Tensor) -> Gradients:
    found = _through_bilinear_gradient(
        lambda *pair: _run_like("correlation_cost", list(pair), call.inputs[2:], call)[0],
        lambda *inputs: _run_like("correlation_cost_grad", list(inputs), call.inputs[:2], call),
        call.inputs,
        (u, v),
    )
    return dict(enumerate(found))


@_bridge.gradient_of("embedding_bag")
def _embedding_bag(call: Call, grad: Tensor) -> Gradients:
    indices, table, *given = call.inputs
    weights = given[0] if given else tf.ones_like(indices, table.dtype)
    found = _run_like("embedding_bag_grad", [indices, table, weights, grad], [table, weights], call)
    return dict(enumerate(found[: 1 + len(given)], 1))


@_bridge.gradient_of("embedding_bag_grad")
def _embedding_bag_grad(call: Call, u: Tensor, v: Tensor) -> Gradients:
    indices, *inputs = call.inputs

    def bag(table: Tensor, weights: Tensor) -> Tensor:
        sums = _bridge.run("embedding_bag", [indices, table, weights], table.dtype, inputs[2].shape)
        if call.attrs.get("combiner") != "mean":
            return sums
        return sums / tf.cast(tf.maximum(tf.shape(indices)[1], 1), sums.dtype)

    def gradient(*operands: Tensor) -> list[Tensor]:
        return _run_like("embedding_bag_grad", [indices, *operands], inputs[:2], call)

    return dict(enumerate(_through_bilinear_gradient(bag, gradient, inputs, (u, v)), 1))
