"""One wheel, with the oldest and the newest TensorFlow that the docs allow."""

import platform
import re
import sys
import tomllib

import pytest
from deploy.tools import LONG, output_of
from support.programs import ROOT

PACKAGE = "tensorflow-cpu" if platform.machine() == "x86_64" else "tensorflow"
OLDEST = "2.16.1"  # 2.16.0 was never released.
EXPORTED = ROOT / "tests/tensorflow/exported.py"


def test_the_oldest_release_is_the_one_that_is_promised():
    series = OLDEST.rpartition(".")[0]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"]["tensorflow"] == [f"tensorflow>={series}"]
    assert re.search(
        rf"TensorFlow\s+{series} and later", (ROOT / "docs/reference/tensorflow.md").read_text()
    )


@pytest.fixture(scope="module")
def pythons(wheel, tmp_path_factory):
    found = []
    for requirement in (f"{PACKAGE}=={OLDEST}", PACKAGE):
        venv = tmp_path_factory.mktemp("venv")
        output_of(sys.executable, "-m", "venv", venv)
        output_of(venv / "bin/pip", "install", wheel, requirement, timeout=LONG)
        found.append(venv / "bin/python")
    return found


@pytest.mark.parametrize(
    ("saver", "loader"), [(0, 0), (0, 1), (1, 1)], ids=["oldest", "upgraded", "newest"]
)
def test_models_are_saved_served_and_trained(pythons, saver, loader, tmp_path):
    for python, command in ((saver, "save"), (loader, "serve"), (loader, "train")):
        output_of(pythons[python], EXPORTED, command, tmp_path, PYTHONPATH=None)


def test_importing_gpud_loads_no_tensorflow(pythons):
    code = "import gpud; print('tensorflow' in open('/proc/self/maps').read())"
    assert output_of(pythons[1], "-c", code, PYTHONPATH=None) == "False\n"
