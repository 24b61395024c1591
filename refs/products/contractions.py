"""Sums of products over named dims, each done as a matrix product."""

import functools
import itertools
import math
import string
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import prims
from prims.dtypes import int64
from prims.errors import type_name
from prims.layout import broadcast_shapes
from prims.promotion import join
from prims.symbolic import definitely, expect
from refs.core import (
    INEXACT,
    Dims,
    Result,
    Shape,
    Tensor,
    canonical_dims,
    cast,
    is_tensor,
    ref,
    require_same_dtype,
    widened,
)
from refs.core.orders import pointwise_order
from refs.products.matrices import matmul

__all__ = ["einsum", "inner", "tensordot"]

#: A letter, or the place of a dim within the ellipsis, counted from its end.
Label = str | int

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class _Term(NamedTuple):
    """A tensor with a label for each dim."""

    tensor: Tensor
    labels: list[Label]

    def grouped(self, *groups: Sequence[Label]) -> Tensor:
        """The tensor with one dim for each group of labels."""
        dims = [[self.labels.index(label) for label in group] for group in groups]
        shape = [math.prod(self.tensor.shape[dim] for dim in group) for group in dims]
        return prims.reshape(prims.transpose(self.tensor, list(itertools.chain(*dims))), shape)


def _subscript(sublist: object) -> str:
    """The letters for a list of numbers and an Ellipsis."""
    if not isinstance(sublist, list | tuple):
        raise TypeError(f"einsum: expected a list of subscripts, got {type_name(sublist)}.")
    if not all(n is ... or (type(n) is int and 0 <= n < len(_LETTERS)) for n in sublist):
        raise ValueError(f"einsum: the subscripts {sublist} are not all within 0 to 51.")
    return "".join("..." if n is ... else _LETTERS[n] for n in sublist)


def _equation(args: Sequence[Any]) -> tuple[str, Sequence[Tensor]]:
    """The equation and the operands, from any of the three ways to call `einsum`."""
    if len(args) < 2:
        raise ValueError("einsum: expected an equation and operands, or operands with sublists.")
    if isinstance(args[0], str):
        equation, operands = args[0], args[1] if isinstance(args[1], list | tuple) else args[1:]
    else:
        equation, operands = ",".join(map(_subscript, args[1::2])), args[:-1:2]
        equation += f"->{_subscript(args[-1])}" if len(args) % 2 else ""
    if not all(map(is_tensor, operands)):
        raise TypeError("einsum: every operand must be a Tensor or a NumPy array.")
    return equation.replace(" ", ""), operands


def _labels(subscript: str, hidden: int) -> list[Label]:
    """The labels of a subscript whose ellipsis, if it has one, stands for `hidden` dims."""
    before, ellipsis, after = subscript.partition("...")
    if not set(before + after) <= set(_LETTERS):
        raise RuntimeError(f"einsum: {subscript!r} may hold only letters and one ellipsis.")
    return [*before, *(range(-hidden, 0) if ellipsis else ()), *after]


def _term(subscript: str, x: Tensor) -> _Term:
    """An operand, cut down to its diagonal wherever a label repeats."""
    labels = _labels(subscript, x.ndim - len(_labels(subscript, 0)))
    if len(labels) != x.ndim:
        raise RuntimeError(f"einsum: {subscript!r} does not match the dims of shape {x.shape}.")
    while repeated := [label for label, n in Counter(labels).items() if n > 1]:
        first, second, *_ = (dim for dim, label in enumerate(labels) if label == repeated[0])
        if not expect(x.shape[first] == x.shape[second]):
            raise RuntimeError(
                f"einsum: {repeated[0]!r} repeats with sizes that differ: {x.shape}."
            )
        x = x.diagonal(0, first, second).movedim(-1, first)
        del labels[second]
    return _Term(x, labels)


def _parse(equation: str, operands: Sequence[Tensor]) -> tuple[list[_Term], list[Label]]:
    """The operands with their labels, and the labels of the result."""
    left, arrow, right = equation.partition("->")
    if left.count(",") + 1 != len(operands):
        raise RuntimeError(f"einsum: {equation!r} does not name {len(operands)} operands.")
    terms = list(map(_term, left.split(","), operands))
    known = {label for term in terms for label in term.labels}
    if not arrow:
        right = "..." + "".join(letter for letter in _LETTERS if left.count(letter) == 1)
    output = _labels(right, sum(isinstance(label, int) for label in known))
    if len(set(output)) < len(output) or not known.issuperset(output):
        raise RuntimeError(f"einsum: each label of {right!r} must be an operand's, and not repeat.")
    return terms, output


def _summed(term: _Term, needed: set[Label]) -> _Term:
    """`term`, summed along the labels that are not `needed`."""
    dims = [dim for dim, label in enumerate(term.labels) if label not in needed]
    kept = [label for label in term.labels if label in needed]
    return _Term(term.tensor.sum(dims), kept) if dims else term


def _contract(a: _Term, b: _Term, needed: set[Label], sizes: Mapping[Label, int]) -> _Term:
    """The product of two terms, summed along the labels that are not `needed`."""
    a, b = _summed(a, needed | set(b.labels)), _summed(b, needed | set(a.labels))
    batch = [label for label in a.labels if label in b.labels and label in needed]
    shared = [label for label in a.labels if label in b.labels and label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    lead = [[label] for label in batch]
    left, right = a.grouped(*lead, rows, shared), b.grouped(*lead, shared, columns)
    labels = batch + rows + columns
    product = matmul(left, right) if shared else left * right
    return _Term(prims.reshape(product, [sizes[label] for label in labels]), labels)


def _without_broadcast(term: _Term, sizes: Mapping[Label, int]) -> _Term:
    """`term` without its dims of size 1 that stand for longer ones."""
    pairs = zip(term.labels, term.tensor.shape, strict=True)
    labels = [
        label for label, size in pairs if not definitely(size == 1) or definitely(sizes[label] == 1)
    ]
    return _Term(prims.reshape(term.tensor, [sizes[label] for label in labels]), labels)


def _without_sums_of_one(terms: list[_Term], output: list[Label]) -> list[_Term]:
    """`terms` without the summed dims of size 1: such a sum is not taken, so it keeps its dtype."""
    kept = []
    for x, labels in terms:
        sizes = dict(zip(labels, x.shape, strict=True))
        sizes = {k: n for k, n in sizes.items() if k in output or not definitely(n == 1)}
        kept.append(_Term(prims.reshape(x, list(sizes.values())), list(sizes)))
    uses = Counter([*output, *(label for term in kept for label in term.labels)])
    for x, labels in kept:
        for label, size in zip(labels, x.shape, strict=True):
            if uses[label] == 1 and x.dtype not in INEXACT and x.dtype != int64:
                expect(size != 1)  # A sum within one operand gives int64.
    return kept


def _product(terms: list[_Term], output: list[Label]) -> _Term:
    """Contract pair by pair, always the two that leave the fewest elements."""
    sizes: dict[Label, int] = {}
    for term in terms:
        for label, size in zip(term.labels, term.tensor.shape, strict=True):
            (sizes[label],) = broadcast_shapes("einsum", [(sizes.get(label, 1),), (size,)])
    terms = [_without_broadcast(term, sizes) for term in terms]

    def needed(pair: tuple[int, int]) -> set[Label]:
        return set(output).union(*(t.labels for i, t in enumerate(terms) if i not in pair))

    def cost(pair: tuple[int, int]) -> int:
        kept = needed(pair) & {label for i in pair for label in terms[i].labels}
        return math.prod(getattr(sizes[label], "example", sizes[label]) for label in kept)

    while len(terms) > 1:
        i, j = min(itertools.combinations(range(len(terms)), 2), key=cost)
        terms[i] = _contract(terms[i], terms[j], needed((i, j)), sizes)
        del terms[j]
    return terms[0]


@ref(result=Result.VIEW, autocast=True, saves={"args": ["out"]})
def einsum(*args: object) -> Tensor:
    """The product of the operands, summed along every label that the output lacks.

    Call it as `einsum("ij,jk->ik", a, b)`, or with numbers from 0 to 51 for the letters `A-Za-z` as
    `einsum(a, [0, 1], b, [1, 2], [0, 2])`. Each operand has a label for each dim.

    - Dims of different operands that share a label have the same size, or size 1, which broadcasts.
    - A label that repeats within an operand takes the diagonal of those dims, whose sizes must
      match.
    - An ellipsis stands for an operand's other dims. Those broadcast from the right, and are summed
      if the output has no ellipsis.
    - The output's labels give the dims of the result, in order, and may not repeat. Without `->`,
      they are the ellipsis and then the letters that occur once, in the order `A-Za-z`.

    Operands that are summed along a shared label must have the same dtype, as in `matmul`. The
    order of the contractions is left open, and half precision is rounded only at the end. With one
    operand and nothing to sum, the result is a view.

    >>> a = tensor([[1, 2], [3, 4]])
    >>> einsum("ij,j->i", a, tensor([1, 10]))
    tensor([21, 43])
    >>> einsum("ii", a)
    tensor(5)
    """
    equation, operands = _equation(args)
    terms, output = _parse(equation, operands)
    if len(terms) == 1:
        return _summed(terms[0], set(output)).grouped(*([label] for label in output))
    dtype = functools.reduce(join, (x.dtype for x in operands))
    if all(x.dtype == dtype for x in operands):
        terms = [_Term(widened(term.tensor), term.labels) for term in terms]
    product = _product(_without_sums_of_one(terms, output), output)
    result = product.grouped(*([label] for label in output))
    return cast(result, dtype if dtype in INEXACT else None).contiguous()


def _paired_dims(dims: object, a: Tensor, b: Tensor) -> Sequence[Dims]:
    if is_tensor(dims):
        dims = dims.tolist() if math.prod(dims.shape) > 1 else int(dims)
    if isinstance(dims, list | tuple) and len(dims) == 2:
        return dims
    if not isinstance(dims, int) or not 0 <= dims <= min(a.ndim, b.ndim):
        raise RuntimeError(
            f"tensordot: dims must be two lists, or 0 to {min(a.ndim, b.ndim)}; got {dims!r}."
        )
    return range(-dims, 0), range(dims)


@ref(out="exact", autocast=True, saves={"a": ["out"], "b": ["out"]})
def tensordot(a: Tensor, b: Tensor, dims: object = 2) -> Tensor:
    """The sum of the products of `a` and `b` along pairs of their dims.

    `dims` is two lists that pair dims of `a` with dims of `b`, or a number `n` that pairs the last
    `n` of `a` with the first `n` of `b`, in order. Paired dims have the same size, or one has size
    1 and broadcasts. The result has the other dims of `a` and then the other dims of `b`. The
    operands must have the same dtype, which is that of the result.

    >>> tensordot(tensor([[1, 2], [3, 4]]), tensor([1, 10]), ([0], [0]))
    tensor([31, 42])
    >>> tensordot(ones(2, 3, 4), ones(3, 4, 5)).shape
    (2, 5)
    """
    require_same_dtype("tensordot", a, b)
    given = zip(_paired_dims(dims, a, b), (a, b), strict=True)
    left, right = (canonical_dims("tensordot", paired, x.ndim) for paired, x in given)
    if len(left) != len(right) or (left and not (a.ndim and b.ndim)):
        raise RuntimeError(f"tensordot: cannot pair {left} of {a.shape} with {right} of {b.shape}.")
    for m, n in ((a.shape[i], b.shape[j]) for i, j in zip(left, right, strict=True)):
        if not (m == n or m == 1 or n == 1):
            raise RuntimeError(f"tensordot: the paired sizes {m} and {n} must match, or one be 1.")
    first: list[Label] = list(range(a.ndim))
    second: list[Label] = [
        left[right.index(d)] if d in right else a.ndim + d for d in range(b.ndim)
    ]
    output = [label for label in first + second if label not in left]
    return cast(_product([_Term(a, first), _Term(b, second)], output).tensor, a.dtype)


def _inner_order(out: Tensor, input: Tensor, other: Tensor) -> Shape | None:
    return None if input.ndim and other.ndim else pointwise_order(out, input, other)


@ref(
    out=True,
    method=True,
    order=_inner_order,
    autocast=True,
    saves={"input": ["out"], "other": ["out"]},
)
def inner(input: Tensor, other: Tensor) -> Tensor:
    """The sum of the products along the last dim of both operands, with no conjugation.

    Shapes `(*a, k)` and `(*b, k)` of the same dtype give `(*a, *b)`. If either operand is 0-d, the
    result is `input * other`.

    >>> inner(tensor([[1, 2], [3, 4]]), tensor([1, 10]))
    tensor([21, 43])
    """
    if not input.ndim or not other.ndim:
        return input * other
    if not expect(input.shape[-1] == other.shape[-1]):
        raise RuntimeError(f"inner: shapes {input.shape} and {other.shape} must end in one size.")
    return tensordot(input, other, ([-1], [-1]))
