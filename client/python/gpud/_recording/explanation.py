"""What Function.explain() gives."""

import linecache
import re
import sys
from types import FrameType
from typing import NamedTuple

from .graph import Data, Kind, Node, name_of
from .plans import Plan

_GIVEN = (Kind.INPUT, Kind.SCALARS)


class Source(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        code = linecache.getline(self.file, self.line).strip()
        return f"{self.file}:{self.line}" + (f" ({code})" if code else "")


class Cut(NamedTuple):
    file: str
    line: int
    reason: str


class RequestSummary(NamedTuple):
    steps: tuple[str, ...]  # Their operators.
    input_bytes: int
    output_bytes: int


class Explanation(str):
    """Text for people, with `requests` and `cuts` for programs."""

    requests: list[RequestSummary]
    cuts: list[Cut]

    def __repr__(self) -> str:
        return str(self)


def source_line() -> Source:
    """The nearest line outside gpud and NumPy."""
    frame: FrameType = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in (
        "gpud",
        "numpy",
        "contextlib",
    ):
        frame = frame.f_back
    return Source(frame.f_code.co_filename, frame.f_lineno)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def _layouts(nodes: list[Node]) -> str:
    return ", ".join(f"{name_of(node.dtype)}{list(node.shape)}" for node in nodes)


def _spaced(program: object) -> str:
    """Programs are sent without spaces, since a request's text is limited."""
    text = re.sub(r"([,;])(?![ )])", r"\1 ", str(program)).replace(":", ": ", 1)
    return re.sub(r"\b(v\d+)=(?!=)", r"\1 = ", text)


class Log:
    def __init__(self) -> None:
        self._requests: list[RequestSummary] = []
        self._cuts: list[Cut] = []
        self._lines: list[str] = []
        self._sources: dict[Node, Source] = {}

    def note(self, node: Node) -> None:
        """Remembers the line that made this node and any operands that have none."""
        source, unvisited = source_line(), [node]
        while unvisited:
            if (node := unvisited.pop()) not in self._sources:
                self._sources[node] = source
                unvisited += node.operands

    def add_cut(self, reason: str, source: Source | None = None) -> None:
        source = source or source_line()
        line = f"cut at {source}: {reason}"
        if self._lines[-1:] != [line]:
            self._cuts.append(Cut(*source, reason))
            self._lines.append(line)

    def add_plan(self, plan: Plan, data: Data) -> None:
        for request in plan:
            if request is not plan[0]:
                first = request.steps[0].results[0]
                self.add_cut("the body is too long for one request", self._sources.get(first))
            inputs = [data.array(x) if x.kind in _GIVEN else x for x in request.inputs]
            summary = RequestSummary(
                tuple(step.op.removeprefix("gpud.") for step in request.steps),
                sum({id(x): x.nbytes for x in inputs}.values()),
                sum(x.nbytes for x in request.outputs),
            )
            self._requests.append(summary)
            self._lines.append(
                f"request {len(self._requests)}: {_count(len(request.steps), 'step')}, "
                f"{_count(summary.input_bytes, 'byte')} in, {summary.output_bytes:,} out"
            )
            for op, step in zip(summary.steps, request.steps, strict=True):
                program = f"  {_spaced(step.attrs(data)['program'])}" if step.program else ""
                self._lines.append(f"  {op} -> {_layouts(step.results)}{program}")
        self._sources.clear()

    def explanation(self) -> Explanation:
        steps = sum(len(request.steps) for request in self._requests)
        moved = sum(request.input_bytes + request.output_bytes for request in self._requests)
        counts = [(len(self._requests), "request"), (steps, "step"), (moved, "byte")]
        heading = ", ".join(_count(*count) for count in [*counts, (len(self._cuts), "cut")])
        result = Explanation("\n".join([heading, *self._lines]))
        result.requests, result.cuts = self._requests, self._cuts
        return result
