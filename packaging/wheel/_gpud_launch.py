"""The wheel's gpud and gpudctl commands. Outside the package, so that they load no NumPy."""

import os
import signal
import sys


def _become(name: str) -> None:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "gpud", "bin", name)
    os.execv(program, [program, *sys.argv[1:]])


def gpud() -> None:
    _become("gpud")


def gpudctl() -> None:
    _become("gpudctl")
