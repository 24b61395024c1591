"""Losses of classifiers: negative log-likelihoods and cross-entropies."""

import math

import prims
from prims.dtypes import int64, uint8
from prims.layout import equal_shapes
from prims.ops.rules import without
from prims.promotion import promoted_dtype
from prims.symbolic import sym_max
from refs.core import (
    FLOATING,
    OP_MATH,
    Tensor,
    cast,
    ref,
    require_dtype,
    require_same_dtype,
    widened,
)
from refs.core.orders import like_input
from refs.core.ref import refuse_gradient
from refs.elementwise import where
from refs.nn.functional.activations import logsigmoid
from refs.nn.functional.loss_reduction import chosen_reduction, reduced, target_first
from refs.nn.functional.promotion import promoted

__all__ = ["binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "nll_loss"]

#: Where binary_cross_entropy cuts off its logarithms, and how steep it is at 0 and 1.
_LEAST_LOG, _STEEPEST = -100, 1e12


def _class_dim(op: str, input: Tensor, weight: Tensor | None) -> int:
    """The dim of the classes in `(C,)` or `(N, C, ...)`."""
    require_dtype(op, input.dtype, FLOATING)
    if not input.ndim:
        raise ValueError(f"{op}: expected an input of shape (C,) or (N, C, ...), got a 0-d one.")
    dim = min(input.ndim - 1, 1)
    if weight is not None and not equal_shapes(weight.shape, (input.shape[dim],)):
        raise RuntimeError(
            f"{op}: weight needs one element for each of {input.shape[dim]} classes, got shape "
            f"{weight.shape}."
        )
    return dim


def _class_terms(
    op: str, log_p: Tensor, dim: int, target: Tensor, weight: Tensor | None, ignore_index: int
) -> tuple[Tensor, Tensor, Tensor]:
    """`-weight[target] * log_p[target]`, `weight[target]`, and where the target is not ignored."""
    require_dtype(op, target.dtype, frozenset({int64, uint8}), "class indices")
    shape = without(log_p.shape, dim)
    if not (equal_shapes(target.shape, shape) or (not shape and target.shape == (1,))):
        batches_differ = shape and target.ndim and target.shape[0] != shape[0]
        raise (ValueError if batches_differ or not shape else RuntimeError)(
            f"{op}: input of shape {log_p.shape} needs a target of {shape}, got {target.shape}."
        )
    classes = cast(target, int64).reshape(shape)
    kept = classes != ignore_index
    classes = where(kept, classes, 0)
    picked = log_p.gather(dim, classes.unsqueeze(dim)).squeeze(dim)
    weights = cast(kept, log_p.dtype)
    if weight is not None:
        weights = where(kept, widened(weight).take(classes), 0)
    return where(kept, -picked * weights, 0), weights, kept


@ref(nondifferentiable=["weight"])
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`-weight[target] * input[target]` for log-probabilities of `(C,)` or `(N, C, ...)`, reduced.

    A target of `ignore_index` has no weight. The mean divides by the sum of the targets' weights.
    """
    reduction = chosen_reduction("nll_loss", reduction, size_average, reduce)
    dim = _class_dim("nll_loss", input, weight)
    require_same_dtype("nll_loss", input, weight)
    terms, weights, _ = _class_terms("nll_loss", widened(input), dim, target, weight, ignore_index)
    return reduced(terms, reduction, input.dtype, weights)


@ref()
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`-sum(weight * p * log_softmax(input))` over the classes, reduced.

    `p` is `target` mixed with `label_smoothing` of the uniform distribution. A target of the
    input's shape holds probabilities. Any other holds class indices, treated as in `nll_loss`.
    """
    op = "cross_entropy"
    reduction = chosen_reduction(op, reduction, size_average, reduce)
    dim = _class_dim(op, input, weight)
    if label_smoothing > 1:
        raise RuntimeError(f"{op}: label_smoothing must be from 0 to 1, got {label_smoothing}.")
    log_p, smoothing = widened(input).log_softmax(dim), max(label_smoothing, 0)
    uniform = smoothing / sym_max(input.shape[dim], 1)
    along_classes = None if weight is None else weight.reshape(-1, *[1] * (input.ndim - dim - 1))
    weighted = log_p if along_classes is None else log_p * along_classes
    if target.ndim == input.ndim and target.shape == input.shape:
        require_dtype(op, target.dtype, FLOATING, "probabilities")
        if ignore_index >= 0:
            raise RuntimeError(f"{op}: ignore_index needs class indices, not probabilities.")
        p = widened(target) * (1 - smoothing) + uniform if smoothing else target
        dtype = promoted_dtype(input, target, weight)
        return reduced(-(weighted * p).sum(dim), reduction, dtype)
    require_same_dtype(op, input, weight)
    refuse_gradient(op, "weight", weight)
    terms, weights, kept = _class_terms(op, log_p, dim, target, weight, ignore_index)
    if smoothing:
        terms = (1 - smoothing) * terms - where(kept, uniform * weighted.sum(dim), 0)
    return reduced(terms, reduction, input.dtype, weights)


def _require_same_shape(op: str, input: Tensor, target: Tensor) -> None:
    if not equal_shapes(input.shape, target.shape):
        raise ValueError(f"{op}: target must have the shape {input.shape}, got {target.shape}.")


@ref(nondifferentiable=["weight"], order=like_input)
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`-weight * (target * log(input) + (1 - target) * log(1 - input))`, reduced.

    Both hold probabilities. No logarithm goes below -100, and at an input of 0 or 1 the slope is
    `1e12 * (input - target)`.
    """
    op = "binary_cross_entropy"
    reduction = chosen_reduction(op, reduction, size_average, reduce)
    _require_same_shape(op, input, target)
    require_dtype(op, input.dtype, FLOATING)
    require_same_dtype(op, input, target)
    x, y = widened(input), widened(target)
    for name, p in (("input", x), ("target", y)):
        prims.check((p >= 0) & (p <= 1), f"{op}: every element of {name} must be from 0 to 1.")
    at_end, end = (x == 0) | (x == 1), prims.stop_gradient(x)
    inner = where(at_end, 0.5, x)
    logs = y * inner.log().clamp(min=_LEAST_LOG) + (1 - y) * (-inner).log1p()
    limit = where(x == 0, y * -_LEAST_LOG, (y - 1) * _LEAST_LOG)
    terms = where(at_end, limit - (end - x) * (end - y) * _STEEPEST, -logs)
    return reduced(
        terms if weight is None else terms * weight.expand(x.shape), reduction, input.dtype
    )


@ref(nondifferentiable=["weight", "pos_weight"], order=target_first)
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`-weight * (pos_weight * target * log(p) + (1 - target) * log(1 - p))`, reduced.

    `p` is `sigmoid(input)`, but is never formed, so large logits lose nothing.
    """
    op = "binary_cross_entropy_with_logits"
    reduction = chosen_reduction(op, reduction, size_average, reduce)
    _require_same_shape(op, input, target)
    require_dtype(op, input.dtype, FLOATING)
    require_dtype(op, target.dtype, FLOATING, "target")
    (x, y), _ = promoted(op, OP_MATH, FLOATING, input, target)
    positive = y if pos_weight is None else y * pos_weight.expand(x.shape)
    terms = (1 - y) * -logsigmoid(-x) - positive * logsigmoid(x)
    # PyTorch's formula subtracts two infinities there.
    terms = where(x == -math.inf, math.nan, terms)
    return reduced(
        terms if weight is None else terms * weight.expand(x.shape), reduction, target.dtype
    )
