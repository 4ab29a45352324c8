"""Whose turn it is. A frozen worker lets a queue build up, and the log shows the order."""

import re
import time

import pytest
from support import wire
from support.programs import IGNORE_CLOCK, TEST_PACKS, wait_until

HEAVY = 1 << 23  # Floats that make a gelu worth more than a batch.


@pytest.fixture
def variables(tmp_path):
    return {"GPUD_VERBOSE": 1, "GPUD_PACK_PATH": TEST_PACKS, "TEST_GATE": tmp_path}


@pytest.fixture
def daemon(start_daemon, variables):
    return start_daemon(**variables, **IGNORE_CLOCK)


def order_of_service(daemon):
    """The connection of each request that has run."""
    return [int(number) for number in re.findall(r"request (\d+)\.\d+ \S+ ran on", daemon.log())]


def queue_up(client, floats, count=1, op="gelu"):
    client.send_runs(*client.add_operands(floats), op=op, count=count)
    client.ping()


def test_a_light_client_does_not_wait_for_a_flood(daemon, connect):
    flooder, light = connect(), connect()
    with daemon.frozen("cpu"):
        queue_up(flooder, HEAVY, 30)
        queue_up(light, 16)
    flooder.assert_all_succeed(30)
    assert order_of_service(daemon).index(2) <= 2


def test_connections_share_time_and_not_turns(daemon, connect):
    heavy, light = connect(), connect()
    with daemon.frozen("cpu"):
        queue_up(heavy, HEAVY, 30)
        queue_up(light, 16, 200)
    heavy.assert_all_succeed(30)
    light.assert_all_succeed(200)
    assert order_of_service(daemon)[-10:] == [1] * 10


@pytest.mark.once
def test_a_slow_request_earns_no_credit_for_a_flood(start_daemon, variables, connect, tmp_path):
    daemon = start_daemon(**variables)
    flooder, light = connect(), connect()
    queue_up(flooder, 4, op="gate")
    wait_until((tmp_path / "entered").exists, "it runs")
    time.sleep(0.3)  # What its next request will be guessed to take.
    (tmp_path / "open").touch()
    flooder.assert_all_succeed(1)
    with daemon.frozen("cpu"):
        queue_up(flooder, HEAVY, 8)
        queue_up(light, 16)
    flooder.assert_all_succeed(8)
    light.assert_all_succeed(1)
    assert order_of_service(daemon).index(2) <= 3


def test_new_connections_do_not_keep_passing_an_old_one(daemon, connect, tmp_path):
    old, late = connect(), connect()
    clients = [connect() for _ in range(70)]  # More than a batch, so that the queue never empties.
    with daemon.frozen("cpu"):
        queue_up(old, HEAVY)
        queue_up(old, 4, op="gate")  # All of these are for one lane.
        for client in clients:
            queue_up(client, 4, op="gate")
    wait_until((tmp_path / "entered").exists, "their first request runs")
    old.assert_all_succeed(1)
    queue_up(late, 4, op="gate")
    (tmp_path / "open").touch()
    old.assert_all_succeed(1)
    late.assert_all_succeed(1)
    assert [number for number in order_of_service(daemon) if number <= 2] == [1, 1, 2]


@pytest.mark.once
def test_questions_about_operators_are_charged_their_time(daemon, connect):
    asker, other = connect(), connect()
    with daemon.frozen("cpu"):
        asker.ask(wire.DESCRIBE, wire.encode((1, "gelu")))
        queue_up(asker, 16)
        queue_up(other, 16, 20)
        time.sleep(0.2)
    assert wire.SCHEMA in asker.receive()
    asker.assert_all_succeed(1)
    other.assert_all_succeed(20)
    assert order_of_service(daemon)[-1] == 1
