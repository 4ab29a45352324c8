"""Rewrites the parts of the operators' pages that follow from the built operators' schemas.

Those are the index, and each operator's heading, signature and table of attributes. An attribute's
meaning starts as its summary, and is kept as the page has it after that. A new operator gets a
section on the first page, from where its author moves it to the page that suits it.
"""

import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.programs import BUILD, ROOT

sys.path.insert(0, str(BUILD / "python"))

from gpud import _gpud, _operators

FOLDER = ROOT / "docs/reference"
INDEX = "operators.md"
INDEX_HEAD = "| Page | Operators |\n|---|---|\n"
TABLE_HEAD = "| Attribute | Type | Default | Meaning |\n|---|---|---|---|\n"
TABLE = re.compile(re.escape(TABLE_HEAD) + r"(?:\|.*\n)*")


def read_pages():
    """The index and the families' pages, by their paths from FOLDER."""
    paths = [FOLDER / INDEX, *sorted(FOLDER.glob("operators/*.md"))]
    return {str(path.relative_to(FOLDER)): path.read_text() for path in paths}


def split(page):
    """The introduction, and each operator's section."""
    introduction, *parts = re.split(r"^## ", page, flags=re.M)
    return introduction, dict(part.split("\n", 1) for part in parts)


def all_sections(pages):
    families = (page for name, page in pages.items() if name != INDEX)
    return {op: section for page in families for op, section in split(page)[1].items()}


def type_and_default(attr):
    if attr.choices:
        kind, default = ", ".join(f"`{choice}`" for choice in attr.choices), f"`{attr.default}`"
    elif attr.default is None:
        kind, default = "list of ints", "none"
    else:
        kind = type(attr.default).__name__
        default = re.sub(r"\.0$|(?<=e-)0", "", str(attr.default).lower())
    return f"{kind} | {'required' if attr.is_required else default}"


def attribute_table(schema, section):
    meanings = dict(re.findall(r"^\| `(\w+)` \|.*?\|.*?\| ?(.*?) ?\|$", section, re.M))
    rows = [
        f"| `{a.name}` | {type_and_default(a)} | {meanings.get(a.name) or a.summary} |\n"
        for a in schema.attrs
    ]
    return TABLE_HEAD + "".join(rows) if rows else ""


def updated_section(op, section):
    schema = _operators.builtin_schema(op)
    inputs = ", ".join(operand.name for operand in schema.inputs)
    prose = re.sub(r"\A\s*`\w+\(.*\) -> .*`\n", "", section or schema.summary).strip("\n") + "\n"
    table = attribute_table(schema, prose)
    if TABLE.search(prose):
        prose = TABLE.sub(lambda _: table, prose)
    elif table:
        before, *after = re.split(r"\n(?=\*\*)", prose, maxsplit=1)
        prose = "\n".join([before, table, *after])
    return f"## {op}\n\n`{op}({inputs}) -> {', '.join(schema.outputs)}`\n\n{prose}"


def updated(pages):
    ops = [op for op in _gpud.list_ops("local") if _operators.builtin_schema(op)]
    described = all_sections(pages)
    new = {op: None for op in ops if op not in described}
    result, index = {}, INDEX_HEAD
    for name in (name for name in pages if name != INDEX):
        introduction, sections = split(pages[name])
        sections = {op: text for op, text in (sections | new).items() if op in ops}
        new = {}
        result[name] = introduction + "\n".join(map(updated_section, sections, sections.values()))
        title = introduction.split("\n")[0].removeprefix("# ")
        links = ", ".join(f"[{op}]({name}#{op})" for op in sections)
        index += f"| [{title}]({name}) | {links} |\n"
    result[INDEX] = re.sub(re.escape(INDEX_HEAD) + r"(?:\|.*\n)*", index, pages[INDEX])
    return result


if __name__ == "__main__":
    for name, page in updated(read_pages()).items():
        (FOLDER / name).write_text(page)
