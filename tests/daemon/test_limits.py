"""Past a limit the answer is quick and names it; and no client can take what others need."""

import contextlib
import os
import re
import resource
import select
import signal
import socket
import struct
from pathlib import Path

import numpy as np
import pytest
from support import wire
from support.programs import IGNORE_CLOCK, PATIENCE, wait_until

REASON_LIMIT = 7


def assert_refused(outcome, status, flag):
    advice = "try again later" if status == wire.BUSY else "will not help"
    assert outcome.status == status and flag in outcome.message and advice in outcome.message


def test_the_welcome_has_the_limits_as_people_type_them(start_daemon, connect):
    start_daemon(
        GPUD_MAX_QUEUED=" 7\r", GPUD_MAX_REGIONS=9, GPUD_MAX_MAPPED="4GiB", GPUD_MAX_REQUEST="1.5 m"
    )
    assert wire.decode(connect().welcome[3]) == {1: 7, 2: 9, 3: 4 << 30, 4: 3 << 19}


def test_connections(start_daemon, connect):
    daemon = start_daemon(GPUD_MAX_CONNECTIONS=2)
    first, second, third = connect(), connect(), connect(hello=False)
    third.hello()
    assert_refused(third.outcome(), wire.BUSY, "--max-connections")
    first.close()
    wait_until(lambda: daemon.ctl("ping").returncode == 0, "a connection is accepted")
    second.run_checked()


@pytest.mark.parametrize("kind", [wire.RUN, wire.INFER])
def test_a_message_that_shrinks_on_its_way_costs_no_worker(kind, cpu_daemon, connect):
    client = connect()
    if kind == wire.RUN:  # Only the last of the places is passed on, and then come empty inputs.
        body = wire.encode((1, wire.ON_DAEMON)) * 20000 + wire.encode((2, b"")) * 5000
    else:
        body = wire.encode((1, wire.encode((1, 1)) * 20000)) + wire.encode((1, b"")) * 5000
    client.ask(kind, body)
    assert client.outcome().status == wire.INVALID
    assert cpu_daemon.device("cpu")["restarts"] == 0


def test_silent_connections_keep_nobody_out(start_daemon, connect):
    start_daemon(GPUD_MAX_CONNECTIONS=2)
    silent = [connect(hello=False) for _ in range(200)]
    connect().run_checked()
    assert silent[0].outcome().status == wire.BUSY


def test_queued_requests(start_daemon, connect):
    daemon = start_daemon(GPUD_MAX_QUEUED=4)
    client = connect()
    source, target = client.add_operands(16)
    with daemon.frozen("cpu"):
        last = client.send_runs(source, target, count=5)
        refusal = client.outcome()
        assert (refusal.id, refusal.reason) == (last, REASON_LIMIT)
        assert_refused(refusal, wire.BUSY, "--max-queued")
        client.ping()
    assert [client.outcome().status for _ in range(4)] == [wire.OK] * 4
    assert daemon.metrics()['gpud_refusals_total{limit="queued"}'] == 1


@pytest.mark.parametrize(
    ("setting", "flag"),
    [({"GPUD_MAX_REGIONS": 1}, "--max-regions"), ({"GPUD_MAX_MAPPED": "1M"}, "--max-mapped")],
)
def test_a_region_past_a_limit_fails_only_its_requests(setting, flag, start_daemon, connect):
    start_daemon(**setting)
    client = connect()
    first, second = client.add_operands(100_000), client.add_operands(100_000)
    refusal = client.run(*second)
    assert_refused(refusal, wire.BUSY, flag)
    assert refusal.refused_region == second[0].region
    assert client.run(*first).status == wire.OK
    client.drop_region(first[0].region)
    client.drop_region(second[0].region)
    client.run_checked(100_000)


def test_a_request_that_crosses_the_drop_of_a_refused_region_is_not_invalid(start_daemon, connect):
    start_daemon(GPUD_MAX_REGIONS=1)
    client = connect()
    _, refused = client.add_operands(4), client.add_operands(4)
    assert client.run(*refused).refused_region == refused[0].region
    client.drop_region(refused[0].region)
    late = client.run(*refused)
    assert (late.status, late.refused_region) == (wire.BUSY, refused[0].region)
    unknown = wire.Vector(99, 0, refused[0].array)
    assert client.run(unknown, unknown).status == wire.INVALID


def test_the_welcome_promises_no_more_regions_than_the_daemon_has(start_daemon, connect):
    start_daemon(open_files=128)
    client = connect()
    operands = [client.add_operands(4) for _ in range(wire.decode(client.welcome[3])[2])]
    assert client.run(*operands[-1]).status == wire.OK


def test_a_dropped_region_counts_while_a_request_holds_it(start_daemon, connect):
    daemon = start_daemon(GPUD_MAX_REGIONS=1)
    client = connect()
    with daemon.frozen("cpu"):
        source, target = client.add_operands(16)
        client.send_runs(source, target)
        client.drop_region(source.region)
        assert client.run(*client.add_operands(16)).status == wire.BUSY
    assert client.outcome().status == wire.OK
    assert np.array_equal(source.array, target.array)


@pytest.mark.parametrize("flag", ["--max-mapped", "--max-request"])
def test_what_can_never_fit_says_so(flag, start_daemon, connect):
    start_daemon(**{"GPUD" + flag[1:].replace("-", "_").upper(): "1M"})
    client = connect()
    assert_refused(client.run(*client.add_operands(131_073)), wire.TOO_LARGE, flag)
    client.drop_region(1)
    client.run_checked(131_072)


def test_a_client_with_many_descriptors_leaves_some_for_others(start_daemon, connect):
    daemon = start_daemon(open_files=512)
    assert "lowers --max-connections to 192" in daemon.log()
    hoarder = connect()
    operands = [hoarder.add_operands(4) for _ in range(600)]
    assert_refused(hoarder.run(*operands[-1]), wire.BUSY, "open files")
    assert hoarder.run(*operands[0]).status == wire.OK
    connect().run_checked()


@pytest.mark.parametrize("is_read", [True, False])
def test_a_descriptor_that_is_slow_to_close_stalls_nobody(is_read, cpu_daemon, connect):
    """Closing a socket that lingers waits until its peer has taken what was sent."""
    client, bystander = connect(), connect()
    with socket.create_server(("127.0.0.1", 0)) as server:
        cpu_daemon.process.send_signal(signal.SIGSTOP)  # So that it is the last to close it.
        os.waitpid(cpu_daemon.process.pid, os.WUNTRACED)
        with socket.create_connection(server.getsockname()) as slow:
            slow.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, PATIENCE + 5))
            with contextlib.suppress(BlockingIOError):
                while slow.send(bytes(1 << 20), socket.MSG_DONTWAIT):
                    pass
            if not is_read:
                client.socket.sendall(b"\xff" * 32768)
            socket.send_fds(client.socket, [b"\0"], [slow.fileno()])
        cpu_daemon.process.send_signal(signal.SIGCONT)
        assert client.outcome().status == wire.INVALID
        bystander.run_checked()


def footprint(pid):
    """Descriptors, mappings of regions, and KiB of private memory."""
    process = Path("/proc", str(pid))
    memory = re.search(r"RssAnon:\s*(\d+)", (process / "status").read_text())
    mappings = (process / "maps").read_text().count("memfd:")
    return len(os.listdir(process / "fd")), mappings, int(memory[1])


def assert_returns_to(before, pid):
    # A sanitizer's allocator holds on to what is freed.
    is_sanitized = "asan" in Path(f"/proc/{pid}/maps").read_text()

    def has_returned():
        descriptors, mappings, memory = footprint(pid)
        return (descriptors, mappings) == before[:2] and (is_sanitized or memory < before[2] + 1024)

    wait_until(has_returned, f"the footprint is {before} again")


@pytest.fixture
def daemon(start_daemon):
    """One whose descriptors change only with its clients, since it never looks for a GPU."""
    daemon = start_daemon(GPUD_GPUS="none", **IGNORE_CLOCK)
    daemon.settled_device("cpu")
    return daemon


@pytest.mark.parametrize("question", ["ping", "report", "run"])
def test_a_client_that_stops_reading_is_not_read(question, daemon, connect):
    bystander = connect()
    bystander.run_checked()
    bystander.ping()
    before = footprint(daemon.process.pid)
    deaf = connect()
    kind, body = {
        "ping": (wire.PING, b""),
        "report": (wire.REPORT, wire.encode((1, "metrics"))),
        "run": (wire.RUN, wire.encode((1, wire.ON_DAEMON))),
    }[question]
    flood, sent = wire.frame(9, kind, body) * 4096, 0
    while select.select([], [deaf.socket], [], 0.2)[1]:
        sent += deaf.socket.send(flood[sent % len(flood) :])
        assert sent < 16 << 20
    bystander.run_checked()
    deaf.close()
    assert_returns_to(before, daemon.process.pid)


def test_a_thousand_connections_and_a_flooder_leave_nothing_behind(daemon, connect):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    worker = daemon.device("cpu")["pid"]
    flooder = connect()
    flooder.ping()
    before = {pid: footprint(pid) for pid in (daemon.process.pid, worker)}

    heavy = flooder.add_operands(1 << 20)
    flooder.send_runs(*heavy, count=200)
    clients = [connect() for _ in range(1000)]
    operands = [client.add_operands(1 + i % 50) for i, client in enumerate(clients)]
    for client, pair in zip(clients, operands, strict=True):
        client.send_runs(*pair, count=2)
    assert len(daemon.status()["connections"]) == 1002
    for i, (client, (source, target)) in enumerate(zip(clients, operands, strict=True)):
        if i % 2:  # The others leave without waiting.
            assert client.outcome().status == client.outcome().status == wire.OK
            assert np.array_equal(source.array, target.array)
        client.close()
    assert {flooder.outcome().status for _ in range(200)} == {wire.OK}
    assert np.array_equal(heavy[0].array, heavy[1].array)
    flooder.drop_region(heavy[0].region)
    for pid, start in before.items():
        assert_returns_to(start, pid)
