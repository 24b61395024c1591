"""Calls of the ops on lists of tensors."""

from typing import Any

from decomp.oracle.calls import call
from decomp.oracle.inputs.draws import Calls, Draw, family, regimes
from refs.core.ref import REFS

#: A long list, since kernels work through a list in batches.
_LISTS = (((5,), (2, 3), (), (35,)), ((3,), (0,), (2,)), ((2,),) * 12, ((4,),))
_NAMES = [name for name in REFS if name.startswith("_foreach_") and not name.endswith("_")]


@family(" ".join(_NAMES), regimes("small nan"))
def _foreach(d: Draw) -> Calls:
    name = d.op.removeprefix("_foreach_")
    if name == "mm":
        yield call([d(2, 3), d(4, 33), d(1, 0)], [d(3, 2), d(33, 1), d(0, 2)])
        yield call([d(2, 3)], [d(2, 3)])
        return
    _, *parameters = REFS[d.op].signature.parameters
    for shapes in _LISTS:
        tensors, others, thirds = ([d(*shape) for shape in shapes] for _ in range(3))
        numbers = [d.number(1.5 + i % 3) for i in range(len(shapes))]
        rests: list[tuple[Any, ...]] = [()]
        if name == "norm":
            rests += [(1,), (float("inf"),)]
        elif name == "lerp":
            rests = [(others, 0.25), (others, thirds)]
        elif name in ("addcmul", "addcdiv"):
            rests = [(others, thirds), (others, thirds, d.number(2)), (others, thirds, numbers)]
        elif parameters and name != "clone":
            rests = [(others,), (d.number(2),), (numbers,), ([*others, d(2)],)]
        yield from (call(tensors, *rest) for rest in rests)
        if "alpha" in parameters:
            yield call(tensors, others, alpha=d.number(2))
