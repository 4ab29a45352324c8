"""The stubs of the operators."""

import ast
import inspect
import runpy
from pathlib import Path

import gpud


def test_the_stubs_match_the_registry(capsys):
    runpy.run_path(str(Path(__file__).with_name("write_stubs.py")), run_name="__main__")
    stubs = ast.parse(Path(gpud.__file__).with_name("_operator_stubs.pyi").read_text())
    assert ast.unparse(stubs) == ast.unparse(ast.parse(capsys.readouterr().out)), (
        "see tests/python/write_stubs.py"
    )
    functions = {node.name: node.args for node in stubs.body if isinstance(node, ast.FunctionDef)}
    assert list(functions) == gpud.ops()
    for name, arguments in functions.items():
        names = [argument.arg for argument in arguments.args + arguments.kwonlyargs]
        assert names == list(inspect.signature(getattr(gpud, name)).parameters)


def test_every_public_name_has_a_docstring():
    assert all(getattr(gpud, name).__doc__ for name in gpud.__all__)
