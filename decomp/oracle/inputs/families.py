"""Drawing calls from a description of the valid ones, so that its choices and axes are covered."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

import refs
from decomp.oracle.arrays import channels_last, stepped, transposed
from decomp.oracle.calls import Call
from decomp.oracle.inputs.draws import Axis, CallPlan, Calls, Draw, Options, OverBudgetError, Picks
from decomp.oracle.inputs.regimes import ONLY_REAL, Regime
from prims import dtypes
from prims.core import Op

#: Yields the call that its Draw picks. Then it may yield corner cases and calls that must be
#: refused, which are made only once.
Description: TypeAlias = Callable[[Draw], Calls]

#: Just past 32, 128, 512, 1,024, 4,096 and 65,536.
_LENGTHS = (33, 131, 521, 1031, 4099, 65_599)
*_, LONG, _LONGEST = _LENGTHS
#: The elements of a tensor that are spent on the axes beside a long one, and on all axes at once.
_BESIDE, _AT_ONCE = 5000, 150_000
#: The share of the calls on images that are made again with their channels last.
_CHANNELS_LAST = 0.15
#: The optional parameters that programs pass by position as well as by keyword.
_BY_POSITION = {"dim", "keepdim", "bias", "stride", "padding", "offset", "diagonal", "n"}


@dataclass(frozen=True)
class Family:
    """Inputs that are drawn from a description."""

    description: Description
    #: The kinds of data to try beside the ordinary.
    regimes: tuple[Regime, ...]
    #: Whether the op takes tensors that are not row-major.
    strided: bool = True
    #: Parameters that a kernel may lack, and that no other coverage must therefore depend on.
    seldom: tuple[str, ...] = ()

    def calls(self, draw: Draw, effort: float, mixed: bool) -> Calls:
        """Small calls first, so that a fault is shown on a small one if it can be."""
        first, *corners = self.description(replace(draw, asked={}, picked={}))
        yield first
        planner = Planner(self.description, draw, effort, self.seldom)
        layouts = [transposed, stepped] if self.strided else []
        regimes = [
            r for r in self.regimes if draw.dtype in dtypes.ANY_FLOATING or r not in ONLY_REAL
        ]
        yield from draw.sample([*corners, *_refused(draw.op, first)], effort)
        yield from draw.sample([first.map(layout) for layout in layouts], 2 * effort)
        if draw.takes("memory_format"):
            yield from draw.sample([*_in_each_format(first)], effort)
        on_images = []
        for call in itertools.chain(planner.small(regimes), planner.large(regimes)):
            on_images += [call] * (_rank(call) == max(_rank(first), 4))  # A batch, that is.
            if draw.rng.random() < 0.3:
                call = _by_position(draw.op, call)
            is_laid_out = layouts and draw.rng.random() < 0.25
            yield call.map(layouts[draw.rng.integers(2)]) if is_laid_out else call
        if self.strided:  # Many libraries have separate kernels for this layout.
            yield from (call.map(channels_last) for call in draw.sample(on_images, _CHANNELS_LAST))


class Planner:
    """Finds what a description asks for, and then makes the plans that cover it.

    Below full `effort`, random picks stand in for covering, and only a share of the plans is run.
    """

    def __init__(
        self, description: Description, draw: Draw, effort: float, seldom: Sequence[str] = ()
    ) -> None:
        self._description, self._draw, self._effort = description, draw, effort
        self._seldom = set(seldom)
        self.choices: dict[str, Options] = {}
        self.axes: dict[str, Axis] = {}
        #: For each choice and axis, picks under which the description asks for it.
        self._reaching: dict[str, Picks] = {}
        #: The call with each option, while all else is as usual as can be.
        self._alone: list[Call] = []
        pending: list[Picks] = [{}]
        for picks in pending:
            call, found = self._run(CallPlan(picks))
            self._alone.append(call)
            for name in [name for name in found.asked if name not in self._reaching]:
                self._reaching[name] = picks
                if isinstance(asked := found.asked[name], Axis):
                    self.axes[name] = asked
                else:
                    self.choices[name] = asked
                    pending += [{**picks, name: index} for index in range(1, asked.options)]
        self._options = [{name: i} for name, x in self.choices.items() for i in range(x.options)]

    def small(self, regimes: Sequence[Regime]) -> Calls:
        """Each option alone, each pair of them, each in each regime, and the least sizes."""
        yield from self._draw.sample(self._alone[1:], self._effort)
        pairs = itertools.combinations(self._options, 2)
        yield from self._covering([a | b for a, b in pairs if a.keys() != b.keys()], CallPlan())
        yield from self._mixed(CallPlan(sizes=dict.fromkeys(self.axes, 3)), 2)
        for regime in regimes:
            yield from self._covering(self._options, CallPlan(regime=regime))
        for place, (name, axis) in enumerate(self.axes.items()):
            for length in range(axis.least, max(axis.least + 1, 2)):
                plan = CallPlan(self._reaching[name], {name: length})
                yield from self._mixed(plan, 2) if place else self._with_each_option(name, plan)

    def large(self, regimes: Sequence[Regime] = ()) -> Calls:
        """All axes past a tile, multiples of 16, and each axis long in turn."""
        tiled = [name for name, axis in self.axes.items() if axis.is_tiled]
        if tiled:
            sixteens = {name: 32 - 16 * (place > 0) for place, name in enumerate(tiled)}
            yield from self._covering(self._options, CallPlan(sizes=sixteens, budget=_AT_ONCE))
            for regime in regimes:
                yield from self._mixed(CallPlan({}, sixteens, regime, _AT_ONCE), 1)
            for start, count in ((33, 2), (131, 1)) if tiled[1:] else ():
                sizes = {name: start + 2 * place for place, name in enumerate(tiled)}
                yield from self._mixed(CallPlan(sizes=sizes, budget=_AT_ONCE), count)
            for name in tiled:
                sizes = dict.fromkeys(tiled, 16) | {name: 528}
                yield from self._mixed(CallPlan(self._reaching[name], sizes, budget=_AT_ONCE), 1)
        for place, name in enumerate(self.axes):
            yield from self._long(name, self._draw.sample(regimes, 0.15) if place else regimes)
        yield from self._longest()

    def _long(self, name: str, regimes: Sequence[Regime]) -> Calls:
        lengths = [n for n in _LENGTHS if n <= min(self.axes[name].most, LONG)]
        for place, length in enumerate(lengths):
            yield from self._mixed(self._stretched(name, length), 1, as_usual=place % 2 == 0)
        for length in lengths[-1:]:
            yield from self._with_each_option(name, self._stretched(name, length, Regime.LATE))
            for regime in regimes:
                yield from self._mixed(self._stretched(name, length, regime), 1)
                yield from self._mixed(self._stretched(name, 70, regime), 1, as_usual=False)

    def _longest(self) -> Calls:
        """Each axis past 65,536 with every operand. In brief only the first, in float16."""
        names = [name for name, axis in self.axes.items() if axis.most >= _LONGEST]
        operands = {n: 1 for n, x in self.choices.items() if x.is_operand and n not in self._seldom}
        for name in names[: None if self._effort == 1 else self._draw.dtype == dtypes.float16]:
            plan = self._stretched(name, _LONGEST, Regime.LATE)
            yield from self._made(replace(plan, picks={**operands, **plan.picks}))

    def _stretched(self, name: str, length: int, regime: Regime = Regime.ORDINARY) -> CallPlan:
        others = dict.fromkeys(self.axes if length > 1024 else (), 2)
        budget = max(_BESIDE, 2.2 * length)
        return CallPlan(self._reaching[name], others | {name: length}, regime, budget)

    def _with_each_option(self, axis: str, plan: CallPlan) -> Calls:
        return self._covering([option | {axis: 0} for option in self._options], plan)

    def _mixed(self, plan: CallPlan, count: float, as_usual: bool = True) -> Calls:
        """`count` calls under random picks, but for the first if that is to be `as_usual`."""
        rng = self._draw.rng
        for index in range(math.ceil(count)):
            if rng.random() < self._effort**1.5:
                free = {n: x for n, x in self.choices.items() if n not in self._seldom}
                picks = {n: int(rng.integers(x.options)) for n, x in free.items()}
                is_usual = as_usual and not index
                yield from self._made(
                    plan if is_usual else replace(plan, picks={**picks, **plan.picks})
                )

    def _covering(self, wanted: Sequence[Picks], plan: CallPlan) -> Calls:
        """Calls that between them make each of the `wanted` picks that can be made."""
        if self._effort < 1 or not wanted:
            yield from self._mixed(plan, 1 + len(wanted) ** 0.6)
            return
        shuffled = [wanted[index] for index in self._draw.rng.permutation(len(wanted))]
        for is_seldom in (False, True):
            left = [x for x in shuffled if any(x.get(n) for n in self._seldom) == is_seldom]
            while left:
                first = self._reached(left[0])
                merged = dict(first)
                for picks in map(self._reached, left[1:]):
                    if all(merged.get(name, index) == index for name, index in picks.items()):
                        merged |= picks
                # One pick may keep the description from asking for another.
                for picks in (merged, first):
                    call, met = self._fitted(replace(plan, picks=picks))
                    if call and left[0].items() <= met.items():
                        left = [x for x in left if not x.items() <= met.items()]
                        yield call
                        break
                else:
                    left.pop(0)

    def _reached(self, picks: Picks) -> Picks:
        needed = {key: index for name in picks for key, index in self._reaching[name].items()}
        return {**needed, **picks}

    def _made(self, plan: CallPlan) -> Calls:
        return filter(None, self._fitted(plan)[:1])

    def _fitted(self, plan: CallPlan) -> tuple[Call | None, Picks]:
        """The call and its picks. A plan that is over its budget is cut down or given up."""
        for each in _cut_down(plan):
            with contextlib.suppress(OverBudgetError):
                call, draw = self._run(each)
                return call, draw.picked
        return None, {}

    def _run(self, plan: CallPlan) -> tuple[Call, Draw]:
        draw = Draw(self._draw.op, self._draw.dtype, self._draw.rng, plan)
        return next(self._description(draw)), draw


def _cut_down(plan: CallPlan) -> Iterator[CallPlan]:
    """The plan, and then with one axis after another at its least, if only one is long."""
    yield plan
    short = [name for name, length in plan.sizes.items() if length < 16]
    if len(short) == len(plan.sizes) - 1:
        for name in reversed(short):
            plan = replace(plan, sizes={**plan.sizes, name: 1})
            yield plan
        yield replace(plan, budget=8 * plan.budget)


def _rank(call: Call) -> int:
    return max((x.ndim for x in call.arrays()), default=0)


def _refused(op: Op, first: Call) -> Calls:
    """The ordinary call with a mode that does not exist, and with dims that its tensor lacks."""
    rank = _rank(first)
    wrong: list[tuple[str, object]] = [(name, "unknown") for name in op.traits.modes]
    wrong += [("dim", dim) for dim in (rank, rank + 1, -rank - 1) if "dim" in op.binder.named]
    names = op.binder.positional[: len(first.args)]
    for name, x in wrong:
        if name in names:
            args = (x if key == name else y for key, y in zip(names, first.args, strict=True))
            yield replace(first, args=tuple(args))
        else:
            yield replace(first, kwargs=first.kwargs | {name: x})


def _in_each_format(first: Call) -> Calls:
    """The ordinary call with each memory format, on tensors of its rank that lie another way."""
    ranks = {refs.contiguous_format: 3, refs.channels_last: 4, refs.channels_last_3d: 5}
    for format, rank in ranks.items():
        call = first.map(partial(np.resize, new_shape=(2, 3, 4, 5, 2)[:rank]))
        call = call.map(transposed) if format is refs.contiguous_format else call
        yield replace(call, kwargs=call.kwargs | {"memory_format": format})


def _by_position(op: Op, call: Call) -> Call:
    """The call with no keywords, if programs would write it so."""
    parameters = list(op.signature.parameters.values())[len(call.args) :][: len(call.kwargs)]
    names = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    if call.kwargs.keys() != _BY_POSITION.intersection(names):
        return call
    return Call((*call.args, *(call.kwargs[name] for name in names)), {})
