"""Factorisations and solves of many tiny matrices, for which one LAPACK call each is too slow.

Each step is taken for the whole batch at once. Here the batch is the last dimension.
"""

import math

import numpy as np

from prims import dtypes
from prims.core import Array

_MOST_ROWS, _FEWEST_MATRICES = 8, 128


def suits(x: Array) -> bool:
    """Whether there are enough matrices, and small enough ones."""
    is_tiny = max(x.shape[-2:]) <= _MOST_ROWS and x.size > 0
    return is_tiny and math.prod(x.shape[:-2]) >= _FEWEST_MATRICES


def _batch_last(x: Array) -> Array:
    """A copy in double precision."""
    flat = x.reshape(-1, *x.shape[-2:])
    return np.array(np.moveaxis(flat, 0, -1), dtypes.INFO[x.dtype].accumulation, order="C")


def _batch_first(x: Array, like: Array, dtype: dtypes.DType) -> Array:
    """Column-major matrices, or vectors, with the batch of `like`."""
    rows = np.array(x.T, dtype, order="C").reshape(*like.shape[:-2], *x.T.shape[1:])
    return rows.mT if x.ndim == 3 else rows


def cholesky(a: Array) -> Array:
    """As `potrf` does, it leaves a pivot that is not positive on the diagonal."""
    x = _batch_last(a)
    for j in range(len(x)):
        pivot, column = x[j, j].real, x[j + 1 :, j]
        x[j, j], x[j, j + 1 :] = np.where(pivot > 0, np.sqrt(pivot), pivot), 0
        column /= x[j, j].real
        x[j + 1 :, j + 1 :] -= column[:, None] * column.conj()
    return _batch_first(x, a, a.dtype)


def lu(a: Array) -> tuple[Array, Array, Array]:
    """As `getrf` does, it passes over a column of zeros."""
    x = _batch_last(a)
    (m, n, count), pivots = x.shape, []
    each, order = np.arange(count), np.arange(m)[:, None].repeat(count, 1)
    for j in range(min(m, n)):
        row = j + (abs(x[j:, j].real) + abs(x[j:, j].imag)).argmax(0)
        x[j], x[row, :, each] = x[row, :, each].T, x[j].T.copy()
        order[j], order[row, each] = order[row, each], order[j].copy()
        x[j + 1 :, j] /= np.where(x[j, j] == 0, 1, x[j, j])
        x[j + 1 :, j + 1 :] -= x[j + 1 :, j, None] * x[j, j + 1 :]
        pivots.append(row + 1)
    swaps = _batch_first(np.stack(pivots), a, dtypes.int32)
    return _batch_first(x, a, a.dtype), swaps, _batch_first(order, a, dtypes.int64)


def triangular_solve(a: Array, b: Array, upper: bool, unit_diagonal: bool) -> Array:
    """Forward substitution. Reversing its rows and columns makes an upper triangle a lower one."""
    solution, step = _batch_last(b), -1 if upper else 1
    lower, x = _batch_last(a)[::step, ::step], solution[::step]
    for j in range(len(x)):
        if not unit_diagonal:
            x[j] /= lower[j, j]
        x[j + 1 :] -= lower[j + 1 :, j, None] * x[j]
    return _batch_first(solution, b, b.dtype)
