"""What an op gives for infinities, NaN, signed zeros and the ends of an integer range."""

import math
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np

from decomp.oracle.calls import Call, shortest, spelled
from decomp.oracle.entries import has_formula
from decomp.oracle.freedoms import adjusted, unjudged
from decomp.oracle.inputs.pointwise import roles_of
from decomp.oracle.oracles import exact_answer
from decomp.specification.examples import Sample, tried
from prims import dtypes
from prims.core import Array, Op
from prims.dtypes import DType
from refs.core import Result
from refs.core.roles import Role

#: Follows a result in whose place `check` accepts any value.
UNJUDGED = "*"
#: Stands for a zero that `check` accepts with either sign.
EITHER_ZERO = "±0.0"


@dataclass(frozen=True)
class SpecialValues:
    """A table of results. Each row starts with its own heading."""

    #: What was called, in a sentence.
    caption: str
    headings: list[str]
    rows: list[list[str]]


def special_values(op: Op, example: Sample) -> SpecialValues | None:
    """None for an op that is random, is a view, or reads no tensor."""
    is_view = op.layout or getattr(op, "result", None) in (Result.VIEW, Result.VIEWS)
    if op.traits.random or (is_view and getattr(op, "is_built_in", True)):
        return None
    if op.traits.elementwise and has_formula(op):
        return _of_each_element(op, example.call)
    return _of_one_element(op, example)


def _values(dtype: DType) -> Array:
    """Those of the special values that `dtype` has."""
    if dtype in dtypes.ANY_INTEGRAL:
        low, high = dtypes.limits(dtype)
        return np.array(sorted({x for x in (low, -1, 0, 1, 2, high) if low <= x <= high}), dtype)
    wanted = np.array([-math.inf, -1.0, -0.0, 0.0, 1.0, math.inf, math.nan])
    with np.errstate(invalid="ignore"):
        held = wanted.astype(dtype).astype(np.complex128).real
    is_kept = (held == wanted) & (np.signbit(held) == np.signbit(wanted))
    return np.asarray(wanted[is_kept | (np.isnan(held) & np.isnan(wanted))].astype(dtype))


def _text(x: Array) -> str:
    return str(shortest(np.asarray(x))).strip("()")


def _of_each_element(op: Op, call: Call) -> SpecialValues | None:
    """A row for one operand, a grid for two, and else a row for each operand in turn."""
    given = op.arguments(call.args, call.kwargs)
    tensors = {name: x for name, x in given.items() if isinstance(x, np.ndarray)}
    operands = [name for name in tensors if roles_of(op).get(name) is Role.OPERAND]
    if not operands:
        return None
    dtype = tensors[operands[0]].dtype
    values = _values(dtype)
    labels = list(map(_text, values))
    held = {
        name: np.array(place + 2).astype(x.dtype) for place, (name, x) in enumerate(tensors.items())
    }

    def row(varied: str, **fixed: Array) -> list[str]:
        return _results(op, given | held | fixed, varied, values)

    if len(operands) == 2:
        first, second = operands
        corner, shown = f"`{first}` \\ `{second}`", held.keys() - operands
        rows = [[_text(x), *row(second, **{first: np.asarray(x)})] for x in values]
    elif len(operands) == 1:
        corner, shown = f"`{operands[0]}`", held.keys() - operands
        rows = [["result", *row(operands[0])]]
    else:
        corner, shown = "Operand", set(held)
        rows = [[f"`{name}`", *row(name)] for name in operands]
    settings = [
        f"`{name}={_text(held[name]) if name in held else spelled(x)}`"
        for name, x in given.items()
        if name in shown or not (name in held or op.binder.is_default(name, x))
    ]
    caption = f"In {dtype}" + (f", with {', '.join(settings)}" if settings else "")
    caption += " but for the operand of the row." if len(operands) > 2 else "."
    return SpecialValues(caption, [corner, *labels], rows)


def _results(op: Op, arguments: dict[str, object], varied: str, values: Array) -> list[str]:
    """The op's result as the argument `varied` takes each of the values."""
    flat = {k: np.resize(x, len(values)) for k, x in arguments.items() if type(x) is np.ndarray}
    args, kwargs = op.binder.spell(arguments | flat | {varied: values})
    call, results, error = tried(op, Call(tuple(args), kwargs))
    if error and len(values) > 1:  # Find out which of them it refuses.
        return [x for value in values for x in _results(op, arguments, varied, value[None])]
    if error:
        return ["raises"]
    result, expected = np.asarray(results[0]), adjusted(op, call, exact_answer(op, call).results[0])
    is_either = (result == 0) & np.logical_not(expected.zero_sign_defined)
    is_either &= result.dtype in dtypes.ANY_FLOATING
    return [
        (EITHER_ZERO if either else _text(x)) + UNJUDGED * bool(is_free)
        for x, either, is_free in np.broadcast(result, is_either, unjudged(op, call))
    ]


def _of_one_element(op: Op, example: Sample) -> SpecialValues | None:
    """How far one infinity or NaN spreads, from each floating argument."""
    call, values = example.call, (-math.inf, math.inf, math.nan)

    def replacing(array: Array, place: int, value: float) -> Sample:
        changed = array.copy()
        changed.flat[place] = value
        return tried(op, call.map(lambda x: changed if x is array else x))

    def row(x: Array) -> list[str]:
        # An op need not read every element, so take one from which a NaN reaches the most results.
        places = (0, x.size // 2, x.size - 1)
        place = max(places, key=lambda i: np.isnan(_inexact(replacing(x, i, math.nan))).sum())
        return [_spread(replacing(x, place, value)) for value in values]

    rows = [
        [f"`{name}`", *row(x)]
        for name, x in op.arguments(call.args, call.kwargs).items()
        if _is_inexact(x) and x.size and _inexact(example).size
    ]
    caption = "How many results of an ordinary call are not finite, if one element is replaced."
    return SpecialValues(caption, ["Argument", *map(str, values)], rows) if rows else None


def _is_inexact(x: object) -> TypeGuard[Array]:
    return isinstance(x, np.ndarray) and x.dtype in dtypes.INEXACT


def _inexact(example: Sample) -> Array:
    """The elements of all floating and complex results."""
    arrays = (x.ravel().astype(complex) for x in filter(_is_inexact, example.results))
    return np.concatenate([np.zeros(0), *arrays])


def _spread(example: Sample) -> str:
    if example.error:
        return f"raises {type(example.error).__name__}"
    flat = _inexact(example)
    counts = {"NaN": np.isnan(flat).sum(), "infinite": (np.isinf(flat) & ~np.isnan(flat)).sum()}
    parts = [f"{count} {kind}" for kind, count in counts.items() if count]
    return f"{' and '.join(parts) or 'none'} of {flat.size}"
