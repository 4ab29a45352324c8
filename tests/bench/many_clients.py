"""Many light connections and one heavy client, for service.py.

The Python package has one connection a process, so this calls the C library.
"""

import contextlib
import ctypes
import multiprocessing
import statistics
import time
from array import array
from collections import deque
from typing import NamedTuple

from support.programs import BUILD, PATIENCE

CLIENTS_A_PROCESS = 50  # The library allows 64, and a forked child inherits some.
FLOOD_DEPTH = 512  # Twice what the daemon lets one client have open.
STEPS = 64
ON_DAEMON = 3
FLOAT32 = 2 | 32 << 8 | 1 << 16

library = ctypes.CDLL(str(BUILD / "lib/libgpud-client.so"))
library.gpud_error.restype = ctypes.c_char_p
processes = multiprocessing.get_context("fork")
byref, size = ctypes.byref, ctypes.c_size_t


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_uint32),
        ("rank", ctypes.c_uint32),
        ("shape", ctypes.c_int64 * 32),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("flags", ctypes.c_uint32),
        ("timeout", ctypes.c_double),
        ("user", ctypes.c_void_p),
        ("place", ctypes.c_uint32),
        ("reserved", ctypes.c_uint32),
    )


def check(status):
    if status:
        raise RuntimeError(library.gpud_error().decode())


@contextlib.contextmanager
def connection():
    client = ctypes.c_void_p()
    check(library.gpud_client_open(None, byref(client)))
    try:
        yield client
    finally:
        library.gpud_client_close(client)


def tensor(values):
    return byref(Tensor(values.buffer_info()[0], FLOAT32, 1, (len(values),)))


class Request:
    """A chain of gelus, which give numbers this large back as they are."""

    def __init__(self, client, seed, length=16, steps=1):
        self.input = array("f", [100 + seed % 1000003]) * length
        self.output = array("f", [0]) * length
        self.handle, value = ctypes.c_void_p(), ctypes.c_uint32()
        options = Options(ctypes.sizeof(Options), place=ON_DAEMON)
        check(library.gpud_request_new(client, byref(options), byref(self.handle)))
        check(library.gpud_request_input(self.handle, tensor(self.input), byref(value)))
        for _ in range(steps):
            operands = byref(ctypes.c_uint32(value.value)), size(1), None, size(0), byref(value)
            check(library.gpud_request_step(self.handle, b"gelu", *operands, size(1)))
        check(library.gpud_request_output(self.handle, value, tensor(self.output)))

    def submit(self):
        check(library.gpud_submit(byref(self.handle), size(1), None))
        return self

    def finish(self):
        check(library.gpud_wait(self.handle, ctypes.c_double(PATIENCE), None))
        library.gpud_request_free(self.handle)
        assert self.output.tobytes() == self.input.tobytes(), "a wrong answer"

    def time(self):
        start = time.perf_counter()
        check(library.gpud_request_run(self.handle))
        seconds = time.perf_counter() - start
        self.finish()
        return seconds


class HeavyLoad(NamedTuple):
    length: int
    seconds: float  # Of one request, on an idle daemon.


class Result(NamedTuple):
    answers: int
    wait: float
    during: object


def calibrate():
    """Finds the request that takes about a millisecond."""
    heavy = HeavyLoad(16384, 1e-3)
    with connection() as client:
        for _ in range(3):
            length = max(16, round(heavy.length * 1e-3 / heavy.seconds))
            times = [Request(client, seed, length, STEPS).time() for seed in range(51)]
            heavy = HeavyLoad(length, statistics.median(times))
    return heavy


def flood(length, ready, done):
    with connection() as client:
        requests = deque(Request(client, i, length, STEPS).submit() for i in range(FLOOD_DEPTH))
        count = len(requests)
        ready.release()
        while not done.is_set():
            requests.popleft().finish()
            requests.append(Request(client, count, length, STEPS).submit())
            count += 1
        for request in requests:
            request.finish()
    return count


def trickle(connections, ready, done):
    """Each connection makes a request at the start, and then about one a second."""
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(connection()) for _ in range(connections)]
        seed = 1000 * multiprocessing.current_process().pid
        for count, client in enumerate(clients, 1):
            Request(client, seed + count).time()
        ready.release()
        while not done.wait(1 / CLIENTS_A_PROCESS):
            count += 1
            Request(clients[count % connections], seed + count).time()
    return count


def run(heavy, connections, seconds, observe):
    ready, done, answers = processes.Semaphore(0), processes.Event(), processes.Value("q")

    def work(job, argument):
        count = job(argument, ready, done)
        with answers.get_lock():
            answers.value += count

    counts = range(connections, 0, -CLIENTS_A_PROCESS)
    jobs = [(trickle, min(count, CLIENTS_A_PROCESS)) for count in counts]
    children, waits = [], []
    try:
        for job in [*jobs, (flood, heavy.length)]:
            children.append(processes.Process(target=work, args=job, daemon=True))
            children[-1].start()
            assert ready.acquire(timeout=PATIENCE), "a client did not start"
        with connection() as client:
            until = time.monotonic() + seconds
            while time.monotonic() < until or len(waits) < 5:
                waits.append(Request(client, len(waits)).time())
                time.sleep(0.002)
            during = observe()
    finally:
        done.set()
    for child in children:
        child.join()
    assert all(child.exitcode == 0 for child in children), "a client failed"
    return Result(answers.value + len(waits), statistics.median(waits), during)


def settled(observe, seconds=3):
    """What observe() gives once it has not changed for long enough for idle memory to be freed."""
    latest, since = observe(), time.monotonic()
    while time.monotonic() < since + seconds:
        time.sleep(0.1)
        if (now := observe()) != latest:
            latest, since = now, time.monotonic()
    return latest
