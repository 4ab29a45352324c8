"""Facts about gpud's interface, and whether a later release keeps them.

A fact is a line, "subject: value". It is kept by an equal line, and by one about the same subject
that only allows more:

    (x, *, mode='wrap')   a signature may gain optional parameters and defaults
    {float32, float64}    a set may gain members
    2 to 4                a range may widen
"""

import ast
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

HOW_TO_PIN = "PYTHONPATH=tests build/venv/bin/python -m abi.pins"


class Signature(NamedTuple):
    positional: list[str]
    named: set[str]  # Those that a caller may give by name.
    defaults: dict[str, str | None]  # None if the parameter is required.
    has_args: bool
    has_kwargs: bool


def parse_signature(text):
    given = ast.parse(f"def f{text}: pass").body[0].args
    positional = [x.arg for x in given.posonlyargs + given.args]
    names = positional + [x.arg for x in given.kwonlyargs]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults + given.kw_defaults
    return Signature(
        positional,
        set(names[len(given.posonlyargs) :]),
        {name: x and ast.unparse(x) for name, x in zip(names, defaults, strict=True)},
        bool(given.vararg),
        bool(given.kwarg),
    )


def takes_every_call(new, old):
    """Whether each call that the old signature took means the same to the new one."""
    required = [name for name, default in new.defaults.items() if default is None]
    return (
        new.positional[: len(old.positional)] == old.positional
        and new.named >= old.named
        and all(x is None or new.defaults[name] == x for name, x in old.defaults.items())
        and all(name in old.defaults for name in required)
        and (not old.has_args or (new.has_args and new.positional == old.positional))
        and (not old.has_kwargs or new.has_kwargs)
    )


def allows_as_much(new, old):
    if new[0] == old[0] == "(":
        return takes_every_call(parse_signature(new), parse_signature(old))
    if new[0] == old[0] == "{":
        return set(new[1:-1].split(", ")) >= set(old[1:-1].split(", "))
    wide, narrow = (re.fullmatch(r"(\d+) to (\d+)", x) for x in (new, old))
    return bool(wide and narrow) and int(wide[1]) <= int(narrow[1]) <= int(narrow[2]) <= int(
        wide[2]
    )


def as_set(members):
    return "{" + ", ".join(sorted(members)) + "}"


def broken(pinned, current):
    """The pinned facts that the current ones do not keep, each with what has taken its place."""
    values = defaultdict(list)
    for fact in current:
        subject, _, value = fact.partition(": ")
        values[subject].append(value)
    problems = []
    for fact in sorted(set(pinned) - set(current)):
        subject, _, old = fact.partition(": ")
        if not old or not any(allows_as_much(new, old) for new in values[subject]):
            problems.append(f"{fact}\n    is now: {' or '.join(values[subject]) or 'gone'}")
    return problems


def path_of(part):
    return Path(__file__).with_name(f"pinned_{part}.txt")


def pinned(part):
    return set(path_of(part).read_text().splitlines())


def pin(part, current):
    path_of(part).touch()
    path_of(part).write_text("".join(f"{fact}\n" for fact in sorted(pinned(part) | current)))


def check(part, current):
    """Fails if a pinned fact is broken, or if a new one is not pinned yet."""
    if problems := broken(pinned(part), current):
        raise AssertionError("\n".join(["Users rely on these, so they must stay:", *problems]))
    if new := sorted(current - pinned(part)):
        command = HOW_TO_PIN.replace("venv", "frameworks") if part == "frameworks" else HOW_TO_PIN
        advice = f"These are new. If they are meant to be public for good, run: {command}"
        raise AssertionError("\n".join([advice, *new]))
