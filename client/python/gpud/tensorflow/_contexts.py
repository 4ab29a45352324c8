"""What TensorFlow is doing around a call: tracing for XLA or tf.data, or recording derivatives.

Its public interface does not say, so every use of its internals is here.
"""

from typing import Any

import tensorflow as tf
from tensorflow.python.eager import forwardprop_util, record


def is_for_xla() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None


def is_never_exported() -> bool:
    """Whether the call is eager, or in a function of a tf.data pipeline that is built eagerly.

    A tf.function within such a function does not count, since others may reuse its trace.
    """
    if tf.executing_eagerly():
        return True
    graph, is_in_dataset = tf.compat.v1.get_default_graph(), False
    while isinstance(graph, tf.__internal__.FuncGraph):
        if not graph.is_control_flow_graph:
            if not graph.name.startswith("Dataset_"):
                return False
            is_in_dataset = True
        graph = graph.outer_graph
    return is_in_dataset and tf.compat.v1.executing_eagerly_outside_functions()


def is_recording() -> bool:
    """Whether a GradientTape or a ForwardAccumulator is active."""
    return bool(record.could_possibly_record())


def is_plain() -> bool:
    """Whether only the values matter, so that NumPy may stand in for TensorFlow's slower ops."""
    return tf.executing_eagerly() and not is_recording()


def has_tangent(tensor: Any) -> bool:
    """Whether a ForwardAccumulator follows the tensor."""
    return is_recording() and bool(forwardprop_util.pack_tangents([tensor]).tangents)
