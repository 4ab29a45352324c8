"""Requests that are small to send on a wire.Connection, and take much time or memory."""

import fcntl
import os
import socket
from pathlib import Path

from support import wire
from support.programs import wait_until

# The side of a correlation's image and of its kernel, by roughly how long one core takes.
HOUR, SECOND, MIDDLING = (512, 1023), (128, 47), (64, 23)


def sparse_region(client, size, allocated_bytes=0, owner=None):
    """Gives the id of a new region, none of whose pages have been touched."""
    descriptor = os.memfd_create("test", os.MFD_ALLOW_SEALING)
    os.ftruncate(descriptor, size)
    if owner is not None:  # Then nobody else may open it again.
        os.fchown(descriptor, owner, owner)
        os.fchmod(descriptor, 0o600)
    if allocated_bytes:
        os.posix_fallocate(descriptor, 0, allocated_bytes)
    fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    client.last_region += 1
    body = wire.encode((1, client.last_region), (2, size))
    socket.send_fds(client.socket, [wire.frame(0, wire.ADD_REGION, body, 1)], [descriptor])
    os.close(descriptor)
    return client.last_region


def tensor(region, *shape):
    return wire.encode((1, wire.FLOAT32), *((2, length) for length in shape), (3, region))


def step(op, *inputs, **attributes):
    def attribute(name, value):
        if isinstance(value, int | str):
            return wire.encode((1, name), (3 if isinstance(value, int) else 5, value))
        return wire.encode((1, name), (6, wire.encode(*((1, item) for item in value))))

    attrs = ((4, attribute(*item)) for item in attributes.items())
    return wire.encode((1, op), (2, 1), *((3, value) for value in inputs), *attrs)


def send_chain(client, inputs, steps, output, place=wire.ON_DAEMON):
    """Asks for the last step's output, and gives the request's id."""
    last = wire.encode((1, len(inputs) + len(steps) - 1), (2, output))
    fields = [(2, item) for item in inputs] + [(3, item) for item in steps]
    return client.ask(wire.RUN, wire.encode((1, place), *fields, (4, last)))


def send_correlation(client, length, place=wire.ON_DAEMON):
    side, kernel = length
    image = tensor(client.add_region(side * side).region, 1, side, side, 1)
    output = tensor(sparse_region(client, 4 * 81 * side * side), 1, side, side, 81)
    attributes = {"max_displacement": 4, "stride_1": 1, "stride_2": 1, "pad": kernel // 2 + 4}
    correlate = step("correlation_cost", 0, 0, kernel_size=kernel, **attributes)
    return send_chain(client, [image], [correlate], output, place)


def running(daemon):
    return daemon.status()["requests"]


def await_running(daemon, count):
    wait_until(lambda: len(running(daemon)) == count, f"{count} requests are running")


def peak_bytes(pid):
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
