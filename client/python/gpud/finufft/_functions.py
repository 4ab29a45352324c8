"""FINUFFT's nine functions. Each makes a plan from the shapes of its arrays, and runs it once.

The data may have a first axis of several transforms. Plan describes the other arguments.
"""

from __future__ import annotations

import numbers
from typing import Any, TypeAlias

import numpy as np

from .._types import Array
from ._arguments import as_array
from ._plan import Plan

_Modes: TypeAlias = int | tuple[int, ...] | None


def _given_modes(dim: int, n_modes: Any, out: Array | None) -> tuple[int, ...]:
    if n_modes is None:
        if out is None:
            raise RuntimeError("finufft: type 1 needs n_modes or out, and has neither")
        return _modes_of("out", out, dim)
    modes = (n_modes,) * dim if isinstance(n_modes, numbers.Integral) else n_modes
    is_valid = isinstance(modes, tuple | list) and len(modes) == dim
    if not is_valid or not all(isinstance(length, numbers.Integral) for length in modes):
        raise RuntimeError(
            f"finufft: n_modes is {n_modes!r}; it must be an integer, or a tuple of {dim} of them"
        )
    return tuple(map(int, modes))


def _modes_of(name: str, array: Array, dim: int) -> tuple[int, ...]:
    if np.ndim(array) not in (dim, dim + 1):
        raise RuntimeError(
            f"finufft: {name} has shape {np.shape(array)}; it must have {dim} or {dim + 1} axes"
        )
    return np.shape(array)[-dim:]


def _run(
    nufft_type: int,
    sources: tuple[Array, ...],
    data: Array,
    targets: tuple[Array, ...],
    n_modes: _Modes,
    out: Array | None,
    eps: float,
    isign: int,
    options: dict[str, Any],
) -> Array:
    dim, real, data = len(sources), as_array(sources[0]).dtype, as_array(data)
    if real not in (np.float32, np.float64):
        raise RuntimeError(f"finufft: x has dtype {real}; it must be float32 or float64")
    size: int | tuple[int, ...] = dim
    if nufft_type != 3:
        size = _given_modes(dim, n_modes, out) if nufft_type == 1 else _modes_of("f", data, dim)
    n_trans = len(data) if data.ndim > (dim if nufft_type == 2 else 1) else 1
    plan = Plan(nufft_type, size, n_trans, eps, isign, np.promote_types(real, "F"), **options)
    # Points that are used once are not worth a constant. If they come again, gpud still finds them
    # sorted, by their content.
    plan._take_points(sources, targets)
    return plan.execute(data, out)


def nufft1d1(
    x: Array,
    c: Array,
    n_modes: _Modes = None,
    out: Array | None = None,
    eps: float = 1e-6,
    isign: int = 1,
    **kwargs: Any,
) -> Array:
    """f[k] = sum over j of c[j] exp(±i k x[j])."""
    return _run(1, (x,), c, (), n_modes, out, eps, isign, kwargs)


def nufft1d2(
    x: Array, f: Array, out: Array | None = None, eps: float = 1e-6, isign: int = -1, **kwargs: Any
) -> Array:
    """c[j] = sum over k of f[k] exp(±i k x[j])."""
    return _run(2, (x,), f, (), None, out, eps, isign, kwargs)


def nufft1d3(
    x: Array,
    c: Array,
    s: Array,
    out: Array | None = None,
    eps: float = 1e-6,
    isign: int = 1,
    **kwargs: Any,
) -> Array:
    """f[k] = sum over j of c[j] exp(±i s[k] x[j])."""
    return _run(3, (x,), c, (s,), None, out, eps, isign, kwargs)


def nufft2d1(
    x: Array,
    y: Array,
    c: Array,
    n_modes: _Modes = None,
    out: Array | None = None,
    eps: float = 1e-6,
    isign: int = 1,
    **kwargs: Any,
) -> Array:
    """f[k1, k2] = sum over j of c[j] exp(±i (k1 x[j] + k2 y[j]))."""
    return _run(1, (x, y), c, (), n_modes, out, eps, isign, kwargs)


def nufft2d2(
    x: Array,
    y: Array,
    f: Array,
    out: Array | None = None,
    eps: float = 1e-6,
    isign: int = -1,
    **kwargs: Any,
) -> Array:
    """c[j] = sum over k1, k2 of f[k1, k2] exp(±i (k1 x[j] + k2 y[j]))."""
    return _run(2, (x, y), f, (), None, out, eps, isign, kwargs)


def nufft2d3(
    x: Array,
    y: Array,
    c: Array,
    s: Array,
    t: Array,
    out: Array | None = None,
    eps: float = 1e-6,
    isign: int = 1,
    **kwargs: Any,
) -> Array:
    """f[k] = sum over j of c[j] exp(±i (s[k] x[j] + t[k] y[j]))."""
    return _run(3, (x, y), c, (s, t), None, out, eps, isign, kwargs)


def nufft3d1(
    x: Array,
    y: Array,
    z: Array,
    c: Array,
    n_modes: _Modes = None,
    out: Array | None = None,
    eps: float = 1e-6,
    isign: int = 1,
    **kwargs: Any,
) -> Array:
    """f[k1, k2, k3] = sum over j of c[j] exp(±i (k1 x[j] + k2 y[j] + k3 z[j]))."""
    return _run(1, (x, y, z), c, (), n_modes, out, eps, isign, kwargs)


def nufft3d2(
    x: Array,
    y: Array,
    z: Array,
    f: Array,
    out: Array | None = None,
    eps: float = 1e-6,
    isign: int = -1,
    **kwargs: Any,
) -> Array:
    """c[j] = sum over k1, k2, k3 of f[k1, k2, k3] exp(±i (k1 x[j] + k2 y[j] + k3 z[j]))."""
    return _run(2, (x, y, z), f, (), None, out, eps, isign, kwargs)


def nufft3d3(
    x: Array,
    y: Array,
    z: Array,
    c: Array,
    s: Array,
    t: Array,
    u: Array,
    out: Array | None = None,
    eps: float = 1e-6,
    isign: int = 1,
    **kwargs: Any,
) -> Array:
    """f[k] = sum over j of c[j] exp(±i (s[k] x[j] + t[k] y[j] + u[k] z[j]))."""
    return _run(3, (x, y, z), c, (s, t, u), None, out, eps, isign, kwargs)
