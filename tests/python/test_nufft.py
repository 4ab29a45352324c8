"""Properties of the NUFFT that relate several calls."""

from textwrap import dedent

HELPERS = """
rng = np.random.default_rng(5)

def values(*shape, dtype=np.complex128):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(dtype)

def scatter(*shape, dtype=np.float64):
    return rng.uniform(-np.pi, np.pi, shape).astype(dtype)

def type1(source, points, shape, **attrs):
    return gpud.nufft(source, points, transform_type="type_1", grid_shape=shape, **attrs)

def phases(points, shape):
    modes = np.indices(shape).reshape(len(shape), -1).T - np.array(shape) // 2
    return np.exp(-1j * points @ modes.T)

def error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)
"""


def run_locally(script, code):
    script(HELPERS + dedent(code), GPUD_ON="local", GPUD_THREADS=3)


def test_the_two_directions_are_adjoint_far_below_the_tolerance(script):
    code = """
    for shape in [(3001,), (64, 45), (17, 20, 23)]:
        points, c, f = scatter(5000, len(shape)), values(5000), values(*shape)
        pairs = [
            (type1(c, points, shape, tol=1e-3, fft_direction="backward"),
             gpud.nufft(f, points, tol=1e-3)),
            (gpud.spread(c, points, grid_shape=shape, tol=1e-3), gpud.interp(f, points, tol=1e-3)),
        ]
        for grid, samples in pairs:
            size = np.linalg.norm(c) * np.linalg.norm(samples)
            assert abs(np.vdot(grid, f) - np.vdot(c, samples)) < 1e-13 * size
    """
    run_locally(script, code)


def test_a_result_does_not_depend_on_its_batch(script):
    code = """
    points = scatter(4, 3000, 2, dtype=np.float32)
    frequencies = points[::-1] * np.float32([3, 5, 9, 14])[:, None, None]
    c, f = values(4, 3000, dtype=np.complex64), values(4, 40, 50, dtype=np.complex64)
    for i in range(4):
        assert np.array_equal(gpud.nufft(f, points)[i], gpud.nufft(f[i], points[i]))
        assert np.array_equal(type1(c, points[0], (40, 50))[i], type1(c[i], points[0], (40, 50)))
        alone = gpud.nufft_type3(c[i], points[i], frequencies[i])
        assert np.array_equal(gpud.nufft_type3(c, points, frequencies)[i], alone)
    """
    run_locally(script, code)


def test_points_that_change_in_place_get_a_new_plan(script):
    code = """
    points, f = scatter(900, 2), values(20, 21)
    for moved in (0, 899, 450):
        points[moved, 1] += 1
        assert error(gpud.nufft(f, points, tol=1e-9), phases(points, f.shape) @ f.ravel()) < 5e-9
    """
    run_locally(script, code)


def test_many_threads_share_plans_and_get_right_answers(script):
    code = """
    from concurrent.futures import ThreadPoolExecutor

    shapes = [(300,), (24, 19), (9, 10, 11), (25, 18)]
    trajectories = [scatter(1500, len(shape)) for shape in shapes]
    matrices = [phases(points, shape) for points, shape in zip(trajectories, shapes)]
    trajectories[1] = gpud.constant(trajectories[1])
    sources = [values(1500) for _ in range(160)]

    def check(job):
        which, tol = job % 4, 10.0 ** -(4 + job % 5)
        grid = type1(sources[job], trajectories[which], shapes[which], tol=tol)
        assert error(grid.ravel(), sources[job] @ matrices[which]) < 5 * tol
        samples = gpud.nufft(grid, trajectories[which], tol=tol)
        assert error(samples, matrices[which] @ grid.ravel()) < 5 * tol

    with ThreadPoolExecutor(8) as pool:
        assert len(list(pool.map(check, range(160)))) == 160
    """
    run_locally(script, code)


def test_single_precision_holds_tol_on_a_million_modes(script):
    code = """
    for count, modes in [(2000, 10**6), (10**6, 10**5)]:
        points, c = scatter(count, 1, dtype=np.float32), values(count, dtype=np.complex64)
        some = rng.integers(0, modes, 10**6 // count + 9)
        want = np.exp(-1j * np.outer(some - modes // 2, points.astype(float))) @ c
        assert error(type1(c, points, [modes], tol=1e-6)[some], want) < 2e-6
    """
    run_locally(script, code)


def test_type3_takes_far_entries_that_no_grid_could_reach(script):
    code = """
    for dimensions in (1, 2, 3):
        for far_points, far_frequencies in [(1, 0), (0, 1), (40, 25)]:
            x, s, c = scatter(5000, dimensions), 3 * scatter(5000, dimensions), values(5000)
            x[:far_points] *= 1e9 if dimensions == 1 else 1e5
            s[:far_frequencies] *= 1e9 if dimensions == 1 and not far_points else 1e5
            got = gpud.nufft_type3(c, x, s, tol=1e-6)
            # Where both are far, the phase is too large for a double to hold.
            rows = slice(far_frequencies if far_points else 0, 60)
            assert error(got[rows], np.exp(-1j * s[rows] @ x.T) @ c) < 1e-5
    """
    run_locally(script, code)


def test_a_real_source_counts_as_a_complex_one(script):
    code = """
    points = scatter(300, 2)
    weights, image = values(300).real, values(16, 17).real
    for op, inputs, attrs in [
        ("nufft", [image, points], {}),
        ("nufft_type3", [weights, points, 2 * points], {}),
        ("interp", [image, points], {}),
        ("spread", [weights, points], {"grid_shape": (16, 17)}),
    ]:
        widened = [inputs[0] + 0j, *inputs[1:]]
        result = gpud.run(op, *inputs, **attrs)
        assert np.array_equal(result, gpud.run(op, *widened, **attrs))
    """
    run_locally(script, code)


def test_an_ignored_grid_shape_warns_at_the_callers_line(script):
    code = """
    import functools, warnings

    source, points = values(8, 50), scatter(50, 2)

    def warned(call, *arguments, **attrs):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            call(*arguments, source, points, **attrs)
        assert all("transform_type" in str(w.message) and "gpud/" not in w.filename for w in caught)
        return len(caught)

    assert warned(gpud.nufft, grid_shape=(16, 16)) == 1
    assert warned(gpud.run, "gpud.nufft", grid_shape=np.r_[16, 16], transform_type="type_2") == 1
    assert warned(lambda *a, **k: gpud.submit("nufft", *a, **k).result(), grid_shape=[16, 16]) == 1
    assert warned(gpud.nufft, grid_shape=(16, 16), transform_type="type_1") == 0
    for call in gpud.nufft, gpud.function(gpud.nufft), functools.partial(gpud.submit, "nufft"):
        assert warned(call, grid_shape=(8, 50)) == warned(call, grid_shape=None) == 0
        assert warned(call, grid_shape=(8, 51), transform_type="type_2")
    """
    run_locally(script, code)
