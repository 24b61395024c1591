"""PyTorch's higher-order ops for control flow, whose blocks are given as functions."""

from collections.abc import Callable, Sequence

import refs
from prims.control import loops
from prims.core import Value
from refs.control import pure
from refs.core import Tensor, as_tensor, value_of, wrap

Block = Callable[..., Sequence[object]]


def cond(pred: Tensor | bool, true: Block, false: Block, operands: Sequence[object]) -> object:
    """Both blocks take the operands."""
    return refs.cond(pred, true, false, operands)


def while_loop(
    holds: Block, body: Block, carried: Sequence[object], others: Sequence[object]
) -> object:
    """Both blocks take the carried values and then the others."""
    return refs.while_loop(lambda *x: holds(*x, *others)[0], lambda *x: body(*x, *others), carried)


def scan(
    body: Block, carried: Sequence[Tensor], scanned: Sequence[Tensor], others: Sequence[object]
) -> list[Tensor]:
    """The block takes the carried values, a row of each scanned tensor, and then the others."""

    def step(values: Sequence[Value]) -> list[Value]:
        return [value_of(as_tensor(x)) for x in pure("scan", body, [*map(wrap, values), *others])]

    results = loops.scan(step, list(map(value_of, carried)), list(map(value_of, scanned)))
    return [wrap(x).clone() for x in results]


def map_impl(body: Block, scanned: Sequence[Tensor], others: Sequence[object]) -> list[Tensor]:
    """A scan that carries nothing."""
    return scan(body, [], scanned, others)


def associative_scan(
    combine: Block, scanned: Sequence[Tensor], others: Sequence[object]
) -> list[Tensor]:
    """Every prefix of the rows, combined from the left. The block takes two rows and the others."""

    def step(*operands: object) -> list[object]:
        return [*combine(*operands)] * 2

    results = scan(step, [x[0] for x in scanned], [x[1:] for x in scanned], others)
    prefixes = zip(scanned, results[len(scanned) :], strict=True)
    return [refs.cat([x[:1], later]) for x, later in prefixes]


HIGHER_ORDER: dict[str, Callable[..., object]] = {
    f"higher_order.{function.__name__}": function
    for function in (cond, while_loop, scan, map_impl, associative_scan)
}
