"""The Python package's public names and signatures, as facts.

Only what gpud's own source defines is listed, and without annotations. So the list is the same for
every release of Python, of NumPy and of the frameworks.
"""

import dataclasses
import enum
import importlib
import inspect
import pkgutil
import sys
from types import ModuleType

import gpud
import numpy as np
from abi.facts import as_set, pinned

FRAMEWORKS = ("gpud.tensorflow", "gpud.torch")

# Users get objects of these classes, but never import them. Each is listed under the call that
# gives it, so that its file may change.
RESULTS = {
    "gpud.function()": ("gpud._function", "Function"),
    "gpud.function().explain()": ("gpud._recording.explanation", "Explanation"),
    "gpud.function().explain().cuts[]": ("gpud._recording.explanation", "Cut"),
    "gpud.function().explain().requests[]": ("gpud._recording.explanation", "RequestSummary"),
}

# Special methods that say how a class works, and not what it offers.
HOOKS = {"__dir__", "__getattr__", "__init__", "__new__", "__repr__", "__setattr__"}
HOOKS |= {"__getstate__", "__reduce__", "__reduce_ex__", "__setstate__"}


class Source(str):
    """A default as it is written in a signature."""

    def __repr__(self):
        return str(self)


def default_text(value):
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, type):
        return value.__name__
    if type(value).__name__ == "DType":  # TensorFlow's.
        return f"tf.{value.name}"
    if value is None or type(value) in (bool, int, float, complex, str, tuple, list):
        return repr(value)
    raise TypeError(f"default_text() does not know how to write the default {value!r}")


def signature_text(function, is_method=False, factories=None):
    def plain(parameter):
        value = (factories or {}).get(parameter.name, parameter.default)
        default = value if value is parameter.empty else Source(default_text(value))
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = list(inspect.signature(function).parameters.values())[is_method:]
    return str(inspect.Signature(map(plain, parameters)))


def is_public(name):
    return not any(part.startswith("_") for part in name.split("."))


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "gpud"


def is_operator(thing):
    return inspect.isfunction(thing) and is_ours(thing) and "__signature__" in vars(thing)


def is_written_by_us(member):
    """What dataclasses and NamedTuple generate depends on Python's release."""
    return inspect.isfunction(member) and inspect.getfile(member).startswith(gpud.__path__[0])


def constructor_facts(name, kind, members):
    factories = {}
    if dataclasses.is_dataclass(kind):
        fields = dataclasses.fields(kind)
        factories = {x.name: x.default_factory for x in fields if callable(x.default_factory)}
    if issubclass(kind, tuple):  # Users unpack it, so it cannot grow.
        yield f"{name} fields: {', '.join(kind._fields)}"
    elif "__init__" in members and not issubclass(kind, enum.Enum) and name not in RESULTS:
        yield f"{name}: {signature_text(members['__init__'], True, factories)}"


def class_facts(name, kind):
    ours = [base for base in reversed(kind.__mro__) if is_ours(base)]
    bases = {base.__name__ for own in ours for base in own.__bases__} - {"object", "Generic"}
    bases = set(filter(is_public, bases))
    yield f"{name}: class"
    if bases:
        yield f"{name} bases: {as_set(bases)}"
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member.name}: {member.value}" for member in kind)
        return
    members = {}
    for base in ours:
        members |= dict.fromkeys(inspect.get_annotations(base)) | vars(base)
    yield from constructor_facts(name, kind, members)
    for key, member in members.items():
        is_special = key.startswith("__") and key not in HOOKS and is_written_by_us(member)
        if isinstance(member, classmethod | staticmethod) and is_public(key):
            yield f"{name}.{key}: {signature_text(getattr(kind, key))}"
        elif inspect.isfunction(member) and is_public(key):
            yield f"{name}.{key}: {signature_text(member, is_method=True)}"
        elif is_public(key) or is_special:
            yield f"{name}.{key}: {'method' if is_special else 'attribute'}"


def module_facts(path, module):
    yield f"{path}: module"
    if module.__name__ != path:  # It is a second name, and the contents are listed under the first.
        return
    if module.__all__:
        yield f"{path}.__all__: {as_set(module.__all__)}"
    if "__version__" in vars(module):
        yield f"{path}.__version__: attribute"
    # dir() may hide an import that lacks its underscore. vars() has that, but also the function of
    # any pack's operator that an earlier test has used.
    hidden = (key for key, value in vars(module).items() if not is_operator(value))
    for key in filter(is_public, {*dir(module), *hidden}):
        name, value = f"{path}.{key}", getattr(module, key)
        if isinstance(value, ModuleType) and sys.modules.get(name) is value:
            continue
        if isinstance(value, type):
            yield from class_facts(name, value)
        else:
            yield f"{name}: {signature_text(value) if callable(value) else 'attribute'}"


def tree_facts(root, without=()):
    """Those of a module and of the public ones below it, some of which may have no file."""
    module = importlib.import_module(root)
    yield from module_facts(root, module)
    files = pkgutil.iter_modules(vars(module).get("__path__", []), f"{root}.")
    paths = {file.name for file in files} | {x for x in sys.modules if x.rpartition(".")[0] == root}
    for path in filter(is_public, paths - set(without)):
        yield from tree_facts(path)


def package_facts():
    facts = set(tree_facts("gpud", without=FRAMEWORKS))
    for name, (module, kind) in RESULTS.items():
        if module.startswith("gpud._recording.") and np.__version__.startswith("1."):
            # It cannot be imported, so its facts are left to the runs that have NumPy 2.
            facts.update(fact for fact in pinned("python") if fact.startswith(name))
        else:
            facts.update(class_facts(name, getattr(importlib.import_module(module), kind)))
    return facts


def framework_facts():
    """One fact stands for PyTorch's operators, so that pinning a new one needs no framework."""
    facts = {fact for root in FRAMEWORKS for fact in tree_facts(root)}
    operators = {
        f"gpud.torch.{op}: {signature_text(getattr(gpud, op))}".replace(" out=None,", "")
        for op in gpud.ops()
    }
    if operators <= facts:
        facts.add("gpud.torch has each operator of gpud, with the same parameters except for out")
    return facts - operators
