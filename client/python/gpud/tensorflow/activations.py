"""Addons' activations, in stock TensorFlow, so that models which use them still export."""

import tensorflow as _tf

from . import _symbolic
from ._bridge import Tensor as _Tensor

__all__ = ["gelu", "hardshrink", "lisht", "mish", "softshrink", "tanhshrink"]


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


# Under Addons' names, which the configurations of existing models hold.
for _name in __all__:
    _tf.keras.utils.register_keras_serializable(package="Addons")(globals()[_name])
