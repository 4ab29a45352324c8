"""Which of an operator and one of gpud's newer attributes has a name in the gpud module.

A pack's operator does, so that a new release breaks no pack. gpud's own code therefore imports what
it needs from the module that defines it, and runs a newer built-in operator as "gpud.NAME".
"""

import importlib
import sys
from collections.abc import Mapping
from types import ModuleType

from . import _operators


def operator_attributes() -> list[str]:
    """A built-in operator whose name a pack has is listed as gpud.NAME, which is no attribute."""
    return [name for name in _operators.ops() if name.isidentifier()]


def find(name: str, newer: Mapping[str, str]) -> object:
    """The attribute, or None. `newer` gives the module that has each name, or that is named so."""
    function = _operators.find(name)
    if function is not None or name not in newer:
        return function
    module = importlib.import_module(newer[name])
    return module if newer[name] == f"gpud.{name}" else getattr(module, name)


def protect_operators(package: str, newer: Mapping[str, str]) -> None:
    """Importing a submodule sets it as an attribute, which would hide a pack's operator. This
    leaves the newer ones to find()."""

    class Package(ModuleType):
        def __setattr__(self, name: str, value: object) -> None:
            if name not in newer or value is not sys.modules.get(f"{package}.{name}"):
                super().__setattr__(name, value)

        def __reduce__(self) -> tuple[object, ...]:
            """cloudpickle sends the modules that a function names, but knows only plain ones."""
            return importlib.import_module, (package,)

    sys.modules[package].__class__ = Package
