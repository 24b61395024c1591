"""Losses on real-valued predictions: regression, margins and divergences."""

import math
from collections.abc import Callable

from prims.layout import equal_shapes
from refs.core import (
    COMPLEX_TO_FLOAT,
    FLOATING,
    INT_TO_FLOAT,
    NUMERIC,
    OP_MATH,
    REAL,
    DType,
    Tensor,
    cast,
    ref,
    require_dtype,
    widened,
)
from refs.core.orders import pointwise_order
from refs.dtypes import promote_types
from refs.elementwise import where, xlogy
from refs.nn.functional.distances import pairwise_distance
from refs.nn.functional.loss_reduction import (
    REDUCED,
    REDUCED_WITH_FLAGS,
    chosen_reduction,
    input_first,
    reduced,
    target_first,
)
from refs.nn.functional.promotion import promoted

__all__ = [
    "hinge_embedding_loss", "huber_loss", "kl_div", "l1_loss", "margin_ranking_loss", "mse_loss",
    "poisson_nll_loss", "smooth_l1_loss", "triplet_margin_loss",
]  # fmt: skip


def _weighted(
    op: str, terms: Tensor, dtype: DType, input: Tensor, weight: Tensor | None
) -> tuple[Tensor, DType]:
    """`terms * weight`, and the dtype that a loss of `dtype` takes on with it."""
    if weight is None:
        return terms, dtype
    if not equal_shapes(weight.shape, input.shape):
        raise ValueError(f"{op}: weight must have the shape {input.shape}, got {weight.shape}.")
    return terms * widened(weight), promote_types(dtype, weight.dtype)


@ref(order=input_first, notes=REDUCED_WITH_FLAGS)
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """`weight * |input - target|` for each element.

    The two broadcast, and may be complex; the result is real. `weight` has the shape of `input`,
    and the mean divides by its sum if it is given. The slope is 0 where the two are equal.

    >>> l1_loss(tensor([1.0, -4.0]), zeros(2))
    tensor(2.5000)
    """
    reduction = chosen_reduction("l1_loss", reduction, size_average, reduce)
    (x, y), dtype = promoted("l1_loss", COMPLEX_TO_FLOAT, NUMERIC, input, target)
    terms, dtype = _weighted("l1_loss", (x - y).abs(), dtype, input, weight)
    return reduced(terms, reduction, dtype, weight)


@ref(order=input_first, notes=REDUCED_WITH_FLAGS)
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """`weight * (input - target) ** 2` for each element.

    The two broadcast, and promote to a floating dtype. `weight` has the shape of `input`, and the
    mean divides by its sum if it is given.

    >>> mse_loss(tensor([1.0, -3.0]), zeros(2))
    tensor(5.)
    """
    reduction = chosen_reduction("mse_loss", reduction, size_average, reduce)
    (x, y), dtype = promoted("mse_loss", OP_MATH, FLOATING, input, target)
    terms, dtype = _weighted("mse_loss", (x - y).square(), dtype, input, weight)
    return reduced(terms, reduction, dtype, weight)


def _split_at(error: Tensor, bound: float) -> tuple[Tensor, Tensor, Tensor]:
    """`|error|`, where it is below `bound`, and `error` with zeros elsewhere, safe to square."""
    size = error.abs()
    near = ~(size >= bound)  # NaN counts as near, so that its slope is NaN.
    return size, near, where(near, error, 0)


@ref(order=input_first, notes=REDUCED_WITH_FLAGS)
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """`e ** 2 / (2 * beta)` where `|e| < beta`, else `|e| - beta / 2`, for `e = input - target`.

    The two broadcast, and promote to a floating dtype. `beta` cannot be negative, and 0 gives
    `l1_loss`.

    >>> smooth_l1_loss(tensor([1.0, -5.0]), zeros(2), reduction="none", beta=2.0)
    tensor([0.2500, 4.0000])
    """
    if beta == 0:
        return l1_loss(input, target, size_average, reduce, reduction)
    reduction = chosen_reduction("smooth_l1_loss", reduction, size_average, reduce)
    if beta < 0:
        raise RuntimeError(f"smooth_l1_loss: beta cannot be negative, got {beta}.")
    (x, y), dtype = promoted("smooth_l1_loss", OP_MATH, FLOATING, input, target)
    size, near, small = _split_at(x - y, beta)
    return reduced(where(near, small / beta * small / 2, size - beta / 2), reduction, dtype)


@ref(order=lambda input, out: pointwise_order(out, input), notes=REDUCED)
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """`e ** 2 / 2` where `|e| < delta`, else `delta * (|e| - delta / 2)`, for `e = input - target`.

    The two broadcast, and `delta` must be positive. Each term is multiplied by `weight`, which has
    the shape of `input`; the mean still divides by the number of terms. The result has the floating
    dtype of `input`, promoted with that of `weight`.

    >>> huber_loss(tensor([1.0, -5.0]), zeros(2), reduction="none", delta=2.0)
    tensor([0.5000, 8.0000])
    """
    reduction = chosen_reduction("huber_loss", reduction)
    if delta <= 0:
        raise RuntimeError(f"huber_loss: delta must be positive, got {delta}.")
    require_dtype("huber_loss", input.dtype, FLOATING)
    (x, y), _ = promoted("huber_loss", OP_MATH, FLOATING, input, target)
    size, near, small = _split_at(x - y, delta)
    terms = where(near, small / 2 * small, delta * (size - delta / 2))
    terms, dtype = _weighted("huber_loss", terms, input.dtype, input, weight)
    return reduced(terms, reduction, dtype)


@ref(order=target_first, notes=REDUCED_WITH_FLAGS)
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)` for each element, where `input` holds log-probabilities.

    The two are floating, and broadcast. A target of 0 gives 0 for a finite input, and a negative
    one gives NaN. With `log_target`, `target` holds log-probabilities too, and the term is
    `exp(target) * (target - input)`. The further reduction 'batchmean' divides the sum by
    `input.shape[0]`, which gives the mean Kullback-Leibler divergence of a batch.

    >>> kl_div(tensor([[-2.0, -0.5]]), tensor([[1.0, 0.0]]), reduction="batchmean")
    tensor(2.)
    """
    per_example = reduction == "batchmean"
    reduction = chosen_reduction(
        "kl_div", "sum" if per_example else reduction, size_average, reduce
    )
    require_dtype("kl_div", input.dtype, FLOATING)
    require_dtype("kl_div", target.dtype, FLOATING, "target")
    (x, y), dtype = promoted("kl_div", OP_MATH, FLOATING, input, target)
    terms = y.exp() * (y - x) if log_target else xlogy(y, y) - y * x
    loss = reduced(terms, reduction, terms.dtype)
    return cast(loss / input.shape[0] if per_example and input.ndim else loss, dtype)


@ref(order=input_first, notes=REDUCED_WITH_FLAGS)
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood of each count in `target` under a Poisson distribution.

    With `log_input`, the input is the logarithm of the rate, and the term is
    `exp(input) - target * input`. Otherwise it is the rate, and the term is
    `input - target * log(input + eps)`. `full` adds Stirling's approximation of `log(n!)`,
    `n * log(n) - n + log(2 * pi * n) / 2`, for each target `n > 1`. The two broadcast, and integers
    give the default dtype.

    >>> poisson_nll_loss(tensor([0.0, 1.0]), tensor([3.0, 2.0]), reduction="none")
    tensor([1.0000, 0.7183])
    """
    reduction = chosen_reduction("poisson_nll_loss", reduction, size_average, reduce)
    (x, y), dtype = promoted("poisson_nll_loss", INT_TO_FLOAT, REAL, input, target)
    terms = x.exp() - y * x if log_input else x - y * (x + eps).log()
    if full:
        n = where(y <= 1, 1, y)
        terms = terms + where(y <= 1, 0, n * n.log() - n + (2 * math.pi * n).log() / 2)
    return reduced(terms, reduction, dtype)


@ref(order=target_first, notes=REDUCED_WITH_FLAGS)
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`input` where `target` is 1, and `max(0, margin - input)` where it is -1.

    Any other target gives the sum of both. The two broadcast. The result has the dtype of `input`,
    or the default dtype for integers.

    >>> hinge_embedding_loss(full((3,), 0.25), tensor([1, -1, 0]), reduction="none")
    tensor([0.2500, 0.7500, 1.0000])
    """
    reduction = chosen_reduction("hinge_embedding_loss", reduction, size_average, reduce)
    require_dtype("hinge_embedding_loss", input.dtype, REAL)
    x = widened(input)
    terms = where(target != -1, x, 0) + where(target != 1, (float(margin) - x).clamp(min=0), 0)
    return reduced(terms, reduction, input.dtype)


def _require_one_rank(op: str, *operands: Tensor) -> None:
    if len({x.ndim for x in operands}) > 1:
        raise RuntimeError(
            f"{op}: the tensors must have the same number of dimensions, got shapes "
            f"{', '.join(str(x.shape) for x in operands)}."
        )


@ref(
    order=lambda out, target, input1, input2: pointwise_order(out, target, input1, input2),
    notes=REDUCED_WITH_FLAGS,
)
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin - target * (input1 - input2))` for each element.

    A target of 1 asks for `input1` to be the greater, and -1 for `input2`. The three have the same
    number of dims, and broadcast. NaN propagates.

    >>> margin_ranking_loss(full((2,), 3.0), ones(2), tensor([1, -1]), 0.5, reduction="none")
    tensor([0.0000, 2.5000])
    """
    reduction = chosen_reduction("margin_ranking_loss", reduction, size_average, reduce)
    _require_one_rank("margin_ranking_loss", input1, input2, target)
    (a, b, sign), dtype = promoted("margin_ranking_loss", OP_MATH, REAL, input1, input2, target)
    terms = (-sign * (a - b) + float(margin)).clamp(min=0)
    return reduced(terms, reduction, dtype)


def require_triplet(op: str, margin: float, *triplet: Tensor) -> None:
    """Refuse a margin that is not positive, and tensors of several ranks."""
    if margin <= 0:
        raise ValueError(f"{op}: margin must be positive, got {margin}.")
    _require_one_rank(op, *triplet)


def triplet_terms(
    distance: Callable[[Tensor, Tensor], Tensor], margin: float, swap: bool, *triplet: Tensor
) -> Tensor:
    """The terms of a triplet loss."""
    anchor, positive, negative = triplet
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    return (margin + near - far).clamp(min=0)


@ref(notes=REDUCED_WITH_FLAGS)
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, d(anchor, positive) - d(anchor, negative) + margin)` for each triplet of vectors.

    `d` is `pairwise_distance` with `p` and `eps`, so the vectors lie along the last dim, which the
    terms lack. The three have the same number of dims, and broadcast. `margin` must be positive.
    With `swap`, the second distance is the lesser of `d(anchor, negative)` and
    `d(positive, negative)`.

    >>> triplet_margin_loss(zeros(2), tensor([3.0, 4.0]), tensor([0.0, 2.0]), eps=0.0)
    tensor(4.)
    """
    op = "triplet_margin_loss"
    reduction = chosen_reduction(op, reduction, size_average, reduce)
    require_triplet(op, margin, anchor, positive, negative)
    triplet, dtype = promoted(op, COMPLEX_TO_FLOAT, NUMERIC, anchor, positive, negative)
    terms = triplet_terms(lambda a, b: pairwise_distance(a, b, p, eps), margin, swap, *triplet)
    return reduced(terms, reduction, dtype)
