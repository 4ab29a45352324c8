"""Turns nodes into few steps.

First it chooses the nodes to store as arrays. Every other node is computed inside each step that
needs it. Then it puts stored nodes that can share a loop into one step. The fused operator has the
last word on what fits a step, so each program is tried.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter

from .. import _gpud
from .._errors import Error
from .graph import Data, Kind, Node, Shape

FUSED = "gpud.fused"

# A little under the fused operator's limits.
_MAX_INPUTS = 16
_MAX_RESULTS = 8
_MAX_NODES = 120
_MAX_SCALARS = 44

# Work is counted in simple instructions for each element.
_SLOW = re.compile("exp|log[(12]|sin|cos|tan|power|cbrt|hypot|angle|remainder|fmod|normal|uniform")
_SLOW_WORK = 10
_LITTLE_WORK = 6
_MAX_REPEATED_WORK = 48

_STEPS_TO_SEARCH = 8
_by_serial = attrgetter("serial")


@dataclass(slots=True)
class Step:
    """`last` is its last node. For the fused operator, `program` has {N} for Data.integers[N]."""

    last: Node
    inputs: list[Node]
    results: list[Node]
    program: str | None = None
    body: set[Node] = field(default_factory=set)
    loop: Shape | None = None
    axes: Shape | None = None

    @property
    def op(self) -> str:
        return self.last.text if self.program is None else FUSED

    def attrs(self, data: Data) -> dict[str, object]:
        if self.program is None:
            return data.attrs[int(self.last.detail)]
        return {"program": self.program.format(*data.integers)}


def _users_of(outputs: Iterable[Node]) -> dict[Node, list[Node]]:
    """For every node that the outputs need, in the order of their serials."""
    users: dict[Node, list[Node]] = {output: [] for output in outputs}
    unvisited = list(users)
    while unvisited:
        node = unvisited.pop()
        for operand in dict.fromkeys(node.operands):
            if operand not in users:
                unvisited.append(operand)
            users.setdefault(operand, []).append(node)
    return {node: users[node] for node in sorted(users, key=_by_serial)}


def _work(nodes: Iterable[Node]) -> int:
    return sum(
        _SLOW_WORK if _SLOW.search(node.text) else 1
        for node in nodes
        if node.kind is Kind.ELEMENTWISE and node.size > 1
    )


def _program(inputs: list[Node], body: set[Node], results: list[Node]) -> str:
    names = {node: f"x{index}" for index, node in enumerate(inputs)}
    ordered = sorted(body, key=_by_serial)
    last_users = {operand: node for node in ordered for operand in node.operands}
    kept = set(results).union(*(x.operands for x in results if x.kind is Kind.REDUCTION))
    text, count = ",".join(names.values()) + ":", 0
    free: list[str] = []  # A program may have few names, so they are used again.
    for node in ordered:
        expression = node.text % tuple(names[operand] for operand in node.operands)
        if node.kind in (Kind.SCALAR, Kind.REDUCTION):
            names[node] = expression
            continue
        for operand in dict.fromkeys(node.operands):
            is_dead = last_users[operand] is node and operand not in kept
            if is_dead and names[operand][0] == "v":
                free.append(names[operand])
        if not free:
            free.append(f"v{count}")
            count += 1
        names[node] = free.pop()
        text += f"{names[node]}={expression};"
    return text + ",".join(names[node] for node in results)


class _Fuser:
    def __init__(self, outputs: tuple[Node, ...], data: Data, is_remote: bool) -> None:
        self._data = data
        self._outputs = set(outputs)
        self._users = _users_of(outputs)
        self._sent = self._choose_inputs(is_remote)
        self._stored = self._sent | self._outputs
        self._steps: list[Step] = []
        self._places: dict[Node, int] = {}  # Of the step that stores each node.
        self._choose_stored()

    def _choose_inputs(self, is_remote: bool) -> set[Node]:
        """If only parts of an input are used, they travel instead of it. Those with gaps have to be
        copied for that, which pays only if it saves much or the bytes leave this process."""
        sent = {node for node in self._users if node.kind in (Kind.INPUT, Kind.SCALARS)}
        for node in [node for node in sent if node.kind is Kind.INPUT]:
            parts = self._users[node]
            if all(x.kind is Kind.LAYOUT and x.detail and x not in self._outputs for x in parts):
                size = sum(part.size for part in parts)
                is_free = is_remote or all(self._data.array(x).flags.c_contiguous for x in parts)
                if size * (1 if is_free else 4) < node.size:
                    sent.update(parts)
        return sent

    def _choose_stored(self) -> None:
        phases: dict[Node, int] = {}  # The most reductions and operators on a path to each node.
        for node in self._users:
            ends = (phases[x] + (x.kind in (Kind.REDUCTION, Kind.OPERATOR)) for x in node.operands)
            phases[node] = max(ends, default=0)
        for node, users in self._users.items():
            if node in self._sent or node.kind in (Kind.OPERATOR, Kind.RESULT):
                self._stored.add(node)
                continue
            body, inputs = self._expression(node)
            while self._is_too_long(body, inputs) and (inner := self._inner(node)):
                self._stored.add(max(inner, key=lambda x: len(self._expression(x)[0])))
                body, inputs = self._expression(node)
            is_used_later = any(phases[user] > phases[node] for user in users)
            if (
                node.kind is Kind.REDUCTION
                or any(user.kind is Kind.OPERATOR for user in users)
                or (node.size > 1 and self._is_worth_storing(node, body, inputs, is_used_later))
            ):
                self._stored.add(node)

    @staticmethod
    def _is_too_long(body: set[Node], inputs: list[Node]) -> bool:
        scalars = sum(node.kind is Kind.SCALAR for node in body)
        return len(body) > _MAX_NODES or len(inputs) > _MAX_INPUTS or scalars > _MAX_SCALARS

    def _is_worth_storing(
        self, node: Node, body: set[Node], inputs: list[Node], is_used_later: bool
    ) -> bool:
        users = self._users[node]
        # Broadcasting repeats the work for each element, and so does each change of layout.
        is_broadcast = any(user.size >= 4 * node.size or len(user.operands) > 3 for user in users)
        is_moved = len(users) > 1 and any(user.kind is Kind.LAYOUT for user in users)
        if (is_broadcast and _work(body) > _LITTLE_WORK) or (is_moved and len(body) > _LITTLE_WORK):
            return True
        # Computing it later takes no memory for it, but keeps its own inputs alive.
        large = [x for x in inputs if 2 * x.size > node.size]
        holds_more = len(large) > (3 if self._sent.issuperset(large) else 1)
        is_repeated = is_used_later and len(users) > 1
        return (is_used_later and holds_more) or (is_repeated and _work(body) > _MAX_REPEATED_WORK)

    def _inner(self, node: Node) -> list[Node]:
        """The operands that could still be stored."""
        return [x for x in node.operands if x not in self._stored and x.kind is not Kind.SCALAR]

    def _expression(self, root: Node) -> tuple[set[Node], list[Node]]:
        """The nodes that a step computes for this one, and the stored ones that it loads."""
        body, inputs, unvisited = {root}, {}, [root]
        while unvisited:
            for operand in unvisited.pop().operands:
                if operand in self._stored:
                    inputs[operand] = True
                elif operand not in body:
                    body.add(operand)
                    unvisited.append(operand)
        return body, sorted(inputs, key=_by_serial)

    def _refusal(self, step: Step) -> Error | None:
        trial = _gpud.request("local", None)
        declared = [
            trial.declare(self._data.array(x).shape if x.kind is Kind.SCALARS else x.shape, x.dtype)
            for x in step.inputs
        ]
        try:
            made = trial.step(FUSED, declared, step.attrs(self._data))
        except Error as error:
            return error
        assert list(map(trial.layout, made)) == [(x.shape, x.dtype) for x in step.results]
        return None

    def _step_for(self, node: Node) -> Step:
        body, inputs = self._expression(node)
        step = Step(node, inputs, [node], _program(inputs, body, [node]), body, node.shape)
        if node.kind is Kind.REDUCTION:
            step.loop, step.axes = node.operands[0].shape, node.detail
        return step

    def _joined(self, old: Step, new: Step) -> Step | None:
        if old.loop != new.loop or len(old.results) == _MAX_RESULTS:
            return None
        if old.axes != new.axes and None not in (old.axes, new.axes):
            return None
        # The new node may use the old step's results, but only element by element.
        dependent = set(old.results).intersection(new.inputs)
        for node in sorted(new.body, key=_by_serial) if dependent else ():
            if not dependent.isdisjoint(node.operands):
                dependent.add(node)
        if any(x.kind is not Kind.ELEMENTWISE and x is not new.last for x in dependent):
            return None
        if new.last.kind is Kind.LAYOUT and dependent:
            return None
        body, results = old.body | new.body, old.results + new.results
        inputs = [x for x in dict.fromkeys(old.inputs + new.inputs) if x not in body]
        if len(inputs) > _MAX_INPUTS:
            return None
        axes = new.axes if old.axes is None else old.axes
        program = _program(inputs, body, results)
        step = Step(new.last, inputs, results, program, body, old.loop, axes)
        return None if self._refusal(step) else step

    def _split(self, node: Node, refusal: Error) -> Node:
        """The operand to store, of the first node in the expression that the operator refuses."""
        while inner := self._inner(node):
            steps = [self._step_for(operand) for operand in inner]
            refused = next((step.last for step in steps if self._refusal(step)), None)
            if refused is None:
                return max(steps, key=lambda step: len(step.body)).last
            node = refused
        raise refusal

    def _place(self, node: Node) -> None:
        while refusal := self._refusal(step := self._step_for(node)):
            operand = self._split(node, refusal)
            self._stored.add(operand)
            self._place(operand)
        first = max((self._places.get(x, 0) for x in step.inputs), default=0)
        for place in range(max(first, len(self._steps) - _STEPS_TO_SEARCH), len(self._steps)):
            if joined := self._joined(self._steps[place], step):
                self._steps[place], self._places[node] = joined, place
                return
        self._append(step)

    def _append(self, step: Step) -> None:
        self._places.update(dict.fromkeys(step.results, len(self._steps)))
        self._steps.append(step)

    def steps(self) -> list[Step]:
        for node, users in self._users.items():
            if node.kind is Kind.OPERATOR:
                self._append(Step(node, list(node.operands), users))
            elif node in self._stored and node not in self._sent and node.kind is not Kind.RESULT:
                self._place(node)
        needed = self._outputs.union(*(step.inputs for step in self._steps))
        for step in self._steps:
            if step.program is not None and not needed.issuperset(step.results):
                step.results = [x for x in step.results if x in needed] or step.results
                step.program = _program(step.inputs, step.body, step.results)
        return self._steps


def fuse(outputs: tuple[Node, ...], data: Data, is_remote: bool) -> list[Step]:
    """The steps that compute the outputs, in order. No output may be an input."""
    return _Fuser(outputs, data, is_remote).steps()
