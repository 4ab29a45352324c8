"""Seeded sizes and data for the workloads."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .case import Array


@dataclass
class Source:
    """What a workload is built from: seeded sizes and data, and the thread count."""

    rng: np.random.Generator
    jitter: float
    threads: int

    def sizes(self, *sizes: int) -> tuple[int, ...]:
        return tuple(n + int(n * self.rng.uniform(-self.jitter, self.jitter)) for n in sizes)

    def normal(self, *shape: int) -> Array:
        return self.rng.standard_normal(shape, np.float32)

    def smooth(self, *shape: int, scale: float) -> Array:
        """Unit-variance noise, blurred over about `scale` pixels along the last two axes."""
        f2 = np.fft.fftfreq(shape[-2])[:, None] ** 2 + np.fft.rfftfreq(shape[-1]) ** 2
        x = np.fft.irfft2(
            np.fft.rfft2(self.normal(*shape)) * np.exp(-2 * (np.pi * scale) ** 2 * f2), shape[-2:]
        )
        return x / x.std()

    def photos(self, shape: tuple[int, ...], dtype: type[np.generic]) -> Array:
        n, h, w = shape
        x = (
            0.5
            + 0.2 * channels_last(self.smooth(n, 3, h, w, scale=8))
            + 0.05 * self.normal(n, h, w, 3)
        ).clip(0, 1)
        return np.ascontiguousarray(x * 255 if dtype is np.uint8 else x, dtype)

    def mask(self, shape: tuple[int, ...], density: float | None) -> Array:
        """Blobs, or independent pixels of which the fraction `density` is 1."""
        ones = (
            self.smooth(*shape, scale=12) > 0
            if density is None
            else self.rng.random(shape) < density
        )
        return ones.astype(np.uint8)


def channels_last(x: Any) -> Array:
    """From channels first to channels last."""
    return np.moveaxis(np.asarray(x), 1, -1)


def channels_first(torch: Any, x: Array) -> Any:
    """To channels first, the layout in which torch is fastest here."""
    return torch.from_numpy(x).permute(0, 3, 1, 2).contiguous()
