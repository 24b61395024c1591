"""Ops whose steps depend on a length give one lowered graph for every length."""

import numpy as np
import pytest
import sympy
from scipy.spatial.distance import cdist

import decomp
import refs
from tests.refs.reductions.agreement import normal

CASES = {
    "logcumsumexp": (lambda x: x.logcumsumexp(0), np.logaddexp.accumulate),
    "isin": (lambda x: refs.isin(x, x.abs()), lambda x: np.isin(x, abs(x))),
    "median": (lambda x: x.median(0).values, lambda x: np.quantile(x, 0.5, 0, method="lower")),
    "std": (lambda x: x.std(0, False), lambda x: x.std(0)),
    "unique": (lambda x: x.sign().unique(dim=0), lambda x: np.unique(np.sign(x), axis=0)),
    "cdist": (lambda x: refs.cdist(x, x), lambda x: cdist(x, x)),
    "rfft": (lambda x: refs.fft.rfft(x, dim=0), lambda x: np.fft.rfft(x, axis=0)),
}


@pytest.mark.parametrize("name", CASES)
def test_one_graph_serves_every_length(name):
    function, oracle = CASES[name]
    spec = decomp.TensorSpec((sympy.Symbol("n"), 5), refs.float64)
    graph = decomp.lower(decomp.trace(function, spec))
    for x in (normal(1, 5), normal(6, 5), normal(37, 5)):
        np.testing.assert_allclose(np.asarray(graph(x)), oracle(x), atol=1e-13)


def test_a_lowered_median_refuses_a_dim_of_no_elements():
    spec = decomp.TensorSpec((sympy.Symbol("n"),) * 2, refs.float32)
    with pytest.raises(RuntimeError, match="guard n > 0"):
        decomp.lower(decomp.trace(lambda x: x.median(0).values, spec))(refs.ones(0, 0))
