"""Puts steps into requests, keeps the plans, and runs them."""

import contextlib
import itertools
import os
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from .. import _gpud
from .._errors import DeadlineError, Error, InvalidError
from .._memory import is_immutable
from .._types import Array, Place
from .fusing import Step, fuse
from .graph import Data, Kind, Node

# The library's limits for a request.
_MAX_STEPS = 64
_MAX_VALUES = 256
_MAX_TEXT_BYTES = 32768

# A device runs one request at a time, so others get their turn after steps that load and store this
# much. A single step may be larger.
_FAIR_BYTES = 4 << 30
_BYTES_WORTH_A_REQUEST = 1 << 16
_MAX_KEPT_PLANS = 256


class Request(NamedTuple):
    steps: list[Step]
    inputs: list[Node]
    outputs: list[Node]
    last_uses: list[Node]  # The inputs that no later request needs.


Plan: TypeAlias = list[Request]


class Placement(NamedTuple):
    """Where a call runs, and the time.monotonic() by which it must end."""

    on: Place
    deadline: float | None

    def name(self) -> str:
        return self.on or os.environ.get("GPUD_ON") or "auto"

    def seconds_left(self) -> float | None:
        if self.deadline is None:
            return None
        if (seconds := self.deadline - time.monotonic()) <= 0:
            raise DeadlineError("function: its timeout passed before it had run")
        return seconds


def _starts(steps: list[Step], outputs: set[Node]) -> list[int]:
    """The first step of each request. The cuts are those that leave the fewest bytes alive."""
    last_uses = {x: place for place, step in enumerate(steps) for x in step.inputs}
    changes = [0] * (len(steps) + 1)
    for place, step in enumerate(steps):
        for node in step.results:
            if node in last_uses:
                trips = 1 if node in outputs else 2
                changes[place + 1] += trips * node.nbytes
                changes[last_uses[node] + 1] -= trips * node.nbytes
    alive = list(itertools.accumulate(changes))
    # An integer in a program's text may be far longer than the {N} that stands for it.
    texts = [len(text) + 18 * text.count("{") + 1 for text in (s.program or "" for s in steps)]
    sizes = [sum(x.nbytes for x in step.inputs + step.results) for step in steps]

    best = [(0, 0)]  # For the steps before each place: the least cost, and the last start.
    for end in range(1, len(steps) + 1):
        choices: list[tuple[int, int]] = []
        values: set[Node] = set()
        unused = text = size = 0
        for start in range(end - 1, max(end - _MAX_STEPS, 0) - 1, -1):
            step = steps[start]
            values.update(step.inputs, step.results)
            if step.program is None:  # An operator's outputs count even if nothing uses them.
                unused += step.last.size - len(step.results)
            text, size = text + texts[start], size + sizes[start]
            is_over = len(values) + unused > _MAX_VALUES or text > _MAX_TEXT_BYTES
            if choices and (is_over or size > _FAIR_BYTES):
                break
            choices.append((best[start][0] + alive[start] + _BYTES_WORTH_A_REQUEST, start))
        best.append(min(choices))
    starts = [best[-1][1]]
    while starts[-1]:
        starts.append(best[starts[-1]][1])
    return starts[::-1]


def _plan(outputs: tuple[Node, ...], data: Data, is_remote: bool) -> Plan:
    steps = fuse(outputs, data, is_remote)
    needed, requests = set(outputs), []
    for start, end in list(itertools.pairwise([*_starts(steps, needed), len(steps)]))[::-1]:
        made = dict.fromkeys(x for step in steps[start:end] for x in step.results)
        used = dict.fromkeys(x for step in steps[start:end] for x in step.inputs)
        inputs, wanted = [x for x in used if x not in made], [x for x in made if x in needed]
        if wanted:
            last_uses = [x for x in inputs if x not in needed]
            requests.append(Request(steps[start:end], inputs, wanted, last_uses))
            needed.update(inputs)
    return requests[::-1]


def add_steps(
    request: "_gpud.Request", steps: list[Step], data: Data, numbers: dict[Node, int]
) -> None:
    """`numbers` has the request's value for each input, and gets those of the results."""
    for step in steps:
        made = request.step(step.op, [numbers[x] for x in step.inputs], step.attrs(data))
        for place, node in enumerate(step.results):
            numbers[node] = made[node.detail if node.kind is Kind.RESULT else place]


def _upload_once(plan: Plan, data: Data) -> dict[Node, Array]:
    """Constants for the inputs that would otherwise travel with each of several requests."""
    inputs = [
        {x: id(data.array(x)) for x in request.inputs if x.kind is Kind.INPUT} for request in plan
    ]
    uses = Counter(key for keys in inputs for key in set(keys.values()))
    constants: dict[int, Array] = {}
    for array in data.arrays:
        is_repeated = uses.pop(id(array), 0) > 1 and array.nbytes >= _BYTES_WORTH_A_REQUEST
        if is_repeated and not is_immutable(array):
            with contextlib.suppress(Error):  # It can still travel as it is.
                constants[id(array)] = _gpud.constant(array)
    return {x: constants[key] for keys in inputs for x, key in keys.items() if key in constants}


def _run(
    plan: Plan, data: Data, placement: Placement, targets: dict[Node, Array]
) -> dict[Node, Array]:
    values = _upload_once(plan, data) if len(plan) > 1 and placement.name() != "local" else {}
    for steps, inputs, outputs, last_uses in plan:
        request = _gpud.request(placement.on, placement.seconds_left())
        arrays = [values[x] if x in values else data.array(x) for x in inputs]
        sent: dict[int, int] = {}  # By identity, so that an array that is used twice travels once.
        for array in arrays:
            if id(array) not in sent:
                sent[id(array)] = request.input(array)
        numbers = {node: sent[id(array)] for node, array in zip(inputs, arrays, strict=True)}
        add_steps(request, steps, data, numbers)
        for node in outputs:
            request.output(numbers[node], targets.get(node))
        request.run()
        request.finish("function")
        for node in outputs:
            values[node] = targets[node] if node in targets else request.take(numbers[node])
        for node in last_uses:
            values.pop(node, None)
    return values


_plans: dict[tuple[tuple[Node, ...], bool], Plan] = {}


def compute(
    outputs: tuple[Node, ...],
    data: Data,
    placement: Placement,
    targets: dict[Node, Array],
    observe: Callable[[Plan, Data], None] | None,
) -> dict[Node, Array]:
    """The outputs' arrays. Those in `targets` are written there, and must overlap no input."""
    key = (outputs, bool(data.integers) and placement.name() in ("gpu", "daemon"))
    values = None
    if plan := _plans.get(key):
        try:
            values = _run(plan, data, placement, targets)
        except InvalidError:
            if not data.integers:
                raise
    if plan is None or values is None:
        # Rarely, a program fits one step only with the offsets that it was planned with.
        plan = _plan(outputs, data, key[1])
        if len(_plans) >= _MAX_KEPT_PLANS:
            for old in list(_plans)[: _MAX_KEPT_PLANS // 2]:
                _plans.pop(old, None)
        _plans[key] = plan
        values = _run(plan, data, placement, targets)
    if observe:
        observe(plan, data)
    return values
