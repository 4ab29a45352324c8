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
