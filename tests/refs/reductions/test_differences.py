"""Where reductions and products deliberately differ from PyTorch, with worked values."""

from math import inf, nan

import numpy as np
import pytest

import refs
from tests.refs.reductions.agreement import assert_gives, gradient


def test_equal_elements_are_picked_in_order():
    assert refs.topk(refs.zeros(50), 3).indices.tolist() == [0, 1, 2]
    assert refs.kthvalue(refs.zeros(50), 3).indices.item() == 2


def test_the_mean_beside_a_variance_is_the_plain_mean():
    assert_gives(lambda: refs.var_mean(np.array([inf, 1])), (nan, inf))


def test_dtypes_that_only_lack_a_cpu_kernel_work():
    assert_gives(lambda: refs.nansum(np.array([1j, nan])), 1j)
    assert_gives(lambda: refs.trace(np.eye(2, dtype=bool)), 2)


def test_a_zero_alpha_drops_the_product_at_every_size():
    one = np.ones((1, 1, 1))
    assert_gives(lambda: refs.baddbmm(one, one * nan, one, alpha=0), one)


@pytest.mark.parametrize(
    ("function", "values", "expected"),
    [
        (refs.amax, [nan, 1, nan], [0.5, 0, 0.5]),
        (refs.nanmean, [nan, nan], [0, 0]),
        (lambda x: x.logcumsumexp(0), [-inf, 1], [1, 1]),
        (refs.unique, [2, 1], [1, 1]),
        (lambda x: refs.cdist(x, x.detach() * 0, inf), [[1, 1]], [[0.5, 0.5]]),
    ],
)
def test_gradients_go_to_the_elements_that_were_picked(function, values, expected):
    assert gradient(function, values).tolist() == expected


def test_cdist_takes_differences_in_every_mode():
    points = np.float32([[1e4], [1e4 + 1]])
    expected = np.float32([[0, 1], [1, 0]])
    assert_gives(lambda: refs.cdist(points, points, 2, "use_mm_for_euclid_dist"), expected)
    assert_gives(lambda: refs.cdist(np.array([[nan]]), np.zeros((1, 1)), inf), [[nan]])
    assert_gives(lambda: refs.cdist(np.array([[nan]]), np.zeros((1, 1)), 0), [[1.0]])


def test_addbmm_in_place_never_resizes_its_target():
    with pytest.raises(RuntimeError, match="doesn't match the shape"):
        refs.zeros(1).addbmm_(refs.ones(1, 2, 2), refs.ones(1, 2, 2))
