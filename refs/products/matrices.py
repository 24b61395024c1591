"""Products of matrices and vectors, alone or added to a tensor."""

import math

import prims
from prims.dtypes import HALF, bool_
from prims.layout import broadcast_shapes, equal_shapes
from prims.symbolic import definitely, expect, same_shape, sym_not
from refs.core import (
    NUMERIC,
    Number,
    Shape,
    Tensor,
    cast,
    constant,
    method,
    ref,
    require_dtype,
    require_same_dtype,
    widened,
)
from refs.shapes.broadcasting import stretched
from refs.shapes.reshaping import reshaped

__all__ = [
    "addbmm", "addmm", "addmv", "baddbmm", "bmm", "dot", "matmul", "mm", "mv", "vdot",
]  # fmt: skip

_PRODUCT = """
The operands must have the same dtype, which is that of the result and may not be bool. Half
precision is accumulated in float32 and rounded once, and integers wrap on overflow. The order of
the additions is left open, and a sum of no products is 0.
"""

_ADDED = """
`input` must broadcast to the shape of the product, which is the shape of the result. As in BLAS, a
`beta` or an `alpha` of 0 drops its term, with any NaN or infinity in it. For integer operands,
`beta` and `alpha` are truncated to integers.
"""


def _require_factors(op: str, a: Tensor, b: Tensor, ranks: Shape | None = None) -> None:
    """Refuse factors that cannot be multiplied. With `ranks`, they do not broadcast either."""
    if ranks and (a.ndim, b.ndim) != ranks:
        raise RuntimeError(
            f"{op}: expected a {ranks[0]}-d and a {ranks[1]}-d tensor, got shapes {a.shape} and "
            f"{b.shape}. Use matmul, which broadcasts."
        )
    if not a.ndim or not b.ndim:
        raise RuntimeError(f"{op}: shapes {a.shape} and {b.shape} need a dimension each. Use mul.")
    require_same_dtype(op, a, b)
    require_dtype(op, a.dtype, NUMERIC)
    batches_fit = not ranks or equal_shapes(a.shape[:-2], b.shape[:-2])
    if not batches_fit or not expect(a.shape[-1] == b.shape[-min(b.ndim, 2)]):
        raise RuntimeError(
            f"{op}: shapes {a.shape} and {b.shape} cannot be multiplied: expected (..., m, k) "
            "and (..., k, n)."
        )


@ref(out="exact", method=True, autocast=True, notes=_PRODUCT)
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product `y[..., i, j] = sum(input[..., i, :] * other[..., :, j])`.

    Shapes `(..., m, k)` and `(..., k, n)` give `(..., m, n)`, and the leading dims broadcast. A
    vector is a row on the left and a column on the right, and the result lacks that dim, so two
    vectors give a 0-d tensor. A 0-d operand is refused.

    >>> matmul(tensor([[1, 2], [3, 4]]), tensor([1, 10]))
    tensor([21, 43])
    >>> matmul(ones(5, 1, 2, 3), ones(4, 3, 6)).shape
    (5, 4, 2, 6)
    """
    _require_factors("matmul", input, other)
    inner = input.shape[-1]
    if other.ndim <= 2:
        # As one tall product, the gradient of `other` needs no matrix for each batch entry.
        rows = reshaped(input, (math.prod(input.shape[:-1]), inner))
        columns = reshaped(other, (inner, math.prod(other.shape[1:])))
        return reshaped(prims.matmul(rows, columns), (*input.shape[:-1], *other.shape[1:]))
    batch = broadcast_shapes("matmul", [input.shape[:-2], other.shape[:-2]])
    if input.dtype in HALF and not same_shape(input.shape[:-2], other.shape[:-2]):
        # The gradient of a broadcast factor is a sum over the batch, which should round once.
        return cast(matmul(widened(input), widened(other)), input.dtype)
    rows = stretched("matmul", input, (*batch, math.prod(input.shape[-2:-1]), inner))
    product = prims.matmul(rows, stretched("matmul", other, (*batch, *other.shape[-2:])))
    return reshaped(product, (*batch, *input.shape[-2:-1], other.shape[-1]))


@ref(name="__rmatmul__")
def rmatmul(input: Tensor, other: Tensor) -> Tensor:
    """`matmul(other, input)`, which Python calls for `other @ input`.

    >>> tensor([1, 10]).__rmatmul__(tensor([[1, 2], [3, 4]]))
    tensor([21, 43])
    """
    return matmul(other, input)


method(matmul, "__matmul__")
method(rmatmul, "__rmatmul__")


@ref(out="exact", method=True, autocast=True, notes=_PRODUCT)
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The `(m, n)` product of an `(m, k)` and a `(k, n)` matrix. Nothing broadcasts.

    >>> mm(tensor([[1, 2], [3, 4]]), tensor([[1], [10]]))
    tensor([[21],
            [43]])
    """
    _require_factors("mm", input, mat2, (2, 2))
    return prims.matmul(input, mat2)


@ref(out="exact", method=True, autocast=True, notes=_PRODUCT)
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """`y[b] = mm(input[b], mat2[b])` for each matrix of a batch.

    Shapes `(B, m, k)` and `(B, k, n)` give `(B, m, n)`. Nothing broadcasts.

    >>> bmm(tensor([[[1, 2]], [[3, 4]]]), tensor([[[1], [10]], [[1], [100]]])).flatten()
    tensor([ 21, 403])
    """
    _require_factors("bmm", input, mat2, (3, 3))
    return prims.matmul(input, mat2)


@ref(out="exact", method=True, autocast=True, notes=_PRODUCT)
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """`y[i] = sum(input[i] * vec)`, for an `(m, k)` matrix and a vector of length `k`.

    >>> mv(tensor([[1, 2], [3, 4]]), tensor([1, 10]))
    tensor([21, 43])
    """
    _require_factors("mv", input, vec, (2, 1))
    return matmul(input, vec)


@ref(out="exact", method=True, notes=_PRODUCT)
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """`sum(input * tensor)` of two vectors of one length, as a 0-d tensor. Neither is conjugated.

    >>> dot(tensor([1, 2]), tensor([3, 4]))
    tensor(11)
    """
    _require_factors("dot", input, tensor, (1, 1))
    return matmul(input, tensor)


@ref(out="exact", method=True, notes=_PRODUCT)
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """`sum(conj(input) * other)` of two vectors of one length, as a 0-d tensor.

    >>> vdot(tensor([1j, 2]), tensor([1j, 3]))
    tensor(7.+0.j)
    """
    _require_factors("vdot", input, other, (1, 1))
    return matmul(input.conj(), other)


def _number(x: Tensor | Number) -> Number:
    return x.item() if isinstance(x, Tensor) else x


def _scaled(x: Tensor, factor: Tensor | Number) -> Tensor:
    number = _number(factor)
    return x if definitely(number == 1) else x * constant(number, x.dtype, checked=True)


def _dropped_if(condition: bool, x: Tensor) -> Tensor:
    """Zeros in place of `x`, NaN or not. Unlike leaving it out, that gives it a gradient: zero."""
    if definitely(sym_not(condition)):
        return x
    return prims.where(constant(condition, bool_), 0, x)


def accumulated(op: str, input: Tensor, product: Tensor, beta: Number, alpha: Number) -> Tensor:
    """`beta * input + alpha * product`, rounded once. A `beta` of 0 drops even a NaN input."""
    shape = broadcast_shapes(op, [input.shape, product.shape])
    if not equal_shapes(shape, product.shape):
        raise RuntimeError(
            f"{op}: input of shape {input.shape} cannot be broadcast to the product's "
            f"{product.shape}."
        )
    start = _scaled(_dropped_if(_number(beta) == 0, widened(input)), beta)
    return cast(start + _scaled(product, alpha), input.dtype)


def _added(op: str, input: Tensor, a: Tensor, b: Tensor, beta: Number, alpha: Number) -> Tensor:
    require_same_dtype(op, input, a)
    product = _dropped_if(_number(alpha) == 0, matmul(widened(a), widened(b)))
    return accumulated(op, input, product, beta, alpha)


@ref(out="exact", method=True, inplace=True, autocast=True, notes=_ADDED + _PRODUCT)
def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * mm(mat1, mat2)`, for an `(m, k)` and a `(k, n)` matrix.

    >>> addmm(tensor([100, 200]), tensor([[1, 2]]), tensor([[1, 0], [0, 1]]), alpha=2)
    tensor([[102, 204]])
    """
    _require_factors("addmm", mat1, mat2, (2, 2))
    return _added("addmm", input, mat1, mat2, beta, alpha)


@ref(out="exact", method=True, inplace="function", autocast=True, notes=_ADDED + _PRODUCT)
def addmv(
    input: Tensor, mat: Tensor, vec: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * mv(mat, vec)`, for an `(m, k)` matrix and a vector of length `k`.

    >>> addmv(tensor([nan, nan]), tensor([[1.0, 2.0], [3.0, 4.0]]), ones(2), beta=0)
    tensor([3., 7.])
    """
    _require_factors("addmv", mat, vec, (2, 1))
    return _added("addmv", input, mat, vec, beta, alpha)


@ref(out="exact", method=True, inplace=True, autocast=True, notes=_ADDED + _PRODUCT)
def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2)`, for shapes `(B, m, k)` and `(B, k, n)`.

    >>> baddbmm(tensor(10.0), ones(2, 1, 3), ones(2, 3, 1)).flatten()
    tensor([13., 13.])
    """
    _require_factors("baddbmm", batch1, batch2, (3, 3))
    return _added("baddbmm", input, batch1, batch2, beta, alpha)


@ref(out="exact", method=True, inplace=True, autocast=True, notes=_ADDED + _PRODUCT)
def addbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2).sum(0)`.

    Shapes `(B, m, k)` and `(B, k, n)` give one `(m, n)` matrix.

    >>> addbmm(tensor(10.0), ones(2, 1, 3), ones(2, 3, 1))
    tensor([[16.]])
    """
    _require_factors("addbmm", batch1, batch2, (3, 3))
    # The matrices side by side, times the others one above another.
    rows, columns = batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1)
    return _added("addbmm", input, rows, columns, beta, alpha)
