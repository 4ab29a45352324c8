"""gpud.fftn and its relatives, and numpy.fft inside gpud.function. NumPy is the reference."""

import gpud
import numpy as np
import pytest
from support import fourier_cases
from support.fourier_cases import assert_close, values
from support.programs import BUILD, ROOT

X = values(np.random.default_rng(0), (4, 5, 6), "f8")

strict = gpud.function(on="local", strict=True)


def test_random_calls_of_fftn():
    fourier_cases.check_fftn(np.fft, "local", range(400))


def test_random_calls_of_numpy_fft_are_recorded():
    fourier_cases.check_numpy_fft_in_functions("local", range(560))


def test_random_calls_on_the_gpu(script, gpu_daemon):
    code = """
    from support import fourier_cases
    fourier_cases.check_fftn(np.fft, "gpu", range(1000, 1024))
    fourier_cases.check_numpy_fft_in_functions("gpu", range(1000, 1028))
    assert gpud.last_call().device == "gpu"
    """
    script(code, PYTHONPATH=f"{BUILD / 'python'}:{ROOT / 'tests'}")


def test_ordinary_inputs_are_taken():
    wanted = np.fft.rfftn(X)
    frozen = X.copy()
    frozen.flags.writeable = False
    spaced = np.repeat(X, 2, axis=1)[:, ::2]
    for x in X.tolist(), X.astype(">f8"), X.astype(object), np.asfortranarray(X), frozen, spaced:
        assert_close(gpud.rfftn(x, overwrite_x=True, workers=-1), wanted, 1e-15, type(x))
    assert_close(gpud.fftn(X, np.int8(9), np.int64(-2)), np.fft.fft(X, 9, 1), 1e-15, "scalars")
    assert_close(gpud.fftn(X, np.array([3, 8])), np.fft.fft2(X, (3, 8)), 1e-15, "s alone")
    assert gpud.fftn(X, axes=()) is X
    assert gpud.rfftn(np.zeros((0, 6)), axes=1).shape == (0, 4)
    assert not gpud.fftn(np.zeros(0), 4).any()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"axes": 3}, "axes is 3"),
        ({"axes": (0, -3)}, "unique"),
        ({"axes": [0.5]}, "integers"),
        ({"s": (1, 2, 3, 4)}, "only 3 axes"),
        ({"s": (2, 2), "axes": 0}, "equally long"),
        ({"s": (0, 2)}, "at least 1"),
        ({"norm": "unit"}, "norm is 'unit'"),
        ({"workers": 0}, "workers is 0"),
        ({"axes": ()}, "no axes"),
    ],
)
def test_bad_arguments_are_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        gpud.rfftn(X, **keywords)


@pytest.mark.parametrize(("dtype", "double"), [("g", "float64"), ("G", "complex128")])
def test_long_double_is_refused_with_the_cast_that_works(dtype, double):
    with pytest.raises(gpud.InvalidError, match=rf"at most double precision.*np\.{double}"):
        gpud.fftn(np.ones(4, dtype))


def test_rfftn_refuses_complex_values():
    with pytest.raises(TypeError, match="must be real"):
        gpud.rfftn(X + 0j)


@pytest.mark.parametrize("length", [20, 21])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_nan_spoils_only_its_own_real_transform(length, axis):
    x = values(np.random.default_rng(1), (length, length), "f4")
    clean = gpud.rfftn(x, axes=axis)
    x[7, 7] = np.nan
    spoiled = gpud.rfftn(x, axes=axis)
    assert np.isnan(spoiled.take(7, 1 - axis)).all()
    assert np.array_equal(np.delete(spoiled, 7, 1 - axis), np.delete(clean, 7, 1 - axis))


def test_a_convolution_is_one_request():
    def convolve(image, kernel):
        spectrum = gpud.rfftn(image, (8, 9)) * np.fft.rfft2(kernel, (8, 9))
        return gpud.irfftn(spectrum, (8, 9))[..., 1:6, 1:7]

    arguments = (X.astype(np.int16), X[0, :3, :3])
    assert len(strict(convolve).explain(*arguments).requests) == 1
    assert_close(strict(convolve)(*arguments), convolve(*arguments), 1e-14, "convolution")


def test_a_chains_values_can_be_transformed():
    chain = gpud.Chain()
    spectrum = np.fft.rfft2(chain.gelu(X), (5, 8))
    assert_close(chain.run(spectrum), np.fft.rfft2(gpud.gelu(X), (5, 8)), 1e-15, "chain")


def test_out_is_updated_in_place():
    def transform(x):
        assert np.fft.fft(x, axis=1, out=x) is x

    x = X + 0j
    strict(transform)(x)
    assert_close(x, np.fft.fft(X, axis=1), 1e-15, "out")


def test_a_result_keeps_the_memory_order_that_numpy_gives_it():
    def write_through_reshape(x):
        spectrum = np.fft.rfft(x)
        spectrum.reshape(-1)[:] = 0  # Only in C order is this a view.
        return spectrum

    for x in X, X.T:
        assert_close(strict(write_through_reshape)(x), write_through_reshape(x), 1e-15, x.shape)


def test_unusual_calls_do_what_numpy_does():
    with pytest.warns(DeprecationWarning, match="without `axes`") as caught:
        got = strict(lambda x: np.fft.irfftn(x, (5, 11)))(X)
    assert caught[0].filename == __file__
    assert_close(got, np.fft.irfft2(X, (5, 11)), 1e-15, "s alone")
    twice = gpud.function(np.fft.fftn, on="local")(X, axes=(1, 1))
    assert_close(twice, np.fft.fftn(X, axes=(1, 1)), 1e-15, "an axis twice")
    for kind, keywords in (ValueError, {"n": 0}), (IndexError, {"axis": 3}):
        with pytest.raises(kind):
            strict(np.fft.fft)(X, **keywords)
