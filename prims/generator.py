"""Streams of random numbers."""

from __future__ import annotations

import operator
import os
from typing import Any

import numpy as np


def _unpredictable() -> int:
    return int.from_bytes(os.urandom(8)) >> 1


class Generator:
    """A stream of random numbers. A seed repeats it, but it is not PyTorch's stream."""

    def __init__(self, device: Any = "cpu") -> None:
        if str(device) != "cpu":
            raise RuntimeError(f"Generator: the only device is 'cpu', got {device!r}.")
        self._seed = _unpredictable()
        self._started: np.random.Generator | None = None

    def _stream(self) -> np.random.Generator:
        # Started on first use, which keeps numpy.random out of `import refs`.
        if self._started is None:
            self._started = np.random.Generator(np.random.PCG64(self._seed))
        return self._started

    def manual_seed(self, seed: int) -> Generator:
        """Restart the stream from `seed`, and return the generator."""
        self._seed, self._started = operator.index(seed) % 2**64, None
        return self

    def seed(self) -> int:
        """Restart the stream from an unpredictable seed, and return that seed."""
        return self.manual_seed(_unpredictable()).initial_seed()

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return self._seed


default_generator = Generator()
stream_of = Generator._stream  # noqa: SLF001 (for the kernel that draws, and not for users)
