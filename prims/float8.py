"""Rounding to float8 as PyTorch does, which saturates or drops a sign where ml_dtypes has NaN."""

import math

import numpy as np

from prims import dtypes
from prims.core import Array
from prims.dtypes import DType


def to_float8(x: Array, dtype: DType) -> Array:
    """A real `x` in `dtype`, by way of float32, so that a double is rounded twice."""
    x = np.asarray(x, np.float32)
    if dtype == dtypes.float8_e8m0fnu:
        magnitude = x.view(np.uint32) & 0x7FFFFFFF
        # A tie goes up, except to leave the code 0, which is a subnormal float32.
        exponent = (magnitude + 2**22 - (magnitude < 2**23)) >> 23
        return np.asarray(np.minimum(exponent, 0xFF), np.uint8).view(dtype)
    if math.isfinite(highest := dtypes.INFO[dtype].overflow):
        x = np.clip(x, -highest, highest)
    result = np.array(x, dtype)
    if dtype == dtypes.float8_e5m2:  # Of its three NaNs of each sign, PyTorch gives the last.
        result.view(np.uint8)[np.isnan(x)] |= 0x7F
    return result
