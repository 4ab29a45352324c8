"""Seeded comparisons of gpud's FFTs and of gpud.finufft with other code, on any device."""

import gpud
import numpy as np
from gpud import finufft

DTYPES = ("f4", "f8", "c8", "c16", "f2", "i2", "u1", "?")


def values(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "biu":
        return rng.integers(0, 100, shape).astype(dtype)
    real, imaginary = rng.standard_normal((2, *shape))
    return (real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def assert_close(got, wanted, tolerance, context):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), context
    error = np.linalg.norm((got.astype(complex) - wanted).ravel())
    assert error <= tolerance * np.linalg.norm(wanted.astype(complex).ravel()), (context, error)


def assert_same_transform(got, wanted, x, context):
    # NumPy scales float16 by a float16.
    eps = np.finfo(x.dtype if x.dtype == np.float16 else wanted.dtype).eps
    assert_close(got, wanted, 16 * float(eps), context)


def random_call(rng, name):
    """An input and keywords that numpy.fft and scipy.fft both take for the function."""
    shape = tuple(rng.integers(2, 12, rng.integers(2, 5)))
    takes_complex = not name.startswith(("rfft", "ihfft"))
    x = values(rng, shape, rng.choice([d for d in DTYPES if takes_complex or d[0] != "c"]))
    x = x.transpose(rng.permutation(x.ndim)) if rng.random() < 0.3 else x
    axes = [int(axis - x.ndim * rng.integers(2)) for axis in rng.permutation(x.ndim)]
    axes = axes[: rng.integers(1, x.ndim + 1)]
    lengths = rng.integers(1, 14, len(axes)).tolist()
    if name.endswith("t"):
        keywords = [{}, {"axis": axes[0]}, {"axis": axes[0], "n": lengths[0]}]
    else:
        keywords = [{}, {"axes": axes}, {"axes": axes, "s": lengths}]
        keywords += [{"axes": axes, "s": [-1, *lengths[1:]]}]
    norm = [None, "backward", "ortho", "forward"][rng.integers(4)]
    return x, {**keywords[rng.integers(len(keywords))], "norm": norm}


def check_fftn(peer, on, seeds):
    """`peer` is numpy.fft or scipy.fft."""
    for seed in seeds:
        name = ("fftn", "ifftn", "rfftn", "irfftn")[seed % 4]
        x, keywords = random_call(np.random.default_rng(seed), name)
        # SciPy widens float16 at once, and NumPy does not.
        wanted = getattr(peer, name)(x.astype("f4") if x.dtype == "f2" else x, **keywords)
        got = getattr(gpud, name)(x, **keywords, on=on)
        assert_close(got, wanted, 16 * np.finfo(wanted.dtype).eps, (seed, name, keywords))


def check_numpy_fft_in_functions(on, seeds):
    names = [name for name in np.fft.__all__ if name.rstrip("2n").endswith("fft")]
    assert len(names) == 14
    for seed in seeds:
        transform = getattr(np.fft, names[seed % len(names)])
        x, keywords = random_call(np.random.default_rng(seed), transform.__name__)
        got = gpud.function(transform, on=on, strict=True)(x, **keywords)
        assert_same_transform(got, transform(x, **keywords), x, (seed, transform, keywords))


class DirectSum:
    """FINUFFT's Plan, by its definition."""

    def __init__(self, nufft_type, n_modes, n_trans, eps, isign, dtype, modeord):
        self.type, self.sign, self.dtype = nufft_type, 1 if isign >= 0 else -1, dtype
        self.dim = n_modes if nufft_type == 3 else len(n_modes)
        if nufft_type != 3:
            axes = [np.arange(n) - n // 2 for n in n_modes]
            axes = [np.roll(k, k[0]) for k in axes] if modeord else axes
            self.frequencies = np.stack(np.meshgrid(*axes, indexing="ij"), -1)

    def setpts(self, *coordinates):
        points = np.stack(coordinates[: self.dim]).astype(float)
        if self.type == 3:
            self.frequencies = np.stack(coordinates[3 : 3 + self.dim], -1).astype(float)
        self.phases = np.exp(self.sign * 1j * (self.frequencies @ points))

    def _apply(self, phases, data, is_from_points):
        if is_from_points:
            return np.tensordot(data, phases, (-1, -1)).astype(self.dtype)
        return np.tensordot(data, phases, phases.ndim - 1).astype(self.dtype)

    def execute(self, data):
        return self._apply(self.phases, data, self.type != 2)

    def execute_adjoint(self, data):
        return self._apply(self.phases.conj(), data, self.type == 2)


def check_finufft(peer_plan, on, seeds):
    """Any 9 consecutive seeds have every type in every dimension."""
    for seed in seeds:
        rng = np.random.default_rng(seed)
        nufft_type, dim = 1 + seed % 3, 1 + seed // 3 % 3
        dtype, eps = [("c8", 1e-4), ("c16", 1e-10)][rng.integers(2)]
        n_modes = tuple(rng.integers(3, (200, 30, 12)[dim - 1], dim).tolist())
        batch = [(), (1,), (3,)][rng.integers(3)]
        isign, modeord = int(rng.integers(-1, 2)), int(rng.integers(2))
        real, count = np.finfo(dtype).dtype, int(rng.integers(100, 400))
        sources = list(rng.uniform(-2 * np.pi, 2 * np.pi, (dim, count)).astype(real))
        targets = list(rng.uniform(-3, 5, (dim, 150)).astype(real)) if nufft_type == 3 else []
        size = dim if nufft_type == 3 else n_modes
        arguments = (nufft_type, size, *(batch or [1]), eps, isign, dtype)
        plan = finufft.Plan(*arguments, modeord=modeord, on=on)
        peer = peer_plan(*arguments, modeord=modeord)
        for each in plan, peer:
            each.setpts(*sources, *[None] * (3 - dim), *targets)

        data = values(rng, (*batch, *(n_modes if nufft_type == 2 else [count])), dtype)
        wanted = peer.execute(data)
        back = peer.execute_adjoint(wanted)
        function = getattr(finufft, f"nufft{dim}d{nufft_type}")
        options = {"eps": eps, "isign": isign, "modeord": modeord, "on": on}
        given = (*sources, data, *targets)
        results = [plan.execute(data), np.zeros_like(wanted), np.zeros_like(wanted)]
        assert plan.execute(data, out=results[1]) is results[1]
        assert function(*given, out=results[2], **options) is results[2]
        results.append(function(*given, *[n_modes] * (nufft_type == 1), **options))
        for result in results:
            assert_close(result, wanted, 5 * eps, seed)
        assert_close(plan.execute_adjoint(wanted), back, 5 * eps, seed)


_X, _C, _F = np.zeros(3), np.zeros(3, complex), np.zeros((4, 4), complex)

# The class that FINUFFT raises or warns with, a part of gpud's message, and a call of the module.
FINUFFT_MISTAKES = [
    (RuntimeError, "nufft_type is 4", lambda m: m.Plan(4, 8)),
    (RuntimeError, "dtype is float32", lambda m: m.Plan(1, 8, dtype="f4")),
    (RuntimeError, "n_modes is", lambda m: m.Plan(1, (2, 2, 2, 2))),
    (RuntimeError, "n_modes_or_dim is 4", lambda m: m.Plan(3, 4)),
    (RuntimeError, "n_trans is 0", lambda m: m.Plan(1, 8, 0)),
    (RuntimeError, "too small", lambda m: m.Plan(1, 8, eps=1e-9, dtype="c8")),
    (RuntimeError, "upsampfac is 0.5", lambda m: m.Plan(1, 8, upsampfac=0.5)),
    (RuntimeError, "y is missing", lambda m: m.Plan(1, (8, 8)).setpts(_X)),
    (RuntimeError, "s has shape", lambda m: m.nufft1d3(_X, _C, _X[None])),
    (RuntimeError, "y has 2 values", lambda m: m.nufft2d2(_X, _X[:2], _F)),
    (RuntimeError, "x has dtype int", lambda m: m.nufft1d2(_X.astype(int), _C)),
    (RuntimeError, "needs n_modes or out", lambda m: m.nufft1d1(_X, _C)),
    (RuntimeError, "tuple of 1", lambda m: m.nufft1d1(_X, _C, (4, 4))),
    (RuntimeError, "n_modes is 2.5", lambda m: m.nufft1d1(_X, _C, 2.5)),
    (RuntimeError, "data has shape", lambda m: m.nufft1d1(_X, _C[:2], 4)),
    (RuntimeError, "f has shape", lambda m: m.nufft1d2(_X, _F[None])),
    (RuntimeError, "out has shape", lambda m: m.nufft2d1(_X, _X, _C, 5, _F)),
    (TypeError, "data has dtype float64", lambda m: m.nufft1d1(_X, _X, 4)),
    (TypeError, "y has dtype float32", lambda m: m.nufft2d2(_X, _X.astype("f4"), _F)),
    (TypeError, "out has dtype", lambda m: m.nufft1d2(_X, _C, _C.astype("c8"))),
    (TypeError, "in C order", lambda m: m.nufft2d1(_X, _X, _C, out=_F.T)),
    (TypeError, "fftw_lock_fun", lambda m: m.Plan(1, 8, fftw_lock_fun=0)),
    (UserWarning, "data is not in C order", lambda m: m.nufft2d2(_X, _X, _F.T)),
    (DeprecationWarning, "spread_kerpad", lambda m: m.Plan(1, 8, spread_kerpad=0)),
    (Warning, "no option 'colour'", lambda m: m.Plan(1, 8, colour=1)),
]
