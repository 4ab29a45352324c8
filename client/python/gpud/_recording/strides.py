"""The strides that NumPy would give an array.

gpud's own arrays are all in C order. But NumPy's strides decide whether a reshape is a view, and so
what a later write changes. Strides are in elements, and None stands for those of C order.
"""

import functools
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from .._types import Array
from .graph import Shape

Strides: TypeAlias = tuple[int, ...] | None


def in_order(shape: Shape, order: Sequence[int]) -> tuple[int, ...]:
    """Those of an array without gaps, whose axes lie in memory in this order."""
    strides, stride = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], stride = stride, stride * shape[axis]
    return tuple(strides)


def explicit(shape: Shape, strides: Strides) -> tuple[int, ...]:
    return in_order(shape, range(len(shape))) if strides is None else strides


def simplified(shape: Shape, strides: Sequence[int]) -> Strides:
    expected = 1
    for length, stride in zip(reversed(shape), reversed(strides), strict=True):
        if length != 1 and stride != expected:
            return None if 0 in shape else tuple(strides)
        expected *= length
    return None


def of_array(array: Array) -> Strides:
    if array.flags.c_contiguous:
        return None
    return tuple(stride // array.itemsize for stride in array.strides)


def order_of(strides: Sequence[int]) -> Shape:
    """The axes, from the slowest in memory to the fastest."""
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))


def inverse(axes: Shape) -> Shape:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def fortran(shape: Shape) -> Strides:
    return simplified(shape, in_order(shape, range(len(shape))[::-1]))


def of_copy(shape: Shape, strides: Strides, order: str | None) -> Strides:
    """Those of a copy, for NumPy's `order` argument."""
    if order not in ("C", "F", "A", "K", None):
        raise ValueError(f"order is {order!r}")
    if order == "C" or (strides is None and order != "F"):
        return None
    is_fortran = simplified(shape[::-1], explicit(shape, strides)[::-1]) is None
    if order == "F" or is_fortran:
        return fortran(shape)
    if order == "A":
        return None
    return simplified(shape, in_order(shape, order_of(explicit(shape, strides))))


@functools.lru_cache(1024)
def of_result(shape: Shape, operands: tuple[tuple[Shape, Strides], ...]) -> Strides:
    """Those of a ufunc's result. NumPy's iterator chooses them, for small arrays of like strides,
    whose elements it never reads."""
    models = [
        np.lib.stride_tricks.as_strided(
            np.zeros(1, np.uint8), [min(length, 2) for length in own], explicit(own, strides)
        )
        for own, strides in operands
    ]
    result = np.nditer([*models, None], ["zerosize_ok"]).operands[-1]
    return simplified(shape, in_order(shape, order_of(result.strides)))


def of_reshape(shape: Shape, strides: tuple[int, ...], wanted: Shape) -> tuple[int, ...] | None:
    """Those of the view, or None if it takes a copy. `left` remains of the axes merged so far."""
    axes = [axis for axis in zip(shape, strides, strict=True) if axis[0] != 1]
    result, left, stride = [], 1, 0
    for length in reversed(wanted):
        while left % length:
            next_length, next_stride = axes.pop()
            if left == 1:
                stride = next_stride
            elif next_stride != stride * left:
                return None
            left *= next_length
        result.append(stride)
        stride, left = stride * length, left // length
    return tuple(result[::-1])


def of_concatenation(shape: Shape, pieces: list[tuple[Shape, tuple[int, ...]]]) -> Strides:
    """An axis lies before an earlier one if all the pieces that have both agree."""
    rank = len(shape)
    order = list(range(rank))
    for place in range(1, rank):
        axis, target = order[place], place
        for earlier in range(place - 1, -1, -1):
            other = order[earlier]
            votes = [
                abs(strides[axis]) > abs(strides[other])
                for own, strides in pieces
                if own[axis] != 1 and own[other] != 1
            ]
            if votes and not all(votes):
                break
            target = earlier if votes else target
        order.insert(target, order.pop(place))
    return simplified(shape, in_order(shape, order))
