"""Importing this makes fork() safe beside other threads under AddressSanitizer.

Before LLVM 18 its allocator stays locked in the child if another thread was in it, so a fork waits
until they all sleep. Without the sanitizer nothing waits, and the fork races with gpud's threads.
"""

import contextlib
import ctypes
import os
import threading
import time
from pathlib import Path


def other_threads_sleep():
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            is_own = int(thread.name) == threading.get_native_id()
            if not is_own and ") S " not in (thread / "stat").read_text():
                return False
    return True


def await_sleeping_threads():
    # A thread may wake one that has been looked at already, so once is not enough.
    quiet = 0
    while quiet < 3:
        time.sleep(0.001)
        quiet = quiet + 1 if other_threads_sleep() else 0


if hasattr(ctypes.CDLL(None), "__asan_init"):
    os.register_at_fork(before=await_sleeping_threads)
