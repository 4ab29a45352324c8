"""Runs a body with stand-ins for its arguments, and turns its results back into arrays."""

import functools
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _gpud
from .._trees import Replaced, map_leaves
from .._types import Place
from . import operators, sharing
from .explanation import Log
from .graph import MAX_RANK
from .plans import Placement
from .recording import ARRAY_TYPES, Recording, is_supported
from .standin import StandIn, call


class _Thread(threading.local):
    recording: Recording | None = None


_thread = _Thread()


def current() -> Recording | None:
    """That of the innermost function that this thread is in."""
    return _thread.recording


def _run_operator(*arguments: Any, **keywords: Any) -> Any:
    assert _thread.recording is not None
    return call(_thread.recording, operators.run, arguments, keywords)


def _enter(recording: Recording | None) -> None:
    _thread.recording = recording
    _gpud.redirect_run(None if recording is None else _run_operator)


class _Arguments:
    """A call's arguments, with stand-ins for their arrays."""

    def __init__(self, wrap: Callable[[Any], StandIn], keep: Recording | None, given: Any) -> None:
        self._wrap, self._keep = wrap, keep
        self.stand_ins: dict[int, StandIn] = {}
        self._replaced: Replaced = {}
        self.positional, self.named = map_leaves(self._stand_in, given, self._replaced)
        self._replaced.pop(id(given[1]), None)
        # Each list or dict of the caller's, the one that the body got, and that as it was at first.
        self.containers = [(a, b, b.copy()) for a, b in self._replaced.values() if a is not b]

    def _stand_in(self, x: Any) -> Any:
        if type(x) is StandIn and x.recording is not self._keep:
            x = x.exposed("it is passed to a function with another place or a timeout")
        if type(x) not in ARRAY_TYPES or not is_supported(x.dtype):
            return x
        if id(x) not in self.stand_ins:
            self.stand_ins[id(x)] = self._wrap(x)
        return self.stand_ins[id(x)]

    def update_containers(self, unwrap: Callable[[Any], Any]) -> None:
        """Repeats in the caller's lists and dicts what the body has done to its own."""
        originals = {id(new): (new, old) for old, new, _ in self.containers}
        for old, new, first in self.containers:
            if _identities(new) != _identities(first):
                if type(old) is list:
                    old[:] = [map_leaves(unwrap, item, originals) for item in new]
                else:
                    old.clear()
                    old.update({key: map_leaves(unwrap, new[key], originals) for key in new})


def _identities(container: Any) -> list[int]:
    items = container if type(container) is list else [*container, *container.values()]
    return list(map(id, items))


def _find_aliases(recording: Recording, body: object, arguments: _Arguments) -> None:
    roots = [body, *arguments.positional, *arguments.named.values()]
    found = sharing.reachable_arrays(roots, arguments.stand_ins.values())
    arrays, recording.knows_all_aliases = found
    for storage in recording.arguments if arrays else ():
        storage.is_shared = any(np.may_share_memory(storage.memory, array) for array in arrays)


def _in_c_order(recording: Recording, copies: dict[int, StandIn], x: Any) -> Any:
    """A view becomes an array of its own, so that the rest of its storage need not be computed."""
    if type(x) is not StandIn or x.recording is not recording or x.ndim > MAX_RANK:
        return x
    storage = x.storage
    if x.numpy_strides is None and (storage.memory is not None or not (x.views or storage.strides)):
        return x
    if id(x) not in copies:
        copies[id(x)] = x.copy()
    return copies[id(x)]


def _unwrapped(arrays: dict[int, Any], x: Any) -> Any:
    if type(x) is not StandIn or x.recording.is_open:
        return x
    if id(x) not in arrays:
        arrays[id(x)] = x.computed("")
    return arrays[id(x)]


def _result(arrays: dict[int, Any], x: Any) -> Any:
    x = _unwrapped(arrays, x)
    return np.asarray(x, order="C") if type(x) in ARRAY_TYPES else x


def _run_inside(outer: Recording, body: Callable[..., Any], given: Any, is_strict: bool) -> Any:
    """A function that another one calls is a part of its body."""
    arguments = _Arguments(outer.operand, outer, given)
    was_strict, outer.is_strict = outer.is_strict, outer.is_strict or is_strict
    try:
        return body(*arguments.positional, **arguments.named)
    finally:
        outer.is_strict = was_strict
        arguments.update_containers(lambda x: x)


def run(
    body: Callable[..., Any],
    given: tuple[tuple[Any, ...], dict[str, Any]],
    on: Place,
    timeout: float | None,
    is_strict: bool,
    log: Log | None = None,
) -> Any:
    outer = _thread.recording
    if outer and not log and not timeout and on in (None, outer.placement.name()):
        return _run_inside(outer, body, given, is_strict)
    on = outer.placement.on if outer and on is None else on
    placement = Placement(on, time.monotonic() + timeout if timeout else None)
    recording = Recording(placement, is_strict, log)
    arguments = _Arguments(recording.argument, None, given)
    if recording.arguments:
        _find_aliases(recording, body, arguments)
    arrays: dict[int, Any] = {}
    _enter(recording)
    try:
        try:
            result = body(*arguments.positional, **arguments.named)
            result = map_leaves(functools.partial(_in_c_order, recording, {}), result)
        except BaseException as error:
            # NumPy would have updated the arguments by now. But Ctrl-C must not wait for that.
            recording.close(has_failed=True, runs_pending=isinstance(error, Exception))
            raise
        recording.close(has_failed=False)
    finally:
        _enter(outer)
        if arguments.containers:
            arguments.update_containers(lambda x: _unwrapped(arrays, x) if _exists(x) else x)
    return map_leaves(functools.partial(_result, arrays), result)


def _exists(x: Any) -> bool:
    return type(x) is StandIn and x.storage.memory is not None
