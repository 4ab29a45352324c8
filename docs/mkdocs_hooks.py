"""Lets the site keep the links that the pages have in the repository.

MkDocs knows only the files in docs/, but pages also link to source files and to README.md. So each
file here gets its path from the top of the repository, and every file or folder that a page links
to becomes a page too. MkDocs then checks all of these links as it checks its own.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

LINK = re.compile(r"\]\(([^)#:\s]+)[)#\s]")
PICTURES = (".gif", ".jpg", ".png", ".svg")
LANGUAGES = {".cu": "cuda", ".h": "c"}  # Other suffixes name their language.


class SourcePage(File):
    def is_documentation_page(self) -> bool:
        return True


def as_markdown(path: Path, name: str) -> str:
    if path.is_dir():
        children = sorted(x.name for x in path.iterdir() if not x.name.startswith((".", "__py")))
        body = "".join(f"- [`{child}`]({path.name}/{child})\n" for child in children)
    else:
        language = LANGUAGES.get(path.suffix, path.suffix[1:])
        body = f"`````{language}\n{path.read_text(errors='replace')}\n`````\n"
    return f"# `{name}`\n\n{body}"


def repository_file(root: Path, name: str, config: MkDocsConfig) -> File:
    is_picture = name.endswith(PICTURES)
    is_source = not is_picture and not name.endswith(".md")
    file = (SourcePage if is_source else File)(
        name,
        str(root),
        config.site_dir,
        use_directory_urls=False,
        dest_uri=f"repository/{name}" + ("" if is_picture else ".html"),
        inclusion=InclusionLevel.NOT_IN_NAV,
    )
    if is_source:
        file.content_string = as_markdown(root / name, name)
    return file


def linked_names(page: File) -> list[str]:
    folder = posixpath.dirname(page.src_uri)
    prose = page.content_string.partition("`````")[0]
    return [posixpath.normpath(posixpath.join(folder, link)) for link in LINK.findall(prose)]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    root = Path(config.docs_dir).parent
    found = {}
    for file in files:
        if file.src_dir == config.docs_dir:
            name, place = f"docs/{file.src_uri}", file.dest_uri
            file = File(
                name, str(root), config.site_dir, False, dest_uri=place, inclusion=file.inclusion
            )
        found[file.src_uri] = file

    names = [path.name for path in root.glob("*.md")]
    for file in found.values():
        if file.is_documentation_page():
            names += linked_names(file)
    while names:
        name = names.pop()
        # A link to nothing, or out of the repository, is left for MkDocs to report.
        if name not in found and not name.startswith(("..", "/")) and (root / name).exists():
            found[name] = file = repository_file(root, name, config)
            if file.is_documentation_page():
                names += linked_names(file)
    return Files(found.values())


def on_page_markdown(markdown: str, **_: object) -> str:
    """GitHub needs a backslash before a | in a table's code, and MkDocs would show it."""

    def unescape(row: re.Match[str]) -> str:
        return re.sub(r"`[^`]+`", lambda code: code[0].replace(r"\|", "|"), row[0])

    return re.sub(r"(?m)^\|.*", unescape, markdown)
