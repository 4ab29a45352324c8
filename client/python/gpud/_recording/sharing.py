"""Memory that the body can change without a stand-in's knowledge.

An array of a closure or a global is copied when it is used. An argument is not, unless the body can
reach its memory by another name too. A search finds such names. Where it has missed one, a sample
of the argument shows most changes.
"""

import functools
import gc
import sys
import weakref
from collections.abc import Iterable
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from .. import _gpud
from .._memory import is_immutable
from .._types import Array

_SAMPLES = 64
_MAX_BYTES_SAMPLED_WHOLE = 16384
_MAX_OBJECTS = 400

_LIBRARIES = sys.stdlib_module_names | {"gpud", "numpy", "scipy"}
_ATOMS = {type(None), bool, int, float, complex, str, bytes, BuiltinFunctionType, np.ufunc}


def sample(array: Array) -> bytes:
    if array.nbytes <= _MAX_BYTES_SAMPLED_WHOLE:
        return array.tobytes()
    return array.flat[:: (array.size - 1) // _SAMPLES].tobytes()


class Copies:
    """Copies of arrays, as they were when they were used. Equal arrays share one."""

    def __init__(self) -> None:
        self.nbytes = 0
        self._copies: dict[object, Array] = {}

    def of(self, array: Array) -> Array:
        if is_immutable(array):
            return array
        dense = np.asarray(array, order="C")
        key = (dense.shape, dense.dtype, sample(dense))
        copy = self._copies.get(key)
        if copy is None or not _gpud.same_bytes(copy, dense):
            copy = self._copies[key] = dense.copy() if array.flags.c_contiguous else dense
            self.nbytes += copy.nbytes
        return copy


@functools.lru_cache(1024)
def _names_in(code: CodeType) -> frozenset[str]:
    inner = (_names_in(item) for item in code.co_consts if isinstance(item, CodeType))
    return frozenset(code.co_names).union(*inner)


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def reachable_arrays(
    roots: Iterable[object], skipped: Iterable[object]
) -> tuple[list[Array], bool]:
    """The arrays that code could name, starting from these objects, and whether that is all.

    Of a module or a class it follows only the attributes that some function found so far names.
    """
    arrays: list[Array] = []
    unvisited, seen, is_complete = list(roots), set(map(id, skipped)), True
    names, namespaces = {"__call__", "__getitem__", "__setitem__"}, list[Any]()
    while unvisited:
        item: Any = unvisited.pop()
        kind = type(item)
        found: Iterable[Any] = ()
        if kind in _ATOMS or id(item) in seen:
            pass
        elif issubclass(kind, np.ndarray):
            arrays.append(item)
        elif kind is FunctionType:
            found = filter(None, (item.__closure__, item.__defaults__, item.__kwdefaults__))
            if not _is_library((variables := item.__globals__).get("__name__")):
                names.update(used := _names_in(item.__code__))
                unvisited += [variables[name] for name in used if name in variables]
                unvisited += item.__dict__.values()
        elif kind is ModuleType:
            namespaces += [] if _is_library(item.__name__) else [vars(item)]
        elif issubclass(kind, type):
            namespaces += [vars(base) for base in item.__mro__ if not _is_library(base.__module__)]
        elif issubclass(kind, weakref.ref):
            found = [item()]
        elif issubclass(kind, list | tuple | dict | set) and len(item) > _MAX_OBJECTS:
            is_complete = False
        elif not issubclass(kind, np.generic):
            found = gc.get_referents(item)
            is_complete &= not hasattr(kind, "__array__")  # It may hide memory, as tensors do.
        seen.add(id(item))
        if len(seen) > _MAX_OBJECTS:
            return arrays, False
        unvisited += found
        if not unvisited and namespaces:
            named = (space[name] for space in namespaces for name in names if name in space)
            unvisited = [item for item in named if id(item) not in seen]
    return arrays, is_complete
