"""dense_image_warp: by gpud's resampler, or in stock ops where it is exported or under a tape."""

import math

import tensorflow as tf

from ..image import dense_image_warp
from . import _bridge, _contexts
from ._bridge import Tensor


def _by_resampler(image: Tensor, moves: Tensor) -> Tensor:
    count, height, width, _ = tf.unstack(tf.shape(image), 4)
    # TensorFlow broadcasts slowly along a short last axis, so each row holds x, y, x, y and so on.
    places = tf.stack(tf.meshgrid(tf.range(width), tf.range(height)), -1)
    places = tf.cast(tf.reshape(places, [height, 2 * width]), moves.dtype)
    last = tf.cast(tf.tile([width - 1, height - 1], [width]), moves.dtype)
    wanted = places - tf.reshape(tf.reverse(moves, [3]), [count, height, 2 * width])
    clamped = tf.minimum(last, tf.maximum(tf.zeros([], moves.dtype), wanted))
    points = tf.reshape(clamped, tf.shape(moves))
    output = _bridge.run("resampler", [image, points], image.dtype, image.shape)

    def mark_nans() -> Tensor:
        """The resampler gives 0 for these, which would hide a network that has diverged."""
        is_nan = tf.reduce_any(tf.math.is_nan(points), -1, keepdims=True)
        return tf.where(is_nan, tf.constant(math.nan, output.dtype), output)

    return tf.cond(tf.math.is_nan(tf.reduce_sum(clamped)), mark_nans, lambda: output)


def _cell(wanted: Tensor, length: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The two pixels around each place along an axis, and the weight of the second."""
    last = tf.cast(length - 1, wanted.dtype)
    first = tf.where(wanted > 0, tf.floor(wanted), tf.zeros_like(wanted))  # Also for a NaN.
    first = tf.stop_gradient(tf.maximum(tf.minimum(first, last - 1), 0))
    # In a tie the gradient goes to the first argument. So, as in Addons, there is no slope at a
    # whole pixel, except at the last.
    weight = tf.minimum(tf.maximum(tf.zeros_like(wanted), wanted - first), 1)
    near = tf.cast(first, tf.int64)
    return near, tf.minimum(near + 1, length - 1), weight[..., None]


def gather(image: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Samples [N, H, W, C] images at [N, A, B] places of the same dtype, in stock ops."""
    count, height, width, channels = tf.unstack(tf.shape(image, tf.int64), 4)
    pixels = tf.reshape(image, [count * height * width, channels])
    top, bottom, down = _cell(rows, height)
    left, right, across = _cell(columns, width)

    def blend(row: Tensor) -> Tensor:
        start = (tf.range(count)[:, None, None] * height + row) * width
        near, far = tf.gather(pixels, start + left), tf.gather(pixels, start + right)
        return near + across * (far - near)

    above = blend(top)
    return above + down * (blend(bottom) - above)


def _by_gathering(image: Tensor, moves: Tensor) -> Tensor:
    _, height, width, _ = tf.unstack(tf.shape(image, tf.int64), 4)
    rows = tf.cast(tf.range(height), moves.dtype)[:, None] - moves[..., 0]
    return gather(image, rows, tf.cast(tf.range(width), moves.dtype) - moves[..., 1])


def _check(image: Tensor, flow: Tensor) -> None:
    for name, tensor in (("image", image), ("flow", flow)):
        if not tensor.dtype.is_floating:
            raise _bridge.invalid(
                f"dense_image_warp: {name} has dtype {tensor.dtype.name}; it must be float"
            )
    _bridge.check_rank("dense_image_warp: image", image, 4)
    wanted = [*image.shape.with_rank(4).as_list()[:3], 2]
    given = _bridge.lengths_of(flow) or []
    pairs = zip(reversed(given), reversed(wanted), strict=False)
    if len(given) > 4 or any(b is not None and a not in (None, 1, b) for a, b in pairs):
        raise _bridge.invalid(
            f"dense_image_warp: flow has shape {flow.shape}; for this image it must be "
            f"{tuple(wanted)}"
        )


def warp(image: Tensor, flow: Tensor) -> Tensor:
    _check(image, flow)
    dtype = tf.float64 if tf.float64 in (image.dtype, flow.dtype) else tf.float32
    wide, flow = _bridge.cast(image, dtype), _bridge.cast(flow, dtype)
    if _contexts.is_plain():
        return _bridge.cast(_bridge.on_arrays(dense_image_warp, wide, flow)[0], image.dtype)
    moves = tf.broadcast_to(flow, tf.concat([tf.shape(image)[:3], [2]], 0))
    is_on_gpud = _contexts.is_never_exported() and not _contexts.is_recording()
    output = tf.cast((_by_resampler if is_on_gpud else _by_gathering)(wide, moves), image.dtype)
    output.set_shape(image.shape.with_rank(4))
    return output
