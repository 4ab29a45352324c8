"""The samples that cannot simply be run in their page's order."""

import shutil
import sys

import pytest
from install.conftest import prefix  # noqa: F401
from install.tools import output_of
from support.programs import BUILD, ROOT
from support.samples import sample


@pytest.mark.once
def test_the_cmake_project_builds(prefix, tmp_path):  # noqa: F811
    (tmp_path / "CMakeLists.txt").write_text(sample("docs/install.md", "find_package"))
    shutil.copy(ROOT / "examples/gelu.c", tmp_path)
    output_of("cmake", "-S", tmp_path, "-B", tmp_path, CMAKE_PREFIX_PATH=prefix)
    output_of("cmake", "--build", tmp_path)
    assert output_of(tmp_path / "gelu").startswith("gelu(1) = 0.8412")


@pytest.mark.once
def test_the_comparison_runs():
    """The sample's peers are not installed here, so a row against NumPy takes the place of its."""
    _, script, *flags = sample("docs/performance.md", "bench/compare").split()
    command = [sys.executable, ROOT / script, *flags, "--only", "skip_gram"]
    assert "0 of 1 rows failed" in output_of(*command, PYTHONPATH=BUILD / "python")
