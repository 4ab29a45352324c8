"""Imports, aliases, and docs/reference/tensorflow.md."""

import copy
import importlib
import importlib.util
import inspect
import operator
import pickle
import re
import sys
import types

import cases
import gpud
import gpud.tensorflow as tfa
import keras
import pytest
from gpud.tensorflow import _names, _replacements
from support.programs import ROOT

PAGE = (ROOT / "docs/reference/tensorflow.md").read_text()
MODULES = [name for name in tfa.__all__ if inspect.ismodule(getattr(tfa, name))]


@pytest.fixture
def no_aliases_after(monkeypatch):
    monkeypatch.setattr(_names._explainer, "prefixes", _names._explainer.prefixes)
    yield
    for name in [x for x in sys.modules if x.startswith(("tensorflow_addons", "tensorflow_nufft"))]:
        del sys.modules[name]


@pytest.mark.parametrize("root", ["gpud.tensorflow", "tensorflow_addons"])
def test_every_form_of_import(root, no_aliases_after):
    assert importlib.util.find_spec("tensorflow_addons") is None
    tfa.install_aliases()
    tfa.install_aliases()
    names = {}
    for line in [
        f"import {root} as tfa",
        f"import {root}.layers as layers",
        f"from {root}.image import rotate",
        f"from {root}.image.dense_image_warp import dense_image_warp",
        f"from {root}.layers.optical_flow import CorrelationCost",
        f"from {root}.text import *",
        f"from {root}.image.transform_ops import matrices_to_flat_transforms, rotate",
        f"from {root}.image import utils",
    ]:
        exec(line, names)
    assert (names["tfa"], names["layers"], names["rotate"]) == (tfa, tfa.layers, tfa.image.rotate)
    assert names["dense_image_warp"] is tfa.image.dense_image_warp
    assert callable(names["dense_image_warp"]) and "skip_gram_sample" in names
    assert names["CorrelationCost"] is tfa.layers.optical_flow.CorrelationCost
    assert importlib.util.find_spec(root)
    assert names["utils"].to_4D_image([[1]]).shape == (1, 1, 1, 1)
    for path in ("optimizers", "optimizers.weight_decay_optimizers"):
        with pytest.raises(ImportError, match=r"keras.optimizers.AdamW.* learning rate"):
            exec(f"from {root}.{path} import AdamW", {})

    for line in [
        f"import {root}.utils.types",
        f"from {root} import register_all",
        f"from {root}.losses import PinballLoss",
        f"from {root}.metrics import F1Score",
        f"from {root}.image.filters import absent",
    ]:
        with pytest.raises(ImportError, match=r"docs/reference/tensorflow.md"):
            exec(line, {})


def test_the_nufft_alias(no_aliases_after):
    tfa.install_aliases()
    tfft = importlib.import_module("tensorflow_nufft")
    assert (tfft.nufft, tfft.Options, tfft.__version__) == (tfa.nufft, tfa.Options, "0.12.0")
    assert importlib.util.find_spec("tensorflow_nufft") and not hasattr(tfft, "image")
    path = "tensorflow_nufft.python.ops.nufft_ops"  # As tensorflow-mri imports it.
    assert importlib.import_module(path).nufft is tfft.python.ops.nufft_ops.nufft is tfa.nufft
    with pytest.raises(ImportError, match=r"docs/reference/tensorflow.md"):
        exec("from tensorflow_nufft import proto", {})


def test_an_original_that_is_imported_stays(no_aliases_after):
    sys.modules["tensorflow_nufft"] = types.ModuleType("tensorflow_nufft")
    with pytest.raises(RuntimeError, match="tensorflow_nufft is imported already"):
        tfa.install_aliases()
    assert "tensorflow_addons" not in sys.modules


@pytest.mark.parametrize("module", [tfa, *(getattr(tfa, name) for name in MODULES)])
def test_absent_names(module):
    assert not hasattr(module, "absent") and not hasattr(module, "__wrapped__")
    with pytest.raises(
        AttributeError, match=rf"{module.__name__}\.absent .* docs/reference/tensorflow.md"
    ):
        module.absent  # noqa: B018
    assert sorted(name for name in vars(module) if name[0] != "_") == sorted(module.__all__)
    for name, value in inspect.getmembers(module):
        assert value.__doc__, name
        assert inspect.ismodule(value) or pickle.loads(pickle.dumps(value)) is value


def test_options_are_values():
    options = tfa.Options(fftw={"planning_rigor": 3})
    options.debugging.check_points_range = True
    assert options.fftw.planning_rigor is tfa.FftwPlanningRigor.PATIENT
    assert pickle.loads(pickle.dumps(options)) == copy.deepcopy(options) == options
    assert not tfa.Options().debugging.check_points_range


def names_in(heading):
    """Each row of the section's table starts with a module, and then lists names in it."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (?:`(\w+)`|top level) \| (.*?) \|", section, re.M)
    return [(module, name) for module, cell in rows for name in re.findall(r"`(\w+)`", cell)]


def test_the_page_lists_what_is_covered():
    covered = [(module, name) for module in MODULES for name in getattr(tfa, module).__all__]
    covered += [("", name) for name in tfa.__all__ if name not in (*MODULES, "install_aliases")]
    assert sorted(names_in("What is covered")) == sorted(covered)
    compared = {tuple(path.split(".")[:2]) for path in cases.FUNCTIONS["addons"].split()}
    assert compared == {(module, name) for module, name in covered if module}
    arrays = PAGE.split("\n## Without TensorFlow\n")[1]
    assert all(f"`{name}`" in arrays for name in gpud.image.__all__)


def test_what_the_page_calls_absent_is():
    absent = names_in("What is absent")
    assert len(absent) > 30
    for module, name in absent:
        assert not hasattr(getattr(tfa, module) if module else tfa, name)


def test_each_common_name_has_advice_that_keras_bears_out():
    absent = {f"{module}.{name}".lstrip(".") for module, name in names_in("What is absent")}
    assert set(_replacements.ADVICE) <= absent
    for path, advice in _replacements.ADVICE.items():
        with pytest.raises(AttributeError, match=re.escape(advice)):
            operator.attrgetter(path)(tfa)
        for name in re.findall(r"keras\.([\w.]*\w)", advice):
            assert operator.attrgetter(name)(keras)

    weight = keras.Variable([1.0])  # With no gradient, Addons' AdamW would leave 0.5.
    keras.optimizers.AdamW(0.1, weight_decay=0.5).apply([keras.ops.zeros([1])], [weight])
    assert weight.numpy() == pytest.approx(0.95)
