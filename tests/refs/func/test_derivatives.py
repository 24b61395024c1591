import itertools

import numpy as np
import pytest

import refs
from refs.func import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp


def slope(function):
    return lambda x: jvp(function, (x,), (refs.ones_like(x),))[1]


@pytest.mark.parametrize("order", list(itertools.product([grad, slope], repeat=3)))
def test_transforms_nest_in_any_order(order):
    def function(x):
        return x**4

    for transform in order:
        function = transform(function)
    assert function(refs.tensor(2.0)).item() == 48


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product([grad, slope], repeat=2)))
def test_an_inner_derivative_does_not_see_the_outer_perturbation(outer, inner):
    one = refs.ones(())
    assert outer(lambda x: x * inner(lambda y: x + y)(one))(one).item() == 1


def test_containers_keep_their_structure_and_order():
    def loss(params, scale):
        return params["w"] * params["b"][0] * scale, {"note": None, "w": params["w"] + 1}

    params = {"w": np.array(2.0), "b": [np.array(3.0), np.ones(2)]}
    gradient, (value, aux) = grad_and_value(loss, has_aux=True)(params, scale=10)
    assert list(gradient) == ["w", "b"]
    assert [x.tolist() for x in (gradient["w"], *gradient["b"])] == [30, 20, [0, 0]]
    assert (value.item(), aux["note"], aux["w"].item()) == (60, None, 3)
    assert not value.requires_grad and not aux["w"].requires_grad


def test_grad_works_under_no_grad_and_leaves_the_outer_tape_asleep():
    w = refs.tensor(3.0, requires_grad=True)
    with refs.no_grad():
        quiet = grad(lambda x: x * x * w)(w)
    assert quiet.item() == 18 and not quiet.requires_grad
    grad(lambda x: x * x * w)(w).backward()
    assert w.grad.item() == 12


def test_a_pullback_can_be_called_again():
    value, pull = vjp(refs.mul, refs.tensor([2.0]), refs.tensor([3.0]))
    assert value.tolist() == [6]
    assert [[g.item() for g in pull(refs.tensor([k]))] for k in (1.0, 2.0)] == [[3, 2], [6, 4]]


def test_writes_inside_a_transform_are_differentiated():
    def function(x):
        y = refs.zeros(3)
        y[1:] = x
        y[2].mul_(x)
        return y.sum()

    assert [transform(function)(refs.tensor(3.0)).item() for transform in (grad, slope)] == [7, 7]


@pytest.mark.parametrize("jacobian", [jacrev, jacfwd])
def test_a_jacobian_is_nested_as_the_outputs_and_then_the_inputs(jacobian):
    a, x = np.arange(6.0).reshape(2, 3), np.array([1.0, 2.0, 3.0])
    found = jacobian(lambda a, x: {"y": a @ x, "s": x.sum()}, (0, 1))(a, x)
    np.testing.assert_array_equal(found["y"][0], np.einsum("ij,k->ijk", np.eye(2), x))
    np.testing.assert_array_equal(found["y"][1], a)
    assert [part.tolist() for part in found["s"]] == [[[0] * 3] * 2, [1] * 3]
    assert jacobian(lambda x: (x * 2, x + 1), has_aux=True)(x)[1].tolist() == [2, 3, 4]


def test_hessian():
    found = hessian(lambda x: x[0] * x[1] ** 2)(refs.tensor([2.0, 3.0]))
    assert found.tolist() == [[0, 6], [6, 4]]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: grad(refs.sin)(x), "scalar"),
        (lambda x: grad(refs.sum, 1)(x), "argnums"),
        (lambda x: grad(refs.sum)(x.long()), "floating point"),
        (lambda x: grad(refs.sum, has_aux=True)(x), "has_aux"),
        (lambda x: grad(lambda x: x.add_(1).sum())(x), "leaf"),
        (lambda x: jvp(refs.sin, (x,), (x[:1],)), "does not fit"),
        (lambda x: jvp(refs.sin, x, x), "tuple"),
        (lambda x: vjp(refs.sin, x)[1]((x, x)), "cotangents"),
    ],
)
def test_misuse_is_named(call, words):
    with pytest.raises(RuntimeError, match=words):
        call(refs.ones(2))


def test_jvp_can_be_strict_and_a_pullback_can_leave_no_graph():
    x = refs.ones(1, requires_grad=True)
    with pytest.raises(RuntimeError, match="independent"):
        refs.func.jvp(refs.zeros_like, (x,), (x,), strict=True)
    pullback = refs.func.vjp(refs.sin, x)[1]
    assert [pullback(x, create_graph=on)[0].requires_grad for on in (True, False)] == [True, False]
