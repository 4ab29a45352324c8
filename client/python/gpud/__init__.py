"""gpud's operators on NumPy arrays: on the daemon's GPU where there is one, else on this CPU.

    >>> import gpud
    >>> y = gpud.gelu([-1.0, 0.0, 1.0], approximate=False)  # Or gpud.run("gelu", ...).
    >>> gpud.last_call().device
    'local_cpu'

Each name in ops() is a function of this module, with its own help(). A Chain runs several operators
in one request, submit() does not wait, and serve() starts a private daemon. There is also:

    function                    a decorator that runs a whole NumPy function in one request
    ndimage                     filters, resampling and masks, as in scipy.ndimage
    image                       resizing as in Pillow, and warps of 2D images
    fftn, ifftn, rfftn, irfftn  Fourier transforms, as in scipy.fft
    finufft                     non-uniform Fourier transforms, as in FINUFFT
    mri                         reconstruction of scans with several coils
    noise                       seeded noise that is the same on every device

gpud.torch, gpud.tensorflow and gpud.kubeflow each need an import of their own.
"""

import typing as _typing

from . import _gpud, _names, image
from ._calls import Call, last_call, status, totals
from ._chain import Chain, Value
from ._errors import (
    BusyError,
    DeadlineError,
    Error,
    FallbackWarning,
    InvalidError,
    OutOfMemoryError,
    TooLargeError,
    UnavailableError,
)
from ._futures import Future, submit
from ._gpud import run
from ._memory import constant, empty
from ._operators import ops
from ._serve import Server, serve

if _typing.TYPE_CHECKING:
    from . import finufft as finufft
    from . import mri as mri
    from . import ndimage as ndimage
    from . import noise as noise
    from ._fourier import fftn as fftn
    from ._fourier import ifftn as ifftn
    from ._fourier import irfftn as irfftn
    from ._fourier import rfftn as rfftn
    from ._function import function as function
    from ._operator_stubs import *  # noqa: F403

__all__ = [
    "BusyError",
    "Call",
    "Chain",
    "DeadlineError",
    "Error",
    "FallbackWarning",
    "Future",
    "InvalidError",
    "OutOfMemoryError",
    "Server",
    "TooLargeError",
    "UnavailableError",
    "Value",
    "constant",
    "empty",
    "image",
    "last_call",
    "ops",
    "run",
    "serve",
    "status",
    "submit",
    "totals",
]

__version__: str = _gpud.version


# Attributes that are newer than release 0.1.0, each with the module that it comes from. They are
# not imported above, because a pack's operator of the same name comes first.
_NEWER: dict[str, str] = {
    "fftn": "gpud._fourier",
    "finufft": "gpud.finufft",
    "function": "gpud._function",
    "ifftn": "gpud._fourier",
    "irfftn": "gpud._fourier",
    "mri": "gpud.mri",
    "ndimage": "gpud.ndimage",
    "noise": "gpud.noise",
    "rfftn": "gpud._fourier",
}

_names.protect_operators(__name__, _NEWER)


def __getattr__(name: str) -> _typing.Callable[..., _typing.Any]:
    found = _names.find(name, _NEWER)
    if found is None:
        advice = f"; import gpud.{name} first" * (name in ("kubeflow", "tensorflow", "torch"))
        raise AttributeError(f"module 'gpud' has no attribute {name!r}{advice}")
    # Of two threads that get here, both must end up with the one function that pickle will find.
    return _typing.cast(_typing.Callable[..., _typing.Any], globals().setdefault(name, found))


def __dir__() -> list[str]:
    dunders = (name for name in globals() if name.startswith("__"))
    return sorted({*__all__, *_NEWER, *_names.operator_attributes(), *dunders})
