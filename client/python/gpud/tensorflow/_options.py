"""tensorflow-nufft's options. Values are checked when they are set."""

import dataclasses
import enum
import operator
from collections.abc import Callable
from typing import Any, ClassVar


class PointsRange(enum.IntEnum):
    """Where points lie: within pi, within 3 pi, or anywhere. It matters only when it is checked."""

    STRICT = 0
    EXTENDED = 1
    INFINITE = 2


class FftwPlanningRigor(enum.IntEnum):
    """Accepted and ignored, for gpud has its own FFT."""

    AUTO = 0
    ESTIMATE = 1
    MEASURE = 2
    PATIENT = 3
    EXHAUSTIVE = 4


class _Checked:
    _converters: ClassVar[dict[str, Callable[[Any], Any]]]

    def __setattr__(self, name: str, value: Any) -> None:
        owner = type(self).__name__
        if name not in self._converters:
            raise ValueError(f"{owner} has no {name!r}; it has {', '.join(self._converters)}")
        try:
            super().__setattr__(name, self._converters[name](value))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{owner}.{name} is {value!r}: {error}") from None

    @classmethod
    def _coerce(cls, value: Any) -> Any:
        return value if isinstance(value, cls) else cls(**value)


def _flag(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError("it must be True or False")
    return bool(value)


@dataclasses.dataclass(kw_only=True)
class DebuggingOptions(_Checked):
    """With `check_points_range`, a point outside Options.points_range is an error."""

    check_points_range: bool = False

    _converters: ClassVar = {"check_points_range": _flag}


@dataclasses.dataclass(kw_only=True)
class FftwOptions(_Checked):
    """Accepted and ignored, for gpud has its own FFT."""

    planning_rigor: FftwPlanningRigor = FftwPlanningRigor.AUTO

    _converters: ClassVar = {"planning_rigor": FftwPlanningRigor}


@dataclasses.dataclass(kw_only=True)
class Options(_Checked):
    """Options for nufft. `fftw` and `max_batch_size` are accepted and ignored."""

    debugging: DebuggingOptions = dataclasses.field(default_factory=DebuggingOptions)
    fftw: FftwOptions = dataclasses.field(default_factory=FftwOptions)
    max_batch_size: int | None = None
    points_range: PointsRange = PointsRange.EXTENDED

    _converters: ClassVar = {
        "debugging": DebuggingOptions._coerce,
        "fftw": FftwOptions._coerce,
        "max_batch_size": lambda size: None if size is None else operator.index(size),
        "points_range": PointsRange,
    }
