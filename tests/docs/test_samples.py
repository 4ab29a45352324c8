"""Every fenced block of every page is one of these, and any other fails:

- taken by a test that names it with `sample()`, since it needs root, packages or much time;
- a program (sh, python, or c with a main), which is run here or, with a framework, by
  tests/frameworks/test_samples.py;
- `text` after such a program, which must print it;
- an excerpt of a file in examples/, where a line of `...` marks a gap;
- listed below, with the reason that it is not run.
"""

import ast
import re

import pytest
from install.conftest import prefix  # noqa: F401
from support.programs import ROOT, SIMGPU
from support.reader import check_output, follow, output_block
from support.samples import PAGES, find, parse

NEEDS_THE_GPU = re.compile(r"doctor|simgpu|on.gpu|on=.gpu", re.I)


def taken_blocks():
    for path in (ROOT / "tests").rglob("test_*.py"):
        text = path.read_text()
        if not re.search(r"^from support\.samples import .*\bsample\b", text, re.M):
            continue
        functions = [x for x in ast.parse(text).body if getattr(x, "name", "").startswith("test_")]
        for node in (node for function in functions for node in ast.walk(function)):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "sample":
                yield find(*map(ast.literal_eval, node.args))


TAKEN = set(taken_blocks())
NOT_RUN = {
    find("docs/contributing/architecture.md", "admit -> fair queue"),  # A drawing.
    find("docs/contributing/simgpu.md", "simgpu: finding"),  # An illustration.
    find("README.md", "./dev demo"),  # These two run the tests, so the tests cannot run them.
    find("CONTRIBUTING.md", "./dev test"),
    find("docs/guides/sidecar.md", "docker build"),  # It needs an engine and a registry.
}


def programs_of(page):
    return [block for block in PAGES[page] if block.is_program and block not in TAKEN | NOT_RUN]


def plain_programs_of(page):
    return [block for block in programs_of(page) if not block.needs_a_framework]


def is_excerpt(block):
    parts = [" ".join(part.split()) for part in re.split(r"(?m)^\s*\.\.\.$", block.code)]
    pattern = ".*".join(map(re.escape, parts))
    files = [path for path in (ROOT / "examples").rglob("*") if path.is_file()]
    texts = (" ".join(path.read_text(errors="replace").split()) for path in files)
    return (
        block.language != "text" and any(parts) and any(re.search(pattern, text) for text in texts)
    )


def loose_blocks(page):
    programs = programs_of(page)
    known = {*TAKEN, *NOT_RUN, *programs, *map(output_block, programs)}
    return [str(block) for block in PAGES[page] if block not in known and not is_excerpt(block)]


@pytest.mark.parametrize("page", PAGES)
def test_every_block_has_a_test(page):
    assert loose_blocks(page) == []


@pytest.mark.once
@pytest.mark.parametrize("page", [page for page in PAGES if plain_programs_of(page)])
def test_the_page_can_be_followed(page, request, prefix, start_daemon, tmp_path):  # noqa: F811
    blocks = plain_programs_of(page)
    if any(NEEDS_THE_GPU.search(block.code) for block in blocks):
        request.getfixturevalue("simgpu")
    follow(blocks, tmp_path, start_daemon(SIMGPU if SIMGPU.exists() else None), prefix)


@pytest.fixture
def new_page(monkeypatch):
    def write(text):
        monkeypatch.setitem(PAGES, "new.md", parse("new.md", text.replace("'''", "```")))
        return PAGES["new.md"]

    return write


@pytest.mark.parametrize(
    "text",
    [
        "'''text\ngpudctl ops\n'''\n",
        "'''\ngpudctl ops\n'''\n",
        "~~~bash\ngpudctl ops\n~~~\n",
        "- A list:\n\n  '''c\n  gpud_walk();\n  '''\n",
        "'''c\n...\n'''\n",
    ],
)
def test_a_block_that_nothing_runs_is_noticed(new_page, text):
    new_page(text)
    assert len(loose_blocks("new.md")) == 1


@pytest.mark.once
@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("'''sh\nfalse | cat\ntrue\n'''\n", "new.md:1 ends with status 1"),
        ("'''sh\ntrue\n'''\n'''sh\nfalse && true\n'''\n", "new.md:4 ends with status 1"),
        ("'''c\nint main(void) { return 3; }\n'''\n", "ends with status 3"),
        ("'''python\nprint(1)  # 2\n'''\n", "does not print '2'"),
        ("'''sh\nsudo true\n'''\n", "has 'sudo'"),
    ],
)
def test_a_wrong_program_is_noticed(new_page, prefix, cpu_daemon, tmp_path, text, complaint):  # noqa: F811
    with pytest.raises(AssertionError, match=complaint):
        follow(new_page(text), tmp_path, cpu_daemon, prefix)


def test_text_must_be_what_the_program_prints(new_page):
    program, _ = new_page("'''sh\ntrue\n'''\n'''text\na  ... c\n...\nd\n'''\n")
    check_output(program, "a b c\nd\n")
    for printed in ("d\na b c\n", "a b c\n", "a b c\ndd\n"):
        with pytest.raises(AssertionError, match="does not print"):
            check_output(program, printed)
