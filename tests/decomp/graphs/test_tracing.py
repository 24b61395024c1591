"""Tracing functions, and calling their graphs."""

import tracemalloc

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal

import decomp
import refs
from decomp import TensorSpec
from decomp.graphs.tracing import capture, origin
from prims.symbolic import Symbolic, expect

X = np.arange(6, dtype=np.float32).reshape(2, 3)
N, M = sympy.symbols("n m")


@pytest.fixture(params=["traced", "prims", "minimal"])
def graph_of(request):
    def graph_of(function, *args, **kwargs):
        graph = decomp.trace(function, *args, **kwargs)
        return graph if request.param == "traced" else decomp.lower(graph, request.param)

    return graph_of


def test_nested_arguments_and_results_keep_their_structure(graph_of):
    def f(pair, *, weights, scale=1):
        return {"z": [pair[0] * weights["b"] * scale, None], "a": (pair[1] + weights["a"], 3)}

    graph = graph_of(f, (X, X), weights={"b": X, "a": X}, scale=2)
    result = graph((refs.tensor(X), X + 1), weights={"a": X + 2, "b": X + 3})
    assert list(result) == ["z", "a"] and result["z"][1] is None and result["a"][1] == 3
    assert_array_equal(result["z"][0], X * (X + 3) * 2)
    assert_array_equal(result["a"][0], 2 * X + 3)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((X.T, 2.0), r"x of shape \(2, 3\), but got \(3, 2\)"),
        ((X[0], 2.0), "shape"),
        ((X.astype(np.float64), 2.0), "dtype float32, but got float64"),
        ((X, 3.0), "k = 2.0, but got 3.0"),
        ((X, 2), "k = 2.0, but got 2"),
        (([X], 2.0), "argument x"),
        ((), "lacks its argument x"),
        ((X, 2.0, X), r"takes \(x, k\)"),
    ],
)
def test_a_call_unlike_the_traced_one_is_refused(args, message):
    with pytest.raises(RuntimeError, match=message):
        decomp.trace(lambda x, k: x * k, X, 2.0)(*args)


def test_writes_through_views_become_functional_and_still_reach_the_argument(graph_of):
    def f(x):
        row = x[0]
        x.t()[1].mul_(10)
        return row + 1, x

    x = refs.tensor(X)
    row, same = graph_of(f, x)(x)
    assert same is x and x._version == 1
    assert_array_equal(x, [[0, 10, 2], [3, 40, 5]])
    assert_array_equal(row, [1, 11, 3])


def test_swapped_arguments_get_each_others_old_values(graph_of):
    def swap(a, b):
        old = a.clone()
        a.copy_(b)
        b.copy_(old)

    a, b = X.copy(), -X
    graph_of(swap, a, b)(a, b)
    assert_array_equal([a, b], [-X, X])


def test_a_refused_write_leaves_every_argument_as_it_was():
    graph = decomp.trace(lambda a, b: (a.add_(1), b.add_(1)), X, X)
    a, b = X.copy(), X.copy()
    b.flags.writeable = False
    with pytest.raises(RuntimeError, match="read-only"):
        graph(a, b)
    with pytest.raises(RuntimeError, match="shares memory"):
        graph(a, a[::-1])
    assert_array_equal(a, X)


def test_results_share_no_memory_with_each_other_an_argument_or_a_constant(graph_of):
    graph = graph_of(lambda x: (x + 1, x + 1, x.clone(), refs.ones(2, 3), x.t()), X)
    x = X.copy()
    for result in (results := graph(x)):
        result.add_(1)
    assert_array_equal(results[:4], [X + 2, X + 2, X + 1, X * 0 + 2])
    assert_array_equal(x, X)
    assert_array_equal(graph(x)[3], X * 0 + 1)


def test_a_captured_array_is_taken_as_it_was(graph_of):
    weight = X.copy()
    graph = graph_of(lambda x: x * weight, X)
    weight += 1
    assert_array_equal(graph(X), X * X)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, "control flow"),
        (lambda x: x.unsqueeze_(0), "shape of its argument"),
        (lambda x: {x + 1}, "returned a set"),
        (lambda x: refs.from_numpy(X).add_(x), "from outside"),
    ],
)
def test_what_a_graph_cannot_hold_is_refused(function, message):
    with pytest.raises(RuntimeError, match=message):
        decomp.trace(function, X)


def test_a_graph_runs_under_grad_vmap_and_trace(graph_of):
    graph, x = graph_of(lambda x: (x.tanh() * x).sum(), X), refs.tensor(X)
    assert_allclose(refs.func.grad(graph)(x), np.tanh(X) + X / np.cosh(X) ** 2, 1e-5)
    total = (np.tanh(X) * X).sum()
    assert_allclose(refs.vmap(graph)(refs.stack([x, -x, 0 * x])), [total, total, 0], 1e-6)
    assert_allclose(decomp.trace(lambda y: graph(y / 2), X)(2 * X), total, 1e-6)


def test_a_traced_gradient_lowers_like_any_graph(graph_of):
    graph = graph_of(refs.func.grad(lambda x: (x.sin() * x).sum()), X)
    assert_allclose(graph(X), np.sin(X) + X * np.cos(X), 1e-5)

    def by_backward(x):
        (x.requires_grad_() ** 2).sum().backward()
        return x.grad

    assert_allclose(graph_of(by_backward, X)(X), 2 * X)


def test_what_was_detached_or_made_under_no_grad_stays_constant(graph_of):
    def f(x):
        with refs.no_grad():
            doubled = x * 2
        return (x * doubled + x.detach() * x).sum()

    assert_array_equal(refs.func.grad(graph_of(f, X))(refs.tensor(X)), 3 * X)


def test_a_step_under_no_grad_updates_a_leaf(graph_of):
    def step(weight, gradient):
        with refs.no_grad():
            weight -= 0.5 * gradient

    weight = refs.tensor(X, requires_grad=True)
    graph_of(step, X, X)(weight, X)
    assert weight.is_leaf
    assert_array_equal(weight.detach(), X / 2)


def test_a_write_that_needs_grad_joins_the_history(graph_of):
    x = refs.tensor(X, requires_grad=True)
    y = x + 1
    graph_of(lambda a, b: a.mul_(b), X, X)(y, x)
    y.sum().backward()
    assert_array_equal(x.grad, 2 * X + 1)


def test_a_derivative_that_the_graph_lost_is_refused():
    class Straight(refs.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.round())
        backward = staticmethod(lambda ctx, grad: grad)

    def clipped(x):
        with refs.no_grad():
            x.clamp_(0, 1)
        return x * 2

    for function, message in ((Straight.apply, "Straight"), (clipped, "no_grad")):
        with pytest.raises(RuntimeError, match=f"cannot be differentiated.*{message}"):
            decomp.trace(function, X)(refs.tensor(X, requires_grad=True))
    assert_array_equal(decomp.trace(refs.func.grad(lambda x: Straight.apply(x).sum()), X)(X), 1)


def test_one_symbolic_graph_runs_at_any_size(graph_of):
    def f(x, y):
        joined = refs.cat([x, y]).cumsum(0).flip(0)
        return joined.mean(0) + refs.arange(x.shape[0]).sum(), joined.shape[0]

    graph = graph_of(f, TensorSpec((N, 3), refs.float32), TensorSpec((M, 3), refs.float32))
    for n, m in ((1, 1), (2, 5), (4000, 3)):
        x, y = np.ones((n, 3), np.float32), np.ones((m, 3), np.float32)
        mean, length = graph(x, y)
        assert length == n + m
        assert_allclose(mean, (n + m + 1) / 2 + n * (n - 1) / 2, 1e-6)


def test_a_size_may_be_an_expression(graph_of):
    graph = graph_of(lambda x: x[1:].reshape(-1, 2).sum(1), TensorSpec((2 * N + 1,), refs.int64))
    assert_array_equal(graph(np.arange(5)), [3, 7])
    with pytest.raises(RuntimeError, match=r"shape \(2\*n \+ 1,\)"):
        graph(np.arange(4))
    with pytest.raises(RuntimeError, match="could not tell m, n"):
        decomp.trace(refs.neg, TensorSpec((N * M,)))


def test_a_call_that_breaks_a_guard_is_told_which(graph_of):
    graph = graph_of(lambda x, y: x + y if x.shape[0] > 4 else x, *[TensorSpec((N,))] * 2)
    ones = np.ones(8, np.float32)
    assert_array_equal(graph(ones, ones), 2)
    with pytest.raises(RuntimeError, match=r"guard n > 4.*n = 3"):
        graph(ones[:3], ones[:3])
    with pytest.raises(RuntimeError, match=r"y of shape \(n,\), n = 8, but got \(5,\)"):
        graph(ones, ones[:5])


def test_sizes_and_numbers_that_depend_on_data_are_found_on_each_call(graph_of):
    def f(x):
        large, odd = x[x > 2], x[x % 2 == 1]
        return refs.cat([large, odd]) * x.max().item(), refs.ones(large.shape[0] * 2)

    graph = graph_of(f, X)
    for x in (X, X + 2, X * 0):
        joined, ones = graph(x)
        assert_array_equal(joined, np.concatenate([x[x > 2], x[x % 2 == 1]]) * x.max())
        assert ones.shape == (2 * (x > 2).sum(),)


def test_capture_keeps_state_weights_ranges_numbers_and_modules():
    weight, count = np.ones((100, 100), np.float32), np.zeros((), np.int64)
    weight.flags.writeable = False
    n, scale = Symbolic.size("n", 3), Symbolic(sympy.Symbol("scale"), float, None)

    def model(given):
        expect(n <= 4)
        given["count"].add_(1)
        with origin("encoder.dense"):
            return refs.nn.functional.linear(given["x"], weight) * given["scale"]

    arguments = {"x": TensorSpec((n, 100)), "scale": scale}
    low = decomp.lower(decomp.Graph(*capture(model, arguments, "model", {"count": count})))
    assert_array_equal(low(scale=0.5, x=weight[:2]), np.full((2, 100), 50))
    assert_array_equal(low(weight[:4], 2.0), np.full((4, 100), 200))
    with pytest.raises(RuntimeError, match="n <= 4"):
        low(weight[:5], 1.0)
    assert count == 2
    product = next(node for node in low.flat.nodes if node.op.name == "prims.matmul")
    assert product.origin[:2] == ("encoder.dense", "nn.functional.linear")
    assert any(np.shares_memory(x, weight) for x in low.constants.values())


def test_fused_runs_give_the_bits_of_node_by_node_ones():
    def f(x, bias):
        y = (x + bias).sigmoid()
        return y, refs.where(y > 0.5, y.log(), (x * 3).half().float()).t() * 2

    x = np.random.default_rng(0).normal(size=(300, 500)).astype(np.float32)
    low = decomp.lower(decomp.trace(f, x, x[0]), "minimal")
    for fused, plain in zip(low(x, x[0]), low.flat.evaluate(x, x[0]), strict=True):
        assert_array_equal(fused, plain)


def test_a_run_frees_each_value_after_its_last_use():
    def f(x):
        for _ in range(600):
            x = x.flip(0)
        return x

    x = np.ones(2**15, np.float32)
    low = decomp.lower(decomp.trace(f, x))
    low(x)
    tracemalloc.start()
    low(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * x.nbytes


def test_clamped_slices_and_flags_in_arithmetic_run_at_any_size(graph_of):
    graph = graph_of(lambda x: (x[2:1], x[1:3], x.shape[0] - True), TensorSpec((N,), refs.int64))
    for x in map(np.arange, (1, 2, 5)):
        empty, middle, last = graph(x)
        assert (empty.tolist(), middle.tolist(), last) == ([], x[1:3].tolist(), len(x) - 1)
    assert graph_of(refs.equal, TensorSpec((N, M)), TensorSpec((M, N)))(X, X.T) is False


def test_the_strides_of_an_example_decide_whether_a_write_reaches_it():
    for x, expected in ((refs.ones(2, 2), 8), (refs.ones(2, 2).t(), 4)):
        decomp.trace(lambda x: x.contiguous().mul_(2), x)(x)
        assert x.sum().item() == expected
