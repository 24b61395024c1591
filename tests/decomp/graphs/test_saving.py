"""Graphs in files and pickles."""

import collections
import contextlib
import copy
import enum
import functools
import itertools
import math
import mmap
import operator
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import sympy

import decomp
import prims
import refs
from decomp.oracle.entries import calls_for, has_inputs
from prims import dtypes
from prims.errors import TracingError
from prims.graph import leaves, substitute
from prims.memory import owner_of
from refs.core.ref import REFS
from tests.decomp.aten.files import TINY
from tests.decomp.graphs import programs
from tests.decomp.graphs.programs import VERSION_1, F, Pair, n

X = np.float32([1, -2, 3])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.safetensors"


@pytest.fixture(params=["file", "pickle"])
def again(request, path):
    def through_file(graph):
        graph.save(path)
        return decomp.load(path)

    return through_file if request.param == "file" else lambda x: pickle.loads(pickle.dumps(x))


def bits(result):
    arrays = [x.numpy() if refs.is_tensor(x) else x for x in leaves(result)]
    return [(x.dtype, x.shape, x.tobytes()) if hasattr(x, "shape") else repr(x) for x in arrays]


def assert_is_everything(graph, rows):
    batch, total = programs.arguments(rows)
    result = graph(batch, total)
    results, new_total = programs.expected(rows)
    assert list(result) == ["picked", "rest", "count", "no"] and result["no"] is None
    assert type(result["count"]) is int
    rest = result["rest"]
    found = [result["picked"], rest.low, rest.high.values, rest.high.indices, result["count"]]
    for got, wanted in zip([*found, total], [*results, new_total], strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5)


@pytest.mark.parametrize("rows", [3, 8])
def test_a_file_of_version_1_opens(rows):
    graph = decomp.load(VERSION_1)
    assert graph.op_counts()["tests.gated"] == 1
    assert_is_everything(graph, rows)
    assert_is_everything(decomp.lower(graph, "minimal"), rows)


@pytest.mark.parametrize("target", [None, "prims", "minimal"])
def test_a_graph_comes_back_the_same(again, target):
    graph = decomp.lower(programs.traced(), target) if target else programs.traced()
    loaded = again(graph)
    assert_is_everything(loaded, 5)
    assert bits(loaded(*programs.arguments(4))) == bits(graph(*programs.arguments(4)))
    for part in "inputs", "outputs", "updates", "guards":
        assert getattr(loaded, part) == getattr(graph, part)
    assert [vars(x) for x in loaded.nodes] == [vars(x) for x in graph.nodes]
    assert [vars(x) for x in again(loaded).nodes] == [vars(x) for x in graph.nodes]
    assert bits(dict(loaded.constants)) == bits(dict(graph.constants))


def test_a_model_keeps_its_buffers_and_its_derived_sizes(again):
    graph, ids = decomp.lower(decomp.load_pt2(TINY)), np.arange(8).reshape(2, 4)
    graph(ids, mask=ids > 1)
    loaded = again(graph)
    for calls in 2, 3:
        result = loaded(ids, mask=ids > 1)
        assert result["calls"] == calls
        assert bits(result) == bits(graph(ids, mask=ids > 1))
    with pytest.raises(TracingError, match="shape"):
        loaded(ids[:, :3], mask=ids[:, :3] > 1)


OPS = sorted(name for name, op in REFS.items() if has_inputs(op) and not op.traits.random)


def applied(op, call, *tensors):
    pending = iter(tensors)
    given = call.args, dict(call.kwargs)
    args, kwargs = substitute(given, lambda x: next(pending) if isinstance(x, np.ndarray) else x)
    return op.function(*args, **kwargs)


@pytest.mark.parametrize("name", random.Random(0).sample(OPS, 30))
def test_a_call_of_an_op_survives(name, path):
    op, graphs = REFS[name], []
    for dtype in refs.float32, refs.int64, refs.complex64:
        for call in itertools.islice(calls_for(op, dtype, 0, 0.02), 0, 20, 4):
            arrays = [np.array(x) for x in call.arrays()]
            # The oracle also makes calls that are to be refused.
            with contextlib.suppress(RuntimeError, TypeError, ValueError, IndexError):
                graph = decomp.trace(functools.partial(applied, op, call), *arrays)
                graph(*copy.deepcopy(arrays))
                graphs += [(graph, arrays), (decomp.lower(graph), arrays)]
        if graphs:
            break
    assert graphs
    for graph, arrays in graphs:
        graph.save(path)
        found, expected = (bits(f(*copy.deepcopy(arrays))) for f in (decomp.load(path), graph))
        assert found == expected or "empty" in name


@pytest.mark.parametrize("dtype", dtypes.INFO, ids=str)
def test_a_constant_of_each_dtype_survives(again, dtype):
    constant = np.array([[1, 2, 4], [8, 1, 1]]).astype(dtype)
    graph = again(decomp.trace(lambda: refs.cat([constant, constant[:0], constant.T.T]).T))
    assert bits(graph()) == bits(np.concatenate([constant, constant]).T)


ARITHMETIC = [
    *(lambda k, f=f: f(k, 3) for f in (operator.floordiv, operator.mod, operator.truediv, pow)),
    *(lambda k, f=f: f(k, 3) for f in (operator.and_, operator.lshift, operator.gt, operator.ne)),
    *(lambda k, f=f: f(k * 0.7) for f in (math.floor, math.ceil, round, abs, refs.sym_sqrt)),
    lambda k: refs.sym_max(k - 9, 2) + refs.sym_min(k, 4),
    lambda k: refs.sym_ite(refs.sym_not(k > 6), -0.0, k / math.inf),
    lambda k: 0.99**k + k * 1j,
    lambda k: (k // 2) % 3 + abs(k - 7) + k.bit_length(),
]


@pytest.mark.parametrize("compute", ARITHMETIC)
def test_symbolic_arithmetic_survives(again, compute):
    graph = again(decomp.trace(lambda x: compute(x.shape[0]), decomp.TensorSpec((n,))))
    for size in 5, 10:
        assert repr(graph(np.ones(size, np.float32))) == repr(compute(size))


def test_guards_survive(again):
    def f(x, y):
        y.reshape(-1).add_(1)
        return x[:4] if x.shape[0] > 4 else x

    graph = again(decomp.trace(f, decomp.TensorSpec((n,)), decomp.TensorSpec((2, 2))))
    square = np.zeros((2, 2), np.float32)
    with pytest.raises(TracingError, match="guard n > 4"):
        graph(X, square)
    with pytest.raises(TracingError, match="strides of y"):
        graph(np.ones(5, np.float32), square.T)


def test_a_guard_survives_though_the_user_s_symbol_takes_it_for_granted(again):
    m = sympy.Symbol("m", positive=True)
    graph = again(decomp.trace(lambda x: x + 1 if x.shape[0] else x, decomp.TensorSpec((m,))))
    assert graph.inputs[0].shape == (m,)
    with pytest.raises(TracingError, match="guard"):
        graph(X[:0])


def test_a_graph_keeps_its_default_dtype_and_its_errors(again):
    refs.set_default_dtype(refs.float64)
    try:
        graph = decomp.trace(lambda i: (i / 2, F.one_hot(i, 3)), np.arange(2))
    finally:
        refs.set_default_dtype(refs.float32)
    assert again(graph)(np.arange(2))[0].dtype == refs.float64
    with pytest.raises(RuntimeError, match="one_hot"):
        again(decomp.lower(graph))(np.array([0, 3]))


def test_a_named_tuple_argument_is_known_by_its_fields(again):
    graph = again(decomp.trace(lambda p: p.low - p.high, Pair(X, X)))
    assert graph(Pair(X, X * 0)).tolist() == X.tolist()
    with pytest.raises(TypeError, match="was traced with p as"):
        graph(collections.namedtuple("Other", "high low")(X, X))


def test_a_loaded_graph_is_differentiated_and_compiled(again):
    f = decomp.define_op("tests.frozen", replace=True)(lambda x: x * x.detach())
    graph = again(decomp.trace(lambda x: f(x).sum(), X))
    assert refs.func.grad(graph)(refs.tensor(X)).tolist() == X.tolist()
    assert decomp.jit(graph)(X) == 14


def test_a_loaded_op_keeps_its_body_and_answers_to_its_name(again):
    twice = decomp.define_op("tests.changing", replace=True)(lambda x, by=2: x * by)
    graph = again(decomp.trace(lambda x: twice(twice(x), 3), X))
    other = decomp.define_op("tests.changing", replace=True)(lambda x, by=2: x + by)
    assert graph(X).tolist() == decomp.lower(graph)(X).tolist() == [6, -12, 18]
    assert decomp.lower(graph, [other]).op_counts() == {"tests.changing": 2}
    assert graph.run(X, kernels={other: lambda x, by: x - by}).tolist() == [-4, -7, -2]
    assert decomp.lower(graph, table={other: lambda x, by: x - by})(X).tolist() == [-4, -7, -2]


def test_a_file_loads_where_its_op_is_not_defined_and_pytorch_is_not_there():
    code = f"""
import sys, decomp
sys.modules["torch"] = None
graph = decomp.load({str(VERSION_1)!r})
low = decomp.lower(graph, ["tests.gated", *decomp.TARGETS["minimal"]])
print(low.op_counts()["tests.gated"], decomp.lower(graph).op_counts()["tests.gated"])
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout.split() == ["1", "0"], run.stderr


def test_weights_are_mapped_and_stored_once_in_their_own_order(path):
    weight = np.random.default_rng(0).standard_normal((300, 200), np.float32)
    weight.flags.writeable = False
    transposed = weight.T
    decomp.trace(lambda x: x @ transposed @ weight, weight[:2]).save(path)
    assert path.stat().st_size < 1.1 * weight.nbytes
    second, first = decomp.load(path).constants.values()
    assert isinstance(owner_of(first).base, mmap.mmap) and np.shares_memory(first, second)
    assert second.strides == transposed.strides and (second == transposed).all()


def test_a_graph_can_be_saved_over_the_file_that_it_maps(path):
    decomp.load(VERSION_1).save(path)
    graph = decomp.load(path)
    decomp.trace(refs.neg, X).save(path)
    assert_is_everything(graph, 3)


class Mode(enum.Enum):
    UP = 1


def test_a_pickle_holds_what_a_file_cannot(path):
    graph = decomp.trace(
        lambda x, mode: collections.deque([x * mode.value, Pair(x, 1)]), X, Mode.UP
    )
    result = copy.deepcopy(graph)(X, Mode.UP)
    assert type(result) is collections.deque and type(result[1]) is Pair
    path.write_bytes(b"old")
    with pytest.raises(ValueError, match=r"cannot save the graph: .*Mode\.UP"):
        graph.save(path)
    generator = refs.Generator()
    with pytest.raises(ValueError, match="Generator of its own"):
        decomp.trace(lambda: refs.rand(2, generator=generator)).save(path)
    assert path.read_bytes() == b"old"


def test_a_failed_write_leaves_the_old_file_and_no_other(path, monkeypatch):
    def half(tensors, partial, metadata):
        partial.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(safetensors.numpy, "save_file", half)
    with pytest.raises(OSError, match="No space left"):
        programs.traced().save(path)
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == b"old"


def test_names_stay_text(again):
    odd = "x'\"\n__import__('os')"
    graph = decomp.trace(lambda d: d[odd] * 2, {odd: decomp.TensorSpec((sympy.Symbol(odd),))})
    assert again(graph)({odd: X}).tolist() == [2, -4, 6]


def node_of(metadata, op):
    return next(node for node in metadata["graph"]["nodes"] if node["op"] == op)


DAMAGE = {
    "version 2, and this primref reads 1. Upgrade": lambda m, _: m.update(version="2"),
    "does not hold a saved graph": lambda m, _: m.pop("format"),
    "lacks the field 'nodes'": lambda m, _: m["graph"].pop("nodes"),
    "the op 'manual_seed', which": lambda m, _: node_of(m, "cat").update(op="manual_seed"),
    r"cat takes \(tensors, dim\)": lambda m, _: node_of(m, "cat")["attributes"].update({"a)": 1}),
    "not recorded with the type": lambda m, _: node_of(m, "cat")["results"][0].update(dtype="int8"),
    "node .* the value 'z' is unknown": lambda m, _: node_of(m, "max").update(operands=["z"]),
    "the tensor .* is unknown": lambda _, tensors: tensors.clear(),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_foreign_or_newer_file_is_refused(path, message):
    DAMAGE[message](*(parts := programs.parts(VERSION_1)))
    with pytest.raises(ValueError, match=f"cannot read .*{message}"):
        decomp.load(programs.write(path, *parts))


def test_what_is_no_safetensors_file_is_refused(path):
    with pytest.raises(FileNotFoundError, match="no such file"):
        decomp.load(path)
    for contents in b"", VERSION_1.read_bytes()[:-1], TINY.read_bytes():
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="damaged, or no safetensors file"):
            decomp.load(path)


def test_a_node_that_would_take_for_ever_is_refused(path):
    decomp.trace(refs.unbind, X).save(path)
    metadata, tensors = programs.parts(path)
    metadata["graph"]["inputs"][0]["shape"] = [10**6]
    with pytest.raises(ValueError, match="limit of"):
        decomp.load(programs.write(path, metadata, tensors))


def test_a_scalar_node_can_be_run_and_named():
    assert bits(prims.scalar(number=3, dtype=refs.float16)) == bits(np.array(3, np.float16))
    low = decomp.lower(decomp.trace(lambda x: x * x.shape[0], decomp.TensorSpec((n,))))
    assert decomp.lower(low, {node.op for node in low.nodes})(X).tolist() == [3, -6, 9]
