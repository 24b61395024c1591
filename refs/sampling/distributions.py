"""The distributions whose parameters are tensors."""

from collections.abc import Sequence

import prims
from prims.generator import Generator
from prims.layout import broadcast_shapes, equal_shapes
from refs.core import (
    FLOATING,
    INEXACT,
    REAL,
    DType,
    Number,
    Tensor,
    cast,
    is_tensor,
    ref,
    require_dtype,
    widened,
)
from refs.creation.filling import new_shape, or_default
from refs.elementwise import where
from refs.reductions import searchsorted
from refs.sampling import draws
from refs.sampling.fills import require_positive
from refs.shapes import broadcast_to

__all__ = ["bernoulli", "multinomial", "normal", "poisson"]

_HIGHEST_RATE = 2.0**62


def _with_zero_gradient(drawn: Tensor, *parameters: object) -> Tensor:
    """`drawn`, whose gradient in each parameter exists and is zero, as in PyTorch."""
    drawn = prims.stop_gradient(drawn)
    for x in filter(is_tensor, parameters):
        drawn = prims.where(True, drawn, broadcast_to(cast(x, drawn.dtype), drawn.shape))
    return drawn


@ref(out=True, random=True, method=True, saves={})
def bernoulli(
    input: Tensor, p: Tensor | float | None = None, *, generator: Generator | None = None
) -> Tensor:
    """Independent draws that are 1 with probability `p`, and otherwise 0.

    The probabilities are `input` itself, unless `p` is given as a number or as a tensor that
    broadcasts to `input`. A tensor of them is floating, and each is from 0 to 1. The result has the
    shape and the dtype of `input`, and its gradient is zero.

    >>> bernoulli(tensor([0.0, 1.0]))
    tensor([0., 1.])
    """
    p = input if p is None else p
    require_dtype("bernoulli", input.dtype, REAL)
    message = "bernoulli: every probability must be in [0, 1]"
    if is_tensor(p):
        require_dtype("bernoulli", p.dtype, FLOATING, "probabilities")
        if not equal_shapes(broadcast_shapes("bernoulli", [p.shape, input.shape]), input.shape):
            raise RuntimeError(f"bernoulli: p of shape {p.shape} does not fit {input.shape}.")
        prims.check((p >= 0) & (p <= 1), message=f"{message}.")
    elif not 0 <= p <= 1:
        raise RuntimeError(f"{message}, got {p}.")
    u = draws.unit(input.shape, p.dtype if is_tensor(p) else input.dtype, generator)
    return _with_zero_gradient(cast(u < p, input.dtype), input)


@ref(random=True)
def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """An independent count for each rate `r`, which is `k` with probability `r^k * exp(-r) / k!`.

    The rates are floating, and from 0 to `2^62`. The result has their shape and their dtype, and
    its gradient is zero.

    >>> poisson(tensor([0.0, 0.0]))
    tensor([0., 0.])
    """
    require_dtype("poisson", input.dtype, FLOATING)
    rate = widened(input)
    valid = (rate >= 0) & (rate <= _HIGHEST_RATE)
    prims.check(valid, message="poisson: every rate must be from 0 to 2 ** 62.")
    counts = prims.random(
        rate, distribution="poisson", shape=rate.shape, dtype=rate.dtype, generator=generator
    )
    return _with_zero_gradient(cast(counts, input.dtype), input)


@ref(out=True, factory=True, random=True, saves={})
def normal(
    mean: Tensor | Number,
    std: Tensor | float = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """`mean + std * z`, where each `z` is an independent normal draw of mean 0 and variance 1.

    If both are numbers, `size` gives the shape, and the dtype is the default floating one.
    Otherwise there is no `size`, the tensors broadcast, and the first of them gives the dtype.
    `std` is real and not negative. The gradient in both is zero.

    >>> normal(tensor([1.0, 2.0]), 0.0)
    tensor([1., 2.])
    >>> normal(0.0, 1.0, (2, 3)).shape
    (2, 3)
    """
    tensors = [x for x in (mean, std) if is_tensor(x)]
    if bool(tensors) == (size is not None):
        raise TypeError("normal: pass a size if, and only if, mean and std are both numbers.")
    if is_tensor(std):
        require_dtype("normal", std.dtype, REAL, "std")
        prims.check(std >= 0, message="normal: every std must be >= 0.")
    else:
        require_positive("normal", "std", std, or_zero=True)
    dtype = or_default(dtype, tensors[0].dtype if tensors else None)
    require_dtype("normal", dtype, INEXACT)
    shapes = [x.shape for x in tensors] or [new_shape("normal", size)]
    z = draws.gaussian(broadcast_shapes("normal", shapes), dtype, generator)
    return _with_zero_gradient(cast(z * std + mean, dtype), *tensors)


@ref(out="exact", random=True, method=True)
def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """For each row of weights, `num_samples` positions, each drawn in proportion to its weight.

    Shape `([m,] n)` gives int64 positions of shape `([m,] num_samples)`, for `n` up to `2^24`. The
    weights are floating, finite and not negative. They need not sum to 1, but each row needs a
    positive one.

    With `replacement`, the draws are independent, and a weight of 0 is never drawn. Without it,
    each draw is among the positions that are left, so `num_samples` is at most `n`, and those of
    weight 0 come once the others have run out.

    >>> multinomial(tensor([0.0, 5.0, 0.0]), 2, replacement=True)
    tensor([1, 1])
    """
    require_dtype("multinomial", input.dtype, FLOATING, "weights")
    if input.ndim not in (1, 2):
        raise RuntimeError(f"multinomial: the weights must have 1 or 2 dims, got {input.shape}.")
    require_positive("multinomial", "num_samples", num_samples)
    last, count = input.ndim - 1, input.shape[-1]
    if count == 0 or (not replacement and num_samples > count):
        raise RuntimeError(
            f"multinomial: cannot draw {num_samples} samples from {count} categories with "
            f"replacement={replacement}."
        )
    if count > 2**24:
        raise RuntimeError(f"multinomial: {count} categories are more than the limit, 2 ** 24.")
    weights = widened(prims.stop_gradient(input))
    valid = (weights >= 0) & (weights < float("inf"))
    prims.check(valid, message="multinomial: every weight must be finite and >= 0.")
    heaviest = weights.amax(last, keepdim=True)
    prims.check(heaviest > 0, message="multinomial: every row needs a positive weight.")
    if not replacement:
        # The Gumbel top-k trick: sort exponential draws, each divided by its weight.
        times = draws.waiting_time(input.shape, input.dtype, generator)
        return prims.argsort(prims.log(times) - prims.log(weights), last)[..., :num_samples]
    running = prims.scan(weights / heaviest, last, "sum")
    # However the sums were rounded, the CDF must stay flat at a category of weight 0.
    steps = prims.scan(where(weights > 0, running, 0), last, "max")
    u = draws.unit((*input.shape[:-1], num_samples), input.dtype, generator)
    return searchsorted(steps / steps[..., -1:], u, right=True)
