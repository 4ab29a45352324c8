"""The gradient of the points of interp and spread, in stock ops, so that it has its own gradients.

A tf.function computes the gradients of all its inputs without being told which are wanted, so this
one cannot be refused. The kernel is the one that the reference page of the operator interp defines.
"""

import math

import tensorflow as tf

from ._bridge import Tensor

# A step of the loop covers about this many pairs of a point and a node, or one node for each point.
_PAIRS_PER_STEP = 2**20


def _kernel_width(tol: Tensor, dtype: tf.DType) -> Tensor:
    rounding, slack, widest = (
        (tf.float64, 1e-6, 9) if dtype == tf.complex64 else (tf.float32, 0, 16)
    )
    digits = -tf.math.log(tf.cast(tf.cast(tol, rounding), tf.float64)) / math.log(10) - slack
    return tf.cast(tf.clip_by_value(tf.math.ceil(1 + digits), 2, widest), tf.int64)


def _axis_tables(points: Tensor, lengths: Tensor, width: Tensor) -> list[Tensor]:
    """For each axis and each of a point's `width` nodes along it, as [..., d * width, M]: the
    node's offset in the flat grid, the logarithm of its weight, and that logarithm's slope."""
    w = tf.cast(width, tf.float64)
    beta = w * tf.gather(tf.constant([2.20, 2.26, 2.38, 2.30], w.dtype), tf.minimum(width, 5) - 2)
    samples = tf.range(100, dtype=w.dtype) / 50 - 1
    area = w / 100 * tf.reduce_sum(tf.exp(beta * tf.sqrt(1 - samples**2)))

    cells_per_radian = tf.cast(lengths, w.dtype)[:, None, None] / (2 * math.pi)
    radians = tf.einsum("...md->...dm", tf.cast(points, w.dtype))[..., None, :]
    places = (radians % (2 * math.pi) + math.pi) * cells_per_radian
    nodes = tf.stop_gradient(tf.math.ceil(places - w / 2)) + tf.range(w)[:, None]
    z = 2 * (nodes - places) / w
    # The root's slope is infinite at the kernel's ends, but the weights there are within tolerance
    # of 0, and the polynomials by which the operator computes them have no such slope.
    root = tf.sqrt(tf.maximum(1 - z * z, beta**-2))
    strides = tf.math.cumprod(lengths, exclusive=True, reverse=True)
    offsets = tf.cast(nodes, tf.int64) % lengths[:, None, None] * strides[:, None, None]
    logarithms = tf.cast(beta * root - tf.math.log(area), points.dtype)
    slopes = tf.cast(2 * beta / w * cells_per_radian * z / root, points.dtype)

    last_axes = [tf.size(lengths, tf.int64) * width, tf.shape(points, tf.int64)[-2]]
    shape = tf.concat([tf.shape(points, tf.int64)[:-2], last_axes], 0)
    return [tf.reshape(table, shape) for table in (offsets, logarithms, slopes)]


def points_gradient(grid: Tensor, values: Tensor, points: Tensor, tol: Tensor) -> Tensor:
    """That of Re sum(conj(values) * interp(grid, points)), with the broadcast leading axes."""
    shape, rank = tf.shape(grid, tf.int64), tf.shape(points, tf.int64)[-1]
    batch, lengths = shape[:-rank], shape[-rank:]
    width = _kernel_width(tol, grid.dtype)
    tables = _axis_tables(points, lengths, width)
    starts = tf.range(tf.reduce_prod(batch)) * tf.reduce_prod(lengths)
    starts = tf.reshape(starts, tf.concat([batch, [1, 1]], 0))
    cells, factors = tf.reshape(grid, [-1]), tf.math.conj(values)[..., None, :]

    # Each column names, for one of the width^d nodes around a point, its d rows of the tables.
    count = width**rank
    rows = tf.unravel_index(tf.range(count), tf.fill([rank], width))
    rows = tf.ensure_shape(rows + width * tf.range(rank)[:, None], [None, None])
    total = tf.einsum("...md->...dm", tf.zeros_like(points)) + tf.zeros_like(tf.math.real(factors))
    total += tf.zeros_like(starts, total.dtype)
    step = tf.maximum(_PAIRS_PER_STEP // tf.maximum(tf.size(total, tf.int64), 1), 1)

    def add_nodes(first: Tensor, total: Tensor) -> tuple[Tensor, Tensor]:
        chosen = rows[:, first : first + step]
        offsets, logarithms, slopes = (tf.gather(table, chosen, axis=-2) for table in tables)
        found = tf.gather(cells, starts + tf.reduce_sum(offsets, -3))
        terms = tf.math.real(found * factors) * tf.exp(tf.reduce_sum(logarithms, -3))
        sums = tf.reduce_sum(terms[..., None, :, :] * slopes, -2)
        return first + step, tf.ensure_shape(total + sums, total.shape)

    _, total = tf.while_loop(
        lambda first, _: first < count,
        add_nodes,
        (tf.zeros([], tf.int64), total),
        parallel_iterations=1,
    )
    return tf.einsum("...dm->...md", total)
