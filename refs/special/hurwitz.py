"""Hurwitz's zeta function."""

import prims
from refs.core import INT_TO_FLOAT, REAL, Tensor, pointwise

__all__ = ["zeta"]


@pointwise(INT_TO_FLOAT, dtypes=REAL)
def zeta(input: Tensor, other: Tensor) -> Tensor:
    """The sum of `(other + k)^-input` over `k >= 0`.

    It is NaN for `input < 1`, and infinite for `input = 1` and where `other` is 0 or a negative
    integer. Any other negative `other` needs a whole `input`. Only `other` has a gradient.

    >>> special.zeta(tensor([2.0, 4.0]), 1)
    tensor([1.6449, 1.0823])
    """
    return prims.zeta(input, other)
