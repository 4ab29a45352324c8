"""Compiles a pipeline that draws discs, and measures them on a GPU from an image without CUDA."""

import argparse

from gpud import kubeflow
from kfp import compiler, dsl
from kfp.dsl import Dataset, Input, Metrics, Output


def draw_discs(count: int, size: int, masks: Output[Dataset]) -> None:
    import numpy as np

    rows, columns = np.ogrid[:size, :size]
    from_centre = np.hypot(rows - size // 2, columns - size // 2)
    radii = np.linspace(size / 8, size / 4, count)
    discs = from_centre < radii[:, None, None]
    with open(masks.path, "wb") as file:
        np.save(file, discs[..., None].astype(np.uint8))


def measure_discs(masks: Input[Dataset], metrics: Output[Metrics]) -> None:
    import gpud
    import numpy as np

    # With on="gpu", a missing sidecar or GPU fails the step and says why.
    distances = gpud.euclidean_distance_transform(np.load(masks.path), on="gpu")
    print(gpud.last_call())
    radii = distances.max(axis=(1, 2, 3))
    metrics.log_metric("smallest_radius", float(radii.min()))
    metrics.log_metric("largest_radius", float(radii.max()))


def compile_pipeline(path: str, step_image: str, gpud_image: str | None) -> None:
    draw = dsl.component(draw_discs, base_image=step_image, install_kfp_package=False)
    measure = dsl.component(measure_discs, base_image=step_image, install_kfp_package=False)

    def discs(count: int = 64, size: int = 1024) -> None:
        masks = draw(count=count, size=size).outputs["masks"]
        task = measure(masks=masks)  # It sets no accelerator: the GPU is the sidecar's.
        if gpud_image:
            kubeflow.add_sidecar(task, gpud_image)
        else:
            kubeflow.add_sidecar_label(task)

    compiler.Compiler().compile(dsl.pipeline(discs, name="gpud-discs"), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", help="the .yaml file to write")
    parser.add_argument("--step-image", required=True, help="made from step.Containerfile")
    parser.add_argument(
        "--gpud-image",
        help="add the sidecar directly, which needs KFP 2.18 "
        "(default: label the pod for the PodDefault or the admission policy)",
    )
    options = parser.parse_args()
    compile_pipeline(options.output, options.step_image, options.gpud_image)


if __name__ == "__main__":
    main()
