"""affine_transform, map_coordinates, rotate and the spline filters beside SciPy's."""

import gpud
import gpud.ndimage
import numpy as np
import pytest
import scipy.ndimage

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f4", "f4", "f8", "f8", ">f4"]
MODES = ["reflect", "constant", "constant", "nearest", "mirror", "wrap"]
MODES += ["grid-constant", "grid-wrap", "grid-mirror"]
SAMPLERS = ["affine_transform", "map_coordinates", "rotate"]
NAMES = [*SAMPLERS, "spline_filter", "spline_filter1d"]


def values(rng, shape, dtype):
    dtype = np.dtype(dtype)
    x = rng.uniform(0 if dtype.kind == "u" else -100, 100, shape)
    if dtype.kind == "c":
        x = x + 1j * rng.uniform(-100, 100, shape)
    x = (x > 0 if dtype.kind == "b" else x).astype(dtype)
    return [x, x, np.asfortranarray(x), x[::-1]][rng.integers(4)]


def roughly(rng, numbers):
    """Often in halves or tenths, which put points on edges and ties, or a rounding away."""
    steps = rng.choice([0, 0, 2, 10])
    return np.round(numbers * steps) / steps if steps else numbers


def affine_arguments(rng, shape):
    rank = len(shape)
    matrix = roughly(rng, np.eye(rank) + rng.uniform(-0.6, 0.6, (rank, rank)))
    offset, grid = roughly(rng, rng.uniform(-3, 3, rank)), np.array(shape) + rng.integers(5)
    for axis in rng.permutation(rank)[: rng.integers(max(rank - 3, 0), rank)]:
        matrix[axis] = matrix[:, axis] = np.eye(rank)[axis]
        offset[axis], grid[axis] = 0, shape[axis]
    grid, form = tuple(grid.tolist()), rng.integers(5)
    if form == 0:
        return [np.diagonal(matrix), offset], {"output_shape": grid}
    if form == 1:
        whole = np.block([[matrix, offset[:, None]], [np.zeros(rank), 1]])
        return [whole[: rank + rng.integers(2)]], {"output_shape": grid}
    if form == 2 and 1 < rank <= 3:
        return [matrix[:, 1:], offset[0]], {"output_shape": grid[1:]}
    return [matrix, list(offset)], {"output_shape": grid}


def geometry(rng, name, shape):
    rank = len(shape)
    if name == "affine_transform":
        return affine_arguments(rng, shape)
    if name == "rotate":
        angle = rng.choice([rng.uniform(-400, 400), 15 * rng.integers(-30, 30)])
        axes = rng.permutation(rank)[:2] - rank * rng.integers(2)
        return [float(angle), axes.tolist(), bool(rng.integers(2))], {}
    reach = rng.choice([0.1, 0.1, 4])
    points = (
        rng.uniform(-reach, 1 + reach, (*rng.integers(1, 20, rng.integers(1, 4)), rank)) * shape
    )
    points = np.moveaxis(roughly(rng, points), -1, 0).astype(rng.choice(["f4", "f8", "f8", "i4"]))
    return [list(points) if rng.random() < 0.2 else points], {}


def draw(name, seed):
    rng = np.random.default_rng(seed)
    rank = rng.integers(1 + (name == "rotate"), 4 if name == "map_coordinates" else 5)
    shape = tuple(rng.integers(1, [200, 30, 15, 7][rank - 1], rank).tolist())
    is_complex = rng.random() < 0.1
    x = values(rng, shape, rng.choice(["c8", "c16"] if is_complex else DTYPES))
    keywords = {"mode": rng.choice(MODES), "order": rng.choice([0, 1, 1, 2, 3, 3, 4, 5])}
    if name not in SAMPLERS:
        keywords["order"] = max(keywords["order"], 2 * (name == "spline_filter"))
        keywords["output"] = np.dtype(rng.choice(["c8", "c16"] if is_complex else ["f4", "f8"]))
        return [x], keywords | ({"axis": rng.integers(-rank, rank)} if "1d" in name else {})
    arguments, more = geometry(rng, name, shape)
    keywords |= more | {"prefilter": rng.random() < 0.8}
    keywords["cval"] = rng.choice([0, 1, 2.5 + 3j if is_complex else 2.5 * (x.dtype != bool)])
    if not is_complex and rng.random() < 0.3:
        keywords["output"] = np.dtype(rng.choice(DTYPES[1:-1]))
    return [x, *arguments], keywords


def check(name, seed, call):
    arguments, keywords = draw(name, seed)
    theirs, dtype = getattr(scipy.ndimage, name), arguments[0].dtype
    want, got = (
        theirs(*arguments, **keywords),
        call(getattr(gpud.ndimage, name), arguments, keywords),
    )
    note = f"seed {seed}: {dtype} {arguments[0].shape} {keywords}"
    assert (got.dtype, got.shape, got.flags.c_contiguous) == (want.dtype, want.shape, True), note
    if want.dtype.kind in "fc":
        error = 30 * np.finfo(want.dtype).eps * np.abs(want).max(initial=100)
        error = max(error, 1e-10)  # A coordinate's last bit moves it that far up a slope.
        np.testing.assert_allclose(got, want, rtol=0, atol=error, err_msg=note)
        return
    differs = got != want
    if keywords["order"] > 1 and differs.any():  # Rounding errors decide SciPy's ties too.
        size = np.abs(theirs(*arguments, **keywords | {"output": float}))
        differs &= np.abs(size - 1 if want.dtype == bool else size % 1 - 0.5) > 1e-9
    assert not differs.any(), note


@pytest.mark.parametrize("name", NAMES)
def test_on_this_cpu(name):
    for seed in range(400 if name in SAMPLERS else 100):
        check(name, seed, lambda f, arguments, keywords: f(*arguments, **keywords))


@pytest.mark.parametrize("name", NAMES)
def test_in_a_function_with_no_cut(name):
    def call(f, arguments, keywords):
        return gpud.function(f, strict=True)(*arguments, **keywords)

    for seed in range(1000, 1060):
        check(name, seed, call)


def test_on_the_simulated_gpu(simgpu):
    with gpud.serve(cuda_driver=simgpu):
        for name in NAMES:
            for seed in range(2000, 2020):
                check(name, seed, lambda f, arguments, more: f(*arguments, **more, on="gpu"))


@pytest.mark.parametrize("mode", sorted(set(MODES)))
@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "f4", "f8"])
def test_a_label_is_the_argmax_of_linear_one_hot_arrays(mode, dtype):
    rng = np.random.default_rng(0)
    labels = np.array([0, 3, 4, 200, 7] if dtype == "u1" else [-5, 0, 7, 300, 301], dtype)
    labels.sort()
    x = rng.choice(labels, (9, 10, 11))
    points = rng.integers(-24, 100, (3, 40, 50)) / 8  # Eighths make ties, and make them exact.
    weights = [
        scipy.ndimage.map_coordinates(x == k, points, float, 1, mode, float(k == 7)) for k in labels
    ]
    got = gpud.ndimage.map_coordinates(x, points, order="label", mode=mode, cval=7)
    np.testing.assert_array_equal(got, labels[np.argmax(weights, 0)], strict=True)


def test_labels_take_an_output_dtype_that_holds_cval():
    x = np.arange(12, dtype="u1").reshape(3, 4)
    got = gpud.ndimage.affine_transform(x, [1, 1], [0, 0.6], output="i2", order="label", cval=-1)
    assert got.dtype == "i2" and got.tolist() == [[1, 2, 3, -1], [5, 6, 7, -1], [9, 10, 11, -1]]


@pytest.mark.parametrize("mode", sorted(set(MODES)))
@pytest.mark.parametrize("order", [0, 1, 3])
def test_nan_spreads_as_in_scipy(mode, order):
    rng = np.random.default_rng(0)
    x, points = rng.random((9, 10, 11), "f4"), rng.integers(-8, 50, (3, 2000)) / 4
    x[1, 1, 1] = x[7, 5, 9] = points[1, 5] = np.nan
    got, want = (
        module.map_coordinates(x, points, order=order, mode=mode, prefilter=False)
        for module in (gpud.ndimage, scipy.ndimage)
    )
    np.testing.assert_allclose(got, want, atol=1e-6)


@pytest.mark.parametrize("order", [1, 3])
def test_the_output_may_be_the_input(order):
    x = np.random.default_rng(0).random((40, 50, 3))
    want = scipy.ndimage.rotate(x, 20, reshape=False, order=order)
    assert gpud.ndimage.rotate(x, 20, reshape=False, output=x, order=order) is x
    np.testing.assert_allclose(x, want, atol=1e-12)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1", "i2", "i4"])
def test_an_angle_has_the_precision_that_scipy_gives_its_dtype(dtype):
    x, angle = np.random.default_rng(0).random((200, 300)), np.dtype(dtype).type(15.3)
    got, want = (module.rotate(x, angle, order=1) for module in (gpud.ndimage, scipy.ndimage))
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-10)


def test_what_gpud_lacks_is_named():
    x = np.ones((2, 2, 2, 2))
    with pytest.raises(NotImplementedError, match=r"map_coordinates.* 4 axes"):
        gpud.ndimage.map_coordinates(x, np.ones((4, 1)))
    with pytest.raises(NotImplementedError, match=r"affine_transform.* changes 4 axes"):
        gpud.ndimage.affine_transform(x, np.ones((4, 4)))


def test_a_function_can_compute_its_matrix_and_checks_it_when_it_runs():
    @gpud.function(strict=True)
    def warp(x, matrix):
        return gpud.ndimage.affine_transform(x, matrix / 2, order=1)

    x, matrix = np.random.default_rng(0).random((8, 9)), np.array([[2, 1, 0], [0, 1, 3], [0, 0, 2]])
    want = scipy.ndimage.affine_transform(x, matrix / 2, order=1)
    np.testing.assert_allclose(warp(x, matrix), want, atol=1e-14)
    with pytest.raises(ValueError, match="bottom row"):
        warp(x, np.ones((3, 3)))
