"""The process of a private daemon."""

import collections
import concurrent.futures
import contextlib
import logging
import os
import shutil
import signal
import socket
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from . import _gpud
from ._errors import InvalidError, UnavailableError, shortage, start_thread

_PROGRAM = Path(__file__).with_name("bin") / "gpud"
_START_SECONDS = 60
_STOP_SECONDS = 10  # It gives running work 5.
_POLL_SECONDS = 0.002
_EXIT_USAGE = 2
_STDERR = 2

# What a service manager has said to this process is not meant for the daemon.
_NOT_INHERITED = (b"LISTEN_", b"NOTIFY_SOCKET", b"WATCHDOG_")

_log = logging.getLogger("gpud")


def _find_program() -> str:
    program = str(_PROGRAM) if _PROGRAM.exists() else shutil.which("gpud")
    if program is None:
        raise FileNotFoundError(f"there is no gpud program at {_PROGRAM} or on PATH")
    return program


def _wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _above_stdio(make: Callable[[], Sequence[int]]) -> Sequence[int]:
    """New descriptors that were never 0, 1 or 2, even if the application has closed those."""
    with contextlib.ExitStack() as placeholders:
        while True:
            while (placeholder := os.open("/", os.O_PATH)) <= _STDERR:
                placeholders.callback(os.close, placeholder)
            os.close(placeholder)
            if min(descriptors := make()) > _STDERR:
                return descriptors
            for descriptor in descriptors:  # Another thread has just closed a low one.
                os.close(descriptor)


class Daemon:
    def __init__(self, path: str, flags: list[str]) -> None:
        self._socket = path
        self._flags = [f"--socket={path}", "--socket-mode=600", *flags]
        self._pid: concurrent.futures.Future[int] = concurrent.futures.Future()
        self._exit_code: int | None = None
        self._last_lines: collections.deque[str] = collections.deque(maxlen=5)
        self._keeper = threading.Thread(target=self._keep, name="gpud-serve", daemon=True)

    @property
    def pid(self) -> int:
        return self._pid.result()

    def start(self, needs_gpu: bool) -> None:
        start_thread(self._keeper, "a private daemon")
        try:
            self._pid.result()
            has_answered = _wait_until(lambda: self._has_ended() or self._listens(), _START_SECONDS)
        except (OSError, ValueError) as error:
            message = f"cannot start a private daemon: {error}"
            cause = getattr(error, "errno", None)
            raise shortage(message, cause) or UnavailableError(message) from error
        if not has_answered:
            raise UnavailableError(f"the private daemon did not answer in {_START_SECONDS} s")
        try:
            _gpud.ping(os.fsencode(self._socket), "gpu" if needs_gpu else "daemon")
        except UnavailableError:
            if self._listens() or not _wait_until(self._has_ended, _STOP_SECONDS):
                raise
            self._keeper.join(_STOP_SECONDS)
            kind = InvalidError if self._exit_code == _EXIT_USAGE else UnavailableError
            said = "\n".join(self._last_lines) or f"it ended with status {self._exit_code}"
            raise kind(f"cannot start a private daemon: {said}") from None

    def stop(self) -> None:
        if self._pid.cancel() or self._pid.exception():
            return
        try:
            self._end_with(signal.SIGTERM)
        finally:
            self._end_with(signal.SIGKILL)
        self._keeper.join(1)

    def _keep(self) -> None:
        """Starts the daemon and passes on its log. The kernel stops the daemon when the thread
        that started it ends, and this one lasts as long as both it and the process do."""
        if not self._pid.set_running_or_notify_cancel():
            return
        with contextlib.ExitStack() as stack:
            try:
                reader, writer = _above_stdio(os.pipe)
                log = stack.enter_context(open(reader, "rb", buffering=0))
                with open(writer, "wb"):
                    self._pid.set_result(self._spawn(writer))
            except Exception as error:
                self._pid.set_exception(error)
                return
            # Unbuffered, because a buffer's lock would be held at every fork.
            unfinished = b""
            while chunk := log.read(65536):
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for line in lines:
                    self._last_lines.append(line.decode(errors="replace"))
                    _log.info("%s", self._last_lines[-1])

    def _spawn(self, log: int) -> int:
        command = tuple(map(os.fsencode, [_find_program(), *self._flags]))
        variables = tuple(
            name + b"=" + value
            for name, value in os.environb.copy().items()
            if not name.startswith(_NOT_INHERITED)
        )
        return _gpud.spawn(command, variables, log)

    def _listens(self) -> bool:
        """Unlike a ping, this does not fail for as long as a required GPU is missing."""
        (descriptor,) = _above_stdio(lambda: [socket.socket(socket.AF_UNIX).detach()])
        with socket.socket(fileno=descriptor) as probe:
            probe.setblocking(False)
            return probe.connect_ex(self._socket) == 0

    def _has_ended(self) -> bool:
        if self._exit_code is None:
            try:
                pid, status = os.waitpid(self.pid, os.WNOHANG)
            except ChildProcessError:  # The application ignores SIGCHLD, or waits for any child.
                pid, status = self.pid, 0
            self._exit_code = os.waitstatus_to_exitcode(status) if pid else None
        return self._exit_code is not None

    def _end_with(self, number: int) -> None:
        if not self._has_ended():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)
                os.kill(self.pid, signal.SIGCONT)
            _wait_until(self._has_ended, _STOP_SECONDS)
