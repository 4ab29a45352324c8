"""What goes in and what comes out."""

import array
import functools
import gc
import pickle
import sys
from pathlib import Path

import gpud
import numpy as np
import pytest

IDENTITY = np.float32([1, 0, 0, 0, 1, 0, 0, 0])


def through(images):
    return gpud.run("projective_transform", images, IDENTITY)


def assert_same(got, want):
    assert type(got) is np.ndarray
    np.testing.assert_array_equal(got, want, strict=True)


def unaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


LAYOUTS = {
    "plain": lambda x: x,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "unaligned": unaligned,
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "little-endian": lambda x: x.astype(x.dtype.newbyteorder("<")),
    "subclass": lambda x: x.view(np.recarray),
    "memoryview": memoryview,
    "rows": list,
    "constant": gpud.constant,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    for dtype in "Bilqefd":
        values = np.arange(12, dtype=dtype).reshape(3, 4)
        assert_same(through(LAYOUTS[layout](values)), values)


@pytest.mark.parametrize(
    "shape",
    [(300, 201), (70, 9, 65), (3, 90, 130), (150, 77, 3), (5, 1, 7, 11, 13, 9), (2, 20000)],
)
@pytest.mark.parametrize("dtype", ["?", "u1", ">i2", "f4", "f8", "c8", "c16"])
def test_large_arrays_in_fortran_order(shape, dtype):
    values = np.random.default_rng(0).integers(0, 2 if dtype == "?" else 250, shape).astype(dtype)
    want, x = values.astype(values.dtype.newbyteorder("=")), np.asfortranarray(values)
    copy = functools.partial(gpud.run, "gpud.fused", program="x:x")
    assert_same(copy(x), want)
    assert_same(copy(x[::-1, ..., 1:]), want[::-1, ..., 1:])
    assert_same(gpud.function(lambda x: x.copy())(np.asfortranarray(want)), want)
    out = np.zeros_like(x)
    assert copy(want, out=out) is out
    assert_same(out, x)


def test_whatever_asarray_takes():
    class Foreign:
        def __array__(self, dtype=None, copy=None):
            return np.float16([50])

    for value in (50.0, [50.0], np.float32(50), array.array("f", [50]), Foreign()):
        assert_same(gpud.gelu(value), np.asarray(value))


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1,) * 32])
def test_shapes(shape):
    values = np.full(shape, 50, np.float32)
    for given in (values, values.astype(">f4"), unaligned(values), gpud.constant(values)):
        assert_same(gpud.gelu(given), values)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([1, 2], "x is int64; it must be float16, bfloat16, float32 or float64"),
        (np.zeros(2, np.uint16), "x is uint16"),
        (np.zeros(2, np.int8), "x is int8"),
        (
            np.zeros(2, np.longdouble),
            "dtype float128; .* only float16, bfloat16, float32, float64 for x$",
        ),
        (np.zeros(2, "M8[s]"), "dtype datetime64"),
        (np.zeros(2, [("a", "f4")]), "never casts"),
        ({}, "dtype object"),
        ("text", "never casts"),
        ([[1.0], [1.0, 2.0]], "input 1 is not an array"),
    ],
)
def test_nothing_is_cast(value, cause):
    with pytest.raises(gpud.InvalidError, match=cause):
        gpud.gelu(value)


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 has at most 32 axes")
def test_too_many_axes():
    with pytest.raises(gpud.InvalidError, match="rank 33"):
        gpud.gelu(np.zeros((1,) * 33))


def test_outputs_are_ordinary_and_independent():
    x = np.full((2, 3), 50.0)
    first, second = gpud.gelu(x), gpud.gelu(x)
    assert first.flags.c_contiguous and first.flags.aligned
    first += 1
    row = first[1]
    del first
    gpud.gelu(x)
    assert row.tolist() == [51] * 3
    assert_same(pickle.loads(pickle.dumps(second)), x)


def test_a_constant_is_a_copy_that_cannot_be_changed():
    source = np.arange(6.0).reshape(2, 3)
    constant = gpud.constant(source.T)
    source[:] = 0
    assert constant.tolist() == [[0, 3], [1, 4], [2, 5]]
    assert memoryview(constant).readonly
    for view in (constant, constant[1:], constant.view(np.int64)):
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 1
        with pytest.raises(ValueError, match="WRITEABLE"):
            view.flags.writeable = True
    assert_same(through(constant[1:]), constant[1:])


def test_a_constant_is_released_with_its_last_view():
    def mappings():
        return Path("/proc/self/maps").read_text().count("memfd:")

    gc.collect()
    before = mappings()
    view = gpud.constant(np.ones(100_000))[5:]
    assert mappings() == before + 1 and view[-1] == 1
    del view
    assert mappings() == before


def test_no_references_are_kept_or_lost():
    images, shape, name = np.ones((4, 4)), [3, 3], "".join(["bi", "linear"])
    watched = images, IDENTITY, shape, name, np.dtype("f8"), type(through(images).base)

    def exercise():
        for given in (images, images.T):
            gpud.projective_transform(given, IDENTITY, output_shape=shape, interpolation=name)
            gpud.constant(given)
            for mistake in ({"fill_mode": shape}, {"fill_mode": images}, {"on": name}):
                with pytest.raises(gpud.InvalidError):
                    gpud.projective_transform(given, IDENTITY, interpolation=name, **mistake)
            with pytest.raises(gpud.InvalidError):
                gpud.projective_transform(given, name)
        gc.collect()
        return [sys.getrefcount(value) for value in watched]

    assert exercise() == exercise()


def test_every_dtype_and_several_outputs(script, mirror_pack):
    code = """
        for dtype in "?BhilefdFD":
            x = (np.arange(6) * (1 - 2j if dtype in "FD" else 1)).astype(dtype)
            for given in (x, x.astype(x.dtype.newbyteorder()), gpud.constant(x)):
                np.testing.assert_array_equal(gpud.mirror(given), x, strict=True)
        for outputs in (gpud.mirror_pair(1), gpud.mirror_pair(1, None), gpud.mirror_pair(x=1)):
            assert type(outputs) is tuple and outputs == (1, 1)
        assert gpud.mirror_pair(1, y=2) == gpud.mirror_pair(y=2, x=1) == (1, 2)
    """
    script(code, GPUD_ON="local", GPUD_PACK_PATH=mirror_pack)
