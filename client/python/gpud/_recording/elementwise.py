"""Records ufuncs, Python's operators and NumPy's other element-wise functions.

NumPy itself chooses each dtype, and the operands are cast before the fused operator sees them.
"""

import functools
import operator
import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import graph, strides
from .graph import BOOL, DType, Node, Shape, UnsupportedError
from .recording import ARRAY_TYPES, Recording, checked_dtype
from .standin import HANDLERS, StandIn, add_method, call, handles
from .strides import Strides

_ANY_NUMBERS = """add subtract multiply divide negative power square sqrt sign rint exp exp2 expm1
    log log2 log10 log1p sin cos tan sinh cosh tanh minimum maximum fmin fmax equal not_equal less
    less_equal isnan isinf isfinite logical_and logical_or logical_xor logical_not"""
_REAL_NUMBERS = """floor_divide remainder fmod floor ceil trunc cbrt hypot copysign signbit arcsin
    arccos arctan arctan2 arcsinh arccosh arctanh bitwise_and bitwise_or bitwise_xor invert
    left_shift right_shift"""

# For each ufunc, its expression, with a and b for the operands.
_FOR_ANY = {
    name: f"{name}({','.join('ab'[: getattr(np, name).nin])})" for name in _ANY_NUMBERS.split()
}
_FOR_ANY |= {
    "absolute": "abs(a)",
    "conjugate": "conj(a)",
    "float_power": "power(a,b)",
    "greater": "less(b,a)",
    "greater_equal": "less_equal(b,a)",
    "positive": "a",
    "reciprocal": "1/a",
}
_FOR_REAL = {
    name: f"{name}({','.join('ab'[: getattr(np, name).nin])})" for name in _REAL_NUMBERS.split()
}
_FOR_REAL |= {
    "deg2rad": "a*0.017453292519943295",
    "degrees": "a*57.29577951308232",
    "fabs": "abs(a)",
    "heaviside": "where(a==0,b,where(a<0,0,sign(a)))",
    "logaddexp": "where(a==b,a+0.6931471805599453,maximum(a,b)+log1p(exp(-abs(a-b))))",
    "rad2deg": "a*57.29577951308232",
    "radians": "a*0.017453292519943295",
}

_OPERAND = re.compile(r"\b[ab]\b")
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_WEAK = (int, float, complex)
# NumPy has shortcuts for these exponents too. They are faster, and differ at -0 and infinity.
_POWERS = {2: "square(%s)", 0.5: "sqrt(%s)", -1: "1/%s", 1: "%s"}


class _Loop(NamedTuple):
    text: str
    uses: tuple[int, ...]  # The operand for each %s.
    dtypes: tuple[DType, ...]
    result: DType


@functools.cache
def _loop(ufunc: np.ufunc, given: tuple[Any, ...], dtype: Any, casting: Any) -> _Loop:
    fixed: Any = {} if dtype is None else {"signature": (*[None] * ufunc.nin, dtype)}
    *dtypes, result = ufunc.resolve_dtypes((*given, None), casting=casting, **fixed)
    kinds, name = {checked_dtype(each).kind for each in (*dtypes, result)}, ufunc.__name__
    if ("c" in kinds and name in _FOR_REAL) or (name == "reciprocal" and kinds & set("biu")):
        raise UnsupportedError(f"it lacks it for {dtypes[0]}")
    formula = _FOR_ANY.get(name) or _FOR_REAL[name]
    uses = tuple("ab".index(letter) for letter in _OPERAND.findall(formula))
    return _Loop(_OPERAND.sub("%s", formula), uses, tuple(dtypes), result)


def operands_of(recording: Recording, given: Sequence[Any]) -> list[Any]:
    """Stand-ins, apart from Python's numbers, which take their dtype from the other operands."""
    return [x if type(x) in _WEAK else recording.operand(x) for x in given]


def node_as(recording: Recording, x: Any, dtype: DType) -> Node:
    if type(x) is StandIn:
        node = recording.node(x)
        return node if node.dtype is dtype else graph.cast(node, dtype)
    return recording.data.scalar(x, dtype)


def common_dtype(operands: Sequence[Any]) -> DType:
    return checked_dtype(np.result_type(*(x.dtype if type(x) is StandIn else x for x in operands)))


def result_strides(shape: Shape, operands: Sequence[Any]) -> Strides:
    for x in operands:
        if type(x) is StandIn and x.numpy_strides is not None:
            layouts = ((x.shape, x.numpy_strides) for x in operands if type(x) is StandIn)
            return strides.of_result(shape, tuple(layouts))
    return None


def deliver(recording: Recording, node: Node, order: Strides, out: Any, casting: Any) -> Any:
    """A new array or scalar, or `out` once it has been written."""
    if out is None:
        return recording.new(node, order, not node.shape)
    out = out[0] if type(out) is tuple and len(out) == 1 else out
    if type(out) is not StandIn and type(out) not in ARRAY_TYPES:
        raise UnsupportedError(f"out is a {type(out).__name__}")
    if not np.can_cast(node.dtype, out.dtype, casting) or len(node.shape) > out.ndim:
        raise TypeError("out cannot hold the result")
    target = recording.operand(out)
    recording.write(target, cast_with_warning(node, target.dtype))
    return out


def cast_with_warning(x: Node, dtype: DType) -> Node:
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=5)
    return graph.cast(x, dtype)


def _power(recording: Recording, loop: _Loop, x: Any, y: Any) -> Node:
    base = node_as(recording, x, loop.result)
    is_signed = loop.result.kind == "i"
    if type(y) is StandIn:
        exponent = recording.node(y)
        if is_signed and exponent.dtype.kind == "i" and base.size:
            message = "Integers to negative integer powers are not allowed."
            recording.require_none(graph.elementwise("%s<0", BOOL, exponent), message)
    elif is_signed and y < 0:
        raise ValueError("the exponent is negative")
    elif y in _POWERS and type(y) is not complex and (y > 0 or loop.result.kind != "u"):
        return graph.elementwise(_POWERS[y], loop.result, base)
    return graph.elementwise(loop.text, loop.result, base, node_as(recording, y, loop.result))


def _exact(operands: list[Any], recording: Recording) -> list[Any]:
    """NumPy compares integers with a Python integer that their dtype cannot hold, too."""
    for x, y in (operands, operands[::-1]):
        if type(y) is int and type(x) is StandIn and x.dtype.kind in "iu":
            low, high = _limits(x.dtype)
            if not low <= y <= high:
                return [recording.operand(each) for each in operands]
    return operands


@functools.cache
def _limits(dtype: DType) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def apply(
    ufunc: np.ufunc,
    recording: Recording,
    *given: Any,
    out: Any = None,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: str = "K",
    where: Any = True,
) -> Any:
    operands = operands_of(recording, given)
    if ufunc in _COMPARISONS:
        operands = _exact(operands, recording)
    dtypes: Any = tuple([x.dtype if type(x) is StandIn else type(x) for x in operands])
    loop = _loop(ufunc, dtypes, dtype if dtype is None else np.dtype(dtype), casting)
    if ufunc is np.power:
        is_known = loop.result.kind == "f" and issubclass(type(given[1]), np.floating)
        node = _power(recording, loop, operands[0], float(given[1]) if is_known else operands[1])
    else:
        nodes = [node_as(recording, x, loop.dtypes[place]) for place, x in enumerate(operands)]
        node = graph.elementwise(loop.text, loop.result, *[nodes[place] for place in loop.uses])
    if order not in ("K", "C"):
        raise UnsupportedError(f"order is {order!r}")
    if where is not True:
        mask = recording.read(where)
        if out is None or mask.dtype != BOOL or not np.can_cast(node.dtype, out[0].dtype, casting):
            raise UnsupportedError("where needs an out that can hold the result")
        node = graph.where(mask, cast_with_warning(node, out[0].dtype), recording.read(out[0]))
    layout = result_strides(node.shape, operands) if order == "K" else None
    return deliver(recording, node, layout, out, casting)


def _apply_plainly(ufunc: np.ufunc, recording: Recording, *given: Any, **keywords: Any) -> Any:
    """apply(), with a shortcut for the usual call: on arrays in C order, and Python's floats."""
    if keywords or ufunc is np.power:
        return apply(ufunc, recording, *given, **keywords)
    key: list[Any] = [ufunc]
    for x in given:
        kind = type(x)
        if kind is StandIn and x.recording is recording and x.numpy_strides is None:
            key.append(x.dtype)
        elif kind is float or (kind is int and ufunc not in _COMPARISONS):
            key.append(kind)
        else:
            return apply(ufunc, recording, *given)
    text, uses, dtypes, result = _plain_loop(*key)
    nodes = list(map(node_as, (recording, recording), given, dtypes))
    node = graph.elementwise(text, result, *map(nodes.__getitem__, uses))
    return recording.new(node, None, not node.shape)


@functools.cache
def _plain_loop(ufunc: np.ufunc, *given: Any) -> _Loop:
    return _loop(ufunc, given, None, "same_kind")


HANDLERS.update(
    {
        getattr(np, name): functools.partial(_apply_plainly, getattr(np, name))
        for name in _FOR_ANY | _FOR_REAL
    }
)


# ---- Python's operators ----


def _add_binary(name: str, ufunc: np.ufunc, has_reflection: bool = True) -> None:
    function = getattr(operator, f"__{name}__")
    handler = HANDLERS[function] = _power_operator if ufunc is np.power else HANDLERS[ufunc]

    # With a NumPy scalar, Python itself repeats a list, and takes a float64 for a float.
    def forward(x: StandIn, y: Any) -> Any:
        if x.is_scalar and type(y) in (list, tuple) and name == "mul":
            return function(x.computed("its value is read"), y)
        return call(x.recording, function, (x, y), {})

    def reflected(x: StandIn, y: Any) -> Any:
        if x.is_scalar and (type(y) in (list, tuple) or (type(y) is complex and x.dtype == float)):
            return function(y, x.computed("its value is read"))
        return call(x.recording, function, (y, x), {})

    setattr(StandIn, f"__{name}__", forward)
    if not has_reflection:
        return
    setattr(StandIn, f"__r{name}__", reflected)

    def update(recording: Recording, x: StandIn, y: Any) -> Any:
        return handler(recording, x, y, out=None if x.is_scalar else x)

    add_method(f"__i{name}__", getattr(operator, f"__i{name}__"), update)


def _power_operator(recording: Recording, x: Any, y: Any, out: Any = None) -> Any:
    if type(x) is StandIn and x.dtype == BOOL and type(y) is int:
        raise UnsupportedError("the dtype of a power of bools depends on the exponent")
    return apply(np.power, recording, x, y, out=out)


def _add_operators() -> None:
    for name, ufunc in zip(("eq", "ne", "lt", "le", "gt", "ge"), _COMPARISONS, strict=True):
        _add_binary(name, ufunc, has_reflection=False)
    pairs = """add:add sub:subtract mul:multiply truediv:divide floordiv:floor_divide mod:remainder
        pow:power and:bitwise_and or:bitwise_or xor:bitwise_xor lshift:left_shift
        rshift:right_shift"""
    for name, ufunc_name in (pair.split(":") for pair in pairs.split()):
        _add_binary(name, getattr(np, ufunc_name))
    unary = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
    for name, each in unary.items():
        add_method(f"__{name}__", getattr(operator, name), HANDLERS[each])
    for name, function in {"divmod": divmod, "matmul": operator.matmul}.items():
        setattr(StandIn, f"__{name}__", lambda x, y, f=function: call(x.recording, f, (x, y), {}))
        setattr(StandIn, f"__r{name}__", lambda x, y, f=function: call(x.recording, f, (y, x), {}))
    StandIn.__imatmul__ = lambda x, y: call(x.recording, operator.imatmul, (x, y), {})  # type: ignore[attr-defined]


_add_operators()


# ---- Other functions ----


@handles(divmod, np.divmod)
def _divmod(recording: Recording, x: Any, y: Any) -> tuple[Any, Any]:
    return apply(np.floor_divide, recording, x, y), apply(np.remainder, recording, x, y)


@handles(method="conj")
@handles(method="conjugate")
def _conjugate(recording: Recording, x: StandIn) -> Any:
    return apply(np.conjugate, recording, x) if x.dtype.kind == "c" else x


@handles(np.where)
def _where(recording: Recording, condition: Any, x: Any, y: Any, /) -> StandIn:
    mask, choices = recording.operand(condition), operands_of(recording, (x, y))
    dtype = common_dtype(choices)
    nodes = [node_as(recording, choice, dtype) for choice in choices]
    node = graph.where(node_as(recording, mask, BOOL), *nodes)
    return recording.new(node, result_strides(node.shape, [mask, *choices]))


@handles(method="clip")
def _clip_method(
    recording: Recording, x: Any, min: Any = None, max: Any = None, out: Any = None
) -> Any:
    x = recording.operand(x)
    if x.dtype.kind in "iu" and np.lib.NumpyVersion(np.__version__) >= "2.1.0":
        low, high = _limits(x.dtype)
        min = low if type(min) is int and min < low else min
        max = high if type(max) is int and max > high else max
    if min is None or max is None:
        ufunc, bound = (np.minimum, max) if min is None else (np.maximum, min)
        return apply(ufunc, recording, x, bound, out=out)
    operands = operands_of(recording, (x, min, max))
    if (dtype := common_dtype(operands)).kind not in "biuf":
        raise UnsupportedError(f"it lacks it for {dtype}")
    nodes = [node_as(recording, each, dtype) for each in operands]
    node = graph.elementwise("clip(%s,%s,%s)", dtype, *nodes)
    return deliver(recording, node, result_strides(node.shape, operands), out, "same_kind")


@handles(np.clip)
def _clip(recording: Recording, a: Any, *bounds: Any, **keywords: Any) -> Any:
    names = {name.removeprefix("a_"): value for name, value in keywords.items()}
    if len(bounds) + sum(name.startswith("a_") for name in keywords) == 1:
        raise TypeError("a bound is missing")
    return _clip_method(recording, a, *bounds, **names)


@handles(np.round, np.around, method="round")
def _round(recording: Recording, a: Any, decimals: int = 0, out: Any = None) -> Any:
    x, decimals = recording.operand(a), operator.index(decimals)
    if x.dtype.kind in "iu" and decimals >= 0:
        is_same = np.round(model := np.zeros(1, x.dtype)) is model
        return x if is_same and out is None else apply(np.positive, recording, x, out=out)
    if x.dtype.kind not in "fc" or abs(decimals) > 22:
        raise UnsupportedError(f"it lacks it for {x.dtype} and {decimals} decimals")
    node = recording.node(x)
    scale = recording.data.scalar(10.0 ** abs(decimals), np.finfo(x.dtype).dtype)
    text = "rint(%s*%s)/%s" if decimals > 0 else "rint(%s/%s)*%s"
    if not decimals:
        node = graph.elementwise("rint(%s)", x.dtype, node)
    elif x.dtype.kind == "f":
        node = graph.elementwise(text, x.dtype, node, scale, scale)
    else:
        text = f"complex({text.replace('%s', 'real(%s)', 1)},{text.replace('%s', 'imag(%s)', 1)})"
        node = graph.elementwise(text, x.dtype, *(node, scale, scale) * 2)
    is_kept = not decimals and x.dtype.kind == "f"
    order = strides.of_copy(
        x.shape, x.numpy_strides, "K" if is_kept or x.dtype.kind == "c" else "A"
    )
    return deliver(recording, node, order, out, "no")


@handles(np.angle)
def _angle(recording: Recording, z: Any, deg: bool = False) -> Any:
    x: Any = recording.operand(z)
    angle = np.arctan2(x.imag, x.real) if x.dtype.kind == "c" else np.arctan2(0, x)
    return angle * (180 / np.pi) if deg else angle


@handles(np.nan_to_num)
def _nan_to_num(
    recording: Recording, x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    x = recording.operand(x)
    if x.dtype.kind in "biu":
        return x.copy("K")[()]
    if x.dtype.kind != "f":
        raise UnsupportedError(f"it lacks it for {x.dtype}")
    node, largest = recording.node(x), np.finfo(x.dtype).max
    values = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
    fills = [recording.data.scalar(float(value), x.dtype) for value in values]
    text = "where(isnan(%s),%s,where(%s==inf,%s,where(%s==-inf,%s,%s)))"
    node = graph.elementwise(
        text, x.dtype, *(each for fill in fills for each in (node, fill)), node
    )
    return deliver(recording, node, strides.of_copy(x.shape, x.numpy_strides, "K"), None, "no")


@handles(method="astype")
def _astype_method(
    recording: Recording,
    x: StandIn,
    dtype: Any,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> StandIn:
    dtype, layout = checked_dtype(dtype), strides.of_copy(x.shape, x.numpy_strides, order)
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError("the cast breaks the rule")
    if not copy and dtype == x.dtype and (order == "K" or layout == x.numpy_strides):
        return x
    return recording.new(cast_with_warning(recording.node(x), dtype), layout, x.is_scalar)


@handles(getattr(np, "astype", None))
def _astype(recording: Recording, x: StandIn, dtype: Any, /, *, copy: bool = True) -> StandIn:
    return _astype_method(recording, x, dtype, copy=copy)


@handles(np.copyto)
def _copyto(
    recording: Recording, dst: Any, src: Any, casting: Any = "same_kind", where: Any = True
) -> None:
    if not isinstance(dst, np.ndarray):
        raise TypeError("dst is not an array")
    target, (source,) = recording.operand(dst), operands_of(recording, [src])
    dtype = source.dtype if type(source) is StandIn else common_dtype([target, source])
    if not np.can_cast(dtype, target.dtype, casting):
        raise TypeError("the cast breaks the rule")
    node = cast_with_warning(node_as(recording, source, dtype), target.dtype)
    if where is not True:
        if (mask := recording.read(where)).dtype != BOOL:
            raise TypeError("where is not of bools")
        node = graph.where(mask, node, recording.node(target))
    recording.write(target, node)


def _of_layout(function: Any, recording: Recording, *arguments: Any, **keywords: Any) -> Any:
    """For a function that looks at no elements."""
    models = [
        np.broadcast_to(np.zeros((), x.dtype), x.shape) if type(x) is StandIn else x
        for x in arguments
    ]
    return function(*models, **keywords)


for _function in (
    np.shape,
    np.ndim,
    np.size,
    np.result_type,
    np.can_cast,
    np.iscomplexobj,
    np.isrealobj,
):
    HANDLERS[_function] = functools.partial(_of_layout, _function)
