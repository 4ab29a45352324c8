"""What the deployment tests share."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from support.programs import ROOT, environment, wait_until

CACHE = ROOT / "build/deploy"
LONG = 3600  # Seconds, for what builds or downloads.
# A whole function, in the fused operator's text form.
SHRINK = "x: y = abs(x) - 1; where(y > 0, sign(x) * y, 0)"


def attempt(*command, cwd="/", timeout=600, stdin="", **variables):
    """Runs a command, by default away from the checkout. A variable that is None is removed."""
    return subprocess.run(
        list(map(str, command)),
        env=environment(**variables),
        cwd=cwd,
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        check=False,
    )


def output_of(*command, **settings):
    result = attempt(*command, **settings)
    assert result.returncode == 0, f"{command}:\n{result.stdout[-8000:]}{result.stderr[-8000:]}"
    return result.stdout


def need(*programs):
    """Installs with apt each PROGRAM, or PROGRAM:PACKAGE, that is missing."""
    missing = [name.split(":")[-1] for name in programs if not shutil.which(name.split(":")[0])]
    if missing:
        output_of("apt-get", "update", "-qq")
        install = ["apt-get", "install", "-y", "-qq", "--no-install-recommends"]
        output_of(*install, *missing, DEBIAN_FRONTEND="noninteractive")


def hiding(*folders):
    """The start of a command that finds these folders empty."""
    script = """while [ "$1" != -- ]; do mount -t tmpfs none "$1" || exit; shift; done
        shift; exec "$@" """
    return ["unshare", "--mount", "sh", "-c", script, "sh", *folders, "--"]


def own_cgroup():
    mount = output_of("findmnt", "-n", "-t", "cgroup2", "-o", "TARGET").splitlines()[0]
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    return Path(mount + next(line for line in lines if line.startswith("0::"))[3:])


@contextlib.contextmanager
def isolated():
    """The start of a command that gets its own cgroup, mounts, network and process ids.

    The cgroup is below ours, so whatever limits this process limits the command too. What still
    runs in it at the end is killed.
    """
    group = own_cgroup() / f"gpud-test-{os.getpid()}-{os.urandom(4).hex()}"
    group.mkdir()
    enter = 'echo $$ >"$0/cgroup.procs" && exec "$@"'
    unshare = ["unshare", "-C", "-m", "-n", "-p", "-f", "--kill-child", "--mount-proc"]
    prepare = 'mount -t tmpfs none /run && mount -t cgroup2 none /sys/fs/cgroup && exec "$@"'
    try:
        yield ["sh", "-c", enter, str(group), *unshare, "sh", "-c", prepare, "sh"]
    finally:
        (group / "cgroup.kill").write_text("1")
        wait_until(lambda: "populated 0" in (group / "cgroup.events").read_text(), "it is empty")
        for folder, _, _ in os.walk(group, topdown=False):
            os.rmdir(folder)
