"""The ordinary build under gVisor, the sandbox of GKE Sandbox and Cloud Run.

Before November 2025 gVisor answered SO_PEERCRED with the caller's own credentials, so a daemon
there cannot tell who its clients are.
"""

import json
import re

import pytest
from deploy.tools import isolated, need, output_of
from support.programs import GPUD, PATIENCE

pytestmark = pytest.mark.quick

START = f"""
    gpud 2>/tmp/log & daemon=$!
    trap 'cat /tmp/log >&2' EXIT
    gpudctl ping --on gpu --wait {PATIENCE} >&2
    await_gpu() {{
        timeout {PATIENCE} sh -c "until gpudctl status | grep -q '^gpu.* $1 '; do sleep 0.1; done"
    }}
"""
STOP = """
    kill -TERM $daemon
    wait $daemon
    if grep "simgpu: finding" /tmp/log >&2; then exit 1; fi
"""


@pytest.fixture
def in_gvisor(simgpu, tmp_path):
    """Runs a script beside a daemon on the simulated GPU, in a sandbox with no network."""
    need("runsc", "setpriv:util-linux")

    def run(script):
        with isolated() as prefix:
            runsc = ["runsc", "--root", tmp_path, "--network=none", "--ignore-cgroups", "do"]
            return output_of(
                *prefix,
                *runsc,
                "sh",
                "-ec",
                START + script + STOP,
                PATH=f"{GPUD.parent}:/usr/sbin:/usr/bin",
                GPUD_ON=None,
                GPUD_SOCKET="/tmp/gpud.sock",
                GPUD_SOCKET_MODE=666,
                GPUD_CUDA_DRIVER=simgpu,
            )

    return run


def test_selftest_passes_on_the_gpu(in_gvisor):
    assert re.search(r"^[1-9]\d* passed, 0 failed", in_gvisor("gpudctl selftest --on gpu"), re.M)


def test_another_user_is_not_taken_for_the_daemons_own(in_gvisor):
    # The capability lets that user reach a build in a private folder.
    output = in_gvisor("""
        nobody="setpriv --reuid 65534 --inh-caps +dac_override --ambient-caps +dac_override"
        for command in drain resume stop; do $nobody gpudctl $command 2>&1 || true; done
        $nobody gpudctl status --json
    """)
    *refusals, report = output.split("\n", 3)
    for command, refusal in zip(("drain", "resume", "stop"), refusals, strict=True):
        assert f"may not {command} the daemon" in refusal
    status = json.loads(report)
    assert status["devices"][1]["state"] == "ready"
    assert status["connections"][-1]["uid"] in (None, 65534)  # A newer gVisor knows.


def test_signals_drain_and_resume(in_gvisor):
    in_gvisor("""
        kill -USR1 $daemon; await_gpu drained
        kill -USR2 $daemon; await_gpu ready
    """)
