"""NumPy's views. Each can be taken of an array or of a node, and can be written through.

write() gives the whole after the write. Its `new` has the view's dtype, and broadcasts to its
shape.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .._types import Array
from . import graph, strides
from .graph import BOOL, INT64, Data, Node, Shape


@dataclass(slots=True)
class Index:
    """Basic indexing, with an entry for every axis. No integer is negative."""

    entries: tuple[int | range | None, ...]
    shape: Shape

    def of(self, array: Array) -> Array:
        def plain(entry: int | range | None) -> int | slice | None:
            if not isinstance(entry, range):
                return entry
            return slice(entry.start, None if entry.stop < 0 else entry.stop, entry.step)

        return array[(*map(plain, self.entries), ...)]

    def read(self, data: Data, x: Node) -> Node:
        texts: list[str] = []
        detail: list[object] = []
        lengths = iter(x.shape)
        for entry in self.entries:
            length = 0 if entry is None else next(lengths)
            if isinstance(entry, range):
                start = data.integer(entry.start)
                stop = data.integer(-length - 1 if entry.stop < 0 else entry.stop)
                is_whole = entry.step == 1 and len(entry) == length
                texts.append(":" if is_whole else f"{{{start}}}:{{{stop}}}:{entry.step}")
                detail.append((start, stop, entry.step))
            else:
                detail.append(None if entry is None else data.integer(entry))
                texts.append("None" if entry is None else f"{{{detail[-1]}}}")
        if all(text == ":" for text in texts):  # Two such views must not be computed twice.
            return x
        return graph.layout(f"%s[{','.join(texts)}]", x, self.shape, tuple(detail))

    def write(self, data: Data, old: Node, new: Node) -> Node:
        ranges = [
            range(e, e + 1) if isinstance(e, int) else e for e in self.entries if e is not None
        ]
        if not all(ranges):
            return old
        rising = [each if each.step > 0 else each[::-1] for each in ranges]
        if new.shape:
            new = graph.reshape(graph.broadcast(new, self.shape), tuple(map(len, ranges)))
            if rising != ranges:
                flips = ",".join("::-1" if each.step < 0 else ":" for each in ranges)
                new = graph.layout(f"%s[{flips}]", new, new.shape)
            new = _spread(data, new, rising, old.shape)
        for axis, each in enumerate(rising):
            if len(each) < old.shape[axis]:
                new = graph.where(_is_in(data, each, axis, old.shape), new, old)
        return graph.broadcast(new, old.shape)


def _spread(data: Data, x: Node, ranges: list[range], shape: Shape) -> Node:
    """A node of `shape` that has x at the ranges, and anything elsewhere."""
    for axis, each in enumerate(ranges):
        if each.step > 1:
            before, after = x.shape[:axis], x.shape[axis + 1 :]
            x = graph.reshape(x, (*before, len(each), 1, *after))
            x = graph.broadcast(x, (*before, len(each), each.step, *after))
            x = graph.reshape(x, (*before, len(each) * each.step, *after))
            span = each[-1] - each[0] + 1
            x = graph.layout(f"%s[{':,' * axis}:{span}]", x, (*before, span, *after))
    if x.shape == shape:
        return x
    first = data.integers_text(each[0] for each in ranges)
    last = data.integers_text(n - 1 - each[-1] for n, each in zip(shape, ranges, strict=True))
    return graph.layout(f"pad(%s,{first},{last},edge)", x, shape)


def _is_in(data: Data, chosen: range, axis: int, shape: Shape) -> Node:
    places = graph.positions((shape[axis],) + (1,) * (len(shape) - axis - 1))
    first, last = data.scalar(chosen[0], INT64), data.scalar(chosen[-1], INT64)
    inside = graph.elementwise("(%s>=%s)&(%s<=%s)", BOOL, places, first, places, last)
    if chosen.step == 1:
        return inside
    return graph.elementwise(f"%s&(remainder(%s-%s,{chosen.step})==0)", BOOL, inside, places, first)


@dataclass(slots=True)
class Transpose:
    axes: Shape

    def of(self, array: Array) -> Array:
        return array.transpose(self.axes)

    def read(self, data: Data, x: Node) -> Node:
        return graph.transpose(x, self.axes)

    def write(self, data: Data, old: Node, new: Node) -> Node:
        if not new.shape:
            return graph.broadcast(new, old.shape)
        new = graph.broadcast(new, tuple(old.shape[axis] for axis in self.axes))
        return graph.transpose(new, strides.inverse(self.axes))


@dataclass(slots=True)
class Reshape:
    shape: Shape

    def of(self, array: Array) -> Array:
        return array.reshape(self.shape)

    def read(self, data: Data, x: Node) -> Node:
        return graph.reshape(x, self.shape)

    def write(self, data: Data, old: Node, new: Node) -> Node:
        return graph.reshape(graph.broadcast(new, self.shape), old.shape)


@dataclass(slots=True)
class Broadcast:
    shape: Shape

    def of(self, array: Array) -> Array:
        return np.broadcast_to(array, self.shape)

    def read(self, data: Data, x: Node) -> Node:
        return graph.broadcast(x, self.shape)

    def write(self, data: Data, old: Node, new: Node) -> Node:
        raise ValueError("assignment destination is read-only")


@dataclass(slots=True)
class Part:
    """The real or imaginary part of complex numbers."""

    is_real: bool

    def of(self, array: Array) -> Array:
        return array.real if self.is_real else array.imag

    def read(self, data: Data, x: Node) -> Node:
        text = "real(%s)" if self.is_real else "imag(%s)"
        return graph.elementwise(text, np.finfo(x.dtype).dtype, x)

    def write(self, data: Data, old: Node, new: Node) -> Node:
        other = Part(not self.is_real).read(data, old)
        parts = (new, other) if self.is_real else (other, new)
        return graph.elementwise("complex(%s,%s)", old.dtype, *parts)


View: TypeAlias = Index | Transpose | Reshape | Broadcast | Part
