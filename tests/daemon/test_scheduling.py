"""What runs next and where. A frozen worker lets a queue build up."""

import os
import re
import signal

import numpy as np
import pytest
from support import wire
from support.programs import IGNORE_CLOCK, PATIENCE, TEST_PACKS, wait_until

REASON_NO_GPU, REASON_GPU_FAILED, REASON_LIMIT = 4, 6, 7


def occupy(client, place=wire.ON_DAEMON):
    """Gives a frozen worker a request, behind which the others queue."""
    client.send_runs(*client.add_operands(4), place=place)
    client.ping()


def test_what_queues_meanwhile_goes_as_one_batch(start_daemon, connect):
    daemon = start_daemon(**IGNORE_CLOCK)
    clients = [connect() for _ in range(9)]
    with daemon.frozen("cpu"):
        occupy(clients[0])
        for client in clients[1:]:
            client.send_runs(*client.add_operands(16), count=8)
            client.ping()
        cpu = daemon.device("cpu")
        assert (cpu["running"], cpu["queued"]) == (1, 64)
    for client in clients[1:]:
        client.assert_all_succeed(8)
    metrics = daemon.metrics()
    assert metrics['gpud_batch_size_count{device="cpu"}'] == 2
    assert metrics['gpud_batch_size_sum{device="cpu"}'] == 65


def test_queued_clients_share_a_launch_and_its_copies(gpu_daemon, connect):
    clients = [connect() for _ in range(9)]
    operands = [(client, *client.add_operands(16)) for client in clients[1:] for _ in range(8)]
    with gpu_daemon.frozen("gpu"):
        before = gpu_daemon.simgpu_counters()
        occupy(clients[0], wire.ON_GPU)
        for client, source, target in operands:
            client.send_runs(source, target, place=wire.ON_GPU)
            client.ping()
    for client in clients[1:]:
        client.assert_all_succeed(8)
    assert all(np.array_equal(source.array, target.array) for _, source, target in operands)
    after = gpu_daemon.simgpu_counters()
    for counter in ("launches", "uploads", "downloads"):
        assert after[counter] - before[counter] == 2  # One for the request that held up the rest.


def test_a_cancelled_request_leaves_the_queue_at_once(cpu_daemon, connect):
    client = connect()
    with cpu_daemon.frozen("cpu"):
        occupy(client)
        source, target = client.add_operands(16)
        identifier = client.send_runs(source, target)
        client.socket.sendall(wire.frame(identifier, wire.CANCEL))
        outcome = client.outcome()
        assert (outcome.id, outcome.status) == (identifier, wire.CANCELLED)
    assert client.outcome().status == wire.OK
    assert not target.array.any()


def test_a_request_that_kills_its_batch_fails_alone(start_daemon, connect):
    daemon = start_daemon(GPUD_PACK_PATH=TEST_PACKS)
    bystander, culprit = connect(), connect()
    source, target = bystander.add_operands(16)
    with daemon.frozen("cpu"):
        occupy(bystander)
        bystander.send_runs(source, target, count=10)
        bystander.ping()
        identifier = culprit.send_runs(*culprit.add_operands(16), op="crash")
        culprit.ping()
    bystander.assert_all_succeed(11)
    assert np.array_equal(source.array, target.array)
    assert culprit.outcome().status == wire.FAILED
    blame = "crash of the pack test: 4 workers of daemon cpu died"
    assert f"request 2.{identifier} (crash) failed: {blame}" in daemon.log()
    bystander.run_checked()


def test_a_request_that_hangs_workers_fails_alone(start_daemon, connect, tmp_path):
    daemon = start_daemon(GPUD_PACK_PATH=TEST_PACKS, TEST_GATE=tmp_path, GPUD_HANG_TIMEOUT=0.5)
    client = connect()
    outcome = client.run(*client.add_operands(16), op="gate")
    assert outcome.status == wire.FAILED and "hung for 1 s (see --hang-timeout)" in outcome.message
    assert daemon.device("cpu")["restarts"] == 2
    client.run_checked()


def test_costly_work_gets_longer_before_it_counts_as_hung(start_daemon, connect, tmp_path):
    daemon = start_daemon(GPUD_PACK_PATH=TEST_PACKS, TEST_GATE=tmp_path, GPUD_HANG_TIMEOUT=3)
    client = connect()
    client.send_runs(*client.add_operands(1 << 24), op="gate")
    allowed = wait_until(lambda: re.search(r"hung for ([\d.]+) s", daemon.log()), "it has hung")
    assert float(allowed[1]) > 3.6
    (tmp_path / "open").touch()
    assert client.outcome().status == wire.OK


@pytest.mark.once
def test_bytes_to_move_get_time_too(start_daemon, connect):
    daemon = start_daemon(GPUD_HANG_TIMEOUT=0.3)
    client = connect()
    source, target = client.add_operands(4)
    source.array = np.broadcast_to(np.float32(0), 250_000_000)  # Only its size is sent.
    os.kill(daemon.settled_device("cpu")["pid"], signal.SIGSTOP)
    assert client.run(source, target).status == wire.INVALID
    assert "hung for 0.6 s" in daemon.log()


def test_refusals_do_not_hide_a_hung_gpu(start_daemon, simgpu, connect, tmp_path):
    fault = {"SIMGPU_FAULT": "cuEventSynchronize=hang", "SIMGPU_FAULT_ONCE": tmp_path / "fired"}
    daemon = start_daemon(simgpu, GPUD_HANG_TIMEOUT=1, **fault)
    victim, other = connect(), connect()
    victim.send_runs(*victim.add_operands(1 << 17))  # Enough for the worker to ask for more.
    wait_until((tmp_path / "fired").exists, "it hangs")
    operands = other.add_operands(4)

    def is_noticed_amid_refusals():
        assert other.run(*operands, op="nonesuch").status == wire.UNAVAILABLE
        return "hung for" in daemon.log()

    wait_until(is_noticed_amid_refusals, "the hang is noticed")
    victim.assert_all_succeed(1)


def test_a_hung_gpu_is_replaced_and_its_constants_return(start_daemon, simgpu, connect):
    daemon = start_daemon(simgpu, GPUD_HANG_TIMEOUT=2)
    client = connect()
    constant, target = client.add_region(64, constant=True), client.add_region(64)
    assert client.run(constant, target, place=wire.ON_GPU).status == wire.OK
    target.array[:] = 0
    os.kill(daemon.device("gpu")["pid"], signal.SIGSTOP)
    assert client.run(constant, target, place=wire.ON_GPU).status == wire.OK
    assert np.array_equal(constant.array, target.array)
    assert daemon.metrics()['gpud_worker_restarts_total{device="gpu0"}'] == 1


def test_a_request_too_big_for_the_gpu_runs_on_the_cpu(start_daemon, simgpu, connect):
    daemon = start_daemon(simgpu, GPUD_MAX_DEVICE_MEMORY="8M")
    client = connect()
    outcome = client.run_checked(1 << 21)
    assert (outcome.device, outcome.reason) == ("daemon cpu", REASON_LIMIT)
    refusal = client.run(*client.add_operands(1 << 21), place=wire.ON_GPU)
    assert refusal.status == wire.TOO_LARGE and "--max-device-memory" in refusal.message
    assert client.run_checked().device.startswith("gpu 0")
    assert daemon.metrics()['gpud_fallbacks_total{op="gelu",reason="limit"}'] == 1


@pytest.fixture
def two_gpus(start_daemon, simgpu):
    daemon = start_daemon(simgpu, SIMGPU_DEVICES=2)
    wait_until(lambda: [gpu["state"] for gpu in daemon.gpus()] == ["ready"] * 2, "both are ready")
    return daemon


def test_two_gpus_share_the_load(two_gpus, connect):
    clients = [connect() for _ in range(4)]
    operands = [client.add_operands(4096) for client in clients]
    with two_gpus.frozen("gpu"):
        for client, pair in zip(clients, operands, strict=True):
            client.send_runs(*pair, count=64)
            client.ping()
        assert all(gpu["running"] >= 32 for gpu in two_gpus.gpus())
    for client, (source, target) in zip(clients, operands, strict=True):
        client.assert_all_succeed(64)
        assert np.array_equal(source.array, target.array)
    completed = [gpu["completed"] for gpu in two_gpus.gpus()]
    assert sum(completed) == 256 and min(completed) >= 32


def test_work_goes_where_its_constant_is(two_gpus, connect):
    clients = [connect(), connect()]
    constants = [client.add_region(1 << 16, constant=True) for client in clients]
    devices = [set(), set()]
    for turn in (0, 1, 1, 0, 0, 1, 0, 1):
        target = clients[turn].add_region(1 << 16)
        devices[turn].add(clients[turn].run(constants[turn], target).device)
        assert np.array_equal(constants[turn].array, target.array)
    assert len(devices[0]) == len(devices[1]) == 1 and devices[0] != devices[1]
    metrics = two_gpus.metrics()
    for device in ("gpu0", "gpu1"):
        assert metrics[f'gpud_cache_misses_total{{device="{device}",cache="constants"}}'] == 1


def test_equal_constants_are_on_a_gpu_once(gpu_daemon, connect):
    def check(client, constant):
        target = client.add_region(constant.array.size)
        assert client.run(constant, target, place=wire.ON_GPU).status == wire.OK
        assert np.array_equal(constant.array, target.array)

    def assert_constants(uploads, held):
        def figures():
            misses = gpu_daemon.metrics()[
                'gpud_cache_misses_total{device="gpu0",cache="constants"}'
            ]
            return misses, gpu_daemon.device("gpu")["constant_bytes"]

        wait_until(lambda: figures() == (uploads, 4 * floats * held), f"{held} of {uploads} stay")

    floats = 3000
    first, second, third = connect(), connect(), connect()
    duplicates = [client.add_region(floats, constant=True) for client in (first, second)]
    check(first, duplicates[0])
    check(second, duplicates[1])
    assert_constants(uploads=1, held=1)
    nearly = duplicates[0].array.copy()
    nearly[-1] += 1
    check(third, third.copy_to_region(nearly, constant=True))
    assert_constants(uploads=2, held=2)

    first.drop_region(duplicates[0].region)
    first.ping()
    check(second, duplicates[1])
    third.close()
    assert_constants(uploads=2, held=1)
    second.close()
    assert_constants(uploads=2, held=0)
    check(first, first.copy_to_region(duplicates[0].array, constant=True))
    assert_constants(uploads=3, held=1)


def test_an_idle_gpu_is_given_back_and_wakes_for_work(start_daemon, simgpu, connect):
    daemon = start_daemon(simgpu, GPUD_IDLE_TIMEOUT=0.2)
    client = connect()
    for _ in range(2):
        wait_until(lambda: (gpu := daemon.device("gpu"))["state"] == "asleep" and not gpu["pid"],
                   "it sleeps")  # fmt: skip
        assert daemon.ctl("ping", "--on", "gpu").returncode == 0
        client.run_checked(place=wire.ON_GPU)
    assert daemon.device("gpu")["restarts"] == 0


def test_drain_waits_for_running_work_and_resume_brings_the_gpu_back(gpu_daemon, connect):
    client, admin = connect(), connect()
    with gpu_daemon.frozen("gpu"):
        occupy(client, wire.ON_GPU)
        admin.ask(wire.COMMAND, wire.encode((1, "drain")))
        admin.ping()
        assert gpu_daemon.device("gpu")["state"] == "draining"
        outcome = client.run_checked()
        assert (outcome.device, outcome.reason) == ("daemon cpu", REASON_NO_GPU)
    assert client.outcome().device.startswith("gpu 0")
    assert admin.outcome().status == wire.OK
    gpu = gpu_daemon.device("gpu")
    assert (gpu["state"], gpu["pid"], gpu["restarts"]) == ("drained", None, 0)
    refusal = client.run(*client.add_operands(4), place=wire.ON_GPU)
    assert refusal.status == wire.UNAVAILABLE and "gpudctl resume" in refusal.message
    assert gpu_daemon.ctl("drain").returncode == 0

    assert gpu_daemon.ctl("resume").returncode == 0
    assert gpu_daemon.device("gpu")["state"] == "ready"
    client.run_checked(place=wire.ON_GPU)


def test_signals_drain_and_resume_and_cost_no_worker(gpu_daemon, connect):
    workers = [gpu_daemon.settled_device(kind)["pid"] for kind in ("cpu", "gpu")]
    for pid in (*workers, gpu_daemon.process.pid):  # As `systemctl kill` sends it.
        os.kill(pid, signal.SIGUSR1)
    wait_until(lambda: gpu_daemon.device("gpu")["pid"] is None, "the GPU is released")
    assert gpu_daemon.device("gpu")["state"] == "drained"
    client = connect()
    assert client.run_checked().device == "daemon cpu"

    for pid in (workers[0], gpu_daemon.process.pid):
        os.kill(pid, signal.SIGUSR2)
    wait_until(lambda: gpu_daemon.device("gpu")["state"] == "ready", "the GPU is back")
    client.run_checked(place=wire.ON_GPU)
    assert [device["restarts"] for device in gpu_daemon.status()["devices"]] == [0, 0]


def test_resume_says_so_when_no_gpu_comes_back(cpu_daemon):
    assert cpu_daemon.ctl("drain").returncode == 0
    result = cpu_daemon.ctl("resume")
    assert result.returncode == 3 and "no GPU" in result.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as another user")
@pytest.mark.parametrize("command", ["drain", "resume", "stop"])
def test_commands_are_not_for_other_users(command, start_daemon, connect):
    daemon = start_daemon(GPUD_SOCKET_MODE=666)
    daemon.socket.parent.chmod(0o755)
    os.seteuid(65534)
    try:
        other_user = connect()
    finally:
        os.seteuid(0)
    other_user.ask(wire.COMMAND, wire.encode((1, command)))
    assert f"uid 65534 may not {command}" in other_user.outcome().message
    assert daemon.settled_device("gpu")["state"] == "unavailable"
    other_user.run_checked()


def test_a_required_gpu_that_is_missing_means_not_ready(start_daemon, simgpu, connect, tmp_path):
    daemon = start_daemon(tmp_path / "libcuda.so.1", GPUD_REQUIRE_GPU="True")
    client = connect()
    assert client.run(*client.add_operands(4)).status == wire.UNAVAILABLE
    assert not daemon.status()["ready"] and daemon.ctl("ping").returncode == 3
    (tmp_path / "libcuda.so.1").symlink_to(simgpu)
    assert daemon.ctl("ping", "--wait", 50).returncode == 0 and daemon.status()["ready"]
    assert client.run_checked().device.startswith("gpu 0")


def test_stopping_is_bounded_when_work_never_ends(start_daemon, connect, tmp_path):
    daemon = start_daemon(GPUD_PACK_PATH=TEST_PACKS, TEST_GATE=tmp_path)
    client = connect()
    client.send_runs(*client.add_operands(4), op="gate")
    wait_until((tmp_path / "entered").exists, "it runs")
    worker = daemon.device("cpu")["pid"]
    daemon.process.terminate()
    wait_until(lambda: not daemon.socket.exists(), "it stops listening")
    client.ping()
    assert daemon.process.wait(PATIENCE) == 0
    assert not os.path.exists(f"/proc/{worker}")


def test_a_daemon_with_no_device_is_not_ready(start_daemon):
    daemon = start_daemon(GPUD_PROBE_TIMEOUT="0.000001")
    wait_until(lambda: daemon.device("cpu")["state"] == "unavailable", "the CPU is given up")
    daemon.settled_device("gpu")
    result = daemon.ctl("ping")
    assert result.returncode == 3 and "no CPU worker" in result.stderr
    assert not daemon.status()["ready"]
