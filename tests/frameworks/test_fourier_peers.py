"""gpud.fftn beside scipy.fft, and gpud.finufft beside FINUFFT."""

import inspect
import sys

import finufft
import gpud
import numpy as np
import pytest
import scipy.fft
from support import fourier_cases
from support.programs import BUILD, ROOT, run_program


def parameters(function):
    found = inspect.signature(function).parameters
    return [(p.name, p.kind, p.default) for p in found.values() if p.name not in ("on", "timeout")]


def test_the_signatures_are_the_same():
    for name in "fftn", "ifftn", "rfftn", "irfftn":
        assert parameters(getattr(gpud, name)) == parameters(getattr(scipy.fft, name))
    assert sorted(gpud.finufft.__all__) == sorted(finufft.__all__)
    for name in finufft.__all__:
        assert parameters(getattr(gpud.finufft, name)) == parameters(getattr(finufft, name))
    for name in "setpts", "execute", "execute_adjoint":
        ours, theirs = (getattr(module.Plan, name) for module in (gpud.finufft, finufft))
        assert parameters(ours) == parameters(theirs)


def test_random_ffts_match_scipy():
    fourier_cases.check_fftn(scipy.fft, "local", range(2000, 2400))


def test_irfftn_of_one_frequency_matches_scipy():
    x = np.array([[1 + 2j], [3 - 1j]])
    fourier_cases.assert_close(gpud.irfftn(x), scipy.fft.irfftn(x), 1e-15, "one frequency")


def test_random_nuffts_match_finufft():
    fourier_cases.check_finufft(finufft.Plan, "local", range(2000, 2054))


def test_the_gpu_matches_both(gpu_daemon):
    code = """if True:
    import finufft, scipy.fft
    from support import fourier_cases
    fourier_cases.check_fftn(scipy.fft, "gpu", range(3000, 3016))
    fourier_cases.check_finufft(finufft.Plan, "gpu", range(3000, 3009))
    """
    path = f"{BUILD / 'python'}:{ROOT / 'tests'}"
    result = run_program(sys.executable, "-c", code, GPUD_SOCKET=gpu_daemon.socket, PYTHONPATH=path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(("kind", "message", "mistake"), fourier_cases.FINUFFT_MISTAKES)
def test_finufft_reports_mistakes_with_the_same_classes(kind, message, mistake):
    with (pytest.warns if issubclass(kind, Warning) else pytest.raises)(kind):
        mistake(finufft)
