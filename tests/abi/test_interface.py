"""Programs and packs that were built against any release go on working."""

import shutil
from pathlib import Path

import pytest
from abi import pins
from support.programs import BUILD, run_program

FIRST_HEADERS = Path(__file__).with_name("first")
FIRST_BUILD = BUILD / "tests/abi"


@pytest.fixture(scope="module")
def facts():
    return pins.current()


def test_nothing_that_is_pinned_has_changed(facts):
    def has_only_grown(fact):
        """A union may gain members. The size of its struct is pinned too."""
        name, _, members = fact.partition(": union(")
        unions = (new.partition(": union(") for new in facts)
        return bool(members) and any(
            other == name and set(members[:-1].split(", ")) <= set(more[:-1].split(", "))
            for other, _, more in unions
        )

    assert [fact for fact in sorted(pins.pinned() - facts) if not has_only_grown(fact)] == []


def test_everything_is_pinned(facts):
    assert sorted(facts - pins.pinned()) == [], pins.__doc__


def test_the_first_headers_agree_with_the_pins():
    assert sorted(set(pins.declarations([FIRST_HEADERS])) - pins.pinned()) == []


@pytest.mark.parametrize(
    ("before", "after", "broken"),
    [
        ("GPUD_BUSY = 3", "GPUD_BUSY = 33", "enum GPUD_BUSY"),
        ("    gpud_dtype dtype;", "    int pad; gpud_dtype dtype;", "struct gpud_tensor.dtype"),
        ("    } value;", "    } value; int more;", "struct gpud_attr has"),
        ("gpud_alloc(size_t", "gpud_alloc(int", "function gpud_alloc"),
        ("(*scratch)(gpud_call *call, size_t", "(*scratch)(size_t", "struct gpud_host.scratch"),
        ("GPUD_MAX_STEPS 64", "GPUD_MAX_STEPS 32", "macro GPUD_MAX_STEPS"),
    ],
)
def test_the_pins_notice_a_change(tmp_path, before, after, broken):
    headers = shutil.copytree(FIRST_HEADERS, tmp_path / "changed")
    for header in headers.glob("gpud/*.h"):
        header.write_text(header.read_text().replace(before, after))
    assert [x for x in pins.pinned() - set(pins.declarations([headers])) if x.startswith(broken)]


@pytest.mark.parametrize("place", ["local", "daemon"])
def test_a_client_and_a_pack_from_the_first_headers_work(start_daemon, place):
    # In the daemon's case the client lacks the pack, and learns the operator over the wire.
    variables = {"GPUD_PACK_PATH": FIRST_BUILD}
    if place == "daemon":
        variables = {"GPUD_SOCKET": start_daemon(**variables).socket}
    result = run_program(FIRST_BUILD / "first-client", GPUD_ON=place, **variables)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines() == [
        "first_scale(x, factor)",
        f"6 21 on {place} cpu",
        f"submitted 6 21 on {place} cpu",
        "first_scale: x has -7; it must not be negative",
    ]
