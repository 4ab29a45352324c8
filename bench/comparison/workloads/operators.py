"""The operators of TensorFlow Addons, and then the NUFFTs, at sizes that their users have."""

from functools import partial
from typing import Any

import numpy as np

from ..case import (
    Array,
    Call,
    Case,
    Peer,
    Workloads,
    gpud_feature,
    max_abs,
    max_rel,
    rel_l2,
    unequal,
)
from ..source import Source, channels_first, channels_last
from . import nufft


def gelu(s: Source, mode: str, grad: bool = False) -> Case:
    shape = s.sizes(8, 128, 3072)
    inputs = [1.5 * s.normal(*shape) for _ in range(1 + grad)]

    def prepare(torch: Any) -> Call:
        op = torch.ops.aten.gelu_backward if grad else torch.nn.functional.gelu
        return partial(op, *map(torch.from_numpy, inputs), approximate=mode)

    return Case(
        "gelu_grad" if grad else "gelu",
        inputs,
        {"approximate": mode == "tanh"},
        max_rel,
        2e-5,
        [Peer("torch", "torch", prepare)],
    )


def projective(
    s: Source,
    shape: tuple[int, int, int],
    dtype: type[np.generic],
    interpolation: str,
    tilt: float = 0.03,
) -> Case:
    n, h, w = s.sizes(*shape)
    images, centre = s.photos((n, h, w), dtype), np.array([w, h]) / 2
    matrices = np.tile(np.eye(3, dtype=np.float32), (n, 1, 1))
    for m in matrices:  # A rotation of 10 to 15 degrees about the centre, with a slight tilt.
        a = s.rng.choice([-1, 1]) * np.radians(s.rng.uniform(10, 15))
        m[:2, :2] = [[np.cos(a), -np.sin(a)], [np.sin(a), np.cos(a)]]
        m[:2, 2], m[2, :2] = centre - m[:2, :2] @ centre, s.rng.uniform(-tilt, tilt, 2) / centre

    def warp(cv2: Any) -> Array:
        flags = cv2.WARP_INVERSE_MAP | (
            cv2.INTER_LINEAR if interpolation == "bilinear" else cv2.INTER_NEAREST
        )
        out = np.empty_like(images)
        for image, m, dst in zip(images, matrices, out, strict=True):
            (cv2.warpPerspective if tilt else cv2.warpAffine)(
                image, m if tilt else m[:2], (w, h), dst, flags
            )
        return out

    # OpenCV 4 snaps to 1/32 pixel, which costs up to 1/32 of full scale, and it rounds where gpud
    # truncates. With nearest, only coordinates within a rounding error of a tie may differ.
    measure, limit = (
        (unequal, 1e-3)
        if interpolation == "nearest"
        else (max_abs, 9 if dtype is np.uint8 else 0.032)
    )
    return Case(
        "projective_transform",
        [images, matrices.reshape(n, 9)[:, :8].copy()],
        {"interpolation": interpolation},
        measure,
        limit,
        [Peer("opencv", "cv2", lambda m: partial(warp, m))],
    )


def rotate(s: Source) -> Case:
    """One small image, from its angle: both sides also build their matrix in every call."""
    image = s.photos((1, *s.sizes(224, 224)), np.uint8)[0]
    (h, w), degrees = image.shape[:2], s.rng.uniform(10, 15)

    def turn(cv2: Any) -> Any:
        matrix = cv2.getRotationMatrix2D(((w - 1) / 2, (h - 1) / 2), degrees, 1)
        return cv2.warpAffine(image, matrix, (w, h))

    return Case(
        "projective_transform",
        [image],
        {},
        max_abs,
        9,
        [Peer("opencv", "cv2", lambda m: partial(turn, m))],
        own=lambda: partial(gpud_feature("image.rotate"), image, np.radians(degrees), "bilinear"),
    )


def distance(s: Source, density: float | None) -> Case:
    image = s.mask(s.sizes(1024, 1024), density=density)
    return Case(
        "euclidean_distance_transform",
        [image],
        {},
        max_rel,
        1e-6,
        [
            Peer(
                "scipy",
                "scipy.ndimage",
                lambda m: partial(m.distance_transform_edt, image),
                np.float32,
            ),
            Peer("edt", "edt", lambda m: partial(m.edt, image.view(bool), parallel=s.threads)),
            Peer(
                "opencv",
                "cv2",
                lambda m: partial(m.distanceTransform, image, m.DIST_L2, m.DIST_MASK_PRECISE),
            ),
        ],
    )


def components(s: Source, density: float | None) -> Case:
    image = s.mask(s.sizes(1080, 1920), density=density)

    def renumber(labels: Array) -> Array:
        """The same partition, numbered in order of each component's first pixel."""
        _, starts, inverse = np.unique(np.append(0, labels), return_index=True, return_inverse=True)
        return starts.argsort().argsort().astype(np.int32)[inverse[1:]].reshape(labels.shape)

    return Case(
        "connected_components",
        [image],
        {},
        unequal,
        0,
        [
            Peer("scipy", "scipy.ndimage", lambda m: lambda: m.label(image)[0], renumber),
            Peer(
                "cc3d",
                "cc3d",
                lambda m: partial(m.connected_components, image.view(bool), connectivity=4),
                renumber,
            ),
            Peer(
                "opencv",
                "cv2",
                lambda m: lambda: m.connectedComponents(image, connectivity=4)[1],
                renumber,
            ),
        ],
    )


def hsv(s: Source, shape: tuple[int, int], dtype: type[np.generic]) -> Case:
    image, hue, saturation, value = s.photos((1, *s.sizes(*shape)), dtype=dtype)[0], 0.4, 1.2, 0.9
    to_yiq = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
    to_rgb = np.array(
        [[1, 0.95617069, 0.62143257], [1, -0.2726886, -0.64681324], [1, -1.103744, 1.70062309]]
    )
    re, im = saturation * np.cos(hue), saturation * np.sin(hue)
    matrix = value * to_rgb @ np.array([[1, 0, 0], [0, re, -im], [0, im, re]]) @ to_yiq
    if dtype is np.uint8:  # The offset turns OpenCV's rounding into truncation.
        matrix = np.column_stack([matrix * 255.5 / 255, [-0.5] * 3])
    attrs = {"delta_hue": hue, "scale_saturation": saturation, "scale_value": value}
    return Case(
        "adjust_hsv_in_yiq",
        [image],
        attrs,
        max_abs,
        1 if dtype is np.uint8 else 1e-5,
        [Peer("opencv", "cv2", lambda m: partial(m.transform, image, matrix))],
    )


def correlation(s: Source, grad: bool) -> Case:
    """PWC-Net's third pyramid level, with k by k displacements of up to d."""
    (n, h, w, c), d, k = s.sizes(4, 48, 56, 64), 4, 9
    inputs = [s.normal(n, h, w, c), s.normal(n, h, w, c)] + (
        [s.normal(n, h, w, k * k)] if grad else []
    )

    def unfold(torch: Any, a: Any, b: Any) -> Any:
        b, out = (
            torch.nn.functional.pad(b, [d] * 4).unfold(2, h, 1).unfold(3, w, 1),
            a.new_zeros(n, k, k, h, w),
        )
        for i, j in np.ndindex(n, c):
            out[i].addcmul_(a[i, j], b[i, j], value=1 / c)
        return out.flatten(1, 2)

    def shifts(torch: Any, a: Any, b: Any, g: Any) -> Any:
        b, g = torch.nn.functional.pad(b, [d] * 4), g / c
        grad_a, grad_b = torch.zeros_like(a), torch.zeros_like(b)
        for y, x in np.ndindex(k, k):
            grad_a.addcmul_(g[:, y * k + x, None], b[..., y : y + h, x : x + w])
            grad_b[..., y : y + h, x : x + w].addcmul_(g[:, y * k + x, None], a)
        return grad_a, grad_b[..., d:-d, d:-d]

    f, convert = (
        (shifts, lambda pair: tuple(map(channels_last, pair))) if grad else (unfold, channels_last)
    )
    attrs = {"kernel_size": 1, "max_displacement": d, "stride_1": 1, "stride_2": 1, "pad": d}
    return Case(
        "correlation_cost_grad" if grad else "correlation_cost",
        inputs,
        attrs,
        max_rel,
        1e-5,
        [
            Peer(
                f"torch {f.__name__}",
                "torch",
                lambda m: partial(f, m, *(channels_first(m, x) for x in inputs)),
                convert,
            )
        ],
    )


def resampler(s: Source, grad: bool) -> Case:
    n, h, w, c = s.sizes(4, 128, 160, 32)
    flow = np.stack(np.meshgrid(np.arange(w), np.arange(h)), -1) + 4 * channels_last(
        s.smooth(n, 2, h, w, scale=10)
    )
    # The slope jumps at integers, and torch's rescaling could move a point across one.
    # So the points keep clear of them.
    warp = np.ascontiguousarray(np.floor(flow) + (flow % 1).clip(0.001, 0.999), np.float32)
    data, g, scale = (
        s.normal(n, h, w, c),
        s.normal(n, h, w, c),
        2 / np.array([w - 1, h - 1], np.float32),
    )

    def prepare(torch: Any) -> Call:
        x, grid = channels_first(torch, data), torch.from_numpy(warp * scale - 1)
        if grad:
            return partial(
                torch.ops.aten.grid_sampler_2d_backward,
                channels_first(torch, g),
                x,
                grid,
                0,
                0,
                True,
                [True, True],
            )
        return partial(torch.nn.functional.grid_sample, x, grid, align_corners=True)

    peer = Peer(
        "torch",
        "torch",
        prepare,
        (lambda pair: (channels_last(pair[0]), pair[1].numpy() * scale)) if grad else channels_last,
    )
    return Case(
        "resampler_grad" if grad else "resampler",
        [data, warp, g][: 2 + grad],
        {},
        rel_l2,
        1e-4,
        [peer],
    )


def embedding(s: Source, grad: bool) -> Case:
    rows, dim, bags, length = s.sizes(80_000, 64, 8192, 32)
    # Some rows are used far more often than others.
    indices = s.rng.permutation(rows)[(rows * s.rng.random((bags, length)) ** 3).astype(int)]
    inputs = [indices, s.normal(rows, dim), s.normal(bags, length), s.normal(bags, dim)]

    def prepare(torch: Any) -> Call:
        i, params, weights, g = map(torch.from_numpy, inputs)
        forward = partial(
            torch.nn.functional.embedding_bag, i, params, mode="sum", per_sample_weights=weights
        )
        if not grad:
            return forward
        leaves = params.requires_grad_(), weights.requires_grad_()
        return partial(torch.autograd.grad, forward(), leaves, g, retain_graph=True)

    return Case(
        "embedding_bag_grad" if grad else "embedding_bag",
        inputs[: 3 + grad],
        {"combiner": "sum"},
        rel_l2,
        1e-5,
        [Peer("torch", "torch", prepare)],
    )


def gather_tree(s: Source) -> Case:
    (steps, batch, width), end = s.sizes(256, 256, 8), 2
    ids, parents = (
        s.rng.integers(0, top, (steps, batch, width), np.int32) for top in (1000, width)
    )
    lengths = s.rng.integers(steps // 2, steps + 1, batch, np.int32)

    def walk() -> Array:
        out, base = np.empty_like(ids), width * np.arange(batch)[:, None]
        at = base + np.arange(width)
        for t in reversed(range(steps)):
            live = t < lengths[:, None]
            out[t], at = (
                np.where(live, ids[t].take(at), end),
                np.where(live, base + parents[t].take(at), at),
            )
        out[np.logical_or.accumulate(out == end)] = end
        return out

    return Case(
        "gather_tree",
        [ids, parents, lengths],
        {"end_token": end},
        unequal,
        0,
        [Peer("numpy baseline", "numpy", lambda _: walk)],
    )


def skip_gram(s: Source) -> Case:
    """The window is fixed, because no peer has gpud's random generator."""
    x, k = s.rng.integers(0, 50_000, s.sizes(250_000), np.int32), 5

    def pairs() -> tuple[Array, Array]:
        near = np.lib.stride_tricks.sliding_window_view(np.pad(x, k, constant_values=-1), 2 * k + 1)
        keep, at = (near >= 0) & (np.arange(2 * k + 1) != k), np.arange(x.size)
        return x.repeat(np.minimum(at, k) + np.minimum(at[::-1], k)), near[keep]

    return Case(
        "skip_gram",
        [x],
        {"min_skips": k, "max_skips": k},
        unequal,
        0,
        [Peer("numpy baseline", "numpy", lambda _: pairs)],
    )


WORKLOADS: Workloads = {
    "gelu_tanh_f32": (gelu, "tanh"),
    "gelu_erf_f32": (gelu, "none"),
    "gelu_grad_tanh_f32": (gelu, "tanh", True),
    "projective_bilinear_u8": (projective, (1, 1080, 1920), np.uint8, "bilinear"),
    "projective_bilinear_f32": (projective, (32, 224, 224), np.float32, "bilinear"),
    "projective_nearest_u8": (projective, (1, 1080, 1920), np.uint8, "nearest"),
    "projective_rotate_u8": (projective, (1, 224, 224), np.uint8, "bilinear", 0),
    "projective_rotate_f32": (projective, (1, 224, 224), np.float32, "bilinear", 0),
    "projective_image_rotate_u8": (rotate,),
    "distance_blobs": (distance, None),
    "distance_sparse": (distance, 0.9999),
    "components_blobs": (components, None),
    "components_noise": (components, 0.59),
    "hsv_f32": (hsv, (1080, 1920), np.float32),
    "hsv_u8": (hsv, (2160, 3840), np.uint8),
    "correlation": (correlation, False),
    "correlation_grad": (correlation, True),
    "resampler": (resampler, False),
    "resampler_grad": (resampler, True),
    "embedding_bag": (embedding, False),
    "embedding_bag_grad": (embedding, True),
    **nufft.WORKLOADS,
    "gather_tree": (gather_tree,),
    "skip_gram": (skip_gram,),
}
