import numpy as np
import pytest

import refs
from refs import vmap


@pytest.mark.parametrize("chunk_size", [None, 2])
def test_dims_may_be_nested_as_the_containers_are(chunk_size):
    a, b = np.arange(6.0).reshape(2, 3), np.array([10.0, 20.0])
    mapped = vmap(
        lambda d, k: {"sum": d["a"] + k * d["b"], "b": d["b"], "same": d["b"]},
        in_dims=({"a": -1, "b": None}, None),
        out_dims={"sum": 1, "b": 0, "same": None},
        chunk_size=chunk_size,
    )
    found = mapped({"a": a, "b": b}, 2)
    np.testing.assert_array_equal(found["sum"], a + 2 * b[:, None])
    assert (found["b"].tolist(), found["same"].tolist()) == ([[10, 20]] * 3, [10, 20])


def test_the_function_runs_once():
    calls = []
    outer = vmap(vmap(lambda a, b: calls.append(a.shape) or a * b, (None, 0)), (0, None))
    assert outer(np.array([1, 2]), np.array([3, 4, 5])).tolist() == [[3, 4, 5], [6, 8, 10]]
    assert calls == [()]


def test_a_batched_scalar_still_promotes_as_0_d():
    assert vmap(lambda s: s * refs.ones(2, dtype=refs.half))(np.ones(3)).dtype == refs.half


def test_gradients_flow_into_and_out_of_vmap():
    w, xs = refs.tensor([1.0, 2.0], requires_grad=True), refs.tensor([[1.0, 0.0], [3.0, 4.0]])
    each = vmap(refs.func.grad(lambda w, x: (w @ x) ** 2), (None, 0))(w, xs)
    assert each.tolist() == [[2, 0], [66, 88]]
    vmap(lambda x: (w @ x) ** 2)(xs).sum().backward()
    assert w.grad.tolist() == [68, 88]


def test_backward_inside_vmap_acts_as_in_a_loop():
    shared = refs.tensor(2.0, requires_grad=True)

    def own_gradient(x):
        x = x.clone().requires_grad_()
        (x * x * shared).backward()
        return x.grad

    assert vmap(own_gradient)(refs.tensor([1.0, 3.0])).tolist() == [4, 12]
    assert shared.grad.item() == 10
    with pytest.raises(RuntimeError, match=r"func\.grad"):
        vmap(lambda x: refs.autograd.grad(x * shared, shared))(refs.ones(2))


def test_a_write_to_a_batched_input_reaches_the_argument_and_its_history():
    w = refs.tensor(2.0, requires_grad=True)
    x = refs.ones(2, 3)
    vmap(lambda column: column[1:].mul_(w), in_dims=1)(x)
    x.sum().backward()
    assert (x.tolist(), w.grad.item()) == ([[1] * 3, [2] * 3], 3)


def test_a_batched_value_cannot_be_written_into_an_unbatched_tensor():
    total = refs.zeros(2)
    for write in (total.add_, lambda x: total.__setitem__(0, x)):
        with pytest.raises(RuntimeError, match="not batched"):
            vmap(write)(refs.ones(3))
    assert total.tolist() == [0, 0]


def test_writing_to_aliased_arguments_is_right_or_refused():
    x = refs.tensor([[1.0, 2.0], [3.0, 4.0]])
    assert vmap(lambda a, b: a.add_(1) * b)(x, x).tolist() == [[4, 9], [16, 25]]
    for dims, other in (((0, 1), x), ((0, None), x[0])):
        with pytest.raises(RuntimeError, match="aliases"):
            vmap(refs.Tensor.add_, dims)(x, other)
    vmap(refs.Tensor.add_)(x[:, 0], x[:, 1])
    assert x.tolist() == [[5, 3], [9, 5]]


def test_the_same_draw_is_shared_across_chunks():
    drawn = vmap(lambda _: refs.rand(4).add_(1), randomness="same", chunk_size=2)(refs.ones(5))
    assert (drawn == drawn[0]).all()


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda x: x.nonzero(), "nonzero.*dynamic shape"),
        (lambda x: refs.where(x > 0), "dynamic shape"),
        (lambda x: x.unique(), "unique.*dynamic shape"),
        (lambda x: x.unique(dim=0), "unique.*dynamic shape"),
        (lambda x: x.unique_consecutive(), "unique_consecutive.*dynamic shape"),
        (lambda x: x.unique_consecutive(dim=0), "unique_consecutive.*dynamic shape"),
        (lambda x: x.masked_select(x > 0), "masked_select.*dynamic shape"),
        (lambda x: x[x > 0], "dynamic shape"),
        (lambda x: x.long().bincount(), "bincount.*dynamic shape"),
        *((read, r"\.item\(\)") for read in (refs.Tensor.item, float, int)),
        *((read, r"\.item\(\)") for read in (refs.Tensor.tolist, refs.Tensor.numpy)),
        (bool, "control flow"),
        (refs.is_nonzero, "control flow"),
        (lambda x: refs.allclose(x, x), "allclose"),
        (lambda x: refs.equal(x, x), "equal"),
    ],
)
def test_what_depends_on_one_example_s_data_needs_an_unbatched_operand(use, words):
    with pytest.raises(RuntimeError, match=words):
        vmap(use)(refs.ones(2, 1))
    assert vmap(lambda x: (use(refs.ones(1)), x)[1])(refs.ones(2)).tolist() == [1, 1]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: vmap(refs.add)(x, x[:1]),
        lambda x: vmap(refs.add)(x, 1),
        lambda x: vmap(refs.add, (0,))(x, x),
        lambda x: vmap(refs.neg, 1)(x),
        lambda x: vmap(refs.neg, None)(x),
        lambda x: vmap(refs.neg, 0, None)(x),
        lambda x: vmap(lambda _: 1)(x),
        lambda x: vmap(refs.neg, chunk_size=0),
    ],
)
def test_a_call_that_cannot_be_mapped_is_a_value_error(call):
    with pytest.raises(ValueError, match="vmap"):
        call(refs.ones(2))


def test_a_tensor_that_escapes_is_an_error():
    escaped = []
    vmap(lambda x: escaped.append(x + 1) or x)(refs.ones(2))
    with pytest.raises(RuntimeError, match="escaped"):
        escaped[0] + 1


def test_cached_plans_serve_each_batch_size_and_choice_of_batched_operands():
    random = np.random.default_rng(0)
    for size in (2, 2, 2, 2, 3, 2):
        a, b = random.normal(size=(2, size, 4))
        slope = refs.func.grad(lambda a, b: refs.dot(a, b) ** 2)
        np.testing.assert_allclose(vmap(slope)(a, b), 2 * (a * b).sum(1, keepdims=True) * b)
        np.testing.assert_allclose(vmap(slope, (0, None))(a, b[0]), np.outer(2 * a @ b[0], b[0]))
        np.testing.assert_allclose(refs.func.hessian(lambda a: a.dot(a))(a[0]), 2 * np.eye(4))


def test_a_new_tensor_is_batched_like_its_model_on_cached_calls_too():
    mapped = vmap(lambda x: x.new_ones(1).add_(x))
    assert [mapped(refs.arange(2.0)).tolist() for _ in range(5)] == [[[1], [2]]] * 5


def test_a_batched_parameter_is_checked_for_each_example():
    mapped = vmap(refs.celu)
    assert mapped(refs.ones(2), refs.tensor([1.0, 2.0])).tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="alpha cannot be 0"):
        mapped(refs.ones(2), refs.tensor([1.0, 0.0]))


def test_a_new_result_has_no_gaps_wherever_the_batch_lay():
    def f(x):
        y = x * 2
        y.contiguous().add_(1)
        y.flatten().add_(1)
        return y

    assert refs.vmap(f, 2)(refs.ones(3, 3, 2)).unique().tolist() == [4]
