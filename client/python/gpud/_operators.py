"""A function for each operator, made from its schema."""

import inspect
import keyword
from collections.abc import Callable, Iterator
from inspect import Parameter
from typing import Any, NamedTuple

from . import _gpud
from ._convert import MAX_RANK
from ._errors import Error
from ._types import Place

_AT_ONCE = 1e-9  # A timeout that only an answer from this process can meet.


class _Input(NamedTuple):
    name: str
    dtypes: tuple[str, ...]
    min_rank: int
    max_rank: int


class _Attr(NamedTuple):
    name: str
    summary: str
    default: bool | int | float | str | None  # None for a list of integers.
    is_required: bool
    choices: tuple[str, ...]


class _Schema(NamedTuple):
    summary: str
    inputs: list[_Input]
    required_inputs: int
    outputs: tuple[str, ...]
    attrs: list[_Attr]
    optional_outputs: int  # How many of the last outputs a call may leave out.


def ops() -> list[str]:
    """The operators' names, sorted, with those of a daemon that answers at once."""
    return list(_gpud.list_ops(None))


def find_schema(op: str) -> _Schema | None:
    """It never waits for a daemon to start, as describing an unknown or a newer name would."""
    if op.startswith("_"):
        return None
    try:
        is_local = op in _gpud.list_ops("local")
        if is_local and (schema := _describe(op, None, _AT_ONCE)):
            return schema
        listed = ops()
    except Error:
        return None
    if is_local and f"gpud.{op}" not in listed:  # No pack of the daemon has taken the name.
        return _describe(op, "local")
    return _describe(op, "auto") if op in listed else None


def builtin_schema(op: str) -> _Schema | None:
    """That of gpud's own operator, even if a pack has its name."""
    return _describe(f"gpud.{op}", "local")


def _describe(op: str, place: Place, timeout: float = 0) -> _Schema | None:
    try:
        summary, inputs, optional_inputs, outputs, attrs, optional_outputs = _gpud.describe(
            op, place, timeout
        )
    except Error:  # The daemon may just have left, and hasattr() must not raise.
        return None
    return _Schema(
        summary,
        [_Input(*fields) for fields in inputs],
        len(inputs) - optional_inputs,
        outputs,
        [_Attr(*fields) for fields in attrs],
        optional_outputs,
    )


def _spelling(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def _parameters(schema: _Schema, options: tuple[str, ...]) -> Iterator[Parameter]:
    for index, operand in enumerate(schema.inputs):
        absent = Parameter.empty if index < schema.required_inputs else None
        yield Parameter(_spelling(operand.name), Parameter.POSITIONAL_OR_KEYWORD, default=absent)
    for attr in schema.attrs:
        default = Parameter.empty if attr.is_required else attr.default
        yield Parameter(_spelling(attr.name), Parameter.KEYWORD_ONLY, default=default)
    for option in options:
        yield Parameter(option, Parameter.KEYWORD_ONLY, default=None)


def _ranks(operand: _Input) -> str:
    if operand.min_rank == operand.max_rank:
        return f"rank {operand.min_rank}"
    if operand.max_rank < MAX_RANK:
        return f"rank {operand.min_rank} to {operand.max_rank}"
    return f"rank {operand.min_rank} or more" if operand.min_rank else "any rank"


def _type_name(attr: _Attr) -> str:
    if attr.choices:
        return "{" + ", ".join(map(repr, attr.choices)) + "}"
    return "sequence of int" if attr.default is None else type(attr.default).__name__


def _docstring(schema: _Schema, options: tuple[str, ...], result: str) -> str:
    lines = [schema.summary, "", "Parameters", "----------"]
    for operand in schema.inputs:
        lines += [f"{_spelling(operand.name)} : array_like"]
        lines += [f"    {', '.join(operand.dtypes)}; {_ranks(operand)}."]
    for attr in schema.attrs:
        lines += [f"{_spelling(attr.name)} : {_type_name(attr)}", f"    {attr.summary}"]
    lines += [", ".join(options), "    As for gpud.run.", "", "Returns", "-------"]
    lines += [f"{name} : {result}" for name in schema.outputs]
    return "\n".join(lines)


def call_by_name(
    run: Callable[..., Any], op: str, schema: _Schema, /, *arrays: Any, **keywords: Any
) -> Any:
    """Calls run(op, ...), given inputs by name and attributes as Python has to spell them."""
    input_names = [_spelling(operand.name) for operand in schema.inputs]
    for name in input_names[: len(arrays)]:
        if name in keywords:
            raise TypeError(f"{op}() got multiple values for argument {name!r}")
    named = [keywords.pop(name, None) for name in input_names[len(arrays) :]]
    respelled = {_spelling(attr.name): attr.name for attr in schema.attrs}
    attrs = {respelled.get(name, name): value for name, value in keywords.items()}
    return run(op, *arrays, *named, **attrs)


def find(
    op: str,
    run: Callable[..., Any] = _gpud.run,
    module: str = "gpud",
    options: tuple[str, ...] = ("out", "on", "timeout"),
    result: str = "ndarray",
) -> Callable[..., Any] | None:
    """The function for `module` that calls run(op, ...), if there is such an operator."""
    schema = find_schema(op)
    if schema is None:
        return None
    special_keywords = frozenset(
        [_spelling(operand.name) for operand in schema.inputs]
        + [_spelling(attr.name) for attr in schema.attrs if keyword.iskeyword(attr.name)]
    )

    def function(*arrays: Any, **keywords: Any) -> Any:
        if special_keywords.isdisjoint(keywords):
            return run(op, *arrays, **keywords)
        return call_by_name(run, op, schema, *arrays, **keywords)

    function.__name__ = function.__qualname__ = op
    function.__module__ = module
    function.__doc__ = _docstring(schema, options, result)
    vars(function)["__signature__"] = inspect.Signature(list(_parameters(schema, options)))
    return function
