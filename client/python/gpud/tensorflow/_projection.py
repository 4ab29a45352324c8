"""Projective warps, in three ways that agree: gpud's operator, TensorFlow's kernel, and gathers.

A graph that may be exported gets stock ops, so that it runs without gpud. Those are gathers under
XLA, which lacks TensorFlow's kernel, and for `wrap`, which that kernel gets wrong across the seam.
In all three the gradient is the inverse warp, which is how TensorFlow approximates the adjoint.
"""

# TensorFlow is optional, so the checker takes its decorators for Any.
# mypy: disable-error-code=untyped-decorator

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .. import _warps
from . import _bridge, _contexts, _refusing
from ._bridge import Call, Gradients, Tensor


class Modes(NamedTuple):
    interpolation: str = "nearest"
    fill_mode: str = "constant"


def plane_of(images: Tensor) -> Any:
    """The height and width, as a list where they are known and else as a tensor."""
    if (lengths := _bridge.lengths_of(images)) is not None:
        known = lengths[1:3] if len(lengths) == 4 else lengths[:2]
        if None not in known:
            return known
    return batch_shape(images)[1:3]


def batch_shape(images: Tensor) -> Tensor:
    """[N, H, W, C], with 1 for the axes that the images lack."""
    shape, rank = tf.shape(images, tf.int64), tf.rank(images)
    before, after = (tf.ones([tf.cast(rank < n, tf.int32)], tf.int64) for n in (4, 3))
    return tf.ensure_shape(tf.concat([before, shape, after], 0), [4])


def _static_shape(images: Tensor, size: Tensor | None) -> Any:
    shape = images.shape
    if size is None or shape.rank is None:
        return shape
    first = 1 if shape.rank == 4 else 0
    plane = _bridge.known_lengths(size).with_rank(2)
    return shape[:first].concatenate(plane).concatenate(shape[first + 2 :])


def _inverses(transforms: Tensor) -> Tensor:
    if tf.executing_eagerly():
        with _bridge.errors_for_tensorflow():
            return tf.constant(_warps.inverses(transforms.numpy()))
    rows = tf.pad(
        tf.cast(tf.reshape(transforms, [-1, 8]), tf.float64), [[0, 0], [0, 1]], "CONSTANT", 1
    )
    undone = tf.reshape(tf.linalg.inv(tf.reshape(tf.stop_gradient(rows), [-1, 3, 3])), [-1, 9])
    return tf.cast(undone[:, :8] / undone[:, 8:], tf.float32)


def representable(values: Tensor, dtype: Any) -> Tensor:
    """Floats that can be cast to the dtype: for integers they saturate, and NaN is 0."""
    if not dtype.is_integer:
        return values
    real = values.dtype.as_numpy_dtype
    most = np.nextafter(real(dtype.max + 1), real(0))
    numbers = tf.where(tf.math.is_nan(values), tf.zeros_like(values), values)
    return tf.clip_by_value(numbers, real(dtype.min), most)


# ---- gpud's operator ----


def _by_gpud(images: Tensor, transforms: Tensor, size: Any, fill: Any, modes: Modes) -> Tensor:
    return _bridge.run(
        "projective_transform",
        [images, transforms],
        images.dtype,
        lambda: _static_shape(images, size),
        output_shape=size,
        fill_value=None if fill is None else _bridge.cast(fill, tf.float64),
        **modes._asdict(),
    )


@_bridge.gradient_of("projective_transform")
def _gradients(call: Call, grad: Tensor) -> Gradients:
    images, transforms = call.inputs
    if not call.needs(0):
        return {}
    modes = Modes(*(call.attrs[name] for name in Modes._fields))
    size = _bridge.cast(plane_of(images), tf.int64)
    return {0: _by_gpud(grad, _inverses(transforms), size, None, modes)}


# ---- Stock ops, on [N, H, W, C] images and [N or 1, 8] transforms ----


def _for_constants(grad: Tensor, transforms: Tensor, fill: Tensor, modes: Modes) -> list[Any]:
    """The gradients of transforms, size and fill: None, but in forward mode that would mean 0."""
    if not _contexts.is_in_forward_mode():
        return [None] * 3
    name = "gpud_warps_have_a_derivative_only_for_their_images"
    for_transforms, for_fill = (
        _refusing.missing_gradient(grad, x, name) for x in (transforms, fill)
    )
    return [for_transforms if modes.interpolation == "bilinear" else None, None, for_fill]


def _by_kernel(images: Tensor, transforms: Tensor, size: Tensor, fill: Tensor, modes: Modes) -> Any:
    # The kernel's gradient does not take bfloat16.
    output = tf.raw_ops.ImageProjectiveTransformV3(
        images=tf.cast(images, tf.float32) if images.dtype == tf.bfloat16 else images,
        transforms=transforms,
        output_shape=tf.cast(size, tf.int32),
        fill_value=fill,
        interpolation=modes.interpolation.upper(),
        fill_mode=modes.fill_mode.upper(),
    )
    _contexts.amend_gradients(
        output.op, lambda grad, found: [found[0], *_for_constants(grad, transforms, fill, modes)]
    )
    return tf.cast(output, images.dtype)


def _mirrored(places: Tensor, length: Tensor) -> Tensor:
    folded = tf.where(places < 0, -1 - places, places) % (2 * length)
    folded = tf.where(places < 0, tf.where(places > -1, 0.0, folded), folded)
    return tf.where(folded < length, folded, 2 * length - 1 - folded)


def _taps(places: Tensor, length: Tensor, modes: Modes) -> tuple[list[Tensor], Tensor]:
    """The one or two pixels that each place reads along an axis, where -1 is the fill value, and
    the weight of the second."""
    length = tf.cast(length, tf.float32)
    if modes.fill_mode == "reflect":
        places = _mirrored(places, length)
    below = tf.floor(places)
    weight = places - below
    if modes.interpolation == "bilinear":
        pixels = [below, below + 1]
    elif modes.fill_mode == "wrap":
        pixels = [tf.where(weight < 0.5, below, below + 1)]
    else:  # Halves round away from zero.
        is_above = tf.where(places < 0, below + 1 - places < 0.5, weight >= 0.5)
        pixels = [tf.where(is_above, below + 1, below)]

    def bring_inside(pixel: Tensor) -> Tensor:
        if modes.fill_mode == "constant":
            return tf.where((pixel >= 0) & (pixel < length), pixel, -1.0)
        inside = pixel % length if modes.fill_mode == "wrap" else pixel
        return tf.clip_by_value(inside, 0, length - 1)

    return [tf.cast(bring_inside(pixel), tf.int64) for pixel in pixels], weight[..., None]


def _gather(images: Tensor, transforms: Tensor, size: Tensor, fill: Tensor, modes: Modes) -> Tensor:
    count, height, width, channels = tf.unstack(tf.shape(images, tf.int64), 4)
    t = tf.unstack(tf.broadcast_to(transforms, [count, 8])[..., None, None], 8, axis=1)
    y, x = tf.cast(tf.range(size[0]), tf.float32)[:, None], tf.cast(tf.range(size[1]), tf.float32)
    k = t[6] * x + t[7] * y + 1
    u, v = (t[0] * x + t[1] * y + t[2]) / k, (t[3] * x + t[4] * y + t[5]) / k
    is_finite = tf.math.is_finite(u) & tf.math.is_finite(v)
    columns, across = _taps(tf.where(is_finite, u, 0.0), width, modes)
    rows, down = _taps(tf.where(is_finite, v, 0.0), height, modes)

    dtype = images.dtype
    pixels, fill = tf.reshape(images, [count * height * width, channels]), tf.cast(fill, dtype)
    first_rows = tf.range(count)[:, None, None] * height

    def read(row: Tensor, column: Tensor) -> Tensor:
        found = tf.gather(pixels, (first_rows + tf.maximum(row, 0)) * width + tf.maximum(column, 0))
        return tf.where(((row >= 0) & (column >= 0))[..., None], found, fill)

    def blend(pair: list[Tensor], weight: Tensor) -> Tensor:
        if len(pair) == 1:
            return pair[0]
        wide = tf.float64 if dtype in (tf.int32, tf.int64, tf.float64) else tf.float32
        near, far, weight = (tf.cast(tensor, wide) for tensor in (*pair, weight))
        # Between equal integers, the other form can fall short and be truncated.
        return (
            near + weight * (far - near) if dtype.is_integer else (1 - weight) * near + weight * far
        )

    output = blend([blend([read(row, column) for column in columns], across) for row in rows], down)
    return tf.where(is_finite[..., None], tf.cast(output, dtype), fill)


def _gather_back(grad: Tensor, shape: Tensor, transforms: Tensor, modes: Modes) -> Tensor:
    """The inverse warp. Its own gradient is the warp, which forward mode relies on.

    A SavedModel cannot hold a custom gradient within another, so this adds a term that is 0 and has
    the warp as its gradient: the warp's true adjoint, minus itself.
    """
    zero, transforms = tf.zeros([]), tf.stop_gradient(transforms)
    back = _gather(grad, _inverses(transforms), shape[1:3], zero, modes)
    blank = tf.zeros(shape, grad.dtype)
    warped = _gather(blank, transforms, tf.shape(grad, tf.int64)[1:3], zero, modes)
    (adjoint,) = tf.gradients(warped, blank, grad)
    adjoint = tf.where(tf.math.is_finite(adjoint), adjoint, tf.zeros_like(adjoint))
    return tf.stop_gradient(back) + (adjoint - tf.stop_gradient(adjoint))


def _by_gathers(
    images: Tensor, transforms: Tensor, size: Tensor, fill: Tensor, modes: Modes
) -> Any:
    if not images.dtype.is_floating:
        return _gather(images, transforms, size, fill, modes)

    @tf.custom_gradient
    def warp(images: Tensor, transforms: Tensor, size: Tensor, fill: Tensor) -> Any:
        def backward(grad: Tensor) -> list[Tensor | None]:
            grad = tf.convert_to_tensor(grad)
            back = _gather_back(grad, tf.shape(images, tf.int64), transforms, modes)
            return [back, *_for_constants(grad, transforms, fill, modes)]

        fixed = tf.stop_gradient(transforms), size, tf.stop_gradient(fill)
        return _gather(images, *fixed, modes), backward

    return warp(images, transforms, size, fill)


def project(
    images: Tensor, transforms: Tensor, size: Tensor | None, fill: Tensor | None, modes: Modes
) -> Tensor:
    """Warps to `size`, an int64 vector, or else to the images' own. `fill` is float32, or 0."""
    is_for_xla = _contexts.is_for_xla()
    if _contexts.is_never_exported() and not is_for_xla:
        return _by_gpud(images, transforms, size, fill, modes)

    is_batch = images.shape.rank == 4
    batch = images if is_batch else tf.reshape(images, batch_shape(images))
    plane = _bridge.cast(plane_of(images), tf.int64) if size is None else size
    fill = tf.zeros([]) if fill is None else representable(fill, images.dtype)
    warp = _by_gathers if is_for_xla or modes.fill_mode == "wrap" else _by_kernel
    output = warp(batch, tf.reshape(transforms, [-1, 8]), plane, fill, modes)
    if not is_batch:
        first = tf.cast(tf.rank(images) < 4, tf.int32)
        output = tf.reshape(output, tf.shape(output)[first : first + tf.rank(images)])
    output.set_shape(_static_shape(images, size))
    return output
