"""Sorting and top-k in the minimal target, against NumPy's stable sort."""

import numpy as np
import pytest
import sympy
from numpy.testing import assert_array_equal

import decomp
import refs

RANDOM = np.random.default_rng(0)
N = sympy.Symbol("n")


def awkward(shape, dtype):
    """Many ties, among them both zeros, both ends of the range, and NaN."""
    if dtype == refs.int8:
        return RANDOM.choice([-128, -1, 0, 5, 127], shape).astype(dtype)
    return RANDOM.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -2], shape).astype(dtype)


def order(x, dim, descending):
    keys = np.nan_to_num(x.astype(np.float64), nan=1e9, posinf=1e8, neginf=-1e8)
    return np.argsort(-keys if descending else keys, dim, stable=True)


@pytest.mark.parametrize(
    ("length", "dtype", "descending"),
    [(129, refs.float32, False), (300, refs.bfloat16, True), (256, refs.int8, True)],
)
def test_a_long_sort_is_a_network(length, dtype, descending):
    x = awkward((length, 3), dtype)
    low = decomp.lower(decomp.trace(refs.argsort, x, 0, descending), "minimal")
    assert_array_equal(low(x), order(x, 0, descending), strict=True)
    assert all(np.prod(y.shape) <= x.size for node in low.flat.nodes for y in node.writes())
    levels = (length - 1).bit_length()
    assert low.op_counts()["prims.gather"] <= levels * (levels + 1)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", [refs.float32, refs.int8], ids=str)
def test_one_lowering_sorts_and_picks_at_every_length(dtype, descending):
    spec = decomp.TensorSpec((2, N, 3), dtype)
    sort = decomp.lower(decomp.trace(lambda x: x.sort(1, descending), spec), "minimal")
    topk = decomp.lower(decomp.trace(lambda x: x.topk(4, 1, descending), spec), "minimal")
    assert all(y.ndim <= 3 for node in topk.flat.nodes for y in node.writes())
    for length in (0, 1, 4, 5, 150):
        x = awkward((2, length, 3), dtype)
        expected = order(x, 1, descending)
        assert_array_equal(sort(x).indices, expected, strict=True)
        if length >= 4:
            assert_array_equal(topk(x).indices, expected[:, :4], strict=True)
            assert_array_equal(topk(x).values, np.take_along_axis(x, expected[:, :4], 1))
        else:
            with pytest.raises(RuntimeError, match="guard"):
                topk(x)


def test_top_k_is_a_sort_where_the_target_has_one():
    graph = decomp.trace(lambda x: x.topk(2), decomp.TensorSpec((500,)))
    assert decomp.lower(graph).op_counts()["prims.argsort"] == 1


def test_a_sampler_draws_the_same_tokens_in_the_minimal_target():
    def sample(logits):
        logits = logits.masked_fill(logits < logits.topk(20).values[:, -1:], -np.inf)
        ranked, tokens = logits.softmax(-1).sort(descending=True)
        kept = ranked.masked_fill(ranked.cumsum(-1) - ranked > 0.9, 0)
        return tokens.gather(1, refs.multinomial(kept, 1))

    logits = refs.tensor(RANDOM.normal(size=(6, 130)).astype(np.float32))
    low = decomp.lower(decomp.trace(sample, logits), "minimal", index_dtype=refs.int32)
    refs.manual_seed(0)
    expected = sample(logits)
    refs.manual_seed(0)
    assert_array_equal(low(logits), expected, strict=True)
