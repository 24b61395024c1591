"""A prim with two results runs, traces, batches and differentiates like any other."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import decomp
import prims
import refs
from prims.core import spec_of
from prims.prim import PRIMS, Prim

X = np.linspace(-1, 2, 6).reshape(2, 3)


@pytest.fixture(scope="module")
def f():
    sincos = Prim(
        "sincos",
        "The sine and the cosine.",
        lambda x: (spec_of(x), spec_of(x)),
        lambda x: (np.sin(x), np.cos(x)),
        jvp=lambda ts, out, x: (prims.mul(ts[0], out[1]), prims.neg(prims.mul(ts[0], out[0]))),
        batch=lambda x: sincos(x),
    )
    del PRIMS["sincos"]

    def f(x):
        sine, cosine = sincos(x)
        return sine * 2 + cosine

    f.prim = sincos
    return f


def test_values_by_every_route(f):
    graph = decomp.trace(f, X)
    lowered = decomp.lower(graph, {f.prim, *decomp.TARGETS["prims"]})
    for route in (f, graph, lowered, refs.vmap(f)):
        assert_allclose(route(refs.tensor(X)), 2 * np.sin(X) + np.cos(X))


def test_derivatives_of_first_and_second_order(f):
    x, slope = refs.tensor(X), 2 * np.cos(X) - np.sin(X)
    gradient = refs.func.grad(lambda x: f(x).sum())
    assert_allclose(refs.func.jvp(f, (x,), (refs.ones_like(x),))[1], slope)
    assert_allclose(gradient(x), slope)
    assert_allclose(refs.func.grad(lambda x: gradient(x).sum())(x), -2 * np.sin(X) - np.cos(X))
