"""Stands in for cuFINUFFT, which cannot run without a GPU, with FINUFFT."""

import finufft

__version__ = "on FINUFFT"


class Plan(finufft.Plan):
    """cuFINUFFT's signature, and its refusal to convert points."""

    def __init__(self, nufft_type, n_modes, n_trans=1, eps=1e-6, isign=None, dtype="complex64"):
        super().__init__(nufft_type, n_modes, n_trans, eps, isign, dtype)

    def setpts(self, *axes):
        assert all(x.flags.c_contiguous and 2 * x.itemsize == self.dtype.itemsize for x in axes)
        super().setpts(*axes)
