"""--max-memory: what fits runs, what fits later waits, and the rest is refused by name."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support import wire
from support.long_work import await_running, peak_bytes, send_chain, sparse_region, step, tensor
from support.programs import BUILD, GPUD, TEST_PACKS, program_environment, run_program, wait_until

MIB = 1 << 20
LIMIT, WORKERS_OWN = 64 * MIB, 32 * MIB


@pytest.fixture
def daemon(start_daemon, tmp_path):
    daemon = start_daemon(GPUD_MAX_MEMORY=LIMIT, GPUD_PACK_PATH=TEST_PACKS, TEST_GATE=tmp_path)
    daemon.settled_device("gpu")
    return daemon


def enlarge(client, mebibytes):
    """The inputs and the step that make an image of that size, as value 2."""
    same = client.copy_to_region(np.float32([1, 0, 0, 0, 1, 0, 0, 0]))
    inputs = [tensor(client.add_region(16).region, 1, 4, 4, 1), tensor(same.region, 1, 8)]
    return inputs, step("projective_transform", 0, 1, output_shape=[256 * mebibytes, 1024])


def send_with_temporary(client, mebibytes, *ops, output_mebibytes=0):
    inputs, first = enlarge(client, mebibytes)
    steps = [first, *(step(op, 2 + i) for i, op in enumerate(ops))]
    shape = [256 * output_mebibytes or 1, 1024]
    steps.append(step("projective_transform", len(steps) + 1, 1, output_shape=shape))
    output = tensor(sparse_region(client, 4 * shape[0] * shape[1]), 1, *shape, 1)
    return send_chain(client, inputs, steps, output)


def run_with_output(client, mebibytes, region=None, place=wire.ON_DAEMON):
    inputs, only = enlarge(client, mebibytes)
    output = tensor(region or sparse_region(client, mebibytes * MIB), 1, 256 * mebibytes, 1024, 1)
    send_chain(client, inputs, [only], output, place)
    return client.outcome()


def assert_too_large(outcome):
    assert outcome.status == wire.TOO_LARGE and "--max-memory" in outcome.message


def assert_within_limit(daemon):
    cpu = daemon.device("cpu")
    assert cpu["restarts"] == 0
    if b"__asan_init" not in GPUD.read_bytes():  # AddressSanitizer keeps what is freed.
        assert peak_bytes(cpu["pid"]) < LIMIT + WORKERS_OWN


def test_what_can_never_fit_is_refused_by_name(daemon, connect):
    client = connect()
    send_with_temporary(client, 1000)
    assert_too_large(client.outcome())
    send_with_temporary(client, 40, "gelu")
    assert_too_large(client.outcome())
    assert_too_large(run_with_output(client, 1000))
    send_with_temporary(client, 40, output_mebibytes=40)
    assert_too_large(client.outcome())
    assert daemon.metrics()['gpud_refusals_total{limit="memory"}'] == 4
    assert_within_limit(daemon)


def test_a_request_waits_for_memory_and_others_pass(daemon, connect, tmp_path):
    holder, waiter, other = connect(), connect(), connect()
    send_with_temporary(holder, 24, "gate")
    wait_until((tmp_path / "entered").exists, "it holds its memory")
    send_with_temporary(waiter, 40)
    for _ in range(20):
        other.run_checked()
    wait_until(lambda: daemon.device("cpu")["queued"] == 1, "it waits")
    await_running(daemon, 1)
    assert 48 * MIB <= daemon.status()["host_memory_bytes"] <= LIMIT
    (tmp_path / "open").touch()
    holder.assert_all_succeed(1)
    waiter.assert_all_succeed(1)
    assert_within_limit(daemon)


def test_requests_that_each_need_most_of_it_all_finish(daemon, connect):
    clients = [connect() for _ in range(4)]
    for size, client in zip((60, 2, 45, 12), clients, strict=True):
        for _ in range(5):
            send_with_temporary(client, size)
    for client in clients:
        client.assert_all_succeed(5)
    assert_within_limit(daemon)


def test_pages_that_the_daemon_fills_count_until_their_region_goes(daemon, connect):
    first, second = connect(), connect()
    region = sparse_region(first, 40 * MIB)
    for _ in range(2):
        assert run_with_output(first, 40, region).status == wire.OK
    assert daemon.metrics()["gpud_host_memory_bytes"] == 40 * MIB
    refusal = run_with_output(second, 40)
    assert refusal.status == wire.BUSY and "--max-memory" in refusal.message
    send_with_temporary(second, 40)
    refusal = second.outcome()
    assert refusal.status == wire.BUSY and "--max-memory" in refusal.message
    first.drop_region(region)
    first.ping()
    assert run_with_output(second, 40).status == wire.OK
    assert_within_limit(daemon)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
def test_pages_count_where_the_kernel_will_not_say_which_exist(socket_path, connect):
    """It calls every page of a file present, for a process that could not open it for writing."""
    unprivileged = ["setpriv", "--bounding-set=-fowner,-dac_override"]
    if run_program(*unprivileged, "true").returncode != 0:
        pytest.skip("this process may not give up its capabilities")
    command = [*unprivileged, GPUD, "--gpus=none"]
    variables = program_environment(GPUD_SOCKET=socket_path, GPUD_MAX_MEMORY=LIMIT)
    with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE) as daemon:
        try:
            assert any(b"listening" in line for line in daemon.stderr)
            client = connect()
            regions = [sparse_region(client, 40 * MIB, owner=61001) for _ in range(2)]
            statuses = [run_with_output(client, 40, region).status for region in regions]
        finally:
            daemon.terminate()
    assert statuses == [wire.OK, wire.BUSY]


def test_pages_that_the_client_has_touched_are_its_own(daemon, connect):
    connect().run_checked(LIMIT // 4)
    assert daemon.status()["host_memory_bytes"] == 0


def test_a_gpus_requests_are_bounded_too(start_daemon, simgpu, connect):
    start_daemon(simgpu, GPUD_MAX_MEMORY="8M").settled_device("gpu")
    client = connect()
    assert_too_large(run_with_output(client, 1000, place=wire.ON_GPU))
    count = 1 << 19  # The plan keeps a copy of the points, which is past the GPU's part.
    points = tensor(client.copy_to_region(np.zeros(2 * count, np.float32)).region, count, 2)
    values = client.copy_to_region(np.zeros(2 * count, np.float32)).region
    complex64 = 5 | 64 << 8 | 1 << 16
    inputs = [wire.encode((1, complex64), (2, count), (3, values)), points]
    output = wire.encode((1, complex64), (2, 8), (2, 8), (3, sparse_region(client, 4096)))
    adjoint = step("nufft", 0, 1, transform_type="type_1", grid_shape=[8, 8])
    send_chain(client, inputs, [adjoint], output, wire.ON_GPU)
    assert_too_large(client.outcome())
    client.run_checked(place=wire.ON_GPU)


def test_the_default_leaves_a_margin(cpu_daemon):
    with open("/proc/meminfo") as file:
        sizes = dict(line.split()[:2] for line in file)
    machine = 1024 * (int(sizes["MemTotal:"]) + int(sizes["SwapTotal:"]))
    assert 0 < cpu_daemon.status()["host_memory_limit_bytes"] <= machine * 7 / 8


def test_a_region_that_the_client_has_allocated_is_its_own(daemon, connect):
    client = connect()
    region = sparse_region(client, 80 * MIB, allocated_bytes=80 * MIB)
    assert run_with_output(client, 80, region).status == wire.OK
    assert daemon.status()["host_memory_bytes"] == 0


def test_the_allocated_part_of_a_region_is_the_clients_own(daemon, connect):
    """Release 0.1.0's buffers are like this, and so are today's before Linux 5.14."""
    client = connect()
    region = sparse_region(client, 88 * MIB, allocated_bytes=81 * MIB)
    assert run_with_output(client, 80, region).status == wire.OK
    assert daemon.status()["host_memory_bytes"] <= 7 * MIB


def test_the_librarys_buffers_do_not_count(daemon):
    code = """import gpud, numpy as np, sys
kept = [gpud.gelu(np.ones(n, 'f4'), out=gpud.empty(n, 'f4'), on='daemon')
        for n in (1000, 300_000, 5_000_000, 20_000_000, 700_000)]
print(flush=True)
sys.stdin.read()"""
    variables = {"GPUD_SOCKET": str(daemon.socket), "PYTHONPATH": str(BUILD / "python")}
    with subprocess.Popen(
        [sys.executable, "-c", code],
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as client:
        assert client.stdout.readline() == b"\n"
        assert daemon.status()["host_memory_bytes"] < MIB
