"""A value of a simulation, exact and in several noisy runs at once; and the source of the noise."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from decomp.oracle.arrays import wide_dtype, widened
from decomp.oracle.noise.formats import Format
from prims import dtypes
from prims.core import Array, Shape
from prims.dtypes import DType

#: How many noisy runs go through a graph beside the exact one.
RUNS = 4
_TABLE = 2**20


def distinct(x: Array) -> Array:
    """`x` with each broadcast dimension cut to one element."""
    if all(x.strides):
        return x
    return x[(*(slice(None) if stride else slice(1) for stride in x.strides), ...)]


class Chain(NamedTuple):
    """The additions that made a value, which a kernel may merge with those that follow."""

    #: How many terms they are, if it is added to another value.
    terms: int = 1
    #: How many, if it is itself one term of a longer sum. Adding anything else ends that.
    inner: int = 1


_NO_CHAIN = Chain()


@dataclass(slots=True)
class Ensemble:
    """One value of a graph."""

    exact: Array
    #: The value in each noisy run; none if nothing has rounded it.
    noisy: Sequence[Array] = ()
    #: The machine epsilon of the narrowest format that is known to hold it.
    eps: float = 0.0
    chain: Chain = _NO_CHAIN
    #: What the prims themselves give, if the value follows from constants alone.
    constant: Array | None = None
    #: Whether it depends on a cotangent, and so belongs to a backward pass.
    backward: bool = False
    #: Whether it is made of whole numbers by its nature, so that arithmetic on it is exact.
    is_whole: bool = False

    @classmethod
    def of(cls, x: Array, constant: bool = False, backward: bool = False) -> "Ensemble":
        """An array that nothing has rounded."""
        exact = widened(x)
        is_whole = constant and not x.ndim and exact.dtype.kind == "f" and float(exact).is_integer()
        return cls(
            exact, (), eps_of(x.dtype), _NO_CHAIN, x if constant else None, backward, is_whole
        )

    @property
    def shape(self) -> Shape:
        """The shape of the exact value."""
        return tuple(self.exact.shape)

    @property
    def is_float(self) -> bool:
        """Whether it is real or complex, and not an integer or a truth value."""
        return self.exact.dtype.kind in "fc"

    def runs(self) -> Sequence[Array]:
        """The value in each run."""
        return self.noisy or [self.exact] * RUNS

    def deviation(self, run: int) -> Array:
        """How far a run is from the exact value. An infinity is not at all, if both have it."""
        wide = wide_dtype(self.exact.dtype)
        found = np.asarray(np.subtract(self.runs()[run], self.exact, dtype=wide))
        if not np.isfinite(found.sum()):
            found[self.runs()[run] == self.exact] = 0
        return found

    def map(self, change: Callable[[int, Array], Array]) -> "Ensemble":
        """The ensemble with `change` applied to each run, once for a broadcast element."""
        changed = (change(run, distinct(x)) for run, x in enumerate(self.runs()))
        shape = self.shape
        noisy = [np.asarray(x) if x.shape == shape else np.broadcast_to(x, shape) for x in changed]
        return Ensemble(self.exact, noisy, self.eps, self.chain, self.constant, self.backward)


@functools.cache
def eps_of(dtype: DType) -> float:
    """The machine epsilon of a dtype; 0 if it is not inexact."""
    return float(dtypes.finfo(dtype).eps) if dtype in dtypes.ANY_INEXACT else 0.0


@functools.cache
def _normals() -> Array:
    return np.random.default_rng(0).standard_normal(2 * _TABLE)


class Noise:
    """Seeded draws. Normal ones are windows on one table, since drawing would take most time."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def number(self) -> float:
        """A standard normal number."""
        return self._rng.standard_normal()

    def like(self, x: Array) -> Array:
        """Standard normal numbers in the shape of `x`, complex if it is."""
        count = x.size * (1 + (x.dtype.kind == "c"))
        if count <= _TABLE:
            found = self._window(count)
        else:
            sizes = [_TABLE] * (count // _TABLE) + [count % _TABLE]
            found = np.concatenate([self._window(size) for size in sizes])
        return (found.view(np.complex128) if count > x.size else found).reshape(x.shape)

    def runs(self, x: Array) -> Iterable[Array]:
        """Such numbers for each run."""
        if x.dtype.kind == "f" and RUNS * x.size <= _TABLE:
            return self._window(RUNS * x.size).reshape(RUNS, *x.shape)
        return (self.like(x) for _ in range(RUNS))

    def rounded(self, x: Ensemble, format: Format) -> Ensemble:
        """`x` rounded to `format`, in each run on a grid that is stretched at random.

        So equal values get equal errors and small ones are lost, as they are on the real grid.
        """
        if x.eps == format.eps or (x.eps > format.eps and format.smallest_normal < 2.0**-100):
            return x
        held = format.rounded(distinct(x.exact)) == distinct(x.exact)
        if not x.noisy and held.all():
            return x

        def change(run: int, values: Array) -> Array:
            scale = 2 ** self._rng.uniform(-0.5, 0.5)
            found = format.rounded(values, scale, format.truncates and run % 2 == 0)
            return np.where(held & (values == distinct(x.exact)), values, found) if some else found

        some = np.any(held & (distinct(x.exact) != 0))
        return replace(x.map(change), eps=max(format.eps, x.eps))

    def redrawn(self, x: Ensemble) -> Ensemble:
        """`x` with errors as large as its own, but which do not cancel against those."""
        if not (x.noisy and x.is_float):
            return x
        noisy = [np.asarray(x.exact + self.number() * x.deviation(run)) for run in range(RUNS)]
        return replace(x, noisy=noisy)

    def mirrored(self, x: Ensemble) -> Ensemble:
        """As `redrawn`, for errors that go through it many times: each run's keep their size."""
        if not (x.noisy and x.is_float):
            return x
        runs = enumerate(x.noisy)
        noisy = [np.asarray(x.exact - x.deviation(i)) if self.number() < 0 else y for i, y in runs]
        return replace(x, noisy=noisy)

    def _window(self, count: int) -> Array:
        start = int(self._rng.random() * _TABLE)
        return _normals()[start : start + count]
