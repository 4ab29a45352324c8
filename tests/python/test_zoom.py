"""zoom, shift and resize: arguments and gpud.function. tests/frameworks checks their values."""

import gpud
import numpy as np
import pytest
from gpud import image, ndimage

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("order", [0, 1, 3, "label"])
def test_a_function_of_them_is_one_request(order):
    def body(x, offsets):
        zoomed = ndimage.zoom(x[::2], (1, 1.5, 2), order=order, mode="nearest")
        moved = ndimage.shift(zoomed, offsets, order=order, mode="mirror")
        return image.resize(ndimage.shift(moved, (0, offsets[1], 2), order=order), (4, 5)) + 1

    arguments = RANDOM.integers(0, 3, (6, 8, 9)).astype("f4"), np.array([0.25, -1.5, 3])
    function = gpud.function(body, strict=True)
    np.testing.assert_allclose(function(*arguments), body(*arguments), atol=1e-5)
    assert len(function.explain(*arguments).requests) == 1


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1"])
@pytest.mark.parametrize(
    ("factors", "axis", "order", "folds"),
    [
        ((1, 2, 1.5, 0.7), 0, 1, True),
        ((1, 1, 1.5, 1.7), 0, 3, True),
        ((1, 1, 1.5, 1.7), 1, 0, True),
        ((1, 1, 1, 1.7), 0, 1, True),
        ((1.3, 1.5, 2, 1), -1, 1, True),
        ((1, 1.5, 1, 2), 2, 1, False),
        ((1, 2, 2, 2), None, 1, False),
    ],
)
def test_an_argmax_gives_what_it_would_on_the_stored_zoom(dtype, factors, axis, order, folds):
    def body(x):
        zoomed = ndimage.zoom(x, factors, order=order, mode="mirror")
        return zoomed.argmax(axis, keepdims=order == 0)

    x = RANDOM.uniform(0, 9, (5, 6, 7, 20)).astype(dtype)
    function = gpud.function(body, strict=True)
    np.testing.assert_array_equal(function(x), body(x), strict=True)
    assert ("fused" not in str(function.explain(x))) == (folds and order > 0)


def test_an_argmax_sees_what_was_written_to_the_zoom():
    def body(x):
        zoomed = ndimage.zoom(x, (1, 2), order=1)
        before = zoomed.argmax(0)
        zoomed[1] += 0.5
        return before, zoomed.argmax(0), zoomed

    x = RANDOM.random((4, 30))
    for got, want in zip(gpud.function(body)(x), body(x), strict=True):
        np.testing.assert_array_equal(got, want)


def test_zoomed_coordinates_that_are_used_twice_are_stored_once():
    def body(x, coarse):
        points = ndimage.zoom(coarse, (1, 2, 2), order=1) + 1
        return [ndimage.map_coordinates(x, points, order=order) for order in (0, 1)]

    account = gpud.function(body).explain(np.ones((9, 9), "f4"), np.ones((2, 3, 3), "f4"))
    assert account.count("float32[2, 6, 6]") == 2, account  # The zoom, and the sum.


ARGMAX = """
import resource
probabilities = np.random.default_rng(0).random((100, 24, 24, 24), "f4")
export = gpud.function(lambda p: gpud.ndimage.zoom(p, (1, 4, 4, 4), order=1).argmax(0))
export(probabilities[:, :2])
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
labels = export(probabilities)
grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024
assert labels.shape == (96, 96, 96) and labels[0, 0, 0] == probabilities[:, 0, 0, 0].argmax()
assert grown < 10 * 4 * labels.size, grown
"""


def test_an_argmax_of_100_classes_takes_the_memory_of_under_10_volumes(script):
    script(ARGMAX, GPUD_ON="local", GPUD_THREADS=2)


def test_nor_does_it_take_more_in_the_daemon(script, start_daemon):
    start_daemon(GPUD_MAX_MEMORY="32M")
    script(ARGMAX, GPUD_ON="daemon")


def test_zoom_takes_lists_empty_arrays_and_fortran_order():
    assert ndimage.zoom([0.0, 4.0], np.float32(2.5), order=1).tolist() == [0, 1, 2, 3, 4]
    assert ndimage.zoom(np.zeros((0, 3), "i2"), 2).shape == (0, 6)
    assert ndimage.zoom(np.ones((4, 3)), (0.1, 1)).shape == (0, 3)
    assert ndimage.shift(np.zeros((2, 0)), 1).shape == (2, 0)
    x = RANDOM.random((5, 6, 7))
    np.testing.assert_array_equal(ndimage.zoom(np.asfortranarray(x), 2), ndimage.zoom(x, 2))


def test_grid_mode_holds_for_complex_numbers():
    zoomed = ndimage.zoom([0, 4 + 8j], 2, order=1, mode="nearest", grid_mode=True)
    assert zoomed.tolist() == [0, 1 + 2j, 3 + 6j, 4 + 8j]


def test_labels_take_an_output_dtype_that_holds_cval():
    moved = ndimage.shift(np.uint8([1, 2, 3]), 1, output="i2", order="label", cval=-1)
    assert moved.dtype == "i2" and moved.tolist() == [-1, 1, 2]


def test_labels_take_axes_that_are_not_neighbours():
    x = RANDOM.integers(0, 4, (4, 2, 3, 5))
    want = ndimage.zoom(x.transpose(1, 2, 0, 3), (1, 1, 2, 3), order="label").transpose(2, 0, 1, 3)
    np.testing.assert_array_equal(ndimage.zoom(x, (2, 1, 1, 3), order="label"), want)


def test_zoomed_labels_keep_their_last_sample_whatever_the_lengths():
    for old in range(20, 40):
        for new in range(1, 100):
            assert ndimage.zoom(np.ones(old, "u1"), new / old, order="label").all(), (old, new)


def test_labels_on_four_axes_are_refused_by_name():
    with pytest.raises(NotImplementedError, match='order="label"'):
        ndimage.zoom(np.zeros((2, 2, 2, 2), "u1"), 2, order="label")


def test_resize_takes_every_rank_and_real_dtype():
    ramp = np.arange(4)[:, None] * np.ones(6) * 4
    for dtype in ("u1", "i1", "i2", ">u2", "i8", "f2", "f4", "f8"):
        for x in (ramp, ramp[..., None], ramp[None, ..., None]):
            half = image.resize(x.astype(dtype), np.array([2, 1]), "BILINEAR", antialias=False)
            assert half.dtype.name == np.dtype(dtype).name and half.ndim == x.ndim
            assert half.ravel().tolist() == [2, 10]
    assert image.resize(ramp > 5, (2, 1)).tolist() == [[False], [True]]
    assert image.resize(ramp, (2, 1), box=(2, 0, 4, 6), antialias=False).tolist() == [[8], [12]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": 4}, "size is 4"),
        ({"size": (2.5, 2)}, "two integers"),
        ({"size": (0, 2)}, "size has 0"),
        ({"method": "lanczos"}, "lanczos"),
        ({"data_format": "NCHW"}, "NCHW"),
        ({"box": (0, 0, 0, 2)}, "not be empty"),
        ({"box": (0, 0, 2)}, "top, left, bottom, right"),
        ({"box": (0, 0, 5, 2)}, "bottom 5"),
    ],
)
def test_resize_refuses_bad_arguments(arguments, message):
    with pytest.raises(gpud.InvalidError, match=message):
        image.resize(np.zeros((4, 4), "u1"), **{"size": (2, 2)} | arguments)


@pytest.mark.parametrize("shape", [(9, 20), (3, 9, 20), (2, 3, 9, 20), (0, 3, 9, 20)])
@pytest.mark.parametrize("dtype", ["u1", "i2", "?"])
def test_resize_takes_channels_first(shape, dtype):
    def body(x):
        return image.resize(x, (17, 6), "bicubic", box=(1, 2, 8, 19), data_format="channels_first")

    x = RANDOM.integers(0, 4, shape).astype(dtype)
    want = np.empty((*shape[:-2], 17, 6), dtype)
    for index in np.ndindex(shape[:-2]):
        want[index] = image.resize(x[index], (17, 6), "bicubic", box=(1, 2, 8, 19))
    np.testing.assert_array_equal(body(x), want, strict=True)
    np.testing.assert_array_equal(gpud.function(body, strict=True)(x), want, strict=True)


def test_a_function_that_only_scipy_has_says_where_to_find_it():
    with pytest.raises(AttributeError, match=r"'median_filter'.*scipy\.ndimage"):
        ndimage.median_filter  # noqa: B018
