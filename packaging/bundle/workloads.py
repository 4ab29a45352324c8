"""The requests that peers are compared on. Unless quick, each is well over a GPU's L2 cache."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]
REACH = 4  # Of the correlation, in pixels each way.


@dataclass
class Workload:
    inputs: list[Array]
    attrs: dict[str, Any] = field(default_factory=dict)
    limit: float = 1e-5  # Of the difference between two right results.


@dataclass
class Call:
    """A peer's equivalent of an operator, with its inputs on the device."""

    name: str
    run: Callable[[], Any]
    convert: Callable[..., Any] = lambda *results: results  # To gpud's layout, on the host.


class Peer(Protocol):
    title: str
    has_gpu: bool
    equivalents: dict[str, Callable[[Workload], Call]]

    def upload(self, array: Array) -> Any: ...
    def download(self, array: Any) -> Array: ...
    def copy(self, target: Any, source: Any) -> None: ...
    def event(self) -> Any: ...
    def milliseconds(self, start: Any, end: Any) -> float: ...


def noise(rng: Generator, *shape: int) -> Array:
    return rng.standard_normal(shape, np.float32)


def gelu(rng: Generator, quick: bool, count: int = 1) -> Workload:
    shape = (4, 250) if quick else (8192, 4096)
    return Workload([noise(rng, *shape) for _ in range(count)], {"approximate": True})


def colour(rng: Generator, quick: bool) -> Workload:
    attrs = {"delta_hue": 0.4, "scale_saturation": 1.2, "scale_value": 0.9}
    return Workload([noise(rng, *((2, 9, 11) if quick else (6, 1080, 1920)), 3)], attrs)


def colour_matrix(delta_hue: float, scale_saturation: float, scale_value: float) -> Array:
    """What a row of pixels is multiplied by."""
    to_yiq = [[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]]
    to_rgb = [[1, 0.95617069, 0.62143257], [1, -0.2726886, -0.64681324], [1, -1.103744, 1.70062309]]
    turn = scale_saturation * np.exp(1j * delta_hue)
    in_yiq = np.array([[1, 0, 0], [0, turn.real, -turn.imag], [0, turn.imag, turn.real]])
    return np.ascontiguousarray(scale_value * (to_rgb @ in_yiq @ to_yiq).T, np.float32)


def rotation(rng: Generator, quick: bool) -> Workload:
    """By 12 degrees about the centre. The limit allows for coordinates in float32."""
    count, side = (2, 12) if quick else (224, 224)
    cos, sin, centre = np.cos(np.radians(12)), np.sin(np.radians(12)), side / 2
    transform = [cos, -sin, centre * (1 - cos + sin), sin, cos, centre * (1 - sin - cos), 0, 0]
    inputs = [noise(rng, count, side, side, 3), np.array(transform, np.float32)]
    return Workload(inputs, {"interpolation": "bilinear"}, 2e-4)


def flow(rng: Generator, quick: bool, is_grad: bool = False) -> Workload:
    """The points keep clear of whole numbers, where the slope jumps."""
    count, height, width, channels = (2, 6, 7, 8) if quick else (48, 128, 160, 32)
    y, x = np.mgrid[:height, :width]
    moved = np.stack([x + 4 * np.sin(y / 10), y + 4 * np.cos(x / 10)], -1)
    warp = np.floor(moved) + rng.uniform(0.01, 0.99, (count, height, width, 2))
    data, grads = (
        [noise(rng, count, height, width, channels) for _ in range(n)] for n in (1, is_grad)
    )
    return Workload([*data, warp.astype(np.float32), *grads], limit=2e-4)


def bags(rng: Generator, quick: bool, is_grad: bool = False) -> Workload:
    count, length, width = (5, 4, 8) if quick else (32768, 32, 64)
    indices = rng.integers(0, count * length, (count, length))
    inputs = [indices, noise(rng, count * length, width), noise(rng, count, length)]
    return Workload(inputs + [noise(rng, count, width)] * is_grad, {"combiner": "sum"})


def features(rng: Generator, quick: bool, is_grad: bool = False) -> Workload:
    """The third level of PWC-Net's pyramid."""
    *pixels, channels = (1, 5, 6, 4) if quick else (96, 48, 56, 64)
    depths = [channels, channels] + [(2 * REACH + 1) ** 2] * is_grad
    attrs = {"kernel_size": 1, "stride_1": 1, "stride_2": 1, "max_displacement": REACH}
    return Workload([noise(rng, *pixels, depth) for depth in depths], attrs | {"pad": REACH})


def signals(rng: Generator, quick: bool) -> Workload:
    count, length = (3, 64) if quick else (16384, 1024)
    return Workload([noise(rng, count, 2 * length).view(np.complex64)])


def blocks(rng: Generator, quick: bool) -> Workload:
    """Squares, of which half are 1."""
    count, side = (8, 3) if quick else (512, 16)
    squares = rng.integers(0, 2, (count, count), np.uint8)
    return Workload([squares.repeat(side, 0).repeat(side, 1)], limit=0)


def distances(rng: Generator, quick: bool) -> Workload:
    return Workload(blocks(rng, quick).inputs)


WORKLOADS: dict[str, Callable[[Generator, bool], Workload]] = {
    "gelu": gelu,
    "gelu_grad": partial(gelu, count=2),
    "adjust_hsv_in_yiq": colour,
    "projective_transform": rotation,
    "resampler": flow,
    "resampler_grad": partial(flow, is_grad=True),
    "embedding_bag": bags,
    "embedding_bag_grad": partial(bags, is_grad=True),
    "correlation_cost": features,
    "correlation_cost_grad": partial(features, is_grad=True),
    "fft": signals,
    "connected_components": blocks,
    "euclidean_distance_transform": distances,
}
