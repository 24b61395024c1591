"""Calls of pointwise ops, derived from the roles of their arguments."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from decomp.oracle.arrays import stepped, transposed
from decomp.oracle.calls import Call, Operand
from decomp.oracle.inputs.draws import Calls, Draw
from decomp.oracle.inputs.families import Planner
from decomp.oracle.inputs.values import around, binades, edges, everyday, in_dtype, specials
from prims import dtypes
from prims.core import Array, Attrs, Number, Op
from prims.dtypes import DType
from prims.prim import Prim
from prims.traits import Rounding
from refs.core.pointwise import Pointwise
from refs.core.roles import Role

#: Sets of operands, by position, that PyTorch lets all be Python numbers in one call. Our refs take
#: numbers anywhere, but a candidate need not.
SECOND, EITHER, BOTH = ((1,),), ((1,), (0,)), ((1,), (0,), (0, 1))
#: How many values a sweep has at full effort.
_SWEEP = 2048
#: Around the widths of vectors.
_LENGTHS = (1, 3, 7, 9, 17, 67)
#: After how many elements a large tensor repeats. It is a prime, so no tile is a multiple of it.
PERIOD = 61
_MIXED = {dtypes.bool_, dtypes.uint8, dtypes.int8, dtypes.int64, *dtypes.FLOATING, dtypes.complex64}


def roles_of(op: Op) -> dict[str, Role]:
    """The role of each argument of an elementwise op, but for `inplace`."""
    if isinstance(op, Pointwise):
        return {name: role for name, role in op.roles.items() if name != "inplace"}
    masks, roles = op.masks if isinstance(op, Prim) else 0, {}
    for index, (name, p) in enumerate(op.signature.parameters.items()):
        if p.kind is p.KEYWORD_ONLY or type(p.default) is bool:
            roles[name] = Role.STATIC
        elif type(p.default) is float:
            roles[name] = Role.PARAMETER
        else:
            roles[name] = Role.MASK if index < masks else Role.OPERAND
    return roles


@dataclass(frozen=True)
class Elementwise:
    """Inputs that follow from an op's signature, and what the signature does not say of them."""

    numbers: Sequence[tuple[int, ...]] = ()
    #: Arguments that PyTorch takes only by keyword, though our signature has them by position too.
    keywords: Sequence[str] = ()
    #: Values to try for the static arguments that are neither modes nor flags. The second is usual.
    statics: Mapping[str, Sequence[object]] = field(default_factory=dict)
    #: Two integer operands, changed where they would trap.
    safe: Callable[[Array, Operand], list[Operand]] | None = None

    def choices(self, op: Op) -> dict[str, Sequence[object]]:
        """The values to try for each static argument. Some may have to be refused."""
        known = {name: [*modes, "unknown"] for name, modes in op.traits.modes.items()}
        static = (name for name, role in roles_of(op).items() if role is Role.STATIC)
        return {name: known.get(name) or self.statics.get(name, (False, True)) for name in static}

    def calls(self, draw: Draw, effort: float, mixed: bool) -> Calls:
        """The sweeps over values, and a sample of the ways to pass arguments."""
        # The exact value of a float64 or complex result takes many times longer to find.
        slow = draw.dtype == dtypes.float64 or draw.dtype in dtypes.COMPLEX
        maker = _CallMaker(self, draw, int(_SWEEP * effort * (0.4 if slow else 1)))
        yield from maker.essential()
        further = [*maker.further(), *(maker.mixed() if mixed else ())]
        yield from draw.sample(further, effort)
        yield from Planner(maker.described, draw, effort).large()


class _CallMaker:
    """The calls of one op in one dtype. `size` is that of its sweeps over values."""

    def __init__(self, inputs: Elementwise, draw: Draw, size: int) -> None:
        self.draw, self.dtype, self.size, self.rng = draw, draw.dtype, size, draw.rng
        self.inputs, self.strict = inputs, isinstance(draw.op, Prim)
        self.signature, roles, choices = (
            draw.op.signature,
            roles_of(draw.op),
            inputs.choices(draw.op),
        )
        self.operands, self.parameters, self.fills, self.masks = (
            [name for name in roles if roles[name] is role]
            for role in (Role.OPERAND, Role.PARAMETER, Role.FILL, Role.MASK)
        )
        self.modes = [{name: x} for name, values in choices.items() for x in values]
        self.required = {
            name: choices[name][1] if name in choices else draw.number(0.5 + position)
            for position, (name, p) in enumerate(self.signature.parameters.items())
            if p.default is p.empty and name not in (*self.operands, *self.masks)
        }

    def call(
        self,
        operands: Sequence[Operand | None],
        others: Attrs | None = None,
        by_position: bool = False,
    ) -> Call:
        """A call with these operands. What else the op cannot do without is filled in."""
        if self.inputs.safe and self.dtype in dtypes.INTEGER:
            a, b = operands
            if isinstance(a, np.ndarray) and b is not None and np.shape(b) in ((), a.shape):
                operands = (
                    self.inputs.safe(a, b) if getattr(b, "dtype", a.dtype) == a.dtype else [a, b]
                )
        others = others or {}
        given = self.required | dict(zip(self.operands, operands, strict=True)) | dict(others)
        shapes = [getattr(x, "shape", ()) for x in operands]
        given = {name: self.draw.mask(*max(shapes, key=len)) for name in self.masks} | given
        args = []
        for name, p in self.signature.parameters.items():
            wanted = p.default is p.empty or (by_position and name not in self.inputs.keywords)
            if name not in given or p.kind is p.KEYWORD_ONLY or not wanted:
                break
            args.append(given.pop(name))
        return Call(
            tuple(args), {name: x for name, x in given.items() if x is not None or name in others}
        )

    def ordinary(self, *shape: int) -> list[Array]:
        """Operands of one shape. No integer is 0, which a division would refuse."""
        count = math.prod(shape)
        return self._nonzero(
            [everyday(self.dtype, self.rng, count).reshape(shape) for _ in self.operands]
        )

    def _nonzero(self, operands: list[Array]) -> list[Array]:
        if self.dtype not in dtypes.INTEGER:
            return operands
        return [operands[0], *(np.where(x == 0, x.dtype.type(1), x) for x in operands[1:])]

    def essential(self) -> Calls:
        """The sweeps over values, which no dtype goes without."""
        yield self.call(self.ordinary(19))
        for mode in [{}, *self.modes]:
            yield from (self.call(operands, mode) for operands in self._sweeps())

    def further(self) -> Calls:
        """The ways of passing operands and parameters."""
        yield from self._parameters()
        yield from self._numbers()
        yield from self._shapes()
        yield from self._short()

    def described(self, d: Draw) -> Calls:
        """A call of any size. Its tensors repeat a few values, of which some are special."""
        shape = d.afforded(d.shape(1, 2))
        tensors = [*self.operands, *self.masks]
        shapes = dict.fromkeys(tensors, shape)
        if len(tensors) > 1:
            shapes[tensors[1]] = d.pick("broadcast", shape, shape[-1:], (*shape[:-1], 1))
        special = self._moderate(specials(self.dtype))
        if self.inputs.safe and self.dtype in dtypes.INTEGER:
            special = special[special > dtypes.limits(self.dtype)[0]]
        operands = []
        for name, x in zip(self.operands, self.ordinary(PERIOD), strict=True):
            x[: len(special)] = special
            x[: len(special) : 2] = self.rng.permutation(special[::2])
            operands.append(np.resize(x, shapes[name]))
        others: dict[str, object] = {name: d.mask(*shapes[name]) for name in self.masks}
        setting = {name: d.number(2.0 ** (i - 1)) for i, name in enumerate(self.parameters)}
        settings: list[Attrs] = [{}, *filter(None, [setting]), *self.modes]
        others |= d.pick("setting", *settings)
        yield self.call(self._nonzero(operands), others)

    def _sweeps(self) -> Iterator[list[Array]]:
        dtype, rng, size, arity = self.dtype, self.rng, self.size, len(self.operands)
        # With three operands even an honest product overflows on the way, so the range is less.
        chain = arity > 2 and self.draw.op.traits.rounding is not Rounding.NEVER
        special = self._moderate(specials(dtype)) if chain else specials(dtype)
        grid = [x.ravel() for x in np.meshgrid(*[special] * arity)]
        chosen = rng.permutation(len(grid[0]))[: 2 * size]
        pairings = [x[chosen] for x in grid]
        if dtype in dtypes.INTEGER and arity > 1:
            yield pairings
            yield [x if i == 0 else x & 63 for i, x in enumerate(pairings)]
        yield self._nonzero(pairings)
        reach = self._reach() if chain else 1
        spread = [binades(dtype, rng, size // 2, reach) for _ in self.operands]
        yield self._nonzero(spread)
        yield self.ordinary(size)
        if dtype in dtypes.FLOATING and arity < 3:
            edge = edges(dtype)
            edge = edge[rng.permutation(len(edge))[: size if arity == 1 else size // 4]]
            yield [edge, self.ordinary(len(edge))[0]][:arity]
        if dtype in dtypes.FLOATING and arity > 1:
            yield from self._related(spread[0][: size // 4])

    def _related(self, x: Array) -> Iterator[list[Array]]:
        """Operands that are nearly equal or opposite, and ones that are far apart."""
        factors = [1, -1, 0.75, 3, *(1 + 2.0**-k for k in (5, 9, 20)), -1 - 2.0**-6]
        first = np.concatenate([x, self.ordinary(len(x))[0]])
        with np.errstate(all="ignore"):
            second = in_dtype(first.astype(float) * self.rng.choice(factors, len(first)), x.dtype)
        others = self.ordinary(len(first))
        yield [first, second, *others[2:]]
        yield [others[0], first, *others[2:]]

    def _reach(self) -> float:
        return 1 if self.dtype == dtypes.float16 else 0.25

    def _moderate(self, x: Array) -> Array:
        """`x` without the values that a product would carry out of range."""
        if self.dtype not in dtypes.FLOATING or self._reach() == 1:
            return x
        with np.errstate(invalid="ignore"):
            exponents = np.frexp(x.astype(float))[1]
        return np.extract(np.abs(exponents) <= dtypes.finfo(self.dtype).maxexp * self._reach(), x)

    def _settings(self) -> Iterator[dict[str, Number]]:
        """Parameters. Powers of two scale exactly, so that what is measured is the kernel."""
        if self.dtype in dtypes.INEXACT:
            values: list[Number] = [0.0, 1.0, -1.0, 0.125, 2.0, -0.5, 4, 1024.0, 2.0**-10]
            values += [0.5j] * (self.dtype in dtypes.COMPLEX)
            values += [2.0**30] * (dtypes.limits(self.dtype)[1] > 2.0**30)
            few: list[Number] = [-2.0, 0.0, 0.5, 4.0]
        else:
            few = [self.draw.number(x) for x in (-2, 0, 1, 5)]
            values = [*few, 0.5]
        yield from ({name: x} for name in self.parameters for x in values)
        for pair in itertools.combinations(self.parameters, 2):
            yield from (dict(zip(pair, xs, strict=True)) for xs in itertools.product(few, repeat=2))

    def _under(self, setting: dict[str, Number]) -> list[Array]:
        """Operands that meet the thresholds which `setting` makes."""
        if self.dtype not in dtypes.FLOATING:
            return self.ordinary(24)
        defaults = {name: self.signature.parameters[name].default for name in self.parameters}
        given = (defaults | self.required | setting).values()
        numbers = [x for x in given if type(x) is int or type(x) is float]
        ratios = [a / b for a, b in itertools.permutations([1, 1000, *numbers], 2) if b]
        points = around(dict.fromkeys(ratios), self.dtype)
        count = self.size // 32
        spread = binades(self.dtype, self.rng, count, self._reach())
        values = [specials(self.dtype), points, spread, everyday(self.dtype, self.rng, count)]
        x = self._moderate(np.concatenate(values))
        return [x, *(self.rng.permutation(x) for _ in self.operands[1:])]

    def _parameters(self) -> Calls:
        for index, setting in enumerate(self._settings()):
            yield self.call(self._under(setting), setting, by_position=index % 3 == 2)
        for name in self.parameters if self.dtype in dtypes.INEXACT else ():
            # Every digit of these counts. Operands of one size and sign keep them from cancelling.
            for x, sign in itertools.product((0.1, 3.3), (1, -1)):
                operands = [self.draw.between(sign - 0.25, sign + 0.25, 9) for _ in self.operands]
                yield self.call(operands, {name: self.draw.number(x)})

    def _python_numbers(self) -> Sequence[Number]:
        """Numbers of each type, all of which the dtype holds if it is of their category."""
        if self.dtype in dtypes.INTEGRAL:
            large = [x for x in (2**24 + 1, 2**53 + 1) if x < dtypes.limits(self.dtype)[1]]
            whole = [2, 1, 0, 3, True, *large, *([-1, -3] * (dtypes.limits(self.dtype)[0] < 0))]
            return whole if self.strict else [*whole, 2.0, 2.5]
        numbers = [2.0, 1.0, 0.0, 0.5, -1.0, 3, 1, 0, -2, -0.5, True, self.draw.number(0.1)]
        if self.dtype in dtypes.COMPLEX:
            return [*numbers, 0.5 - 2j]
        return [*numbers, -0.0, math.inf, -math.inf, math.nan]

    def _numbers(self) -> Calls:
        numbers, arity = self._python_numbers(), len(self.operands)
        places = EITHER if self.strict and arity == 2 else self.inputs.numbers
        special = self._moderate(specials(self.dtype)) if arity > 2 else specials(self.dtype)
        for place, (index, number) in itertools.product(places, enumerate(numbers)):
            if len(place) == arity and index % 4:
                continue
            arrays = [np.concatenate([self.rng.permutation(special), x]) for x in self.ordinary(24)]
            operands: list[Operand] = [*self._nonzero(arrays)]
            for position, x in zip(
                place, (number, numbers[(3 * index + 1) % min(len(numbers), 7)]), strict=False
            ):
                operands[position] = x
            mode = self.modes[index % len(self.modes)] if self.modes else {}
            yield self.call(operands, mode, by_position=bool(index % 2))
        for name in self.operands:
            if self.signature.parameters[name].default is None:
                absent = [None if other == name else special for other in self.operands]
                yield self.call(
                    [special, *(x if x is None else x[::-1].copy() for x in absent[1:])]
                )
                for number in numbers[::3]:
                    yield self.call([special, *(x if x is None else number for x in absent[1:])])
                yield self.call([special, *[None] * (arity - 1)])
        for name, fill in itertools.product(self.fills, [*numbers, self.draw.of(3)]):
            yield self.call([np.tile(special, 2)] * arity, {name: fill})

    def _shapes(self) -> Calls:
        shapes = [(), (0,), (3, 0, 2), (2, 1, 3, 2, 2), *((n,) for n in _LENGTHS)]
        yield from (self.call(self.ordinary(*shape), by_position=True) for shape in shapes)
        for layout in (transposed, stepped):
            yield self.call(self.ordinary(5, 9)).map(layout)
            operands = self.ordinary(6, 6)
            yield self.call([layout(operands[0]), *operands[1:]])
        tensors = [*self.operands, *self.masks]
        pairs = [
            ((), (5,)),
            ((1,), (5,)),
            ((4, 1), (1, 4)),
            ((3,), (2, 3, 3)),
            ((1,), (0,)),
            ((2,), (3,)),
        ]
        for name, pair in itertools.product(tensors if len(tensors) > 1 else (), pairs):
            shape_of = {n: pair[0] if n == name else pair[1] for n in tensors}
            operands = [self.ordinary(*shape_of[n])[-1] for n in self.operands]
            yield self.call(operands, {n: self.draw.mask(*shape_of[n]) for n in self.masks})

    def _short(self) -> Calls:
        """Special values in arrays too short for a vector, which take a kernel's scalar path."""
        arity = len(self.operands)
        special = specials(self.dtype)[: 7 if arity > 1 else None]
        grid = self._nonzero([x.ravel() for x in np.meshgrid(*[special] * arity)])
        for start in range(0, min(len(grid[0]), 51), 3):
            yield self.call([x[start : start + 3].copy() for x in grid])

    def mixed(self) -> Calls:
        """Calls whose last operand has another dtype, with values that every dtype holds."""
        for other in sorted(_MIXED - {self.dtype}, key=str) if len(self.operands) > 1 else ():
            for shape in ((4,), ()):
                first = [self.draw.of([1, 2, 3, 5]) for _ in self.operands[1:]]
                yield self.call([*first, _small(other, shape)])


def _small(dtype: DType, shape: tuple[int, ...]) -> Array:
    return in_dtype([2, 1, 3, 4] if shape else 2, dtype)
