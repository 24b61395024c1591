"""Kernels that combine elements: reductions, scans, indexing, sorting, products and FFTs."""

import functools
import importlib
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from prims import dtypes
from prims.core import Array, Shape
from prims.errors import OutOfRangeError
from prims.layout import unbroadcast_view

COMBINERS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}
#: The most terms that are added one after another, which bounds how far a sum can be off.
RUN = 16
#: The most terms that BLAS is given to add up at once, for the same reason.
BLAS_RUN = 8192
#: So many terms of a dot product, which BLAS spreads over 32 lanes or more, make runs of RUN.
_DOT_RUN = 512
#: The most multiplications in a product that is carried in double precision.
_CHEAP_PRODUCT = 2**18
#: Below this many elements, the fixed cost of a faster method outweighs its gain.
_SMALL = 512
#: From this many on, a pass over them outweighs that of a dozen calls.
_MANY = 2**15


def widened(kernel: Callable[..., Any]) -> Callable[..., Array]:
    """`kernel`, computing low precision in single precision and returning a row-major array."""

    @functools.wraps(kernel)
    def run(*operands: Array, **attrs: Any) -> Array:
        dtype = operands[0].dtype
        if dtype not in dtypes.HALF:
            return np.asarray(kernel(*operands, **attrs), order="C")
        wide = dtypes.computation(dtype)
        result = kernel(*(x.astype(wide) if x.dtype == dtype else x for x in operands), **attrs)
        return np.asarray(result, dtype if result.dtype == wide else None, order="C")

    return run


def _accumulation(dtype: dtypes.DType) -> dtypes.DType:
    """The oracle runs these kernels on longdoubles and objects too, which stay as they are."""
    return dtypes.INFO[dtype].accumulation if dtype in dtypes.ALL else dtype


def _sum_along(x: Array, dim: int) -> Array:
    """NumPy adds pairwise only along the innermost axis; elsewhere build the tree here."""
    innermost = min((abs(s) for s, n in zip(x.strides, x.shape, strict=True) if n > 1), default=0)
    if x.shape[dim] <= RUN or 0 < abs(x.strides[dim]) == innermost:
        return np.asarray(np.add.reduce(x, dim))
    rows = np.moveaxis(x, dim, 0)
    while len(rows) > RUN:
        whole = len(rows) // RUN * RUN
        partial = np.add.reduce(rows[:whole].reshape(RUN, whole // RUN, *rows.shape[1:]))
        partial[0] += np.add.reduce(rows[whole:])
        rows = partial
    return np.asarray(np.add.reduce(rows))


@functools.cache
def _ones(dtype: dtypes.DType) -> Array:
    return np.ones(_DOT_RUN, dtype)


def _row_sums(rows: Array) -> Any:
    """The sums along the last axis. BLAS's dot product is vectorised, and NumPy's sum is not."""
    length = rows.shape[-1]
    if length < 4 * RUN or rows.dtype.char not in "fd":
        return np.add.reduce(rows, -1)
    ones, (count, rest) = _ones(rows.dtype), divmod(length, _DOT_RUN)
    if length <= _DOT_RUN:
        return np.vecdot(rows, ones[:length])
    runs = rows[..., : length - rest].reshape(*rows.shape[:-1], count, _DOT_RUN)
    total = _row_sums(np.vecdot(runs, ones))
    return total + np.vecdot(rows[..., -rest:], ones[:rest]) if rest else total


def _row_extrema(rows: Array, combiner: str) -> Any:
    """The greatest or least along the last axis. On short rows NumPy finds positions faster."""
    length = rows.shape[-1]
    if length > 2 * _DOT_RUN or rows.size < _SMALL * length // RUN or rows.dtype.kind == "O":
        return COMBINERS[combiner].reduce(rows, -1)
    places = rows.argmax(-1) if combiner == "max" else rows.argmin(-1)
    return rows.take(places + np.arange(0, rows.size, length).reshape(places.shape))


@widened
def reduce(x: Array, *, dims: Shape, combiner: str) -> Any:
    """Sums are trees along every axis, and products are carried in double precision."""
    kept = x.ndim - len(dims)
    if x.size >= 4 * RUN and x.flags.c_contiguous and dims == tuple(range(kept, x.ndim)) != ():
        rows = x.reshape(*x.shape[:kept], -1)
        if combiner in ("max", "min"):
            return _row_extrema(rows, combiner)
        if combiner == "sum" and x.dtype not in dtypes.INTEGRAL:
            return _row_sums(rows)
    if combiner != "sum" or x.dtype in dtypes.INTEGRAL or not dims:
        carried = _accumulation(x.dtype) if combiner == "prod" else x.dtype
        return np.asarray(COMBINERS[combiner].reduce(x, dims, carried), x.dtype)
    if x.flags.c_contiguous and dims == tuple(range(kept, x.ndim)):
        return np.add.reduce(x, dims)
    for dim in sorted(dims, reverse=True):
        x = _sum_along(x, dim)
    return x


def _running_sum(rows: Array, carried: dtypes.DType) -> Array:
    """The running sum along the last axis: within short runs, then of the runs' totals.

    The runs advance side by side, which unlike `np.cumsum` takes vector instructions.
    """
    *lead, length = rows.shape
    if length <= 4 * RUN:
        return np.cumsum(rows, -1, carried).astype(rows.dtype, copy=False)
    count = -(-length // RUN)
    if spare := count * RUN - length:
        rows = np.concatenate([rows, np.zeros((*lead, spare), rows.dtype)], -1)
    slabs = np.moveaxis(rows.reshape(*lead, count, RUN), -1, 0).astype(carried, order="C")
    for before, slab in itertools.pairwise(slabs):
        slab += before
    earlier = np.zeros_like(slabs[0])
    earlier[..., 1:] = _running_sum(slabs[-1, ..., :-1], carried)
    slabs += earlier
    result = np.empty((*lead, count, RUN), rows.dtype)
    np.moveaxis(result, -1, 0)[...] = slabs
    return result.reshape(rows.shape)[..., :length]


def _running_slabs(x: Array, dim: int, combine: np.ufunc, carried: dtypes.DType) -> Array:
    """A scan of one whole slab at a time, where `accumulate` would stride through memory."""
    result = np.empty(x.shape, x.dtype)
    slabs, targets = np.moveaxis(x, dim, 0), np.moveaxis(result, dim, 0)
    targets[0] = running = slabs[0].astype(carried)
    for slab, target in zip(slabs[1:], targets[1:], strict=True):
        target[...] = combine(running, slab, out=running)
    return result


@widened
def scan(x: Array, *, dim: int, combiner: str) -> Any:
    """Single precision is carried in double, and double sums in a tree."""
    combine = COMBINERS[combiner]
    carried: Any = _accumulation(x.dtype) if combiner in ("sum", "prod") else x.dtype
    is_double = x.dtype in (dtypes.float64, dtypes.complex128)
    has_slabs = x.size and math.prod(x.shape[dim + 1 :]) >= _SMALL
    if combiner == "sum" and (is_double or (x.size >= _MANY and not has_slabs)):
        return _running_sum(x.swapaxes(dim, -1), carried).swapaxes(dim, -1)
    if has_slabs:
        return _running_slabs(x, dim, combine, carried)
    running = combine.accumulate(x.astype(carried, copy=False), dim, carried)
    return running.astype(x.dtype, copy=False)


@widened
def argreduce(x: Array, *, dim: int, combiner: str, dtype: dtypes.DType = dtypes.int64) -> Any:
    """NumPy too picks the first of equals, and the first NaN before all."""
    return np.asarray((np.argmax if combiner == "max" else np.argmin)(x, dim), dtype)


def _integer_keys(x: Array) -> Array:
    """Integers in the order of `x`, with one for both zeros and the greatest for every NaN."""
    if x.dtype not in dtypes.FLOATING:
        return x
    bits = x.view(dtypes.INFO[x.dtype].bits)
    highest = np.iinfo(bits.dtype).max
    keys: Array = (bits & highest) * np.sign(bits)
    keys[np.isnan(x)] = highest
    return keys


def _stable_order(keys: Array) -> Array:
    """The stable argsort of integers along the last axis, by the vectorised unstable sort."""
    length = keys.shape[-1]
    if keys.itemsize == 8:
        order = np.argsort(keys)
        ordered = np.take_along_axis(keys, order, -1)
        rises = ordered[..., 1:] != ordered[..., :-1]
        if rises.all():
            return order
        packed = np.zeros(keys.shape, np.int64)  # Ranks, which unlike the keys fit in 32 bits.
        np.cumsum(rises, -1, out=packed[..., 1:])
    else:
        packed, order = keys.astype(np.int64, order="C"), np.arange(length)
    # With its position in its low bits, no key equals another.
    packed <<= 32
    packed |= order
    packed.sort()
    packed &= 2**32 - 1
    return packed


@widened
def argsort(x: Array, *, dim: int, descending: bool, dtype: dtypes.DType = dtypes.int64) -> Any:
    """Inverting the keys, unlike reversing the result, keeps a descending sort stable."""
    keys = _integer_keys(x).swapaxes(dim, -1)
    keys = ~keys if descending else keys
    is_packed = x.size >= _SMALL and x.shape[dim] < 2**31
    order = _stable_order(keys) if is_packed else np.argsort(keys, stable=True)
    return order.astype(dtype, copy=False).swapaxes(dim, -1)


def checked_index(index: Array, size: int) -> Array:
    """`index` with its broadcast dims cut to one element. It raises unless all are in range."""
    index = unbroadcast_view(index)
    # Read as unsigned, a negative index is a huge one.
    if index.size and int(index.view(f"u{index.itemsize}").max()) >= min(
        size, dtypes.limits(index.dtype)[1] + 1
    ):
        bad = index.min() if index.min() < 0 else index.max()
        raise OutOfRangeError(f"index {bad} is out of bounds for a dimension of size {size}.")
    return index


def _flat_index(shape: Shape, index: Array, dim: int) -> Array:
    """The row-major position in `shape` of each element that `index` names."""
    inner = math.prod(shape[dim + 1 :])
    outer = np.arange(math.prod(shape[:dim])) * (shape[dim] * inner)
    corner = (outer[:, None] + np.arange(inner)).reshape(*shape[:dim], 1, *shape[dim + 1 :])
    return np.asarray((index if inner == 1 else index * np.int64(inner)) + corner)


def gather(x: Array, index: Array, *, dim: int) -> Array:
    """An index that is broadcast along the other dimensions copies whole rows."""
    if not index.size:
        return np.empty(index.shape, x.dtype)
    distinct = checked_index(index, x.shape[dim])
    if distinct.size == distinct.shape[dim] == index.shape[dim]:
        if x.flags.c_contiguous:  # Otherwise `take` would first copy all of it.
            return x.take(distinct.ravel(), dim, mode="wrap")
        return x[(slice(None),) * dim + (distinct.ravel(),)].ravel().reshape(index.shape)
    if x.flags.c_contiguous:
        return np.asarray(x.take(_flat_index(x.shape, index, dim), mode="wrap"), order="C")
    return np.asarray(np.take_along_axis(x, index, dim), order="C")


@widened
def scatter(x: Array, index: Array, source: Array, *, dim: int, combiner: str) -> Array:
    """`ufunc.at` is quick only on flat arrays. Long rows that go to one place are quicker whole."""
    carried = _accumulation(x.dtype) if combiner in ("sum", "prod") else x.dtype
    result = np.array(x, carried, order="C")
    distinct = checked_index(index, x.shape[dim])
    is_by_rows = distinct.size == distinct.shape[dim] == index.shape[dim] and combiner != "set"
    if index.size and is_by_rows and math.prod(x.shape[dim + 1 :]) >= _SMALL // 2:
        targets, rows = (np.moveaxis(y, dim, 0) for y in (result, source.astype(carried)))
        for place, row in zip(distinct.ravel().tolist(), rows, strict=True):
            COMBINERS[combiner](target := targets[place], row, out=target)
    elif index.size:
        flat, values = _flat_index(x.shape, index, dim).ravel(), source.astype(carried).ravel()
        if combiner == "set":
            result.put(flat, values)
        else:
            COMBINERS[combiner].at(result.ravel(), flat, values)
    return result.astype(x.dtype, copy=False)


def _for_blas(x: Array, dtype: dtypes.DType) -> Array:
    """`x` in `dtype`, with contiguous rows or columns. A broadcast batch is cut to one matrix."""
    x = x[tuple(slice(None if stride else 1) for stride in x.strides[:-2])]
    steps = [stride for stride, n in zip(x.strides[-2:], x.shape[-2:], strict=True) if n > 1]
    if x.dtype == dtype and min(steps, default=x.itemsize) == x.itemsize:
        return x
    return x.astype(dtype, order="C")


def is_carried_in_double(a: Shape, b: Shape) -> bool:
    """Whether a product of these shapes is so cheap that it is computed in double precision."""
    return a[-1] > 1 and math.prod(a) * b[-1] <= _CHEAP_PRODUCT


def _blas_dtype(a: Array, b: Array) -> dtypes.DType:
    """Double precision where that costs only microseconds.

    Also for integers if it holds every partial sum exactly, since NumPy's own loop is slow.
    """
    info = dtypes.INFO[a.dtype]
    if info.accumulation != a.dtype and is_carried_in_double(a.shape, b.shape):
        return info.accumulation
    if a.dtype not in dtypes.INTEGER or a.size < _SMALL or b.size < _SMALL:
        return info.computation
    bound = math.prod(max(int(x.max()), -int(x.min())) for x in map(unbroadcast_view, (a, b)))
    return dtypes.float64 if bound * a.shape[-1] < 2**53 else a.dtype


def _product(a: Array, b: Array) -> Any:
    length = a.shape[-1]
    if length > BLAS_RUN:
        half = length // 2
        return _product(a[..., :half], b[..., :half, :]) + _product(a[..., half:], b[..., half:, :])
    return a * b + a.dtype.type(0) if length == 1 else np.matmul(a, b)


def matmul(a: Array, b: Array, *, dtype: dtypes.DType | None = None) -> Array:
    """A right operand that the whole batch shares makes one large product, not many small ones."""
    if dtype is not None and a.dtype in dtypes.HALF:
        a, b = (np.broadcast_to(unbroadcast_view(x).astype(dtype), x.shape) for x in (a, b))
    shape, dtype = (*a.shape[:-1], b.shape[-1]), a.dtype
    if not a.size or not b.size:
        return np.zeros(shape, dtype)
    carried = _blas_dtype(a, b)
    a, b = _for_blas(a, carried), _for_blas(b, carried)
    if a.ndim > 2 and math.prod(b.shape[:-2]) == 1:
        rows = _product(a.reshape(-1, a.shape[-1]), b.reshape(b.shape[-2:]))
        product = rows.reshape(*a.shape[:-1], shape[-1])
    else:
        product = _product(a, b)
    if dtype in dtypes.INTEGER:
        product = product.astype(np.int64, copy=False)  # From here a narrower integer wraps.
    if product.shape != shape:
        return np.broadcast_to(product, shape).astype(dtype, order="C")
    return np.asarray(product, dtype, order="C")


@widened
def fft(x: Array, *, dim: int, inverse: bool) -> Any:
    """Neither direction is normalised. Single precision is carried in double."""
    if not x.size:
        return x.copy()
    library = importlib.import_module("scipy.fft")
    transform, norm = (library.ifft, "forward") if inverse else (library.fft, "backward")
    result = transform(x.astype(np.complex128), axis=dim, norm=norm, overwrite_x=True)
    return result.astype(x.dtype, copy=False)
