"""Closed standard streams and resource limits never harm the caller."""

import itertools

import pytest

PRELUDE = """
import resource, signal, threading
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Python ignores both, and C programs do not.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)

def limit(name, value):
    number = getattr(resource, name)
    resource.setrlimit(number, (value, resource.getrlimit(number)[1]))

def address_space():
    return int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
"""

STREAMS = [streams for n in (1, 2, 3) for streams in itertools.combinations(range(3), n)]


@pytest.mark.parametrize("closed", STREAMS)
def test_closed_standard_streams_stay_closed(script, closed):
    script(f"""
        log = os.dup(2)
        for stream in {closed}:
            os.close(stream)
        with gpud.serve(gpus="none"):
            buffer, constant = gpud.empty(8, "f4"), gpud.constant(np.full(8, 50, "f4"))
            gpud.submit("gelu", constant, out=buffer, on="daemon").result()
            assert gpud.gelu(50.0, on="daemon") == buffer[0] == 50
            taken = [s for s in {closed} if os.path.lexists(f"/proc/self/fd/{{s}}")]
        os.dup2(log, 2)
        assert not taken, taken
    """)


def test_a_thread_that_writes_to_closed_stderr_reaches_no_constant(script):
    script("""
        import contextlib, threading
        log, done = os.dup(2), threading.Event()
        def warn():
            while not done.is_set():
                with contextlib.suppress(OSError):
                    os.write(2, b"a warning")
        os.close(2)
        threading.Thread(target=warn, daemon=True).start()
        spoiled = sum(gpud.constant(np.zeros(4096, "u1")).any() for _ in range(300))
        done.set()
        os.dup2(log, 2)
        assert not spoiled
    """)


def test_a_limit_on_file_size_is_an_error_and_not_a_signal(script, cpu_daemon):
    code = """
limit("RLIMIT_FSIZE", 100_000)
large = np.full(100_000, 50, "f4")
assert gpud.gelu(50.0, on="daemon") == 50 and gpud.empty(8, "f4").size == 8
assert (gpud.gelu(gpud.constant(large), on="local") == 50).all()
assert "RLIMIT_FSIZE" in refusal(gpud.TooLargeError, gpud.empty, 100_000, "f4")
assert "RLIMIT_FSIZE" in refusal(gpud.TooLargeError, gpud.gelu, large, on="daemon")
"""
    script(PRELUDE + code)


@pytest.mark.parametrize(
    ("variables", "code", "named"),
    [
        ({}, "limit('RLIMIT_FSIZE', 4096)", "RLIMIT_FSIZE"),
        ({}, "limit('RLIMIT_NOFILE', 3)", "RLIMIT_NOFILE"),
        ({"GPUD_MAX_MEMORY": "32M"}, "prime = 1_000_003", "--max-memory"),
    ],
)
def test_auto_runs_locally_at_a_limit(script, start_daemon, simgpu, variables, code, named):
    start_daemon(simgpu, **variables)
    code = f"""
gpud._gpud.ping(os.fsencode(os.environ["GPUD_SOCKET"]), "gpu")
gpud.status()
fft, prime = gpud.fft, 20_011  # Its plan is built in host memory, on a GPU too.
{code}
assert np.isclose(fft(np.ones(prime, "c8"))[0], prime)
call = gpud.last_call()
assert call[:2] == ("local_cpu", "limit") and "{named}" in call.why, call
"""
    script(PRELUDE + code, GPUD_AUTO_LATENCY=0, GPUD_AUTO_BANDWIDTH="1000G")


def test_running_out_of_descriptors_names_the_limit(script, cpu_daemon):
    code = """
gelu = gpud.gelu
limit("RLIMIT_NOFILE", 3)
assert "RLIMIT_NOFILE" in refusal(gpud.OutOfMemoryError, gpud.empty, 8, "f4")
assert "RLIMIT_NOFILE" in refusal(gpud.OutOfMemoryError, gpud.submit, "gelu", 1.0, on="local")
assert "RLIMIT_NOFILE" in refusal(gpud.OutOfMemoryError, gpud.serve)
assert "RLIMIT_NOFILE" in refusal(gpud.UnavailableError, gelu, 1.0, on="daemon")
"""
    script(PRELUDE + "gpud.submit, gpud.serve, gpud.empty" + code)


def test_running_out_of_threads_is_out_of_memory(script):
    code = """
submit, serve = gpud.submit, gpud.serve
threading.stack_size(1 << 30)
limit("RLIMIT_AS", address_space() + (256 << 20))
assert "RLIMIT_AS" in refusal(gpud.OutOfMemoryError, submit, "gelu", 1.0, on="local")
assert "RLIMIT_AS" in refusal(gpud.OutOfMemoryError, serve)
assert "RLIMIT_AS" in refusal(gpud.OutOfMemoryError, gpud.empty, 1 << 29, "u1")
"""
    script(PRELUDE + code)


def test_the_smallest_thread_stack_is_enough(script, cpu_daemon):
    code = """
points, source = np.zeros((5000, 3), "f4"), np.ones((20, 20, 20), "c8")
results = []
def work():
    for on in ("local", "daemon"):
        results.append(gpud.run("nufft", source, points, on=on)[0])
        results.append(gpud.submit("nufft", source, points, on=on).result()[0])
        results.append(gpud.run("nufft", source, points, on=on, timeout=50)[0])
    results.append(8000 * ("nufft" in refusal(gpud.InvalidError, gpud.run, "nufft", points)))
gpud.submit("gelu", 1.0, on="local").result()
threading.stack_size(48 << 10)
thread = threading.Thread(target=work)
thread.start()
thread.join()
assert len(results) == 7 and np.allclose(results, 8000, rtol=1e-3), results
"""
    script(PRELUDE + code)
