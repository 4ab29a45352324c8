"""Records NumPy code, and runs it in few requests. See docs/reference/functions.md.

Each module uses only those above it:

    graph, strides, views, sharing          nodes, and what NumPy does with memory
    fusing, plans, explanation              from nodes to steps and requests
    storage, standin, recording             the state of one call
    elementwise, operators, reductions,     a handler for each function that can be recorded
    layout, fourier
    calling, chains                         gpud.function, and arithmetic on a Chain's values

To record one more function of NumPy, write a handler with @handles(that function). It may call
gpud.run and NumPy on its stand-ins, and raises UnsupportedError to leave a call to NumPy. A
function of gpud that only calls gpud.run and NumPy's recorded functions needs nothing.
"""

import numpy as np

from .._errors import Error

if int(np.__version__.partition(".")[0]) < 2:
    raise Error(
        f"NumPy is version {np.__version__}; gpud.function, gpud.noise and arithmetic on a chain's "
        "values follow NumPy 2's rules for dtypes, and need NumPy 2.0 or later"
    )

from . import elementwise, fourier, layout, operators, reductions  # noqa: F401
