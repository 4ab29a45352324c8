"""gpud.serve(): a private daemon, and how this process and its children come to use it."""

import atexit
import os
import shutil
import tempfile
import threading
from typing import Any, Self

from ._daemon import Daemon
from ._errors import InvalidError, UnavailableError

_VARIABLE = "GPUD_SOCKET"
_MAX_SOCKET_BYTES = 107


class Server:
    """A private daemon, from serve(). `socket` is its path, and `pid` its process."""

    __module__ = "gpud"

    socket: str
    pid: int

    def __init__(self, settings: dict[str, Any]) -> None:
        flags = [_flag(name, value) for name, value in settings.items() if value is not None]
        self.socket = _make_socket_path()
        self._owner = os.getpid()
        self._daemon = Daemon(self.socket, flags)
        try:
            self._daemon.start(needs_gpu=_requires_gpu(settings))
            self.pid = self._daemon.pid
            _enter(self)
        except BaseException:
            _leave(self)
            self._stop()
            raise

    def close(self) -> None:
        """Restores GPUD_SOCKET, and stops the daemon unless this is a forked child."""
        if _leave(self) and os.getpid() == self._owner:
            self._stop()

    def _stop(self) -> None:
        try:
            self._daemon.stop()
        finally:
            shutil.rmtree(os.path.dirname(self.socket), ignore_errors=True)

    def __enter__(self) -> Self:
        if self not in _servers:
            raise InvalidError("this private daemon has been closed; call gpud.serve() again")
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<gpud.Server at {self.socket}>"


def serve(**settings: Any) -> Server:
    """Starts a private daemon, which this process and the children that it starts then use.

        >>> with gpud.serve(max_device_memory="2G"):
        ...     y = gpud.gelu(x, on="daemon")

    The settings are the flags of `gpud --help`, with underscores. With require_gpu=True this waits
    for the GPU, and raises UnavailableError if there is none. The daemon stops at the end of the
    block, at close(), or with the process. It logs to the "gpud" logger, at level INFO.
    """
    return Server(settings)


def _flag(name: str, value: object) -> str:
    if name in ("socket", "socket_mode"):
        raise InvalidError(f"serve: {name} cannot be set, for the socket is private")
    if isinstance(value, list | tuple):
        value = (":" if name == "pack_path" else ",").join(map(str, value))
    flag = f"--{name.replace('_', '-')}={value}"
    if "\0" in flag:
        raise InvalidError(f"serve: {name} is {value!r}; it must hold no NUL")
    return flag


def _requires_gpu(settings: dict[str, Any]) -> bool:
    given = settings.get("require_gpu")
    text = os.environ.get("GPUD_REQUIRE_GPU", "") if given is None else str(given)
    return text.strip().lower() not in ("", "0", "false", "no", "off")


def _make_socket_path() -> str:
    """In a new folder that only this user can enter."""
    problems = []
    for parent in (None, "/tmp", "/dev/shm"):
        try:
            folder = os.path.abspath(tempfile.mkdtemp(prefix="gpud-", dir=parent))
        except OSError as error:
            problems.append(str(error))
            continue
        path = os.path.join(folder, "gpud.sock")
        if len(os.fsencode(path)) <= _MAX_SOCKET_BYTES:
            return path
        os.rmdir(folder)
        problems.append(f"{path} is too long")
    raise UnavailableError(f"cannot make a private socket; set TMPDIR ({'; '.join(problems)})")


# The open servers, of which the last is in use, and the variable as it was before the first.
_servers: list[Server] = []
_outer_socket: str | None = None
_lock = threading.RLock()


def _use(socket: str | None) -> None:
    """The extension looks at the variable on every call."""
    if socket is None:
        os.environ.pop(_VARIABLE, None)
    else:
        os.environ[_VARIABLE] = socket


def _enter(server: Server) -> None:
    global _outer_socket
    with _lock:
        if not _servers:
            _outer_socket = os.environ.get(_VARIABLE)
        _servers.append(server)
        _use(server.socket)
    _SocketForChildren.install()


def _leave(server: Server) -> bool:
    with _lock:
        if server not in _servers:
            return False
        _servers.remove(server)
        _use(_servers[-1].socket if _servers else _outer_socket)
        return True


class _SocketForChildren:
    """Children of a fork server get the environment that it started with, not today's. They do get
    multiprocessing's configuration, pickled, so this carries the variable along in there."""

    @classmethod
    def install(cls) -> None:
        import multiprocessing

        getattr(multiprocessing.current_process(), "_config", {})["gpud"] = cls()

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive_in_child, (os.environ.get(_VARIABLE),)


def _arrive_in_child(socket: str | None) -> _SocketForChildren:
    _use(socket)
    return _SocketForChildren()


@atexit.register
def _close_all() -> None:
    for server in _servers[::-1]:
        server.close()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)
