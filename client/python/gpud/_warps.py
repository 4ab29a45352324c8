"""The geometry behind gpud.image, which the frameworks also need for gradients."""

import math
from typing import Any

import numpy as np

from ._convert import input_array, is_stand_in
from ._errors import InvalidError
from ._gpud import run
from ._types import Array

_SCALARS = (float, int, np.float32, np.float64)


def _sum_to(gradient: Array, like: Array) -> Array:
    """Undoes broadcasting."""
    extra = gradient.ndim - like.ndim
    axes = [a for a, n in enumerate(gradient.shape) if a < extra or n != like.shape[a - extra]]
    return np.reshape(gradient.sum(tuple(axes)), like.shape) if axes else gradient


def numbers(what: str, value: Any, ranks: tuple[int, ...], last: int | None = None) -> Array:
    """A parameter as float32, with one of some ranks, and perhaps a fixed last axis."""
    try:
        array = value if is_stand_in(value) else np.asarray(value)
    except ValueError as error:
        raise InvalidError(f"{what} is not an array: {error}") from None
    if array.dtype.kind not in "iuf":
        raise InvalidError(f"{what} has dtype {array.dtype}; it must hold real numbers")
    if array.ndim not in ranks or (last is not None and array.shape[-1] != last):
        rule = " or ".join(map(str, ranks)) + (f", with a last axis of {last}" if last else "")
        raise InvalidError(f"{what} has shape {array.shape}; its rank must be {rule}")
    return array.astype(np.float32, copy=False)


def has_channels_first(caller: str, data_format: object) -> bool:
    if not isinstance(data_format, str) or data_format not in ("channels_last", "channels_first"):
        raise InvalidError(
            f"{caller}: data_format is {data_format!r}; it must be channels_last or channels_first"
        )
    return data_format == "channels_first"


def plane_of(caller: str, shape: tuple[int, ...], channels_first: bool = False) -> tuple[int, ...]:
    """The height and width of images."""
    if len(shape) not in (2, 3, 4):
        raise InvalidError(f"{caller}: images has shape {shape}; its rank must be 2, 3 or 4")
    if channels_first:
        return shape[-2:]
    return shape[1:3] if len(shape) == 4 else shape[:2]


def project(
    images: Any,
    transforms: Array,
    interpolation: object = "nearest",
    fill_mode: object = "constant",
    fill_value: Any = 0.0,
    output_shape: Any = None,
    channels_first: bool = False,
    rounds: bool = True,
    on: Any = None,
    timeout: float | None = None,
) -> Array:
    """Calls the operator. Attributes that release 0.1.0 lacks are sent only where they matter, so
    that its daemon can serve the other calls."""
    interpolation = str(interpolation).lower()
    if rounds := rounds and interpolation == "bilinear":
        if not isinstance(images, np.ndarray):
            images = input_array("projective_transform", 0, images)
        rounds = images.dtype.kind in "iu"
    output: Array = run(
        "projective_transform",
        images,
        transforms,
        interpolation=interpolation,
        fill_mode=str(fill_mode).lower(),
        output_shape=output_shape,
        fill_value=fill_value,
        data_format="channels_first" if channels_first else None,
        rounding="nearest" if rounds else None,
        on=on,
        timeout=timeout,
    )
    return output


def _affine(like: Any, *first_six: Any) -> Array:
    """Each term is a number, or has the shape of `like`."""
    if not like.shape and not is_stand_in(like):
        return np.array((*first_six, 0, 0), np.float32)
    transforms = np.zeros((*like.shape, 8), np.float32, like=like)
    for index, term in enumerate(first_six):
        transforms[..., index] = term
    return transforms


def rotations(angles: Any, shape: tuple[int, ...], channels_first: bool = False) -> Array:
    """About the centre. In float32, because rounding decides the ties of `nearest` as in Addons."""
    height, width = plane_of("rotate", shape, channels_first)
    bottom, right = np.float32(height - 1), np.float32(width - 1)
    cos: Any
    sin: Any
    if type(angles) in _SCALARS and abs(angles) < 1e9:
        # Arithmetic on arrays would take as long as turning a small image.
        angle = float(np.float32(angles))
        cos, sin = np.float32(math.cos(angle)), np.float32(math.sin(angle))
    else:
        wide = numbers("rotate: angles", angles, (0, 1)).astype(np.float64).reshape(-1)
        with np.errstate(invalid="ignore"):
            cos, sin = np.cos(wide).astype(np.float32), np.sin(wide).astype(np.float32)
    across = right - (cos * right - sin * bottom)
    down = bottom - (sin * right + cos * bottom)
    return _affine(cos, cos, -sin, across / 2, sin, cos, down / 2)


def shifts(translations: object) -> Array:
    moves = numbers("translate: translations", translations, (1, 2), last=2)
    return _affine(moves[..., 0], 1, 0, -moves[..., 0], 0, 1, -moves[..., 1])


def shears(caller: str, level: object) -> Array:
    slope = numbers(f"{caller}: level", level, (0, 1))
    terms = (1, slope, 0, 0, 1, 0) if caller == "shear_x" else (1, 0, 0, slope, 1, 0)
    return _affine(slope, *terms)


def inverses(transforms: Array) -> Array:
    rows = transforms.reshape(-1, 8)
    matrices = np.column_stack([rows, np.ones(len(rows))]).reshape(-1, 3, 3)
    try:
        undone = np.linalg.inv(matrices).reshape(-1, 9)
    except np.linalg.LinAlgError:
        raise InvalidError("a transform has no inverse, which its gradient needs") from None
    with np.errstate(all="ignore"):
        return np.asarray(undone[:, :8] / undone[:, 8:], np.float32)


# ---- Optical flow ----


class Flow:
    """Where a flow field samples an image: `points`, clamped to it, as resampler takes them."""

    def __init__(self, image: object, flow: object, channels_first: bool = False) -> None:
        self.channels_first = channels_first
        self.image = input_array("dense_image_warp", 0, image)
        self.flow = input_array("dense_image_warp", 1, flow)
        for name, array in (("image", self.image), ("flow", self.flow)):
            if array.dtype.kind != "f":
                raise InvalidError(
                    f"dense_image_warp: {name} has dtype {array.dtype}; it must be float"
                )
        if self.image.ndim != 4:
            axes = "[N, C, H, W]" if channels_first else "[N, H, W, C]"
            raise InvalidError(
                f"dense_image_warp: image has shape {self.image.shape}; it must be {axes}"
            )
        count = self.image.shape[0]
        height, width = plane_of("dense_image_warp", self.image.shape, channels_first)
        try:
            moves = np.broadcast_to(self.flow, (count, height, width, 2))
        except ValueError:
            raise InvalidError(
                f"dense_image_warp: flow has shape {self.flow.shape}; for this image it must be "
                f"{(count, height, width, 2)}"
            ) from None
        self.dtype = np.result_type(self.image, self.flow, np.float32)
        self.last = (width - 1, height - 1)
        self.wanted = (
            np.arange(width, dtype=self.dtype) - moves[..., 1],
            np.arange(height, dtype=self.dtype)[:, None] - moves[..., 0],
        )
        self.points = np.empty(moves.shape, self.dtype, like=moves)
        for axis, last in enumerate(self.last):
            np.clip(self.wanted[axis], 0, last, out=self.points[..., axis])

    def warp(self, **place: Any) -> Array:
        output: Array = self._run("resampler", self._wide(self.image), self.points, **place)
        # The resampler gives 0 for these, which would hide a network that has diverged.
        if is_stand_in(self.flow) or np.isnan(self.flow).any():
            pixels = np.moveaxis(output, 1, -1) if self.channels_first else output
            pixels[np.isnan(self.points).any(axis=-1)] = np.nan
        return output.astype(self.image.dtype, copy=False)

    def gradients(self, grad: Array) -> tuple[Array, Array]:
        """For the image and the flow. At whole pixels the slope is 0, as in Addons, except on the
        last row or column, where it is the one from inside."""
        image, grad = self._wide(self.image), self._wide(grad)
        for_image, slopes = self._run("resampler_grad", image, self.points, grad)
        for_flow = np.empty_like(slopes)
        for axis, last in enumerate(self.last):
            wanted, slope = self.wanted[axis], slopes[..., axis]
            is_between = (wanted > 0) & (wanted < last) & (wanted != np.floor(wanted))
            for_flow[..., 1 - axis] = np.where(is_between, -slope, 0)
            if last > 0 and (is_last := wanted == last).any():
                inside = self.points.copy()
                inside[is_last, axis] -= 0.5
                from_inside = self._run("resampler_grad", image, inside, grad)[1]
                for_flow[is_last, 1 - axis] = -from_inside[is_last, axis]
        return (
            for_image.astype(self.image.dtype, copy=False),
            _sum_to(for_flow, self.flow).astype(self.flow.dtype, copy=False),
        )

    def _run(self, op: str, *arrays: Array, **place: Any) -> Any:
        return run(
            op, *arrays, data_format="channels_first" if self.channels_first else None, **place
        )

    def _wide(self, array: Array) -> Array:
        return array.astype(self.dtype, copy=False)
