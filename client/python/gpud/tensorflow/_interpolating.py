"""Addons' bilinear and spline interpolation, and the warp that combines them."""

from typing import Any

import numpy as np
import tensorflow as tf

from . import _batches, _bridge, _contexts, _flow, _symbolic
from ._bridge import Tensor

# Roots and logarithms take no smaller squared distance, so that their slopes stay finite.
_LEAST_SQUARE = 1e-10


def _floats(what: str, value: Any, shape: list[int | None]) -> Tensor:
    tensor = tf.convert_to_tensor(value)
    if not tensor.dtype.is_floating:
        raise TypeError(f"{what} has dtype {tensor.dtype.name}; it must be float")
    if not tensor.shape.is_compatible_with(shape):
        raise _bridge.invalid(f"{what} has shape {tensor.shape}; it must be {tuple(shape)}")
    return tf.ensure_shape(tensor, shape)


def _working_dtype(*tensors: Tensor) -> Any:
    return tf.float64 if any(x.dtype == tf.float64 for x in tensors) else tf.float32


def _sample(image: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """_flow.gather, but on gpud where the call is neither exported nor differentiated."""
    if not _contexts.is_never_exported() or _contexts.is_recording():
        return _flow.gather(image, rows, columns)
    last = tf.cast(tf.shape(image)[2:0:-1] - 1, image.dtype)
    points = tf.clip_by_value(tf.stack([columns, rows], -1), tf.zeros_like(last), last)
    output = _bridge.run("resampler", [image, points], image.dtype, [None] * 4)
    # The resampler gives 0 for these, which would hide a network that has diverged.
    is_nan = tf.math.is_nan(rows) | tf.math.is_nan(columns)
    return tf.where(is_nan[..., None], tf.constant(np.nan, output.dtype), output)


@_symbolic.traceable
@_symbolic.portable
def interpolate_bilinear(
    grid: Tensor, query_points: Tensor, indexing: str = "ij", name: str | None = None
) -> Tensor:
    """Samples [N, H, W, C] images at [N, Q, 2] points, clamped to their edges, to give [N, Q, C].

    A point is (row, column) if `indexing` is "ij", and (column, row) if it is "xy".
    """
    _bridge.check_choice("interpolate_bilinear: indexing", indexing, "ij", "xy")
    with tf.name_scope(name or "interpolate_bilinear"):
        grid = _floats("interpolate_bilinear: grid", grid, [None] * 4)
        points = _floats("interpolate_bilinear: query_points", query_points, [None, None, 2])
        dtype = _working_dtype(grid, points)
        shape = [tf.shape(grid)[0], tf.shape(points)[1], 1, 2]
        places = tf.unstack(tf.broadcast_to(tf.cast(points, dtype)[:, :, None], shape), 2, -1)
        rows, columns = places if indexing == "ij" else places[::-1]
        output = tf.cast(_sample(tf.cast(grid, dtype), rows, columns)[:, :, 0], grid.dtype)
        output.set_shape([grid.shape[0], points.shape[1], grid.shape[3]])
        return output


def _radial_terms(points: Tensor, centres: Tensor, order: int) -> Tensor:
    """r^order for each distance r between a point and a centre, times log r if `order` is even."""
    squares = tf.reduce_sum(tf.math.squared_difference(points[:, :, None], centres[:, None]), -1)
    positive = tf.maximum(squares, _LEAST_SQUARE)
    if order == 1:  # Graphs turn this power into a root, which rounds differently.
        return tf.sqrt(positive)
    if order % 2:
        return positive ** (order / 2)
    return (squares if order == 2 else positive ** (order / 2)) * tf.math.log(positive) / 2


def _affine_terms(points: Tensor) -> Tensor:
    return tf.pad(points, [[0, 0], [0, 0], [0, 1]], constant_values=1)


def _spline(
    centres: Tensor, values: Tensor, queries: Tensor, order: int, smoothing: Tensor
) -> Tensor:
    count, terms = tf.shape(centres)[1], tf.shape(centres)[2] + 1
    ridge = tf.maximum(_bridge.cast(smoothing, centres.dtype), 0)
    radial = _radial_terms(centres, centres, order) + ridge * tf.eye(count, dtype=centres.dtype)
    affine = _affine_terms(centres)
    # The first rows fit the values. The rest keep the radial weights free of any affine part.
    fits = tf.concat([radial, affine], 2)
    conditions = tf.pad(tf.linalg.matrix_transpose(affine), [[0, 0], [0, 0], [0, terms]])
    weights = tf.linalg.solve(
        tf.concat([fits, conditions], 1), tf.pad(values, [[0, 0], [0, terms], [0, 0]])
    )
    bent = _radial_terms(queries, centres, order) @ weights[:, :count]
    return bent + _affine_terms(queries) @ weights[:, count:]


@_symbolic.portable
def interpolate_spline(
    train_points: Tensor,
    train_values: Tensor,
    query_points: Tensor,
    order: int,
    regularization_weight: Tensor = 0.0,
    name: str = "interpolate_spline",
) -> Tensor:
    """Fits a polyharmonic spline to [B, N, K] values at [B, N, D] points, and gives its [B, M, K]
    values at [B, M, D] points. Order 2 is the thin-plate spline. Regularization smooths it."""
    with tf.name_scope(name or "interpolate_spline"):
        centres = _floats("interpolate_spline: train_points", train_points, [None] * 3)
        count, length, rank = centres.shape.as_list()
        values = _floats("interpolate_spline: train_values", train_values, [count, length, None])
        queries = _floats("interpolate_spline: query_points", query_points, [None, None, rank])
        dtype = _working_dtype(centres, values, queries)
        wide = [tf.cast(x, dtype) for x in (centres, values, queries)]
        output = _spline(wide[0], wide[1], wide[2], order, regularization_weight)
        output.set_shape([None, queries.shape[1], values.shape[2]])
        return tf.cast(output, values.dtype)


def _border(steps: int) -> Any:
    """Points around the unit square, which cut each side into that many steps."""
    places = np.indices([steps + 1] * 2).reshape(2, -1).T
    return places[(places % steps == 0).any(1)] / steps


@_symbolic.portable
def sparse_image_warp(
    image: Tensor,
    source_control_point_locations: Tensor,
    dest_control_point_locations: Tensor,
    interpolation_order: int = 2,
    regularization_weight: Tensor = 0.0,
    num_boundary_points: int = 0,
    name: str = "sparse_image_warp",
) -> tuple[Tensor, Tensor]:
    """Moves the pixels at [N, P, 2] points (y, x) to other points, and the rest along a spline.

    It returns the image and the [N, H, W, 2] flow. `num_boundary_points` of 1 pins the corners, and
    each one more pins another point on each edge.
    """
    with tf.name_scope(name or "sparse_image_warp"):
        image = tf.convert_to_tensor(image)
        batch = _batches.to_batch("sparse_image_warp: image", image)
        batch = _floats("sparse_image_warp: image", batch, [None] * 4)
        sources, targets = (
            _floats(f"sparse_image_warp: {what}_control_point_locations", x, [None, None, 2])
            for what, x in (
                ("source", source_control_point_locations),
                ("dest", dest_control_point_locations),
            )
        )
        dtype = _working_dtype(batch, sources, targets)
        centres = tf.cast(targets, dtype)
        moves = centres - tf.cast(sources, dtype)
        count, height, width, _ = tf.unstack(tf.shape(batch), 4)
        if num_boundary_points > 0:
            last = tf.cast([height - 1, width - 1], dtype)
            pins = tf.constant(_border(num_boundary_points), dtype) * last
            centres = tf.concat([centres, tf.tile(pins[None], [tf.shape(centres)[0], 1, 1])], 1)
            moves = tf.pad(moves, [[0, 0], [0, 4 * num_boundary_points], [0, 0]])
        pixels = tf.stack(tf.meshgrid(tf.range(height), tf.range(width), indexing="ij"), -1)
        queries = tf.cast(tf.reshape(pixels, [1, -1, 2]), dtype)
        flow = _spline(centres, moves, queries, interpolation_order, regularization_weight)
        flow = tf.broadcast_to(tf.reshape(flow, [-1, height, width, 2]), [count, height, width, 2])
        flow.set_shape(batch.shape[:3].concatenate([2]))
        # The spline takes most of the time, so gpud's resampler would gain little here.
        rows, columns = tf.unstack(tf.cast(pixels, dtype) - flow, 2, -1)
        warped = tf.cast(_flow.gather(tf.cast(batch, dtype), rows, columns), batch.dtype)
        warped.set_shape(batch.shape)
        return _batches.from_4D_image(warped, _batches.get_ndims(image)), tf.cast(flow, batch.dtype)
