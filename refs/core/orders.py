"""The order in which the dims of a result lie in memory, from outermost to innermost.

It decides whether a later `reshape` or `contiguous` is a view, and so where a write to that lands.
A ref whose result is not row-major in PyTorch declares `order=`: a function of the arguments that
it names, and of the result `out`, which gives the order or None. It is asked only if an argument
is not row-major.
"""

import functools
from collections.abc import Callable
from typing import TypeVar

import numpy as np

import prims
from prims.core import Attrs, Op, Shape
from prims.dtypes import DType
from prims.graph import substitute
from prims.layout import (
    Layout,
    broadcast_strides,
    dense_strides,
    inverse_permutation,
    is_dense,
    memory_order,
)
from prims.traits import call_with
from prims.values import array_under
from refs.core.access import set_layout
from refs.core.arguments import as_tensor, cast, is_tensor
from refs.core.tensor import Tensor, wrap_new

R = TypeVar("R")


def row_major(out: Tensor) -> Shape:
    """For an op whose result would otherwise follow its operands."""
    return tuple(range(out.ndim))


def like_input(input: Tensor) -> Shape:
    """The order of `input`, gaps or not."""
    if input._is_row_major():
        return tuple(range(input.ndim))
    return memory_order(input.shape, [input._layout().strides])


def pointwise_order(out: Tensor, *operands: object) -> Shape:
    """The order of a pointwise result: the first operand whose strides order two dims decides."""
    tensors = [x for x in operands if is_tensor(x) and x.ndim <= out.ndim]
    strides = [broadcast_strides(x.shape, x._layout().strides, out.shape) for x in tensors]
    return memory_order(out.shape, strides)


def channels_last_order(ndim: int) -> Shape:
    """The order of `(N, C, *spatial)` with the channels innermost."""
    return (0, *range(2, ndim), 1)


def has_channels_last(x: Tensor) -> bool:
    """Whether `x` is `(N, C, *spatial)` with the channels innermost, gaps or not."""
    return x.ndim > 2 and like_input(x) == channels_last_order(x.ndim)


def keeping_channels_last(*ranks: int) -> Callable[[Tensor], Shape | None]:
    """The `order=` of an op that keeps the channels last for an `input` of one of `ranks` dims."""

    def order(input: Tensor) -> Shape | None:
        keeps = input.ndim in ranks and has_channels_last(input)
        return channels_last_order(input.ndim) if keeps else None

    return order


def in_order(order: Shape, compute: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """`compute(*tensors)` in `order`: it is run on the permuted dims, and must be row-major."""
    if order == tuple(range(len(order))):
        return compute(*tensors)
    result = compute(*(prims.transpose(x, order) for x in tensors))
    return prims.transpose(result, inverse_permutation(order))


def copy_in_order(x: Tensor, order: Shape, dtype: DType | None = None) -> Tensor:
    """A copy of `x` in `dtype`, whose dims lie in memory in `order`."""

    def copy(dense: Tensor) -> Tensor:
        result = cast(dense, dtype)
        return result if result is not dense and result._is_row_major() else prims.clone(result)

    return in_order(order, copy, x)


def reordered(new: Tensor, order: Shape) -> Tensor:
    """The unshared tensor `new`, or a copy that is no view, with its dims in `order`."""
    if is_dense(new.shape, new._layout().strides, order):
        return new
    if array_under(new._current()) is not None:
        return wrap_new(copy_in_order(new, order)._current())
    # A traced value has no memory, so it is enough to set its strides.
    set_layout(new := wrap_new(new._current()), Layout(dense_strides(new.shape, order)))
    return new


def _is_strided(x: object) -> bool:
    if isinstance(x, Tensor):
        return not x._is_row_major()
    return isinstance(x, np.ndarray) and not x.flags.c_contiguous


def in_declared_order(op: Op, result: R, arguments: Attrs) -> R:
    """The new `result` of a call of `op`, in the order that `op` declares."""
    if (rule := op.traits.order) is None or not any(map(_is_strided, arguments.values())):
        return result
    arguments = substitute(arguments, lambda x: as_tensor(x) if isinstance(x, np.ndarray) else x)

    def arranged(out: Tensor) -> Tensor:
        order = call_with(rule, {**arguments, "out": out}) if out.ndim > 1 else None
        return reordered(out, order) if order and len(order) == out.ndim else out

    found: R = substitute(result, arranged)
    return found


def ordering(op: Op, function: Callable[..., R]) -> Callable[..., R]:
    """`function`, with its results in the declared order. With `out=` it sees to that itself."""
    if op.traits.order is None:
        return function

    @functools.wraps(function)
    def ordered(*args: object, **kwargs: object) -> R:
        result = function(*args, **kwargs)
        if getattr(result, "ndim", 2) < 2 or kwargs.pop("out", None) is not None:
            return result
        is_strided = any(map(_is_strided, (*args, *kwargs.values())))  # Binding costs more.
        return in_declared_order(op, result, op.arguments(args, kwargs)) if is_strided else result

    return ordered
