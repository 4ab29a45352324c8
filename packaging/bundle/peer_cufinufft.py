"""cuFINUFFT, on the arrays of CuPy or else PyTorch. All three use CUDA's default stream."""

import importlib
import importlib.util
from functools import partial

from peer import Peer, planned_nufft


def load() -> Peer:
    arrays = "peer_cupy" if importlib.util.find_spec("cupy") else "peer_torch"
    device = importlib.import_module(arrays).device()
    if not device.is_gpu:
        raise RuntimeError("it needs a GPU, and CuPy or PyTorch to hold arrays there")
    # This comes second, so that it finds the CUDA libraries that those two load from their wheels.
    cufinufft = importlib.import_module("cufinufft")
    nufft = partial(planned_nufft, cufinufft, device)
    return Peer(f"cuFINUFFT {cufinufft.__version__}", device, {"nufft": nufft})
