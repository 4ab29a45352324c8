"""Turns the package's docstrings, which are plain text for help(), into Markdown for the site."""

import re
import textwrap

import griffe


def as_markdown(paragraph: str) -> str:
    if paragraph.lstrip().startswith(">>>"):
        return f"```pycon\n{textwrap.dedent(paragraph)}\n```"
    if paragraph.startswith("    "):
        return paragraph
    # Outside backticks, a shape such as [coils, *image] is neither a link nor emphasis.
    return re.sub(r"(`[^`]*`)|[*\[]", lambda found: found[1] or "\\" + found[0], paragraph)


class PlainDocstrings(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            paragraphs = obj.docstring.value.split("\n\n")
            obj.docstring.value = "\n\n".join(map(as_markdown, paragraphs))

    def on_class_members(self, *, cls: griffe.Class, **_: object) -> None:
        """An attribute that only __init__ sets is shown only if it has a docstring."""
        for name, member in list(cls.members.items()):
            if member.is_alias:
                continue
            if member.labels == {"instance-attribute"} and not member.docstring:
                del cls.members[name]
