"""The 51 driver failures that users of other CUDA programs have reported, by their number.

Every one is staged. These come only close, for want of a GPU and its kernel module:
- 15 uses glibc's loader on a driver with a symbol that nothing defines, since gpud needs glibc too.
- 37 cannot put a process in state D; test_restarts.py has one that cannot be reaped instead.
- 34, 40 and 42 script the errno or the driver's result, not the cgroup, filter or shadow gap.
"""

import pytest
from drivers import life_rows, start_rows

pytestmark = pytest.mark.once


def named(rows):
    return [
        pytest.param(*rest, id=f"{number or 'other'}-{rest[0].__name__}") for number, *rest in rows
    ]


def test_no_row_is_left_out():
    numbers = {number for number, *_ in start_rows.ROWS + life_rows.ROWS}
    assert numbers - {None} == set(range(1, 52))


@pytest.mark.parametrize(("stage", "code", "words"), named(start_rows.ROWS))
def test_at_the_start(machine, stage, code, words):
    stage(machine)
    machine.start()
    if code == start_rows.GPU:
        machine.check_on_gpu(*words)
    else:
        machine.check_on_cpu(code, *words)


@pytest.mark.parametrize("scenario", named(life_rows.ROWS))
def test_while_running(machine, scenario):
    scenario(machine)


def test_the_real_driver_has_every_symbol_and_sees_no_gpu(machine):
    driver = machine.real_driver()
    machine.start()
    # cuInit is called only once the whole table has been resolved.
    report = machine.check_on_cpu("no_device", "cuInit gave CUDA_ERROR_NO_DEVICE (100)")
    assert [(each["path"], each["cuda_version"]) for each in report["libraries"]] == [
        (str(driver), "13.2")
    ]
    loader = machine.doctor("--here")["loader"]
    assert (loader["driver"], loader["code"]) == (str(driver), "no_device")
