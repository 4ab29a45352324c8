"""gpud.image. tests/tensorflow compares it with TensorFlow Addons."""

import pickle

import gpud
import numpy as np
import pytest
from gpud import image

RANDOM = np.random.default_rng(0)
BATCH = RANDOM.random((2, 5, 5, 3), np.float32)
SHAPES = [BATCH, BATCH[0], BATCH[0, ..., 0]]


@pytest.mark.parametrize("images", SHAPES, ids=["NHWC", "HWC", "HW"])
def test_quarter_turns_and_whole_shifts(images):
    axes = (1, 2) if images.ndim == 4 else (0, 1)
    np.testing.assert_array_equal(image.rotate(images, np.pi / 2), np.rot90(images, 1, axes))
    moved = image.translate(images, [2, -1], "BILINEAR", "wrap")
    np.testing.assert_allclose(moved, np.roll(images, (-1, 2), axes), atol=1e-6)


def test_each_image_may_have_its_own_parameter():
    np.testing.assert_array_equal(image.rotate(BATCH, [0, np.pi]), [BATCH[0], BATCH[1, ::-1, ::-1]])
    moved = image.translate(BATCH, [[0, 0], [9, 0]], fill_value=4)
    np.testing.assert_array_equal(moved, [BATCH[0], np.full_like(BATCH[1], 4)])


@pytest.mark.parametrize("replace", [7, [7, 7, 7], [-3, 7.9, 300]])
def test_shears(replace):
    pixels = np.uint8(255 * BATCH)
    expected = np.empty_like(pixels)
    expected[:] = np.clip(replace, 0, 255)
    for y in range(5):
        expected[:, y, : 5 - y] = pixels[:, y, y:]
    np.testing.assert_array_equal(image.shear_x(pixels, 1, replace), expected)
    turned = image.shear_y(pixels[0].swapaxes(0, 1), 1, replace)
    np.testing.assert_array_equal(turned, expected[0].swapaxes(0, 1))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_flow_is_clamped_to_the_edges(dtype):
    pixels, flow = BATCH.astype(dtype), np.float32([-np.inf, 1])
    expected = np.broadcast_to(pixels[:, 4:, [0, 0, 1, 2, 3]], pixels.shape)
    np.testing.assert_array_equal(image.dense_image_warp(pixels, flow), expected, strict=True)


def test_a_nan_in_the_flow_shows():
    flow = np.zeros((2, 5, 5, 2))
    flow[1, 2, 3, 0] = np.nan
    expected = BATCH.copy()
    expected[1, 2, 3] = np.nan
    np.testing.assert_array_equal(image.dense_image_warp(BATCH, flow), expected)


WARPS = {
    "transform": lambda x, **k: image.transform(
        x, [1, 0.2, 0, 0, 1, 1, 0, 0], "bilinear", output_shape=(3, 9), **k
    ),
    "rotate": lambda x, **k: image.rotate(x, [0.3, 2] if x.ndim == 4 else 0.3, "bilinear", **k),
    "translate": lambda x, **k: image.translate(x, [1, 2], **k),
    "shear_x": lambda x, **k: image.shear_x(x, 0.5, [1, 2, 3] if x.ndim > 2 else 1, **k),
    "shear_y": lambda x, **k: image.shear_y(x, 0.5, 7, **k),
}


@pytest.mark.parametrize("name", WARPS)
@pytest.mark.parametrize("shape", [(2, 5, 7, 3), (5, 7, 3), (5, 7)])
def test_channels_may_come_first(name, shape):
    def planes(x):
        return np.moveaxis(x, -1, -3) if x.ndim > 2 else x

    def warp(x):
        return WARPS[name](x, data_format="channels_first")

    pixels = RANDOM.integers(0, 256, shape, np.uint8)
    for function in (warp, gpud.function(warp, strict=True)):
        np.testing.assert_array_equal(
            function(planes(pixels)), planes(WARPS[name](pixels)), strict=True
        )


def test_a_flow_warps_planes():
    pixels, flow = RANDOM.random((2, 5, 7, 3)), RANDOM.normal(size=(2, 5, 7, 2))
    flow[1, 2, 3, 0] = np.nan

    def warp(x, flow):
        return image.dense_image_warp(np.moveaxis(x, -1, 1), flow, data_format="channels_first")

    expected = np.moveaxis(image.dense_image_warp(pixels, flow), -1, 1)
    for function in (warp, gpud.function(warp, strict=True)):
        np.testing.assert_array_equal(function(pixels, flow), expected, strict=True)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", ">i2"])
def test_integers_round_to_the_nearest_and_the_operator_truncates(dtype):
    pixels = RANDOM.integers(-100, 100, (40, 50)).astype(dtype)
    shift = np.float32([1, 0, 0.25, 0, 1, 0.5, 0, 0])
    exact = image.transform(pixels.astype(np.float64), shift, "bilinear")
    rounded = np.trunc(exact + np.copysign(0.5, exact))
    np.testing.assert_array_equal(image.transform(pixels, shift, "bilinear"), rounded)
    truncated = gpud.projective_transform(pixels, shift, interpolation="bilinear")
    np.testing.assert_array_equal(truncated, np.trunc(exact))


def test_a_half_turn_keeps_a_mask():
    mask = RANDOM.integers(0, 2, (64, 64), np.uint8)
    for given in (mask, mask.tolist()):
        np.testing.assert_array_equal(image.rotate(given, np.pi, "bilinear"), mask[::-1, ::-1])


@pytest.mark.parametrize("angle", [0.3, -7, np.float32(2.1), np.float64(1e6), 1e30, np.inf, np.nan])
def test_one_angle_turns_as_a_list_of_one_does(angle):
    pixels = RANDOM.random((31, 47), np.float32)
    np.testing.assert_array_equal(
        image.rotate(pixels, angle, "bilinear"), image.rotate(pixels, [angle], "bilinear")
    )


def test_new_attributes_are_sent_only_where_they_matter(monkeypatch):
    """A daemon of release 0.1.0 refuses a call that has them."""
    calls = []
    monkeypatch.setattr(gpud._warps, "run", lambda *_, **attrs: calls.append(attrs))
    image.rotate(BATCH, 1, "bilinear")
    image.rotate(np.uint8(BATCH), 1, data_format="channels_last")
    assert [(x["rounding"], x["data_format"]) for x in calls] == [(None, None)] * 2


def test_random_colours():
    def draw(seed):
        return image.random_hsv_in_yiq(BATCH, 1, 0.5, 1, seed=seed).tobytes()

    assert draw(1) == draw(np.random.default_rng(1))
    assert len({draw(1), draw(2), draw(None), draw(None)}) == 4
    np.testing.assert_allclose(image.random_hsv_in_yiq(BATCH, 0, 1, 1, 2, 2), 2 * BATCH, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: image.rotate(BATCH[0, 0, 0], 1), r"rotate: images has shape \(3,\)"),
        (lambda: image.rotate(BATCH, "1"), "rotate: angles has dtype <U1"),
        (lambda: image.rotate(BATCH, 1, data_format="NCHW"), "rotate: data_format is 'NCHW'"),
        (lambda: image.translate(BATCH, [1, 2, 3]), "with a last axis of 2"),
        (lambda: image.transform(BATCH, [[1], [2, 3]]), "transforms is not an array"),
        (lambda: image.shear_x(BATCH, 1, [1, 2]), "replace has 2 values"),
        (lambda: image.dense_image_warp(BATCH, BATCH), r"must be \(2, 5, 5, 2\)"),
        (lambda: image.dense_image_warp(np.uint8(BATCH), [0.0, 0.0]), "image has dtype uint8"),
        (lambda: image.random_hsv_in_yiq(BATCH, lower_value=2), "lower_value is 2"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(gpud.InvalidError, match=words):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda **place: image.rotate(BATCH, 1, **place),
        lambda **place: image.translate(BATCH, [1, 1], **place),
        lambda **place: image.shear_x(BATCH, 1, 0, **place),
        lambda **place: image.shear_y(BATCH, 1, [1, 2, 3], **place),
        lambda **place: image.dense_image_warp(BATCH, [1.0, 1.0], **place),
        lambda **place: image.random_hsv_in_yiq(BATCH, **place),
    ],
)
def test_the_place_and_the_timeout_are_passed_on(call):
    for place, words in [({"on": "moon"}, "moon"), ({"timeout": -1}, "timeout is -1")]:
        with pytest.raises(gpud.InvalidError, match=words):
            call(**place)


def test_public_names():
    assert sorted(name for name in vars(image) if name[0] != "_") == image.__all__
    assert pickle.loads(pickle.dumps(image.rotate)) is image.rotate
