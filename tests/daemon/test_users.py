"""Shares and limits by user: more connections give a user no more, and shut nobody else out."""

import os
import re
import resource
import select
import signal
import socket
import time

import numpy as np
import pytest
from support import wire
from support.programs import IGNORE_CLOCK, TEST_PACKS, wait_until

ALICE, BOB, CAROL = 61001, 61002, 61003


@pytest.fixture(params=["cpu", "gpu"])
def kind(request):
    return request.param


@pytest.fixture
def start(kind, start_daemon, request):
    """Starts a daemon whose requests run on that kind of device."""
    driver = request.getfixturevalue("simgpu") if kind == "gpu" else None
    return lambda **settings: start_daemon(driver, **settings)


def order_of_service(daemon):
    return [int(number) for number in re.findall(r"request (\d+)\.\d+ \S+ ran on", daemon.log())]


def queue_up(client, floats, count=1, op="gelu"):
    client.send_runs(*client.add_operands(floats), op=op, count=count)
    client.ping()


def is_admitted(client):
    client.hello()
    return wire.WELCOME in client.receive()


def is_closed(client):
    poll = select.poll()
    poll.register(client.socket, select.POLLRDHUP)
    return bool(poll.poll(0))


def test_users_share_a_device_whatever_their_connections(kind, start, connect):
    daemon = start(GPUD_VERBOSE=1, **IGNORE_CLOCK)
    alice, bobs = connect(ALICE), [connect(BOB) for _ in range(40)]
    with daemon.frozen(kind):
        for bob in bobs:
            queue_up(bob, 1024, 20)
        queue_up(alice, 1024, 100)
    alice.assert_all_succeed(100)
    for bob in bobs:
        bob.assert_all_succeed(20)
    # By connection, Alice's requests after her twentieth would be the last 80 of the 900.
    turns = [turn for turn, number in enumerate(order_of_service(daemon)) if number == 1]
    assert turns[50] < 600


def test_a_users_connections_share_that_users_time(kind, start, connect):
    daemon = start(GPUD_VERBOSE=1, **IGNORE_CLOCK)
    light, heavy, bob = connect(ALICE), connect(ALICE), connect(BOB)
    with daemon.frozen(kind):
        queue_up(bob, 1024, 200)
        queue_up(heavy, 1024, 200)
        queue_up(light, 1024)
    light.assert_all_succeed(1)
    heavy.assert_all_succeed(200)
    assert [number for number in order_of_service(daemon) if number <= 2].index(1) < 100


@pytest.mark.parametrize("waits_for_answer", [True, False])
def test_reconnecting_does_not_clear_a_debt(waits_for_answer, start_daemon, connect, tmp_path):
    daemon = start_daemon(GPUD_VERBOSE=1, GPUD_PACK_PATH=TEST_PACKS, TEST_GATE=tmp_path)
    bob, alice = connect(BOB), connect(ALICE)
    queue_up(alice, 4, op="gate")
    wait_until((tmp_path / "entered").exists, "it runs")
    time.sleep(0.5)
    if not waits_for_answer:
        alice.close()
        bob.ping()
    (tmp_path / "open").touch()
    wait_until(lambda: re.search(r"request 2\.\d+ \(gate\)", daemon.log()), "it has ended")
    alice.close()
    with daemon.frozen("cpu"):
        queue_up(bob, 16, 200)
        again = connect(ALICE)
        queue_up(again, 16)
    again.assert_all_succeed(1)
    bob.assert_all_succeed(200)
    # Her debt is capped at 0.1 s. Bob's requests take a hundredth of that, unless the worker is
    # descheduled during one; up to twice their time is then charged, as a guess at the next.
    bobs_seconds = daemon.metrics()['gpud_compute_seconds_total{op="gelu",device="cpu"}']
    if bobs_seconds > 0.045:
        pytest.skip(f"the worker stalled for {bobs_seconds:.3f} s, so either order would be fair")
    assert order_of_service(daemon)[-201:-1] == [1] * 200


def test_one_user_may_have_every_connection_until_others_come(start, connect):
    start(GPUD_MAX_CONNECTIONS=6)
    alices = [connect(ALICE) for _ in range(6)]
    for alice in alices:
        alice.run_checked()
    assert not is_admitted(connect(ALICE, hello=False))
    bobs = [connect(BOB) for _ in range(3)]
    assert not is_admitted(connect(BOB, hello=False))
    assert not is_admitted(connect(ALICE, hello=False))
    for alice in alices[:3]:
        outcome = alice.outcome()
        assert outcome.status == wire.BUSY and "--max-connections" in outcome.message
    for client in alices[3:] + bobs:
        client.run_checked()
    connect(CAROL).run_checked()


def test_an_idle_connection_is_closed_before_a_busy_one(kind, start, connect):
    daemon = start(GPUD_MAX_CONNECTIONS=2)
    busy, idle = connect(ALICE), connect(ALICE)
    with daemon.frozen(kind):
        queue_up(busy, 16)
        connect(BOB)
    busy.assert_all_succeed(1)
    assert is_closed(idle)


@pytest.mark.parametrize("owners", [[None] * 4, [ALICE] * 4, range(ALICE, ALICE + 4)])
def test_an_administrator_reaches_a_full_daemon_and_disturbs_nobody(owners, start, connect):
    daemon = start(GPUD_MAX_CONNECTIONS=4)
    clients = [connect(uid) for uid in owners]
    for command in ("status", "drain", "ping"):
        assert daemon.ctl(command).returncode == 0
    for client in clients:
        client.run_checked()
    assert daemon.ctl("stop").returncode == 0


def test_an_administrators_requests_wait_for_a_place(start_daemon, connect, tmp_path):
    daemon = start_daemon(GPUD_MAX_CONNECTIONS=1)
    holder = connect()
    np.save(tmp_path / "x.npy", np.ones(4, "f4"))
    arguments = (
        "run",
        "gelu",
        tmp_path / "x.npy",
        "-o",
        tmp_path / "y.npy",
        "--on",
        "daemon",
        "--timeout",
    )
    assert "--max-connections" in daemon.ctl(*arguments, 0.5).stderr
    holder.close()
    assert daemon.ctl(*arguments, 30).returncode == 0


def test_silent_connections_do_not_displace_another_users(start_daemon, connect):
    start_daemon(GPUD_MAX_CONNECTIONS=2)
    slow = connect(BOB, hello=False)
    silent = [connect(ALICE, hello=False) for _ in range(200)]
    assert silent[100].outcome().status == wire.BUSY
    assert is_admitted(slow)


def test_a_user_with_many_connections_leaves_regions_for_others(start, connect):
    start(open_files=256)
    for uid in (ALICE, BOB):
        for _ in range(20):
            client = connect(uid)
            operands = [client.add_operands(4) for _ in range(4)]
        refusal = client.run(*operands[-1])
        assert refusal.status == wire.BUSY and "open files" in refusal.message
    connect(CAROL).run_checked()


def test_each_of_a_lone_users_many_connections_gets_a_region(start, connect):
    start(open_files=256)
    hoarder = connect()
    for _ in range(100):
        hoarder.add_operands(4)
    hoarder.ping()
    for _ in range(8):
        client = connect()
        assert client.run(*client.add_operands(4)).status == wire.OK


def test_a_user_leaves_address_space_for_others(start_daemon, connect):
    """The regions are sparse, and no worker maps them."""
    start_daemon(GPUD_MAX_MAPPED="16T")
    statuses = []
    for size in [16 << 40] * 4 + [1 << 40] * 12:
        alice = connect(ALICE)
        alice.add_empty_region(size)
        nowhere = wire.Vector(1, 0, alice.add_region(4).array)
        statuses.append(alice.run(nowhere, wire.Vector(99, 0, nowhere.array)).status)
    # Each request ends at its unknown output, unless its input's region was refused.
    assert statuses[0] == wire.INVALID and statuses[-1] == wire.BUSY
    connect(BOB).run_checked()


def test_a_user_leaves_queue_space_for_others(start_daemon, connect):
    daemon = start_daemon(GPUD_GPUS="none")
    large = wire.encode((1, wire.ON_DAEMON), (3, wire.encode((1, "x" * 60000))))

    def first_answer_after(client, count):
        for _ in range(count):
            client.ask(wire.RUN, large)
        client.ask(wire.PING)
        return client.receive()

    with daemon.frozen("cpu"):
        assert any(wire.OUTCOME in first_answer_after(connect(ALICE), 250) for _ in range(20))
        assert wire.GPU in first_answer_after(connect(BOB), 250)


@pytest.mark.parametrize("hello", [True, False])
def test_unfinished_messages_do_not_use_up_the_descriptors(hello, start, connect):
    daemon = start(open_files=128)
    region = os.memfd_create("test")
    for _ in range(32):
        socket.send_fds(connect(ALICE, hello=hello).socket, [b"\0"], [region] * 4)
    os.close(region)
    connect(BOB).run_checked()
    assert daemon.ctl("status").returncode == 0
    assert "cannot accept" not in daemon.log()


@pytest.mark.parametrize("open_files", [28, 64, 128])
def test_a_daemon_that_is_full_in_every_way_still_serves_root(open_files, kind, start, connect):
    daemon = start(open_files=open_files)
    daemon.settled_device("gpu")
    clients = [client for _ in range(40) if is_admitted(client := connect(ALICE, hello=False))]
    with daemon.frozen(kind):
        for client in clients:
            for _ in range(8):
                client.send_runs(*client.add_operands(4))
        for _ in range(100):
            connect(ALICE, hello=False)
        assert daemon.ctl("status").returncode == 0
    statuses = {client.outcome().status for client in clients for _ in range(8)}
    assert statuses == {wire.OK, wire.BUSY}
    assert daemon.ctl("drain").returncode == 0
    assert "Too many open files" not in daemon.log()


def test_a_users_flood_of_reports_does_not_hold_up_the_loop(start_daemon, connect):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    daemon = start_daemon(GPUD_VERBOSE=1)
    alices, bob = [connect(ALICE) for _ in range(300)], connect(BOB)
    # A refused command is logged, which shows the order in which the daemon read them.
    report = wire.frame(8, wire.REPORT, wire.encode((1, "status.json")))
    command = wire.frame(9, wire.COMMAND, wire.encode((1, "stop")))
    daemon.process.send_signal(signal.SIGSTOP)
    for client in [*alices, bob]:
        client.socket.sendall(command + report)
    daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: daemon.log().count("may not stop") == 301, "all are answered")
    assert re.findall(r"uid (\d+) may not stop", daemon.log()).index(str(BOB)) < 100
