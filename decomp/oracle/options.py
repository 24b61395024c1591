"""What a check is asked to do. `check` documents each option."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

import refs
from decomp.oracle import pytorch
from decomp.oracle.baselines import Baseline
from decomp.oracle.candidates import ARRAYS
from decomp.oracle.noise.formats import PRECISIONS
from prims import dtypes as all_dtypes
from prims.dtypes import DType, as_dtype

#: float32 comes first, so that a fault of every dtype is shown in it.
_FIRST = (refs.float32, refs.float16, refs.bfloat16, refs.float64, refs.int32, refs.int64)
_LAST = (refs.int16, refs.int8, refs.uint8, refs.bool, refs.complex64, refs.complex128)
EVERY_DTYPE = [*_FIRST, *_LAST, *sorted(all_dtypes.ALL - {*_FIRST, *_LAST}, key=str)]
#: The longest timeout, in seconds: a day.
_MOST_SECONDS = 86_400


@dataclass(frozen=True, kw_only=True)
class CheckOptions:
    """The options of one check. A wrong one is refused when they are put together."""

    dtypes: list[DType] | None = None
    oracle: str | Callable[..., object] = "exact"
    arrays: str = "numpy"
    inputs: object = None
    max_ulp: float | None = None
    flush_subnormals: bool = False
    exhaustive: bool = False
    seed: int = 0
    executor: Executor | None = None
    like: object = None
    sizes: Mapping[str, Sequence[int]] | None = None
    precision: str | None = None
    backward: bool = False
    ignored: frozenset[str] = frozenset()
    baseline: Baseline | None = None
    isolate: bool = False
    timeout: float | None = None
    #: What an isolated kernel's process must do before it can load the kernel, if it is no fork.
    prepare: Callable[[], object] | None = None

    def __post_init__(self) -> None:
        if problem := self._wrong_value() or self._conflict():
            raise ValueError(f"check: {problem}")

    def _wrong_value(self) -> str | None:
        if self.precision not in (None, *PRECISIONS):
            return f"precision must be one of {(*PRECISIONS,)}, got {self.precision!r}."
        if self.arrays not in ARRAYS:
            return f"arrays must be one of {ARRAYS}, got {self.arrays!r}."
        if self.max_ulp is not None and not _number(self.max_ulp) >= 0:
            return f"max_ulp must be a number that is 0 or more, got {self.max_ulp!r}."
        if not isinstance(self.seed, int | np.integer) or self.seed < 0:
            return f"seed must be an int that is 0 or more, got {self.seed!r}."
        if self.timeout is not None and not 0 < _number(self.timeout) <= _MOST_SECONDS:
            return f"timeout must be above 0 and at most {_MOST_SECONDS} s, got {self.timeout!r}."
        return None

    def _conflict(self) -> str | None:
        if self.executor is not None and not self.exhaustive:
            return "an executor runs only exhaustive checks. Pass exhaustive=True."
        if self.executor is not None and self.isolate:
            return "an executor's processes are its own to watch. Leave out isolate or executor."
        if self.like is not None and (self.exhaustive or self.dtypes is not None):
            return (
                "with like, the dtypes and shapes are the example's. Leave out dtypes and "
                "exhaustive."
            )
        if self.exhaustive and self.backward:
            return "an exhaustive check judges no gradients. Leave out backward or exhaustive."
        if self.timeout is not None and not self.isolate:
            return "only an isolated kernel can be stopped. Isolate one, or leave out timeout."
        if self.baseline and self.exhaustive and refs.float32 in (self.dtypes or ()):
            return (
                "a sweep of float32 passes over what follows a fault, so it takes no baseline. "
                "Use ignore, max_ulp or flush_subnormals."
            )
        return None


def _number(x: object) -> float:
    return float(x) if isinstance(x, numbers.Real) else math.nan


def as_dtypes(given: object) -> list[DType]:
    """Dtypes from one or several, in any spelling, PyTorch's too."""
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    try:
        return list(dict.fromkeys(as_dtype(pytorch.from_dtype(x)) for x in several))
    except TypeError:
        known = all_dtypes.listed(all_dtypes.STORABLE)
        raise TypeError(f"check: dtypes must be among {known}; got {given!r}.") from None
