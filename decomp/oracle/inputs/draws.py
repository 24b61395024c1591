"""Random arguments for the calls of an op: arrays of one dtype whose values follow a regime."""

import enum
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from decomp.names import resolve
from decomp.oracle.calls import Call
from decomp.oracle.inputs.values import as_dtype, specials
from prims import dtypes
from prims.core import Array, Number, Op, Shape
from prims.dtypes import DType

Calls: TypeAlias = Iterator[Call]


class Regime(enum.Enum):
    """A kind of data."""

    ORDINARY = enum.auto()
    #: A few values, each many times, both zeros among them.
    TIES = enum.auto()
    #: All below zero, so that a zero from padding or from an initial value shows.
    NEGATIVE = enum.auto()
    #: A large mean with a small spread.
    OFFSET = enum.auto()
    #: So far apart that their exponentials overflow and underflow.
    SPREAD = enum.auto()
    #: Small beside an `eps`.
    SMALL = enum.auto()
    #: Near the top of a half-precision or integer dtype, so that a total overflows it.
    LARGE = enum.auto()
    #: So large or so small that their squares leave the range.
    HUGE = enum.auto()
    MINUTE = enum.auto()
    CONSTANT = enum.auto()
    ZERO = enum.auto()
    NAN = enum.auto()
    #: A few infinities, and some zeros for them to meet in a product.
    INFINITE = enum.auto()
    #: Mostly minus infinity, as after masking.
    MASKED = enum.auto()
    #: The special values of the dtype.
    SPECIAL = enum.auto()


def regimes(names: str) -> tuple[Regime, ...]:
    """The regimes with these names."""
    return tuple(Regime[name] for name in names.upper().split())


#: For ops that only move values, that compare them, that add them up, and that normalise them.
MOVED = regimes("special")
ORDERED = regimes("ties negative offset large constant nan infinite masked special")
SUMMED = regimes("ties negative offset large small constant zero nan infinite")
NORMALISED = regimes("negative offset large small constant zero nan")


@dataclass
class Draw:
    """Makes the arguments of calls of one op. Calling it with a shape gives data in the regime."""

    op: Op
    dtype: DType
    rng: np.random.Generator
    regime: Regime = Regime.ORDINARY

    def __call__(self, *shape: int) -> Array:
        if self.regime is Regime.SPECIAL:
            return np.array(self.rng.choice(specials(self.dtype), shape))
        if self.dtype == dtypes.bool_:
            share = {Regime.ZERO: 0, Regime.CONSTANT: 1, Regime.LARGE: 1}.get(self.regime, 0.5)
            return np.array(self.rng.random(shape) < share)
        if self.dtype in dtypes.INTEGER:
            return self.of(self._integers(shape))
        if self.dtype in dtypes.COMPLEX:
            return self.of(self._reals(shape) + 1j * self._reals(shape))
        return self.of(self._reals(shape))

    def _integers(self, shape: Shape) -> Array:
        low, high = (int(x) for x in dtypes.limits(self.dtype))
        ranges = {
            Regime.TIES: (max(low, -1), 2),
            Regime.NEGATIVE: (-9, -1) if low else (1, 9),
            Regime.OFFSET: (high // 64 * 5, high // 64 * 5 + 9),
            Regime.LARGE: (high - 9, high),
            Regime.CONSTANT: (3, 3),
            Regime.ZERO: (0, 0),
        }
        low, high = ranges.get(self.regime, (max(low, -9), 9))
        return self.rng.integers(low, high, shape, endpoint=True)

    def _reals(self, shape: Shape) -> Array:
        rng, info = self.rng, dtypes.finfo(self.dtype)
        x, chance = rng.standard_normal(shape), rng.random(shape)
        few = chance <= max(min(0.2, 3 / max(x.size, 1)), chance.min(initial=1))
        match self.regime:
            case Regime.TIES:
                return rng.choice([-1.5, -1.0, -0.0, 0.0, 1.0, 1.0, 2.0, 2.0], shape)
            case Regime.NEGATIVE:
                return -1 - np.abs(x)
            case Regime.OFFSET:
                return math.ldexp(rng.choice([-1.1, 1.1]), info.nmant // 2 + 2) + x
            case Regime.SPREAD:
                return x * float(-np.log(dtypes.finfo(dtypes.computation(self.dtype)).tiny))
            case Regime.SMALL:
                return x * float(rng.choice([1e-3, 1e-4 if info.bits == 16 else 1e-7]))
            case Regime.LARGE:
                return (0.5 + chance / 2) * float(rng.choice([900, 60000]))
            case Regime.HUGE:
                return x * math.pow(info.max, 0.6)
            case Regime.MINUTE:
                return x * math.pow(info.tiny, 0.7)
            case Regime.CONSTANT:
                return np.full(shape, rng.choice([-3.0, 1.0, 1.5]))
            case Regime.ZERO:
                return np.zeros(shape)
            case Regime.NAN:
                return np.where(few, np.nan, x)
            case Regime.INFINITE:
                return np.where(few, np.copysign(np.inf, x), x * (chance < 0.8))
            case Regime.MASKED:
                return np.where(chance < 0.7, -np.inf, x)
        return x

    def serves(self, *ops: object) -> bool:
        """Whether the calls are those of one of `ops`."""
        return self.op in map(resolve, ops)

    def takes(self, parameter: str) -> bool:
        """Whether the op has this parameter."""
        return parameter in self.op.signature.parameters

    def sample(self, calls: list[Call], count: float) -> list[Call]:
        """`count` of the calls on average, in their order."""
        chosen = self.rng.permutation(len(calls))[: int(max(count, 0) + self.rng.random())]
        return [calls[index] for index in sorted(chosen)]

    def of(self, values: ArrayLike) -> Array:
        """`values` in the dtype."""
        return as_dtype(values, self.dtype)

    def plain(self, *shape: int) -> Array:
        """Ordinary data whatever the regime, as for a weight."""
        return Draw(self.op, self.dtype, self.rng)(*shape)

    def between(self, low: float, high: float, *shape: int) -> Array:
        """Uniform data whatever the regime."""
        return self.of(self.rng.uniform(low, high, shape))

    def index(self, size: int, *shape: int, low: int = 0) -> Array:
        """Positions below `size`, which may repeat."""
        return np.array(self.rng.integers(low, size, shape))

    def distinct(self, size: int, *shape: int, dim: int = -1) -> Array:
        """Positions below `size` that do not repeat along `dim`."""
        full = list(shape)
        full[dim] = size
        order = np.argsort(self.rng.random(full), dim)
        return np.ascontiguousarray(np.take(order, range(shape[dim]), dim))

    def mask(self, *shape: int) -> Array:
        """Bools."""
        return np.array(self.rng.random(shape) < 0.5)

    def number(self, x: float) -> Number:
        """The Python number nearest to `x` that the dtype holds."""
        held = self.of(abs(x) if self.dtype == dtypes.uint8 else x)
        number: Number = (
            held.astype(complex).real if self.dtype in dtypes.INEXACT else held
        ).item()
        return number

    @property
    def wider(self) -> DType:
        """A dtype to ask for with `dtype=`."""
        if self.dtype in dtypes.INTEGRAL or self.dtype == dtypes.float64:
            return dtypes.float32 if self.dtype == dtypes.float64 else dtypes.float64
        return dtypes.complex128 if self.dtype in dtypes.COMPLEX else dtypes.float64


class Inputs(Protocol):
    """A way to make the calls of an op."""

    def calls(self, draw: Draw, effort: float, mixed: bool) -> Calls:
        """Calls of `draw.op` on tensors of `draw.dtype`, and of others beside it if `mixed`.

        The first is an ordinary one. An `effort` below 1 gives about that share of the rest.
        """
