"""Covariance and correlation."""

import prims
from prims.dtypes import INFO, get_default_dtype
from prims.promotion import promoted_dtype
from prims.symbolic import expect, sym_max
from refs.core import (
    COMPLEX,
    FLOATING,
    INEXACT,
    INTEGER,
    NUMERIC,
    DType,
    Tensor,
    as_tensor,
    cast,
    is_int,
    is_tensor,
    ref,
    refuse_if,
    require_dtype,
    widened,
)
from refs.reductions.scaling import binary_scale

__all__ = ["corrcoef", "cov"]


def _variables(op: str, input: Tensor) -> Tensor:
    """A row for each variable, in an inexact dtype."""
    require_dtype(op, input.dtype, NUMERIC)
    if input.ndim > 2:
        raise RuntimeError(f"{op}: expected at most 2 dims, got shape {input.shape}.")
    rows = input if input.ndim == 2 else input.reshape(1, input.numel())
    return rows if rows.dtype in INEXACT else cast(rows, get_default_dtype())


def _require_weights(
    name: str, weights: Tensor | None, count: int, kinds: frozenset[DType]
) -> None:
    if weights is not None:
        require_dtype("cov", weights.dtype, kinds, name)
        if weights.ndim > 1 or not expect(weights.numel() == count):
            raise RuntimeError(f"cov: expected {count} {name} in one dim, got {weights.shape}.")
        refuse_if(~(weights >= 0), "cov: {} cannot be negative.", name)


def _scatter(x: Tensor, weights: Tensor | int, total: Tensor | int) -> Tensor:
    """The weighted sums of the products of the rows' deviations from their means."""
    for _ in range(2):  # Centring again takes out the rounding error of a large mean.
        x = x - (x * weights).sum(1, keepdim=True) / total
    return x @ (x * weights).mH


@ref(method=True)
def cov(
    input: Tensor,
    *,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """The covariance of each two rows of `(variables, observations)`; 0-d for one variable.

    Element `(i, j)` is `sum(w * d[i] * conj(d[j])) / max(sum(w) - correction * a, 0)`. `w` is the
    product of the integer `fweights` and the floating `aweights`, `d` is the deviation from the
    mean under `w`, and `a` is the mean of `aweights` under `w`. Both default to ones. No weight may
    be negative, and not all may be 0.

    >>> cov(tensor([[0, 1, 2], [4, 2, 0]]))
    tensor([[ 1., -2.],
            [-2.,  4.]])
    """
    if not is_int(correction):
        raise TypeError(f"cov: correction must be an int, got {correction!r}.")
    x = _variables("cov", input)
    count = x.shape[1]
    _require_weights("fweights", fweights, count, INTEGER)
    _require_weights("aweights", aweights, count, FLOATING)
    dtype = x.dtype if aweights is None else promoted_dtype(input.flatten(), aweights)
    x = widened(cast(x, dtype))
    if fweights is None and aweights is None:
        return cast(_scatter(x, 1, count) / sym_max(count - correction, 0), dtype).squeeze()
    f, a = (1 if w is None else cast(w, INFO[x.dtype].real) for w in (fweights, aweights))
    weights = as_tensor(f * a)
    total = weights.sum()
    refuse_if(total == 0, "cov: the weights add up to 0, so there is no mean.")
    freedom = (
        total - correction * (weights / total * a).sum() if is_tensor(a) else total - correction
    )
    return cast(_scatter(x, weights, total) / freedom.clamp(min=0), dtype).squeeze()


@ref(method=True)
def corrcoef(input: Tensor) -> Tensor:
    """`c[i, j] / sqrt(c[i, i] * c[j, j])`, where `c` is `cov(input)`, clamped to `[-1, 1]`.

    A complex result has each part clamped. A constant row gives NaN.

    >>> corrcoef(tensor([[0, 1, 2], [4, 2, 0]]))
    tensor([[ 1., -1.],
            [-1.,  1.]])
    """
    rows = _variables("corrcoef", input)
    x, count = widened(rows), rows.shape[1]
    products = _scatter(x / binary_scale(x, (1,)), 1, count)
    norms = products.diagonal().real.sqrt()
    c = (products / norms[:, None] / norms).squeeze()
    if c.dtype in COMPLEX:
        return cast(prims.complex(c.real.clamp(-1, 1), c.imag.clamp(-1, 1)), rows.dtype)
    return cast(c.clamp(-1, 1), rows.dtype)
