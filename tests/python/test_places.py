"""Where calls run, what is said about it, and threads and processes."""

import signal
from concurrent.futures import ThreadPoolExecutor

import gpud
import numpy as np
import pytest

ASKED = "local_cpu", "asked"


def test_last_call_and_totals():
    before = gpud.totals().get(ASKED, 0)
    gpud.gelu(1.0)
    call = gpud.last_call()
    assert (call.device, call.reason) == ASKED and call.device_name == "local cpu" and call.why
    with pytest.raises(gpud.InvalidError):
        gpud.gelu(1)
    assert gpud.last_call() is None and gpud.totals()[ASKED] == before + 1


def test_threads():
    def work(seed):
        x = np.random.default_rng(seed).uniform(50, 60, 5000)
        for _ in range(100):
            assert np.array_equal(gpud.gelu(x), x)
            with pytest.raises(gpud.InvalidError, match=f'"name{seed}"'):
                gpud.gelu(x, **{f"name{seed}": 1})

    gpud.gelu(1.0)
    before = gpud.totals()[ASKED]
    with ThreadPoolExecutor(4) as pool:
        assert pool.submit(gpud.last_call).result() is None
        list(pool.map(work, range(4)))
    assert gpud.last_call().reason == "asked" and gpud.totals()[ASKED] == before + 400


@pytest.mark.parametrize("place", [None, "local", "daemon"])
def test_looking_around_never_waits_for_a_daemon(script, place):
    code = """
        assert "gelu" in gpud.ops() and "gelu" in dir(gpud) and gpud.gelu.__doc__
        for name in ("__wrapped__", "_repr_html_", "mirror", "no such\\0name"):
            assert not hasattr(gpud, name)
        assert gpud.gelu(50.0, on="local") == 50
        # These are newer than release 0.1.0, so a daemon's pack could have their names.
        assert gpud.resize(np.ones((2, 2)), size=(1, 1), on="local") == 1
        assert gpud.Chain(on="local").zoom(np.ones(2), shape=[3]).shape == (3,)
        assert all(getattr(gpud, name).__doc__ for name in dir(gpud) if name[0] != "_")
    """
    script(code, GPUD_ON=place)


def test_a_missing_daemon_warns_once(script, socket_path):
    code = """
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(3):
                assert gpud.gelu(50.0) == 50
        (warning,) = caught
        assert warning.category is gpud.FallbackWarning and warning.filename == __file__
        assert os.environ["GPUD_SOCKET"] in str(warning.message)
        assert gpud.totals() == {("local_cpu", "no_daemon"): 3}
        for place in ("daemon", "gpu"):
            print(refusal(gpud.UnavailableError, gpud.gelu, 1.0, on=place))
    """
    assert script(code, GPUD_WAIT=0).stdout.count(str(socket_path)) == 2


def test_the_warning_as_an_error_stops_every_call(script):
    code = """
        warnings.simplefilter("error", gpud.FallbackWarning)
        for _ in range(2):
            assert "ran on local cpu" in refusal(gpud.FallbackWarning, gpud.run, "gelu", 1.0)
    """
    script(code, GPUD_WAIT=0)


def test_a_daemon_without_a_gpu(script, cpu_daemon):
    result = script("""
        assert gpud.gelu(50.0, on="daemon") == gpud.gelu(50.0) == gpud.gelu(50.0) == 50
        assert gpud.totals() == {("daemon_cpu", "no_gpu"): 1, ("local_cpu", "no_gpu"): 2}
        assert "has no GPU" in refusal(gpud.UnavailableError, gpud.gelu, 1.0, on="gpu")
    """)
    assert result.stderr.count("FallbackWarning") == 1


def test_a_daemon_with_a_gpu(script, gpu_daemon):
    script("""
        warnings.simplefilter("error")
        x = np.linspace(-3, 3, 100, dtype=np.float32)
        for given in (x, gpud.constant(x)):
            y = gpud.gelu(given, on="gpu")
            device, reason, name, why = gpud.last_call()
            assert (device, reason, why) == ("gpu", None, "") and "simulated" in name
            np.testing.assert_allclose(y, gpud.gelu(x), atol=1e-5)
        assert gpud.totals() == {("gpu", None): 2, ("local_cpu", "small"): 2}
    """)


def test_an_operator_that_only_the_daemon_has(script, start_daemon, mirror_pack):
    start_daemon(GPUD_PACK_PATH=mirror_pack).settled_device("cpu")
    script("""
        from gpud import mirror_pair
        assert "mirror_pair" in gpud.ops() and mirror_pair.__doc__.startswith("Copies x")
        assert mirror_pair(1, y=2.5) == (1, 2.5) and gpud.last_call().device == "daemon_cpu"
        assert gpud.run("mirror_attrs", count=3, flag=None)[0].tolist() == [1, 3, 0]
    """)


def test_other_threads_run_during_a_call(script, cpu_daemon):
    """The call can only end once the main thread has resumed the daemon."""
    cpu_daemon.process.send_signal(signal.SIGSTOP)
    script(f"""
        import signal, sys, threading
        x, results = np.array(50.0), []
        refusal(gpud.DeadlineError, gpud.gelu, x, on="daemon", timeout=0.05)
        sys.setswitchinterval(1000)
        thread = threading.Thread(target=lambda: results.append(gpud.gelu(x, on="daemon")))
        thread.start()
        os.kill({cpu_daemon.process.pid}, signal.SIGCONT)
        thread.join()
        assert results == [50]
    """)


@pytest.mark.parametrize("place", ["local", "daemon"])
def test_fork(script, cpu_daemon, place):
    code = """
        x = gpud.constant(np.full(1_000_000, 50, np.float32))
        y = gpud.gelu(x)
        if (child := os.fork()) == 0:
            assert gpud.totals() == {} and gpud.last_call() is None
            assert np.array_equal(gpud.gelu(x), y) and sum(gpud.totals().values()) == 1
            y[:] = 0
            del x, y
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        assert np.array_equal(gpud.gelu(x), y) and sum(gpud.totals().values()) == 2
    """
    script(code, GPUD_ON=place, GPUD_THREADS=2)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(script, cpu_daemon, method):
    code = f"""
        import multiprocessing
        if __name__ == "__main__":
            assert gpud.gelu(50.0) == 50
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                assert pool.map(gpud.gelu, [50.0, 60.0, 70.0], 1) == [50, 60, 70]
                assert "int64" in refusal(gpud.InvalidError, pool.apply, gpud.run, ("gelu", 1))
    """
    script(code, GPUD_ON="daemon")
