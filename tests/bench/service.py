"""What the service costs, beside its baselines, with a daemon of its own that has no GPU.

    python tests/bench/service.py [--duration SECONDS] [--connections N]

GPUD_BUILD_DIR names the build. Exits with 1 if an answer is wrong; a missed goal is only marked.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import many_clients
import two_users
from support import long_work, wire
from support.programs import BUILD, GPUDCTL, Daemon

sys.path.insert(0, str(BUILD / "python"))

# The most that a figure's ratio to its baseline should be or, without one, its seconds.
GOALS = {
    "tiny_local": ("tiny local call, C", 1e-6),
    "tiny_blocking": ("tiny request", 4),
    "tiny_pipelined": ("tiny request, pipelined", 1 / 3),
    "large_buffers": ("64 MiB in buffers", 1.05),
    "large_ordinary": ("64 MiB in ordinary memory", 1),
}


def duration(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} us"


def show(title, goal, seconds, baseline=None, baseline_seconds=None):
    if baseline:
        value = seconds / baseline_seconds
        verdict = f"{value:.2f} x {baseline} ({duration(baseline_seconds)}); goal {goal:.3g}"
    else:
        value, verdict = seconds, f"goal {duration(goal)}"
    print(f"{title:<28}{duration(seconds):>9}  {verdict}{'' if value <= goal else '  MISSED'}")


def show_calls(seconds):
    command = [GPUDCTL, "bench", "--on", "daemon", "--json", "--duration", str(seconds)]
    report = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    for figure in json.loads(report)["figures"]:
        if figure["name"] in GOALS:
            baseline = figure.get("floor"), figure.get("floor_seconds")
            show(*GOALS[figure["name"]], figure["seconds"], *baseline)


def show_python_call(seconds):
    import gpud
    import numpy as np

    calls = 1000
    names = {"gelu": gpud.gelu, "x": np.ones(16, np.float32)}
    times = timeit.repeat(
        'gelu(x, on="local")', number=calls, repeat=3 + int(seconds * 300), globals=names
    )
    show("tiny local call, Python", 5e-6, statistics.median(times) / calls)


def footprint(daemon):
    """Of the server and its workers: kB resident, descriptors and mapped regions."""
    server = daemon.process.pid
    workers = Path(f"/proc/{server}/task/{server}/children").read_text().split()
    folders = [Path(f"/proc/{pid}") for pid in (server, *workers)]
    pages = sum(int((folder / "statm").read_text().split()[1]) for folder in folders)
    return (
        pages * os.sysconf("SC_PAGE_SIZE") // 1024,
        sum(len(os.listdir(folder / "fd")) for folder in folders),
        sum((folder / "maps").read_text().count("memfd:gpud-arena") for folder in folders),
    )


def show_many_clients(daemon, connections, seconds):
    heavy = many_clients.calibrate()  # This has the daemon load all that it will keep.
    before = many_clients.settled(lambda: footprint(daemon))
    result = many_clients.run(heavy, connections, seconds, lambda: footprint(daemon))
    after = many_clients.settled(lambda: footprint(daemon))
    print(f"\n{connections} connections and a heavy client: {result.answers} answers, all right")
    show("a light client's wait", 10, result.wait, "a heavy client's request", heavy.seconds)
    print(f"{'the daemon':<28}{'before':>9}{'during':>9}{'after':>9}")
    labels = "kB resident", "descriptors", "regions"
    for label, *figures in zip(labels, before, result.during, after, strict=True):
        print(f"  {label:<26}" + "".join(f"{figure:>9}" for figure in figures))


def show_two_users(daemon, connections, seconds):
    title = f"\na user with 1 connection against one with {connections}:"
    if os.geteuid() != 0:
        print(title, "skipped, since only root can act as other users")
        return
    daemon.socket.parent.chmod(0o755)
    daemon.socket.chmod(0o666)
    share = two_users.lone_users_share(many_clients.calibrate().length, connections, seconds)
    print(title, f"{share:.0%} of the device; goal 40%{'' if share >= 0.4 else '  MISSED'}")


def show_behind_long_work(daemon, seconds):
    """Alone and behind in turns, so that both meet the same state of the machine."""
    import gpud
    import numpy as np

    x, alone, behind = np.ones(16, np.float32), [], []

    def time_calls(times):
        end = time.monotonic() + seconds / 6
        while time.monotonic() < end:
            times.append(timeit.timeit(lambda: gpud.gelu(x, on="daemon"), number=1))

    for _ in range(3):
        time_calls(alone)
        other = wire.Connection(daemon.socket)
        long_work.send_correlation(other, long_work.HOUR)
        long_work.await_running(daemon, 1)
        time_calls(behind)
        assert len(long_work.running(daemon)) == 1, "the long request has ended too soon"
        other.close()
        long_work.await_running(daemon, 0)
    title = "tiny request behind long"
    show(title, 10, statistics.median(behind), "one alone", statistics.median(alone))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--duration", type=float, default=2, help="seconds for each comparison")
    parser.add_argument("--connections", type=int, default=1000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="gpud-bench-") as folder:
        daemon = Daemon(Path(folder, "gpud.sock"), None, {})
        os.environ["GPUD_SOCKET"] = str(daemon.socket)
        try:
            show_calls(arguments.duration)
            show_python_call(arguments.duration)
            show_behind_long_work(daemon, arguments.duration)
            show_many_clients(daemon, arguments.connections, arguments.duration)
            show_two_users(daemon, arguments.connections, arguments.duration)
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
