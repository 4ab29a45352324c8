"""Records gpud's operators, and noise."""

import copy
from typing import Any

import numpy as np

from .. import _convert, _gpud, _job
from . import graph
from .graph import BOOL, INT64, Kind, Node, Shape, UnsupportedError
from .recording import Recording
from .standin import StandIn, handles


def run(op: str, /, *arrays: Any, **keywords: Any) -> Any:
    """gpud.run, as a request of its own."""
    return _job.run(op, *arrays, **keywords)


@handles(run)
def _record(
    recording: Recording,
    op: str,
    /,
    *arrays: Any,
    out: Any = None,
    on: Any = None,
    timeout: Any = None,
    **attrs: Any,
) -> Any:
    if timeout is not None or (on is not None and on != recording.placement.name()):
        raise UnsupportedError(f"{op} has a place or a timeout of its own")
    if any(type(value) is StandIn for value in attrs.values()):
        raise UnsupportedError(f"an attribute of {op} has to be read")
    operands = tuple(
        recording.read(x if type(x) is StandIn else _convert.input_array(op, place, x))
        for place, x in enumerate(_job.given_inputs(arrays))
    )
    trial = _gpud.request(recording.placement.on, recording.placement.seconds_left())
    made = trial.step(op, [trial.declare(x.shape, x.dtype) for x in operands], attrs)
    data = recording.data
    data.attrs.append({name: copy.deepcopy(value) for name, value in attrs.items()})
    step = graph.node(Kind.OPERATOR, op, operands, (len(made),), BOOL, len(data.attrs) - 1)
    results = [
        graph.node(Kind.RESULT, "", (step,), *trial.layout(value), place)
        for place, value in enumerate(made)
    ]
    if out is None:
        return _job.one_or_all([recording.new(node) for node in results])
    fits = isinstance(out, np.ndarray) and [(x.shape, x.dtype) for x in results] == [
        (out.shape, out.dtype)
    ]
    if not fits:
        raise UnsupportedError(f"the out of {op} is not one array that fits")
    recording.write(recording.operand(out), results[0])
    return out


def folded_argmax(recording: Recording, x: Node, axis: int) -> Node | None:
    """The argmax of a zoom as one step, which stores none of the zoomed values, if it can be."""
    if x.kind is not Kind.RESULT or (step := x.operands[0]).text != "gpud.zoom":
        return None
    data = recording.data
    attrs = data.attrs[step.detail]
    first = (attrs.get("axis") or 0) % len(step.operands[0].shape)
    if "argmax" in attrs or first <= axis < first + np.size(attrs["shape"]):
        return None
    data.attrs.append({**attrs, "argmax": axis})
    step = graph.node(Kind.OPERATOR, step.text, step.operands, (1,), BOOL, len(data.attrs) - 1)
    return graph.node(Kind.RESULT, "", (step,), x.shape[:axis] + x.shape[axis + 1 :], INT64, 0)


def noise(recording: Recording, name: str, seed: Any, shape: Shape, dtype: graph.DType) -> StandIn:
    with recording.lock:
        node = graph.cast(recording.read(seed), INT64)
        text = f"{name}(%s,{shape},{dtype.name})"
        return recording.new(graph.node(Kind.ELEMENTWISE, text, (node,), shape, dtype))
