"""Each masked op is NumPy's or SciPy's function of the elements that the mask keeps."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import refs
from refs import masked

MASK = np.array([[1, 0, 1, 1, 1], [0, 0, 1, 0, 1]], bool)
X = np.where(MASK, np.random.default_rng(0).normal(size=MASK.shape), np.nan)

REDUCTIONS = {
    "sum": np.sum,
    "prod": np.prod,
    "amax": np.max,
    "amin": np.min,
    "mean": np.mean,
    "logsumexp": scipy.special.logsumexp,
    "norm": np.linalg.norm,
    "var": lambda x: np.var(x, ddof=1),
    "std": lambda x: np.std(x, ddof=1),
    "median": lambda x: np.quantile(x, 0.5, method="lower"),
}
ALONG_A_ROW = {
    "cumsum": np.cumsum,
    "cumprod": np.cumprod,
    "softmax": scipy.special.softmax,
    "log_softmax": scipy.special.log_softmax,
    "softmin": lambda x: scipy.special.softmax(-x),
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_reduction_and_its_gradient_see_only_what_is_kept(name):
    x = refs.tensor(X, requires_grad=True)
    result = getattr(masked, name)(x, dim=1, keepdim=True, mask=MASK)
    wanted = [[REDUCTIONS[name](row[kept])] for row, kept in zip(X, MASK, strict=True)]
    assert_allclose(result.detach(), wanted, 1e-14, strict=True)
    result.sum().backward()
    assert x.grad.isfinite().all() and not x.grad[~MASK].any()


@pytest.mark.parametrize("name", ALONG_A_ROW)
def test_a_scan_or_a_normalisation_sees_only_what_is_kept(name):
    rows = getattr(masked, name)(X, 1, mask=MASK).numpy()
    for got, row, kept in zip(rows, X, MASK, strict=True):
        assert_allclose(got[kept], ALONG_A_ROW[name](row[kept]), 1e-14)


def test_a_position_counts_what_is_left_out_and_has_the_dtype_of_the_input():
    for op, wanted in ((masked.argmax, np.nanargmax), (masked.argmin, np.nanargmin)):
        assert_array_equal(op(X, 1, mask=MASK), wanted(X, 1).astype(float), strict=True)


def test_normalize_and_logaddexp_leave_out_elements_one_by_one():
    unit = np.nan_to_num(X / np.nansum(abs(X), 1, keepdims=True))
    assert_allclose(masked.normalize(X, 1, 1, mask=MASK), unit, 1e-14)
    total = masked.logaddexp(X, np.zeros(5), input_mask=MASK)
    assert_allclose(total, np.log1p(np.nan_to_num(np.exp(X))), 1e-14)


def test_integers_stay_exact_and_a_mask_broadcasts():
    x, mask = np.array([[2**62 + 1, -5, 2**62 + 3], [-1, -9, -2]]), np.array([1, 0, 1])
    assert masked.median(x, mask=mask).tolist() == [2**62 + 1, -2]
    assert masked.amax(x, 1, mask=mask).tolist() == [2**62 + 3, -1]
    assert masked.amin(x, mask=mask).item() == -2


def test_a_row_with_nothing_kept_gives_nan_or_for_integers_an_error():
    nothing = np.array(False)
    assert all(op(X, 1, mask=nothing).isnan().all() for op in (masked.mean, masked.median))
    with pytest.raises(ValueError, match="all masked out"):
        masked.median(np.arange(3), mask=nothing)


def test_a_mask_may_not_add_dims():
    with pytest.raises(IndexError, match="more dims"):
        masked.sum(X[0], mask=MASK)
