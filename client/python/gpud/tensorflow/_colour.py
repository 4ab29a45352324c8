"""adjust_hsv_in_yiq on float tensors, with gradients for the image and for the three values."""

import math
from typing import Any

import tensorflow as tf

from .. import _gpud
from .._types import Array
from . import _bridge
from ._bridge import Tensor


def _forward(image: Array, hue: Array, saturation: Array, value: Array) -> Any:
    return _gpud.run(
        "adjust_hsv_in_yiq", image, delta_hue=hue, scale_saturation=saturation, scale_value=value
    )


def adjust(image: Tensor, hue: Tensor, saturation: Tensor, value: Tensor) -> Tensor:
    """The three values are float64 scalars."""

    def matrix(hue: Any, saturation: Any, value: Any) -> Tensor:
        """What a row of RGB is multiplied by."""
        values = (_bridge.cast(x, tf.float64) for x in (hue, saturation, value))
        return adjust(tf.eye(3, batch_shape=[1], dtype=tf.float64), *values)[0]

    def for_image(grad: Tensor) -> list[Tensor]:
        weights = tf.cast(matrix(hue, saturation, value), grad.dtype)
        return [tf.einsum("...o,io->...i", grad, weights)]

    def for_values(grad: Tensor) -> list[Tensor]:
        rows = (tf.cast(tf.reshape(x, [-1, 3]), tf.float64) for x in (image, grad))
        moments = tf.matmul(*rows, transpose_a=True)
        grey = matrix(hue, 0, value)
        slopes = (
            matrix(hue + math.pi / 2, saturation, value) - grey,
            matrix(hue, 1, value) - grey,
            matrix(hue, saturation, 1),
        )
        return [tf.reduce_sum(moments * slope) for slope in slopes]

    values = [hue, saturation, value]
    output = _bridge.call("adjust_hsv_in_yiq", _forward, [image, *values], image.dtype, image.shape)
    output = _bridge.with_gradient(output, values, for_values)
    return _bridge.with_gradient(output, [image], for_image)
