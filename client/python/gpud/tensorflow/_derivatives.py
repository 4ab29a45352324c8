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


def _through_slopes(data: Tensor, warp: Tensor, grad: Tensor, step: Tensor) -> list[Tensor]:
    """The gradients, for the first three, of grad times the resampler's slope along a step of warp.

    All but data are [B, points, ...]. The slope is a weighted sum of each point's four pixels.
    """
    count, height, width, channels = tf.unstack(tf.shape(data, tf.int64), 4)
    lengths = tf.cast(tf.stack([width, height]), warp.dtype)
    is_inside = tf.reduce_all((warp > -1) & (warp < lengths), -1, keepdims=True)
    warp, step = (tf.where(is_inside, x, tf.zeros_like(x)) for x in (warp, step))
    corners = tf.stop_gradient(tf.floor(warp))
    across, down = tf.split(warp - corners, 2, -1)
    step_x, step_y = tf.split(step, 2, -1)
    padded = tf.pad(data, [[0, 0], [1, 1], [1, 1], [0, 0]])
    pixel_count = count * (height + 2) * (width + 2)
    pixels = tf.reshape(padded, [pixel_count, channels])
    column, row = tf.unstack(tf.cast(corners, tf.int64) + 1, 2, -1)
    first = (tf.range(count)[:, None] * (height + 2) + row) * (width + 2) + column

    for_pixels, twist, slope = 0, 0, 0  # The twist is the derivative along both x and y.
    for y, sign_y, weight_y in ((0, -1, 1 - down), (1, 1, down)):
        for x, sign_x, weight_x in ((0, -1, 1 - across), (1, 1, across)):
            indices = first + y * (width + 2) + x
            weight = sign_x * step_x * weight_y + sign_y * step_y * weight_x
            values = tf.gather(pixels, indices)
            for_pixels += tf.math.unsorted_segment_sum(weight * grad, indices, pixel_count)
            twist += sign_x * sign_y * values
            slope += weight * values
    for_warp = tf.reduce_sum(twist * grad, -1, keepdims=True) * tf.concat([step_y, step_x], -1)
    return [tf.reshape(for_pixels, tf.shape(padded))[:, 1:-1, 1:-1], for_warp, slope]


@_bridge.gradient_of("resampler_grad")
def _resampler_grad(call: Call, u: Tensor, v: Tensor) -> Gradients:
    """A persistent tape asks for this of any nested tf.function, even for a first derivative."""
    data, warp, grad = call.inputs
    dtype = tf.float64 if data.dtype == tf.float64 else tf.float32
    points = [tf.shape(warp)[0], tf.reduce_prod(tf.shape(warp)[1:-1])]
    flat = [tf.reshape(tf.cast(x, dtype), [*points, tf.shape(x)[-1]]) for x in (warp, grad, v)]
    for_data, for_warp, for_grad = (
        tf.reshape(tf.cast(found, like.dtype), tf.shape(like))
        for found, like in zip(
            _through_slopes(tf.cast(data, dtype), *flat), call.inputs, strict=True
        )
    )
    # The product of u with the gradient for data is that of grad with resampler(u, warp).
    for_warp += _run_like("resampler_grad", [u, warp, grad], [data, warp], call)[1]
    for_grad += _run_like("resampler", [u, warp], [grad], call)[0]
    return {0: for_data, 1: for_warp, 2: for_grad}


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
