"""FINUFFT on the CPU, for a machine that has no NUFFT library for its GPU."""

from functools import partial

import finufft
from peer import Device, Peer, planned_nufft


def load() -> Peer:
    device = Device()
    nufft = partial(planned_nufft, finufft, device)
    return Peer(f"FINUFFT {finufft.__version__}", device, {"nufft": nufft}, needs_gpu=False)
