"""The site's configuration refuses broken links. ./dev docs applies it to the real pages."""

import shutil
import subprocess
import sys

import pytest
from support.programs import ROOT

pytestmark = pytest.mark.once

SMALL_SITE = "INHERIT: real.yml\nplugins: []\nnav: [docs/index.md]\n"


def build(folder, files):
    """Builds a site of one page, a README and a source file, with `files` written over them."""
    pytest.importorskip("mkdocs", reason="./dev test and ./dev docs install it")
    defaults = {
        "mkdocs.yml": SMALL_SITE,
        "README.md": "# Read me\n",
        "docs/index.md": "# A GPU's speed\n",
        "examples/gelu.c": "int unusual_name;\n",
    }
    for name, text in (defaults | files).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    shutil.copy(ROOT / "mkdocs.yml", folder / "real.yml")
    shutil.copy(ROOT / "docs/mkdocs_hooks.py", folder / "docs")
    command = [sys.executable, "-m", "mkdocs", "build"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_links_lead_to_pages_of_the_linked_files(tmp_path):
    files = {
        "README.md": "[a](docs/index.md#a-gpus-speed)\n",
        "docs/index.md": "# A GPU's speed\n[a](../examples/)\n\n| a |\n|---|\n| `x\\|y` |\n",
    }
    result = build(tmp_path, files)
    assert result.returncode == 0, result.stderr
    pages = {x.name: x.read_text() for x in (tmp_path / "build/site").rglob("*.html")}
    assert 'href="../index.html#a-gpus-speed"' in pages["README.md.html"]
    assert 'href="repository/examples.html"' in pages["index.html"]
    assert "<code>x|y</code>" in pages["index.html"]
    assert 'href="examples/gelu.c.html"' in pages["examples.html"]
    assert "unusual_name" in pages["gelu.c.html"]


def test_each_kind_of_broken_link_fails_the_build(tmp_path):
    files = {
        "README.md": "[a](docs/no-page.md) [b](docs/index.md#no-anchor)\n",
        "CONTRIBUTING.md": "[a](no-file)\n",
        "docs/index.md": "[a](../examples/no-source.c) ![b](no-picture.png) [c](#no-heading)\n",
        "docs/not-in-nav.md": "# Lost\n",
    }
    result = build(tmp_path, files)
    assert result.returncode != 0 and "Aborted with 7 warnings" in result.stdout + result.stderr
    for name in ("page", "anchor", "file", "source", "picture", "heading"):
        assert f"no-{name}" in result.stderr
    assert "not-in-nav.md" in result.stderr
