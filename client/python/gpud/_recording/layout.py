"""Records indexing, views, and the functions that move elements or fill arrays."""

import copy
import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from . import graph, strides
from .elementwise import common_dtype, node_as
from .graph import BOOL, Kind, Node, Shape, UnsupportedError
from .recording import Recording, checked_dtype
from .standin import HANDLERS, StandIn, add_method, handles
from .views import Broadcast, Index, Part, Reshape, Transpose

# Every piece of a concatenation is loaded for every element, so many are joined in stages.
_MAX_PIECES = 8


def _array(recording: Recording, a: Any) -> StandIn:
    """As numpy.asarray. A view of a scalar does not change the scalar."""
    x = recording.operand(a)
    return recording.new(recording.node(x)) if x.is_scalar else x


def _as_given(a: Any, result: StandIn) -> StandIn:
    """The methods of a scalar give a scalar where the result has no axes."""
    return a if type(a) is StandIn and a.is_scalar and not result.shape else result


def _shape(given: Any) -> Shape:
    lengths = given if isinstance(given, tuple | list | np.ndarray | range) else [given]
    if any(isinstance(length, bool) for length in lengths):
        raise TypeError("a length is a bool")
    return tuple(map(operator.index, lengths))


def _strides(x: StandIn) -> tuple[int, ...]:
    return strides.explicit(x.shape, x.numpy_strides)


def _view(x: StandIn, view: Any, shape: Shape, steps: Any) -> StandIn:
    if max(len(shape), x.ndim) > graph.MAX_RANK:
        raise UnsupportedError(f"it has more than {graph.MAX_RANK} axes")
    return x.viewed(view, shape, None if steps is None else strides.simplified(shape, steps))


# ---- Indexing ----


def _index(x: StandIn, index: Any) -> tuple[StandIn, bool]:
    """The view, and whether NumPy would give a scalar instead."""
    given = list(index) if type(index) is tuple else [index]
    for entry in given:
        is_integer = type(entry) is int or issubclass(type(entry), np.integer)
        if not (is_integer or entry is None or entry is ... or type(entry) is slice):
            raise UnsupportedError("it has only basic indexing")
    missing = x.ndim - sum(entry is not None and entry is not ... for entry in given)
    ellipses = [place for place, entry in enumerate(given) if entry is ...]
    if missing < 0 or len(ellipses) > 1:
        raise IndexError("there are too many indices")
    place = ellipses[0] if ellipses else len(given)
    given[place : place + 1] = [slice(None)] * missing

    entries: list[int | range | None] = []
    shape, steps, axes = [], [], zip(x.shape, _strides(x), strict=True)
    for entry in given:
        length, stride = (1, 0) if entry is None else next(axes)
        chosen = range(1) if entry is None else range(length)[entry]
        if isinstance(chosen, range):
            if len(chosen) < 2:
                chosen = range(chosen.start, chosen.start + 1) if chosen else range(0)
            shape.append(len(chosen))
            steps.append(stride * chosen.step)
        entries.append(None if entry is None else chosen)
    view = Index(tuple(entries), tuple(shape))
    return _view(x, view, view.shape, steps), not shape and not ellipses


@handles(operator.getitem)
def _getitem(recording: Recording, a: StandIn, index: Any) -> StandIn:
    part, is_element = _index(_array(recording, a), index)
    return recording.new(recording.node(part), None, True) if is_element else part


@handles(operator.setitem)
def _setitem(recording: Recording, x: StandIn, index: Any, value: Any) -> None:
    if not (isinstance(index, np.ndarray) and index.dtype == BOOL and index.ndim):
        part, is_element = _index(x, index)
        if is_element and np.ndim(value):
            raise ValueError("an element is set to an array")
        recording.assign(part, value)
        return
    mask, new = recording.read(index), recording.converted(value, x.dtype)
    if mask.shape != x.shape[: index.ndim] or len(new.shape) > x.ndim - index.ndim:
        raise UnsupportedError("a mask must choose whole rows, and give all the same value")
    mask = graph.reshape(mask, mask.shape + (1,) * (x.ndim - index.ndim))
    new = graph.broadcast(new, x.shape[index.ndim :]) if new.shape else new
    recording.write(x, graph.where(mask, new, recording.node(x)))


@handles(method="fill")
def _fill(recording: Recording, x: StandIn, value: Any) -> None:
    if np.ndim(value):
        raise ValueError("the value is not a scalar")
    recording.assign(x, value)


@handles(np.flip)
def _flip(recording: Recording, m: Any, axis: Any = None) -> StandIn:
    x = recording.operand(m)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    index = tuple(slice(None, None, -1 if each in axes else 1) for each in range(x.ndim))
    return _getitem(recording, x, index)


HANDLERS[np.flipud] = lambda recording, m: _flip(recording, m, 0)
HANDLERS[np.fliplr] = lambda recording, m: _flip(recording, m, 1)


# ---- Other views ----


@handles(np.transpose, attribute="T")
def _transpose(recording: Recording, a: Any, axes: Any = None) -> StandIn:
    x = _array(recording, a)
    order = range(x.ndim)[::-1] if axes is None else normalize_axis_tuple(_shape(axes), x.ndim)
    if len(order) != x.ndim:
        raise ValueError("the axes do not match the array")
    shape, steps = (tuple(each[axis] for axis in order) for each in (x.shape, _strides(x)))
    return _as_given(a, _view(x, Transpose(tuple(order)), shape, steps))


@handles(method="transpose")
def _transpose_method(recording: Recording, x: StandIn, *axes: Any) -> StandIn:
    return _transpose(recording, x, axes[0] if len(axes) == 1 else axes or None)


@handles(np.moveaxis)
def _moveaxis(recording: Recording, a: Any, source: Any, destination: Any) -> StandIn:
    rank = recording.operand(a).ndim
    sources, destinations = (normalize_axis_tuple(each, rank) for each in (source, destination))
    order = [axis for axis in range(rank) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return _transpose(recording, a, order)


@handles(np.swapaxes, method="swapaxes")
def _swapaxes(recording: Recording, a: Any, axis1: int, axis2: int) -> StandIn:
    order = list(range(recording.operand(a).ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return _transpose(recording, a, order)


@handles(np.matrix_transpose, attribute="mT")
def _matrix_transpose(recording: Recording, x: Any, /) -> StandIn:
    return _swapaxes(recording, x, -1, -2)


@handles(np.reshape)
def _reshape(recording: Recording, a: Any, /, shape: Any, order: str = "C") -> StandIn:
    x, lengths = _array(recording, a), _shape(shape)
    if order == "F":
        reverse = _reshape(recording, _transpose(recording, x), lengths[::-1])
        return _as_given(a, _transpose(recording, reverse))
    if order != "C":
        raise UnsupportedError(f"order is {order!r}")
    if lengths.count(-1) == 1:
        lengths = tuple(x.size // -math.prod(lengths) if n == -1 else n for n in lengths)
    if math.prod(lengths) != x.size or min(lengths, default=0) < 0:
        raise ValueError("the shape does not fit")
    steps = None
    if x.numpy_strides is not None:
        steps = strides.of_reshape(x.shape, x.numpy_strides, lengths)
        if steps is None:
            return recording.new(graph.reshape(recording.node(x), lengths))
    return _as_given(a, _view(x, Reshape(lengths), lengths, steps))


@handles(method="reshape")
def _reshape_method(recording: Recording, x: StandIn, *shape: Any, order: str = "C") -> StandIn:
    return _reshape(recording, x, shape if len(shape) > 1 else shape[0], order)


@handles(method="flatten")
def _flatten(recording: Recording, x: Any, order: str = "C") -> StandIn:
    return recording.new(recording.node(_reshape(recording, x, x.size, order)))


@handles(np.ravel, method="ravel")
def _ravel(recording: Recording, a: Any, order: str = "C") -> StandIn:
    x = _array(recording, a)
    if order == "F":
        x, order = _transpose(recording, x), "C"
    if x.numpy_strides is None:
        return _reshape(recording, x, x.size, "C" if order in ("K", "A") else order)
    return _flatten(recording, x, order)


@handles(np.squeeze, method="squeeze")
def _squeeze(recording: Recording, a: Any, axis: Any = None) -> StandIn:
    shape = recording.operand(a).shape
    ones = [each for each, length in enumerate(shape) if length == 1]
    axes = ones if axis is None else normalize_axis_tuple(axis, len(shape))
    if not set(axes) <= set(ones):
        raise ValueError("an axis does not have length 1")
    return _reshape(recording, a, [n for each, n in enumerate(shape) if each not in axes])


@handles(np.expand_dims)
def _expand_dims(recording: Recording, a: Any, axis: Any) -> StandIn:
    x = _array(recording, a)
    shape = list(x.shape)
    for each in sorted(normalize_axis_tuple(axis, x.ndim + len(_shape(axis)))):
        shape.insert(each, 1)
    return _reshape(recording, x, shape)


@handles(np.broadcast_to)
def _broadcast_to(recording: Recording, array: Any, shape: Any) -> StandIn:
    x, lengths = _array(recording, array), _shape(shape)
    if np.broadcast_shapes(x.shape, lengths) != lengths:
        raise ValueError("the shape does not broadcast")
    own = [stride if n > 1 else 0 for n, stride in zip(x.shape, _strides(x), strict=True)]
    view = _view(x, Broadcast(lengths), lengths, [0] * (len(lengths) - x.ndim) + own)
    view.is_writable = False
    return view


def _part(is_real: bool, recording: Recording, val: Any) -> StandIn:
    x = recording.operand(val)
    if x.dtype.kind != "c":
        if is_real:
            return x
        zeros = _full_like(recording, x, 0)
        zeros.is_scalar, zeros.is_writable = x.is_scalar, False
        return zeros
    if x.ndim > graph.MAX_RANK:
        raise UnsupportedError(f"it has more than {graph.MAX_RANK} axes")
    steps = strides.simplified(x.shape, [2 * stride for stride in _strides(x)])
    part = x.viewed(Part(is_real), x.shape, steps, np.finfo(x.dtype).dtype)
    return recording.new(recording.node(part), None, True) if x.is_scalar else part


handles(np.real, attribute="real")(functools.partial(_part, True))
handles(np.imag, attribute="imag")(functools.partial(_part, False))


# ---- New arrays ----


def _new(recording: Recording, node: Node, like: StandIn, order: str | None) -> StandIn:
    """An array whose axes lie in memory as those of a copy of `like` would."""
    if len(node.shape) > graph.MAX_RANK:
        raise UnsupportedError(f"it has more than {graph.MAX_RANK} axes")
    steps = strides.of_copy(like.shape, like.numpy_strides, order)
    if len(node.shape) != like.ndim:
        steps = strides.of_copy(node.shape, None, order)
    elif steps is not None:
        steps = strides.simplified(
            node.shape, strides.in_order(node.shape, strides.order_of(steps))
        )
    return recording.new(node, steps)


@handles(np.copy)
def _copy(recording: Recording, a: Any, order: str = "K") -> StandIn:
    x = recording.operand(a)
    return _new(recording, recording.node(x), x, order)


@handles(method="copy")
def _copy_method(recording: Recording, x: StandIn, order: str = "C") -> StandIn:
    return _as_given(x, _copy(recording, x, order))


add_method("__copy__", copy.copy, lambda recording, x: _copy_method(recording, x, "K"))
add_method("__deepcopy__", copy.deepcopy, lambda recording, x, _: _copy_method(recording, x, "K"))


@handles(np.full_like)
def _full_like(
    recording: Recording,
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    device: None = None,
) -> StandIn:
    x = recording.operand(a)
    node = recording.converted(fill_value, x.dtype if dtype is None else checked_dtype(dtype))
    return _new(
        recording, graph.broadcast(node, x.shape if shape is None else _shape(shape)), x, order
    )


def _filled_like(value: int, recording: Recording, a: Any, *rest: Any, **named: Any) -> StandIn:
    return _full_like(recording, a, value, *rest, **named)


def _filled(
    value: int, recording: Recording, shape: Any, dtype: Any = None, order: str = "C"
) -> StandIn:
    """For numpy.zeros(shape, like=x) and its kin."""
    return _full_like(recording, 0.0, value, dtype, order, shape=shape)


for _name, _value in {"zeros": 0, "ones": 1, "empty": 0}.items():
    HANDLERS[getattr(np, f"{_name}_like")] = functools.partial(_filled_like, _value)
    HANDLERS[getattr(np, _name)] = functools.partial(_filled, _value)


# ---- Moving elements ----


@handles(np.roll)
def _roll(recording: Recording, a: Any, shift: Any, axis: Any = None) -> StandIn:
    x = recording.operand(a)
    node = recording.node(x) if axis is not None else graph.reshape(recording.node(x), (x.size,))
    axes = normalize_axis_tuple(0 if axis is None else axis, len(node.shape), allow_duplicate=True)
    shifts = _shape(shift)
    shifts, axes = (
        shifts * (len(axes) if len(shifts) == 1 else 1),
        axes * (len(shifts) if len(axes) == 1 else 1),
    )
    for amount, each in zip(shifts, axes, strict=True):
        if node.shape[each] > 1:
            place = recording.data.integer(amount % node.shape[each])
            node = graph.layout(f"roll(%s,{{{place}}},{each})", node, node.shape)
    return _new(recording, graph.reshape(node, x.shape), x, "C" if axis is None else "K")


def _shift(sign: int, recording: Recording, x: Any, axes: Any = None) -> StandIn:
    x = recording.operand(x)
    axes = tuple(range(x.ndim)) if axes is None else _shape(axes)
    if not axes:
        raise UnsupportedError("there is no axis")
    return _roll(recording, x, [sign * (x.shape[axis] // 2) for axis in axes], axes)


HANDLERS[np.fft.fftshift] = functools.partial(_shift, 1)
HANDLERS[np.fft.ifftshift] = functools.partial(_shift, -1)


@handles(np.pad)
def _pad(
    recording: Recording, array: Any, pad_width: Any, mode: Any = "constant", **options: Any
) -> StandIn:
    x, given = recording.operand(array), np.asarray(pad_width)
    if given.dtype.kind != "i" or not x.ndim or (given < 0).any():
        raise UnsupportedError("the widths must be integers of at least 0")
    before, after = map(tuple, np.broadcast_to(given, (x.ndim, 2)).T.tolist())
    shape = tuple(map(sum, zip(before, x.shape, after, strict=True)))
    operands: tuple[Node, ...] = (recording.node(x),)
    if mode == "constant":
        operands += (recording.converted(options.pop("constant_values", 0), x.dtype),)
    elif mode not in ("edge", "wrap", "reflect", "symmetric") or not x.size:
        raise UnsupportedError(f"it lacks the mode {mode!r} for the shape {x.shape}")
    if options or (mode == "constant" and operands[1].shape):
        raise UnsupportedError("its only option is one constant value")
    widths = f"{recording.data.integers_text(before)},{recording.data.integers_text(after)}"
    text = f"pad(%s,{widths},{mode}{',%s' * (len(operands) - 1)})"
    return _new(recording, graph.node(Kind.LAYOUT, text, operands, shape, x.dtype), x, "A")


def _joined(pieces: list[Node], axis: int) -> Node:
    while len(pieces) > _MAX_PIECES:
        starts = range(0, len(pieces), _MAX_PIECES)
        pieces = [_joined(pieces[start : start + _MAX_PIECES], axis) for start in starts]
    first = pieces[0]
    if len(pieces) == 1:
        return first
    shape = (*first.shape[:axis], sum(x.shape[axis] for x in pieces), *first.shape[axis + 1 :])
    text = f"concatenate({'%s,' * len(pieces)}axis={axis})"
    return graph.node(Kind.LAYOUT, text, tuple(pieces), shape, first.dtype)


@handles(np.concatenate)
def _concatenate(
    recording: Recording, arrays: Any, /, axis: Any = 0, *, dtype: Any = None
) -> StandIn:
    if not isinstance(arrays, list | tuple | np.ndarray) or any(
        type(x) in (int, float, complex) for x in arrays
    ):
        raise UnsupportedError("it takes a list or a tuple of arrays")
    pieces = [recording.operand(x) if axis is not None else _ravel(recording, x) for x in arrays]
    axis = normalize_axis_index(axis or 0, pieces[0].ndim)
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in pieces}) > 1:
        raise ValueError("the shapes differ")
    dtype = common_dtype(pieces) if dtype is None else checked_dtype(dtype)
    if not all(np.can_cast(x.dtype, dtype, "same_kind") for x in pieces):
        raise TypeError("the cast breaks the rule")
    node = _joined([node_as(recording, x, dtype) for x in pieces], axis)
    if len(node.shape) > graph.MAX_RANK:
        raise UnsupportedError(f"it has more than {graph.MAX_RANK} axes")
    layouts = [(x.shape, _strides(x)) for x in pieces]
    is_plain = all(x.numpy_strides is None for x in pieces)
    return recording.new(node, None if is_plain else strides.of_concatenation(node.shape, layouts))


@handles(np.stack)
def _stack(recording: Recording, arrays: Any, axis: int = 0, *, dtype: Any = None) -> StandIn:
    if not isinstance(arrays, list | tuple | np.ndarray):
        raise UnsupportedError("it takes a list or a tuple of arrays")
    pieces = [_expand_dims(recording, x, operator.index(axis)) for x in arrays]
    return _concatenate(recording, pieces, axis, dtype=dtype)


def _at_least(recording: Recording, a: Any, rank: int) -> StandIn:
    x = _array(recording, a)
    return x if x.ndim >= rank else _reshape(recording, x, (1,) * (rank - x.ndim) + x.shape)


HANDLERS[np.atleast_1d] = lambda recording, a: _at_least(recording, a, 1)
HANDLERS[np.atleast_2d] = lambda recording, a: _at_least(recording, a, 2)


@handles(np.vstack)
def _vstack(recording: Recording, tup: Any) -> StandIn:
    return _concatenate(recording, [_at_least(recording, x, 2) for x in tup])


@handles(np.hstack)
def _hstack(recording: Recording, tup: Any) -> StandIn:
    pieces = [_at_least(recording, x, 1) for x in tup]
    return _concatenate(recording, pieces, int(pieces[0].ndim > 1))


@handles(np.diff)
def _diff(recording: Recording, a: Any, n: int = 1, axis: int = -1) -> Any:
    x: Any = recording.operand(a)
    before = (slice(None),) * normalize_axis_index(axis, x.ndim)
    if n < 0:
        raise ValueError("the order is negative")
    for _ in range(n):
        ufunc = np.not_equal if x.dtype == BOOL else np.subtract
        x = ufunc(x[(*before, slice(1, None))], x[(*before, slice(-1))])
    return x
