"""Factors that keep sums of squares and of exponentials clear of overflow and underflow.

A factor cancels out of the final result, so no gradient flows through it.
"""

import math

import prims
from prims.dtypes import finfo
from prims.symbolic import definitely
from refs.core import Shape, Tensor, constant
from refs.reductions.axes import count
from refs.reductions.extrema import amax

#: The exponent of a binary scale is a multiple of this, so that ordinary data has the scale 1.
_STEP = 32


def peak(x: Tensor, dims: Shape) -> Tensor:
    """The greatest element along `dims`, which are kept; 0 if there is none."""
    if definitely(count(x, dims) == 0):
        return constant(0, x.dtype)
    return amax(prims.stop_gradient(x), dims, keepdim=True)


def binary_scale(x: Tensor, dims: Shape) -> Tensor:
    """A power of two near the largest magnitude along `dims`. Dividing by it is exact."""
    limit = math.floor(-finfo(x.dtype).minexp / _STEP)
    steps = (peak(prims.stop_gradient(x).abs(), dims).log2() / _STEP).round().clamp(-limit, limit)
    return prims.pow(2.0, steps * _STEP)
