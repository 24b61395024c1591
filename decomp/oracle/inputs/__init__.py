"""The calls that an op is checked on, made for its family of ops without the user's help."""

import itertools
import zlib

import numpy as np

from decomp.oracle.calls import Call, stepped, transposed
from decomp.oracle.inputs import (
    creation,
    foreach,
    indexing,
    joining,
    layers,
    losses,
    primitives,
    products,
    reductions,
    shapes,
)
from decomp.oracle.inputs.draws import FAMILIES, Calls, Draw, Family, Regime, regimes
from decomp.oracle.inputs.pointwise import PointwiseCalls
from decomp.oracle.traits import is_elementwise, short_name
from prims import dtypes
from prims.dtypes import DType
from prims.op import Op

__all__ = [
    "calls_for", "creation", "foreach", "has_inputs", "indexing", "joining", "layers", "losses",
    "primitives", "products", "reductions", "shapes",
]  # fmt: skip

#: At full effort: how many values a sweep has, and how many calls are made in unusual regimes.
_SWEEP, _UNUSUAL = 2048, 240
_ROW_MAJOR_ONLY = ("native_group_norm",)
_ONLY_REAL = regimes("spread huge minute nan infinite masked")


def _family_of(op: Op) -> Family | None:
    if op.name.startswith("prims."):
        return FAMILIES.get(op.name)
    name = short_name(op)
    found = FAMILIES.get(op.name) or FAMILIES.get(name) or FAMILIES.get(name.removesuffix("_copy"))
    return None if is_elementwise(op) else found


def has_inputs(op: Op) -> bool:
    """Whether there are calls for `op`. A random op has none, nor has one from `define_op`."""
    return is_elementwise(op) or _family_of(op) is not None


def calls_for(op: Op, dtype: DType, seed: int, effort: float = 1.0, mixed: bool = False) -> Calls:
    """Calls of `op` on tensors of `dtype`, and of others beside it if `mixed`.

    The first is an ordinary one. An `effort` below 1 gives about that share of the rest.
    """
    rng = np.random.default_rng([seed, zlib.crc32(f"{op.name} {dtype}".encode())])
    draw = Draw(short_name(op), dtype, rng)
    if family := _family_of(op):
        yield from _family_calls(family, draw, effort)
    elif is_elementwise(op):
        # The exact value of a float64 or complex result takes many times longer to find.
        slow = dtype == dtypes.float64 or dtype in dtypes.COMPLEX
        calls = PointwiseCalls(op, draw, int(_SWEEP * effort * (0.4 if slow else 1)))
        yield from calls.essential()
        yield from _sample(list(calls.further()), effort, rng)
        yield from _sample(list(calls.mixed()), 2 * effort, rng) if mixed else ()


def _family_calls(family: Family, draw: Draw, effort: float) -> Calls:
    rng, calls = draw.rng, family.calls(draw)
    first = next(calls)
    yield first
    ordinary = list(calls)
    yield from _sample(ordinary, effort, rng)
    for layout in () if draw.op in _ROW_MAJOR_ONLY else (transposed, stepped):
        laid_out = [first, *_sample(ordinary, effort / 4, rng)]
        yield from (call.map(layout) for call in _sample(laid_out, 2 * effort, rng))
    unusual = [r for r in family.regimes if draw.dtype in dtypes.FLOATING or r not in _ONLY_REAL]
    for regime in unusual:
        yield from _in_regime(family, draw, regime, effort * _UNUSUAL / len(unusual))


def _in_regime(family: Family, draw: Draw, regime: Regime, count: float) -> Calls:
    """The family's first calls, which are those that data matters most to, and a sample."""
    calls = family.calls(Draw(draw.op, draw.dtype, draw.rng, regime))
    yield from itertools.islice(calls, round(min(count, 30) / 4 + 0.5))
    rest = [call for call in calls if any(x.size for x in call.arrays())]
    yield from _sample(rest, min(count, 30) * 0.75 / max(len(rest), 1), draw.rng)


def _sample(calls: list[Call], share: float, rng: np.random.Generator) -> list[Call]:
    return [call for call in calls if rng.random() < share]
