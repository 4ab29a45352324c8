"""gpud.finufft, with the direct sum as the reference. tests/frameworks compares it with FINUFFT."""

import pickle
import warnings

import gpud
import numpy as np
import pytest
from gpud import finufft
from support import fourier_cases
from support.programs import BUILD, ROOT

RNG = np.random.default_rng(0)
X, Y = RNG.uniform(-np.pi, np.pi, (2, 50))
C = fourier_cases.values(RNG, (50,), "c16")


def test_random_transforms_match_the_direct_sum():
    fourier_cases.check_finufft(fourier_cases.DirectSum, "local", range(90))


def test_random_transforms_match_the_direct_sum_on_the_gpu(script, gpu_daemon):
    code = """
    from support import fourier_cases
    fourier_cases.check_finufft(fourier_cases.DirectSum, "gpu", range(900, 909))
    assert gpud.last_call().device == "gpu"
    """
    script(code, PYTHONPATH=f"{BUILD / 'python'}:{ROOT / 'tests'}")


def test_a_plan_uploads_and_sorts_its_points_once(script, gpu_daemon):
    code = f"""
    import json, pathlib

    def work():
        counters = json.loads(pathlib.Path({str(gpu_daemon.stats_path)!r}).read_text())
        return np.array([counters["upload_bytes"], counters["launches"]])

    plan = gpud.finufft.Plan(2, (16, 16), eps=1e-3, on="gpu")
    plan.setpts(*np.random.default_rng(0).uniform(-3, 3, (2, 2000)))
    modes = np.ones((16, 16), complex)
    first = plan.execute(modes)
    before = work()
    assert np.array_equal(plan.execute(modes), first)
    uploaded, launches = work() - before
    assert uploaded < 2 * modes.nbytes and launches <= 4, (uploaded, launches)
    """
    script(code)


def test_a_plan_keeps_its_own_points_until_it_gets_others():
    x = X.copy()
    plan = finufft.Plan(1, 16)
    plan.setpts(x)
    x[:] = Y
    assert np.array_equal(plan.execute(C), finufft.nufft1d1(X, C, 16))
    plan.setpts(x[:20])
    assert np.array_equal(plan.execute(C[:20]), finufft.nufft1d1(Y[:20], C[:20], 16))


def test_plans_and_functions_are_recorded_with_no_cut():
    plan = finufft.Plan(2, (8, 9), modeord=1)
    plan.setpts(X, Y)

    def round_trip(x, y, c):
        return plan.execute_adjoint(plan.execute(finufft.nufft2d1(x, y, 2 * c, (8, 9), modeord=1)))

    recorded = gpud.function(round_trip, strict=True)
    assert len(recorded.explain(X, Y, C).requests) == 1
    assert np.array_equal(recorded(X, Y, C), round_trip(X, Y, C))


def test_out_may_be_the_input_or_have_an_axis_of_one():
    wanted = finufft.nufft1d1(X, C, 50)
    data = C.copy()
    assert np.array_equal(finufft.nufft1d1(X, data, out=data), wanted)
    assert np.array_equal(finufft.nufft1d1(X, C, out=np.empty((1, 50), complex))[0], wanted)


def test_there_may_be_no_points_or_no_modes():
    assert np.array_equal(finufft.nufft1d1(X[:0], C[:0], 4), np.zeros(4))
    assert finufft.nufft1d2(X[:0], C).shape == (0,)
    assert np.array_equal(finufft.nufft1d3(X[:0], C[:0], Y), np.zeros(50))
    assert finufft.nufft1d1(X, C, 0).shape == (0,)
    assert np.array_equal(finufft.nufft1d2(X, C[:0]), np.zeros(50))


def test_tuning_options_change_nothing():
    options = {"nthreads": 3, "upsampfac": 1.25, "fftw": 0, "spread_sort": 1, "debug": 2}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert np.array_equal(finufft.nufft1d1(X, C, 9, **options), finufft.nufft1d1(X, C, 9))


def test_a_tolerance_that_is_too_small_can_be_allowed():
    best = finufft.nufft1d1(X, C, 9, eps=0, allow_tol_too_small=1)
    np.testing.assert_allclose(best, np.exp(1j * np.outer(range(-4, 5), X)) @ C, 1e-13)


def test_spreadinterponly_is_refused_by_name():
    with pytest.raises(RuntimeError, match="spreadinterponly"):
        finufft.Plan(1, 32, spreadinterponly=1, upsampfac=2)


@pytest.mark.parametrize(("kind", "message", "mistake"), fourier_cases.FINUFFT_MISTAKES)
def test_mistakes_are_named(kind, message, mistake):
    if issubclass(kind, Warning):
        with pytest.warns(kind, match=message) as caught:
            mistake(finufft)
        assert caught[0].filename == fourier_cases.__file__
    else:
        with pytest.raises(kind, match=message):
            mistake(finufft)


def test_a_plan_without_points_says_so():
    with pytest.raises(RuntimeError, match="call setpts"):
        finufft.Plan(1, 8).execute(C)


def test_a_plan_describes_itself_and_pickles_under_its_public_name():
    plan = finufft.Plan(1, (4, 6), n_trans=2)
    assert repr(plan) == "<gpud.finufft.Plan of type 1, (4, 6) modes, complex128, n_trans=2>"
    assert b"finufft._plan" not in pickle.dumps(plan)
    assert repr(pickle.loads(pickle.dumps(plan))) == repr(plan)
