"""The verdicts of the scripts in bench/, on workloads that need only NumPy. No time is checked."""

import json
import sys

import pytest
from support.programs import BUILD, ROOT, run_program

pytestmark = pytest.mark.once


def bench(script, *arguments, package=BUILD / "python"):
    return run_program(sys.executable, ROOT / "bench" / script, *arguments, PYTHONPATH=package)


@pytest.fixture
def fake_build(tmp_path):
    """Its gpud has no features, and gives back its first input."""
    package = tmp_path / "python/gpud"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("def run(op, first, *rest, **attrs): return first\n")
    return tmp_path


def test_a_row_is_checked_and_saved(tmp_path):
    result = bench("compare", "--only", "gather_tree", "--json", tmp_path / "rows.json")
    assert result.returncode == 0, result.stdout + result.stderr
    (row,) = json.loads((tmp_path / "rows.json").read_text())["rows"]
    assert row["check"] == "unequal 0 <= 0"
    assert row["ratio"] == row["ms"]["numpy baseline"] / row["ms"]["gpud"]


def test_a_wrong_answer_fails(fake_build):
    result = bench("compare", "--only", "gather_tree", package=fake_build / "python")
    assert result.returncode == 1 and "FAILED: ValueError: unequal" in result.stdout


def test_a_missing_feature_is_named(fake_build):
    result = bench("jobs", "--only", "fuse_shrink", package=fake_build / "python")
    assert result.returncode == 1 and "FAILED: this version has no gpud.function" in result.stdout


def test_two_builds_must_agree(fake_build):
    flags = "--only", "gather_tree", "--rounds", 1
    assert bench("builds", *flags, BUILD, BUILD).returncode == 0
    result = bench("builds", *flags, BUILD, fake_build)
    assert result.returncode == 1 and "FAILED: unequal" in result.stdout


def test_a_json_file_without_a_folder_is_refused_before_the_run(tmp_path):
    result = bench("compare", "--json", tmp_path / "absent/rows.json")
    assert result.returncode == 2 and f"there is no folder {tmp_path}/absent" in result.stderr
