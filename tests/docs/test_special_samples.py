"""The samples that cannot simply be run in their page's order."""

import re
import shutil

import pytest
from install.conftest import prefix  # noqa: F401
from install.tools import output_of
from support.programs import ROOT
from support.samples import sample


def test_ci_runs_the_first_commands():
    """They run these tests, so these tests cannot run them."""
    code = sample("README.md", "./dev demo") + sample("CONTRIBUTING.md", "./dev test")
    commands = {line.split("#")[0].strip() for line in code.splitlines()}
    assert commands <= set(re.findall(r"\./dev [\w-]+", (ROOT / ".ci/run").read_text()))


@pytest.mark.once
def test_the_cmake_project_builds(prefix, tmp_path):  # noqa: F811
    (tmp_path / "CMakeLists.txt").write_text(sample("docs/install.md", "find_package"))
    shutil.copy(ROOT / "examples/gelu.c", tmp_path)
    output_of("cmake", "-S", tmp_path, "-B", tmp_path, CMAKE_PREFIX_PATH=prefix)
    output_of("cmake", "--build", tmp_path)
    assert output_of(tmp_path / "gelu").startswith("gelu(1) = 0.8412")


def test_the_finding_is_in_simgpus_words():
    source = "".join(path.read_text() for path in (ROOT / "tests/simgpu").glob("[!t]*/*.c"))
    source += (ROOT / "tests/simgpu/report.c").read_text()
    line = sample("docs/simgpu.md", "simgpu: finding").replace("shift", "0")
    phrases = re.findall(r"[A-Za-z][A-Za-z -]*[a-z]", line)
    assert len(phrases) > 8 and [phrase for phrase in phrases if phrase not in source] == []


def test_the_comparison_takes_the_flags_that_are_shown():
    """Not run: it times the peers for minutes, and is kept outside the repository."""
    code = sample("docs/performance.md", "bench/compare")
    script = ROOT / re.search(r"\S*bench/compare", code)[0]
    if not script.exists():
        pytest.skip(f"{script} is no part of the repository")
    assert set(re.findall(r"--\w+", code)) <= set(re.findall(r"--\w+", script.read_text()))
