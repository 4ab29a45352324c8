"""Addons' activations, in stock TensorFlow, so that models which use them still export."""

# TensorFlow is optional, so the checker takes its classes for Any.
# mypy: disable-error-code=misc

import math as _math

import tensorflow as _tf

from . import _bridge, _symbolic
from ._bridge import Tensor as _Tensor

__all__ = [
    "gelu",
    "hardshrink",
    "lisht",
    "mish",
    "rrelu",
    "snake",
    "softshrink",
    "sparsemax",
    "tanhshrink",
]


@_symbolic.stock
def gelu(x: _Tensor, approximate: bool = True) -> _Tensor:
    """The Gaussian error linear unit. Unlike tf.nn.gelu, it is the tanh form by default."""
    return _tf.nn.gelu(x, approximate=approximate)


@_symbolic.stock
def mish(x: _Tensor) -> _Tensor:
    """x tanh(softplus(x))."""
    x = _tf.convert_to_tensor(x)
    return _tf.tanh(_tf.nn.softplus(x)) * x


@_symbolic.stock
def lisht(x: _Tensor) -> _Tensor:
    """x tanh(x)."""
    x = _tf.convert_to_tensor(x)
    return _tf.tanh(x) * x


@_symbolic.stock
def tanhshrink(x: _Tensor) -> _Tensor:
    """x - tanh(x)."""
    x = _tf.convert_to_tensor(x)
    return x - _tf.tanh(x)


def _check_band(caller: str, lower: _Tensor, upper: _Tensor) -> None:
    if not _tf.is_symbolic_tensor(is_reversed := lower > upper) and is_reversed:
        raise ValueError(f"{caller}: lower is {lower} and upper is {upper}; lower must not be more")


@_symbolic.stock
def hardshrink(x: _Tensor, lower: float = -0.5, upper: float = 0.5) -> _Tensor:
    """0 from `lower` to `upper`, and x elsewhere."""
    _check_band("hardshrink", lower, upper)
    x = _tf.convert_to_tensor(x)
    return _tf.where((x >= lower) & (x <= upper), _tf.zeros_like(x), x)


@_symbolic.stock
def softshrink(x: _Tensor, lower: float = -0.5, upper: float = 0.5) -> _Tensor:
    """0 from `lower` to `upper`, and elsewhere x minus the nearer of them."""
    _check_band("softshrink", lower, upper)
    x = _tf.convert_to_tensor(x)
    return _tf.where(x > upper, x - upper, _tf.where(x < lower, x - lower, _tf.zeros_like(x)))


@_symbolic.stock
def snake(x: _Tensor, frequency: _Tensor = 1) -> _Tensor:
    """x + sin(frequency x)^2 / frequency."""
    x = _tf.convert_to_tensor(x)
    frequency = _bridge.cast(frequency, x.dtype)
    return x + _tf.square(_tf.sin(frequency * x)) / frequency


class _IsTraining(_tf.keras.layers.Layer):
    """Keras tells a layer, but not a function, whether the model around it is training."""

    def call(self, inputs: _Tensor, training: _Tensor = None) -> _Tensor:
        return _tf.convert_to_tensor(False if training is None else training)


@_symbolic.stock
def rrelu(
    x: _Tensor,
    lower: float = 0.125,
    upper: float = 1 / 3,
    training: bool | None = None,
    seed: int | None = None,
    rng: _tf.random.Generator | None = None,
) -> _Tensor:
    """A leaky ReLU. In training each element's slope is drawn from `lower` to `upper`, and
    otherwise it is their mean. By default `training` is that of the enclosing Keras model."""
    if seed is not None and rng is not None:
        raise ValueError("rrelu: got both seed and rng; give at most one")
    x = _tf.convert_to_tensor(x)
    low, high = _bridge.cast(lower, x.dtype), _bridge.cast(upper, x.dtype)

    def draw() -> _Tensor:
        if rng is not None:
            return rng.uniform(_tf.shape(x), low, high, x.dtype)
        return _tf.random.uniform(_tf.shape(x), low, high, x.dtype, seed)

    def mean() -> _Tensor:
        return (low + high) / 2

    is_random = _IsTraining(name="is_training")(_tf.zeros([])) if training is None else training
    if (known := _tf.get_static_value(is_random)) is not None:
        slope = draw() if known else mean()
    else:
        slope = _tf.cond(_tf.cast(is_random, _tf.bool), draw, mean)
    output = _tf.where(x >= 0, x, slope * x)
    output.set_shape(x.shape)
    return output


@_symbolic.stock
def sparsemax(logits: _Tensor, axis: int = -1) -> _Tensor:
    """The nearest probabilities to the logits along an axis. Unlike softmax's, some may be 0.

    All are NaN where a logit is NaN or +inf, or where every one is -inf.
    """
    logits = _tf.convert_to_tensor(logits)
    if not logits.dtype.is_floating:
        raise TypeError(f"sparsemax: logits has dtype {logits.dtype.name}; it must be float")
    z = logits if logits.dtype == _tf.float64 else _tf.cast(logits, _tf.float32)
    z -= _tf.stop_gradient(_tf.reduce_max(z, axis, keepdims=True))

    # The output is max(z - t, 0). If the k greatest stay above 0, t is (their sum - 1) / k, and
    # the right k is the one that makes this greatest.
    ordered = _tf.sort(_tf.stop_gradient(z), axis, "DESCENDING")
    candidates = (_tf.cumsum(ordered, axis) - 1) / _tf.cumsum(_tf.ones_like(ordered), axis)
    is_kept = z > _tf.reduce_max(candidates, axis, keepdims=True)

    # Computing t again from those that stay gives derivatives that do not go through the sort.
    zero = _tf.zeros([], z.dtype)
    total = _tf.reduce_sum(_tf.where(is_kept, z, zero), axis, keepdims=True)
    count = _tf.reduce_sum(_tf.cast(is_kept, z.dtype), axis, keepdims=True)
    output = _tf.where(is_kept, _tf.maximum(z - (total - 1) / count, zero), zero)
    is_undefined = _tf.reduce_any(_tf.math.is_nan(z), axis, keepdims=True)
    return _tf.cast(_tf.where(is_undefined, zero + _math.nan, output), logits.dtype)


# Under Addons' names, which the configurations of existing models hold.
for _name in __all__:
    _tf.keras.utils.register_keras_serializable(package="Addons")(globals()[_name])
