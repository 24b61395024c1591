"""What a trace assumed is a guard: what is compiled does as a direct call does, or refuses."""

import os
import subprocess
import sys

import numpy as np
import pytest
import sympy
from numpy.testing import assert_array_equal

import decomp
import prims
import refs
from prims.errors import TracingError
from refs.autograd.forward_ad import dual_level, make_dual, unpack_dual

N, M = sympy.symbols("n m")


def lowered(f, *args):
    return decomp.lower(decomp.trace(f, *args))


def jitted(f, *args):
    return decomp.jit(f)


GRAPHS = pytest.mark.parametrize("route", [decomp.trace, lowered])
ROUTES = pytest.mark.parametrize("route", [decomp.trace, lowered, jitted])


def rows():
    return refs.arange(6.0).view(2, 3)


def columns():
    return rows().t().contiguous().t()


def assert_does_the_same(compiled, f, make):
    ours, theirs = make(), make()
    assert_array_equal(compiled(ours), f(theirs))
    assert_array_equal(ours, theirs)


def through(alias):
    return lambda x: (alias(x).add_(1), x * 1)[1]


def seen_by(alias):
    def f(x):
        y = alias(x)
        x.add_(1)
        return y * 1

    return f


def on_a_temporary(alias):
    return lambda x: through(alias)(x * 2)


def once_overwritten(alias):
    return lambda x: through(alias)(x.copy_(refs.ones(2, 3)))


@pytest.fixture(scope="module")
def flat():
    return decomp.define_op("guards.flat", replace=True)(lambda x: x.reshape(-1))


ALIASES = {
    "reshape": lambda x: x.reshape(-1),
    "flatten": lambda x: x.flatten()[1:],
    "ravel": refs.ravel,
    "contiguous": lambda x: x.contiguous(),
    "reshape_as": lambda x: x.reshape_as(x.t()),
    "prim": lambda x: prims.reshape(x, (6,)),
    "defined": None,
}


@GRAPHS
@pytest.mark.parametrize("use", [through, seen_by, on_a_temporary, once_overwritten])
@pytest.mark.parametrize("alias", ALIASES)
def test_a_write_beside_a_view_or_copy_guards_the_strides(route, use, alias, flat):
    f = use(flat if alias == "defined" else ALIASES[alias])
    for traced, other in ((rows, columns), (columns, rows)):
        graph = route(f, traced())
        assert_does_the_same(graph, f, traced)
        with pytest.raises(TracingError, match="depends on the strides of"):
            graph(other())


@GRAPHS
@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.reshape(-1) * 2,
        lambda x: (x * 2).reshape(-1).add_(1).mul_(3),
        lambda x: (x * 2).contiguous().relu_()[0].add_(1),
        lambda x: x.add_(1).flatten().sum(),
        lambda x: x.__setitem__(0, 2) or x * 1,
        lambda x: x.t()[1:].float().add_(1),
    ],
)
def test_other_strides_are_taken_where_no_one_could_tell(route, f):
    assert_does_the_same(route(f, rows()), f, columns)


@GRAPHS
@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * x.stride(0),
        lambda x: x * (x + 1).is_contiguous(),
        lambda x: x.as_strided((2,), (1,)) * 1,
        decomp.define_op("guards.strided", replace=True)(lambda x: x * x.stride(0)),
    ],
)
def test_strides_that_the_function_reads_are_guarded(route, f):
    assert_does_the_same(graph := route(f, columns()), f, columns)
    with pytest.raises(TracingError, match="depends on the strides"):
        graph(rows())
    with pytest.raises(TracingError, match="depends on the strides"):
        route(graph, columns())(rows())


@pytest.mark.parametrize(
    "f", [through(lambda x: x.t().reshape(-1)), lambda x: x * x.t().is_contiguous()]
)
def test_a_size_of_one_that_makes_a_copy_a_view_is_guarded(f):
    graph = lowered(f, decomp.TensorSpec((N, 3)))
    assert_does_the_same(graph, f, rows)
    with pytest.raises(TracingError, match="guard n > 1"):
        graph(refs.zeros(1, 3))


@pytest.mark.parametrize("use", [through, seen_by])
@pytest.mark.parametrize(
    "alias",
    [
        refs.vmap(lambda row: row[1:]),
        lambda x: refs.func.jvp(refs.t, (x,), (x * 0,))[0],
        lambda x: refs.func.vjp(refs.t, x)[0],
    ],
)
def test_a_write_beside_a_view_that_a_transform_returned_is_not_traced(use, alias):
    with pytest.raises(TracingError, match="Return a clone"):
        decomp.trace(use(alias), rows())
    assert_does_the_same(decomp.jit(use(alias)), use(alias), rows)


@GRAPHS
def test_a_graph_of_view_takes_strides_that_view_refuses(route):
    assert route(lambda x: x.view(-1), rows())(columns()).tolist() == [0, 1, 2, 3, 4, 5]


def test_a_view_stays_one_at_every_size():
    graph = lowered(f := through(refs.ravel), decomp.TensorSpec((N, M)))
    for shape in ((0, 2), (1, 3), (3, 1), (2, 2)):
        assert_does_the_same(graph, f, lambda shape=shape: refs.zeros(shape))


@pytest.mark.parametrize(
    "f", [lambda x: x.as_strided((2,), (1,), 0) + 0, lambda x: x + x.storage_offset()]
)
def test_the_storage_offset_is_guarded(f):
    fast, graph = decomp.jit(f), decomp.trace(f, refs.zeros(4))
    for start in (0, 2, 0):
        assert_does_the_same(fast, f, lambda start=start: refs.arange(6.0)[start : start + 4])
    with pytest.raises(TracingError, match="storage offset"):
        graph(refs.arange(6.0)[2:])


@ROUTES
def test_an_array_that_is_refilled_is_read_at_each_use(route):
    scale = np.zeros(3, np.float32)

    def f(x):
        terms = []
        for value in (1, 2, 3):
            scale[:] = value
            terms.append(x * scale)
        return sum(terms)

    compiled = route(f, refs.ones(3))
    assert [compiled(refs.ones(3)).tolist() for _ in range(2)] == [[6] * 3] * 2


def test_a_read_only_view_changes_with_its_owner():
    owner = np.ones(3, np.float32)
    view = np.broadcast_to(owner, (2, 3))

    def f(x):
        return x + view

    graph, fast = decomp.trace(f, x := refs.zeros(2, 3)), decomp.jit(f)
    fast(x)
    owner += 1
    assert (graph(x).sum().item(), fast(x).sum().item()) == (6, 12)


def test_jit_reads_what_a_defined_op_closes_over_on_each_call():
    weight = refs.ones(2)
    fast = decomp.jit(decomp.define_op("guards.scale", replace=True)(lambda x: x * weight))
    assert fast(refs.ones(2)).tolist() == [1, 1]
    weight += 1
    assert fast(refs.ones(2)).tolist() == [2, 2]


def test_jit_sees_two_arrays_on_one_buffer():
    memory = bytearray(8)
    x, y = (np.frombuffer(memory, np.float32) for _ in range(2))
    assert decomp.jit(lambda x, y: x.add_(1) + y)(x, y).tolist() == [2, 2]


def test_jit_sees_a_closed_over_tensor_gain_a_history_or_a_tangent():
    cache, leaf, x = refs.ones(2), refs.full((2,), 3.0, requires_grad=True), refs.full((2,), 5.0)
    fast = decomp.jit(lambda x: (x * cache).sum())
    fast(x)
    with dual_level():
        cache.copy_(make_dual(refs.ones(2), refs.ones(2)))
        assert unpack_dual(fast(x)).tangent.item() == 10
    cache[0] = leaf[0]
    fast(x).backward()
    assert leaf.grad.tolist() == [5, 0]


@GRAPHS
def test_backward_into_a_closed_over_tensor_is_refused(route):
    weight, x = refs.full((2,), 3.0, requires_grad=True), refs.ones(2, requires_grad=True)
    product, other = route(lambda x: (x * weight, x * weight.detach()), x)(x)
    assert refs.autograd.grad(product.sum(), x)[0].tolist() == [3, 3]
    other.sum().backward()
    with pytest.raises(TracingError, match="Pass it as an argument"):
        route(lambda x: (x * weight).sum(), x)(x.detach()).backward()


def test_grad_mode_that_the_function_turns_on_or_reads():
    def turns_on(x):
        with refs.enable_grad():
            return x * 2

    def reads(x):
        return x * refs.is_grad_enabled()

    x = refs.ones(2, requires_grad=True)
    graphs = [decomp.trace(f, x) for f in (turns_on, reads)]
    with refs.no_grad():
        assert decomp.jit(turns_on)(x).requires_grad
        assert decomp.jit(reads)(x).tolist() == [0, 0]
        assert graphs[0](x.detach()).tolist() == [2, 2]
        for graph in graphs:
            with pytest.raises(TracingError, match="grad mode"):
                graph(x)


def test_jit_tells_a_function_of_inference_mode():
    fast = decomp.jit(lambda x: x * refs.is_inference_mode_enabled())
    for mode, expected in ((refs.no_grad, 0), (refs.inference_mode, 1)):
        with mode():
            assert fast(refs.ones(1)).item() == expected


@pytest.mark.parametrize(
    "has_history", [lambda x: x.requires_grad, lambda x: x.grad_fn, lambda x: not x.is_leaf]
)
def test_a_function_that_asks_for_a_history_is_never_given_a_stale_answer(has_history):
    def f(x):
        return x * (2 if has_history(x) else 3)

    graph, tracked = decomp.trace(f, refs.ones(1)), refs.ones(1, requires_grad=True) * 1
    assert graph(refs.ones(1)).item() == 3
    with pytest.raises(TracingError, match="does not require grad"):
        graph(tracked)
    with refs.no_grad():
        assert decomp.jit(f)(tracked).item() == 2


def rebinding(x, state):
    state["sums"][0] = state["sums"][0] + x


def appending(x, state):
    state["sums"].append(state["sums"][-1] + x)


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("step", [rebinding, appending])
def test_jit_loses_no_change_to_a_list_or_a_dict(step, requires_grad):
    fast, x = decomp.jit(step), refs.ones(1, requires_grad=requires_grad)
    state = {"sums": [refs.zeros(1)]}
    fast(x, state)
    fast(np.ones(1, np.float32), state=state)
    assert state["sums"][-1].item() == 2


@ROUTES
def test_a_function_may_pop_from_its_copy_of_a_dict_of_arrays(route):
    batch = {"labels": np.ones(1), "ids": np.ones(1)}
    compiled = route(lambda batch: batch.pop("labels") + len(batch), batch)
    assert compiled(batch).item() == 2 and "labels" in batch


def test_an_update_in_place_changes_no_dict():
    def step(state):
        state["count"] += 1

    fast, state = decomp.jit(step), {"count": refs.zeros(1)}
    fast(state)
    assert state["count"].item() == 1 and "kernel 1" in fast.explain(state)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_jit_takes_a_numpy_scalar_for_a_number_fused_or_not(requires_grad):
    scaled = decomp.jit(lambda x, scale: x.long() * scale)
    assert scaled(refs.ones(1, requires_grad=requires_grad), np.float64(2)).dtype == refs.float32


@pytest.mark.parametrize(
    "seed", [lambda: refs.Generator().manual_seed(1), lambda: refs.manual_seed(1)]
)
def test_a_function_that_seeds_a_generator_is_not_traced(seed):
    def f(x):
        return x + refs.rand(2, generator=seed())

    fast = decomp.jit(f)
    for _ in range(2):
        assert_does_the_same(fast, f, lambda: refs.zeros(2))
    assert "seeds a generator" in fast.explain(refs.zeros(2))
    with pytest.raises(TracingError, match="Seed it outside"):
        decomp.trace(f, refs.zeros(2))


def test_a_graph_keeps_the_default_dtype_of_each_of_its_ops():
    def f(x):
        third = x / 3
        refs.set_default_dtype(refs.float64)
        precise = x / 3 + refs.ones(1)
        refs.set_default_dtype(refs.float32)
        return third, precise

    graph = decomp.trace(f, x := refs.tensor([1]))
    refs.set_default_dtype(refs.float16)
    try:
        routes = [graph, decomp.lower(graph), decomp.trace(graph, x), decomp.jit(graph)]
        results = [route(x) for route in routes] + [graph.run(x, kernels={"add": np.add})]
        assert refs.ones(1).dtype == refs.float16
    finally:
        refs.set_default_dtype(refs.float32)
    assert {(a.item(), b.item()) for a, b in results} == {(float(np.float32(1 / 3)), 1 / 3 + 1)}


FORKING = """
import os, signal, threading, time, decomp, refs
x = refs.ones(64)
def chain(x, k):
    for bit in bin(k)[2:]:
        x = x.abs() if bit == "1" else -x
    return x
def compile_forever():
    for k in range(1, 10**6):
        decomp.jit(chain)(x, k)
decomp.jit(chain)(x, 1)
threading.Thread(target=compile_forever, daemon=True).start()
for _ in range(40):
    time.sleep(0.005)
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(decomp.jit(lambda x: x.sqrt() + x)(x).sum().item() != 128)
    if os.waitpid(child, 0)[1]:
        os._exit(1)
os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_child_can_compile_after_a_fork_during_a_compile():
    subprocess.run([sys.executable, "-c", FORKING], check=True)


@GRAPHS
def test_a_result_whose_size_depends_on_data_keeps_its_order(route):
    def f(x):
        places = x.nonzero()
        places.contiguous().zero_()
        return places

    assert route(f, rows())(rows()).tolist() == [[0, 1], [0, 2], [1, 0], [1, 1], [1, 2]]
    with pytest.raises(TracingError, match="breaks the guard"):  # One row is contiguous.
        route(f, rows())(rows().eq(5).float())


def test_a_sum_to_size_that_is_its_input_at_a_size_of_one_is_guarded():
    f = through(lambda x: x.sum_to_size(1, 3))
    graph = lowered(f, decomp.TensorSpec((N, 3)))
    assert_does_the_same(graph, f, rows)
    with pytest.raises(TracingError, match="guard n > 1"):
        graph(refs.zeros(1, 3))


def test_a_reshape_is_a_view_where_symbolic_sizes_do_not_show_that_they_divide():
    f = seen_by(lambda x: x[::2].reshape(-1, 2))
    assert_does_the_same(lowered(f, decomp.TensorSpec((2, N))), f, lambda: refs.ones(2, 4))


def test_einsum_takes_a_size_that_depends_on_data():
    graph = lowered(lambda x: refs.einsum("i,i->", x[x > 0], x), refs.ones(3))
    assert graph(refs.full((3,), 2.0)).item() == 12


def test_a_size_at_which_a_reshape_regroups_nothing_is_guarded():
    f = through(lambda x: x.t().reshape(-1, 2))
    graph = lowered(f, decomp.TensorSpec((N, 4)))
    assert_does_the_same(graph, f, lambda: refs.ones(3, 4))
    with pytest.raises(TracingError, match="breaks the guard"):
        graph(refs.ones(2, 4))


def test_lowering_an_op_keeps_what_its_body_computes_under_no_grad_constant():
    @decomp.define_op("tests.half_frozen", replace=True)
    def half_frozen(x):
        with refs.no_grad():
            y = x * 2
        return x * y

    x = refs.tensor([1.0, 2.0])
    lowered = decomp.lower(decomp.trace(lambda x: half_frozen(x).sum(), x))
    assert refs.func.grad(lowered)(x).tolist() == [2, 4]
