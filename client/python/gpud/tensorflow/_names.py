"""The originals' module names, and the error for each name that gpud does not have."""

import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_PACKAGE = "gpud.tensorflow"
_ADDONS = "tensorflow_addons"
_NUFFT = "tensorflow_nufft"

# Our modules, each with the files of Addons that it also stands for, as some code names those.
_FILES = {
    "activations": ("gelu", "hardshrink", "lisht", "mish", "softshrink", "tanhshrink"),
    "image": (
        "connected_components",
        "dense_image_warp",
        "distance_transform",
        "distort_image_ops",
        "resampler_ops",
        "transform_ops",
        "translate_ops",
    ),
    "layers": ("embedding_bag", "gelu", "optical_flow"),
    "seq2seq": ("beam_search_decoder",),
    "text": ("skip_gram_ops",),
}


def _absence(name: str) -> str:
    return (
        f"{name} is not among the parts of TensorFlow Addons and tensorflow-nufft that gpud "
        "offers; gpud's docs/migrating.md lists those, and what to use for the rest"
    )


class _Explainer:
    """The last finder that an import asks. `from module import name` gets here too, whereas it
    would replace the words of an AttributeError with its own."""

    def __init__(self) -> None:
        self.prefixes: tuple[str, ...] = (f"{_PACKAGE}.",)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name.startswith(self.prefixes) and not name.rpartition(".")[2].startswith("_"):
            raise ModuleNotFoundError(_absence(name))


_explainer = _Explainer()


def _explain_in(module: ModuleType, files: tuple[str, ...] = ()) -> None:
    def get_missing(name: str) -> Any:
        if name in files:
            return module
        raise AttributeError(_absence(f"{module.__name__}.{name}"))

    vars(module).update(__getattr__=get_missing, __dir__=lambda: module.__all__)
    vars(module).setdefault("__path__", [])  # Only a package's names are sought by finders.


def _modules_under(root: str) -> Iterator[tuple[str, ModuleType]]:
    yield root, sys.modules[_PACKAGE]
    for name, files in _FILES.items():
        for path in (name, *(f"{name}.{file}" for file in files)):
            yield f"{root}.{path}", sys.modules[f"{_PACKAGE}.{name}"]


def explain_what_is_absent() -> None:
    _explain_in(sys.modules[_PACKAGE])
    for name, files in _FILES.items():
        _explain_in(sys.modules[f"{_PACKAGE}.{name}"], files)
    sys.modules.update(dict(_modules_under(_PACKAGE)))
    sys.meta_path.append(_explainer)


def _nufft_module() -> ModuleType:
    """A module of its own, for the sake of its version."""
    package = sys.modules[_PACKAGE]
    names = [name for name in package.__all__ if name not in (*_FILES, "install_aliases")]
    module = ModuleType(_NUFFT, package.__doc__)
    vars(module).update({name: getattr(package, name) for name in names})
    vars(module).update(__all__=names, __version__="0.12.0", __spec__=ModuleSpec(_NUFFT, None))
    _explain_in(module)
    return module


def install_aliases() -> None:
    """Makes `import tensorflow_addons` and `import tensorflow_nufft` give gpud's, in this process.

    Call it before importing a library that imports them. Calling it again does nothing. It raises
    RuntimeError if one of the originals has been imported already.
    """
    if f"{_ADDONS}." in _explainer.prefixes:
        return
    for name in (_ADDONS, _NUFFT):
        if sys.modules.get(name) is not None:
            raise RuntimeError(f"{name} is imported already; call install_aliases() before that")
    sys.modules.update({**dict(_modules_under(_ADDONS)), _NUFFT: _nufft_module()})
    _explainer.prefixes += (f"{_ADDONS}.", f"{_NUFFT}.")


install_aliases.__module__ = _PACKAGE
