"""Shows how far a solver has got, without cutting its one request into several."""

import contextlib
import threading
import time
from typing import Any, Self, TextIO

import numpy as np

from .._memory import empty

_REFRESH_SECONDS = 0.1
_KEPT_SECONDS = 1.0  # The line of a shorter solve is erased, so that a loop leaves no trail.
_UNWRITTEN = -1


class Progress:
    """Watches `residuals`, the solver's second output, from a thread.

    A CPU writes it in place as it goes, in this process or in the daemon. A GPU sends it only at
    the end, so until then the line has just the time.
    """

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], stream: TextIO) -> None:
        self.residuals = empty(shape, dtype)
        self.residuals.fill(_UNWRITTEN)
        self._stream = stream
        self._start = time.monotonic()
        self._width = 0
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="gpud-progress", daemon=True)

    def __enter__(self) -> Self:
        self._show(self._describe())
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._finished.set()
        self._thread.join()
        is_kept = time.monotonic() - self._start >= _KEPT_SECONDS
        self._show(self._describe(), "\n" if is_kept else "")
        if not is_kept:
            self._show("", "\r")

    def _watch(self) -> None:
        while not self._finished.wait(_REFRESH_SECONDS):
            self._show(self._describe())

    def _describe(self) -> str:
        history = self.residuals.reshape(-1, self.residuals.shape[-1])
        images, iterations = history.shape
        parts = [f"{time.monotonic() - self._start:.1f} s"]
        if written := np.count_nonzero(history != _UNWRITTEN):
            image, last = divmod(written - 1, iterations)
            residual = history[image, last]
            # An image that has stopped repeats its last residual.
            while last and history[image, last - 1] == residual:
                last -= 1
            parts[:0] = [f"iteration {last + 1} of {iterations}", f"residual {residual:.2e}"]
            if images > 1:
                parts.insert(0, f"image {image + 1} of {images}")
        return "solving: " + ", ".join(parts)

    def _show(self, line: str, end: str = "") -> None:
        with contextlib.suppress(OSError, ValueError):  # A lost terminal must not lose the image.
            self._stream.write(f"\r{line:{self._width or 1}}{end}")
            self._stream.flush()
        self._width = len(line)
