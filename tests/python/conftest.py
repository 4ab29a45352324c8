import sys
import textwrap

import pytest
from support import forking
from support.programs import BUILD, PATIENCE, run_program

# Not by an import, since with tests/ on its path a script would find a `torch` and a `tensorflow`.
GUARD_FORKS = f"exec(open({forking.__file__!r}).read(), {{}})"

PRELUDE = """
import inspect, os, warnings
import numpy as np
import gpud

def refusal(kind, function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except kind as error:
        return str(error)
    raise AssertionError(f"{arguments} {keywords} raised no {kind.__name__}")
"""


def pytest_pycollect_makemodule(module_path, parent):
    if not (BUILD / "python/gpud/_gpud.abi3.so").exists():
        return Unbuilt.from_parent(parent, path=module_path)
    return None


class Unbuilt(pytest.Module):
    def collect(self):
        pytest.skip("this build has no Python package", allow_module_level=True)


@pytest.fixture
def mirror_pack():
    return BUILD / "tests/mirror"


@pytest.fixture
def script(socket_path, tmp_path):
    """script(code, **variables) runs code in a new interpreter, for the library reads its settings
    once. A daemon is promised, and a wait for one that never comes fails the test."""

    def run(code, **variables):
        path = tmp_path / "script.py"
        path.write_text(GUARD_FORKS + PRELUDE + textwrap.dedent(code))
        settings = {"GPUD_ON": None, "GPUD_SOCKET": socket_path, "GPUD_WAIT": 2 * PATIENCE}
        settings |= {"PYTHONPATH": BUILD / "python", "OPENBLAS_NUM_THREADS": 1}
        result = run_program(sys.executable, path, **settings | variables)
        assert result.returncode == 0, result.stderr
        return result

    return run
