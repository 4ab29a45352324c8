"""The files that docs/contributing/new-operator.md shows compile against today's headers."""

import os
import re

import pytest
from install.tools import output_of
from support.programs import BUILD, FATBINS, ROOT
from support.samples import sample


@pytest.mark.once
def test_the_pages_files_compile(tmp_path):
    blocks = [
        sample("docs/contributing/new-operator.md", "scale/scale.h */"),
        sample("docs/contributing/new-operator.md", "scale/op.c */"),
        sample("docs/contributing/new-operator.md", "scale/reference.c */"),
        sample("docs/contributing/new-operator.md", "scale/cpu.c */"),
        sample("docs/contributing/new-operator.md", "scale/launch.c */"),
        sample("docs/contributing/new-operator.md", "scale/kernels.cu */"),
        sample("docs/contributing/new-operator.md", "scale_test.c */"),
    ]
    paths = [tmp_path / block.split()[1] for block in blocks]
    for path, block in zip(paths, blocks, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block)
    includes = [f"-I{path}" for path in (tmp_path, ROOT, ROOT / "kernels/include", ROOT / "tests")]
    flags = ["-fsyntax-only", "-Wall", "-Werror", "-D_GNU_SOURCE", "-DISA_SUFFIX=baseline"]
    output_of(os.environ.get("CC", "cc"), *flags, *includes, *tmp_path.rglob("*.c"))

    nvcc = re.search(r"^GPUD_NVCC:\w+=(/.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)
    if nvcc and FATBINS:
        output_of(nvcc[1], "--ptx", *includes, *tmp_path.rglob("*.cu"), "-o", tmp_path / "ptx")
