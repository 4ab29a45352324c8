"""Lets our functions take Keras's symbolic tensors, by turning each such call into a layer."""

# TensorFlow is optional, so the checker takes its classes for Any.
# mypy: disable-error-code=misc

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import tensorflow as tf

from . import _contexts

_Function = TypeVar("_Function", bound=Callable[..., Any])

# By the names that saved models hold: the function, whether XLA compiles it, and whether it keeps
# Keras's masks.
_functions: dict[str, tuple[Callable[..., Any], bool, bool]] = {}


def _is_symbolic(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_symbolic, value))
    return any(kind.__name__ == "KerasTensor" for kind in type(value).__mro__)


def _take_inputs(value: Any, inputs: list[Any]) -> Any:
    """The argument as a model can save it, with its symbolic tensors moved to `inputs`."""
    if isinstance(value, list | tuple | tf.TensorShape):
        return [_take_inputs(item, inputs) for item in value]
    if _is_symbolic(value):
        inputs.append(value)
        return {"input": len(inputs) - 1}
    return value.name if isinstance(value, tf.DType) else value


def _put_inputs(value: Any, inputs: list[Any]) -> Any:
    if isinstance(value, list):
        return [_put_inputs(item, inputs) for item in value]
    return inputs[value["input"]] if isinstance(value, dict) else value


@tf.keras.utils.register_keras_serializable(package="gpud")
class Function(tf.keras.layers.Layer):
    """One call of one of our functions, within a functional model."""

    def __init__(self, function: str, arguments: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        implementation, self.supports_jit, self.supports_masking = _functions[function]
        self._function_name = function
        # In a partial, where Keras does not wrap and track their lists.
        self._bound = functools.partial(implementation, **arguments)

    def call(self, inputs: Any) -> Any:
        inputs = tf.nest.flatten(inputs)  # Keras 2 loads a list of one as its element.
        return self._bound(**{k: _put_inputs(v, inputs) for k, v in self._bound.keywords.items()})

    def get_config(self) -> dict[str, Any]:
        arguments = tf.keras.utils.serialize_keras_object(self._bound.keywords)
        return {**super().get_config(), "function": self._function_name, "arguments": arguments}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Function":
        arguments = tf.keras.utils.deserialize_keras_object(config["arguments"])
        return cls(**{**config, "arguments": arguments})


def plain_python(function: _Function) -> _Function:
    """Keeps AutoGraph out. Keras 2 reads a signature without looking through wrappers."""
    wrapper = tf.autograph.experimental.do_not_convert(function)
    wrapper.__signature__ = inspect.signature(function)
    return cast(_Function, wrapper)


def _entry_point(function: _Function, compiles: bool, keeps_masks: bool = False) -> _Function:
    name = function.__name__.lstrip("_")
    _functions[name] = function, compiles, keeps_masks

    @functools.wraps(function)
    def enter(*args: Any, **kwargs: Any) -> Any:
        if not _is_symbolic((*args, *kwargs.values())):
            if not compiles:
                # Keras turns XLA on unless a layer objects, and users' layers do not know to.
                for layer in _contexts.calling_layers():
                    layer.supports_jit = False
            return function(*args, **kwargs)
        given = inspect.signature(function).bind(*args, **kwargs).arguments
        inputs: list[Any] = []
        return Function(name, {k: _take_inputs(v, inputs) for k, v in given.items()})(inputs)

    return plain_python(cast(_Function, enter))


def on_gpud(function: _Function) -> _Function:
    """Marks a function that stands on gpud's operators."""
    return _entry_point(function, compiles=False)


def portable(function: _Function) -> _Function:
    """Marks a function that is plain TensorFlow in any graph that may be exported or compiled."""
    return _entry_point(function, compiles=True)


def stock(function: _Function) -> _Function:
    """Marks a function that is plain TensorFlow, and so exports and compiles."""
    return _entry_point(function, compiles=True, keeps_masks=True)


class _Traceable:
    """A class, because a decorator would copy a function's own attributes over those of its
    wrapper, and so replace the get_concrete_function of a real tf.function."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._name = function.__name__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def __reduce__(self) -> str:
        return self._name

    @property
    def python_function(self) -> Callable[..., Any]:
        return self.__wrapped__

    def get_concrete_function(self, *args: Any, **kwargs: Any) -> Any:
        return tf.function(self.__wrapped__).get_concrete_function(*args, **kwargs)


def traceable(function: _Function) -> _Function:
    """Marks a function that was a tf.function in Addons. Calling it still traces nothing."""
    return cast(_Function, _Traceable(function))
