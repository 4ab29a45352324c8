"""The report's checks can fail. CI runs the report itself, whose figures depend on the compiler."""

import json
import re
import sys
from collections import Counter

import pytest
from kernel_report import budgets, ptx_coverage, report, resources, workloads
from support import examples
from support.programs import FATBINS, ROOT, run_program

FOLDER = ROOT / "tests/kernel_report"
FIGURES = dict.fromkeys(budgets.CEILINGS + budgets.MINIMUMS, 1.0)

# The array is indexed at run time, so it cannot live in registers.
LOCAL_ARRAY_PTX = """
.version 8.0
.target sm_75
.address_size 64
.visible .entry plain() { ret; }
.visible .entry indexed(.param .u64 data) {
    .local .align 4 .b8 array[256];
    .reg .b64 a, i, j, base; .reg .b32 v;
    ld.param.u64 a, [data]; ld.global.u64 i, [a]; ld.global.u64 j, [a+8]; mov.u64 base, array;
    add.u64 i, i, base; add.u64 j, j, base;
    st.local.u32 [i], 7; ld.local.u32 v, [j]; st.global.u32 [a], v; ret;
}
"""


def complaints(name, excused=(), **changes):
    return list(
        budgets.check_request(name, FIGURES | changes, budgets.budget_for(FIGURES), excused)
    )


@pytest.mark.parametrize("figure", FIGURES)
def test_a_figure_may_get_better_but_not_worse(figure):
    worse, better = (1.05, 0.5) if figure in budgets.CEILINGS else (0.95, 2)
    assert complaints("fft") == complaints("fft", **{figure: better}) == []
    [message] = complaints("fft", **{figure: worse})
    assert message.startswith(f"fft: {figure} is {worse}, ")


def test_rules_hold_whatever_the_budgets_say():
    figures = FIGURES | {"memory": 1.3, "waves": 0.5}
    budget = budgets.budget_for(figures)
    assert list(budgets.check_request("hsv_u8", figures, budget, set())) == [
        "hsv_u8 moves 1.30 times the least bytes, over 1.25",
        "hsv_u8 fills 0.50 of an H100, and the docs do not say why",
    ]
    assert list(budgets.check_request("fft", figures, budget, {"fft"})) == []
    assert list(
        budgets.check_request("fused_x", figures | {"memory": 1.11}, budget, {"fused_x"})
    ) == ["fused_x moves 1.11 times the least bytes, over 1.1"]
    assert complaints("fft", {"fft"}) == ["fft fills an H100, but the docs say that it cannot"]
    assert list(budgets.check_request("new", FIGURES, None, set())) == ["new has no budget"]


def test_an_update_cannot_give_back_the_instructions_that_were_saved():
    figures = FIGURES | {"instructions": 250}
    assert list(budgets.check_request("fft_1d_c64", figures, budgets.budget_for(figures), ())) == [
        "fft_1d_c64 has a budget of 257.5 instructions, over 252"
    ]
    assert budgets.FIRST_INSTRUCTIONS.keys() <= workloads.WORKLOADS.keys()


def test_every_operator_has_a_request_and_every_named_request_a_budget():
    measured = {workloads.build(name, is_full=False).op for name in workloads.WORKLOADS}
    assert measured == set(workloads.OPERATORS)
    named = workloads.WORKLOADS.keys() - workloads.FROM_EXAMPLES
    assert budgets.read().keys() == named >= report.excused_requests()


@pytest.mark.parametrize("op", workloads.OPERATORS)
def test_an_example_can_stand_in_for_a_request(op):
    request = workloads.example(workloads.Source(op, is_full=False), op)
    assert 128 << 10 < sum(array.nbytes for array in request.inputs) <= 256 << 10
    assert examples.estimated_seconds(op, request.inputs, request.attrs) > 0


@pytest.mark.parametrize(
    ("registers", "shared_bytes", "block_threads", "resident"),
    [
        (32, 0, 256, 2048),
        (33, 0, 256, 1536),
        (96, 0, 288, 576),
        (16, 0, 32, 1024),
        (32, 48 << 10, 128, 512),
    ],
)
def test_occupancy_follows_the_scarcest_resource(registers, shared_bytes, block_threads, resident):
    kernel = resources.Resources(90, registers, shared_bytes, 0)
    assert kernel.resident_threads(block_threads, 0) == resident


@pytest.mark.once
def test_local_memory_is_found(simgpu):
    kernels = {80: resources.assemble(LOCAL_ARRAY_PTX, 80)}
    assert list(budgets.check_resources(kernels)) == [
        "indexed spills or uses local memory on sm_80"
    ]


def test_a_block_may_take_half_of_the_shared_memory_of_a_t4():
    kernels = {
        "fits": resources.Resources(90, 32, 32768, 0),
        "wide": resources.Resources(90, 32, 32772, 0),
    }
    assert list(budgets.check_resources({90: kernels})) == [
        "wide has 32772 bytes of shared memory, over 32768"
    ]


def test_no_two_modules_have_a_kernel_of_one_name(simgpu):
    """No linker would notice, and the daemon would launch whichever it found first."""
    names = Counter(re.findall(r"\.entry (\w+)", "".join(map(resources.ptx_in, FATBINS))))
    assert names and [name for name, count in names.items() if count > 1] == []


def test_coverage_is_merged_within_a_seed():
    records = [
        {"kernel": "a", "seed": 1, "instructions": 10, "missed_lines": [3, 4, 4, 5]},
        {"kernel": "a", "seed": 1, "instructions": 10, "missed_lines": [4, 4, 5, 6]},
        {"kernel": "b", "seed": 1, "instructions": 30},
        {"kernel": "b", "seed": 2, "instructions": 30, "missed_lines": []},
        {"kernel": "not_shipped", "seed": 3, "instructions": 99, "missed_lines": []},
    ]
    sizes, missed = ptx_coverage.merge(records, {"a", "b"})
    counts = {seed: ptx_coverage.missed_counts(sizes, lines) for seed, lines in missed.items()}
    assert counts == {1: {"a": 3, "b": 30}, 2: {"a": 10, "b": 0}}
    with pytest.raises(SystemExit, match="nothing of 1 kernels, such as c"):
        ptx_coverage.merge(records, {"a", "c"})
    with pytest.raises(SystemExit, match="two different builds of a"):
        ptx_coverage.merge([*records, {"kernel": "a", "seed": 1, "instructions": 11}], {"a"})


@pytest.mark.once
@pytest.mark.parametrize(("seeds", "status"), [(1, 0), (2, 1)])
def test_coverage_needs_95_percent_under_enough_seeds(simgpu, tmp_path, seeds, status):
    records = [
        {"kernel": kernel, "seed": seed, "instructions": 100, "missed_lines": list(range(missed))}
        for kernel in resources.built_ptx()
        for seed, missed in [(1, 4), (2, 6)]
    ]
    path = tmp_path / "coverage.jsonl"
    path.write_text("\n".join(map(json.dumps, records)))
    result = run_program(sys.executable, FOLDER / "ptx_coverage.py", "--seeds", seeds, path)
    assert result.returncode == status, result.stderr
    assert "seed 1: 96.00%" in result.stdout and "seed 2: 94.00%" in result.stdout
