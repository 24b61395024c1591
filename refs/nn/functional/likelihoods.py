"""Negative log-likelihoods of a Gaussian, and of a classifier with its last layer."""

import math

import prims
from prims.layout import equal_shapes
from prims.symbolic import definitely
from refs.core import (
    FLOATING,
    OP_MATH,
    Shape,
    Tensor,
    cast,
    is_tensor,
    ref,
    require_dtype,
    require_same_dtype,
    widened,
)
from refs.core.orders import pointwise_order
from refs.dtypes import promote_types
from refs.elementwise import where
from refs.nn.functional.classification import cross_entropy
from refs.nn.functional.dense import linear
from refs.nn.functional.loss_reduction import REDUCED, chosen_reduction, reduced
from refs.nn.functional.promotion import promoted

__all__ = ["gaussian_nll_loss", "linear_cross_entropy"]


def _variance(input: Tensor, var: Tensor) -> Tensor:
    """`var` with as many dims as `input`."""
    if equal_shapes(var.shape, input.shape):
        return var
    if equal_shapes(var.shape, input.shape[:-1]):
        return var.unsqueeze(-1)
    others = [m for m, n in zip(var.shape, input.shape, strict=False) if not definitely(m == n)]
    if var.ndim != input.ndim or others != [1]:
        raise ValueError(
            f"gaussian_nll_loss: var must have the shape {input.shape}, or that without its last "
            f"dim, or with one size of 1; got {var.shape}."
        )
    return var


def _variance_first(out: Tensor, var: Tensor | float, input: Tensor, target: Tensor) -> Shape:
    """The order in memory of the terms, whose formula in PyTorch starts from the variance."""
    return pointwise_order(out, *[_variance(input, var)] if is_tensor(var) else [], input, target)


@ref(order=_variance_first, notes=REDUCED)
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """`(log(v) + (input - target) ** 2 / v) / 2` for each element, with `v = max(var, eps)`.

    `full` adds `log(2 pi) / 2`. `input` and `target` broadcast. `var` is a number, or has the shape
    of `input`, or that without its last dim, or that with one size changed to 1. It cannot be
    negative, and gets the gradient of `v` even below `eps`.

    >>> gaussian_nll_loss(tensor([3.0]), tensor([1.0]), 1.0)
    tensor(2.)
    """
    op = "gaussian_nll_loss"
    reduction = chosen_reduction(op, reduction)
    variance = var if is_tensor(var) else widened(input).new_full((), var)
    prims.check(~(variance < 0), f"{op}: var cannot be negative.", error=ValueError)
    given = [_variance(input, var)] if is_tensor(var) else []
    (x, y, *spread), dtype = promoted(op, OP_MATH, FLOATING, input, target, *given)
    v = spread[0] if spread else variance
    v = where(v < eps, v - prims.stop_gradient(v) + eps, v)
    terms = (v.log() + (x - y) * ((x - y) / v)) / 2
    return reduced(terms + math.log(2 * math.pi) / 2 if full else terms, reduction, dtype)


@ref()
def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: object = None,
) -> Tensor:
    """`cross_entropy(linear(input, linear_weight, linear_bias), target)`, with unrounded logits.

    `input` is `([N,] F)`. A `linear_weight` of `(C, *extra, F)` gives logits of `(N, C, *extra)`.
    `ignore_index` defaults to -100. `options` tell PyTorch how to save memory, and are not read.

    >>> linear_cross_entropy(tensor([[1.0]]), tensor([[50.0], [0.0]]), tensor([1]))
    tensor(50.)
    """
    op, classes = "linear_cross_entropy", linear_weight.shape[:-1]
    require_dtype(op, input.dtype, FLOATING)
    require_same_dtype(op, input, linear_weight, linear_bias)
    fits = linear_bias is None or equal_shapes(linear_bias.shape, classes)
    if not (fits and classes and (input.ndim == 2 or input.ndim == len(classes) == 1)):
        raise RuntimeError(
            f"{op}: expected shapes (N, F), (C, ..., F) and (C, ...), or (F,) and (C, F); "
            f"got {input.shape}, {linear_weight.shape} and {getattr(linear_bias, 'shape', None)}."
        )
    bias = None if linear_bias is None else widened(linear_bias).flatten()
    logits = linear(widened(input), widened(linear_weight).flatten(0, -2), bias)
    logits = logits.reshape(*input.shape[:-1], *classes)
    is_soft = target.ndim == logits.ndim and target.shape == logits.shape
    if is_soft and ignore_index is not None:
        raise RuntimeError(f"{op}: ignore_index needs class indices, not probabilities.")
    loss = cross_entropy(
        logits,
        target,
        None if weight is None else widened(weight),
        ignore_index=-100 if ignore_index is None else ignore_index,
        reduction=reduction,
        label_smoothing=label_smoothing,
    )
    return cast(loss, promote_types(input.dtype, target.dtype))
