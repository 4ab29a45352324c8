"""Narrow, unsigned, boolean and bfloat16 arrays, against NumPy and against the wider dtypes."""

import pickle

import gpud
import numpy as np
import pytest
from ml_dtypes import bfloat16

INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(0).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def floats(*shape):
    return np.random.default_rng(len(shape)).uniform(-2, 2, shape).astype(bfloat16)


def assert_same(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert got.tobytes() == want.tobytes()


@pytest.mark.parametrize("dtype", [*INTEGERS, np.ulonglong, bfloat16])
def test_buffers_and_constants(dtype):
    array = np.arange(6).astype(dtype).reshape(2, 3)
    assert gpud.empty(3, dtype).dtype == dtype
    for given in (array, array.T, array[:0], array[1, 1, ...]):
        constant = gpud.constant(given)
        again = pickle.loads(pickle.dumps(constant))
        assert type(again) is type(constant) and not again.flags.writeable
        assert_same(again, given)


def test_bfloat16_as_out_and_in_a_chain():
    x = floats(4, 6)
    want = gpud.gelu(x.astype("f4")).astype(bfloat16)
    for out in (np.empty_like(x), np.empty((6, 4), bfloat16).T):
        assert gpud.gelu(x, out=out) is out
        assert_same(out, want)
    chain = gpud.Chain()
    value = chain.step("gelu", x)
    assert value.dtype == bfloat16
    assert_same(chain.run(value), want)
    with pytest.raises(gpud.InvalidError, match="read-only"):
        gpud.gelu(x, out=gpud.constant(x))


def test_bfloat16_is_carried_as_bits_without_ml_dtypes(script):
    x = floats(50)
    script(
        f"""
        import sys
        sys.modules["ml_dtypes"] = None
        x = np.array({x.view("u2").tolist()}, "u2").view([("bfloat16", "u2")])
        y = gpud.gelu(x, on="local")
        assert y.dtype == x.dtype and y.view("u2").tolist() == {gpud.gelu(x).view("u2").tolist()}
        row = np.uint16([[0x3F80, 0x4100]]).view(x.dtype)  # 1 and 8, whose mean is 4.5.
        assert gpud.image.resize(row, (1, 1), on="local").view("u2") == 0x4090

        from gpud._bfloat16 import astype
        wide = np.float32([1 + 2**-8, 1 + 3 * 2**-8, -3.4e38, np.nan])
        rounded = astype(astype(wide, x.dtype), wide.dtype)
        np.testing.assert_array_equal(rounded, [1, 1 + 2**-6, -np.inf, np.nan])
        """
    )


@pytest.mark.parametrize("dtype", ["i1", "i2", "u2", "u4"])
def test_warps_of_integers(dtype):
    image = integers(dtype, 40, 40)
    assert_same(gpud.image.rotate(image, np.pi / 2), np.rot90(image))
    moved = gpud.projective_transform(
        image, np.float32([1, 0, 0.25, 0, 1, 0, 0, 0]), interpolation="bilinear", fill_value=1e12
    )
    padded = np.pad(image.astype("f8"), [(0, 0), (0, 1)], constant_values=np.iinfo(dtype).max)
    assert_same(moved, np.trunc(0.75 * padded[:, :-1] + 0.25 * padded[:, 1:]).astype(dtype))


@pytest.mark.parametrize(
    ("shift", "want"), [(0.25, [0, 1, 0]), (0.5, [1, 1, 0]), (0.75, [1, 0, 0])]
)
def test_a_blend_of_booleans_is_true_from_one_half(shift, want):
    transform = np.float32([1, 0, shift, 0, 1, 0, 0, 0])
    moved = gpud.projective_transform(np.bool_([[0, 1, 0]]), transform, interpolation="bilinear")
    assert_same(moved, np.bool_([want]))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_masks_labels_indices_and_tokens(dtype):
    limits = np.iinfo(dtype)
    highest_bit = limits.min or limits.max // 2 + 1
    row = np.array([[0, highest_bit, limits.max, limits.max, limits.max - 1]], dtype)
    for mask in (row, row != 0):
        assert gpud.euclidean_distance_transform(mask).tolist() == [[0, 1, 2, 3, 4]]
    assert gpud.connected_components(row).tolist() == [[0, 1, 2, 2, 3]]

    tokens = integers(dtype, 30)
    for got, places in zip(gpud.skip_gram(tokens), gpud.skip_gram(np.arange(30)), strict=True):
        assert_same(got, tokens[places])

    table = np.arange(min(limits.max + 1, 2**16), dtype="f8")[:, None]
    indices = np.array([[0, len(table) - 1], [5, 7]], dtype)
    assert_same(gpud.embedding_bag(indices, table), table[indices].sum(1))


def test_hsv_of_uint16_is_that_of_floats_with_65535_as_white():
    image, attrs = integers("u2", 9, 11, 3), {"delta_hue": 0.7, "scale_value": 1.2}
    want = np.clip(gpud.adjust_hsv_in_yiq(image / 65535, **attrs) * 65535.5, 0, 65535)
    got = gpud.adjust_hsv_in_yiq(image, **attrs)
    assert got.dtype == np.uint16 and abs(got - np.trunc(want)).max() <= 1


WINDOW = {"kernel_size": 1, "max_displacement": 1, "stride_1": 1, "stride_2": 1, "pad": 1}
BAGS = np.uint8([[0, 1, 1], [3, 2, 0]])
SHEAR = np.float32([1, 0.3, 0, 0, 1, 0.1, 0, 0])


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("gelu_grad", [floats(99), floats(99)], {}),
        ("adjust_hsv_in_yiq", [floats(5, 7, 3)], {"delta_hue": 1}),
        ("projective_transform", [floats(5, 7), SHEAR], {"interpolation": "bilinear"}),
        ("resampler", [floats(1, 3, 3, 2), floats(1, 9, 2)], {}),
        ("embedding_bag", [BAGS, floats(4, 9), floats(2, 3)], {}),
        ("correlation_cost", [floats(1, 4, 5, 6), floats(1, 4, 5, 6)], WINDOW),
    ],
)
def test_bfloat16_is_float32_rounded_once(op, inputs, attrs):
    wide = [x.astype("f4") if x.dtype == bfloat16 else x for x in inputs]
    got, want = gpud.run(op, *inputs, **attrs), gpud.run(op, *wide, **attrs)
    assert got.dtype == bfloat16
    np.testing.assert_allclose(got.astype("f4"), want, rtol=2**-8, atol=1e-6)
