"""The words in which the valid calls of an op are described: axes, choices and random data.

A description asks its Draw for each size and each choice by name. The Draw answers as its CallPlan
says, and records what was asked, from which `families.py` makes further plans.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from decomp.names import resolve
from decomp.oracle.arrays import wide_dtype
from decomp.oracle.calls import Call
from decomp.oracle.inputs.regimes import Regime, drawn
from decomp.oracle.inputs.values import in_dtype
from prims import dtypes
from prims.core import Array, Number, Op, Shape
from prims.dtypes import DType
from prims.signatures import Arguments

T = TypeVar("T")
Calls: TypeAlias = Iterator[Call]
#: The index of an option for each choice, by name.
Picks: TypeAlias = Mapping[str, int]

#: The usual sizes. They differ, so that mixing up two axes shows.
_SMALL = (4, 3, 5, 2, 6)
_RANKS = (2, 1, 3, 4, 0, 5)


@dataclass(frozen=True)
class CallPlan:
    """Which call to make. A choice that it omits takes its first option, and an axis is small."""

    picks: Picks = field(default_factory=dict)
    sizes: Mapping[str, int] = field(default_factory=dict)
    regime: Regime = Regime.ORDINARY
    #: The most elements of one tensor.
    budget: float = math.inf


@dataclass(frozen=True)
class Axis:
    """A size that is free between two limits."""

    least: int
    most: float
    #: Whether kernels cut it into tiles, as they do rows and channels but not a batch or a window.
    is_tiled: bool


@dataclass(frozen=True)
class Options:
    """A parameter, or another matter, that has a few options."""

    options: int
    #: Whether it is between leaving out a tensor and passing it.
    is_operand: bool = False


class OverBudgetError(Exception):
    """A tensor has more elements than the plan allows."""


@dataclass
class Draw:
    """Makes the arguments of one call of an op. Calling it with a shape gives data."""

    op: Op
    dtype: DType
    rng: np.random.Generator
    plan: CallPlan = field(default_factory=CallPlan)
    #: What the description has asked for so far, and the option that it got; for an axis, 0.
    asked: dict[str, Axis | Options] = field(default_factory=dict)
    picked: dict[str, int] = field(default_factory=dict)

    def size(self, name: str, least: int = 0, most: float = math.inf, usual: int = 0) -> int:
        """The length of an axis that kernels cut into tiles."""
        return self._length(name, Axis(least, most, True), usual)

    def count(self, name: str, least: int = 0, most: float = math.inf, usual: int = 2) -> int:
        """A length that is long in its turn, but not together with the others."""
        return self._length(name, Axis(least, most, False), usual)

    def _length(self, name: str, axis: Axis, usual: int) -> int:
        self.asked[name], self.picked[name] = axis, 0
        place = [key for key, x in self.asked.items() if isinstance(x, Axis)].index(name)
        usual = usual or _SMALL[(place + sum(self.plan.picks.values())) % len(_SMALL)]
        return int(min(max(self.plan.sizes.get(name, usual), axis.least), axis.most))

    def pick(self, name: str, *options: T) -> T:
        """One of the options. The first is the usual one."""
        self.asked[name] = Options(len(options))
        self.picked[name] = self.plan.picks.get(name, 0) % len(options)
        return options[self.picked[name]]

    def has(self, parameter: str) -> bool:
        """Whether to pass this optional tensor, if the op takes it."""
        if not self.takes(parameter):
            return False
        is_passed = self.pick(parameter, False, True)
        self.asked[parameter] = Options(2, is_operand=True)
        return is_passed

    def optional(self, **tensors: Array) -> Arguments:
        """Each of these tensors that the op takes, or not."""
        return {name: x for name, x in tensors.items() if self.has(name)}

    def options(self, *declared: str, **values: Sequence[object]) -> Arguments:
        """For each of these parameters that the op takes, one of its values, or its default.

        The values of a flag or a mode are `declared` by the op itself.
        """
        chosen = {}
        for name in filter(self.takes, (*declared, *values)):
            p = self.op.signature.parameters[name]
            known = values.get(name) or self.op.traits.modes.get(name) or [not p.default]
            left_out = [] if p.default is p.empty else [p.empty]
            if (x := self.pick(name, *left_out, *known)) is not p.empty:
                chosen[name] = x
        return chosen

    def shape(self, *ranks: int, least: int = 0, most: float = math.inf) -> Shape:
        """A shape of one of these ranks, or of any up to 5."""
        rank = self.pick("rank", *(ranks or _RANKS))
        tiled = [self.size(name, least, most) for name in ("columns", "rows")[:rank]]
        return (*self.batch(rank - len(tiled), least, most), *tiled[::-1])

    def batch(self, rank: int, least: int = 0, most: float = math.inf) -> Shape:
        """The sizes of so many leading dims."""
        return (1, 3, 2, self.count("batch", least, most))[-rank:] if rank > 0 else ()

    def dim(self, rank: int, name: str = "dim") -> int:
        """A dim at either end or in between, counted from either end."""
        return self.pick(name, -1, 0, min(1, rank - 1), -min(2, rank))

    def along(
        self,
        *ranks: int,
        least: int = 0,
        most: float = math.inf,
        length: int | None = None,
        lanes: int = 0,
    ) -> tuple[Shape, int]:
        """A shape of at least so many `lanes`, and a dim whose `length` is an axis unless given."""
        length = self.size("length", least, most) if length is None else length
        rank = self.pick("rank", *(ranks or _RANKS[:4]))
        dim, rows = self.dim(rank), [self.size("rows", lanes)] if rank > 1 else []
        shape = [*self.batch(rank - 2, lanes), *rows]
        shape.insert(dim % rank, length)
        return tuple(shape), dim

    def broadcasting(self, name: str, shape: Shape) -> Shape:
        """`shape`, or one that broadcasts to it."""
        ones = (1,) * len(shape)
        return self.pick(name, shape, shape[-1:], (*shape[:-1], *ones[:1]), ())

    def afforded(self, shape: Shape) -> Shape:
        """`shape`, if a tensor of it is within the budget."""
        if math.prod(shape) > self.plan.budget:
            raise OverBudgetError
        return shape

    def __call__(self, *shape: int) -> Array:
        return self.under(self.plan.regime, *shape)

    def under(self, regime: Regime, *shape: int) -> Array:
        """Data in this regime, whatever the plan's."""
        return drawn(regime, self.dtype, self.rng, self.afforded(shape))

    def serves(self, *ops: object) -> bool:
        """Whether the calls are those of one of `ops`."""
        return self.op in map(resolve, ops)

    def takes(self, parameter: str) -> bool:
        """Whether the op has this parameter."""
        return parameter in self.op.signature.parameters

    def sample(self, items: Sequence[T], share: float) -> list[T]:
        """That share of the items on average, in their order."""
        chosen = self.rng.permutation(len(items))[: int(share * len(items) + self.rng.random())]
        return [items[index] for index in sorted(chosen)]

    def of(self, values: ArrayLike) -> Array:
        """`values` in the dtype."""
        return in_dtype(values, self.dtype)

    def plain(self, *shape: int) -> Array:
        """Ordinary data whatever the regime, as for a weight."""
        return self.under(Regime.ORDINARY, *shape)

    def between(self, low: float, high: float, *shape: int) -> Array:
        """Uniform data whatever the regime."""
        return self.of(self.rng.uniform(low, high, self.afforded(shape)))

    def index(self, size: int, *shape: int, low: int = 0) -> Array:
        """Positions below `size`, which may repeat. The last one is among them."""
        positions = np.array(self.rng.integers(low, size, self.afforded(shape)))
        positions.flat[1:2] = size - 1
        return positions

    def distinct(self, size: int, *shape: int, dim: int = -1) -> Array:
        """Positions below `size` that do not repeat along `dim`, starting with the last one."""
        full = list(shape)
        full[dim] = size
        keys = self.rng.random(self.afforded(tuple(full)))
        np.moveaxis(keys, dim, 0)[-1:] = 0
        order = np.argsort(keys, dim)
        return np.ascontiguousarray(np.take(order, range(shape[dim]), dim))

    def mask(self, *shape: int) -> Array:
        """Bools."""
        return np.array(self.rng.random(self.afforded(shape)) < 0.5)

    def number(self, x: float) -> Number:
        """The Python number nearest to `x` that the dtype holds."""
        held = self.of(abs(x) if self.dtype == dtypes.uint8 else x)
        number: Number = (
            held.astype(complex).real if self.dtype in dtypes.ANY_INEXACT else held
        ).item()
        return number

    @property
    def wider(self) -> DType:
        """A dtype to ask for with `dtype=`."""
        return dtypes.float32 if self.dtype == dtypes.float64 else wide_dtype(self.dtype)


def resized(shape: Shape, dim: int, length: int) -> Shape:
    """`shape` with another length along `dim`."""
    return tuple(length if axis == dim % len(shape) else n for axis, n in enumerate(shape))


class Inputs(Protocol):
    """A way to make the calls of an op."""

    def calls(self, draw: Draw, effort: float, mixed: bool) -> Calls:
        """Calls of `draw.op` on tensors of `draw.dtype`, and of others beside it if `mixed`.

        The first is an ordinary one. An `effort` below 1 gives about that share of the rest.
        """
