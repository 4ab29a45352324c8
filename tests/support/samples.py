"""The fenced blocks of every Markdown file. tests/docs/test_samples.py has the rules for them."""

import os
import re
import textwrap
from dataclasses import dataclass

from support.programs import ROOT

FORMULAS = "docs/reference/operators/"  # Its pages' indented blocks are mathematics.
FENCE = re.compile(r"^[ >]*(```+|~~~+)(.*)\n((?:.*\n)*?)[ >]*\1 *$", re.M)
FRAMEWORK = re.compile(
    r"^\s*(import|from) .*\b(dask|keras|mrinufft|tensorflow|tensorflow_\w+|torch)\b", re.M
)


@dataclass(frozen=True)
class Sample:
    page: str
    line: int
    section: int
    language: str
    code: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def is_program(self):
        has_main = self.language == "c" and "int main(" in self.code
        return has_main or self.language in ("sh", "python")

    @property
    def needs_a_framework(self):
        return self.language == "python" and bool(FRAMEWORK.search(self.code))


def is_source(folder):
    """Whether it is the project's own, and no build, environment or cache."""
    marks = ("CMakeCache.txt", "pyvenv.cfg")
    if folder.name in ("build", "__pycache__") or any((folder / mark).exists() for mark in marks):
        return False
    return folder.name == ".ci" or not folder.name.startswith(".")


def find_pages():
    for folder, children, files in os.walk(ROOT):
        children[:] = [child for child in children if is_source(ROOT / folder / child)]
        for name in files:
            if name.endswith(".md"):
                yield str((ROOT / folder / name).relative_to(ROOT))


def parse(page, text):
    unfenced = FENCE.sub("", text)
    assert "```" not in unfenced and "~~~" not in unfenced, f"{page} has a fence with no end"
    is_indented = not page.startswith(FORMULAS) and re.search(r"\n\n(    |\t)", unfenced)
    assert not is_indented, f"{page} has an indented block; fence it"
    blocks = []
    for each in FENCE.finditer(text):
        before = text[: each.start()]
        line, section = before.count("\n") + 1, FENCE.sub("", before).count("\n#")
        blocks.append(Sample(page, line, section, each[2], textwrap.dedent(each[3])))
    return blocks


PAGES = {page: parse(page, (ROOT / page).read_text()) for page in sorted(find_pages())}


def find(page, words):
    found = [block for block in PAGES[page] if words in block.code]
    assert len(found) == 1, f"{len(found)} blocks of {page} have {words!r}"
    return found[0]


def sample(page, words):
    """The code of the page's one block with these words, which is then the calling test's to run.

    Both arguments must be literals, for tests/docs finds these calls in the source.
    """
    return find(page, words).code
