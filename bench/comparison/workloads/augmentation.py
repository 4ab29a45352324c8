"""A whole job: making one training patch from a volume and its labels."""

from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..case import Array, Call, Case, Peer, Workloads, gpud_feature, rel_l2, unequal
from ..source import Source
from .fused import gamma, z_score
from .volumes import classes, coordinates, opencv_blur, opencv_zoom, rotation, torch_sample, volume


def augment(
    nd: Any, image: Array, labels: Array, coarse: Array, matrix: Array, offset: Array
) -> tuple[Array, Array]:
    """Bends the image, blurs it, loses resolution, changes its gamma and normalises it."""
    points = coordinates(nd, image.shape, matrix, offset, coarse)
    x = nd.gaussian_filter(nd.map_coordinates(image, points, order=1), 0.9)[::2, ::2, ::2]
    x = nd.zoom(x, np.divide(image.shape, x.shape), order=1, mode="nearest", grid_mode=True)
    return z_score(np, gamma(np, x)), nd.map_coordinates(labels, points, order=0)


def patch(s: Source) -> Case:
    image = volume(s)
    arrays, (matrix, offset) = (
        [image, classes(image), 3 * s.normal(3, 7, 7, 7)],
        rotation(s, image.shape),
    )
    job = partial(augment, matrix=matrix, offset=offset)

    def best(torch: Any) -> Call:
        cv2, interpolate = import_module("cv2"), torch.nn.functional.interpolate

        def run() -> tuple[Array, Array]:
            bend = SimpleNamespace(
                zoom=lambda x, *_, **__: interpolate(
                    torch.from_numpy(x)[None], image.shape, mode="trilinear", align_corners=True
                )[0].numpy()
            )
            points = torch.from_numpy(coordinates(bend, image.shape, matrix, offset, arrays[2]))
            grid = torch.stack(
                [points[i].mul_(2 / (image.shape[i] - 1)).sub_(1) for i in (2, 1, 0)], -1
            )[None]
            x = opencv_blur(cv2, torch_sample(torch, image, grid, "bilinear"), 0.9)[::2, ::2, ::2]
            x = opencv_zoom(cv2, np.ascontiguousarray(x), image.shape)
            return z_score(np, gamma(np, x)), torch_sample(torch, arrays[1], grid, "nearest")

        return run

    def error(got: Array, want: Array) -> float:
        return unequal(got, want) if want.dtype == np.uint8 else rel_l2(got, want)

    return Case(
        "",
        arrays,
        {},
        error,
        1e-4,
        [
            Peer("scipy", "scipy.ndimage", lambda m: partial(job, m, *arrays)),
            Peer("torch+opencv", "torch", best),
        ],
        own=lambda: partial(
            gpud_feature("function")(partial(job, gpud_feature("ndimage"))), *arrays
        ),
    )


WORKLOADS: Workloads = {"job_patch": (patch,)}
