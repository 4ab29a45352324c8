"""The container image: what it holds, and how it behaves beside a step."""

import contextlib
import io
import itertools
import json
import os
import signal

import gpud
import numpy as np
import pytest
import yaml
from deploy.conda_forge import from_conda_forge
from deploy.containers import Container, Image, process_status
from deploy.tools import CACHE, SHRINK, isolated
from support.programs import ROOT

IMAGES_UID, STEPS_UID = 65532, 1000
X = np.linspace(-3, 3, 1000, dtype=np.float32)


def manifest(name):
    return yaml.safe_load((ROOT / f"kubeflow/{name}.yaml").read_text())["spec"]


def folder_with_mode(path, mode):
    path.mkdir(parents=True)
    path.chmod(mode)
    return path


@pytest.fixture(scope="module")
def unpacked(image, tmp_path_factory):
    return Image(image, tmp_path_factory.mktemp("image"))


@pytest.fixture
def empty_dir(tmp_path):
    return folder_with_mode(tmp_path / "socket", 0o777)


@pytest.fixture
def start(unpacked, tmp_path, empty_dir):
    """start(*command, uid=, mounts=, data=, **variables) gives a Container of one pod."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def start(*command, uid=IMAGES_UID, mounts=None, data=b"", **variables):
            mounts = {"/run/gpud": empty_dir, **(mounts or {})}
            line = unpacked.command_line(command, uid, mounts, variables)
            prefix = stack.enter_context(isolated())
            container = Container([*prefix, *line], tmp_path / str(next(numbers)), data)
            stack.callback(container.process.wait)
            stack.callback(container.process.kill)
            return container

        yield start


@pytest.fixture
def gke(release_simgpu, tmp_path):
    """What GKE mounts in a container that has asked for a GPU, and the manifests' cache."""
    driver = folder_with_mode(tmp_path / "nvidia", 0o755)
    (folder_with_mode(driver / "lib64", 0o755) / "libcuda.so.1").write_bytes(
        release_simgpu.read_bytes()
    )
    cache = folder_with_mode(tmp_path / "cache", 0o777)
    return {"/usr/local/nvidia": (driver, "ro"), "/var/cache/gpud": cache}


def start_request(start, place, call=("gelu",), **options):
    data = io.BytesIO()
    np.save(data, X)
    command = ["gpudctl", "run", *call, "-", "-o", "-", "--on", place]
    return start(*command, uid=STEPS_UID, data=data.getvalue(), GPUD_WAIT="60", **options)


def assert_served(step):
    assert step.wait() == 0, step.log()
    np.testing.assert_allclose(np.load(io.BytesIO(step.output())), gpud.gelu(X), atol=3e-5)


def assert_stops_cleanly(daemon):
    daemon.signal("gpud", signal.SIGTERM)
    assert daemon.wait() == 0, daemon.log()


def test_it_is_small_and_has_neither_cuda_nor_a_shell(unpacked):
    files = [path for path in unpacked.root.rglob("*") if not path.is_symlink() and path.is_file()]
    assert sum(path.stat().st_size for path in files) < 50e6
    assert [path for path in files if "cuda" in path.name or "nvidia" in path.name] == []
    assert sorted(path.name for path in files if path.parent.name == "bin") == ["gpud", "gpudctl"]
    assert [path for path in files if path.stat().st_mode & 0o6022] == []


def test_it_is_not_root_and_leaves_the_choice_of_gpus_to_the_node(unpacked):
    assert unpacked.name == f"gpud:{gpud.__version__}"
    assert unpacked.config["User"] == f"{IMAGES_UID}:{IMAGES_UID}"
    assert unpacked.variables["NVIDIA_DRIVER_CAPABILITIES"] == "compute,utility"
    assert "NVIDIA_VISIBLE_DEVICES" not in unpacked.variables


@pytest.mark.parametrize("uid", [IMAGES_UID, 1000730000])
def test_it_serves_a_step_of_another_uid_that_started_first(start, empty_dir, uid):
    step = start_request(start, "daemon", mounts={"/run/gpud": (empty_dir, "ro")})
    step.first_process("gpudctl")
    daemon = start(uid=uid)
    assert_served(step)
    pid = daemon.first_process("gpud")
    assert os.statvfs(f"/proc/{pid}/root").f_flag & os.ST_RDONLY
    status = process_status(pid)
    assert (status["Uid"].split(), int(status["CapEff"], 16)) == ([str(uid)] * 4, 0)
    assert_stops_cleanly(daemon)
    assert not (empty_dir / "gpud.sock").exists()


def test_with_a_driver_where_gke_mounts_it_the_request_runs_on_the_gpu(start, gke):
    step = start_request(start, "gpu")
    step.first_process("gpudctl")
    daemon = start(mounts=gke, SIMGPU_STATS="/var/cache/gpud/counters.json")
    assert_served(step)
    assert "simulated" in step.log()

    status = start("gpudctl", "status", "--json")
    assert status.wait() == 0, status.log()
    devices = {device["kind"]: device for device in json.loads(status.output())["devices"]}
    assert devices["gpu"]["driver"] == "/usr/local/nvidia/lib64/libcuda.so.1"
    assert (devices["gpu"]["completed"], devices["cpu"]["completed"]) == (1, 0)
    assert_stops_cleanly(daemon)
    counters = json.loads((gke["/var/cache/gpud"] / "counters.json").read_text())
    assert counters["launches"] > 1
    assert "simgpu: finding" not in daemon.log()


def test_it_runs_a_whole_function(start, gke):
    step = start_request(start, "gpu", ("fused", "-a", f"program={SHRINK}"))
    start(mounts=gke)
    assert step.wait() == 0, step.log()
    assert np.allclose(np.load(io.BytesIO(step.output())), X - X.clip(-1, 1), atol=1e-5)


def test_without_a_driver_the_sidecar_starts_and_the_step_is_told_why(start):
    probe = manifest("sidecar-pod")["initContainers"][0]["startupProbe"]["exec"]["command"]
    assert start(*probe).wait() == 3
    start()
    step = start_request(start, "gpu")
    assert step.wait() == 3
    assert "no NVIDIA driver was found" in step.log()
    assert start(*probe).wait() == 0


def test_gpudctl_stop_ends_it_without_a_shell(start):
    daemon = start()
    assert start("gpudctl", "ping", "--wait", "60").wait() == 0
    assert start("gpudctl", "stop", uid=STEPS_UID).wait() != 0
    assert start("gpudctl", "ping").wait() == 0
    stop = start("gpudctl", "stop")
    assert stop.wait() == 0, stop.log()
    assert daemon.wait() == 0, daemon.log()


def test_a_restarted_container_replaces_its_stale_socket(start, empty_dir):
    killed = start()
    assert_served(start_request(start, "daemon"))
    killed.signal("gpud", signal.SIGKILL)
    killed.wait()
    assert (empty_dir / "gpud.sock").exists()
    step = start_request(start, "daemon")
    start()
    assert_served(step)


@pytest.mark.parametrize("has_gpu", [True, False])
def test_the_daemonset_is_ready_only_with_a_gpu_and_alive_either_way(
    start, empty_dir, gke, has_gpu
):
    (spec,) = manifest("daemonset")["template"]["spec"]["containers"]
    options = {each["name"]: each["value"] for each in spec["env"]}
    options["uid"] = spec["securityContext"]["runAsUser"]
    empty_dir.chmod(0o755)  # As the kubelet makes a hostPath.
    start(mounts=gke if has_gpu else None, **options)

    step = start_request(start, "gpu", mounts={"/run/gpud": (empty_dir, "ro")})
    assert step.wait() == (0 if has_gpu else 3), step.log()
    assert start(*spec["livenessProbe"]["exec"]["command"], **options).wait() == 0
    ready = start(*spec["readinessProbe"]["exec"]["command"], **options)
    assert ready.wait() == (0 if has_gpu else 3), ready.log()


def test_it_has_all_that_nvidias_own_driver_links(start, unpacked):
    folder = from_conda_forge(CACHE / "driver", "cuda-compat") / "cuda-compat"
    libraries = [path.name for path in folder.glob("lib*.so.*") if not path.is_symlink()]
    assert any(name.startswith("libcuda.so") for name in libraries)
    for name in libraries:
        path = f"/usr/local/nvidia/{name}"
        listing = start(
            unpacked.loader, "--list", path, mounts={"/usr/local/nvidia": (folder, "ro")}
        )
        assert listing.wait() == 0, listing.log()
