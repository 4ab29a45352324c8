"""FINUFFT's Plan, as the arguments of gpud's nufft and nufft_type3."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import _convert, _gpud
from .._memory import constant
from .._types import Array
from . import _arguments


def _modes(nufft_type: int, n_modes_or_dim: Any) -> tuple[int, ...]:
    given = tuple(np.asarray(n_modes_or_dim, np.int64).ravel().tolist())
    if nufft_type == 3:
        if given not in ((1,), (2,), (3,)):
            raise RuntimeError(
                f"finufft: n_modes_or_dim is {n_modes_or_dim}; for type 3 it must be the "
                "dimension, which is 1, 2 or 3"
            )
        return (1,) * int(given[0])
    if not 1 <= len(given) <= 3 or min(given) < 0:
        raise RuntimeError(
            f"finufft: n_modes is {n_modes_or_dim}; it must be 1, 2 or 3 lengths, none negative"
        )
    return given


class Plan:
    """Transforms of one type and size, between the modes and the points that setpts gives.

        >>> plan = Plan(1, (64, 64), n_trans=8, dtype="complex64")
        >>> plan.setpts(x, y)
        >>> images = plan.execute(strengths)

    `nufft_type` is 1 (points to modes), 2 (modes to points) or 3 (points to other points).
    `n_modes_or_dim` is the shape of the modes, or for type 3 the dimension. `eps` is the relative
    error to aim for. `isign` is the sign of the exponent, by default -1 for type 2 and otherwise
    +1. The options are `on`, `timeout` and FINUFFT's, such as modeord=1 for the order of an FFT.
    """

    __module__ = "gpud.finufft"

    def __init__(
        self,
        nufft_type: int,
        n_modes_or_dim: int | Iterable[int],
        n_trans: int = 1,
        eps: float = 1e-6,
        isign: int | None = None,
        dtype: DTypeLike = "complex128",
        **kwargs: Any,
    ) -> None:
        _arguments.check_options(kwargs)
        self._dtype: np.dtype[Any] = np.dtype(dtype)
        if self._dtype not in (np.complex64, np.complex128):
            raise RuntimeError(
                f"finufft: dtype is {self._dtype}; it must be single or double precision: "
                "complex64 or complex128"
            )
        if nufft_type not in (1, 2, 3):
            raise RuntimeError(f"finufft: nufft_type is {nufft_type!r}; it must be 1, 2 or 3")
        self._type = int(nufft_type)
        self._n_modes = _modes(nufft_type, n_modes_or_dim)
        self._n_trans = operator.index(n_trans)
        if self._n_trans < 1:
            raise RuntimeError(f"finufft: n_trans is {n_trans}; it must be at least 1")
        self._is_positive = nufft_type != 2 if isign is None else bool(isign >= 0)
        self._is_in_fft_order = bool(kwargs.get("modeord"))
        self._keywords: dict[str, Any] = {
            "tol": _arguments.tolerance(eps, self._dtype, bool(kwargs.get("allow_tol_too_small"))),
            "on": kwargs.get("on"),
            "timeout": kwargs.get("timeout"),
        }
        self._points: list[Array] = []  # The sources, and for type 3 the targets too.

    @property
    def type(self) -> int:
        """1, 2 or 3."""
        return self._type

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of the data: complex64 or complex128."""
        return self._dtype

    @property
    def dim(self) -> int:
        """The number of coordinates of a point."""
        return len(self._n_modes)

    @property
    def n_modes(self) -> tuple[int, ...]:
        """The shape of the modes. For type 3 it is all ones."""
        return self._n_modes

    @property
    def n_trans(self) -> int:
        """How many transforms one execution has."""
        return self._n_trans

    def __repr__(self) -> str:
        size = f"{self.dim}D" if self._type == 3 else f"{self._n_modes} modes"
        return (
            f"<gpud.finufft.Plan of type {self._type}, {size}, {self._dtype}, "
            f"n_trans={self._n_trans}>"
        )

    def setpts(
        self,
        x: Array | None = None,
        y: Array | None = None,
        z: Array | None = None,
        s: Array | None = None,
        t: Array | None = None,
        u: Array | None = None,
    ) -> None:
        """Takes a copy of the points: a vector for each coordinate, with x along the first axis of
        the modes. s, t and u are the targets of type 3. The first execution sorts them, and later
        ones find them sorted, and on a GPU uploaded."""
        self._take_points((x, y, z), (s, t, u))
        self._points = [p if _convert.is_stand_in(p) else constant(p) for p in self._points]

    def _take_points(self, sources: tuple[Any, ...], targets: tuple[Any, ...]) -> None:
        real = np.finfo(self._dtype).dtype
        points = [_arguments.stacked("xyz"[: self.dim], sources, real)]
        if self._type == 3:
            points.append(_arguments.stacked("stu"[: self.dim], targets, real))
        self._points = points

    def execute(self, data: Array, out: Array | None = None) -> Array:
        """The transform of `data`, in `out` if that is given. Both have a first axis of n_trans,
        which may be left out if that is 1."""
        return self._execute(data, out, is_adjoint=False)

    def execute_adjoint(self, data: Array, out: Array | None = None) -> Array:
        """The adjoint of execute: from the shape of its result to that of its data, with the
        opposite sign."""
        return self._execute(data, out, is_adjoint=True)

    def _execute(self, data: Array, out: Array | None, is_adjoint: bool) -> Array:
        data = _arguments.checked_input("data", data, self._dtype)
        if out is not None:
            _arguments.check_output(out, self._dtype)
        if not self._points:
            raise RuntimeError("finufft: the plan has no points; call setpts first")
        # The transform goes from the first of these sides to the second. None stands for the modes.
        sides: list[Array | None] = [*self._points, None][:2]
        source, target = sides[::-1] if (self._type == 2) != is_adjoint else sides
        given, wanted = (self._n_modes if p is None else (len(p),) for p in (source, target))
        _arguments.check_shape("data", data, self._n_trans, given)
        if out is not None:
            _arguments.check_shape("out", out, self._n_trans, wanted)
            data = data.reshape(*out.shape[: -len(wanted)], *given)

        result = self._transform(data, source, target, self._is_positive != is_adjoint, out)
        if out is not None and result is not out:
            out[...] = result
        return result if out is None else out

    def _transform(
        self,
        data: Array,
        source: Array | None,
        target: Array | None,
        is_positive: bool,
        out: Array | None,
    ) -> Array:
        """Uses `out` if the operator can write it."""
        direction = "backward" if is_positive else "forward"

        def run(op: str, *inputs: Any, **keywords: Any) -> Array:
            result: Array = _gpud.run(
                op, *inputs, fft_direction=direction, **self._keywords, **keywords
            )
            return result

        if source is not None and target is not None:
            return run("gpud.nufft_type3", data, source, target, out=out)
        if 0 in self._n_modes:  # The operator takes no empty grid.
            if target is None:
                return np.zeros((*data.shape[:-1], *self._n_modes), self._dtype)
            return np.zeros((*data.shape[: -self.dim], len(target)), self._dtype)
        axes = tuple(range(-self.dim, 0))
        if source is None:
            modes = np.fft.fftshift(data, axes) if self._is_in_fft_order else data
            return run("gpud.nufft", modes, target, out=out)
        type_1 = {"transform_type": "type_1", "grid_shape": self._n_modes}
        if self._is_in_fft_order:
            return np.fft.ifftshift(run("gpud.nufft", data, source, **type_1), axes)
        return run("gpud.nufft", data, source, out=out, **type_1)
