"""What PyTorch recorded of the call that is being read, for the kernels that depend on it.

What a kernel saves for its backward op can vary with the device and with its operands' strides. A
program's backward ops were traced for one such case, and the recorded types tell which.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar

from decomp.aten.program import TensorType

_OPERANDS: ContextVar[Sequence[object]] = ContextVar("operands", default=())
_RESULTS: ContextVar[Sequence[object]] = ContextVar("results", default=())


def with_types(
    operands: Sequence[object], results: Sequence[object], call: Callable[[], object]
) -> object:
    """Make a call, given what was recorded of each of its arguments and results."""
    tokens = _OPERANDS.set(operands), _RESULTS.set(results)
    try:
        return call()
    finally:
        for token in tokens:
            token.var.reset(token)


def _at(kinds: Sequence[object], place: int) -> TensorType | None:
    return next((x for x in kinds[place : place + 1] if isinstance(x, TensorType)), None)


def operand(place: int) -> TensorType | None:
    """The type of an argument, if it is a tensor that has a record."""
    return _at(_OPERANDS.get(), place)


def result(place: int) -> TensorType | None:
    """The type of a result, if it is a tensor that has a record."""
    return _at(_RESULTS.get(), place)
