"""SciPy's own tests pass with gpud.ndimage's functions in the place of SciPy's."""

import subprocess
import sys
from pathlib import Path

from support.programs import BUILD, environment


def test_no_value_is_wrong_and_at_most_a_tenth_are_refused(capsys):
    command = [sys.executable, Path(__file__).with_name("scipy_suite.py")]
    variables = environment(PYTHONPATH=BUILD / "python", GPUD_ON="local")
    run = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    with capsys.disabled():
        print("\n" + run.stdout[run.stdout.rindex("\n", 0, run.stdout.rindex("refused")) :])
