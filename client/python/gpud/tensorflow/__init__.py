"""TensorFlow Addons 0.23 and tensorflow-nufft 0.12, as far as gpud covers them.

    >>> import gpud.tensorflow as tfa
    >>> turned = tfa.image.rotate(images, 0.3)

docs/reference/tensorflow.md lists what is covered, what differs and what is absent.
"""

from . import _derivatives as _derivatives  # Importing it registers gradients.
from . import _names, activations, image, layers, seq2seq, text
from ._fourier import interp, nudft, nufft, spread
from ._names import install_aliases
from ._options import DebuggingOptions, FftwOptions, FftwPlanningRigor, Options, PointsRange

__all__ = [
    "DebuggingOptions",
    "FftwOptions",
    "FftwPlanningRigor",
    "Options",
    "PointsRange",
    "activations",
    "image",
    "install_aliases",
    "interp",
    "layers",
    "nudft",
    "nufft",
    "seq2seq",
    "spread",
    "text",
]

# Libraries ask for this to learn which Addons they have. gpud's own is gpud.__version__.
__version__ = "0.23.0"

_names.explain_what_is_absent()
