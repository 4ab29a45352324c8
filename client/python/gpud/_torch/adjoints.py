"""The adjoints of the operators that resample, on real tensors.

Each is registered as an operator NAME__adjoint, which takes the gradient of NAME's output and then
NAME's inputs. The operator itself is asked which samples it reads, so that its rules for edges and
rounding are not written twice.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import torch

from . import projective
from .calls import Call, along
from .filters import folded
from .tensors import Tensor, to_array, to_tensor


class _Taps(NamedTuple):
    """Along one axis, output p is the sum over k of weights[k, p] times sample indices[k, p]."""

    indices: Tensor
    weights: Tensor


def _find_taps(resample: Callable[[Tensor], Tensor], length: int, width: int) -> _Taps:
    """`resample` works on the columns of a matrix. An output reads at most `width` neighbours,
    which may go round the end of the axis.

    The samples are divided among masks, so that no output reads two of one mask. Resampling a mask
    then gives one weight, and resampling it times the indices gives that weight times an index.
    """
    indices = torch.arange(length)
    width = min(width, length)
    colours = indices % width + width * (indices >= length - length % width)
    masks = (colours[:, None] == torch.arange(width + length % width)).double()
    probe = torch.cat([masks, masks * indices[:, None]], 1)
    weights, products = resample(probe).reshape(-1, probe.shape[1]).chunk(2, 1)
    read = weights.abs().topk(width, 1).indices
    weights, products = weights.gather(1, read).T, products.gather(1, read).T
    found = (products / weights).nan_to_num(0).round().clamp(0, length - 1)
    return _Taps(found.long().contiguous(), weights.contiguous())


def _scatter(grad: Tensor, axis: int, count: int, x: Tensor, taps: list[_Taps]) -> Tensor:
    """`count` axes of `grad` from `axis` on were sampled from as many axes of x as have taps."""
    before, after = grad.shape[:axis], grad.shape[axis + count :]
    lengths = x.shape[axis : axis + len(taps)]
    # With the points first, each addition covers the batches and the channels at once.
    rows = grad.reshape(before.numel(), -1, after.numel()).transpose(0, 1).flatten(1).contiguous()
    total = rows.new_zeros(lengths.numel(), rows.shape[1])
    for choice in itertools.product(*(zip(*along_axis, strict=True) for along_axis in taps)):
        places, factors = 0, 1
        for (indices, weights), length in zip(choice, lengths, strict=True):
            places, factors = places * length + indices, factors * weights
        column = torch.as_tensor(factors, dtype=rows.dtype)[:, None]
        # An output that reads nothing must not pass on a gradient that is not finite.
        terms = torch.where(column == 0, 0, rows * column)
        total.squeeze(1).index_add_(0, places, terms.squeeze(1))
    total = total.reshape(-1, before.numel(), after.numel()).transpose(0, 1)
    return total.reshape(*before, *lengths, *after)


def _interpolate(call: Call, grad: Tensor) -> Tensor:
    x, coordinates, *_ = call.inputs
    first, width = call.attrs.get("axis", 0) % x.ndim, call.attrs.get("order", 1) + 1

    def taps(i: int) -> _Taps:
        attrs = {"axis": 0, "cval": None, "dtype": None}
        row = coordinates[i : i + 1]
        return _find_taps(lambda probe: call.again(probe, row, **attrs), x.shape[first + i], width)

    count = len(coordinates)
    return _scatter(grad, first, grad.ndim - x.ndim + count, x, [taps(i) for i in range(count)])


def _zoom(call: Call, grad: Tensor) -> Tensor:
    x, *shifts = call.inputs
    first, width = call.attrs.get("axis", 0) % x.ndim, call.attrs.get("order", 1) + 1

    def taps(i: int) -> _Taps:
        attrs = {"shape": [grad.shape[first + i]], "axis": 0, "cval": None, "dtype": None}
        shift = [all_axes[i : i + 1] for all_axes in shifts]
        return _find_taps(lambda p: call.again(p, *shift, **attrs), x.shape[first + i], width)

    for i in range(len(call.attrs["shape"])):
        grad = _scatter(grad, first + i, 1, x, [taps(i)])
    return grad


def _resize(call: Call, grad: Tensor) -> Tensor:
    (images,) = call.inputs

    def taps(axis: int, begin: str, end: str) -> _Taps:
        length, size = images.shape[axis], grad.shape[axis]
        box = {"top": call.attrs.get(begin), "bottom": call.attrs.get(end)}
        attrs = box | {"left": None, "right": None, "size": [size, 1]}
        width = 4 * math.ceil(length / size) + 2  # Bicubic is the widest filter.
        return _find_taps(lambda probe: call.again(probe[:, None], **attrs), length, width)

    height = int(images.ndim == 4)
    for axis, sides in enumerate([("top", "bottom"), ("left", "right")], height):
        grad = _scatter(grad, axis, 1, images, [taps(axis, *sides)])
    return grad


def _spline_filter(call: Call, grad: Tensor) -> Tensor:
    """The filter inverts a matrix that is symmetric, or that becomes so for mirrored lines if the
    first and the last row are halved. But like SciPy's it is not exact on short lines that are
    reflected, so for short lines the operator gives its own matrix."""
    mode, pad = call.attrs.get("mode", "constant"), call.attrs.get("pad", 0)
    for axis in call.axes():
        length = grad.shape[axis]
        if length <= 32:
            matrix = call.again(torch.eye(length, dtype=grad.dtype), axes=[0], pad=None)
            grad = (grad.movedim(axis, -1) @ matrix).movedim(-1, axis)
        else:
            scale = grad.new_ones(length)
            scale[[0, -1]] = 1 if mode in ("reflect", "nearest", "grid-wrap") else 2
            scale = along(scale, axis, grad.ndim)
            grad = call.again(grad * scale, axes=[axis], pad=None) / scale
        if pad:
            grad = folded(grad, axis, pad, pad, mode if mode == "grid-constant" else "nearest")
    return grad


def _projective_transform(call: Call, grad: Tensor) -> Tensor:
    tensors = enumerate([*call.inputs, grad])
    images, transforms, incoming = (to_array("projective_transform", *item) for item in tensors)
    return to_tensor(projective.adjoint(images, transforms, incoming, call.attrs))


ADJOINTS = {
    "interpolate": _interpolate,
    "projective_transform": _projective_transform,
    "resize": _resize,
    "spline_filter": _spline_filter,
    "zoom": _zoom,
}


def run(op: str, call: Call, grad: Tensor) -> Tensor:
    """The gradient of the first input of a call of `op`."""
    x = call.inputs[0]
    if not x.numel() or not grad.numel():
        return x.new_zeros(x.shape)
    with torch.device("cpu"):
        return x.new_empty(x.shape).copy_(ADJOINTS[op](call, grad))
