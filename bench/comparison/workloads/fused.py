"""NumPy code that gpud.function fuses. Each expression takes NumPy, or a module like it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..case import Array, Call, Case, Peer, Workloads, gpud_feature, rel_l2
from ..source import Source
from .volumes import volume


def gamma(xp: Any, x: Array) -> Array:
    low, high = x.min(), x.max()
    return ((x - low) / (high - low)) ** 0.8 * (high - low) + low


def z_score(xp: Any, x: Array) -> Array:
    return (x - x.mean()) / x.std()


def combine_coils(xp: Any, maps: Array, images: Array) -> Array:
    return (xp.conj(maps) * images).sum(0)


def shrink(xp: Any, x: Array, step: Array) -> Array:
    y = x - 0.5 * step
    return y * xp.clip(1 - 0.3 / (xp.abs(y) + 1e-9), 0, None)


def to_planes(xp: Any, photos: Array, mean: Array, scale: Array) -> Array:
    return xp.moveaxis((photos - mean) * scale, 3, 1)


def fuse(s: Source, f: Callable[..., Any]) -> Case:
    def complex_normal(*shape: int) -> Array:
        return s.normal(*shape, 2).view(np.complex64)[..., 0]

    if f in (gamma, z_score):
        inputs = [volume(s)]
    elif f is to_planes:
        inputs = [
            s.photos(s.sizes(32, 224, 224), np.uint8),
            np.array([124, 116, 104], np.float32),
            1 / np.array([58, 57, 57], np.float32),
        ]
    else:
        shape = s.sizes(12, 256, 256)
        inputs = [complex_normal(*shape), complex_normal(*shape)]

    def jax(m: Any) -> Call:
        compiled, arrays = m.jit(partial(f, m.numpy)), list(map(m.numpy.asarray, inputs))
        return lambda: compiled(*arrays).block_until_ready()

    return Case(
        "",
        inputs,
        {},
        rel_l2,
        1e-5,
        [
            Peer("numpy", "numpy", lambda m: lambda: m.ascontiguousarray(f(m, *inputs))),
            Peer("torch", "torch", lambda m: lambda: f(m, *map(m.from_numpy, inputs)).contiguous()),
            Peer("jax.jit", "jax", jax),
        ],
        own=lambda: partial(gpud_feature("function")(partial(f, np)), *inputs),
    )


WORKLOADS: Workloads = {
    f"fuse_{f.__name__}": (fuse, f) for f in (gamma, z_score, combine_coils, shrink, to_planes)
}
