"""The docs stay in step with the product."""

import re

import gpud
import pytest
from support.programs import GPUD, ROOT, gpudctl, run_program
from support.samples import FENCE, PAGES

from docs import reference


def test_the_operators_page_matches_the_schemas():
    page = reference.PAGE.read_text()
    assert page == reference.updated(page), "run tests/docs/reference.py"
    assert sorted(reference.split(page)[1]) == gpud.ops()


def test_an_outdated_operators_page_is_put_right():
    page = reference.PAGE.read_text()
    wrong = page.replace("| bool | true |", "| int | 7 |").replace("`fft(x) ->", "`fft(y) ->")
    assert wrong != page and reference.updated(wrong) == page
    without = re.sub(r"(?s)## skip_gram\n.*?(?=^## )|, \[skip_gram\]\S+", "", page, flags=re.M)
    introduction, sections = reference.split(reference.updated(without))
    assert "| Other | [skip_gram](#skip_gram) |" in introduction
    assert "| `max_skips` | int | 5 | The greatest window. |" in sections["skip_gram"]


@pytest.mark.parametrize("op", gpud.ops())
def test_each_operator_has_its_prose(op):
    section = reference.split(reference.PAGE.read_text())[1][op]
    for heading in ("**Tolerance.**", "**Scratch.**", "**Differences from "):
        assert heading in section


def test_the_daemons_page_has_its_flags():
    flags = re.findall(
        r"^  (--[a-z-]+).*, (GPUD_\w+)(?:=1)?$", run_program(GPUD, "--help").stdout, re.M
    )
    page = (ROOT / "docs/reference/daemon.md").read_text()
    assert flags and flags == re.findall(r"^\| `(--\S+)` \| `(\w+)` \|", page, re.M)


def test_gpudctls_page_has_each_commands_flags():
    page = (ROOT / "docs/reference/gpudctl.md").read_text()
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
