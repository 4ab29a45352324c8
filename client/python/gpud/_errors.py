"""The exceptions, and the one warning."""

import errno
import resource
import sys
import threading
import warnings
from types import FrameType


class Error(Exception):
    """A call failed. Raised as it is for what no subclass covers, such as a crashing operator."""

    __module__ = "gpud"


class InvalidError(Error, ValueError):
    """The call breaks a rule, and would anywhere."""

    __module__ = "gpud"


class UnavailableError(Error, ConnectionError):
    """The daemon or GPU that was asked for is not there."""

    __module__ = "gpud"


class BusyError(Error):
    """A limit is reached for now; the same call may work later."""

    __module__ = "gpud"


class TooLargeError(Error):
    """The call alone is past a limit; trying again will not help."""

    __module__ = "gpud"


class OutOfMemoryError(Error, MemoryError):
    """Memory, descriptors or threads ran out."""

    __module__ = "gpud"


class DeadlineError(Error, TimeoutError):
    """The call's timeout passed."""

    __module__ = "gpud"


class FallbackWarning(RuntimeWarning):
    """A daemon was promised, but it or its GPU is missing, so work runs on a CPU."""

    __module__ = "gpud"


_BY_STATUS: dict[str, type[Error]] = {
    "invalid": InvalidError,
    "unavailable": UnavailableError,
    "busy": BusyError,
    "too_large": TooLargeError,
    "no_memory": OutOfMemoryError,
    "deadline": DeadlineError,
}


def error_for(status: str, message: str) -> Error:
    return _BY_STATUS.get(status, Error)(message)


_THREAD_LIMITS = (("RLIMIT_NPROC", "-u"), ("RLIMIT_AS", "-v"), ("RLIMIT_DATA", "-d"))
_LIMITS_BY_ERRNO: dict[int | None, tuple[tuple[str, str], ...]] = {
    errno.EAGAIN: _THREAD_LIMITS,
    errno.ENOMEM: _THREAD_LIMITS[1:],
    errno.EMFILE: (("RLIMIT_NOFILE", "-n"),),
    errno.ENFILE: (),
}


def shortage(message: str, cause: int | None) -> OutOfMemoryError | None:
    """The error, naming the limits that are set, if that errno says that something ran out."""
    if cause not in _LIMITS_BY_ERRNO:
        return None
    for name, flag in _LIMITS_BY_ERRNO[cause]:
        if (value := resource.getrlimit(getattr(resource, name))[0]) != resource.RLIM_INFINITY:
            message += f"; {name} (ulimit {flag}) is {value}"
    return OutOfMemoryError(message)


def start_thread(thread: threading.Thread, purpose: str) -> None:
    try:
        thread.start()
    except (RuntimeError, MemoryError) as error:
        message = f"cannot start a thread for {purpose}: {error}"
        raise shortage(message, errno.EAGAIN) or error from error


def _warn(message: str, category: type[Warning]) -> None:
    """Warns at the nearest line outside this package."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).startswith("gpud."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def warn_of_fallback(op: str, device: str, why: str) -> None:
    message = f"{op} ran on {device}: {why}. gpud warns once; gpud.totals() counts all such calls."
    _warn(message, FallbackWarning)


def warn_of_grid_shape(op: str) -> None:
    message = (
        f"{op} ignores grid_shape, because transform_type is 'type_2', which takes its grid from "
        "source. To go from points to a grid, pass transform_type='type_1'."
    )
    _warn(message, UserWarning)
