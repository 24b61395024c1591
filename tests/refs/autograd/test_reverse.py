import math
import threading
import weakref

import numpy as np
import pytest

import refs
from refs.autograd import grad, gradcheck
from refs.nn import functional as F


def leaf(value, dtype=refs.float64):
    return refs.tensor(value, dtype=dtype, requires_grad=True)


def test_gradients_accumulate_and_never_share_memory():
    a, b, seed = leaf([1.0]), leaf([1.0]), refs.ones(1, dtype=refs.float64)
    (a + b).backward(seed)
    (a * 2).backward(seed)
    assert [x.item() for x in (a.grad, b.grad, seed)] == [3, 1, 1]


def test_broadcasting_and_promotion_are_undone():
    x = leaf([[1.0], [1.0]], refs.float16)
    (x * refs.arange(3, dtype=refs.float64)).sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == (refs.float16, [[3], [3]])


def test_only_leaves_and_retained_tensors_get_a_grad():
    x = leaf(2.0)
    kept, dropped = x * 3, x * 4
    kept.retain_grad()
    (kept * dropped).backward()
    assert x.is_leaf and x.grad_fn is None and kept.grad_fn.name() == "mul"
    assert (x.grad.item(), kept.grad.item(), dropped.grad) == (48, 8, None)


def test_inputs_limits_which_grads_are_filled():
    a, b = leaf(2.0), leaf(3.0)
    (a * b).backward(inputs=[a])
    assert (a.grad.item(), b.grad) == (3, None)


def test_create_graph_gives_higher_derivatives():
    x = leaf(0.5)
    y = (2 * x).exp()
    for order in (1, 2, 3):
        (y,) = grad(y, x, create_graph=True)
        assert y.item() == pytest.approx(2**order * math.e)
    assert x.grad is None


def test_a_second_pass_needs_retain_graph():
    x = leaf(3.0)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()
    assert x.grad.item() == 12


def test_backward_frees_what_was_saved():
    hidden = leaf([1.0, 2.0]) * 2
    memory, loss = weakref.ref(hidden.detach().numpy().base), hidden.sin().sum()
    del hidden
    assert memory() is not None
    loss.backward()
    assert memory() is None


def test_an_unused_input_is_an_error_none_or_zero():
    x, unused = leaf(1.0), leaf([1.0])
    with pytest.raises(RuntimeError, match="allow_unused"):
        grad(x + 1, [x, unused])
    assert grad(x + 1, [x, unused], allow_unused=True)[1] is None
    assert grad(x + 1, [x, unused], materialize_grads=True)[1].tolist() == [0]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: refs.ones(1).backward(), "does not require grad"),
        (lambda: leaf([1.0, 2.0]).backward(), "scalar"),
        (lambda: leaf(1j, refs.complex64).backward(), "real scalar"),
        (lambda: leaf([1.0, 2.0]).backward(refs.ones(3)), "does not match"),
        (lambda: refs.tensor([1], requires_grad=True), "floating point"),
        (lambda: (leaf(1.0) * 2).requires_grad_(False), "only a leaf"),
        (lambda: leaf(1.0).numpy(), "detach"),
    ],
)
def test_misuse_is_named(call, words):
    with pytest.raises(RuntimeError, match=words):
        call()


def test_complex_gradients_are_conjugated():
    z = leaf(3 + 4j, refs.complex128)
    (z * (1 + 2j)).real.backward()
    assert z.grad.item() == 1 - 2j


@pytest.mark.parametrize("activation", [F.elu, F.celu, F.softplus])
def test_an_unused_branch_makes_no_nan(activation):
    x = leaf([-1000.0, 1000.0], refs.float32)
    activation(x).sum().backward()
    assert x.grad.tolist() == [0, 1]


def test_softplus_has_its_true_derivatives_at_zero():
    x = leaf(0.0)
    (first,) = grad(F.softplus(x), x, create_graph=True)
    assert (first.item(), grad(first, x)[0].item()) == (0.5, 0.25)


def test_a_chain_of_100_000_ops_needs_no_recursion():
    y = x = leaf(1.0)
    for _ in range(100_000):
        y = y + x
    y.backward()
    del y
    assert x.grad.item() == 100_001


def test_modes_nest_decorate_and_end_on_an_error():
    @refs.no_grad()
    def recorded(depth):
        return recorded(depth - 1) if depth else (leaf(1.0) * 2).requires_grad

    @refs.no_grad
    def generator():
        yield refs.is_grad_enabled()

    assert not recorded(2) and list(generator()) == [False]
    with pytest.raises(KeyboardInterrupt), refs.set_grad_enabled(False):
        with refs.enable_grad():
            assert refs.is_grad_enabled()
        assert not refs.is_grad_enabled()
        raise KeyboardInterrupt
    assert refs.is_grad_enabled()


def test_grad_mode_in_one_thread_leaves_another_alone():
    def switch_off():
        refs.set_grad_enabled(False)
        seen.append(refs.is_grad_enabled())

    seen = []
    thread = threading.Thread(target=switch_off)
    thread.start()
    thread.join()
    assert seen == [False] and refs.is_grad_enabled()


def test_gradcheck_accepts_true_derivatives_and_finds_a_false_one():
    x, z = leaf([0.3, -1.2]), leaf([1 + 2j], refs.complex128)
    assert gradcheck(lambda x, z: (x.sin() * z, x.sum()), (x, z), check_forward_ad=True)
    assert not gradcheck(lambda x: x * x.detach(), x, raise_exception=False)
    with pytest.raises(RuntimeError, match="forward mode"):
        gradcheck(lambda x: x * x.detach(), x, check_forward_ad=True, check_backward_ad=False)
    np.testing.assert_array_equal(x.tolist(), [0.3, -1.2])


def test_cached_plans_keep_gradients_of_every_order_and_every_refusal():
    for _ in range(6):
        x, w = leaf([1.0, 2.0]), refs.tensor([3.0, 4.0], dtype=refs.float64)
        (first,) = grad(refs.prod(x) + refs.dot(x, w), x, create_graph=True)
        assert (first.tolist(), grad(first[0], x)[0].tolist()) == ([5, 5], [0, 1])
        y = refs.dot(x, w)
        w.add_(1)
        with pytest.raises(RuntimeError, match=r"dot.*in-place"):
            y.backward()
        scores = x * 0
        chances = refs.softmax(scores, 0)
        scores.add_(1)
        assert grad(chances[0], x)[0].tolist() == [0, 0]
        F.nll_loss(x, refs.tensor(0), weight=w)
        with pytest.raises(RuntimeError, match="not differentiable"):
            F.nll_loss(x, refs.tensor(0), weight=w.requires_grad_())


def test_a_view_retains_the_gradient_of_what_it_holds_after_a_write():
    base = leaf([1.0, 2.0]) * 1
    written, sibling = base[1:], base[1:]
    written.retain_grad()
    sibling.retain_grad()
    written.mul_(3)
    (written * written + sibling).sum().backward()
    assert (written.grad.tolist(), sibling.grad.tolist()) == ([12], [1])
    assert (written.retains_grad, base.retains_grad) == (True, False)


def test_hooks_replace_a_gradient_in_turn_until_they_are_removed():
    x, other = leaf([1.0]), leaf([1.0])
    x.register_hook(lambda g: g.add_(1).sum().item() and None)
    with x.register_hook(lambda g: g * 10):
        assert [g.item() for g in grad(x + other, [x, other])] == [20, 1]
    (x + other).backward()
    assert (x.grad.item(), other.grad.item()) == (2, 1)
    x.register_hook(lambda g: g.sum())
    with pytest.raises(RuntimeError, match="hook"):
        x.backward()


def test_a_leaf_that_was_frozen_for_a_while_still_gets_earlier_gradients():
    x = leaf(1.0)
    before = x * 2
    frozen = x.requires_grad_(False) * 10
    (before + frozen + x.requires_grad_() * 3).backward()
    assert x.grad.item() == 5
    del x.grad
    assert x.grad is None


def test_assigning_data_converts_a_leaf_and_frees_its_old_memory():
    array = np.ones(2)
    x, old = refs.from_numpy(array).requires_grad_(), weakref.ref(array)
    del array
    x.data = refs.arange(4.0)[1:]
    assert (old(), x.storage_offset()) == (None, 1)
    (x * x).sum().backward()
    assert (x.grad.tolist(), x.grad.dtype) == ([2, 4, 6], refs.float32)


def test_batched_gradients_give_a_jacobian():
    x = leaf([1.0, 2.0])
    (jacobian,) = grad(x * x[0], x, refs.eye(2), is_grads_batched=True)
    assert jacobian.tolist() == [[2, 0], [2, 1]]
