"""Records reductions."""

import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from . import graph, strides
from .elementwise import apply, common_dtype, deliver, node_as
from .graph import BOOL, FLOAT64, INT64, DType, Kind, Node, Shape, UnsupportedError
from .operators import folded_argmax
from .recording import Recording, checked_dtype
from .standin import HANDLERS, StandIn, handles

_UFUNCS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "any": np.logical_or,
    "all": np.logical_and,
}


def _axes(x: StandIn, axis: Any) -> Shape:
    if axis is None:
        return tuple(range(x.ndim))
    if any(isinstance(each, bool | list) for each in (axis if type(axis) is tuple else [axis])):
        raise TypeError("an axis must be an integer")
    return tuple(sorted(normalize_axis_tuple(axis, x.ndim)))


def _reduction(
    name: str, x: Node, axes: Shape, keepdims: bool, dtype: DType, more: str = ""
) -> Node:
    if name.endswith(("min", "max")):
        if x.dtype.kind == "c":
            raise UnsupportedError(f"it lacks it for {x.dtype}")
        if not all(x.shape[axis] for axis in axes):
            raise ValueError("an axis is empty")
    lengths = [
        1 if axis in axes else n for axis, n in enumerate(x.shape) if keepdims or axis not in axes
    ]
    text = f"{name}(%s,{axes},{bool(keepdims)}{more})"
    return graph.node(Kind.REDUCTION, text, (x,), tuple(lengths), dtype, axes)


def _finish(recording: Recording, x: StandIn, node: Node, axes: Shape, out: Any) -> Any:
    if out is not None:
        out = out[0] if type(out) is tuple else out
        if (out.shape, out.dtype) != (node.shape, node.dtype):
            raise UnsupportedError("out has another shape or dtype than the result")
    order = None
    if x.numpy_strides is not None and len(node.shape) > 1:
        whole = strides.explicit(x.shape, strides.of_result(x.shape, ((x.shape, x.numpy_strides),)))
        kept = [s for axis, s in enumerate(whole) if len(node.shape) == x.ndim or axis not in axes]
        order = strides.simplified(node.shape, strides.in_order(node.shape, strides.order_of(kept)))
    return deliver(recording, node, order, out, "no")


def _widened(dtype: DType) -> DType:
    """The dtype of a sum."""
    return INT64 if dtype.kind in "bi" else np.dtype(np.uint64) if dtype.kind == "u" else dtype


def _real(dtype: DType) -> DType:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def _as(recording: Recording, x: StandIn, dtype: DType) -> Node:
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        raise UnsupportedError("it discards an imaginary part")
    return node_as(recording, x, dtype)


def _reduce(
    name: str,
    recording: Recording,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    x = recording.operand(a)
    axes, is_arithmetic = _axes(x, axis), name in ("sum", "prod")
    if dtype is not None and not is_arithmetic:
        raise UnsupportedError("it takes no dtype")
    natural = _widened(x.dtype) if is_arithmetic else BOOL if name in ("any", "all") else x.dtype
    dtype = natural if dtype is None else checked_dtype(dtype)
    node = _as(recording, x, dtype)
    first = None if initial is None else recording.converted(initial, dtype)
    if first is not None and first.shape:
        raise ValueError("initial is not a scalar")
    if where is not True:
        if (mask := recording.read(where)).dtype != BOOL:
            raise TypeError("where is not of bools")
        identity = _UFUNCS[name].identity
        fill = first if identity is None else recording.data.scalar(identity, dtype)
        if fill is None:
            raise ValueError("where needs initial")
        node = graph.where(graph.broadcast(mask, x.shape), node, fill)
    node = _reduction(name, node, axes, keepdims, _widened(dtype) if is_arithmetic else dtype)
    node = graph.cast(node, dtype)
    if first is not None:
        node = graph.elementwise(f"{_UFUNCS[name].__name__}(%s,%s)", dtype, first, node)
    return _finish(recording, x, node, axes, out)


def _add_reduction(name: str, *aliases: object) -> None:
    def without_dtype(
        recording: Recording, a: Any, axis: Any = None, out: Any = None, *rest: Any, **named: Any
    ) -> Any:
        return _reduce(name, recording, a, axis, None, out, *rest, **named)

    def of_ufunc(recording: Recording, a: Any, axis: Any = 0, **named: Any) -> Any:
        return _reduce(name, recording, a, axis, **named)

    handler = functools.partial(_reduce, name) if name in ("sum", "prod") else without_dtype
    handles(getattr(np, name), *aliases, method=name)(handler)
    HANDLERS[_UFUNCS[name].reduce] = of_ufunc


def _float_dtype(x: StandIn, dtype: Any) -> DType:
    if dtype is None:
        return FLOAT64 if x.dtype.kind in "biu" else x.dtype
    if (wanted := checked_dtype(dtype)).kind in "biu":
        raise UnsupportedError(f"it lacks it for {wanted}")
    return wanted


@handles(np.mean, method="mean")
def _mean(
    recording: Recording,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
) -> Any:
    x = recording.operand(a)
    axes, dtype = _axes(x, axis), _float_dtype(x, dtype)
    node = _reduction("mean", _as(recording, x, dtype), axes, keepdims, dtype)
    return _finish(recording, x, node, axes, out)


def _spread(
    name: str,
    recording: Recording,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: int = 0,
    keepdims: bool = False,
) -> Any:
    x = recording.operand(a)
    axes, wanted = _axes(x, axis), _float_dtype(x, dtype)
    if dtype is not None and "c" in (x.dtype.kind, wanted.kind):
        raise UnsupportedError("it takes no complex dtype")
    node = _as(recording, x, np.promote_types(x.dtype, wanted))
    node = _reduction(name, node, axes, keepdims, _real(node.dtype), f",{operator.index(ddof)}")
    return _finish(recording, x, graph.cast(node, _real(wanted)), axes, out)


def _position(
    name: str,
    recording: Recording,
    a: Any,
    axis: Any = None,
    out: Any = None,
    *,
    keepdims: bool = False,
) -> Any:
    x = recording.operand(a)
    if type(axis) is tuple or out is not None:
        raise UnsupportedError("it takes one axis, and no out")
    values, axes = recording.node(x), _axes(x, axis)
    node = _reduction(name, values, axes, keepdims, INT64)
    if name == "argmax" and len(axes) == 1 and (folded := folded_argmax(recording, values, *axes)):
        node = graph.reshape(folded, node.shape)
    return deliver(recording, node, None, None, "no")


def _add_reductions() -> None:
    for name in _UFUNCS:
        _add_reduction(name, *{"min": [np.amin], "max": [np.amax]}.get(name, []))
    for name in ("var", "std"):
        handles(getattr(np, name), method=name)(functools.partial(_spread, name))
    for name in ("argmin", "argmax"):
        handles(getattr(np, name), method=name)(functools.partial(_position, name))


_add_reductions()


@handles(np.vdot)
def _vdot(recording: Recording, a: Any, b: Any, /) -> Any:
    operands = [recording.operand(a), recording.operand(b)]
    dtype = common_dtype(operands)
    x, y = (node_as(recording, operand, dtype) for operand in operands)
    if x.size != y.size:
        raise ValueError("the sizes differ")
    axes, pair = tuple(range(len(x.shape))), (x, graph.reshape(y, x.shape))
    node = graph.node(Kind.REDUCTION, "vdot(%s,%s)", pair, (), dtype, axes)
    return deliver(recording, node, None, None, "no")


@handles(np.dot, np.inner, np.matmul, operator.matmul, method="dot")
def _dot(recording: Recording, a: Any, b: Any) -> Any:
    x: Any = recording.operand(a)
    if x.ndim != 1 or recording.operand(b).ndim != 1:
        raise UnsupportedError("it multiplies only vectors")
    if "V" in (x.dtype.kind, recording.operand(b).dtype.kind):
        raise UnsupportedError("NumPy's products of bfloat16 differ in their dtypes")
    return _vdot(recording, x.conj(), b)


@handles(np.linalg.norm)
def _norm(
    recording: Recording, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False
) -> Any:
    x = recording.operand(x)
    axes, dtype = _axes(x, axis), x.dtype if x.dtype.kind in "fc" else FLOAT64
    is_euclidean = (len(axes), ord) in ((1, None), (1, 2), (2, None), (2, "fro"))
    if is_euclidean or (axis is None and ord is None):
        node = _reduction("norm", node_as(recording, x, dtype), axes, keepdims, _real(dtype))
        return _finish(recording, x, node, axes, None)
    if len(axes) != 1 or type(ord) not in (int, float):
        raise UnsupportedError(f"it lacks the order {ord!r} over {len(axes)} axes")
    sizes, over = abs(x.astype(dtype)), {"axis": axes, "keepdims": keepdims}
    if math.isinf(ord):
        return sizes.max(**over) if ord > 0 else sizes.min(**over)
    if ord == 0:
        return (sizes != 0).astype(sizes.dtype).sum(**over)
    return (sizes**ord).sum(**over) ** (1 / ord)


@handles(np.ptp)
def _ptp(recording: Recording, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    ends = (_reduce(name, recording, a, axis, keepdims=keepdims) for name in ("max", "min"))
    return apply(np.subtract, recording, *ends)


@handles(np.count_nonzero)
def _count_nonzero(
    recording: Recording, a: Any, axis: Any = None, *, keepdims: bool = False
) -> Any:
    if axis is None and not keepdims and not isinstance(np.count_nonzero(()), np.generic):
        raise UnsupportedError("this NumPy gives a Python integer")
    return recording.operand(a).astype(bool).sum(axis, keepdims=keepdims)
