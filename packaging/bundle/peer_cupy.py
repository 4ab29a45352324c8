"""CuPy's equivalents of gpud's operators."""

from functools import partial

import cupy
import numpy as np
from cupyx.scipy import ndimage
from peer import Call, Device, Peer
from workloads import Array, Workload, colour_matrix


def colour(work: Workload) -> Call:
    images = work.inputs[0]
    pixels, matrix = map(cupy.asarray, (images.reshape(-1, 3), colour_matrix(**work.attrs)))
    return Call("matmul", partial(cupy.matmul, pixels, matrix), lambda x: x.reshape(images.shape))


def rotation(work: Workload) -> Call:
    """Its transform is over every axis, so the planes are stacked along one."""
    images, (xx, xy, x0, yx, yy, y0, _, _) = work.inputs
    count, height, width, channels = images.shape
    planes = cupy.asarray(images.transpose(0, 3, 1, 2).reshape(-1, height, width))
    matrix = cupy.asarray(np.array([[1, 0, 0, 0], [0, yy, yx, y0], [0, xy, xx, x0]]))
    return Call(
        "affine_transform",
        partial(ndimage.affine_transform, planes, matrix, order=1, mode="grid-constant"),
        lambda x: x.reshape(count, channels, height, width).transpose(0, 2, 3, 1),
    )


def fft(work: Workload) -> Call:
    axes = tuple(range(-work.attrs["rank"], 0))
    return Call("fftn", partial(cupy.fft.fftn, cupy.asarray(work.inputs[0]), axes=axes))


def distance(work: Workload) -> Call:
    mask = cupy.asarray(work.inputs[0].view(bool))
    run = partial(ndimage.distance_transform_edt, mask, float64_distances=False)
    return Call("distance_transform_edt", run)


def in_order_of_first_pixels(labels: Array) -> Array:
    flat = np.append(0, labels)
    starts = np.flatnonzero(np.diff(flat, prepend=-1))
    found, first = np.unique(flat[starts], return_index=True)
    numbers = np.zeros(found[-1] + 1, np.int32)
    numbers[found[first.argsort()]] = np.arange(len(found))
    return np.asarray(numbers[labels])


def components(work: Workload) -> Call:
    mask = cupy.asarray(work.inputs[0].view(bool))
    return Call("label", lambda: ndimage.label(mask)[0], in_order_of_first_pixels)


def real_fft(work: Workload) -> Call:
    return Call("rfftn", partial(cupy.fft.rfftn, cupy.asarray(work.inputs[0]), **work.attrs))


def namesake(work: Workload) -> Call:
    """The function of CuPy's ndimage that has the name and the arguments of gpud's."""
    name = work.caller.removeprefix("ndimage.")
    attrs = {k: cupy.asarray(x) if isinstance(x, np.ndarray) else x for k, x in work.attrs.items()}
    return Call(name, partial(getattr(ndimage, name), cupy.asarray(work.inputs[0]), **attrs))


def regions(work: Workload) -> Call:
    call = namesake(work)
    call.convert = lambda labels, count: [in_order_of_first_pixels(labels), count]
    return call


def device() -> Device:
    try:
        is_gpu = cupy.cuda.runtime.getDeviceCount() > 0
    except cupy.cuda.runtime.CUDARuntimeError as error:
        print(error)
        is_gpu = False
    return Device(
        "the GPU" if is_gpu else "no device",
        is_gpu,
        upload=cupy.asarray,
        download=cupy.asnumpy,
        copy=cupy.copyto,
        event=cupy.cuda.Event,
        milliseconds=cupy.cuda.get_elapsed_time,
    )


def load() -> Peer:
    equivalents = {
        "fft": fft,
        "dft": real_fft,
        "interpolate": namesake,
        "spline_filter": namesake,
        "zoom": namesake,
        "separable_filter": namesake,
        "footprint_filter": namesake,
        "label_regions": regions,
        "binary_morphology": namesake,
        "distance_transform": namesake,
        "euclidean_distance_transform": distance,
        "connected_components": components,
        "projective_transform": rotation,
        "adjust_hsv_in_yiq": colour,
    }
    return Peer(f"CuPy {cupy.__version__}", device(), equivalents)
