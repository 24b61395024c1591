"""The calls that an op is checked on, made for its family of ops without the user's help."""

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
from decomp.oracle.inputs.draws import FAMILIES, Calls, Draw, Family, regimes
from decomp.oracle.inputs.pointwise import PointwiseCalls
from decomp.oracle.traits import short_name
from prims import dtypes
from prims.compile.fused import Fused
from prims.core import Op
from prims.dtypes import DType
from refs.core.ref import Ref

__all__ = [
    "calls_for", "creation", "foreach", "has_inputs", "indexing", "joining", "layers", "losses",
    "primitives", "products", "reductions", "shapes",
]  # fmt: skip

#: How many values a sweep of a pointwise op has at full effort.
_SWEEP = 2048
#: How many prims the calls of any other op may come to. Counting them, and not seconds, keeps a
#: check repeatable.
_WORK = 4000
_CALLS_IN_A_REGIME = (4, 24)
_ROW_MAJOR_ONLY = ("native_group_norm",)
_ONLY_REAL = regimes("spread huge minute nan infinite masked")


def _family_of(op: Op) -> Family | None:
    if op.name.startswith("prims."):
        return FAMILIES.get(op.name)
    name = short_name(op)
    found = FAMILIES.get(op.name) or FAMILIES.get(name) or FAMILIES.get(name.removesuffix("_copy"))
    return None if op.traits.elementwise else found


def has_inputs(op: Op) -> bool:
    """Whether there are calls for `op`. A random op has none, nor has one from `define_op`."""
    return op.traits.elementwise or _family_of(op) is not None


def calls_for(op: Op, dtype: DType, seed: int, effort: float = 1.0, mixed: bool = False) -> Calls:
    """Calls of `op` on tensors of `dtype`, and of others beside it if `mixed`.

    The first is an ordinary one. An `effort` below 1 gives about that share of the rest.
    """
    rng = np.random.default_rng([seed, zlib.crc32(f"{op.name} {dtype}".encode())])
    draw = Draw(short_name(op), dtype, rng)
    if family := _family_of(op):
        yield from _family_calls(op, family, draw, effort)
    elif op.traits.elementwise:
        # The exact value of a float64 or complex result takes many times longer to find.
        slow = dtype == dtypes.float64 or dtype in dtypes.COMPLEX
        calls = PointwiseCalls(op, draw, int(_SWEEP * effort * (0.4 if slow else 1)))
        yield from calls.essential()
        further = [*calls.further(), *(calls.mixed() if mixed else ())]
        yield from _sample(further, effort * len(further), rng)


def _family_calls(op: Op, family: Family, draw: Draw, effort: float) -> Calls:
    rng, calls = draw.rng, family.calls(draw)
    first = next(calls)
    yield first
    ordinary = list(calls)
    yield from _sample(ordinary, effort * len(ordinary), rng)
    layouts = [] if draw.op in _ROW_MAJOR_ONLY else [transposed, stepped]
    yield from _sample([first.map(layout) for layout in layouts], 4 * effort, rng)
    unusual = [r for r in family.regimes if draw.dtype in dtypes.FLOATING or r not in _ONLY_REAL]
    spare = _WORK / (6 + _prims_in(op, first)) - len(ordinary)
    count = effort * np.clip(spare / max(len(unusual), 1), *_CALLS_IN_A_REGIME)
    for regime in unusual:
        # A family's first calls are those that the data matters most to.
        found = list(family.calls(Draw(draw.op, draw.dtype, rng, regime)))
        leading = max(round(count / 3), 3) if effort == 1 else 0
        rest = [call for call in found[leading:] if any(x.size for x in call.arrays())]
        yield from found[:leading]
        for call in _sample(rest, count - leading, rng):
            laid_out = layouts and rng.random() < 0.4
            yield call.map(layouts[rng.integers(2)]) if laid_out else call


def _prims_in(op: Op, call: Call) -> int:
    """How many prims the call comes to, which is what its exact value costs."""
    if not isinstance(op, Ref):
        return 1
    try:
        nodes = op.expansion(*op.normalised(call.args, call.kwargs)).graph.nodes
    except (RuntimeError, ValueError, TypeError, IndexError):
        return 1
    return sum(len(node.op.graph.nodes) if isinstance(node.op, Fused) else 1 for node in nodes)


def _sample(calls: list[Call], count: float, rng: np.random.Generator) -> list[Call]:
    """`count` of the calls on average, in their order."""
    chosen = rng.permutation(len(calls))[: int(max(count, 0) + rng.random())]
    return [calls[index] for index in sorted(chosen)]
