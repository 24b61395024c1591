"""Names of ops, tables of decompositions, and ops that users define."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import decomp
import prims
import refs
from decomp.names import resolve
from refs.core.ref import REFS

F = refs.nn.functional
X = np.array([-1.0, 0.5, 2.0], np.float32)


@pytest.fixture
def table():
    return decomp.Table()


@pytest.fixture
def swiglu():
    @decomp.define_op("tests.swiglu")
    def swiglu(a, b):
        return F.silu(a) * b

    yield swiglu
    del REFS["tests.swiglu"]


@pytest.mark.parametrize(
    ("given", "name"),
    [
        (refs.elu, "nn.functional.elu"),
        (prims.add, "prims.add"),
        ("prims.add", "prims.add"),
        ("add", "add"),
        ("silu", "nn.functional.silu"),
        ("ndtr", "special.ndtr"),
        ("rfft", "fft.rfft"),
        ("vector_norm", "linalg.vector_norm"),
        (refs.max, "max"),
        (refs.where, "where"),
    ],
)
def test_an_op_is_found_by_function_or_name(given, name):
    assert resolve(given).name == name


def test_an_alias_names_what_its_function_does():
    assert resolve("special.expit") is resolve(refs.special.expit)


def test_an_unknown_name_suggests_near_ones():
    with pytest.raises(KeyError, match=r"sofplus.*nn\.functional\.softplus"):
        resolve("sofplus")
    with pytest.raises(ValueError, match=r"prims\.broadcast_in_dim"):
        resolve("broadcast_in_dim")
    with pytest.raises(TypeError, match="define_op"):
        resolve(np.exp)


def test_every_ref_is_in_the_table_with_a_body_that_runs():
    assert all(name in decomp.decomposition_table for name in REFS)
    assert "no_such_op" not in decomp.decomposition_table
    assert_allclose(decomp.decomposition_table["elu"](X), np.where(X > 0, X, np.expm1(X)), 1e-6)
    assert decomp.decomposition_table[refs.sum](X).item() == 1.5


def test_get_decompositions_holds_just_those_ops():
    found = decomp.get_decompositions([refs.elu, "silu"])
    assert list(found) == [refs.elu, F.silu]
    assert found["silu"] is decomp.decomposition_table[F.silu]
    assert "gelu" not in found


def test_a_layer_shadows_without_changing_what_lies_below(table):
    before = decomp.decomposition_table["silu"]
    rule = decomp.register_decomposition("silu", table)(lambda x: x)
    assert table["silu"] is decomp.Table(table)["silu"] is rule
    assert decomp.decomposition_table["silu"] is before
    del table["silu"]
    assert table["silu"] is before


def test_registering_twice_needs_replace_and_a_refusal_registers_nothing(table):
    first = decomp.register_decomposition("silu", table)(lambda x: x)
    with pytest.raises(ValueError, match="replace=True"):
        decomp.register_decomposition(["elu", F.silu], table)(lambda x: -x)
    assert table["silu"] is first
    assert table["elu"] is decomp.decomposition_table["elu"]
    second = decomp.register_decomposition("silu", table, replace=True)(lambda x: -x)
    assert table["silu"] is second


def test_calls_follow_a_table_only_inside_use_and_only_in_its_thread(table):
    decomp.register_decomposition("relu", table)(lambda x: x * 2)
    elsewhere = []
    for _ in range(3):
        assert_array_equal(F.relu(X), [0, 0.5, 2])
    with decomp.use(table):
        assert_array_equal(F.relu(X), X * 2)
        thread = threading.Thread(target=lambda: elsewhere.append(F.relu(X)))
        thread.start()
        thread.join()
    assert_array_equal(elsewhere[0], [0, 0.5, 2])
    assert_array_equal(F.relu(X), [0, 0.5, 2])


def test_a_global_registration_reaches_lowering_but_not_direct_calls():
    decomp.register_decomposition("relu")(lambda x: x * 2)
    try:
        assert_array_equal(F.relu(X), [0, 0.5, 2])
        assert_array_equal(decomp.lower(decomp.trace(F.relu, X))(X), X * 2)
    finally:
        del decomp.decomposition_table["relu"]


def test_a_prim_is_overridden_inside_the_refs_that_use_it(table):
    decomp.register_decomposition(prims.expm1, table)(lambda x: x * 0 + 7)
    with decomp.use(table):
        assert_array_equal(F.elu(X), [7, 0.5, 2])


def test_a_decomposition_may_decline(table):
    @decomp.register_decomposition("relu", table)
    def relu(x):
        return x * 2 if x.dtype == refs.float64 else NotImplemented

    for x, expected in ((X, [0, 0.5, 2]), (X.astype(np.float64), X * 2)):
        with decomp.use(table):
            assert_array_equal(F.relu(x), expected)
        assert_array_equal(decomp.lower(decomp.trace(F.relu, x), table=table)(x), expected)


@pytest.mark.parametrize(
    ("op", "body", "fault"),
    [
        (F.silu, lambda x: x[:1], "shape"),
        (F.silu, lambda x: x.double(), "dtype"),
        (F.silu, lambda x: (x, x), "2 results"),
        (refs.t, lambda x: x, "its own input"),
    ],
)
def test_a_decomposition_of_the_wrong_form_is_reported_by_name(table, op, body, fault):
    @decomp.register_decomposition(op, table)
    def careless(x):
        return body(x)

    with pytest.raises(RuntimeError, match=f"careless.*{fault}"), decomp.use(table):
        op(refs.tensor(X))
    with pytest.raises(RuntimeError, match=f"careless.*{fault}"):
        decomp.lower(decomp.trace(op, X), table=table)


def test_a_defined_op_runs_differentiates_batches_and_stays_whole(swiglu):
    sigmoid = 1 / (1 + np.exp(-X))
    assert_allclose(swiglu(X, X), X * sigmoid * X, 1e-6)
    assert_allclose(refs.vmap(swiglu)(refs.tensor(X), refs.tensor(X)), X * sigmoid * X, 1e-6)
    slope = refs.func.grad(lambda b: swiglu(X, b).sum())(refs.tensor(X))
    assert_allclose(slope, X * sigmoid, 1e-6)
    graph = decomp.trace(swiglu, X, X)
    assert graph.op_counts() == decomp.lower(graph, [swiglu]).op_counts() == {"tests.swiglu": 1}
    assert decomp.lower(graph, ["silu", "mul"]).op_counts() == {"nn.functional.silu": 1, "mul": 1}


def test_a_defined_op_reads_its_closure_on_every_call(swiglu):
    factor = [0]
    scaled = decomp.define_op("tests.swiglu", replace=True)(lambda x: x * factor[0])
    for factor[0] in range(5):
        assert_array_equal(scaled(X), X * factor[0])


@pytest.mark.parametrize("name", ["tests.swiglu", "add", "special.expit", "prims.mine"])
def test_a_taken_name_is_refused(swiglu, name):
    with pytest.raises(ValueError, match="define_op"):
        decomp.define_op(name)(lambda x: x)


def test_a_program_that_defines_an_op_which_we_have_since_added_goes_on_working(monkeypatch):
    name = "quantized_decomposed.quantize_per_tensor"
    monkeypatch.setitem(REFS, name, REFS[name])
    own = decomp.define_op(name)(lambda x: x + 1)
    graph = decomp.lower(decomp.trace(own, np.ones(2)), [name])
    assert graph.op_counts() == {name: 1} and graph(np.ones(2)).tolist() == [2, 2]
