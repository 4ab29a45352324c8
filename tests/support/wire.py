"""A client that speaks the protocol by hand, so that it need not keep to the daemon's limits."""

import fcntl
import mmap
import os
import socket
import struct
from dataclasses import dataclass

import numpy as np
from support.programs import PATIENCE

# The numbers of gpud.proto and of the public headers.
HELLO, WELCOME, ADD_REGION, DROP_REGION, RUN, CANCEL, OUTCOME, PING, GPU, REPORT = range(2, 12)
DESCRIBE, SCHEMA, INFER, COMMAND = 15, 16, 17, 19
OK, INVALID, UNAVAILABLE, BUSY, TOO_LARGE, NO_MEMORY, DEADLINE, CANCELLED = range(8)
FAILED = 10
ON_DAEMON, ON_GPU = 3, 4
FLOAT32 = 2 | 32 << 8 | 1 << 16


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(*fields):
    """Takes pairs of a field's number and an integer, text or bytes."""
    data = b""
    for number, value in fields:
        if isinstance(value, int):
            data += varint(number << 3) + varint(value)
        else:
            body = value.encode() if isinstance(value, str) else value
            data += varint(number << 3 | 2) + varint(len(body)) + body
    return data


def decode(data):
    """Gives the last value of each field: an integer, or bytes."""
    fields, position = {}, 0

    def take_varint():
        nonlocal position
        position += 1
        byte = data[position - 1]
        return byte if byte < 128 else byte & 127 | take_varint() << 7

    while position < len(data):
        key, value = take_varint(), take_varint()
        if key & 7 == 2:
            value, position = data[position : position + value], position + value
        fields[key >> 3] = value
    return fields


def frame(identifier, kind, body=b"", descriptors=0):
    message = encode((1, identifier), (kind, body))
    return struct.pack("<II", len(message), descriptors) + message


@dataclass
class Outcome:
    id: int
    status: int
    message: str
    device: str
    reason: int
    refused_region: int


@dataclass
class Vector:
    """Floats in a region. gelu gives large ones back as they are."""

    region: int
    offset: int
    array: np.ndarray

    def encoded(self):
        return encode((1, FLOAT32), (2, self.array.size), (3, self.region), (4, self.offset))


class Connection:
    def __init__(self, path, hello=True):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self.socket.settimeout(PATIENCE)
        self.reader = self.socket.makefile("rb")
        self.last_id = self.last_region = 0
        if hello:
            self.hello()
            self.welcome = decode(self.receive()[WELCOME])

    def close(self):
        self.reader.close()
        self.socket.close()

    def hello(self):
        self.ask(HELLO, encode((1, 1), (2, 1)))

    def ask(self, kind, body=b""):
        self.last_id += 1
        self.socket.sendall(frame(self.last_id, kind, body))
        return self.last_id

    def receive(self):
        """The next message other than the GPU's state."""
        length, _ = struct.unpack("<II", self.reader.read(8))
        message = decode(self.reader.read(length))
        return self.receive() if GPU in message and 1 not in message else message

    def outcome(self):
        message = self.receive()
        fields = decode(message[OUTCOME])
        text, device = (fields.get(number, b"").decode() for number in (2, 4))
        status, reason, region = (fields.get(number, 0) for number in (1, 5, 8))
        return Outcome(message.get(1, 0), status, text, device, reason, region)

    def assert_all_succeed(self, count):
        assert {self.outcome().status for _ in range(count)} == {OK}

    def ping(self):
        """Once this returns, the daemon has taken in everything that was sent before."""
        identifier = self.ask(PING)
        assert self.receive()[1] == identifier

    def add_region(self, floats, constant=False):
        """Gives a Vector of the whole region, filled with numbers that gelu keeps."""
        array = 101 + np.arange(floats, dtype=np.float32) % 1000 + self.last_region
        return self.copy_to_region(array, constant)

    def copy_to_region(self, array, constant=False):
        """Gives a Vector of a new region that holds a copy of the floats."""
        descriptor, floats = os.memfd_create("test", os.MFD_ALLOW_SEALING), array.size
        self.last_region += 1
        os.write(descriptor, array.tobytes())
        seals = fcntl.F_SEAL_SHRINK | (fcntl.F_SEAL_WRITE if constant else 0)
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, seals)
        if not constant:
            array = np.frombuffer(mmap.mmap(descriptor, 4 * floats), np.float32)
        body = encode((1, self.last_region), (2, 4 * floats), (3, int(constant)))
        socket.send_fds(self.socket, [frame(0, ADD_REGION, body, 1)], [descriptor])
        os.close(descriptor)
        return Vector(self.last_region, 0, array)

    def add_empty_region(self, size):
        """A region that takes no memory, however large."""
        descriptor = os.memfd_create("test", os.MFD_ALLOW_SEALING)
        self.last_region += 1
        os.ftruncate(descriptor, size)
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        body = encode((1, self.last_region), (2, size))
        socket.send_fds(self.socket, [frame(0, ADD_REGION, body, 1)], [descriptor])
        os.close(descriptor)

    def add_operands(self, floats):
        """An input, and a cleared output, in one region."""
        whole = self.add_region(2 * floats)
        whole.array[floats:] = 0
        return (
            Vector(whole.region, 0, whole.array[:floats]),
            Vector(whole.region, 4 * floats, whole.array[floats:]),
        )

    def drop_region(self, region):
        self.socket.sendall(frame(0, DROP_REGION, encode((1, region))))

    def send_runs(self, source, target, op="gelu", place=ON_DAEMON, count=1):
        """Sends them in one write, and gives the last one's id."""
        step = encode((1, op), (2, 1), (3, 0))
        output = encode((1, 1), (2, target.encoded()))
        run = encode((1, place), (2, source.encoded()), (3, step), (4, output))
        self.socket.sendall(b"".join(frame(self.last_id + 1 + i, RUN, run) for i in range(count)))
        self.last_id += count
        return self.last_id

    def run(self, source, target, op="gelu", place=ON_DAEMON):
        self.send_runs(source, target, op, place)
        return self.outcome()

    def run_checked(self, floats=16, place=ON_DAEMON):
        source, target = self.add_operands(floats)
        outcome = self.run(source, target, place=place)
        assert outcome.status == OK, outcome
        assert np.array_equal(source.array, target.array)
        self.drop_region(source.region)
        return outcome
