"""gpud.kubeflow and the example pipeline, with real Kubeflow Pipelines SDKs."""

import json
import sys
import textwrap

import pytest
import yaml
from deploy.tools import CACHE, LONG, attempt, output_of
from support.programs import BUILD, ROOT

SOCKET = {"name": "GPUD_SOCKET", "value": "/run/gpud/gpud.sock"}
WAIT = {"name": "GPUD_WAIT", "value": "120"}
TOLERATION = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
POD_DEFAULT = yaml.safe_load((ROOT / "kubeflow/pod-default.yaml").read_text())["spec"]

PIPELINE = """
import sys
from gpud import kubeflow
from kfp import __version__, compiler, dsl

if __version__.startswith("1."):
    def step():
        return dsl.ContainerOp(name="step", image="step:1", command=["true"])
else:
    @dsl.container_component
    def step():
        return dsl.ContainerSpec(image="step:1", command=["true"])

@dsl.pipeline(name="test")
def pipeline(parameter: str = ""):
    task = step()
{body}

compiler.Compiler().compile(pipeline, sys.argv[1])
"""


class Sdk:
    """A virtual environment for one list under requirements/, since the SDKs exclude each other."""

    def __init__(self, name, folder):
        self.folder = folder
        self.bin = CACHE / name / "bin"
        wanted, record = ROOT / f"requirements/{name}.txt", self.bin.with_name("installed.txt")
        if not record.exists() or record.read_text() != wanted.read_text():
            output_of(sys.executable, "-m", "venv", "--clear", "--without-pip", self.bin.parent)
            pip = [sys.executable, "-m", "pip", "--python", self.bin / "python"]
            output_of(*pip, "install", "--quiet", "--no-compile", "-r", wanted, timeout=LONG)
            record.write_text(wanted.read_text())

    def run(self, *command, **variables):
        here = {"PATH": f"{self.bin}:/usr/bin:/bin", "PYTHONPATH": BUILD / "python"}
        return attempt(*command, cwd=self.folder, TMPDIR=self.folder, **here, **variables)

    def compile(self, script, *arguments):
        result = self.run("python", script, "out.yaml", *arguments)
        assert result.returncode == 0, result.stderr
        return list(yaml.safe_load_all((self.folder / "out.yaml").read_text()))

    def script(self, body):
        path = self.folder / "test_pipeline.py"
        path.write_text(PIPELINE.format(body=textwrap.indent(body, "    ")))
        return path

    def error(self, body):
        result = self.run("python", self.script(body), "out.yaml")
        assert result.returncode == 1
        return result.stderr.splitlines()[-1]


@pytest.fixture(scope="module")
def kfp(tmp_path_factory):
    return Sdk("kfp", tmp_path_factory.mktemp("kfp"))


@pytest.fixture
def kfp_2_17(tmp_path):
    return Sdk("kfp-2.17", tmp_path)


@pytest.fixture
def kfp_1_8(tmp_path):
    return Sdk("kfp-1.8", tmp_path)


def executors(documents):
    """Each step's container and its Kubernetes settings."""
    pipeline, platform = documents
    settings = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    return {
        name.removeprefix("exec-"): (executor["container"], settings.get(name))
        for name, executor in pipeline["deploymentSpec"]["executors"].items()
    }


def compile_example(sdk, *flags):
    return executors(sdk.compile(ROOT / "kubeflow/pipeline.py", "--step-image=step:1", *flags))


@pytest.fixture(scope="module")
def example(kfp):
    return compile_example(kfp, "--gpud-image=gpud:1")


@pytest.mark.quick
def test_the_example_gives_one_step_a_native_sidecar_with_the_gpu(example):
    container, settings = example["measure-discs"]
    mount = {"volumeName": "gpud-socket", "mountPath": "/run/gpud"}
    sidecar = {
        "name": "gpud",
        "image": "gpud:1",
        "restartPolicy": "Always",
        "resources": {"limits": {"nvidia.com/gpu": "1"}},
        "volumeMounts": [mount],
    }
    assert settings == {
        "initContainers": [sidecar],
        "emptyDirMounts": [mount],
        "tolerations": [TOLERATION],
    }
    assert (container["image"], container["env"]) == ("step:1", [SOCKET, WAIT])
    assert "resources" not in container
    assert example["draw-discs"][1] is None


@pytest.mark.parametrize("sdk", ["kfp", "kfp_2_17"])
def test_the_example_can_ask_for_the_sidecar_by_label(request, sdk):
    container, settings = compile_example(request.getfixturevalue(sdk))["measure-discs"]
    assert settings == {"podMetadata": {"labels": POD_DEFAULT["selector"]["matchLabels"]}}
    assert container["env"] == POD_DEFAULT["env"]  # The webhook refuses a pod where they differ.


def run_step(kfp, container, inputs, output, **variables):
    """Runs a compiled step's own command, as KFP's launcher would."""
    name, kind = output
    artifact = {"name": name, "uri": str(kfp.folder / name), "type": {"schemaTitle": kind}}
    outputs = {
        "artifacts": {name: {"artifacts": [artifact]}},
        "outputFile": str(kfp.folder / "output.json"),
    }
    given = json.dumps({"inputs": inputs, "outputs": outputs})
    arguments = [given if each == "{{$}}" else each for each in container["args"]]
    own = {each["name"]: each["value"] for each in container.get("env", [])}
    return kfp.run(*container["command"], *arguments, **(own | variables))


@pytest.fixture(scope="module")
def measure(kfp, example):
    inputs = {"parameterValues": {"count": 3, "size": 64}}
    drawn = run_step(kfp, example["draw-discs"][0], inputs, ("masks", "system.Dataset"))
    assert drawn.returncode == 0, drawn.stderr
    masks = {
        "name": "masks",
        "uri": str(kfp.folder / "masks"),
        "type": {"schemaTitle": "system.Dataset"},
    }
    inputs = {"artifacts": {"masks": {"artifacts": [masks]}}}
    step = example["measure-discs"][0]
    return lambda **variables: run_step(
        kfp, step, inputs, ("metrics", "system.Metrics"), **variables
    )


@pytest.mark.quick
def test_the_examples_step_runs_on_the_gpu(kfp, measure, gpu_daemon):
    result = measure(GPUD_SOCKET=gpu_daemon.socket)
    assert result.returncode == 0, result.stderr
    assert "device='gpu'" in result.stdout
    assert gpu_daemon.simgpu_counters()["launches"] > 1
    output = json.loads((kfp.folder / "output.json").read_text())
    (metrics,) = output["artifacts"]["metrics"]["artifacts"]
    assert metrics["metadata"] == {"smallest_radius": 8, "largest_radius": 16}


@pytest.mark.quick
def test_the_examples_step_fails_and_says_why_without_a_gpu(measure, cpu_daemon):
    result = measure(GPUD_SOCKET=cpu_daemon.socket)
    assert result.returncode == 1
    error = result.stderr.splitlines()[-1]
    assert "UnavailableError" in error and "no-driver.so" in error


def test_the_examples_step_fails_and_says_why_without_a_sidecar(measure, socket_path):
    result = measure(GPUD_SOCKET=socket_path, GPUD_WAIT=0)
    assert result.returncode == 1
    assert "UnavailableError" in result.stderr
    assert str(socket_path) in result.stderr


def test_settings_reach_the_sidecar_and_the_tasks_own_are_kept(kfp):
    body = (
        'task.set_env_variable("GPUD_WAIT", "5")\n'
        'options = dict(resource="nvidia.com/mig-1g.5gb", env={"GPUD_THREADS": "2"})\n'
        'assert kubeflow.add_sidecar(task, "gpud:1", **options) is task'
    )
    container, settings = executors(kfp.compile(kfp.script(body)))["step"]
    (sidecar,) = settings["initContainers"]
    assert sidecar["resources"] == {"limits": {"nvidia.com/mig-1g.5gb": "1"}}
    assert sidecar["env"] == [{"name": "GPUD_THREADS", "value": "2"}]
    assert container["env"] == [{"name": "GPUD_WAIT", "value": "5"}, SOCKET]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ('step, "gpud:1"', "TypeError: task is a ContainerComponent"),
        ('task, " "', "ValueError: image is ' '"),
        ("task, parameter", "must be a string when the pipeline is compiled"),
        ('task, "gpud:1", env={"GPUD_THREADS": 2}', "TypeError: env['GPUD_THREADS'] is 2"),
        ('task, "gpud:1", env={"GPUD_SOCKET": "/a"}', "ValueError: env sets GPUD_SOCKET"),
        ('kubeflow.add_sidecar(task, "gpud:1"), "gpud:1"', "already added"),
    ],
)
def test_a_mistake_is_named(kfp, arguments, message):
    assert message in kfp.error(f"kubeflow.add_sidecar({arguments})")


def test_an_sdk_without_init_containers_is_pointed_to_the_label(kfp_2_17):
    assert "add_sidecar_label()" in kfp_2_17.error('kubeflow.add_sidecar(task, "gpud:1")')


def v1_template(sdk, body):
    (workflow,) = sdk.compile(sdk.script(body))
    return next(each for each in workflow["spec"]["templates"] if each["name"] == "step")


def test_kfp_1_gets_an_argo_sidecar(kfp_1_8):
    body = 'kubeflow.add_sidecar(task, "gpud:1", env={"GPUD_THREADS": "2"})'
    template = v1_template(kfp_1_8, body)
    mounts = POD_DEFAULT["volumeMounts"]
    assert template["sidecars"] == [
        {
            "name": "gpud",
            "image": "gpud:1",
            "command": ["/usr/bin/gpud"],
            "env": [{"name": "GPUD_THREADS", "value": "2"}],
            "resources": {"limits": {"nvidia.com/gpu": "1"}},
            "volumeMounts": mounts,
        }
    ]
    assert template["container"]["env"] == [SOCKET, WAIT]
    assert template["container"]["volumeMounts"] == mounts
    assert template["volumes"] == [{"name": "gpud-socket", "emptyDir": {}}]
    assert template["tolerations"] == [TOLERATION]
    stop = template["metadata"]["annotations"]["workflows.argoproj.io/kill-cmd-gpud"]
    assert json.loads(stop) == ["gpudctl", "stop"]
    assert "already added" in kfp_1_8.error(f"{body}\n{body}")


def test_kfp_1_gets_the_label(kfp_1_8):
    template = v1_template(kfp_1_8, "kubeflow.add_sidecar_label(kubeflow.add_sidecar_label(task))")
    assert template["metadata"]["labels"].items() >= POD_DEFAULT["selector"]["matchLabels"].items()
    assert template["container"]["env"] == [SOCKET]


@pytest.mark.quick
def test_importing_gpud_does_not_import_kfp(kfp):
    code = "import sys, gpud.kubeflow; print('kfp' in sys.modules)"
    assert kfp.run("python", "-c", code).stdout == "False\n"


def test_a_missing_kubernetes_extension_is_named(kfp):
    body = 'sys.modules["kfp.kubernetes"] = None\nkubeflow.add_sidecar_label(task)'
    assert "pip install 'kfp[kubernetes]'" in kfp.error(body)
