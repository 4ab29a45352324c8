from types import SimpleNamespace

import numpy as np
from scipy import ndimage as real


def label(mask):
    """CuPy promises no order of the labels."""
    labels, count = real.label(mask)
    return np.where(labels, count + 1 - labels, 0), count


def distance_transform_edt(mask, sampling=None, *, float64_distances=True):
    distances = real.distance_transform_edt(mask, sampling)
    return distances.astype("float64" if float64_distances else "float32")


ndimage = SimpleNamespace(
    label=label,
    distance_transform_edt=distance_transform_edt,
    affine_transform=real.affine_transform,
    spline_filter=real.spline_filter,
    zoom=real.zoom,
    gaussian_filter=real.gaussian_filter,
    maximum_filter=real.maximum_filter,
    binary_dilation=real.binary_dilation,
)
