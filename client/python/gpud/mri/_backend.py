"""gpud as a backend of mri-nufft. Importing this module registers it, so only register_backend()
does.

mri-nufft's operator is A / norm_factor, and its adjoint applies the density weights first. Each
method is one request, in which no coil's image leaves the device.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from mrinufft._array_compat import _array_to_numpy, with_numpy
from mrinufft._utils import proper_trajectory
from mrinufft.operators.base import FourierOperatorBase

from .. import _gpud
from .._function import function
from .._types import Array, Place
from ..finufft._arguments import check_options
from . import _arguments
from ._density import density_compensation
from ._sense import Sense


class _SeparateCoils:
    """What Sense does, for a scan without maps: each coil has an image of its own."""

    def __init__(self, points: Array, shape: tuple[int, ...], tol: float) -> None:
        self._shape = shape
        self._run: Callable[..., Array] = lambda x, **attrs: _gpud.run(
            "gpud.nufft", x, points, tol=tol, **attrs
        )

    def forward(self, x: Array) -> Array:
        return self._run(x)

    def adjoint(self, y: Array) -> Array:
        return self._run(
            y, grid_shape=self._shape, transform_type="type_1", fft_direction="backward"
        )


class _Line:
    """Sense takes no 1D image, so this gives it one with a single row."""

    def __init__(self, points: Array, maps: Array, tol: float) -> None:
        self._sense = Sense(np.pad(points, [(0, 0), (1, 0)]), maps[:, None], tol=tol)

    def forward(self, x: Array) -> Array:
        return self._sense.forward(x[..., None, :])

    def adjoint(self, y: Array) -> Array:
        return self._sense.adjoint(y)[..., 0, :]


_Encoding = Sense | _Line | _SeparateCoils


def _forward(encoding: _Encoding, scale: float, x: Array) -> Array:
    return encoding.forward(x * scale)


def _conjugate_forward(encoding: _Encoding, scale: float, x: Array) -> Array:
    return _forward(encoding, scale, x.conj()).conj()


def _adjoint(encoding: _Encoding, scale: float, y: Array, density: Array | None) -> Array:
    return encoding.adjoint(y if density is None else y * density) * scale


def _gradient(
    encoding: _Encoding, scale: float, x: Array, y: Array, density: Array | None
) -> Array:
    return _adjoint(encoding, scale, _forward(encoding, scale, x) - y, density)


def _to_numpy(value: Any) -> Array:
    """mri-nufft takes the arrays of several frameworks, on any device."""
    return _arguments.numbers("mri-nufft's gpud backend", 0, _array_to_numpy(value))


def _radians(samples: Any) -> Array:
    radians: Array = proper_trajectory(_to_numpy(samples), normalize="pi")
    return radians


class MRIGpud(FourierOperatorBase):  # type: ignore[misc]
    """mri-nufft's operator, with the arguments of its finufft backend.

    `eps` is the relative error of each transform, and `on` and `timeout` are as for gpud.run.
    `n_trans` and FINUFFT's tuning options have no effect, since gpud makes those choices itself.
    """

    backend = "gpud"
    available = True
    autograd_available = True

    def __init__(
        self,
        samples: Any,
        shape: tuple[int, ...],
        density: Any = False,
        n_coils: int = 1,
        n_batchs: int = 1,
        n_trans: int = 1,
        smaps: Any = None,
        squeeze_dims: bool = True,
        *,
        eps: float = 1e-6,
        on: Place = None,
        timeout: float | None = None,
        **options: Any,
    ) -> None:
        for name, usual in ("modeord", 0), ("isign", None):
            if options.pop(name, usual) != usual:
                raise NotImplementedError(f"mri-nufft's gpud backend: {name} must be {usual}")
        check_options(options)
        super().__init__()
        self.shape, self.squeeze_dims = shape, squeeze_dims
        self.n_coils, self.n_batchs, self.n_trans = n_coils, n_batchs, n_trans
        self.eps, self.on, self.timeout = eps, on, timeout
        self._is_conjugated = False
        samples = _radians(samples)
        self.dtype = np.finfo(_arguments.complex_dtype(samples)).dtype
        self._take_samples(samples)
        self.compute_density(density)
        self.compute_smaps(smaps)

    def _take_samples(self, samples: Array) -> None:
        # The public array stays writable, since autograd makes a tensor of it.
        self._samples = np.array(samples.reshape(-1, self.ndim), self.dtype)
        self._points = _arguments.keep(self._samples, self.dtype)

    def update_samples(self, new_samples: Any, *, unsafe: bool = False) -> None:
        """Takes another trajectory, and computes the density again if a method gave it."""
        self._take_samples(_to_numpy(new_samples) if unsafe else _radians(new_samples))
        self.compute_density(self._density_method)

    @property
    def smaps(self) -> Array | None:
        """The coil maps, as a constant. To change them, assign new ones."""
        maps: Array | None = self._smaps
        return maps

    @smaps.setter
    def smaps(self, maps: Any) -> None:
        kept = None if maps is None else _arguments.keep(_to_numpy(maps), self.cpx_dtype)
        FourierOperatorBase.smaps.fset(self, kept)

    def _run(self, body: Callable[..., Array], *arrays: Array | None) -> Array:
        encoding: _Encoding
        if self.uses_sense:
            encoding = (_Line if self.ndim == 1 else Sense)(self._points, self._smaps, tol=self.eps)
        else:
            encoding = _SeparateCoils(self._points, self.shape, self.eps)
        scale = 1 / float(self.norm_factor)
        return function(body, on=self.on, timeout=self.timeout)(encoding, scale, *arrays)

    def _images(self, data: Array) -> Array:
        self.check_shape(image=data)
        coils = () if self.uses_sense else (self.n_coils,)
        return _arguments.cast(data, self.cpx_dtype).reshape(self.n_batchs, *coils, *self.shape)

    def _kspace(self, coeffs: Array) -> Array:
        self.check_shape(ksp=coeffs)
        return _arguments.cast(coeffs, self.cpx_dtype).reshape(self.ksp_full_shape)

    def _weights(self) -> Array | None:
        if self.density is None:
            return None
        density = _to_numpy(self.density).reshape(self.n_samples)
        return _arguments.cast(density, self.cpx_dtype if density.dtype.kind == "c" else self.dtype)

    def _result(self, values: Array, shape: tuple[int, ...], out: Array | None = None) -> Any:
        if out is not None:
            out[...] = values.reshape(out.shape)
        return self._safe_squeeze(values.reshape(shape))

    @with_numpy  # type: ignore[untyped-decorator]
    def op(self, data: Any, ksp: Any = None) -> Any:
        """From images to k-space, which is also copied into `ksp` if that is given."""
        body = _conjugate_forward if self._is_conjugated else _forward
        return self._result(self._run(body, self._images(data)), self.ksp_full_shape, ksp)

    @with_numpy  # type: ignore[untyped-decorator]
    def adj_op(self, coeffs: Any, img: Any = None) -> Any:
        """From weighted k-space to images, which are also copied into `img` if that is given."""
        images = self._run(_adjoint, self._kspace(coeffs), self._weights())
        return self._result(images, self.img_full_shape, img)

    @with_numpy  # type: ignore[untyped-decorator]
    def data_consistency(self, image_data: Any, obs_data: Any) -> Any:
        """adj_op(op(image_data) - obs_data)."""
        arrays = (self._images(image_data), self._kspace(obs_data), self._weights())
        return self._result(self._run(_gradient, *arrays), self.img_full_shape)

    @contextlib.contextmanager
    def grad_traj_plan(self) -> Iterator[None]:
        """Within this, `op` has the conjugate matrix. Autograd needs that for the trajectory."""
        self._is_conjugated = True
        try:
            yield
        finally:
            self._is_conjugated = False

    @classmethod
    def pipe(
        cls,
        kspace_loc: Any,
        volume_shape: tuple[int, ...],
        max_iter: int = 10,
        osf: float = 2,
        normalize: bool = True,
        **options: Any,
    ) -> Array:
        """Density weights by the method of Pipe and Menon, on a grid with `osf` cells for each
        pixel. With `normalize`, a flat image keeps its mean through `op` and `adj_op`."""
        operator = cls(kspace_loc, volume_shape, **options)
        shape = [max(1, round(length * osf / 2)) for length in operator.shape]
        place: dict[str, Any] = {"on": operator.on, "timeout": operator.timeout}
        weights = density_compensation(operator.samples, shape, max_iter, **place)
        if normalize:
            flat = np.ones(operator.shape, operator.cpx_dtype)
            weights /= np.abs(operator.adj_op(weights * operator.op(flat))).mean()
        return weights
