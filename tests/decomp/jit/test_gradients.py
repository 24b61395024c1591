"""Jitted calls that need gradients, against the same calls without the JIT."""

import numpy as np
import pytest

import decomp
import refs
from refs.nn import functional as F


def leaves(*shapes):
    random = np.random.default_rng(0)
    return [refs.tensor(random.standard_normal(x, np.float32), requires_grad=True) for x in shapes]


def assert_close(found, expected):
    assert [x is None for x in found] == [x is None for x in expected]
    for a, b in zip(found, expected, strict=True):
        if a is not None:
            np.testing.assert_allclose(a.detach(), b.detach(), rtol=2e-4, atol=2e-5)


def test_a_layer_is_fused_forward_and_backward():
    x, weight, scale = leaves((70, 64), (64, 64), (64,))

    def layer(x):
        return F.layer_norm(F.gelu(x @ weight) + x, (64,), scale).softmax(-1)

    fast = decomp.jit(layer)
    forward, backward = fast.explain(x).split("backward from result 0:")
    assert "kernel 1" in forward and "kernel 1" in backward and "NumPy" not in forward + backward
    results = [f(x) for f in (fast, layer)]
    assert_close(*([y, *refs.autograd.grad(y.square().sum(), (x, weight, scale))] for y in results))


def test_each_result_reaches_only_the_inputs_that_it_depends_on():
    def function(x, y):
        with refs.no_grad():
            constant = x * y
        return x * 2, y.log() * x.detach(), constant, x.argmax(), y

    x, y = leaves(3, 3)
    doubled, _, constant, position, same = decomp.jit(function)(x, y)
    assert same is y and not constant.requires_grad and not position.requires_grad
    doubled.sum().backward()
    assert x.grad.tolist() == [2, 2, 2] and y.grad is None


def test_second_derivatives_use_the_draws_of_the_forward_pass():
    (x,) = leaves(50)
    y = decomp.jit(lambda x: F.dropout(x**3))(x)
    (slope,) = refs.autograd.grad(y.sum(), x, create_graph=True)
    (curvature,) = refs.autograd.grad(slope.sum(), x)
    assert 0 < y.count_nonzero() < 50
    assert_close([slope, curvature], [3 * y / x, 6 * y / x**2])


def test_batched_cotangents_pass_through_the_backward_pass():
    (x,) = leaves(3)
    y = decomp.jit(lambda x: x.softmax(0))(x)
    (jacobian,) = refs.autograd.grad(y, x, refs.eye(3), is_grads_batched=True)
    assert_close([jacobian], [y.diag() - y.outer(y)])


def test_a_later_write_to_an_argument_or_a_result_does_not_change_the_gradient():
    (leaf,) = leaves(4)
    x = leaf * 1
    y = decomp.jit(lambda x: (x * x).exp())(x)
    x.detach().zero_(), y.detach().zero_()
    y.sum().backward()
    assert_close([leaf.grad], [2 * leaf * (leaf * leaf).exp()])


def test_closed_over_tensors_on_one_array_keep_their_own_histories():
    data = np.float32([2, 3])
    first, second, plain = (refs.from_numpy(data) for _ in range(3))
    first.requires_grad_(), second.requires_grad_()
    decomp.jit(lambda x: x * first + 2 * second + 4 * plain)(refs.ones(2)).sum().backward()
    assert (first.grad.tolist(), second.grad.tolist()) == ([1, 1], [2, 2])


class _Reversed(refs.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, grad):
        return -grad


def _hooked(x, w):
    y = x * w
    y.register_hook(lambda grad: grad * 5)
    return y


def _inner_backward(x, w):
    (x.detach().requires_grad_() * w).sum().backward()
    return x * 1


@pytest.mark.parametrize(
    "function",
    [
        _hooked,
        _inner_backward,
        lambda x, w: _Reversed.apply(x * w),
        lambda x, w: x * w if x.sum() > 0 else x * -w,
        lambda x, w: (x * w)[x > 0],
        lambda x, w: x.mul_(w),
        lambda x, w: x * w * x.requires_grad,
        lambda x, w: refs.autograd.grad((x * x * w).sum(), x, create_graph=True)[0],
    ],
)
def test_what_a_graph_cannot_differentiate_runs_as_it_is(function):
    def gradients(compile):
        x, w = leaves(5, 5)
        compile(lambda x: function(x, w))(x * 1).sum().backward()
        return x.grad, w.grad

    assert_close(gradients(decomp.jit), gradients(lambda f: f))
