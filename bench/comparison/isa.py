"""Holds gpud and its peers to the same instruction set."""

import os
import sys

# Each library reads its setting once, as it loads. OpenCV dispatches on groups of features, and
# switching off a feature leaves its groups on, so both are named. IPP is a library inside OpenCV,
# as MKL, oneDNN and FBGEMM are inside PyTorch.
SETTINGS = {
    "avx2": {
        "GPUD_ISA": "avx2",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "OPENBLAS_CORETYPE": "Haswell",
        "OPENCV_CPU_DISABLE": "AVX512F,AVX512-COMMON,AVX512-SKX,AVX512-CNL,AVX512-CLX,AVX512-ICL",
        "OPENCV_IPP": "avx2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "FBGEMM_ENABLE_INSTRUCTIONS": "AVX2",
    }
}


def hold_to(isa: str) -> None:
    """Starts the program again with the settings, if it lacks any: NumPy has loaded already."""
    if not SETTINGS[isa].items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, {**os.environ, **SETTINGS[isa]})
