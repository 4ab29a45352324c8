"""gpud.serve(). No daemon here searches the machine for a driver."""

import logging
import os
import signal
import stat
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import gpud
import pytest
from support.programs import BUILD, PATIENCE, SIMGPU, environment, wait_until


@pytest.fixture(autouse=True)
def no_driver(monkeypatch, tmp_path):
    monkeypatch.setenv("GPUD_CUDA_DRIVER", str(tmp_path / "no-driver.so"))


@pytest.fixture
def temporary(monkeypatch, socket_path):
    """The folder in which serve() makes its own."""
    monkeypatch.setattr(tempfile, "tempdir", str(socket_path.parent))
    monkeypatch.setenv("TMPDIR", str(socket_path.parent))
    return socket_path.parent


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def serving_pid():
    assert gpud.gelu(50.0, on="daemon") == 50
    return gpud.status()["pid"]


def test_a_private_daemon_comes_and_goes(temporary, caplog):
    gpud.gelu(1.0)
    variables, threads = dict(os.environ), set(threading.enumerate())
    caplog.set_level(logging.INFO, "gpud")
    for _ in range(2):
        with pytest.raises(KeyError), gpud.serve() as server:
            assert serving_pid() == server.pid and gpud.last_call().device == "daemon_cpu"
            assert os.environ["GPUD_SOCKET"] == server.socket
            assert stat.S_IMODE(os.stat(server.socket).st_mode) == 0o600
            assert stat.S_IMODE(Path(server.socket).parent.stat().st_mode) == 0o700
            raise KeyError
        assert not Path(f"/proc/{server.pid}").exists() and not any(temporary.iterdir())
        assert os.environ == variables
        wait_until(lambda: set(threading.enumerate()) <= threads, "its log has been read")
        assert server.socket in caplog.text
    server.close()
    with pytest.raises(gpud.InvalidError, match="closed"), server:
        pass


def test_nested_in_any_order(cpu_daemon, monkeypatch):
    monkeypatch.setenv("GPUD_SOCKET", str(cpu_daemon.socket))
    assert serving_pid() == cpu_daemon.process.pid
    with gpud.serve() as outer:
        with gpud.serve() as inner:
            assert serving_pid() == inner.pid
        assert serving_pid() == outer.pid
        last = gpud.serve()
    with last:
        assert serving_pid() == last.pid
    assert serving_pid() == cpu_daemon.process.pid


def test_settings(mirror_pack, tmp_path):
    with gpud.serve(pack_path=[tmp_path, mirror_pack], verbose=False, threads=1, isa=None):
        assert gpud.run("mirror", 3, on="daemon") == 3


def test_a_gpu(simgpu):
    with gpud.serve(cuda_driver=simgpu, require_gpu=True):
        assert gpud.gelu(50.0, on="gpu") == 50 and "simulated" in gpud.last_call().device_name


@pytest.mark.parametrize(
    ("settings", "kind", "cause"),
    [
        ({"thraeds": 1}, gpud.InvalidError, "did you mean --threads"),
        ({"max_request": "lots"}, gpud.InvalidError, "GPUD_MAX_REQUEST.*lots"),
        ({"metrics_address": "nowhere"}, gpud.InvalidError, "GPUD_METRICS_ADDRESS"),
        ({"socket": "mine"}, gpud.InvalidError, "private"),
        ({"gpus": "0\0"}, gpud.InvalidError, "NUL"),
        (
            {"require_gpu": True},
            gpud.UnavailableError,
            "no-driver.so" if SIMGPU.exists() else "built CPU-only",
        ),
    ],
)
def test_failures_leave_nothing(temporary, settings, kind, cause):
    with pytest.raises(kind, match=cause):
        gpud.serve(**settings)
    assert "GPUD_SOCKET" not in os.environ and not any(temporary.iterdir())


@pytest.mark.parametrize(("exists", "cause"), [(False, "no gpud program"), (True, "Permission")])
def test_a_broken_installation(monkeypatch, tmp_path, temporary, exists, cause):
    monkeypatch.setattr(gpud._daemon, "_PROGRAM", tmp_path / "gpud")
    monkeypatch.setenv("PATH", str(tmp_path))
    if exists:
        (tmp_path / "gpud").touch()
    with pytest.raises(gpud.UnavailableError, match=cause):
        gpud.serve()
    assert not any(temporary.iterdir())


def test_a_long_temporary_folder(monkeypatch, tmp_path):
    (deep := tmp_path / ("x" * 120)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    with gpud.serve() as server:
        assert serving_pid() == server.pid and not any(deep.iterdir())


def test_it_outlives_the_thread_that_started_it():
    servers = []
    thread = threading.Thread(target=lambda: servers.append(gpud.serve()))
    thread.start()
    thread.join()
    wait_until(lambda: not Path(f"/proc/self/task/{thread.native_id}").exists(), "the thread ends")
    with servers[0] as server:
        assert serving_pid() == server.pid


def test_it_takes_none_of_the_applications_descriptors():
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with open(reader, "rb") as pipe, gpud.serve():
        os.close(writer)
        assert pipe.read() == b""


@pytest.mark.once
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children(script, method):
    script(f"""
        import multiprocessing
        def look():
            if "gpud-test" in os.environ["GPUD_SOCKET"]:
                return None
            assert gpud.gelu(50.0, on="daemon") == 50
            return gpud.status()["pid"]
        def in_a_child():
            with multiprocessing.get_context("{method}").Pool(1) as pool:
                return pool.apply(look)
        if __name__ == "__main__":
            for _ in range(2):
                with gpud.serve() as server:
                    assert in_a_child() == server.pid
            assert in_a_child() is None
    """)


def test_a_child_that_leaves_the_block_or_exits_does_not_stop_it(script):
    script("""
        for leave in (lambda: server.close() or os._exit(0), exit):
            with gpud.serve() as server:
                if (child := os.fork()) == 0:
                    leave()
                assert os.waitpid(child, 0)[1] == 0
                assert gpud.status()["pid"] == server.pid
    """)


APPLICATION = """
import os, signal, sys, gpud
signal.signal(signal.SIGINT, signal.SIG_IGN)
server = gpud.serve()
if os.fork() == 0:
    os.read(int(sys.argv[1]), 1)
    os._exit(0)
signal.signal(signal.SIGINT, lambda *_: os.write(1, b"interrupted\\n"))
print(server.pid, flush=True)
for line in sys.stdin:
    os.write(1, b"%d\\n" % gpud.status()["pid"])
"""


@pytest.mark.parametrize("is_killed", [False, True])
def test_it_survives_ctrl_c_but_not_its_process(temporary, is_killed):
    """A forked child lives on meanwhile, and must not keep the daemon alive."""
    reader, writer = os.pipe()
    with (
        open(reader),
        open(writer, "w"),
        subprocess.Popen(
            [sys.executable, "-c", APPLICATION, str(reader)],
            env=environment(PYTHONPATH=BUILD / "python"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            pass_fds=[reader],
            start_new_session=True,
        ) as application,
    ):
        pid = int(application.stdout.readline())
        assert os.getsid(pid) == pid
        os.killpg(application.pid, signal.SIGINT)
        print(file=application.stdin, flush=True)
        lines = {application.stdout.readline().strip() for _ in range(2)}
        assert lines == {"interrupted", str(pid)}
        application.kill() if is_killed else application.stdin.close()
        assert application.wait(PATIENCE) == (-signal.SIGKILL if is_killed else 0)
        wait_until(lambda: not is_running(pid), "the daemon ends")
        assert not list(temporary.glob("*/*" if is_killed else "*"))
