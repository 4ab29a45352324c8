"""gpud.image's projective warps on tensors, with the gradient that TensorFlow gives them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .. import _warps, image
from .._types import Array
from . import _bridge
from ._bridge import Tensor

_DTYPES = (tf.uint8, tf.int32, tf.int64, tf.float16, tf.float32, tf.float64)

# How each function's parameter becomes transforms, given the shape of the images.
_TRANSFORMS: dict[str, Callable[[Array, tuple[int, ...]], Array]] = {
    "transform": lambda given, _: _warps.numbers("transform: transforms", given, (1, 2), last=8),
    "rotate": _warps.rotations,
    "translate": lambda translations, _: _warps.shifts(translations),
    "shear_x": lambda level, _: _warps.shears("shear_x", level),
    "shear_y": lambda level, _: _warps.shears("shear_y", level),
}


def as_images(name: str, images: Any) -> Tensor:
    images = tf.convert_to_tensor(images)
    _bridge.check_dtype(f"{name}: images", images.dtype, _DTYPES)
    _bridge.check_rank(f"{name}: images", images, 2, 3, 4)
    return images


def _resized(shape: Any, output_shape: Tensor) -> Any:
    if shape.rank is None:
        return shape
    first = 1 if shape.rank == 4 else 0
    return shape[:first] + _bridge.known_lengths(output_shape).with_rank(2) + shape[first + 2 :]


def _warp_back(
    name: str, grad: Tensor, images: Tensor, parameter: Tensor, modes: dict[str, Any]
) -> Tensor:
    """The inverse warp, which is how TensorFlow approximates the adjoint."""

    def inverses(parameter: Array, shape: Array) -> Array:
        return _warps.inverses(_TRANSFORMS[name](parameter, tuple(shape)))

    shape = tf.shape(images)
    first = tf.cast(tf.size(shape) == 4, tf.int32)
    transforms = _bridge.call(name, inverses, [parameter, shape], tf.float32, [None, 8])
    back = warp("transform", grad, transforms, 0.0, shape[first : first + 2], **modes)
    return tf.ensure_shape(back, images.shape)


def warp(
    name: str,
    images: Tensor,
    parameter: Tensor,
    fill_value: Any,
    output_shape: Tensor | None = None,
    **modes: Any,
) -> Tensor:
    """gpud.image's transform, rotate or translate, but truncating integers as Addons does."""

    def forward(images: Array, parameter: Array, fill_value: Array, *size: Array) -> Any:
        transforms = _TRANSFORMS[name](parameter, images.shape)
        return _warps.project(
            images,
            transforms,
            fill_value=fill_value,
            output_shape=size[0] if size else None,
            rounds=False,
            **modes,
        )

    tensors = [images, parameter, _bridge.cast(fill_value, tf.float32)]
    if output_shape is None:
        output = _bridge.call(name, forward, tensors, images.dtype, images.shape)
    else:
        tensors.append(output_shape)
        output = _bridge.call(
            name, forward, tensors, images.dtype, lambda: _resized(images.shape, output_shape)
        )
    return _bridge.with_gradient(
        output, [images], lambda grad: [_warp_back(name, grad, images, parameter, modes)]
    )


def shear(name: str, images: Any, level: Any, replace: Any) -> Tensor:
    images = as_images(name, images)
    level, replace = _bridge.cast(level, tf.float32), _bridge.cast(replace, tf.float64)
    function = getattr(image, name)

    def gaps(shape: Array, level: Array) -> Any:
        return function(np.zeros(shape, np.uint8), level, 1)

    def rule(grad: Tensor) -> list[Tensor]:
        is_gap = _bridge.call(name, gaps, [tf.shape(images), level], tf.uint8, images.shape) > 0
        zero = tf.zeros([], grad.dtype)
        by_channel = tf.reshape(tf.where(is_gap, grad, zero), [-1, tf.size(replace)])
        return [
            _warp_back(name, tf.where(is_gap, zero, grad), images, level, {}),
            tf.reshape(tf.cast(tf.reduce_sum(by_channel, 0), tf.float64), tf.shape(replace)),
        ]

    output = _bridge.call(name, function, [images, level, replace], images.dtype, images.shape)
    return _bridge.with_gradient(output, [images, replace], rule)
