"""Rotations, shifts, shears and other conveniences over the image operators, on NumPy arrays.

Images are [H, W], [H, W, C] or [N, H, W, C] unless stated, so rank 3 is one image, never a volume.
With data_format="channels_first" the warps and resize take PyTorch's [C, H, W] or [N, C, H, W]
instead. A blend of integers is rounded to the nearest, with halves away from zero.

But for resize, the names and the other arguments are those of TensorFlow Addons, without `name`.
`on` and `timeout` are as for gpud.run.
"""

from __future__ import annotations as _annotations

import math as _math
import typing as _typing

import numpy as _np

from . import _convert, _errors, _gpud, _warps
from ._resize import resize
from ._types import Array as _Array
from ._types import Input as _Input
from ._types import Place as _Place

__all__ = [
    "dense_image_warp",
    "random_hsv_in_yiq",
    "resize",
    "rotate",
    "shear_x",
    "shear_y",
    "transform",
    "translate",
]


def transform(
    images: _Input,
    transforms: _Input,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    output_shape: _typing.Sequence[int] | _Array | None = None,
    *,
    fill_value: float = 0.0,
    data_format: str = "channels_last",
    on: _Place = None,
    timeout: float | None = None,
) -> _Array:
    """gpud.projective_transform, given transforms of any real dtype and names in either case.

    Rank 3 is [H, W, C], or [C, H, W] with channels first. Integers are rounded to the nearest.
    """
    first = _warps.has_channels_first("transform", data_format)
    maps = _warps.numbers("transform: transforms", transforms, (1, 2), last=8)
    return _warps.project(
        images,
        maps,
        interpolation,
        fill_mode,
        fill_value,
        output_shape,
        first,
        on=on,
        timeout=timeout,
    )


def rotate(
    images: _Input,
    angles: _Input,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    *,
    fill_value: float = 0.0,
    data_format: str = "channels_last",
    on: _Place = None,
    timeout: float | None = None,
) -> _Array:
    """Turns images anticlockwise about their centres, by an angle in radians or one for each.

    Rank 3 is [H, W, C], or [C, H, W] with channels first. Integers are rounded to the nearest.
    """
    first = _warps.has_channels_first("rotate", data_format)
    if not isinstance(images, _np.ndarray):
        images = _convert.input_array("rotate", 0, images)
    maps = _warps.rotations(angles, images.shape, first)
    return _warps.project(
        images, maps, interpolation, fill_mode, fill_value, None, first, on=on, timeout=timeout
    )


def translate(
    images: _Input,
    translations: _Input,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    *,
    fill_value: float = 0.0,
    data_format: str = "channels_last",
    on: _Place = None,
    timeout: float | None = None,
) -> _Array:
    """Moves images right and down by [dx, dy] pixels, or by one such pair for each.

    Rank 3 is [H, W, C], or [C, H, W] with channels first. Integers are rounded to the nearest.
    """
    first = _warps.has_channels_first("translate", data_format)
    maps = _warps.shifts(translations)
    return _warps.project(
        images, maps, interpolation, fill_mode, fill_value, None, first, on=on, timeout=timeout
    )


def _shear(
    caller: str,
    image: _Input,
    level: _Input,
    replace: _Input,
    data_format: str,
    **place: _typing.Any,
) -> _Array:
    image = _convert.input_array(caller, 0, image)
    first = _warps.has_channels_first(caller, data_format)
    plane = _warps.plane_of(caller, image.shape, first)
    transforms = _warps.shears(caller, level)
    _warps.numbers(f"{caller}: replace", replace, (0, 1))
    colour = _np.asarray(replace, _np.float64).reshape(-1)
    channels = image.shape[-3 if first else -1] if image.ndim > 2 else 1
    if len(colour) not in (1, channels):
        raise _errors.InvalidError(
            f"{caller}: replace has {len(colour)} values; it must have one, or one for each of the "
            f"{channels} channels"
        )
    if len(_np.unique(colour)) == 1:
        return transform(image, transforms, fill_value=colour[0], data_format=data_format, **place)

    output = transform(image, transforms, data_format=data_format, **place)
    ones = _np.ones((transforms.size // 8, *plane, 1), _np.uint8)
    is_outside = transform(ones, transforms, **place) == 0
    if image.dtype.kind in "iu":  # As the operator treats a fill_value.
        limits = _np.iinfo(image.dtype)
        colour = _np.clip(_np.nan_to_num(colour), limits.min, _np.nextafter(limits.max + 1.0, 0))
    if first:
        colour, is_outside = colour[:, None, None], _np.moveaxis(is_outside, -1, 1)
    _np.copyto(output, colour, "unsafe", is_outside if image.ndim == 4 else is_outside[0])
    return output


def shear_x(
    image: _Input,
    level: _Input,
    replace: _Input,
    *,
    data_format: str = "channels_last",
    on: _Place = None,
    timeout: float | None = None,
) -> _Array:
    """Moves row y left by level * y. `replace` fills the gap: a number, or one for each channel."""
    return _shear("shear_x", image, level, replace, data_format, on=on, timeout=timeout)


def shear_y(
    image: _Input,
    level: _Input,
    replace: _Input,
    *,
    data_format: str = "channels_last",
    on: _Place = None,
    timeout: float | None = None,
) -> _Array:
    """Moves column x up by level * x. `replace` is as for shear_x."""
    return _shear("shear_y", image, level, replace, data_format, on=on, timeout=timeout)


def dense_image_warp(
    image: _Input,
    flow: _Input,
    *,
    data_format: str = "channels_last",
    on: _Place = None,
    timeout: float | None = None,
) -> _Array:
    """Samples a float [N, H, W, C] image bilinearly at (y, x) - flow[n, y, x], clamped to it.

    With channels first the image is [N, C, H, W]; the flow is [N, H, W, 2] either way.
    """
    first = _warps.has_channels_first("dense_image_warp", data_format)
    return _warps.Flow(image, flow, first).warp(on=on, timeout=timeout)


def _hsv_ranges(
    max_delta_hue: float, saturation: tuple[float, float], value: tuple[float, float]
) -> list[tuple[float, float]]:
    if not 0 <= max_delta_hue < _math.inf:
        raise _errors.InvalidError(
            f"random_hsv_in_yiq: max_delta_hue is {max_delta_hue}; it must be finite and at least 0"
        )
    for name, (lower, upper) in (("saturation", saturation), ("value", value)):
        if not 0 <= lower <= upper < _math.inf:
            raise _errors.InvalidError(
                f"random_hsv_in_yiq: lower_{name} is {lower} and upper_{name} is {upper}; they "
                "must be finite, with 0 <= lower <= upper"
            )
    return [(-max_delta_hue, max_delta_hue), saturation, value]


def random_hsv_in_yiq(
    image: _Input,
    max_delta_hue: float = 0,
    lower_saturation: float = 1,
    upper_saturation: float = 1,
    lower_value: float = 1,
    upper_value: float = 1,
    seed: int | _np.random.Generator | None = None,
    *,
    on: _Place = None,
    timeout: float | None = None,
) -> _Array:
    """gpud.adjust_hsv_in_yiq with values drawn uniformly by numpy.random.default_rng(seed)."""
    ranges = _hsv_ranges(
        max_delta_hue, (lower_saturation, upper_saturation), (lower_value, upper_value)
    )
    hue, saturation, value = _np.random.default_rng(seed).uniform(*_np.transpose(ranges))
    output: _Array = _gpud.run(
        "adjust_hsv_in_yiq",
        image,
        delta_hue=hue,
        scale_saturation=saturation,
        scale_value=value,
        on=on,
        timeout=timeout,
    )
    return output
