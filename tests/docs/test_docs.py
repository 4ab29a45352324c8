"""The docs stay in step with the product."""

import re

import gpud
import pytest
from support.programs import GPUD, ROOT, gpudctl, run_program

from docs import reference


def test_the_operators_pages_match_the_schemas():
    pages = reference.read_pages()
    assert pages == reference.updated(pages), "run tests/docs/reference.py"
    assert sorted(reference.all_sections(pages)) == gpud.ops()


def test_an_outdated_signature_or_attribute_is_put_right():
    pages = reference.read_pages()
    wrong = {
        name: page.replace("| bool | true |", "| int | 7 |").replace("`fft(x) ->", "`fft(y) ->")
        for name, page in pages.items()
    }
    assert wrong != pages and reference.updated(wrong) == pages


def test_a_new_operator_gets_a_section_and_a_link():
    pages = reference.read_pages()
    pages["operators/text.md"] = pages["operators/text.md"].partition("## skip_gram\n")[0]
    pages = reference.updated(pages)
    assert "[skip_gram](operators/elementwise.md#skip_gram)" in pages[reference.INDEX]
    section = reference.split(pages["operators/elementwise.md"])[1]["skip_gram"]
    assert "| `max_skips` | int | 5 | The greatest window. |" in section


@pytest.mark.parametrize("op", gpud.ops())
def test_each_operator_has_its_prose(op):
    section = reference.all_sections(reference.read_pages())[op]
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
