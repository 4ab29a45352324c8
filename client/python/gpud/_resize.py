"""gpud.image.resize."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _bfloat16, _convert, _gpud
from ._errors import InvalidError
from ._types import Array, Input, Place
from ._warps import has_channels_first, plane_of

_SIDES = ("top", "left", "bottom", "right")


def _size(size: Any) -> tuple[int, int]:
    try:
        height, width = map(operator.index, size)
    except (TypeError, ValueError):
        raise InvalidError(
            f"resize: size is {size!r}; it must be two integers, (height, width)"
        ) from None
    return height, width


def _box(box: Any) -> dict[str, float]:
    try:
        sides = dict(zip(_SIDES, map(float, box), strict=True))
    except (TypeError, ValueError):
        sides = {}
    # To the operator, a bottom or right of 0 would mean the image's own.
    if not sides or not (sides["bottom"] > 0 and sides["right"] > 0):
        raise InvalidError(
            f"resize: box is {box!r}; it must be (top, left, bottom, right), and not be empty"
        )
    return sides


def resize(
    image: Input,
    size: Sequence[int] | Array,
    method: str = "bilinear",
    antialias: bool = True,
    box: Sequence[float] | Array | None = None,
    *,
    data_format: str = "channels_last",
    on: Place = None,
    timeout: float | None = None,
) -> Array:
    """Resizes [H, W], [H, W, C] or [N, H, W, C] images to (height, width), with Pillow's values.

    `method` is "nearest", "bilinear" or "bicubic". With `antialias`, shrinking averages all the
    pixels that an output covers, as Pillow always does. `box` is the part to resize, as (top, left,
    bottom, right) in pixels, which may have fractions. A bool image always takes the nearest pixel.

    With data_format="channels_first" the images are PyTorch's [C, H, W] or [N, C, H, W]. Each
    channel is resized on its own, whereas Pillow first multiplies an RGBA image's colours by alpha.
    """
    x = image if type(image) is np.ndarray else _convert.input_array("resize", 0, image)
    if has_channels_first("resize", data_format):
        leading = x.shape[:-2]
        planes = x.reshape(math.prod(leading), *plane_of("resize", x.shape, True), 1)
        planes = resize(planes, size, method, antialias, box, on=on, timeout=timeout)
        return planes.reshape(*leading, *planes.shape[1:3])
    attrs: dict[str, Any] = {"size": _size(size), "method": str(method).lower()}
    if box is not None:
        attrs.update(_box(box))
    if not antialias:
        attrs["antialias"] = False
    dtype = x.dtype
    if dtype.kind == "b":
        x = x.astype(np.uint8)
        if attrs["method"] in ("bilinear", "bicubic"):
            attrs["method"] = "nearest"
    elif dtype.char == "e" or _bfloat16.is_bfloat16(dtype):
        x = _bfloat16.astype(x, np.dtype(np.float32))
    output: Array = _gpud.run("gpud.resize", x, on=on, timeout=timeout, **attrs)
    return output if x.dtype == dtype else _bfloat16.astype(output, dtype)
