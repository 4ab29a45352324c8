"""One request, from its arguments to its results."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from . import _convert, _gpud
from ._errors import InvalidError
from ._types import Array, Input, Out, Place

_T = TypeVar("_T")


class _Output(NamedTuple):
    value: int
    given: object = None  # Its part of `out`.
    copy_to: Array | None = None  # The same memory, if the library cannot write it in place.


def given_inputs(arrays: Sequence[_T | None]) -> Sequence[_T | None]:
    """Without the optional inputs that are left out."""
    while arrays and arrays[-1] is None:
        arrays = arrays[:-1]
    return arrays


def one_or_all(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else tuple(items)


class Job:
    def __init__(self, label: str, on: Place, timeout: float | None) -> None:
        self.request = _gpud.request(on, timeout)
        self.has_out = False
        self._label = label
        self._inputs: list[Array] = []
        self._outputs: list[_Output] = []

    def add_input(self, array: Array) -> int:
        self._inputs.append(_convert.dense(array))
        return self.request.input(self._inputs[-1])

    def ask_for(self, values: Sequence[int], out: Out) -> None:
        if out is None:
            out = (None,) * len(values)
        targets = out if isinstance(out, tuple) else (out,)
        if len(targets) != len(values):
            raise InvalidError(
                f"{self._label}: out has {len(targets)} arrays; it must have {len(values)}, "
                "in a tuple if that is several"
            )
        arrays: list[Array] = []
        for index, (value, target) in enumerate(zip(values, targets, strict=True)):
            if target is None:
                self.request.output(value, None)
                self._outputs.append(_Output(value))
                continue
            what = f"{self._label}: out" + (f"[{index}]" if len(values) > 1 else "")
            array = _convert.output_array(what, target)
            if any(np.shares_memory(array, other) for other in arrays):
                raise InvalidError(f"{what} overlaps an earlier one; each needs its own memory")
            arrays.append(array)
            self._ask_in(what, value, target, array)

    def _ask_in(self, what: str, value: int, target: object, array: Array) -> None:
        shape, dtype = self.request.layout(value)
        if array.shape != shape or array.dtype.newbyteorder("=") != dtype:
            raise InvalidError(
                f"{what} is {array.dtype} {list(array.shape)}; it must be {dtype} {list(shape)}"
            )
        overlaps = any(np.may_share_memory(array, other) for other in self._inputs)
        in_place = _convert.is_dense(array) and not overlaps
        self.request.output(value, array if in_place else None)
        self._outputs.append(_Output(value, target, None if in_place else array))
        self.has_out = True

    def run(self) -> Any:
        self.request.run()
        return self.collect()

    def collect(self) -> Any:
        """The outputs of the completed request, or its exception."""
        self.request.finish(self._label)
        for value, _, copy_to in self._outputs:
            if copy_to is not None:
                _convert.copy_into(copy_to, self.request.take(value))
        take = self.request.take
        return one_or_all([take(o.value) if o.given is None else o.given for o in self._outputs])


def one_step(
    op: str,
    /,
    *arrays: Input | None,
    out: Out = None,
    on: Place = None,
    timeout: float | None = None,
    **attrs: object,
) -> Job:
    job = Job(op, on, timeout)
    inputs = [
        job.add_input(_convert.input_array(op, index, array))
        for index, array in enumerate(given_inputs(arrays))
    ]
    job.ask_for(job.request.step(op, inputs, attrs), out)
    return job


def run(op: str, /, *arrays: Input | None, **keywords: Any) -> Any:
    """gpud.run, for an `out` that needs more than the extension does."""
    return one_step(op, *arrays, **keywords).run()
