"""Forked DataLoader workers augment images on a GPU, through the daemon's one context.

    python examples/dataloader.py

CUDA cannot be used after a fork, and a spawned worker would pay for a context of its own. These
workers load no CUDA at all. Where a daemon already serves the machine, leave out gpud.serve().
"""

# mypy: disable-error-code=misc

import collections
import math
import os

import gpud
import gpud.torch
import torch
from torch.utils.data import DataLoader, Dataset

SIZE = 32
WORKERS = 3


class TurnedImages(Dataset[tuple[torch.Tensor, int, str]]):
    """Random images, each turned about its centre, with who did that and where."""

    def __len__(self) -> int:
        return 24

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int, str]:
        image = torch.rand(SIZE, SIZE, 3, generator=torch.Generator().manual_seed(index))
        cos, sin, centre = math.cos(index / 10), math.sin(index / 10), (SIZE - 1) / 2
        transform = torch.tensor(
            [cos, -sin, centre * (1 - cos + sin), sin, cos, centre * (1 - cos - sin), 0, 0]
        )
        # With on="auto", images as small as these would stay in the worker.
        turned = gpud.torch.projective_transform(
            image, transform, interpolation="bilinear", on="daemon"
        )
        call = gpud.last_call()
        return turned, os.getpid(), call.device_name if call else ""


def make_loader() -> DataLoader[tuple[torch.Tensor, int, str]]:
    return DataLoader(
        TurnedImages(), batch_size=4, num_workers=WORKERS, multiprocessing_context="fork"
    )


def main() -> None:
    counts: collections.Counter[tuple[int, str]] = collections.Counter()
    with gpud.serve():
        for _images, workers, devices in make_loader():
            counts.update(zip(workers.tolist(), devices, strict=True))
    for (worker, device), count in counts.items():
        print(f"worker {worker} turned {count} images on {device}")


if __name__ == "__main__":
    main()
