"""zoom and shift beside SciPy, and resize beside Pillow, on this CPU and on the simulated GPU."""

import warnings

import gpud
import gpud.ndimage
import numpy as np
import pytest
import scipy.ndimage
from PIL import Image

MODES = ("constant", "grid-constant", "nearest", "reflect", "mirror", "wrap", "grid-wrap")
DTYPES = ("f4", "f4", "f4", "f8", "u1", "i2", "u2", "i8", "c8", "c16", ">f4")
METHODS = {"nearest": Image.NEAREST, "bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC}


@pytest.fixture(params=["local", "gpu"])
def on(request, monkeypatch):
    if request.param == "gpu":
        monkeypatch.setenv("GPUD_SOCKET", str(request.getfixturevalue("gpu_daemon").socket))
    return request.param


def draw(rng, shape, dtype):
    x = rng.uniform(0, 100, shape)
    x = x + 1j * rng.uniform(0, 100, shape) if np.dtype(dtype).kind == "c" else x
    return x.astype(dtype, order=rng.choice(["C", "F"]))


def draw_call(rng):
    rank = rng.choice([1, 2, 3, 3, 4, 5])
    x = draw(rng, rng.integers(1, [0, 60, 40, 14, 7, 5][rank], rank), rng.choice(DTYPES))
    options = {"order": rng.choice([0, 1, 1, 2, 3, 3, 4, 5]), "mode": str(rng.choice(MODES))}
    if rank > 3:  # SciPy pads every axis by 24, and has (order + 1) ** rank taps.
        options["order"] = min(options["order"], 3 if rank == 4 else 1)
    options |= {"cval": rng.choice([0, 7.25]), "prefilter": rng.random() < 0.8}
    if x.dtype.kind != "c" and rng.random() < 0.3:
        options["output"] = np.dtype(rng.choice(["f4", "f8", "i2"]))
    changes = rng.random(rank) < 0.75
    if rng.random() < 0.4:
        shifts = np.round(rng.normal(0, 4, rank), rng.choice([0, 3]))
        return "shift", x, np.where(changes, shifts, 0), options
    factors = rng.uniform(0.3, 2.5, rank)
    options["grid_mode"] = x.dtype.kind != "c" and rng.random() < 0.5  # SciPy would ignore it.
    return "zoom", x, np.where(changes, factors, 1), options


@pytest.mark.filterwarnings("ignore:It is recommended")
def test_zoom_and_shift_give_scipys_values(on):
    for seed in range(1200 if on == "local" else 100):
        name, x, argument, options = draw_call(np.random.default_rng(seed))
        got = getattr(gpud.ndimage, name)(x, argument, **options, on=on)
        want = getattr(scipy.ndimage, name)(x, argument, **options)
        case = (seed, name, x.shape, x.dtype, argument, options)
        assert (got.shape, got.dtype.name) == (want.shape, want.dtype.name), case
        assert got.flags.c_contiguous, case
        if want.dtype.kind in "iu":
            # A value that lies halfway between two integers can round either way.
            exact = getattr(scipy.ndimage, name)(x, argument, **options | {"output": "f8"})
            is_tie = (np.abs(exact % 1 - 0.5) < 1e-9) & (options["order"] > 0)
            assert (np.abs(got.astype(float) - want) <= is_tie).all(), case
        else:
            error = np.abs(got - want).max(initial=0)
            assert error < (3e-4 if want.dtype.char in "fF" else 1e-10), (error, case)


def test_the_constant_comes_out_exactly(on):
    x = np.random.default_rng(0).uniform(1, 2, (9, 10, 40)).astype("f4")
    for order, cval in [(1, -1024.3), (3, np.inf), (0, np.nan)]:
        got = gpud.ndimage.shift(x, (1.3, -2.7, 4.1), order=order, cval=cval, on=on)
        want = scipy.ndimage.shift(x, (1.3, -2.7, 4.1), order=order, cval=cval)
        outside = ~((want > 0) & (want < 3))
        np.testing.assert_array_equal(got[outside], want[outside])
        np.testing.assert_allclose(got, want, 1e-5)


def test_masks_stay_whole_and_large_integers_exact(on):
    mask = np.random.default_rng(0).random((9, 20)) < 0.7
    for order in (0, 1):
        want = scipy.ndimage.zoom(mask.astype(float), 1.7, order=order) > 1 - 1e-12
        assert (gpud.ndimage.zoom(mask, 1.7, order=order, on=on) == want).all()
    ids = 2**62 + np.arange(4)
    zoomed = gpud.ndimage.zoom(ids, 2, order=0, mode="nearest", grid_mode=True, on=on)
    assert (zoomed == ids.repeat(2)).all()


def test_output_may_be_the_input_or_strided(on):
    x = np.random.default_rng(0).random((6, 30))
    want = scipy.ndimage.shift(x, 1.5, order=1)
    strided = np.zeros((30, 6)).T
    assert gpud.ndimage.shift(x, 1.5, strided, 1, on=on) is strided
    assert gpud.ndimage.shift(x, 1.5, x, 1, on=on) is x
    np.testing.assert_allclose([x, strided], [want, want], atol=1e-14)


@pytest.mark.parametrize("mode", MODES)
def test_label_is_the_one_with_the_greatest_linear_weight(on, mode):
    rng = np.random.default_rng(0)
    values = np.array([-3, 0, 2, 900], "i2")
    for shape, factors, shifts in [
        ((5, 6, 17), (1.6, 2, 0.7), (0.5, -1.25, 3.1)),
        ((2, 7, 9, 3), (1, 2, 2, 1), (0, 0.5, 0.5, 0)),
        ((20,), 2.3, -0.4),
    ]:
        labels = rng.choice(values, shape)
        for name, argument, options in [
            ("zoom", factors, {}),
            ("zoom", factors, {"grid_mode": True}),
            ("shift", shifts, {}),
        ]:
            with warnings.catch_warnings(action="ignore"):
                got = getattr(gpud.ndimage, name)(
                    labels, argument, order="label", mode=mode, cval=2, on=on, **options
                )
                weights = np.stack([
                    getattr(scipy.ndimage, name)(
                        labels == v, argument, float, 1, mode, float(v == 2), **options
                    )
                    for v in values
                ])  # fmt: skip
            assert got.dtype == labels.dtype
            chosen = np.take_along_axis(weights, np.searchsorted(values, got)[None], 0)[0]
            assert (chosen > weights.max(0) - 1e-6).all(), (name, shape, options)
            if factors == (1, 2, 2, 1) and (options or name == "shift"):  # Ties are exact.
                assert (got == values[weights.argmax(0)]).all(), (name, options)


def pillow_resize(plane, size, method, box):
    box = box and (box[1], box[0], box[3], box[2])
    return np.asarray(Image.fromarray(plane).resize(size[::-1], METHODS[method], box))


def test_resize_gives_pillows_values(on):
    for seed in range(600 if on == "local" else 60):
        rng = np.random.default_rng(seed)
        most = 300 if on == "local" and seed % 4 == 0 else 50
        shape, size = rng.integers(1, most, 2), tuple(map(int, rng.integers(1, most, 2)))
        dtype, method = rng.choice(["u1", "u1", "u1", "f4", "i4", "u2"]), rng.choice(list(METHODS))
        top = 256 if dtype == "u1" else 20000
        images = rng.uniform(0, top, (2, *shape, rng.integers(1, 6))) + (dtype == "u2") * 20000
        images = images.astype(dtype)
        box = None
        if rng.random() < 0.5:
            box = (*rng.uniform(0, 0.4, 2) * shape, *rng.uniform(0.6, 1, 2) * shape)
            box = box if rng.random() < 0.5 else (*np.floor(box[:2]), *np.ceil(box[2:]))
        got = gpud.image.resize(images, size, method, box=box, on=on)
        want = [[pillow_resize(p, size, method, box) for p in np.moveaxis(i, 2, 0)] for i in images]
        case = (seed, images.shape, dtype, size, method, box)
        assert got.dtype == dtype and got.shape == (2, *size, images.shape[3]), case
        error = np.abs(got.astype(float) - np.moveaxis(want, 1, 3)).max()
        assert error <= {"u1": 0, "f4": 1e-6 * top}.get(dtype, 1), (error, case)
        assert (gpud.image.resize(images[1], size, method, box=box, on=on) == got[1]).all(), case
