"""A daemon keeps the plan of a trajectory for any process that brings the same points."""

from typing import NamedTuple

import numpy as np
import pytest
from support.programs import IGNORE_CLOCK

MODES, POINTS = 24, 400


class Work(NamedTuple):
    """What a request added to the daemon's counters."""

    hits: int
    misses: int
    launches: int


class Trial:
    """Runs each transform in a new process, with plain inputs, and checks its result."""

    def __init__(self, daemon, kind, folder):
        self.daemon, self.kind, self.folder = daemon, kind, folder
        self.random = np.random.default_rng(1)
        daemon.settled_device(kind)

    def new_points(self):
        return self.random.uniform(-np.pi, np.pi, (POINTS, 2)).astype(np.float32)

    def counters(self):
        device = self.daemon.device(self.kind)
        has_counted = self.kind == "gpu" and self.daemon.stats_path.exists()
        launches = self.daemon.simgpu_counters()["launches"] if has_counted else 0
        return np.array([device["plan_hits"], device["plan_misses"], launches])

    def transform(self, points):
        source = self.random.normal(size=(POINTS, 2)).astype(np.float32).view(np.complex64)[:, 0]
        paths = [self.folder / name for name in ("source.npy", "points.npy", "target.npy")]
        np.save(paths[0], source)
        np.save(paths[1], points)
        before = self.counters()
        result = self.daemon.ctl(
            *("run", "nufft", paths[0], paths[1], "-o", paths[2], "--on", "daemon"),
            *("-a", "transform_type=type_1", "-a", f"grid_shape={MODES},{MODES}", "-a", "tol=1e-4"),
        )
        assert result.returncode == 0, result.stderr

        waves = np.exp(-1j * points[:, :, None].astype(float) * (np.arange(MODES) - MODES // 2))
        want = np.einsum("p,pj,pk->jk", source, waves[:, 0], waves[:, 1])
        assert np.linalg.norm(np.load(paths[2]) - want) < 5e-4 * np.linalg.norm(want)
        return Work(*self.counters() - before)


@pytest.fixture(params=["cpu", "gpu"])
def trial(request, start_daemon, tmp_path):
    driver = request.getfixturevalue("simgpu") if request.param == "gpu" else None
    return Trial(start_daemon(driver, **IGNORE_CLOCK), request.param, tmp_path)


def test_a_second_process_finds_the_plan_warm(trial):
    points = trial.new_points()
    cold, warm = trial.transform(points), trial.transform(points)
    assert cold.misses > 0
    assert (warm.hits, warm.misses) == (cold.hits + cold.misses, 0)
    if trial.kind == "gpu":
        # Spreading, the FFT's two axes and the correction are all that is left.
        assert warm.launches == 4 < cold.launches


def test_other_points_share_only_the_plans_of_the_grid(trial):
    points = trial.new_points()
    cold, warm = trial.transform(points), trial.transform(points)
    nudged = points.copy()
    nudged[-1, -1] = np.nextafter(nudged[-1, -1], np.float32(0))
    for others in (trial.new_points(), nudged, points[::-1]):
        assert trial.transform(others) == Work(warm.hits - 1, 1, cold.launches)
    assert trial.transform(points) == warm
