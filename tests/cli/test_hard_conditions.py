"""gpudctl with closed streams, resource limits and a timeout."""

import os
import resource
import signal

import numpy as np
import pytest
from support.programs import PATIENCE

HOUR = ["kernel_size=1023", "max_displacement=4", "stride_1=1", "stride_2=1", "pad=515"]


@pytest.mark.parametrize("closed", [(2,), (0, 2), (1, 2), (0, 1, 2)])
def test_messages_for_a_closed_stream_reach_no_file(ctl, cpu_daemon, closed):
    ctl.save("x.npy", np.full(100, 50, "f4"))
    arguments = ("run", "gelu", "x.npy", "-o", "y.npy", "--on", "daemon")
    ctl.succeed(*arguments, preexec_fn=lambda: [os.close(stream) for stream in closed])
    assert (ctl.load("y.npy") == 50).all()


def test_an_output_to_closed_stdout_fails(ctl):
    ctl.save("x.npy", np.ones(3, "f4"))
    message = ctl.fail(1, "run", "gelu", "x.npy", "-o", "-", preexec_fn=lambda: os.close(1))
    assert "cannot write it" in message


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


@pytest.mark.parametrize("place", ["local", "daemon"])
def test_the_limit_on_file_size_is_named(ctl, cpu_daemon, place):
    ctl.save("x.npy", np.ones(100, "f4"))
    arguments = ("run", "gelu", "x.npy", "-o", "y.npy", "--on", place)
    assert "RLIMIT_FSIZE" in ctl.fail(1, *arguments, preexec_fn=limit_file_size)


def test_a_listing_that_cannot_be_written_is_an_error_and_not_a_signal(ctl):
    with open(ctl.folder / "listing", "wb") as file:
        result = ctl("ops", stdout=file, preexec_fn=limit_file_size)
    assert result.returncode == 1 and "RLIMIT_FSIZE" in result.stderr
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as file:
        assert ctl("ops", stdout=file).returncode == 1


def test_a_timeout_ends_a_local_run(ctl):
    ctl.save("x.npy", np.ones((1, 512, 512, 1), "f4"))
    attrs = [word for attr in HOUR for word in ("-a", attr)]
    arguments = ("run", "correlation_cost", "x.npy", "x.npy", *attrs, "-o", "y.npy")
    assert "timeout of 0.1 s" in ctl.fail(1, *arguments, "--timeout", "0.1")


def test_a_timeout_covers_looking_the_operator_up(ctl, cpu_daemon):
    ctl.save("x.npy", np.ones(3, "f4"))
    arguments = ("run", "remote", "x.npy", "-o", "y.npy", "--on", "daemon", "--timeout", "0.1")
    cpu_daemon.process.send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, cpu_daemon.process.pid, os.WSTOPPED)
        patient = {"GPUD_ANSWER_TIMEOUT": 2 * PATIENCE, "GPUD_WAIT": 2 * PATIENCE}
        assert "in time" in ctl.fail(1, *arguments, variables=patient)
    finally:
        cpu_daemon.process.send_signal(signal.SIGCONT)
