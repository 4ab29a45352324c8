"""Loads libgpud-tensorflow, which gives TensorFlow the op GpudRun."""

import ctypes
import itertools
import os
from pathlib import Path

import tensorflow as tf

from .. import _calls

_NAME = "libgpud-tensorflow.so"
_DEVICES = {1: "local_cpu", 2: "daemon_cpu", 3: "gpu"}
_REASON_COUNT = 64


def _totals(library: ctypes.CDLL) -> _calls.Totals:
    totals: _calls.Totals = {}
    for device, reason in itertools.product(_DEVICES, range(_REASON_COUNT)):
        if count := library.gpud_tensorflow_total(device, reason):
            name = library.gpud_reason_name(reason).decode() if reason else None
            totals[_DEVICES[device], name] = count
    return totals


def load() -> None:
    path = Path(__file__).parents[1] / "lib" / _NAME
    try:
        tf.load_op_library(str(path))
    except tf.errors.OpError as error:
        raise ImportError(f"gpud cannot load its ops for TensorFlow: {error.message}") from None
    # This finds the copy that was loaded first, which is the one whose kernel runs.
    library = ctypes.CDLL(_NAME, os.RTLD_NOLOAD)
    library.gpud_tensorflow_problem.restype = library.gpud_reason_name.restype = ctypes.c_char_p
    library.gpud_tensorflow_total.restype = ctypes.c_uint64
    if problem := library.gpud_tensorflow_problem():
        raise ImportError(
            f"gpud cannot register its ops with TensorFlow {tf.__version__}: {problem.decode()}"
        )
    _calls.other_totals[_NAME] = lambda: _totals(library)
