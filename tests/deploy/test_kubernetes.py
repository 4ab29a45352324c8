"""The manifests in kubeflow/, as a real API server sees them."""

import copy
import re
import sys
from pathlib import Path

import gpud
import pytest
import yaml
from deploy.cluster import running_cluster
from support.programs import BUILD, ROOT, run_program, wait_until

FOLDER = ROOT / "kubeflow"
MANIFESTS = {
    path.stem: list(yaml.safe_load_all(path.read_text())) for path in FOLDER.glob("*.yaml")
}
LABEL = {"gpud-sidecar": "true"}
PIPELINE_LABEL = {"pipelines.kubeflow.org/v2_component": "true"}
SOCKET = {"name": "GPUD_SOCKET", "value": "/run/gpud/gpud.sock"}
MOUNT = {"name": "gpud-socket", "mountPath": "/run/gpud"}


def manifest(name):
    (thing,) = MANIFESTS[name]
    return copy.deepcopy(thing)


def container(name, **fields):
    hardened = manifest("sidecar-pod")["spec"]["containers"][0]["securityContext"]
    return {"name": name, "image": f"{name}:1", "securityContext": hardened, **fields}


def pod(labels, **spec):
    metadata = {"name": "test", "labels": labels}
    spec = {"restartPolicy": "Never", "containers": [container("step")], **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def init_names(admitted):
    return [each["name"] for each in admitted["spec"].get("initContainers", [])]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.create(yaml.safe_load(Path(__file__).with_name("pod-default-crd.yaml").read_text()))
        for level in ("restricted", "baseline", "privileged"):
            cluster.add_namespace(level, level)
        for thing in MANIFESTS["admission-policy"]:
            cluster.create(thing)
        steps = {"metadata": {"name": "gpud-steps"}, "data": {"images": "a:1,\r\n step:1 b:1\r\n"}}
        cluster.create({"apiVersion": "v1", "kind": "ConfigMap", **steps}, "restricted")

        def injects(labels):
            return "gpud-socket" in cluster.submit(pod(labels), "restricted", dry_run).stdout

        dry_run = "--dry-run=server"
        wait_until(lambda: injects(LABEL) and injects(PIPELINE_LABEL), "the policy takes effect")
        result = cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        assert result.returncode == 0, result.stderr
        yield cluster


@pytest.fixture(scope="module")
def reference(cluster):
    """The spec of sidecar-pod.yaml, as admitted under restricted Pod Security."""
    return cluster.admit(manifest("sidecar-pod"), "restricted")["spec"]


def assert_has_the_sidecar(admitted, reference):
    spec = admitted["spec"]
    assert init_names(admitted).count("gpud") == 1
    assert spec["initContainers"][-1] == reference["initContainers"][0]
    for part in ("volumes", "tolerations"):
        assert [each for each in reference[part] if each not in spec[part]] == []
    for step in spec["containers"]:
        assert SOCKET in step["env"]
        assert MOUNT in step["volumeMounts"]
        assert "nvidia.com/gpu" not in step["resources"].get("limits", {})


# The policy is not here because the cluster is made with it.
@pytest.mark.parametrize("name", sorted(set(MANIFESTS) - {"admission-policy"}))
def test_the_server_accepts_the_manifest_and_notices_a_misspelling(cluster, name):
    thing = manifest(name)
    cluster.admit(thing, "privileged")
    thing["spec"]["volume"] = []
    assert 'unknown field "spec.volume"' in cluster.refusal(thing, "privileged")


def test_the_sidecar_is_native_and_holds_the_only_gpu(reference):
    (sidecar,) = reference["initContainers"]
    assert sidecar["restartPolicy"] == "Always"
    assert sidecar["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    assert MOUNT in sidecar["volumeMounts"]
    assert_has_the_sidecar({"spec": reference}, reference)


def test_restricted_pod_security_would_refuse_a_lesser_sidecar(cluster):
    lesser = manifest("sidecar-pod")
    del lesser["spec"]["initContainers"][0]["securityContext"]["capabilities"]
    assert re.search(
        r'violates PodSecurity.*container "gpud"', cluster.refusal(lesser, "restricted")
    )


def test_the_pod_default_describes_the_same_sidecar(cluster, reference):
    """Its webhook is not run: this merges the lists as the webhook does."""
    spec = cluster.admit(manifest("pod-default"), "restricted")["spec"]
    assert spec["selector"] == {"matchLabels": LABEL}
    step = container("step", env=spec["env"], volumeMounts=spec["volumeMounts"])
    lists = {part: spec[part] for part in ("initContainers", "volumes", "tolerations")}
    admitted = cluster.admit(pod({}, containers=[step], **lists), "restricted")
    assert_has_the_sidecar(admitted, reference)


@pytest.mark.parametrize(
    ("labels", "namespace"),
    [
        (LABEL, "baseline"),
        (LABEL, "restricted"),
        (PIPELINE_LABEL, "restricted"),
        (LABEL | PIPELINE_LABEL, "restricted"),
        (LABEL | PIPELINE_LABEL, "baseline"),
    ],
)
def test_the_policy_injects_the_same_sidecar(cluster, reference, labels, namespace):
    assert_has_the_sidecar(cluster.admit(pod(labels), namespace), reference)


def test_the_policy_keeps_what_a_pipelines_pod_has(cluster, reference):
    variables = [{"name": "B", "value": "1"}, SOCKET, {"name": "A", "value": "$(B)"}]
    mount = {"name": "data", "mountPath": "/data"}
    toleration = {"key": "spot", "operator": "Exists"}
    main = container("main", command=["a"], args=["b"], env=variables, volumeMounts=[mount])
    before = pod(
        LABEL,
        initContainers=[container("init"), container("kfp-launcher")],
        containers=[container("wait"), main],
        volumes=[{"name": "data", "emptyDir": {}}],
        tolerations=[toleration],
    )
    after = cluster.admit(before, "restricted")
    assert_has_the_sidecar(after, reference)
    assert init_names(after) == ["init", "kfp-launcher", "gpud"]
    wait, main = after["spec"]["containers"]
    assert (wait["name"], main["command"], main["args"]) == ("wait", ["a"], ["b"])
    assert main["env"] == variables
    assert mount in main["volumeMounts"]
    assert toleration in after["spec"]["tolerations"]


@pytest.mark.parametrize(
    ("labels", "image", "namespace"),
    [
        ({}, "step", "restricted"),
        ({"gpud-sidecar": "false"}, "step", "restricted"),
        (PIPELINE_LABEL, "kfp-driver", "restricted"),
        (PIPELINE_LABEL, "tep", "restricted"),
        (PIPELINE_LABEL, "step", "baseline"),  # It has no list of images.
    ],
)
def test_the_policy_leaves_other_pods_alone(cluster, labels, image, namespace):
    admitted = cluster.admit(pod(labels, containers=[container(image)]), namespace)
    assert init_names(admitted) == []
    assert "volumes" not in admitted["spec"]


def test_the_policy_adds_no_second_sidecar(cluster, reference):
    labelled = manifest("sidecar-pod")
    labelled["metadata"]["labels"] = LABEL
    assert cluster.admit(labelled, "restricted")["spec"] == reference


@pytest.mark.parametrize("name", ["daemonset", "daemonset-client"])
def test_the_host_path_needs_the_privileged_level(cluster, name):
    assert "hostPath" in cluster.refusal(manifest(name), "baseline")


@pytest.mark.quick
def test_the_manifests_name_this_version_and_no_registry():
    text = "".join(path.read_text() for path in FOLDER.glob("*.yaml"))
    images = set(re.findall(r'^\s+image: "?([^",\s]+)', text, re.M))
    assert images == {f"gpud:{gpud.__version__}", f"gpud-step:{gpud.__version__}"}


@pytest.mark.quick
@pytest.mark.parametrize("name", ["sidecar-pod", "daemonset-client"])
def test_the_sample_step_runs_on_the_gpu_or_fails(start_daemon, simgpu, name):
    (step,) = manifest(name)["spec"]["containers"]
    variables = {each["name"]: each["value"] for each in step["env"]}

    def run_beside(daemon):
        here = {"GPUD_SOCKET": daemon.socket, "PYTHONPATH": BUILD / "python"}
        result = run_program(sys.executable, *step["command"][1:], **(variables | here))
        daemon.stop()
        return result

    with_gpu = run_beside(start_daemon(simgpu))
    assert "simulated" in with_gpu.stdout, with_gpu.stderr
    without = run_beside(start_daemon())
    assert without.returncode == 1
    assert "UnavailableError" in without.stderr
