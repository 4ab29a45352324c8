"""The calls that the bundle times. To add one, write a function and a row of WORKLOADS.

A function gets a seeded generator and `quick`, which asks for a size that a simulator can run.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Flag, auto
from functools import partial
from typing import Any

import gpud
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]
MAX_DISPLACEMENT = 4  # Of the correlation, in pixels each way.


@dataclass
class Workload:
    op: str  # The operator, or "function" for a whole job.
    inputs: list[Array]
    attrs: dict[str, Any] = field(default_factory=dict)
    limit: float = 1e-5  # The most that two right results may differ by.
    body: Callable[..., Any] | None = None  # With the op "function", what that wraps.
    caller: str = ""  # The function of the gpud package to call, if not the operator's own.


class Step(Flag):
    """The steps of the bundle that time a workload."""

    PEERS = auto()  # Beside each peer that has its operator. It should be larger than an L2 cache.
    LATENCY = auto()  # This takes about 10 s for each workload.
    CLIENTS = auto()  # Sixteen processes each hold a copy, so it should be small.


def noise(rng: Generator, *shape: int) -> Array:
    return rng.standard_normal(shape, np.float32)


def complex_noise(rng: Generator, *shape: int) -> Array:
    return noise(rng, *shape, 2).view(np.complex64)[..., 0]


def gelu(
    rng: Generator, quick: bool, shape: tuple[int, ...] = (8192, 4096), is_grad: bool = False
) -> Workload:
    shape = tuple(min(length, 30) for length in shape) if quick else shape
    inputs = [noise(rng, *shape) for _ in range(1 + is_grad)]
    return Workload("gelu" + "_grad" * is_grad, inputs, {"approximate": True})


def colour(rng: Generator, quick: bool) -> Workload:
    attrs = {"delta_hue": 0.4, "scale_saturation": 1.2, "scale_value": 0.9}
    images = noise(rng, *((2, 9, 11) if quick else (6, 1080, 1920)), 3)
    return Workload("adjust_hsv_in_yiq", [images], attrs)


def colour_matrix(delta_hue: float, scale_saturation: float, scale_value: float) -> Array:
    """What a row of pixels is multiplied by."""
    to_yiq = [[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]]
    to_rgb = [[1, 0.95617069, 0.62143257], [1, -0.2726886, -0.64681324], [1, -1.103744, 1.70062309]]
    turn = scale_saturation * np.exp(1j * delta_hue)
    in_yiq = np.array([[1, 0, 0], [0, turn.real, -turn.imag], [0, turn.imag, turn.real]])
    return np.ascontiguousarray(scale_value * (to_rgb @ in_yiq @ to_yiq).T, np.float32)


def rotation(rng: Generator, quick: bool, count: int = 224) -> Workload:
    """By 12 degrees about the centre. The limit allows for coordinates in float32."""
    count, side = (min(count, 2), 12) if quick else (count, 224)
    cos, sin, centre = np.cos(np.radians(12)), np.sin(np.radians(12)), side / 2
    transform = [cos, -sin, centre * (1 - cos + sin), sin, cos, centre * (1 - sin - cos), 0, 0]
    inputs = [noise(rng, count, side, side, 3), np.array(transform, np.float32)]
    return Workload("projective_transform", inputs, {"interpolation": "bilinear"}, 2e-4)


def flow(rng: Generator, quick: bool, is_grad: bool = False) -> Workload:
    """The points keep clear of whole numbers, where the slope jumps."""
    count, height, width, channels = (2, 6, 7, 8) if quick else (48, 128, 160, 32)
    y, x = np.mgrid[:height, :width]
    moved = np.stack([x + 4 * np.sin(y / 10), y + 4 * np.cos(x / 10)], -1)
    warp = np.floor(moved) + rng.uniform(0.01, 0.99, (count, height, width, 2))
    data, grads = (
        [noise(rng, count, height, width, channels) for _ in range(n)] for n in (1, is_grad)
    )
    inputs = [*data, warp.astype(np.float32), *grads]
    return Workload("resampler" + "_grad" * is_grad, inputs, limit=2e-4)


def bags(rng: Generator, quick: bool, is_grad: bool = False) -> Workload:
    count, length, width = (5, 4, 8) if quick else (32768, 32, 64)
    indices = rng.integers(0, count * length, (count, length))
    inputs = [indices, noise(rng, count * length, width), noise(rng, count, length)]
    inputs += [noise(rng, count, width)] * is_grad
    return Workload("embedding_bag" + "_grad" * is_grad, inputs, {"combiner": "sum"})


def features(rng: Generator, quick: bool, is_grad: bool = False) -> Workload:
    """The third level of PWC-Net's pyramid."""
    *pixels, channels = (1, 5, 6, 4) if quick else (96, 48, 56, 64)
    depths = [channels, channels] + [(2 * MAX_DISPLACEMENT + 1) ** 2] * is_grad
    attrs = {"kernel_size": 1, "stride_1": 1, "stride_2": 1, "max_displacement": MAX_DISPLACEMENT}
    inputs = [noise(rng, *pixels, depth) for depth in depths]
    return Workload(
        "correlation_cost" + "_grad" * is_grad, inputs, attrs | {"pad": MAX_DISPLACEMENT}
    )


def fft(rng: Generator, quick: bool, shape: tuple[int, ...], small: tuple[int, ...]) -> Workload:
    """Over every axis but the first."""
    signals = complex_noise(rng, *(small if quick else shape))
    return Workload("fft", [signals], {"rank": signals.ndim - 1})


def nufft(rng: Generator, quick: bool, kind: int, rank: int, side: int, coils: int) -> Workload:
    """A radial MRI scan, whose points crowd at the centre. Type 1 is the adjoint of type 2."""
    grid = (16, 20, 18)[:rank] if quick else (side,) * rank
    coils = min(coils, 2) if quick else coils
    spokes = 6 if quick else side * 3 // 2 if rank == 2 else side * side
    directions = rng.standard_normal((spokes, 1, rank))
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    radii = np.linspace(-3.14, 3.14, 2 * grid[0])[:, None]
    points = (radii * directions).reshape(-1, rank).astype(np.float32)
    attrs = {
        "tol": 1e-4,
        "grid_shape": grid,
        "transform_type": f"type_{kind}",
        "fft_direction": "backward" if kind == 1 else "forward",
    }
    source = complex_noise(rng, coils, *([len(points)] if kind == 1 else grid))
    return Workload("nufft", [source, points], attrs, 1e-3)


def reconstruction(rng: Generator, quick: bool, rank: int, side: int, coils: int) -> Workload:
    """Twenty steps of CG-SENSE on such a scan. The damping keeps rounding errors from growing."""
    scan = nufft(rng, quick, 1, rank, side, coils)
    samples, points = scan.inputs
    maps = complex_noise(rng, len(samples), *scan.attrs["grid_shape"]) / (2 * len(samples)) ** 0.5
    weights = np.linalg.norm(points, axis=1) ** (rank - 1)
    attrs = {"tol": 1e-4, "iterations": 2 if quick else 20, "damping": 0.1}
    return Workload("sense_solve", [samples, points, maps, weights / weights.sum()], attrs, 5e-3)


def normal_operator(rng: Generator, quick: bool) -> Workload:
    """What one step of such a solver applies."""
    _, points, maps, weights = reconstruction(rng, quick, rank=2, side=256, coils=12).inputs
    image = complex_noise(rng, *maps.shape[1:])
    return Workload("sense", [image, points, maps, weights], {"mode": "normal", "tol": 1e-4}, 1e-3)


def real_fft(rng: Generator, quick: bool) -> Workload:
    images = noise(rng, *((2, 8, 16) if quick else (128, 512, 512)))
    return Workload("dft", [images], {"axes": (1, 2)}, caller="rfftn")


def shrunk_photos(rng: Generator, quick: bool) -> Workload:
    images = noise(rng, *((2, 18, 24) if quick else (6, 1080, 1920)), 3)
    size = (7, 9) if quick else (224, 224)
    return Workload("resize", [images], {"size": size}, 2e-4, caller="image.resize")


def on_volume(op: str, name: str, **attrs: Any) -> Callable[[Generator, bool], Workload]:
    """For a function of gpud.ndimage. The limit allows for coordinates in float32."""

    def make(rng: Generator, quick: bool) -> Workload:
        volume = noise(rng, *((7, 8, 9) if quick else (256, 256, 256)))
        return Workload(op, [volume], attrs, 2e-4, caller=f"ndimage.{name}")

    return make


def on_mask(op: str, name: str, **attrs: Any) -> Callable[[Generator, bool], Workload]:
    """Likewise, for cubes of which a quarter are set."""

    def make(rng: Generator, quick: bool) -> Workload:
        count, side = (4, 2) if quick else (64, 8)
        mask = np.kron(rng.random((count,) * 3) < 0.25, np.ones((side,) * 3, bool))
        return Workload(op, [mask[: count * side // 2]], attrs, 1e-6, caller=f"ndimage.{name}")

    return make


def blocks(rng: Generator, quick: bool) -> Workload:
    """Squares, of which half are 1."""
    count, side = (8, 3) if quick else (512, 16)
    squares = rng.integers(0, 2, (count, count), np.uint8)
    return Workload("connected_components", [squares.repeat(side, 0).repeat(side, 1)], limit=0)


def distances(rng: Generator, quick: bool) -> Workload:
    return Workload("euclidean_distance_transform", blocks(rng, quick).inputs)


def shrink(rng: Generator, quick: bool) -> Workload:
    """A gradient step and a soft threshold, as in compressed sensing."""
    inputs = [complex_noise(rng, *((2, 9, 11) if quick else (192, 256, 256))) for _ in range(2)]
    program = "x, step: y = x - 0.5 * step; y * maximum(1 - 0.3 / (abs(y) + 1e-9), 0)"
    return Workload("fused", inputs, {"program": program})


def augment(image: Array, labels: Array, coarse: Array) -> tuple[Array, Array]:
    """Bends a volume, blurs it, lowers its resolution, changes its gamma and normalises it."""
    nd = gpud.ndimage
    factors = 1, *np.divide(image.shape, coarse.shape[1:])
    points = nd.zoom(coarse, factors, order=1, mode="nearest")
    x = nd.gaussian_filter(nd.map_coordinates(image, points, order=1), 0.9)[::2, ::2, ::2]
    x = nd.zoom(x, 2, order=1, mode="nearest", grid_mode=True)
    x = ((x - x.min()) / (x.max() - x.min())) ** 1.3
    return (x - x.mean()) / x.std(), nd.map_coordinates(labels, points, order=0)


def patch(rng: Generator, quick: bool) -> Workload:
    """A 3D training patch, as one request. The limit allows for coordinates in float32."""
    side = 10 if quick else 128
    image = noise(rng, side, side, side)
    grid = np.mgrid[:7, :7, :7] / 6
    coarse = (0.15 + 0.6 * grid + 0.1 * np.roll(grid, 1, 0) + 0.01 * noise(rng, 3, 7, 7, 7)) * side
    inputs = [image, (image > 1).astype(np.uint8), coarse.astype(np.float32)]
    return Workload("function", inputs, limit=2e-4, body=augment)


Maker = Callable[[Generator, bool], Workload]
TILT = np.array([[0.98, -0.17, 0.05], [0.17, 0.97, -0.1], [-0.03, 0.11, 0.99]])
CROSS = np.abs(np.mgrid[-1:2, -1:2, -1:2]).sum(0) < 2

WORKLOADS: dict[str, tuple[Maker, Step]] = {
    "gelu_tiny": (partial(gelu, shape=(16,)), Step.LATENCY | Step.CLIENTS),
    "gelu_32_mib": (partial(gelu, shape=(1024, 4096)), Step.CLIENTS),
    "gelu": (gelu, Step.PEERS | Step.LATENCY),
    "gelu_grad": (partial(gelu, is_grad=True), Step.PEERS),
    "adjust_hsv_in_yiq": (colour, Step.PEERS),
    "rotate_one_image": (partial(rotation, count=1), Step.LATENCY | Step.CLIENTS),
    "projective_transform": (rotation, Step.PEERS),
    "resampler": (flow, Step.PEERS),
    "resampler_grad": (partial(flow, is_grad=True), Step.PEERS),
    "embedding_bag": (bags, Step.PEERS),
    "embedding_bag_grad": (partial(bags, is_grad=True), Step.PEERS),
    "correlation_cost": (features, Step.PEERS),
    "correlation_cost_grad": (partial(features, is_grad=True), Step.PEERS),
    "connected_components": (blocks, Step.PEERS),
    "euclidean_distance_transform": (distances, Step.PEERS),
    "fused": (shrink, Step.PEERS),
    "interpolate": (
        on_volume("interpolate", "affine_transform", matrix=TILT, order=1, mode="nearest"),
        Step.PEERS,
    ),
    "spline_filter": (on_volume("spline_filter", "spline_filter", output=np.float32), Step.PEERS),
    "zoom": (on_volume("zoom", "zoom", zoom=1.25, order=1, mode="nearest"), Step.PEERS),
    "separable_filter": (on_volume("separable_filter", "gaussian_filter", sigma=2), Step.PEERS),
    "footprint_filter": (
        on_volume("footprint_filter", "maximum_filter", footprint=CROSS),
        Step.PEERS,
    ),
    "label_regions": (on_mask("label_regions", "label"), Step.PEERS),
    "binary_morphology": (on_mask("binary_morphology", "binary_dilation"), Step.PEERS),
    "distance_transform": (
        on_mask("distance_transform", "distance_transform_edt", sampling=(2.5, 0.8, 0.8)),
        Step.PEERS,
    ),
    "resize": (shrunk_photos, Step.PEERS),
    "patch_3d": (patch, Step.LATENCY | Step.CLIENTS),
    "fft_1024": (partial(fft, shape=(16384, 1024), small=(32, 1024)), Step.PEERS),
    "fft_1000": (partial(fft, shape=(16384, 1000), small=(3, 100)), Step.PEERS),
    "fft_long": (partial(fft, shape=(16, 1 << 20), small=(1, 2048)), Step.PEERS),
    "fft_2d": (partial(fft, shape=(64, 512, 512), small=(2, 8, 16)), Step.PEERS | Step.LATENCY),
    "fft_3d": (partial(fft, shape=(1, 256, 256, 256), small=(1, 4, 8, 6)), Step.PEERS),
    "fft_real_2d": (real_fft, Step.PEERS),
    "nufft_one_slice": (partial(nufft, kind=2, rank=2, side=256, coils=1), Step.CLIENTS),
    "nufft_2d_type_1": (partial(nufft, kind=1, rank=2, side=512, coils=8), Step.PEERS),
    "nufft_2d_type_2": (
        partial(nufft, kind=2, rank=2, side=512, coils=8),
        Step.PEERS | Step.LATENCY,
    ),
    "nufft_3d_type_1": (
        partial(nufft, kind=1, rank=3, side=128, coils=1),
        Step.PEERS | Step.LATENCY,
    ),
    "nufft_3d_type_2": (partial(nufft, kind=2, rank=3, side=128, coils=1), Step.PEERS),
    "sense_normal_2d": (normal_operator, Step.LATENCY),
    "sense_solve_3d": (partial(reconstruction, rank=3, side=64, coils=8), Step.LATENCY),
    "sense_solve_2d": (partial(reconstruction, rank=2, side=256, coils=12), Step.LATENCY),
}


def names_for(step: Step) -> list[str]:
    return [name for name, (_, steps) in WORKLOADS.items() if step in steps]


def make(name: str, quick: bool, seed: int = 1) -> Workload:
    """The name is part of the seed, so that no workload finds the plans of another."""
    return WORKLOADS[name][0](np.random.default_rng([seed, *name.encode()]), quick)


def op_of(name: str) -> str:
    return make(name, quick=True).op
