"""Entries of the ops on lists of tensors. One that is in place follows from the one that is not."""

from decomp.oracle.calls import call
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw, regimes
from refs import foreach
from refs.foreach import operators

#: A long list, since kernels work through a list in batches.
_LISTS = (((5,), (2, 3), (), (35,)), ((3,), (0,), (2,)), ((2,),) * 12, ((4,),))
_FUNCTIONS = [getattr(foreach, name) for name in operators.__all__]


@family(*(f for f in _FUNCTIONS if not f.op.traits.mutates), regimes=regimes("small nan"))
def _foreach(d: Draw) -> Calls:
    if d.serves(foreach.mm):
        yield call([d(2, 3), d(4, 33), d(1, 0)], [d(3, 2), d(33, 1), d(0, 2)])
        yield call([d(2, 3)], [d(2, 3)])
        return
    for shapes in _LISTS:
        tensors, others, thirds = ([d(*shape) for shape in shapes] for _ in range(3))
        numbers = [d.number(1.5 + i % 3) for i in range(len(shapes))]
        rests: list[tuple[object, ...]] = [()]
        if d.takes("ord"):
            rests += [(1,), (float("inf"),)]
        elif d.takes("weight"):
            rests = [(others, 0.25), (others, thirds)]
        elif d.takes("value"):
            rests = [(others, thirds), (others, thirds, d.number(2)), (others, thirds, numbers)]
        elif d.takes("other") or d.takes("exponent"):
            rests = [(others,), (d.number(2),), (numbers,), ([*others, d(2)],)]
        yield from (call(tensors, *rest) for rest in rests)
        if d.takes("alpha"):
            yield call(tensors, others, alpha=d.number(2))
