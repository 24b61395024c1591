"""Losses that ask for a margin between the scores of classes, or between embeddings."""

from collections.abc import Callable

import prims
from prims.dtypes import int64
from prims.layout import equal_shapes
from prims.symbolic import expect
from refs.core import (
    BOOL,
    FLOATING,
    INT_TO_FLOAT,
    OP_MATH,
    REAL,
    Tensor,
    as_tensor,
    ref,
    require_dtype,
    require_same_dtype,
    standing_for,
    widened,
)
from refs.creation import arange
from refs.elementwise import where
from refs.nn.functional.activations import logsigmoid
from refs.nn.functional.loss_reduction import (
    REDUCED,
    REDUCED_WITH_FLAGS,
    chosen_reduction,
    input_first,
    reduced,
)
from refs.nn.functional.losses import require_triplet, triplet_margin_loss, triplet_terms
from refs.nn.functional.promotion import promoted

__all__ = [
    "cosine_embedding_loss", "multi_margin_loss", "multilabel_margin_loss",
    "multilabel_soft_margin_loss", "soft_margin_loss", "triplet_margin_with_distance_loss",
]  # fmt: skip


@ref(notes=REDUCED_WITH_FLAGS)
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`1 - cos` where `target` is 1, `max(0, cos - margin)` where it is -1, and else 0.

    `cos` is the cosine between rows of `([N,] D)`, with 1e-12 added to each squared norm. `target`
    and the terms are `(N,)` or 0-d, and sizes of 1 broadcast. Integers give the default dtype.

    >>> cosine_embedding_loss(tensor([3.0, 4.0]), tensor([0.0, 1.0]), tensor(-1), margin=0.5)
    tensor(0.3000)
    """
    op = "cosine_embedding_loss"
    reduction = chosen_reduction(op, reduction, size_average, reduce)
    if not input1.ndim == input2.ndim == target.ndim + 1 <= 2:
        raise RuntimeError(
            f"{op}: expected inputs of (N, D) and a target of (N,), or of (D,) and (), got shapes "
            f"{input1.shape}, {input2.shape} and {target.shape}."
        )
    (a, b), dtype = promoted(op, INT_TO_FLOAT, REAL | BOOL, input1, input2)
    norm_a, norm_b = (((x * x).sum(-1) + 1e-12).sqrt() for x in (a, b))
    cos = (a * b).sum(-1) / (norm_a * norm_b)
    terms = where(target == 1, 1 - cos, where(target == -1, (cos - margin).clamp(min=0), 0))
    return reduced(terms, reduction, dtype)


@ref(order=input_first, notes=REDUCED_WITH_FLAGS)
def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`log(1 + exp(-target * input))` for each element, without overflow.

    `target` broadcasts to the shape of `input`, whose floating dtype the result has.

    >>> soft_margin_loss(tensor([0.0, 50.0]), tensor([1.0, -1.0]), reduction="none")
    tensor([ 0.6931, 50.0000])
    """
    reduction = chosen_reduction("soft_margin_loss", reduction, size_average, reduce)
    require_dtype("soft_margin_loss", input.dtype, FLOATING)
    x = widened(input)
    return reduced(0 - logsigmoid(x * target.expand(x.shape)), reduction, input.dtype)


@ref(notes=REDUCED_WITH_FLAGS)
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The mean over the last dim of `-weight * (y * log(p) + (1 - y) * log(1 - p))`.

    `p` is `sigmoid(input)`, but is never formed, and `y` is `target`. The three broadcast, and
    there is one term for each row.

    >>> multilabel_soft_margin_loss(tensor([50.0, 50.0]), tensor([1.0, 0.0]))
    tensor(25.)
    """
    op = "multilabel_soft_margin_loss"
    reduction = chosen_reduction(op, reduction, size_average, reduce)
    require_dtype(op, input.dtype, FLOATING)
    given = [input, target] if weight is None else [input, target, weight]
    (x, y, *weights), dtype = promoted(op, OP_MATH, FLOATING, *given)
    terms = -(y * logsigmoid(x) + (1 - y) * logsigmoid(-x))
    terms = terms * weights[0] if weights else terms
    dim = input.ndim - 1
    return reduced(terms.sum(dim) / input.size(dim), reduction, dtype)


def _scores(op: str, input: Tensor, target: Tensor) -> Tensor:
    """`input` as `(N, C)`."""
    require_dtype(op, input.dtype, FLOATING)
    require_dtype(op, target.dtype, frozenset({int64}), "class indices")
    if input.ndim > 2 or (input.ndim and not expect(input.shape[-1] > 0)):
        raise RuntimeError(f"{op}: expected shape (N, C) or (C,) with C > 0, got {input.shape}.")
    return widened(input).reshape((1, 1, *input.shape)[-2:])


def _hinge(shortfall: Tensor, counts: Tensor) -> Tensor:
    """`max(shortfall, 0)` where it `counts`. Unlike `clamp`, it is 0 for NaN and flat at 0."""
    return where(counts & (shortfall > 0), shortfall, 0)


@ref(nondifferentiable=["weight"], notes=REDUCED_WITH_FLAGS)
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`weight[y] * sum(max(0, margin - x[y] + x[c]) ** p) / C` over the classes `c != y`.

    There is a term for each row `x` of `([N,] C)`, and `y` is that row's int64 target, which must
    be in `[0, C)`. `p` is 1 or 2, and `weight` is `(C,)`. A summand that is NaN counts as 0. The
    mean divides by `N`, whatever the weights are.

    >>> multi_margin_loss(tensor([[1.0, 3.0]]), tensor([0]), p=2)
    tensor(4.5000)
    """
    op = "multi_margin_loss"
    reduction = chosen_reduction(op, reduction, size_average, reduce)
    if p not in (1, 2) or (weight is not None and weight.ndim != 1):
        raise ValueError(f"{op}: p must be 1 or 2, and weight 1-d or None; got p={p}.")
    x = _scores(op, input, target)
    rows, classes = x.shape
    require_same_dtype(op, input, weight)
    if target.ndim > 1 or not expect(target.numel() == rows):
        raise RuntimeError(f"{op}: expected {rows} targets, got shape {target.shape}.")
    if weight is not None and not expect(weight.shape[0] == classes):
        raise RuntimeError(f"{op}: expected {classes} weights, got shape {weight.shape}.")
    y = target.reshape(rows, 1)
    prims.check((y >= 0) & (y < classes), f"{op}: each target must be from 0 to C - 1.")
    terms = _hinge(margin - x.gather(1, y) + x, arange(classes) != y)
    terms = terms if p == 1 else terms * terms
    terms = terms if weight is None else terms * weight.take(y)
    return reduced(terms.mean(1).reshape(target.shape), reduction, input.dtype)


def listed_classes(target: Tensor) -> tuple[Tensor, Tensor]:
    """Which places of `(N, C)` come before the first -1, and which classes they name."""
    is_listed = (target < 0).cumsum(1) == 0
    times = target.new_zeros(target.shape).scatter_add(1, target.clamp(min=0), is_listed.long())
    return is_listed, times > 0


@ref(notes=REDUCED_WITH_FLAGS)
def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`sum(max(0, 1 - x[y] + x[c])) / C` over each target class `y` and each other class `c`.

    There is a term for each row `x` of `([N,] C)`. Its targets are the same row of the int64
    `target`, up to the first -1, and one that is listed twice counts twice. Every element of
    `target` must be in `[-1, C)`. A summand that is NaN counts as 0.

    >>> multilabel_margin_loss(tensor([1.0, 2.0, 4.0, 0.0]), tensor([0, 2, -1, 1]))
    tensor(0.5000)
    """
    op = "multilabel_margin_loss"
    reduction = chosen_reduction(op, reduction, size_average, reduce)
    x = _scores(op, input, target)
    classes = x.shape[1]
    if not equal_shapes(target.shape or (1,), input.shape or (1,)):
        raise RuntimeError(f"{op}: target must have shape {input.shape}, got {target.shape}.")
    y = target.reshape(x.shape)
    prims.check((y >= -1) & (y < classes), f"{op}: each target must be from -1 to C - 1.")
    is_listed, is_target = listed_classes(y)
    shortfalls = (1 - x.gather(1, y.clamp(min=0))).unsqueeze(2) + x.unsqueeze(1)
    terms = _hinge(shortfalls, is_listed.unsqueeze(2) & ~is_target.unsqueeze(1))
    return reduced((terms.sum((1, 2)) / classes).reshape(input.shape[:-1]), reduction, input.dtype)


@ref(name="nn.functional.triplet_margin_with_distance_loss", notes=REDUCED)
def _with_pairwise_distance(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_loss` with its default distance, the Euclidean `pairwise_distance`.

    A call that passes a `distance_function` uses that for `d`, and is traced into it.

    >>> triplet_margin_with_distance_loss(zeros(2), tensor([3.0, 4.0]), tensor([0.0, 2.0]))
    tensor(4.0000)
    """
    return triplet_margin_loss(anchor, positive, negative, margin, swap=swap, reduction=reduction)


@standing_for(_with_pairwise_distance)
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, d(anchor, positive) - d(anchor, negative) + margin)`, reduced.

    `d` is `distance_function`, or else `pairwise_distance`. With `swap`, `positive` stands in for
    the anchor against `negative` where it is the nearer. A trace goes into `distance_function`.

    >>> triplet = tensor([0.0]), tensor([3.0]), tensor([1.0])
    >>> triplet_margin_with_distance_loss(*triplet, distance_function=lambda a, b: (a - b) ** 2)
    tensor(9.)
    """
    if distance_function is None:
        options = {"margin": margin, "swap": swap, "reduction": reduction}
        return _with_pairwise_distance(anchor, positive, negative, **options)
    op = "triplet_margin_with_distance_loss"
    reduction = chosen_reduction(op, reduction)
    triplet = [as_tensor(x) for x in (anchor, positive, negative)]
    require_triplet(op, margin, *triplet)
    terms = triplet_terms(distance_function, margin, swap, *triplet)
    return reduced(terms, reduction, terms.dtype)
