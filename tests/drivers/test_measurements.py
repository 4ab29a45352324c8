"""What the daemon measures of its GPUs and its machine, and passes on to clients."""

import contextlib
import os
import re
import signal
import struct

import pytest
from support import wire
from support.programs import wait_until

GIB = 1 << 30
UNAVAILABLE, STARTING, READY = range(3)


def connect(machine):
    return machine.cleanups.enter_context(contextlib.closing(wire.Connection(machine.socket)))


def state_and_speed(gpu_state):
    fields = wire.decode(gpu_state)
    return tuple(fields.get(number, 0) for number in (1, 4, 5))


def next_gpu_state(client):
    length, _ = struct.unpack("<II", client.reader.read(8))
    return state_and_speed(wire.decode(client.reader.read(length))[wire.GPU])


def pinged(client):
    client.ask(wire.PING)
    return state_and_speed(client.receive()[wire.GPU])


def start(machine, *speeds):
    for index, (latency, link) in enumerate(speeds):
        machine.file(f"speed-{index}", f"{latency} {link}")
    machine.driver(devices=len(speeds))
    machine.start()
    return machine.wait_for(*["ready"] * len(speeds))


def restart_worker(machine, index):
    before = machine.gpus()[index]
    os.kill(before["pid"], signal.SIGKILL)
    wait_until(
        lambda: (
            (gpu := machine.gpus()[index])["restarts"] > before["restarts"]
            and gpu["state"] == "ready"
        ),
        "another worker is ready",
    )


def test_a_gpus_speed_is_in_the_welcome_pings_status_and_metrics(machine):
    (gpu,) = start(machine, (12_500, 24 * GIB))
    client = connect(machine)
    assert state_and_speed(client.welcome[2]) == pinged(client) == (READY, 12_500, 24 * GIB)
    assert (gpu["latency_ns"], gpu["link_bytes_per_second"]) == (12_500, 24 * GIB)
    assert machine.daemon.device("cpu")["latency_ns"] is None
    text = machine.ctl("status").stdout
    assert re.search(r"^SPEED +LATENCY +LINK\ngpu 0 .* 12\.5 us +24\.0 GiB/s$", text, re.M)
    metrics = machine.daemon.metrics()
    assert metrics['gpud_device_latency_seconds{device="gpu0"}'] == 12.5e-6
    assert metrics['gpud_device_link_bytes_per_second{device="gpu0"}'] == 24 * GIB
    assert 'gpud_device_latency_seconds{device="cpu"}' not in metrics


@pytest.mark.parametrize(
    ("measured", "reported"),
    [
        ((14_000, 15 * GIB), (10_000, 20 * GIB)),
        ((7_000, 29 * GIB), (10_000, 20 * GIB)),
        ((0, 0), (10_000, 20 * GIB)),
        ((11_000, 10 * GIB), (10_000, 10 * GIB)),
        ((5_000, 21 * GIB), (5_000, 20 * GIB)),
        ((30_000, 40 * GIB), (30_000, 40 * GIB)),
    ],
)
def test_a_restart_changes_a_figure_only_by_more_than_noise(machine, measured, reported):
    start(machine, (10_000, 20 * GIB))
    client = connect(machine)
    machine.file("speed-0", "{} {}".format(*measured))
    restart_worker(machine, 0)
    assert next_gpu_state(client) == (STARTING, 10_000, 20 * GIB)
    assert next_gpu_state(client) == (READY, *reported)


def test_clients_get_the_worst_figures_of_the_gpus_in_service(machine):
    start(machine, (30_000, 20 * GIB), (10_000, 5 * GIB), (0, 0))
    client = connect(machine)
    assert pinged(client) == (READY, 30_000, 5 * GIB)

    # Nothing is sent while the worker restarts, and then only a figure has changed.
    machine.file("speed-1", f"10000 {40 * GIB}")
    restart_worker(machine, 1)
    assert next_gpu_state(client) == (READY, 30_000, 20 * GIB)

    assert machine.ctl("drain").returncode == 0
    assert pinged(client) == (UNAVAILABLE, 0, 0)
    assert [gpu["latency_ns"] for gpu in machine.gpus()] == [None] * 3


def limits_on_bytes(client):
    limits = wire.decode(client.welcome[3])
    return limits[3], limits[4]


def test_default_limits_grow_with_the_machines_memory_and_never_shrink(bare_machine):
    bare_machine.file("memory", str(1 << 20))
    bare_machine.start().settled_device("cpu")
    assert limits_on_bytes(connect(bare_machine)) == (2 << 20, 1 << 20)
    for memory in (8 * GIB, GIB):
        bare_machine.file("memory", str(memory))
        client = connect(bare_machine)
        assert limits_on_bytes(client) == (16 * GIB, 8 * GIB)
        client.run_checked(1 << 19)


def test_a_limit_that_is_set_does_not_follow_the_memory(bare_machine):
    bare_machine.file("memory", str(GIB))
    bare_machine.set(GPUD_MAX_REQUEST="1G")
    bare_machine.start()
    bare_machine.file("memory", str(8 * GIB))
    assert limits_on_bytes(connect(bare_machine)) == (16 * GIB, GIB)


def test_a_worker_allocates_memory_that_the_machine_has_gained(bare_machine):
    bare_machine.file("memory", str(1 << 20))
    bare_machine.start().settled_device("cpu")
    bare_machine.file("memory", str(8 * GIB))
    client = connect(bare_machine)
    source, target = client.add_operands(1 << 19)
    # The value between the two steps has 2 MiB.
    steps = [(3, wire.encode((1, "gelu"), (2, 1), (3, value))) for value in (0, 1)]
    output = wire.encode((1, 2), (2, target.encoded()))
    client.ask(
        wire.RUN, wire.encode((1, wire.ON_DAEMON), (2, source.encoded()), *steps, (4, output))
    )
    outcome = client.outcome()
    assert outcome.status == wire.OK, outcome.message
    assert (target.array == source.array).all()
