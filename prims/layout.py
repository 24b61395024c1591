"""Shapes and strides: broadcasting, contiguity, and when a reshape can be a view."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from prims.core import Array, Shape
from prims.symbolic import definitely, example_of, expect, match, same_shape


class Layout(NamedTuple):
    """Where the elements of a tensor lie in its memory, counted in elements."""

    strides: Shape
    offset: int = 0


def broadcast_shapes(name: str, shapes: Sequence[Shape]) -> Shape:
    """The shape that `shapes` broadcast to, or an error in the name of the op `name`."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if definitely(result[dim] == 1):
                result[dim] = size
            elif not (definitely(size == 1) or match(size, result[dim]) or size == 1):
                if result[dim] != 1:
                    raise RuntimeError(
                        f"{name}: shapes {' and '.join(map(str, shapes))} do not broadcast: "
                        f"sizes {result[dim]} and {size} must match, or one of them be 1."
                    )
                result[dim] = size
    return tuple(result)


def equal_shapes(a: Shape, b: Shape) -> bool:
    """Whether two shapes can be equal. Where that depends on a symbol, it becomes a guard."""
    return len(a) == len(b) and all(m is n or expect(m == n) for m, n in zip(a, b, strict=True))


def strides_of(array: Array) -> Shape:
    """The strides of `array`, in elements."""
    size = array.itemsize
    return tuple([stride // size for stride in array.strides])


def unbroadcast_view(x: Array) -> Array:
    """`x` with each broadcast dimension cut to one element."""
    return x[(*(slice(1) if stride == 0 else slice(None) for stride in x.strides), ...)]


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """The strides that leave no gaps, with the dims of `order` from outermost to innermost."""
    strides, stride = [0] * len(shape), 1
    for dim in reversed(range(len(shape)) if order is None else order):
        strides[dim] = stride
        if not definitely(shape[dim] == 0):
            stride = stride * shape[dim]
    return tuple(strides)


def is_dense(shape: Shape, strides: Shape, order: Sequence[int] | None = None) -> bool:
    """Whether the elements lie without gaps in `order`, which is row-major by default."""
    wanted = dense_strides(shape, order)
    return any(definitely(size == 0) for size in shape) or all(
        definitely(size == 1) or definitely(stride == dense)
        for size, stride, dense in zip(shape, strides, wanted, strict=True)
    )


def memory_order(shape: Shape, operands: Sequence[Shape]) -> tuple[int, ...]:
    """The dims of a pointwise result from outermost to innermost, given its operands' strides.

    As in PyTorch, the first operand that tells two dims apart orders them.
    """

    def example(size: int) -> int:
        return abs(int(example_of(size)))

    def is_outside(a: int, b: int) -> bool | None:
        for strides in operands:
            first, second = example(strides[a]), example(strides[b])
            if first and second and first != second:
                return first > second
            if first and second and example(shape[a]) > example(shape[b]):
                return True
        return None

    inner_first = list(reversed(range(len(shape))))
    for position in range(1, len(shape)):
        moving = position
        for other in reversed(range(position)):
            outside = is_outside(inner_first[other], inner_first[moving])
            if outside is False:
                break
            if outside:
                inner_first[other], inner_first[moving] = inner_first[moving], inner_first[other]
                moving = other
    return tuple(reversed(inner_first))


def broadcast_strides(shape: Shape, strides: Shape, target: Shape) -> Shape:
    """The strides of a tensor once it is broadcast to `target`."""
    lead = len(target) - len(shape)
    return (0,) * lead + tuple(
        stride if definitely(size == wanted) else 0
        for size, stride, wanted in zip(shape, strides, target[lead:], strict=True)
    )


def inverse_permutation(order: Sequence[int]) -> tuple[int, ...]:
    """The permutation that undoes `order`."""
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def regroups(shape: Shape, target: Shape) -> bool:
    """Whether a reshape does more than add or drop dims of size 1, and so may have to copy."""
    return not same_shape(*(tuple(n for n in x if not definitely(n == 1)) for x in (shape, target)))


def reshaped_strides(shape: Shape, strides: Shape, target: Shape) -> Shape | None:
    """The strides that show the same memory in the shape `target`; None if there are none."""
    if any(definitely(size == 0) for size in shape):
        return strides if same_shape(shape, target) else dense_strides(target)
    if same_shape(strides, dense_strides(shape)):
        return dense_strides(target)
    # Merge neighbouring dims that could be one dim with a single stride. A dim of the target cannot
    # straddle two such runs.
    runs = [(1, strides[-1])]
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if definitely(stride == runs[-1][0] * runs[-1][1]):
            runs[-1] = runs[-1][0] * size, runs[-1][1]
        elif not definitely(size == 1):
            runs.append((size, stride))
    result, dim = [0] * len(target), len(target)
    for count, stride in runs[:-1]:
        end = dim
        while dim and (
            not definitely(math.prod(target[dim:end]) == count) or definitely(target[dim - 1] == 1)
        ):
            dim -= 1
            result[dim] = stride * math.prod(target[dim + 1 : end])
        if not definitely(math.prod(target[dim:end]) == count):
            return None
    # The last run has the elements that are left, even where symbolic sizes do not show that.
    result[:dim] = (runs[-1][1] * math.prod(target[d + 1 : dim]) for d in range(dim))
    return tuple(result)


def is_expanded(shape: Shape, strides: Shape) -> bool:
    """Whether several elements share one memory location, because a dim has the stride 0."""
    return not any(definitely(size == 0) for size in shape) and any(
        definitely(stride == 0) and not definitely(size <= 1)
        for size, stride in zip(shape, strides, strict=True)
    )
