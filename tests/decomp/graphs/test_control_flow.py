"""`cond` and `while_loop` by every route. Expected values are worked out by hand or by NumPy."""

import doctest
import pickle

import numpy as np
import pytest
import sympy

import decomp
import refs
from prims.errors import TracingError
from refs.func import grad, jvp, vmap

n = sympy.Symbol("n")
POSITIVE, NEGATIVE = np.float32([1, 4, 9]), np.float32([-1, -2, 0.5])
SCALE = np.float32([1, 2, 3])


def branching(x):
    """One branch has no value, nor a derivative, where the other is taken."""
    return refs.cond(x.sum() > 0, lambda y: y.sqrt() * SCALE, lambda y: y * x, (x,))


def branched(x):
    return np.sqrt(x) * SCALE if x.sum() > 0 else x * x


def slope(x):
    return SCALE / 2 / np.sqrt(x) if x.sum() > 0 else 2 * x


def doubling(x):
    """Double `x` until it is large, counting in a Python number."""
    return refs.while_loop(lambda k, y: y.abs().sum() < 20, lambda k, y: (k + 1, y * 2), (0, x))


def doublings(x):
    return int(np.ceil(np.log2(20 / np.abs(x).sum())))


ROUTES = {
    "direct": lambda f, x: lambda x: f(refs.tensor(x)),
    "traced": decomp.trace,
    "lowered": lambda f, x: decomp.lower(decomp.trace(f, x), "minimal"),
    "narrowed": lambda f, x: decomp.lower(decomp.trace(f, x), index_dtype=refs.int32),
    "pickled": lambda f, x: pickle.loads(pickle.dumps(decomp.lower(decomp.trace(f, x)))),
    "traced twice": lambda f, x: decomp.trace(decomp.trace(f, x), x),
    "jitted": lambda f, x: decomp.jit(f),
}
routes = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)


def close(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-6)


@routes
def test_cond_takes_the_branch_that_the_data_picks(route):
    f = route(branching, POSITIVE)
    for x in POSITIVE, NEGATIVE:
        close(f(x), branched(x))


@routes
def test_a_loop_runs_as_long_as_the_data_asks(route):
    f = route(doubling, POSITIVE)
    for x in POSITIVE, NEGATIVE, POSITIVE * 2:
        count, y = f(x)
        assert (type(count), count) == (int, doublings(x))
        close(y, x * 2**count)


@routes
def test_cond_differentiates_only_the_branch_that_is_taken(route):
    first = route(grad(lambda x: branching(x).sum()), POSITIVE)
    forward = route(lambda x: jvp(branching, (x,), (refs.ones(3),))[1], POSITIVE)
    second = route(grad(lambda x: grad(lambda y: branching(y).sum())(x).sum()), POSITIVE)
    for x in POSITIVE, NEGATIVE:
        close(first(x), slope(x))
        close(forward(x), slope(x))
    close(second(POSITIVE), -SCALE / 4 / POSITIVE**1.5)
    close(second(NEGATIVE), 2)


@routes
def test_under_vmap_each_example_takes_its_own_way(route):
    batch = np.stack([POSITIVE, NEGATIVE])
    close(route(vmap(branching), batch)(batch), [*map(branched, batch)])
    slopes = [*map(slope, batch)]
    close(route(vmap(grad(lambda x: branching(x).sum())), batch)(batch), slopes)
    close(route(grad(lambda x: vmap(branching)(x).sum()), batch)(batch), slopes)

    def halving(x):
        return refs.while_loop(lambda y: y.abs().sum() > 1, lambda y: (y / 2,), (x,))[0]

    close(route(vmap(halving), batch)(batch), batch / [[16], [4]])
    close(route(vmap(vmap(halving)), batch)(batch), [[1, 1, 9 / 16], [-1, -1, 0.5]])
    tangent = route(vmap(lambda x: jvp(halving, (x,), (refs.ones(3),))[1]), batch)
    close(tangent(batch), np.ones((2, 3)) / [[16], [4]])


def test_a_graph_with_control_flow_is_transformed_like_its_function():
    graph, loop = (decomp.lower(decomp.trace(f, POSITIVE)) for f in (branching, doubling))
    batch = refs.tensor(np.stack([POSITIVE, NEGATIVE]))
    close(vmap(graph)(batch), [branched(POSITIVE), branched(NEGATIVE)])
    x = refs.tensor(NEGATIVE, requires_grad=True)
    (graph(x).sum() + loop(x)[1].sum()).backward()
    close(x.grad, slope(NEGATIVE) + 8)


def test_a_traced_loop_has_a_forward_derivative_and_says_that_it_has_no_backward():
    def f(x):
        return doubling(x)[1]

    graph = decomp.trace(lambda x: jvp(f, (x,), (x,))[1], POSITIVE)
    close(graph(NEGATIVE), NEGATIVE * 8)
    close(grad(lambda x: f(x).sum())(refs.tensor(NEGATIVE)), 8)
    with pytest.raises(TracingError, match="no backward pass through a loop that is traced"):
        decomp.trace(grad(lambda x: f(x).sum()), POSITIVE)


@routes
def test_what_the_other_branch_would_refuse_does_no_harm(route):
    def f(i):
        return refs.cond(i < 3, lambda: refs.tensor(SCALE).index_select(0, i), lambda: i * 1.0)

    f = route(f, np.array([0]))
    assert [f(np.array([i])).item() for i in (1, 7)] == [2, 7]
    with pytest.raises(IndexError):
        f(np.array([-5]))


def test_sizes_and_numbers_from_outside_reach_a_branch(tmp_path):
    def f(x):
        twice, largest = refs.cat([x, x]), x.max().item()
        size = x.shape[0]
        return refs.cond(size > 3, lambda: twice[twice > 1] / size, lambda: twice[1:] * largest) + 1

    graph = decomp.trace(f, decomp.TensorSpec((n,)))
    assert graph.guards == (n > 0,)  # Of max(), and not of the branch.
    decomp.lower(graph, "minimal").save(tmp_path / "f")
    for run in graph, decomp.load(tmp_path / "f"), decomp.trace(graph, decomp.TensorSpec((n,))):
        close(run(np.float32([1, 2, 0, 4])), [1.5, 2, 1.5, 2])
        close(run(np.float32([1, 2])), [5, 3, 5])


@routes
def test_control_flow_nests(route):
    def collatz(x):
        def step(k, steps):
            return refs.cond(k % 2 == 0, lambda: k // 2, lambda: 3 * k + 1), steps + x.sign()

        return refs.while_loop(lambda k, _: k != 1, step, (x, refs.tensor(0)))[1]

    assert route(collatz, np.array(6))(np.array(27)).item() == 111


@routes
def test_no_result_is_tied_to_an_operand(route):
    def f(x):
        stale = x[:2]
        x.mul_(2)
        refs.cond(x[0] > 0, lambda: stale, lambda: stale * 1).zero_()
        refs.while_loop(lambda y: y[0] > 99, lambda y: (y,), (x,))[0].zero_()
        return stale + 0

    close(route(f, POSITIVE)(POSITIVE.copy()), [2, 8])


def test_no_grad_in_a_branch_holds():
    def frozen(x):
        with refs.no_grad():
            y = x * 2
        return y * x

    graph = decomp.trace(lambda x: refs.cond(x[0] > 0, frozen, refs.neg, (x,)).sum(), POSITIVE)
    close(grad(graph)(refs.tensor(POSITIVE)), POSITIVE * 2)


def test_a_jitted_function_sees_a_flag_that_it_closes_over():
    flag = refs.tensor(True)
    f = decomp.jit(lambda x: refs.cond(flag, lambda: x + 1, lambda: x - 1))
    assert f(POSITIVE)[0] == 2
    flag.fill_(False)
    assert f(POSITIVE)[0] == 0


def test_a_node_holds_graphs_that_print_and_are_lowered_inside():
    low = decomp.lower(decomp.trace(branching, POSITIVE), "minimal")
    (node,) = (node for node in low.nodes if node.op == "cond")
    false = node.attributes["false"]
    assert [inner.op for inner in false.nodes] == ["prims.mul"]
    assert [x.shape for x in false.inputs] == [x.shape for x in node.operands[1:]]
    close(false(NEGATIVE, SCALE)[0], NEGATIVE**2)
    assert set(low.op_counts()) - decomp.TARGETS["minimal"] == {"cond"}
    assert low.op_counts()["prims.sqrt"] == 1
    assert "    def true_0(a0: f32[3], a1: f32[3]) -> (f32[3],):\n        t0" in str(low)
    assert "true=true_0, false=false_0" in str(low) and "prims.sqrt" in low.to_dot()
    close(low.run(POSITIVE, kernels={"prims.sqrt": np.negative}), -POSITIVE * SCALE)
    with pytest.raises(decomp.LoweringError) as error:
        decomp.lower(low, decomp.TARGETS["minimal"] - {"prims.sqrt"})
    assert set(error.value.missing) == {"prims.sqrt"}


def test_a_wrong_rule_or_kernel_is_found_inside_a_branch():
    graph = decomp.trace(branching, POSITIVE)
    low = decomp.lower(graph, table={"sqrt": lambda x: x**0.501})
    assert decomp.first_divergence(graph, NEGATIVE, lowered=low) is None
    assert decomp.first_divergence(graph, POSITIVE, lowered=low).op == "sqrt"
    found = decomp.first_divergence(decomp.lower(graph), POSITIVE, kernels={"prims.sqrt": np.cbrt})
    assert found.op == "prims.sqrt"


def test_the_oracle_follows_control_flow():
    def f(x):
        return refs.cond(x[0] > 0, lambda: doubling(x.cos() + 2)[1].cumsum(0), lambda: x * 3)

    def kernel(x):
        y = np.cos(x) + np.float32(2)
        return np.cumsum(y * 2 ** max(doublings(y), 0)) if x[0] > 0 else x * 3

    assert decomp.check(f, kernel, like=(POSITIVE,)).ok
    assert decomp.check(f, lambda x: kernel(x) * 1.001, like=(POSITIVE,)).status == "FAILED"
    exact = decomp.exact(decomp.define_op("tests.branching", replace=True)(branching), POSITIVE)
    close(exact, [1, 4, 9])


REFUSED = {
    "may not write": lambda x: refs.cond(x[0] > 0, lambda y: y.add_(1), refs.neg, (x,)),
    "may not write to a": lambda x: refs.while_loop(lambda y: y[0] < 2, lambda y: y.add_(1), (x,)),
    "must have one element": lambda x: refs.cond(x > 0, refs.abs, refs.neg, (x,)),
    "must be in a tuple": lambda x: refs.cond(True, refs.abs, refs.neg, x),
    r"returns float32 of shape \(2,\)": lambda x: refs.while_loop(
        lambda y: y[0] < 2, lambda y: (y[1:],), (x,)
    ),
    r"returns \(Tensor, Tensor\), where": lambda x: refs.while_loop(
        lambda y: y[0] < 2, lambda y: (y, y), (x,)
    ),
}


@pytest.mark.parametrize("message", REFUSED)
@pytest.mark.parametrize("route", ["direct", "traced"])
def test_what_cannot_work_says_so(message, route):
    with pytest.raises(RuntimeError, match=message):
        ROUTES[route](REFUSED[message], POSITIVE)(POSITIVE)


def test_branches_that_a_trace_or_vmap_needs_alike_must_be():
    with pytest.raises(RuntimeError, match=r"one branch returns .*float32.* the other .*int64"):
        decomp.trace(lambda x: refs.cond(x[0] > 0, refs.abs, refs.Tensor.long, (x,)), POSITIVE)
    with pytest.raises(RuntimeError, match="under vmap both branches run"):
        vmap(lambda x: refs.cond(x[0] > 0, lambda: x, lambda: x[1:]))(refs.ones(2, 3))

    def noisy(x):
        return refs.cond(x[0] > 0, lambda: x * refs.rand(3), lambda: x).sum()

    with pytest.raises(TracingError, match="draws random numbers"):
        decomp.trace(grad(noisy), POSITIVE)


@pytest.mark.parametrize("function", [refs.cond, refs.while_loop])
def test_the_example_in_the_docstring_holds(function):
    test = doctest.DocTestParser().get_doctest(function.__doc__, vars(refs), "example", None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed
