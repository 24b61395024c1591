"""Linear layers, attention and embeddings against NumPy."""

import numpy as np
import pytest
from scipy import special

import refs
from refs.nn import functional as F
from tests.refs.nn.comparing import assert_gives, gradient, normal

attend = F.scaled_dot_product_attention
Q, K, V = normal(2, 4, 3, 8), normal(2, 4, 5, 8), normal(2, 4, 5, 6)
TABLE, INDICES = normal(5, 3), np.array([4, 1, 1, 0, 2, 1])


def attention(q, k, v, bias=0.0, scale=8**-0.5):
    return special.softmax(q @ k.mT * scale + bias, -1) @ v


def test_linear_multiplies_by_the_transposed_weight():
    assert_gives(Q @ K[0, 0].T + normal(5), F.linear, Q, K[0, 0], normal(5))
    assert_gives(Q @ normal(8), F.linear, Q, normal(8))


def test_glu_gates_one_half_by_the_other():
    assert_gives(Q[:, :2] * special.expit(Q[:, 2:]), F.glu, Q, 1)


def test_attention_is_a_softmax_of_scaled_and_masked_scores():
    bias, causal = normal(3, 5), np.where(np.tri(3, 5), 0, -np.inf)
    assert_gives(attention(Q, K, V), attend, Q, K, V)
    assert_gives(attention(Q, K, V, bias, 1000), attend, Q, K, V, bias, scale=1000)
    assert_gives(attention(Q, K, V, causal), attend, Q, K, V, is_causal=True)
    assert_gives(attention(Q, K, V, causal), attend, Q, K, V, causal == 0)
    assert_gives(attention(Q, K, V, causal + bias), attend, Q, K, V, bias, is_causal=True)


def test_grouped_queries_share_consecutive_heads():
    k, v = K[:, :2], V[:, :2]
    assert_gives(attention(Q, k.repeat(2, 1), v.repeat(2, 1)), attend, Q, k, v, enable_gqa=True)


def test_a_query_that_may_attend_to_nothing_gives_zeros_and_no_gradient():
    mask = np.array([[True], [False], [True]])
    assert_gives(attention(Q, K, V) * mask, attend, Q, K, V, mask)
    slope = gradient(lambda q: attend(q, K, V, mask), Q)
    np.testing.assert_allclose(slope, gradient(lambda q: attend(q, K, V), Q) * mask)
    assert_gives(np.zeros((2, 4, 3, 6)), attend, Q, K[:, :, :0], V[:, :, :0])


def test_dropout_zeroes_attention_weights_and_scales_the_rest():
    weights = attend(np.zeros((64, 1)), np.zeros((64, 1)), np.eye(64), dropout_p=0.5).numpy()
    assert np.unique(weights).tolist() == [0, 2 / 64]
    assert weights.sum() == pytest.approx(64, rel=0.1)


def test_embedding_looks_rows_up():
    indices = INDICES.reshape(2, 3)
    assert_gives(TABLE[indices], F.embedding, indices, TABLE, -4, scale_grad_by_freq=True)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [1, 3, 1, 0, 1]),
        ({"padding_idx": -4}, [1, 0, 1, 0, 1]),
        ({"sparse": True}, [1, 3, 1, 0, 1]),
        ({"scale_grad_by_freq": True}, [1, 1, 1, 0, 1]),
    ],
)
def test_the_gradient_of_embedding_counts_uses(options, expected):
    assert gradient(lambda w: F.embedding(INDICES, w, **options), TABLE)[:, 0].tolist() == expected


def test_max_norm_shrinks_the_used_rows_in_place():
    weight = refs.tensor([[3.0, 4.0], [0.3, 0.4], [6.0, 8.0]], requires_grad=True)
    F.embedding(np.array([0, 1, 0]), weight, max_norm=1).sum().backward()
    np.testing.assert_allclose(weight.detach(), [[0.6, 0.8], [0.3, 0.4], [6, 8]], rtol=1e-6)
    assert weight.grad.tolist() == [[2, 2], [1, 1], [0, 0]]


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bag_reduces_each_bag(mode):
    def bags(*members):
        return [getattr(np, mode)(TABLE[m], 0) if m else np.zeros(3) for m in members]

    def look_up(input, offsets=None, **options):
        return F.embedding_bag(input, TABLE, offsets, mode=mode, **options)

    offsets = np.array([0, 2, 2, 6])
    assert_gives(bags([4, 1, 1], [0, 2, 1]), look_up, INDICES.reshape(2, 3))
    assert_gives(bags([4, 1], [], [1, 0, 2, 1], []), look_up, INDICES, offsets)
    options = {"include_last_offset": True, "padding_idx": 1}
    assert_gives(bags([4], [], [0, 2]), look_up, INDICES, offsets, **options)


def test_per_sample_weights_scale_the_rows():
    factors = normal(1, 6)
    options = {"mode": "sum", "per_sample_weights": factors}
    assert_gives(factors @ TABLE[INDICES], F.embedding_bag, INDICES[None], TABLE, **options)


def test_the_first_maximum_of_a_bag_gets_the_gradient():
    slope = gradient(lambda w: F.embedding_bag(np.array([[1, 0]]), w, mode="max"), np.ones((2, 1)))
    assert slope.tolist() == [[0], [1]]


def test_the_maximum_of_a_bag_is_nan_wherever_the_nan_stands():
    bags, table = np.array([[0, 1], [1, 0]]), np.array([[1], [np.nan]])
    assert_gives([[np.nan], [np.nan]], F.embedding_bag, bags, table, mode="max")


def test_one_hot_marks_each_class():
    assert_gives(np.eye(5)[INDICES], F.one_hot, INDICES)
    assert_gives(np.eye(7)[INDICES], F.one_hot, INDICES, 7)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: F.embedding(INDICES - 1, TABLE), IndexError, "embedding: index"),
        (lambda: F.embedding(INDICES + 1, TABLE), IndexError, "embedding: index"),
        (lambda: F.embedding_bag(INDICES, TABLE, np.array([0, 3, 2])), RuntimeError, "ascend"),
        (lambda: F.embedding_bag(INDICES, TABLE, np.array([1])), RuntimeError, "start at 0"),
        (lambda: F.embedding_bag(INDICES, TABLE), ValueError, "offsets"),
        (lambda: F.one_hot(INDICES, 4), RuntimeError, "num_classes"),
        (lambda: F.linear(Q, TABLE), RuntimeError, "shapes"),
        (lambda: F.glu(TABLE), RuntimeError, "even size"),
        (lambda: attend(Q[0], K[0], V[0], normal(3, 5), 0, True), RuntimeError, "4-d query"),
        (lambda: attend(Q, V, V), RuntimeError, "expected shapes"),
        (lambda: attend(Q, K[:, :3], V[:, :3], enable_gqa=True), RuntimeError, "divide"),
    ],
)
def test_bad_operands_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("entry", [2**24 + 1, True])
def test_scaling_the_gradient_leaves_a_table_that_has_none_as_it_is(entry):
    table = refs.tensor([[entry]])
    rows = F.embedding(refs.tensor([0, 0]), table, scale_grad_by_freq=True)
    assert (rows.dtype, rows.tolist()) == (table.dtype, [[entry], [entry]])
