"""Views that put the dims in another order."""

from collections.abc import Sequence

import prims
from refs.core import (
    NEVER,
    Dims,
    Result,
    Tensor,
    canonical_dim,
    canonical_dims,
    inplace_view,
    method,
    ref,
    variadic,
)

__all__ = ["adjoint", "moveaxis", "movedim", "permute", "swapaxes", "swapdims", "t", "transpose"]


@ref(result=Result.VIEW, rounding=NEVER, method=variadic)
def permute(input: Tensor, dims: Sequence[int]) -> Tensor:
    """A view whose dim `i` is dim `dims[i]` of `input`. `dims` must name each dim once.

    >>> permute(zeros(2, 3, 4), (2, 0, 1)).shape
    (4, 2, 3)
    """
    if len(dims) != input.ndim:
        raise RuntimeError(f"permute: {tuple(dims)} must name each of {input.ndim} dims once.")
    return prims.transpose(input, canonical_dims("permute", dims, input.ndim))


@ref(result=Result.VIEW, rounding=NEVER, method=True, inplace=inplace_view)
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """A view with `dim0` and `dim1` swapped. They may be the same dim.

    >>> transpose(tensor([[1, 2, 3], [4, 5, 6]]), 0, 1)
    tensor([[1, 4],
            [2, 5],
            [3, 6]])
    """
    a, b = (canonical_dim("transpose", dim, input.ndim) for dim in (dim0, dim1))
    return prims.transpose(input, [{a: b, b: a}.get(dim, dim) for dim in range(input.ndim)])


swapdims = transpose


@method
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """`transpose`, under NumPy's names."""
    return transpose(input, axis0, axis1)


method(inplace_view(swapaxes))


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def movedim(input: Tensor, source: Dims, destination: Dims) -> Tensor:
    """A view in which the dims `source` have moved to the places `destination`.

    Each is one dim, or they are lists of one length without repeats. The other dims keep their
    order.

    >>> movedim(zeros(2, 3, 4), 0, -1).shape
    (3, 4, 2)
    """
    moved, places = (canonical_dims("movedim", dims, input.ndim) for dims in (source, destination))
    if len(moved) != len(places):
        raise RuntimeError(f"movedim: source {source} and destination {destination} must pair up.")
    placed = dict(zip(places, moved, strict=True))
    others = (dim for dim in range(input.ndim) if dim not in moved)
    order = [placed[dim] if dim in placed else next(others) for dim in range(input.ndim)]
    return prims.transpose(input, order)


moveaxis = movedim


@ref(result=Result.VIEW, rounding=NEVER, method=property)
def T(input: Tensor) -> Tensor:
    """A view with the dims in reverse order.

    >>> zeros(2, 3).T.shape
    (3, 2)
    """
    return prims.transpose(input, range(input.ndim)[::-1])


@ref(result=Result.VIEW, rounding=NEVER, method=True, inplace=inplace_view)
def t(input: Tensor) -> Tensor:
    """The transpose of a matrix, as a view.

    A vector or a 0-d tensor keeps its shape, and more than 2 dims are refused.

    >>> t(tensor([[1, 2]]))
    tensor([[1],
            [2]])
    """
    if input.ndim > 2:
        raise RuntimeError(f"t: expected at most 2 dims, got shape {input.shape}. Use mT.")
    return T(input)


@ref(result=Result.VIEW, rounding=NEVER, method=property)
def mT(input: Tensor) -> Tensor:
    """A view with the last two dims swapped. A vector is refused, and a 0-d tensor stays as it is.

    >>> zeros(2, 3, 4).mT.shape
    (2, 4, 3)
    """
    if input.ndim == 1:
        raise RuntimeError("mT: a vector is no matrix or batch of matrices. Unsqueeze it.")
    return transpose(input, -2, -1) if input.ndim else T(input)


@ref(result=Result.VIEW, rounding=NEVER, method=property)
def mH(input: Tensor) -> Tensor:
    """`mT.conj()`: the conjugate transpose of each matrix in the last two dims.

    It is a view if `input` is real, and a copy if it is complex.

    >>> tensor([[1 + 2j, 3 - 4j]]).mH
    tensor([[1.-2.j],
            [3.+4.j]])
    """
    return mT(input).conj()


adjoint = method(mH, "adjoint")


@ref(result=Result.VIEW, rounding=NEVER, method=property)
def H(input: Tensor) -> Tensor:
    """`mH` of one matrix, or of a 0-d tensor. Any other number of dims is refused.

    >>> tensor([[1 + 2j, 3 - 4j]]).H
    tensor([[1.-2.j],
            [3.+4.j]])
    """
    if input.ndim not in (0, 2):
        raise RuntimeError(f"H: expected a matrix, got shape {input.shape}. For a batch, use mH.")
    return mH(input)
