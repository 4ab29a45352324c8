"""tensorflow-nufft's functions."""

from typing import Any

import tensorflow as tf

from . import _bridge, _gridding, _symbolic
from ._bridge import Call, Gradients, Tensor
from ._options import Options

_OPPOSITE = {"forward": "backward", "backward": "forward"}


def _operands(name: str, source: Any, points: Any, grid_shape: Any) -> tuple[Tensor, ...]:
    is_array = hasattr(source, "dtype")
    source = tf.convert_to_tensor(source, dtype_hint=None if is_array else tf.complex64)
    _bridge.check_dtype(f"{name}: source", source.dtype, (tf.complex64, tf.complex128))
    points = tf.convert_to_tensor(points, dtype_hint=source.dtype.real_dtype)
    _bridge.check_dtype(f"{name}: points", points.dtype, [source.dtype.real_dtype])
    if grid_shape is not None:
        grid_shape = _bridge.integers(f"{name}: grid_shape", grid_shape)
    return source, points, grid_shape


def _grid_of(name: str, transform_type: str, fft_direction: str, grid_shape: Any) -> Any:
    """The grid to make, or None for type 2, which ignores it."""
    _bridge.check_choice(f"{name}: transform_type", transform_type, "type_1", "type_2")
    _bridge.check_choice(f"{name}: fft_direction", fft_direction, *_OPPOSITE)
    if transform_type == "type_1" and grid_shape is None:
        raise ValueError(f"{name}: grid_shape is None; a type_1 transform needs one")
    return grid_shape if transform_type == "type_1" else None


def _target_shape(name: str, source: Tensor, points: Tensor, grid_shape: Tensor | None) -> Any:
    if (lengths := _bridge.lengths_of(points)) is None:
        return None
    if len(lengths) < 2 or lengths[-1] not in (None, 1, 2, 3):
        raise ValueError(f"{name}: points is {points.shape}; it must be [..., M, d], d at most 3")
    count, rank = lengths[-2:]
    if grid_shape is None:
        source_axes, element = rank, tf.TensorShape([count])
    else:
        source_axes, element = 1, _bridge.known_lengths(grid_shape)
    if source_axes is None or source.shape.rank is None:
        return None
    try:
        if grid_shape is not None:
            source.shape[-1:].assert_is_compatible_with([count])
            element = element if rank is None else element.with_rank(rank)
        batch = source.shape.with_rank_at_least(source_axes)[:-source_axes]
        return tf.broadcast_static_shape(batch, points.shape[:-2]).concatenate(element)
    except ValueError as error:
        grid = "" if grid_shape is None else f" and the grid {element}"
        raise ValueError(
            f"{name}: source {source.shape} does not fit points {points.shape}{grid}: {error}"
        ) from None


def _sum_to(gradient: Tensor, like: Tensor) -> Tensor:
    """Undoes broadcasting."""
    axes, _ = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(like), s1=tf.shape(gradient))
    return tf.ensure_shape(tf.reshape(tf.reduce_sum(gradient, axes), tf.shape(like)), like.shape)


def _grid_under(grid: Tensor, points: Tensor) -> Tensor:
    return tf.shape(grid, tf.int64)[-tf.shape(points)[-1] :]


def _frequencies(lengths: Tensor, dtype: Any) -> Tensor:
    """[d, n1, ..., nd]: each cell's frequency along each axis."""
    cells = tf.unravel_index(tf.range(tf.reduce_prod(lengths)), tf.maximum(lengths, 1))
    centred = tf.cast(cells - (lengths // 2)[:, None], dtype)
    return tf.reshape(centred, tf.concat([tf.shape(lengths, tf.int64), lengths], 0))


def _run(op: str, source: Tensor, points: Tensor, grid_shape: Tensor | None, **attrs: Any) -> Any:
    if op == "nufft":
        attrs["transform_type"] = "type_2" if grid_shape is None else "type_1"
    return _bridge.run(
        op,
        [source, points],
        source.dtype,
        lambda: _target_shape(op, source, points, grid_shape),
        grid_shape=grid_shape,
        **attrs,
    )


@_bridge.gradient_of("nufft")
def _nufft_gradients(call: Call, grad: Tensor) -> Gradients:
    """They are transforms too, so they have their own."""
    source, points = call.inputs
    is_type_1 = call.attrs["transform_type"] == "type_1"
    direction, tol = call.attrs["fft_direction"], call.attrs["tol"]
    found: Gradients = {}
    if call.needs(0):
        grid_shape = None if is_type_1 else _grid_under(source, points)
        back = _run("nufft", grad, points, grid_shape, fft_direction=_OPPOSITE[direction], tol=tol)
        found[0] = _sum_to(back, source)
    if call.needs(1):
        conjugate = tf.math.conj(grad)
        grid, values = (conjugate, source) if is_type_1 else (source, conjugate)
        lengths = _grid_under(grid, points)
        stacked = tf.expand_dims(grid, -1 - tf.size(lengths))
        moments = stacked * tf.cast(_frequencies(lengths, points.dtype), grid.dtype)
        each = tf.expand_dims(points, -3)
        sums = _run("nufft", moments, each, None, fft_direction=direction, tol=tol)
        slopes = tf.einsum("...dm->...md", tf.math.imag(sums * tf.expand_dims(values, -2)))
        found[1] = _sum_to(slopes if direction == "forward" else -slopes, points)
    return found


@_bridge.gradient_of("interp")
def _interp_gradients(call: Call, grad: Tensor) -> Gradients:
    (source, points), tol = call.inputs, call.attrs["tol"]
    found: Gradients = {}
    if call.needs(0):
        back = _run("spread", grad, points, _grid_under(source, points), tol=tol)
        found[0] = _sum_to(back, source)
    if call.needs(1):
        found[1] = _sum_to(_gridding.points_gradient(source, grad, points, tol), points)
    return found


@_bridge.gradient_of("spread")
def _spread_gradients(call: Call, grad: Tensor) -> Gradients:
    (source, points), tol = call.inputs, call.attrs["tol"]
    found: Gradients = {}
    if call.needs(0):
        found[0] = _sum_to(_run("interp", grad, points, None, tol=tol), source)
    if call.needs(1):
        found[1] = _sum_to(_gridding.points_gradient(grad, source, points, tol), points)
    return found


@_symbolic.on_gpud
def _nufft(
    source: Tensor,
    points: Tensor,
    grid_shape: Tensor | None,
    fft_direction: str,
    tol: float,
    points_range: str = "infinite",
    check_points_range: bool = False,
) -> Tensor:
    """Type 1 if there is a grid_shape."""
    return _run(
        "nufft",
        *_operands("nufft", source, points, grid_shape),
        fft_direction=fft_direction,
        tol=tol,
        points_range=points_range,
        check_points_range=check_points_range,
    )


def _tolerance(name: str, tol: Any) -> Any:
    known = tf.get_static_value(tol) if tf.is_tensor(tol) else tol
    if known is None:
        raise TypeError(f"{name}: tol is {tol}; it must be a number that is known when tracing")
    return float(known)


@_symbolic.plain_python
def nufft(
    source: Tensor,
    points: Tensor,
    grid_shape: Tensor | None = None,
    transform_type: str = "type_2",
    fft_direction: str = "forward",
    tol: float = 1e-6,
    options: Options | None = None,
) -> Tensor:
    """The Fourier transform from a grid to [..., M, d] points in radians (type_2), or from them to
    a grid of `grid_shape` (type_1). Leading axes broadcast. See gpud.nufft."""
    options = Options() if options is None else options
    return _nufft(
        source,
        points,
        _grid_of("nufft", transform_type, fft_direction, grid_shape),
        fft_direction,
        _tolerance("nufft", tol),
        options.points_range.name.lower(),
        options.debugging.check_points_range,
    )


@_symbolic.stock
def nudft(
    source: Tensor,
    points: Tensor,
    grid_shape: Tensor | None = None,
    transform_type: str = "type_2",
    fft_direction: str = "forward",
) -> Tensor:
    """What nufft approximates, as a direct sum in stock TensorFlow: for checks and small sizes."""
    grid_shape = _grid_of("nudft", transform_type, fft_direction, grid_shape)
    source, points, grid_shape = _operands("nudft", source, points, grid_shape)
    shape = _target_shape("nudft", source, points, grid_shape)
    lengths = _grid_under(source, points) if grid_shape is None else grid_shape
    rank, cells = tf.size(lengths, tf.int64), tf.reduce_prod(lengths)
    phases = points @ tf.reshape(_frequencies(lengths, points.dtype), [rank, cells])
    sines = tf.sin(phases)
    terms = tf.complex(tf.cos(phases), -sines if fft_direction == "forward" else sines)
    if grid_shape is None:
        flat = tf.reshape(source, tf.concat([tf.shape(source, tf.int64)[:-rank], [cells]], 0))
        target = tf.linalg.matvec(terms, flat)
    else:
        flat = tf.linalg.matvec(terms, source, transpose_a=True)
        target = tf.reshape(flat, tf.concat([tf.shape(flat, tf.int64)[:-1], lengths], 0))
    return tf.ensure_shape(target, shape)


@_symbolic.on_gpud
def interp(source: Tensor, points: Tensor, tol: float = 1e-6, name: str | None = None) -> Tensor:
    """Interpolates a periodic grid at [..., M, d] points in radians. See gpud.interp."""
    with tf.name_scope(name or "interp"):
        source, points, _ = _operands("interp", source, points, None)
        return _run("interp", source, points, None, tol=_tolerance("interp", tol))


@_symbolic.on_gpud
def spread(
    source: Tensor, points: Tensor, grid_shape: Tensor, tol: float = 1e-6, name: str | None = None
) -> Tensor:
    """Spreads values at [..., M, d] points on a periodic grid: the adjoint of interp."""
    with tf.name_scope(name or "spread"):
        source, points, grid_shape = _operands("spread", source, points, grid_shape)
        return _run("spread", source, points, grid_shape, tol=_tolerance("spread", tol))
