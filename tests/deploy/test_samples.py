"""The samples in the docs that need root, systemd, packages or Kubernetes, as they are written."""

import json
import shutil
import sys
from pathlib import Path

import gpud
import pytest
import yaml
from deploy.cluster import running_cluster
from deploy.machine import booted
from deploy.test_kfp import Sdk, executors
from deploy.tools import LONG, need, output_of
from support.programs import ROOT
from support.reader import copy_sources
from support.samples import sample

# The tests are root already, and the reader's own account is "member".
PRELUDE = 'sudo() { "$@"; }; USER=member\n'
REGISTRY = "registry.test"


def shell(code, folder, *prefix, **variables):
    command = [*prefix, "bash", "-eo", "pipefail", "-c", PRELUDE + code]
    return output_of(*command, cwd=folder, stdin="y\n", timeout=LONG, **variables)


def checkout(folder, *packages):
    dist = copy_sources(folder / "gpud") / "build/dist"
    dist.mkdir(parents=True)
    for package in packages:
        shutil.copy(package, dist)
    return folder / "gpud"


@pytest.fixture
def machine(debian_root, deb, tmp_path):
    with booted(debian_root, tmp_path) as machine:
        machine.write(f"/build/dist/{deb.name}", deb.read_bytes())
        machine.run("useradd member")
        yield machine


@pytest.fixture
def service(machine):
    machine.run("dpkg --install /build/dist/*.deb; systemctl start gpud")
    return machine


@pytest.fixture
def venv(tmp_path):
    """The PATH of a clean, active environment."""
    output_of(Path(sys.executable).resolve(), "-m", "venv", tmp_path / "venv")
    return f"{tmp_path}/venv/bin:/usr/sbin:/usr/bin"


def test_the_guide_starts_the_service(machine):
    machine.run(PRELUDE + sample("docs/guides/share-a-gpu.md", "apt install"))
    machine.run("gpudctl ping", user="member")


def test_the_deb_serves_a_member_and_shows_its_state(machine):
    machine.run(PRELUDE + sample("docs/install.md", "apt install ./build"))
    machine.run("gpudctl ping", user="member")
    said = machine.run(PRELUDE + sample("docs/reference/systemd.md", "journalctl"))
    assert "active (running)" in said and "listening" in said


def test_the_units_of_an_installed_tree_can_be_enabled(machine, release_tree):
    shutil.copytree(release_tree, machine.files / "usr", symlinks=True, dirs_exist_ok=True)
    machine.run(PRELUDE + sample("docs/reference/systemd.md", "systemd-sysusers"))
    assert machine.show("ActiveState") == "active"
    assert machine.run("stat -c %G /run/gpud/gpud.sock") == "gpud"


def test_the_settings_take_effect(service, release_simgpu):
    service.write("/usr/local/nvidia/lib64/libcuda.so.1", release_simgpu.read_bytes())
    service.write("/usr/local/nvidia/lib64/simgpu.env", "SIMGPU_DEVICES=3\n")
    service.write("/etc/default/gpud", sample("docs/reference/systemd.md", "GPUD_GPUS="))
    service.run("systemctl restart gpud")
    devices = json.loads(service.run("gpudctl status --json"))["devices"]
    assert [device["index"] for device in devices if device["kind"] == "gpu"] == [0, 1]


def test_the_socket_can_be_opened_to_all(service):
    service.run("useradd stranger")
    assert service.attempt("gpudctl ping", user="stranger").returncode == 3
    change = sample("docs/reference/systemd.md", "SocketMode=")
    service.run("systemctl edit --stdin gpud.socket; systemctl restart gpud.socket", stdin=change)
    service.run("gpudctl ping", user="stranger")


def test_metrics_can_be_enabled_and_moved(service):
    def metrics_from(address):
        ask = r"printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3; cat <&3"
        return service.attempt("bash", stdin=f"exec 3<>/dev/tcp/{address}/9464 && {ask}").stdout

    enable = PRELUDE + sample("docs/reference/systemd.md", "enable --now gpud-metrics.socket")
    service.run(enable)
    assert "gpud_build_info" in metrics_from("127.0.0.1")
    assert metrics_from("127.0.0.2") == ""

    change = sample("docs/reference/systemd.md", "ListenStream=")
    service.run("systemctl edit --stdin gpud-metrics.socket", stdin=change)
    service.run(enable)
    assert "gpud_build_info" in metrics_from("127.0.0.2")


def test_pip_installs_the_wheel(wheel, venv, tmp_path):
    shell(sample("docs/install.md", "pip install build/dist"), checkout(tmp_path, wheel), PATH=venv)
    assert "gelu" in shell("gpudctl ops", tmp_path, PATH=venv)


def test_pip_builds_a_checkout(venv, tmp_path):
    code = sample("docs/install.md", "pip install .")
    shell(code, checkout(tmp_path), PATH=venv, GPUD_CUDA="OFF")  # test_pip.py builds the kernels.
    assert "50." in shell("python -c 'import gpud; print(gpud.gelu([50.0]))'", tmp_path, PATH=venv)


def test_plain_cmake_builds_and_installs(tmp_path):
    code = sample("docs/contributing/building.md", "cmake --install")
    shell(code, copy_sources(tmp_path / "gpud"), DESTDIR=tmp_path / "staged")
    assert "gelu" in output_of(tmp_path / "staged/usr/local/bin/gpudctl", "ops")


def test_the_image_can_be_copied(image, tmp_path):
    """There is no registry, so a folder stands in for one."""
    need("skopeo")
    code = sample("docs/guides/sidecar.md", "skopeo").replace("docker://", "oci:")
    shell(code, checkout(tmp_path, image), REGISTRY=tmp_path / "gpud/build")
    copied = output_of("skopeo", "inspect", "--config", f"oci:{tmp_path}/gpud/build/gpud")
    assert json.loads(copied)["config"]["Entrypoint"] == ["/usr/bin/gpud"]


def test_kubectl_makes_the_pod_and_the_list_of_images(tmp_path):
    """The pod is admitted but never starts, for there is no node."""
    with running_cluster(tmp_path) as cluster:
        kubectl = f'kubectl() {{ {cluster.shell_command()} "$@"; }}\n'
        pod, images = (
            sample("docs/guides/sidecar.md", "apply"),
            sample("docs/reference/kubeflow.md", "configmap"),
        )
        cluster.add_namespace("steps", "restricted")
        shell(kubectl + pod + images, ROOT, REGISTRY=REGISTRY, NAMESPACE="steps")
        made = cluster.kubectl("get", "pod", "gpud-example", "-o", "jsonpath={.spec..image}").stdout
        names = {f"{REGISTRY}/{name}:{gpud.__version__}" for name in ("gpud", "gpud-step")}
        assert set(made.split()) == names
        listed = cluster.kubectl("get", "configmap", "gpud-steps", "-n", "steps", "-o", "json")
        assert json.loads(listed.stdout)["data"] == {"images": f"{REGISTRY}/transform:1"}


def sidecar_images(pipeline):
    steps = executors(list(yaml.safe_load_all(pipeline.read_text()))).values()
    return [
        each["image"] for _, settings in steps if settings for each in settings["initContainers"]
    ]


def test_the_example_pipeline_compiles(wheel, venv, tmp_path):
    folder = checkout(tmp_path, wheel)
    shell(
        sample("docs/guides/sidecar.md", "kubeflow/pipeline.py"),
        folder,
        PATH=venv,
        REGISTRY=REGISTRY,
    )
    assert sidecar_images(folder / "discs.yaml") == [f"{REGISTRY}/gpud:{gpud.__version__}"]


@pytest.mark.quick
def test_the_guides_pipeline_compiles(tmp_path):
    (tmp_path / "sample.py").write_text(sample("docs/guides/sidecar.md", "add_sidecar"))
    result = Sdk("kfp", tmp_path).run("python", "sample.py")
    assert result.returncode == 0, result.stderr
    assert sidecar_images(tmp_path / "pipeline.yaml") == [f"gpud:{gpud.__version__}"]
