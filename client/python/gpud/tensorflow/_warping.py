"""Addons' projective warps: checks their arguments, and turns their parameters into transforms."""

from typing import Any

import numpy as np
import tensorflow as tf

from .. import _warps, image
from . import _bridge, _contexts, _projection
from ._bridge import Tensor

_DTYPES = (tf.uint8, tf.int32, tf.int64, tf.float16, tf.bfloat16, tf.float32, tf.float64)
_CHOICES = {
    "interpolation": ("nearest", "bilinear"),
    "fill_mode": ("constant", "reflect", "wrap", "nearest"),
}


def as_images(name: str, images: Any) -> Tensor:
    images = tf.convert_to_tensor(images)
    _bridge.check_dtype(f"{name}: images", images.dtype, _DTYPES)
    _bridge.check_rank(f"{name}: images", images, 2, 3, 4)
    return images


def _rows(what: str, parameter: Tensor, length: int) -> Tensor:
    """A parameter that has a last axis of that length, as a matrix."""
    lengths = _bridge.lengths_of(parameter)
    if lengths and lengths[-1] not in (None, length):
        raise _bridge.invalid(f"{what} has shape {parameter.shape}; its last axis must be {length}")
    if lengths and lengths[-1] and (len(lengths) == 2 or length == 8):
        return parameter
    return tf.ensure_shape(tf.reshape(parameter, [-1, tf.shape(parameter)[-1]]), [None, length])


def _affine(like: Tensor, *first_six: Any) -> Tensor:
    """Each term is a number, or a vector of the length of `like`."""
    terms = (*first_six, 0, 0)
    return tf.stack([x if tf.is_tensor(x) else tf.ones_like(like) * x for x in terms], 1)


def rotations(angles: Tensor, height: Any, width: Any) -> Tensor:
    """About the centre, with the bits that gpud.image gives. The sides are numbers or tensors."""
    if not any(map(tf.is_tensor, (height, width))) and (known := _known(angles)) is not None:
        return tf.constant(_warps.rotations(known, (height, width)))
    y, x = (
        (tf.cast(side, tf.float32) - 1) / 2 if tf.is_tensor(side) else (side - 1) / 2
        for side in (height, width)
    )
    centre, with_cos, with_sin = (
        tf.convert_to_tensor(terms, tf.float32)
        for terms in (
            [0, 0, x, 0, 0, y, 0, 0],
            [-1, 0, x, 0, -1, y, 0, 0],
            [0, 1, -y, -1, 0, x, 0, 0],
        )
    )
    # Each op takes about as long as turning a small image, so all terms are computed at once.
    wide = tf.cast(angles if angles.shape.rank == 0 else tf.reshape(angles, [-1, 1]), tf.float64)
    cos, sin = tf.cast(tf.cos(wide), tf.float32), tf.cast(tf.sin(wide), tf.float32)
    return centre - (cos * with_cos + sin * with_sin)


def shifts(translations: Tensor) -> Tensor:
    if (known := _known(translations)) is not None:
        with _bridge.errors_for_tensorflow():
            return tf.constant(_warps.shifts(known))
    across, down = tf.unstack(_rows("translate: translations", translations, 2), 2, axis=1)
    return _affine(across, 1, 0, -across, 0, 1, -down)


def _shears(name: str, level: Tensor) -> Tensor:
    if (known := _known(level)) is not None:
        return tf.constant(_warps.shears(name, known))
    slope = tf.reshape(level, [-1])
    return _affine(
        slope, *((1, slope, 0, 0, 1, 0) if name == "shear_x" else (1, 0, 0, slope, 1, 0))
    )


def _known(tensor: Tensor) -> Any:
    """Its value as an array, if that is known now. NumPy is then quicker than TensorFlow's ops."""
    value = tf.get_static_value(tensor)
    return None if value is None else np.asarray(value)[()]


def _transforms(name: str, parameter: Tensor, images: Tensor) -> Tensor:
    if name == "rotate":
        plane = _projection.plane_of(images)
        transforms = rotations(parameter, plane[0], plane[1])
    elif name in ("translate", "translate_xy"):
        transforms = shifts(parameter)
    elif name == "transform":
        transforms = _rows("transform: transforms", parameter, 8)
    else:
        transforms = _shears(name, parameter)
    given, lengths = _bridge.lengths_of(transforms), _bridge.lengths_of(images)
    if given and lengths and len(given) == 2:
        count = lengths[0] if len(lengths) == 4 else 1
        if count is not None and given[0] not in (None, 1, count):
            raise _bridge.invalid(
                f"{name}: got {given[0]} transforms for {count} images; give one, or one for each"
            )
    return transforms


def _modes(name: str, given: dict[str, Any]) -> _projection.Modes:
    chosen = {what: str(value).lower() for what, value in given.items()}
    for what, value in chosen.items():
        if value not in _CHOICES[what]:
            raise _bridge.invalid(
                f"{name}: {what} is {given[what]!r}; it must be one of {', '.join(_CHOICES[what])}"
            )
    return _projection.Modes(**chosen)


def warp(
    name: str,
    images: Tensor,
    parameter: Tensor,
    fill_value: Any,
    output_shape: Tensor | None = None,
    **given_modes: Any,
) -> Tensor:
    """gpud.image's transform, rotate or translate, but truncating integers as Addons does."""
    modes = _modes(name, given_modes)
    is_zero = isinstance(fill_value, int | float) and fill_value == 0
    fill = None if is_zero else _bridge.cast(fill_value, tf.float32)
    # These have no gradient in TensorFlow, which forward mode would take for a slope of 0.
    constants = [parameter if modes.interpolation == "bilinear" else None, fill]
    if any(x is not None and _contexts.has_tangent(x) for x in constants):
        raise NotImplementedError(
            f"gpud's {name} has a derivative only for its images; use tf.stop_gradient on the rest"
        )
    transforms = _transforms(name, parameter, images)
    return _projection.project(images, transforms, output_shape, fill, modes)


def shear(name: str, images: Any, level: Any, replace: Any) -> Tensor:
    images, level = as_images(name, images), _bridge.cast(level, tf.float32)
    _bridge.check_rank(f"{name}: level", level, 0, 1)
    return warp_onto_colour(name, images, level, replace)


def warp_onto_colour(name: str, images: Tensor, parameter: Tensor, replace: Any) -> Tensor:
    """A warp whose gaps get a number, or one for each channel."""
    colour = _bridge.cast(replace, tf.float64)
    _bridge.check_rank(f"{name}: replace", colour, 0, 1)
    lengths, count = _bridge.lengths_of(images), colour.shape.num_elements()
    channels = lengths and (lengths[-1] if len(lengths) > 2 else 1)
    if channels is not None and count not in (None, 1, channels):
        raise _bridge.invalid(
            f"{name}: replace has {count} values; it must have one, or one for each of the "
            f"{channels} channels"
        )
    if isinstance(replace, int | float) and float(np.float32(replace)) == replace:
        return warp(name, images, parameter, replace)
    if name.startswith("shear") and _contexts.is_plain():
        return _bridge.on_arrays(getattr(image, name), images, parameter, colour)[0]

    shape = _projection.batch_shape(images)
    output = warp(name, tf.reshape(images, shape), parameter, 0)
    is_inside = warp(name, tf.ones(tf.concat([shape[:3], [1]], 0), tf.uint8), parameter, 0) > 0
    colour = tf.cast(_projection.representable(colour, images.dtype), images.dtype)
    output = tf.reshape(tf.where(is_inside, output, colour), tf.shape(images))
    output.set_shape(images.shape)
    return output
