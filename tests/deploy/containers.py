"""Runs an OCI archive as a kubelet would: its own namespaces, no capabilities, a read-only root."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from deploy.tools import need, output_of
from support.programs import PATIENCE, wait_until


def descendants(pid):
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return
    for child in children:
        yield int(child)
        yield from descendants(child)


def process_status(pid):
    try:
        text = Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return {}
    return dict(re.findall(r"^(\w+):\s*(.*)$", text, re.M))


class Image:
    def __init__(self, archive, folder):
        need("umoci", "bwrap:bubblewrap", "setpriv:util-linux")
        layout, bundle = folder / "layout", folder / "bundle"
        shutil.unpack_archive(archive, layout, "tar")
        (entry,) = json.loads((layout / "index.json").read_text())["manifests"]
        self.name = entry["annotations"]["org.opencontainers.image.ref.name"]
        output_of("umoci", "unpack", "--image", f"{layout}:{self.name}", bundle)
        self.root = bundle / "rootfs"

        def read(reference):
            return json.loads(
                (layout / "blobs" / reference["digest"].replace(":", "/")).read_text()
            )

        self.config = read(read(entry)["config"])["config"]
        self.variables = dict(each.split("=", 1) for each in self.config["Env"])
        linked = output_of("ldd", shutil.which("setpriv"))
        self.loader = re.search(r"^\s*(/\S+)", linked, re.M)[1]
        self._setpriv = [shutil.which("setpriv"), *re.findall(r"=> (/\S+)", linked)]

    def command_line(self, command, uid, mounts, variables):
        """mounts maps a path in the container to a folder, or to a folder and "ro"."""
        line = ["bwrap", "--ro-bind", self.root, "/", "--proc", "/proc", "--dev", "/dev"]
        line += ["--unshare-pid", "--unshare-ipc", "--unshare-net", "--as-pid-1", "--clearenv"]
        line += ["--cap-drop", "ALL", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
        for target, source in mounts.items():
            is_read_only = isinstance(source, tuple)
            line += ["--ro-bind", source[0], target] if is_read_only else ["--bind", source, target]
        for name, value in (self.variables | variables).items():
            line += ["--setenv", name, value]
        # The image has nothing to change the uid with, so it borrows this machine's setpriv.
        for file in self._setpriv:
            line += ["--ro-bind", file, f"/dev/borrowed/{Path(file).name}"]
        line += [self.loader, "--library-path", "/dev/borrowed", "/dev/borrowed/setpriv"]
        line += [f"--reuid={uid}", f"--regid={uid}", "--clear-groups", "--no-new-privs"]
        line += ["--inh-caps=-all", "--ambient-caps=-all"]
        return [*line, *(command or self.config["Entrypoint"])]


class Container:
    def __init__(self, line, folder, data):
        folder.mkdir()
        self._output, self._log = folder / "output", folder / "log"
        (folder / "input").write_bytes(data)
        with (
            (folder / "input").open("rb") as given,
            self._output.open("wb") as output,
            self._log.open("wb") as log,
        ):
            self.process = subprocess.Popen(
                line, stdin=given, stdout=output, stderr=log, umask=0o22
            )

    def first_process(self, name):
        """Our pid for the container's PID 1, once it is that program and is waiting."""

        def find():
            assert self.process.poll() is None, self.log()
            for pid in descendants(self.process.pid):
                status = process_status(pid)
                is_first = status.get("NSpid", "").endswith("\t1")
                if is_first and status["Name"] == name and status["State"].startswith("S"):
                    return pid
            return None

        return wait_until(find, f"{name} runs")

    def signal(self, name, number):
        os.kill(self.first_process(name), number)

    def wait(self):
        return self.process.wait(PATIENCE)

    def output(self):
        return self._output.read_bytes()

    def log(self):
        return self._log.read_text()
