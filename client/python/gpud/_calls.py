"""Where calls ran, and why, and how the daemon is doing."""

import json
import os
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from . import _gpud

Totals: TypeAlias = dict[tuple[str, str | None], int]

# By its name, what counts the calls that another library makes without Python.
other_totals: dict[str, Callable[[], Totals]] = {}

os.register_at_fork(after_in_child=_gpud.forget_calls)


class Call(NamedTuple):
    """Where a call ran. The first two fields are for programs, and the last two for people."""

    device: str
    reason: str | None
    device_name: str
    why: str


def last_call() -> Call | None:
    """Where this thread's last call ran, or None if it raised or there has been none.

    `device` is 'gpu', 'daemon_cpu' or 'local_cpu'. `reason` is None on a GPU, and otherwise
    'asked', 'small', 'no_daemon', 'no_gpu', 'no_kernel', 'gpu_failed' or 'limit'. `device_name`
    and `why` say the same in words.
    """
    fields = _gpud.last_call()
    return None if fields is None else Call(*fields)


def totals() -> Totals:
    """The calls that this process has completed, by (device, reason). A forked child has none."""
    counts = _gpud.totals()
    for other in other_totals.values():
        for key, count in other().items():
            counts[key] = counts.get(key, 0) + count
    return counts


def status() -> dict[str, Any]:
    """The daemon's devices, queues, memory and clients, as `gpudctl status --json` gives them.

    Raises UnavailableError, without waiting for one to start, if no daemon answers.
    """
    report: dict[str, Any] = json.loads(_gpud.report("status.json"))
    return report
