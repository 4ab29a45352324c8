"""One wheel, with the oldest and the newest PyTorch that the docs allow."""

import sys
import tomllib

import pytest
from deploy.tools import LONG, output_of
from support.programs import ROOT

OLDEST = "2.4"
SHIPPED = ROOT / "tests/torch/shipped.py"


def test_the_oldest_release_is_the_one_that_is_promised():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"]["torch"] == [f"torch>={OLDEST}"]
    assert f"PyTorch from {OLDEST}" in " ".join(
        (ROOT / "docs/reference/torch.md").read_text().split()
    )


@pytest.mark.parametrize("requirement", [f"torch=={OLDEST}.0", "torch"], ids=["oldest", "newest"])
def test_a_model_is_trained_compiled_and_exported(wheel, requirement, tmp_path):
    output_of(sys.executable, "-m", "venv", tmp_path / "venv")
    output_of(tmp_path / "venv/bin/pip", "install", wheel, requirement, timeout=LONG)
    for command in ("save", "load"):
        output_of(tmp_path / "venv/bin/python", SHIPPED, command, tmp_path, PYTHONPATH=None)
