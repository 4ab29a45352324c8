"""The encoding operator of a scanner with several coils."""

from __future__ import annotations

import math
import sys
from typing import Any, Literal, overload

import numpy as np

from .. import _convert, _gpud
from .._errors import InvalidError
from .._types import Array, Input, Place
from . import _arguments
from ._progress import Progress

Method = Literal["auto", "toeplitz", "transforms"]


class Sense:
    """The linear map A from an image to each coil's samples: A x = nufft(maps * x, points).

    `points` is [samples, 2] or [samples, 3], in radians per pixel, and `maps` is [coils, *image].
    `weights` is [samples]: the diagonal of W, such as density_compensation() gives. All three are
    copied. `tol` is the relative error of each transform. `method` says whether A^H W A is a
    convolution ("toeplitz") or two NUFFTs ("transforms"); "auto" takes the faster.

    The maps set the precision, and all other arrays are cast to it. Images and samples may have
    leading axes for a batch. `on` and `timeout` are as for gpud.run.
    """

    __module__ = "gpud.mri"

    def __init__(
        self,
        points: Input,
        maps: Input,
        weights: Input | None = None,
        tol: float = 1e-6,
        *,
        method: Method = "auto",
    ) -> None:
        points = _arguments.real("Sense", "points", _arguments.numbers("Sense", 0, points))
        maps = _arguments.numbers("Sense", 1, maps)
        dtype = _arguments.complex_dtype(maps)
        real = np.finfo(dtype).dtype
        self._points = _arguments.keep(points, real)
        self._maps = _arguments.keep(maps, dtype)
        self._weights = None if weights is None else _arguments.keep(_checked(weights), real)
        self._attributes: dict[str, Any] = {"tol": tol, "method": method}
        self._check()

    def _check(self) -> None:
        """Has the operator refuse bad arguments now, and not at their first use."""
        if self._maps.ndim not in (3, 4):
            raise InvalidError(
                f"Sense: maps has shape {self._maps.shape}; it must be [coils, height, width] or "
                "[coils, depth, height, width]"
            )
        if self._points.ndim != 2:
            raise InvalidError(
                f"Sense: points has shape {self._points.shape}; it must be [samples, coordinates], "
                "so reshape the shots of a trajectory into one list"
            )
        trial = _gpud.request("local", None)
        arrays = [x for x in (self._points, self._maps, self._weights) if x is not None]
        layouts = [(self.shape, self._maps.dtype), *((x.shape, x.dtype) for x in arrays)]
        trial.step("gpud.sense", [trial.declare(*layout) for layout in layouts], self._attributes)

    @property
    def points(self) -> Array:
        """The trajectory, as a constant."""
        return self._points

    @property
    def maps(self) -> Array:
        """The coil maps, as a constant."""
        return self._maps

    @property
    def weights(self) -> Array | None:
        """The diagonal of W, as a constant, or None if W is the identity."""
        return self._weights

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one image."""
        return tuple(self._maps.shape[1:])

    def __repr__(self) -> str:
        return (
            f"<gpud.mri.Sense of {self._maps.dtype} {self.shape} images, "
            f"{len(self._maps)} coils and {len(self._points)} points>"
        )

    def _source(self, caller: str, value: Input) -> Array:
        return _arguments.cast(_arguments.numbers(caller, 0, value), self._maps.dtype)

    def _samples(self, caller: str, value: Input) -> Array:
        y = self._source(caller, value)
        if y.ndim == 1:
            advice = ", so for one coil pass y[None]" if len(self._maps) == 1 else ""
            raise InvalidError(
                f"{caller}: y has shape {y.shape}; it must be [coils, samples], here "
                f"{(len(self._maps), len(self._points))}{advice}"
            )
        return y

    def _run(self, op: str, source: Array, weights: Array | None, **keywords: Any) -> Any:
        return _gpud.run(
            op, source, self._points, self._maps, weights, **self._attributes, **keywords
        )

    def forward(self, x: Input, *, on: Place = None, timeout: float | None = None) -> Array:
        """A x, from [..., *image] to [..., coils, samples]."""
        x = self._source("forward", x)
        samples: Array = self._run("gpud.sense", x, None, mode="forward", on=on, timeout=timeout)
        return samples

    def adjoint(self, y: Input, *, on: Place = None, timeout: float | None = None) -> Array:
        """A^H y, from [..., coils, samples] to [..., *image]. The weights are not applied."""
        y = self._samples("adjoint", y)
        image: Array = self._run("gpud.sense", y, None, mode="adjoint", on=on, timeout=timeout)
        return image

    def normal(self, x: Input, *, on: Place = None, timeout: float | None = None) -> Array:
        """A^H W A x."""
        x = self._source("normal", x)
        image: Array = self._run(
            "gpud.sense", x, self._weights, mode="normal", on=on, timeout=timeout
        )
        return image

    @overload
    def solve(
        self,
        y: Input,
        iterations: int = ...,
        damping: float = ...,
        *,
        rtol: float = ...,
        return_residuals: Literal[False] = ...,
        progress: bool | None = ...,
        on: Place = ...,
        timeout: float | None = ...,
    ) -> Array: ...
    @overload
    def solve(
        self,
        y: Input,
        iterations: int = ...,
        damping: float = ...,
        *,
        rtol: float = ...,
        return_residuals: Literal[True],
        progress: bool | None = ...,
        on: Place = ...,
        timeout: float | None = ...,
    ) -> tuple[Array, Array]: ...
    def solve(
        self,
        y: Input,
        iterations: int = 10,
        damping: float = 0,
        *,
        rtol: float = 0,
        return_residuals: bool = False,
        progress: bool | None = None,
        on: Place = None,
        timeout: float | None = None,
    ) -> Array | tuple[Array, Array]:
        """Runs conjugate gradients from zero on (A^H W A + damping) x = A^H W y, in one request.

        Each image of a batch stops after `iterations`, or once the norm of its residual is at most
        `rtol` times that of A^H W y. With `return_residuals` the result is the image and that ratio
        after each iteration, as [..., iterations]; after a stop, the last ratio is repeated.

        `progress` shows a line on standard error. By default it does so if that is a terminal.
        """
        y = self._samples("solve", y)
        keywords: dict[str, Any] = {"iterations": iterations, "damping": damping, "rtol": rtol}
        keywords |= {"on": on, "timeout": timeout}
        if progress is None:
            progress = _is_terminal(sys.stderr)
        operands = (y, self._points, self._maps, self._weights)
        if progress and not any(map(_convert.is_stand_in, operands)) and _is_count(iterations):
            with Progress((*y.shape[:-2], iterations), self._points.dtype, sys.stderr) as shown:
                out = (None, shown.residuals)
                image, _ = self._run("gpud.sense_solve", y, self._weights, out=out, **keywords)
            residuals = shown.residuals.copy()
        else:
            image, residuals = self._run("gpud.sense_solve", y, self._weights, **keywords)
        return (image, residuals) if return_residuals else image


def _checked(given: Input) -> Array:
    weights = _arguments.real("Sense", "weights", _arguments.numbers("Sense", 2, given))
    if _convert.is_stand_in(weights) or not weights.size:
        return weights
    for extreme in weights.min(), weights.max():
        if not 0 <= extreme < math.inf:
            raise InvalidError(f"Sense: a weight is {extreme}; each must be finite and at least 0")
    return weights


def _is_count(iterations: object) -> bool:
    """The operator refuses anything else, with a better message than a display could."""
    return isinstance(iterations, int | np.integer) and 0 < int(iterations) <= 1_000_000


def _is_terminal(stream: Any) -> bool:
    try:
        return bool(stream.isatty())
    except (AttributeError, ValueError):  # It may be None, or closed.
        return False
