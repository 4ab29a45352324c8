"""Records the transforms of numpy.fft, as steps of the dft operator."""

import functools
import operator
import warnings
from typing import Any

import numpy as np

from .. import _fourier
from . import operators, strides
from .graph import UnsupportedError
from .recording import Recording
from .standin import HANDLERS, StandIn, call

# Each function's kind of transform, and its direction.
_TRANSFORMS = {
    "fft": ("c2c", "forward"),
    "ifft": ("c2c", "backward"),
    "rfft": ("r2c", "forward"),
    "irfft": ("c2r", "backward"),
    "hfft": ("c2r", "forward"),
    "ihfft": ("r2c", "backward"),
}
# Some versions of NumPy ignore the `out` of these.
_MAY_IGNORE_OUT = ("hfft", "ifft2", "irfft2")


def _transform(
    name: str, recording: Recording, x: StandIn, given: list[Any], axes: Any, norm: Any, out: Any
) -> Any:
    """`given` has a length for each axis, or None for the default."""
    kind, direction = _TRANSFORMS[name.rstrip("2n")]
    axes = np.lib.array_utils.normalize_axis_tuple(axes, x.ndim)
    if not axes or norm not in _fourier.NORMS or (kind == "r2c" and x.dtype.kind == "c"):
        raise UnsupportedError("its arguments are not those of a transform")
    if x.dtype.kind == "V":
        raise UnsupportedError(f"it has no transform of {x.dtype}")
    pairs = zip(axes, given, strict=True)
    lengths = [x.shape[axis] if n is None else operator.index(n) for axis, n in pairs]
    if kind == "c2r" and given[-1] is None:
        lengths[-1] = 2 * (lengths[-1] - 1)
    if min(lengths) < 1:
        raise UnsupportedError("a length is below 1")
    source, attrs = _fourier.dft_arguments(x, kind, axes, lengths)
    attrs |= {"fft_direction": direction, "norm": norm or "backward"}
    result = call(recording, operators.run, ("gpud.dft", source), attrs)
    if kind == "c2r" and len(axes) == 1 and x.dtype == np.float16:
        result = result.astype(np.float16)
    if out is None:
        # NumPy's result has its axes in memory in the order of the input's.
        order = strides.order_of(strides.explicit(x.shape, x.numpy_strides))
        kept = strides.simplified(result.shape, strides.in_order(result.shape, order))
        return recording.new(recording.node(result), kept) if x.numpy_strides else result
    fits = isinstance(out, np.ndarray) and (out.shape, out.dtype) == (result.shape, result.dtype)
    if not fits or name in _MAY_IGNORE_OUT:
        raise UnsupportedError("its out is left to NumPy")
    recording.assign(recording.operand(out), result)
    return out


def _one_axis(
    name: str,
    recording: Recording,
    a: Any,
    n: Any = None,
    axis: Any = -1,
    norm: Any = None,
    out: Any = None,
) -> Any:
    return _transform(name, recording, recording.operand(a), [n], [axis], norm, out)


def _several_axes(
    name: str,
    recording: Recording,
    a: Any,
    s: Any = None,
    axes: Any = ...,
    norm: Any = None,
    out: Any = None,
) -> Any:
    x = recording.operand(a)
    if axes is ...:
        axes = (-2, -1) if name.endswith("2") else None
    is_deprecated = s is not None and (axes is None or None in list(s))
    axes = list(range(-(x.ndim if s is None else len(s)), 0) if axes is None else axes)
    if s is None:
        given = [None] * len(axes)
    else:
        given = [x.shape[axis] if n == -1 else n for n, axis in zip(s, axes, strict=True)]
    result = _transform(name, recording, x, given, axes, norm, out)
    if is_deprecated:
        message = f"NumPy 2 deprecates an `s` for {name} that holds None or comes without `axes`"
        warnings.warn(message, DeprecationWarning, stacklevel=4)
    return result


for _name in _TRANSFORMS:
    HANDLERS[getattr(np.fft, _name)] = functools.partial(_one_axis, _name)
for _name in ("fft2", "ifft2", "rfft2", "irfft2", "fftn", "ifftn", "rfftn", "irfftn"):
    HANDLERS[getattr(np.fft, _name)] = functools.partial(_several_axes, _name)
