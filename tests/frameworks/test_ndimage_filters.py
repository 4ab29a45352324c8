"""gpud.ndimage's filters beside SciPy's, on seeded arguments."""

import gpud
import gpud.ndimage
import numpy as np
import pytest
import scipy.ndimage

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f4", "f4", "f8", ">f4", ">i2"]
MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]
MODES += ["grid-constant", "grid-wrap", "grid-mirror"]
LINEAR = ["correlate1d", "convolve1d", "gaussian_filter1d", "gaussian_filter"]
LINEAR += ["uniform_filter1d", "uniform_filter"]
EXTREMES = ["minimum_filter1d", "maximum_filter1d", "minimum_filter", "maximum_filter"]


def values(rng, shape, dtype):
    """With flat parts, where an integer result depends on the last bit of a sum."""
    dtype = np.dtype(dtype)
    x = rng.uniform(0 if dtype.kind == "u" else -100, 100, shape)
    x[: len(x) // 2] = 100
    if dtype.kind == "c":
        x = x + 1j * rng.uniform(-100, 100, shape)
    return (x > 0 if dtype.kind == "b" else x).astype(dtype)


def origin_for(rng, size):
    return int(rng.integers(-(size // 2), (size - 1) // 2 + 1))


def window_arguments(rng, name, count, is_complex):
    """Those that describe the window, for `count` axes."""
    sizes = [int(rng.integers(1, rng.choice([6, 6, 40]))) for _ in range(count)]
    if name in ("correlate1d", "convolve1d"):
        weights = values(rng, sizes[0], "c16" if is_complex and rng.random() < 0.5 else "f8") / 300
        weights = weights + rng.choice([0, 1, -1]) * weights[::-1]
        return {"weights": weights, "origin": origin_for(rng, sizes[0])}
    if name.startswith("gaussian"):
        found = {
            "sigma": list(rng.uniform(0.3, 2.5, count)),
            "order": list(rng.choice([0, 0, 0, 0, 1, 2, 3], count)),
            "radius": [rng.choice([None, None, size // 2]) for size in sizes],
        }
    elif name in EXTREMES[2:] and rng.random() < 0.6:
        footprint = rng.random([rng.integers(1, 5) for _ in range(count)]) < 0.6
        footprint.flat[0] = True
        return {"footprint": footprint, "origin": origin_for(rng, min(footprint.shape))}
    else:
        found = {"size": sizes, "origin": [origin_for(rng, size) for size in sizes]}
    return {key: each[0] if name.endswith("1d") else each for key, each in found.items()}


def draw(name, seed):
    rng = np.random.default_rng(seed)
    rank = rng.integers(1, 5)
    is_complex = name in LINEAR and rng.random() < 0.15
    shape = rng.integers(2, [300, 40, 20, 9][rank - 1], rank)
    x = values(rng, shape, rng.choice(["c8", "c16"] if is_complex else DTYPES))
    x = [x, x, np.asfortranarray(x), x[::-1]][rng.integers(4)]
    axes = [int(axis) - rank * rng.integers(2) for axis in rng.permutation(rank)]
    axes = axes[: 1 if name.endswith("1d") else rng.integers(1, rank + 1)]
    keywords = window_arguments(rng, name, len(axes), is_complex)
    keywords |= {"axis": axes[0]} if name.endswith("1d") else {"axes": axes}
    keywords |= {"mode": rng.choice(MODES), "cval": rng.choice([0, 1, -3.5, 300])}
    if "axes" in keywords and "footprint" not in keywords and rng.random() < 0.3:
        keywords["mode"] = list(rng.choice(MODES, len(axes)))
    if not is_complex and rng.random() < 0.3:
        keywords["output"] = np.dtype(rng.choice(DTYPES[1:-2]))
    if np.uint64 in (x.dtype, keywords.get("output")) and name not in LINEAR[:4]:
        # Negative numbers would wrap around to over 2^53, where SciPy rounds.
        x, keywords["cval"] = np.abs(x), abs(keywords["cval"])
    if x.dtype == bool:  # SciPy stores bytes other than 0 and 1 in a bool array, and reads them.
        keywords["cval"] = rng.integers(2)
        if name.startswith("gaussian"):
            keywords["order"] = 0
    return x, keywords


def assert_like_scipy(got, want, x, exact=False):
    assert (got.dtype, got.shape, got.flags.c_contiguous) == (want.dtype, want.shape, True)
    if want.dtype.kind in "fc" and not exact:
        scale = max(np.abs(want).max(), np.abs(x).max())
        np.testing.assert_allclose(got, want, rtol=0, atol=20 * np.finfo(want.dtype).eps * scale)
    else:
        np.testing.assert_array_equal(got, want)


def check(name, seed, call):
    x, keywords = draw(name, seed)
    if name.startswith("uniform") and np.dtype(keywords.get("output", "f")).kind in "iu":
        x = np.round(x) if x.dtype.kind == "f" else x  # SciPy's running sum drifts otherwise.
    want = getattr(scipy.ndimage, name)(x, **keywords)
    try:
        assert_like_scipy(call(getattr(gpud.ndimage, name), x, keywords), want, x, name in EXTREMES)
    except AssertionError as error:
        error.add_note(f"seed {seed}: {x.dtype} {x.shape} {keywords}")
        raise


@pytest.mark.parametrize("name", LINEAR + EXTREMES)
def test_on_this_cpu(name):
    for seed in range(300):
        check(name, seed, lambda f, x, keywords: f(x, **keywords))


@pytest.mark.parametrize("name", LINEAR + EXTREMES)
def test_in_a_function_with_no_cut(name):
    def call(f, x, keywords):
        return gpud.function(f, strict=True)(x, **keywords)

    for seed in range(1000, 1040):
        check(name, seed, call)


def test_on_the_simulated_gpu(simgpu):
    with gpud.serve(cuda_driver=simgpu):
        for name in LINEAR + EXTREMES:
            for seed in range(2000, 2012):
                check(name, seed, lambda f, x, keywords: f(x, **keywords, on="gpu"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("order", [0, 1])
def test_nan_and_infinities_spread_as_in_scipy(dtype, order):
    x = values(np.random.default_rng(0), (20, 30, 40), dtype)
    x[3, 4, 5], x[15, 20, 30], x[15, 22, 39] = np.nan, np.inf, -np.inf
    got, want = (module.gaussian_filter(x, 1, order) for module in (gpud.ndimage, scipy.ndimage))
    np.testing.assert_allclose(got, want, atol=1e-4)


@pytest.mark.parametrize("name", ["gaussian_filter", "uniform_filter", "maximum_filter"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_output_may_be_the_input(name, order):
    x = np.array(values(np.random.default_rng(0), (20, 30, 40), "i2"), order=order)
    want = getattr(scipy.ndimage, name)(x, 2)
    assert getattr(gpud.ndimage, name)(x, 2, output=x) is x
    np.testing.assert_array_equal(x, want)


@pytest.mark.parametrize("output", [None, "f8", "input", "array"])
def test_a_large_volume_in_fortran_order(output):
    x = np.asfortranarray(values(np.random.default_rng(0), (60, 70, 80), "f4"))
    want = scipy.ndimage.gaussian_filter(x, [1, 2, 0.5], output="f8" if output == "f8" else None)
    target = {"input": x, "array": np.empty(x.shape, x.dtype)}.get(output, output)
    got = gpud.ndimage.gaussian_filter(x, [1, 2, 0.5], output=target)
    assert got is target or not isinstance(target, np.ndarray)
    assert got.flags.c_contiguous or output == "input"
    assert_like_scipy(np.ascontiguousarray(got), want, x)


def test_weights_footprints_and_sigmas_may_be_a_functions_arguments_or_values():
    def body(nd, x, weights, footprint, sigma):
        x = nd.correlate1d(nd.convolve1d(x, weights), weights * 2, axis=0)
        x = nd.minimum_filter(nd.maximum_filter(x, footprint=footprint), footprint=~footprint)
        return nd.gaussian_filter(x, sigma)

    x = values(np.random.default_rng(0), (20, 30), "f8")
    arguments = (x, np.array([0.5, -0.25, 0.125]), np.eye(3, dtype=bool), np.array([1.0, 2.0]))
    got = gpud.function(body, strict=True)(gpud.ndimage, *arguments)
    assert_like_scipy(got, body(scipy.ndimage, *arguments), x)


@pytest.mark.parametrize("name", ["gaussian_filter", "uniform_filter", "minimum_filter"])
@pytest.mark.parametrize("x", [3.0, [], [[], []], [1, 5, 2], [[True, False]], np.ones((2,) * 9)])
def test_scalars_lists_empty_arrays_and_many_axes(name, x):
    got, want = (getattr(module, name)(x, 2) for module in (gpud.ndimage, scipy.ndimage))
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_allclose(got, want)


@pytest.mark.parametrize(
    ("name", "arguments", "keywords"),
    [
        ("gaussian_filter", ([1, 2, 3],), {}),
        ("gaussian_filter", (1,), {"mode": "edge"}),
        ("gaussian_filter", (1,), {"output": np.float16}),
        ("gaussian_filter", (1,), {"output": np.zeros(3)}),
        ("gaussian_filter", (1,), {"output": np.broadcast_to(0.0, (4, 5))}),
        ("gaussian_filter", (1,), {"cval": 1j}),
        ("gaussian_filter1d", (1,), {"axis": 2}),
        ("gaussian_filter1d", (1,), {"radius": 1.5}),
        ("gaussian_filter1d", (0.0,), {}),
        ("correlate1d", ([],), {}),
        ("convolve1d", ([1, 2],), {"origin": 1}),
        ("uniform_filter1d", (0,), {}),
        ("uniform_filter1d", (2.5,), {}),
        ("minimum_filter", (), {}),
        ("minimum_filter", (), {"footprint": np.zeros((2, 2))}),
        ("minimum_filter", (), {"footprint": [1, 0, 1]}),
    ],
)
def test_a_bad_argument_raises_what_scipy_raises(name, arguments, keywords):
    with pytest.raises(Exception) as theirs:
        getattr(scipy.ndimage, name)(np.ones((4, 5)), *arguments, **keywords)
    with pytest.raises(theirs.type):
        getattr(gpud.ndimage, name)(np.ones((4, 5)), *arguments, **keywords)


def test_what_gpud_lacks_is_named():
    with pytest.raises(NotImplementedError, match="a size of 33554432"):
        gpud.ndimage.uniform_filter1d([1.0], 1 << 25)
    with pytest.raises(NotImplementedError, match="a footprint of shape"):
        gpud.ndimage.minimum_filter(np.ones((2,) * 8), footprint=np.arange(256).reshape((2,) * 8))
