"""`index_dtype`: indices are narrow inside a graph, and none ever wraps."""

import numpy as np
import pytest
import sympy
from numpy.testing import assert_array_equal

import decomp
import prims
import refs
from prims.graph import leaves

F = refs.nn.functional
X = np.random.default_rng(0).normal(size=(7, 5)).astype(np.float32)
IDS = np.array([[6, 0, 3], [2, 2, 5]])
N = sympy.Symbol("n")


def narrowed(function, *args, target="prims", dtype=refs.int32):
    return decomp.lower(decomp.trace(function, *args), target, index_dtype=dtype)


def without_int64(target):
    return dict.fromkeys(decomp.TARGETS[target], (refs.bool, refs.int32, refs.float32))


USES = {
    "embedding": lambda x, i: F.embedding(i, x, padding_idx=2),
    "subscripts": lambda x, i: x[i - 7, i % 5],
    "positions": lambda x, i: x[(i != 2).cumsum(1) + i.cumsum(0) // 2],
    "writing": lambda x, i: x.index_add(0, i[0], x[:3]).index_put((i[1, 1:],), x[0]),
    "choosing": lambda x, i: refs.cat([i.flatten(), x.argmax(0), x.topk(2, 0).indices[1]]),
    "masks": lambda x, i: (x[x > 0], (i > 2).nonzero()),
    "windows": lambda x, i: F.max_pool1d(x.t().flip(1), 3, 2, 1, return_indices=True),
    "floats": lambda x, i: x[(x.abs() + 1).log().long().flatten()] * F.one_hot(i, 7).sum(),
}


@pytest.mark.parametrize("target", ["prims", "minimal"])
@pytest.mark.parametrize("use", USES)
def test_a_back_end_needs_int64_only_to_convert_arguments_and_results(use, target):
    low = narrowed(USES[use], decomp.TensorSpec((N, 5)), IDS, target=without_int64(target))
    for node in low.flat.nodes:
        wide = [x for x in (*node.args, *node.writes()) if x.dtype == refs.int64]
        assert all(x in (*low.flat.inputs, *low.flat.outputs) for x in wide)
        assert not wide or node.op is prims.convert_element_type
    expected = USES[use](refs.tensor(X), refs.tensor(IDS))
    for got, want in zip(*(leaves(y) for y in (low(X, IDS), expected)), strict=True):
        assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize(
    ("index", "given"),
    [
        (lambda i: i, 2**32 + 1),
        (lambda i: i, -(2**32) + 1),
        (lambda i: i * i, 2**16),
        (lambda i: i.expand(4).sum(0, True), 2**30),
        (lambda i: (i.float() * 2**20).long() % 7, 2**12),
        (lambda i: (i << 32) + 1, 1),
    ],
)
def test_an_index_that_would_wrap_into_range_is_refused(index, given):
    low = narrowed(lambda x, i: x.index_select(0, index(i)), X, np.array([0]))
    assert_array_equal(low(X, np.array([0])), X[index(refs.tensor([0])).tolist()])
    with pytest.raises(IndexError, match="does not fit in int32"):
        low(X, np.array([given]))


def test_what_sizes_prove_to_fit_has_a_guard_and_no_check():
    low = narrowed(lambda x: x.gather(0, x.argsort()), decomp.TensorSpec((N,)), dtype=refs.int16)
    assert "prims.check" not in low.op_counts() and "i64" not in str(low)
    assert_array_equal(low(np.arange(32767, dtype=np.float32)[::-1]), np.arange(32767))
    with pytest.raises(RuntimeError, match="breaks the guard n <= 32767"):
        low(np.zeros(40_000, np.float32))


@pytest.mark.parametrize("target", ["prims", "minimal"])
def test_integers_that_are_data_keep_all_their_bits(target):
    def function(data, i):
        return data[i] * 3, (data > 2**40).float(), data.view(refs.float64), (i**3).float()

    data, i = np.array([2**50 + 1, -7, 2**31]), np.array([2, 0])
    expected = data[i] * 3, data > 2**40, data.view(np.float64), i**3
    for got, want in zip(
        narrowed(function, data, i, target=target)(data, i), expected, strict=True
    ):
        assert_array_equal(got, want)


def test_random_bits_keep_theirs():
    low = narrowed(lambda: (refs.randint(10, (4,)), refs.randperm(5)))
    refs.manual_seed(0)
    expected = refs.randint(10, (4,)).tolist(), refs.randperm(5).tolist()
    refs.manual_seed(0)
    assert tuple(x.tolist() for x in low()) == expected


def test_a_discarded_infinity_is_not_refused():
    def bucket(distance):
        return refs.tensor(X)[refs.where(distance < 2, distance, 2 + distance.log().long())]

    distance = np.array([0, 1, 20])
    assert_array_equal(narrowed(bucket, distance)(distance), X[[0, 1, 4]])


def test_a_supported_lookup_gets_narrow_indices():
    target = {"embedding", "take", *decomp.TARGETS["prims"]}
    low = narrowed(lambda i: F.embedding(i, X).take(i), IDS, target=target)
    by_op = {node.op.name: node for node in low.flat.nodes}
    assert by_op["nn.functional.embedding"].args[0].dtype == refs.int32
    assert_array_equal(low(IDS), X[IDS].take(IDS))
    in_floats = dict.fromkeys(target) | {"embedding": refs.float32}
    assert "nn.functional.embedding" in narrowed(F.embedding, IDS, X, target=in_floats).op_counts()


def test_a_dtype_that_is_no_index_is_refused():
    with pytest.raises(ValueError, match="one of int16, int32, int64, got uint8"):
        narrowed(refs.neg, X, dtype=refs.uint8)
    with pytest.raises(RuntimeError, match="int16 cannot count to 40000"):
        prims.argsort(np.zeros(40_000), 0, dtype=refs.int16)
