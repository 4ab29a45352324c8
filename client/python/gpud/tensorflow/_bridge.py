"""Calls a function of NumPy arrays on tensors, eagerly or from a graph, without copying them."""

# TensorFlow is optional, so the checker takes its classes and decorators for Any.
# mypy: disable-error-code="misc, untyped-decorator"

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FrameType
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from .. import _errors, _gpud, _gradients
from .._types import Array

Tensor: TypeAlias = Any
# In a graph: the static shape of every output, or a function that works it out.
Shape: TypeAlias = Any

_ALIGNMENT = 64  # TensorFlow's kernels abort on less.


# What an eager call raises, so that handlers for gpud's errors and for TensorFlow's both catch it.
class InvalidError(tf.errors.InvalidArgumentError, _errors.InvalidError): ...


class UnavailableError(tf.errors.UnavailableError, _errors.UnavailableError): ...


class BusyError(tf.errors.UnavailableError, _errors.BusyError): ...


class TooLargeError(tf.errors.ResourceExhaustedError, _errors.TooLargeError): ...


class OutOfMemoryError(tf.errors.ResourceExhaustedError, _errors.OutOfMemoryError): ...


class DeadlineError(tf.errors.DeadlineExceededError, _errors.DeadlineError): ...


class Error(tf.errors.InternalError, _errors.Error): ...


_TF_ERRORS = {
    error_type.__bases__[1]: error_type
    for error_type in (
        InvalidError,
        UnavailableError,
        BusyError,
        TooLargeError,
        OutOfMemoryError,
        DeadlineError,
    )
}


def _tensor_over(array: Array) -> Tensor:
    if array.size and array.flags.c_contiguous and array.ctypes.data % _ALIGNMENT == 0:
        return tf.experimental.dlpack.from_dlpack(array.__dlpack__())
    return tf.convert_to_tensor(array)


def _keep_callers_from_xla() -> None:
    """Keras compiles a model with XLA unless a layer objects, and users' layers do not know to."""
    layer_class = tf.keras.layers.Layer
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code.co_name in ("call", "__call__"):
            caller = frame.f_locals.get("self")
            if isinstance(caller, layer_class) and getattr(caller, "supports_jit", False):
                caller.supports_jit = False
        frame = frame.f_back


def _not_exportable(name: str) -> str:
    return (
        f"gpud's {name} runs outside TensorFlow, so it cannot be exported. Save the model in the "
        ".keras format, or export the parts around it; see gpud's docs/migrating.md"
    )


def _keep_graph_in_process(name: str) -> None:
    if tf.__internal__.get_enclosing_xla_context() is not None:
        raise NotImplementedError(
            f"gpud's {name} runs outside TensorFlow, so XLA cannot compile it. Pass "
            "jit_compile=False to tf.function or to model.compile; see gpud's docs/migrating.md"
        )
    graph = tf.compat.v1.get_default_graph()
    while hasattr(graph, "mark_as_unsaveable"):
        graph.mark_as_unsaveable(_not_exportable(name))
        graph = graph.outer_graph


def call(
    name: str, function: Callable[..., Any], tensors: Sequence[Tensor], dtype: Any, shape: Shape
) -> Any:
    """function(*arrays), which must be pure. For several outputs, give lists of dtypes and shapes.

    `name` is the one that the user knows.
    """
    is_single = not isinstance(dtype, list)
    _keep_callers_from_xla()
    if tf.executing_eagerly():
        try:
            found = function(*map(np.asarray, tensors))
        except _errors.Error as error:
            raise _TF_ERRORS.get(type(error), Error)(None, None, str(error)) from None
        return _tensor_over(found) if is_single else list(map(_tensor_over, found))

    _keep_graph_in_process(name)
    shapes = shape() if callable(shape) else shape
    outputs = tf.numpy_function(
        function,
        [tf.stop_gradient(tensor) for tensor in tensors],
        [dtype] if is_single else dtype,
        stateful=False,
        name=f"gpud_{name}_cannot_be_exported_or_compiled",
    )
    # When they reject a finished graph, XLA quotes the node's name and TFLite its attributes.
    outputs[0].op._set_attr("_why", tf.compat.v1.AttrValue(s=_not_exportable(name).encode()))
    for output, known in zip(outputs, [shapes] if is_single else shapes, strict=True):
        output.set_shape(known)
    return outputs[0] if is_single else outputs


def with_gradient(output: Tensor, inputs: Sequence[Tensor], rule: Callable[[Tensor], Any]) -> Any:
    """The same output, for which rule(grad) lists the gradients of `inputs`.

    Rules add up when this is applied again, and a tape skips one that was applied before any of the
    inputs that it watches. So give the rarely wanted gradients first.
    """

    @tf.custom_gradient
    def attach(value: Tensor, *_: Tensor) -> Any:
        def backward(grad: Tensor) -> list[Tensor]:
            grad = tf.convert_to_tensor(grad)
            return [grad, *rule(grad)]

        return value, backward

    return (
        attach(output, *inputs) if output.dtype.is_floating or output.dtype.is_complex else output
    )


def differentiable(
    name: str, op: str, tensors: Sequence[Tensor], attrs: Mapping[str, Any], shape: Shape
) -> Tensor:
    """An operator whose output has the dtype of its last input, with the operator's gradients."""
    needed = [index in _gradients.differentiable_inputs(op) for index in range(len(tensors))]
    inputs = [tensor for tensor, is_needed in zip(tensors, needed, strict=True) if is_needed]

    def backward(grad: Array, *arrays: Array) -> list[Array]:
        return [x for x in _gradients.gradients(op, arrays, grad, attrs, needed) if x is not None]

    def refuse(_: Tensor) -> None:
        raise NotImplementedError(f"gpud's {name} has no second derivative")

    def rule(grad: Tensor) -> list[Tensor]:
        operands = [grad, *tensors]
        found = call(name, backward, operands, [x.dtype for x in inputs], [x.shape for x in inputs])
        return [with_gradient(gradient, operands, refuse) for gradient in found]

    output = call(name, lambda *x: _gpud.run(op, *x, **attrs), tensors, tensors[-1].dtype, shape)
    return with_gradient(output, inputs, rule)


# ---- Arguments ----


def cast(value: Any, dtype: Any) -> Tensor:
    """A parameter as a tensor of the dtype, whichever it had."""
    tensor = tf.convert_to_tensor(value, dtype_hint=dtype)
    return tensor if tensor.dtype == dtype else tf.cast(tensor, dtype)


def integers(what: str, value: Any) -> Tensor:
    """Likewise for int64, but without truncating."""
    if isinstance(value, list | tuple) and any(map(tf.is_tensor, value)):
        return tf.stack([integers(what, item) for item in value])
    tensor = tf.convert_to_tensor(value, dtype_hint=tf.int64)
    if not tensor.dtype.is_integer:
        raise TypeError(f"{what} has dtype {tensor.dtype.name}; it must hold integers")
    return cast(tensor, tf.int64)


def check_dtype(what: str, dtype: Any, allowed: Iterable[Any]) -> None:
    if dtype not in allowed:
        names = ", ".join(choice.name for choice in allowed)
        raise TypeError(f"{what} has dtype {dtype.name}; it must be one of {names}")


def check_rank(what: str, tensor: Tensor, *ranks: int, error: type[Exception] = ValueError) -> None:
    if tensor.shape.rank not in (None, *ranks):
        rule = " or ".join(map(str, ranks))
        raise error(f"{what} has shape {tensor.shape}; its rank must be {rule}")


def check_choice(what: str, value: object, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{what} is {value!r}; it must be one of {', '.join(choices)}")


def known_lengths(lengths: Tensor) -> Any:
    """What a graph knows of the shape that a vector holds."""
    return tf.raw_ops.Fill(dims=lengths, value=0).shape
