"""Futures, timeouts and Ctrl-C. A stopped daemon holds a request for as long as a test likes."""

import asyncio
import concurrent.futures
import contextlib
import gc
import signal
import sys
import threading
import weakref
from pathlib import Path

import gpud
import numpy as np
import pytest
from support.programs import PATIENCE, wait_until


@pytest.fixture
def daemon(cpu_daemon, monkeypatch):
    monkeypatch.setenv("GPUD_SOCKET", str(cpu_daemon.socket))
    assert gpud.gelu(50.0, on="daemon") == 50
    return cpu_daemon


@contextlib.contextmanager
def stopped(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: ") T " in Path(f"/proc/{daemon.process.pid}/stat").read_text(), "it stops")
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def test_many_futures_share_one_thread(daemon):
    gpud.submit("gelu", 1.0).result()
    threads, before = threading.active_count(), gpud.totals()["daemon_cpu", "no_gpu"]
    with stopped(daemon):
        futures = [gpud.submit("gelu", 50.0 + i, on="daemon") for i in range(600)]
        with pytest.raises(TimeoutError):
            futures[0].result(0.01)
        assert not any(f.done() or f.call for f in futures) and threading.active_count() == threads
    assert not concurrent.futures.wait(futures, PATIENCE).not_done
    assert [f.result() for f in futures] == [*range(50, 650)]
    assert futures[0].call.device == "daemon_cpu" and not futures[0].cancel()
    assert gpud.totals()["daemon_cpu", "no_gpu"] == before + 600


def test_a_callback_cannot_stop_other_futures(daemon, caplog):
    with stopped(daemon):
        future = gpud.submit("gelu", 1.0, on="daemon")
        future.add_done_callback(sys.exit)
    wait_until(lambda: "callback failed" in caplog.text, "the failure is logged")
    assert gpud.submit("gelu", 50.0).result(PATIENCE) == 50


def test_await(daemon):
    async def main():
        with stopped(daemon):
            held, dropped = (gpud.submit("gelu", 60.0, on="daemon") for _ in range(2))
            assert await gpud.submit("gelu", 50.0) == 50
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(dropped, 0.01)
            assert dropped.cancelled()
        assert await asyncio.gather(held, gpud.submit("gelu", 70.0)) == [60, 70]
        with pytest.raises(gpud.InvalidError, match="7"):
            await gpud.submit("embedding_bag", [[7]], np.ones((2, 2)))

    asyncio.run(main())


@pytest.mark.parametrize("allocate", [np.empty, gpud.empty, lambda n: np.empty(2 * n)[::2]])
def test_nothing_is_written_after_a_cancel(daemon, allocate):
    out = allocate(4096)
    with stopped(daemon):
        future = gpud.submit("gelu", np.full(4096, 50.0), out=out, on="daemon")
        assert future.cancel() and future.cancelled() and future.done() and future.cancel()
        out[:] = 7
    assert concurrent.futures.wait([future], 0).done == {future}
    with pytest.raises(concurrent.futures.CancelledError):
        future.result()
    assert gpud.submit("gelu", 50.0, on="daemon").result() == 50 and (out == 7).all()


def test_timeouts(daemon):
    chain = gpud.Chain(on="daemon", timeout=0.01)
    with stopped(daemon):
        error = gpud.submit("gelu", 1.0, on="daemon", timeout=0.01).exception(PATIENCE)
        assert isinstance(error, gpud.DeadlineError)
        with pytest.raises(gpud.DeadlineError):
            chain.run(chain.gelu(1.0))


def test_arrays_live_just_as_long_as_the_request(daemon):
    x, out = np.full(1000, 50.0), np.zeros(1000)
    watched = weakref.ref(x)
    with stopped(daemon):
        gpud.submit("gelu", x, out=out, on="daemon")
        kept = gpud.submit("gelu", x, on="daemon")
        del x
        gc.collect()
        assert watched() is not None
    wait_until(lambda: watched() is None, "the input is released")
    assert (out == 50).all() and (kept.result(PATIENCE) == 50).all()


def test_futures_across_a_fork_and_at_exit(script, cpu_daemon):
    with stopped(cpu_daemon):
        script("""
            future = gpud.submit("gelu", np.ones(1000), on="daemon")
            future.add_done_callback(lambda _: os._exit(1))
            if (child := os.fork()) == 0:
                assert "fork" in str(future.exception(0))
                assert gpud.submit("gelu", 50.0, on="local").result() == 50
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0 and not future.done()
        """)


def test_status(daemon, monkeypatch, socket_path):
    assert gpud.status()["pid"] == daemon.process.pid and gpud.status()["devices"]
    monkeypatch.setenv("GPUD_SOCKET", str(socket_path.with_name("none")))
    with pytest.raises(gpud.UnavailableError, match="none"):
        gpud.status()


INTERRUPT = """
import signal, threading, time

def interrupted(function, *arguments, **keywords):
    '''The function never returns by itself, so the key may come at any moment.'''
    def press():
        time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    refusal(KeyboardInterrupt, lambda: (
        threading.Thread(target=press).start(), function(*arguments, **keywords)
    ))
"""


def test_ctrl_c_while_waiting_for_a_promised_daemon(script):
    script(
        INTERRUPT
        + """
interrupted(gpud.gelu, 1.0)
interrupted(gpud.run, "only_in_the_daemon", 1.0)
interrupted(gpud.Chain().step, "only_in_the_daemon", 1.0)
assert gpud.last_call() is None and gpud.totals() == {}
"""
    )


def test_ctrl_c_while_waiting_for_an_answer(script, cpu_daemon):
    code = f"""
x, outs = np.full(4096, 50.0), [np.zeros(4096), gpud.empty(4096), np.zeros(8192)[::2]]
gpud.gelu(x)
os.kill({cpu_daemon.process.pid}, signal.SIGSTOP)
while ") T " not in open("/proc/{cpu_daemon.process.pid}/stat").read():
    time.sleep(0.001)
interrupted(gpud.gelu, x.copy())
for out in outs:
    interrupted(gpud.gelu, x.copy(), out=out)
    out[:] = 7
interrupted(gpud.status)
future = gpud.submit("gelu", x)
interrupted(future.result)

def resume(*_):
    assert gpud.gelu(60.0, on="local") == 60
    os.kill({cpu_daemon.process.pid}, signal.SIGCONT)
signal.signal(signal.SIGALRM, resume)
signal.setitimer(signal.ITIMER_REAL, 0.01)
assert (gpud.gelu(x) == 50).all() and gpud.last_call().device == "daemon_cpu"
assert (future.result() == 50).all() and all((out == 7).all() for out in outs)
"""
    script(INTERRUPT + code, GPUD_ON="daemon")
