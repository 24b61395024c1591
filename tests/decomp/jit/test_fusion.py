"""What is fused with what, how products call BLAS, and how memory is reused."""

import math
import tracemalloc

import numpy as np
import pytest

import decomp
import refs
from decomp.compiler import launch
from refs.nn import functional as F
from tests.decomp.jit.arrays import assert_identical, fenced, whole


def kinds_of_step(fast, *args):
    return [line.split()[0].rstrip(":") for line in fast.explain(*args).splitlines()]


def rotated(x, y):
    first, second = x.chunk(2, -1)
    return x * y + refs.cat([-second, first], -1) * 2


ONE_KERNEL = {
    "transpose": lambda x, y: (x + y).transpose(0, 2) * 2,
    "reshape that copies": lambda x, y: (x + y).transpose(1, 2).reshape(6, -1) - 1,
    "slices": lambda x, y: refs.mul(*(x + y).chunk(2, 1)),
    "flip": lambda x, y: (x * 2).flip(1) + y,
    "pad": lambda x, y: F.pad(x + y, (2, 1, 0, 3), value=7.0) * 2,
    "cat": rotated,
    "first dim": lambda x, y: (x * y).sum(0) + 1,
    "outer dims": lambda x, y: x - (x * y).amax((0, 2), keepdim=True),
    "two reductions": lambda x, y: (x.sum(1), x.amin(1)),
    "window": lambda x, y: x.unfold(1, 3, 2).sum(-1) + 1,
    "depthwise": lambda x, y: F.conv2d(x[None], y[:, None, :3, :3], groups=6).relu(),
    "overlapping windows": lambda x, y: F.fold(x[:, :9], (4, 19), 3) * 2,
    "outer product": lambda x, y: x.reshape(-1, 1) @ y.reshape(1, -1)[:, :200] + 1,
    "positions": lambda x, y: refs.arange(6120) * x.repeat(3, 1, 1).flatten(),
}


@pytest.mark.parametrize("name", ONE_KERNEL)
def test_what_takes_one_kernel(name):
    function, args = ONE_KERNEL[name], (whole(6, 10, 34), whole(6, 10, 34, seed=1))
    fast = decomp.jit(function)
    assert kinds_of_step(fast, *args) == ["kernel"]
    for found, expected in zip(fast(*args), function(*args), strict=True):
        assert_identical(found, expected, signed_zeros=False)


def test_each_operand_of_a_long_concatenation_is_computed_into_its_part():
    def function(x, y):
        return y.copy_(refs.cat([y[20:].flip(0), x.sum(1), x.amax(1) * 2, y[:8] + 1]))

    fast, args = decomp.jit(function), (whole(6, 40), whole(40))
    assert kinds_of_step(fast, *args) == ["kernel"] * 4
    assert_identical(fast(*args), function(whole(6, 40), whole(40)), signed_zeros=False)


def test_a_gather_is_fused_and_checks_even_the_indices_that_nothing_reads():
    fast, table = decomp.jit(lambda x, i: F.embedding(i, x)[:2] * 2), whole(5, 40)
    assert kinds_of_step(fast, table, refs.tensor([4, 0, 1])) == ["NumPy", "kernel"]
    assert_identical(fast(table, refs.tensor([4, 0, 1])), table.numpy()[[4, 0]] * 2)
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        fast(table, refs.tensor([4, 0, 5]))


@pytest.mark.parametrize("at_end", [False, True])
def test_padded_and_strided_reads_stay_in_bounds(at_end):
    def function(x):
        return F.pad(x, (40, 40)) + 1, x[::2] + 1, x[::3] + 1, x.flip(0), refs.cat([x, x]).sum()

    fast = decomp.jit(function)
    for count in (1, 7, 31, 33, 63, 64, 97):
        x = fenced(count, at_end)
        x[:] = np.arange(count)
        for found, expected in zip(fast(x), function(refs.from_numpy(x)), strict=True):
            assert_identical(found, expected)


PRODUCTS = {
    "plain": lambda a, b: a[0] @ b[0],
    "transposed": lambda a, b: b[0].T @ a[0].T,
    "batched": lambda a, b: a @ b,
    "shared right operand": lambda a, b: refs.matmul(a, b[:1]),
    "shared left operand": lambda a, b: refs.matmul(a[:1], b),
    "interleaved batch": lambda a, b: a.transpose(0, 1)[:3].repeat(1, 30, 1)[..., :70] @ b[:, :70],
    "parts of rows": lambda a, b: a[:, 1:, 3:] @ b[:, 3:, 5:],
}


@pytest.mark.parametrize("dtype", [refs.float32, refs.float64], ids=str)
@pytest.mark.parametrize("name", PRODUCTS)
def test_blas_reads_its_operands_where_they_lie(name, dtype):
    a, b = whole(3, 150, 90).to(dtype), whole(3, 90, 101, seed=1).to(dtype)
    fast = decomp.jit(PRODUCTS[name])
    assert kinds_of_step(fast, a, b) == ["kernel"] * (name == "interleaved batch") + ["BLAS"]
    assert_identical(fast(a, b), PRODUCTS[name](a, b), signed_zeros=False)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((80, 140), (140, 90)),
        ((20, 20_000), (20_000, 4)),
        ((2, 600), (600, 700)),
        ((90, 2), (2, 2)),
    ],
)
def test_products_of_strided_long_and_thin_operands(left, right):
    a, b = whole(*left), whole(*right, seed=1)
    found = decomp.jit(lambda a, b: a[::2, ::2] @ b[::2].flip(1))(a, b)
    assert_identical(found, a.numpy()[::2, ::2] @ b.numpy()[::2, ::-1], signed_zeros=False)


def test_results_do_not_depend_on_the_number_of_threads():
    random = np.random.default_rng(0)
    x, w = (random.standard_normal(shape, np.float32) for shape in ((300, 700), (700, 500)))
    before, results = refs.get_num_threads(), []
    try:
        for threads in (1, 2, 5):
            refs.set_num_threads(threads)
            fast = decomp.jit(lambda x, w: ((x @ w).softmax(-1).sum(0), (x * x).sum()))
            results.append([y.numpy().tobytes() for y in fast(x, w)])
    finally:
        refs.set_num_threads(before)
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_long_sum_down_columns_does_not_drift(dtype):
    x = np.full((2**15, 40), 0.1, dtype)
    found = decomp.jit(lambda x: x.sum(0))(x)
    np.testing.assert_allclose(found, math.fsum(x[:, 0]), rtol=4 * float(np.finfo(dtype).eps))


def test_layers_take_turns_in_the_same_memory():
    def layers(x, w):
        for _ in range(20):
            x = (x @ w).clamp(-2, 2)
        return x

    fast, x, w = decomp.jit(layers), whole(4096, 64), whole(64, 64)
    assert_identical(fast(x, w), layers(x, w), signed_zeros=False)
    tracemalloc.start()
    try:
        fast(x, w)
        assert tracemalloc.get_traced_memory()[1] < 3.1 * x.numpy().nbytes
    finally:
        tracemalloc.stop()


def test_a_foreach_list_is_one_task_unless_its_steps_depend_on_each_other(monkeypatch):
    counts, queue = [], launch.Queue
    monkeypatch.setattr(launch, "Queue", lambda tasks: counts.append(len(tasks)) or queue(tasks))
    xs, ys = ([whole(5000 + n, seed=n + k) for n in range(20)] for k in (0, 50))
    expected = [x.numpy() + y.numpy() for x, y in zip(xs, ys, strict=True)]
    decomp.jit(lambda xs, ys: refs._foreach_add_(xs, ys))(xs, ys)
    for pair in zip(xs, expected, strict=True):
        assert_identical(*pair)

    def chained(x):
        return (y := x + x.flip(0)), y + y.flip(0)

    assert_identical(decomp.jit(chained)(x := whole(70_000))[1], chained(x)[1])
    assert counts == [1, 2]


def test_one_size_that_depends_on_data_leaves_the_rest_fused():
    def function(x):
        y = x * 2 + 1
        return (x - y[y > 0].sum()).abs() * y.amax().item()

    fast = decomp.jit(function)
    lines = fast.explain(whole(50)).splitlines()
    assert lines[0].startswith("kernel 1") and "prims.abs" in lines[-1] and "kernel" in lines[-1]
    for seed in range(3):
        assert_identical(fast(whole(50, seed=seed)), function(whole(50, seed=seed)))


def test_a_result_that_numpy_lays_out_in_its_own_way_is_read_rightly():
    def function(x):
        return refs.view_as_complex(x).imag.T * 2 + x.double().cos().round().sum(-1).T

    assert_identical(decomp.jit(function)(whole(5, 7, 2)), function(whole(5, 7, 2)), False)
