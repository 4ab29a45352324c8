"""gpud.image.dense_image_warp on tensors, with gradients that have gradients of their own."""

from collections.abc import Callable

import tensorflow as tf

from .. import _warps
from .._types import Array
from ..image import dense_image_warp
from . import _bridge
from ._bridge import Tensor


def _change(image: Tensor, flow: Tensor, step: Tensor) -> Tensor:
    """The derivative of the warp along a step of the flow, as differences of warps."""
    shape = tf.shape(image)
    flow = tf.broadcast_to(flow, tf.concat([shape[:3], [2]], 0))
    places = tf.cast(tf.meshgrid(tf.range(shape[1]), tf.range(shape[2]), indexing="ij"), flow.dtype)
    change = 0
    for axis in (0, 1):
        wanted = tf.stop_gradient(places[axis] - flow[..., axis])
        cell = tf.maximum(tf.minimum(tf.floor(wanted), tf.cast(shape[1 + axis] - 2, flow.dtype)), 0)
        near, far = (
            warp(image, tf.where([axis == 0, axis == 1], (places[axis] - side)[..., None], flow))
            for side in (cell, cell + 1)
        )
        has_slope = tf.cast((wanted > cell) & (wanted <= cell + 1), flow.dtype)
        change += (near - far) * tf.cast(has_slope * step[..., axis], image.dtype)[..., None]
    return change


def _gradients(image: Tensor, flow: Tensor, grad: Tensor) -> list[Tensor]:
    def compute(image: Array, flow: Array, grad: Array) -> tuple[Array, Array]:
        return _warps.Flow(image, flow).gradients(grad)

    # Distinct tensors, so that the tape below tells them apart even if the caller's are one.
    image, flow, grad = inputs = list(map(tf.identity, (image, flow, grad)))

    def rule_from(change: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        """A gradient's product with a step is grad's product with the change that it makes."""

        def rule(step: Tensor) -> Tensor:
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                product = grad * change(step)
            return tape.gradient(product, inputs)

        return rule

    for_image, for_flow = _bridge.call(
        "dense_image_warp", compute, inputs, [image.dtype, flow.dtype], [image.shape, flow.shape]
    )
    return [
        _bridge.with_gradient(for_image, inputs, rule_from(lambda step: warp(step, flow))),
        _bridge.with_gradient(for_flow, inputs, rule_from(lambda step: _change(image, flow, step))),
    ]


def warp(image: Tensor, flow: Tensor) -> Tensor:
    output = _bridge.call(
        "dense_image_warp", dense_image_warp, [image, flow], image.dtype, image.shape.with_rank(4)
    )
    return _bridge.with_gradient(output, [image, flow], lambda grad: _gradients(image, flow, grad))
