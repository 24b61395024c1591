"""Calls that a function lists for a family of ops, run once for each kind of data."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from decomp.oracle.calls import Call, stepped, transposed
from decomp.oracle.inputs.draws import Calls, Draw, Regime, regimes
from prims import dtypes
from prims.compile.call import CallOp
from prims.core import Op
from refs.core.ref import Ref

#: How many prims the calls of an op may come to. Counting them, and not seconds, keeps a check
#: repeatable.
_WORK = 4000
_CALLS_IN_A_REGIME = (4, 24)
_ONLY_REAL = regimes("spread huge minute nan infinite masked")


@dataclass(frozen=True)
class Family:
    """Inputs that `listing` yields: an ordinary call, then those that data matters most to."""

    listing: Callable[[Draw], Calls]
    #: The kinds of data to try beside the ordinary.
    regimes: tuple[Regime, ...]
    #: Whether the op takes tensors that are not row-major.
    strided: bool = True

    def calls(self, draw: Draw, effort: float, mixed: bool) -> Calls:
        """The ordinary calls, and a sample of those in each regime."""
        first, *ordinary = self.listing(draw)
        yield first
        yield from draw.sample(ordinary, effort * len(ordinary))
        layouts = [transposed, stepped] if self.strided else []
        yield from draw.sample([first.map(layout) for layout in layouts], 4 * effort)
        unusual = [r for r in self.regimes if draw.dtype in dtypes.FLOATING or r not in _ONLY_REAL]
        spare = _WORK / (6 + _prims_in(draw.op, first)) - len(ordinary)
        count = effort * np.clip(spare / max(len(unusual), 1), *_CALLS_IN_A_REGIME)
        leading = max(round(count / 3), 3) if effort == 1 else 0
        for regime in unusual:
            found = list(self.listing(replace(draw, regime=regime)))
            rest = [call for call in found[leading:] if any(x.size for x in call.arrays())]
            yield from found[:leading]
            for call in draw.sample(rest, count - leading):
                laid_out = layouts and draw.rng.random() < 0.4
                yield call.map(layouts[draw.rng.integers(2)]) if laid_out else call


def _prims_in(op: Op, call: Call) -> int:
    """How many prims the call comes to, which is what its exact value costs."""
    if not isinstance(op, Ref):
        return 1
    try:
        nodes = op.expansion(op.prepared(op.arguments(call.args, call.kwargs))).op.graph.nodes
    except (RuntimeError, ValueError, TypeError, IndexError):
        return 1
    return sum(len(node.op.graph.nodes) if isinstance(node.op, CallOp) else 1 for node in nodes)
