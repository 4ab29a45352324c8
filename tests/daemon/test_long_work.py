"""Long work: short work passes it, it stops when nobody wants it, and the status shows it."""

import os
import re
import signal
import subprocess
import sys

import pytest
from support import wire
from support.long_work import (
    HOUR,
    MIDDLING,
    SECOND,
    await_running,
    running,
    send_correlation,
    step,
)
from support.programs import BUILD, IGNORE_CLOCK, PATIENCE, TEST_PACKS, environment, wait_until

KILLED = "was killed to stop request"


@pytest.fixture
def gate(tmp_path):
    """The test pack's operator `gate`, which blocks until this is opened."""

    class Gate:
        variables = {"GPUD_PACK_PATH": TEST_PACKS, "TEST_GATE": tmp_path}  # noqa: RUF012

        def entries(self):
            return (tmp_path / "entered").stat().st_size if (tmp_path / "entered").exists() else 0

        def await_entries(self, count):
            wait_until(lambda: self.entries() >= count, f"it has been entered {count} times")

        def block(self, client):
            before = self.entries()
            identifier = client.send_runs(*client.add_operands(4), op="gate")
            self.await_entries(before + 1)
            return identifier

        def open(self):
            (tmp_path / "open").touch()

    return Gate()


@pytest.fixture
def daemon(start_daemon, gate):
    return start_daemon(GPUD_THREADS=1, **gate.variables)


def cancel(client, identifier):
    client.socket.sendall(wire.frame(identifier, wire.CANCEL))


def assert_cancelled(client, identifier):
    outcome = client.outcome()
    assert (outcome.id, outcome.status) == (identifier, wire.CANCELLED)
    return outcome


@pytest.mark.parametrize("threads", [1, 3])
def test_shorter_work_passes_longer_work_even_on_its_connection(start_daemon, connect, threads):
    daemon = start_daemon(GPUD_THREADS=threads, **IGNORE_CLOCK)
    client = connect()
    for _ in range(3):
        send_correlation(client, HOUR)
    await_running(daemon, 1)
    client.run_checked()
    for length in MIDDLING, SECOND:
        identifier = send_correlation(client, length)
        outcome = client.outcome()
        assert (outcome.id, outcome.status) == (identifier, wire.OK)
    assert daemon.device("cpu")["queued"] == 2


def test_nothing_short_waits_for_a_blocked_operator(daemon, connect, gate):
    blocked, other = connect(), connect()
    gate.block(blocked)
    other.ask(wire.DESCRIBE, wire.encode((1, "range_sum")))
    assert wire.SCHEMA in other.receive()
    other.run_checked()
    other.run_checked(1 << 23)
    gate.block(other)
    gate.open()
    blocked.assert_all_succeed(1)
    other.assert_all_succeed(1)


@pytest.mark.parametrize("how", ["cancel", "close"])
def test_a_built_in_operator_stops_when_nobody_wants_it(start_daemon, connect, how):
    daemon = start_daemon(GPUD_THREADS=1, **IGNORE_CLOCK)
    client = connect()
    identifier = send_correlation(client, HOUR)
    await_running(daemon, 1)
    if how == "cancel":
        cancel(client, identifier)
        assert_cancelled(client, identifier)
    else:
        client.close()
    await_running(daemon, 0)
    connect().run_checked()
    assert KILLED not in daemon.log() and daemon.device("cpu")["restarts"] == 0


def test_a_blocked_operator_is_killed_and_bystanders_are_replayed(daemon, connect, gate):
    bystander, client = connect(), connect()
    gate.block(bystander)
    identifier = gate.block(client)
    cancel(client, identifier)
    assert_cancelled(client, identifier)
    gate.await_entries(3)
    gate.open()
    bystander.assert_all_succeed(1)
    assert f"{KILLED} 2.{identifier} (gate)" in daemon.log()
    assert "lost its worker" not in daemon.log() and daemon.device("cpu")["restarts"] == 0


def test_a_client_who_keeps_cancelling_interrupts_a_request_only_twice(daemon, connect, gate):
    bystander, client = connect(), connect()
    gate.block(bystander)
    for kills in (1, 2):
        identifier = gate.block(client)
        cancel(client, identifier)
        assert_cancelled(client, identifier)
        gate.await_entries(2 * kills + 1)
    cancel(client, gate.block(client))
    wait_until(lambda: min(job["seconds"] for job in running(daemon)) > 1.5, "it is long overdue")
    assert daemon.log().count(KILLED) == 2
    gate.open()
    bystander.assert_all_succeed(1)


def test_a_worker_that_is_stuck_on_an_unwanted_question_is_replaced(daemon, connect):
    asker, other = connect(), connect()
    daemon.settled_device("gpu")
    os.kill(daemon.settled_device("cpu")["pid"], signal.SIGSTOP)
    asker.ask(wire.DESCRIBE, wire.encode((1, "gelu")))
    await_running(daemon, 1)
    asker.close()
    other.run_checked()
    assert KILLED in daemon.log()


@pytest.mark.parametrize("how", ["cancel", "close"])
@pytest.mark.parametrize("call", ["cuEventSynchronize", "cuLaunchKernel@2"])
def test_a_gpu_is_freed_of_unwanted_work(start_daemon, simgpu, connect, tmp_path, call, how):
    fault = {"SIMGPU_FAULT": f"{call}=hang", "SIMGPU_FAULT_ONCE": tmp_path / "fired"}
    daemon = start_daemon(simgpu, **fault)
    client, bystander = connect(), connect()
    identifier = client.send_runs(*client.add_operands(1 << 17), place=wire.ON_GPU)
    wait_until((tmp_path / "fired").exists, "it blocks")
    source, target = bystander.add_operands(16)
    bystander.send_runs(source, target, place=wire.ON_GPU)
    if how == "cancel":
        cancel(client, identifier)
        assert_cancelled(client, identifier)
    else:
        client.close()
    bystander.assert_all_succeed(1)
    assert (source.array == target.array).all()
    assert KILLED in daemon.log() and daemon.device("gpu")["restarts"] == 0


def test_a_crash_is_not_blamed_on_long_work_beside_it(daemon, connect):
    patient, culprit = connect(), connect()
    identifier = send_correlation(patient, HOUR)
    await_running(daemon, 1)
    outcome = culprit.run(*culprit.add_operands(4), op="crash")
    assert outcome.status == wire.FAILED and "4 workers" in outcome.message
    await_running(daemon, 1)
    send_correlation(patient, MIDDLING)
    patient.assert_all_succeed(1)
    cancel(patient, identifier)
    assert_cancelled(patient, identifier)


def test_a_hang_is_noticed_beside_long_work_and_amid_short(start_daemon, connect, gate):
    daemon = start_daemon(GPUD_THREADS=1, GPUD_HANG_TIMEOUT=1, **gate.variables)
    patient, culprit, other = connect(), connect(), connect()
    identifier = send_correlation(patient, HOUR)
    gate.block(culprit)
    wait_until(lambda: other.run_checked() and "(gate) failed" in daemon.log(), "it is given up")
    assert "hung for 2 s" in culprit.outcome().message
    cancel(patient, identifier)
    assert_cancelled(patient, identifier)


def test_the_status_shows_what_runs_and_an_administrator_cancels_it(daemon, connect):
    client = connect()
    identifier = send_correlation(client, HOUR)
    await_running(daemon, 1)
    (job,) = wait_until(lambda: [j for j in running(daemon) if j["seconds"] > 0.1], "time passes")
    name, owner = f"1.{identifier}", [os.geteuid(), os.getpid()]
    assert [job["id"], job["uid"], job["pid"]] == [name, *owner]
    assert (job["op"], job["device"]) == ("correlation_cost", "daemon cpu")
    row = next(line for line in daemon.ctl("status").stdout.splitlines() if line.startswith(name))
    assert row.split()[1:3] == list(map(str, owner)) and row.endswith("correlation_cost")

    for wrong in "1", "1.", "-1.2", f"{name}x", "1.99", "99999999999999999999.1":
        result = daemon.ctl("cancel", "--", wrong)
        assert result.returncode == 2 and wrong in result.stderr
    assert daemon.ctl("cancel", name).returncode == 0
    assert "administrator" in assert_cancelled(client, identifier).message


def test_auto_does_not_run_what_an_administrator_has_cancelled(start_daemon, simgpu, tmp_path):
    fault = {"SIMGPU_FAULT": "cuLaunchKernel@2=hang", "SIMGPU_FAULT_ONCE": tmp_path / "fired"}
    daemon = start_daemon(simgpu, **fault)
    daemon.settled_device("gpu")
    code = """import gpud, numpy as np
a = np.ones((1, 128, 128, 1), 'f4')
gpud.correlation_cost(a, a, kernel_size=95, max_displacement=4, stride_1=1, stride_2=1, pad=51)"""
    variables = environment(GPUD_SOCKET=daemon.socket, GPUD_ON="auto", PYTHONPATH=BUILD / "python")
    with subprocess.Popen([sys.executable, "-c", code], env=variables, stderr=-1) as client:
        wait_until((tmp_path / "fired").exists, "it blocks")
        assert daemon.ctl("cancel", running(daemon)[0]["id"]).returncode == 0
        assert b"administrator cancelled" in client.communicate(timeout=PATIENCE)[1]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as another user")
def test_other_users_may_not_cancel(start_daemon, connect):
    daemon = start_daemon(GPUD_SOCKET_MODE=666)
    daemon.socket.parent.chmod(0o755)
    identifier = send_correlation(connect(), HOUR)
    await_running(daemon, 1)
    os.seteuid(65534)
    try:
        other_user = connect()
    finally:
        os.seteuid(0)
    other_user.ask(wire.COMMAND, wire.encode((1, f"cancel 1.{identifier}")))
    assert "uid 65534 may not cancel requests" in other_user.outcome().message
    assert len(running(daemon)) == 1


def test_users_share_a_lane_whatever_their_connections(start_daemon, connect):
    daemon = start_daemon(GPUD_THREADS=1, GPUD_VERBOSE=1, **IGNORE_CLOCK)
    alice, bobs = connect(61001), [connect(61002) for _ in range(40)]
    with daemon.frozen("cpu"):
        for client in *bobs, *[alice] * 10:
            send_correlation(client, MIDDLING)
            client.ping()
    alice.assert_all_succeed(10)
    order = re.findall(r"request (\d+)\.\d+ \S+ ran on", daemon.log())
    # By connection, all of Bob's would be before her second.
    assert order[:25].count("1") == 10


def test_a_long_question_about_shapes_stops_when_its_client_goes(cpu_daemon, connect):
    asker, other = connect(), connect()
    other.run_checked()
    worker = cpu_daemon.device("cpu")["pid"]
    question = step("skip_gram", 0, min_skips=1, max_skips=5)
    int32 = 32 << 8 | 1 << 16
    tokens = wire.encode((1, int32), (2, 1 << 32))
    asker.ask(wire.INFER, wire.encode((1, tokens), (2, question)))
    await_running(cpu_daemon, 1)
    asker.close()
    other.run_checked()
    assert cpu_daemon.device("cpu")["pid"] != worker
    assert len(running(cpu_daemon)) == cpu_daemon.device("cpu")["restarts"] == 0
