"""A graph as a back end walks it."""

import numpy as np
import pytest
import sympy

import decomp
import prims
import refs
from tests.decomp.aten.files import TINY
from tests.decomp.graphs import programs
from tests.decomp.graphs.programs import F, n


def interpreted(graph, arrays):
    """The outputs and the updates, by the public interface alone."""
    values, symbols = dict(graph.constants), {}

    def define(value, actual):
        values[value.name] = actual
        for size, number in zip(value.shape, np.shape(actual), strict=True):
            if isinstance(size, sympy.Symbol):
                symbols[size] = number

    def plain(x):
        if not isinstance(x, sympy.Basic):
            return tuple(map(plain, x)) if isinstance(x, tuple) else x
        found = x.subs({s: symbols.get(s, values.get(s.name)) for s in x.free_symbols})
        return int(found) if getattr(found, "is_Integer", False) else float(found)

    for pair in zip(graph.inputs, arrays, strict=True):
        define(*pair)
    for node in graph.nodes:
        kernel = getattr(prims, node.op.removeprefix("prims."))
        attributes = {key: plain(x) for key, x in node.attributes.items()}
        result = kernel(*(values[x.name] for x in node.operands), **attributes)
        for value in node.results:
            define(value, result)
            assert (np.shape(result), np.result_type(result)) == (plain(value.shape), value.dtype)
    assert all(guard.subs(symbols) for guard in graph.guards)
    updates = {name: values[x.name] for name, x in graph.updates.items()}
    return [values[x.name] for x in graph.outputs], updates


@pytest.mark.parametrize("target", ["prims", "minimal"])
@pytest.mark.parametrize("rows", [3, 6])
def test_the_public_parts_are_enough_to_run_a_graph(target, rows):
    batch, total = programs.arguments(rows)
    low = decomp.lower(programs.traced(), target)
    outputs, updates = interpreted(low, [batch["x"], batch["mask"], total])
    results, new_total = programs.expected(rows)
    for got, wanted in zip([*outputs, updates["total"]], [*results, new_total], strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5)


def test_a_number_from_data_is_a_symbol_with_the_name_of_its_result():
    low = decomp.lower(decomp.trace(lambda x: x * x.sum().item(), np.ones(2, np.float32)))
    assert [x.name for node in low.nodes if node.op == "prims.item" for x in node.results] == ["u0"]
    assert interpreted(low, [np.float32([1, 2])])[0][0].tolist() == [3, 6]


def test_sizes_are_in_the_symbols_that_the_user_gave():
    m = sympy.Symbol("m", integer=True, positive=True)
    graph = decomp.trace(
        lambda x: refs.cat([x, x]) if x.shape[0] > 4 else x, decomp.TensorSpec((n, m))
    )
    assert graph.inputs == (decomp.Value("x", (n, m), refs.float32),)
    assert graph.outputs[0].shape == (2 * n, m)
    assert graph.guards == (n > 4,)


def test_a_ref_has_its_operands_as_its_signature_does_and_every_attribute():
    x = decomp.TensorSpec((2, 3))
    graph = decomp.trace(lambda x, w: refs.cat([F.linear(x, w), x], 1).max(1), x, x)
    linear, cat, largest = graph.nodes
    assert (linear.op, linear.operands) == ("nn.functional.linear", (*graph.inputs, None))
    assert cat.operands == ((linear.results[0], graph.inputs[0]),)
    assert dict(cat.attributes) == {"dim": 1}
    assert [(x.shape, x.dtype) for x in largest.results] == [((2,), "float32"), ((2,), "int64")]
    assert graph.outputs == largest.results


def test_inputs_and_outputs_are_in_the_order_in_which_they_were_written():
    a, b = decomp.TensorSpec((1,)), decomp.TensorSpec((2,))
    graph = decomp.trace(lambda d: {"z": d["z"] + 1, "a": d["a"] + 1}, {"z": a, "a": b})
    assert [x.name for x in graph.inputs] == ["d_z", "d_a"]
    assert [x.shape for x in graph.outputs] == [(1,), (2,)]


def test_an_argument_that_is_written_and_returned_gives_its_new_value():
    graph = decomp.lower(decomp.trace(lambda x: x.add_(1), np.ones(2, np.float32)))
    assert interpreted(graph, [np.float32([1, 2])])[0][0].tolist() == [2, 3]


def test_no_two_values_have_one_name():
    c = np.float32([1, 2])
    graph = decomp.lower(decomp.trace(lambda t0, c0, k0: (t0 + c) * c0 + k0 + 2, c, c, c))
    assert interpreted(graph, [c, c, c])[0][0].tolist() == [5, 12]


def test_parameters_keep_their_names_in_the_model():
    graph = decomp.load_pt2(TINY)
    assert {"mix", "gain", "calls", "places"} <= graph.constants.keys()
    low = decomp.lower(graph)
    assert np.allclose(low.constants["mix"], np.sin(np.arange(32)).reshape(8, 4).T)
    assert list(low.updates) == ["calls"] and [x.name for x in low.inputs] == ["ids", "mask"]
    low(np.zeros((2, 4), np.int64), mask=np.ones((2, 4), bool))
    assert low.constants["calls"] == 1


def test_nothing_can_be_changed():
    graph = decomp.lower(programs.traced())
    node, name = graph.nodes[0], next(iter(graph.constants))
    for owner, field in (graph, "nodes"), (node, "op"), (graph.inputs[0], "shape"):
        with pytest.raises(AttributeError):
            setattr(owner, field, ())
    for mapping in node.attributes, graph.constants, graph.updates:
        with pytest.raises(TypeError):
            mapping[name] = None
    assert not any(x.flags.writeable for x in graph.constants.values())
