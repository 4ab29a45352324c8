"""The exact adjoint of projective_transform, rather than the inverse warp that approximates it."""

import math
from typing import Any

import numpy as np

from .._bfloat16 import astype
from .._gpud import run
from .._types import Array


def _stripes(length: int, wraps: bool) -> list[Array]:
    """Masks that cover an axis, none of which holds two neighbours."""
    colours = np.arange(length) % 2
    if wraps and length % 2:
        colours[-1] = 2
    return [colours == colour for colour in np.unique(colours)]


def _taps(transforms: Array, attrs: dict[str, Any], height: int, width: int) -> tuple[Array, Array]:
    """Which pixels each output pixel reads, counted from 1 with 0 for none, and their weights.

    The operator itself is asked, so that its rules for edges and rounding are not written twice. No
    output reads two pixels of one mask, so warping a mask gives one weight, and warping the mask
    times the pixels' numbers gives that weight times a number.
    """
    masks = [np.ones((height, width), bool)]
    if attrs.get("interpolation") == "bilinear":
        wraps = attrs.get("fill_mode") == "wrap"
        rows, columns = _stripes(height, wraps), _stripes(width, wraps)
        masks = [np.outer(row, column) for row in rows for column in columns]
    numbers = np.arange(1.0, height * width + 1).reshape(height, width)
    probe = np.stack([*masks, *(mask * numbers for mask in masks)], axis=-1)
    transforms = transforms.reshape(-1, 8)
    probes = np.broadcast_to(probe, (len(transforms), *probe.shape))
    warped = run("projective_transform", probes, transforms, **{**attrs, "fill_value": 0})
    weights, products = np.split(warped, 2, axis=-1)
    return np.rint(products / np.where(weights == 0, 1, weights)).astype(np.int64), weights


def adjoint(images: Array, transforms: Array, grad: Array, attrs: dict[str, Any]) -> Array:
    """The gradient of the images, which must have elements."""
    is_first = attrs.get("data_format") == "channels_first" and images.ndim > 2
    attrs = attrs | {"data_format": None}
    if is_first:
        gradient = adjoint(
            np.moveaxis(images, -3, -1), transforms, np.moveaxis(grad, -3, -1), attrs
        )
        return np.moveaxis(gradient, -1, -3)
    batch = images.shape if images.ndim == 4 else (1, *images.shape, 1)
    count, height, width, channels = batch[:4]
    pixels, weights = _taps(transforms, attrs, height, width)
    rows = height * width + 1
    indices = pixels + rows * np.arange(count).reshape(-1, 1, 1, 1)
    weights = np.broadcast_to(astype(weights, grad.dtype), indices.shape)
    bags = math.prod(indices.shape[:3])
    table, _ = run(
        "embedding_bag_grad",
        indices.reshape(bags, -1),
        np.zeros((count * rows, channels), grad.dtype),
        weights.reshape(bags, -1),
        grad.reshape(bags, channels),
        on=attrs.get("on"),
        timeout=attrs.get("timeout"),
    )
    return np.reshape(table.reshape(count, rows, channels)[:, 1:], images.shape)
