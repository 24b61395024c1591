import pytest

import refs
from refs.autograd import Function, grad
from refs.func import jvp, vmap


class Scaled(Function):
    """`x * y`, with ten times its true derivatives."""

    @staticmethod
    def forward(ctx, x, y, label):
        ctx.save_for_backward(x, y)
        ctx.save_for_forward(x, y)
        return x * y

    @staticmethod
    def backward(ctx, g):
        x, y = ctx.saved_tensors
        return 10 * g * y, 10 * g * x, None

    @staticmethod
    def jvp(ctx, dx, dy, _):
        x, y = ctx.saved_tensors
        return 10 * (dx * y + x * dy)


class ExpAndSign(Function):
    @staticmethod
    def forward(x):
        return x.exp(), x.sign(), "text"

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output[0])
        ctx.mark_non_differentiable(output[1])

    @staticmethod
    def backward(ctx, g, g_sign, _):
        return g * ctx.saved_tensors[0] + g_sign


class Double(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx, g):
        return g * 2


def leaf(value):
    return refs.tensor(value, requires_grad=True)


def scaled(x, y):
    return Scaled.apply(x, y, "label")


def test_every_transform_uses_the_given_derivatives():
    xs, y = refs.tensor([1.0, 2.0]), refs.tensor(3.0)
    assert refs.func.grad(scaled)(xs[0], y).item() == 30
    assert jvp(lambda x: scaled(x, y), (xs,), (xs,))[1].tolist() == [30, 60]
    assert vmap(refs.func.grad(scaled, 1), (0, None))(xs, y).tolist() == [10, 20]
    mapped = vmap(scaled, (0, None))
    gradients = refs.func.grad(lambda *args: mapped(*args).sum(), (0, 1))(xs, y)
    assert [g.tolist() for g in gradients] == [[30, 30], 30]
    assert jvp(lambda y: mapped(xs, y), (y,), (refs.ones(()),))[1].tolist() == [10, 20]


def test_saved_arguments_and_results_carry_higher_derivatives():
    x = leaf(0.0)
    value, sign, text = ExpAndSign.apply(x)
    assert not sign.requires_grad and text == "text"
    (first,) = grad(value + scaled(x, x), x, create_graph=True)
    assert (first.item(), grad(first, x)[0].item()) == (1, 21)
    assert refs.func.grad(refs.func.grad(lambda x: ExpAndSign.apply(x)[0]))(x).item() == 1


def test_a_dirty_argument_takes_on_the_history():
    x = leaf([1.0, 2.0])
    y = x * 1
    head = y[:1]
    assert Double.apply(head) is head
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([2, 2], [2, 1])


def test_a_saved_tensor_that_changed_is_an_error():
    y = leaf(2.0) * 1
    z = scaled(y, y)
    y.add_(1)
    with pytest.raises(RuntimeError, match=r"Scaled.*in-place"):
        z.backward()


def test_a_missing_forward_rule_says_what_to_add():
    with pytest.raises(NotImplementedError, match=r"ExpAndSign.*jvp\(ctx"):
        jvp(lambda x: ExpAndSign.apply(x)[0], (refs.ones(1),), (refs.ones(1),))


@pytest.mark.parametrize("gradient", [lambda g: (g, g), lambda g: g[:2]])
def test_a_backward_of_the_wrong_form_is_named(gradient):
    class Wrong(Function):
        forward = staticmethod(lambda ctx, x: x + 1)
        backward = staticmethod(lambda ctx, g: gradient(g))

    with pytest.raises(RuntimeError, match=r"Wrong\.backward returned"):
        Wrong.apply(leaf([1.0, 2.0, 3.0])).sum().backward()


def test_an_argument_that_is_returned_unchanged_is_copied():
    class Reverse(Function):
        forward = staticmethod(lambda ctx, x: x.view_as(x))
        backward = staticmethod(lambda ctx, g: -g)

    x = leaf([1.0])
    Reverse.apply(x).mul_(3).backward()
    assert (x.tolist(), x.grad.tolist()) == ([1], [-3])


class Cube(Function):
    """Written as many are: it asks what requires grad, and keeps its argument as an attribute."""

    @staticmethod
    def forward(ctx, x, scale=1):
        ctx.held = [x] if x.requires_grad else None
        ctx.save_for_backward(x)
        return scale * x**3

    @staticmethod
    def vjp(ctx, g):
        return (3 * ctx.held[0] ** 2 * g if ctx.saved_tensors[0].requires_grad else None), None


def test_a_function_sees_what_requires_grad_and_its_attributes_keep_their_history():
    x = refs.tensor(2.0, requires_grad=True)
    assert grad(Cube.apply(x), x)[0].item() == 12
    (slope,) = grad(Cube.apply(x) * x, x, create_graph=True)
    assert grad(slope, x)[0].item() == 48
    assert Cube.apply(x, scale=2).item() == 16


def test_setup_context_gets_defaults_and_a_returned_parameter_gets_no_gradient():
    x, weight = (refs.ones((), requires_grad=True) for _ in range(2))

    class Swap(Function):
        forward = staticmethod(lambda x, slope=5: weight)
        setup_context = staticmethod(lambda ctx, inputs, _: setattr(ctx, "slope", inputs[1]))
        backward = staticmethod(lambda ctx, g: (g * ctx.slope, None))

    Swap.apply(x).backward()
    assert (x.grad.item(), weight.grad) == (5, None)
