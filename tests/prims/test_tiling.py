"""Plans that run tile by tile give what the body gives, on any number of threads."""

import os
import random
import threading
import tracemalloc

import numpy as np
import pytest

import refs
import refs.nn.functional as F
from decomp.names import all_names, resolve
from decomp.oracle.arrays import all_same_bits
from decomp.oracle.entries import calls_for, has_inputs
from prims import threads
from prims.compile import tiling
from prims.compile.emitter import program
from prims.compile.tiles import Tiled
from prims.graph import leaves
from prims.values import quiet
from refs.core.arguments import tensors_in
from refs.core.expansion import expand
from refs.core.ref import Ref

OPS = [op for op in map(resolve, all_names()) if isinstance(op, Ref) and has_inputs(op)]
OPS = [op.name for op in OPS if not op.traits.elementwise]
SLICE = OPS if os.environ.get("PRIMREF_ALL_OPS") else random.Random(0).sample(OPS, 30)
RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


@pytest.fixture
def tiny_tiles(monkeypatch):
    monkeypatch.setattr(tiling, "TILE", 32)
    monkeypatch.setattr(tiling, "_RUN", 1)
    monkeypatch.setattr(tiling, "_FEWEST_PRODUCTS", 2)


@pytest.fixture
def thread_count():
    before = refs.get_num_threads()
    yield refs.set_num_threads
    refs.set_num_threads(before)


def largest(x):
    return min(1e300, np.abs(x[np.isfinite(x)].astype(complex) / 2).max(initial=0))


def tiled_calls(name):
    """How many of an op's calls had tiles. Each must give the values of the untiled graph."""
    op, count = resolve(name), 0
    for call in calls_for(op, refs.float64, 0, 0.3):
        if sum(x.size for x in call.arrays()) > 3000:
            continue
        try:
            arguments = op.prepared(op.arguments(call.args, call.kwargs))
            graph = expand(name, op.open, arguments, data_dependent=False).op.graph
            arrays = [np.asarray(x) for x in tensors_in(arguments)]
            expected = quiet().run(program(graph), *arrays)
        except (RuntimeError, ValueError, IndexError, TypeError, AssertionError):
            continue
        cut, before = tiling.tiled(graph), [x.copy() for x in arrays]
        if any(node.op.traits.random for node in graph.nodes):
            continue
        count += any(isinstance(node.op, Tiled) for node in cut.nodes)
        for got, want in zip(quiet().run(program(cut), *arrays), expected, strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            size = max(1, *map(largest, [want, *arrays]))
            slack = 1e-10 if want.dtype in (refs.float64, refs.complex128) else 1e-5
            np.testing.assert_allclose(got, want, slack, slack * size, err_msg=call.source(name))
        assert all_same_bits(arrays, before)
    return count


@pytest.mark.usefixtures("tiny_tiles")
@pytest.mark.parametrize(
    "name",
    [
        "softmax",
        "native_layer_norm",
        "nn.functional.conv2d",
        "nn.functional.scaled_dot_product_attention",
        "nn.functional.max_pool2d",
        "nn.functional.interpolate",
        "gather",
        "scatter_add",
        "cumsum",
        "sort",
        "fft.rfft",
    ],
)
def test_tiles_give_the_values_of_the_whole(name):
    assert tiled_calls(name) > 0


@pytest.mark.usefixtures("tiny_tiles")
def test_tiles_give_the_values_of_the_whole_for_a_slice_of_the_ops():
    assert sum(tiled_calls(name) > 0 for name in SLICE) > len(SLICE) // 3


LAYERS = {
    "softmax": (lambda x: refs.softmax(x, -1), [(67, 129, 131)]),
    "layer_norm": (lambda x: F.layer_norm(x, (771,)), [(3001, 771)]),
    "cumsum": (lambda x: refs.cumsum(x, -1), [(2063, 1033)]),
    "conv2d": (lambda x, w: F.conv2d(x, w, padding=1), [(6, 32, 75, 75), (16, 32, 3, 3)]),
    "attention": (F.scaled_dot_product_attention, [(1, 6, 1030, 64)] * 3),
}


@pytest.mark.parametrize("name", LAYERS)
def test_the_bits_of_a_large_call_depend_neither_on_threads_nor_on_its_turn(name, thread_count):
    function, shapes = LAYERS[name]
    arrays, results = [normal(*shape) for shape in shapes], set()
    for count in (1, 2, 5, 1):
        thread_count(count)
        results.add(function(*arrays).numpy().tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("name", LAYERS)
def test_a_large_call_holds_little_beside_its_operands_and_result(name, thread_count):
    function, shapes = LAYERS[name]
    arrays = [normal(*shape) for shape in shapes]
    thread_count(1)
    tracemalloc.start()
    try:
        result = function(*arrays)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < sum(x.nbytes for x in [*arrays, *leaves(result.numpy())])


def test_an_error_in_one_tile_is_raised_in_the_name_of_the_op():
    index = np.zeros((1024, 1024), np.int64)
    index[900, 3] = 1024
    with pytest.raises(RuntimeError, match="gather: index 1024 is out of bounds"):
        refs.gather(normal(1024, 1024), 1, index)


def test_each_item_goes_to_one_thread_once(thread_count):
    thread_count(3)
    seen = []
    threads.in_parallel(seen.extend, 1000)
    assert sorted(seen) == list(range(1000))


def test_blas_is_serial_until_the_last_block_ends():
    from threadpoolctl import threadpool_info, threadpool_limits

    def counts():
        return {x["num_threads"] for x in threadpool_info() if "numpy" in x["filepath"]}

    def nested():
        with threads.serial_blas:
            pass

    with threadpool_limits(2, "blas"):
        before = counts()
        with threads.serial_blas:
            other = threading.Thread(target=nested)
            other.start()
            other.join()
            assert counts() <= {1}
        assert counts() == before


def test_any_thread_can_make_blas_serial_after_another_has():
    def note_counts():
        with threads.serial_blas:
            counts.extend(x["num_threads"] for x in threads.blas_libraries().info())

    counts = []
    note_counts()
    other = threading.Thread(target=note_counts)
    other.start()
    other.join()
    assert set(counts) <= {1}


def test_a_planned_call_in_inference_mode_gives_an_inference_tensor():
    x = refs.tensor(normal(1024, 1024), requires_grad=True)
    for given in (x, x.detach()):
        with refs.inference_mode():
            inside = [refs.softmax(given, -1) for _ in range(4)]
        assert all(y.is_inference() and not y.requires_grad for y in inside)
        assert not refs.softmax(given, -1).is_inference() and not given.is_inference()
