"""Makes and combines the rows of 8 numbers that image.transform takes, in stock TensorFlow."""

import functools
from collections.abc import Sequence

import tensorflow as tf

from . import _bridge, _symbolic
from ._bridge import Tensor


def _affine(*first_six: Tensor) -> Tensor:
    """The terms are scalars or vectors, which broadcast."""
    zeros = tf.zeros_like(tf.reshape(sum(first_six), [-1]))
    return tf.stack([term + zeros for term in (*first_six, 0, 0)], 1)


@_symbolic.portable
def angles_to_projective_transforms(
    angles: Tensor, image_height: Tensor, image_width: Tensor, name: str | None = None
) -> Tensor:
    """The [N, 8] transforms that turn images of that size anticlockwise about their centres."""
    with tf.name_scope(name or "angles_to_projective_transforms"):
        angles = _bridge.cast(angles, tf.float32)
        _bridge.check_rank("angles_to_projective_transforms: angles", angles, 0, 1)
        y, x = ((_bridge.cast(side, tf.float32) - 1) / 2 for side in (image_height, image_width))
        cos, sin = tf.cos(angles), tf.sin(angles)
        return _affine(cos, -sin, x - (cos * x - sin * y), sin, cos, y - (sin * x + cos * y))


@_symbolic.portable
def translations_to_projective_transforms(translations: Tensor, name: str | None = None) -> Tensor:
    """The [N, 8] transforms that move images by [dx, dy], or by each of N such pairs."""
    with tf.name_scope(name or "translations_to_projective_transforms"):
        moves = _bridge.cast(translations, tf.float32)
        what = "translations_to_projective_transforms: translations"
        _bridge.check_rank(what, moves, 1, 2, error=TypeError)
        across, down = tf.unstack(moves, 2, axis=-1)
        return _affine(1, 0, -across, 0, 1, -down)


@_symbolic.portable
def flat_transforms_to_matrices(transforms: Tensor, name: str | None = None) -> Tensor:
    """[8] or [N, 8] transforms as [N, 3, 3] matrices."""
    with tf.name_scope(name or "flat_transforms_to_matrices"):
        transforms = _bridge.cast(transforms, tf.float32)
        _bridge.check_rank("flat_transforms_to_matrices: transforms", transforms, 1, 2)
        rows = tf.pad(tf.reshape(transforms, [-1, 8]), [[0, 0], [0, 1]], constant_values=1)
        return tf.reshape(rows, [-1, 3, 3])


@_symbolic.portable
def matrices_to_flat_transforms(transform_matrices: Tensor, name: str | None = None) -> Tensor:
    """[3, 3] or [N, 3, 3] matrices as [N, 8] transforms, scaled so that the ninth term is 1."""
    with tf.name_scope(name or "matrices_to_flat_transforms"):
        matrices = tf.convert_to_tensor(transform_matrices)
        _bridge.check_rank("matrices_to_flat_transforms: transform_matrices", matrices, 2, 3)
        terms, scales = tf.split(tf.reshape(matrices, [-1, 9]), [8, 1], 1)
        return terms / scales


@_symbolic.portable
def compose_transforms(transforms: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The [N, 8] transforms that warp as a list of [8] or [N, 8] transforms does, first to last."""
    if len(transforms) == 0:
        raise ValueError("compose_transforms: transforms is empty; give at least one")
    with tf.name_scope(name or "compose_transforms"):
        matrices = map(flat_transforms_to_matrices, transforms)
        return matrices_to_flat_transforms(functools.reduce(tf.matmul, matrices))
