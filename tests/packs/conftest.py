import shutil

import numpy as np
import pytest
from support.programs import BUILD


@pytest.fixture
def packs(tmp_path):
    """packs(*flaws) gives a folder with a copy of broken.c's pack for each."""

    def make(*flaws):
        for flaw in flaws:
            shutil.copy(BUILD / "tests/broken/broken.so", tmp_path / f"{flaw}.so")
        return tmp_path

    return make


@pytest.fixture
def call(tmp_path):
    """call(daemon, op, place) runs an operator on three numbers with gpudctl."""
    np.save(tmp_path / "x.npy", np.float32([1, 2, 3]))
    return lambda daemon, op, place: daemon.ctl(
        "run", op, tmp_path / "x.npy", "-o", tmp_path / "y.npy", "--on", place
    )
