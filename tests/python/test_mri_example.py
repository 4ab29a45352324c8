"""examples/mri.py, at a small size."""

import re
import sys

import pytest
from PIL import Image
from support.programs import BUILD, ROOT, run_program

SOLVERS = pytest.mark.parametrize("solver", [[], ["--numpy"]], ids=["sense", "numpy"])


def run_example(*arguments, **variables):
    variables |= {"PYTHONPATH": BUILD / "python", "OPENBLAS_NUM_THREADS": 1}
    return run_program(sys.executable, ROOT / "examples/mri.py", *arguments, **variables)


def errors(result):
    """Those of gridding and of conjugate gradients."""
    assert result.returncode == 0, result.stderr
    return [float(text) for text in re.findall(r"relative error of .*: (.*)", result.stdout)]


@SOLVERS
def test_conjugate_gradients_improve_on_gridding(tmp_path, solver):
    result = run_example("--size", 64, "--spokes", 32, *solver, "--out", tmp_path / "mri.png")
    gridding, solved = errors(result)
    assert solved < 0.1 and solved < gridding / 3
    with Image.open(tmp_path / "mri.png") as picture:
        assert picture.width > 3 * picture.height and picture.getextrema() == (0, 255)


@SOLVERS
def test_the_gpu_gives_the_same_reconstruction(tmp_path, gpu_daemon, solver):
    arguments = ["--size", 16, "--coils", 3, "--spokes", 10, "--steps", 2]
    arguments += [*solver, "--out", tmp_path / "mri.png"]
    on_gpu = run_example(*arguments, GPUD_ON="gpu", GPUD_SOCKET=gpu_daemon.socket)
    assert abs(errors(on_gpu)[1] - errors(run_example(*arguments))[1]) < 1e-3
    assert "simulated" in on_gpu.stdout


def test_bad_arguments_get_a_message(tmp_path):
    assert "0 is not at least 1" in run_example("--coils", 0).stderr
    result = run_example("--size", 8, "--out", tmp_path / "missing/mri.png")
    assert result.returncode == 1 and result.stderr.startswith("mri: cannot write")


def test_the_decorator_saves_nine_tenths_of_the_bytes(gpu_daemon, script):
    def solve(preparation):
        """The bytes that the daemon has copied to and from the GPU by the end, and the solution."""
        code = f"""
            import sys
            sys.path.append({str(ROOT / "examples")!r})
            {preparation}
            import mri
            scanner = mri.Scanner(size=16, coils=8, spokes=6)
            normal = lambda image: scanner.back_project(scanner.scan(image))
            goal = mri.draw_phantom(16).astype(np.complex64)
            print(np.linalg.norm(mri.conjugate_gradients(normal, goal, 20)))
        """
        norm = float(script(code, GPUD_ON="gpu").stdout)
        metrics = gpu_daemon.metrics()
        return sum(metrics[name] for name in metrics if "copied_bytes_total" in name), norm

    fused_bytes, fused_norm = solve("")
    both_bytes, plain_norm = solve("gpud.function = lambda f: f")
    assert 0 < fused_bytes < (both_bytes - fused_bytes) / 10
    assert abs(fused_norm / plain_norm - 1) < 0.05
