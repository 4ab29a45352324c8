"""A newcomer's first commands, in a checkout that has built nothing."""

from conformance.run import CASES, Runner, find_cases
from deploy.tools import LONG, output_of
from support.programs import environment
from support.reader import copy_sources


def test_the_demo_runs_on_a_gpu_without_building_tests_and_a_build_adds_the_rest(tmp_path, simgpu):
    checkout = copy_sources(tmp_path / "gpud")
    build = checkout / "build"

    said = output_of(checkout / "dev", "demo", GPUD_BUILD_DIR=None, timeout=LONG)
    assert said.count(" ran on gpu ") == 2 and (build / "demo/rotated.png").exists()
    assert not (build / "tests").exists()
    # At most one of these has been built, and other code must take the place of the rest.
    for isa in ("avx2", "avx512"):
        runner = Runner(build / "bin/gpudctl", "local", environment(GPUD_ISA=isa))
        for folders in find_cases(CASES).values():
            assert runner.run_operator(folders) == []

    output_of(checkout / "dev", "build", GPUD_BUILD_DIR=None, timeout=LONG)
    assert (build / "simgpu/libcuda.so.1").exists() and (build / "tests/packs/test.so").exists()
