"""Timeouts, cancellation and Ctrl-C end long calls. Load does not move the bounds on CPU time."""

import concurrent.futures
import signal
import time

import gpud
import numpy as np
import pytest
from support.programs import PATIENCE

# Each gives inputs and attributes that put much work, mostly seconds or more, in few tasks.
WORST_CASES = """
def zeros(*shape, dtype="f4"):
    return np.zeros(shape, dtype)

def wide_correlation(*incoming):
    image = zeros(1, 700, 700, 1)
    return (image, image, *incoming), dict(
        kernel_size=1399, max_displacement=4, stride_1=1, stride_2=1, pad=703)

def crowd(count):
    return zeros(count, dtype="c16"), zeros(count, 3, dtype="f8")

cube = zeros(64, 64, 64, dtype="c16")
line = np.linspace(-1, 1, 30_000)[:, None] * np.ones(3)
CASES = {
    "fused": lambda: (
        (zeros(1),), dict(program="x: sum(sin(x + float32(arange((50000, 100000)))))")),
    "gelu": lambda: ((zeros(1 << 27, dtype="f2"),), {}),
    "gelu_grad": lambda: ((zeros(1 << 27, dtype="f2"),) * 2, {}),
    "euclidean_distance_transform": lambda: ((np.tri(8000, dtype="u1"),), {}),
    "projective_transform": lambda: (
        (zeros(4, 4, dtype="u1"), np.float32([1, 0.1, 0, 0.1, 1, 0, 0, 0])),
        dict(output_shape=[20000, 20000], interpolation="bilinear", fill_mode="reflect")),
    "adjust_hsv_in_yiq": lambda: ((zeros(1 << 26, 1, 3, dtype="u1"),), {}),
    "connected_components": lambda: ((np.ones((10000, 10000), "u1"),), {}),
    "label_regions": lambda: (
        (np.tile(np.eye(2, dtype="u1"), (6000, 6000)), np.ones((3, 3), "?")), {}),
    "binary_morphology": lambda: (
        (np.eye(3000, dtype="u1"), np.tile(np.eye(2, dtype="?"), (300, 300))), dict(iterations=0)),
    "distance_transform": lambda: ((np.tri(6000, dtype="u1"),), dict(return_indices=True)),
    "gather_tree": lambda: (
        (zeros(1000, 1000, 100, dtype="i4"),) * 2 + (np.full(1000, 1000, "i4"),),
        dict(end_token=1)),
    "skip_gram": lambda: ((zeros(12000, dtype="i2"),), dict(min_skips=12000, max_skips=12000)),
    "nufft": lambda: (
        crowd(3_000_000), dict(transform_type="type_1", grid_shape=[64] * 3, tol=1e-13)),
    "nufft on a thin grid": lambda: (
        crowd(10), dict(transform_type="type_1", grid_shape=[2, 2000, 2000], tol=1e-13)),
    "nufft_grad": lambda: (
        (cube, crowd(2_000_000)[1], crowd(2_000_000)[0]), dict(tol=1e-13)),
    "nufft_type3": lambda: ((zeros(30_000, dtype="c16"), 12 * line, 12 * line), {}),
    "interp": lambda: ((cube, crowd(3_000_000)[1]), dict(tol=1e-13)),
    "spread": lambda: (crowd(3_000_000), dict(grid_shape=[64] * 3, tol=1e-13)),
    "sense": lambda: (
        (zeros(16, 500, 500, dtype="c16"), crowd(1000)[1], zeros(1, 16, 500, 500, dtype="c16")),
        dict(mode="normal", method="toeplitz")),
    "sense_solve": lambda: (
        (zeros(4, 30_000, dtype="c16") + 1, line, zeros(4, 64, 64, 64, dtype="c16") + 1),
        dict(iterations=1000)),
    "fft": lambda: ((zeros(4_000_037, dtype="c8"),), {}),
    "dft": lambda: ((zeros(2 * 4_000_037, dtype="f4"),), dict(kind="r2c")),
    "correlation_cost": wide_correlation,
    "correlation_cost_grad": lambda: wide_correlation(zeros(1, 700, 700, 81)),
    "embedding_bag": lambda: ((zeros(1, 2_000_000, dtype="i4"), zeros(2, 20_000)), {}),
    "embedding_bag_grad": lambda: (
        (zeros(1, 1_000_000, dtype="i4"), zeros(2, 20_000), zeros(1, 1_000_000), zeros(1, 20_000)),
        {}),
    "interpolate": lambda: (
        (zeros(5, 5, 5, 1000, dtype="u1"), zeros(3, 4, dtype="f8")), dict(shape=[40] * 3, order=5)),
    "spline_filter": lambda: ((zeros(60_000_000, dtype="u1"),), dict(order=5, dtype="float32")),
    "zoom": lambda: ((zeros(2000, 6, 6, 6),), dict(shape=[300] * 3, axis=1, order=5, argmax=0)),
    "resize": lambda: ((zeros(8, 30_000_000, dtype="u1"),), dict(size=[3, 2], method="bicubic")),
    "resampler": lambda: ((zeros(1, 2, 2, 1), zeros(1, 50_000_000, 2)), {}),
    "resampler_grad": lambda: (
        (zeros(1, 2, 2, 1), zeros(1, 30_000_000, 2), zeros(1, 30_000_000, 1)), {}),
    "separable_filter": lambda: ((zeros(300_000), zeros(300_001, dtype="f8")), dict(sizes=300_001)),
    "footprint_filter": lambda: ((zeros(1000, 1000), np.ones((500, 500), bool)), {}),
}
"""

IMAGE = np.ones((1, 512, 512, 1), "f4")
HOUR = {"kernel_size": 1023, "max_displacement": 4, "stride_1": 1, "stride_2": 1, "pad": 515}


@pytest.mark.parametrize(("isa", "threads"), [(None, 1), (None, 3), ("scalar", 1)])
def test_each_operators_worst_case_can_be_stopped_at_any_time(script, isa, threads):
    """A signal's handler runs whenever the operator polls, so it sees the gaps between polls."""
    code = """
import contextlib, signal, time

def note(*_):
    times.append(time.thread_time())
    if time.process_time() > give_up_at:
        signal.setitimer(signal.ITIMER_PROF, 0)
        raise KeyboardInterrupt

signal.signal(signal.SIGPROF, note)
for op, make in CASES.items():
    inputs, attrs = make()
    times, give_up_at = [time.thread_time()], time.process_time() + 0.3
    with contextlib.suppress(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_PROF, 0.01, 0.01)
        gpud.run(op.split()[0], *inputs, **attrs, on="local")
        signal.setitimer(signal.ITIMER_PROF, 0)
    gap = max(np.diff([*times, time.thread_time()]))
    assert gap < 1, f"{op} did not poll for {gap} s"
assert np.allclose(gpud.fft(np.ones(101, "c8"), on="local")[:2], [101, 0], atol=1e-3)
"""
    script(WORST_CASES + code, GPUD_ISA=isa, GPUD_THREADS=threads)


def test_a_timeout_covers_infer():
    chain, start = gpud.Chain(timeout=0.05), time.process_time()
    with pytest.raises(gpud.DeadlineError, match=r"0\.05 s"):
        chain.skip_gram(np.broadcast_to(np.int16(0), 1 << 32))
    assert time.process_time() - start < 1


def in_a_chain(**options):
    chain = gpud.Chain(**options)
    return chain.run(chain.gelu(chain.correlation_cost(IMAGE, IMAGE, **HOUR)))


def directly(**options):
    return gpud.correlation_cost(IMAGE, IMAGE, **HOUR, **options)


def in_a_future(**options):
    return gpud.submit("correlation_cost", IMAGE, IMAGE, **HOUR, **options).result(PATIENCE)


@pytest.mark.parametrize("call", [directly, in_a_chain, in_a_future])
def test_a_timeout_ends_a_local_call_on_any_thread(call):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert isinstance(pool.submit(call, timeout=0.1).exception(PATIENCE), gpud.DeadlineError)


@pytest.mark.parametrize("call", [directly, in_a_chain])
def test_ctrl_c_ends_a_local_call(call):
    def interrupt(*_):
        assert gpud.gelu(50.0) == 50  # A handler may make calls of its own.
        raise KeyboardInterrupt

    before, start = signal.signal(signal.SIGVTALRM, interrupt), time.process_time()
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            call(timeout=PATIENCE)
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert time.process_time() - start < 2


def test_cancelling_a_local_future_lets_the_next_one_run():
    start = time.process_time()
    future = gpud.submit("correlation_cost", IMAGE, IMAGE, **HOUR)
    behind = gpud.submit("gelu", 50.0)
    with pytest.raises(gpud.DeadlineError):
        gpud.submit("gelu", 50.0, timeout=0.1).result(PATIENCE)
    assert future.cancel() and behind.result(PATIENCE) == 50
    assert time.process_time() - start < 2


STOP_THE_DAEMON = """
import signal, time
def stop_the_daemon():
    os.kill(int(os.environ["DAEMON"]), signal.SIGSTOP)
    while ") T " not in open(f"/proc/{os.environ['DAEMON']}/stat").read():
        time.sleep(0.01)
"""


@pytest.fixture
def script_with_daemon(script, cpu_daemon):
    yield lambda code, **variables: script(
        STOP_THE_DAEMON + code, DAEMON=cpu_daemon.process.pid, **variables
    )
    cpu_daemon.process.send_signal(signal.SIGCONT)


def test_a_timeout_covers_looking_an_operator_up(script_with_daemon):
    code = """
stop_the_daemon()
refusal(gpud.DeadlineError, gpud.run, "remote", 1.0, on="daemon", timeout=0.1)
refusal(gpud.DeadlineError, gpud.submit, "remote", 1.0, on="daemon", timeout=0.1)
refusal(gpud.DeadlineError, gpud.Chain(on="daemon", timeout=0.1).step, "remote", 1.0)
"""
    script_with_daemon(code, GPUD_ANSWER_TIMEOUT=2 * PATIENCE)


def test_a_timeout_covers_staging(script_with_daemon):
    code = """
import resource
gpud.gelu(1.0, on="daemon")
large, before = np.zeros(100 << 20, "f4"), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
refusal(gpud.DeadlineError, gpud.gelu, large, on="daemon", timeout=0.005)
assert (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 < large.nbytes
assert gpud.gelu(50.0, on="daemon") == 50
"""
    script_with_daemon(code)


@pytest.mark.parametrize("before", ["gpud.gelu(1.0, on='daemon')", ""])
def test_a_frozen_daemon_is_given_up_after_the_answer_timeout(script_with_daemon, before):
    code = f"""
{before}
stop_the_daemon()
message = refusal(gpud.UnavailableError, gpud.gelu, 1.0, on="daemon", timeout=3.6)
assert "does not answer" in message, message
"""
    script_with_daemon(code, GPUD_ANSWER_TIMEOUT=2)


@pytest.mark.parametrize("limit", ["GPUD_MAX_REQUEST", "GPUD_MAX_MAPPED"])
def test_a_restarted_daemons_limits_are_learnt_afresh(start_daemon, monkeypatch, limit):
    first, large = start_daemon(**{limit: "1M"}), np.zeros(1 << 18, "f4")
    monkeypatch.setenv("GPUD_SOCKET", str(first.socket))
    with pytest.raises(gpud.TooLargeError):
        gpud.gelu(large, on="daemon")
    first.stop()
    start_daemon(**{limit: "1G"})
    assert not gpud.gelu(large, on="daemon").any()
