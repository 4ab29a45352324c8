"""Status, metrics, the log, and what systemd is told."""

import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import wire
from support.programs import GPUD, PATIENCE, ROOT, TEST_PACKS, program_environment, run_program

HOSTILE = 'x"} 1\ngpud_forged 1\n\x1b[2J'


def test_metrics_count_by_operator_and_device(start_daemon, simgpu, connect):
    daemon = start_daemon(simgpu, GPUD_PACK_PATH=TEST_PACKS)
    client = connect()
    for _ in range(3):
        client.run_checked(1000)
    source, target = client.add_operands(16)
    assert client.run(source, source).status == wire.INVALID
    assert client.run(source, target, op="gate").status == wire.INVALID
    metrics = daemon.metrics()
    gelu = '{op="gelu",device="gpu0"}'
    assert metrics["gpud_requests_total" + gelu] == 4
    assert metrics['gpud_errors_total{op="gelu",device="gpu0",status="invalid"}'] == 1
    for part in ("queue", "compute"):
        assert 0 < metrics[f"gpud_{part}_seconds_total{gelu}"] < PATIENCE
    assert metrics['gpud_copied_bytes_total{device="gpu0",direction="upload"}'] >= 12000
    assert metrics['gpud_request_seconds_bucket{device="gpu0",le="+Inf"}'] == 4
    assert metrics['gpud_fallbacks_total{op="(unknown)",reason="no_kernel"}'] == 1
    assert metrics['gpud_device_memory_bytes{device="gpu0"}'] > 0
    assert metrics["gpud_connections"] == 2

    # Tiny requests have no events that could tell their copies from their kernels.
    assert metrics["gpud_copy_seconds_total" + gelu] == 0
    client.run_checked(1 << 16)
    assert 0 < daemon.metrics()["gpud_copy_seconds_total" + gelu] < PATIENCE


def test_prometheus_reads_every_metric_and_the_manual_has_them(cpu_daemon, connect):
    connect().run_checked()
    text = cpu_daemon.ctl("metrics").stdout
    assert all(f.type != "unknown" for f in text_string_to_metric_families(text))
    page = (ROOT / "docs/reference/monitoring.md").read_text()
    assert set(re.findall(r"^# TYPE (\w+)", text, re.M)) == set(re.findall(r"`(gpud_\w+)`", page))
    status = cpu_daemon.status()
    for member in {*status, *status["devices"][0], *status["connections"][0]}:
        assert f"`{member}`" in page


def test_a_clients_text_stays_text(start_daemon, connect):
    daemon = start_daemon(GPUD_VERBOSE="yes")
    client = connect()
    operands = client.add_operands(4)
    for i in range(50):
        assert client.run(*operands, op=f"{HOSTILE}{i}").status != wire.OK
    assert 'request 1.2 (x"} 1\\x0agpud_forged 1\\x0a\\x1b[2J0) did not run' in daemon.log()
    assert all(line.startswith("gpud: ") for line in daemon.log().splitlines())
    requests = {k: v for k, v in daemon.metrics().items() if k.startswith("gpud_requests_total")}
    assert requests == {'gpud_requests_total{op="(unknown)",device="cpu"}': 50}


def test_clients_cannot_flood_the_log(cpu_daemon, connect):
    for _ in range(300):
        client = connect(hello=False)
        client.ask(wire.PING)
        assert client.outcome().status == wire.INVALID
        client.close()
    seconds = 2 + cpu_daemon.status()["uptime_seconds"]
    assert 20 <= cpu_daemon.log().count("closing connection") <= 20 * seconds


def test_status_shows_devices_memory_and_the_busiest_clients(gpu_daemon, connect):
    clients = [connect() for _ in range(12)]
    clients[7].run_checked()
    clients[7].add_region(1 << 18)
    clients[7].ping()
    text = gpu_daemon.ctl("status").stdout
    assert re.search(r"^gpu 0 \(.*\) +ready +0 +0 +1 +0 +0$", text, re.M)
    assert re.search(r"^gpu 0 \(.*\) +[\d.]+ [KM]iB +[\d.]+ [MG]iB ", text, re.M)
    assert re.search(rf"MAPPED\n8 +{os.geteuid()} +{os.getpid()} +0 +1 +1 +1.0 MiB\n", text)
    assert "and 3 more" in text


def fetch(url, method="GET"):
    try:
        with build_opener(ProxyHandler({})).open(url, b"" if method == "POST" else None) as answer:
            return answer.status, answer.read().decode()
    except HTTPError as error:
        return error.code, ""


def test_metrics_over_http_outlast_stalled_scrapers(start_daemon):
    daemon = start_daemon(GPUD_METRICS_ADDRESS="127.0.0.1:0")
    url, port = re.search(r"(http://127.0.0.1:(\d+)/metrics)", daemon.log()).groups()
    stalled = [socket.create_connection(("127.0.0.1", port), PATIENCE) for _ in range(40)]
    stalled[-1].sendall(b"GET /" + b"x" * 8186)
    assert stalled[-1].recv(100).startswith(b"HTTP/1.1 431")
    status, text = fetch(url + "?x=1")
    assert status == 200 and 'gpud_device_up{device="gpu0"} 0' in text
    assert fetch(url + "x")[0] == 404 and fetch(url, "POST")[0] == 405
    taken = run_program(
        GPUD, "--socket", f"{daemon.socket}2", "--gpus=none", f"--metrics-address=127.0.0.1:{port}"
    )
    assert taken.returncode == 1 and "address already in use" in taken.stderr
    daemon.stop()
    for connection in stalled:
        connection.close()


# What systemd does between fork and exec.
ACTIVATE = """import os, sys
sockets = [os.dup2(int(fd), 100 + i) for i, fd in enumerate(sys.argv[2:])]
for i, fd in enumerate(sockets): os.dup2(fd, 3 + i)
os.execve(sys.argv[1], ["gpud"], {**os.environ, "LISTEN_PID": str(os.getpid())})"""


def hear_until_stopping(manager):
    """The socket holds only ten messages, and the daemon would wait if nobody took them."""
    heard = ""
    with manager:
        while "STOPPING=1" not in heard:
            heard += manager.recv(4096).decode() + "\n"
    return heard


@pytest.mark.parametrize("requires_gpu", [False, True])
def test_systemds_sockets_readiness_and_watchdog(requires_gpu, socket_path, connect):
    with (
        socket.create_server(str(socket_path), family=socket.AF_UNIX) as clients,
        socket.create_server(("127.0.0.1", 0)) as metrics,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
        ThreadPoolExecutor() as pool,
    ):
        manager.bind(f"{socket_path}.notify")
        manager.settimeout(PATIENCE)
        sockets = [metrics.fileno(), clients.fileno()]
        variables = program_environment(
            LISTEN_FDS=2,
            LISTEN_FDNAMES="metrics:gpud.socket",
            NOTIFY_SOCKET=f"{socket_path}.notify",
            WATCHDOG_USEC=30000,
            GPUD_SOCKET=socket_path.with_name("unused"),
            GPUD_CUDA_DRIVER=socket_path.with_name("no-driver.so"),
            GPUD_REQUIRE_GPU=requires_gpu,
        )
        command = [sys.executable, "-c", ACTIVATE, GPUD, *map(str, sockets)]
        with subprocess.Popen(command, env=variables, pass_fds=sockets) as daemon:
            try:
                heard, awaited = "", "Not ready, as" if requires_gpu else "READY=1\nSTATUS=Serving"
                while awaited not in heard or heard.count("WATCHDOG=1") < 3:
                    heard += manager.recv(4096).decode() + "\n"
                rest = pool.submit(hear_until_stopping, manager)
                connect().ping()
                assert fetch(f"http://127.0.0.1:{metrics.getsockname()[1]}/metrics")[0] == 200
            finally:
                daemon.terminate()
            heard += rest.result()
    assert heard.count("READY=1") == (not requires_gpu) and "the daemon has no GPU" in heard
    assert daemon.returncode == 0 and socket_path.exists()
