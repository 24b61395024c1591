"""Order statistics, covariance, histograms, integrals, slopes and tuples, against NumPy's."""

import itertools

import numpy as np
import pytest
import scipy.integrate
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import refs

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3, 8))
WITH_NAN = np.where(np.arange(8) < [[0], [3], [7]], np.nan, X)
POINTS = np.cumsum(RANDOM.uniform(0.5, 2, 8))


def test_the_mode_is_the_least_of_the_most_frequent_at_its_last_position():
    x = RANDOM.integers(0, 4, (9, 20))
    values, indices = refs.mode(x, 0)
    assert_array_equal(values, scipy.stats.mode(x).mode)
    assert_array_equal(indices, 8 - np.argmax(x[::-1] == values.numpy(), 0))


def test_nanmedian_passes_over_nan_unless_there_is_nothing_else():
    values, indices = refs.nanmedian(WITH_NAN, 1)
    assert_array_equal(values, np.nanquantile(WITH_NAN, 0.5, 1, method="lower"))
    assert_array_equal(WITH_NAN[range(3), indices], values)
    assert refs.nanmedian(WITH_NAN).item() == np.nanquantile(WITH_NAN, 0.5, method="lower")
    assert refs.nanmedian(np.full(2, np.nan)).isnan()


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "midpoint", "nearest"])
@pytest.mark.parametrize("name", ["quantile", "nanquantile"])
@pytest.mark.parametrize(("q", "dim"), [(0.3, None), (np.array([0, 0.125, 0.5, 1]), 1)])
def test_a_quantile_is_numpys(name, method, q, dim):
    got = getattr(refs, name)(WITH_NAN, q, dim, True, interpolation=method)
    wanted = getattr(np, name)(WITH_NAN, q, dim, keepdims=True, method=method)
    assert_allclose(got, wanted, 1e-14, strict=True)


def test_covariance_and_correlation_are_numpys():
    z, f, a = X + 1j * X[::-1] ** 2, np.arange(8) % 3, POINTS
    for weights in ({}, {"fweights": f}, {"aweights": a}, {"fweights": f, "aweights": a}):
        assert_allclose(refs.cov(z, correction=2, **weights), np.cov(z, ddof=2, **weights), 1e-13)
    assert_allclose(refs.cov(X[0]), np.cov(X[0]), 1e-14, strict=True)
    assert_allclose(refs.corrcoef(z), np.corrcoef(z), 1e-13)
    assert_allclose(refs.corrcoef(np.float32(X * 1e30)), np.corrcoef(X), 1e-5)


@pytest.mark.parametrize("spacing", [{}, {"dx": 0.3}, {"x": POINTS}, {"x": X[::-1] ** 2}])
def test_the_trapezoidal_rule_is_scipys(spacing):
    assert_allclose(refs.trapz(X, **spacing), scipy.integrate.trapezoid(X, **spacing), 1e-14)
    running = scipy.integrate.cumulative_trapezoid(X, **spacing)
    assert_allclose(refs.cumulative_trapezoid(X, **spacing), running, 1e-13)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("spacing", [[0.5, 3], [POINTS[:3], POINTS]])
def test_gradient_is_numpys(spacing, order):
    got = refs.gradient(X, spacing=spacing, edge_order=order)
    assert_allclose(refs.stack(got), np.gradient(X, *spacing, edge_order=order), 1e-12)


@pytest.mark.parametrize("density", [False, True])
@pytest.mark.parametrize(
    ("bins", "ends"), [(4, None), (3, (-1, 2)), (np.array([-1, 0, 0.7]), None)]
)
def test_a_histogram_is_numpys(bins, ends, density):
    x = np.append(X, [-1, 0, 0.7, 2])
    got = refs.histogram(x, bins, range=ends, weight=x**2, density=density)
    for ours, theirs in zip(got, np.histogram(x, bins, ends, density, x**2), strict=True):
        assert_allclose(ours, theirs, 1e-14, 1e-15)


def test_a_joint_histogram_is_numpys():
    hist, edges = refs.histogramdd(X.T, [2, 3, 2], weight=POINTS, density=True)
    wanted = np.histogramdd(X.T, [2, 3, 2], weights=POINTS, density=True)
    assert_allclose(hist, wanted[0], 1e-14)
    assert_allclose(refs.cat(edges), np.concatenate(wanted[1]), 1e-14)


def test_histc_counts_in_any_range_and_past_what_half_precision_adds():
    assert_array_equal(refs.histc(X, 5), np.histogram(X, 5)[0])
    assert refs.histc(np.array([0, 1, 2, 3, np.nan]), 2, 0, 2).tolist() == [1, 2]
    assert refs.histc(np.float32([-3e38, 1, 3e38]), 3).tolist() == [1, 1, 1]
    assert refs.histc(np.ones(4096, np.float16), 3).tolist() == [0, 4096, 0]


@pytest.mark.parametrize(("n", "r"), [(5, 1), (5, 3), (2, 3), (0, 2), (1, 4)])
def test_combinations_come_in_lexicographic_order(n, r):
    for repeats, wanted in enumerate(
        [itertools.combinations, itertools.combinations_with_replacement]
    ):
        rows = np.reshape([*wanted(POINTS[:n], r)], (-1, r))
        assert_array_equal(refs.combinations(POINTS[:n], r, bool(repeats)), rows, strict=True)


def test_few_combinations_of_many_elements_need_no_grid():
    assert_array_equal(
        refs.combinations(np.arange(80), 79), [*itertools.combinations(range(80), 79)]
    )


def test_the_cartesian_product_is_that_of_itertools():
    vectors = POINTS[:2], POINTS[2:5], POINTS[5:7]
    assert_array_equal(refs.cartesian_prod(*vectors), [*itertools.product(*vectors)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: refs.quantile(X, 1.5), "not from 0 to 1"),
        (lambda: refs.quantile(X, np.array([np.nan])), "from 0 to 1"),
        (lambda: refs.quantile(X[:0], 0.5, 1), "a row needs"),
        (lambda: refs.cov(X, fweights=np.zeros(8, int)), "add up to 0"),
        (lambda: refs.cov(X, aweights=-POINTS), "cannot be negative"),
        (lambda: refs.histogram(WITH_NAN), "must be finite"),
        (lambda: refs.histc(X, 0), "at least one bin"),
        (lambda: refs.gradient(X[:2], edge_order=2), "dim 0 has 2 points"),
        (lambda: refs.trapezoid(X, POINTS[:3]), "y has 8 points"),
    ],
)
def test_a_bad_call_names_its_cause(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()
