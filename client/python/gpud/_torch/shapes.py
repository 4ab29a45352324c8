"""The fake kernels, which give the outputs' dtypes and shapes without data.

An operator's `infer` checks a call and gives its dtypes, but takes only numbers. Symbolic lengths
come from a rule here. For fused and a pack's operators they are fitted to what `infer` says of
other lengths, and are checked when the traced program runs.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import torch
from torch._subclasses.fake_tensor import DynamicOutputShapeException

from .._errors import InvalidError, TooLargeError
from .calls import Call
from .tensors import Tensor

_Shape: TypeAlias = Sequence[Any]
_Values: TypeAlias = dict[Any, int]  # A number for each of SymPy's symbols.
# Gives each output's shape and dtype, given each input's and the attributes.
Infer: TypeAlias = Callable[[list[tuple[_Shape, Any]], dict[str, Any]], list[tuple[_Shape, Any]]]

# A length that depends on data has no example value in PyTorch, but `infer` needs one. Those that
# gpud's operators gave are noted here for each trace, and any other is taken to be typical.
_noted: WeakKeyDictionary[Any, _Values] = WeakKeyDictionary()
_TYPICAL_LENGTH = 32


# ---- Rules ----


def _like(*indices: int) -> Callable[[Call], list[_Shape]]:
    return lambda call: [call.inputs[index].shape for index in indices]


def _replaced(shape: _Shape, first: int, count: int, lengths: _Shape) -> list[Any]:
    return [*shape[:first], *lengths, *shape[first + count :]]


def _projective_transform(call: Call) -> list[_Shape]:
    shape, size = call.inputs[0].shape, call.attrs.get("output_shape")
    height = len(shape) - 2 if call.channels_first else int(len(shape) == 4)
    return [_replaced(shape, height, 2, size) if size else shape]


def _resize(call: Call) -> list[_Shape]:
    shape = call.inputs[0].shape
    return [_replaced(shape, int(len(shape) == 4), 2, call.attrs["size"])]


def _zoom(call: Call) -> list[_Shape]:
    x, lengths = call.inputs[0], call.attrs["shape"]
    shape = _replaced(x.shape, int(call.attrs.get("axis", 0)) % x.ndim, len(lengths), lengths)
    for axis in call.attrs.get("argmax", ()):
        del shape[int(axis)]
    return [shape]


def _interpolate(call: Call) -> list[_Shape]:
    x, (count, *points) = call.inputs[0], call.inputs[1].shape
    first = int(call.attrs.get("axis", 0)) % x.ndim
    return [_replaced(x.shape, first, int(count), call.attrs.get("shape") or points)]


def _spline_filter(call: Call) -> list[_Shape]:
    axes, pad = call.axes(), call.attrs.get("pad", 0)
    return [[n + 2 * pad if axis in axes else n for axis, n in enumerate(call.inputs[0].shape)]]


def _distance_transform(call: Call) -> list[_Shape]:
    return [shape := call.inputs[0].shape, [len(call.axes()), *shape]]


def _resampler(call: Call) -> list[_Shape]:
    data, (batch, *points, _) = call.inputs[0].shape, call.inputs[1].shape
    return [[batch, data[1], *points] if call.channels_first else [batch, *points, data[3]]]


def _correlation_cost(call: Call) -> list[_Shape]:
    shape, attrs = call.inputs[0].shape, call.attrs
    reach, stride = attrs["max_displacement"], attrs["stride_1"]
    growth = 2 * (attrs["pad"] - reach) - (attrs["kernel_size"] - 1)
    sides = shape[2:] if call.channels_first else shape[1:3]
    size = [(n + growth + stride - 1) // stride for n in sides]
    moves = 2 * (reach // attrs["stride_2"]) + 1
    costs = moves * moves
    return [[shape[0], costs, *size] if call.channels_first else [shape[0], *size, costs]]


def _dft(call: Call) -> list[_Shape]:
    shape, kind = list(call.inputs[0].shape), call.attrs.get("kind", "c2c")
    if kind != "c2c":
        n = shape[axis := call.axes()[-1]]
        shape[axis] = n // 2 + 1 if kind == "r2c" else call.attrs.get("length") or 2 * n - 2
    return [shape]


def _to_points(call: Call) -> list[_Shape]:
    source, (*batch, count, rank) = call.inputs[0].shape, call.inputs[1].shape
    return [[*torch.broadcast_shapes(source[: -int(rank)], batch), count]]


def _to_grid(call: Call) -> list[_Shape]:
    source, points = (x.shape for x in call.inputs)
    return [[*torch.broadcast_shapes(source[:-1], points[:-2]), *call.attrs["grid_shape"]]]


def _nufft(call: Call) -> list[_Shape]:
    return (_to_grid if call.attrs.get("transform_type") == "type_1" else _to_points)(call)


def _nufft_type3(call: Call) -> list[_Shape]:
    source, points, frequencies = (x.shape for x in call.inputs)
    return [[*torch.broadcast_shapes(source[:-1], points[:-2], frequencies[:-2]), frequencies[-2]]]


def _sense(call: Call) -> list[_Shape]:
    source, points, (coils, *image) = (x.shape for x in call.inputs[:3])
    mode = call.attrs.get("mode", "forward")
    if mode == "forward":
        return [[*source[: -len(image)], coils, points[0]]]
    return [source if mode == "normal" else [*source[:-2], *image]]


def _sense_solve(call: Call) -> list[_Shape]:
    batch = call.inputs[0].shape[:-2]
    return [[*batch, *call.inputs[2].shape[1:]], [*batch, call.attrs.get("iterations", 10)]]


def _skip_gram(call: Call) -> list[_Shape]:
    """The number of pairs is a sum of random windows, which no formula gives."""
    return [[torch.library.get_ctx().new_dynamic_size()]] * 2


RULES: dict[str, Callable[[Call], list[_Shape]]] = {
    "adjust_hsv_in_yiq": _like(0),
    "binary_morphology": _like(0),
    "connected_components": _like(0),
    "correlation_cost": _correlation_cost,
    "correlation_cost_grad": _like(0, 1),
    "dft": _dft,
    "distance_transform": _distance_transform,
    "embedding_bag": lambda call: [[call.inputs[0].shape[0], call.inputs[1].shape[1]]],
    "embedding_bag_grad": _like(1, 2),
    "euclidean_distance_transform": _like(0),
    "fft": _like(0),
    "footprint_filter": _like(0),
    "gather_tree": _like(0),
    "gelu": _like(0),
    "gelu_grad": _like(1),
    "interp": _to_points,
    "interpolate": _interpolate,
    "label_regions": lambda call: [call.inputs[0].shape, []],
    "nufft": _nufft,
    "nufft_grad": _like(0, 1),
    "nufft_type3": _nufft_type3,
    "projective_transform": _projective_transform,
    "resampler": _resampler,
    "resampler_grad": _like(0, 1),
    "resize": _resize,
    "sense": _sense,
    "sense_solve": _sense_solve,
    "separable_filter": _like(0),
    "skip_gram": _skip_gram,
    "spline_filter": _spline_filter,
    "spread": _to_grid,
    "zoom": _zoom,
}


# ---- Without a rule ----


def _evaluate(value: Any, values: _Values) -> Any:
    """A length, an attribute or a list of them, with numbers for its symbols."""
    if isinstance(value, list | tuple):
        return tuple(_evaluate(item, values) for item in value)
    return int(value.node.expr.subs(values)) if isinstance(value, torch.SymInt) else value


def _infer_at(infer: Infer, call: Call, values: _Values) -> list[tuple[_Shape, Any]]:
    attrs = {name: _evaluate(value, values) for name, value in call.attrs.items()}
    return infer([(_evaluate(x.shape, values), x.dtype) for x in call.inputs], attrs)


def _symbolic_lengths(call: Call) -> list[Any]:
    lists = [x.shape for x in call.inputs]
    lists += [value if isinstance(value, list) else [value] for value in call.attrs.values()]
    return [n for n in itertools.chain(*lists) if isinstance(n, torch.SymInt)]


def _example_values(lengths: list[Any]) -> _Values:
    """Those of the example that is being traced."""
    values = {}
    for length in lengths:
        env = length.node.shape_env
        known = env.backed_var_to_val if hasattr(env, "backed_var_to_val") else env.var_to_val
        for symbol in sorted(length.node.expr.free_symbols, key=str):
            values[symbol] = int(
                known.get(symbol, _noted.get(env, {}).get(symbol, _TYPICAL_LENGTH))
            )
    return values


def _groups_with(symbol: Any, example: _Values) -> Iterator[list[Any]]:
    """The operator may demand that some lengths are equal, so that they can only vary together."""
    equal = [other for other in example if other != symbol and example[other] == example[symbol]]
    for count in range(min(len(equal), 3)):
        yield from ([symbol, *others] for others in itertools.combinations(equal, count))
    yield [symbol, *equal]


def _fit(infer: Infer, call: Call, lengths: list[Any], example: _Values) -> list[_Shape]:
    trials = [(example, _infer_at(infer, call, example))]
    for symbol, n in example.items():
        count = len(trials)
        for group in _groups_with(symbol, example):
            for other in {2, 3, n + 1, n + 2, 2 * n, 3 * n + 1, 1009, 1024 * n, 2**24 + 1} - {n}:
                values = example | dict.fromkeys(group, other)
                with contextlib.suppress(InvalidError, TooLargeError):
                    trials.append((values, _infer_at(infer, call, values)))
            if len(trials) > count:
                break
        else:
            _specialise([x for x in lengths if symbol in x.node.expr.free_symbols])
    if len({tuple((len(shape), dtype) for shape, dtype in found) for _, found in trials}) > 1:
        _specialise(lengths)
        return [shape for shape, _ in trials[0][1]]

    def fit_length(ys: tuple[int, ...]) -> Any:
        if len(set(ys)) == 1:
            return ys[0]
        for length in lengths:
            pairs = list(zip((_evaluate(length, values) for values, _ in trials), ys, strict=True))
            (x0, y0), (x1, y1) = min(pairs), max(pairs)
            slope = (y1 - y0) // max(x1 - x0, 1)
            if all(y == y0 + slope * (x - x0) for x, y in pairs):
                return slope * length + (y0 - slope * x0)
        return torch.library.get_ctx().new_dynamic_size()

    by_output = zip(*([shape for shape, _ in found] for _, found in trials), strict=True)
    series = [list(zip(*shapes, strict=True)) for shapes in by_output]
    fitted = {ys: fit_length(ys) for ys in dict.fromkeys(itertools.chain(*series))}
    return [[fitted[ys] for ys in axes] for axes in series]


def _specialise(lengths: list[Any]) -> None:
    """Tells PyTorch that the trace holds only for the example's values of these."""
    for length in lengths:
        if length.node.has_hint():
            int(length)


def fake_outputs(
    infer: Infer, rule: Callable[[Call], list[_Shape]] | None, call: Call
) -> list[Tensor]:
    lengths = _symbolic_lengths(call)
    example = _example_values(lengths)
    shapes, dtypes = map(list, zip(*_infer_at(infer, call, example), strict=True))
    if example:
        try:
            numbers, shapes = shapes, rule(call) if rule else _fit(infer, call, lengths, example)
            for n, number in zip(itertools.chain(*shapes), itertools.chain(*numbers), strict=False):
                if isinstance(n, torch.SymInt) and not n.node.has_hint():
                    _noted.setdefault(n.node.shape_env, {})[n.node.expr] = number
        except DynamicOutputShapeException:  # This trace allows no lengths that depend on data.
            _specialise(lengths)
    device = call.inputs[0].device if call.inputs else "cpu"
    layouts = zip(shapes, dtypes, strict=False)  # A rule also covers outputs that are left out.
    return [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in layouts]


def check(infer: Infer, call: Call) -> None:
    """Refuses a call as the operator would."""
    _infer_at(infer, call, _example_values(_symbolic_lengths(call)))


# ---- The check of fitted lengths ----


def _check_shape(y: Tensor, traced: list[int], op: str) -> None:
    if list(y.shape) != traced:
        raise InvalidError(
            f"{op}: an output has shape {list(y.shape)}, but the traced program expects {traced}; "
            "compile or export it again for inputs of these shapes"
        )


def _check_mapped_shape(_: Any, dims: Sequence[Any], y: Tensor, traced: _Shape, op: str) -> Any:
    y = y.movedim(dims[0], 0)
    torch.ops.gpud._check_shape.default(y, [y.shape[0], *traced], op)
    return None, None


_library = torch.library.Library("gpud", "FRAGMENT")
_library.define("_check_shape(Tensor y, SymInt[] traced, str op) -> ()")
_library.impl("_check_shape", _check_shape, "CompositeExplicitAutograd")
torch.library.register_fake("gpud::_check_shape", lambda y, traced, op: None, lib=_library)
if hasattr(torch.library, "register_vmap"):
    torch.library.register_vmap("gpud::_check_shape", _check_mapped_shape, lib=_library)
# It has no result, so it would be removed as dead code.
torch.fx.node.has_side_effect(torch.ops.gpud._check_shape.default)
