"""Stands in for CuPy, which cannot run without a GPU, with the NumPy that it imitates."""

import os
import time
from types import SimpleNamespace

import numpy as np

__version__ = "on NumPy"
asarray = asnumpy = np.asarray
copyto, matmul = np.copyto, np.matmul
fft = SimpleNamespace(
    fftn=np.fft.ifftn if "WRONG_FFT" in os.environ else np.fft.fftn, rfftn=np.fft.rfftn
)


class Event:
    def record(self):
        self.time = time.perf_counter()

    def synchronize(self):
        self.end_time = self.time


cuda = SimpleNamespace(
    Event=Event,
    get_elapsed_time=lambda start, end: 1000 * (end.end_time - start.time),
    runtime=SimpleNamespace(getDeviceCount=lambda: 1),
)
