"""Several operators in one request."""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from . import _convert, _futures, _gpud, _operators
from ._errors import InvalidError
from ._job import Job, given_inputs, one_or_all
from ._types import Array, Input, Out, Place


class Value:
    """What a step of a Chain will give. It has a shape and a dtype, but no data."""

    __module__ = "gpud"

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.shape = shape
        self.dtype = dtype

    def __repr__(self) -> str:
        return f"<gpud.Value {self.dtype} {list(self.shape)}>"

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        raise TypeError("a chain's value has no data; pass it to that chain's run()")


class _Step(NamedTuple):
    op: str
    inputs: list[Value | Array]
    attrs: dict[str, Any]
    outputs: list[Value]


class Chain:
    """Operators that run as one request on one device, which only the values asked for leave.

        >>> chain = gpud.Chain()
        >>> hidden = chain.gelu(np.ones(3))  # Or chain.step("gelu", ...).
        >>> y = chain.run(chain.gelu(hidden))

    `on` and `timeout` are as for gpud.run. A chain may be run many times, and reads its arrays
    afresh each time.
    """

    __module__ = "gpud"

    def __init__(self, *, on: Place = None, timeout: float | None = None) -> None:
        self._on = on
        self._timeout = timeout
        self._steps: list[_Step] = []
        self._values: set[Value] = set()

    def step(self, op: str, /, *inputs: Value | Input | None, **attrs: object) -> Any:
        """Checks and adds an operator, and returns its Value, or a tuple if it has several."""
        operands = [self._operand(op, *item) for item in enumerate(given_inputs(inputs))]
        trial = _gpud.request(self._on, self._timeout)
        declared = [trial.declare(x.shape, x.dtype.newbyteorder("=")) for x in operands]
        outputs = [Value(*trial.layout(value)) for value in trial.step(op, declared, attrs)]
        kept_attrs = {name: copy.copy(value) for name, value in attrs.items()}
        self._steps.append(_Step(op, operands, kept_attrs, outputs))
        self._values.update(outputs)
        return one_or_all(outputs)

    def run(self, *values: Value, out: Out = None) -> Any:
        """Runs the steps that the values need, and returns an array, or a tuple for several."""
        return self._job(values, out).run()

    def submit(self, *values: Value, out: Out = None) -> _futures.Future:
        """Starts what run() would do, and returns a Future of its outputs."""
        return _futures.start(self._job(values, out))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        schema = _operators.find_schema(name)
        if schema is None:
            raise AttributeError(f"a gpud.Chain has no attribute or operator {name!r}")
        return functools.partial(_operators.call_by_name, self.step, name, schema)

    def _operand(self, op: str, index: int, given: object) -> Value | Array:
        if not isinstance(given, Value):
            return _convert.input_array(op, index, given)
        if given not in self._values:
            raise InvalidError(f"{op}: input {index + 1} is a value of another chain")
        return given

    def _steps_for(self, values: tuple[Value, ...]) -> list[_Step]:
        if not values:
            raise InvalidError("chain: no value is asked for; name at least one")
        for index, value in enumerate(values):
            if not isinstance(value, Value) or value not in self._values:
                raise InvalidError(f"chain: argument {index + 1} is not a value of this chain")
        needed, steps = set(values), []
        if len(needed) < len(values):
            raise InvalidError("chain: a value is asked for twice; name each once")
        for step in reversed(self._steps):
            if not needed.isdisjoint(step.outputs):
                needed.update(x for x in step.inputs if isinstance(x, Value))
                steps.append(step)
        return steps[::-1]

    def _job(self, values: tuple[Value, ...], out: Out) -> Job:
        job = Job("chain", self._on, self._timeout)
        numbers: dict[int, int] = {}  # By identity, so that an array used twice travels once.
        for step in self._steps_for(values):
            for operand in step.inputs:
                if not isinstance(operand, Value) and id(operand) not in numbers:
                    numbers[id(operand)] = job.add_input(operand)
            made = job.request.step(step.op, [numbers[id(x)] for x in step.inputs], step.attrs)
            numbers.update(zip(map(id, step.outputs), made, strict=True))
        job.ask_for([numbers[id(value)] for value in values], out)
        return job
