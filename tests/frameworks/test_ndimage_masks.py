"""gpud.ndimage's functions of masks beside SciPy's, on seeded arguments."""

import gpud
import numpy as np
import pytest
from gpud import ndimage
from scipy import ndimage as scipy_ndimage

DTYPES = ["?", "u1", "i1", ">i2", "u4", "i8", "f4", ">f8"]


@pytest.fixture(params=["local", "gpu"])
def on(request, monkeypatch):
    if request.param == "gpu":
        request.getfixturevalue("gpu_daemon")
        monkeypatch.setenv("GPUD_SOCKET", str(request.getfixturevalue("socket_path")))
    return request.param


def generators(on):
    return map(np.random.default_rng, range(300 if on == "local" else 20))


def random_shape(rng):
    shape = rng.integers(1, 8, rng.integers(1, 5))
    shape[rng.integers(len(shape))] = rng.integers(1, 140)
    return tuple(shape)


def random_mask(rng, shape, share=None):
    is_set = rng.random(shape) < (rng.random() if share is None else share)
    mask = (is_set * rng.integers(1, 100, shape)).astype(rng.choice(DTYPES))
    return [mask, np.asfortranarray(mask), mask[::-1]][rng.integers(3)]


def random_axes(rng, rank):
    return tuple(rng.permutation(rank)[: rng.integers(1, rank + 1)] - rank * rng.integers(2))


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


def test_label(on):
    for rng in generators(on):
        mask = random_mask(rng, random_shape(rng))
        mask = mask.astype(mask.dtype.newbyteorder("="))
        structure = rng.random((3,) * mask.ndim) < rng.random() / 2
        structure |= np.flip(structure)
        if rng.integers(2):
            structure = ndimage.generate_binary_structure(mask.ndim, rng.integers(5))
        got, want = ndimage.label(mask, structure, on=on), scipy_ndimage.label(mask, structure)
        assert_same(got[0], want[0])
        assert type(got[1]) is int and got[1] == want[1]


def scipy_fill_holes(mask, **options):
    """Without brute_force, SciPy 1.17 corrupts its heap on a structure longer than the input."""
    if "structure" not in options:
        return scipy_ndimage.binary_fill_holes(mask, **options)
    options.update(iterations=0, mask=mask == 0, border_value=1, brute_force=True)
    return ~scipy_ndimage.binary_dilation(np.zeros(mask.shape, bool), **options)


@pytest.mark.parametrize("name", ["erosion", "dilation", "opening", "closing", "fill_holes"])
def test_morphology(name, on):
    for rng in generators(on):
        mask = random_mask(rng, random_shape(rng))
        axes = random_axes(rng, mask.ndim) if rng.integers(2) else None
        options = {"axes": axes}
        if rng.integers(3):
            lengths = rng.integers(1, 6, len(axes or mask.shape))
            if axes and name != "erosion" and len({*lengths % 2}) > 1:
                options["axes"] = sorted(axes)
            structure = rng.random(lengths) < rng.random()
            origin = rng.integers(-1, 2) if lengths.min() > 2 else 0
            structure[tuple(lengths // 2 + origin)] = True
            options.update(structure=structure, origin=int(origin))
        if name != "fill_holes":
            options.update(iterations=rng.integers(4), border_value=int(rng.integers(2)))
            options.update(mask=random_mask(rng, mask.shape) if rng.integers(2) else None)
            options.update(brute_force=True)
        theirs = (
            scipy_fill_holes if name == "fill_holes" else getattr(scipy_ndimage, f"binary_{name}")
        )
        want = theirs(mask, **options)
        assert_same(getattr(ndimage, f"binary_{name}")(mask, **options, on=on), want)


def test_distances_and_indices(on):
    for rng in generators(on):
        mask = random_mask(rng, random_shape(rng), 1 - rng.random() ** 6)
        sampling = rng.uniform(0.1, 4, mask.ndim)
        got = ndimage.distance_transform_edt(mask, sampling, on=on)
        want = scipy_ndimage.distance_transform_edt(mask, sampling)
        np.testing.assert_allclose(got, want, rtol=1e-14, strict=True)

        sampling = rng.integers(1, 5, mask.ndim) / 2 if rng.integers(2) else None
        got = ndimage.distance_transform_edt(mask, sampling, return_indices=True, on=on)
        want = scipy_ndimage.distance_transform_edt(mask, sampling, return_indices=True)
        assert_same(got[0], want[0])
        assert_same(got[1], want[1])


def test_gaps_that_are_too_long_for_16_bits():
    for length in (65_535, 65_536, 70_000):
        mask = np.ones((length, 2), bool)
        mask[0, 1] = False
        want = scipy_ndimage.distance_transform_edt(mask)
        assert_same(ndimage.distance_transform_edt(mask), want)


def test_distances_along_axes_leave_batches_and_channels_apart():
    masks = np.random.default_rng(0).random((2, 9, 11, 3)) < 0.9
    got = ndimage.distance_transform_edt(masks, (0.5, 2), axes=(-2, 1))
    for n, c in np.ndindex(2, 3):
        want = scipy_ndimage.distance_transform_edt(masks[n, ..., c], (2, 0.5))
        assert_same(got[n, ..., c], want)


def test_a_function_of_masks_is_one_request():
    def clean(nd, scan, ball, spacing):
        solid = nd.binary_fill_holes(nd.binary_closing(scan > 0.7, ball))
        labels, count = nd.label(nd.binary_erosion(solid), np.ones((3, 3, 3)))
        return nd.distance_transform_edt(labels, spacing) * count

    scan = np.random.default_rng(0).random((12, 13, 14))
    arguments = (scan, scipy_ndimage.generate_binary_structure(3, 2), np.array([2, 1, 0.5]))
    recorded = gpud.function(lambda *arrays: clean(ndimage, *arrays), strict=True)
    want = clean(scipy_ndimage, *arguments)
    assert want.any()
    assert_same(recorded(*arguments), want)


def test_output_may_be_the_input():
    mask = np.random.default_rng(0).random((9, 70)) < 0.6
    for name in ("binary_erosion", "binary_opening", "binary_fill_holes", "label"):
        for dtype in ("i4", "f8") if name == "label" else ("?", "u1"):
            given = mask.astype(dtype)
            want = getattr(scipy_ndimage, name)(given)
            getattr(ndimage, name)(given, output=given)
            assert np.array_equal(given, want[0] if name == "label" else want)


def test_what_gpud_lacks_is_refused_by_name():
    with pytest.raises(NotImplementedError, match="sampling"):
        ndimage.distance_transform_edt([0, 1], 0)
    with pytest.raises(NotImplementedError, match="origin"):
        ndimage.binary_erosion([0, 1], origin=-2)
    with pytest.raises(NotImplementedError, match="axes"):
        ndimage.binary_dilation(np.ones((4, 4, 4)), np.ones((2, 3)), axes=(2, 0))
    with pytest.raises(NotImplementedError, match="structure"):
        ndimage.label(np.ones((2,) * 6))
    with pytest.raises(RuntimeError, match="bit-depth"):
        ndimage.label(np.arange(600) % 2, output=np.uint8)


def test_the_structure_of_label_may_be_an_argument_of_a_function():
    mask, structure = np.eye(4), np.ones((3, 3))
    labels, count = gpud.function(gpud.ndimage.label, strict=True)(mask, structure)
    assert count == 1 and np.array_equal(labels, mask)
