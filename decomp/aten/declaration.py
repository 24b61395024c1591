"""What is stated of one of ATen's ops: how we compute it, and which of our ops it is."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from decomp.names import resolve
from prims.core import Op

Function: TypeAlias = Callable[..., object]


class Overload(NamedTuple):
    """One of ATen's ops, or one overload of it."""

    #: Its parameters are named as in ATen's schema. NotImplemented stands for a result that we do
    #: not compute, and a program that uses one is refused.
    function: Function
    #: The op of ours that it is a call of, if there is one.
    op: Op | None = None
    #: Its in-place form, if that is not to copy the result into the first argument.
    in_place: Function | None = None
    #: From its arguments by name, how many iterations of a Python loop it takes.
    steps: Callable[..., int] | None = None


#: By an op's name, or by its name and overload. A bare function is `Overload(function)`.
Overloads: TypeAlias = dict[str, Overload | Function]


def call_of(
    ref: Function, adapter: Function | None = None, steps: Callable[..., int] | None = None
) -> Overload:
    """An overload that is `ref`, through `adapter` if their parameters or results differ."""
    return Overload(adapter or ref, resolve(ref), None, steps)
