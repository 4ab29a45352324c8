"""gpud.function. The recording itself is in _recording, which is imported on first use."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from . import _convert
from ._errors import InvalidError
from ._types import Place

if TYPE_CHECKING:
    from ._recording.explanation import Explanation

_P = ParamSpec("_P")
_R = TypeVar("_R")


@functools.cache
def _calling() -> ModuleType:
    return importlib.import_module("gpud._recording.calling")


class Function(Generic[_P, _R]):
    """What gpud.function gives. It is called as the function that it wraps is."""

    def __init__(
        self, body: Callable[_P, _R], on: Place, timeout: float | None, strict: bool
    ) -> None:
        functools.update_wrapper(self, body, updated=())
        self._body = body
        self._options = (on, timeout, strict)

    def __call__(self, /, *arguments: _P.args, **keywords: _P.kwargs) -> _R:
        result: _R = _calling().run(self._body, (arguments, keywords), *self._options)
        return result

    def explain(self, /, *arguments: _P.args, **keywords: _P.kwargs) -> Explanation:
        """Calls the function, and returns an account of its requests, steps, bytes and cuts."""
        log = _calling().Log()
        _calling().run(self._body, (arguments, keywords), *self._options, log)
        explanation: Explanation = log.explanation()
        return explanation

    def __get__(self, instance: object, owner: type | None = None) -> Function[..., _R]:
        if instance is None:
            return self
        if not hasattr(self._body, "__get__") or isinstance(self._body, MethodType):
            return self
        return Function(self._body.__get__(instance, owner), *self._options)

    def __reduce__(self) -> tuple[Any, ...]:
        body = self._body
        if isinstance(body, MethodType) and isinstance(
            getattr(type(body.__self__), body.__name__, None), Function
        ):
            return getattr, (body.__self__, body.__name__)
        found: object = sys.modules.get(self.__module__)
        for name in getattr(body, "__qualname__", "").split("."):
            found = getattr(found, name, None)
        if found is self and isinstance(body, FunctionType):
            # This object has taken its body's name, so the body gets one that leads to it. Then
            # pickle sends that name, and cloudpickle sends code that others could not import.
            body.__qualname__ = f"{vars(self)['__qualname__']}.__wrapped__"
        return Function, (body, *self._options)

    def __repr__(self) -> str:
        return f"<gpud.function of {self._body!r}>"


@overload
def function(
    f: Callable[_P, _R], *, on: Place = None, timeout: float | None = None, strict: bool = False
) -> Function[_P, _R]: ...
@overload
def function(
    *, on: Place = None, timeout: float | None = None, strict: bool = False
) -> Callable[[Callable[_P, _R]], Function[_P, _R]]: ...
def function(
    f: Callable[..., Any] | None = None,
    *,
    on: Place = None,
    timeout: float | None = None,
    strict: bool = False,
) -> Any:
    """Runs a NumPy function, and the gpud operators in it, fused and in as few requests as it can.

        >>> @gpud.function
        ... def normalise(x):
        ...     return (x - x.mean()) / x.std()

    The body runs on every call, with stand-ins for its array arguments. Reading a value or calling
    a function that gpud lacks runs what is pending, and with `strict` raises InvalidError. `on` is
    as for gpud.run, and `timeout` is for the whole call. The result's explain(...) shows what a
    call does. It needs NumPy 2.
    """
    if on not in (None, "auto", "local", "daemon", "gpu"):
        raise InvalidError(
            f"on is {on!r}; it must be 'auto', 'local' (this process's CPU), 'daemon', 'gpu' "
            "or None"
        )
    seconds = None if timeout is None else _convert.seconds(timeout) or None
    if f is None:
        return functools.partial(function, on=on, timeout=timeout, strict=strict)
    if not callable(f):
        raise TypeError(f"function: f is a {type(f).__name__}; it must be callable")
    _calling()
    return Function(f, on, seconds, bool(strict))
