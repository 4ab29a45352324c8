"""A Debian system with systemd as PID 1, in a container that cannot see the checkout."""

import contextlib
import subprocess
from pathlib import Path

from deploy.tools import attempt, isolated, need
from support.programs import PATIENCE, wait_until

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"


def children_of(pid):
    return [int(x) for x in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Machine:
    def __init__(self, init):
        self.init = init
        self.files = Path(f"/proc/{init}/root")

    def attempt(self, script, user="root", stdin=""):
        enter = ["nsenter", "--all", "--root", "--wd", "--target", self.init]
        become = ["setpriv", "--reuid", user, "--regid", user, "--init-groups"]
        return attempt(
            *enter, "env", "-i", f"PATH={PATH}", *become, "sh", "-ec", script, stdin=stdin
        )

    def run(self, script, **settings):
        result = self.attempt(script, **settings)
        assert result.returncode == 0, f"{script}:\n{result.stdout}{result.stderr}{self.log()}"
        return result.stdout.strip()

    def write(self, path, content):
        target = self.files / path.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content.encode() if isinstance(content, str) else content)

    def show(self, name, unit="gpud.service"):
        return self.run(f"systemctl show --value --property {name} {unit}")

    def log(self):
        return self.attempt("journalctl --sync; journalctl -o cat -u gpud.service").stdout


@contextlib.contextmanager
def booted(debian_root, folder):
    """Boots a copy of debian_root. Its changes go in an overlay, which ends with it."""
    need("systemd-nspawn:systemd-container")
    script = """mount -t tmpfs none "$1" && cd "$1" && mkdir changes work root &&
        mount -t overlay none -o "lowerdir=$0,upperdir=changes,workdir=work" root &&
        exec systemd-nspawn --quiet --directory root --register=no --keep-unit --private-network \
            --link-journal=no --resolv-conf=off --console=pipe --boot"""
    log = folder / "boot.log"
    (folder / "root").mkdir()
    with isolated() as prefix, log.open("w") as output:
        command = [*prefix, "sh", "-c", script, debian_root, folder / "root"]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

        def find_init():
            assert process.poll() is None, log.read_text()
            with contextlib.suppress(OSError):
                for pid in (x for nspawn in children_of(process.pid) for x in children_of(nspawn)):
                    if Path(f"/proc/{pid}/comm").read_text() == "systemd\n":
                        return pid
            return None

        def is_up():
            state = machine.attempt("systemctl is-system-running --wait").stdout
            return state.strip() in ("running", "degraded")

        try:
            machine = Machine(wait_until(find_init, "systemd runs"))
            wait_until(is_up, "the system is up")
            yield machine
        finally:
            process.kill()
            process.wait(PATIENCE)
