"""A pack's operator keeps its name against whatever gpud has gained since release 0.1.0.

The daemon and the library in UNRESERVED treat every built-in operator as a newer one. Their pack
has a `gelu` that negates.
"""

import json
import sys
import textwrap

import pytest
from support import programs
from support.programs import BUILD, gpudctl, run_program

UNRESERVED = BUILD / "tests/unreserved"
PACKS = UNRESERVED / "packs"
PRELUDE = """
import gpud, json, numpy as np
def whose(op, **options):
    try:
        return {-9: "pack", 9: "built-in"}[round(gpud.run(op, np.float32([9]), **options)[0])]
    except gpud.Error as error:
        return str(error)
def show(*values):
    print(json.dumps(values))
"""


@pytest.fixture
def start(start_daemon, monkeypatch):
    monkeypatch.setattr(programs, "GPUD", UNRESERVED / "gpud")
    return start_daemon


def python(script, daemon=None, has_pack=False, library=UNRESERVED):
    loads = f"import ctypes; ctypes.CDLL({str(library / 'libgpud-client.so.0')!r})\n"
    result = run_program(
        sys.executable,
        "-c",
        loads + PRELUDE + textwrap.dedent(script),
        PYTHONPATH=BUILD / "python",
        GPUD_PACK_PATH=PACKS if has_pack else None,
        GPUD_SOCKET=daemon and daemon.socket,
        GPUD_ON=None if daemon else "local",
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_the_names_of_the_first_release_are_reserved():
    result = gpudctl("ops", GPUD_PACK_PATH=PACKS)
    assert "the name gelu is taken by the pack gpud" in result.stderr
    assert python('show(whose("gelu"), whose("gpud.gelu"))', None, True, BUILD / "lib") == [
        "built-in",
        "built-in",
    ]


@pytest.mark.parametrize("has_pack", [False, True])
def test_in_one_process(has_pack):
    script = """
        names = ["gelu", "gelu.reference", "gpud.gelu", "gpud.gelu.cpu"]
        show(*map(whose, names), [op for op in gpud.ops() if op.endswith("gelu")])
    """
    plain = "pack" if has_pack else "built-in"
    listed = ["gelu", "gpud.gelu"] if has_pack else ["gelu"]
    assert python(script, None, has_pack) == [plain, plain, "built-in", "built-in", listed]


@pytest.mark.parametrize("place", ["auto", "daemon"])
@pytest.mark.parametrize("client_has_pack", [False, True])
@pytest.mark.parametrize("daemon_has_pack", [False, True])
def test_through_a_daemon(start, daemon_has_pack, client_has_pack, place):
    daemon = start(GPUD_PACK_PATH=PACKS if daemon_has_pack else None)
    script = f"""
        show(whose("gelu", on={place!r}), whose("gpud.gelu", on={place!r}),
             [op for op in gpud.ops() if op.endswith("gelu")], gpud.gelu.__doc__[:7])
    """
    plain, prefixed, listed, summary = python(script, daemon, client_has_pack)
    has_pack = client_has_pack or daemon_has_pack
    if client_has_pack and not daemon_has_pack and place == "daemon":
        assert 'the daemon has no operator "gelu"' in plain
    else:
        assert plain == ("pack" if has_pack else "built-in")
    assert prefixed == "built-in"
    assert listed == (["gelu", "gpud.gelu"] if has_pack else ["gelu"])
    assert (summary == "Negates") == has_pack


def test_the_built_in_runs_on_a_gpu_beside_the_pack(start, simgpu):
    daemon = start(simgpu, GPUD_PACK_PATH=PACKS)
    script = 'show(whose("gpud.gelu", on="gpu"), gpud.last_call().device, whose("gelu"))'
    assert python(script, daemon) == ["built-in", "gpu", "pack"]


def test_a_name_keeps_its_meaning_when_the_daemon_leaves(start):
    daemon = start(GPUD_PACK_PATH=PACKS)
    script = f"""
        import subprocess
        before = whose("gelu")
        subprocess.run([{str(programs.GPUDCTL)!r}, "stop"], check=True, capture_output=True)
        show(before, whose("gelu", timeout=0.2), whose("gpud.gelu"))
    """
    before, after, prefixed = python(script, daemon)
    assert (before, prefixed) == ("pack", "built-in")
    assert after not in ("pack", "built-in")
    assert daemon.process.wait(programs.PATIENCE) == 0


@pytest.mark.parametrize("has_pack", [False, True])
@pytest.mark.parametrize("module", ["gpud.negate", "gpud._home"])
def test_a_newer_attribute_of_the_module_gives_way(tmp_path, module, has_pack):
    (tmp_path / f"{module.removeprefix('gpud.')}.py").write_text("def negate(): 'Newer.'")
    script = f"""
        gpud.__path__.append({str(tmp_path)!r})
        gpud._NEWER["negate"] = {module!r}
        from {module} import negate
        found = getattr(gpud.negate, "negate", gpud.negate)
        show(found.__doc__.split()[0], negate.__doc__, "negate" in dir(gpud))
    """
    assert python(script, None, has_pack) == ["Negates." if has_pack else "Newer.", "Newer.", True]
