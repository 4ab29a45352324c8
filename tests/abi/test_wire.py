"""The protocol byte by byte, with peers of other versions. Nothing here reads gpud.proto."""

import fcntl
import os
import socket
import socketserver
import struct
import threading

import pytest
from support import wire
from support.programs import PATIENCE, gpudctl
from support.wire import GPU, HELLO, INVALID, OUTCOME, PING, UNAVAILABLE, WELCOME, decode

ID = 1
DAEMON_CPU = 2
RUN = 6
UNSUPPORTED_FLAG = 1  # A capability.

# What the first release's client sends to run gelu on three floats: each frame's length, its
# number of descriptors, and its message.
FIRST_HELLO = bytes.fromhex("08000000 00000000  0801 1204 0801 1001")
FIRST_ADD_REGION = bytes.fromhex("07000000 01000000  2205 0807 108040")
FIRST_RUN = bytes.fromhex(
    "41000000 00000000  0802 323d 0803"
    "1209 0882c004 120103 1807"  # The input: float32[3] at the start of region 7.
    "1a1c 0a0467656c75 1001 1a0100 220f 0a0b617070726f78696d617465 1000"  # approximate = false
    "2210 0801 120c 0882c004 120103 1807 208020"  # Value 1 goes to offset 4096.
)


def encode(fields):
    """Takes {field number: an integer, bytes, or such a dictionary}."""
    return wire.encode(*((n, encode(x) if isinstance(x, dict) else x) for n, x in fields.items()))


class Peer:
    def __init__(self, connection):
        connection.settimeout(PATIENCE)
        self.connection = connection
        self.incoming = connection.makefile("rb")

    def send(self, fields):
        message = encode(fields)
        self.connection.sendall(struct.pack("<II", len(message), 0) + message)

    def receive(self):
        """The next message that is not the GPU's state, or None at the end."""
        while header := self.incoming.read(8):
            message = decode(self.incoming.read(struct.unpack("<II", header)[0]))
            if ID in message or GPU not in message:
                return message
        return None

    def ask(self, fields):
        self.send(fields)
        return self.receive()


@pytest.fixture
def daemon(cpu_daemon):
    """A connection to a real daemon."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(cpu_daemon.socket))
        yield Peer(connection)


def ping(socket_path, serve):
    """Runs a real `gpudctl ping` against serve(client), which is called for each connection."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            serve(Peer(self.request))

    with socketserver.ThreadingUnixStreamServer(str(socket_path), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            return gpudctl("ping", "--socket", socket_path)
        finally:
            server.shutdown()


def test_the_first_clients_frames_run_an_operator(daemon):
    daemon.connection.sendall(FIRST_HELLO)
    welcome = daemon.receive()
    assert welcome[ID] == 1 and decode(welcome[WELCOME])[1] == 1

    with open(os.memfd_create("region", os.MFD_ALLOW_SEALING), "r+b", buffering=0) as region:
        region.write(struct.pack("<3f", -1, 0, 1).ljust(8192, b"\0"))
        fcntl.fcntl(region, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        socket.send_fds(daemon.connection, [FIRST_ADD_REGION], [region.fileno()])
        daemon.connection.sendall(FIRST_RUN)
        answer = daemon.receive()
        outcome = decode(answer[OUTCOME])
        assert (answer[ID], outcome.get(1, 0), outcome.get(3)) == (2, 0, DAEMON_CPU), outcome
        values = struct.unpack("<3f", os.pread(region.fileno(), 12, 4096))
    assert values == pytest.approx([-0.15865525, 0, 0.84134475], abs=1e-6)


def test_a_newer_client_gets_this_version_and_its_extras_are_ignored(daemon):
    welcome = daemon.ask({ID: 1, HELLO: {1: 1, 2: 9, 77: b"new"}, 88: 5})
    assert decode(welcome[WELCOME])[1] == 1

    unknown = daemon.ask({ID: 2, 66: {1: b"a new question"}})
    assert unknown[ID] == 2 and decode(unknown[OUTCOME])[1] == INVALID
    answer = daemon.ask({ID: 3, PING: {55: 1}})
    assert answer[ID] == 3 and GPU in answer


@pytest.mark.parametrize(
    ("offered", "agreed"), [(0, 0), (1 << 40, 0), (1 << 40 | UNSUPPORTED_FLAG, UNSUPPORTED_FLAG)]
)
def test_the_daemon_uses_only_capabilities_that_both_sides_have(daemon, offered, agreed):
    welcome = daemon.ask({ID: 1, HELLO: {1: 1, 2: 1, 3: offered}})
    assert decode(welcome[WELCOME]).get(4, 0) == agreed

    no_floats = {1: 0x12002, 2: b"\0"}
    step = {1: b"gelu", 2: 1, 3: b"\0", 4: {1: b"a_later_attribute", 2: 1}}
    answer = daemon.ask({ID: 2, RUN: {1: 3, 2: no_floats, 3: step, 4: {1: 1, 2: no_floats}}})
    outcome = decode(answer[OUTCOME])
    assert outcome[1] == INVALID and b"a_later_attribute" in outcome[2]
    assert outcome.get(9, 0) == agreed


@pytest.mark.parametrize(("oldest", "newest"), [(0, 0), (2, 9)], ids=["older", "newer"])
def test_a_client_with_no_version_in_common_is_told_so(daemon, oldest, newest):
    outcome = decode(daemon.ask({ID: 1, HELLO: {1: oldest, 2: newest}})[OUTCOME])
    assert outcome[1] == UNAVAILABLE
    assert f"versions {oldest} to {newest}".encode() in outcome[2]
    assert daemon.receive() is None


def test_the_client_ignores_a_newer_daemons_extras(socket_path):
    greetings = []

    def serve(client):
        greetings.append(decode(client.receive()[HELLO]))
        client.send({ID: 1, WELCOME: {1: 1, 2: {1: 2, 44: 1}, 77: b"new"}, 88: 5})
        client.send({66: {1: b"a message of a new kind"}})
        while (question := client.receive()) and PING in question:
            client.send({ID: question[ID], GPU: {1: 2, 44: 1}})

    result = ping(socket_path, serve)
    assert result.returncode == 0, result.stderr
    assert greetings and all(hello == {1: 1, 2: 1, 3: UNSUPPORTED_FLAG} for hello in greetings)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ({OUTCOME: {1: UNAVAILABLE, 2: b"the daemon speaks only 2"}}, "the daemon speaks only 2"),
        ({ID: 1, WELCOME: {1: 2, 2: {1: 2}}}, "protocol"),
        ({ID: 1, WELCOME: {1: 0, 2: {1: 2}}}, "protocol"),
    ],
    ids=["refusing", "newer", "older"],
)
def test_the_client_does_not_use_a_daemon_of_another_version(socket_path, answer, words):
    result = ping(socket_path, lambda client: client.receive() and client.ask(answer))
    assert result.returncode == 3 and words in result.stderr, result.stderr
