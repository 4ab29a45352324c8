"""gpud.mri, against dense matrices and conjugate gradients in NumPy."""

import io
import os
import pickle
import pty
import sys

import gpud
import numpy as np
import pytest
from gpud.mri import Sense, density_compensation

METHODS = ["toeplitz", "transforms"]
SHAPES = [(12, 9), (6, 5, 7)]


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(size=(*shape, 2)).view(complex)[..., 0]


def scan(shape, coils=3, count=400):
    """Points, maps and weights."""
    rng = np.random.default_rng(len(shape))
    points = rng.uniform(-np.pi, np.pi, (count, len(shape)))
    return points, noise(1, coils, *shape), rng.uniform(0.5, 1.5, count) / count


def matrix(points, maps):
    """A, as [coils * samples, pixels]."""
    shape = np.array(maps.shape[1:])
    frequencies = np.indices(shape).reshape(len(shape), -1) - shape[:, None] // 2
    waves = np.exp(-1j * points @ frequencies)
    return (maps.reshape(len(maps), 1, -1) * waves).reshape(-1, shape.prod())


def error(got, want):
    return np.linalg.norm(np.ravel(got) - np.ravel(want)) / np.linalg.norm(want)


def conjugate_gradients(system, goal, iterations):
    x, residual, direction, history = 0 * goal, goal, goal, []
    for _ in range(iterations):
        energy = np.vdot(residual, residual).real
        step = energy / np.vdot(direction, system @ direction).real
        x, residual = x + step * direction, residual - step * system @ direction
        direction = residual + np.vdot(residual, residual).real / energy * direction
        history.append(np.linalg.norm(residual) / np.linalg.norm(goal))
    return x, history


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", SHAPES)
def test_each_method_is_its_formula(shape, method):
    points, maps, weights = scan(shape)
    sense = Sense(points, maps, weights, tol=1e-10, method=method)
    a, w, x, y = matrix(points, maps), np.tile(weights, 3), noise(2, *shape), noise(3, 3, 400)
    assert error(sense.forward(x), a @ x.ravel()) < 1e-10
    assert error(sense.forward(x), gpud.nufft(maps * x, points, tol=1e-10)) < 1e-14
    assert error(sense.adjoint(y), a.conj().T @ y.ravel()) < 1e-10
    system = a.conj().T @ (w[:, None] * a)
    assert error(sense.normal(x), system @ x.ravel()) < 2e-10

    damped = system + 0.3 * np.eye(x.size)
    want, history = conjugate_gradients(damped, a.conj().T @ (w * y.ravel()), 7)
    image, residuals = sense.solve(y, iterations=7, damping=0.3, return_residuals=True)
    assert image.shape == shape and error(image, want) < 1e-8 and error(residuals, history) < 1e-8


@pytest.mark.parametrize(("dtype", "tol"), [("c8", 1e-3), ("c8", 1e-5), ("c16", 1e-11)])
@pytest.mark.parametrize("shape", [(70, 101), (20, 33, 26)])
def test_adjointness_and_that_toeplitz_equals_two_transforms(shape, dtype, tol):
    points, maps, weights = scan(shape, coils=10, count=9000)
    sense = Sense(points, maps.astype(dtype), weights, tol, method="toeplitz")
    x, other, y = noise(2, *shape), noise(3, *shape), noise(4, 10, 9000)
    rounding = 20 * np.finfo(dtype).eps
    for apply, apply_adjoint, z in (sense.forward, sense.adjoint, y), (*[sense.normal] * 2, other):
        gap = np.vdot(z, apply(x)) - np.vdot(apply_adjoint(z), x)
        assert abs(gap) < rounding * np.linalg.norm(z) * np.linalg.norm(apply(x))
    assert error(sense.normal(x), sense.adjoint(weights * sense.forward(x))) < 2 * tol


def test_a_batch_is_solved_image_by_image():
    sense = Sense(*scan((12, 9)))
    y = noise(2, 2, 2, 3, 400) * np.reshape([1, 1e-100, 0, 1e100], (2, 2, 1, 1))
    images, residuals = sense.solve(y, 50, rtol=1e-3, return_residuals=True)
    assert images.shape == (2, 2, 12, 9) and residuals.shape == (2, 2, 50)
    for index in (0, 0), (0, 1), (1, 1):
        steps = 1 + np.count_nonzero(residuals[index] > 1e-3)
        assert 3 < steps < 50 and np.array_equal(images[index], sense.solve(y[index], steps))
    assert not images[1, 0].any() and not residuals[1, 0].any()
    assert sense.forward(images).shape == y.shape and sense.normal(images[:0]).shape == (
        0,
        2,
        12,
        9,
    )


@pytest.mark.parametrize("method", METHODS)
def test_iterations_after_convergence_do_not_spoil_an_undetermined_image(method):
    points, maps, _ = scan((12, 9), coils=1, count=12)
    y = noise(2, 1, 12)
    image = Sense(points, maps.astype("c8"), tol=1e-7, method=method).solve(y, 500)
    assert error(image, np.linalg.pinv(matrix(points, maps)) @ y.ravel()) < 1e-3


@pytest.mark.parametrize(("tol", "is_weighted"), [(1e-2, False), (1e-2, True), (1e-3, True)])
def test_the_convolutions_error_does_not_make_a_long_solve_diverge(tol, is_weighted):
    """A radial scan leaves the corners of k-space empty, where that error can be negative."""
    y, x = np.mgrid[-1:1:32j, -1:1:32j]
    disc, maps = x**2 + y**2 < 0.6, np.complex64([1 / (x + 1j * y - 2 * 1j**c) for c in range(4)])
    places = np.outer(np.exp(1j * np.pi * np.arange(50) / 50), np.linspace(-np.pi, np.pi, 64))
    points = np.stack([places.imag, places.real], -1).reshape(-1, 2)
    weights = density_compensation(points, disc.shape) if is_weighted else None
    samples = Sense(points, maps).forward(disc)
    sense = Sense(points, maps, weights, tol, method="toeplitz")
    images, residuals = sense.solve([samples, 0 * samples], 300, return_residuals=True)
    assert error(images[0], disc) < 0.1 and residuals[0, -1] < tol and not images[1].any()


def test_a_dim_region_is_solved_though_its_curvature_is_below_tol():
    points, maps, weights = scan((12, 9))
    maps[:, 6:] /= 100
    x = noise(2, 12, 9)
    sense = Sense(points, maps, weights, 1e-3, method="toeplitz")
    assert error(sense.solve(sense.forward(x), 300), x) < 1e-2


def test_a_gpu_starts_again_with_nuffts_as_the_cpu_does(gpu_daemon, script):
    script("""
        rng = np.random.default_rng(0)
        points, maps = rng.normal(0, 0.2, (40, 2)), np.ones((1, 4, 4))
        both = [gpud.mri.Sense(points, maps, tol=0.1, method=m) for m in ("toeplitz", "transforms")]
        for on in "local", "gpu":
            y = both[0].forward(maps[0], on=on)
            assert np.array_equal(*(sense.solve(y, 15, on=on) for sense in both))
    """)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("of_maps", "of_samples"), [(-40, -40), (-40, 0), (40, 40), (0, -90)])
def test_the_units_of_maps_and_samples_do_not_matter(method, of_maps, of_samples):
    points, maps, weights = scan((12, 9))
    maps, y = maps.astype("c8"), noise(2, 3, 400).astype("c8")
    want = Sense(points, maps, weights, method=method).solve(y, 5)
    got = Sense(points, maps * 2.0**of_maps, weights, method=method).solve(y * 2.0**of_samples, 5)
    assert error(got * 2.0 ** (of_maps - of_samples), want) < 1e-5


def test_a_sample_that_is_not_finite_shows_in_the_image():
    for bad in np.nan, np.inf:
        y = noise(2, 3, 400)
        y[1, 7] = bad
        assert np.isnan(Sense(*scan((12, 9))).solve(y)).all()


def test_arrays_of_any_kind_are_cast_to_the_precision_of_the_maps_and_copied():
    points, maps, weights = scan((12, 9))
    x, maps = np.arange(108).reshape(12, 9), maps.astype(">c8", order="F")
    sense = Sense(points.tolist(), maps, weights.astype(">f8"), np.float32(1e-5))
    want = Sense(points, maps.astype("c16"), weights).normal(x.astype("c16"))
    maps[:] = 0
    assert sense.normal(x).dtype == "c8" and error(sense.normal(x.tolist()), want) < 1e-4
    assert sense.solve(sense.forward(x)[:, ::-1], np.int8(2)).shape == sense.shape == (12, 9)
    assert Sense(points, np.ones((1, 12, 9), int)).maps.dtype == "c16"
    assert Sense(sense.points, sense.maps).maps is sense.maps


def test_bad_arguments_are_refused_with_the_value_and_the_rule():
    points, maps, weights = scan((12, 9))
    sense, y = Sense(points, maps), noise(2, 3, 400)
    for message, call in {
        r"maps has shape \(12, 9\); it must be \[coils": lambda: Sense(points, maps[0]),
        r"points has shape \(20, 20, 2\)": lambda: Sense(points.reshape(20, 20, 2), maps),
        "its last axis must be 2 long": lambda: Sense(points[:, :1], maps),
        "points is complex128; it must be real": lambda: Sense(points + 0j, maps),
        "each of the 400 points": lambda: Sense(points, maps, weights[1:]),
        "a weight is -1.0": lambda: Sense(points, maps, -np.ones(400)),
        "a weight is nan": lambda: Sense(points, maps, weights * np.nan),
        "tol is 0": lambda: Sense(points, maps, tol=0),
        "auto, toeplitz or transforms": lambda: Sense(points, maps, method="fast"),
        r"must be an image's, \[12, 9\]": lambda: sense.forward(maps[0].T),
        r"the coils and the points, \[3, 400\]": lambda: sense.solve(y[1:], progress=True),
        r"y has shape \(400,\).* \(3, 400\)$": lambda: sense.adjoint(y[0]),
        r"for one coil pass y\[None\]": lambda: Sense(points, maps[:1]).solve(y[0]),
        "iterations is -1": lambda: sense.solve(y, -1, progress=True),
        r"it must be \[samples, 3\]": lambda: density_compensation(points, (4, 4, 4)),
        "shape is 16; it must be a tuple": lambda: density_compensation(points, 16),
        "shape is": lambda: density_compensation(points, (0, 4)),
    }.items():
        with pytest.raises(gpud.InvalidError, match=message):
            call()


def test_register_backend_names_the_package_that_it_needs(script):
    script("""
import sys, gpud.mri
sys.modules["mrinufft"] = None
assert "pip install mri-nufft" in refusal(ModuleNotFoundError, gpud.mri.register_backend)
""")


def test_it_pickles():
    sense = Sense(*scan((12, 9)), tol=1e-3, method="transforms")
    copy, y = pickle.loads(pickle.dumps(sense)), noise(2, 3, 400)
    assert np.array_equal(copy.solve(y), sense.solve(y)) and not copy.maps.flags.writeable
    assert repr(copy) == "<gpud.mri.Sense of complex128 (12, 9) images, 3 coils and 400 points>"


def test_a_whole_reconstruction_is_one_request_in_a_function():
    def reconstruct(points, maps, y):
        weights = density_compensation(points, (12, 9), 3)
        sense = Sense(points, maps / np.linalg.norm(maps, axis=0), weights)
        x = sense.solve(y, 4, progress=True)
        return abs(x + sense.adjoint(sense.forward(sense.normal(x))))

    arguments = *scan((12, 9))[:2], noise(2, 3, 400).astype("c8")
    recorded = gpud.function(reconstruct, strict=True)
    assert error(recorded(*arguments), reconstruct(*arguments)) < 1e-10
    assert len(recorded.explain(*arguments).requests) == 1


def test_progress_shows_only_on_a_terminal_and_changes_nothing(monkeypatch):
    sense, y = Sense(*scan((12, 9))), noise(2, 2, 3, 400)
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    quiet, residuals = sense.solve(y, 6, return_residuals=True)
    assert not sys.stderr.getvalue()
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stream, open(screen, "rb", 0) as shown:
        monkeypatch.setattr(sys, "stderr", stream)
        assert np.array_equal(sense.solve(y, 6), quiet)
        os.write(terminal, b"$")
        text = b""
        while not text.endswith(b"$"):
            text += shown.read(4096)
    assert f"image 2 of 2, iteration 6 of 6, residual {residuals[1, -1]:.2e}" in text.decode()


@pytest.mark.parametrize("on", ["local", "daemon"])
def test_progress_shows_before_the_solver_ends(script, start_daemon, on):
    """The solver would need hours, so only the line of an early iteration can end it."""
    start_daemon()
    script(f"""
        import _thread, signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        class Screen:
            def write(self, text):
                if "iteration" in text and not self.__dict__:
                    self.text = text
                    _thread.interrupt_main()
            def flush(self):
                pass
        rng = np.random.default_rng(0)
        points = rng.normal(0, 0.3, (5000, 2))
        sense = gpud.mri.Sense(points, np.ones((1, 64, 64)), method="transforms", tol=1e-12)
        sys.stderr = Screen()
        y = rng.normal(size=(5, 1, 5000))
        refusal(KeyboardInterrupt, sense.solve, y, 10**6, on={on!r}, progress=True)
        assert "image 1 of 5" in sys.stderr.text
    """)


@pytest.mark.parametrize("shape", [(16, 20), (8, 6, 10)])
def test_density_compensation_shares_a_full_grid_evenly(shape):
    points = 2 * np.pi * np.indices(shape).reshape(len(shape), -1).T / shape
    weights = density_compensation(points, shape)
    assert np.allclose(weights * len(points), 1, atol=0.025)


def test_density_compensation_makes_gridding_a_radial_scan_give_the_image():
    angles, radii = np.arange(64) * np.pi / 64, np.linspace(-np.pi, np.pi, 64, endpoint=False)
    places = np.outer(np.exp(1j * angles), radii).ravel()
    points = np.stack([places.real, places.imag], 1).astype("f4")
    weights = density_compensation(points, (32, 32))
    assert weights.dtype == "f4" and weights.shape == (4096,)
    inner = (abs(places) > 0.5) & (abs(places) < 2.5)
    assert np.allclose(weights[inner], abs(places[inner]) / (8 * 64 * 16), rtol=0.03)
    steps = np.linspace(-1, 1, 32)
    image = np.exp(-8 * (steps**2 + steps[:, None] ** 2) ** 2)
    assert error(Sense(points, np.ones((1, 32, 32), "c8"), weights).normal(image), image) < 0.03


@pytest.mark.parametrize("method", METHODS)
def test_a_gpu_solve_moves_little_and_a_second_process_finds_its_plans(gpu_daemon, script, method):
    def solve():
        """The bytes that a new process moves, over those of its arrays; and the plans it builds."""
        before = gpu_daemon.metrics()
        code = f"""
            rng = np.random.default_rng(0)
            points, weights = rng.uniform(-3, 3, (1500, 2)).astype("f4"), rng.random(1500, "f4")
            maps, y = (rng.random((4, *n), "f4").astype("c8") for n in [(16, 16), (1500,)])
            sense = gpud.mri.Sense(points, maps, weights, 1e-3, method={method!r})
            x = sense.solve(y, iterations=20, on="gpu")
            assert np.linalg.norm(x - sense.solve(y, 20, on="local")) < 0.02 * np.linalg.norm(x)
            print(sum(array.nbytes for array in (points, weights, maps, y, x)))
        """
        needed, after = int(script(code).stdout), gpu_daemon.metrics()
        grown = {name: after[name] - before.get(name, 0) for name in after}
        moved = sum(grown[name] for name in grown if "copied_bytes_total" in name)
        built = sum(grown[name] for name in grown if "cache_misses" in name and "plans" in name)
        return moved / needed, built

    (first, built), (second, built_again) = solve(), solve()
    assert 0.5 < second <= first < 1.5
    assert built > 0 and built_again == 0
