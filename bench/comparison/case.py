"""What a workload consists of, and how its answers are checked."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Call = Callable[[], Any]
# By name: a function that builds a Case from a Source, and then its other arguments.
Workloads = dict[str, tuple[Any, ...]]


def max_abs(got: Array, want: Array) -> float:
    return float(np.abs(got.astype(np.float64) - want).max())


def max_rel(got: Array, want: Array) -> float:
    return float((np.abs(got - want) / np.maximum(np.abs(want), 1)).max())


def rel_l2(got: Array, want: Array) -> float:
    return float(np.sqrt((np.abs(got - want) ** 2).sum() / (np.abs(want) ** 2).sum()))


def unequal(got: Array, want: Array) -> float:
    return float((got != want).mean())


def arrays(result: Any) -> list[Array]:
    return [np.asarray(x) for x in (result if isinstance(result, tuple) else (result,))]


class MissingFeatureError(Exception):
    """The workload needs something that this build of gpud lacks."""


def gpud_feature(name: str) -> Any:
    """The module or function gpud.NAME."""
    import_module("gpud")
    try:
        return pkgutil.resolve_name(f"gpud.{name}")
    except AttributeError:
        raise MissingFeatureError(f"this version has no gpud.{name}") from None


@dataclass
class Peer:
    """Another library's way to do a workload."""

    name: str
    module: str
    prepare: Callable[[Any], Call]  # Takes the imported module, and returns the call to time.
    convert: Callable[[Any], Any] = lambda result: result  # To gpud's layout and dtype.
    timed: bool = True


@dataclass
class Case:
    """A workload with its inputs."""

    op: str
    inputs: list[Array]
    attrs: dict[str, Any]
    measure: Callable[[Array, Array], float]
    limit: float
    peers: list[Peer]  # The first that can be imported is the reference.
    refresh: Call = lambda: None  # Runs, untimed, before every call.
    constant: int | None = None  # The input that goes through gpud.constant.
    own: Callable[[], Call] | None = None  # Gives gpud's call, if it is not just one operator.

    def gpud_call(self, place: str) -> Call:
        if self.own:
            return self.own()
        gpud = import_module("gpud")
        inputs = [gpud.constant(x) if i == self.constant else x for i, x in enumerate(self.inputs)]
        return partial(gpud.run, self.op, *inputs, on=place, **self.attrs)

    def verify(self, result: Any, want: list[Array]) -> str:
        """Describes the result's error. Raises ValueError if that is over the limit."""
        got = arrays(result)
        layout, wanted = (", ".join(f"{x.dtype}{list(x.shape)}" for x in xs) for xs in (got, want))
        if layout != wanted:
            raise ValueError(f"returned {layout}, not {wanted}")
        error = np.max([self.measure(x, y) for x, y in zip(got, want, strict=True)])
        if not error <= self.limit:
            raise ValueError(f"{self.measure.__name__} {error:.2g} > {self.limit:.2g}")
        return f"{self.measure.__name__} {error:.2g} <= {self.limit:.2g}"
