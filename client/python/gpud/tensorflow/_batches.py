"""Addons' image.utils: turns images of rank 2, 3 or 4 into [N, H, W, C] batches, and back."""

from typing import Any

import tensorflow as tf

from . import _bridge, _projection
from ._bridge import Tensor


def get_ndims(image: Tensor) -> Any:
    """The rank: an int where it is known, and otherwise a tensor."""
    return tf.rank(image) if image.shape.rank is None else image.shape.rank


def with_rank_in(what: str, tensor: Any, *ranks: int) -> Tensor:
    """The same tensor, whose rank is checked now, or else when the graph runs."""
    tensor = tf.convert_to_tensor(tensor)
    _bridge.check_rank(what, tensor, *ranks)
    if tensor.shape.rank is not None:
        return tensor
    with tf.control_dependencies([tf.debugging.assert_rank_in(tensor, ranks, message=what)]):
        return tf.identity(tensor)


def to_batch(what: str, image: Any) -> Tensor:
    image = with_rank_in(what, image, 2, 3, 4)
    if image.shape.rank is None:
        return tf.reshape(image, _projection.batch_shape(image))
    if image.shape.rank == 2:
        image = tf.expand_dims(image, -1)
    return image if image.shape.rank == 4 else tf.expand_dims(image, 0)


def to_4D_image(image: Tensor) -> Tensor:
    """[H, W] or [H, W, C] as [1, H, W, C]. A batch stays as it is."""
    return to_batch("to_4D_image: image", image)


def from_4D_image(image: Tensor, ndims: Any) -> Tensor:
    """Undoes to_4D_image, given the rank that the image had."""
    image = with_rank_in("from_4D_image: image", image, 4)
    if not tf.is_tensor(ndims):
        return image if ndims == 4 else tf.squeeze(image, [0, 3] if ndims == 2 else [0])
    first = tf.cast(ndims < 4, tf.int32)
    return tf.reshape(image, tf.shape(image)[first : first + tf.cast(ndims, tf.int32)])


def wrap(image: Tensor) -> Tensor:
    """Appends a channel of ones, which shows after a warp where the image went."""
    image = tf.convert_to_tensor(image)
    return tf.concat([image, tf.ones_like(image[..., :1])], -1)


def unwrap(image: Tensor, replace: Tensor) -> Tensor:
    """Drops the channel that wrap added, and puts `replace` wherever it is no longer 1."""
    image = tf.convert_to_tensor(image)
    is_image = tf.equal(image[..., -1:], 1)
    return tf.where(is_image, image[..., :-1], _bridge.cast(replace, image.dtype))
