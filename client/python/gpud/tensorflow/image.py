"""Addons' image functions. Images are [H, W], [H, W, C] or [N, H, W, C] unless stated."""

import tensorflow as _tf

from .. import image as _on_arrays
from . import _bridge, _colour, _flow, _symbolic, _warping
from ._augmenting import blend, cutout, equalize, random_cutout, sharpness
from ._bridge import Tensor as _Tensor
from ._filters import gaussian_filter2d, mean_filter2d, median_filter2d
from ._interpolating import interpolate_bilinear, interpolate_spline, sparse_image_warp
from ._transforms import (
    angles_to_projective_transforms,
    compose_transforms,
    translations_to_projective_transforms,
)

__all__ = [
    "adjust_hsv_in_yiq",
    "angles_to_projective_transforms",
    "blend",
    "compose_transforms",
    "connected_components",
    "cutout",
    "dense_image_warp",
    "equalize",
    "euclidean_dist_transform",
    "gaussian_filter2d",
    "interpolate_bilinear",
    "interpolate_spline",
    "mean_filter2d",
    "median_filter2d",
    "random_cutout",
    "random_hsv_in_yiq",
    "resampler",
    "rotate",
    "sharpness",
    "shear_x",
    "shear_y",
    "sparse_image_warp",
    "transform",
    "translate",
    "translate_xy",
    "translations_to_projective_transforms",
]

_FLOATS = (_tf.float16, _tf.float32, _tf.float64)


@_symbolic.portable
def transform(
    images: _Tensor,
    transforms: _Tensor,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    output_shape: _Tensor | None = None,
    name: str | None = None,
    fill_value: _Tensor = 0.0,
) -> _Tensor:
    """Warps images by projective maps from output to input pixels: [8], [1, 8] or [N, 8].

    `interpolation` is nearest or bilinear; `fill_mode` is constant, reflect, wrap or nearest.
    """
    with _tf.name_scope(name or "transform"):
        images = _warping.as_images("transform", images)
        transforms = _bridge.cast(transforms, _tf.float32)
        _bridge.check_rank("transform: transforms", transforms, 1, 2)
        if output_shape is not None:
            output_shape = _bridge.integers("transform: output_shape", output_shape)
            if not output_shape.shape.is_compatible_with([2]):
                raise ValueError(
                    f"transform: output_shape has shape {output_shape.shape}; it must hold a "
                    "height and a width"
                )
        modes = {"interpolation": interpolation, "fill_mode": fill_mode}
        return _warping.warp("transform", images, transforms, fill_value, output_shape, **modes)


@_symbolic.portable
def rotate(
    images: _Tensor,
    angles: _Tensor,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    name: str | None = None,
    fill_value: _Tensor = 0.0,
) -> _Tensor:
    """Turns images anticlockwise about their centres, by an angle in radians or one for each."""
    with _tf.name_scope(name or "rotate"):
        images, angles = _warping.as_images("rotate", images), _bridge.cast(angles, _tf.float32)
        _bridge.check_rank("rotate: angles", angles, 0, 1)
        return _warping.warp(
            "rotate", images, angles, fill_value, interpolation=interpolation, fill_mode=fill_mode
        )


@_symbolic.traceable
@_symbolic.portable
def translate(
    images: _Tensor,
    translations: _Tensor,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    name: str | None = None,
    fill_value: _Tensor = 0.0,
) -> _Tensor:
    """Moves images right and down by [dx, dy] pixels, or by one such pair for each."""
    with _tf.name_scope(name or "translate"):
        images = _warping.as_images("translate", images)
        moves = _bridge.cast(translations, _tf.float32)
        _bridge.check_rank("translate: translations", moves, 1, 2, error=TypeError)
        return _warping.warp(
            "translate", images, moves, fill_value, interpolation=interpolation, fill_mode=fill_mode
        )


@_symbolic.portable
def translate_xy(image: _Tensor, translate_to: _Tensor, replace: _Tensor) -> _Tensor:
    """translate by [dx, dy], where `replace` fills the gap: a number, or one for each channel."""
    image, moves = (
        _warping.as_images("translate_xy", image),
        _bridge.cast(translate_to, _tf.float32),
    )
    _bridge.check_rank("translate_xy: translate_to", moves, 1, 2)
    return _warping.warp_onto_colour("translate_xy", image, moves, replace)


@_symbolic.portable
def shear_x(image: _Tensor, level: _Tensor, replace: _Tensor) -> _Tensor:
    """Moves row y left by level * y. `replace` fills the gap: a number, or one for each channel."""
    return _warping.shear("shear_x", image, level, replace)


@_symbolic.portable
def shear_y(image: _Tensor, level: _Tensor, replace: _Tensor) -> _Tensor:
    """Moves column x up by level * x. `replace` is as for shear_x."""
    return _warping.shear("shear_y", image, level, replace)


@_symbolic.on_gpud
def euclidean_dist_transform(
    images: _Tensor, dtype: _tf.DType = _tf.float32, name: str | None = None
) -> _Tensor:
    """The distance from each pixel of uint8 images to the nearest 0 in its channel."""
    with _tf.name_scope(name or "euclidean_dist_transform"):
        images, dtype = _tf.convert_to_tensor(images), _tf.as_dtype(dtype)
        if dtype == _tf.bfloat16:
            return _tf.cast(euclidean_dist_transform(images), dtype)
        _bridge.check_dtype("euclidean_dist_transform: images", images.dtype, [_tf.uint8])
        _bridge.check_dtype("euclidean_dist_transform: the output", dtype, _FLOATS)
        _bridge.check_rank("euclidean_dist_transform: images", images, 2, 3, 4)
        return _bridge.run(
            "euclidean_distance_transform", [images], dtype, images.shape, dtype=dtype.name
        )


def _comparable(images: _Tensor) -> _Tensor:
    """Pixels in a dtype that the operator takes, equal where they were, and 0 where they were."""
    if images.dtype == _tf.string:
        numbers = _tf.unique(_tf.concat([[""], _tf.reshape(images, [-1])], 0)).idx
        return _tf.reshape(numbers[1:], _tf.shape(images))
    return images


@_symbolic.traceable
@_symbolic.on_gpud
def connected_components(images: _Tensor, name: str | None = None) -> _Tensor:
    """Numbers the 4-connected regions of equal pixels in [H, W] or [N, H, W] images, from 1 on
    through the batch. Zero, false and the empty string are background, and get 0."""
    with _tf.name_scope(name or "connected_components"):
        images = _tf.convert_to_tensor(images)
        _bridge.check_rank("connected_components: images", images, 2, 3, error=TypeError)
        return _bridge.run("connected_components", [_comparable(images)], _tf.int32, images.shape)


@_symbolic.on_gpud
def adjust_hsv_in_yiq(
    image: _Tensor,
    delta_hue: _Tensor = 0,
    scale_saturation: _Tensor = 1,
    scale_value: _Tensor = 1,
    name: str | None = None,
) -> _Tensor:
    """Turns the hue of RGB images by an angle in radians, and scales their saturation and value."""
    with _tf.name_scope(name or "adjust_hsv_in_yiq"):
        image = _tf.convert_to_tensor(image)
        shape = _bridge.lengths_of(image)
        is_wrong = shape is not None and (len(shape) < 3 or shape[-1] not in (None, 3))
        if is_wrong and not _tf.executing_eagerly():
            raise ValueError(f"adjust_hsv_in_yiq: image is {shape}; it must be [..., H, W, 3]")
        values = [_bridge.cast(x, _tf.float64) for x in (delta_hue, scale_saturation, scale_value)]
        if image.dtype in (_tf.uint8, *_FLOATS):
            return _colour.adjust(image, *values)
        adjusted = _colour.adjust(_tf.image.convert_image_dtype(image, _tf.float32), *values)
        return _tf.image.convert_image_dtype(adjusted, image.dtype, saturate=True)


@_symbolic.on_gpud
def random_hsv_in_yiq(
    image: _Tensor,
    max_delta_hue: _Tensor = 0,
    lower_saturation: _Tensor = 1,
    upper_saturation: _Tensor = 1,
    lower_value: _Tensor = 1,
    upper_value: _Tensor = 1,
    seed: int | None = None,
    name: str | None = None,
) -> _Tensor:
    """adjust_hsv_in_yiq with values drawn by tf.random.uniform, once for all of the images."""
    bounds = [max_delta_hue, lower_saturation, upper_saturation, lower_value, upper_value]
    known = [_tf.get_static_value(x) if _tf.is_tensor(x) else x for x in bounds]
    if all(bound is not None for bound in known):
        try:
            _on_arrays._hsv_ranges(known[0], (known[1], known[2]), (known[3], known[4]))
        except ValueError as error:  # AutoGraph disguises the classes that it does not know.
            raise ValueError(*error.args) from None

    def draw(lower: _Tensor, upper: _Tensor) -> _Tensor:
        if not _tf.is_tensor(lower) and not _tf.is_tensor(upper) and lower == upper:
            return lower
        lower, upper = _bridge.cast(lower, _tf.float32), _bridge.cast(upper, _tf.float32)
        return _tf.random.uniform([], lower, upper, seed=seed)

    with _tf.name_scope(name or "random_hsv_in_yiq"):
        hue = draw(-max_delta_hue, max_delta_hue)
        saturation = draw(lower_saturation, upper_saturation)
        return adjust_hsv_in_yiq(image, hue, saturation, draw(lower_value, upper_value))


@_symbolic.traceable
@_symbolic.on_gpud
def resampler(data: _Tensor, warp: _Tensor, name: str | None = None) -> _Tensor:
    """Samples [B, H, W, C] images bilinearly at [B, ..., 2] points (x, y), with zeros outside."""
    with _tf.name_scope(name or "resampler"):
        data = _tf.convert_to_tensor(data)
        is_bfloat16 = data.dtype == _tf.bfloat16
        warp = _tf.convert_to_tensor(warp, dtype_hint=None if is_bfloat16 else data.dtype)
        if is_bfloat16:  # It cannot hold a place in an image well, so `warp` may be any float.
            wide = (_tf.cast(x, _tf.float32) for x in (data, warp))
            return _tf.cast(resampler(*wide), data.dtype)

        def shape() -> _tf.TensorShape:
            _bridge.check_dtype("resampler: data", data.dtype, _FLOATS)
            _bridge.check_dtype("resampler: warp", warp.dtype, [data.dtype])
            _bridge.check_rank("resampler: data", data, 4)
            return warp.shape[:-1].concatenate(data.shape.with_rank(4)[3:])

        return _bridge.run("resampler", [data, warp], data.dtype, shape)


@_symbolic.traceable
@_symbolic.portable
def dense_image_warp(image: _Tensor, flow: _Tensor, name: str | None = None) -> _Tensor:
    """Samples [N, H, W, C] images bilinearly at (y, x) - flow[n, y, x], clamped to their edges."""
    with _tf.name_scope(name or "dense_image_warp"):
        return _flow.warp(_tf.convert_to_tensor(image), _tf.convert_to_tensor(flow))
