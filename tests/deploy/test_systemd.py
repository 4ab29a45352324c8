"""The .deb under a real systemd."""

import io
import json
import re

import numpy as np
import pytest
from deploy.machine import booted
from deploy.tools import SHRINK, need, output_of
from support.programs import ROOT, wait_until

SOCKET = "/run/gpud/gpud.sock"
NODES_UNIT = "gpud-device-nodes.service"
REQUEST = "gpudctl run gelu /srv/x.npy -o /dev/shm/y-$(id -u).npy --on {place} 2>&1"


@pytest.fixture
def machine(debian_root, deb, tmp_path):
    with booted(debian_root, tmp_path) as machine:
        array = io.BytesIO()
        np.save(array, np.array([-50, 0, 50], np.float32))
        machine.write("/srv/x.npy", array.getvalue())
        machine.write("/srv/gpud.deb", deb.read_bytes())
        machine.run("dpkg --install /srv/gpud.deb")
        machine.run("useradd --uid 1001 --groups gpud member; useradd --uid 1002 outsider")
        yield machine


@pytest.fixture
def driver(machine, release_simgpu):
    machine.write("/usr/local/nvidia/lib64/libcuda.so.1", release_simgpu.read_bytes())


@pytest.fixture
def nvidia_modprobe(machine):
    """A stand-in for that program, and a place for the kernel module's files."""
    machine.write("/usr/bin/nvidia-modprobe", (ROOT / "tests/deploy/nvidia-modprobe").read_bytes())
    machine.run("chmod +x /usr/bin/nvidia-modprobe; mount -t tmpfs none /proc/driver")


def stage_gpu(machine, minor):
    text = f"Model: \t\t H100\nIRQ:   \t\t 99\nDevice Minor: \t {minor}\n"
    machine.write(f"/srv/module/gpus/0000:{minor:02x}:00.0/information", text)


def stage_capability(machine, name, minor):
    text = f"DeviceFileMinor: {minor}\nDeviceFileMode: 292\nDeviceFileModify: 1\n"
    machine.write(f"/srv/module/capabilities/{name}", text)


def device_nodes(machine):
    return set(machine.run("find /dev -type c -name 'nvidia*' -printf '%f '").split())


def request(machine, place="daemon"):
    """Runs an operator as a member of the group, and returns what gpudctl says of it."""
    machine.run("rm -f /dev/shm/y-1001.npy")
    said = machine.run(REQUEST.format(place=place), user="member")
    assert np.load(machine.files / "dev/shm/y-1001.npy").tolist() == [0, 0, 50]
    return said


def test_a_member_is_served_and_another_user_is_told_why_not(machine):
    machine.run("systemctl start gpud")
    assert machine.show("ActiveState") == "active"
    assert "driver" in machine.show("StatusText")
    assert machine.run(f"stat -c '%U %G %a' {SOCKET}") == "root gpud 660"
    assert machine.run(f"ps -o uid= {machine.show('MainPID')}") != "0"
    assert "daemon cpu" in request(machine)

    refusal = machine.attempt(REQUEST.format(place="daemon"), user="outsider")
    assert refusal.returncode == 3
    assert SOCKET in refusal.stdout and re.search(r"group\W+gpud", refusal.stdout), refusal.stdout
    assert "local cpu" in machine.run(REQUEST.format(place="auto"), user="outsider")


def test_the_first_request_starts_the_daemon(machine):
    assert machine.run("systemctl is-enabled gpud.socket gpud.service").split() == ["enabled"] * 2
    assert machine.show("ActiveState") == "inactive"
    assert "daemon cpu" in request(machine)
    assert machine.show("ActiveState") == "active"


def test_the_sandbox_lets_the_gpu_worker_run(machine, driver):
    machine.run("systemctl start gpud")
    assert "simulated" in machine.show("StatusText")
    assert "gpu 0 (simulated" in request(machine, "gpu")
    assert "simgpu: finding" not in machine.log()


@pytest.mark.parametrize(("place", "device"), [("local", "local cpu"), ("gpu", "gpu 0")])
def test_it_runs_a_whole_function(machine, driver, place, device):
    command = f"gpudctl run fused /srv/x.npy -a program='{SHRINK}' -o /dev/shm/y.npy --on {place}"
    assert device in machine.run(f"{command} 2>&1", user="member")
    assert np.allclose(np.load(machine.files / "dev/shm/y.npy"), [-49, 0, 49])


def test_the_device_nodes_are_made_before_the_daemon_starts(machine, nvidia_modprobe):
    stage_gpu(machine, 2)
    stage_gpu(machine, 13)
    stage_capability(machine, "gpu2/mig/gi1/access", 282)
    stage_capability(machine, "gpu2/mig/gi1/ci0/access", 283)
    stage_capability(machine, "mig/config", 1)  # The right to change the partitions is not needed.
    check = "[Service]\nExecStartPre=test -c /dev/nvidia-uvm\n"
    machine.write("/etc/systemd/system/gpud.service.d/check.conf", check)
    machine.run("systemctl daemon-reload")
    assert "daemon cpu" in request(machine)
    assert machine.show("NRestarts") == "0"
    assert device_nodes(machine) == {
        *("nvidiactl", "nvidia2", "nvidia13", "nvidia-uvm", "nvidia-uvm-tools"),
        *("nvidia-cap282", "nvidia-cap283"),
    }

    stage_gpu(machine, 5)
    machine.run("rm -r /proc/driver/nvidia; systemctl restart gpud")
    assert "nvidia5" in device_nodes(machine)


def test_a_failure_to_make_the_nodes_is_shown_and_the_daemon_starts(machine, nvidia_modprobe):
    machine.run("systemctl start gpud")  # No module is staged.
    assert machine.show("ActiveState", NODES_UNIT) == "failed"
    assert "nvidia-modprobe -c 255 failed" in machine.run("journalctl --sync; journalctl -o cat")
    assert "daemon cpu" in request(machine)


def test_a_killed_daemon_comes_back_by_itself_each_time(machine):
    machine.run("systemctl start gpud")
    for restarts in range(1, 8):  # More than systemd's default limit.
        machine.run(f"kill -KILL {machine.show('MainPID')}")
        wait_until(
            lambda count=str(restarts): (
                machine.show("NRestarts") == count and machine.show("ActiveState") == "active"
            ),
            "it is back",
        )
    assert machine.show("Result", NODES_UNIT) == "success"  # It ran each time, with nothing to do.
    assert "daemon cpu" in request(machine)


def test_the_watchdog_replaces_only_a_stuck_daemon(machine):
    machine.write("/etc/systemd/system/gpud.service.d/soon.conf", "[Service]\nWatchdogSec=4\n")
    machine.run("systemctl daemon-reload; systemctl start gpud")
    pid = machine.show("MainPID")
    started = int(machine.show("ActiveEnterTimestampMonotonic"))
    wait_until(
        lambda: int(machine.show("WatchdogTimestampMonotonic")) > started + 4_000_000,
        "the watchdog is fed past its limit",
    )
    assert machine.show("MainPID") == pid

    machine.run(f"kill -STOP {pid}")
    wait_until(lambda: machine.show("MainPID") not in (pid, "0"), "it is replaced")
    assert "atchdog" in machine.log()
    assert "daemon cpu" in request(machine)


def test_only_root_commands_the_daemon_and_a_stop_is_no_failure(machine, driver):
    machine.run("systemctl start gpud")
    for command in ("drain", "stop"):
        assert machine.attempt(f"gpudctl {command}", user="member").returncode != 0
    machine.run("gpudctl drain; gpudctl resume")

    for stop in ("gpudctl stop", "systemctl stop gpud.service"):
        machine.run(stop)
        wait_until(lambda: machine.show("ActiveState") == "inactive", "it has stopped")
        assert (machine.show("Result"), machine.show("ExecMainStatus")) == ("success", "0")
        assert "gpu 0" in request(machine)  # The socket is still there.
    assert machine.show("NRestarts") == "0"


def test_metrics_have_a_socket_of_their_own(machine):
    machine.run("systemctl start gpud-metrics.socket gpud")
    scrape = r"exec 3<>/dev/tcp/127.0.0.1/9464; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3; cat <&3"
    answer = machine.run("bash", user="outsider", stdin=scrape)
    assert " 200 " in answer.splitlines()[0] and "\ngpud_" in answer
    assert "daemon cpu" in request(machine)


def test_every_line_of_the_settings_file_works_and_can_be_typed_loosely(machine):
    sample = machine.run("cat /etc/default/gpud")
    settings = re.sub(r"^#(GPUD_(?!METRICS_ADDRESS)\w+)=(.*)", r" \1 = \2 ", sample, flags=re.M)
    settings += "\nGPUD_MAX_REQUEST=4GiB\nGPUD_MAX_PINNED=512m\nGPUD_VERBOSE='True'\n"
    machine.write("/etc/default/gpud", settings.replace("\n", "\r\n"))
    machine.run("mkdir -p /usr/local/lib/gpud/packs; systemctl start gpud")
    assert "daemon cpu" in request(machine)
    assert "gelu" in machine.log()  # It is verbose.
    assert json.loads(machine.run("gpudctl status --json"))["devices"]


@pytest.mark.parametrize(
    "line", ["GPUD_MAX_REQUEST=4 apples", "GPUD_VERBOSE=1 # why", "GPUD_METRICS_ADDRESS=[::1]:9464"]
)
def test_a_setting_that_cannot_work_is_refused_by_name(machine, line):
    machine.write("/etc/default/gpud", line + "\n")
    assert machine.attempt("systemctl start gpud").returncode != 0
    wait_until(lambda: machine.show("ActiveState") == "failed", "systemd gives up")
    assert line.split("=")[0] in machine.log()
    assert machine.show("NRestarts") == "0"

    machine.write("/etc/default/gpud", "")
    machine.run("systemctl restart gpud")
    assert "daemon cpu" in request(machine)


def test_a_line_that_systemd_skips_is_named_in_the_journal(machine):
    machine.write("/etc/default/gpud", "export GPUD_THREADS=1\nGPUD_MAX_REQEST=4G\n")
    machine.run("systemctl start gpud")
    assert "GPUD_THREADS" in machine.log() and "GPUD_MAX_REQEST" in machine.log()


@pytest.mark.quick
def test_the_service_file_is_hardened():
    need("systemd-analyze:systemd")
    service = ROOT / "systemd/gpud.service"
    output_of("systemd-analyze", "security", "--offline=true", "--threshold=20", service)


def test_systemd_finds_the_units_sound_and_hardened(machine):
    units = f"gpud.service gpud.socket gpud-metrics.socket {NODES_UNIT}"
    assert machine.run(f"systemd-analyze verify --man=no {units} 2>&1") == ""
    machine.run("systemd-analyze security --threshold=20 gpud.service")
    assert machine.run("dpkg --verify gpud") == ""
    machine.run("test -s /usr/share/man/man8/gpud.8.gz -a -s /usr/share/man/man1/gpudctl.1.gz")
    assert "libgpud-client.so.0" in machine.run("ldconfig -p")


def test_an_upgrade_keeps_the_settings_and_replaces_the_daemon(machine):
    machine.run("echo GPUD_THREADS=1 >>/etc/default/gpud; systemctl start gpud")
    pid = machine.show("MainPID")
    machine.run("dpkg --install /srv/gpud.deb")
    assert machine.run("tail -1 /etc/default/gpud") == "GPUD_THREADS=1"
    assert machine.show("MainPID") not in (pid, "0")
    assert "daemon cpu" in request(machine)


def test_removal_leaves_only_the_group(machine):
    machine.run("systemctl enable --now gpud-metrics.socket gpud")
    request(machine)
    machine.run("dpkg --remove gpud")
    assert machine.attempt("pgrep gpud").returncode == 1
    machine.run("test ! -e /run/gpud -a -e /etc/default/gpud")
    machine.run("dpkg --purge gpud")
    assert machine.run("find /etc /run /usr /var -name '*gpud*'") == ""
    assert machine.run("systemctl list-units --all --no-legend 'gpud*'") == ""
    assert "gpud" not in machine.run("ldconfig -p")
