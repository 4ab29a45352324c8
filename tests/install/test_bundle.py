"""The GPU bundle. tests/frameworks has its comparisons with other libraries."""

import json
import os
import re
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from support.bundle import Bundle
from support.programs import BUILD, PATIENCE, ROOT, program_environment, run_program, wait_until

pytestmark = pytest.mark.once
OPERATORS = re.findall(r"^OP\((\w+)\)", (ROOT / "kernels/operators.def").read_text(), re.MULTILINE)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return Bundle(tmp_path_factory.mktemp("bundle"))


def path_with(folder, **scripts):
    """A PATH on which these stand in for the machine's programs."""
    for name, text in scripts.items():
        script = folder / name.replace("_", "-")
        script.write_text(f"#!/bin/sh\n{text}\n")
        script.chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def processes_of(bundle):
    found = []
    for link in Path("/proc").glob("[0-9]*/exe"):
        if os.path.exists(link) and os.path.realpath(link).startswith(str(bundle.path)):
            found.append(link)
    return found


def test_bundle_is_under_50_mb_and_has_no_symlinks(bundle):
    files = list(bundle.path.rglob("*"))
    assert not any(file.is_symlink() for file in files)
    assert sum(file.stat().st_size for file in files) < 50e6


def test_every_step_reports_with_the_checkout_out_of_sight(bundle, tmp_path):
    wrapper = "bwrap", "--dev-bind", "/", "/", "--tmpfs", BUILD, "--tmpfs", ROOT, "--chdir", "/"
    if not shutil.which("bwrap") or run_program(*wrapper, "true").returncode:
        warnings.warn("the checkout stays in sight: bubblewrap does not work here", stacklevel=1)
        wrapper = ()
    sanitizer = """while [ $# -gt 1 ]; do printf '%s ' "$1"; shift; done
        echo "exact: $GPUD_TEST_EXACT_MEMORY"; "$1"; echo '========= ERROR SUMMARY: 0 errors'"""
    path = path_with(tmp_path, compute_sanitizer=sanitizer, python="exit 1", python3="exit 1")
    assert bundle.run(wrapper=wrapper, PATH=path, PYTHON=None) == {
        **dict.fromkeys(["machine", "doctor", "selftest", "bench", "calls", "memcheck"], "ok"),
        **dict.fromkeys(["latency", "clients", "torch", "cupy", "nufft"], "skipped"),
    }
    report = bundle.report()
    assert os.uname().release in report and "its times mean nothing" in report
    assert re.search("--tool memcheck --target-processes all .* exact: 1", report)
    assert "simgpu: finding" not in report and not processes_of(bundle)

    figures = json.JSONDecoder().raw_decode(report.partition("at every size:\n")[2])[0]
    assert [op["name"] for op in figures["operators"] if op["sizes"]] == sorted(OPERATORS)


def test_the_workloads_pass_and_run_every_operator_since_the_first_release(bundle, gpu_daemon):
    code = """import measure, workloads
for name in workloads.WORKLOADS:
    work = workloads.make(name, quick=True)
    measure.check(measure.run(work), measure.run(work, "local"), work.limit)
"""
    variables = {"PYTHONPATH": f"{BUILD}/python:{bundle.path}/share/steps"}
    variables["GPUD_SOCKET"] = gpu_daemon.socket
    result = run_program(sys.executable, "-B", "-c", code, **variables)
    assert result.returncode == 0, result.stderr
    metrics = run_program(BUILD / "bin/gpudctl", "metrics", **variables).stdout
    ran = set(re.findall(r'gpud_requests_total{op="(?:gpud\.)?(\w+)",device="gpu0"', metrics))
    assert set(OPERATORS[OPERATORS.index("fused") :]) - ran == set()


def rows(bundle):
    found = re.findall(r"^([a-z]\w+(?: +[\d.-]+){7}.*)$", bundle.report(), re.MULTILINE)
    return [row.split() for row in found]


def test_first_occasional_and_warm_calls_are_timed(bundle):
    assert bundle.run("latency", PYTHON=sys.executable) == {"latency": "ok"}, bundle.report()
    assert {"gelu", "fft_2d", "nufft_3d_type_1"} < {row[0] for row in rows(bundle)}
    assert all(float(time) > 0 for row in rows(bundle) for time in row[2:5])
    assert "simgpu: finding" not in bundle.report()


def test_1_4_and_16_clients_are_timed(bundle):
    assert bundle.run("clients", PYTHON=sys.executable) == {"clients": "ok"}, bundle.report()
    assert [row[1] for row in rows(bundle)] == ["1", "4", "16"] * 5
    assert all(row[3] == row[6] == "1.00" and row[7] == "1.0" for row in rows(bundle)[::3])
    assert "simgpu: finding" not in bundle.report()


@pytest.mark.parametrize(
    ("fault", "words", "seconds"),
    [
        ("results[0] += 1", "differs from the CPU's", 540),
        ("os._exit(1)", "process died", 540),
        ("time.sleep(1000)", "it took over", 40),
    ],
)
def test_a_failing_workload_costs_only_its_row(bundle, tmp_path, fault, words, seconds):
    (tmp_path / "sitecustomize.py").write_text(f"""import os, time, gpud
real = gpud.projective_transform
def faulty(*inputs, on, **attrs):
    results = real(*inputs, on=on, **attrs)
    if on == "gpu":
        {fault}
    return results
gpud.projective_transform = faulty
""")
    # The bundle gives gpud's folder only to its steps, not to its search for a Python.
    path = f"{next(bundle.path.glob('lib*/python*/site-packages'))}:{tmp_path}"
    outcomes = bundle.run("--seconds", seconds, "latency", PYTHON=sys.executable, PYTHONPATH=path)
    assert outcomes == {"latency": "FAILED with status 1"}
    assert re.findall(f"^(\\w+): FAILED: .*{words}", bundle.report(), re.M) == ["rotate_one_image"]
    assert len(rows(bundle)) == 9


@pytest.mark.parametrize(
    "ending", ["echo 'ERROR SUMMARY: 2 errors'", "true", "echo 'ERROR SUMMARY: 0 errors'; exit 99"]
)
def test_a_sanitizer_must_say_that_it_found_nothing(bundle, tmp_path, ending):
    path = path_with(tmp_path, compute_sanitizer=f'for last; do :; done; "$last"; {ending}')
    assert bundle.run("memcheck", PATH=path) == {"memcheck": "FAILED with status 1"}
    assert re.search("^gelu +gpu +passed", bundle.report(), re.MULTILINE)


def test_steps_go_on_without_a_gpu(bundle, tmp_path):
    outcomes = bundle.run("doctor", "bench", "machine", GPUD_CUDA_DRIVER=tmp_path / "absent.so")
    failed = "FAILED with status 3"
    assert outcomes == {"doctor": failed, "bench": failed, "machine": "ok"}
    assert "absent.so" in bundle.report()


def test_a_step_that_hangs_is_ended(bundle):
    outcomes = bundle.run("--seconds", "3", "selftest", SIMGPU_FAULT="cuInit=hang")
    assert outcomes == {"selftest": "FAILED: out of time"}
    wait_until(lambda: not processes_of(bundle), "its processes are gone")


def test_an_interrupted_run_keeps_its_report(bundle):
    variables = program_environment(GPUD_CUDA_DRIVER=bundle.driver, SIMGPU_FAULT="cuInit=hang")
    bundle.report_path.write_text("")
    command = bundle.command("machine", "selftest")
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
        wait_until(lambda: "== selftest" in bundle.report() and processes_of(bundle), "it hangs")
        process.terminate()
        assert "==== Summary" in process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == 1
    assert bundle.outcomes() == {"machine": "ok", "selftest": "FAILED: interrupted"}
    wait_until(lambda: not processes_of(bundle), "its processes are gone")


@pytest.mark.parametrize("arguments", [["bench calls"], ["--seconds", "1x"], ["--out"], [""]])
def test_bad_usage_is_refused(bundle, arguments):
    result = run_program(*bundle.command(*arguments))
    assert result.returncode == 2 and arguments[-1] in result.stderr
