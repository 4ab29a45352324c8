"""Functions of scipy.ndimage, with SciPy's names, arguments, defaults, dtypes and values.

They work inside gpud.function, and also take `on` and `timeout`, as gpud.run does. What SciPy takes
and gpud does not raises NotImplementedError. SciPy itself is not needed.
"""

__all__: list[str] = []
