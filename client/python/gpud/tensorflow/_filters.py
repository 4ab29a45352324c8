"""Addons' mean, median and Gaussian filters."""

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from . import _batches, _bridge, _contexts, _symbolic
from ._bridge import Tensor

# What gpud's filters call tf.pad's modes.
_MODES = {"REFLECT": "mirror", "SYMMETRIC": "reflect", "CONSTANT": "constant"}


class _Window(NamedTuple):
    """An even length reaches one pixel further down, or right, than it does up or left."""

    lengths: tuple[int, ...]
    padding: str
    constant: Any

    def apply(self, batch: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
        """`function` takes the padded batch, and gives a value for each whole window."""
        if not batch.shape.with_rank(4).as_list()[0]:
            # For an empty batch REFLECT fails, and oneDNN's convolution gives the wrong shape.
            count = tf.shape(batch)[0]
            filled = tf.pad(batch, [[0, tf.maximum(1 - count, 0)], [0, 0], [0, 0], [0, 0]])
            filled.set_shape([None, *batch.shape.with_rank(4).as_list()[1:]])
            output = function(self._pad(filled))[:count]
        else:
            output = function(self._pad(batch))
        output.set_shape(batch.shape)
        return output

    def weigh(self, batch: Tensor, weights: Tensor) -> Tensor:
        """Each window's weighted sum, in the dtype of the weights."""
        return self.apply(tf.cast(batch, weights.dtype), lambda padded: correlate(padded, weights))

    def _pad(self, batch: Tensor) -> Tensor:
        margins = [[0, 0], *([(n - 1) // 2, n // 2] for n in self.lengths), [0, 0]]
        if self.padding != "CONSTANT":
            return tf.pad(batch, margins, self.padding)
        return tf.pad(batch, margins, constant_values=_bridge.cast(self.constant, batch.dtype))


def _pair(what: str, value: Any) -> list[Any]:
    is_single = isinstance(value, numbers.Real) or getattr(value, "shape", None) == ()
    if not is_single and not hasattr(value, "__iter__"):
        raise TypeError(f"{what} is {value!r}; it must be a number or a pair of them")
    items = [value] * 2 if is_single else tf.unstack(value) if tf.is_tensor(value) else list(value)
    if len(items) != 2:
        raise ValueError(f"{what} is {value!r}; it must be a number or a pair of them")
    return items


def _arguments(
    name: str, image: Any, filter_shape: Any, padding: str, constant: Any
) -> tuple[Tensor, Any, _Window]:
    """The image as a batch, the rank that it had, and the window."""
    image = tf.convert_to_tensor(image)
    batch = _batches.to_batch(f"{name}: image", image)
    lengths = list(map(tf.get_static_value, _pair(f"{name}: filter_shape", filter_shape)))
    if any(n is None or n != int(n) or n < 1 for n in lengths):
        raise ValueError(f"{name}: filter_shape is {filter_shape!r}; give constant integers from 1")
    mode = str(padding).upper()
    _bridge.check_choice(f"{name}: padding", mode, *_MODES)
    for length, side in zip(lengths, batch.shape.with_rank(4).as_list()[1:3], strict=True):
        least = length // 2 + (mode == "REFLECT")
        if mode != "CONSTANT" and side is not None and side < least:
            raise _bridge.invalid(
                f"{name}: the image has a side of {side}; for a filter of {length} and {mode} "
                f"padding it must be at least {least}"
            )
    return batch, _batches.get_ndims(image), _Window(tuple(map(int, lengths)), mode, constant)


def _real_dtype(batch: Tensor) -> Any:
    return tf.float64 if batch.dtype == tf.float64 else tf.float32


def correlate(batch: Tensor, weights: Tensor, padding: str = "VALID") -> Tensor:
    """Weighs each channel with the same matrix, in the matrix's dtype."""
    channels = batch.shape.with_rank(4).as_list()[3] or tf.shape(batch)[3]
    kernel = tf.tile(weights[..., None, None], [1, 1, channels, 1])
    return tf.nn.depthwise_conv2d(tf.cast(batch, weights.dtype), kernel, [1] * 4, padding)


def _is_for_gpud(batch: Tensor) -> bool:
    """Integers are truncated, so another order of additions would change them by a whole level."""
    is_free = _contexts.is_never_exported() and not _contexts.is_for_xla()
    return batch.dtype.is_floating and is_free and not _contexts.is_recording()


def _by_gpud(batch: Tensor, window: _Window, weights: list[Tensor]) -> Tensor:
    """`weights` has a vector for each of the two axes."""
    real = _real_dtype(batch)
    return _bridge.run(
        "separable_filter",
        [tf.cast(batch, real), tf.cast(tf.concat(weights, 0), tf.float64)],
        real,
        batch.shape,
        sizes=window.lengths,
        axes=(1, 2),
        origins=[n % 2 - 1 for n in window.lengths],
        mode=_MODES[window.padding],
        cval=_bridge.cast(window.constant, tf.float64),
    )


@_symbolic.traceable
@_symbolic.portable
def mean_filter2d(
    image: Tensor,
    filter_shape: Any = (3, 3),
    padding: str = "REFLECT",
    constant_values: Tensor = 0,
    name: str | None = None,
) -> Tensor:
    """The mean of a window of (height, width) pixels. `padding` is a mode of tf.pad."""
    with tf.name_scope(name or "mean_filter2d"):
        batch, rank, window = _arguments(
            "mean_filter2d", image, filter_shape, padding, constant_values
        )
        if _is_for_gpud(batch):
            weights = [tf.constant(1 / n, tf.float64, [n]) for n in window.lengths]
            means = _by_gpud(batch, window, weights)
        else:
            sums = window.weigh(batch, tf.ones(window.lengths, _real_dtype(batch)))
            area = window.lengths[0] * window.lengths[1]
            # A compiler may multiply by 1 / area, which can fall just short of a whole number.
            means = sums / area if batch.dtype.is_floating else (sums + tf.sign(sums) / 2) / area
        return _batches.from_4D_image(tf.cast(means, batch.dtype), rank)


def _medians(padded: Tensor, lengths: tuple[int, ...]) -> Tensor:
    dtype, area, channels = padded.dtype, lengths[0] * lengths[1], tf.shape(padded)[3]
    # XLA extracts patches by a convolution, which takes only floats.
    wide = tf.float64 if dtype.size > 2 and dtype != tf.float32 else tf.float32
    if dtype.size < 4 or _contexts.is_for_xla():
        padded = tf.cast(padded, wide)
    patches = tf.image.extract_patches(padded, [1, *lengths, 1], [1] * 4, [1] * 4, "VALID")
    patches = tf.reshape(patches, [*tf.unstack(tf.shape(patches)[:3], 3), area, channels])
    greatest = tf.math.top_k(tf.transpose(patches, [0, 1, 2, 4, 3]), area // 2 + 1).values
    if area % 2:
        return tf.cast(greatest[..., -1], dtype)
    return tf.cast(tf.reduce_mean(tf.cast(greatest[..., -2:], wide), -1), dtype)


@_symbolic.traceable
@_symbolic.portable
def median_filter2d(
    image: Tensor,
    filter_shape: Any = (3, 3),
    padding: str = "REFLECT",
    constant_values: Tensor = 0,
    name: str | None = None,
) -> Tensor:
    """As mean_filter2d, but the median. That of an even count is the mean of the middle two."""
    with tf.name_scope(name or "median_filter2d"):
        batch, rank, window = _arguments(
            "median_filter2d", image, filter_shape, padding, constant_values
        )
        medians = window.apply(batch, lambda padded: _medians(padded, window.lengths))
        return _batches.from_4D_image(medians, rank)


def _gaussian_weights(length: int, sigma: Any, dtype: Any) -> Tensor:
    sigma = _bridge.cast(sigma, dtype)
    if (known := tf.get_static_value(sigma)) is not None and known < 0:
        raise ValueError(f"gaussian_filter2d: sigma is {known}; it must not be negative")
    squares = tf.constant([-((k - (length - 1) // 2) ** 2) for k in range(length)], dtype)
    # At this variance only the centre has weight, so a sigma of 0 leaves the image as it is.
    return tf.nn.softmax(squares / (2 * tf.maximum(sigma**2, 1e-8)))


@_symbolic.traceable
@_symbolic.portable
def gaussian_filter2d(
    image: Tensor,
    filter_shape: Any = (3, 3),
    sigma: Any = 1.0,
    padding: str = "REFLECT",
    constant_values: Tensor = 0,
    name: str | None = None,
) -> Tensor:
    """As mean_filter2d, but with Gaussian weights. `sigma` is in pixels: one, or (down, across)."""
    with tf.name_scope(name or "gaussian_filter2d"):
        batch, rank, window = _arguments(
            "gaussian_filter2d", image, filter_shape, padding, constant_values
        )
        real, sigmas = _real_dtype(batch), _pair("gaussian_filter2d: sigma", sigma)
        down, across = map(_gaussian_weights, window.lengths, sigmas, [real] * 2)
        if _is_for_gpud(batch):
            blurred = _by_gpud(batch, window, [down, across])
        else:
            blurred = window.weigh(batch, down[:, None] * across)
        return _batches.from_4D_image(tf.cast(blurred, batch.dtype), rank)
