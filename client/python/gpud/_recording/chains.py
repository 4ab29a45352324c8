"""Arithmetic on a Chain's values. A chain keeps the calls, and has them recorded for each run."""

from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from .. import _convert
from .._errors import InvalidError
from .._job import Job
from .._types import Array, Place
from . import graph, operators, plans
from .fusing import fuse
from .graph import DType, Kind, Node, Shape, UnsupportedError
from .recording import Recording
from .standin import StandIn, call

__all__ = ["ChainRecording", "StandIn"]


class ChainRecording(Recording):
    """It can run nothing, and nothing happens between it and the run, so it copies no array."""

    def __init__(self, on: Place) -> None:
        super().__init__(plans.Placement(on, None), is_strict=False, log=None)
        self._inputs: dict[int, Node] = {}

    def _capture(self, array: Array) -> Node:
        if id(array) not in self._inputs:
            self._inputs[id(array)] = self.data.input(array)
        return self._inputs[id(array)]

    def run_pending(self, reason: str | None, is_avoidable: bool = False) -> NoReturn:
        raise InvalidError(f"chain: {reason}; a gpud.function can do more than a chain")

    def write(self, target: StandIn, new: Node) -> NoReturn:
        raise UnsupportedError("a chain changes nothing in place, so write x = x + y")

    def require_none(self, x: Node, message: str) -> NoReturn:
        raise UnsupportedError("its data would have to be checked")

    def declare(self, shape: Shape, dtype: DType) -> StandIn:
        """A value that has no data."""
        return self.new(graph.node(Kind.INPUT, "", (), shape, dtype))

    def operator(self, op: str, inputs: Iterable[Any], attrs: dict[str, Any]) -> Any:
        arrays = [x if type(x) is StandIn else _convert.dense(x) for x in inputs]
        return call(self, operators.run, (op, *arrays), attrs)

    def add_to(self, job: Job, results: Sequence[StandIn]) -> list[int]:
        """Adds the steps that compute the results, and returns their values."""
        outputs: list[Node] = []
        for node in map(self.node, results):
            while node in outputs or node.kind is Kind.INPUT:  # Each needs an array of its own.
                node = graph.elementwise("%s", node.dtype, node)
            outputs.append(node)
        steps = fuse(tuple(outputs), self.data, is_remote=False)
        made = {x for step in steps for x in step.results}
        inputs = dict.fromkeys(x for step in steps for x in step.inputs if x not in made)
        numbers = {x: job.add_input(self.data.array(x)) for x in inputs}
        plans.add_steps(job.request, steps, self.data, numbers)
        return [numbers[node] for node in outputs]
