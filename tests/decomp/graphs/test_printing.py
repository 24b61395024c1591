"""Graphs as programs and as DOT."""

import ast
import re

import numpy as np
import pytest
import sympy

import decomp
import prims
import refs
from decomp.graphs.tracing import capture, origin
from refs.core.ref import REFS

ODD = 'a "b"\\\n<c>&\x1b[31m'


def test_a_graph_prints_as_a_program():
    def f(x, counts):
        counts.add_(1)
        return prims.abs(x) * np.array([1, 2], np.float32) if x.shape[0] > 2 else x

    spec = decomp.TensorSpec((sympy.Symbol("n"), 2), refs.bfloat16)
    assert str(decomp.trace(f, spec, np.zeros((), np.uint8))).splitlines() == [
        "def f(x: bf16[n, 2], counts: u8[]) -> f32[n, 2]:",
        "    c0: f32[2] = [1.0, 2.0]",
        "    assert n > 2",
        "    t0: u8[] = refs.add(counts, 1)",
        "    t1: bf16[n, 2] = prims.abs(x)",
        "    t2: f32[n, 2] = refs.mul(t1, c0)",
        "    prims.copy_to(counts, t0)",
        "    return t2",
    ]


def test_an_origin_is_given_where_it_changes():
    def f(x):
        return prims.neg(refs.nn.functional.softsign(x).sum(0, keepdim=True))

    lines = str(decomp.lower(decomp.trace(f, np.ones((2, 3))))).splitlines()[1:-1]
    origins = [line.partition("  # ")[2].replace("nn.functional.", "") for line in lines]
    assert origins == ["softsign > abs", "softsign > add", "softsign > div", "sum", "", "f"]


def test_dot_has_an_edge_for_each_use():
    dot = decomp.trace(lambda x: x.exp() * x, np.ones(2)).to_dot()
    edges = re.findall(r"(\w+) -> (\w+)", dot)
    assert dot.startswith("digraph")
    assert edges == [("in0", "n0"), ("n0", "n1"), ("in0", "n1"), ("n1", "out0")]


@pytest.fixture
def odd_graph():
    op = decomp.define_op(ODD)(lambda x, mode: x.exp())

    def model(given):
        with origin(ODD):
            return {ODD: op(given[ODD], ODD)}

    yield decomp.Graph(*capture(model, {ODD: decomp.TensorSpec((sympy.Symbol(ODD),))}, ODD))
    del REFS[ODD]


def test_odd_names_stay_text(odd_graph):
    for graph in (odd_graph, decomp.lower(odd_graph)):
        program, dot = str(graph), graph.to_dot()
        assert len(ast.parse(program).body[0].body) == 2
        assert len(program.splitlines()) == 3 and "\x1b" not in program + dot
        outside_strings = re.sub(r'"(\\.|[^"\\\n])*"', "", dot)
        assert not set(outside_strings) & set('"<&\\')
    with pytest.raises(decomp.LoweringError) as blocked:
        decomp.lower(odd_graph, [prims.add])
    assert len(str(blocked.value).splitlines()) == 3
