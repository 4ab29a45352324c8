"""The systemd units, the settings file and the manual pages. tests/deploy runs the units."""

import os
import re
from pathlib import Path

import pytest
from install.tools import output_of
from support.programs import GPUD, GPUDCTL, ROOT

SETTINGS = dict(re.findall(r"^#(\w+)=(.*)", (ROOT / "systemd/gpud.env").read_text(), re.M))


@pytest.fixture(scope="module")
def flags():
    """Each flag of the daemon, with its variable."""
    found = dict(re.findall(r"^  (--[a-z-]+).*, (GPUD_\w+)", output_of(GPUD, "--help"), re.M))
    assert "--socket" in found
    return found


def test_the_settings_file_has_every_setting_and_sets_none(flags):
    assert sorted(SETTINGS) == sorted(flags.values())
    assert not re.search(r"^[^#\n]", (ROOT / "systemd/gpud.env").read_text(), re.M)


def test_the_daemon_accepts_the_settings_files_values(start_daemon, tmp_path):
    of_this_machine = {"GPUD_PACK_PATH": tmp_path, "GPUD_METRICS_ADDRESS": None}
    settings = {name: value for name, value in SETTINGS.items() if name != "GPUD_CUDA_DRIVER"}
    assert start_daemon(**settings | of_this_machine).ctl("ping", "--wait", 60).returncode == 0


@pytest.mark.parametrize("unit", ["gpud.service", "gpud-device-nodes.service"])
def test_each_service_starts_a_program_that_is_installed(prefix, unit):
    text = (prefix / "lib/systemd/system" / unit).read_text()
    (program,) = re.findall(r"^ExecStart=(.*)", text, re.M)
    assert os.access(prefix / Path(program).relative_to("/opt/gpud"), os.X_OK)


def test_the_manual_pages_have_every_flag_and_command(prefix, flags):
    page = (prefix / "share/man/man8/gpud.8").read_text().replace(r"\-", "-")
    assert dict(re.findall(r"^\.TP\n\\fB(--[a-z-]+).*, (GPUD_\w+).*\n[^.]", page, re.M)) == flags

    page = (prefix / "share/man/man1/gpudctl.1").read_text()
    commands = re.findall(r"^  ([a-z]+)", output_of(GPUDCTL, "--help"), re.M)
    assert "run" in commands
    assert re.findall(r"^\.SS (\w+)\n\\fBgpudctl \1.*\n\.PP\n\.nf\n\w", page, re.M) == commands
