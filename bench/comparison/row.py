"""Checks and times one workload, for gpud and for each of its peers."""

import argparse
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .case import Array, Call, Case, MissingFeatureError, Peer, arrays
from .timing import TURN_SECONDS, take_turns, time_turn

NEAR_COPY = 1.3  # A time within this factor of memcpy's meets any --min-ratio.


@dataclass
class Row:
    workload: str
    shapes: list[tuple[int, ...]]
    ms: dict[str, float] = field(default_factory=dict)  # By contender, with gpud and memcpy.
    fastest_peer: str | None = None
    ratio: float | None = None
    check: str = ""
    failure: str | None = None
    notes: list[str] = field(default_factory=list)


@dataclass
class Reference:
    """The first peer that runs, whose answer the others must match."""

    peer: Peer
    call: Call
    first_answer: list[Array]

    def answer(self) -> list[Array]:
        return arrays(self.peer.convert(self.call()))


def prepare_peers(
    case: Case, modules: dict[str, Any], notes: list[str]
) -> tuple[Reference | None, dict[str, Call]]:
    """Returns the reference, and the calls to time. Notes each peer that is left out."""
    needed = dict.fromkeys(peer.module for peer in case.peers)
    notes += [f"{module} missing" for module in needed if module not in modules]
    reference, calls = None, {}
    for peer in (peer for peer in case.peers if peer.module in modules):
        try:
            call = peer.prepare(modules[peer.module])
            result = peer.convert(call())  # The checked call is also the warm-up.
            reference = reference or Reference(peer, call, arrays(result))
            case.verify(result, reference.first_answer)
            if peer.timed:
                calls[peer.name] = call
        except Exception as error:
            notes.append(f"{peer.name} left out: {error}")
    return reference, calls


def time_calls(case: Case, calls: dict[str, Call]) -> dict[str, float]:
    seconds = dict.fromkeys(calls, TURN_SECONDS) | {"memcpy": TURN_SECONDS / 5}
    return take_turns(
        {name: partial(time_turn, calls[name], case.refresh, seconds[name]) for name in calls}
    )


def measure(name: str, case: Case, options: argparse.Namespace, modules: dict[str, Any]) -> Row:
    row = Row(name, [x.shape for x in case.inputs])
    reference, peers = prepare_peers(case, modules, row.notes)
    if reference is None or not peers:
        row.failure = "no usable peer"
        return row
    block = np.ones(sum(x.nbytes for x in case.inputs + reference.first_answer) // 2, np.uint8)
    calls = peers | {"memcpy": partial(np.copyto, block.copy(), block)}
    if not options.peers_only:
        try:
            run = case.gpud_call(options.on)
            case.verify(run(), reference.first_answer)
            ms = time_calls(case, calls | {"gpud": run})
            case.refresh()  # It is checked again, now that any cache is warm.
            row.check, row.ms = case.verify(run(), reference.answer()), ms
        except MissingFeatureError as error:
            row.failure = str(error)
        except Exception as error:
            row.failure = f"{type(error).__name__}: {error}"
    row.ms = row.ms or time_calls(case, calls)
    row.fastest_peer = min(peers, key=row.ms.__getitem__)
    if "gpud" in row.ms:
        row.ratio = row.ms[row.fastest_peer] / row.ms["gpud"]
        if row.ratio < options.min_ratio and row.ms["gpud"] > NEAR_COPY * row.ms["memcpy"]:
            row.failure = f"ratio below {options.min_ratio:g}"
        if options.min_mean and any(peer.module not in modules for peer in case.peers):
            row.failure = "--min-mean needs every peer installed"
    return row
