"""The samples in the docs that need a framework."""

import subprocess
import sys

from support.programs import BUILD, environment
from support.reader import LIMIT, check_output
from support.samples import PAGES

# They share a process, because importing a framework takes far longer than they do.
RUN_EACH = """
import contextlib, runpy, sys
sys.modules["torchkbnufft"] = None  # mri-nufft would import it, which new PyTorch makes fail.
for path in sys.argv[1:]:
    with open(path + ".out", "w") as out, contextlib.redirect_stdout(out):
        runpy.run_path(path, run_name="__main__")
"""


def test_they_print_what_their_pages_say(gpu_daemon, tmp_path):
    blocks = [block for page in PAGES.values() for block in page if block.needs_a_framework]
    assert {"docs/guides/from-addons.md", "docs/guides/pytorch.md"} <= {x.page for x in blocks}
    paths = {block: tmp_path / f"{str(block).replace('/', '-')}.py" for block in blocks}
    for block, path in paths.items():
        path.write_text(block.code)
    variables = environment(
        PYTHONPATH=BUILD / "python",
        GPUD_ON=None,
        GPUD_SOCKET=gpu_daemon.socket,
        GPUD_GPUS="none",  # For a sample's own gpud.serve().
    )
    command = [sys.executable, "-c", RUN_EACH, *paths.values()]
    subprocess.run(command, cwd=tmp_path, env=variables, timeout=LIMIT, check=True)
    for block, path in paths.items():
        check_output(block, path.with_suffix(".py.out").read_text())
