"""What is going on around a call: tracing for XLA or tf.data, derivatives, or Keras's layers.

The public interfaces do not say, so the uses of TensorFlow's and Keras's internals are here. If a
release lacks one that only gives a hint, the answer is the cautious one. If it lacks one without
which a derivative could be wrong, the import fails.
"""

import sys
from collections.abc import Callable
from typing import Any

import tensorflow as tf

try:
    from tensorflow.python.eager.forwardprop_util import pack_tangents
    from tensorflow.python.eager.record import could_possibly_record
    from tensorflow.python.framework.ops import get_gradient_function
except ImportError as error:
    raise ImportError(
        f"this release of gpud does not work with TensorFlow {tf.__version__}: {error}"
    ) from None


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
        if not getattr(graph, "is_control_flow_graph", False):
            if not graph.name.startswith("Dataset_"):
                return False
            is_in_dataset = True
        graph = graph.outer_graph
    return is_in_dataset and tf.compat.v1.executing_eagerly_outside_functions()


def is_recording() -> bool:
    """Whether a GradientTape or a ForwardAccumulator is active."""
    return bool(could_possibly_record())


def is_plain() -> bool:
    """Whether only the values matter, so that NumPy may stand in for TensorFlow's slower ops."""
    return tf.executing_eagerly() and not is_recording()


def has_tangent(tensor: Any) -> bool:
    """Whether a ForwardAccumulator follows the tensor."""
    return is_recording() and bool(pack_tangents([tensor]).tangents)


def is_in_forward_mode() -> bool:
    """Whether a ForwardAccumulator is active. Each one has an entry in `indices`."""
    return is_recording() and bool(pack_tangents([tf.zeros([])]).indices)


def amend_gradients(op: Any, amend: Callable[[Any, list[Any]], list[Any]]) -> None:
    """When the graph is differentiated, the gradients of this node become amend(grad, gradients).

    Unlike tf.custom_gradient, this leaves nothing in an exported graph. Tapes do not see it.
    """
    rule = get_gradient_function(op)
    op._gradient_function = lambda node, grad: amend(grad, rule(node, grad))


def calling_layers() -> list[Any]:
    """The layers and models of Keras 3 whose calls are in progress in this thread."""
    state = sys.modules.get("keras.src.backend.common.global_state")
    scopes = getattr(state, "get_global_attribute", lambda name: None)("name_scope_stack")
    callers = (getattr(scope, "caller", None) for scope in scopes or ())
    return [caller for caller in callers if hasattr(caller, "supports_jit")]
