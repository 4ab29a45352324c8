"""torchkbnufft with its default kernel, which has no setting for a tolerance."""

from functools import partial

import torchkbnufft
from peer import Call, Peer
from peer_torch import DEVICE, device, upload
from workloads import Workload


def nufft(work: Workload) -> Call:
    """It has only the forward type 2 and its adjoint, which are those of the workloads."""
    source, points = work.inputs
    is_adjoint = work.attrs["transform_type"] == "type_1"
    kind = torchkbnufft.KbNufftAdjoint if is_adjoint else torchkbnufft.KbNufft
    layer = kind(im_size=work.attrs["grid_shape"]).to(DEVICE)
    run = partial(layer, upload(source[None]), upload(points.T))
    return Call(f"{kind.__name__} at its default accuracy", run, lambda x: x[0], limit=5e-3)


def load() -> Peer:
    return Peer(f"torchkbnufft {torchkbnufft.__version__}", device(), {"nufft": nufft})
