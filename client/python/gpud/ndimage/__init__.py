"""Functions of scipy.ndimage, with SciPy's names, arguments, defaults, dtypes and values.

They work inside gpud.function, and also take `on` and `timeout`, as gpud.run does. What SciPy takes
and gpud does not raises NotImplementedError. SciPy itself is not needed.
"""

import typing as _typing

from ._extremes import maximum_filter, maximum_filter1d, minimum_filter, minimum_filter1d
from ._filters import (
    convolve1d,
    correlate1d,
    gaussian_filter,
    gaussian_filter1d,
    uniform_filter,
    uniform_filter1d,
)
from ._interpolation import affine_transform, map_coordinates, rotate
from ._masks import (
    binary_closing,
    binary_dilation,
    binary_erosion,
    binary_fill_holes,
    binary_opening,
    distance_transform_edt,
    generate_binary_structure,
    label,
)
from ._splines import spline_filter, spline_filter1d
from ._zoom import shift, zoom

__all__ = [
    "affine_transform",
    "binary_closing",
    "binary_dilation",
    "binary_erosion",
    "binary_fill_holes",
    "binary_opening",
    "convolve1d",
    "correlate1d",
    "distance_transform_edt",
    "gaussian_filter",
    "gaussian_filter1d",
    "generate_binary_structure",
    "label",
    "map_coordinates",
    "maximum_filter",
    "maximum_filter1d",
    "minimum_filter",
    "minimum_filter1d",
    "rotate",
    "shift",
    "spline_filter",
    "spline_filter1d",
    "uniform_filter",
    "uniform_filter1d",
    "zoom",
]

if not _typing.TYPE_CHECKING:  # A type checker would take every name to exist.

    def __getattr__(name: str) -> _typing.NoReturn:
        raise AttributeError(
            f"module 'gpud.ndimage' has no attribute {name!r}; it has only some of scipy.ndimage's "
            "functions, so call the others from there"
        )
