"""Addons' blend, sharpness, equalize and cutouts, in stock TensorFlow."""

from typing import Any

import tensorflow as tf

from . import _batches, _bridge, _filters, _symbolic
from ._bridge import Tensor


@_symbolic.portable
def blend(image1: Tensor, image2: Tensor, factor: Tensor) -> Tensor:
    """image1 + factor (image2 - image1) as float32, rounded to whole levels.

    A factor outside [0, 1] also clips to [0, 255], and one of 0 or 1 gives that image unchanged.
    """
    with tf.name_scope("blend"):
        images = [tf.convert_to_tensor(image1), tf.convert_to_tensor(image2)]
        factor = _bridge.cast(factor, tf.float32)
        known = tf.get_static_value(factor) if factor.shape.rank == 0 else None
        if known in (0, 1):
            return images[int(known)]
        first, second = (tf.cast(image, tf.float32) for image in images)
        mixed = first + factor * (second - first)
        mixed = tf.where((factor > 0) & (factor < 1), mixed, tf.clip_by_value(mixed, 0, 255))
        if known is not None:
            return tf.round(mixed)
        is_first, is_second = tf.equal(factor, 0), tf.equal(factor, 1)
        return tf.where(is_first, first, tf.where(is_second, second, tf.round(mixed)))


def _within(length: Tensor, first: Any, end: Any) -> Tensor:
    """Which positions of an axis are from `first` to before `end`."""
    positions = tf.range(length)
    return (positions >= first) & (positions < end)


@_symbolic.traceable
@_symbolic.portable
def sharpness(image: Tensor, factor: Tensor, name: str | None = None) -> Tensor:
    """Blends from a smoothed image, at 0, through the image, at 1. Levels are 0 to 255."""
    with tf.name_scope(name or "sharpness"):
        image = tf.convert_to_tensor(image)
        batch = _batches.to_batch("sharpness: image", image)
        weights = tf.constant([[1.0, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13
        smooth = tf.cast(_filters.correlate(batch, weights, "SAME"), batch.dtype)
        rows, columns = (_within(n, 1, n - 1) for n in tf.unstack(tf.shape(batch)[1:3], 2))
        smooth = tf.where(rows[:, None, None] & columns[:, None], smooth, batch)
        output = tf.cast(blend(smooth, batch, factor), batch.dtype)
        output.set_shape(batch.shape)
        return _batches.from_4D_image(output, _batches.get_ndims(image))


@_symbolic.traceable
@_symbolic.portable
def equalize(image: Tensor, bins: int = 256, name: str | None = None) -> Tensor:
    """Flattens the histogram of each channel of each image, whose levels are 0 to bins - 1."""
    with tf.name_scope(name or "equalize"):
        image = tf.convert_to_tensor(image)
        batch = _batches.to_batch("equalize: image", image)
        if not tf.is_tensor(bins) and bins < 2:
            raise ValueError(f"equalize: bins is {bins}; it must be at least 2")
        bins = _bridge.cast(bins, tf.int32)
        count, height, width, channels = tf.unstack(tf.shape(batch), 4)
        planes = tf.transpose(tf.cast(batch, tf.int32), [0, 3, 1, 2])
        levels = tf.reshape(planes, [count * channels, height * width])

        counted = tf.clip_by_value(levels, 0, bins - 1)
        cells = counted + bins * tf.range(count * channels)[:, None]
        counts = tf.math.unsorted_segment_sum(tf.ones_like(cells), cells, count * channels * bins)
        darker = tf.cumsum(tf.reshape(counts, [count * channels, bins]), axis=1, exclusive=True)

        # The pixels below the brightest level are shared equally among the output's levels.
        brightest = tf.maximum(tf.reduce_max(counted, 1, keepdims=True), 0)
        share = tf.gather(darker, brightest, batch_dims=1) // (bins - 1)
        table = tf.minimum((darker + share // 2) // tf.maximum(share, 1), bins - 1)
        # The gather refuses levels that are out of range.
        spread = tf.gather(table, tf.where(share > 0, levels, 0), batch_dims=1)
        planes = tf.reshape(tf.where(share > 0, spread, levels), tf.shape(planes))
        output = tf.cast(tf.transpose(planes, [0, 2, 3, 1]), batch.dtype)
        output.set_shape(batch.shape)
        return _batches.from_4D_image(output, _batches.get_ndims(image))


def _half_sides(name: str, mask_size: Any) -> Tensor:
    sides = tf.cast(_bridge.integers(f"{name}: mask_size", mask_size), tf.int32)
    if not (sides.shape.is_compatible_with([]) or sides.shape.is_compatible_with([2])):
        raise ValueError(f"{name}: mask_size has shape {sides.shape}; give one length, or two")
    rule = f"{name}: mask_size should be even, and not negative"
    is_valid = tf.reduce_all(tf.equal(sides % 2, 0) & (sides >= 0))
    with tf.control_dependencies([tf.debugging.Assert(is_valid, [rule, sides])]):
        return tf.broadcast_to(sides // 2, [2])


def _cut(images: Tensor, halves: Tensor, centres: Tensor, constant: Any) -> Tensor:
    first, end, shape = centres - halves, centres + halves, tf.shape(images)
    rows, columns = (_within(shape[1 + i], first[:, i, None], end[:, i, None]) for i in (0, 1))
    is_cut = rows[:, :, None, None] & columns[:, None, :, None]
    output = tf.where(is_cut, _bridge.cast(constant, images.dtype), images)
    output.set_shape(images.shape)
    return output


@_symbolic.portable
def cutout(
    images: Tensor, mask_size: Tensor, offset: Tensor = (0, 0), constant_values: Tensor = 0
) -> Tensor:
    """Paints a rectangle with even sides on [N, H, W, C] images. `offset` is its centre, (y, x),
    for all of the images or for each."""
    with tf.name_scope("cutout"):
        images = _batches.with_rank_in("cutout: images", images, 4)
        centres = tf.cast(_bridge.integers("cutout: offset", offset), tf.int32)
        if not (
            centres.shape.is_compatible_with([2]) or centres.shape.is_compatible_with([None, 2])
        ):
            raise ValueError(f"cutout: offset has shape {centres.shape}; it must be [2] or [N, 2]")
        halves = _half_sides("cutout", mask_size)
        return _cut(images, halves, tf.reshape(centres, [-1, 2]), constant_values)


@_symbolic.portable
def random_cutout(
    images: Tensor, mask_size: Tensor, constant_values: Tensor = 0, seed: int | None = None
) -> Tensor:
    """cutout at a random place within each image."""
    with tf.name_scope("random_cutout"):
        images = _batches.with_rank_in("random_cutout: images", images, 4)
        halves, shape = _half_sides("random_cutout", mask_size), tf.shape(images)
        room = shape[1:3] - 2 * halves
        # One draw for both axes, since two ops with one seed would give the same numbers.
        draws = tf.random.uniform([shape[0], 2], 0, tf.int32.max, tf.int32, seed)
        centres = tf.where(room > 0, halves + draws % tf.maximum(room, 1), shape[1:3] // 2)
        return _cut(images, halves, centres, constant_values)
