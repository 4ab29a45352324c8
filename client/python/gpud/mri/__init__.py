"""Reconstruction of MRI scans with several coils and any trajectory.

>>> scanner = gpud.mri.Sense(points, maps, gpud.mri.density_compensation(points, maps.shape[1:]))
>>> image = scanner.solve(samples, iterations=20)
"""

from ._density import density_compensation
from ._sense import Sense

__all__ = ["Sense", "density_compensation", "register_backend"]


def register_backend() -> None:
    """Makes mrinufft.get_operator("gpud") work. It needs the package mri-nufft."""
    try:
        from . import _backend  # noqa: F401
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != "mrinufft":
            raise
        message = f"register_backend: {error}; install it with `pip install mri-nufft`"
        raise ModuleNotFoundError(message, name=error.name) from error
