"""The rules of differentiation, on NumPy arrays, for every framework.

Each gives the gradients of Re sum(conj(grad) * output), which is what both PyTorch and TensorFlow
mean for complex values. A gradient has the dtype and shape of its input.

An operator OP needs no rule here if it comes with an OP_grad that follows the convention in
docs/new-operator.md.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._bfloat16 import astype
from ._gpud import run
from ._operators import _Schema, builtin_schema, find_schema
from ._types import Array

_Gradients = Sequence[Array | None]


class _Call(NamedTuple):
    inputs: Sequence[Array]
    keywords: Mapping[str, Any]  # The attributes, `on` and `timeout`.
    needed: Sequence[bool]

    def only(self, *names: str) -> dict[str, Any]:
        """The keywords for another operator."""
        return {name: self.keywords.get(name) for name in ("on", "timeout", *names)}

    def reversed(self, *names: str) -> dict[str, Any]:
        """Likewise, with the opposite fft_direction."""
        is_backward = self.keywords.get("fft_direction") == "backward"
        return {**self.only(*names), "fft_direction": "forward" if is_backward else "backward"}


def sum_to(gradient: Array, like: Array) -> Array:
    """Undoes broadcasting."""
    extra = gradient.ndim - like.ndim
    axes = [a for a, n in enumerate(gradient.shape) if a < extra or n != like.shape[a - extra]]
    return np.reshape(gradient.sum(tuple(axes)), like.shape) if axes else gradient


def _by_operator(op: str) -> Callable[[_Call, Array], _Gradients]:
    return lambda call, grad: tuple(run(op, *call.inputs, grad, **call.keywords))


def _embedding_bag(call: _Call, grad: Array) -> _Gradients:
    indices, params, *given = call.inputs
    weights = given[0] if given else astype(np.ones(indices.shape, np.float32), params.dtype)
    return [None, *run("embedding_bag_grad", indices, params, weights, grad, **call.keywords)]


def _adjust_hsv_in_yiq(call: _Call, grad: Array) -> _Gradients:
    matrix = run("adjust_hsv_in_yiq", np.eye(3)[None], **{**call.keywords, "on": "local"})[0]
    wide = np.dtype(np.float64 if grad.itemsize == 8 else np.float32)
    return [astype(astype(grad, wide) @ matrix.T.astype(wide), grad.dtype)]


# ---- Warps ----


def _stripes(length: int, wraps: bool) -> list[Array]:
    """Masks that cover an axis, none of which holds two neighbours."""
    colours = np.arange(length) % 2
    if wraps and length % 2:
        colours[-1] = 2
    return [colours == colour for colour in np.unique(colours)]


def _taps(call: _Call, height: int, width: int) -> tuple[Array, Array]:
    """Which pixels each output pixel reads, counted from 1 with 0 for none, and their weights.

    The operator itself is asked, so that its rules for edges and rounding are not written twice. No
    output reads two pixels of one mask, so warping a mask gives one weight, and warping the mask
    times the pixels' numbers gives that weight times a number.
    """
    masks = [np.ones((height, width), bool)]
    if call.keywords.get("interpolation") == "bilinear":
        wraps = call.keywords.get("fill_mode") == "wrap"
        rows, columns = _stripes(height, wraps), _stripes(width, wraps)
        masks = [np.outer(row, column) for row in rows for column in columns]
    numbers = np.arange(1.0, height * width + 1).reshape(height, width)
    probe = np.stack([*masks, *(mask * numbers for mask in masks)], axis=-1)
    transforms = call.inputs[1].reshape(-1, 8)
    probes = np.broadcast_to(probe, (len(transforms), *probe.shape))
    warped = run("projective_transform", probes, transforms, **{**call.keywords, "fill_value": 0})
    weights, products = np.split(warped, 2, axis=-1)
    return np.rint(products / np.where(weights == 0, 1, weights)).astype(np.int64), weights


def _projective_transform(call: _Call, grad: Array) -> _Gradients:
    """The exact adjoint, rather than the inverse warp with which TensorFlow approximates it."""
    images = call.inputs[0]
    if images.size == 0:
        return [np.zeros_like(images), None]
    if (data_format := call.keywords.get("data_format")) == "channels_first":
        call = call._replace(keywords={**call.keywords, "data_format": None})
    if data_format == "channels_first" and images.ndim > 2:
        call = call._replace(inputs=[np.moveaxis(images, -3, -1), call.inputs[1]])
        gradient: Any = _projective_transform(call, np.moveaxis(grad, -3, -1))[0]
        return [np.ascontiguousarray(np.moveaxis(gradient, -1, -3)), None]
    batch = images.shape if images.ndim == 4 else (1, *images.shape, 1)
    count, height, width, channels = batch[:4]
    pixels, weights = _taps(call, height, width)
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
        **call.only(),
    )
    return [table.reshape(count, rows, channels)[:, 1:].reshape(images.shape), None]


# ---- Fourier transforms ----


def _fft(call: _Call, grad: Array) -> _Gradients:
    return [run("fft", grad, **call.reversed("rank"))]


def _dft(call: _Call, grad: Array) -> _Gradients:
    """The transform in the opposite direction, with the same scale. Half of a spectrum stands for
    all of it in c2r, so there most frequencies count twice, and in r2c once."""
    (x,) = call.inputs
    kind, given = call.keywords.get("kind") or "c2c", call.keywords.get("axes")
    norms = {"forward": "backward", "ortho": "ortho"}
    adjoint = {**call.reversed("axes"), "norm": norms.get(call.keywords.get("norm", ""), "forward")}
    if kind == "c2c":
        whole = run("gpud.dft", grad, **adjoint)
        return [whole if x.dtype.kind == "c" else np.ascontiguousarray(whole.real)]
    axis = int(np.ravel(given)[-1]) % x.ndim if given is not None and np.size(given) else x.ndim - 1
    length = (x if kind == "r2c" else grad).shape[axis]
    counts = np.ones((length // 2 + 1, *[1] * (x.ndim - 1 - axis)), x.real.dtype)
    counts[1 : (length + 1) // 2] = 2
    if kind == "r2c":
        return [run("gpud.dft", grad / counts, kind="c2r", length=length, **adjoint)]
    return [run("gpud.dft", grad, kind="r2c", **adjoint) * counts]


def _grid_shape(grid: Array, points: Array) -> tuple[int, ...]:
    return tuple(grid.shape[-points.shape[-1] :])


def _with_real_source(
    rule: Callable[[_Call, Array], _Gradients],
) -> Callable[[_Call, Array], _Gradients]:
    """A real source counts as a complex one, and gets the real part of that one's gradient."""

    def function(call: _Call, grad: Array) -> _Gradients:
        source, *others = call.inputs
        if source.dtype.kind == "c":
            return rule(call, grad)
        first, *rest = rule(call._replace(inputs=[source.astype(grad.dtype), *others]), grad)
        return [None if first is None else np.ascontiguousarray(first.real), *rest]

    return function


def _interp(call: _Call, grad: Array) -> _Gradients:
    source, points = call.inputs
    grid = run("spread", grad, points, grid_shape=_grid_shape(source, points), **call.only("tol"))
    return [sum_to(grid, source), None]


def _spread(call: _Call, grad: Array) -> _Gradients:
    source, points = call.inputs
    return [sum_to(run("interp", grad, points, **call.only("tol")), source), None]


def _nufft(call: _Call, grad: Array) -> _Gradients:
    if call.needed[1]:
        return _by_operator("nufft_grad")(call, grad)
    source, points = call.inputs
    adjoint = call.reversed("tol")
    if call.keywords.get("transform_type") != "type_1":
        adjoint |= {"transform_type": "type_1", "grid_shape": _grid_shape(source, points)}
    return [sum_to(run("nufft", grad, points, **adjoint), source), None]


def _nufft_type3(call: _Call, grad: Array) -> _Gradients:
    source, points, frequencies = call.inputs
    adjoint = call.reversed("tol")

    def slopes(values: Array, at: Array, to: Array, weights: Array, **keywords: Any) -> Array:
        """The gradient of Re sum(conj(weights) * nufft_type3(values, at, to)) for `to`."""
        moments = values[..., None, :] * np.swapaxes(at, -1, -2)
        sums = run("nufft_type3", moments, at[..., None, :, :], to[..., None, :, :], **keywords)
        terms = (weights.conj()[..., None, :] * sums).imag
        sign = -1 if keywords.get("fft_direction") == "backward" else 1
        return sum_to(sign * np.swapaxes(terms, -1, -2), to)

    rules: list[Callable[[], Array]] = [
        lambda: sum_to(run("nufft_type3", grad, frequencies, points, **adjoint), source),
        lambda: slopes(grad, frequencies, points, source, **adjoint),
        lambda: slopes(source, points, frequencies, grad, **call.keywords),
    ]
    return [rule() if wanted else None for rule, wanted in zip(rules, call.needed, strict=True)]


# ---- MRI ----


def _sense(call: _Call, grad: Array) -> _Gradients:
    """Each mode is a sum of terms Re(conj(y) W A x). The other gradients are those of its terms."""
    source, points, maps, *weights = call.inputs
    mode = call.keywords.get("mode") or "forward"

    def sense(array: Array, mode: str, *weights: Array) -> Any:
        return run(
            "gpud.sense", array, points, maps, *weights, mode=mode, **call.only("tol", "method")
        )

    found: list[Any] = [None, *map(np.zeros_like, call.inputs[1:])]
    if call.needed[0]:
        opposite = {"forward": "adjoint", "adjoint": "forward", "normal": "normal"}[mode]
        found[0] = sense(grad, opposite, *weights)
    if not any(call.needed[1:]):
        return found
    if mode == "normal":
        terms = [(source, sense(grad, "forward")), (grad, sense(source, "forward"))]
    else:
        terms = [(source, grad) if mode == "forward" else (grad, source)]
    for x, y in terms if any(call.needed[1:3]) else []:
        image = np.expand_dims(x, -maps.ndim)
        transform = _Call([maps * image, points], call.only("tol"), [True, call.needed[1]])
        grad_views, grad_points = _nufft(transform, y * weights[0] if weights else y)
        found[2] += sum_to(image.conj() * grad_views, maps)
        if grad_points is not None:
            found[1] += grad_points
    if weights and call.needed[3]:
        x, y = terms[0]
        found[3] = sum_to((y.conj() * sense(x, "forward")).real, weights[0])
    return found


class _Rule(NamedTuple):
    function: Callable[[_Call, Array], _Gradients]
    inputs: tuple[int, ...]  # The positions of those that it has gradients for.


def _rule_from_schemas(forward: _Schema, grad_op: str, backward: _Schema | None) -> _Rule | None:
    """OP_grad takes OP's inputs and attributes by their names, and one more input, the gradient of
    OP's one output. Its outputs are named grad_INPUT."""
    if backward is None or len(forward.outputs) != 1:
        return None
    names, taken = ([operand.name for operand in schema.inputs] for schema in (forward, backward))
    gives = {f"grad_{name}": index for index, name in enumerate(names)}
    defaults = [{attr.name: attr.default for attr in s.attrs} for s in (forward, backward)]
    if (
        len(taken) != len(names) + 1
        or not set(names) < set(taken)
        or not set(backward.outputs) <= gives.keys()
        or defaults[0] != defaults[1]
    ):
        return None
    positions = tuple(gives[name] for name in backward.outputs)

    def function(call: _Call, grad: Array) -> _Gradients:
        given: dict[str, Array | None] = dict.fromkeys(names)
        given.update(zip(names, call.inputs, strict=False))
        result = run(grad_op, *(given.get(name, grad) for name in taken), **call.keywords)
        found = dict(zip(positions, result if len(positions) > 1 else [result], strict=True))
        return [found.get(index) for index in range(len(names))]

    return _Rule(function, positions)


# The operators whose gradients are not simply a call of such an OP_grad.
_RULES = {
    "adjust_hsv_in_yiq": _Rule(_adjust_hsv_in_yiq, (0,)),
    "correlation_cost": _Rule(_by_operator("correlation_cost_grad"), (0, 1)),
    "dft": _Rule(_dft, (0,)),
    "embedding_bag": _Rule(_embedding_bag, (1, 2)),
    "fft": _Rule(_fft, (0,)),
    "interp": _Rule(_with_real_source(_interp), (0,)),
    "nufft": _Rule(_with_real_source(_nufft), (0, 1)),
    "nufft_type3": _Rule(_with_real_source(_nufft_type3), (0, 1, 2)),
    "projective_transform": _Rule(_projective_transform, (0,)),
    "sense": _Rule(_sense, (0, 1, 2, 3)),
    "spread": _Rule(_with_real_source(_spread), (0,)),
}


def _rule_for(op: str) -> _Rule | None:
    """A pack's operator never gets a built-in's gradient, nor the other way round."""
    name = op.removeprefix("gpud.")
    grad_op, builtin = f"{name}_grad", builtin_schema(name)
    forward = find_schema(op) if name == op else builtin
    if forward is None:
        return None
    if forward == builtin:
        derived = _rule_from_schemas(forward, f"gpud.{grad_op}", builtin_schema(grad_op))
        return _RULES.get(name, derived)
    backward = find_schema(grad_op)
    is_packs = backward != builtin_schema(grad_op)
    return _rule_from_schemas(forward, grad_op, backward) if is_packs else None


_found: dict[str, _Rule] = {}  # A rule that is missing may yet come with the daemon.


def differentiable_inputs(op: str) -> tuple[int, ...]:
    if op not in _found and (rule := _rule_for(op)):
        _found[op] = rule
    return _found[op].inputs if op in _found else ()


def gradients(
    op: str,
    inputs: Sequence[Array],
    grad: Array,
    keywords: Mapping[str, Any],
    needed: Sequence[bool],
) -> list[Array | None]:
    """For each input of run(op, *inputs, **keywords), its gradient if that is needed, else None.

    `grad` has the output's dtype and shape. Optional inputs that were left out are not listed.
    """
    for index, is_needed in enumerate(needed):
        if is_needed and index not in differentiable_inputs(op):
            raise NotImplementedError(f"gpud's {op} has no gradient for input {index + 1}")
    if not any(needed):
        return [None] * len(inputs)
    found = _found[op].function(_Call(inputs, keywords, needed), grad)
    return [found[index] if is_needed else None for index, is_needed in enumerate(needed)]
