"""Entries of the ops on lists of tensors. One that is in place follows from the one that is not."""

import math

from decomp.oracle.calls import call
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw
from decomp.oracle.inputs.regimes import regimes
from refs import foreach
from refs.foreach import operators

_FUNCTIONS = [getattr(foreach, name) for name in operators.__all__]


@family(*(f for f in _FUNCTIONS if not f.op.traits.mutates), regimes=regimes("small nan"))
def _foreach(d: Draw) -> Calls:
    """The list is long in its turn, since kernels work through it in batches."""
    length, count = d.count("length", usual=5), d.count("tensors", 1, 33)
    if d.serves(foreach.mm):
        factors = (d.count("rows"), length), (length, d.count("columns", usual=3))
        yield call(*([d(*shape) for _ in range(count)] for shape in factors))
        yield call([d(2, 3)], [d(2, 3)])
        return
    first = d.pick("shape", (length,), (2, length), (length, 2))
    shapes = [first, (length + 1,), (), *[(2,)] * count][:count]
    tensors, others, thirds = ([d(*shape) for shape in shapes] for _ in range(3))
    numbers = [d.number(1.5 + i % 3) for i in range(count)]
    rests: list[tuple[object, ...]] = [()]
    if d.takes("ord"):
        rests += [(1,), (math.inf,), (2, d.wider)]
    elif d.takes("weight"):
        rests = [(others, 0.25), (others, thirds)]
    elif d.takes("value"):
        rests = [(others, thirds), (others, thirds, d.number(2)), (others, thirds, numbers)]
    elif d.takes("other") or d.takes("exponent"):
        rests = [(others,), (d.number(2),), (numbers,)]
    rest = d.pick("rest", *rests)
    yield call(tensors, *rest, **d.options(alpha=[d.number(2)]) if rest is rests[0] else {})
    yield call([*tensors, d(2)], *rest)
