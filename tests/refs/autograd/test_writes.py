"""Views and in-place writes, with and without gradients."""

import numpy as np
import pytest

import refs
from refs.nn import functional as F


def leaf(*values):
    return refs.tensor(values or (1.0, 2.0, 3.0), requires_grad=True)


def view_under(mode, x):
    with mode():
        return x[1:]


def test_a_view_is_a_new_tensor_that_shares_the_version_of_its_root():
    x = refs.ones(2, 2)
    view = x.view(2, 2)[0]
    view.add_(1)
    x.detach().mul_(2)
    assert view._base is x and x._base is None and x.detach()._base is None
    assert (x._version, view._version) == (2, 2)
    assert x.tolist() == [[4, 4], [2, 2]]


@pytest.mark.parametrize(
    ("target", "words"),
    [
        (lambda x: x, "a leaf"),
        (lambda x: x[1:][:1], "view of a leaf"),
        (lambda x: view_under(refs.no_grad, x * 1), "no_grad"),
        (lambda x: view_under(refs.no_grad, x * 1)[:1], "no_grad"),
        (lambda x: view_under(refs.inference_mode, x * 1), "inference"),
        (lambda x: (x * 1).unbind()[0], "multiple views"),
        (lambda x: (x * 1).split(2)[0][:1], "multiple views"),
    ],
)
def test_a_write_that_autograd_cannot_follow_is_refused_only_in_grad_mode(target, words):
    tensor = target(leaf())
    before = tensor.tolist()
    with pytest.raises(RuntimeError, match=words):
        tensor.mul_(2)
    assert tensor.tolist() == before
    with refs.no_grad():
        tensor.mul_(2)
    np.testing.assert_array_equal(tensor.tolist(), np.multiply(before, 2))


def test_an_inference_tensor_can_be_neither_written_nor_saved_outside():
    with refs.inference_mode():
        x = refs.ones(3) * 2
        x.add_(1)
    assert x.is_inference() and x[1:]._base is None
    for use in (lambda: x.add_(1), lambda: x[0].zero_(), lambda: x * leaf(), x.requires_grad_):
        with pytest.raises(RuntimeError, match="inference"):
            use()
    assert (x + leaf()).tolist() == [4, 5, 6]


def test_out_is_refused_when_an_argument_requires_grad():
    for call in (
        lambda out: refs.exp(leaf(), out=out),
        lambda out: refs.cumsum(leaf(), 0, out=out),
    ):
        out = refs.zeros(3)
        with pytest.raises(RuntimeError, match="out="):
            call(out)
        assert out.tolist() == [0, 0, 0]


def test_a_write_through_a_view_rebases_its_base_and_its_siblings():
    w, base = leaf(2.0), refs.ones(3)
    first, second = base[:2], base[1:]
    first.mul_(w)
    assert base.requires_grad and second.grad_fn is not None
    (second.sum() + 10 * base.sum()).backward()
    assert w.grad.tolist() == [21]


def test_copying_in_a_tensor_that_requires_grad_joins_the_graph():
    source, target = leaf(), refs.zeros(3)
    (target.copy_(source) * 3).sum().backward()
    assert source.grad.tolist() == [3, 3, 3]


def test_everyday_in_place_code_is_accepted():
    x = leaf(-3.0, 2.0)
    y = x * 2
    y += x
    F.relu(y, inplace=True)
    y.clone().pow_(2).sum().backward()
    assert x.grad.tolist() == [0, 36]


@pytest.mark.parametrize(
    "change", [lambda y: y.add_(1), lambda y: y.detach()[0].zero_(), lambda y: y.data.neg_()]
)
def test_backward_names_the_op_whose_saved_tensor_was_changed(change):
    x = leaf()
    y = x.exp()
    change(y)
    with pytest.raises(RuntimeError, match=r"exp.*in-place.*version 1.*version 0"):
        (y + x).sum().backward()
    assert x.grad is None


def test_an_expanded_or_read_only_target_is_refused_but_may_be_filled():
    expanded = refs.zeros(1).expand(3)
    with pytest.raises(RuntimeError, match="expanded"):
        expanded.add_(refs.arange(3))
    assert expanded.fill_(2).tolist() == [2, 2, 2]
    with pytest.raises(RuntimeError, match="read-only"):
        refs.from_numpy(np.broadcast_to(np.ones(2), 2)).zero_()


@pytest.mark.parametrize("size", [5, 300_000])
def test_partly_overlapping_operands_are_read_before_the_write(size):
    x = refs.arange(size)
    x[1:] += x[:-1]
    np.testing.assert_array_equal(x.numpy()[1:], 2 * np.arange(1, size) - 1)


def test_an_update_through_data_keeps_the_leaf_and_its_views():
    x = leaf()
    tail = x.detach()[1:]
    x.data -= 1
    assert tail.tolist() == [1, 2]
    x.data = refs.full((3,), 5.0)
    (x * x).sum().backward()
    assert x.is_leaf and x.grad.tolist() == [10, 10, 10]


def test_one_of_several_views_follows_a_write_to_their_base():
    x = leaf()
    y = x * 1
    first = y.unbind()[0]
    y.mul_(5)
    first.backward()
    assert x.grad.tolist() == [5, 0, 0]


def test_a_view_made_under_no_grad_does_not_require_grad():
    assert not view_under(refs.no_grad, leaf()).requires_grad


def test_a_write_to_a_value_that_backward_does_not_read_is_harmless():
    x = leaf(0.0, 0.0)
    x.softmax(0).mul_(4)[0].backward()
    assert x.grad.tolist() == [1, -1]


def test_a_change_of_shape_is_a_write():
    x = refs.ones(2, 1)
    assert x[:].t_()._version == x._version == 1
    with refs.inference_mode():
        made = refs.ones(1)
    with pytest.raises(RuntimeError, match="inference"):
        made.unsqueeze_(0)


def test_resizing_stays_in_a_tensor_s_memory_unless_it_grows():
    base = refs.arange(6.0)
    refs.neg(refs.ones(2), out=base[1:])
    assert base[2:].resize_(1, 2).mul_(2).tolist() == [[-2, 6]]
    assert base[:2].resize_(3).add_(1).tolist() == [1, 0, 1]
    assert base.tolist() == [0, -1, -2, 6, 4, 5]


def test_out_may_resize_a_parameter_under_no_grad_but_resize_may_not():
    parameter = refs.empty(0, requires_grad=True)
    with refs.no_grad():
        refs.neg(refs.ones(2), out=parameter)
    assert (parameter.tolist(), parameter.requires_grad) == ([-1, -1], True)
    with pytest.raises(RuntimeError, match="requires_grad"):
        parameter.resize_(1)


@pytest.mark.parametrize(("shape", "wrap"), [((2, 3), False), ((8, 2), True), ((2, 2, 2), False)])
def test_filling_a_diagonal_cuts_its_gradient(shape, wrap):
    x, expected = refs.ones(shape, requires_grad=True), np.ones(shape)
    np.fill_diagonal(expected, 0, wrap)
    (x * 1).fill_diagonal_(7, wrap).sum().backward()
    np.testing.assert_array_equal(x.grad, expected)


def test_out_refuses_an_argument_that_requires_grad_even_for_a_result_with_no_derivative():
    with pytest.raises(RuntimeError, match="out="):
        refs.gt(refs.ones(1, requires_grad=True), 0, out=refs.empty(1, dtype=refs.bool))
