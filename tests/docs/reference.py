"""Rewrites the parts of docs/reference/operators.md that follow from the built operators' schemas.

Those are each operator's entry in the index, its heading, its signature and its table of
attributes. An attribute's meaning starts as its summary, and is kept as the page has it after that.
"""

import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.programs import BUILD, ROOT

sys.path.insert(0, str(BUILD / "python"))

from gpud import _gpud, _operators

PAGE = ROOT / "docs/reference/operators.md"
TABLE_HEAD = "| Attribute | Type | Default | Meaning |\n|---|---|---|---|\n"
TABLE = re.compile(re.escape(TABLE_HEAD) + r"(?:\|.*\n)*")


def split(page):
    """The introduction, and each operator's section."""
    introduction, *parts = re.split(r"^## ", page, flags=re.M)
    return introduction, dict(part.split("\n", 1) for part in parts)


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


def updated(page):
    introduction, sections = split(page)
    ops = [op for op in _gpud.list_ops("local") if _operators.builtin_schema(op)]
    if links := [f"[{op}](#{op})" for op in ops if f"(#{op})" not in introduction]:
        row = f"| Other | {', '.join(links)} |\n"
        introduction = re.sub(r"(?<=\|\n)(?=\n)", row, introduction, count=1)
    order = [op for op in {**sections, **dict.fromkeys(ops)} if op in ops]
    return introduction + "\n".join(updated_section(op, sections.get(op)) for op in order)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
