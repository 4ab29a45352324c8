"""What the tests of an installation share."""

from support.programs import run_program


def output_of(*command, **variables):
    result = run_program(*command, **variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
