"""gpud's operators on PyTorch's CPU tensors, with autograd.

    >>> import gpud.torch
    >>> y = gpud.torch.gelu(torch.ones(3, requires_grad=True))  # Or gpud.torch.run("gelu", ...).
    >>> y.sum().backward()

Each name in gpud.ops() is a function of this module, with the same arguments except for `out`.
Each is registered with torch.library, so models that use them compile and export.
"""

import typing as _typing

from . import _names
from ._torch import functions as _functions
from ._torch.functions import run

__all__ = ["run"]


def __getattr__(name: str) -> _typing.Callable[..., _typing.Any]:
    function = _functions.find(name)
    if function is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals().setdefault(name, function)
    return _typing.cast(_typing.Callable[..., _typing.Any], globals()[name])


def __dir__() -> list[str]:
    return sorted({*__all__, *_names.operator_attributes()})
