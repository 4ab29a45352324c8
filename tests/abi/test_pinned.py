"""Scripts that were written for any release go on working. test_interface.py does this for C."""

import textwrap
from types import ModuleType

import pytest
from abi import commands, facts
from support.programs import BUILD

needs_package = pytest.mark.skipif(
    not (BUILD / "python/gpud/_gpud.abi3.so").exists(), reason="this build has no Python package"
)


@needs_package
def test_python_names_and_signatures():
    from abi import python_names

    facts.check("python", python_names.package_facts())


@needs_package
def test_schemas_and_the_words_of_fused_programs():
    from abi import operators

    facts.check("operators", operators.operator_facts())


def test_commands_flags_and_variables():
    facts.check("commands", commands.command_facts())


@pytest.mark.parametrize(
    ("old", "new", "is_kept"),
    [
        ("(x, size=1)", "(x, size=1, mode='wrap', *, on=None)", True),
        ("(x, size)", "(x, size=1)", True),
        ("(x, /, *, a=1, b=2)", "(x, b=2, *, a=1)", True),
        ("(x)", "(x, *rest, **options)", True),
        ("(x, size=1)", "(x)", False),
        ("(x, size=1)", "(x, shape=1)", False),
        ("(x, *, size=1)", "(x, *, shape=1, **options)", False),
        ("(x, y)", "(y, x)", False),
        ("(x, size=1)", "(x, mode='wrap', size=1)", False),
        ("(x, size=1)", "(x, size)", False),
        ("(x, size=1)", "(x, size=2)", False),
        ("(x, size=1)", "(x, size=True)", False),
        ("(x, size=1)", "(x, *, size=1)", False),
        ("(x)", "(x, /)", False),
        ("(x)", "(x, *, size)", False),
        ("(x, *rest)", "(x, y=None, *rest)", False),
        ("(x, *rest)", "(x)", False),
        ("(x, **options)", "(x)", False),
        ("(x)", "attribute", False),
        ("{edge, wrap}", "{edge, mirror, wrap}", True),
        ("{edge, wrap}", "{edge, mirror}", False),
        ("2 to 4", "1 to 32", True),
        ("2 to 4", "3 to 4", False),
        ("2 to 10", "2 to 9", False),
        ("1", "2", False),
    ],
)
def test_what_counts_as_a_break(old, new, is_kept):
    assert (facts.broken({f"f: {old}"}, {f"f: {new}"}) == []) == is_kept


MODULE = """
    __all__ = ["Plan", "Refusal", "zoom"]
    class Refusal(ValueError): ...
    class _Base:
        def run(self, x, out=None): ...
    class Plan(_Base):
        socket: str
        def __init__(self, size): ...
        @property
        def shape(self): ...
    def zoom(x: int, order=3): ...
"""


def facts_of(source):
    from abi import python_names

    module = ModuleType("gpud.sample")
    exec(textwrap.dedent(source), vars(module))
    return set(python_names.module_facts(module.__name__, module))


@needs_package
@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("def zoom", "def _zoom", r"must stay:\ngpud.sample.zoom: \(x, order=3\)\n +is now: gone"),
        ("order=3", "order=1", r"must stay:\ngpud.sample.zoom: .*\n +is now: \(x, order=1\)"),
        ("(ValueError)", "(Exception)", r"must stay:\ngpud.sample.Refusal bases"),
        ("out=None", "into=None", r"must stay:\ngpud.sample.Plan.run"),
        ("self, size", "self, size, dtype", r"must stay:\ngpud.sample.Plan: \(size\)"),
        ("def shape", "def _shape", r"must stay:\ngpud.sample.Plan.shape"),
        ("socket: str", "", r"must stay:\ngpud.sample.Plan.socket"),
        (', "zoom"]', "]", r"must stay:\ngpud.sample.__all__"),
        ("order=3", "order=3, on=None", r"new.*-m abi.pins\ngpud.sample.zoom: \(x, order=3, on="),
        ("def zoom", "import math\n    def zoom", r"new.*-m abi.pins\ngpud.sample.math"),
    ],
)
def test_the_pins_notice_a_change_to_a_module(monkeypatch, tmp_path, before, after, words):
    monkeypatch.setattr(facts, "path_of", lambda part: tmp_path / part)
    facts.pin("sample", facts_of(MODULE))
    facts.check("sample", facts_of(MODULE.replace("x: int", "x: float")))
    changed = facts_of(MODULE.replace(before, after))
    with pytest.raises(AssertionError, match=words):
        facts.check("sample", changed)

    # Pinning again accepts an addition, but never a break.
    facts.pin("sample", changed)
    assert bool(facts.broken(facts.pinned("sample"), changed)) == ("must stay" in words)
