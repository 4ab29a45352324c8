"""The originals' module names, and the error for each name that gpud does not have."""

import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import _batches, _transforms
from ._replacements import ADVICE

_PACKAGE = "gpud.tensorflow"
_ADDONS = "tensorflow_addons"
_NUFFT = "tensorflow_nufft"

# Our modules, each with the files of Addons that it also stands for, as some code names those.
_FILES = {
    "activations": "gelu hardshrink lisht mish rrelu snake softshrink sparsemax tanhshrink",
    "image": """
        color_ops compose_ops connected_components cutout_ops dense_image_warp distance_transform
        distort_image_ops filters interpolate_spline resampler_ops sparse_image_warp translate_ops
    """,
    "layers": "embedding_bag gelu normalizations optical_flow",
    "seq2seq": "beam_search_decoder",
    "text": "skip_gram_ops",
}

# The files of Addons' image package that had public names which the package did not.
_IMAGE_EXTRAS = {
    "transform_ops": (_transforms, "flat_transforms_to_matrices matrices_to_flat_transforms"),
    "utils": (_batches, "from_4D_image get_ndims to_4D_image unwrap wrap"),
}

# These are empty. They exist so that the error can be about the name that is wanted from them.
_ABSENT = {
    "callbacks": "",
    "losses": "focal_loss triplet",
    "metrics": "f_scores r_square",
    "optimizers": "lamb lookahead moving_average rectified_adam weight_decay_optimizers",
    "rnn": "",
}

_NUFFT_FILES = ("python", "python.ops", "python.ops.nufft_ops", "python.ops.nufft_options")

# Modules that have no file, by their paths within the package.
_made: dict[str, ModuleType] = {}


def _absence(name: str) -> str:
    parts = name.removeprefix(_PACKAGE).removeprefix(_ADDONS).split(".")[1:]
    advice = ADVICE.get(".".join(parts))
    return (
        f"{name} is not among the parts of TensorFlow Addons and tensorflow-nufft that gpud "
        f"offers. {advice + ' ' if advice else ''}"
        "gpud's docs/reference/tensorflow.md lists those parts, and what to use for the rest"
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


def _explain_in(module: ModuleType, children: dict[str, ModuleType]) -> None:
    def get_missing(name: str) -> Any:
        if name in children:
            return children[name]
        raise AttributeError(_absence(f"{module.__name__}.{name}"))

    vars(module).update(__getattr__=get_missing, __dir__=lambda: module.__all__)
    vars(module).setdefault("__path__", [])  # Only a package's names are sought by finders.


def _take(module: ModuleType, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names}


def _new_module(name: str, contents: dict[str, Any]) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(contents, __all__=list(contents), __spec__=ModuleSpec(name, None))
    _explain_in(module, {})
    return module


def _paths(name: str, files: str) -> list[str]:
    return [name, *(f"{name}.{file}" for file in files.split())]


def _submodules() -> Iterator[tuple[str, ModuleType]]:
    yield from _made.items()
    for name, files in _FILES.items():
        for path in _paths(name, files):
            yield path, sys.modules[f"{_PACKAGE}.{name}"]


def _modules_under(root: str) -> dict[str, ModuleType]:
    return {root: sys.modules[_PACKAGE], **{f"{root}.{path}": x for path, x in _submodules()}}


def explain_what_is_absent() -> None:
    image = sys.modules[f"{_PACKAGE}.image"]
    for file, (source, names) in _IMAGE_EXTRAS.items():
        contents = _take(image, image.__all__) | _take(source, names.split())
        _made[f"image.{file}"] = _new_module(f"{_PACKAGE}.image.{file}", contents)
    for name, files in _ABSENT.items():
        _made.update(dict.fromkeys(_paths(name, files), _new_module(f"{_PACKAGE}.{name}", {})))

    modules = _modules_under(_PACKAGE)
    for parent in (_PACKAGE, *(f"{_PACKAGE}.{name}" for name in (*_FILES, *_ABSENT))):
        children = {path.removeprefix(f"{parent}."): x for path, x in modules.items()}
        _explain_in(modules[parent], children)
    sys.modules.update(modules)
    sys.meta_path.append(_explainer)


def _nufft_modules() -> dict[str, ModuleType]:
    """Modules of their own, for the sake of the version and of the original's layout."""
    package = sys.modules[_PACKAGE]
    names = [name for name in package.__all__ if name not in (*_FILES, "install_aliases")]
    paths = [_NUFFT, *(f"{_NUFFT}.{file}" for file in _NUFFT_FILES)]
    modules = {path: _new_module(path, _take(package, names)) for path in paths}
    vars(modules[_NUFFT]).update(__doc__=package.__doc__, __version__="0.12.0")
    for path in paths[1:]:
        parent, _, name = path.rpartition(".")
        setattr(modules[parent], name, modules[path])
    return modules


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
    sys.modules.update(_modules_under(_ADDONS) | _nufft_modules())
    _explainer.prefixes += (f"{_ADDONS}.", f"{_NUFFT}.")


install_aliases.__module__ = _PACKAGE
