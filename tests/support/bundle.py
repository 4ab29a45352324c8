"""Making the GPU bundle from the build under test, and running it on simgpu."""

import re
import shutil

import pytest
from support.programs import BUILD, ROOT, SIMGPU, run_program


class Bundle:
    def __init__(self, folder):
        if not SIMGPU.exists():
            pytest.skip("this build has no GPU code, for want of a CUDA toolkit")
        if "GPUD_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text():
            pytest.skip("a sanitized build is never installed")
        prefix = folder / "prefix"
        for command in (
            ("cmake", "--install", BUILD, "--prefix", prefix),
            (ROOT / "packaging/gpu-bundle", "--from", prefix, "--into", folder),
        ):
            result = run_program(*command)
            assert result.returncode == 0, result.stderr
        shutil.rmtree(prefix)
        self.path = (folder / "gpu-bundle").rename(folder / "moved here")
        self.driver = shutil.copy(SIMGPU, folder)
        self.report_path = folder / "the report"

    def command(self, *arguments):
        return "sh", self.path / "run", "--quick", "--out", self.report_path, *arguments

    def run(self, *arguments, wrapper=(), **variables):
        """Gives each step's outcome, and checks the exit status against them."""
        variables = {"GPUD_CUDA_DRIVER": self.driver, **variables}
        result = run_program(*wrapper, *self.command(*arguments), **variables)
        assert result.stderr == ""
        outcomes = self.outcomes()
        assert result.returncode == any("FAILED" in text for text in outcomes.values())
        return outcomes

    def report(self):
        return self.report_path.read_text()

    def outcomes(self):
        summary = self.report().partition("==== Summary ====")[2]
        return dict(re.findall(r"^(\w+) +\d+ s  (.*)$", summary, re.MULTILINE))
