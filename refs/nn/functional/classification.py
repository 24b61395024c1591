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
from refs.nn.functional.loss_reduction import (
    REDUCED_WITH_FLAGS,
    chosen_reduction,
    reduced,
    target_first,
)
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


@ref(nondifferentiable=["weight"], notes=REDUCED_WITH_FLAGS)
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood `-weight[y] * input[y]` of each target class `y`.

    `input` holds log-probabilities of `(C,)` or `(N, C, ...)`. `target` is int64 or uint8, and has
    that shape without `C`, as the terms do. `weight` is `(C,)`, by default ones, and has the
    input's floating dtype.

    A target of `ignore_index` has a term and a weight of 0, whatever its input is. Any other
    outside `[0, C)` is an error. The mean divides by the sum of the targets' weights, so it is NaN
    if every target is ignored.

    >>> log_p = tensor([[-1.0, -2.0], [-3.0, -4.0], [-5.0, -6.0]])
    >>> nll_loss(log_p, tensor([0, -100, 1]), reduction="none")
    tensor([1., 0., 6.])
    >>> nll_loss(log_p, tensor([0, -100, 1]), weight=tensor([3.0, 1.0]))
    tensor(2.2500)
    """
    reduction = chosen_reduction("nll_loss", reduction, size_average, reduce)
    dim = _class_dim("nll_loss", input, weight)
    require_same_dtype("nll_loss", input, weight)
    terms, weights, _ = _class_terms("nll_loss", widened(input), dim, target, weight, ignore_index)
    return reduced(terms, reduction, input.dtype, weights)


@ref(notes=REDUCED_WITH_FLAGS)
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
    """`-sum(weight * p * log_softmax(input))` over the classes, for the target distribution `p`.

    `input` holds logits of `(C,)` or `(N, C, ...)`, and the terms have that shape without `C`.
    `weight` is `(C,)`, by default ones. With `s = label_smoothing`, `p` is `(1 - s) * q + s / C`.

    A `target` of the input's shape is floating, and is `q` itself. The result then has the promoted
    dtype, the mean divides by the number of terms, and `ignore_index` must be negative.

    Any other `target` holds class indices, and `q` is 1 at that class. Without smoothing this is
    `nll_loss` of `log_softmax(input)`, so another class may have a logit of `-inf`. With or without
    it, a target of `ignore_index` has a term of 0, and the mean divides by the sum of
    `weight[target]` over the other targets.

    >>> logits = tensor([[0.0, 0.0], [100.0, 0.0]])
    >>> cross_entropy(logits, tensor([0, 1]), reduction="none")
    tensor([  0.6931, 100.0000])
    >>> cross_entropy(logits, tensor([-100, 0]), label_smoothing=0.5)
    tensor(25.)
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


@ref(nondifferentiable=["weight"], order=like_input, notes=REDUCED_WITH_FLAGS)
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`-weight * (target * log(input) + (1 - target) * log(1 - input))` for each element.

    `input` and `target` have one shape and one floating dtype, and `weight` broadcasts to that
    shape. An element of either that is NaN or outside `[0, 1]` is an error. Each logarithm is
    clamped to at least -100, and at an input of 0 or 1 the slope is `1e12 * (input - target)`. The
    mean divides by the number of elements.

    >>> binary_cross_entropy(tensor([0.5, 0.0]), tensor([1.0, 1.0]), reduction="none")
    tensor([  0.6931, 100.0000])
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


@ref(nondifferentiable=["weight", "pos_weight"], order=target_first, notes=REDUCED_WITH_FLAGS)
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`-weight * (pos_weight * target * log(p) + (1 - target) * log(1 - p))` for each element.

    `p` is `sigmoid(input)`, but is never formed, so large logits lose nothing and no logarithm is
    clamped. `input` and `target` are floating and have one shape, to which both weights broadcast.
    The result has the dtype of `target`. An input of `-inf` gives NaN, and so does `inf` with a
    target of 1. The mean divides by the number of elements.

    >>> binary_cross_entropy_with_logits(tensor([0.0, -200.0]), ones(2), reduction="none")
    tensor([  0.6931, 200.0000])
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
