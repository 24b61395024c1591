"""Kernels that combine elements: reductions, scans, indexing, sorting, products and FFTs."""

import functools
import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from prims import dtypes
from prims.errors import OutOfRangeError
from prims.values import Array, Shape

COMBINERS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}
_DOUBLED = {dtypes.float32: dtypes.float64, dtypes.complex64: dtypes.complex128}
#: The most terms that are added one after another, which bounds how far a sum can drift.
_RUN = 16


def widened(kernel: Callable[..., Any]) -> Callable[..., Array]:
    """`kernel`, computing low precision in single precision and returning a row-major array."""

    @functools.wraps(kernel)
    def run(*operands: Array, **attrs: Any) -> Array:
        dtype = operands[0].dtype
        wide = dtypes.WIDENED.get(dtype)
        if wide is None:
            return np.asarray(kernel(*operands, **attrs), order="C")
        result = kernel(*(x.astype(wide) if x.dtype == dtype else x for x in operands), **attrs)
        return np.asarray(result, dtype if result.dtype == wide else None, order="C")

    return run


def _sum_along(x: Array, dim: int) -> Array:
    """NumPy adds pairwise only along the innermost axis; elsewhere build the tree here."""
    innermost = min((abs(s) for s, n in zip(x.strides, x.shape, strict=True) if n > 1), default=0)
    if x.shape[dim] <= _RUN or 0 < abs(x.strides[dim]) == innermost:
        return np.asarray(np.add.reduce(x, dim))
    rows = np.moveaxis(x, dim, 0)
    while len(rows) > _RUN:
        whole = len(rows) // _RUN * _RUN
        partial = np.add.reduce(rows[:whole].reshape(_RUN, whole // _RUN, *rows.shape[1:]))
        partial[0] += np.add.reduce(rows[whole:])
        rows = partial
    return np.asarray(np.add.reduce(rows))


@widened
def reduce(x: Array, *, dims: Shape, combiner: str) -> Any:
    """Sums are trees along every axis, and products are carried in double precision."""
    if combiner != "sum" or x.dtype in dtypes.INTEGRAL or not dims:
        carried = _DOUBLED.get(x.dtype, x.dtype) if combiner == "prod" else x.dtype
        return np.asarray(COMBINERS[combiner].reduce(x, dims, carried), x.dtype)
    if x.flags.c_contiguous and dims == tuple(range(x.ndim - len(dims), x.ndim)):
        return np.add.reduce(x, dims)
    for dim in sorted(dims, reverse=True):
        x = _sum_along(x, dim)
    return x


def _running_sum(rows: Array) -> Array:
    """The running sum along the last axis: within short runs, then of the runs' totals."""
    *lead, length = rows.shape
    if length <= 4 * _RUN:
        return np.cumsum(rows, -1)
    count = -(-length // _RUN)
    runs = np.zeros((*lead, count, _RUN), rows.dtype)
    flat = runs.reshape(*lead, count * _RUN)[..., :length]
    flat[...] = rows
    np.cumsum(runs, -1, out=runs)
    runs[..., 1:, :] += _running_sum(runs[..., :-1, -1])[..., None]
    return flat


@widened
def scan(x: Array, *, dim: int, combiner: str) -> Any:
    """Single precision is carried in double, and double sums in a tree."""
    if combiner == "sum" and x.dtype in _DOUBLED.values():
        return np.moveaxis(_running_sum(np.moveaxis(x, dim, -1)), -1, dim)
    carried = _DOUBLED.get(x.dtype, x.dtype) if combiner in ("sum", "prod") else x.dtype
    return COMBINERS[combiner].accumulate(x, dim, carried).astype(x.dtype, copy=False)


@widened
def argreduce(x: Array, *, dim: int, combiner: str) -> Any:
    """NumPy too picks the first of equals, and the first NaN before all."""
    return np.asarray((np.argmax if combiner == "max" else np.argmin)(x, dim), np.int64)


@widened
def argsort(x: Array, *, dim: int, descending: bool) -> Any:
    """Sorting the reversed input keeps a descending sort stable."""
    if not descending:
        return np.argsort(x, dim, stable=True).astype(np.int64, copy=False)
    order = np.argsort(np.flip(x, dim), dim, stable=True).astype(np.int64, copy=False)
    return x.shape[dim] - 1 - np.flip(order, dim)


def _distinct(x: Array) -> Array:
    """`x` with each broadcast dimension cut to one element."""
    return x[(*(slice(1) if stride == 0 else slice(None) for stride in x.strides), ...)]


def _checked_index(index: Array, size: int) -> Array:
    index = _distinct(index)
    if index.size and not 0 <= index.min() <= index.max() < size:
        bad = index.min() if index.min() < 0 else index.max()
        raise OutOfRangeError(f"index {bad} is out of bounds for a dimension of size {size}.")
    return index


def _flat_index(shape: Shape, index: Array, dim: int) -> Array:
    """The row-major position in `shape` of each element that `index` names."""
    inner = math.prod(shape[dim + 1 :])
    outer = np.arange(math.prod(shape[:dim])) * (shape[dim] * inner)
    corner = (outer[:, None] + np.arange(inner)).reshape(*shape[:dim], 1, *shape[dim + 1 :])
    return np.asarray((index if inner == 1 else index * inner) + corner)


def gather(x: Array, index: Array, *, dim: int) -> Array:
    """An index that is broadcast along the other dimensions copies whole rows."""
    if not index.size:
        return np.empty(index.shape, x.dtype)
    distinct = _checked_index(index, x.shape[dim])
    if distinct.size == distinct.shape[dim] == index.shape[dim]:
        return np.asarray(x[(slice(None),) * dim + (distinct.ravel(),)], order="C")
    if x.flags.c_contiguous:
        return np.asarray(x.ravel().take(_flat_index(x.shape, index, dim)), order="C")
    return np.asarray(np.take_along_axis(x, index, dim), order="C")


@widened
def scatter(x: Array, index: Array, source: Array, *, dim: int, combiner: str) -> Array:
    """`ufunc.at` is quick only on flat arrays."""
    carried = _DOUBLED.get(x.dtype, x.dtype) if combiner in ("sum", "prod") else x.dtype
    result = np.array(x, carried, order="C")
    if index.size:
        _checked_index(index, x.shape[dim])
        flat, values = _flat_index(x.shape, index, dim).ravel(), source.astype(carried).ravel()
        if combiner == "set":
            result.put(flat, values)
        else:
            COMBINERS[combiner].at(result.ravel(), flat, values)
    return result.astype(x.dtype, copy=False)


@widened
def matmul(a: Array, b: Array) -> Any:
    """A right operand that the whole batch shares makes one large product, not many small ones."""
    if a.ndim > 2 and b.size and not any(b.strides[:-2]) and a.size:
        rows = a.reshape(-1, a.shape[-1]) @ b[(0,) * (b.ndim - 2)]
        return rows.reshape(*a.shape[:-1], b.shape[-1])
    return a * b + a.dtype.type(0) if a.shape[-1] == 1 else np.matmul(a, b)


@widened
def fft(x: Array, *, dim: int, inverse: bool) -> Any:
    """Neither direction is normalised."""
    if not x.size:
        return x.copy()
    library = importlib.import_module("scipy.fft")
    return library.ifft(x, axis=dim, norm="forward") if inverse else library.fft(x, axis=dim)
