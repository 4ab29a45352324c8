"""Calls that do not wait. One thread collects all of them."""

from __future__ import annotations

import concurrent.futures
import logging
import os
import threading
from collections.abc import Generator
from typing import Any

from . import _gpud
from ._calls import Call, last_call
from ._errors import Error, start_thread
from ._job import Job, one_step
from ._types import Input, Out, Place


class Future(concurrent.futures.Future[Any]):
    """The outputs of a call that was submitted.

    It is a concurrent.futures.Future that asyncio can also await. Callbacks run on the thread that
    completes all futures, so they must not wait for one.
    """

    __module__ = "gpud"

    _job: Job | None = None
    _call: Call | None = None

    @property
    def call(self) -> Call | None:
        """Where it ran, as last_call() says it; None unless it has succeeded."""
        return self._call

    def cancel(self) -> bool:
        """Gives the call up, unless it is done, and returns whether it is now cancelled.

        With `out`, this waits until nothing writes there any more.
        """
        job = self._job
        if job is None or _pending.pop(job.request, None) is None:
            return self.cancelled()
        try:
            job.request.cancel()
            if job.has_out:
                job.request.wait()
        finally:
            self._job = None
            super().cancel()
            self.set_running_or_notify_cancel()
        return True

    def __await__(self) -> Generator[Any, None, Any]:
        import asyncio  # It is slow to import, and whoever awaits has done so.

        return asyncio.wrap_future(self).__await__()


# Whoever takes a request out of here completes its future.
_pending: dict[_gpud.Request, tuple[Future, Job]] = {}
_collector: threading.Thread | None = None
_collector_lock = threading.Lock()


def _complete(request: _gpud.Request) -> None:
    if (entry := _pending.pop(request, None)) is None:
        return
    future, job = entry
    future._job = None
    try:
        outputs = job.collect()
    except Exception as error:
        future.set_exception(error.with_traceback(None))
    else:
        future._call = last_call()
        future.set_result(outputs)


def _collect() -> None:
    while True:
        try:
            _complete(_gpud.next_completed())
        except BaseException:  # Such as SystemExit from a callback: other futures still need this.
            logging.getLogger("gpud").exception("a future's callback failed")


def _fail_inherited() -> None:
    global _collector, _collector_lock
    _collector, _collector_lock = None, threading.Lock()
    while _pending:
        _, (future, _) = _pending.popitem()
        Future.__init__(future)  # Its lock, waiters and callbacks are the parent's.
        future._job = None
        future.set_exception(Error("the call was pending at a fork, and stays with the parent"))


os.register_at_fork(after_in_child=_fail_inherited)


def start(job: Job) -> Future:
    global _collector
    with _collector_lock:
        if _collector is None:
            thread = threading.Thread(target=_collect, name="gpud-futures", daemon=True)
            start_thread(thread, "futures")
            _collector = thread
    future = Future()
    future._job = job
    _pending[job.request] = future, job
    try:
        job.request.submit()
    except BaseException:
        future.cancel()
        raise
    return future


def submit(
    op: str,
    /,
    *arrays: Input | None,
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
    **attrs: object,
) -> Future:
    """Starts what run() would do, and returns a Future of its outputs.

    Mistakes in the arguments are raised here. Leave the arrays alone until the future is done.
    """
    return start(one_step(op, *arrays, out=out, on=on, timeout=timeout, **attrs))
