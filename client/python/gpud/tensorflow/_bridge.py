"""Runs gpud's operators on tensors, and registers their gradients.

In a graph a call is a node of the op GpudRun, which client/tensorflow defines. An eager call goes
through gpud.run instead, for the sake of Ctrl-C, gpud.last_call() and gpud's exceptions, and is
recorded on tapes as the same op. So one rule serves for eager calls, graphs and loaded models.
"""

# TensorFlow is optional, so the checker takes its classes for Any.
# mypy: disable-error-code=misc

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import tensorflow as tf

from .. import _errors, _gpud
from .._types import Array
from . import _contexts, _library

Tensor: TypeAlias = Any
# In a graph: the static shape of every output, or a function that works it out.
Shape: TypeAlias = Any

# By the position of an input or the name of an attribute. Those that are left out have none.
Gradients: TypeAlias = dict[int | str, Tensor]

_OP = "GpudRun"
_BUILT_IN = "gpud."  # No pack can take a name that starts so.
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


@contextlib.contextmanager
def errors_for_tensorflow() -> Iterator[None]:
    """Makes gpud's exceptions TensorFlow's too."""
    try:
        yield
    except _errors.Error as error:
        raise _TF_ERRORS.get(type(error), Error)(None, None, str(error)) from None


def invalid(message: str) -> Exception:
    """The error for a mistake that TensorFlow finds in a kernel if eager, and else when tracing."""
    return InvalidError(None, None, message) if tf.executing_eagerly() else ValueError(message)


# ---- Running ----


def _tensor_over(array: Array) -> Tensor:
    if not array.size or not array.flags.c_contiguous or array.ctypes.data % _ALIGNMENT:
        return tf.convert_to_tensor(array)
    if array.dtype == tf.bfloat16.as_numpy_dtype:  # NumPy's DLPack lacks it.
        return tf.bitcast(_tensor_over(array.view(np.uint16)), tf.bfloat16)
    return tf.experimental.dlpack.from_dlpack(array.__dlpack__())


def on_arrays(function: Callable[..., Any], *tensors: Tensor) -> list[Tensor]:
    """The outputs of a function of NumPy arrays, given eager tensors. No tape sees the call."""
    with errors_for_tensorflow():
        found = function(*map(np.asarray, tensors))
    return list(map(_tensor_over, found if isinstance(found, tuple) else [found]))


def _run_eagerly(op: str, inputs: Sequence[Tensor], attrs: Mapping[str, Any]) -> list[Tensor]:
    values: Any = {name: np.asarray(x) if tf.is_tensor(x) else x for name, x in attrs.items()}
    return on_arrays(functools.partial(_gpud.run, _BUILT_IN + op, **values), *inputs)


def _number(value: Any) -> Tensor:
    """An attribute as the op takes it: as bool, float64 or int64."""
    tensor = tf.convert_to_tensor(value if tf.is_tensor(value) else np.asarray(value))
    if tensor.dtype == tf.bool:
        return tensor
    return cast(tensor, tf.float64 if tensor.dtype.is_floating else tf.int64)


def _node_of(op: str, attrs: Mapping[str, Any]) -> tuple[dict[str, Any], list[Tensor]]:
    """The node's attributes, apart from its dtypes, and the numbers that follow its inputs."""
    numbers = {name: _number(x) for name, x in attrs.items() if not isinstance(x, str)}
    node = {
        "operator": (_BUILT_IN + op).encode(),
        "texts": [f"{name}={x}".encode() for name, x in attrs.items() if isinstance(x, str)],
        "number_names": [name.encode() for name in numbers],
    }
    return node, list(numbers.values())


def _add_to_graph(
    op: str, node: Mapping[str, Any], inputs: list[Tensor], numbers: list[Tensor], dtypes: list[Any]
) -> list[Tensor]:
    if _contexts.is_for_xla():
        raise NotImplementedError(
            f"gpud's {op} is a custom op, so XLA cannot compile it. Pass jit_compile=False to "
            "tf.function or to model.compile; see gpud's docs/reference/tensorflow.md"
        )
    value = tf.compat.v1.AttrValue
    attrs = {"operator": value(s=node["operator"])}
    for name in ("texts", "number_names"):
        attrs[name] = value(list=value.ListValue(s=node[name]))
    for name, types in (
        ("Tinputs", [x.dtype for x in inputs]),
        ("Tnumbers", [x.dtype for x in numbers]),
        ("Toutputs", dtypes),
    ):
        attrs[name] = value(list=value.ListValue(type=[x.as_datatype_enum for x in types]))
    graph = tf.compat.v1.get_default_graph()
    # When XLA rejects a finished graph, it quotes this name.
    made = graph.create_op(_OP, inputs + numbers, dtypes, name=f"gpud_{op}", attrs=attrs)
    return list(made.outputs)


def run(op: str, inputs: Sequence[Tensor], dtype: Any, shape: Shape, /, **attrs: Any) -> Any:
    """A built-in operator's output. For several outputs, give lists of dtypes and of shapes.

    An attribute is a string, None for its default, or numbers, which may be a tensor.
    """
    is_single = not isinstance(dtype, list)
    dtypes = [dtype] if is_single else dtype
    attrs = {name: value for name, value in attrs.items() if value is not None}
    is_recorded = _contexts.is_recording() and any(x.is_floating or x.is_complex for x in dtypes)
    if is_recorded or not tf.executing_eagerly():
        node, numbers = _node_of(op, attrs)
    if tf.executing_eagerly():
        outputs = _run_eagerly(op, inputs, attrs)
    else:
        shapes = shape() if callable(shape) else shape
        outputs = _add_to_graph(op, node, list(inputs), numbers, dtypes)
        for output, known in zip(outputs, [shapes] if is_single else shapes, strict=True):
            output.set_shape(known)
    if is_recorded:
        flat = tuple(item for pair in node.items() for item in pair)
        tf.__internal__.record_gradient(_OP, [*inputs, *numbers], flat, outputs)
    return outputs[0] if is_single else outputs


# ---- Gradients ----


class Call(NamedTuple):
    """What a rule for gradients is told about the call."""

    inputs: list[Tensor]
    attrs: dict[str, Any]  # Strings, and tensors for numbers.
    watched: set[int | str]  # The inputs and attributes whose gradients may be wanted.

    def needs(self, key: int | str) -> bool:
        return key in self.watched


_Rule = TypeVar("_Rule", bound=Callable[..., Gradients])
_rules: dict[str, Callable[..., Gradients]] = {}


def gradient_of(op: str) -> Callable[[_Rule], _Rule]:
    """Registers rule(call, *grads), which gives a built-in operator's gradients as tensors.

    It also serves models that another release saved, so it may use nothing but its arguments.
    """

    def register(rule: _Rule) -> _Rule:
        _rules[_BUILT_IN + op] = rule
        return rule

    return register


def _gradients(node: Any, *grads: Tensor) -> list[Tensor | None]:
    op = node.get_attr("operator").decode()
    names = [name.decode() for name in node.get_attr("number_names")]
    tensors = list(node.inputs)
    count = len(tensors) - len(names)
    if op not in _rules:
        if any(x.dtype.is_floating or x.dtype.is_complex for x in tensors):
            raise NotImplementedError(f"gpud's {op.removeprefix(_BUILT_IN)} has no gradient here")
        return [None] * len(tensors)

    keys: list[int | str] = [*range(count), *names]
    attrs = dict(text.decode().split("=", 1) for text in node.get_attr("texts"))
    attrs.update(zip(names, tensors[count:], strict=True))
    # Only a tape says which inputs it does not watch.
    skipped = getattr(node, "skip_input_indices", None) or ()
    watched = {key for i, key in enumerate(keys) if i not in skipped}
    found = _rules[op](Call(tensors[:count], attrs, watched), *map(tf.convert_to_tensor, grads))
    return [found.get(key) for key in keys]


_library.load()
with contextlib.suppress(KeyError):  # Another copy of this package has registered its own.
    tf.RegisterGradient(_OP)(_gradients)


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


def lengths_of(tensor: Tensor) -> list[int | None] | None:
    """What a graph knows of a shape, as plain numbers, which TensorFlow 1's shapes do not hold."""
    return None if tensor.shape.rank is None else list(tensor.shape.as_list())


def known_lengths(lengths: Tensor) -> Any:
    """What a graph knows of the shape that a vector holds."""
    return tf.raw_ops.Fill(dims=lengths, value=0).shape
