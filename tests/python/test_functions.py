"""gpud.run's arguments, and the functions made from schemas."""

import importlib
import inspect
import pickle
import pydoc
import re
import sys
from fractions import Fraction

import gpud
import numpy as np
import pytest

IMAGE = np.ones((2, 2), np.float32)
SHIFT = np.float32([1, 0, 9, 0, 1, 0, 0, 0])


def outside(**attrs):
    return gpud.run("projective_transform", IMAGE, SHIFT, **attrs)


@pytest.mark.parametrize(
    "shape",
    [
        (3, 4),
        [3, 4],
        range(3, 5),
        np.uint8([3, 4]),
        (np.int32(3), np.array(4)),
        np.int64([4, 3])[::-1],
    ],
)
def test_lists(shape):
    assert outside(output_shape=shape).shape == (3, 4)


@pytest.mark.parametrize(
    "value",
    [3, 2.5, np.float16(2.5), np.float64(3), np.uint8(3), np.array(2.5), Fraction(5, 2), 2**70],
)
def test_numbers(value):
    assert outside(fill_value=value)[0, 0] == float(value)


def test_bools_and_defaults():
    exact, approximate = pytest.approx(0.8413447461), pytest.approx(0.8411919906)
    assert gpud.gelu(1.0, approximate=False) == gpud.gelu(1.0, approximate=np.False_) == exact
    assert gpud.gelu(1.0) == gpud.gelu(1.0, approximate=None, on=None, timeout=None) == approximate
    assert gpud.gelu(1.0, timeout=np.float32(60)) == gpud.gelu(1.0, timeout=np.inf) == approximate


@pytest.mark.parametrize("dtype", ["float16", np.str_("float16"), np.float16, np.dtype("f2")])
def test_dtypes_as_choices(dtype):
    assert gpud.euclidean_distance_transform(np.uint8([[0]]), dtype=dtype).dtype == np.float16


@pytest.mark.parametrize(
    ("attrs", "cause"),
    [
        ({"fill_valeu": 1}, 'did you mean "fill_value"?'),
        ({"fill_valeu": None}, 'did you mean "fill_value"?'),
        ({"fill_mode": "warp"}, 'did you mean "wrap"?'),
        ({"fill_mode": "wrap\0"}, "NUL"),
        ({"fill_mode\0": "wrap"}, "NUL"),
        ({"fill_mode": "\udc80"}, "surrogate"),
        ({"fill_value": True}, "fill_value is true"),
        ({"fill_value": "3"}, 'fill_value is "3"'),
        ({"fill_value": 1j}, "fill_value is 1j"),
        ({"fill_value": 10**5000}, "fill_value is"),
        ({"output_shape": (3.0, 4.0)}, "output_shape is (3.0, 4.0)"),
        ({"output_shape": (True, True)}, "output_shape is (True, True)"),
        ({"output_shape": (2**64 + 3, 4)}, "64-bit integers"),
        ({"output_shape": np.uint64([2**63, 4])}, "64-bit integers"),
        ({"output_shape": b"\3\4"}, "output_shape is b"),
        ({"output_shape": {3, 4}}, "output_shape is {3, 4}"),
        ({"output_shape": np.ones((2, 1), int)}, "output_shape is array"),
        ({"output_shape": [1] * 65}, "at most 64"),
        ({"output_shape": range(10**12)}, "at most 64"),
        ({f"a{i}": i for i in range(33)}, "more than 32 attributes"),
        ({"on": "cuda"}, "on is 'cuda'"),
        ({"on": 2}, "on is 2"),
        *[({"timeout": bad}, "timeout is") for bad in (0, -1, np.nan, "1", True, 10**400)],
    ],
)
def test_bad_keywords(attrs, cause):
    with pytest.raises(gpud.InvalidError, match=re.escape(cause)):
        outside(**attrs)


@pytest.mark.parametrize(
    ("arguments", "kind", "cause"),
    [
        ((), TypeError, "operator's name"),
        ((IMAGE,), TypeError, "must be a str"),
        (("gelo", IMAGE), gpud.InvalidError, 'did you mean "gelu"'),
        (("gelu\0", IMAGE), gpud.InvalidError, "NUL"),
        (("gelu",), gpud.InvalidError, "got 0 inputs"),
        (("gelu", *[IMAGE] * 17), gpud.InvalidError, "got 17 inputs"),
        (("gelu_grad", None, IMAGE), gpud.InvalidError, "input 1 is None"),
    ],
)
def test_bad_arguments(arguments, kind, cause):
    with pytest.raises(kind, match=cause):
        gpud.run(*arguments)


def test_exceptions():
    builtin = {
        gpud.InvalidError: ValueError,
        gpud.UnavailableError: ConnectionError,
        gpud.OutOfMemoryError: MemoryError,
        gpud.DeadlineError: TimeoutError,
        gpud.BusyError: Exception,
        gpud.TooLargeError: Exception,
    }
    for kind, base in builtin.items():
        error = pickle.loads(pickle.dumps(kind("why")))
        assert isinstance(error, gpud.Error) and isinstance(error, base)
        assert type(error) is kind and str(error) == "why"


def test_every_operator_is_a_documented_function():
    assert gpud.ops() == sorted(gpud.ops()) and "gelu" in gpud.ops()
    for name in gpud.ops():
        function = getattr(gpud, name)
        assert function.__name__ == name and name in dir(gpud)
        assert pickle.loads(pickle.dumps(function)) is function
        assert all(word in function.__doc__ for word in inspect.signature(function).parameters)
    assert "gelu(x, *, approximate=True, out=None, on=None, timeout=None)" in pydoc.plain(
        pydoc.render_doc(gpud.gelu)
    )
    assert str(inspect.signature(gpud.run)) == (
        "(op, /, *arrays, out=None, on=None, timeout=None, **attrs)"
    )


def test_inputs_by_name():
    assert gpud.gelu_grad(x=50.0, gradients=3.0) == gpud.gelu_grad(3.0, x=50.0) == 3
    with pytest.raises(TypeError, match="multiple values for argument 'gradients'"):
        gpud.gelu_grad(3.0, gradients=3.0)
    with pytest.raises(gpud.InvalidError, match="input 1 is None"):
        gpud.gelu_grad(x=50.0)


def test_public_names():
    names = {name for name in vars(gpud) if name[0] != "_" and f"gpud.{name}" not in sys.modules}
    assert names - set(gpud.ops()) - set(gpud._NEWER) == set(gpud.__all__) - {"image"}
    assert re.fullmatch(r"\d+\.\d+\.\d+", gpud.__version__)
    with pytest.raises(AttributeError, match="no attribute 'gelo'"):
        gpud.gelo  # noqa: B018


def test_help_leads_to_the_modules(script):
    script("""
        assert all(name in gpud.__doc__ for name in gpud._NEWER)
        assert "import gpud.torch first" in refusal(AttributeError, getattr, gpud, "torch")
    """)


@pytest.mark.parametrize("name", ["", ".finufft", ".image", ".mri", ".ndimage", ".noise"])
def test_help_does_not_spell_out_numpys_types(name):
    """ArrayLike alone would fill 400 columns. `from __future__ import annotations` prevents it."""
    functions = [] if name else [gpud.fftn, gpud.function]
    for thing in (importlib.import_module(f"gpud{name}"), *functions):
        assert "numpy._typing" not in pydoc.render_doc(thing)


def test_attributes_of_every_type(script, mirror_pack):
    code = """
        assert str(inspect.signature(gpud.mirror_attrs)) == (
            "(*, flag=True, count, dtype='float32', sizes=None, lambda_=0.25, "
            "out=None, on=None, timeout=None)"
        )
        assert str(inspect.signature(gpud.mirror_pair)) == (
            "(x, y=None, *, out=None, on=None, timeout=None)"
        )
        integers, real = gpud.mirror_attrs(count=2**63 - 1, dtype=float, sizes=7, lambda_=-np.inf)
        assert (integers.tolist(), real) == ([1, 2**63 - 1, 2, 7], -np.inf)
        assert gpud.mirror_attrs(count=np.int8(-1), sizes=())[0].tolist() == [1, -1, 0]
        assert gpud.mirror_attrs(count=0, sizes=np.arange(64))[0][3:].tolist() == [*range(64)]
        for count, cause in [(None, "required"), (1.0, "64-bit"), (2**63, "64-bit")]:
            assert cause in refusal(gpud.InvalidError, gpud.mirror_attrs, count=count)
    """
    script(code, GPUD_ON="local", GPUD_PACK_PATH=mirror_pack)
