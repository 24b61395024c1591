"""Scans, sorting, searching and distinct values against NumPy and worked values."""

import tracemalloc
from math import inf, nan

import numpy as np
import pytest

import refs
from tests.refs.reductions.agreement import assert_gives, normal

X = normal(3, 4, 7)
TIES = np.array([1.0, nan, 3.0, 1.0, nan, 3.0])
DIGITS = np.random.default_rng(0).integers(0, 2, (40, 5))
EDGES = np.array([1, 3, 3, 7])

VALUES = {
    "cumsum": (lambda: refs.cumsum(X, 1), X.cumsum(1)),
    "cumsum of bools": (lambda: refs.cumsum(X > 0, 0), (X > 0).cumsum(0)),
    "cumprod": (lambda: refs.cumprod(X, -1), X.cumprod(-1)),
    "cummax": (lambda: refs.cummax(np.array([1, 1, nan, 5]), 0), ([1, 1, nan, nan], [0, 1, 2, 2])),
    "cummin": (lambda: refs.cummin(np.array([2, 3, 1, 1]), 0), ([2, 2, 1, 1], [0, 0, 2, 3])),
    "logcumsumexp": (lambda: refs.logcumsumexp(X, 2), np.logaddexp.accumulate(X, 2)),
    "logcumsumexp over a wide range": (
        lambda: refs.logcumsumexp(np.array([-inf, -2000, -2000, 0, 2000]), 0),
        [-inf, -2000, -2000 + np.log(2), 0, 2000],
    ),
    "diff": (lambda: refs.diff(X, 2, 1, X[:, :1], X), np.diff(X, 2, 1, X[:, :1], X)),
    "diff of bools": (lambda: refs.diff(X > 0), np.diff(X > 0)),
    "diff past the end": (lambda: refs.diff(X[0, 0], 10**9), np.zeros(0)),
    "sort": (lambda: refs.sort(X, 1), (np.sort(X, 1), np.argsort(X, 1))),
    "argsort": (lambda: refs.argsort(TIES, descending=True), [1, 4, 2, 5, 0, 3]),
    "msort": (lambda: refs.msort(X), np.sort(X, 0)),
    "topk": (lambda: refs.topk(TIES, 3), ([nan, nan, 3], [1, 4, 2])),
    "topk smallest": (lambda: refs.topk(TIES, 2, largest=False), ([1.0, 1.0], [0, 3])),
    "kthvalue": (lambda: refs.kthvalue(X, 2), (np.sort(X)[..., 1], np.argsort(X)[..., 1])),
    "median": (lambda: refs.median(np.array([4.0, 1.0, 3.0, 2.0])), 2.0),
    "median along": (lambda: refs.median(X, 2), (np.median(X, 2), np.argsort(X)[..., 3])),
    "median of NaN": (lambda: refs.median(TIES, 0), (nan, 1)),
    "median of none": (lambda: refs.median(np.zeros(0)), nan),
    "searchsorted": (lambda: refs.searchsorted(EDGES, 4 * X), np.searchsorted(EDGES, 4 * X)),
    "searchsorted right": (lambda: refs.searchsorted(EDGES, 3, side="right"), 3),
    "searchsorted rows": (
        lambda: refs.searchsorted(X[0], X[1], sorter=np.argsort(X[0])),
        (X[0][:, None] < X[1][..., None]).sum(-1),
    ),
    "bucketize": (lambda: refs.bucketize(TIES, EDGES, out_int32=True), np.int32([0, 4, 1] * 2)),
    "isin": (lambda: refs.isin(np.array([3, nan, inf, 2]), TIES), [True, False, False, False]),
    "isin none": (lambda: refs.isin(EDGES, EDGES[:0], invert=True), [True] * 4),
    "bincount": (lambda: refs.bincount(EDGES, minlength=9), np.bincount(EDGES, minlength=9)),
    "bincount weighted": (lambda: refs.bincount(EDGES, X[0, :, 0]), np.bincount(EDGES, X[0, :, 0])),
    "unique": (lambda: refs.unique(DIGITS, True, True, True), np.unique(DIGITS, False, True, True)),
    "unique NaN": (lambda: refs.unique(TIES), [1, 3, nan, nan]),
    "unique of none": (lambda: refs.unique(EDGES[:0], return_counts=True), (EDGES[:0], EDGES[:0])),
    "unique rows": (
        lambda: refs.unique(DIGITS, True, True, True, dim=0),
        np.unique(DIGITS, False, True, True, axis=0),
    ),
    "unique columns": (lambda: refs.unique(DIGITS.T, dim=-1), np.unique(DIGITS.T, axis=1)),
    "unique_consecutive": (
        lambda: refs.unique_consecutive(np.array([5, 5, 2, 5]), True, True),
        ([5, 2, 5], [0, 0, 1, 2], [2, 1, 1]),
    ),
    "unique_consecutive rows": (
        lambda: refs.unique_consecutive(np.array([[1, 2], [1, 2], [1, 0]]), dim=0),
        [[1, 2], [1, 0]],
    ),
}


@pytest.mark.parametrize("name", VALUES)
def test_values(name):
    assert_gives(*VALUES[name])


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u1", "i4", "i8", "?"])
def test_long_sorts_are_stable_in_both_directions(dtype, dim):
    x = (3 * normal(40, 50)).round()
    x = np.abs(x) if dtype in ("u1", "?") else x
    if dtype[0] == "f":
        x[::7, ::3], x[1::7, ::5], x[2::7, ::4], x[3::7, ::6] = nan, -nan, inf, -inf
    x = x.astype(dtype)
    keys = np.nan_to_num(x.astype(float), nan=1e9, posinf=1e8, neginf=-1e8)
    assert_gives(lambda: refs.argsort(x, dim), np.argsort(keys, dim, stable=True))
    assert_gives(lambda: refs.argsort(x, dim, True), np.argsort(-keys, dim, stable=True))


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_large_inputs_are_split_into_blocks_without_a_seam(dim):
    x = normal(70, 33, 61).swapaxes(0, 1)
    assert_gives(lambda: refs.sort(x, dim).values, np.sort(x, dim))
    assert_gives(lambda: refs.cumsum(x, dim), np.cumsum(x, dim), atol=1e-13)
    assert_gives(lambda: refs.fft.fft(x, dim=dim), np.fft.fft(x, axis=dim), atol=1e-13)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(100_000, 1), (1000, 600)])
def test_running_sums_do_not_drift(shape, dtype):
    x = np.full(shape, 0.1, dtype)
    expected = (np.arange(1, len(x) + 1)[:, None] * x.astype(float)).astype(dtype)
    assert_gives(lambda: refs.cumsum(x, 0), expected, rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("op", [refs.searchsorted, refs.bucketize, refs.isin])
def test_searches_take_linear_memory(op):
    x = np.arange(10_000)
    tracemalloc.start()
    op(x, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * x.nbytes


@pytest.mark.parametrize("dim", [None, 0])
@pytest.mark.parametrize("op", [refs.unique, refs.unique_consecutive])
def test_distinct_values_cannot_be_batched(op, dim):
    with pytest.raises(RuntimeError, match=f"{op.__name__} .*dynamic shape"):
        refs.vmap(lambda x: op(x, dim=dim))(refs.tensor(X))


REFUSED = [
    (lambda: refs.topk(X, 8), "k=8 is out of range"),
    (lambda: refs.kthvalue(X, 0), "k=0 is out of range"),
    (lambda: refs.sort(X + 1j), "sort: .* complex"),
    (lambda: refs.diff(X, -1), "n >= 0"),
    (lambda: refs.searchsorted(X[0], X[0, 0]), "must be 1-d, or match"),
    (lambda: refs.searchsorted(EDGES, 1, side="left", right=True), "side"),
    (lambda: refs.searchsorted(EDGES, 1, sorter=EDGES), "out of bounds"),
    (lambda: refs.bucketize(X, X), "1-d"),
    (lambda: refs.bincount(-EDGES), "negative"),
]


@pytest.mark.parametrize(("call", "message"), REFUSED)
def test_bad_calls_are_refused(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()
