"""Streams of random numbers."""

from __future__ import annotations

import operator
import os
from typing import Any

import numpy as np

from prims.core import STATE, Interpreter
from prims.errors import UntraceableError


def _unpredictable() -> int:
    return int.from_bytes(os.urandom(8)) >> 1


class Generator:
    """A stream of random numbers. A seed repeats it, but it is not PyTorch's stream."""

    def __init__(self, device: Any = "cpu") -> None:
        if str(device) != "cpu":
            raise RuntimeError(f"Generator: the only device is 'cpu', got {device!r}.")
        self._seed = _unpredictable()
        #: The trace under which it was last seeded.
        self._seeded_under: Interpreter | None = None
        self._started: np.random.Generator | None = None

    def _stream(self) -> np.random.Generator:
        # Started on first use, which keeps numpy.random out of `import refs`.
        if self._started is None:
            self._started = np.random.Generator(np.random.PCG64(self._seed))
        return self._started

    def manual_seed(self, seed: int) -> Generator:
        """Restart the stream from `seed`, and return the generator."""
        self._seed, self._started = operator.index(seed) % 2**64, None
        self._seeded_under = STATE.get().trace
        return self

    def seed(self) -> int:
        """Restart the stream from an unpredictable seed, and return that seed."""
        return self.manual_seed(_unpredictable()).initial_seed()

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return self._seed


default_generator = Generator()
stream_of = Generator._stream  # noqa: SLF001 (for the kernel that draws, and not for users)


def require_traceable(generator: Generator) -> None:
    """Refuse to record a draw after a seeding that the graph would not repeat."""
    if (trace := generator._seeded_under) and not trace.finished:  # noqa: SLF001
        raise UntraceableError(
            "the traced function seeds a generator and draws from it, but a graph would only draw. "
            "Seed it outside the function."
        )
