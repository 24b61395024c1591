import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import decomp
import refs
from decomp.compiler.kernel import compiled
from refs.nn import functional as F


def test_a_new_shape_or_number_reuses_the_kernel():
    fast = decomp.jit(lambda x, y, alpha: F.elu(x, alpha) * y)
    fast(np.ones(777, np.float32), np.ones(777, np.float32), 0.3)
    before = compiled.cache_info().misses
    for shape, alpha in (((257,), 1.0), ((3, 400), 2.0), ((2, 3, 500), 0.0), ((70_000,), -0.3)):
        x = np.full(shape, -1, np.float32)
        found = fast(x, np.ones(x.shape[-1], np.float32), alpha)
        np.testing.assert_allclose(found, alpha * np.expm1(x), rtol=3e-7)
    assert compiled.cache_info().misses == before


def test_a_clone_of_overlapping_windows_does_not_overlap():
    windows = decomp.jit(lambda x: (x + 1)[:3].unfold(0, 2, 1).clone())(refs.zeros(4))
    windows[0, 1] = 5
    assert windows.tolist() == [[1, 5], [1, 1]]


def test_numbers_that_compare_equal_are_told_apart():
    fast, x = decomp.jit(refs.mul), np.ones(2, np.int32)
    assert [str(fast(x, k).tolist()[0]) for k in (0, 0.0, -0.0)] == ["0", "0.0", "-0.0"]


def test_explain_lists_kernels_and_what_numpy_runs():
    fast = decomp.jit(lambda x, w: (x @ w).relu().sin())
    lines = fast.explain(refs.ones(2, 3), refs.ones(3, 4)).splitlines()
    assert lines[0] == "NumPy: prims.matmul, because it is small"
    assert lines[1].startswith("kernel 1 over [2, 4]: prims.")
    assert lines[2:] == ["NumPy: prims.sin, because it has no native code"]


def test_a_graph_can_be_jitted():
    graph = decomp.trace(lambda x: {"y": x * 2 + 1}, refs.ones(3))
    assert decomp.jit(graph)(refs.arange(3.0))["y"].tolist() == [1, 3, 5]


def test_foreach_updates_write_in_place_and_raise_versions():
    @decomp.jit
    def step(params, grads):
        refs._foreach_add_(params, grads, alpha=-0.5)

    params = [refs.ones(n, requires_grad=True) for n in (3, 40)]
    with refs.no_grad():
        assert step(params, [refs.ones(3), refs.full((40,), 4.0)]) is None
    assert [(p[0].item(), p._version, p.is_leaf) for p in params] == [(0.5, 1, True), (-1, 1, True)]


def test_writes_read_the_old_values_and_results_own_their_memory():
    @decomp.jit
    def swap(a, b):
        old = a.clone()
        a.copy_(b + a.flip(0))
        b.copy_(old)
        return old, a.clone(), a

    a, b = refs.tensor([1.0, 2.0]), refs.tensor([10.0, 20.0])
    old, new, same = swap(a, b)
    assert same is a and [x.tolist() for x in (a, b)] == [[12, 21], [1, 2]]
    a.zero_(), b.zero_()
    assert [x.tolist() for x in (old, new)] == [[1, 2], [12, 21]]


def test_aliased_arguments_that_are_written_give_the_direct_result():
    fast, x = decomp.jit(lambda a, b: a.add_(1) * b), refs.tensor([1.0, 2.0, 3.0])
    assert fast(x[:2], x[1:]).tolist() == [6, 9]
    assert "shares memory" in fast.explain(x, x)


def test_one_row_of_an_expanded_argument_may_be_written():
    row = refs.ones(2)
    assert decomp.jit(lambda x: x[0].add_(1).sum() + x[1])(row.expand(3, 2)).tolist() == [6, 6]
    assert row.tolist() == [2, 2]


def test_a_call_that_fails_changes_no_argument():
    @decomp.jit
    def function(x, y, index):
        return x.add_(1)[index], y.add_(1)

    x, frozen = refs.zeros(2), np.broadcast_to(np.zeros(2), 2)
    with pytest.raises(IndexError):
        function(x, refs.zeros(2), refs.tensor([5]))
    with pytest.raises(RuntimeError, match="read-only"):
        function(x, frozen, refs.tensor([0]))
    assert x.tolist() == [0, 0]


def test_a_tensor_that_it_closes_over_is_read_on_each_call():
    w = refs.ones(2)
    fast = decomp.jit(lambda x: x * (w + 1))
    assert fast(refs.ones(2)).tolist() == [2, 2]
    w.mul_(3)
    assert fast(refs.ones(2)).tolist() == [4, 4]


def test_gradients_are_right_inside_and_outside():
    w, x = refs.tensor([1.0, 2.0], requires_grad=True), refs.tensor([3.0, 4.0])
    fused = decomp.jit(refs.func.grad(lambda x: (x * x * x).sum()))
    assert fused(x).tolist() == [27, 48] and "kernel" in fused.explain(x)
    (decomp.jit(lambda x: x * w)(x) + decomp.jit(refs.square)(w)).sum().backward()
    assert w.grad.tolist() == [5, 8]
    assert refs.vmap(decomp.jit(refs.sum))(refs.ones(2, 3)).tolist() == [3, 3]


def test_random_draws_and_dynamic_shapes_run_on_each_call():
    noisy, x = decomp.jit(lambda x: x + refs.rand_like(x)), refs.zeros(9)
    assert noisy(x).tolist() != noisy(x).tolist()
    positive = decomp.jit(lambda x: x[x > 0] * 2)
    assert [positive(np.array(v)).tolist() for v in ([1, -1], [1, 2])] == [[2], [2, 4]]


def test_control_flow_on_data_says_what_to_do():
    with pytest.raises(RuntimeError, match=r"control flow.*where\(\)"):
        decomp.jit(lambda x: x if x.sum() > 0 else -x)(refs.ones(2))


def test_without_llvmlite_the_error_names_the_install_command():
    code = "import sys; sys.modules['llvmlite'] = None; import decomp; decomp.jit(abs)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'primref[jit]'" in result.stderr


SCALE = decomp.jit(lambda x, k: x * k + 1)


def scaled_is_right(k):
    x = np.arange(200_000 + k, dtype=np.float32)
    return all(np.array_equal(SCALE(x, k), x * k + 1) for _ in range(10))


def test_threads_share_the_kernels_and_the_team():
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(scaled_is_right, range(24)))


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_run_and_compile():
    assert scaled_is_right(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(scaled_is_right, [3]).get(60)


def test_a_function_may_return_just_its_argument():
    x = refs.ones(1)
    assert decomp.jit(lambda x: x)(x) is x


def test_the_order_of_a_dict_is_seen():
    first, x = decomp.jit(lambda **named: next(iter(named.values())) + 0), refs.ones(())
    assert [first(a=x, b=-x).item(), first(b=-x, a=x).item()] == [1, -1]


@pytest.mark.parametrize(
    "use", [lambda x, i: x[i], lambda x, i: x[i.item()], lambda x, i: x[1 if i else 0]]
)
def test_what_python_reads_from_a_closed_over_tensor_is_never_stale(use):
    x, index = refs.tensor([5, 7]), refs.tensor(0)
    fast = decomp.jit(lambda x: use(x, index))
    assert fast(x).item() == 5
    index += 1
    assert fast(x).item() == 7


def test_a_closed_over_tensor_may_get_new_data_or_come_to_require_grad():
    x, weight = refs.ones(()), refs.ones(())
    fast = decomp.jit(lambda x: x * weight)
    assert fast(x).item() == 1
    weight.data = weight * 2
    assert fast(x).item() == 2
    weight.requires_grad_()
    fast(x).backward()
    assert weight.grad.item() == 1


@pytest.mark.parametrize("use", [lambda p: p.grad is None, lambda p: setattr(p, "grad", None)])
def test_a_grad_from_outside_is_refused_rather_than_stale(use):
    parameter = refs.ones(1, requires_grad=True)
    with refs.no_grad(), pytest.raises(RuntimeError, match="Pass each gradient"):
        decomp.jit(use)(parameter)
    with pytest.raises(RuntimeError, match="Pass each gradient"):
        decomp.jit(lambda: use(parameter))()


def test_an_update_can_tell_the_parameters_that_are_frozen():
    step = decomp.jit(lambda p: p.sub_(1) if p.requires_grad else p)
    with refs.no_grad():
        assert [step(refs.ones(1, requires_grad=on)).item() for on in (True, False)] == [0, 1]
