"""The built-in operators' schemas and the words of the fused operator's text, as facts."""

import ctypes
import re

import gpud
import numpy as np
from abi.facts import as_set
from gpud import _operators
from support.programs import ROOT

ON_LOCAL = 2  # GPUD_ON_LOCAL

# A program that is valid only if the word in it has that role.
FUSED_ROLES = {
    "constant": "x: {}",
    "index": "x: x[{}][0, 3]",
    "member": "x: arange(x.{})",
    "prefix": "x: {}x",
    "infix": "x: x {} 2",
    "pad mode": "x: pad(x, 1, 1, {})",
}


def version_of(op):
    """Python's schemas do not have it. It is the second member of a gpud_schema."""
    schema = ctypes.POINTER(ctypes.c_uint32)()
    describe = ctypes.CDLL(gpud._gpud.__file__).gpud_describe
    assert describe(None, ON_LOCAL, op.encode(), ctypes.byref(schema)) == 0
    return schema[1]


def schema_facts(op):
    """The order of the inputs, and what is required, are in the Python function's signature."""
    schema = _operators.find_schema(op)
    yield f"{op} version: {version_of(op)}"
    for operand in schema.inputs:
        yield f"{op} input {operand.name} dtypes: {as_set(operand.dtypes)}"
        yield f"{op} input {operand.name} ranks: {operand.min_rank} to {operand.max_rank}"
    required = len(schema.outputs) - schema.optional_outputs
    yield f"{op} outputs: {', '.join(schema.outputs[:required])}"
    for index, name in list(enumerate(schema.outputs))[required:]:
        yield f"{op} optional output {index}: {name}"
    for attr in schema.attrs:
        kind = "list of int" if attr.default is None else type(attr.default).__name__
        yield f"{op} attribute {attr.name}: {as_set(attr.choices) if attr.choices else kind}"


def refusal_of(program):
    try:
        gpud.run("gpud.fused", np.ones(4, np.int32), program=program, on="local")
    except gpud.InvalidError as error:
        return str(error)
    return ""


def candidate_words():
    """Every short string in the compiler's source, and the dtypes. It then says which it knows."""
    source = "".join(path.read_text() for path in (ROOT / "kernels/ops/fused").glob("*.c"))
    words = re.findall(r'"(\w+|[-+*/%<>=!&|^~]{1,2})"', source)
    dtypes = _operators.builtin_schema("fused").inputs[0].dtypes
    return {*words, *dtypes, *"+-~"} - {"x"}


def fused_facts():
    words = {word for word in candidate_words() if not word[0].isdigit()}
    for word in filter(str.isidentifier, words):
        refusal = refusal_of(f"x: {word}(x, x, x, x, x, x, x, x, unknown=0)")
        if "there is no function" not in refusal:
            names = re.search(r"it takes, once each: ([\w ]+)", refusal)[1]
            yield f"fused function {word}: ({', '.join(names.split())})"
    for role, program in FUSED_ROLES.items():
        is_symbol = role in ("prefix", "infix")
        tried = (word for word in words if word.isidentifier() != is_symbol)
        yield from (f"fused {role} {x}" for x in tried if not refusal_of(program.format(x)))


def operator_facts():
    return {*(fact for op in gpud.ops() for fact in schema_facts(op)), *fused_facts()}
