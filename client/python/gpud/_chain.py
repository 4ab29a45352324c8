"""Several operators in one request."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from . import _convert, _futures, _gpud, _operators
from ._errors import Error, InvalidError
from ._job import Job, given_inputs, one_or_all
from ._names import operator_attributes
from ._trees import leaves, map_leaves
from ._types import Array, Input, Out, Place

_ATTRIBUTES = ("T", "mT", "real", "imag", "ndim", "size", "itemsize", "nbytes")


def _copy_lists(tree: Any) -> Any:
    """So that a list of axes, say, may be changed after the call that it was given to."""
    if type(tree) is dict:
        return {name: _copy_lists(item) for name, item in tree.items()}
    return type(tree)(map(_copy_lists, tree)) if type(tree) in (list, tuple) else tree


def _call_method(name: str, x: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return getattr(x, name)(*arguments, **keywords)


class Value(np.lib.mixins.NDArrayOperatorsMixin):
    """What a step of a Chain will give. It has a shape and a dtype, but no data.

    NumPy's operators, methods and functions give further values, as far as gpud.function records
    them.
    """

    __module__ = "gpud"
    __hash__ = object.__hash__

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    # As for any object, an operator's output is true, and `a == b` is true if they are the same
    # value, so that `value in values` works. Other arithmetic has no truth value without its data.
    _truth: bool | None = True

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.shape = shape
        self.dtype = dtype

    def __repr__(self) -> str:
        return f"<gpud.Value {self.dtype} {list(self.shape)}>"

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        raise TypeError(
            "a chain's value has no data; pass it to that chain's run() or to one of its operators"
        )

    def __bool__(self) -> bool:
        return bool(self.__array__()) if self._truth is None else self._truth

    def __eq__(self, other: object) -> Any:
        return self._compare(operator.eq, other, self is other)

    def __ne__(self, other: object) -> Any:
        return self._compare(operator.ne, other, self is not other)

    def _compare(self, function: Any, other: object, truth: bool) -> Any:
        if not isinstance(other, Value | np.ndarray | np.generic | int | float | complex):
            return NotImplemented
        try:
            result = self._apply(function, self, other)
        except (ValueError, Error):
            if not isinstance(other, Value):
                raise
            return NotImplemented  # It has another shape or chain, or NumPy is too old to record.
        result._truth = truth if isinstance(other, Value) else None
        return result

    def __getitem__(self, index: object) -> Any:
        return self._apply(operator.getitem, self, index)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a value of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self._apply(function, *inputs, **keywords)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return self._apply(function, *arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name in _ATTRIBUTES:
            return self._apply(getattr, self, name)
        if name.startswith("_") or not callable(getattr(np.ndarray, name, None)):
            raise AttributeError(f"a gpud.Value has no attribute {name!r}")
        return functools.partial(self._apply, _call_method, name, self)

    def _apply(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        chain: Chain = self._chain
        return chain._compute(function, arguments, keywords)


class _Call(NamedTuple):
    """A call of NumPy on values, which becomes part of a fused step when the chain runs."""

    function: Callable[..., Any]
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    inputs: list[Value]
    outputs: list[Value]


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
        self._steps: list[_Step | _Call] = []
        self._values: set[Value] = set()

    def step(self, op: str, /, *inputs: Value | Input | None, **attrs: object) -> Any:
        """Checks and adds an operator, and returns its Value, or a tuple if it has several."""
        operands = [self._operand(op, *item) for item in enumerate(given_inputs(inputs))]
        trial = _gpud.request(self._on, self._timeout)
        declared = [trial.declare(x.shape, x.dtype.newbyteorder("=")) for x in operands]
        outputs = [self._value(*trial.layout(value)) for value in trial.step(op, declared, attrs)]
        kept_attrs = {name: copy.copy(value) for name, value in attrs.items()}
        self._steps.append(_Step(op, operands, kept_attrs, outputs))
        return one_or_all(outputs)

    def run(self, *values: Value, out: Out = None) -> Any:
        """Runs the steps that the values need, and returns an array, or a tuple for several."""
        return self._job(values, out).run()

    def submit(self, *values: Value, out: Out = None) -> _futures.Future:
        """Starts what run() would do, and returns a Future of its outputs."""
        return _futures.start(self._job(values, out))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for value in self._values:  # In a pickle of release 0.1.0 they do not know their chain.
            vars(value)["_chain"] = self

    def __getattr__(self, name: str) -> Callable[..., Any]:
        schema = _operators.find_schema(name)
        if schema is None:
            raise AttributeError(f"a gpud.Chain has no attribute or operator {name!r}")
        return functools.partial(_operators.call_by_name, self.step, name, schema)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *operator_attributes()})

    def _value(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Value:
        value = Value(shape, dtype)
        vars(value)["_chain"] = self
        self._values.add(value)
        return value

    def _compute(self, function: Any, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        """Checks and adds a call of NumPy, and returns what it gives, with values for arrays."""
        from ._recording.chains import ChainRecording, StandIn

        step = _Call(function, _copy_lists((positional, named)), [], [])
        step.inputs.extend(x for x in leaves(step.arguments) if isinstance(x, Value))
        if not self._values.issuperset(step.inputs):
            raise InvalidError("chain: an operand is a value of another chain")
        trial = ChainRecording(self._on)
        result = _replay(step, {x: trial.declare(x.shape, x.dtype) for x in step.inputs})

        def value_for(x: Any) -> Any:
            if type(x) is not StandIn:
                return x
            step.outputs.append(self._value(x.shape, x.dtype))
            step.outputs[-1]._truth = None
            return step.outputs[-1]

        self._steps.append(step)
        return map_leaves(value_for, result)

    def _operand(self, op: str, index: int, given: object) -> Value | Array:
        if not isinstance(given, Value):
            return _convert.input_array(op, index, given)
        if given not in self._values:
            raise InvalidError(f"{op}: input {index + 1} is a value of another chain")
        return given

    def _steps_for(self, values: tuple[Value, ...]) -> list[_Step | _Call]:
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
        steps = self._steps_for(values)
        plain = [step for step in steps if isinstance(step, _Step)]
        if len(plain) < len(steps):
            job.ask_for(self._add_fused(job, steps, values), out)
            return job
        numbers: dict[int, int] = {}  # By identity, so that an array used twice travels once.
        for step in plain:
            for operand in step.inputs:
                if not isinstance(operand, Value) and id(operand) not in numbers:
                    numbers[id(operand)] = job.add_input(operand)
            made = job.request.step(step.op, [numbers[id(x)] for x in step.inputs], step.attrs)
            numbers.update(zip(map(id, step.outputs), made, strict=True))
        job.ask_for([numbers[id(value)] for value in values], out)
        return job

    def _add_fused(
        self, job: Job, steps: list[_Step | _Call], values: tuple[Value, ...]
    ) -> list[int]:
        from ._recording.chains import ChainRecording, StandIn

        recording = ChainRecording(self._on)
        known: dict[Value, Any] = {}
        for step in steps:
            if isinstance(step, _Call):
                result = _replay(step, known)
            else:
                inputs = (known[x] if isinstance(x, Value) else x for x in step.inputs)
                result = recording.operator(step.op, inputs, step.attrs)
            made = (x for x in leaves(result) if type(x) is StandIn)
            known.update(zip(step.outputs, made, strict=True))
        return recording.add_to(job, [known[value] for value in values])


def _replay(step: _Call, known: dict[Value, Any]) -> Any:
    positional, named = map_leaves(
        lambda x: known[x] if isinstance(x, Value) else x, step.arguments
    )
    return step.function(*positional, **named)
