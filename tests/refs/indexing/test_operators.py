"""Gathers, scatters and searches for elements, against NumPy and worked values."""

import itertools

import numpy as np
import pytest

import refs
from tests.refs.shapes.tables import CUBE, assert_in_every_mode, assert_same, evaluated

READS = [
    ("x.gather(2, np.array([[[3, 0], [1, 1]]]))", "np.float32([[[3, 0], [5, 5]]])"),
    ("x[1, 1, 1].gather(0, np.int32([0, 0]))", "np.float32([17, 17])"),
    ("x.index_select(1, np.array([2, 0, 2]))", "x[:, [2, 0, 2]]"),
    ("x.mT.take(np.array([[1, -1]]))", "x.mT.take([[1, -1]])"),
    ("x.take_along_dim(np.array([[[2], [-1], [0]]]), 2)", "x[:, [0, 1, 2], [2, 3, 0]][..., None]"),
    ("x.take_along_dim(np.array([[5]]))", "np.float32([5])"),
    ("x.repeat_interleave(2)", "x.repeat(2)"),
    ("x.repeat_interleave(np.array([2, 0, 1]), 1, output_size=3)", "x.repeat([2, 0, 1], 1)"),
]
SEARCHES = [
    ("(x % 5 == 1).nonzero()", "np.argwhere(x % 5 == 1)"),
    ("x.nonzero(as_tuple=True)", "x.nonzero()"),
    ("x[0, 0, 1].argwhere()", "np.argwhere(x[0, 0, 1])"),
    ("x.masked_select(x[0] > 9)", "x[:, 2, 2:].ravel()"),
    ("refs.repeat_interleave(x[0, 0].long())", "np.array([1, 2, 2, 3, 3, 3])"),
    ("x[1].repeat_interleave(x[0, 0, :3].long(), 0)", "x[1].repeat([0, 1, 2], 0)"),
]
#: Each works on `x[0, :2]`, which is [[0, 1, 2, 3], [4, 5, 6, 7]].
WRITES = [
    ("scatter(1, np.array([[3, 1]]), x[1])", [[0, 13, 2, 12], [4, 5, 6, 7]]),
    ("scatter(0, np.array([[1, 0]]), value=9)", [[0, 9, 2, 3], [9, 5, 6, 7]]),
    ("scatter(1, np.array([[3, 3]]), 2, reduce='multiply')", [[0, 1, 2, 12], [4, 5, 6, 7]]),
    ("scatter_add(1, np.array([[1, 1], [0, 2]]), x[1])", [[0, 26, 2, 3], [20, 5, 23, 7]]),
    ("scatter_reduce(1, np.array([[2, 2]]), x[1], 'mean')", [[0, 1, 9, 3], [4, 5, 6, 7]]),
    ("index_add(1, np.array([1, 1]), x[1, :2, :2], alpha=2)", [[0, 51, 2, 3], [4, 71, 6, 7]]),
    ("index_copy(0, np.array([1]), x[1, :1])", [[0, 1, 2, 3], [12, 13, 14, 15]]),
    ("index_reduce(0, np.array([0, 0]), x[1, :2], 'amax')", [[16, 17, 18, 19], [4, 5, 6, 7]]),
    ("index_fill(1, np.array([-1, 0]), x[1, 0, 0])", [[12, 1, 2, 12], [12, 5, 6, 12]]),
    ("index_put((np.array([1, 1]),), x[1, 0], True)", [[0, 1, 2, 3], [28, 31, 34, 37]]),
    ("put(np.array([-1, 2]), x[1, 0, :2])", [[0, 1, 13, 3], [4, 5, 6, 12]]),
    ("masked_scatter(np.arange(4) == 1, x[1])", [[0, 12, 2, 3], [4, 13, 6, 7]]),
]


@pytest.mark.parametrize(("ours", "numpy"), READS)
def test_a_read_picks_what_numpy_does(ours, numpy):
    assert_in_every_mode(ours, evaluated(numpy, CUBE))


@pytest.mark.parametrize(("ours", "numpy"), SEARCHES)
def test_a_search_finds_what_numpy_does_and_cannot_be_batched(ours, numpy):
    assert_in_every_mode(ours, evaluated(numpy, CUBE), batches=False)
    with pytest.raises(RuntimeError, match="vmap"):
        refs.vmap(lambda x: evaluated(ours, x))(refs.tensor(CUBE[None]))


@pytest.mark.parametrize(("call", "expected"), WRITES)
def test_a_write_gives_the_worked_value_as_a_copy_or_in_place(call, expected):
    assert_in_every_mode(f"x[0, :2].{call}", np.float32(expected))
    x = refs.tensor(CUBE)
    evaluated(f"x[0, :2].{call.replace('(', '_(', 1)}", x)
    assert x[0, :2].tolist() == expected


@pytest.mark.parametrize(
    ("reduce", "with_self", "without"),
    [("sum", -2, -7), ("prod", 60, 12), ("mean", -1, -4), ("amax", 5, -3), ("amin", -4, -4)],
)
def test_scatter_reduce_can_leave_out_what_was_there(reduce, with_self, without):
    x, index, source = refs.tensor([5, 9]), refs.tensor([0, 0]), refs.tensor([-3, -4])
    assert x.scatter_reduce(0, index, source, reduce).tolist() == [with_self, 9]
    assert x.scatter_reduce(0, index, source, reduce, include_self=False).tolist() == [without, 9]


def test_the_value_of_index_fill_counts_once_for_a_repeated_index():
    def total(value):
        return refs.zeros(3).index_fill(0, refs.tensor([1, 1, 2]), value).sum()

    assert refs.func.grad(total)(refs.tensor(1.0)).item() == 2


def test_the_indices_of_triangles_are_numpys():
    for row, col, offset in itertools.product((0, 2, 5), (0, 3), (-6, -1, 0, 1, 4)):
        for name in ("tril_indices", "triu_indices"):
            expected = np.array(getattr(np, name)(row, offset, col))
            assert_same(getattr(refs, name)(row, col, offset), expected)


def test_the_indices_of_a_small_triangle_of_a_huge_matrix_are_cheap():
    assert refs.tril_indices(2, 10**12).tolist() == [[0, 1, 1], [0, 0, 1]]


def test_item_gives_a_python_number():
    assert [type(refs.tensor([x]).item()) for x in (True, 1, 1.0, 1j)] == [
        bool,
        int,
        float,
        complex,
    ]
    assert refs.tensor(0.5, dtype=refs.bfloat16, requires_grad=True).item() == 0.5


@pytest.mark.parametrize(
    ("code", "error", "match"),
    [
        ("x[0, 0].gather(0, np.array([-1]))", RuntimeError, "gather: index -1 is out of bounds"),
        ("x[0].gather(0, np.zeros((1, 5), int))", RuntimeError, "no larger"),
        ("x.gather(0, x)", RuntimeError, "an index of dtype float32"),
        ("x.index_select(0, np.array([2]))", IndexError, "index_select: index 2"),
        ("x.take(np.array([-25]))", IndexError, "take: .*out of bounds"),
        ("x[0, 0].take_along_dim(np.array([4]), 0)", IndexError, "out of bounds"),
        ("x[0, 0].scatter_(0, np.array([0, 4]), 9)", RuntimeError, "index 4"),
        ("x.scatter(0, x.long(), x.double())", RuntimeError, "same dtype"),
        ("x.scatter_reduce(0, x.long(), x, 'avg')", RuntimeError, "reduce must be 'sum'"),
        ("x.index_add(0, np.array([0]), x)", RuntimeError, "source must have shape"),
        ("x.index_fill_(0, np.array([0, 2]), 9)", IndexError, "out of bounds"),
        ("x.masked_scatter_(x > 0, x[0])", RuntimeError, "more places"),
        ("x.repeat_interleave(np.array([1, -1]), 0)", RuntimeError, "negative"),
        ("x.repeat_interleave(np.array([1, 1]), 0, output_size=3)", RuntimeError, "output_size"),
        ("x.item()", RuntimeError, "not one number"),
    ],
)
def test_bad_arguments_are_refused_each_time_and_write_nothing(code, error, match):
    x = refs.tensor(CUBE)
    for _ in range(4):
        with pytest.raises(error, match=match):
            evaluated(code, x)
    assert_same(x, CUBE)
