"""Refuses a forward-mode derivative that a graph lacks, which TensorFlow would take for 0.

From outside a tf.function, forward mode differentiates the function's gradients, and they are built
without knowing which inputs have a tangent. So only the running graph can tell.
"""

# TensorFlow is optional, so the checker takes its decorators for Any.
# mypy: disable-error-code=untyped-decorator

import math
from typing import Any

import tensorflow as tf

from ._bridge import Tensor


def missing_gradient(grad: Tensor, operand: Tensor, name: str) -> Tensor:
    """Zeros, in place of the operand's gradient. A tangent but 0 fails in a node of that name."""

    @tf.custom_gradient
    def zeros(grad: Tensor, shape: Tensor) -> Any:
        def backward(tangent: Tensor) -> list[Tensor | None]:
            moves = tf.reduce_any(tf.abs(tf.convert_to_tensor(tangent)) > 0)
            # Forward mode over a gradient calls this with dummy ones and drops the result. An
            # assertion would still run then, but a gather is pruned. XLA clamps its index to NaN.
            slope = tf.gather([0.0, math.nan], 2 * tf.cast(moves, tf.int32), name=name)
            return [tf.fill(tf.shape(grad), tf.cast(slope, grad.dtype)), None]

        return tf.zeros(shape, operand.dtype), backward

    return tf.ensure_shape(zeros(tf.convert_to_tensor(grad), tf.shape(operand)), operand.shape)
