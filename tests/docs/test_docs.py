"""The docs stay in step with the product."""

import inspect
import re

import gpud
import pytest
from support.programs import GPUD, ROOT, gpudctl, run_program
from support.samples import FENCE, PAGES

INTRODUCTION, *PARTS = re.split(r"^## ", (ROOT / "docs/operators.md").read_text(), flags=re.M)
SECTIONS = dict(part.split("\n", 1) for part in PARTS)


def test_the_operators_page_has_the_registrys_operators():
    assert sorted(SECTIONS) == gpud.ops()
    assert sorted(re.findall(r"\]\(#(\w+)\)", INTRODUCTION)) == gpud.ops()


def says_default(cell, default):
    if default is inspect.Parameter.empty:
        return cell == "required"
    if default is None:  # A list, which the page explains in words.
        return True
    if isinstance(default, bool | str):
        return cell.strip("`") == str(default).lower()
    return float(cell.strip("`")) == default


@pytest.mark.parametrize("op", gpud.ops())
def test_each_section_matches_its_schema(op):
    section, function = SECTIONS[op], getattr(gpud, op)
    parameters = inspect.signature(function).parameters.values()
    inputs = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
    outputs = re.findall(r"^(\w+) : ndarray$", function.__doc__, re.M)
    assert f"`{op}({', '.join(inputs)}) -> {', '.join(outputs)}`" in section

    attrs = {
        p.name: p.default for p in parameters if p.name not in (*inputs, "on", "timeout", "out")
    }
    rows = re.findall(r"^\| `(\w+)` \| (.*?) \| (.*?) \|", section, re.M)
    assert [name for name, _, _ in rows] == list(attrs)
    for name, kind, default in rows:
        assert says_default(default, attrs[name]), name
        choices = re.search(rf"^{name} : {{(.*)}}$", function.__doc__, re.M)
        assert re.findall(r"`(\w+)`", kind) == re.findall(r"'(\w+)'", choices[1] if choices else "")
    for heading in ("**Tolerance.**", "**Scratch.**", "**Differences from "):
        assert heading in section


def test_the_daemons_page_has_its_flags():
    flags = re.findall(
        r"^  (--[a-z-]+).*, (GPUD_\w+)(?:=1)?$", run_program(GPUD, "--help").stdout, re.M
    )
    page = (ROOT / "docs/daemon.md").read_text()
    assert flags and flags == re.findall(r"^\| `(--\S+)` \| `(\w+)` \|", page, re.M)


def test_gpudctls_page_has_each_commands_flags():
    page = (ROOT / "docs/gpudctl.md").read_text()
    commands = re.findall(r"^  ([a-z]+)  ", gpudctl("--help").stdout, re.M)
    assert "run" in commands
    for command in commands:
        usage = gpudctl(command, "--help").stdout.split("\n\n")[0]
        (row,) = re.findall(rf"^\| ((?:`\w+`, )*`{command}\b.*?) \| [A-Z\[]", page, re.M)
        flags = [set(re.findall(r"[ \[](--?[a-z]+)", text)) for text in (usage, row)]
        assert flags[0] == flags[1], command


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    page = ROOT / name
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)$", FENCE.sub("", path.read_text()), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]


def test_the_readme_lists_every_page():
    table = (ROOT / "README.md").read_text().split("\n## Docs\n")[1]
    pages = [name for name in PAGES if name.startswith("docs/") or name == "CONTRIBUTING.md"]
    assert sorted(re.findall(r"\]\((\S+\.md)\)", table)) == pages
