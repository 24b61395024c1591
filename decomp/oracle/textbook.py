"""Ops as most kernels spell them, which may round more than our refs do."""

import functools
from collections.abc import Callable

import prims
from decomp.oracle.entries.registry import ENTRIES
from prims.core import Attrs, Op, using
from refs import Tensor
from refs.autograd.function import Function, FunctionCtx


@functools.cache
def textbook_overrides(backward: bool) -> dict[Op, Callable[[Attrs], object]]:
    """The overrides that spell ops as kernels do, with the same exact values."""

    def by_name(function: Callable[..., object]) -> Callable[[Attrs], object]:
        return lambda arguments: function(**arguments)

    found = {op: by_name(entry.textbook) for op, entry in ENTRIES.items() if entry.textbook}
    for op, entry in ENTRIES.items() if backward else ():
        if entry.shifts:
            found[op] = functools.partial(_through_the_maximum, op)
        if entry.backward:
            found[op] = by_name(functools.partial(_with_backward, op.function, entry.backward))
    return found


def _with_backward(
    forward: Callable[[Tensor], Tensor], backward: Callable[[Tensor, Tensor], Tensor], input: Tensor
) -> object:
    """The slope is taken from the result, as in `1 - y^2`, and not by our stable formula."""

    class Saving(Function):
        @staticmethod
        def forward(ctx: FunctionCtx, x: Tensor) -> Tensor:
            with using(overrides={}):
                ctx.save_for_backward(y := forward(x))
            return y

        @staticmethod
        def backward(ctx: FunctionCtx, gradient: Tensor) -> Tensor:
            return backward(gradient, *ctx.saved_tensors)

    return Saving.apply(input)


def _through_the_maximum(op: Op, arguments: Attrs) -> object:
    """The gradient of the maximum is zero, but autograd finds that by a sum that cancels.

    A part of it is let through. The rest stays a constant, as in a kernel that saves the maximum.
    """

    def partly_constant(given: Attrs) -> object:
        (x,) = given.values()
        with using(overrides={}):
            constant = prims.stop_gradient(x)
            return x / 4 + constant / 4 + constant / 2

    with using(overrides={prims.stop_gradient: partly_constant}):
        return op.function(**arguments)
