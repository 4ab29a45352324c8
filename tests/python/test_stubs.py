"""The stubs of the operators, which the build writes."""

import ast
import inspect
import sys
from pathlib import Path

import gpud
import pytest
from support.programs import BUILD, ROOT, run_program


def test_the_stubs_match_the_functions():
    stubs = ast.parse(Path(gpud.__file__).with_name("_operator_stubs.pyi").read_text())
    nodes = {node.name: node for node in stubs.body if isinstance(node, ast.FunctionDef)}
    assert sorted(nodes) == gpud.ops()
    for name, node in nodes.items():
        function, arguments = getattr(gpud, name), node.args
        names = [argument.arg for argument in arguments.args + arguments.kwonlyargs]
        required = [None] * (len(arguments.args) - len(arguments.defaults))
        defaults = [
            inspect.Parameter.empty if default is None else ast.literal_eval(default)
            for default in required + arguments.defaults + arguments.kw_defaults
        ]
        parameters = inspect.signature(function).parameters.values()
        assert list(zip(names, defaults, strict=True)) == [(p.name, p.default) for p in parameters]
        assert function.__doc__.startswith(ast.get_docstring(node))


@pytest.mark.once
def test_mypy_checks_calls_against_the_stubs(tmp_path):
    script = tmp_path / "script.py"
    script.write_text('import gpud\na, b = gpud.skip_gram([1])\ngpud.fft(a, fft_direction="up")\n')
    result = run_program(
        sys.executable,
        *("-m", "mypy", "--config-file", ROOT / "pyproject.toml", "--follow-imports=silent"),
        *("--cache-dir", tmp_path / "cache", script, *(ROOT / "examples").glob("*.py")),
        MYPYPATH=BUILD / "python",
    )
    [error] = [line for line in result.stdout.splitlines() if ": error: " in line]
    assert 'script.py:3: error: Argument "fft_direction"' in error


def test_every_public_name_has_a_docstring():
    assert all(getattr(gpud, name).__doc__ for name in gpud.__all__)
