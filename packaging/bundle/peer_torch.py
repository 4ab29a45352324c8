"""PyTorch's equivalents of gpud's operators. Images have their channels first, as it prefers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from peer import Call, Device, Peer
from torch.nn import functional
from workloads import MAX_DISPLACEMENT, Array, Workload, colour_matrix

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def upload(array: Array) -> Any:
    return torch.from_numpy(np.ascontiguousarray(array)).to(DEVICE)


def upload_images(images: Array) -> Any:
    return upload(images).permute(0, 3, 1, 2).contiguous()


def channels_last(*images: Array) -> list[Array]:
    return [x.transpose(0, 2, 3, 1) for x in images]


def backward(forward: Callable[[], Any], leaves: list[Any], grads: Any) -> Callable[[], Any]:
    for leaf in leaves:
        leaf.requires_grad_()
    return partial(torch.autograd.grad, forward(), leaves, grads, retain_graph=True)


def gelu(work: Workload) -> Call:
    *grads, x = map(upload, work.inputs)
    forward = partial(functional.gelu, x, approximate="tanh")
    return Call("gelu", backward(forward, [x], *grads) if grads else forward)


def colour(work: Workload) -> Call:
    matrix = upload(colour_matrix(**work.attrs))
    return Call("matmul", partial(torch.matmul, upload(work.inputs[0]), matrix))


def grid_scale(images: Array) -> Array:
    """From pixels to grid_sample's coordinates, which span 2."""
    return np.array([2 / (images.shape[2] - 1), 2 / (images.shape[1] - 1)], np.float32)


def rotation(work: Workload) -> Call:
    images, transform = work.inputs
    y, x = np.mgrid[: images.shape[1], : images.shape[2]]
    points = np.stack([x, y, np.ones_like(x)], -1) @ transform[:6].reshape(2, 3).T
    grid = upload((points * grid_scale(images) - 1).astype(np.float32))
    grids = grid.expand(len(images), -1, -1, -1)
    run = partial(functional.grid_sample, upload_images(images), grids, align_corners=True)
    return Call("grid_sample, given the grid", run, channels_last)


def resampler(work: Workload) -> Call:
    data, warp, *grads = work.inputs
    scale = grid_scale(data)
    leaves = [upload_images(data), upload(warp * scale - 1)]
    forward = partial(functional.grid_sample, *leaves, align_corners=True)
    if not grads:
        return Call("grid_sample", forward, channels_last)
    run = backward(forward, leaves, upload_images(grads[0]))
    return Call("grid_sample", run, lambda images, grid: [*channels_last(images), grid * scale])


def embedding_bag(work: Workload) -> Call:
    indices, params, weights, *grads = map(upload, work.inputs)
    forward = partial(
        functional.embedding_bag, indices, params, mode="sum", per_sample_weights=weights
    )
    return Call("embedding_bag", backward(forward, [params, weights], *grads) if grads else forward)


def correlation(work: Workload) -> Call:
    a, b, *grads = map(upload_images, work.inputs)
    height, width = a.shape[2:]
    shifts = range(2 * MAX_DISPLACEMENT + 1)

    def forward() -> Any:
        padded = functional.pad(b, [MAX_DISPLACEMENT] * 4)
        windows = (padded[..., y : y + height, x : x + width] for y in shifts for x in shifts)
        return torch.stack([(a * window).mean(1) for window in windows], 1)

    run = backward(forward, [a, b], *grads) if grads else forward
    return Call("a product and a mean for each shift", run, channels_last)


def fft(work: Workload) -> Call:
    axes = tuple(range(-work.attrs["rank"], 0))
    name = "fftn, which is cuFFT" if DEVICE == "cuda" else "fftn"
    return Call(name, partial(torch.fft.fftn, upload(work.inputs[0]), dim=axes))


def real_fft(work: Workload) -> Call:
    return Call("rfftn", partial(torch.fft.rfftn, upload(work.inputs[0]), dim=work.attrs["axes"]))


def resize(work: Workload) -> Call:
    images, size = upload_images(work.inputs[0]), work.attrs["size"]
    run = partial(functional.interpolate, images, size, mode="bilinear", antialias=True)
    return Call("interpolate", run, channels_last)


def zoom(work: Workload) -> Call:
    volume = upload(work.inputs[0])[None, None]
    size = [round(length * work.attrs["zoom"]) for length in work.inputs[0].shape]
    run = partial(functional.interpolate, volume, size, mode="trilinear", align_corners=True)
    return Call("interpolate", run, lambda x: x[0, 0])


def shrink(work: Workload) -> Call:
    x, step = map(upload, work.inputs)

    def run() -> Any:
        y = torch.add(x, step, alpha=-0.5)
        return y * (1 - 0.3 / (y.abs() + 1e-9)).clamp(min=0)

    return Call("the same arithmetic, eagerly", run)


def device() -> Device:
    is_gpu = DEVICE == "cuda"
    return Device(
        torch.cuda.get_device_name() if is_gpu else "the CPU",
        is_gpu,
        upload=upload,
        download=lambda tensor: np.asarray(tensor.detach().cpu()),
        copy=lambda target, source: target.copy_(source),
        event=partial(torch.cuda.Event, enable_timing=True),
        milliseconds=lambda start, end: start.elapsed_time(end),
    )


def load() -> Peer:
    equivalents = {
        "gelu": gelu,
        "gelu_grad": gelu,
        "adjust_hsv_in_yiq": colour,
        "projective_transform": rotation,
        "resampler": resampler,
        "resampler_grad": resampler,
        "embedding_bag": embedding_bag,
        "embedding_bag_grad": embedding_bag,
        "fft": fft,
        "dft": real_fft,
        "resize": resize,
        "zoom": zoom,
        "fused": shrink,
        "correlation_cost": correlation,
        "correlation_cost_grad": correlation,
    }
    return Peer(f"PyTorch {torch.__version__}", device(), equivalents)
