import pytest

import refs
from refs.autograd.forward_ad import dual_level, make_dual, unpack_dual


def tangent(x):
    return unpack_dual(x).tangent.tolist()


def test_tangents_follow_views_and_writes():
    with dual_level():
        x = make_dual(refs.full((3,), 2.0), refs.tensor([1.0, 2.0, 3.0]))
        tail, plain = x[1:], refs.zeros(2)
        x[:2].mul_(x[2])
        plain[1] = x[0]
        assert (tangent(x), tangent(tail), tangent(plain)) == ([8, 10, 3], [10, 3], [0, 8])


def test_values_that_share_a_tangent_do_not_share_writes():
    with dual_level():
        x = make_dual(refs.ones(1), refs.ones(1))
        y = x + 1
        y.mul_(5)
        unpack_dual(x).tangent.zero_()
        assert (tangent(x), tangent(y)) == ([1], [5])


def test_tangents_end_with_their_level():
    with dual_level():
        y = make_dual(refs.ones(1), refs.ones(1)) * 2
    with dual_level():
        assert unpack_dual(y).tangent is None and y.tolist() == [2]
    with pytest.raises(RuntimeError, match="dual_level"):
        make_dual(y, y)


def test_backward_goes_through_a_tangent():
    x = refs.tensor(3.0, requires_grad=True)
    with dual_level():
        slope = unpack_dual(make_dual(x, refs.ones(())) ** 3).tangent
    slope.backward()
    assert (slope.item(), x.grad.item()) == (27, 18)


def test_autograd_grad_refuses_to_drop_the_tangent_of_a_gradient():
    x = refs.tensor(3.0, requires_grad=True)
    with dual_level(), pytest.raises(RuntimeError, match=r"func\.grad"):
        refs.autograd.grad(make_dual(x, refs.ones(())) ** 3, x)


def test_a_tangent_of_zero_is_not_none():
    with dual_level():
        x = make_dual(refs.ones(1), refs.ones(1))
        assert tangent(x.floor().exp()) == [0]
        assert unpack_dual(x.detach()).tangent is None
        assert tangent(x.copy_(refs.ones(1))) == [0]
