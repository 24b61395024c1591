"""Backward accepts the writes and the second passes that PyTorch's does, and stays right."""

import pytest

import decomp
import refs
from refs.autograd import grad

F = refs.nn.functional


def operands():
    return refs.tensor([1.5, -2.5], requires_grad=True) * 1, refs.tensor([2.0, 6.0])


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x % y", [1, 1]),
        ("x % 2", [1, 1]),
        ("6 / x", [-8 / 3, -0.96]),
        ("x.lerp(y, 0.25)", [0.75, 0.75]),
        ("y.lerp(x, 0.25)", [0.25, 0.25]),
        ("refs.kron(x, y)", [8, 8]),
        ("x[:, None].inner(y[:, None])", [8, 8]),
        ("refs.tensordot(x[:, None], y[None], 1)", [8, 8]),
        ("refs.einsum('i,j->ij', x, y)", [8, 8]),
        ("refs.hypot(x * 1, y)", [0.6, -5 / 13]),
        ("refs.copysign(x * 1, y)", [1, -1]),
    ],
)
def test_an_operand_that_pytorch_does_not_save_may_be_overwritten(source, expected):
    for _ in range(5):  # The last calls replay a plan.
        leaf, y = operands()
        x = leaf * 1
        result = eval(source)
        x.mul_(-7), y.mul_(-3)
        assert grad(result.sum(), leaf)[0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("source", ["y % x", "y.lerp(y * 2, x)", "(x * 1).lerp(x * 2, y)"])
def test_one_that_pytorch_saves_may_not(source):
    x, y = operands()
    result = eval(source, {"x": x, "y": y})
    y.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an in-place"):
        result.sum().backward()


@pytest.mark.parametrize(
    ("source", "slopes"),
    [
        ("x.mean()", [0.5, 0.5]),
        ("x % 2", [1, 1]),
        ("x.lerp(y, 0.25)", [0.75, 0.75]),
        ("x.expand(2, 2).tril()", [2, 1]),
        ("F.interpolate(x.view(1, 1, 2), scale_factor=2)", [2, 2]),
    ],
)
def test_backward_may_come_again_through_an_op_that_saves_nothing(source, slopes):
    for _ in range(5):
        x, y = refs.ones(2, requires_grad=True), refs.zeros(2)
        total = eval(source, {"x": x, "y": y, "F": F}).sum()
        total.backward(), total.backward()
        assert (x.grad / 2).tolist() == slopes


def test_but_not_through_one_that_saves_a_tensor():
    x, y = operands()
    total = x.lerp(y, y).sum()
    total.backward()
    with pytest.raises(RuntimeError, match="second time"):
        total.backward()


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.mul_(3),
        lambda x: x[:1].copy_(x[1:] + 5),
        lambda x: x.detach().mul_(3),
        lambda x: refs._foreach_add_([x.detach()], [refs.tensor([5.0, 0.0])]),
        lambda x: decomp.jit(lambda x: x.add_(refs.arange(2)))(x.detach()),
    ],
    ids=["in place", "view", "detached", "foreach", "jit"],
)
def test_a_second_derivative_sees_an_operand_as_it_was(write):
    for _ in range(6):
        leaf = refs.tensor([1.0, 1.0 + 1.0986123], requires_grad=True)
        x = leaf * 1
        p = x.softmax(0)[0]  # 1/4
        write(x)
        (slope,) = grad(p, leaf, create_graph=True)
        # p (1 - p) (1 - 2 p)
        assert grad(slope[0], leaf)[0].tolist() == pytest.approx([3 / 32, -3 / 32], rel=1e-5)


def test_the_gradients_of_slices_add_up_however_they_lie():
    x = refs.zeros(5, 3, requires_grad=True)
    parts = [(3, ...), (slice(0, 2), ...), (1, ...), (..., 2), (slice(None, None, 2),), (3, 0)]
    sum((i + 1) * x[part].sum() for i, part in enumerate(parts)).backward()
    assert x.grad.tolist() == [[7, 7, 11], [5, 5, 9], [5, 5, 9], [7, 1, 5], [5, 5, 9]]


@pytest.mark.parametrize("cut", [refs.unbind, lambda x: x.split(1), list])
def test_backward_through_many_parts_joins_their_gradients_once(cut):
    def weighted(x):
        return sum((i * part).sum() for i, part in enumerate(cut(x)))

    graph = decomp.trace(refs.func.grad(weighted), refs.ones(40, 2))
    assert graph(refs.ones(40, 2))[:, 0].tolist() == list(range(40))
    assert str(graph).count("f32[40, 2] =") <= 2
