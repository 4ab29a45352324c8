"""Gives a Kubeflow Pipelines task a gpud sidecar, which holds the GPU for the task's own container.

Call one of these inside a pipeline's function. Each takes a task of KFP 2 or an op of KFP 1.8.
"""

import collections.abc as _abc
import importlib as _importlib
import typing as _typing

__all__ = ["add_sidecar", "add_sidecar_label"]

_Task = _typing.TypeVar("_Task")

_NAME = "gpud"
_LABEL = ("gpud-sidecar", "true")
_VOLUME = "gpud-socket"
_FOLDER = "/run/gpud"
_SOCKET = f"{_FOLDER}/gpud.sock"
_TOLERATION = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
# KFP gives a sidecar no probe, so the step may start while gpud's image is still being pulled.
_WAIT_SECONDS = "120"


def add_sidecar(
    task: _Task,
    image: str,
    *,
    resource: str = "nvidia.com/gpu",
    env: _abc.Mapping[str, str] | None = None,
) -> _Task:
    """Puts gpud's `image` in the task's pod, and returns the task.

    The sidecar gets one of `resource`, and `env` as its settings. With KFP 2, the SDK and the
    backend must both be 2.18 or later; add_sidecar_label() serves the earlier ones.
    """
    is_v1 = _is_v1(task)
    settings = dict(env or {})
    _check_text("image", image)
    _check_text("resource", resource)
    for name, value in settings.items():
        _check_text("a name in env", name)
        _check_text(f"env[{name!r}]", value)
    if "GPUD_SOCKET" in settings:
        raise ValueError(f"env sets GPUD_SOCKET, but the task will look for gpud at {_SOCKET}")

    (_add_v1_sidecar if is_v1 else _add_v2_sidecar)(task, image, resource, settings)
    _set_variable(task, "GPUD_SOCKET", _SOCKET)
    _set_variable(task, "GPUD_WAIT", _WAIT_SECONDS)
    return task


def add_sidecar_label(task: _Task) -> _Task:
    """Labels the task's pod for gpud's PodDefault or admission policy, and returns the task.

    Where neither is installed the pod gets no sidecar, and the task's calls warn or fail.
    """
    if _is_v1(task):
        _typing.cast(_typing.Any, task).add_pod_label(*_LABEL)
    else:
        _kfp_kubernetes().add_pod_label(task, *_LABEL)
    _set_variable(task, "GPUD_SOCKET", _SOCKET)
    return task


def _is_v1(task: object) -> bool:
    if hasattr(task, "add_sidecar"):
        return True
    if hasattr(task, "platform_config"):
        return False
    raise TypeError(
        f"task is a {type(task).__name__}; it must be what calling a component in a pipeline gives"
    )


def _check_text(what: str, value: object) -> None:
    if not isinstance(value, str):
        raise TypeError(f"{what} is {value!r}; it must be a string when the pipeline is compiled")
    if not value.strip():
        raise ValueError(f"{what} is {value!r}; it must not be empty")


def _kfp_kubernetes() -> _typing.Any:
    try:
        return _importlib.import_module("kfp.kubernetes")
    except ImportError as error:
        raise ImportError("gpud.kubeflow needs: pip install 'kfp[kubernetes]'") from error


def _set_variable(task: _typing.Any, name: str, value: str) -> None:
    """Leaves alone a value that the pipeline has set."""
    if not _is_v1(task):
        if task.container_spec is None or name not in (task.container_spec.env or {}):
            task.set_env_variable(name, value)
    elif all(variable.name != name for variable in task.container.env or []):
        models = _importlib.import_module("kubernetes.client")
        task.container.add_env_variable(models.V1EnvVar(name=name, value=value))


def _add_v2_sidecar(task: _typing.Any, image: str, resource: str, env: dict[str, str]) -> None:
    kubernetes = _kfp_kubernetes()
    if not hasattr(kubernetes, "add_init_container"):
        raise RuntimeError(
            "this kfp-kubernetes cannot add a sidecar; use 2.18 or later with a backend to match, "
            "or gpud.kubeflow.add_sidecar_label() with gpud's PodDefault or admission policy"
        )
    kubernetes.add_init_container(
        task,
        _NAME,
        image,
        restart_policy="Always",
        env=env,
        volume_mounts={_VOLUME: _FOLDER},
        resource_limits={resource: "1"},
    )
    kubernetes.empty_dir_mount(task, _VOLUME, _FOLDER)
    kubernetes.add_toleration(task, **_TOLERATION)


def _add_v1_sidecar(op: _typing.Any, image: str, resource: str, env: dict[str, str]) -> None:
    if any(sidecar.name == _NAME for sidecar in op.sidecars):
        raise ValueError(f'a sidecar named "{_NAME}" was already added to this task')
    dsl = _importlib.import_module("kfp.dsl")
    models = _importlib.import_module("kubernetes.client")
    mount = models.V1VolumeMount(name=_VOLUME, mount_path=_FOLDER)

    # Without a command, Argo would have to ask the registry for the image's.
    sidecar = dsl.Sidecar(_NAME, image, command=["/usr/bin/gpud"])
    sidecar.add_resource_limit(resource, "1").add_volume_mount(mount)
    for name, value in env.items():
        sidecar.add_env_variable(models.V1EnvVar(name=name, value=value))
    op.add_sidecar(sidecar)
    op.add_volume(models.V1Volume(name=_VOLUME, empty_dir=models.V1EmptyDirVolumeSource()))
    op.container.add_volume_mount(mount)
    op.add_toleration(models.V1Toleration(**_TOLERATION))
    # Some versions of Argo would end the sidecar with /bin/sh, which the image lacks.
    op.add_pod_annotation(f"workflows.argoproj.io/kill-cmd-{_NAME}", '["gpudctl", "stop"]')
