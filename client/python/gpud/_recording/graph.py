"""What a body computes, as nodes that hold no data and no Python values.

Equal nodes are one object for the whole process. So equal expressions are computed once, and the
nodes of a body's results are the key to its plan. The values of one call are in its Data.
"""

import enum
import functools
import itertools
import math
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from .._types import Array

Shape: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype[Any]

MAX_RANK = 8  # The fused operator's.
BOOL, INT64, FLOAT64 = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)

_MAX_KEPT_NODES = 50_000


class UnsupportedError(Exception):
    """This call cannot be recorded, so NumPy has to run it."""


class Kind(enum.Enum):
    INPUT = enum.auto()  # `detail` is its place in Data.arrays.
    SCALARS = enum.auto()  # The input that holds all the scalars of one dtype.
    SCALAR = enum.auto()
    ELEMENTWISE = enum.auto()
    LAYOUT = enum.auto()  # For basic indexing, `detail` is what Data.index() takes.
    REDUCTION = enum.auto()  # `detail` is the axes.
    # `text` is its name, `size` counts its outputs, and `detail` is its place in Data.attrs.
    OPERATOR = enum.auto()
    RESULT = enum.auto()  # `detail` is its place among an operator's outputs.

    __hash__ = object.__hash__  # Enum's own is written in Python, and slow.


class Node:
    """`text` is an expression of the fused operator, with %s for each operand and {N} for
    Data.integers[N]. A node's `serial` is above those of its operands."""

    __slots__ = ("detail", "dtype", "kind", "operands", "serial", "shape", "size", "text")

    def __init__(
        self,
        kind: Kind,
        text: str,
        operands: tuple["Node", ...],
        shape: Shape | None,
        dtype: DType,
        detail: Any,
    ) -> None:
        self.kind, self.text, self.operands = kind, text, operands
        self.shape: Shape = _broadcast(operands) if shape is None else shape
        self.dtype, self.detail = dtype, detail
        self.size = math.prod(self.shape)
        self.serial = next(_serials)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


_ELEMENTWISE = Kind.ELEMENTWISE  # An enum's members are slow to look up.
_serials = itertools.count()
_nodes: dict[tuple[Any, ...], Node] = {}


def _broadcast(operands: tuple[Node, ...]) -> Shape:
    shapes = {operand.shape for operand in operands if operand.shape}
    return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)


def node(
    kind: Kind,
    text: str,
    operands: tuple[Node, ...],
    shape: Shape | None,
    dtype: DType,
    detail: Any = None,
) -> Node:
    """Without a shape, the operands are broadcast."""
    key = (kind, text, operands, shape, dtype, detail)
    found = _nodes.get(key)
    if found is None:
        found = Node(*key)
        ranks = [len(x.shape) for x in (found, *operands)]
        if max(ranks) > MAX_RANK and kind not in (Kind.INPUT, Kind.OPERATOR, Kind.RESULT):
            raise UnsupportedError(f"it has more than {MAX_RANK} axes")
        if len(_nodes) >= _MAX_KEPT_NODES:
            _nodes.clear()
        _nodes[key] = found
    return found


def elementwise(text: str, dtype: DType, *operands: Node) -> Node:
    key = (_ELEMENTWISE, text, operands, None, dtype, None)
    return _nodes.get(key) or node(*key)


def layout(text: str, x: Node, shape: Shape, detail: Any = None) -> Node:
    return node(Kind.LAYOUT, text, (x,), shape, x.dtype, detail)


def cast(x: Node, dtype: DType) -> Node:
    return x if x.dtype == dtype else elementwise(f"{name_of(dtype)}(%s)", dtype, x)


def broadcast(x: Node, shape: Shape) -> Node:
    if x.shape == shape:
        return x
    if np.broadcast_shapes(x.shape, shape) != shape:
        raise ValueError(f"the shape {x.shape} does not broadcast to {shape}")
    return node(Kind.ELEMENTWISE, f"broadcast_to(%s,{shape})", (x,), shape, x.dtype)


def reshape(x: Node, shape: Shape) -> Node:
    return x if x.shape == shape else layout(f"reshape(%s,{shape})", x, shape)


def transpose(x: Node, axes: Shape) -> Node:
    if axes == tuple(range(len(axes))):
        return x
    return layout(f"transpose(%s,{axes})", x, tuple(x.shape[axis] for axis in axes))


def where(condition: Node, x: Node, y: Node) -> Node:
    return elementwise("where(%s,%s,%s)", x.dtype, condition, x, y)


def positions(shape: Shape) -> Node:
    return node(Kind.ELEMENTWISE, f"arange({shape})", (), shape, INT64)


_names: dict[DType, str] = {}


def name_of(dtype: DType) -> str:
    """dtype.name, which NumPy takes microseconds to work out."""
    return _names.get(dtype) or _names.setdefault(dtype, dtype.name)


@functools.lru_cache(4096)
def _scalar(dtype: DType, place: int) -> Node:
    return node(Kind.SCALAR, f"%s[{place}]", (_scalars(dtype),), (), dtype)


@functools.cache
def _scalars(dtype: DType) -> Node:
    return Node(Kind.SCALARS, "", (), (), dtype, None)


class Data:
    """The values of one call, which its nodes name by their places."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.scalars: dict[DType, list[Any]] = {}
        self.integers: list[int] = []
        self.attrs: list[dict[str, Any]] = []

    def input(self, array: Array) -> Node:
        self.arrays.append(array)
        return node(Kind.INPUT, "", (), array.shape, array.dtype, len(self.arrays) - 1)

    def scalar(self, value: Any, dtype: DType) -> Node:
        """Raises OverflowError for a Python integer that the dtype cannot hold."""
        values = self.scalars.get(dtype) or self.scalars.setdefault(dtype, [])
        values.append(dtype.type(value))
        return _scalar(dtype, len(values) - 1)

    def integer(self, value: int) -> int:
        """Adds an integer that is written into a program when it runs, and returns its place."""
        self.integers.append(value)
        return len(self.integers) - 1

    def integers_text(self, values: Iterable[int]) -> str:
        return "(" + "".join(f"{{{self.integer(value)}}}," for value in values) + ")"

    def index(self, entries: tuple[Any, ...]) -> tuple[Any, ...]:
        """NumPy's index, for entries that are None, a place, or two places and a step."""

        def entry_of(entry: Any) -> Any:
            if isinstance(entry, tuple):
                return slice(self.integers[entry[0]], self.integers[entry[1]], entry[2])
            return None if entry is None else self.integers[entry]

        return (*map(entry_of, entries), ...)

    def array(self, x: Node) -> Array:
        """The data of an input, or of a slice of one."""
        if x.kind is Kind.SCALARS:
            return np.array(self.scalars[x.dtype], x.dtype)
        array: Array = self.arrays[(x.operands[0] if x.operands else x).detail]
        return array[self.index(x.detail)] if x.operands else array
