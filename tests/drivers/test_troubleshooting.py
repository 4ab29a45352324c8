"""docs/troubleshooting.md quotes the product, and has every code that doctor gives."""

import re

from drivers import start_rows
from support.programs import ROOT

LITERAL = r'"(?:[^"\\\n]|\\.)*"'
PAGE = (ROOT / "docs/troubleshooting.md").read_text()
ROWS = [line.split(" | ") for line in PAGE.splitlines() if line.startswith("| `")]


def source_text():
    """The product's source, with macros for text put in and adjacent literals joined."""
    folders = (
        "base",
        "client",
        "daemon",
        "discovery",
        "kernels/common",
        "kernels/runtime",
        "proto",
    )
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*")]
    text = "\n".join(path.read_text() for path in paths if path.suffix in (".c", ".h", ".py"))
    for name, literal in re.findall(rf"^#define (\w+) ({LITERAL})$", text, re.M):
        text = text.replace(f" {name}", f" {literal}")
    return re.sub(r'"\s+"', "", text)


def test_every_quoted_message_is_in_the_source():
    source = source_text()
    quotes = [quote for row in ROWS for quote in re.findall(r"`([^`]+)`", row[0])]
    pieces = {piece.strip() for quote in quotes for piece in quote.split("...")}
    assert len(pieces) > 100
    assert [piece for piece in pieces if piece not in source] == []


def test_the_page_and_the_source_have_the_same_codes():
    source = source_text()
    codes = set(re.findall(r'diagnosis_of\(\s*"(\w+)"', source))
    codes |= set(re.findall(r'(?:RESULT_\w+|\{0, 0),\s+"([a-z]+_[a-z_]+)",', source))
    codes |= set(re.findall(r'(?:denied|silent)\[\] = "(\w+)"', source))
    listed = {row[1].strip("`") for row in ROWS if len(row) == 3 and row[1].startswith("`")}
    assert listed == codes
    assert {code for _, _, code, _ in start_rows.ROWS} - codes == {start_rows.GPU}


def test_the_page_on_drivers_names_every_member_of_the_report(machine):
    machine.gpu_host()
    machine.driver()
    page = (ROOT / "docs/reference/drivers.md").read_text()
    here, plain = machine.doctor("--here"), machine.doctor()
    parts = [here, here["loader"], plain["daemon"]]
    parts += [here[name][0] for name in ("gpus", "libraries", "nodes")]
    assert [name for part in parts for name in part if f"`{name}`" not in page] == []
