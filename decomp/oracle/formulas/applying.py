"""A pointwise op's formula, applied to the arguments of one call."""

import functools
import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy

from decomp.oracle.expected import Expected, of_exact_array
from decomp.oracle.formulas.definitions import FORMULAS, STATIC_VALUES
from decomp.oracle.formulas.evaluation import (
    Term,
    enclosure,
    integer_function,
    taken,
    term_of,
    wrapped,
)
from decomp.oracle.formulas.notation import Expr, Formula, cases, over_the_reals
from decomp.oracle.numerics.complexes import Box, as_rectangle, centre, enclose, from_parts, parts
from decomp.oracle.numerics.hardware import DOUBLE, is_special
from decomp.oracle.numerics.intervals import Arithmetic, Interval
from decomp.oracle.numerics.multiprecision import multiprecision
from decomp.oracle.numerics.rounding import MOST_BITS, ladder, narrowed, rounded
from prims import dtypes
from prims.core import Array, Attrs, Op, Shape
from prims.dtypes import DType
from prims.kernels.pointwise import convert
from prims.prim import Prim
from prims.values import as_value
from refs.core import is_tensor, known
from refs.core.pointwise import Pointwise, Role

#: Stands for a tensor or a number among the arguments of `formula_for`.
SYMBOL = ...
#: The relative step over which slopes are measured.
_STEP = 2.0**-20


def has_formula(op: Op) -> bool:
    """Whether `op` is defined by a formula."""
    return op.pointwise and op.name in FORMULAS


@functools.lru_cache(1024)
def formula_for(op: Op, arguments: tuple[Any, ...], dtype: DType) -> tuple[Formula, list[str]]:
    """The formula for these static arguments and operands of `dtype`, and its symbols in order."""
    define = FORMULAS[op.name]
    parameters = inspect.signature(define).parameters
    pairs = list(zip(parameters, arguments, strict=False))
    given = [sympy.Symbol(name) if x is SYMBOL else x for name, x in pairs]
    found = define(*given, **({"dtype": dtype} if "dtype" in parameters else {}))
    formula = found if isinstance(found, Formula) else Formula(sympy.S(found))
    return formula, [name for name, x in pairs if x is SYMBOL]


def as_number(expression: Expr) -> Expr:
    """`expression`, with 1 for true and 0 for false."""
    return expression if isinstance(expression, sympy.Expr) else cases((1, expression), 0)


@functools.lru_cache(1024)
def _terms(formula: Formula) -> list[Term]:
    return [term_of(as_number(form)) for form in formula[::-1] if form is not None]


@dataclass(frozen=True)
class Application:
    """A formula and the values of its symbols, each flat or a single element."""

    #: The stable form if there is one, and then the definition.
    terms: list[Term]
    values: dict[str, Array]
    shape: Shape
    #: The dtype of the operands, once they are promoted.
    dtype: DType
    #: The symbols that have no slope: masks, and constants that no kernel has to round.
    fixed: frozenset[str] = frozenset()
    #: Whether a parameter is negative, under which PyTorch's signs of zero are accidents.
    negative_parameter: bool = False

    @property
    def size(self) -> int:
        """The number of elements."""
        return int(np.prod(self.shape))

    def at(self, which: Array) -> "Application":
        """The application to the elements with the indices `which`."""
        values = {name: taken(x, which) for name, x in self.values.items()}
        return replace(self, values=values, shape=which.shape)

    def box(self, term: Term, arithmetic: Arithmetic) -> Box:
        """A flat box around the values of one of the terms."""
        boxes = {name: enclose(arithmetic, x) for name, x in self.values.items()}
        for name in self.fixed:  # A real factor of 1 leaves a complex infinity as it is.
            boxes[name] = parts(boxes[name])[0]
        box = enclosure(term, boxes, arithmetic)
        box = box.map(lambda end: end if end.size == self.size else np.repeat(end, self.size))
        if term is self.terms[-1]:
            return box  # type: ignore[no-any-return]
        edge = functools.reduce(np.logical_or, [is_special(centre(x)) for x in boxes.values()])
        return from_parts(*(part.unless(edge) for part in parts(box)))

    def narrow(
        self, arithmetics: Iterator[Arithmetic], use: Callable[[Array, Box], Array]
    ) -> Array:
        """Give `use` ever smaller boxes for the indices that it has yet to accept; return those."""
        pending = np.arange(self.size)
        while pending.size and (arithmetic := next(arithmetics, None)):
            for term in self.terms:
                if pending.size:
                    rest = self if pending.size == self.size else self.at(pending)
                    pending = pending[~use(pending, rest.box(term, arithmetic))]
        return pending


def _flat(x: Array, shape: Shape) -> Array:
    return x.reshape(1) if x.size == 1 else np.broadcast_to(x, shape).reshape(-1)


def application(op: Op, args: Sequence[Any], kwargs: Attrs) -> Application:
    """The formula of a call that `op` accepts. Arguments are promoted as its declaration says."""
    arguments: list[Any]
    fixed, negative = set(), False
    if isinstance(op, Prim):
        operands, attrs = op.normal_form(op.arguments(tuple(args), dict(kwargs)))
        arguments = [*op.values(operands), *attrs.values()]
        dtype = arguments[len(operands) - 1].dtype
    else:
        assert isinstance(op, Pointwise)
        given = op.prepared(op.defaults | dict(zip(op.roles, args, strict=False)) | dict(kwargs))
        dtype, arguments = op._dtypes(given)[0], []
        for index, name in enumerate(name for name in op.roles if name != "inplace"):
            x, role = op._cast(name, given[name], dtype), op.roles[name]
            if role is Role.MASK or (role is Role.PARAMETER and known(x) == 1):
                fixed.add(index)
            arguments.append(as_value(x) if is_tensor(x) else x)
            if role is Role.PARAMETER and x is not None:
                negative |= bool(np.real(arguments[-1]) < 0)
    places = [index for index, x in enumerate(arguments) if isinstance(x, np.ndarray)]
    static = tuple(SYMBOL if index in places else x for index, x in enumerate(arguments))
    formula, names = formula_for(op, static, dtype)
    shape = np.broadcast_shapes(*(arguments[index].shape for index in places))
    pairs = list(zip(names, places, strict=True))
    values = {name: _flat(arguments[index], shape) for name, index in pairs}
    constants = frozenset(name for name, index in pairs if index in fixed)
    return Application(_terms(formula), values, shape, dtype, constants, negative)


def _of_integers(applied: Application, dtype: DType) -> Expected:
    function = integer_function(applied.terms[-1], tuple(applied.values), applied.dtype)
    columns = [np.broadcast_to(x, (applied.size,)).tolist() for x in applied.values.values()]
    numbers = list(map(function, zip(*columns, strict=True)))
    if dtype in dtypes.INTEGRAL:
        return of_exact_array(np.array([wrapped(x, dtype) for x in numbers], dtype), applied.shape)
    box = Interval.of(multiprecision(112), np.array(list(map(int, numbers)), object))
    value, high, low, *_ = rounded(as_rectangle(box) if dtype in dtypes.COMPLEX else box, dtype)
    flat = Expected(narrowed(value, dtype), high, low, np.abs(high), False)
    return flat.reshaped(applied.shape)


def _estimate(applied: Application) -> Array:
    """The values to about nine digits."""
    found = np.full(applied.size, np.nan, np.clongdouble)

    def use(which: Array, box: Box) -> Array:
        found[which] = middle = centre(box)
        width = sum(part.arithmetic.floats(part.width) for part in parts(box))
        return np.asarray(~(width > np.abs(middle) * 2.0**-30) & ~parts(box)[0].lost)

    applied.narrow((x for x in ladder(dtypes.float32) if x.bits < MOST_BITS), use)
    return found


def _scale(applied: Application, y: Array, root: Array, dtype: DType) -> Array:
    """`|y|` plus each `|x dy/dx|`. At a jump, the slope is that of the side which `y` lies on."""
    scale = np.abs(y)
    # Far outside the dtype's range no slope matters, and mpmath would be slow to find it.
    least = np.longdouble(dtypes.finfo(dtype).smallest_subnormal) * 2.0**-40
    matters = np.flatnonzero((scale / 4 < dtypes.limits(dtype)[1]) & (scale > least) | root)
    names = [name for name in applied.values if name not in applied.fixed]
    # One evaluation serves all the symbols: each element is repeated once for each.
    elements, moved = np.tile(matters, len(names)), np.repeat(names, matters.size)
    slopes, pending = np.full(elements.size, np.inf, scale.dtype), np.arange(elements.size)
    for factor in (1 - _STEP, 1 + _STEP):
        at = elements[pending]
        part = applied.at(at)
        steps = {name: np.where(moved[pending] == name, factor, 1) for name in names}
        there = {name: centre(enclose(DOUBLE, part.values[name])) * steps[name] for name in names}
        change = _estimate(replace(part, values=part.values | there)) - y[at]
        slopes[pending] = np.fmin(slopes[pending], np.abs(change) / _STEP)
        pending = pending[slopes[pending] > 64 * scale[at]]
        if not pending.size:
            break
    np.add.at(scale, elements, np.where(slopes < np.inf, slopes, 0))
    return np.asarray(scale, np.float64)


def expected(applied: Application, dtype: DType, strict: bool) -> Expected:
    """The result in `dtype`. If `strict`, every sign and part is right, and there is no scale."""
    if applied.dtype in dtypes.INTEGRAL:
        return _of_integers(applied, dtype)
    target = dtype if dtype in dtypes.INEXACT else dtypes.float64
    wide = np.complex128 if dtype in dtypes.COMPLEX else np.float64
    value, high, low = (np.zeros(applied.size, wide) for _ in range(3))
    y = np.zeros(applied.size, np.clongdouble)
    # A root is where the value may be exactly zero, as opposed to too small for the dtype.
    signed, root = np.zeros((2, applied.size), bool)

    def use(which: Array, box: Box) -> Array:
        box = as_rectangle(box) if dtype in dtypes.COMPLEX else box
        found = rounded(box, target, each_part=strict)
        value[which], high[which], low[which], y[which] = *found[:3], centre(box)
        signed[which] = found.signed & found.zero
        root[which] = found.zero | ((found.value == 0) & ~found.signed)
        last = parts(box)[0].arithmetic.bits == MOST_BITS
        lenient = last or not strict or dtype in dtypes.COMPLEX
        return np.asarray(
            found.certain & (lenient | found.signed | found.zero | (found.value != 0))
        )

    undecided = applied.narrow(ladder(target), use)
    if undecided.size:
        point = {name: taken(x, undecided[:1]).item() for name, x in applied.values.items()}
        raise ArithmeticError(f"{MOST_BITS} bits do not decide the exact value at {point}.")
    if dtype in dtypes.INTEGRAL:
        source = dtypes.INFO[applied.dtype].real
        return of_exact_array(convert(value.astype(source), dtype=dtype), applied.shape)
    scale = np.abs(high) if strict else _scale(applied, y, root, dtype)
    defined = signed & (dtype in dtypes.FLOATING and not applied.negative_parameter)
    return Expected(narrowed(value, dtype), high, low, scale, defined).reshaped(applied.shape)


def definition_of(op: Op) -> Expr:
    """The definition of `op` over the reals, with its static arguments at their defaults."""
    if isinstance(op, Prim):
        kinds = [p.kind is p.KEYWORD_ONLY for p in op.__signature__.parameters.values()]
        arguments = tuple(dtypes.float32 if static else SYMBOL for static in kinds)
    else:
        assert isinstance(op, Pointwise)
        arguments = tuple(static_choices(op)[0].get(n, SYMBOL) for n in op.roles if n != "inplace")
    return over_the_reals(formula_for(op, arguments, dtypes.float32)[0].definition)


def static_choices(op: Pointwise) -> list[dict[str, Any]]:
    """Values for the static arguments of `op` that reach each of its forms, the defaults first."""
    names = [name for name, role in op.roles.items() if role is Role.STATIC and name != "inplace"]
    choices = itertools.product(*(STATIC_VALUES[name] for name in names))
    return [dict(zip(names, choice, strict=True)) for choice in choices]
