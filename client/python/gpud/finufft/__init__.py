"""The Python interface of FINUFFT 2.6, on gpud's NUFFT.

    >>> from gpud import finufft
    >>> f = finufft.nufft1d1(np.array([0.0, 1.0]), np.array([1, 2j]), 8)

A program for FINUFFT changes only its import. Among its options, every call also takes `on` and
`timeout`, as gpud.run does. docs/reference/finufft.md lists the differences.
"""

from ._functions import (
    nufft1d1,
    nufft1d2,
    nufft1d3,
    nufft2d1,
    nufft2d2,
    nufft2d3,
    nufft3d1,
    nufft3d2,
    nufft3d3,
)
from ._plan import Plan

__all__ = [
    "Plan",
    "nufft1d1",
    "nufft1d2",
    "nufft1d3",
    "nufft2d1",
    "nufft2d2",
    "nufft2d3",
    "nufft3d1",
    "nufft3d2",
    "nufft3d3",
]

# The version of FINUFFT whose interface this is, for programs that check it.
__version__ = "2.6.0"
