"""Prints gpud/_operator_stubs.pyi from the built package's operators:

PYTHONPATH=build/python python3 tests/python/write_stubs.py | ruff format --stdin-filename x.pyi
"""

import textwrap

from gpud import _gpud, _operators

HEADER = """\
# Made by tests/python/write_stubs.py; do not edit.
from collections.abc import Sequence
from typing import Literal

from numpy.typing import DTypeLike

from ._types import Array, Input, Out, Place
"""


def attr_parameter(attr: _operators._Attr) -> str:
    if attr.choices:
        kind = "DTypeLike" if attr.name == "dtype" else f"Literal{list(attr.choices)}"
    else:
        kind = "Sequence[int] | Array" if attr.default is None else type(attr.default).__name__
    default = "" if attr.is_required else f" | None = {attr.default!r}"
    return f"{_operators._spelling(attr.name)}: {kind}{default}"


def stub(op: str) -> str:
    schema = _operators.find_schema(op)
    assert schema is not None
    parameters = [
        f"{_operators._spelling(operand.name)}: Input"
        + ("" if index < schema.required_inputs else " | None = None")
        for index, operand in enumerate(schema.inputs)
    ]
    parameters += ["*", *map(attr_parameter, schema.attrs)]
    parameters += ["out: Out = None", "on: Place = None", "timeout: float | None = None"]
    arrays = ", ".join(["Array"] * len(schema.outputs))
    result = arrays if len(schema.outputs) == 1 else f"tuple[{arrays}]"
    summary = textwrap.fill(
        f'"""{schema.summary}"""', 100, initial_indent="    ", subsequent_indent="    "
    )
    return f"def {op}({', '.join(parameters)}) -> {result}:\n{summary}\n"


if __name__ == "__main__":
    print(HEADER, *map(stub, _gpud.list_ops("local")), sep="\n")
