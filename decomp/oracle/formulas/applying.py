"""A pointwise op's formula, applied to the arguments of one call."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import sympy
from sympy import Expr

from decomp.oracle.arrays import wide_dtype
from decomp.oracle.entries import entry_of
from decomp.oracle.entries.notation import Formula, cases, over_the_reals, real_part
from decomp.oracle.expected import Accuracy, Expected, of_exact_array
from decomp.oracle.formulas.evaluation import (
    Term,
    enclosure,
    integer_function,
    taken,
    term_of,
    wrapped,
)
from decomp.oracle.inputs.pointwise import Elementwise, roles_of
from decomp.oracle.numerics.complexes import (
    Box,
    as_rectangle,
    centre,
    enclose,
    from_parts,
    parts,
)
from decomp.oracle.numerics.hardware import DOUBLE, EXTENDED, KERNELS, is_special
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
from refs.core.pointwise import Pointwise
from refs.core.roles import Role

#: Stands for a tensor or a number among the arguments of `formula_for`.
SYMBOL = ...
#: The relative step over which slopes are measured.
_STEP = 2.0**-20
#: Past this many elements, looking for equal ones is worth its cost.
_LARGE = 128


@functools.lru_cache(1024)
def formula_for(op: Op, arguments: tuple[object, ...], dtype: DType) -> tuple[Formula, list[str]]:
    """The formula for these static arguments and operands of `dtype`, and its symbols in order."""
    define = entry_of(op).formula
    assert define
    parameters = ["x", "y"] if isinstance(define, type) else [*inspect.signature(define).parameters]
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

    def distinct(self) -> tuple[Array, Array]:
        """An index for each distinct point, and for each element the place of its point."""
        varying = (np.ascontiguousarray(x) for x in self.values.values() if x.size > 1)
        bits = [x.view(f"u{min(x.itemsize, 8)}").reshape(self.size, -1).T for x in varying]
        keys = [row for rows in bits for row in rows]
        order, places = np.lexsort(keys), np.empty(self.size, np.int64)
        is_new = np.append(True, np.any([np.diff(key[order]) != 0 for key in keys], 0))
        places[order] = np.cumsum(is_new) - 1
        return order[is_new], places

    def box(self, term: Term, arithmetic: Arithmetic) -> Box:
        """A flat box around the values of one of the terms."""
        boxes = {name: enclose(arithmetic, x) for name, x in self.values.items()}
        for name in self.fixed:  # A real factor of 1 leaves a complex infinity as it is.
            boxes[name] = parts(boxes[name])[0]
        box = enclosure(term, boxes, arithmetic)
        box = box.map(lambda end: end if end.size == self.size else np.repeat(end, self.size))
        if term is self.terms[-1]:
            return box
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


def application(op: Op, args: Sequence[object], kwargs: Attrs) -> Application:
    """The formula of a call that `op` accepts. Arguments are promoted as its declaration says."""
    given, fixed, negative = op.arguments(args, kwargs), set(), False
    arguments: list[object]
    if isinstance(op, Prim):
        operands, attrs = op.normal_form(given)
        values = op.values(operands)
        dtype, arguments = values[-1].dtype, [*values, *attrs.values()]
    else:
        assert isinstance(op, Pointwise)
        given = op.prepared(given)
        dtype, arguments = op.dtypes_for(given)[0], []
        for name, role in roles_of(op).items():
            x = op.cast_argument(name, given[name], dtype)
            if role is Role.MASK or (role is Role.PARAMETER and known(x) == 1):
                fixed.add(len(arguments))
            arguments.append(as_value(x) if is_tensor(x) else x)
            negative |= role is Role.PARAMETER and x is not None and bool(real_part(x) < 0)
    arrays = {index: x for index, x in enumerate(arguments) if isinstance(x, np.ndarray)}
    static = tuple(SYMBOL if index in arrays else x for index, x in enumerate(arguments))
    formula, names = formula_for(op, static, dtype)
    shape = np.broadcast_shapes(*(x.shape for x in arrays.values()))
    places = dict(zip(names, arrays, strict=True))
    flat = {name: _flat(arrays[index], shape) for name, index in places.items()}
    constants = frozenset(name for name, index in places.items() if index in fixed)
    return Application(_terms(formula), flat, shape, dtype, constants, negative)


def _of_integers(applied: Application, dtype: DType) -> Expected:
    function = integer_function(applied.terms[-1], tuple(applied.values), applied.dtype)
    columns = [np.broadcast_to(x, (applied.size,)).tolist() for x in applied.values.values()]
    numbers = list(map(function, zip(*columns, strict=True)))
    if dtype in dtypes.ANY_INTEGRAL:
        return of_exact_array(np.array([wrapped(x, dtype) for x in numbers], dtype), applied.shape)
    if dtype in dtypes.FLOAT8:
        return of_exact_array(convert(np.array(numbers, applied.dtype), dtype=dtype), applied.shape)
    box = Interval.of(multiprecision(112), np.array(list(map(int, numbers)), object))
    value, high, low, *_ = rounded(as_rectangle(box) if dtype in dtypes.COMPLEX else box, dtype)
    flat = Expected(narrowed(value, dtype), high, low, np.abs(high), False)
    return flat.reshaped(applied.shape)


def _is_narrow(box: Box, relative: float) -> Array:
    span, size = sum(p.width for p in parts(box)), sum(np.abs(p.middle) for p in parts(box))
    return np.asarray(~np.greater(span, size * relative) & ~parts(box)[0].lost)


def _estimate(applied: Application) -> Array:
    """The values to about nine digits."""
    found = np.full(applied.size, np.nan, np.clongdouble)

    def use(which: Array, box: Box) -> Array:
        found[which] = centre(box)
        return _is_narrow(box, 2.0**-30)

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
    changes, pending = np.full(elements.size, np.inf, scale.dtype), np.arange(elements.size)
    for factor in (1 - _STEP, 1 + _STEP):
        at = elements[pending]
        part = applied.at(at)
        steps = {name: np.where(moved[pending] == name, factor, 1) for name in names}
        there = {name: centre(enclose(DOUBLE, part.values[name])) * steps[name] for name in names}
        change = _estimate(replace(part, values=part.values | there)) - y[at]
        changes[pending] = np.fmin(changes[pending], np.abs(change))
        pending = pending[changes[pending] > 64 * _STEP * scale[at]]
        if not pending.size:
            break
    np.add.at(scale, elements, np.where(changes < np.inf, changes / _STEP, 0))
    return np.asarray(scale, np.float64)


def _has_special_function(term: Term) -> bool:
    parts = (x for x in term.args if isinstance(x, Term))
    special = term.name in KERNELS and KERNELS[term.name].special
    return bool(special) or any(map(_has_special_function, parts))


def expected(applied: Application, dtype: DType, accuracy: Accuracy) -> Expected:
    """The result in `dtype`. In a large call, a point that repeats is evaluated once."""
    if applied.size <= _LARGE or all(x.size == 1 for x in applied.values.values()):
        return _evaluated(applied, dtype, accuracy)
    which, places = applied.distinct()
    found = _evaluated(applied.at(which), dtype, accuracy)
    spread = {key: x[places] for key, x in vars(found).items() if type(x) is not bool}
    return replace(found, **spread).reshaped(applied.shape)


def _evaluated(applied: Application, dtype: DType, accuracy: Accuracy) -> Expected:
    strict = accuracy is Accuracy.STRICT
    # Only mpmath knows a special function to the last bit of a double.
    rough = accuracy is Accuracy.DOUBLE and _has_special_function(applied.terms[-1])
    if applied.dtype in dtypes.ANY_INTEGRAL:
        return _of_integers(applied, dtype)
    target = dtype if dtype in dtypes.INEXACT else dtypes.float64
    value, high, low = (np.zeros(applied.size, wide_dtype(dtype)) for _ in range(3))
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
        known = found.certain & (lenient | found.signed | found.zero | (found.value != 0))
        return np.asarray(known | _is_narrow(box, 2.0**-36) if rough else known)

    undecided = applied.narrow(chain([EXTENDED, DOUBLE] * rough, ladder(target)), use)
    if undecided.size:
        point = {name: taken(x, undecided[:1]).item() for name, x in applied.values.items()}
        raise ArithmeticError(f"{MOST_BITS} bits do not decide the exact value at {point}.")
    if dtype not in dtypes.INEXACT:
        source = dtypes.INFO[dtypes.INFO[applied.dtype].real].carrier
        found = convert(value.astype(source), dtype=dtype)
        return of_exact_array(found, applied.shape, bool(np.all(signed | (value != 0))))
    scale = np.abs(high) if strict else _scale(applied, y, root, dtype)
    defined = signed & (dtype in dtypes.FLOATING and not applied.negative_parameter)
    return Expected(narrowed(value, dtype), high, low, scale, defined).reshaped(applied.shape)


def definition_of(op: Op) -> Expr:
    """The definition of `op` over the reals, with its static arguments at their usual values."""
    inputs = entry_of(op).inputs
    arguments: dict[str, object] = dict.fromkeys(roles_of(op), SYMBOL)
    for name in (name for name, role in roles_of(op).items() if role is Role.STATIC):
        choices = inputs.choices(op) if isinstance(inputs, Elementwise) else op.traits.modes
        usual = choices[name][1] if name in choices else dtypes.float32
        arguments[name] = usual if name in op.binder.required else op.binder.defaults[name]
    return over_the_reals(formula_for(op, (*arguments.values(),), dtypes.float32)[0].definition)


@functools.lru_cache(256)
def operation_of(prim: Prim, *attrs: object) -> str:
    """The outermost operation in the formula of a pointwise prim with these attributes."""
    symbols = (SYMBOL,) * (len(prim.signature.parameters) - len(attrs)) + attrs
    return term_of(formula_for(prim, symbols, dtypes.float32)[0].definition).name
