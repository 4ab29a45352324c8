"""adjust_hsv_in_yiq on float tensors, with gradients for the image and for the three values."""

import math
from typing import Any

import tensorflow as tf

from . import _bridge
from ._bridge import Call, Gradients, Tensor

_VALUES = ("delta_hue", "scale_saturation", "scale_value")


def adjust(image: Tensor, *values: Tensor) -> Tensor:
    """The values are the hue, the saturation and the value, as float64 scalars."""
    attrs = dict(zip(_VALUES, values, strict=True))
    return _bridge.run("adjust_hsv_in_yiq", [image], image.dtype, image.shape, **attrs)


def _matrix(*values: Any) -> Tensor:
    """What a row of RGB is multiplied by."""
    colours = tf.eye(3, batch_shape=[1], dtype=tf.float64)
    return adjust(colours, *(_bridge.cast(x, tf.float64) for x in values))[0]


@_bridge.gradient_of("adjust_hsv_in_yiq")
def _gradients(call: Call, grad: Tensor) -> Gradients:
    hue, saturation, value = (call.attrs[name] for name in _VALUES)
    found: Gradients = {}
    if call.needs(0):
        weights = tf.cast(_matrix(hue, saturation, value), grad.dtype)
        # Not tf.einsum, which gets this product wrong for float32 in TensorFlow 2.16.
        rows = tf.matmul(tf.reshape(grad, [-1, 3]), weights, transpose_b=True)
        found[0] = tf.reshape(rows, tf.shape(grad))
    if any(map(call.needs, _VALUES)):
        pixels = (tf.cast(tf.reshape(x, [-1, 3]), tf.float64) for x in (call.inputs[0], grad))
        moments = tf.matmul(*pixels, transpose_a=True)
        grey = _matrix(hue, 0, value)
        slopes = (
            _matrix(hue + math.pi / 2, saturation, value) - grey,
            _matrix(hue, 1, value) - grey,
            _matrix(hue, saturation, 1),
        )
        for name, slope in zip(_VALUES, slopes, strict=True):
            found[name] = tf.reduce_sum(moments * slope)
    return found
