"""Functions of scipy.ndimage, with SciPy's names, arguments, defaults, dtypes and values.

They work inside gpud.function, and also take `on` and `timeout`, as gpud.run does. What SciPy takes
and gpud does not raises NotImplementedError. SciPy itself is not needed.
"""

from ._interpolation import affine_transform, map_coordinates, rotate
from ._splines import spline_filter, spline_filter1d
from ._zoom import shift, zoom

__all__ = [
    "affine_transform",
    "map_coordinates",
    "rotate",
    "shift",
    "spline_filter",
    "spline_filter1d",
    "zoom",
]
