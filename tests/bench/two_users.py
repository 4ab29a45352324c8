"""A user with one blocking connection against a user with many, for service.py. Needs root."""

import contextlib
import os
import time
from collections import deque
from functools import partial

from many_clients import CLIENTS_A_PROCESS, STEPS, Request, connection, processes
from support.programs import PATIENCE

LONE_UID, CROWD_UID = 61001, 61002


def block(length, ready, done, answers):
    os.setuid(LONE_UID)
    with connection() as client:
        ready.release()
        while not done.value:
            Request(client, answers.value, length, STEPS).time()
            answers.value += 1


def keep_busy(connections, length, ready, done, answers):
    """Keeps one request open on each connection."""
    os.setuid(CROWD_UID)
    with contextlib.ExitStack() as stack:
        clients = deque(stack.enter_context(connection()) for _ in range(connections))
        requests = deque(Request(client, 0, length, STEPS).submit() for client in clients)
        ready.release()
        while not done.value:
            requests.popleft().finish()
            answers.value += 1
            requests.append(Request(clients[0], answers.value, length, STEPS).submit())
            clients.rotate(-1)
        for request in requests:
            request.finish()


def lone_users_share(length, connections, seconds):
    """Both users send the same request, so their answers divide as the device's time does."""
    ready, done = processes.Semaphore(0), processes.RawValue("b")
    counts = range(connections, 0, -CLIENTS_A_PROCESS)
    users = [block] + [partial(keep_busy, min(count, CLIENTS_A_PROCESS)) for count in counts]
    answers, children = [processes.RawValue("q") for _ in users], []
    try:
        for user, count in zip(users, answers, strict=True):
            arguments = (length, ready, done, count)
            children.append(processes.Process(target=user, args=arguments, daemon=True))
            children[-1].start()
            assert ready.acquire(timeout=PATIENCE), "a client did not start"
        # A process counts its answers in order, so the window must hold several rounds of them.
        before = [count.value for count in answers]
        until = time.monotonic() + seconds
        gained = [0]
        while time.monotonic() < until or sum(gained[1:]) < 4 * connections:
            time.sleep(0.1)
            assert all(child.is_alive() for child in children), "a client failed"
            gained = [count.value - start for count, start in zip(answers, before, strict=True)]
    finally:
        done.value = 1
    for child in children:
        child.join()
    assert all(child.exitcode == 0 for child in children), "a client failed"
    return gained[0] / sum(gained)
