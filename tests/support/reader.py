"""Follows a page as its reader would: one shell, in a copy of a built checkout."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys

from support.programs import BUILD, ROOT, environment
from support.samples import PAGES, is_source

LIMIT = 600  # Seconds for a page.
# What would reach past the copy and the private daemon.
OUTSIDE = re.compile(
    r"\b(sudo|apt|apt-get|dpkg|pip|systemctl|kubectl|docker|skopeo|curl|wget|unset|env -i)\b"
    r"|\./dev |(?<![\w.)}])/(run|tmp|etc|usr|var|opt)/|~/|\$HOME"
)
COMPILE = "cc -Wall -Werror {0} $(pkg-config --cflags --libs gpud-client) -o {0}.out && {0}.out"


def copy_sources(target):
    def others(folder, names):
        paths = [ROOT / folder / name for name in names]
        return [path.name for path in paths if path.is_dir() and not is_source(path)] + [".git"]

    return shutil.copytree(ROOT, target, ignore=others, symlinks=True)


def copy_checkout(target):
    """The sources, and a build/ that links to what is built. Python's environment is ours."""
    build = copy_sources(target) / "build"
    build.mkdir()
    for name in ("bin", "lib", "python", "simgpu", "tests", "CTestTestfile.cmake"):
        (build / name).symlink_to(BUILD / name)
    (build / "venv").symlink_to(sys.prefix)
    return target


def commands_for(block, path):
    if block.language == "sh":
        return block.code
    source = path.with_suffix({"python": ".py", "c": ".c"}[block.language])
    source.write_text(block.code)
    name = shlex.quote(str(source))
    return (
        COMPILE.format(name) if block.language == "c" else f"{shlex.quote(sys.executable)} {name}"
    )


def output_block(block):
    """The `text` that follows a program under one heading, if any, which is what it prints."""
    following = [x for x in PAGES[block.page] if x.line > block.line and x.section == block.section]
    return following[0] if following and following[0].language == "text" else None


def stated_lines(block):
    """What the comments on its print calls and its output block say. A sentence is a remark."""
    comments = re.findall(r"^\s*printf?\(.*\);? +(?:#|//) (.*[^.\n])$", block.code, re.M)
    output = output_block(block)
    return comments + (output.code.splitlines() if output else [])


def check_output(block, printed):
    """The stated lines come in order, whatever their spacing. `...` stands for anything."""
    lines = (" ".join(line.split()) for line in printed.splitlines())
    for stated in filter(str.strip, stated_lines(block)):
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in stated.split("..."))
        is_printed = stated.strip() == "..." or any(re.fullmatch(pattern, x) for x in lines)
        assert is_printed, f"{block} does not print {stated!r}, but:\n{printed}"


def follow(blocks, folder, daemon, prefix):
    """Runs the programs in order, and checks what they print. `prefix` is an installed gpud."""
    logs = [folder / f"line{block.line}.log" for block in blocks]
    script = ["set -euo pipefail"]
    for block, log in zip(blocks, logs, strict=True):
        outside = OUTSIDE.search(block.code)
        assert not outside, f"{block} has {outside[0]!r}; a test must take it with sample()"
        # A list that ends early, as `false && true` does, would pass -e.
        script += [f"{{\n{commands_for(block, log)}\n(($? == 0))\n}} >{shlex.quote(str(log))} 2>&1"]

    libraries = next(prefix.glob("**/libgpud-client.so")).parent
    findings = folder / "findings"
    variables = environment(
        PATH=f"{prefix}/bin:{sys.prefix}/bin:{os.environ['PATH']}",
        PYTHONPATH=BUILD / "python",
        LD_LIBRARY_PATH=libraries,
        PKG_CONFIG_PATH=f"{libraries}/pkgconfig",
        CMAKE_PREFIX_PATH=prefix,
        TMPDIR=daemon.socket.parent,
        GPUD_BUILD_DIR=None,
        GPUD_ON=None,
        GPUD_SOCKET=daemon.socket,
        GPUD_CUDA_DRIVER=daemon.settled_device("gpu")["driver"] or folder / "no-driver.so",
        SIMGPU_FINDINGS=findings,
    )
    shell = subprocess.Popen(
        ["bash", "-c", "\n".join(script)],
        cwd=copy_checkout(folder / "gpud"),
        env=variables,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        status = shell.wait(LIMIT)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)  # With what it left in the background.
        shell.wait()

    printed = {x: log.read_text() for x, log in zip(blocks, logs, strict=True) if log.exists()}
    last = blocks[max(len(printed) - 1, 0)]
    assert status == 0, f"{last} ends with status {status}:\n{printed.get(last, '')}"
    assert not findings.exists() or not findings.read_text(), findings.read_text()
    for block in blocks:
        check_output(block, printed[block])
