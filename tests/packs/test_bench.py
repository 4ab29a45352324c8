"""gpudctl bench --on gpu, on packs' operators."""

import json

BENCH = "bench", "--on", "gpu", "--size", "4K", "--duration", "0.001", "--json"


def test_a_flaw_costs_only_its_operator(start_daemon, simgpu, packs):
    flaws = "cpu_nan", "gpu_only", "sound"
    folder = packs(*flaws, "unexampled")
    daemon = start_daemon(simgpu, GPUD_PACK_PATH=folder)
    result = daemon.ctl(*BENCH, *(f"{flaw}_op" for flaw in flaws), GPUD_PACK_PATH=folder)
    wrong, gpu_only, sound = json.loads(result.stdout)["operators"]
    assert result.returncode == 1 and "output differs from the CPU's" in wrong["problem"]
    assert gpu_only["problem"] is None and gpu_only["sizes"][0]["cpu_seconds"] is None
    assert sound["problem"] is None and sound["sizes"][0]["cpu_seconds"] > 0

    result = daemon.ctl(*BENCH, "unexampled_op")
    assert result.returncode == 2 and "unexampled_op has no example" in result.stderr
