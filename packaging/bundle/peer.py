"""What a peer, a library that gpud is compared with, consists of.

A module peer_NAME.py has a function load() that returns a Peer.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from workloads import Array, Workload


@dataclass
class Call:
    """A peer's equivalent of a workload, with its inputs on the device and its plans made."""

    name: str
    run: Callable[[], Any]
    convert: Callable[..., Any] = lambda *results: results  # To gpud's layout, on the host.
    limit: float = 0  # Replaces the workload's, for a peer that is less accurate by design.


@dataclass
class Device:
    """Where a peer computes. The defaults are for NumPy arrays, and only a GPU needs events."""

    name: str = "the CPU"
    is_gpu: bool = False
    upload: Callable[[Array], Any] = np.ascontiguousarray
    download: Callable[[Any], Array] = np.asarray
    copy: Callable[[Any, Any], Any] = np.copyto
    event: Any = None  # Makes an event that has record() and synchronize().
    milliseconds: Any = None  # Takes two events.


@dataclass
class Peer:
    name: str
    device: Device
    equivalents: Mapping[str, Callable[[Workload], Call]]  # By operator.
    needs_gpu: bool = True  # If so, it is compared on the CPU only beside a simulated GPU.


def planned_nufft(library: Any, device: Device, work: Workload) -> Call:
    """FINUFFT and cuFINUFFT have the same interface."""
    source, points = work.inputs
    plan = library.Plan(
        1 if work.attrs["transform_type"] == "type_1" else 2,
        work.attrs["grid_shape"],
        n_trans=len(source),
        eps=work.attrs["tol"],
        isign=1 if work.attrs["fft_direction"] == "backward" else -1,
        dtype=source.dtype.name,
    )
    plan.setpts(*(device.upload(np.ascontiguousarray(axis)) for axis in points.T))
    data = device.upload(source)
    out = plan.execute(data)
    return Call("Plan.execute", lambda: plan.execute(data, out=out))
