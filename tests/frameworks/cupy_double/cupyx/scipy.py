from types import SimpleNamespace

import numpy as np
from scipy import ndimage as real


def label(mask):
    """CuPy promises no order of the labels."""
    labels, count = real.label(mask)
    return np.where(labels, count + 1 - labels, 0), count


def distance_transform_edt(mask, *, float64_distances):
    return real.distance_transform_edt(mask).astype("float64" if float64_distances else "float32")


ndimage = SimpleNamespace(
    label=label,
    distance_transform_edt=distance_transform_edt,
    affine_transform=real.affine_transform,
)
